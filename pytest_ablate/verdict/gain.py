"""Whether a gain is real: beyond the luck of the cases, of a loss that they missed, and of the seeds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from pytest_ablate.stats import rare_loss, resample
from pytest_ablate.stats.guard import z_of
from pytest_ablate.stats.resample import EPSILON, FEWEST_GROUPS
from pytest_ablate.study.gates import UNSEEN_LOSS, GainGate
from pytest_ablate.text import count
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.evidence import Doubt, Evidence
from pytest_ablate.verdict.power import what_would_settle

SEED_LOOKS = (3, 6)
"""The numbers of whole seeds at which a gain is tested against the spread between them."""
_FIRST_LOOK = 0.3
"""The level of the first of those tests, as a share of the last's."""
_GIVE_UP = 1.0
"""The z of the cases below which more seeds are not worth running."""


@dataclass(frozen=True)
class Gain:
    """The finding on a gain, with what backs it or what would settle it."""

    is_real: bool
    reasons: tuple[str, ...] = ()
    doubt: Doubt | None = None
    """The seeds that could yet show it to be real."""


def find_gain(evidence: Evidence) -> Gain:
    """All three tests, for a gate that asks for a gain."""
    plan = evidence.plan
    tests_seeds = plan.uses_seed and plan.max_seeds > 1 and not evidence.guard.exact
    if not tests_seeds:
        return on_cases(evidence)
    found = on_cases(replace(evidence, estimate=replace(evidence.estimate, shift=None)))
    return _over_seeds(evidence, found) if found.is_real else on_cases(evidence)


def on_cases(evidence: Evidence) -> Gain:
    """The tests that need no further trial."""
    if is_beyond_chance(evidence):
        return _against_rare_losses(evidence)
    return Gain(False, _not_established(evidence))


def is_beyond_chance(evidence: Evidence) -> bool:
    """The sign-flip test, corrected for the other candidates."""
    estimate = evidence.estimate
    # That correction knows nothing of seeds that shift whole runs.
    level = evidence.alpha / (evidence.rivals if estimate.shift else 1)
    return (
        estimate.differing >= FEWEST_GROUPS
        and evidence.p_adjusted <= evidence.alpha
        and estimate.lower(level) > 0
    )


def _against_rare_losses(evidence: Evidence) -> Gain:
    estimate, groups = evidence.estimate, evidence.estimate.groups
    span, room = _scale_of(estimate)
    unseen = evidence.gate.unseen_loss if isinstance(evidence.gate, GainGate) else UNSEEN_LOSS
    gain, loss = estimate.gain / span, min(unseen, room)
    change, share = evidence.change(estimate.gain), _percent(rare_loss.unseen_share(groups))
    if groups < rare_loss.ENOUGH_GROUPS and gain <= rare_loss.gain_to_outweigh(loss, groups):
        why = (
            f"{count(groups, 'group')} can miss a loss in {share} of groups, and one of "
            f"{evidence.size(loss * span)} there would undo the gain of {change}"
        )
        advice = (
            f"to settle this one takes {rare_loss.groups_to_outweigh(gain, loss)} groups; "
            "or, if no group could lose that much, give the gate a smaller unseen_loss"
        )
        return Gain(False, (why, advice))
    skew = None if estimate.flipped is None else rare_loss.skew_of(estimate.sums / span, estimate.sizes)
    if skew and not skew.passes(evidence.level):
        why = f"the gain of {change} could be chance: a few groups lost heavily, and others may too"
        needed = math.ceil(skew.times_to_pass(evidence.level) * groups)
        return Gain(False, (why, f"to settle this one takes about {needed:,} groups (it has {groups:,})"))
    return Gain(
        True, (f"a failure that hits under {share} of groups could be missing from these {groups:,}",)
    )


def _scale_of(estimate: Estimate) -> tuple[float, float]:
    """The size of the metric's scale, and the share of it that the baseline has to lose."""
    measure, (before, after) = estimate.measure, estimate.values
    if measure.scale is None or measure.is_relative:
        return abs(before) or abs(after), 1.0
    low, high = measure.scale
    room = high - before if measure.lower_is_better else before - low
    return high - low, max(room / (high - low), 0.0)


def _percent(share: float) -> str:
    return f"{share * 100:.2g}%" if share >= 1e-4 else "0.01%"


