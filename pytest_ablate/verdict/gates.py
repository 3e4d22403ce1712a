"""What each gate makes of the evidence, and why, in words."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import EPSILON, FEWEST_GROUPS
from pytest_ablate.study.gates import Gate
from pytest_ablate.text import count, some
from pytest_ablate.verdict.capabilities import Guard
from pytest_ablate.verdict.comparison import Capability, Verdict
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.figures import Unit, unit_of
from pytest_ablate.verdict.power import what_would_settle

LOSS_ALPHA = 0.01
"""The level of `no_regression`'s test of an overall loss. Its capabilities have the other 0.04."""


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reasons: tuple[str, ...] = ()
    doubted: tuple[Capability, ...] = ()
    """The capabilities on which more seeds could change the verdict."""


@dataclass(frozen=True)
class Evidence:
    """One candidate against its baseline, on the gate's metric."""

    gate: Gate
    estimate: Estimate
    guard: Guard
    p_adjusted: float
    alpha: float
    """One-sided. It is smaller in a study that may stop early."""
    rivals: int
    """The candidates that share the correction, this one included."""

    @property
    def unit(self) -> Unit:
        measure = self.estimate.measure
        return unit_of(measure.grid.plan, measure.name, *self.estimate.values)

    @property
    def subject(self) -> str:
        name = self.estimate.measure.name
        return "the score" if name == "mean" else name

    def change(self, gain: float) -> str:
        return self.unit.delta(self.estimate.measure.sign * gain)

    def size(self, gain: float) -> str:
        return self.unit.size(gain)

    def interval(self) -> str:
        sign = self.estimate.measure.sign
        return self.unit.interval(*sorted(sign * end for end in self.estimate.interval(self.alpha)))


def apply(evidence: Evidence) -> Outcome:
    gate, estimate = evidence.gate, evidence.estimate
    if gate.kind in ("at-most", "at-least"):
        return _bound(evidence)
    baseline, candidate = (arm for arm, _ in estimate.contrast)
    if not estimate.groups or math.isnan(estimate.gain):
        raise InputError(
            f"{gate} cannot be judged: {evidence.subject} has no value on the cases that "
            f"{candidate.name} and {baseline.name} share"
        )
    if gate.kind != "v2-literal" and estimate.shift and math.isinf(estimate.shift.error):
        raise InputError(
            "a strategy that is built for each seed needs at least 2 seeds, to tell it from its luck. "
            "Set seeds=2 or more."
        )
    decide = {"v2": _v2, "v2-literal": _literal, "no-regression": _no_regression, "no-worse-than": _no_worse}
    return decide[gate.kind](evidence)


def is_real_gain(evidence: Evidence) -> bool:
    estimate = evidence.estimate
    # Max-t knows nothing of seeds that shift whole runs, so their widening is corrected by Bonferroni.
    level = evidence.alpha / (evidence.rivals if estimate.shift else 1)
    return (
        estimate.differing >= FEWEST_GROUPS
        and evidence.p_adjusted <= evidence.alpha
        and estimate.lower(level) > 0
    )


def _v2(evidence: Evidence) -> Outcome:
    estimate, guard = evidence.estimate, evidence.guard
    stopped_at = estimate.measure.grid.state.stopped_at
    failures = _confirmed(evidence)
    if estimate.upper(evidence.alpha) < 0:
        failures.append(_loss(evidence))
    elif estimate.gain <= 0 and (guard.exact or (estimate.identical and not stopped_at)):
        failures.append(_rule_one(evidence))
    if failures:
        return Outcome("fail", (*failures, *_unconfirmed(evidence)))
    unresolved, real = guard.having("unresolved"), is_real_gain(evidence)
    if real and not unresolved and not guard.unseen:
        return Outcome("pass")
    reasons = [*([] if real else _not_established(evidence)), *_unconfirmed(evidence), *_uncleared(evidence)]
    if real and guard.unseen:
        reasons.append(f"the study stopped before enough cases of {some(guard.unseen)} had run")
    # Without a real gain it cannot pass, but a breach can still make it fail.
    doubted = unresolved if real else [c for c in unresolved if c.breach and not stopped_at]
    return Outcome("inconclusive", tuple(reasons), tuple(doubted))


def _literal(evidence: Evidence) -> Outcome:
    failures = [*_confirmed(evidence), *([_rule_one(evidence)] if evidence.estimate.gain <= 0 else [])]
    return Outcome("fail" if failures else "pass", tuple(failures))


def _no_regression(evidence: Evidence) -> Outcome:
    failures = _confirmed(evidence)
    if evidence.estimate.upper(LOSS_ALPHA) < 0:
        failures.append(_loss(evidence))
    if failures:
        return Outcome("fail", (*failures, *_unconfirmed(evidence)))
    reasons = (_cannot_rule_out(evidence, _lowest(evidence)), *_unconfirmed(evidence))
    return Outcome("pass", reasons, tuple(evidence.guard.having("unresolved")))


def _no_worse(evidence: Evidence) -> Outcome:
    estimate, margin = evidence.estimate, evidence.gate.bound or 0.0
    lowest, allowed = _lowest(evidence), f"the margin of {evidence.size(margin)}"
    if lowest > -margin + EPSILON:
        return Outcome("pass")
    if estimate.upper(evidence.alpha) < -margin - EPSILON:
        return Outcome("fail", (f"{_loss(evidence)}, which is beyond {allowed}",))
    doubt = f"{_cannot_rule_out(evidence, lowest)}, against {allowed}"
    if estimate.lower(evidence.alpha) > -margin + EPSILON and math.isfinite(lowest) and margin:
        has = len(estimate.gains)
        cases = math.ceil(has * (estimate.gain - lowest) / (estimate.gain + margin) * 1.1)
        advice = f"to rule out a loss too rare to be seen takes about {cases:,} cases (it has {has:,})"
    else:
        advice = what_would_settle(estimate, estimate.gain + margin, evidence.unit, evidence.alpha)
    return Outcome("inconclusive", (doubt, advice))


