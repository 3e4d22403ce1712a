"""What each gate makes of the evidence, and why, in words."""

from __future__ import annotations

import math
from dataclasses import replace

from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import EPSILON, LOSS_ALPHA
from pytest_ablate.study.gates import (
    AtLeast,
    AtMost,
    BestOf,
    GainGate,
    GateV2,
    GuardingGate,
    LiteralV2,
    MustPass,
    NoRegression,
    NoWorseThan,
)
from pytest_ablate.text import count, some
from pytest_ablate.verdict import details, own_gates
from pytest_ablate.verdict.capabilities import looks_of
from pytest_ablate.verdict.comparison import Capability
from pytest_ablate.verdict.evidence import Doubt, Evidence, GateOutcome
from pytest_ablate.verdict.figures import unit_of
from pytest_ablate.verdict.gain import find_gain, on_cases
from pytest_ablate.verdict.power import what_would_settle

_CONFIRMED = 3.0
"""Standard errors below 0 at which a drop of the whole suite is confirmed, at any look."""


def apply(evidence: Evidence) -> GateOutcome:
    outcome = _apply(evidence)
    if evidence.objection and outcome.verdict != "fail":
        return GateOutcome("inconclusive", (evidence.objection,), cases=outcome.cases)
    return outcome


def _apply(evidence: Evidence) -> GateOutcome:
    gate = evidence.gate
    if isinstance(gate, AtMost | AtLeast):
        return own_gates.bound(evidence, gate)
    if isinstance(gate, MustPass):
        return own_gates.must_pass(evidence, gate)
    _require_comparison(evidence)
    match gate:
        case GateV2() | BestOf():
            outcome = _v2(evidence, gate)
        case LiteralV2():
            outcome = _literal(evidence, gate)
        case NoRegression():
            outcome = _no_regression(evidence, gate)
        case NoWorseThan():
            outcome = _no_worse(evidence, gate)
    if outcome.verdict != "fail" and (old := evidence.on_old_cases()):
        outcome = _with_old_cases(outcome, old)
    if outcome.verdict == "pass":
        return outcome
    return replace(outcome, cases=details.worst_cases(evidence.estimate, evidence.guard.capabilities))


def _with_old_cases(outcome: GateOutcome, old: Evidence) -> GateOutcome:
    """A branch's own cases are written for it, so their gain can hide a loss on those that the ref had."""
    losses = _losses(old)
    where = f"on the {count(len(old.estimate.gains), 'case')} from before this branch"
    reasons = tuple(f"{where}, {reason}" for reason in losses.reasons if reason not in outcome.reasons)
    if losses.verdict == "fail":
        return GateOutcome("fail", reasons or losses.reasons)
    if losses.verdict == "inconclusive":
        outcome = replace(outcome, verdict="inconclusive", awaits_seeds=False)
    return replace(outcome, reasons=(*outcome.reasons, *reasons), doubts=(*outcome.doubts, *losses.doubts))


def _losses(evidence: Evidence) -> GateOutcome:
    """What a gate makes of the losses that are seen. It asks for no gain, and for none to be ruled out."""
    gate = evidence.gate
    if isinstance(gate, NoWorseThan):
        outcome = _no_worse(evidence, gate)
        return outcome if outcome.verdict == "fail" else GateOutcome("pass")
    assert isinstance(gate, GuardingGate)
    unconfirmed = tuple(_unconfirmed(evidence, gate))
    if isinstance(gate, NoRegression):
        outcome = _no_regression(evidence, gate)
        doubt = _doubt(evidence, gate, _likely_dropped(evidence))
        return outcome if outcome.verdict == "fail" else GateOutcome("pass", unconfirmed, (doubt,))
    overall = [_loss(evidence)] if evidence.estimate.upper(LOSS_ALPHA) < 0 else []
    if failures := (*_confirmed(evidence, gate), *overall):
        return GateOutcome("fail", failures)
    breaches = [capability for capability in evidence.guard.having("unresolved") if capability.breach]
    return GateOutcome(
        "inconclusive" if breaches else "pass", unconfirmed, (_doubt(evidence, gate, breaches),)
    )


