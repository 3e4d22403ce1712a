"""What the name of a metric means: how it is computed, which way is better, and its unit.

A name is interpreted here and nowhere else. Everything downstream reads the `MetricSpec`.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from pytest_ablate.errors import InputError
from pytest_ablate.study.trial import ROLES, is_counter
from pytest_ablate.text import did_you_mean

Direction: TypeAlias = Literal["higher", "lower"]
Unit: TypeAlias = Literal["share", "dollars", "seconds", "count", "number"]
Kind: TypeAlias = Literal[
    "mean",
    "macro_mean",
    "balanced_accuracy",
    "pass",
    "labelled",
    "predicted",
    "quantile",
    "ratio",
    "user",
    "function",
]

SCORE = "score"
SUM_TOLERANCE = 0.05
"""How far from 1 the probabilities of all classes may add up. They are often rounded."""
LABELLED = ("precision", "recall", "f1", "macro_f1", "auc", "mutual_information", "mcc")
PREDICTED: dict[str, Direction] = {
    **dict.fromkeys(("r2", "spearman", "bleu", "chrf"), "higher"),
    **dict.fromkeys(("rmse", "mae", "log_loss", "brier", "ece"), "lower"),
}
"""The metrics of predictions that are numbers, probabilities or texts."""
_TOKENISERS = ("13a", "intl", "zh", "char", "none")
"""Those of sacrebleu that download nothing."""
BUILT_IN = (
    "mean",
    "macro_mean",
    "balanced_accuracy",
    *LABELLED,
    *PREDICTED,
    "pass@K",
    "preference",
    "latency",
)
_ALIASES = {"accuracy": "mean", SCORE: "mean", "mi": "mutual_information", "roc_auc": "auc"}
_DENOMINATORS = {"second": "seconds", "sec": "seconds", "call": "calls", "dollar": "cost", "token": "tokens"}
_LEVEL = r"(?P<level>median|p\d+(?:\.\d+)?)"
_QUANTILES = (rf"{_LEVEL}\((?P<of>.+)\)", rf"{_LEVEL}[_:](?P<of>.+)", rf"(?P<of>.+)[_:@.]{_LEVEL}")

_SPENT: dict[str, Unit] = {
    "cost": "dollars",
    **dict.fromkeys(("calls", "cut_off_calls", "tokens", "input_tokens", "output_tokens"), "count"),
}
_COSTS: dict[str, Unit] = {
    **_SPENT,
    **{f"{role}_{name}": unit for role in ROLES for name, unit in _SPENT.items()},
    **dict.fromkeys(("sandbox_calls", "samples"), "count"),
    **dict.fromkeys(("latency", "latency_s", "seconds"), "seconds"),
    "latency_ms": "number",
}
"""The logged metrics that are known by their exact name to be better lower."""
_GAINS: dict[str, Unit] = {
    "preference": "share",
    **dict.fromkeys(("judge_agreement", "mixed_first_pick", "mixed_auc", "pass_at_k"), "number"),
    **dict.fromkeys(("held_out_auc", "energy_separation"), "number"),
    **{f"tier{tier}_pass_rate": "number" for tier in range(1, 5)},
}
"""What the plugin and its kit log that is better higher."""


@dataclass(frozen=True)
class MetricSpec:
    """A metric, resolved: what a run stores in place of a name that would have to be interpreted again."""

    name: str
    kind: Kind = "mean"
    of: str = SCORE
    """The score or a logged metric; for a metric of predictions or a user's, the metric's own name."""
    direction: Direction | None = None
    """Which way is better. None where nobody said."""
    unit: Unit = "number"
    is_cost: bool = False
    """Whether it is the plugin's own measure of time, money, calls or tokens, which have no scale."""
    level: float = 0.0
    """The quantile, or the K of pass@K."""
    parts: tuple[MetricSpec, ...] = ()
    """A ratio's numerator and denominator."""
    argument: str | None = None
    """The positive label of `f1(spam)`, the logged metric of `auc(margin)`, or BLEU's tokeniser."""
    code: str | None = None
    """The fingerprint of a user's function."""
    _definition: Any = field(default=None, compare=False, repr=False)
    """That function's `UserMetric`, in a process that has it. The underscore keeps it out of JSON."""

    @property
    def lower_is_better(self) -> bool:
        return self.direction == "lower"

    @property
    def reads_score(self) -> bool:
        return any(part.of in (SCORE, "preference") for part in self.inputs)

    @property
    def reads_classes(self) -> bool:
        """Whether, on predictions, it asks only which class each one is."""
        return self.reads_score or (self.kind == "labelled" and self.of != "auc")

    @property
    def ranks_predictions(self) -> bool:
        """Whether it is the AUC of the predictions, and not that of a logged metric."""
        return self.of == "auc" and self.kind == "labelled" and self.argument is None

    @property
    def reads_texts(self) -> bool:
        return self.kind == "predicted" and self.of in ("bleu", "chrf")

    @property
    def is_mean_score(self) -> bool:
        return self.kind in ("mean", "macro_mean") and self.reads_score

    @property
    def is_users(self) -> bool:
        return self.kind in ("user", "function")

    @property
    def keeps_to_its_scale(self) -> bool:
        """A correlation's scale starts at 0, where chance is, and its value may be below that."""
        return not self.is_users and self.of not in ("mcc", "r2", "spearman")

    @property
    def inputs(self) -> tuple[MetricSpec, ...]:
        """A ratio's two sides, or else the metric itself."""
        return self.parts or (self,)

    @property
    def definition(self) -> Any:
        return self._definition