def _bound(evidence: Evidence) -> Outcome:
    gate, measure, candidate = evidence.gate, evidence.estimate.measure, evidence.estimate.contrast[-1][0]
    value, bound = measure.value(candidate), gate.bound or 0.0
    if math.isnan(value):
        raise InputError(f"{gate} cannot be judged: {candidate.name} has no value of {evidence.subject}")
    excess = value - bound if gate.kind == "at-most" else bound - value
    if excess <= EPSILON * min(1.0, abs(bound) or 1.0):
        return Outcome("pass")
    return Outcome(
        "fail", (f"{evidence.subject} is {value:.6g}, and must be {gate.kind.replace('-', ' ')} {bound:g}",)
    )


def _lowest(evidence: Evidence) -> float:
    """The worst that the evidence allows. Short of a real gain, that includes losses too rare to be seen."""
    estimate = evidence.estimate
    return estimate.lower(evidence.alpha) if is_real_gain(evidence) else estimate.cautious(evidence.alpha)


def _cannot_rule_out(evidence: Evidence, lowest: float) -> str:
    where = "" if evidence.subject == "the score" else f" in {evidence.subject}"
    if lowest >= 0:
        return f"an overall loss{where} is ruled out"
    if math.isinf(lowest):
        return f"{count(evidence.estimate.groups, 'group')} cannot rule out a loss{where} of any size"
    seen = "no difference seen, but " * evidence.estimate.identical
    return f"{seen}a loss{where} of up to {evidence.size(lowest)} cannot be ruled out"


def _loss(evidence: Evidence) -> str:
    return f"{evidence.subject} is worse: {evidence.change(evidence.estimate.gain)} ({evidence.interval()})"


def _rule_one(evidence: Evidence) -> str:
    if evidence.estimate.identical:
        return f"no difference seen in {evidence.subject}, and rule 1 needs a gain"
    before, after = map(evidence.unit.value, evidence.estimate.values)
    return f"{evidence.subject} went from {before} to {after}, and rule 1 needs a gain{_one_seed(evidence)}"


def _not_established(evidence: Evidence) -> list[str]:
    estimate, change = evidence.estimate, evidence.change(evidence.estimate.gain)
    if estimate.gain <= 0:
        why = f"no gain was seen: {change} ({evidence.interval()})"
    elif estimate.differing < FEWEST_GROUPS:
        why = (
            f"{count(estimate.differing, 'group')} changed, and it takes {FEWEST_GROUPS} to show a real gain"
        )
    elif estimate.lower(evidence.alpha) <= 0:
        widened = ", as seeds shift whole runs" * bool(estimate.shift)
        why = (
            f"the gain of {change} could be chance: its interval ({evidence.interval()}) includes 0{widened}"
        )
    elif evidence.p_adjusted <= evidence.alpha:
        why = f"the gain of {change} could be a lucky set of seeds, among {evidence.rivals} candidates"
    else:
        among = f" among {evidence.rivals} candidates" * (evidence.rivals > 1)
        why = f"the gain of {change} could be chance{among}: adjusted p = {evidence.p_adjusted:.3g}"
    if estimate.measure.grid.state.stopped_at:
        return [why, "the study stopped early: the other cases had next to no chance of showing a gain"]
    return [why, what_would_settle(estimate, estimate.gain, evidence.unit, evidence.alpha / evidence.rivals)]


def _confirmed(evidence: Evidence) -> list[str]:
    breaches = sorted(evidence.guard.having("confirmed"), key=lambda c: -c.shortfall)
    return [_breach(evidence, c) + _one_seed(evidence) * (i == 0) for i, c in enumerate(breaches)]


def _unconfirmed(evidence: Evidence) -> list[str]:
    breaches = sorted(
        (c for c in evidence.guard.having("unresolved") if c.breach), key=lambda c: -c.shortfall
    )
    return [f"{_breach(evidence, c)} (unconfirmed on {count(c.seeds, 'seed')})" for c in breaches]


def _uncleared(evidence: Evidence) -> list[str]:
    names = [c.name for c in evidence.guard.having("unresolved") if not c.breach]
    drop = f"a drop of {evidence.gate.max_drop:g} is not ruled out in {some(names)}"
    return [f"{drop}: more seeds or cases there would settle it"] if names else []


def _one_seed(evidence: Evidence) -> str:
    judged_as_exact = evidence.guard.unrepeatable and evidence.gate.kind != "v2-literal"
    return " (one seed and no repeat to be had, so the scores count as exact)" * judged_as_exact


def _breach(evidence: Evidence, capability: Capability) -> str:
    gate, measure = evidence.gate, evidence.estimate.measure
    values = (capability.baseline_value, capability.candidate_value)
    before, after = map(unit_of(measure.grid.plan, measure.name, *values).value, values)
    of_scale = "" if measure.scale == (0, 1) else " of the scale"
    relative = (
        f"over {gate.tolerance * 100:g}% of the way to the worst value"
        if measure.lower_is_better or (measure.scale and measure.scale[0])
        else f"below {(1 - gate.tolerance) * 100:g}% of the baseline"
    )
    rules = {2: relative, 3: f"by more than {gate.max_drop:g}{of_scale}"}
    # A metric that is no mean is guarded through the values that stand in for it.
    what = "" if evidence.subject == "the score" or measure.build else f" ({measure.name})"
    verb = "rose" if measure.lower_is_better else "fell"
    return f"{capability.name}{what} {verb} from {before} to {after}: " + ", and ".join(
        rules[rule] for rule in capability.rules
    )
