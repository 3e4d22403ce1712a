"""All of a study's strategies in order, each with its own interval and the ranks that it could have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pytest_ablate.stats import resample
from pytest_ablate.stats.resample import ALPHA, EPSILON, FEWEST_GROUPS, Bools, Floats
from pytest_ablate.study.metrics import require_direction
from pytest_ablate.verdict.comparer import Comparer
from pytest_ablate.verdict.estimate import Estimate, estimate
from pytest_ablate.verdict.result import Rank


def rank(comparer: Comparer, metric: str, cost: str | None = None) -> tuple[Rank, ...]:
    """Best first. `cost` is the metric of the frontier, by default `cost` if that was logged."""
    completeness, measure = comparer.completeness, comparer.catalogue[metric]
    require_direction(measure.spec)
    arms = {name: completeness.baseline(name) for name in completeness.arms}
    arms = {name: arm for name, arm in arms.items() if not math.isnan(measure.value(arm))}
    found = estimate(measure, [[(arm, 1.0)] for arm in arms.values()])
    differences = _Differences(found)
    better = _shown_better(found, differences)
    if cost:
        costs = [comparer.catalogue[cost].value(completeness.arms[name]) for name in arms]
    else:
        means = (comparer.catalogue.mean("cost", completeness.arms[name]) for name in arms)
        costs = [math.nan if mean is None else mean for mean in means]
    # One that dropped out of a race ran too few cases to be placed on the frontier, or to be kept off it.
    races, most = comparer.plan.races, max((len(own.gains) for own in found), default=0)
    rivals = [
        math.nan if races and len(own.gains) < most else price
        for own, price in zip(found, costs, strict=True)
    ]
    ranks = []
    for place, (name, own) in enumerate(zip(arms, found, strict=True)):
        low, high = own_interval(own, ALPHA)
        has_cost = not math.isnan(costs[place])
        is_rival = has_cost and not math.isnan(rivals[place])
        ranks.append(
            Rank(
                name,
                own.values[0],
                low,
                high,
                rank_low=1 + int(better[:, place].sum()),
                rank_high=len(arms) - int(better[place].sum()),
                frontier=_is_on_frontier(place, differences, rivals) if is_rival else None,
                cost=costs[place] if has_cost else None,
                cases=len(own.gains),
            )
        )
    # In a race, a value on fewer cases is no match for one on more.
    return tuple(sorted(ranks, key=lambda each: (-each.cases if races else 0, -measure.sign * each.value)))


def own_interval(own: Estimate, alpha: float) -> tuple[float, float]:
    """The interval of one strategy's own value, lower end first."""
    low, high = sorted(own.measure.sign * end + 0.0 for end in _padded_interval(own, alpha))
    return low, high


def _padded_interval(own: Estimate, alpha: float) -> tuple[float, float]:
    """Where few groups are away from one end of the scale, more could be: that side is padded."""
    measure, low, high = own.measure, own.lower(alpha), own.upper(alpha)
    if measure.scale is None or measure.is_relative or not measure.spec.keeps_to_its_scale:
        return low, high
    worst, best = sorted(measure.sign * end for end in measure.scale)
    assert own.mass is not None
    size = float(np.square(own.sizes).sum() / own.sizes.sum())
    if np.count_nonzero(own.sums < (best - EPSILON) * own.sizes) < FEWEST_GROUPS:
        low = min(
            low, resample.lower_end(resample.padded(own.draws[0], own.mass, size, -size * worst), alpha)
        )
    if np.count_nonzero(own.sums > (worst + EPSILON) * own.sizes) < FEWEST_GROUPS:
        high = max(
            high, -resample.lower_end(resample.padded(-own.draws[0], own.mass, size, size * best), alpha)
        )
    return max(low, worst), min(high, best)


def _shown_better(found: Sequence[Estimate], differences: _Differences) -> Bools:
    """Whether each strategy beats each other one, with a 5% chance of any wrong order among all pairs."""
    largest, errors = np.zeros(1), {}
    for pair in itertools.combinations(range(len(found)), 2):
        gain, error, noise = differences.of(*pair)
        if error > EPSILON:
            largest = np.fmax(largest, np.abs(noise) / error)
            errors[pair] = gain, error
    critical = -resample.lower_end(-largest, 2 * ALPHA)
    shifts = [each.shift.half(ALPHA) if each.shift else 0.0 for each in found]
    better = np.zeros((len(found), len(found)), np.bool_)
    for (one, other), (gain, error) in errors.items():
        if abs(gain) > math.hypot(critical * error, shifts[one], shifts[other]) + EPSILON:
            better[(one, other) if gain > 0 else (other, one)] = True
    return better


class _Differences:
    """Two strategies' difference on the groups that both ran, under sign flips that all pairs share."""

    def __init__(self, found: Sequence[Estimate]) -> None:
        self._found = found
        self._flipped: dict[tuple[int, bytes], tuple[Floats, Floats]] = {}

    def of(self, one: int, other: int) -> tuple[float, float, Floats]:
        """The difference, its standard error, and what it would be on each draw if they were equal."""
        first, second = self._found[one], self._found[other]
        if first.flipped is None or second.flipped is None:  # a quantile has draws, and no sums
            noise = first.draws[0] - second.draws[0] - (first.gain - second.gain)
            return first.gain - second.gain, float(np.nanstd(noise)), noise
        sizes = np.minimum(first.sizes, second.sizes)
        (sums, flipped), (other_sums, other_flipped) = self._within(one, sizes), self._within(other, sizes)
        gains, size = sums - other_sums, max(float(sizes.sum()), EPSILON)
        noise = (gains.sum() - 2 * (flipped - other_flipped)) / size
        return float(gains.sum()) / size, math.sqrt(np.square(gains).sum()) / size, noise

    def _within(self, place: int, sizes: Floats) -> tuple[Floats, Floats]:
        own = self._found[place]
        if own.flipped is not None and np.array_equal(sizes, own.sizes):
            return own.sums, own.flipped
        if (key := (place, sizes.tobytes())) not in self._flipped:
            sums = resample.divide(own.sums * sizes, own.sizes, 0.0)
            self._flipped[key] = sums, resample.weighted_sums([sums])[0]
        return self._flipped[key]


def _is_on_frontier(place: int, differences: _Differences, costs: Sequence[float]) -> bool:
    """Whether no other strategy is as good and as cheap, and better in one of the two."""
    for other, cost in enumerate(costs):
        is_as_dear = math.isclose(cost, costs[place], rel_tol=EPSILON)
        if other != place and (is_as_dear or cost < costs[place]):
            lead = differences.of(other, place)[0]
            if lead > EPSILON or (lead >= -EPSILON and not is_as_dear):
                return False
    return True
