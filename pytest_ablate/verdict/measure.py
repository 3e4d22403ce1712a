"""One metric on one study's trials, overall and for each capability: what every estimate is made from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pytest_ablate.stats import guard, metrics, resample
from pytest_ablate.stats.metrics import Rows
from pytest_ablate.stats.resample import Bools, Floats, Ints, Statistic, divide, row_means
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.verdict.trial_index import Arm, TrialIndex

# One metric on one study's trials: what every estimate is made from.

Scale = tuple[float, float]


@dataclass(frozen=True)
class Sample:
    """One strategy's trials on one seed: at most one for each case."""

    trials: Ints
    cases: Ints
    rows: Rows


@dataclass(frozen=True, eq=False)
class Measure:
    """One metric, ready to be computed on any strategy's trials."""

    trial_index: TrialIndex
    values: Floats
    """For each trial, NaN where it lacks the metric. Where the metric is no mean, these describe single
    cases in its place: wins, losses and worst cases."""
    spec: MetricSpec = field(default_factory=lambda: MetricSpec(""))
    scale: Scale | None = None
    """What the metric lies within, if rules 2 and 3 can apply to it."""
    build: Callable[[Sample], Statistic] | None = None
    """None for a mean of `values`."""
    smooth: bool = True
    """Whether the jackknife suits it."""
    strata: Ints | None = None
    """For each case, a class. The classes weigh the same."""
    pool: Callable[[Floats], Floats] = row_means
    """From cases × seeds to the value of each case."""
    aside: tuple[str, Callable[[Sample], float]] | None = None
    is_informative: Callable[[Ints], bool] = lambda cases: True
    """Whether the metric says anything of these cases alone. AUC says nothing of cases of one class."""
    is_relative: bool = False
    """Whether rules 2 and 3 are shares of the baseline's own value, as for a ratio or an error."""
    is_slow: bool = False
    """Whether it gets fewer resamples."""
    batches: Ints | None = None
    """For each case, its batch, where the metric was measured once for a whole batch."""
    _by_case: dict[Arm, Floats] = field(default_factory=dict, init=False)
    _points: dict[tuple[Arm, bytes], float] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def group(self) -> Ints:
        """For each case, the group with which it is resampled."""
        return self.trial_index.group if self.batches is None else self.batches

    @property
    def lower_is_better(self) -> bool:
        return self.spec.lower_is_better

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    @property
    def is_plain_mean(self) -> bool:
        return self.build is None and self.spec.kind != "pass"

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
        return balanced(self.trial_index.weight[cases], None if self.strata is None else self.strata[cases])

    def samples(
        self, index: Ints, cases: Ints, group: Ints | None = None, groups: int = 1
    ) -> dict[int, Sample]:
        """The trials of these cases on each seed, by its column of `index`. `group` is over the same cases.

        A seed that most of the cases lack is left out. On the others, a case that lacks the seed lends
        another of its trials, so that every seed's value is of the same cases.
        """
        if not len(cases):
            return {}
        trials = index[cases]
        there = ~np.isnan(self.values[trials])
        lent = trials[np.arange(len(cases)), there.argmax(axis=1)]
        rows = Rows(
            np.zeros(len(cases), np.intp) if group is None else group, self.trial_index.weight[cases], groups
        )
        counts = there.sum(axis=0)
        return {
            column: Sample(np.where(there[:, column], trials[:, column], lent), cases, rows)
            for column in np.flatnonzero(2 * counts > counts.max()).tolist()
        }

    def statistic(self, sample: Sample) -> Statistic:
        if self.build:
            return self.build(sample)
        weight = balanced(sample.rows.weight, None if self.strata is None else self.strata[sample.cases])
        return metrics.mean(replace(sample.rows, weight=weight), self.values[sample.trials])

    def averaged(self, samples: Sequence[Sample]) -> Statistic:
        """The metric on each seed, then the mean of those. Seeds may differ in scale, so none are pooled."""
        statistics = [self.statistic(sample) for sample in samples]
        return lambda weights: np.mean([statistic(weights) for statistic in statistics], axis=0)

    def value(self, arm: Arm, cases: Bools | None = None) -> float:
        cases = self.cases(arm) if cases is None else cases
        if not cases.any():
            return math.nan
        if self.build:
            if (key := (arm, np.packbits(cases).tobytes())) not in self._points:
                samples = self.samples(arm.planned, np.flatnonzero(cases))
                self._points[key] = float(np.mean([self.point(sample) for sample in samples.values()]))
            return self._points[key]
        weights = self.weights(cases)
        return float((self.by_case(arm)[cases] * weights).sum() / weights.sum())

    def by_seed(self, arm: Arm, cases: Bools) -> Floats:
        """The metric on each planned seed alone. For pass@K, that is the share that passed."""
        if self.build:
            values = np.full(len(arm.seeds), np.nan)
            for column, sample in self.samples(arm.planned, np.flatnonzero(cases)).items():
                values[column] = self.point(sample)
            return values
        table, weights = self.values[arm.planned[cases]], self.weights(cases)[:, None]
        known = ~np.isnan(table)
        return divide((np.where(known, table, 0.0) * weights).sum(axis=0), (known * weights).sum(axis=0))

    def point(self, sample: Sample) -> float:
        with np.errstate(all="ignore"):
            return float(self.statistic(sample)(np.ones((1, sample.rows.groups)))[0])


