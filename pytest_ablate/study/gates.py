"""Gates as plain data, one class for each. `verdict.gates` applies them."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypeAlias

from pytest_ablate.errors import InputError
from pytest_ablate.study.metrics import check_metric

TOLERANCE = 0.05
MAX_DROP = 0.15
UNSEEN_LOSS = 0.5
NAMES = (
    "v2, v2-literal, best, no-regression, no-worse-than:MARGIN, at-most:METRIC:BOUND, at-least:METRIC:BOUND, "
    "must-pass:FIELD or none"
)
Missing: TypeAlias = Literal["skip", "zero"] | None
_SETTINGS = ("tolerance", "max_drop", "unseen_loss", "missing")
"""What `--gate` spells as `:NAME=VALUE`."""
_TAKES: dict[str, set[str]] = {
    **{kind: {*_SETTINGS} for kind in ("v2", "best")},
    **{kind: {"tolerance", "max_drop", "missing"} for kind in ("v2-literal", "no-regression")},
    **{kind: {"missing"} for kind in ("no-worse-than", "at-most", "at-least")},
    "must-pass": set(),
}
"""The settings of each kind of gate."""


@dataclass(frozen=True, kw_only=True)
class _Gate:
    """What every gate has."""

    kind: str
    metric: str | None = None
    """None means the study's own metric."""
    missing: Missing = None
    """What to do about cases on which one side lacks the metric. None makes the study incomplete."""

    def __post_init__(self) -> None:
        if self.metric is not None:
            check_metric(self.metric)
            # The gate is stored, so it keeps a plain name. The underscore keeps the function out of JSON.
            vars(self).update(_given=self.metric, metric=str(self.metric))
        if self.missing not in (None, "skip", "zero"):
            raise InputError(f'missing must be "skip" or "zero", not {self.missing!r}.')

    def __str__(self) -> str:
        """The gate as `--gate` spells it, with every setting that is not its default."""
        changed = [
            f"{field.name}={_spelt(getattr(self, field.name))}"
            for field in dataclasses.fields(self)
            if field.name in _SETTINGS and getattr(self, field.name) != field.default
        ]
        return ":".join(filter(None, [self.kind, self.metric, self._figure(), *sorted(changed)]))

    @property
    def given_metric(self) -> str | None:
        """`metric` as it was passed, which may be an `ablate.Metric`."""
        given: str | None = vars(self).get("_given", self.metric)
        return given

    def _figure(self) -> str | None:
        return None


@dataclass(frozen=True, kw_only=True)
class GuardingGate(_Gate):
    """A gate that holds each capability to rules 2 and 3."""

    tolerance: float = TOLERANCE
    max_drop: float = MAX_DROP

    def is_kept_by(self, other: Gate) -> bool:
        """Whether `other`, on the same metric, allows no loss that this gate forbids."""
        if not isinstance(other, GuardingGate):
            return False
        return other.tolerance <= self.tolerance and other.max_drop <= self.max_drop


@dataclass(frozen=True, kw_only=True)
class GainGate(GuardingGate):
    """A gate that asks for a real gain overall, and no capability that falls too far."""

    unseen_loss: float = UNSEEN_LOSS

    def is_kept_by(self, other: Gate) -> bool:
        asks_less = isinstance(other, GainGate) and other.unseen_loss < self.unseen_loss
        return super().is_kept_by(other) and not asks_less


@dataclass(frozen=True, kw_only=True)
class GateV2(GainGate):
    """Gate v2, on each candidate."""

    kind: Literal["v2"] = "v2"


@dataclass(frozen=True, kw_only=True)
class BestOf(GainGate):
    """Gate v2 on the leading candidate alone."""

    kind: Literal["best"] = "best"


@dataclass(frozen=True, kw_only=True)
class LiteralV2(GuardingGate):
    """Gate v2's rules on the point estimates alone, with no test of noise."""

    kind: Literal["v2-literal"] = "v2-literal"


@dataclass(frozen=True, kw_only=True)
class NoRegression(GuardingGate):
    """A gate that passes if no loss is confirmed, and a large overall one is ruled out."""

    kind: Literal["no-regression"] = "no-regression"


@dataclass(frozen=True, kw_only=True)
class NoWorseThan(_Gate):
    """A gate that passes only if a loss beyond its margin is ruled out."""

    kind: Literal["no-worse-than"] = "no-worse-than"
    margin: float

    def is_kept_by(self, other: Gate) -> bool:
        return isinstance(other, GainGate) or (isinstance(other, NoWorseThan) and other.margin <= self.margin)

    def _figure(self) -> str:
        return _spelt(self.margin)


