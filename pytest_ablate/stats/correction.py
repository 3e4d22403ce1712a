"""Correct a judge's mean difference by people's labels on a random sample: prediction-powered inference."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pytest_ablate.stats.resample import EPSILON, FEWEST_GROUPS, Floats, Ints, effective_groups

FEWEST_LABELS = 30


@dataclass(frozen=True)
class Sample:
    """The labelled cases. Differences are shares of the scale."""

    cases: Ints
    """Their places among all cases."""
    judged: Floats
    """The judge's difference on the very outputs that were labelled."""
    labelled: Floats


@dataclass(frozen=True)
class Correction:
    """The corrected mean difference, and its uncertainty."""

    gain: float
    trust: float
    """The weight of the judge's differences, from 0 to 1. At 0 the labels stand alone."""
    error: float
    freedom: float
    pull: float
    """How far two more labels, one against each side, would move the estimate. One end allows for it."""

    def lower(self, alpha: float) -> float:
        return self.gain + min(self.pull, 0.0) - self._half(alpha)

    def upper(self, alpha: float) -> float:
        return self.gain + max(self.pull, 0.0) + self._half(alpha)

    def p(self, sign: int) -> float:
        """One-sided: for a gain, or with -1 for a loss."""
        from scipy.special import stdtr

        return float(stdtr(self.freedom, -(sign * self.gain + min(sign * self.pull, 0.0)) / self.error))

    def _half(self, alpha: float) -> float:
        from scipy.special import stdtrit

        return -float(stdtrit(self.freedom, alpha)) * self.error


def correct(judged: Floats, weights: Floats, group: Ints, sample: Sample) -> Correction:
    """`judged`, `weights` and `group` are over all cases."""
    spread = float(sample.judged.var())
    slope = np.cov(sample.labelled, sample.judged, ddof=0)[0, 1] / spread if spread > EPSILON else 0.0
    trust = float(np.clip(slope, 0, 1))
    residuals, own = sample.labelled - trust * sample.judged, weights[sample.cases]
    residual = float(np.average(residuals, weights=own))
    gain = trust * float(np.average(judged, weights=weights)) + residual

    # Each case's part in the estimate's error. A labelled one stands for those that were not.
    terms = weights * (trust * judged + residual - gain) / weights.sum()
    terms[sample.cases] += own * (residuals - residual) / own.sum()
    sizes = np.bincount(group, weights).astype(np.float64)
    count, groups = len(residuals), int(np.count_nonzero(sizes))
    if groups < 2:
        return Correction(gain, trust, math.inf, 1.0, 0.0)
    # A large group pulls the estimate towards itself, which hides its own error. The jackknife undoes that.
    left_out = np.bincount(group, terms) / (1 - sizes / sizes.sum())
    variance = float(np.square(left_out).sum()) * (groups - 1) / groups * count / (count - 2)
    pull, extra = _padding(residuals, np.abs(sample.labelled - sample.judged))
    unlabelled = 1 - count / len(judged)
    return Correction(
        gain,
        trust,
        error=max(math.sqrt(variance + unlabelled * extra), EPSILON),
        freedom=max(min(count - 2, effective_groups(sizes) - 1), 1.0),
        pull=unlabelled * pull,
    )


def _padding(residuals: Floats, disagreements: Floats) -> tuple[float, float]:
    """What two more labels would add to the mean residual and to its variance.

    Where the judge is nearly always right, the sample can miss the few cases on which it is not.
    """
    size, count = 1.0, len(residuals)
    if np.count_nonzero(disagreements > EPSILON) >= FEWEST_GROUPS:
        size = min(1.0, float(np.square(disagreements).sum() / disagreements.sum()))
    mean = float(residuals.sum()) / (count + 2)
    variance = (float(np.square(residuals).sum()) + 2 * size**2) / (count + 2) - mean**2
    return mean - float(residuals.mean()), max(
        variance / (count + 2) - float(residuals.var(ddof=1)) / count, 0.0
    )
