"""Paired, grouped estimates of contrasts between strategies, all from the same draws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pytest_ablate.stats import resample
from pytest_ablate.stats.resample import EPSILON, FEWEST_GROUPS, Bools, Floats, Ints, divide, row_means
from pytest_ablate.stats.several import SmallestP
from pytest_ablate.verdict.comparison import LabelCheck
from pytest_ablate.verdict.measure import Measure
from pytest_ablate.verdict.trial_index import Arm

Contrast = Sequence[tuple[Arm, float]]
"""Strategies, each with its coefficient. A comparison is (baseline, -1), (candidate, 1)."""

MOST_GROUPS = 8_192
MOST_GROUPS_RECOMPUTED = 512
"""Beyond these, groups are bundled: for a mean, and for a metric that each draw computes anew."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Differences are turned so that more is better. Only `values` and `ratios` are as measured."""

    measure: Measure
    contrast: Contrast
    cases: Bools
    values: tuple[float, ...]
    gains: Floats
    """For each of its cases."""
    gain: float
    groups: int
    effective_groups: float
    differing: int
    """Groups that differ."""
    sizes: Floats
    sums: Floats
    """Each group's size and gain. Where the metric is no mean, the gain is a jackknife pseudo-value."""
    draws: tuple[Floats, ...] = ()
    """The gain on each draw. Where there are two kinds of draw, the less favourable counts."""
    mass: Floats | None = None
    flipped: Floats | None = None
    """Σ w·sizes on each draw, and Σ w·sums on each double-or-nothing draw."""
    ratios: tuple[Floats, ...] = ()
    by_seed: tuple[Floats, ...] = ()
    shift: resample.SeedEffect | None = None
    labels: int = 0
    """How many cases' labels corrected it."""

    @property
    def uncorrected(self) -> Estimate:
        return self

    def check(self, alpha: float) -> LabelCheck | None:
        """How the judge did against the labels, if there are any."""
        return None

    @property
    def paired(self) -> bool:
        return all(arm.pairs_with(self.contrast[0][0]) for arm, _ in self.contrast)

    @property
    def wins(self) -> int:
        return int(np.count_nonzero(self._like_for_like > EPSILON))

    @property
    def losses(self) -> int:
        return int(np.count_nonzero(self._like_for_like < -EPSILON))

    @cached_property
    def _like_for_like(self) -> Floats:
        """Each case's gain on as many seeds for each strategy. One seed usually beats the mean of many."""
        if self.paired:
            return self.gains
        tables = [self.measure.values[arm.planned[self.cases]] for arm, _ in self.contrast]
        counts = [np.cumsum(~np.isnan(table), axis=1) for table in tables]
        fewest = np.min([count[:, -1:] for count in counts], axis=0)
        terms = [
            k * self.measure.pool(np.where(count <= fewest, table, np.nan))
            for (_, k), table, count in zip(self.contrast, tables, counts, strict=True)
        ]
        gains: Floats = self.measure.sign * np.sum(terms, axis=0)
        return gains

    @property
    def identical(self) -> bool:
        return not any((np.abs(draws) > EPSILON).any() for draws in self.draws[:1])

    @property
    def widest(self) -> float:
        """The largest difference that the scale allows."""
        return self._span() if self.measure.scale and not self.measure.build else math.inf

    def lower(self, alpha: float) -> float:
        return self._end([resample.lower_end(draws, alpha) for draws in self.draws], self.gain, alpha)

    def upper(self, alpha: float) -> float:
        return -self._end([resample.lower_end(-draws, alpha) for draws in self.draws], -self.gain, alpha)

    def interval(self, alpha: float) -> tuple[float, float]:
        """To show. Seeing no difference does not prove that there is none."""
        if not self.identical:
            return self._on_scale(self.lower(alpha)), self._on_scale(self.upper(alpha))
        reach = self.cautious(alpha) if self.measure.scale and not self.measure.build else -math.inf
        return reach, -reach

    def ratio(self, alpha: float) -> tuple[float, float, float]:
        """The last strategy's value over the first's, and its interval."""
        before, after = self.values
        if not before or not self.ratios:
            return math.nan, -math.inf, math.inf
        ratio = after / before
        if self.identical:
            reach = self.interval(alpha)[1] / abs(before)
            return ratio, 1 - reach, 1 + reach
        lows, highs = zip(*(resample.ends(draws, alpha) for draws in self.ratios), strict=True)
        half = self.shift.half(alpha) / abs(before) if self.shift else 0.0
        below, above = ratio - min(*lows, ratio), max(*highs, ratio) - ratio
        return ratio, ratio - math.hypot(below, half), ratio + math.hypot(above, half)

    def p(self, sign: int = 1) -> float:
        """One-sided: for a gain, or with -1 for a loss."""
        return max((resample.p_value(sign * draws) for draws in self.draws), default=1.0)

    def cautious(self, alpha: float) -> float:
        """A lower end that allows for rare losses which the cases happened to miss."""
        if self.mass is None or not self.draws:
            return -math.inf
        size = float(np.square(self.sizes).sum() / self.sizes.sum())
        worst = self._span()
        loss = size * worst
        if self.differing >= FEWEST_GROUPS:
            # The groups that differ show how much one can lose. A whole case, at least.
            seen = np.square(self.sums).sum() / max(np.abs(self.sums).sum(), EPSILON)
            loss = min(loss, max(worst * self.sizes.sum() / len(self.gains), seen))
        ends = [
            resample.lower_end(resample.padded(draws, self.mass, size, loss), alpha) for draws in self.draws
        ]
        return self._on_scale(min(self._end(ends, self.gain, alpha), self.lower(alpha)))

    def seed_gains(self) -> list[Floats]:
        """On each seed: one array where the seeds are paired, or else one for each strategy."""
        terms = [self.measure.sign * k * own for (_, k), own in zip(self.contrast, self.by_seed, strict=True)]
        return [np.sum(terms, axis=0)] if self.paired else terms

    def seed_tables(self) -> list[Floats]:
        """The same for each case. Seeds that most cases lack are left out, and gaps take the case's mean."""
        terms = [k * self.measure.values[arm.planned[self.cases]] for arm, k in self.contrast]
        return [resample.filled(table) for table in ([np.sum(terms, axis=0)] if self.paired else terms)]

    def spread_between_seeds(self) -> resample.SeedEffect | None:
        """The standard error of the gain, from how it varies from seed to seed. One seed shows none."""
        if self.measure.build:
            return resample.shift([own[~np.isnan(own)] for own in self.seed_gains()])
        weights = self.measure.weights(self.cases)
        return resample.shift([row_means(table.T * weights) / weights.mean() for table in self.seed_tables()])

    def _end(self, ends: list[float], gain: float, alpha: float) -> float:
        if not ends or not math.isfinite(gain):
            return -math.inf
        end = min(*ends, gain)
        if self.shift:
            end = gain - math.hypot(gain - end, self.shift.half(alpha))
        return 0.0 if abs(end) <= EPSILON else end

    def _on_scale(self, end: float) -> float:
        """An unbounded end stays so."""
        return min(max(end, -self.widest), self.widest) if math.isfinite(end) else end

    def _span(self) -> float:
        """The most that one case can lose: the scale, or failing that the largest value seen."""
        measure, reach = self.measure, sum(abs(k) for _, k in self.contrast) / 2
        if measure.build:
            return reach * max(*map(abs, self.values), float(measure.smooth and measure.scale == (0, 1)))
        if measure.scale:
            return reach * (measure.scale[1] - measure.scale[0])
        return reach * max(float(np.abs(measure.by_case(arm)[self.cases]).max()) for arm, _ in self.contrast)


