"""The figures of one study: a table each, with the chart that goes beside it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_ablate.report import summary, tables
from pytest_ablate.report.amounts import duration
from pytest_ablate.report.axes import MARGIN, Axis, axis, difference_axis, value_axis
from pytest_ablate.report.model import StudyReport
from pytest_ablate.report.tables import Table
from pytest_ablate.text import dollars
from pytest_ablate.verdict.comparison import Capability, Comparison
from pytest_ablate.verdict.figures import Unit

# Where each mark of a chart goes, in percent of its box: charts fit any width, and text keeps its size.

MAX_LABELS = 12
_LABEL_HEIGHT = 7.0


@dataclass(frozen=True)
class Mark:
    """A dot or a bar in one row of a chart."""

    kind: Literal["dot", "ring", "seed", "span", "open", "floor"]
    """An `open` span has an unbounded end. A `floor` shades from its `start` to the forbidden edge."""
    start: float
    end: float = 0.0


@dataclass(frozen=True)
class Plot:
    """A column of a table: one track of marks for each row, on a shared axis."""

    axis: Axis
    tracks: list[list[Mark]]
    zero: bool = False


@dataclass(frozen=True)
class Point:
    """One strategy in a scatter plot."""

    x: float
    y: float
    name: str
    hollow: bool = False
    label_y: float | None = None


@dataclass(frozen=True)
class Scatter:
    """A scatter plot: two axes and their points."""

    x: Axis
    y: Axis
    points: list[Point]


def forest_plot(table: Table) -> Plot | None:
    """Each row's difference and interval, around zero."""
    spans = [row.span if row.span and not math.isnan(row.span[0]) else None for row in table.rows]
    if not any(spans):
        return None
    scale = difference_axis((value for span in spans if span for value in span), table.unit)

    def marks(delta: float, low: float, high: float) -> list[Mark]:
        line = Mark("span" if math.isfinite(high - low) else "open", scale.at(low), scale.at(high))
        return [line, Mark("dot", scale.at(delta))]

    return Plot(scale, [marks(*span) if span else [] for span in spans], zero=True)


def floors(capabilities: Sequence[Capability], unit: Unit, *, lower_is_better: bool) -> Plot:
    """Each capability's move from the baseline to the candidate, beside the scores that its floor forbids."""
    figures = (value for c in capabilities for value in (c.baseline_value, c.candidate_value, c.floor))
    scale = value_axis((value for value in figures if value is not None), unit)
    tracks = []
    for c in capabilities:
        marks = [] if c.floor is None else [Mark("floor", scale.at(c.floor), 100 * lower_is_better)]
        if not math.isnan(c.delta):
            before, after = scale.at(c.baseline_value), scale.at(c.candidate_value)
            marks += [Mark("span", before, after), Mark("ring", before), Mark("dot", after)]
        tracks.append(marks)
    return Plot(scale, tracks)


def strips(rows: Sequence[Iterable[float]], unit: Unit) -> Plot:
    """A small mark for each value of each row."""
    finite = [list(filter(math.isfinite, row)) for row in rows]
    scale = value_axis((value for row in finite for value in row), unit)
    places = [sorted(set(map(scale.at, row))) for row in finite]
    return Plot(
        scale, [[Mark("span", p[0], p[-1]), *(Mark("seed", x) for x in p)] if p else [] for p in places]
    )


def scatter(points: Sequence[Point], x: Axis, y: Axis, *, labelled: bool) -> Scatter:
    """Points given as values, placed. Labels move down from the top until they are clear of each other."""
    placed = [Point(x.at(p.x), round(100 - y.at(p.y), 1), p.name, p.hollow) for p in points]
    if not labelled or len(placed) > MAX_LABELS:
        return Scatter(x, y, placed)
    placed.sort(key=lambda point: point.y)
    spaced, above = [], -math.inf
    for rank, p in enumerate(placed):
        lowest = 100 - MARGIN - _LABEL_HEIGHT * (len(placed) - 1 - rank)
        above = min(max(p.y, above + _LABEL_HEIGHT), lowest)
        spaced.append(Point(p.x, p.y, p.name, p.hollow, round(above, 1)))
    return Scatter(x, y, spaced)


@dataclass(frozen=True)
class Figure:
    """A table, and the chart that goes beside it."""

    table: Table
    plot: Plot | None = None
    title: str = ""


def forest(table: Table, title: str = "") -> Figure:
    return Figure(tables.trimmed(table), forest_plot(table), title)


def capabilities(study: StudyReport, comparisons: Sequence[Comparison]) -> list[Figure]:
    figures = []
    for c in comparisons:
        if table := tables.capabilities(study, c):
            plot = floors(tables.worst_first(c), table.unit, lower_is_better=c.lower_is_better)
            breaches = sum(capability.breach for capability in c.capabilities)
            title = f"{summary.pair_name(c)}: {breaches or 'none'} of {len(c.capabilities):,} in breach"
            figures.append(Figure(tables.trimmed(table), plot, title))
    return figures


def seeds(study: StudyReport) -> Figure:
    values = [s.seeds.values() for s in study.result.strategies if s.spread is not None]
    return Figure(tables.seeds(study), strips(values, study.unit))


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
            x = axis([0, *(point.x for point in points)], label)
            y = value_axis((point.y for point in points), study.unit)
            found[price] = scatter(points, x, y, labelled=True)
    return found


def history(study: StudyReport) -> Scatter | None:
    """The promoted score, receipt by receipt."""
    entries = [e for e in study.history.entries if math.isfinite(e.value)] if study.history else []
    if len(entries) < 2:
        return None
    points = [Point(e.number, e.value, f"{e.number}: {e.candidate}", e.kind != "promotion") for e in entries]
    numbers = [entry.number for entry in entries]
    ticks = tuple((number, str(number)) for number in numbers[:: math.ceil(len(numbers) / 8)])
    y = value_axis((point.y for point in points), tables.history(study).unit)
    return scatter(points, Axis(numbers[0], numbers[-1], ticks), y, labelled=False)
