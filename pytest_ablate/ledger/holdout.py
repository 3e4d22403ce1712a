"""Which of a candidate's scores become the incumbent's, and the held-out seeds that this needs.

A stored incumbent cannot be topped up, and the seeds that won a promotion were lucky. So noisy scores are
stored from fresh seeds alone.
"""

from __future__ import annotations

from collections import Counter

import pyarrow as pa

from pytest_ablate.ledger.scores import trials_of
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import Batch, StudyPlan
from pytest_ablate.study.schedule import Schedule
from pytest_ablate.verdict.fresh_seeds import seeds_to_store
from pytest_ablate.verdict.trial_index import TrialIndex


def holdout_batch(run: Run, plan: StudyPlan, candidate: str) -> Batch | None:
    """The trials that the ledger still needs. After an error there are none: nothing will be promoted."""
    if has_errors(run, plan, candidate):
        return None
    have: Counter[str] = Counter()
    for earlier in _rounds(run, plan, candidate):
        have.update(dict.fromkeys(earlier.capabilities or (), len(earlier.seeds)))
    # No fewer than planned, since pass@K needs K.
    wanted = {name: max(n, len(plan.seeds)) for name, n in seeds_to_store(run, plan, candidate).items()}
    if not (short := Counter(wanted) - have):
        return None
    used = {*plan.seeds, *(seed for each in run.manifest.state(plan.name).rounds for seed in each.seeds)}
    seeds = [seed for seed in plan.first_seeds(len(used) + min(short.values())) if seed not in used]
    return Batch((candidate,), tuple(sorted(short)), tuple(seeds[: min(short.values())]), "promotion")


def has_errors(run: Run, plan: StudyPlan, strategy: str) -> bool:
    return "error" in trials_of(run, plan, strategy)["status"].unique().to_pylist()


def is_whole(run: Run, plan: StudyPlan, strategy: str) -> bool:
    """Whether every fresh trial that was asked for has ended without an error. No verdict checks those."""
    schedule = Schedule(plan, TrialIndex(run, plan), run.manifest.state(plan.name).rounds)
    return not has_errors(run, plan, strategy) and all(
        len(trials_of(run, plan, strategy, batch.seeds)) == schedule.size(batch)
        for batch in _rounds(run, plan, strategy)
    )


def kept_trials(run: Run, plan: StudyPlan, strategy: str) -> pa.Table:
    fresh = [seed for each in _rounds(run, plan, strategy) for seed in each.seeds]
    noisy = fresh and seeds_to_store(run, plan, strategy)
    return trials_of(run, plan, strategy, fresh if noisy else None)


def _rounds(run: Run, plan: StudyPlan, strategy: str) -> list[Batch]:
    rounds = run.manifest.state(plan.name).rounds
    return [each for each in rounds if each.purpose == "promotion" and strategy in each.strategies]