def estimate(measure: Measure, contrasts: Sequence[Contrast], within: Bools | None = None) -> list[Estimate]:
    """Each contrast on the cases that its strategies share, or on those of them `within`."""
    shared = [measure.cases(*(arm for arm, _ in contrast)) for contrast in contrasts]
    shared = shared if within is None else [cases & within for cases in shared]
    trial_index = measure.trial_index
    occupied = (
        np.bincount(measure.group, np.logical_or.reduce(shared)) > 0 if shared else np.zeros(1, np.bool_)
    )
    bundle = resample.bundles(int(occupied.sum()), MOST_GROUPS_RECOMPUTED if measure.build else MOST_GROUPS)
    if not len(bundle):
        nowhere = np.zeros(len(trial_index), np.intp)
        return [_observed(measure, *each, nowhere, 1) for each in zip(contrasts, shared, strict=True)]
    group, groups = bundle[np.cumsum(occupied) - 1][measure.group], int(bundle.max()) + 1
    found = [_observed(measure, *each, group, groups) for each in zip(contrasts, shared, strict=True)]
    drawn = _recomputed(found, group, groups) if measure.build else _means(found, group, groups)
    return [_with_seeds(each) if each.groups else bare for each, bare in zip(drawn, found, strict=True)]


def adjusted(family: Sequence[Estimate], alpha: float) -> tuple[list[float], float]:
    """Each one's p-value for a gain, allowing for the others; and the level at which each alone is tested.

    Where a metric has no sums to flip, the correction is Bonferroni's.
    """
    alone = [each.p() for each in family]
    flipped = [each.flipped for each in family if each.flipped is not None]
    if len(family) < 2 or not flipped:
        # The percentile method's own p-value is not enough: a gain needs the sign-flip test too.
        tested = [max([p, *map(resample.p_value, flipped)]) for p in alone]
        return [min(1.0, p * len(family)) for p in tested], alpha / max(1, len(family))
    smallest = SmallestP(flipped)
    tested = [
        1.0 if each.flipped is None else max(p, resample.p_value(each.flipped))
        for each, p in zip(family, alone, strict=True)
    ]
    return list(map(smallest.adjust, tested)), smallest.level(alpha)