@dataclass(frozen=True)
class Vocabulary:
    """All that gives a name its meaning in one study."""

    higher_is_better: Collection[str] = ()
    lower_is_better: Collection[str] = ()
    user_metrics: Mapping[str, MetricSpec] = field(default_factory=dict)
    logged: Collection[str] | None = None
    """What the trials logged. None before they have run."""
    assumed: Mapping[str, Direction] = field(default_factory=dict)
    """The directions that a plan of format 1 was judged with. They count where nothing else says."""

    def resolve(self, name: str) -> MetricSpec:
        """A user's function comes first, then a logged metric, then a built-in metric or a formula."""
        name = name.strip()
        is_logged = name in (self.logged or ()) and name != "mean"
        if name in self.user_metrics and is_logged:
            raise InputError(
                f"two metrics are named {name!r}: trials log one, and the other is an @ablate.metric. "
                "Rename one of them."
            )
        if name in self.user_metrics:
            spec = self.user_metrics[name]
        elif is_logged:
            spec = self._column(name)
        else:
            spec = self._built_in(name) or self._formula(name) or self._column(name)
        spec = replace(spec, name=name, direction=self._declared(name) or spec.direction)
        is_open = spec.direction is None or (name.casefold() in PREDICTED and not spec.is_users)
        if is_open and name in self.assumed:
            return replace(spec, direction=self.assumed[name], is_cost=self.assumed[name] == "lower")
        return spec

    def _declared(self, name: str) -> Direction | None:
        names = {SCORE, "mean"} if name in (SCORE, "mean") else {name}
        if not names.isdisjoint(self.lower_is_better):
            return "lower"
        return None if names.isdisjoint(self.higher_is_better) else "higher"

    def _of_score(self, kind: Kind, level: float = 0.0) -> MetricSpec:
        return MetricSpec(SCORE, kind, SCORE, self._declared(SCORE) or "higher", "share", level=level)

    def _column(self, name: str) -> MetricSpec:
        """The mean of a logged metric. One that takes a built-in metric's very name takes its direction."""
        known = name.casefold()  # a table's header may be in any letter case
        declared = self._declared(name)
        if known in _COSTS:
            return MetricSpec(name, "mean", name, declared or "lower", _COSTS[known], is_cost=True)
        if known in _GAINS:
            return MetricSpec(name, "mean", name, declared or "higher", _GAINS[known])
        with contextlib.suppress(InputError):  # a logged metric may have any name
            if namesake := Vocabulary()._built_in(known):
                return MetricSpec(name, "mean", name, declared or namesake.direction, namesake.unit)
        return MetricSpec(name, "mean", name, declared, "count" if is_counter(name) else "number")

    def _built_in(self, name: str) -> MetricSpec | None:
        name = _ALIASES.get(name, name)
        if name == "mean":
            return self._of_score("mean")
        if name == "macro_mean":
            return self._of_score("macro_mean")
        if name == "balanced_accuracy":
            return self._of_score("balanced_accuracy")
        if found := re.fullmatch(r"pass(?:@|_at_(?=\d+$))([^/]*)", name):
            if not found[1].isdecimal() or int(found[1]) < 1:
                raise InputError(f"The metric {name!r} needs a whole number of tries, as in 'pass@5'.")
            return self._of_score("pass", int(found[1]))
        argument = None
        if found := re.fullmatch(r"(precision|recall|f1|auc|log_loss|brier|ece|bleu)\(([^()]+)\)", name):
            name, argument = found[1], found[2].strip()
        if name == "bleu" and argument not in (None, *_TOKENISERS):
            raise InputError(f"bleu takes one of the tokenisers {', '.join(_TOKENISERS)}, not {argument!r}.")
        if name in PREDICTED:
            return MetricSpec(name, "predicted", name, PREDICTED[name], argument=argument)
        if name not in LABELLED:
            return None
        unit: Unit = "number" if name in ("auc", "mutual_information", "mcc") else "share"
        return MetricSpec(name, "labelled", name, "higher", unit, argument=argument)

    def _formula(self, name: str) -> MetricSpec | None:
        spec = self._ratio(name) or self._quantile(name)
        # Until the trials have run, `tokens_per_dollar` may turn out to be a logged metric.
        if spec and self.logged is None and name.isidentifier() and name != "median":
            return replace(spec, direction=None)
        return spec

    def _ratio(self, name: str) -> MetricSpec | None:
        sides = [side.strip() for side in re.split(r"/|_per_", name)]
        if len(sides) == 1:
            return None
        if len(sides) > 2 or not all(sides):
            raise InputError(f"The ratio {name!r} needs one metric on each side, as in 'mean/cost'.")
        below = sides[1] if sides[1] in (self.logged or ()) else _DENOMINATORS.get(sides[1], sides[1])
        top, bottom = self.resolve(sides[0]), self.resolve(below)
        is_speed = top.is_cost and top.unit == "count" and bottom.unit == "seconds"
        direction = "higher" if is_speed else top.direction
        return MetricSpec(name, "ratio", name, direction, is_cost=top.is_cost, parts=(top, bottom))

    def _quantile(self, name: str) -> MetricSpec | None:
        if name == "median":
            return self._of_score("quantile", 0.5)
        for pattern in _QUANTILES:
            if found := re.fullmatch(pattern, name):
                level = 0.5 if found["level"] == "median" else float(found["level"][1:]) / 100
                if not 0 < level < 1:
                    raise InputError(f"The metric {name!r} needs a percentile between 0 and 100, as in p95.")
                if found["of"] == SCORE:
                    return self._of_score("quantile", level)
                return replace(self._column(found["of"]), kind="quantile", level=level)
        return None


