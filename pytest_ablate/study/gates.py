"""Gates as plain data. `verdict` applies them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from pytest_ablate.errors import InputError
from pytest_ablate.study.metrics import check_metric

TOLERANCE = 0.05
MAX_DROP = 0.15
NAMES = (
    "v2, v2-literal, no-regression, no-worse-than:MARGIN, at-most:METRIC:BOUND, at-least:METRIC:BOUND or none"
)


@dataclass(frozen=True)
class Gate:
    kind: Literal["v2", "v2-literal", "no-regression", "no-worse-than", "at-most", "at-least"]
    metric: str | None = None
    """None means the study's own metric."""
    tolerance: float = TOLERANCE
    max_drop: float = MAX_DROP
    bound: float | None = None

    def __post_init__(self) -> None:
        if self.metric is not None:
            check_metric(self.metric)

    @property
    def guards_capabilities(self) -> bool:
        """Whether rules 2 and 3 apply."""
        return self.kind in ("v2", "v2-literal", "no-regression")

    def __str__(self) -> str:
        """The gate as `--gate` spells it."""
        bound = None if self.bound is None else f"{self.bound:g}"
        return ":".join(part for part in (self.kind, self.metric, bound) if part)


def gate_v2(
    *,
    literal: bool = False,
    metric: str | None = None,
    tolerance: float = TOLERANCE,
    max_drop: float = MAX_DROP,
) -> Gate:
    """Pass on a real gain, with no capability below `1 - tolerance` of before or down by over `max_drop`.

    `literal=True` applies the three rules to the point values, and asks for no evidence.
    """
    return Gate("v2-literal" if literal else "v2", metric, *_floors(tolerance, max_drop))


def no_regression(
    *, metric: str | None = None, tolerance: float = TOLERANCE, max_drop: float = MAX_DROP
) -> Gate:
    """Pass unless a loss is confirmed, overall or in one capability."""
    return Gate("no-regression", metric, *_floors(tolerance, max_drop))


def no_worse_than(margin: float, *, metric: str | None = None) -> Gate:
    """Pass when the interval rules out a loss of `margin`, in the metric's own units."""
    if _number(margin, "The margin of no_worse_than") < 0:
        raise InputError(f"The margin of no_worse_than is the size of a loss: write {-margin}, not {margin}.")
    return Gate("no-worse-than", metric, bound=float(margin))


def at_most(metric: str, bound: float) -> Gate:
    """Pass when the candidate's own value of `metric` is no more than `bound`."""
    return Gate("at-most", metric, bound=_number(bound, "The bound of at_most(metric, bound)"))


def at_least(metric: str, bound: float) -> Gate:
    """Pass when the candidate's own value of `metric` is no less than `bound`."""
    return Gate("at-least", metric, bound=_number(bound, "The bound of at_least(metric, bound)"))


def parse_gates(name: str) -> tuple[Gate, ...]:
    """What `--gate` and `--ablate-gate` take: `KIND[:METRIC][:NUMBER]`, or several with commas."""
    if name.strip().lower() == "none":
        return ()
    return tuple(_parse_gate(part.strip()) for part in name.split(","))


def _parse_gate(text: str) -> Gate:
    kind, _, rest = text.replace("=", ":").partition(":")
    kind = kind.lower().replace("_", "-").removeprefix("gate-")
    if kind in ("v2", "v2-literal"):
        return gate_v2(literal=kind == "v2-literal", metric=rest or None)
    if kind == "no-regression":
        return no_regression(metric=rest or None)
    if kind not in ("no-worse-than", "at-most", "at-least"):
        raise InputError(f"There is no gate {text!r}. Use {NAMES}.")
    metric, _, figure = rest.rpartition(":")
    try:
        bound = float(figure)
    except ValueError:
        example = "no-worse-than:0.01" if kind == "no-worse-than" else f"{kind}:cost:0.01"
        raise InputError(f"The gate {text!r} must end in a number, as in {example}.") from None
    if kind == "no-worse-than":
        return no_worse_than(bound, metric=metric or None)
    return Gate(
        "at-most" if kind == "at-most" else "at-least", metric or None, bound=_number(bound, "The bound")
    )


def _floors(tolerance: float, max_drop: float) -> tuple[float, float]:
    if not 0 <= _number(tolerance, "tolerance") <= 1:
        raise InputError(f"tolerance is the share that a capability may lose, from 0 to 1, not {tolerance}.")
    if _number(max_drop, "max_drop") < 0:
        raise InputError(f"max_drop is the size of a drop: write {-max_drop}, not {max_drop}.")
    return float(tolerance), float(max_drop)


def _number(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    return float(value)
