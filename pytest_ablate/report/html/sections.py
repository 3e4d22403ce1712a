"""The figures of one study: a table each, with the chart that goes beside it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import urlencode

from pytest_ablate.report import summary, tables
from pytest_ablate.report.axes import Axis, difference_axis, price_axis, value_axis
from pytest_ablate.report.model import StudyReport
from pytest_ablate.report.tables import Table
from pytest_ablate.stats.resample import EPSILON
from pytest_ablate.text import dollars, told_apart, visible
from pytest_ablate.verdict.comparison import Capability, Comparison
from pytest_ablate.verdict.figures import Unit, duration

# Where each mark of a chart goes, in percent of its box: charts fit any width, and text keeps its size.

MAX_ROWS = 200
MAX_LABELS = 60
_LABEL_HEIGHT, _LEAST_HEIGHT, _LABEL_LENGTHS = 17, 210, (44, 17)
_TIMING_NOISE = 1e-3
"""Seconds. Strategies whose times are closer than this offer no trade-off."""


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
    """A dot of a scatter plot or a line chart."""

    x: float
    y: float
    name: str
    kind: Literal["dot", "ring", "faint"] = "dot"
    labels: tuple[str, ...] = ()
    """For a wide screen, and for a narrow one."""
    label_y: float = 0.0


@dataclass(frozen=True)
class Line:
    """Dots, and which of them are joined."""

    points: list[Point]
    steps: list[tuple[Point, Point]]


@dataclass(frozen=True)
class Scatter:
    """A scatter plot: two axes, a labelled point for each strategy, and the frontier through the best."""

    x: Axis
    y: Axis
    line: Line
    height: int
    """In pixels, with room for every label."""


def forest_plot(table: Table, *, are_differences: bool = True) -> Plot | None:
    """Each row's figure and its interval. Differences are drawn around zero."""
    spans = [row.span if row.span and not math.isnan(row.span[0]) else None for row in table.rows]
    if not any(spans):
        return None
    ends = (value for span in spans if span for value in span)
    scale = difference_axis(ends, table.unit) if are_differences else value_axis(ends, table.unit)

    def marks(delta: float, low: float, high: float) -> list[Mark]:
        line = Mark("span" if math.isfinite(high - low) else "open", scale.at(low), scale.at(high))
        return [line, Mark("dot", scale.at(delta))]

    return Plot(scale, [marks(*span) if span else [] for span in spans], zero=are_differences)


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


def scatter(points: Sequence[Point], x: Axis, y: Axis, *, lower_is_better: bool) -> Scatter:
    """Points given as values, placed. Labels move down from the top until they are clear of each other."""
    sign, frontier = -1 if lower_is_better else 1, list[Point]()
    for point in sorted((p for p in points if p.kind != "faint"), key=lambda p: (p.x, -sign * p.y)):
        if (
            not frontier
            or sign * point.y > sign * frontier[-1].y
            or (point.x, point.y) == (frontier[-1].x, frontier[-1].y)
        ):
            frontier.append(point)
    labelled = points if len(points) <= MAX_LABELS else frontier[:MAX_LABELS]
    wide, narrow = (told_apart([p.name for p in labelled], length) for length in _LABEL_LENGTHS)
    labels = dict(zip(labelled, zip(wide, narrow, strict=True), strict=True))
    height = max(_LEAST_HEIGHT, _LABEL_HEIGHT * (len(labels) + 1))
    step, left, above, placed = 100 * _LABEL_HEIGHT / height, len(labels), -math.inf, {}
    for p in sorted(points, key=lambda p: -p.y):
        own = replace(p, x=x.at(p.x), y=round(100 - y.at(p.y), 1))
        if p in labels:
            left -= 1
            above = min(max(own.y, above + step), 100 - step / 2 - step * left)
            own = replace(own, labels=labels[p], label_y=round(above, 1))
        placed[p] = own if p in frontier or p.kind == "ring" else replace(own, kind="faint")
    steps = list(itertools.pairwise(placed[point] for point in frontier))
    return Scatter(x, y, Line(list(placed.values()), steps), height)


