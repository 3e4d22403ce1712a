"""The figures of one study: a table each, with the chart that goes beside it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_ablate.report import summary, tables
from pytest_ablate.report.figures import duration
from pytest_ablate.report.html import charts
from pytest_ablate.report.html.charts import Plot, Point, Scatter
from pytest_ablate.report.model import StudyReport
from pytest_ablate.report.tables import Table
from pytest_ablate.text import dollars
from pytest_ablate.verdict.comparison import Comparison


@dataclass(frozen=True)
class Figure:
    table: Table
    plot: Plot | None = None
    title: str = ""


def forest(table: Table, title: str = "") -> Figure:
    return Figure(tables.trimmed(table), charts.forest(table), title)


def capabilities(study: StudyReport, comparisons: Sequence[Comparison]) -> list[Figure]:
    figures = []
    for c in comparisons:
        if table := tables.capabilities(study, c):
            plot = charts.floors(tables.worst_first(c), table.unit, lower_is_better=c.lower_is_better)
            breaches = sum(capability.breach for capability in c.capabilities)
            title = f"{summary.pair_name(c)}: {breaches or 'none'} of {len(c.capabilities):,} in breach"
            figures.append(Figure(tables.trimmed(table), plot, title))
    return figures


def seeds(study: StudyReport) -> Figure:
    values = [s.seeds.values() for s in study.result.strategies if s.spread is not None]
    return Figure(tables.seeds(study), charts.strips(values, study.unit))


def trade_offs(study: StudyReport) -> dict[str, Scatter]:
    """The score against each price that two or more strategies have."""
    found = {}
    for price, label in (("cost", dollars), ("latency", duration)):
        points = [
            Point(s[price], s.value, s.name, hollow=s.role == "baseline")
            for s in study.result.strategies
            if s[price] is not None and math.isfinite(s[price] + s.value)
        ]
        if len(points) > 1 and any(point.x for point in points):
            x = charts.axis([0, *(point.x for point in points)], label)
            y = charts.value_axis((point.y for point in points), study.unit)
            found[price] = charts.scatter(points, x, y, labelled=True)
    return found


def history(study: StudyReport) -> Scatter | None:
    """The promoted score, receipt by receipt."""
    entries = [e for e in study.history.entries if math.isfinite(e.value)] if study.history else []
    if len(entries) < 2:
        return None
    points = [Point(e.number, e.value, f"{e.number}: {e.candidate}", e.kind != "promotion") for e in entries]
    numbers = [entry.number for entry in entries]
    ticks = tuple((number, str(number)) for number in numbers[:: math.ceil(len(numbers) / 8)])
    y = charts.value_axis((point.y for point in points), tables.history(study).unit)
    return charts.scatter(points, charts.Axis(numbers[0], numbers[-1], ticks), y, labelled=False)
