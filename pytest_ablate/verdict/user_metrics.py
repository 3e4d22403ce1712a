"""Metrics that users register: arithmetic on means, which one call then evaluates for many resamples."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.stats import metrics
from pytest_ablate.stats.resample import Bools, Floats, Ints, Statistic
from pytest_ablate.study.metrics import SCORE, MetricSpec
from pytest_ablate.verdict.labels import Labels
from pytest_ablate.verdict.measure import Measure, Sample
from pytest_ablate.verdict.trial_index import NONE, Arm, TrialIndex


class Numbers(np.ndarray[Any, Any]):
    """Labels that were given as numbers. Compared with text, a plain array would be False throughout."""

    def __eq__(self, other: object) -> Any:
        return super().__eq__(_not_text(other))

    def __ne__(self, other: object) -> Any:
        return super().__ne__(_not_text(other))


def _not_text(value: object) -> object:
    if isinstance(value, str):
        raise TypeError(f"these labels are numbers, so compare them with a number or a bool, not {value!r}")
    return value


class Trials:
    """What the function is given: one strategy's trials on one seed."""

    def __init__(self, sample: Sample, column: Callable[[str], Floats], labels: Callable[[], Labels]) -> None:
        self._sample, self._column, self._labels = sample, column, labels
        self._means: list[Statistic] = []
        self._calls = 0
        self._weights: Floats | None = None
        self.lacking: list[Bools] = []
        """For each column that was read, the trials of the run without it."""

    def __getitem__(self, name: str) -> Floats:
        values = self._column(name)
        self.lacking.append(np.isnan(values))
        return values[self._sample.trials]

    @property
    def score(self) -> Floats:
        return self[SCORE]

    @property
    def gold(self) -> NDArray[Any]:
        return self._as_given(self._labels().gold)

    @property
    def pred(self) -> NDArray[Any]:
        return self._as_given(self._labels().pred)

    def mean(self, values: ArrayLike) -> Floats:
        """A column, with a row for each resample."""
        numbers = np.asarray(values, np.float64)
        if numbers.shape != self._sample.trials.shape:
            raise ValueError("trials.mean takes one value for each trial, made from no other mean")
        if self._weights is None:
            return numbers[:, None]
        if self._calls == len(self._means):
            self._means.append(metrics.mean(self._sample.rows, numbers))
        self._calls += 1
        return self._means[self._calls - 1](self._weights)[:, None]

    def evaluate(self, spec: MetricSpec, weights: Floats | None) -> Floats:
        """On each resample, or without weights on each trial alone."""
        name = spec.of
        self._weights, self._calls = weights, 0
        self.lacking.clear()
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(spec.definition.function(self), np.float64)
        except Exception as error:
            raise InputError(f"the metric {name} raised {type(error).__name__}: {error}") from error
        if result.shape != (len(self._sample.trials if weights is None else weights), 1):
            raise InputError(f"the metric {name} must return arithmetic on trials.mean(…), to be resampled.")
        return result[:, 0]

    def _as_given(self, codes: Ints) -> NDArray[Any]:
        values = self._labels().as_given
        # No prediction is a wrong class, but it is no number.
        self.lacking.append(codes <= 0 if values.dtype == np.float64 else codes == NONE)
        own: NDArray[Any] = values[codes[self._sample.trials]]
        return own.view(Numbers) if own.dtype == np.float64 else own


def user_measure(
    spec: MetricSpec,
    trial_index: TrialIndex,
    arms: Iterable[Arm],
    column: Callable[[str], Floats],
    labels: Callable[[], Labels],
) -> Measure:
    def build(sample: Sample) -> Statistic:
        trials = Trials(sample, column, labels)
        return lambda weights: trials.evaluate(spec, weights)

    # Its value on each trial alone describes single cases. The columns that it reads show which lack it.
    every = np.concatenate([arm.index[arm.index >= 0] for arm in arms])
    probe = Trials(Sample(every, every, metrics.Rows(every * 0, np.ones(len(every)), 1)), column, labels)
    values = np.full(len(trial_index.status), np.nan)
    values[every] = np.nan_to_num(probe.evaluate(spec, None), posinf=0.0, neginf=0.0)
    for lacking in probe.lacking:
        values[lacking] = np.nan
    return Measure(trial_index, values, build=build)
