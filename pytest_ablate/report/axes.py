"""The axes of charts: a range of values, round ticks, and where a value lies, in percent of the axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pytest_ablate.verdict.figures import Price, Unit

MARGIN = 6.0


@dataclass(frozen=True)
class Axis:
    """A chart's range of values, and its ticks."""

    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    """Values with their labels."""
    is_logarithmic: bool = False

    def at(self, value: float) -> float:
        if self.is_logarithmic:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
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


def price_axis(values: Sequence[float], label: Callable[[float], str]) -> Axis:
    """From zero; or logarithmic, where the cheap ones would otherwise lie on top of each other."""
    if not 0 < 30 * min(values) < max(values):
        return axis([0, *values], label)
    low, high = min(values), max(values)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    factors = (1, 3) if high < 1_000 * low else (1,)
    ticks = [tick for power in powers for factor in factors if low <= (tick := factor * 10.0**power) <= high]
    return Axis(low, high, tuple((tick, label(tick)) for tick in ticks), is_logarithmic=True)


def value_axis(values: Iterable[float], unit: Unit) -> Axis:
    return axis(values, lambda value: f"{value * 100:.6g}%" if unit.share else _tick(value, unit))


def difference_axis(values: Iterable[float], unit: Unit) -> Axis:
    """It always includes zero."""
    factor = 100 if unit.share else 1
    write = unit.delta if isinstance(unit, Price) else lambda value: f"{value * factor:+,.6g}"
    return axis([0.0, *values], lambda value: write(value) if value else "0")


def _tick(value: float, unit: Unit) -> str:
    return unit.value(value) if isinstance(unit, Price) else f"{value:,.6g}"
