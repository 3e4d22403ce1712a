"""Gold values and predictions as what a metric needs them to be: numbers, probabilities or texts."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import Bools, Floats, Ints
from pytest_ablate.study.metrics import SUM_TOLERANCE
from pytest_ablate.verdict.labels import HOW_TO_LABEL, Labels, as_number, parsed
from pytest_ablate.verdict.trial_index import NONE, Arm, TrialIndex

_HASHED = "sha256:"
"""How the ledger starts what it keeps in place of a predicted text."""
_LONGEST_CLASS = 100


@dataclass(frozen=True)
class Probabilities:
    """For each trial, NaN where it has none."""

    of_gold: Floats
    """The probability that it gave the right class."""
    squared_error: Floats
    stated: Floats
    """The probability of yes; or with more than two classes, that of the likeliest."""
    happened: Floats
    """Whether that was the right class."""


class Predictions:
    """The trials that have a gold value and a prediction, read for one metric. Arrays are over all trials."""

    def __init__(self, metric: str, labels: Labels, trial_index: TrialIndex, arms: Sequence[Arm]) -> None:
        self.metric, self.labels, self.trial_index, self._arms = metric, labels, trial_index, arms
        self.used: Bools = np.zeros(len(labels.gold), np.bool_)
        for arm in arms:
            self.used[arm.index[arm.index >= 0]] = True
        self.used &= labels.known
        if not self.used.any():
            raise InputError(f"{metric} needs a gold value and a prediction. {HOW_TO_LABEL}")
        if any(name.startswith(_HASHED) for name in labels.names):
            raise InputError(
                f"{metric} needs the incumbent's predictions, and the ledger kept only hashes of them. "
                f"Make {metric} the metric of the study or of a gate, and re-baseline."
            )

    def numbers(self) -> tuple[Floats, Floats]:
        """A missing prediction is refused: no number is the worst, and to leave it out would reward it."""
        values = np.array([*map(as_number, self.labels.names), np.nan])
        gold, pred = (np.where(self.used, values[c], np.nan) for c in (self.labels.gold, self.labels.pred))
        self._refuse(~np.isfinite(gold), "gold", "a finite number")
        self._refuse(~np.isfinite(pred), "pred", "a finite number")
        return gold, pred

    def ranks(self, values: Floats) -> Floats:
        """Each trial's rank among its strategy's planned trials, from 0 to 1."""
        ranks = np.full(len(values), np.nan)
        for arm in self._arms:
            pool, own = np.sort(values[arm.planned[self.used[arm.planned]]]), arm.index[self.used[arm.index]]
            below = np.searchsorted(pool, values[own], "left") + np.searchsorted(pool, values[own], "right")
            ranks[own] = below / max(2 * len(pool), 1)
        return ranks

    def probabilities(self, logged: Floats | None) -> Probabilities:
        """From `logged`, or else from the predictions. To predict nothing is to be sure, and wrong."""
        labels = self.labels
        if logged is None and any(name.startswith(("[", "{")) for name in labels.names):
            return self._of_classes()
        if labels.positive is None:
            raise InputError(
                f"{self.metric} needs gold labels of yes and no, with the probability of yes as pred; "
                "or else a dict of each class's probability as pred."
            )
        happened = np.where(self.used, labels.gold == labels.positive, np.nan)
        stated = labels.numbers() if logged is None else logged
        stated = np.where(
            self.used, np.where((labels.pred == 0) & np.isnan(stated), 1 - happened, stated), np.nan
        )
        self._refuse(~((stated >= 0) & (stated <= 1)), "pred", "a probability from 0 to 1", stated)
        return Probabilities(
            np.where(happened == 1, stated, 1 - stated), np.square(stated - happened), stated, happened
        )

    def distinct(self) -> tuple[list[tuple[str, str]], Ints]:
        """Each pair of gold and pred that occurs, and each trial's place among them, or `NONE`."""
        labels, place = self.labels, np.full(len(self.used), NONE)
        keys = labels.gold[self.used] * len(labels.names) + labels.pred[self.used]
        pairs, place[self.used] = np.unique(keys, return_inverse=True)
        golds, preds = np.divmod(pairs, len(labels.names))
        return [(labels.names[g], labels.names[p]) for g, p in zip(golds, preds, strict=True)], place

    def as_given(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """For a user's function: numbers as numbers, lists of them as a table, and text as text."""
        return self._as_given("gold", self.labels.gold), self._as_given("pred", self.labels.pred)

    def _as_given(self, side: str, codes: Ints) -> NDArray[Any]:
        labels = self.labels
        occurring, place = np.unique(codes[self.used], return_inverse=True)
        names = [labels.names[code] for code in occurring]
        given = [name for name in names if name]
        values: NDArray[Any] = np.array(names, str if max(map(len, names)) <= _LONGEST_CLASS else object)
        if given and all(isinstance(parsed(name), list) for name in given):
            lists: list[Any] = [parsed(name) if name else [] for name in names]
            values = np.fromiter(lists, object, len(lists))
            with contextlib.suppress(ValueError, TypeError):
                if not any(isinstance(member, str) for own in lists for member in own):
                    values = np.array(lists, np.float64)
        elif side == "pred" and given and all(_is_distribution(parsed(name)) for name in given):
            self._refuse(codes == 0, side, "probabilities")
            values = _by_class([parsed(name) for name in names], self._as_given("gold", labels.gold))
        elif given and _are_numbers(given, labels):
            self._refuse(codes == 0, side, "a number")
            values = np.array([as_number(name) for name in names])
        if values.dtype == np.float64 and (np.abs(values) < 2**53).all() and (values % 1 == 0).all():
            values = values.astype(np.int64)
        everywhere = np.zeros(len(codes), np.intp)
        everywhere[self.used] = place
        return values[everywhere]

    def _of_classes(self) -> Probabilities:
        pairs, place = self.distinct()
        classes = _in_order({gold for gold, _ in pairs})
        tables = [parsed(pred) if pred else None for _, pred in pairs]
        are_places = all(
            gold.isdecimal() and int(gold) < len(table)
            for (gold, _), table in zip(pairs, tables, strict=True)
            if isinstance(table, list)
        )
        figures = np.full((len(pairs) + 1, 4), np.nan)
        for number, ((gold, _), table) in enumerate(zip(pairs, tables, strict=True)):
            if isinstance(table, list):
                names = [*map(str, range(len(table)))] if are_places else classes
                table = dict(zip(names, table, strict=True)) if len(names) == len(table) else {}
            if table is None:
                figures[number] = (0.0, 2.0 if len(classes) > 2 else 1.0, 1.0, 0.0)
            elif _is_distribution(table):
                figures[number] = _figures(table, gold)
        self._refuse(
            np.isnan(figures[place, 0]),
            "pred",
            "probabilities that add up to 1: a dict by class, or a list in the sorted order of all classes",
        )
        return Probabilities(*figures[place].T)

    def _refuse(self, is_bad: Bools, side: str, wanted: str, values: Floats | None = None) -> None:
        if not len(bad := np.flatnonzero(is_bad & self.used)):
            return
        trial_index = self.trial_index
        trial = int(bad[trial_index.case[bad].argmin()])
        name = self.labels.names[(self.labels.gold if side == "gold" else self.labels.pred)[trial]]
        found = f"{name!r:.80}" if name else "nothing"
        if values is not None and math.isfinite(values[trial]):
            found = f"{values[trial]:g}"
        raise InputError(
            f"{self.metric} needs {side} to be {wanted}, and "
            f"{trial_index.run.trials['strategy'][trial].as_py()} has {found} for the case "
            f"{trial_index.case_id(trial_index.case[trial])}. Mend that, or take the case out."
        )


def _are_numbers(names: Sequence[str], labels: Labels) -> bool:
    """The probabilities of classes that are text are numbers too."""
    if labels.are_numbers and not labels.are_lists:
        return not any(math.isnan(as_number(name)) for name in names)
    is_numeric = all(isinstance(parsed(name), int | float) for name in names)
    return is_numeric and (labels.are_lists or any("." in name for name in names))


def _in_order(names: Iterable[str]) -> list[str]:
    """As scikit-learn sorts classes: numbers by their value, and any others as text."""
    ordered = sorted(names)
    are_numbers = all(isinstance(parsed(name), int | float) for name in ordered)
    return sorted(ordered, key=as_number) if are_numbers else ordered


def _by_class(tables: Sequence[dict[str, float]], gold: NDArray[Any]) -> Floats:
    """A column for each class, in the order in which these gold values sort."""
    names = sorted({name for table in tables for name in table})
    names = sorted(names, key=as_number) if gold.dtype.kind in "if" else names
    return np.array([[table.get(name, 0.0) for name in names] for table in tables])


def _is_distribution(table: Any) -> bool:
    if not isinstance(table, dict) or not all(
        type(p) in (int, float) and 0 <= p <= 1 for p in table.values()
    ):
        return False
    return bool(abs(sum(table.values()) - 1) <= SUM_TOLERANCE)


def _figures(table: dict[str, float], gold: str) -> tuple[float, float, float, float]:
    """The fields of `Probabilities`. Two classes give what the probability of one alone would."""
    if gold not in table:  # JSON spells a key of True as "true", and 1.0 may stand for 1
        gold = next((name for name in table if as_number(name) == as_number(gold)), gold)
    of_gold = table.get(gold, 0.0)
    squares = sum(p * p for p in table.values()) - 2 * of_gold + 1
    if len(table) == 2 and gold in table:
        named = _in_order(table)[-1]
        return of_gold, squares / 2, table[named], float(named == gold)
    named = max(table, key=table.__getitem__)
    return of_gold, squares, table[named], float(named == gold)