@dataclass(frozen=True, kw_only=True)
class OwnGate(_Gate):
    """A gate on the candidate's own results, which needs no baseline."""


@dataclass(frozen=True, kw_only=True)
class MustPass(OwnGate):
    """A gate that asks for the top score on each case in which a field is true."""

    kind: Literal["must-pass"] = "must-pass"
    field: str

    def is_kept_by(self, other: Gate) -> bool:
        return other == self

    def _figure(self) -> str:
        return self.field


@dataclass(frozen=True, kw_only=True)
class BoundGate(OwnGate):
    """A bound on the candidate's own value, which needs no direction."""

    bound: float

    def _figure(self) -> str:
        return _spelt(self.bound)


@dataclass(frozen=True, kw_only=True)
class AtMost(BoundGate):
    """An upper bound on the candidate's own value of a metric."""

    kind: Literal["at-most"] = "at-most"

    def is_kept_by(self, other: Gate) -> bool:
        return isinstance(other, AtMost) and other.bound <= self.bound


@dataclass(frozen=True, kw_only=True)
class AtLeast(BoundGate):
    """A lower bound on the candidate's own value of a metric."""

    kind: Literal["at-least"] = "at-least"

    def is_kept_by(self, other: Gate) -> bool:
        return isinstance(other, AtLeast) and other.bound >= self.bound


Gate: TypeAlias = GateV2 | BestOf | LiteralV2 | NoRegression | NoWorseThan | AtMost | AtLeast | MustPass
"""On disk, `kind` tells them apart."""


def gate_v2(
    *,
    literal: bool = False,
    metric: str | None = None,
    tolerance: float = TOLERANCE,
    max_drop: float = MAX_DROP,
    unseen_loss: float = UNSEEN_LOSS,
    missing: Missing = None,
) -> Gate:
    """Pass on a real gain, if no capability fell.

    Args:
        literal: Apply the three rules to the point values, and ask for no evidence.
        metric: What is gated. The default is the study's own metric.
        tolerance: The share of its score that a capability may lose (rule 2).
        max_drop: The largest drop in a capability, as a share of the scale (rule 3).
        unseen_loss: With under 30 groups, the gain must outweigh a loss of this share of the scale in the
            kinds of case that the suite could have missed.
        missing: "skip" leaves out the cases on which one side lacks the metric, and "zero" counts them
            as 0. By default they make the study incomplete.
    """
    if literal:
        return LiteralV2(metric=metric, missing=missing, **_floors(tolerance, max_drop))
    return GateV2(
        metric=metric, missing=missing, unseen_loss=_unseen(unseen_loss), **_floors(tolerance, max_drop)
    )


def best(
    *,
    metric: str | None = None,
    tolerance: float = TOLERANCE,
    max_drop: float = MAX_DROP,
    unseen_loss: float = UNSEEN_LOSS,
    missing: Missing = None,
) -> Gate:
    """Pass if the leading candidate passes `gate_v2()`. Candidates race, and those that fall behind stop.

    Args:
        metric: What the candidates compete on. The default is the study's own metric.
        tolerance: As for `gate_v2`.
        max_drop: As for `gate_v2`.
        unseen_loss: As for `gate_v2`.
        missing: As for `gate_v2`.
    """
    return BestOf(
        metric=metric, missing=missing, unseen_loss=_unseen(unseen_loss), **_floors(tolerance, max_drop)
    )


def must_pass(field: str) -> Gate:
    """Pass if each marked case has the top score on every planned seed.

    Args:
        field: The field that is true, or "yes", in the cases that must pass.
    """
    if not isinstance(field, str) or not field.strip():
        raise InputError(f'must_pass takes the name of a field, as in must_pass("golden"), not {field!r}.')
    return MustPass(field=field)


def no_regression(
    *,
    metric: str | None = None,
    tolerance: float = TOLERANCE,
    max_drop: float = MAX_DROP,
    missing: Missing = None,
) -> Gate:
    """Pass if no loss is confirmed, overall or in one capability, and a large overall one is ruled out.

    Args:
        metric: What is gated. The default is the study's own metric.
        tolerance: The share of its score that a capability may lose (rule 2).
        max_drop: The largest drop in a capability, as a share of the scale (rule 3).
        missing: As for `gate_v2`.
    """
    return NoRegression(metric=metric, missing=missing, **_floors(tolerance, max_drop))


