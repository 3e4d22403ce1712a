"""Metrics made of any `function(gold, pred)`, which is called once for each resample."""

from __future__ import annotations

import inspect
import math
import sys
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import EPSILON, FEWER_RESAMPLES, Floats, Ints, Statistic
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.text import visible
from pytest_ablate.verdict.measure import Measure, Sample
from pytest_ablate.verdict.predicted import error_measure
from pytest_ablate.verdict.predictions import Predictions

_FIRST_REPORT, _NEXT_REPORT = 2.0, 10.0
"""Seconds of calls before a slow function's progress is printed, and between two such lines."""


def function_measure(spec: MetricSpec, given: Predictions) -> Measure:
    function = _Function(spec, given)
    distance = function.distances()
    if spec.lower_is_better:
        return replace(error_measure(given, distance, function.statistic), is_slow=True)
    return Measure(given.trial_index, 1 - distance, build=function.statistic, is_slow=True)


class _Function:
    """A user's function, with the arrays that it is called on."""

    def __init__(self, spec: MetricSpec, given: Predictions) -> None:
        self._spec, self._given, self._function = spec, given, spec.definition.function
        self._gold, self._pred = given.as_given()
        weights = given.trial_index.weight
        self._is_weighted = bool(np.ptp(weights))
        if self._is_weighted and "sample_weight" not in inspect.signature(self._function).parameters:
            raise InputError(f"the cases have weights, and the metric {spec.of} takes no sample_weight.")
        self._is_checked = False
        self._calls, self._seconds, self._next_report = 0, 0.0, _FIRST_REPORT

    def distances(self) -> Floats:
        """How far each prediction is from its gold value. It stands in for the metric on a single case."""
        gold, pred, labels = self._gold, self._pred, self._given.labels
        are_numbers = all(side.ndim == 1 and side.dtype.kind in "if" for side in (gold, pred))
        are_classes = are_numbers and gold.dtype.kind == pred.dtype.kind == "i"
        distance = np.abs(gold - pred) if are_numbers and not are_classes else labels.gold != labels.pred
        return np.where(self._given.used, distance, np.nan)

    def statistic(self, sample: Sample) -> Statistic:
        gold, pred, rows = self._gold[sample.trials], self._pred[sample.trials], sample.rows
        if not self._is_checked:
            self._is_checked = True
            self._check(gold, pred, rows.weight)
        every = np.arange(len(gold))

        def on_draw(counts: Ints) -> float:
            own = np.repeat(every, counts[rows.group])
            try:
                return self._call(gold[own], pred[own], rows.weight[own]) if len(own) else math.nan
            except Exception:  # such as ROC AUC on a draw of one class. It counts against both ends.
                return math.nan

        def statistic(weights: Floats) -> Floats:
            with warnings.catch_warnings(action="ignore"):
                return np.array([on_draw(counts) for counts in weights.astype(np.intp)])

        return statistic

    def _check(self, gold: NDArray[Any], pred: NDArray[Any], weight: Floats) -> None:
        """Refuse a function that cannot be called so, or that ranks perfect predictions below these."""
        name = self._spec.of
        with warnings.catch_warnings(action="ignore"):
            try:
                value = self._call(gold, pred, weight)
            except Exception as error:
                raise InputError(f"the metric {name} raised {type(error).__name__}: {error}") from error
            try:
                perfect = self._call(gold, gold, weight)
            except Exception:  # its predictions are of another kind than its gold values
                perfect = math.nan
        if math.isnan(perfect) and not self._spec.definition.is_direction_given:
            raise InputError(f'nothing shows which way {name} is better. Give it better="higher" or "lower".')
        if (value - perfect) * (-1 if self._spec.lower_is_better else 1) > EPSILON:
            other = "higher" if self._spec.lower_is_better else "lower"
            raise InputError(
                f"the metric {name} is declared to be better {self._spec.direction}, but perfect predictions "
                f'get {perfect:.4g} and these get {value:.4g}. Give it better="{other}".'
            )

    def _call(self, gold: NDArray[Any], pred: NDArray[Any], weight: Floats) -> float:
        start = time.perf_counter()
        result = self._function(gold, pred, **({"sample_weight": weight} if self._is_weighted else {}))
        self._calls += 1
        self._seconds += time.perf_counter() - start
        if self._seconds > self._next_report:
            self._next_report = self._seconds + _NEXT_REPORT
            self._report()
        result = getattr(result, "statistic", result)  # scipy's results hold a p-value too
        if np.ndim(result):
            raise TypeError(f"it must return one number, not {result!r:.60}")
        return value if math.isfinite(value := float(result)) else math.nan

    def _report(self) -> None:
        plan = self._given.trial_index.plan
        expected = len(plan.strategies) * len(plan.seeds) * FEWER_RESAMPLES * 3 // 2
        left = (expected - self._calls) * self._seconds / self._calls
        print(
            f"ablate: resampling {visible(self._spec.of)}: {self._calls:,} calls in {self._seconds:.0f} s"
            + (f", about {left:.0f} s to go" if left > 0 else ""),
            file=sys.stderr,
            flush=True,
        )
