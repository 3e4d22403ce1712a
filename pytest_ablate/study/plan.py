"""The plan of a study: what will run and how it is judged, as plain data."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pytest_ablate.errors import InputError
from pytest_ablate.study.gates import BestOf, Gate, MustPass, OwnGate
from pytest_ablate.study.metrics import PREDICTED, Direction, MetricSpec, Vocabulary

# The plan of a study: what will run and how it is judged, as plain data that a run stores.

INCUMBENT = "incumbent"
"""As a study's baseline: the scores last promoted into the ledger. No live strategy may take this name."""

NO_BASELINE = ""
"""The baseline in the one pair of a study that has one strategy, and gates on its own results."""

Purpose = Literal["plan", "look", "top-up", "promotion"]

LOOKS = 10
"""How many times a study is looked at, if it may stop early or its candidates race."""


@dataclass(frozen=True)
class Ablation:
    """How the arms of `leave_one_out` or `grid` relate to each other."""

    kind: Literal["leave-one-out", "grid"]
    arms: dict[str, dict[str, str]]
    """For each strategy, the level of each component ("on" or "off") or of each axis, in declared order."""


@dataclass(frozen=True)
class TaskPlan:
    """A task's name, kind and fingerprint."""

    name: str
    """`file.py::function[parameters]`, with the file relative to the study's folder."""
    pairwise: bool = False
    """Only the candidate of each pair has trials. Its score is a preference, where 0.5 is a tie."""
    fingerprint: str = ""
    new: bool = False
    """The baseline's git ref cannot run it, so it is not compared."""


@dataclass(frozen=True)
class Against:
    """The git ref at which a study's baseline runs."""

    ref: str
    commit: str
    strategy: str
    """The baseline's name."""


@dataclass(frozen=True)
class StudyPlan:
    """All that decides which trials a study runs and how they are judged."""

    name: str
    strategies: tuple[str, ...]
    """Every strategy that runs, in declared order. The incumbent does not run."""
    pairs: tuple[tuple[str, str], ...]
    """The (baseline, other) pairs to compare: candidates first, then controls and excluded strategies."""
    tasks: tuple[TaskPlan, ...]
    controls: tuple[str, ...] = ()
    excluded: dict[str, str] = field(default_factory=dict)
    """Strategy to reason. It runs and is shown, but no pair that holds it is gated."""
    per_seed: tuple[str, ...] = ()
    """Strategies built once for each seed."""
    seeds: tuple[int, ...] = (0,)
    max_seeds: int = 1
    metric: str = "mean"
    method: Literal["double-or-nothing", "percentile"] = "double-or-nothing"
    scale: tuple[float, float] | None = None
    higher_is_better: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()
    """The directions that the study declared, by metric. "score" stands for the score."""
    assumed: dict[str, Direction] = field(default_factory=dict)
    """In a plan of format 1: the directions that it took from the names of its metrics."""
    user_metrics: dict[str, MetricSpec] = field(default_factory=dict)
    gates: tuple[Gate, ...] = ()
    declared_gates: tuple[Gate, ...] | None = None
    """The gates that the project declares, where `gates` may be those of --ablate-gate. None if unknown."""
    custom_gates: tuple[str, ...] = ()
    """The names of `@study.gate` functions, which only pytest can run."""
    custom_gate_code: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each of those."""
    slices: tuple[str, ...] = ()
    ablation: Ablation | None = None
    early_stop: bool = False
    races: bool = False
    """Whether the cases run look by look, with the candidates that are still in."""
    runs_to_end: bool = False
    """Whether a race's leader must run every case, as the ledger needs it to."""
    uses_seed: bool = False
    """Whether a task or a factory reads the seed, so that one seed could shift a whole run."""
    against: Against | None = None
    file: str | None = None
    """Where the study is declared, from the project's root."""

    @property
    def is_gated(self) -> bool:
        return bool(self.gates or self.custom_gates)

    @property
    def uses_incumbent(self) -> bool:
        return any(baseline == INCUMBENT for baseline, _ in self.pairs)

    @property
    def best_gate(self) -> BestOf | None:
        return next((gate for gate in self.gates if isinstance(gate, BestOf)), None)

    @property
    def judged_metrics(self) -> tuple[str, ...]:
        """The study's own metric, and those of its gates."""
        return tuple(dict.fromkeys([self.metric, *map(self.metric_of, self.gates)]))

    @property
    def compared_metrics(self) -> tuple[str, ...]:
        """Those of them that need a direction."""
        gates = (gate for gate in self.gates if not isinstance(gate, OwnGate))
        return tuple(dict.fromkeys([self.metric, *map(self.metric_of, gates)]))

    def metric_of(self, gate: Gate) -> str:
        return "mean" if isinstance(gate, MustPass) else gate.metric or self.metric

    def vocabulary(self, logged: Collection[str] | None = None) -> Vocabulary:
        """What names mean in this study, given the metrics that its trials logged."""
        return Vocabulary(
            self.higher_is_better, self.lower_is_better, self.user_metrics, logged, self.assumed
        )

    def is_of_predictions(self, metric: str) -> bool:
        """Whether it is one such as RMSE, BLEU or an `ablate.Metric`, and so takes no score."""
        return self.vocabulary(()).resolve(metric).kind in ("predicted", "function")

    def judged_user_metrics(self) -> dict[str, MetricSpec]:
        """The user metrics that a verdict depends on."""
        parts = (part for name in self.judged_metrics for part in self.vocabulary(()).resolve(name).inputs)
        return {part.of: self.user_metrics[part.of] for part in parts if part.is_users}

    def is_candidate(self, pair: tuple[str, str]) -> bool:
        """Whether gates apply to this pair."""
        return pair[1] not in self.controls and not any(name in self.excluded for name in pair)

    def with_gated_pairs(self) -> StudyPlan:
        """The plan with a pair for its only strategy, if its gates need no baseline."""
        if self.best_gate and len({pair[0] for pair in self.pairs if self.is_candidate(pair)}) > 1:
            raise InputError(
                "best() picks among the candidates of one baseline, and these pairs have several."
            )
        needs_no_baseline = bool(self.gates) and all(isinstance(gate, OwnGate) for gate in self.gates)
        if self.pairs or len(self.strategies) > 1 or not needs_no_baseline:
            return self
        return replace(self, pairs=((NO_BASELINE, self.strategies[0]),))

    def first_seeds(self, count: int) -> tuple[int, ...]:
        """The planned seeds, followed by the lowest unused ones: the order in which top-ups add them."""
        fresh = (seed for seed in itertools.count() if seed not in self.seeds)
        return tuple(itertools.islice(itertools.chain(self.seeds, fresh), count))