def check_metric(name: object) -> None:
    """Refuse a name that is wrong whatever the trials log."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(
            f"A metric is given by name, such as 'f1' or 'cost', not as {name!r}. "
            "For a function of gold and pred, such as scikit-learn's, pass ablate.Metric(function)."
        )
    if not hasattr(name, "spec"):  # the name of an `ablate.Metric` is no formula
        Vocabulary().resolve(name)


def require_direction(spec: MetricSpec, known: Collection[str] = ()) -> None:
    """Refuse to compare on a metric until it is known which way is better."""
    if spec.direction is None:
        name = spec.name
        raise InputError(
            f"nothing says whether {name!r} is better higher or lower.{did_you_mean(name, known)} "
            f"Declare it in the study with higher_is_better=[{name!r}] or lower_is_better=[{name!r}]; "
            "for `ablate compare`, with --higher-is-better or --lower-is-better."
        )


def directed_names(names: bool | Collection[str] | None) -> tuple[str, ...]:
    """The value of `higher_is_better=` or `lower_is_better=`, in which True stands for the score."""
    if isinstance(names, bool) or names is None:
        return (SCORE,) if names else ()
    return (names,) if isinstance(names, str) else tuple(sorted(names))


def check_directions(higher: Collection[str], lower: Collection[str]) -> None:
    if both := sorted({*higher} & {*lower}):
        raise InputError(f"{both[0]!r} is declared to be better both higher and lower. Choose one.")
