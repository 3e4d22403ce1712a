"""A plot of values with their intervals, as an SVG picture that stands alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from pytest_ablate.report.axes import difference_axis, value_axis
from pytest_ablate.text import visible
from pytest_ablate.verdict.figures import Unit

_ROW, _PLOT, _LETTER, _EDGE = 26, 420, 7.4, 12
"""In pixels: a row's height, the plot's width, a letter's width, and the margin."""
_INK, _GRID, _MARK = "#1a1f29", "#dfe2e8", "#2456c4"


class Interval(NamedTuple):
    """One row of the plot."""

    name: str
    value: float
    low: float
    high: float


def interval_plot(rows: Sequence[Interval], unit: Unit, title: str, *, are_differences: bool) -> str:
    figures = [figure for row in rows for figure in row[1:]]
    axis = difference_axis(figures, unit) if are_differences else value_axis(figures, unit)
    names = [visible(row.name) for row in rows]
    left = 2 * _EDGE + round(_LETTER * max(map(len, names), default=0))
    bottom = _EDGE + _ROW * len(rows)
    width, height = left + _PLOT + _EDGE, bottom + 2 * _ROW
    size = {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    style = {"font-family": "sans-serif", "font-size": "12", "fill": _INK, "role": "img"}
    picture = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **style})

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(picture, tag, named).text = text

    def x_of(value: float) -> float:
        return round(left + axis.at(value) * _PLOT / 100, 1)

    add("title", visible(title))
    add("rect", width=width, height=height, fill="white")
    for value, label in axis.ticks:
        colour = _INK if are_differences and not value else _GRID
        add("line", x1=x_of(value), x2=x_of(value), y1=_EDGE, y2=bottom, stroke=colour)
        add("text", label, x=x_of(value), y=bottom + 16, text_anchor="middle")
    for number, (name, row) in enumerate(zip(names, rows, strict=True)):
        y = _EDGE + _ROW * number + _ROW // 2
        add("text", name, x=left - _EDGE, y=y + 4, text_anchor="end")
        if math.isfinite(row.value):
            ends = {"x1": x_of(row.low), "x2": x_of(row.high), "y1": y, "y2": y}
            dashes = "none" if math.isfinite(row.high - row.low) else "4 4"
            add("line", None, **ends, stroke=_MARK, stroke_width=2.5, stroke_dasharray=dashes)
            add("circle", cx=x_of(row.value), cy=y, r=5, fill=_MARK)
    points = " (percentage points)" if are_differences and unit.share else ""
    add("text", visible(title) + points, x=left + _PLOT // 2, y=bottom + 38, text_anchor="middle")
    return ElementTree.tostring(picture, encoding="unicode")