def _require_comparison(evidence: Evidence) -> None:
    gate, estimate = evidence.gate, evidence.estimate
    baseline, candidate = (arm for arm, _ in estimate.contrast)
    if not estimate.groups or math.isnan(estimate.gain):
        raise InputError(
            f"{gate} cannot be judged: {evidence.subject} has no value on the cases that "
            f"{candidate.name} and {baseline.name} share"
        )
    if not isinstance(gate, LiteralV2) and estimate.shift and math.isinf(estimate.shift.error):
        raise InputError(
            "a strategy that is built for each seed needs at least 2 seeds, to tell it from its luck. "
            "Set seeds=2 or more."
        )


def _v2(evidence: Evidence, gate: GainGate) -> GateOutcome:
    estimate, guard = evidence.estimate, evidence.guard
    failures = _confirmed(evidence, gate)
    if estimate.upper(evidence.alpha) < 0:
        failures.append(_loss(evidence))
    elif estimate.gain <= 0 and (guard.exact or (estimate.identical and not evidence.stopped_at)):
        failures.append(_rule_one(evidence))
    if failures:
        return GateOutcome("fail", (*failures, *_unconfirmed(evidence, gate)))
    unresolved, gain = guard.having("unresolved"), find_gain(evidence)
    is_guarded = not unresolved and not guard.unseen
    if gain.is_real and is_guarded:
        return GateOutcome("pass", gain.reasons)
    reasons = [
        *(() if gain.is_real else gain.reasons),
        *_unconfirmed(evidence, gate),
        *_uncleared(evidence, gate),
    ]
    if gain.is_real and guard.unseen:
        reasons.append(f"the study stopped before enough cases of {some(guard.unseen)} had run")
    breaches = [capability for capability in unresolved if capability.breach]
    if gain.doubt and not breaches:
        return GateOutcome("inconclusive", tuple(reasons), (gain.doubt,), awaits_seeds=is_guarded)
    if gain.doubt:  # a breach costs less to settle than the whole suite does
        unresolved = breaches
    elif not gain.is_real:  # it cannot pass, but a breach can still make it fail
        unresolved = [] if evidence.stopped_at else [c for c in _likely_dropped(evidence) if c.breach]
    return GateOutcome("inconclusive", tuple(reasons), (_doubt(evidence, gate, unresolved),))


def _likely_dropped(evidence: Evidence) -> list[Capability]:
    return [c for c in evidence.guard.having("unresolved") if c.name not in evidence.guard.likely_unchanged]


def _doubt(evidence: Evidence, gate: GuardingGate, capabilities: list[Capability]) -> Doubt:
    looks = looks_of(gate, len(evidence.plan.seeds), evidence.plan.max_seeds)
    return Doubt(tuple(capability.name for capability in capabilities), looks)


def _literal(evidence: Evidence, gate: LiteralV2) -> GateOutcome:
    failures = [*_confirmed(evidence, gate), *([_rule_one(evidence)] if evidence.estimate.gain <= 0 else [])]
    return GateOutcome("fail" if failures else "pass", tuple(failures))