def _observed(measure: Measure, contrast: Contrast, cases: Bools, group: Ints, groups: int) -> Estimate:
    gains = measure.sign * np.sum([k * measure.by_case(arm)[cases] for arm, k in contrast], axis=0)
    gains[np.abs(gains) <= EPSILON] = 0.0
    weights, own = measure.weights(cases), measure.group[cases]
    values = tuple(measure.value(arm, cases) for arm, _ in contrast)
    gain = measure.sign * sum(k * value for (_, k), value in zip(contrast, values, strict=True))
    whole = np.bincount(own, weights).astype(np.float64)
    return Estimate(
        measure,
        contrast,
        cases,
        values,
        gains,
        gain=0.0 if abs(gain) <= EPSILON else gain,
        groups=int(np.count_nonzero(whole)),
        effective_groups=resample.effective_groups(whole),
        differing=int(np.count_nonzero(np.abs(np.bincount(own, gains * weights)) > EPSILON * whole)),
        sizes=np.bincount(group[cases], weights, groups).astype(np.float64),
        sums=np.bincount(group[cases], gains * weights, groups).astype(np.float64),
    )


def _means(found: list[Estimate], group: Ints, groups: int) -> list[Estimate]:
    measure = found[0].measure
    columns = []
    for each in found:
        first = measure.by_case(each.contrast[0][0])[each.cases] * measure.weights(each.cases)
        columns += [each.sums, each.sizes, np.bincount(group[each.cases], first, groups).astype(np.float64)]
    method = measure.trial_index.plan.method
    totals = resample.weighted_sums(columns, method)
    flips = totals[::3] if method == "double-or-nothing" else resample.weighted_sums(columns[::3])
    return [
        replace(
            each,
            draws=(divide(sums, mass),),
            mass=mass,
            flipped=flipped,
            ratios=(_over(base + measure.sign * sums, base, each),),
        )
        for each, sums, mass, base, flipped in zip(
            found, totals[::3], totals[1::3], totals[2::3], flips, strict=True
        )
    ]


def _recomputed(found: list[Estimate], group: Ints, groups: int) -> list[Estimate]:
    measure = found[0].measure
    method = measure.trial_index.plan.method
    known: dict[tuple[Arm, bytes], tuple[Floats, Floats]] = {}

    def of(arm: Arm, each: Estimate) -> tuple[Floats, Floats]:
        """The strategy's value on each draw, and its pseudo-values."""
        if (key := (arm, each.cases.tobytes())) not in known:
            samples = measure.samples(arm.planned, np.flatnonzero(each.cases), group[each.cases], groups)
            statistic = measure.averaged(list(samples.values()))
            pseudo = resample.pseudo_sums(statistic, each.sizes) if measure.smooth else each.sizes * np.nan
            known[key] = resample.resample(statistic, groups, method, fewer=measure.is_slow), pseudo
        return known[key]

    def drawn(each: Estimate) -> Estimate:
        values, pseudo = zip(*(of(arm, each) for arm, _ in each.contrast), strict=True)
        signs = np.array([[measure.sign * k] for _, k in each.contrast])
        draws, sums = (signs * values).sum(axis=0), (signs * pseudo).sum(axis=0)
        (mass,) = resample.weighted_sums([each.sizes], method)
        # Stand-ins miss some differences, such as a denominator's. If k groups differ, 1 draw in 2^k is 0.
        seen = round(-math.log2(np.mean(~(np.abs(draws) > EPSILON))))
        each = replace(each, differing=max(each.differing, min(seen, each.groups)), mass=mass)
        each = replace(each, draws=(draws,), ratios=(_over(values[-1], values[0], each),))
        if not np.isfinite(sums).all():
            return each
        flipped, before, after = resample.weighted_sums([sums, pseudo[0], pseudo[-1]])
        each = replace(each, sums=sums, flipped=flipped)
        if method == "percentile":
            return each
        return replace(
            each, draws=(draws, divide(flipped, mass)), ratios=(*each.ratios, _over(after, before, each))
        )

    return [drawn(each) if each.groups else each for each in found]


def _over(after: Floats, before: Floats, each: Estimate) -> Floats:
    """Ratios on each draw. One on which the baseline changes its sign has none."""
    return np.where(before * each.values[0] > 0, divide(after, before), np.nan)


def _with_seeds(each: Estimate) -> Estimate:
    measure = each.measure
    rebuilt = [arm for arm, _ in each.contrast if arm.name in measure.trial_index.plan.per_seed]
    by_seed = tuple(
        measure.by_seed(arm, each.cases) if len(arm.seeds) > 1 else np.array([value])
        for (arm, _), value in zip(each.contrast, each.values, strict=True)
    )
    each = replace(each, by_seed=by_seed)
    if any(len(arm.seeds) < 2 for arm in rebuilt):
        return replace(each, shift=resample.SeedEffect(math.inf, 1))
    if all(len(own) < 2 for own in by_seed):
        return each
    if not rebuilt and not any(map(resample.shifts_runs, each.seed_tables())):
        return each
    return replace(each, shift=each.spread_between_seeds())