def balanced(weights: Floats, strata: Ints | None) -> Floats:
    """The weights, scaled so that each stratum's add up to 1."""
    return weights if strata is None else weights / np.bincount(strata, weights)[strata]


# A metric on each capability's own cases, as a table of each trial's contribution to it.
# The capability guard works on means of tables of cases × seeds. For a metric that is a mean, the table is
# just the trials' values. For any other, it holds jackknife pseudo-values: their mean over a capability is
# the metric on that capability, and their spread tells its noise.

MOST_CELLS = 128
"""In one capability, for a recomputed metric. More are bundled, since the jackknife costs their square."""


@dataclass(frozen=True)
class Contributions:
    """What each trial contributes to its capability's value of a metric."""

    layout: guard.Layout
    codes: Ints
    """Each capability of the layout, as an index into the study's."""
    tables: list[Floats]
    """For each strategy: cases × seeds, top-ups included."""
    by_case: Bools
    """The capabilities of which the metric says nothing, and where its value for each case stands in."""


def contributions(measure: Measure, arms: list[Arm], cases: Bools) -> Contributions:
    trial_index, rows = measure.trial_index, np.flatnonzero(cases)
    codes, capability = np.unique(trial_index.capability[cases], return_inverse=True)
    weight, cell = trial_index.weight[cases], trial_index.cell[cases]
    if measure.strata is not None:
        strata = capability * (measure.strata.max() + 2) + measure.strata[cases] + 1
        weight = balanced(weight, np.unique(strata, return_inverse=True)[1])
    tables = [measure.values[arm.index[cases]] for arm in arms]
    by_case = np.zeros(len(codes), np.bool_)
    if measure.spec.kind == "pass":
        tables = [metrics.pass_at_by_seed(int(measure.spec.level), table) for table in tables]
    elif measure.build:
        order = np.argsort(capability, kind="stable")
        for number, own in enumerate(np.split(order, np.cumsum(np.bincount(capability))[:-1])):
            if not measure.is_informative(rows[own]):
                by_case[number] = True
                continue
            cells, place = np.unique(cell[own], return_inverse=True)
            bundle = resample.bundles(len(cells), MOST_CELLS)[place]
            cell[own] = cells[bundle]
            for arm, table in zip(arms, tables, strict=True):
                samples = measure.samples(arm.index, rows[own], bundle, int(bundle.max()) + 1)
                table[own] = np.nan
                for column, sample in samples.items():
                    table[own, column] = _pseudo_values(measure, sample)
    return Contributions(guard.Layout(capability, cell, weight), codes, tables, by_case)


def _pseudo_values(measure: Measure, sample: Sample) -> Floats:
    """For each case. Their weighted mean is the metric on the sample, or they are all inf if it has none."""
    statistic, rows = measure.statistic(sample), sample.rows
    sizes = rows.sums()
    with np.errstate(all="ignore"):
        value = float(statistic(np.ones((1, rows.groups)))[0])
        spread = (resample.pseudo_sums(statistic, sizes) / sizes)[rows.group]
    if not np.isfinite(value):
        return np.full(len(rows.group), np.inf)
    if not (measure.smooth and np.isfinite(spread).all()):
        spread = measure.values[sample.trials]
    centred: Floats = spread - np.average(spread, weights=rows.weight) + value
    return centred
