"""How numbers are written, the same in every reason and every view."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.text import dollars, number, short

MISSING = "n/a"


@dataclass(frozen=True)
class Unit:
    """Shares are shown as percentages and their differences in points. Anything else is shown as it is."""

    share: bool = False

    @property
    def name(self) -> str:
        """By which the HTML page's script knows it."""
        return "share" if self.share else "number"

    def value(self, value: float) -> str:
        if math.isnan(value):
            return MISSING
        return f"{value:.1%}" if self.share else number(value)

    def delta(self, delta: float) -> str:
        return self.signed(delta) + ("pp" if self.share and math.isfinite(delta) else "")

    def size(self, delta: float) -> str:
        """A difference without its sign."""
        return self.delta(abs(delta)).lstrip("+")

    def interval(self, low: float, high: float) -> str:
        return (
            "unbounded"
            if math.isinf(low) and math.isinf(high)
            else f"{self.signed(low)} … {self.signed(high)}"
        )

    def signed(self, delta: float) -> str:
        if math.isnan(delta):
            return MISSING
        size = round(abs(delta), 12)
        if not self.share or math.isinf(size):
            digits = number(size)
        else:
            # A bound just above zero decides a verdict, so it never rounds to 0.0.
            digits = f"{size * 100:.1g}" if 0 < size < 0.0005 else f"{size * 100:.1f}"
        return digits if size == 0 else ("+" if delta > 0 else "-") + digits


PLAIN = Unit()


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    factor, name = (
        (1, "s") if not 0 < abs(seconds) < 1 else (1e3, "ms") if abs(seconds) >= 1e-3 else (1e6, "µs")
    )
    return short(seconds * factor) + name


@dataclass(frozen=True)
class Price(Unit):
    """Money or time."""

    write: Callable[[float], str] = dollars
    measures: str = "dollars"

    @property
    def name(self) -> str:
        return self.measures

    def value(self, value: float) -> str:
        return self.write(value) if math.isfinite(value) else super().value(value)

    def signed(self, delta: float) -> str:
        delta = round(delta, 12) + 0.0
        return (
            ("+" if delta > 0 else "") + self.write(delta) if math.isfinite(delta) else super().signed(delta)
        )


MONEY, TIME = Price(), Price(write=duration, measures="seconds")
_MILLISECONDS = Price(write=lambda value: duration(value / 1000), measures="milliseconds")


def unit_of(plan: StudyPlan, spec: MetricSpec, *values: float) -> Unit:
    if spec.of.casefold() == "latency_ms":
        return _MILLISECONDS
    if spec.unit in ("dollars", "seconds"):
        return MONEY if spec.unit == "dollars" else TIME
    in_range = all(0 <= round(value, 9) <= 1 for value in values if not math.isnan(value))
    return Unit(spec.unit == "share" and plan.scale in (None, (0, 1)) and in_range)