@dataclass(frozen=True)
class Figure:
    """A table, and the chart that goes beside it."""

    table: Table
    plot: Plot | None = None
    title: str = ""
    links: Sequence[str | None] = ()
    """For each row, the address of its cases."""
    lines: Sequence[Line] = ()
    """For each row, a chart over time, in place of the plot."""


def address(study: StudyReport, comparison: Comparison | None = None, /, **choices: object) -> str:
    """The link to a view of a study's cases. The page's script reads it."""
    pair = {"baseline": comparison.baseline, "candidate": comparison.candidate} if comparison else {}
    named = {"study": study.name, **pair, **choices}
    return "#" + urlencode(
        {visible(name): visible(str(value)) for name, value in named.items() if value != ""}
    )


def forest(table: Table, title: str = "", links: Sequence[str | None] = ()) -> Figure:
    return Figure(tables.trimmed(table), forest_plot(table), title, links)


def scores(study: StudyReport) -> Figure:
    table, left = tables.scores(study), list(study.result.comparisons)
    links: list[str | None] = []
    for row in table.rows:
        own = next((c for c in left if row.span and c.candidate == row.cells[0]), None)
        links.append(address(study, own) if own else None)
        left = [c for c in left if c is not own]
    return forest(table, links=links)


def ranking(study: StudyReport) -> Figure:
    """A row opens that strategy's cases beside those of the best."""
    table, names = tables.ranking(study), [each.strategy for each in study.result.ranking]
    links = [address(study, baseline=names[1 if name == names[0] else 0], candidate=name) for name in names]
    return Figure(tables.trimmed(table), forest_plot(table, are_differences=False), links=links)


def capabilities(study: StudyReport, comparisons: Sequence[Comparison]) -> list[Figure]:
    figures = []
    for c in comparisons:
        if table := tables.capabilities(study, c):
            ordered = tables.worst_first(c)
            plot = floors(ordered, table.unit, lower_is_better=c.lower_is_better)
            breaches = sum(capability.breach for capability in c.capabilities)
            title = f"{summary.pair_name(c)}: {breaches or 'none'} of {len(c.capabilities):,} in breach"
            links = [address(study, c, capability=each.name) for each in ordered[:MAX_ROWS]]
            figures.append(Figure(tables.trimmed(table), plot, title, links))
    return figures


def slices(study: StudyReport, comparison: Comparison) -> Figure:
    table = tables.slices(study, comparison)
    parts = {f"{part.field}={part.value}": part for part in comparison.slices}
    named = (parts[row.cells[0]] for row in table.rows[:MAX_ROWS])
    links = [address(study, comparison, **{f"slice.{part.field}": part.value}) for part in named]
    return forest(table, summary.pair_name(comparison), links)


def seeds(study: StudyReport) -> Figure:
    values = [s.seeds.values() for s in study.result.strategies if s.spread is not None]
    return Figure(tables.seeds(study), strips(values, study.unit))


def trade_offs(study: StudyReport) -> dict[str, Scatter]:
    """The score against each price in which strategies differ by more than noise."""
    found, own = {}, study.scores
    lower_is_better = study.result.metrics[study.result.plan.metric].lower_is_better
    race = study.result.race if study.result.plan.races else None
    kinds: dict[str, Literal["dot", "ring", "faint"]] = {}
    for s in study.result.strategies:
        dropped_out = race and s.role == "candidate" and s.name not in race.still_in
        kinds[s.name] = "ring" if s.role == "baseline" else "faint" if dropped_out else "dot"
    prices_shown = [("cost", dollars, 0.0), ("latency", duration, _TIMING_NOISE)]
    # A race's candidates ran over different spans of time, and so under different loads.
    for price, label, noise in prices_shown[:1] if race else prices_shown:
        points = [
            Point(s[price], own[s.name], s.name, kinds[s.name])
            for s in study.result.strategies
            if s[price] is not None and math.isfinite(s[price] + own[s.name]) and s.role != "excluded"
        ]
        prices = [point.x for point in points]
        if len(points) > 1 and max(prices) - min(prices) > max(noise, EPSILON * max(prices)):
            y = value_axis((point.y for point in points), study.unit)
            found[price] = scatter(points, price_axis(prices, label), y, lower_is_better=lower_is_better)
    return found
