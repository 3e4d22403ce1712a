"""`best()`: who leads, who drops out at each look, and when the race is over."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats import resample, sequential, several
from pytest_ablate.stats.guard import z_of
from pytest_ablate.stats.resample import z_score
from pytest_ablate.study.gates import AtLeast, AtMost, BestOf, MustPass
from pytest_ablate.study.plan import LOOKS, Batch
from pytest_ablate.text import count
from pytest_ablate.verdict.comparer import Comparer, Pair
from pytest_ablate.verdict.estimate import estimate
from pytest_ablate.verdict.evidence import GateOutcome
from pytest_ablate.verdict.gates import apply
from pytest_ablate.verdict.ranking import own_interval
from pytest_ablate.verdict.rounds import Decision, decide, outcome_of

_BEYOND_BOUND_ALPHA = 0.001
"""The level of the interval that must lie wholly beyond a bound, for a candidate to drop out on it."""


class Race:
    """The candidates of a study under `best()`, at the latest look that has been asked for.

    Where they do not race, all have run every case, and the leader is judged in the same way.
    """

    def __init__(self, comparer: Comparer, gate: BestOf) -> None:
        self._comparer, self._gate, self._plan = comparer, gate, comparer.plan
        self._metric = self._plan.metric_of(gate)
        trial_index = comparer.completeness.trial_index
        self.look = trial_index.last_look
        self._last_look = dict.fromkeys(self._plan.strategies, 1 if self._plan.races else self.look)
        for batch in trial_index.rounds:
            self._last_look |= dict.fromkeys(batch.strategies, batch.look) if batch.look else {}
        self._is_topping_up = any(batch.purpose == "top-up" for batch in trial_index.rounds)
        self.still_in = [pair for pair in comparer.candidates if self._last_look[pair[1]] == self.look]

    def highest(self, pairs: Sequence[Pair]) -> Pair | None:
        """The one that scores best on the cases that all of them have run. A tie goes to the first."""
        measure, arms = self._comparer.catalogue[self._metric], self._comparer.completeness.arms
        cases = measure.cases(*(arms[name] for _, name in pairs))
        values = {pair: measure.sign * measure.value(arms[pair[1]], cases) for pair in pairs}
        return max(
            (pair for pair in pairs if not math.isnan(values[pair])), key=values.__getitem__, default=None
        )

    def decide(self) -> Decision:
        """The leader's verdict, or the next look. Every other candidate is eliminated."""
        eligible = [pair for pair in self.still_in if not self._failed_elsewhere(pair)] or self.still_in
        leader = self.highest(eligible) or eligible[0]
        if self.look < LOOKS and not self._is_topping_up and (staying := self._staying(leader)):
            waiting = GateOutcome("inconclusive", ("the race has yet to end",))
            return Decision(dict.fromkeys(self._comparer.candidates, waiting), self.next_look(staying))
        decision = decide(self._comparer, [leader])
        outcome = decision.outcomes[leader]
        if outcome.verdict == "pass" and len(self._comparer.candidates) > 1:
            outcome = replace(outcome, reasons=(*self._likely_gain(leader), *outcome.reasons))
        others = {
            pair: self._eliminated(pair, leader) for pair in self._comparer.candidates if pair != leader
        }
        return replace(decision, outcomes={**others, leader: outcome})

    def next_look(self, staying: Sequence[Pair]) -> Batch:
        """These candidates on the next tenth of the groups, with the baseline and any controls."""
        out = {pair[1] for pair in self._comparer.candidates if pair not in staying}
        strategies = tuple(name for name in self._plan.strategies if name not in out)
        return Batch(strategies, None, self._plan.seeds, "look", look=self.look + 1)

    def _staying(self, leader: Pair) -> list[Pair]:
        """The candidates that run the next look. There are none once the race is won, or lost by all."""
        evidence = self._comparer.evidence(leader, self._gate)
        sums = {pair: self._comparer.estimate(pair, self._metric)[0].sums for pair in self.still_in}
        if evidence.estimate.flipped is None:  # a quantile has no sums to test
            return self.still_in
        bound = z_of(evidence.level)
        staying = [
            pair
            for pair, own in sums.items()
            if z_score(sums[leader] - own) < sequential.BEHIND
            and not self._ruled_out(pair)
            and not sequential.is_hopeless(z_score(own), self.look, bound)
        ]
        if self._plan.runs_to_end:
            return staying or [leader]
        has_other_gates = len(self._plan.gates) > 1 or bool(self._plan.custom_gates)
        if staying != [leader] or has_other_gates:
            return staying
        has_won = sequential.wins_early(z_score(sums[leader]), self.look, bound) and self._would_pass(leader)
        return [] if has_won else staying

    def _would_pass(self, pair: Pair) -> bool:
        outcome = outcome_of(self._comparer, pair)
        return outcome.verdict == "pass" or outcome.awaits_seeds

    def _failed_elsewhere(self, pair: Pair) -> tuple[str, ...]:
        """Why the study's other gates fail this candidate. Such a one cannot lead while any other can."""
        outcomes = (apply(self._comparer.evidence(pair, g)) for g in self._plan.gates if g != self._gate)
        return tuple(outcome.reasons[0] for outcome in outcomes if outcome.verdict == "fail")

    def _ruled_out(self, pair: Pair) -> tuple[str, ...]:
        """Why no further cases could save it from a gate on its own results, such as a cap on cost."""
        reasons: list[str] = []
        for gate in self._plan.gates:
            is_beyond = isinstance(gate, AtMost | AtLeast) and self._is_clearly_beyond(pair, gate)
            if is_beyond or isinstance(gate, MustPass):
                with contextlib.suppress(InputError):  # it dropped out before some cases that must pass
                    outcome = apply(self._comparer.evidence(pair, gate))
                    reasons += outcome.reasons[:1] if outcome.verdict == "fail" else ()
        return tuple(reasons)

    def _is_clearly_beyond(self, pair: Pair, gate: AtMost | AtLeast) -> bool:
        measure = self._comparer.catalogue[self._plan.metric_of(gate)]
        (own,) = estimate(measure, [[(self._comparer.completeness.arms[pair[1]], 1.0)]])
        low, high = own_interval(own, _BEYOND_BOUND_ALPHA)
        return low > gate.bound if isinstance(gate, AtMost) else high < gate.bound

    def barred(self, pair: Pair) -> tuple[str, ...]:
        """Why the study's other gates keep this candidate from leading, if they do."""
        return self._failed_elsewhere(pair) if pair in self.still_in else self._ruled_out(pair)

    def _eliminated(self, pair: Pair, leader: Pair) -> GateOutcome:
        if failures := self.barred(pair):
            return GateOutcome("eliminated", failures)
        evidence = self._comparer.evidence(pair, self._gate)
        measure, arms = evidence.estimate.measure, self._comparer.completeness.arms
        sides = arms[leader[1]], arms[pair[1]]
        cases = measure.cases(*sides)
        lead = measure.sign * (measure.value(sides[0], cases) - measure.value(sides[1], cases))
        where = f"{evidence.size(lead)} {'behind' if lead > 0 else 'ahead of'} {leader[1]}"
        where = where if abs(lead) > resample.EPSILON else f"level with {leader[1]}"
        if pair in self.still_in:
            return GateOutcome("eliminated", (f"it ended {where}",))
        return GateOutcome(
            "eliminated", (f"it dropped out after {count(int(cases.sum()), 'case')}, {where}",)
        )

    def _likely_gain(self, winner: Pair) -> list[str]:
        """The best of many was lucky too. This takes off what such luck adds on average."""
        evidence = self._comparer.evidence(winner, self._gate)
        found = [self._comparer.estimate(pair, self._metric)[0] for pair in self._comparer.candidates]
        found = [each for each in found if each.flipped is not None]
        if not found:
            return []
        flipped = resample.weighted_sums([each.sums - each.gain * each.sizes for each in found])
        # A candidate that dropped out is given the noise that it would have had on the winner's cases.
        sizes = np.sqrt([each.sizes.sum() * evidence.estimate.sizes.sum() for each in found])
        bias = several.selection_bias(
            np.array([each.gain for each in found]), 2 * np.stack(flipped) / sizes[:, None]
        )
        gain = evidence.estimate.gain
        return [
            f"it leads {len(self._comparer.candidates)} candidates; allowing for the luck of being picked, "
            f"its gain of {evidence.change(gain)} is about {evidence.change(gain - bias)}"
        ]
