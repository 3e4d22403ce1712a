"""The axes of charts: a range of values, round ticks, and where a value lies, in percent of the axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pytest_ablate.verdict.figures import Unit

MARGIN = 6.0


@dataclass(frozen=True)
class Axis:
    """A chart's range of values, and its ticks."""

    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    """Values with their labels."""

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(min(100.0, max(0.0, MARGIN + share * (100 - 2 * MARGIN))), 1)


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


def difference_axis(values: Iterable[float], unit: Unit) -> Axis:
    """It always includes zero."""
    factor = 100 if unit.share else 1
    return axis([0.0, *values], lambda value: f"{value * factor:+,.6g}" if value else "0")