def _no_regression(evidence: Evidence, gate: NoRegression) -> GateOutcome:
    guard, suite = evidence.guard, evidence.guard.suite
    assert suite
    failures = _confirmed(evidence, gate)
    is_beyond_noise = guard.exact or (suite.is_repeated and suite.gain <= -_CONFIRMED * suite.error)
    is_beyond_noise = is_beyond_noise and not evidence.estimate.labels
    if evidence.estimate.upper(LOSS_ALPHA) < 0:
        failures.append(_loss(evidence))
    elif not failures and suite.gain < -gate.max_drop - EPSILON and is_beyond_noise:
        drop = f"{evidence.subject} is worse: {evidence.change(suite.gain * suite.span)}"
        failures.append(
            f"{drop}, and max_drop allows {evidence.size(gate.max_drop * suite.span)}{_one_seed(evidence)}"
        )
    if failures:
        return GateOutcome("fail", (*failures, *_unconfirmed(evidence, gate)))
    doubt = _doubt(evidence, gate, _likely_dropped(evidence))
    estimate, allowed = evidence.estimate, gate.max_drop * suite.span
    if estimate.labels and (lowest := estimate.lower(evidence.alpha)) <= -allowed:
        why = f"{_cannot_rule_out(evidence, lowest)}, and max_drop allows {evidence.size(allowed)}"
        advice = what_would_settle(estimate, estimate.gain + allowed, evidence.unit, evidence.alpha)
        return GateOutcome("inconclusive", (why, advice, *_unconfirmed(evidence, gate)), (doubt,))
    if estimate.labels or guard.exact or suite.gain - suite.clearance * suite.error > -gate.max_drop:
        reasons = (_cannot_rule_out(evidence, _lowest(evidence)), *_unconfirmed(evidence, gate))
        return GateOutcome("pass", reasons, (doubt,))
    reasons = (*_suite_not_cleared(evidence, gate), *_unconfirmed(evidence, gate))
    return GateOutcome("inconclusive", reasons, (doubt, evidence.everywhere(doubt.looks)))


def _suite_not_cleared(evidence: Evidence, gate: NoRegression) -> tuple[str, str]:
    suite = evidence.guard.suite
    assert suite
    why = (
        f"an overall drop of {evidence.size(gate.max_drop * suite.span)} in {evidence.subject} is not ruled "
        f"out: it moved by {evidence.change(suite.gain * suite.span)} over {suite.trials:,} paired trials"
    )
    if (room := suite.gain + gate.max_drop) <= EPSILON or math.isinf(suite.error):
        return why, "more evidence is unlikely to turn this into a pass"
    trials = math.ceil(suite.trials * (suite.clearance * suite.error / room) ** 2) + 1
    return why, f"to settle this one takes about {trials:,} paired trials: add cases or seeds"


def _no_worse(evidence: Evidence, gate: NoWorseThan) -> GateOutcome:
    estimate, margin = evidence.estimate, gate.margin
    lowest, allowed = _lowest(evidence), f"the margin of {evidence.size(margin)}"
    if lowest > -margin + EPSILON:
        return GateOutcome("pass")
    if estimate.upper(evidence.alpha) < -margin - EPSILON:
        return GateOutcome("fail", (f"{_loss(evidence)}, which is beyond {allowed}",))
    doubt = f"{_cannot_rule_out(evidence, lowest)}, against {allowed}"
    if estimate.lower(evidence.alpha) > -margin + EPSILON and math.isfinite(lowest) and margin:
        has = len(estimate.gains)
        cases = math.ceil(has * (estimate.gain - lowest) / (estimate.gain + margin) * 1.1)
        advice = f"to rule out a loss too rare to be seen takes about {cases:,} cases (it has {has:,})"
    else:
        advice = what_would_settle(estimate, estimate.gain + margin, evidence.unit, evidence.alpha)
    return GateOutcome("inconclusive", (doubt, advice))


def _lowest(evidence: Evidence) -> float:
    """The worst that the evidence allows. Short of a real gain, that includes losses too rare to be seen."""
    estimate = evidence.estimate
    if estimate.lower(evidence.alpha) > 0 and on_cases(evidence).is_real:
        return estimate.lower(evidence.alpha)
    return estimate.cautious(evidence.alpha)


def _cannot_rule_out(evidence: Evidence, lowest: float) -> str:
    where = "" if evidence.subject == "the score" else f" in {evidence.subject}"
    if lowest >= 0:
        return f"an overall loss{where} is ruled out"
    if math.isinf(lowest):
        return f"{count(evidence.estimate.groups, 'group')} cannot rule out a loss{where} of any size"
    seen = "no difference seen, but " if evidence.estimate.identical else ""
    return f"{seen}a loss{where} of up to {evidence.size(lowest)} cannot be ruled out"


