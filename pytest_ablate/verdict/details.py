"""What describes a comparison without deciding it: worst cases, confusion matrices and slices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import orjson
import pyarrow as pa

from pytest_ablate import arrow_io
from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import ALPHA, Floats, Ints
from pytest_ablate.tables.records import match_field
from pytest_ablate.verdict.comparison import Capability, Confusion, Slice, WorstCase
from pytest_ablate.verdict.estimate import Contrast, Estimate, estimate
from pytest_ablate.verdict.labels import Labels
from pytest_ablate.verdict.measure import Measure
from pytest_ablate.verdict.trial_index import TrialIndex

WORST_CASES = 10
MOST_LABELS = 100
MOST_SLICES = 1_000
_PER_CASE = pa.schema(
    [("case_row", pa.int32()), *((n, pa.float64()) for n in ("baseline", "candidate", "delta"))]
)


def as_measured(found: Estimate, alpha: float) -> tuple[float, float]:
    """The interval of candidate minus baseline, whichever way is better."""
    low, high = sorted(found.measure.sign * end + 0.0 for end in found.interval(alpha))
    return low, high


def spread(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.std(ddof=1).round(12)) if len(known) > 1 else None


def per_case(found: Estimate | None) -> pa.Table:
    if found is None:
        return arrow_io.to_table({}, _PER_CASE, 0)
    measure = found.measure
    values = [measure.by_case(arm)[found.cases] for arm, _ in found.contrast]
    columns = [measure.trial_index.rows[found.cases], *values, measure.sign * found.gains + 0.0]
    return arrow_io.to_table(dict(zip(_PER_CASE.names, columns, strict=True)), _PER_CASE, len(found.gains))


def worst_cases(found: Estimate, capabilities: Sequence[Capability]) -> tuple[WorstCase, ...]:
    trial_index = found.measure.trial_index
    breached = {capability.name for capability in capabilities if capability.breach}
    cases, gains = np.flatnonzero(found.cases)[found.gains < 0], found.gains[found.gains < 0]
    spared = np.array([name not in breached for name in trial_index.capabilities])[
        trial_index.capability[cases]
    ]
    return named_cases(found, cases[np.lexsort((gains, spared))])


def named_cases(found: Estimate, cases: Ints) -> tuple[WorstCase, ...]:
    """The first of these cases, each with both strategies' values."""
    measure, trial_index, worst = found.measure, found.measure.trial_index, []
    for case in cases[:WORST_CASES]:
        before, after = (float(measure.by_case(arm)[case]) for arm, _ in found.contrast)
        names = (
            trial_index.case_id(case),
            trial_index.tasks[trial_index.task[case]],
            trial_index.capabilities[trial_index.capability[case]],
        )
        worst.append(WorstCase(*names, before, after, after - before, int(trial_index.rows[case])))
    return tuple(worst)


def confusion(found: Estimate, labels: Labels) -> Confusion | None:
    known = labels.known
    sides = [arm.planned[found.cases][known[arm.planned[found.cases]]] for arm, _ in found.contrast]
    codes = np.concatenate([column[trials] for trials in sides for column in (labels.gold, labels.pred)])
    occurs = np.bincount(codes, minlength=len(labels.names)) > 0
    size, place = int(occurs.sum()), np.cumsum(occurs) - 1
    if not 0 < size <= MOST_LABELS:
        return None
    counts = (
        np.bincount(place[labels.gold[t]] * size + place[labels.pred[t]], minlength=size**2) for t in sides
    )
    before, after = (tuple(map(tuple, table.reshape(size, size).tolist())) for table in counts)
    return Confusion(tuple(labels.names[code] for code in np.flatnonzero(occurs)), before, after)


def slices(measure: Measure, contrasts: Sequence[Contrast], field: str) -> list[tuple[Slice, ...]]:
    """For each contrast, one for each value of the field. Cases without the field are in none."""
    codes, values = field_values(measure.trial_index, field)
    if len(values) > MOST_SLICES:
        raise InputError(
            f"the field {field!r} has {len(values):,} values, and slices take at most {MOST_SLICES:,}. "
            "Slice by a coarser field."
        )
    parts: list[list[Slice]] = [[] for _ in contrasts]
    for code, value in enumerate(values):
        for own, found in zip(parts, estimate(measure, contrasts, codes == code), strict=True):
            if found.groups:
                (before, after), delta = found.values, measure.sign * found.gain + 0.0
                own.append(
                    Slice(field, value, len(found.gains), before, after, delta, *as_measured(found, ALPHA))
                )
    return [tuple(own) for own in parts]


def field_values(trial_index: TrialIndex, field: str) -> tuple[Ints, list[str]]:
    """Each case's value, as a number into the sorted values."""
    texts = trial_index.run.cases["fields"].to_pylist()
    cases = [orjson.loads(texts[row] or "{}") for row in trial_index.rows.tolist()]
    cases = [case if isinstance(case, dict) else {} for case in cases]
    known = sorted({name for case in cases for name in case})
    name = match_field(field, known)
    if name is None and field in ("capability", "task", "group"):
        return trial_index.labels(field)
    if name is None:
        raise InputError(
            f"no case has a field {field!r} to slice by. "
            f"The fields are: {', '.join(dict.fromkeys([*known, 'capability', 'task']))}."
        )
    found = [case.get(name) for case in cases]
    labels = [value if isinstance(value, str | None) else orjson.dumps(value).decode() for value in found]
    values = sorted({label for label in labels if label is not None})
    return arrow_io.recode(np.arange(len(labels)), labels, values), values
