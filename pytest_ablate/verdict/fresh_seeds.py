"""How many seeds a promotion must store, since an incumbent cannot be topped up."""

from __future__ import annotations

import math

import numpy as np

from pytest_ablate.store.record import METRIC
from pytest_ablate.store.run import Run
from pytest_ablate.study.gates import GuardingGate
from pytest_ablate.study.metrics import SCORE
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.study.schedule import fresh_seeds
from pytest_ablate.verdict.capabilities import EXACT_REPEATS, count_repeats, repeats_agree
from pytest_ablate.verdict.trial_index import NONE, TrialIndex


def seeds_to_store(run: Run, plan: StudyPlan, candidate: str) -> dict[str, int]:
    """The fresh seeds that each capability needs. None where the candidate's scores are exact.

    It reads every seed that the candidate has run. With too few repeats to tell, it asks for just enough to
    find out, so ask again once they have run.
    """
    trial_index = TrialIndex(run, plan)
    if plan.max_seeds == 1 or not (seeds := trial_index.seeds_of(candidate)):
        return {}
    index = trial_index.lay_out(candidate, seeds)
    vocabulary = plan.vocabulary(trial_index.logged)
    guarded = [vocabulary.resolve(plan.metric_of(g)) for g in plan.gates if isinstance(g, GuardingGate)]
    inputs = [part for spec in guarded for part in spec.inputs if not part.is_cost]
    reads_anything = any(part.kind == "user" for part in inputs)
    named = {name for part in inputs for name in (part.of, part.argument)}
    logged = [
        n for n in trial_index.logged if n in named or (reads_anything and not vocabulary.resolve(n).is_cost)
    ]
    tables = [trial_index.column(name)[index] for name in (SCORE, *(METRIC + name for name in logged))]
    if reads_anything or any(part.kind in ("labelled", "predicted", "function") for part in inputs):
        tables.append(np.where(index == NONE, np.nan, trial_index.codes("pred")[index]))
    ran = (index != NONE).any(axis=1)
    sizes = dict(
        zip(
            trial_index.capabilities,
            np.bincount(trial_index.capability, ran).astype(int).tolist(),
            strict=True,
        )
    )
    sizes = {name: size for name, size in sizes.items() if size}
    if not all(map(repeats_agree, tables)):
        return {name: fresh_seeds(plan, size) for name, size in sizes.items()}
    if max(map(count_repeats, tables)) >= EXACT_REPEATS:
        return {}
    return dict.fromkeys(sizes, min(plan.max_seeds, math.ceil(EXACT_REPEATS / int(ran.sum()))))
