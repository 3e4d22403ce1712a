"""Corrections for comparing several strategies at once. All strategies share the same sign flips."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_ablate.stats.resample import EPSILON, Floats


class SmallestP:
    """The distribution of the smallest p-value among candidates that are all no better (Westfall and Young).

    Args:
        flipped: For each candidate, the sum of its groups' gains on each double-or-nothing draw.
    """

    def __init__(self, flipped: Sequence[Floats]) -> None:
        self._candidates = len(flipped)
        smallest = np.ones(len(flipped[0]))
        for draws in flipped:
            order = np.argsort(draws)
            ordered = draws[order]
            own = np.searchsorted(ordered, ordered + EPSILON, side="right") / len(draws)
            smallest[order] = np.minimum(smallest[order], own)
        self._smallest = np.sort(smallest)

    def adjust(self, p: float) -> float:
        """A candidate's p-value, allowing for the others. A smaller one never comes out larger."""
        return max(p, int(np.searchsorted(self._smallest, p + EPSILON)) / len(self._smallest))

    def level(self, alpha: float) -> float:
        """The level at which to test each candidate, so that any is wrongly passed with chance `alpha`."""
        quantile = float(self._smallest[int(alpha * len(self._smallest))])
        return min(max(quantile, alpha / self._candidates), alpha)


def selection_bias(gains: Floats, noise: Floats) -> float:
    """How much too high the best of these gains is likely to be. `noise` has a row of draws for each."""
    picked = np.argmax(gains[:, None] + noise, axis=0)
    return max(float(noise[picked, np.arange(noise.shape[1])].mean()), 0.0)
