"""All that judging a study gives, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from pytest_ablate.stats.resample import Bools, Floats, Ints
from pytest_ablate.store.run import GateResult, RefChanges
from pytest_ablate.study.gates import GainGate, LiteralV2
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.study.plan import Batch, StudyPlan
from pytest_ablate.verdict.comparison import GREEN, Comparison, Record, Slice

Finding = Literal["helps", "hurts", "not established", "churns", "dormant", "bypassed"]


@dataclass(frozen=True)
class Counts(Record):
    """How many cases and trials a study had, and what became of them."""

    cases: int = 0
    """Cases that take part."""
    groups: int = 0
    effective_groups: float = 0.0
    trials: int = 0
    """Trials that take part, top-ups included."""
    top_up_trials: int = 0
    saved_trials: int = 0
    """Planned trials that an early stop or a race made needless."""
    missing: int = 0
    errors: int = 0
    zeroed: int = 0
    """Errors that `on_error` scored 0."""
    skipped_cases: int = 0
    """Cases left out because every strategy skipped them."""
    excluded_cases: int = 0
    """Cases left out because `on_error` excluded them."""
    new_cases: int = 0
    """Cases left out because the incumbent has no score for them, or the ref cannot run their task."""
    retries: int = 0
    spent: float = 0.0
    """Dollars really paid in this run, judges included."""
    judge_cost: float = 0.0
    cut_off_replies: int = 0
    """Replies, the judges' included, that a model's limit on tokens ended."""


@dataclass(frozen=True)
class CallCounts(Record):
    """The model calls that were seen, and where their replies came from."""

    made: int = 0
    sent: int = 0
    shared: int = 0
    reused: int = 0
    spent: float | None = 0.0
    """Dollars really paid. None if a call of unknown cost was sent."""
    saved: float = 0.0
    """The list price of those that were not sent."""
    oldest: float = 0.0
    """The age of the oldest reused reply, in seconds."""
    refused: int = 0
    """With `failed`: how many of those sent the server refused, as with a 400, and how many got no answer."""
    failed: int = 0

    def __add__(self, other: CallCounts) -> CallCounts:
        return CallCounts(
            self.made + other.made,
            self.sent + other.sent,
            self.shared + other.shared,
            self.reused + other.reused,
            None if self.spent is None or other.spent is None else self.spent + other.spent,
            self.saved + other.saved,
            max(self.oldest, other.oldest),
            self.refused + other.refused,
            self.failed + other.failed,
        )


@dataclass(frozen=True)
class StrategyResult(Record):
    """One strategy's own figures."""

    name: str
    role: Literal["baseline", "candidate", "control", "excluded"]
    value: float
    """The study's metric over the planned seeds. NaN where it cannot be computed."""
    seeds: dict[int, float]
    """The same on each seed alone."""
    spread: float | None
    """The standard deviation of those, given two or more."""
    cost: float | None
    """Mean dollars a trial, where any were logged."""
    latency: float | None
    """Mean seconds a trial."""


@dataclass(frozen=True)
class Effect(Record):
    """What a component adds (full minus without), or a grid's main effect or interaction."""

    name: str
    kind: Literal["component", "main", "interaction"]
    effect: float
    low: float
    """With `high`, corrected so that all the study's effects are covered together."""
    high: float
    p_adjusted: float
    """Two-sided."""
    wins: int
    losses: int
    seconds: float | None
    """The time that it adds to a trial."""
    cost: float | None
    finding: Finding
    detail: str
    """One sentence that backs the finding."""


@dataclass(frozen=True)
class Flag(Record):
    """A warning about some strategies, which changes no verdict."""

    kind: Literal["identical-arms", "one-answer"]
    strategies: tuple[str, ...]
    message: str


@dataclass(frozen=True)
class Rank(Record):
    """One strategy's place among all.

    Attributes:
        strategy: Its name.
        value: Its own value of the metric.
        low: The lower end of that value's 95% interval.
        high: Its upper end.
        rank_low: The best rank that it could have, from 1. The ranks of all strategies hold together.
        rank_high: The worst.
        frontier: Whether no other strategy is both as good and as cheap. None where its cost is unknown,
            or where it dropped out of a race.
        cost: Its mean cost, where that is known.
        cases: How many cases the value is from.
    """

    strategy: str
    value: float
    low: float
    high: float
    rank_low: int
    rank_high: int
    frontier: bool | None
    cost: float | None
    cases: int