def _loss(evidence: Evidence) -> str:
    return f"{evidence.subject} is worse: {evidence.change(evidence.estimate.gain)} ({evidence.interval()})"


def _rule_one(evidence: Evidence) -> str:
    if evidence.estimate.identical:
        return f"no difference seen in {evidence.subject}, and rule 1 needs a gain"
    before, after = map(evidence.unit.value, evidence.estimate.values)
    return f"{evidence.subject} went from {before} to {after}, and rule 1 needs a gain{_one_seed(evidence)}"


def _confirmed(evidence: Evidence, gate: GuardingGate) -> list[str]:
    breaches = sorted(evidence.guard.having("confirmed"), key=lambda c: -c.shortfall)
    return [_breach(evidence, gate, c) + _one_seed(evidence) * (i == 0) for i, c in enumerate(breaches)]


def _unconfirmed(evidence: Evidence, gate: GuardingGate) -> list[str]:
    breaches = sorted(
        (c for c in evidence.guard.having("unresolved") if c.breach), key=lambda c: -c.shortfall
    )
    return [f"{_breach(evidence, gate, c)} (unconfirmed on {count(c.seeds, 'seed')})" for c in breaches]


def _uncleared(evidence: Evidence, gate: GuardingGate) -> list[str]:
    names = [c.name for c in evidence.guard.having("unresolved") if not c.breach]
    largest = _largest_drop(evidence, gate, "the baseline" if evidence.estimate.measure.is_relative else None)
    drop = f"a drop of {largest} is not ruled out in {some(names)}"
    return [f"{drop}: more seeds or cases there would settle it"] if names else []


def _largest_drop(evidence: Evidence, gate: GuardingGate, share_of: str | None) -> str:
    """`max_drop` in the metric's own unit."""
    if share_of:
        return f"{gate.max_drop * 100:g}% of {share_of}"
    low, high = evidence.estimate.measure.scale or (0.0, 1.0)
    return (
        f"{gate.max_drop * 100:g}pp" if evidence.unit.share else evidence.size(gate.max_drop * (high - low))
    )


def _one_seed(evidence: Evidence) -> str:
    judged_as_exact = evidence.guard.unrepeatable and not isinstance(evidence.gate, LiteralV2)
    return " (one seed and no repeat to be had, so the scores count as exact)" if judged_as_exact else ""


def _breach(evidence: Evidence, gate: GuardingGate, capability: Capability) -> str:
    measure = evidence.estimate.measure
    reference = capability.baseline_value if capability.best is None else capability.best
    values = (reference, capability.candidate_value)
    before, after = map(unit_of(measure.trial_index.plan, measure.spec, *values).value, values)
    origin = "the baseline"
    if capability.best is not None:
        before, origin = f"its best promoted score of {before} (receipt {capability.best_receipt})", "that"
    is_ratio = measure.is_relative and not capability.by_case
    if is_ratio and measure.lower_is_better:
        relative = f"over {(1 + gate.tolerance) * 100:g}% of {origin}"
    elif not is_ratio and (measure.lower_is_better or (measure.scale and measure.scale[0])):
        relative = f"over {gate.tolerance * 100:g}% of the way to the worst value"
    else:
        relative = f"below {(1 - gate.tolerance) * 100:g}% of {origin}"
    rules = {2: relative, 3: f"by more than {_largest_drop(evidence, gate, origin if is_ratio else None)}"}
    what = "" if evidence.subject == "the score" or capability.by_case else f" ({measure.name})"
    verb = "rose" if measure.lower_is_better else "fell"
    broken = ", and ".join(rules[rule] for rule in capability.rules)
    return f"{capability.name}{what} {verb} from {before} to {after}: {broken}"
