"""What a suite can detect, and what it would take to detect more."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pytest_ablate.stats.resample import ALPHA, EPSILON, Floats

POWER = 0.8


@dataclass(frozen=True)
class Pilot:
    """The precision of one comparison."""

    error: float
    """The standard error of the delta, from its cases."""
    cases: int
    seeds: int
    noise: float | None
    """The share of that variance that more seeds would remove. Unknown with one seed."""
    alpha: float = ALPHA
    run_error: float = 0.0
    """What seeds that shift whole runs add. More cases do not shrink it."""

    def detectable(self, power: float = POWER) -> float:
        """The smallest true gain that is established with this chance."""
        return self._errors(power) * math.hypot(self.error, self.run_error)

    def cases_for(self, gain: float, power: float = POWER) -> int | None:
        """Cases like the pilot's, in groups of the same size. None if no number would do."""
        return _enough(self.cases * self.error**2, self._allowed(gain, power) - self.run_error**2)

    def seeds_for(self, gain: float, power: float = POWER) -> int | None:
        """Seeds, on the same cases. None if no number would do, or if the pilot cannot tell."""
        if self.noise is None:
            return None
        removable = self.noise * self.error**2
        room = self._allowed(gain, power) - (self.error**2 - removable)
        return _enough(self.seeds * (removable + self.run_error**2), room)

    def _errors(self, power: float) -> float:
        return NormalDist().inv_cdf(1 - self.alpha) + NormalDist().inv_cdf(power)

    def _allowed(self, gain: float, power: float) -> float:
        return (gain / self._errors(power)) ** 2


def _enough(variance: float, room: float) -> int | None:
    return max(1, math.ceil(variance / room - EPSILON)) if room > 0 and math.isfinite(variance) else None


def noise_share(arms: list[Floats], sums: Floats, sizes: Floats) -> float | None:
    """The share of a delta's variance that comes from seeds.

    `arms` holds groups × seeds totals: of the delta where seeds are paired, or else of each strategy.
    """
    repeated = [arm for arm in arms if arm.shape[1] > 1]
    if not repeated:
        return None
    noise = sum(arm.var(axis=1, ddof=1).sum() / arm.shape[1] for arm in repeated)
    total = np.square(sums - sizes * sums.sum() / sizes.sum()).sum()
    return min(1.0, float(noise / total)) if total > 0 else 0.0
