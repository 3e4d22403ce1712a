"""One metric on one study's trials: what every estimate is made from."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pytest_ablate.stats import metrics
from pytest_ablate.stats.metrics import Rows
from pytest_ablate.stats.resample import Bools, Floats, Ints, Statistic, divide, row_means
from pytest_ablate.verdict.grid import Arm, Grid

Scale = tuple[float, float]


@dataclass(frozen=True)
class Sample:
    """Some of one strategy's trials. A case's weight is shared among its seeds."""

    trials: Ints
    cases: Ints
    rows: Rows


@dataclass(frozen=True, eq=False)
class Measure:
    grid: Grid
    values: Floats
    """For each trial, NaN where it lacks the metric. Where that is no mean, these stand in for it case by
    case: in wins and losses, worst cases and capabilities."""
    name: str = ""
    lower_is_better: bool = False
    is_cost: bool = False
    scale: Scale | None = None
    """What `values` lie within, if rules 2 and 3 can apply to them."""
    build: Callable[[Sample], Statistic] | None = None
    """None for a mean of `values`."""
    smooth: bool = True
    """Whether the jackknife suits it."""
    strata: Ints | None = None
    """For each case, a class. The classes weigh the same."""
    pool: Callable[[Floats], Floats] = row_means
    """From cases × seeds to the value of each case."""
    aside: tuple[str, Callable[[Sample], float]] | None = None
    _by_case: dict[Arm, Floats] = field(default_factory=dict, init=False)

    _points: dict[tuple[Arm, bytes], float] = field(default_factory=dict, init=False)

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    def by_case(self, arm: Arm) -> Floats:
        """Over the planned seeds."""
        if arm not in self._by_case:
            self._by_case[arm] = self.pool(self.values[arm.planned])
        return self._by_case[arm]

    def cases(self, *arms: Arm) -> Bools:
        """The cases on which all of these strategies have the metric."""
        found: Bools = ~np.logical_or.reduce([np.isnan(self.by_case(arm)) for arm in arms])
        return found

    def weights(self, cases: Bools) -> Floats:
        """For these cases alone."""
        return _balanced(self.grid.weight[cases], None if self.strata is None else self.strata[cases])

    def sample(self, index: Ints, cases: Bools, group: Ints | None = None, groups: int = 1) -> Sample:
        there = ~np.isnan(self.values[index]) & cases[:, None]
        case = np.nonzero(there)[0]
        weight = self.grid.weight[case] / there.sum(axis=1)[case]
        return Sample(index[there], case, Rows(case * 0 if group is None else group[case], weight, groups))

    def statistic(self, sample: Sample) -> Statistic:
        if self.build:
            return self.build(sample)
        weight = _balanced(sample.rows.weight, None if self.strata is None else self.strata[sample.cases])
        return metrics.mean(replace(sample.rows, weight=weight), self.values[sample.trials])

    def value(self, arm: Arm, cases: Bools | None = None) -> float:
        cases = self.cases(arm) if cases is None else cases
        if self.build:
            if (key := (arm, np.packbits(cases).tobytes())) not in self._points:
                self._points[key] = self._point(self.sample(arm.planned, cases))
            return self._points[key]
        weights = self.weights(cases)
        return float((self.by_case(arm)[cases] * weights).sum() / weights.sum()) if cases.any() else math.nan

    def by_seed(self, arm: Arm, cases: Bools) -> Floats:
        """The metric on each planned seed alone. For pass@K, that is the share that passed."""
        if self.build:
            return np.array([self._point(self.sample(column[:, None], cases)) for column in arm.planned.T])
        table, weights = self.values[arm.planned[cases]], self.weights(cases)[:, None]
        known = ~np.isnan(table)
        return divide((np.where(known, table, 0.0) * weights).sum(axis=0), (known * weights).sum(axis=0))

    def _point(self, sample: Sample) -> float:
        if not len(sample.trials):
            return math.nan
        with np.errstate(all="ignore"):
            return float(self.statistic(sample)(np.ones((1, 1)))[0])


def _balanced(weights: Floats, strata: Ints | None) -> Floats:
    return weights if strata is None else weights / np.bincount(strata, weights)[strata]
