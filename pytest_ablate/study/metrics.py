"""What the names of metrics mean. `verdict` computes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, overload

from pytest_ablate.errors import InputError

Function = TypeVar("Function", bound=Callable[[Any], Any])

SCORE = "score"
LABELLED = ("precision", "recall", "f1", "macro_f1", "auc", "mutual_information")
BUILT_IN = ("mean", "macro_mean", "balanced_accuracy", *LABELLED, "pass@K", "preference", "latency")
_ALIASES = {"accuracy": "mean", SCORE: "mean", "mi": "mutual_information", "roc_auc": "auc"}
_UNITS = {"second": "seconds", "sec": "seconds", "call": "calls", "dollar": "cost", "token": "tokens"}
_COSTS = frozenset({"cost", "latency", "seconds", "calls", "tokens"})
_LEVEL = r"(?P<level>median|p\d+(?:\.\d+)?)"
_QUANTILES = (rf"{_LEVEL}\((?P<of>.+)\)", rf"{_LEVEL}[_:](?P<of>.+)", rf"(?P<of>.+)[_:@.]{_LEVEL}")


@dataclass(frozen=True)
class Metric:
    """A name, taken apart."""

    kind: Literal[
        "mean", "macro_mean", "balanced_accuracy", "pass", "labelled", "quantile", "ratio", "user"
    ] = "mean"
    of: str = SCORE
    """The score or a logged metric; for `labelled` and `user`, the metric's own name."""
    level: float = 0.0
    """The quantile, or the K of pass@K."""
    parts: tuple[Metric, ...] = ()
    """A ratio's numerator and denominator."""
    argument: str | None = None
    """The positive label of `f1(spam)`, or the logged metric that `auc(margin)` ranks by."""

    def lower_is_better(self, declared: Collection[str]) -> bool:
        if self.kind == "ratio":
            top, bottom = (part.lower_is_better(declared) for part in self.parts)
            is_speed = self.parts[0].of in ("tokens", "calls") and self.parts[1].of in ("seconds", "latency")
            return self.of in declared or (top and not (bottom and is_speed))
        if self.kind == "user" and REGISTERED[self.of].lower_is_better:
            return True
        return self.is_cost or self.of in declared or (self.of == SCORE and "mean" in declared)

    @property
    def is_cost(self) -> bool:
        """Whether it is time, money, calls or tokens: less is better, and there is no scale."""
        if self.kind == "ratio":
            return self.parts[0].is_cost
        words = set(self.of.partition("_per_")[0].split("_"))
        # "tokens_per_second" names a cost, but it is a speed.
        is_speed = "_per_" in self.of and self.of.rpartition("_per_")[2] in ("second", "sec", "s", "dollar")
        return bool(words & _COSTS) and not is_speed and not words & {"correct", "saved", "ok"}


@dataclass(frozen=True)
class UserMetric:
    function: Callable[[Any], Any]
    lower_is_better: bool


REGISTERED: dict[str, UserMetric] = {}


@overload
def metric(function: Function, /) -> Function: ...
@overload
def metric(*, lower_is_better: bool = False) -> Callable[[Function], Function]: ...
def metric(function: Any = None, /, *, lower_is_better: bool = False) -> Any:
    """Add a metric under the function's name. Write it as arithmetic on means, and it gets an interval::

        @ablate.metric(lower_is_better=True)
        def rmse(trials):
            return trials.mean(trials["error"] ** 2) ** 0.5

    `trials.score`, `trials.gold`, `trials.pred` and `trials["logged"]` are arrays over one strategy's trials.
    `trials.mean(array)` is its mean in every resample at once.
    """

    def register(function: Function) -> Function:
        name = function.__name__
        if name in BUILT_IN or name in _ALIASES:
            raise InputError(f"{name!r} is a built-in metric. Give your function another name.")
        REGISTERED[name] = UserMetric(function, lower_is_better)
        return function

    return register if function is None else register(function)


def check_metric(name: object) -> None:
    """Refuse a name that is wrong whatever the trials log."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(
            f"A metric is given by name, such as 'f1' or 'cost', not as {name!r}. "
            "Register a function with @ablate.metric and pass its name."
        )
    parse_metric(name)


def parse_metric(name: str, logged: Collection[str] = ()) -> Metric:
    """The meaning of a name. A logged metric keeps its own name, even one that looks like a formula."""
    name = name.strip()
    if name in logged and name != "mean":
        return Metric(of=name)
    name = _ALIASES.get(name, name)
    if name in ("mean", "macro_mean", "balanced_accuracy"):
        return Metric(name)  # type: ignore[arg-type]
    if name in LABELLED:
        return Metric("labelled", name)
    if found := re.fullmatch(r"(precision|recall|f1|auc)\(([^()]+)\)", name):
        return Metric("labelled", found[1], argument=found[2].strip())
    if name in REGISTERED:
        return Metric("user", name)
    if len(sides := re.split(r"/|_per_", name)) > 1:
        if len(sides) > 2 or not all(map(str.strip, sides)):
            raise InputError(f"The ratio {name!r} needs one metric on each side, as in 'mean/cost'.")
        top, bottom = sides[0], sides[1].strip()
        bottom = bottom if bottom in logged else _UNITS.get(bottom, bottom)
        return Metric("ratio", name, parts=(parse_metric(top, logged), parse_metric(bottom, logged)))
    if found := re.fullmatch(r"pass(?:@|_at_)(.*)", name):
        if not found[1].isdecimal() or int(found[1]) < 1:
            raise InputError(f"The metric {name!r} needs a whole number of tries, as in 'pass@5'.")
        return Metric("pass", level=int(found[1]))
    for pattern in _QUANTILES:
        if found := re.fullmatch(pattern, name):
            level = 0.5 if found["level"] == "median" else float(found["level"][1:]) / 100
            if not 0 < level < 1:
                raise InputError(f"The metric {name!r} needs a percentile between 0 and 100, as in p95.")
            return Metric("quantile", found["of"], level)
    return Metric("quantile", SCORE, 0.5) if name == "median" else Metric(of=name)
