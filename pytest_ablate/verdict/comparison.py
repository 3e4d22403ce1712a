"""One strategy against its baseline on one metric, as plain data."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pytest_ablate.errors import InputError
from pytest_ablate.study.metrics import Direction

if TYPE_CHECKING:
    import pyarrow as pa

    from pytest_ablate.stats.power import PowerEstimate

Verdict = Literal["incomplete", "fail", "inconclusive", "pass", "eliminated"]
"""From the worst. A candidate that `best()` eliminated makes no study red."""
GREEN = (None, "pass", "eliminated")


class Record:
    """Reads as an attribute or as a key, so that code written for the JSON works on the object."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True)
class Capability(Record):
    """The metric on one capability's own cases, over every seed that both ran, top-ups included."""

    name: str
    baseline_value: float
    candidate_value: float
    delta: float
    breach: bool
    cases: int
    seeds: int
    floor: float | None = None
    """The worst value that rules 2 and 3 allow. None where the rules do not apply to the metric."""
    rules: tuple[int, ...] = ()
    """The rules broken: 2 (the relative floor), 3 (the largest drop), or both."""
    shortfall: float = 0.0
    """How far past the floor the candidate is."""
    status: Literal["cleared", "confirmed", "unresolved"] | None = None
    """Whether a breach is ruled out, beyond noise, or still in doubt."""
    best: float | None = None
    best_receipt: int | None = None
    """The best promoted score and its receipt, where `floor` comes from that and not from the baseline."""
    by_case: bool = False
    """Whether the values are the mean of each case's own, since the capability has one gold class."""
    baseline_error: float = field(default=0.0, compare=False)
    """The standard error that noise between seeds gives the baseline's value."""


@dataclass(frozen=True)
class Slice(Record):
    """The comparison on the cases with one value of one field. It describes; it does not gate."""

    field: str
    value: str
    cases: int
    baseline_value: float
    candidate_value: float
    delta: float
    low: float
    high: float


@dataclass(frozen=True)
class WorstCase(Record):
    """One of the cases on which the candidate lost most."""

    case: str
    task: str
    capability: str
    baseline_value: float
    candidate_value: float
    delta: float
    case_row: int = field(compare=False)


@dataclass(frozen=True)
class Divergence:
    """The first seed of a case on which two strategies made different requests."""

    case_row: int
    seed: int
    call: int
    """The first of the candidate's calls that the baseline did not make, or else the reverse. From 0."""


@dataclass(frozen=True)
class Confusion(Record):
    """Counts of trials, with a row for each gold label and a column for each predicted one."""

    labels: tuple[str, ...]
    baseline: tuple[tuple[int, ...], ...]
    candidate: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Companion(Record):
    """A figure to read beside a metric: the bias of mutual information, or a ratio taken on medians."""

    name: str
    baseline_value: float
    candidate_value: float


@dataclass(frozen=True)
class LabelCheck(Record):
    """How the judge did against people's labels, and what its own scores would have said.

    Attributes:
        cases: How many were labelled.
        baseline_agreement: The share of the baseline's outputs on which judge and label agree. For graded
            scores, it is 1 less their mean distance as a share of the scale.
        candidate_agreement: The same for the candidate.
        correlation: Between the judge's differences and the labels'. The higher, the fewer labels it takes.
        baseline_value: By the judge alone, as are the rest.
        candidate_value: The candidate's score.
        delta: Candidate minus baseline.
        low: The lower end of its interval.
        high: Its upper end.
    """

    cases: int
    baseline_agreement: float
    candidate_agreement: float
    correlation: float
    baseline_value: float
    candidate_value: float
    delta: float
    low: float
    high: float


class Source(Protocol):
    """Where a comparison fetches what is computed only on request."""

    def other(self, metric: str) -> Comparison: ...
    def per_case(self) -> pa.Table: ...
    def pilot(self) -> PowerEstimate: ...
    def slices(self, field: str) -> tuple[Slice, ...]: ...


