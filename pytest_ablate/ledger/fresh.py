"""Which of a candidate's scores become the incumbent's.

A stored incumbent cannot be topped up, and the seeds that won a promotion were lucky. So noisy scores are
stored from fresh seeds alone.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.ledger.replay import trials_of
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import Round, StudyPlan


def next_round(run: Run, plan: StudyPlan, candidate: str) -> Round | None:
    """The trials that the ledger still needs: first enough repeats to see noise, then the fresh seeds."""
    trials, fresh = trials_of(run, plan, candidate), _fresh_seeds(run, plan, candidate)
    if plan.max_seeds == 1 or "error" in trials["status"].unique().to_pylist():
        return None
    own = run.cases.filter(pc.equal(run.cases["study"], plan.name))
    sizes = Counter(own["capability"].to_pylist())
    if _noisy(trials):
        wanted = max(2, len(plan.seeds), math.ceil(240 / min(sizes.values())))
    else:
        wanted = math.ceil(30 / len(own)) + 1 - len(plan.seeds)
    if (more := min(wanted, plan.max_seeds) - len(fresh)) <= 0:
        return None
    used = {*plan.seeds, *(seed for each in run.manifest.state(plan.name).rounds for seed in each.seeds)}
    seeds = [seed for seed in plan.first_seeds(len(used) + more) if seed not in used][:more]
    return Round((candidate,), tuple(sorted(sizes)), tuple(seeds), "promotion")


def kept_trials(run: Run, plan: StudyPlan, strategy: str) -> pa.Table:
    fresh = _fresh_seeds(run, plan, strategy)
    noisy = fresh and _noisy(trials_of(run, plan, strategy))
    return trials_of(run, plan, strategy, fresh if noisy else [*plan.seeds, *fresh])


def _fresh_seeds(run: Run, plan: StudyPlan, strategy: str) -> list[int]:
    rounds = run.manifest.state(plan.name).rounds
    return [seed for r in rounds if r.purpose == "promotion" and strategy in r.strategies for seed in r.seeds]


def _noisy(trials: pa.Table) -> bool:
    seen = defaultdict(set)
    for row, score in zip(trials["case_row"].to_pylist(), trials["score"].to_pylist(), strict=True):
        if score is not None:
            seen[row].add(score)
    return any(max(scores) - min(scores) > 1e-9 for scores in seen.values())
