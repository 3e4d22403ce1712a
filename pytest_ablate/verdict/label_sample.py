"""Which outputs people are asked to score, and whether a sheet holds exactly those."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pytest_ablate import arrow_io
from pytest_ablate.errors import InputError
from pytest_ablate.files import short_hash
from pytest_ablate.stats.correction import FEWEST_LABELS
from pytest_ablate.store.run import Label, LabelSheet
from pytest_ablate.store.sheets import KEY_FORM
from pytest_ablate.study.content import digest
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.text import count, some
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.trial_index import TIE


@dataclass(frozen=True)
class Drawn:
    """One row of a sheet."""

    key: str
    case: int
    trials: tuple[int, int]
    """The baseline's and the candidate's."""
    is_swapped: bool
    """Whether `output_a` is the candidate's."""


def pair_tag(study: str, pair: tuple[str, str]) -> str:
    return short_hash([study, *pair])[:6]


def sheet_for(sheets: Sequence[LabelSheet], plan: StudyPlan, pair: tuple[str, str]) -> LabelSheet | None:
    found = [sheet for sheet in sheets if _part(sheet.labels[0], "pair") == pair_tag(plan.name, pair)]
    if len(found) > 1:
        raise InputError(f"{found[0].name} and {found[1].name} label the same two strategies. Give one.")
    return found[0] if found else None


def require_no_race(plan: StudyPlan) -> None:
    if plan.races:
        raise InputError("labels cannot correct a race. Compare its winner with the baseline on its own.")


def require_owners(sheets: Sequence[LabelSheet], plans: Sequence[StudyPlan]) -> None:
    """Refuse a sheet that no comparison would use."""
    for sheet in sheets:
        if not any(sheet_for([sheet], plan, pair) for plan in plans for pair in plan.pairs):
            raise InputError(
                f"{sheet.name} labels another study, or another baseline and candidate, than are compared "
                "here. Name the ones that `ablate label` was given."
            )


def draw(estimate: Estimate, size: int, name: str | None = None) -> list[Drawn]:
    """Cases at random, each on one seed. `name` says which sample: by default, the one of these scores.

    Nobody can ask for another, and a larger sample starts with the cases of a smaller one.
    """
    trial_index, values = estimate.measure.trial_index, estimate.measure.values
    baseline, candidate = (arm for arm, _ in estimate.contrast)
    cases = np.flatnonzero(estimate.cases).tolist()
    if not FEWEST_LABELS <= size <= len(cases):
        raise InputError(
            f"A sample takes from {FEWEST_LABELS} cases to all {len(cases):,} that the two strategies share, "
            f"and not {size:,}."
        )
    name = name or short_hash(estimate.gains.round(9).tolist())[:6]
    every = trial_index.run.cases["case"].to_pylist()
    ids = [every[row] for row in trial_index.rows.tolist()]
    chances = {
        case: short_hash([name, trial_index.tasks[trial_index.task[case]], ids[case]]) for case in cases
    }
    start = f"k{pair_tag(trial_index.plan.name, (baseline.name, candidate.name))}-{name}-{size}"
    drawn = []
    for case in heapq.nsmallest(size, cases, chances.__getitem__):
        luck = int(chances[case][8:], 16)
        sides = [arm.planned[case][~np.isnan(values[arm.planned[case]])] for arm in (baseline, candidate)]
        before, after = (int(own[luck // 2 % len(own)]) for own in sides)
        check = short_hash([chances[case], *(_output_hash(estimate, trial) for trial in (before, after))])
        drawn.append(Drawn(f"{start}-{check[:12]}", case, (before, after), bool(luck % 2)))
    return drawn


def require_outputs(estimate: Estimate) -> None:
    trial_index = estimate.measure.trial_index
    has_text = (trial_index.codes("output_hash") >= 0) | (trial_index.codes("pred") >= 0)
    if _outputs(estimate) is not None:
        has_text[:-2] = (
            arrow_io.valid(trial_index.run.trials["output"]) | (trial_index.codes("pred") >= 0)[:-2]
        )
    has_text[TIE] = True
    tasks = trial_index.task[estimate.cases]
    for arm, _ in estimate.contrast:
        shown = np.bincount(tasks, has_text[arm.planned[estimate.cases]].any(axis=1))
        if len(bare := np.flatnonzero(2 * shown < np.bincount(tasks))):
            raise InputError(
                f"People cannot score {arm.name} on {some(trial_index.tasks[task] for task in bare)}: "
                "most of its outputs are not stored. Return ablate.Result(score, output=…), or give the "
                "table a column output."
            )


def matched(sheet: LabelSheet, estimate: Estimate) -> list[tuple[Drawn, Label]]:
    """Each case of the sheet's sample with its label. The rows may have been put in any order."""
    first = sheet.labels[0]
    for label in sheet.labels:
        if label.key.rpartition("-")[0] != first.key.rpartition("-")[0]:
            raise InputError(f"{label.where}: this row is from another sheet than {first.where}. Remove it.")
    by_key = {label.key: label for label in sheet.labels}
    if len(by_key) < len(sheet.labels):
        key = Counter(label.key for label in sheet.labels).most_common(1)[0][0]
        raise InputError(f"{by_key[key].where}: this row's key stands twice. Remove one of the two rows.")
    if (size := int(_part(first, "size"))) != len(by_key):
        raise InputError(
            f"{sheet.name} has {count(len(by_key), 'row')}, and was written with {size:,}. Put back every "
            "row: a sample from which a person has chosen would bias the verdict."
        )
    drawn = draw(estimate, size, _part(first, "draw"))
    if foreign := by_key.keys() - {each.key for each in drawn}:
        where = next(label.where for label in sheet.labels if label.key in foreign)
        raise InputError(
            f"{where}: these labels are for other outputs or cases, as in {len(foreign):,} of {size:,} rows. "
            f"Judge the run that was labelled, or replay it with --ablate-replay RUN. Or label this run."
        )
    return [(each, by_key[each.key]) for each in drawn]


def _part(label: Label, name: str) -> str:
    found = KEY_FORM.fullmatch(label.key)
    assert found
    return found[name]


def _outputs(estimate: Estimate) -> pa.ChunkedArray | None:
    """Those of a table or a log, which has no hashes that another process would arrive at."""
    run = estimate.measure.trial_index.run
    return (
        run.trials["output"] if not run.manifest.id and estimate.measure.trial_index.has("output") else None
    )


def _output_hash(estimate: Estimate, trial: int) -> str | None:
    if trial == TIE:
        return None
    trials, outputs = estimate.measure.trial_index.run.trials, _outputs(estimate)
    text = None if outputs is None else outputs[trial].as_py()
    hashed = trials["output_hash"][trial].as_py() if outputs is None else text and digest(text.encode())
    found: str | None = hashed or trials["pred"][trial].as_py()
    return found