def _over_seeds(evidence: Evidence, on_its_cases: Gain) -> Gain:
    """A seed that the task or a factory reads can lift all of a run's scores at once."""
    planned, most = len(evidence.plan.seeds), evidence.plan.max_seeds
    looks = sorted({max(min(seeds, most), planned) for seeds in SEED_LOOKS})
    # A second seed is enough to show that scores are exact.
    more = evidence.everywhere((2, *looks))
    seeds = max((seeds for seeds in looks if seeds <= evidence.whole_seeds), default=None)
    if seeds is None:
        return Gain(False, (f"the gain has yet to hold over {looks[0]} seeds",), more)
    estimate = replace(evidence.over_seeds(seeds), shift=None)
    level = evidence.alpha / evidence.rivals * (1.0 if seeds == looks[-1] else _FIRST_LOOK)
    on_cases_alone = estimate.gain - estimate.lower(level)
    half = max(on_cases_alone, _half_width(estimate, on_cases_alone, level))
    figures = (
        f"{evidence.change(estimate.gain)} ({evidence.between(estimate.gain - half, estimate.gain + half)})"
    )
    if estimate.gain > half:
        return Gain(True, (f"the gain holds over {seeds} seeds: {figures}", *on_its_cases.reasons))
    why = f"the gain could be a lucky seed: over {seeds} seeds it is {figures}"
    if estimate.gain / max(on_cases_alone, EPSILON) * z_of(level) < _GIVE_UP:
        return Gain(False, (why, "more evidence is unlikely to turn this into a pass"))
    enough = (
        number
        for number in range(max(seeds, looks[-1]) + 1, 1_000)
        if estimate.gain > _half_width(estimate, on_cases_alone, level, number / seeds)
    )
    needed = next(enough, None)
    advice = f"about {needed} planned seeds" if needed else "both more seeds and more cases"
    return Gain(False, (why, f"to settle this one takes {advice}"), more if seeds < looks[-1] else None)


def _half_width(estimate: Estimate, on_cases_alone: float, level: float, times: float = 1.0) -> float:
    """Of an interval that allows for both the cases and the seeds, with `times` as many seeds.

    The cases' own noise is in both parts, so it is taken out of the first.
    """
    if (shift := estimate.spread_between_seeds()) is None:
        return math.inf
    shift = resample.SeedEffect(shift.error / math.sqrt(times), (shift.freedom + 1) * times - 1)
    between_cases = max(on_cases_alone**2 - z_of(level) ** 2 * _case_noise(estimate), 0.0)
    return math.hypot(shift.half(level), math.sqrt(between_cases))


def _case_noise(estimate: Estimate) -> float:
    if not estimate.measure.is_plain_mean:
        return 0.0
    weights = estimate.measure.weights(estimate.cases)
    group, shares = estimate.measure.group[estimate.cases], weights / weights.sum()
    noise = 0.0
    for table in estimate.seed_tables():
        centred = (table - shares @ table) * shares[:, None]
        totals = np.stack([np.bincount(group, column) for column in centred.T], axis=1, dtype=np.float64)
        noise += resample.case_noise(totals)
    return noise


def _not_established(evidence: Evidence) -> tuple[str, str]:
    estimate, change = evidence.estimate, evidence.change(evidence.estimate.gain)
    if estimate.gain <= 0:
        why = f"no gain was seen: {change} ({evidence.interval()})"
    elif estimate.differing < FEWEST_GROUPS:
        why = (
            f"{count(estimate.differing, 'group')} changed, and it takes {FEWEST_GROUPS} to show a real gain"
        )
    elif estimate.lower(evidence.alpha) <= 0:
        widened = ", as seeds shift whole runs" if bool(estimate.shift) else ""
        why = (
            f"the gain of {change} could be chance: its interval ({evidence.interval()}) includes 0{widened}"
        )
    elif evidence.p_adjusted <= evidence.alpha:
        why = f"the gain of {change} could be a lucky set of seeds, among {evidence.rivals} candidates"
    else:
        among = f" among {evidence.rivals} candidates" if evidence.rivals > 1 else ""
        why = f"the gain of {change} could be chance{among}: adjusted p = {evidence.p_adjusted:.3g}"
    if evidence.stopped_at:
        return why, "the study stopped early: the other cases had next to no chance of showing a gain"
    return why, what_would_settle(estimate, estimate.gain, evidence.unit, evidence.level)