@dataclass(frozen=True)
class Standings(Record):
    """Where the candidates of `best()` stand, at the end or when the study was cut short."""

    leader: str | None
    still_in: tuple[str, ...]
    look: int
    barred: tuple[str, ...] = ()
    """The candidates that are out because they fail another of the study's gates."""


@dataclass(frozen=True)
class Raised(Record):
    """On how many of a capability's cases a strategy raised an error, whatever `on_error` made of it."""

    strategy: str
    capability: str
    cases: int
    of: int


class CaseSource(Protocol):
    """Where a view fetches what is known of single cases. Arrays are over the study's cases."""

    @property
    def rows(self) -> Ints:
        """Each case's row in the run."""

    @property
    def strategies(self) -> list[str]: ...

    def values(self, metric: str) -> dict[str, Floats]:
        """By strategy, over the planned seeds."""

    def halfway(self, metric: str) -> float | None:
        """The middle of the metric's scale, if it has one."""

    def field(self, name: str) -> tuple[Ints, list[str]]: ...

    def raised(self) -> dict[str, Bools]: ...

    def errors(self) -> Iterator[tuple[int, str]]: ...

    def every_pair(self, metric: str) -> dict[tuple[str, str], Slice]:
        """Each two strategies once, with no correction for their number."""


@dataclass(frozen=True)
class StudyResult:
    """A study's comparisons, with all that a report says about them."""

    plan: StudyPlan
    comparisons: tuple[Comparison, ...]
    """In the order of `plan.pairs`."""
    top_up: Batch | None = None
    """The next round that could still change a verdict."""
    incomplete: tuple[str, ...] = ()
    """Why the study was not really run. These are also the reasons of every comparison."""
    counts: Counts = Counts()
    strategies: tuple[StrategyResult, ...] = ()
    effects: tuple[Effect, ...] = ()
    flags: tuple[Flag, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences to show as they are: the run's own, what was left out, few groups, an early stop."""
    metrics: dict[str, MetricSpec] = field(default_factory=dict)
    """The study's metric, its gates' and the logged ones, as they were resolved."""
    ranking: tuple[Rank, ...] = ()
    """Best first, where there are more than two candidates."""
    race: Standings | None = None
    calls: CallCounts = CallCounts()
    changes: RefChanges | None = None
    """What differs from the baseline's git ref."""
    raised: tuple[Raised, ...] = ()
    source: CaseSource | None = field(default=None, compare=False, repr=False)

    @property
    def winner(self) -> str | None:
        """The best of the candidates that passed, if the gates ask for a gain."""
        gate = next((gate for gate in self.plan.gates if isinstance(gate, GainGate | LiteralV2)), None)
        passed = [c for c in self.comparisons if c.verdict == "pass" and c.role == "candidate"]
        if gate is None or not passed:
            return None
        gated = [c.metrics.get(self.plan.metric_of(gate), c) for c in passed]
        return max(
            gated, key=lambda c: -c.candidate_value if c.lower_is_better else c.candidate_value
        ).candidate

    @property
    def passed(self) -> bool:
        """Whether the study is complete and every gate passed."""
        return not self.incomplete and all(c.verdict in GREEN for c in self.comparisons)


# The results of `@study.gate` functions, which a run stores, joined to the verdicts of the other gates.


def with_custom_gates(result: StudyResult, results: Sequence[GateResult]) -> StudyResult:
    """A gate that failed fails its candidate, and one that did not run leaves it incomplete."""
    plan = result.plan

    def joined(comparison: Comparison) -> Comparison:
        is_judged = comparison.role == "candidate" and comparison.verdict not in ("incomplete", "eliminated")
        if not plan.custom_gates or not is_judged:
            return comparison
        pair = (comparison.baseline, comparison.candidate)
        failures = {each.gate: each.failure for each in results if (each.baseline, each.candidate) == pair}
        unrun = [f"the gate {gate} did not run" for gate in plan.custom_gates if gate not in failures]
        failed = [f"the gate {gate} failed: {why}" for gate, why in failures.items() if why]
        verdict = "incomplete" if unrun else "fail" if failed else comparison.verdict or "pass"
        return replace(comparison, verdict=verdict, reasons=(*unrun, *failed, *comparison.reasons))

    return replace(result, comparisons=tuple(map(joined, result.comparisons)))
