"""What a study that is against a git ref says of that ref, and when its baseline cannot have worked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pytest_ablate.stats.resample import Bools
from pytest_ablate.store.run import RefChanges
from pytest_ablate.study.footprint import SYSTEM
from pytest_ablate.study.metrics import SCORE
from pytest_ablate.text import some
from pytest_ablate.verdict.calls import divergences
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.figures import unit_of
from pytest_ablate.verdict.trial_index import TrialIndex

_FEWEST_CASES = 5
"""A smaller task may well be one that the ref gets wrong and the branch has mended."""


def changes_of(trial_index: TrialIndex) -> RefChanges | None:
    """With the files that the system was seen to read among the system's."""
    if (changes := trial_index.state.changes) is None:
        return None
    read = set(trial_index.run.manifest.readers.get(trial_index.plan.name, {}).get(SYSTEM, ()))
    system = tuple(sorted({*changes.system, *read.intersection(changes.others)}))
    return replace(changes, system=system, others=tuple(name for name in changes.others if name not in read))


def ref_notes(completeness: Completeness) -> Iterator[str]:
    trial_index, plan = completeness.trial_index, completeness.trial_index.plan
    if not plan.against or (changes := changes_of(trial_index)) is None:
        return
    since = f"since {plan.against.ref} ({plan.against.commit[:10]})"
    if changes.system:
        yield f"changed in the system {since}: {some(changes.system)}"
    else:
        yield f"no file that is known to be the system's has changed {since}"
    if changes.others:
        yield f"other changed files, of which the baseline has the ref's: {some(changes.others)}"
    if changes.dependencies:
        yield f"dependencies: {some(changes.dependencies)}"
    if changes.suite:
        yield f"changed in the suite, of which both sides run today's: {some(changes.suite)}"
    if changes.weakened:
        accepted = f"; accepted: {changes.reason}" if changes.reason else ""
        yield f"edits that could hide a loss: {some(changes.weakened)}{accepted}"
    for task in (task.name for task in plan.tasks if task.new and task.name in trial_index.tasks):
        scores = _scores(completeness, plan.strategies[-1], [task])
        mean = float(scores.mean()) if len(scores) else None
        scored = (
            ""
            if mean is None
            else f"; it scores {unit_of(plan, plan.vocabulary().resolve('mean'), mean).value(mean)}"
        )
        yield f"{task} is new, and is not compared{scored}"


def weakened_suite(completeness: Completeness) -> Iterator[str]:
    """Why a pass would show nothing: the branch changed both the system and what would judge it."""
    trial_index, changes = completeness.trial_index, changes_of(completeness.trial_index)
    if not (trial_index.plan.against and changes and changes.weakened) or changes.reason:
        return
    made_other_calls = any(divergences(completeness, pair) for pair in trial_index.plan.pairs)
    if changes.system or changes.dependencies or made_other_calls:
        yield (
            f"the branch changes the system, and also the suite that would show a loss: "
            f"{some(changes.weakened)}. Merge the change to the suite first, on its own. Or accept both at "
            "once with --ablate-reason TEXT."
        )


def old_cases(trial_index: TrialIndex) -> Bools | None:
    """Which cases the ref had too. None if the branch has added none."""
    changes = trial_index.state.changes
    if not (changes and any(changes.added.values())):
        return None
    added = {(task, case) for task, cases in changes.added.items() for case in cases}
    ids = trial_index.run.cases["case"].to_pylist()
    tasks = (trial_index.tasks[code] for code in trial_index.task.tolist())
    rows = zip(tasks, trial_index.rows.tolist(), strict=True)
    return np.array([(task, ids[row]) not in added for task, row in rows])


def idle_baseline(completeness: Completeness) -> Iterator[str]:
    """A task that catches every exception turns a baseline that cannot run it into one that scores 0."""
    trial_index, plan = completeness.trial_index, completeness.trial_index.plan
    if not plan.against:
        return
    worst = (plan.scale or (0.0, 1.0))[completeness.lower_is_better]
    compared = [task.name for task in plan.tasks if not task.new and task.name in trial_index.tasks]
    for tasks in (*([task] for task in compared), compared):
        before, after = (_scores(completeness, name, tasks) for name in plan.strategies)
        is_large = np.isin(trial_index.tasks, tasks)[trial_index.task].sum() >= _FEWEST_CASES
        if (
            (is_large or tasks == compared)
            and len(before)
            and (before == worst).all()
            and (after != worst).any()
        ):
            yield (
                f"{plan.against.ref} has the worst score on every case of {some(tasks)}, so it probably "
                "cannot run it. Look at one with `ablate show ID`. If the task is new, or could not pass "
                "before, give it new=True."
            )
            return


def _scores(completeness: Completeness, strategy: str, tasks: list[str]) -> np.ndarray:
    trial_index = completeness.trial_index
    index = completeness.arms[strategy].planned[np.isin(trial_index.tasks, tasks)[trial_index.task]]
    scores: np.ndarray = trial_index.column(SCORE)[index].ravel()
    return np.compress(~np.isnan(scores), scores)
