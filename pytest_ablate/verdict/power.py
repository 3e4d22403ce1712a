"""A comparison as a pilot: what its suite can detect, and what more would settle it."""

from __future__ import annotations

import math

import numpy as np

from pytest_ablate.stats.guard import z_of
from pytest_ablate.stats.power import POWER, PowerEstimate, noise_share
from pytest_ablate.stats.resample import ALPHA, FEWEST_GROUPS, ends
from pytest_ablate.text import count
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.figures import Unit


def estimate_power(estimate: Estimate, alpha: float = ALPHA) -> PowerEstimate:
    """A comparison's precision, from the width of its interval, so that few groups count against it."""
    widths = [high - low for low, high in map(ends, estimate.draws)]
    error = max(widths) / (2 * z_of(ALPHA)) if estimate.differing >= FEWEST_GROUPS else math.inf
    seeds = len(estimate.contrast[-1][0].seeds)
    return PowerEstimate(
        float(error), len(estimate.gains), seeds, seed_noise(estimate), alpha, estimate.shift
    )


def seed_noise(estimate: Estimate) -> float | None:
    """The share of the differences between cases that is only noise. Unknown with one seed."""
    if not estimate.groups:
        return None
    group, weights = (
        estimate.measure.group[estimate.cases],
        estimate.measure.weights(estimate.cases),
    )
    arms = [
        np.stack([np.bincount(group, column * weights) for column in table.T], axis=1, dtype=np.float64)
        for table in estimate.seed_tables()
        if table.size
    ]
    sums, sizes = (
        np.bincount(group, values).astype(np.float64) for values in (estimate.gains * weights, weights)
    )
    return noise_share(arms, sums, sizes)


def what_would_settle(estimate: Estimate, gap: float, unit: Unit, alpha: float) -> str:
    """`gap` is how far the observed value lies on the right side of what the gate must rule out."""
    pilot = estimate_power(estimate, alpha)
    if estimate.groups < FEWEST_GROUPS:
        return f"it has {count(estimate.groups, 'group')}: add cases in new groups, as more seeds cannot help"
    if estimate.labels:
        return _more_labels(estimate, gap, alpha)
    if not math.isfinite(pilot.error):
        return "add more cases, in new groups and of the kind on which the strategies differ"
    reach = f"this suite detects a gain of {unit.size(pilot.detectable())} or more, 4 times in 5"
    if pilot.detectable() > estimate.widest:
        reach = "as it stands, this suite can establish no gain with any certainty"
    if gap <= 0:
        return f"{reach}; more evidence is unlikely to turn this into a pass"
    return f"{reach}; to settle this one takes {remedy(pilot, gap)}"


def _more_labels(estimate: Estimate, gap: float, alpha: float) -> str:
    half = estimate.gain - estimate.lower(alpha)
    if gap <= 0 or math.isinf(half):
        return "more labels are unlikely to turn this into a pass"
    needed = estimate.labels * (half / gap * (1 + z_of(1 - POWER) / z_of(alpha))) ** 2
    more_cases = ", and so more cases" if needed > len(estimate.gains) else ""
    labels = f"{math.ceil(needed):,} labels (it has {estimate.labels:,})"
    return f"to settle this one takes about {labels}{more_cases}"


def remedy(pilot: PowerEstimate, gain: float, power: float = POWER) -> str:
    """What it would take to detect a gain, such as "about 900 cases (it has 300) or 5 seeds (it has 3)"."""
    cases, seeds = pilot.cases_for(gain, power), pilot.seeds_for(gain, power)
    more_cases = f"about {cases or 0:,} cases (it has {pilot.cases:,})"
    more_seeds = f"{count(seeds or 0, 'seed')} (it has {pilot.seeds})"
    if cases and seeds:
        return f"{more_cases}, or {more_seeds}"
    if seeds:
        return f"{more_seeds}; more cases would not do it"
    if not cases:
        return "both more seeds and more cases"
    if pilot.noise is None:
        return f"{more_cases}; one seed cannot tell whether more seeds would help"
    return f"{more_cases}; more seeds would not do it"
