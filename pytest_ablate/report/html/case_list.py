"""The list of a study's cases that the page's script filters: their labels, and each strategy's values."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pytest_ablate import arrow_io
from pytest_ablate.errors import InputError
from pytest_ablate.report import summary
from pytest_ablate.report.amounts import unit_for
from pytest_ablate.report.model import StudyReport
from pytest_ablate.stats.resample import EPSILON, Bools, Floats, Ints
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import NO_BASELINE
from pytest_ablate.text import count, visible
from pytest_ablate.verdict.comparison import Comparison, Slice
from pytest_ablate.verdict.result import CaseSource

MOST_CASES = 200_000
_MOST_VALUES = 4_000_000
"""Of cases × strategies × metrics. The study's own metric is there whatever it takes."""
_MOST_PAIRED = 50
"""With more strategies, only the study's own pairs have an interval."""


@dataclass(frozen=True)
class CaseList:
    """The cases in the order in which they are kept: errors, losses, gains, and the rest."""

    data: dict[str, Any]
    rows: list[int]
    """Of those that are listed, in the run's cases."""
    total: int
    urgent: int
    """How many of all the cases raised or lost."""


def list_cases(run: Run, study: StudyReport) -> CaseList:
    source, plan = study.result.source, study.result.plan
    assert source
    compared = sorted((c for c in study.result.comparisons if c.baseline != NO_BASELINE), key=summary.urgency)
    values, raised = _values(study, source), source.raised()
    order, urgent = _in_order(source.rows, compared, values.get(plan.metric, {}), raised)
    order = order[:MOST_CASES]
    cases = run.cases.select(["case", "task", "capability"]).take(
        arrow_io.to_arrow(source.rows[order], pa.int64())
    )
    fields = {name: arrow_io.ranked(cases[name]) for name in ("task", "capability")}
    for name in plan.slices:
        with contextlib.suppress(InputError):  # it has made the study incomplete
            codes, labels = source.field(name)
            fields.setdefault(f"slice.{name}", (codes[order], labels))
    names = source.strategies
    first = (compared[0].baseline, compared[0].candidate) if compared else (names[0], names[:2][-1])
    data = {
        "study": visible(study.name),
        "strategies": [*map(visible, names)],
        "pair": [names.index(name) for name in first],
        "ids": [*map(visible, cases["case"].to_pylist())],
        "fields": [
            {"name": visible(name), "codes": codes, "labels": [*map(visible, labels)]}
            for name, (codes, labels) in fields.items()
        ],
        "metrics": [_metric(study, source, name, own, order) for name, own in values.items()],
        "units": {visible(name): unit_for(study.result, name).name for name in study.result.metrics},
        "scoreUnit": "share" if _scores_are_shares(study, source) else "number",
        "raised": [np.flatnonzero(raised[name][order]) if name in raised else [] for name in names],
        "pairs": _pairs(study, source, compared),
    }
    return CaseList(data, source.rows[order].tolist(), len(source.rows), urgent)


def _values(study: StudyReport, source: CaseSource) -> dict[str, dict[str, Floats]]:
    """By metric and strategy."""
    found: dict[str, dict[str, Floats]] = {}
    size = min(len(source.rows), MOST_CASES) * len(source.strategies)
    others = (name for comparison in study.result.comparisons for name in comparison.metrics)
    for name in dict.fromkeys([study.result.plan.metric, *others]):
        if not found or (len(found) + 1) * size <= _MOST_VALUES:
            with contextlib.suppress(InputError):  # no trial has it
                found[name] = source.values(name)
    return found


def _in_order(
    rows: Ints, compared: list[Comparison], values: dict[str, Floats], raised: dict[str, Bools]
) -> tuple[Ints, int]:
    """And how many raised or lost. The worst cases that the verdict names come first."""
    worst, best = np.zeros((2, len(rows)))
    for c in (c for c in compared if c.role == "candidate" and values):
        gains = (values[c.candidate] - values[c.baseline]) * (-1 if c.lower_is_better else 1)
        worst, best = np.fmin(worst, gains), np.fmax(best, gains)
    named = dict.fromkeys(case.case_row for c in compared for case in (*c.failing, *c.worst))
    place = np.full(int(rows.max(initial=0)) + 1, len(named))
    place[list(named)] = np.arange(len(named))
    has_raised = np.logical_or.reduce(list(raised.values()))
    order: Ints = np.lexsort((rows, -best, worst, ~has_raised, place[rows]))
    return order, int(np.count_nonzero(has_raised | (worst < -EPSILON)))


def _metric(
    study: StudyReport, source: CaseSource, name: str, values: dict[str, Floats], order: Ints
) -> dict[str, Any]:
    table = np.array([own[order] for own in values.values()])
    known = table[~np.isnan(table)]
    return {
        "name": "score" if name == "mean" else visible(name),
        "unit": unit_for(study.result, name, known.min(initial=0), known.max(initial=0)).name,
        "direction": study.result.metrics[name].direction,
        "halfway": source.halfway(name),
        "values": table.round(9),
    }


def _scores_are_shares(study: StudyReport, source: CaseSource) -> bool:
    try:
        return source.halfway("mean") == 0.5 and study.result.plan.scale in (None, (0, 1))
    except InputError:
        return False


def _pairs(study: StudyReport, source: CaseSource, compared: list[Comparison]) -> dict[str, str]:
    """A sentence for each ordered pair of strategies, by their numbers."""
    names, unit = source.strategies, study.unit
    sentences = {}
    if 2 < len(names) <= _MOST_PAIRED and not study.result.incomplete:
        with contextlib.suppress(InputError):
            for (one, other), own in source.every_pair(study.result.plan.metric).items():
                for pair, figures in (((one, other), own), ((other, one), _reversed(own))):
                    change = f"{summary.change(unit, figures)} on {count(own.cases, 'case')}"
                    sentences[pair] = (
                        f"{change}. No gate judged this pair, and nothing allows for picking it."
                    )
    for c in (c for c in compared if c.cases and not math.isnan(c.delta)):
        change = f"{summary.change(unit, c)} on {count(c.cases, 'case')}"
        sentences[c.baseline, c.candidate] = ": ".join(filter(None, [change, summary.outcome(c)]))
    return {f"{names.index(one)} {names.index(other)}": text for (one, other), text in sentences.items()}


def _reversed(own: Slice) -> Slice:
    return Slice("", "", own.cases, own.candidate_value, own.baseline_value, -own.delta, -own.high, -own.low)