@dataclass(frozen=True)
class Batch:
    """Some trials of a study: these strategies × these seeds × the cases that it names.

    The planned trials, each look of early stopping or of a race, each top-up and a promotion's fresh seeds
    are all batches. `Schedule` says which trials that makes.
    """

    strategies: tuple[str, ...]
    capabilities: tuple[str, ...] | None
    """None means all of them."""
    seeds: tuple[int, ...]
    purpose: Purpose = "top-up"
    """A promotion's batches give the ledger fresh scores. They take no part in this run's verdict."""
    look: int | None = None
    """Only the cases that this look adds."""
    cases: tuple[tuple[str, str], ...] | None = None
    """Only these cases, each as its task's name and its id."""


# Plans as format 1 stored them, brought up to date.
# Format 1 took a metric's direction from the words in its name, and paired a metric on the cases that had it.
# A migrated plan says both, so that it is judged as it was when it was stored.

_COST_WORDS = frozenset({"cost", "latency", "seconds", "calls", "tokens"})
_GAIN_WORDS = frozenset({"correct", "saved", "ok"})


def migrate_plan(plan: dict[str, Any]) -> dict[str, Any]:
    """A stored plan's JSON in today's format."""
    vocabulary = Vocabulary(lower_is_better=plan["lower_is_better"])
    names = [plan["metric"], *(gate["metric"] for gate in plan["gates"] if gate["metric"])]
    return {
        **plan,
        "gates": [_migrate_gate(gate, plan["metric"]) for gate in plan["gates"]],
        "assumed": {
            name: direction_by_name(name)
            for name in names
            if not vocabulary.resolve(name).direction
            or (name.casefold() in PREDICTED and name not in plan["lower_is_better"])
        },
    }


def _migrate_gate(gate: dict[str, Any], metric: str) -> dict[str, Any]:
    is_score = (gate["metric"] or metric) == "mean"  # which no side was ever allowed to lack
    return {**gate, "margin": gate["bound"], "missing": None if is_score else "skip"}


def direction_by_name(name: str) -> Direction:
    """Format 1's rule: lower is better for a name with a word such as `cost` in it, unless it is a rate."""
    top, *below = re.split(r"/|_per_", name)
    words = set(re.split(r"[\W_]+", top))
    is_rate = bool(below) and below[-1] in ("second", "sec", "s", "dollar")
    return "lower" if words & _COST_WORDS and not is_rate and not words & _GAIN_WORDS else "higher"
