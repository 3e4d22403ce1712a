"""What a reader can look into in a judged study: each case's values, its errors, and any two strategies."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pytest_ablate.stats.resample import ALPHA, Bools, Floats, Ints
from pytest_ablate.verdict import details
from pytest_ablate.verdict.comparer import Comparer
from pytest_ablate.verdict.comparison import Slice
from pytest_ablate.verdict.estimate import estimate
from pytest_ablate.verdict.result import Raised

_PAIRS_AT_ONCE = 100


@dataclass(frozen=True)
class ByCase:
    """Arrays are over the study's cases."""

    comparer: Comparer

    @property
    def rows(self) -> Ints:
        return self.comparer.completeness.trial_index.rows

    @property
    def strategies(self) -> list[str]:
        return list(self.comparer.completeness.arms)

    def values(self, metric: str) -> dict[str, Floats]:
        completeness, measure = self.comparer.completeness, self.comparer.catalogue[metric]
        return {name: measure.by_case(completeness.baseline(name)) for name in self.strategies}

    def halfway(self, metric: str) -> float | None:
        measure = self.comparer.catalogue[metric]
        return None if measure.scale is None or measure.is_relative else sum(measure.scale) / 2

    def field(self, name: str) -> tuple[Ints, list[str]]:
        return details.field_values(self.comparer.completeness.trial_index, name)

    def raised(self) -> dict[str, Bools]:
        is_raised = np.logical_or.reduce(self.comparer.completeness.has_raised, axis=2)
        return dict(zip(self.comparer.plan.strategies, is_raised, strict=True))

    def errors(self) -> Iterator[tuple[int, str]]:
        """The row and the strategy of each trial that raised."""
        completeness = self.comparer.completeness
        for name, index, own in zip(
            self.comparer.plan.strategies, completeness.index, completeness.has_raised, strict=True
        ):
            yield from ((trial, name) for trial in index[own].tolist())

    def every_pair(self, metric: str) -> dict[tuple[str, str], Slice]:
        measure, completeness = self.comparer.catalogue[metric], self.comparer.completeness
        pairs = list(itertools.combinations(self.strategies, 2))
        # A metric that is computed anew for each draw shares that work among all the pairs of one call.
        step = len(pairs) + 1 if measure.build else _PAIRS_AT_ONCE
        found = {}
        for some in (pairs[start : start + step] for start in range(0, len(pairs), step)):
            contrasts = [[(completeness.baseline(a), -1.0), (completeness.baseline(b), 1.0)] for a, b in some]
            for pair, own in zip(some, estimate(measure, contrasts), strict=True):
                if own.groups:
                    (before, after), (low, high) = own.values, details.as_measured(own, ALPHA)
                    found[pair] = Slice("", "", len(own.gains), before, after, after - before, low, high)
        return found

    def by_capability(self) -> tuple[Raised, ...]:
        """Where each strategy raised, the hardest hit first."""
        trial_index = self.comparer.completeness.trial_index
        sizes, found = np.bincount(trial_index.capability).tolist(), []
        for strategy, cases in self.raised().items():
            counts = np.bincount(trial_index.capability[cases]).tolist()
            found += [
                Raised(strategy, trial_index.capabilities[code], count, sizes[code])
                for code, count in enumerate(counts)
                if count
            ]
        return tuple(sorted(found, key=lambda each: -each.cases / each.of))