@dataclass(frozen=True, repr=False)
class Comparison:
    """One strategy against its baseline, on one metric.

    A value that cannot be computed is NaN, and an unbounded end is ±inf. Both are null in JSON.

    Attributes:
        study: The study's name.
        baseline: The baseline's name. It is empty in a study of one strategy that needs none.
        candidate: The other strategy's name.
        metric: The metric's name.
        cases: How many cases were paired.
        groups: How many groups those are in.
        baseline_value: The baseline's metric.
        candidate_value: The candidate's metric.
        delta: Candidate minus baseline, whichever way is better.
        low: The lower end of the delta's 95% interval.
        high: Its upper end.
        p: The p-value of a gain, in whichever way is better.
        p_adjusted: The same, corrected for the number of candidates.
        wins: The cases on which the candidate did better, on as many seeds for each side.
        losses: Those on which it did worse.
        trials: How many trials were compared.
        errors: How many ended in an error.
        metrics: The same comparison on each logged or gated metric.
        capabilities: The comparison on each capability.
        verdict: What the gates made of it. Without a gate it is None, unless the study is incomplete.
        reasons: Why, in words.
        role: Only a "candidate" is gated.
        direction: Which way is better. With None, nobody said, and `p`, `wins` and `losses` count a rise as a
            gain.
        lower_is_better: Whether `direction` is "lower".
        unpaired: Cases left out because a strategy lacks this metric on them.
        effective_groups: How many equal groups would give as much evidence.
        ratio: Candidate over baseline, with an interval from the same resamples.
        ratio_low: The lower end of the ratio's interval.
        ratio_high: Its upper end.
        baseline_seeds: The metric on each planned seed alone.
        candidate_seeds: The same for the candidate.
        seed_spread: The standard deviation of the delta from seed to seed.
        widened: Whether seeds shift whole runs, so that the interval was widened for it.
        aside: A second estimate that is shown beside the delta.
        slices: The comparison on each value of the fields in `slices=`.
        worst: The cases that lost most, those of breached capabilities first.
        failing: The cases that did most to keep a gate from passing, with their values on that gate's metric.
        confusion: Counts of gold labels against predictions, where the trials have both.
        labels: Where people's labels corrected the values, the delta and its interval: the judge's own.
        diverged: On how many cases the two made different requests to a model. None where none was seen.
        divergences: Those cases.
        source: Computes `by`, `per_case` and other metrics on demand.
    """

    study: str
    baseline: str
    candidate: str
    metric: str
    cases: int = 0
    groups: int = 0
    baseline_value: float = math.nan
    candidate_value: float = math.nan
    delta: float = math.nan
    low: float = -math.inf
    high: float = math.inf
    p: float = 1.0
    p_adjusted: float = 1.0
    wins: int = 0
    losses: int = 0
    trials: int = 0
    errors: int = 0
    metrics: Mapping[str, Comparison] = field(default_factory=dict)
    capabilities: tuple[Capability, ...] = ()
    verdict: Verdict | None = None
    reasons: tuple[str, ...] = ()

    role: Literal["candidate", "control", "excluded"] = "candidate"
    direction: Direction | None = None
    lower_is_better: bool = False
    unpaired: int = 0
    effective_groups: float = 0.0
    ratio: float = math.nan
    ratio_low: float = -math.inf
    ratio_high: float = math.inf
    baseline_seeds: tuple[float, ...] = ()
    candidate_seeds: tuple[float, ...] = ()
    seed_spread: float | None = None
    widened: bool = False
    aside: Companion | None = None
    slices: tuple[Slice, ...] = ()
    worst: tuple[WorstCase, ...] = ()
    failing: tuple[WorstCase, ...] = ()
    confusion: Confusion | None = None
    labels: LabelCheck | None = None
    diverged: int | None = None
    divergences: tuple[Divergence, ...] = field(default=(), compare=False)
    source: Source | None = field(default=None, compare=False)

    def __getitem__(self, metric: str) -> Comparison:
        """The same comparison on another metric. It has no verdict, unless the study is incomplete."""
        is_own = metric == self.metric and type(metric) is str  # an `ablate.Metric` may be a namesake
        return self if is_own else self._source().other(metric)

    def per_case(self) -> pa.Table:
        """`case_row`, `baseline`, `candidate` and `delta` for each paired case, averaged over planned seeds.

        A metric that a single case does not have, such as F1, gives what stands in for it: right or wrong.
        """
        return self._source().per_case()

    def by(self, field: str) -> dict[str, Slice]:
        """The comparison on each value of a field of the cases.

        Args:
            field: Any field, declared with `slices=` or not.
        """
        return {part.value: part for part in self._source().slices(field)}

    def pilot(self) -> PowerEstimate:
        """Its precision, which tells what gain the suite can detect and what a smaller one would take."""
        return self._source().pilot()

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        data: dict[str, Any] = plain(self)
        return data

    def _source(self) -> Source:
        if self.source is None:
            raise InputError("This comparison was not made from a run, so it has no trials to look into.")
        return self.source

    def __repr__(self) -> str:
        return (
            f"<{self.metric}: {self.candidate} {self.candidate_value:.4g} vs {self.baseline} "
            f"{self.baseline_value:.4g}, delta {self.delta:+.4g} [{self.low:+.4g}, {self.high:+.4g}]"
            + (f", {self.verdict}>" if self.verdict else ">")
        )


def plain(value: Any) -> Any:
    """Any result as JSON values, without the fields that only point back into the run."""
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare}
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