def no_worse_than(margin: float, *, metric: str | None = None, missing: Missing = None) -> Gate:
    """Pass when the interval rules out a loss of `margin`.

    Args:
        margin: The size of the loss, in the metric's own units.
        metric: What is gated. The default is the study's own metric.
        missing: As for `gate_v2`.
    """
    if _number(margin, "The margin of no_worse_than") < 0:
        raise InputError(f"The margin of no_worse_than is the size of a loss: write {-margin}, not {margin}.")
    return NoWorseThan(metric=metric, missing=missing, margin=float(margin))


def at_most(metric: str, bound: float, *, missing: Missing = None) -> Gate:
    """Pass when the candidate's own value of a metric is no more than a bound.

    Args:
        metric: What is gated.
        bound: The highest value that passes.
        missing: As for `gate_v2`.
    """
    return AtMost(metric=metric, missing=missing, bound=_number(bound, "The bound of at_most(metric, bound)"))


def at_least(metric: str, bound: float, *, missing: Missing = None) -> Gate:
    """Pass when the candidate's own value of a metric is no less than a bound.

    Args:
        metric: What is gated.
        bound: The lowest value that passes.
        missing: As for `gate_v2`.
    """
    lowest = _number(bound, "The bound of at_least(metric, bound)")
    return AtLeast(metric=metric, missing=missing, bound=lowest)


def check_agreement(gates: Sequence[Gate], metric: str) -> None:
    """Refuse gates that contradict each other, as on whether a gap in one metric counts as 0."""
    if sum(isinstance(gate, BestOf) for gate in gates) > 1:
        raise InputError("a study has one leader, so it takes one best() gate.")
    zeroed = {gate.metric or metric for gate in gates if gate.missing == "zero"}
    for gate in gates:
        if isinstance(gate, MustPass):
            continue
        if (gate.metric or metric) in zeroed and gate.missing != "zero":
            raise InputError(f'one gate on {gate.metric or metric} says missing="zero", so {gate} must too.')


def parse_gates(name: str) -> tuple[Gate, ...]:
    """What `--gate` and `--ablate-gate` take: `KIND[:METRIC][:NUMBER][:SETTING=VALUE]`, joined by commas."""
    if name.strip().lower() == "none":
        return ()
    return tuple(_parse_gate(part.strip()) for part in name.split(","))


def _parse_gate(text: str) -> Gate:
    setting = rf":({'|'.join(_SETTINGS)})=([^:]*)"
    settings: dict[str, Any] = {
        name: value if name == "missing" else _figure(value, text, f"v2:{name}=0.1")
        for name, value in re.findall(setting, text)
    }
    kind, _, rest = re.sub(setting, "", text).replace("=", ":").partition(":")
    kind = kind.lower().replace("_", "-").removeprefix("gate-")
    if kind not in _TAKES:
        raise InputError(f"There is no gate {text!r}. Use {NAMES}.")
    if unknown := sorted(settings.keys() - _TAKES[kind]):
        raise InputError(f"The gate {kind} has no setting {unknown[0]}.")
    if kind in ("v2", "v2-literal"):
        return gate_v2(literal=kind == "v2-literal", metric=rest or None, **settings)
    if kind == "best":
        return best(metric=rest or None, **settings)
    if kind == "no-regression":
        return no_regression(metric=rest or None, **settings)
    if kind == "must-pass":
        if not rest:
            raise InputError(f"The gate {text!r} must end in the name of a field, as in must-pass:golden.")
        return must_pass(rest)
    metric, _, figure = rest.rpartition(":")
    if kind == "no-worse-than":
        return no_worse_than(_figure(figure, text, f"{kind}:0.01"), metric=metric or None, **settings)
    bound = _number(_figure(figure, text, f"{kind}:cost:0.01"), "The bound")
    return (AtMost if kind == "at-most" else AtLeast)(metric=metric or None, bound=bound, **settings)


def _figure(figure: str, gate: str, example: str) -> float:
    try:
        return float(figure)
    except ValueError:
        raise InputError(f"The gate {gate!r} must end in a number, as in {example}.") from None


def _spelt(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _floors(tolerance: float, max_drop: float) -> dict[str, Any]:
    if not 0 <= _number(tolerance, "tolerance") <= 1:
        raise InputError(f"tolerance is the share that a capability may lose, from 0 to 1, not {tolerance}.")
    if _number(max_drop, "max_drop") < 0:
        raise InputError(f"max_drop is the size of a drop: write {-max_drop}, not {max_drop}.")
    return {"tolerance": float(tolerance), "max_drop": float(max_drop)}


def _unseen(loss: float) -> float:
    if not 0 <= _number(loss, "unseen_loss") <= 1:
        raise InputError(f"unseen_loss is a share of the scale, from 0 to 1, not {loss}.")
    return float(loss)


def _number(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    return float(value)
