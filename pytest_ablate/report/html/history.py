"""The table of scores over time, with a small line chart in each row."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_ablate.report.amounts import unit_for
from pytest_ablate.report.html.sections import Figure, Line, Point
from pytest_ablate.report.model import Snapshot, StudyReport
from pytest_ablate.report.tables import Table, TableRow

MOST_SNAPSHOTS = 200
MOST_CAPABILITIES = 100


@dataclass(frozen=True)
class Trend:
    """The figure, and what it spans."""

    figure: Figure
    snapshots: Sequence[Snapshot]
    left_out: int
    """How many capabilities."""


def trend(study: StudyReport) -> Trend | None:
    """The overall score, then the capabilities that have fallen furthest from their best."""
    snapshots = study.snapshots[-MOST_SNAPSHOTS:]
    if len(snapshots) < 2:
        return None
    metric = study.result.plan.metric
    sign = -1 if study.result.metrics[metric].lower_is_better else 1
    series = {
        name: [snapshot.capabilities.get(name, (math.nan, "")) for snapshot in snapshots]
        for name, (value, _) in snapshots[-1].capabilities.items()
        if math.isfinite(value)
    }
    overall = [(s.value, " ".join(suite for _, suite in s.capabilities.values())) for s in snapshots]

    def best(points: Sequence[tuple[float, str]]) -> float:
        return sign * max(sign * value for value in _known(points))

    ordered = sorted(series.items(), key=lambda item: sign * (item[1][-1][0] - best(item[1])))
    shown = [("overall", overall), *(ordered[:MOST_CAPABILITIES] if len(ordered) > 1 else ())]
    unit = unit_for(study.result, metric, *(value for _, points in shown for value in _known(points)))
    # The rows have one scale, so that equal changes look equal.
    span = max(max(_known(points)) - min(_known(points)) for _, points in shown) or 1.0
    rows, lines = [], []
    for name, points in shown:
        known = _known(points)
        figures = (
            *map(unit.value, (known[0], best(points), known[-1])),
            unit.delta(known[-1] - best(points)),
        )
        rows.append(TableRow((name, *figures)))
        middle = (max(known) + min(known)) / 2
        placed = [
            Point(
                round(2 + 96 * number / (len(points) - 1), 1),
                round(50 - 76 * (value - middle) / span, 1),
                f"{snapshot.created[:10]} {snapshot.label}: {unit.value(value)}",
            )
            for number, (snapshot, (value, _)) in enumerate(zip(snapshots, points, strict=True))
        ]
        lines.append(_line(placed, [suite for _, suite in points]))
    table = Table(("capability", "first", "best", "latest", "from best"), tuple(rows), unit)
    return Trend(Figure(table, lines=lines), snapshots, max(0, len(ordered) - MOST_CAPABILITIES))


def _known(points: Sequence[tuple[float, str]]) -> list[float]:
    return [value for value, _ in points if math.isfinite(value)]


def _line(points: Sequence[Point], suites: Sequence[str]) -> Line:
    """It breaks where the cases changed."""
    known = [(point, suite) for point, suite in zip(points, suites, strict=True) if math.isfinite(point.y)]
    steps = [(one, other) for (one, before), (other, after) in itertools.pairwise(known) if before == after]
    return Line([point for point, _ in known], steps)
