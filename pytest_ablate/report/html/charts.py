"""Where each mark of a chart goes, in percent of its box: charts fit any width, and text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_ablate.report.tables import Table
from pytest_ablate.verdict.comparison import Capability
from pytest_ablate.verdict.figures import Unit

MARGIN = 6.0
MAX_LABELS = 12
_LABEL_HEIGHT = 7.0


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    """Values with their labels."""

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(min(100.0, max(0.0, MARGIN + share * (100 - 2 * MARGIN))), 1)


@dataclass(frozen=True)
class Mark:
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
    x: float
    y: float
    name: str
    hollow: bool = False
    label_y: float | None = None


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    points: list[Point]


def axis(values: Iterable[float], label: Callable[[float], str]) -> Axis:
    """An axis over the finite values, with at most five round ticks."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    if math.isclose(low, high, abs_tol=1e-12):
        reach = abs(low) / 20 or 0.05
        low, high = low - reach, high + reach
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    for step in (power * factor for factor in (1, 2, 2.5, 5, 10, 20)):
        multiples = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        if len(multiples) <= 5:
            break
    ticks = [multiple * step for multiple in multiples]
    return Axis(ticks[0], ticks[-1], tuple((tick, label(tick)) for tick in ticks))


def value_axis(values: Iterable[float], unit: Unit) -> Axis:
    return axis(values, lambda value: f"{value * 100:.6g}%" if unit.share else f"{value:,.6g}")


def forest(table: Table) -> Plot | None:
    """Each row's difference and interval, around zero."""
    spans = [row.span if row.span and not math.isnan(row.span[0]) else None for row in table.rows]
    if not any(spans):
        return None
    factor = 100 if table.unit.share else 1
    ends = (value for span in spans if span for value in span)
    scale = axis([0.0, *ends], lambda value: f"{value * factor:+,.6g}" if value else "0")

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
