"""Rules 2 and 3 under noise: the standard error of each capability's delta, and the looks taken at it.

Tables are cases × seeds, with NaN where a case lacks a seed. A cell is the cases of one group in one
capability: their noise may be shared, so it is summed before it is squared.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pytest_ablate.stats.resample import Bools, Floats, Ints, divide, row_means

FALSE_ALARM = 0.04
"""The chance of confirming a breach in an unchanged system, over all capabilities and looks."""
FALSE_ALARM_UNPAIRED = 0.02
"""Less, because few seeds against many make a skewed statistic, whose tail is heavier than the normal."""
FALSE_ALARM_BEST = 0.01
"""The chance of confirming, in an unchanged system, a breach of the best promoted scores."""
CLEARANCE = 2.0
"""Standard errors between a cleared capability and the largest drop."""
_A_DOUBLING = 0.25
_MOST_LOOKS_PAID = 8
"""Later looks cost no more of the error rate: they are close together, and few capabilities reach them."""
_SMALL_STEPS = (2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 28, 32, 40, 48)
_PRIOR_TRIALS = 20
"""The weight, in trials, of the whole study's noise in that of one capability."""
_LEAST_NOISE = 1e-4
_BOUND_A_SEED, _LEAST_UNPAIRED_BOUND = 0.28, 0.45
"""The log likelihood ratio at which top-ups stop. Who plans more seeds gets more."""
_REACH, _REACH_SEEDS = 4.25, 24
"""A drop is within reach if it is this many standard errors at this many seeds."""


@dataclass(frozen=True)
class Layout:
    """Where each case belongs. Capabilities are numbered from 0, and each has a case."""

    capability: Ints
    cell: Ints
    weight: Floats

    @cached_property
    def share(self) -> Floats:
        """Each case's part of its capability's weight."""
        return self.weight / self.total(self.weight)[self.capability]

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.capability, values).astype(np.float64)

    def mean(self, values: Floats) -> Floats:
        return self.total(self.share * values)

    def squares(self, table: Floats) -> Floats:
        """For each capability, the sum over its cells and seeds of the cell's squared share."""
        parts = np.where(np.isnan(table), 0.0, table) * self.share[:, None]
        cells = sum(np.square(np.bincount(self.cell, column)) for column in parts.T)
        owner = np.zeros(self.cell.max() + 1, np.intp)
        owner[self.cell] = self.capability
        return np.bincount(owner, cells).astype(np.float64)


def repeats(table: Floats) -> Floats:
    counts: Floats = (~np.isnan(table)).sum(axis=1).astype(np.float64)
    return counts


def paired_variance(layout: Layout, deltas: Floats) -> Floats:
    """Q / m², where both strategies ran the same seeds."""
    return layout.squares(deltas / repeats(deltas)[:, None])


def unpaired_variance(layout: Layout, baseline: Floats, candidate: Floats) -> Floats:
    """Σ s²·(1/R₀ + 1/R) / n², with s² pooled around one mean, as for an unchanged system."""
    both, before, after = np.hstack([baseline, candidate]), repeats(baseline), repeats(candidate)
    factor = np.sqrt(divide(1 / before + 1 / after, before + after - 1))
    return layout.squares((both - row_means(both)[:, None]) * factor[:, None])


def confirming_level(capabilities: int, looks: int, *, paired: bool) -> float:
    """The one-sided level at which one look confirms one capability's breach."""
    return share_of(FALSE_ALARM if paired else FALSE_ALARM_UNPAIRED, capabilities, looks)


def suite_clearance(growth: float) -> float:
    """`CLEARANCE` for a whole suite that has this many times its planned seeds. Each look is a new chance."""
    return CLEARANCE + _A_DOUBLING * math.log2(max(growth, 1))


def share_of(false_alarm: float, capabilities: int, looks: int) -> float:
    return false_alarm / (capabilities * min(looks, _MOST_LOOKS_PAID))


@dataclass(frozen=True)
class Sampled:
    """How much evidence each capability has.

    Args:
        cases: How many it has.
        seeds: How many seeds the candidate has run on them.
        stored: How many a baseline that cannot be topped up has. None where the seeds are paired.
    """

    cases: Ints
    seeds: Floats
    stored: Floats | None

    def variance(self, noise: Floats, seeds: Floats | int) -> Floats:
        """Of each capability's delta at this many seeds, given the variance of one trial."""
        repeats = 1 / seeds if self.stored is None else 1 / seeds + 1 / self.stored
        variance: Floats = noise * repeats / self.cases
        return variance


def fits_unchanged(gain: Floats, variance: Floats, sampled: Sampled, drop: Floats, planned: int) -> Bools:
    """Where "unchanged" explains a capability's delta better than "dropped", so that seeds can stop.

    It is a sequential probability ratio test. `drop` is the one to look for, unless it is out of reach.
    """
    trials = sampled.cases * sampled.seeds
    own = variance / sampled.variance(np.ones(len(gain)), sampled.seeds)
    # Where both sides got the same replies there is no noise, which says nothing of where they did not.
    pooled = max(float(own @ sampled.cases / max(sampled.cases[own > 0].sum(), 1)), _LEAST_NOISE)
    noise = (own * trials + pooled * _PRIOR_TRIALS) / (trials + _PRIOR_TRIALS)
    drop = np.maximum(drop, _REACH * np.sqrt(sampled.variance(noise, _REACH_SEEDS)))
    log_ratio = drop * (-gain - drop / 2) / sampled.variance(noise, sampled.seeds)
    bound = min(max(_BOUND_A_SEED * planned, 0.0 if sampled.stored is None else _LEAST_UNPAIRED_BOUND), 1.0)
    fits: Bools = log_ratio <= -bound
    return fits


def mean_error(layout: Layout, table: Floats) -> Floats:
    """The standard error that noise between seeds gives each capability's mean. One seed shows none."""
    counts = repeats(table)
    factor = np.sqrt(divide(np.ones(len(table)), counts * (counts - 1), 0.0))
    return np.sqrt(layout.squares((table - row_means(table)[:, None]) * factor[:, None]))


def expected_best(among: int) -> float:
    """How many standard errors too high the best of this many equal, noisy scores is (Blom's formula)."""
    return NormalDist().inv_cdf((among - 0.375) / (among + 0.25))


def z_of(level: float) -> float:
    return -NormalDist().inv_cdf(level)


def doubling_looks(planned: int, most: int) -> tuple[int, ...]:
    """The number of seeds at each look: those planned, then 3, 6, 12, 24 and so on, up to `most`."""
    return _looks([3 * 2**doubling for doubling in range(most.bit_length())], planned, most)


def sequential_looks(planned: int, most: int) -> tuple[int, ...]:
    """The same in smaller steps, for a test that stops as soon as it can."""
    return _looks([*_SMALL_STEPS, *doubling_looks(_SMALL_STEPS[-1], most)], planned, most)


def _looks(steps: Sequence[int], planned: int, most: int) -> tuple[int, ...]:
    return (planned, *sorted({min(step, most) for step in steps if min(step, most) > planned}))
