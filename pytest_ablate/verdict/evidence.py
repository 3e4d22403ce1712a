"""What a gate is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pytest_ablate.study.gates import Gate
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.verdict.capabilities import Guard
from pytest_ablate.verdict.comparison import Verdict, WorstCase
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.figures import Unit, unit_of


@dataclass(frozen=True)
class Doubt:
    """Capabilities on which more seeds could change a verdict."""

    capabilities: tuple[str, ...]
    looks: tuple[int, ...]
    """The numbers of seeds at which to look again."""
    together: bool = False
    """Whether all must reach the next look of the one with the fewest seeds. Otherwise each has its own."""


@dataclass(frozen=True)
class GateOutcome:
    """One gate's verdict, its reasons, and what more seeds could settle."""

    verdict: Verdict
    reasons: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    cases: tuple[WorstCase, ...] = ()
    """Those that did most to keep it from passing."""
    awaits_seeds: bool = False
    """Whether it would pass, but that its gain has yet to hold over more seeds."""


@dataclass(frozen=True)
class Evidence:
    """One candidate against its baseline, on the gate's metric."""

    gate: Gate
    estimate: Estimate
    guard: Guard
    p_adjusted: float
    alpha: float
    """One-sided. It is smaller in a study that may stop early."""
    level: float
    """This candidate's share of `alpha`."""
    rivals: int
    """The candidates that share the correction, this one included."""
    whole_seeds: int
    """On how many seeds the two strategies have run every case."""
    over_seeds: Callable[[int], Estimate]
    """The estimate on that many of those, where `estimate` keeps to the planned ones."""
    on_old_cases: Callable[[], Evidence | None]
    """The same on the cases that a git ref had too, if the branch has added some."""
    objection: str | None = None
    """Why the scores cannot pass a gate, whatever they are."""

    @property
    def plan(self) -> StudyPlan:
        return self.estimate.measure.trial_index.plan

    @property
    def stopped_at(self) -> int | None:
        return self.estimate.measure.trial_index.stopped_at

    @property
    def unit(self) -> Unit:
        return unit_of(
            self.plan, self.estimate.measure.spec, *(() if self.estimate.labels else self.estimate.values)
        )

    @property
    def subject(self) -> str:
        name = self.estimate.measure.name
        return "the score" if name == "mean" else name

    def change(self, gain: float) -> str:
        return self.unit.delta(self.estimate.measure.sign * gain)

    def size(self, gain: float) -> str:
        return self.unit.size(gain)

    def interval(self) -> str:
        return self.between(*self.estimate.interval(self.alpha))

    def between(self, low: float, high: float) -> str:
        return self.unit.interval(*sorted(self.estimate.measure.sign * end for end in (low, high)))

    def everywhere(self, looks: tuple[int, ...]) -> Doubt:
        """A doubt that takes more seeds of the whole suite."""
        return Doubt(tuple(self.estimate.measure.trial_index.capabilities), looks, together=True)
