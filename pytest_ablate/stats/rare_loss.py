"""Whether a gain could be made up of many small wins that hide a few large losses.

Gains and losses are shares of the metric's scale.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pytest_ablate.stats.guard import z_of
from pytest_ablate.stats.resample import EPSILON, Floats, effective_groups

ENOUGH_GROUPS = 30
"""From this many groups on, a gain need not outweigh a loss that no group showed."""
_MISSED = 0.05
_LARGE_LOSS = 0.5
_HEAVY_TAIL = -1.0
"""A skewness that noise alone seldom gives."""
_FEWEST_EFFECTIVE, _MOST_GROUPS = 3.0, 10**7


def unseen_share(groups: float) -> float:
    """The share of groups that could lose, and still be absent from one suite of this size in twenty."""
    return float(1 - _MISSED ** (1 / groups))


def gain_to_outweigh(loss: float, groups: float) -> float:
    """The gain that makes up for this loss in each of the groups that the suite could have missed."""
    share = unseen_share(groups)
    return loss * share / (1 - share)


def groups_to_outweigh(gain: float, loss: float) -> int:
    """The fewest groups with which a gain of this size counts."""
    enough = (groups for groups in range(1, ENOUGH_GROUPS) if gain > gain_to_outweigh(loss, groups))
    return next(enough, ENOUGH_GROUPS)


@dataclass(frozen=True)
class Skew:
    """The shape of the groups' gains, where a few large losses stand against many small wins."""

    effect: float
    """The mean over the standard deviation."""
    skewness: float
    groups: float
    """Their effective number."""

    def passes(self, alpha: float, groups: float | None = None) -> bool:
        """Hall's test of a gain, which corrects the t-test for skew."""
        u, skew, size = self.effect, self.skewness, groups or self.groups
        statistic = math.sqrt(size) * (u + skew * u**2 / 3 + skew**2 * u**3 / 27 + skew / (6 * size))
        # The quantile of t lies between these two, so most runs are spared scipy's import.
        z = z_of(alpha)
        if statistic < z:
            return False
        if statistic >= math.sqrt((size - 1) * math.expm1(z**2 / (size - 2.5))):
            return True
        from scipy.special import stdtrit

        return bool(statistic >= -stdtrit(size - 1, alpha))

    def times_to_pass(self, alpha: float) -> float:
        """About how many times as many groups of the same kind would pass."""
        groups = self.groups
        while groups < _MOST_GROUPS and not self.passes(alpha, groups):
            groups *= 1.1
        return groups / self.groups


def skew_of(sums: Floats, sizes: Floats) -> Skew | None:
    """From each group's total gain and size. None where losses are absent, or too small to matter.

    The test misjudges clean wins, which are skewed as well, so those are spared it.
    """
    sums, sizes = sums[sizes > 0], sizes[sizes > 0]
    values, effective = sums / sizes, max(effective_groups(sizes), _FEWEST_EFFECTIVE)
    # One lost case does not show how much a whole group can lose, even if it is all that its group has.
    gain, worst = float(sums.sum() / sizes.sum()), -float((sums / np.maximum(sizes, sizes.mean())).min())
    groups = max(effective, min(len(sums), ENOUGH_GROUPS))
    if worst <= EPSILON or gain > 2 * gain_to_outweigh(max(_LARGE_LOSS, worst), groups):
        return None
    # A heavy loss that happened to fall on a small group could as well have fallen on a large one.
    by_size = _shape(gain, values - gain, sizes, effective)
    if by_size.skewness < _HEAVY_TAIL:
        return by_size
    as_seen = _shape(gain, (sums - gain * sizes) / sizes.mean(), np.ones(len(sums)), len(sums))
    return as_seen if as_seen.skewness < 0 else None


def _shape(gain: float, deviations: Floats, weights: Floats, groups: float) -> Skew:
    spread = math.sqrt(np.average(deviations**2, weights=weights) * groups / (groups - 1))
    if spread <= EPSILON:
        return Skew(math.inf, 0.0, groups)
    return Skew(gain / spread, float(np.average(deviations**3, weights=weights)) / spread**3, groups)
