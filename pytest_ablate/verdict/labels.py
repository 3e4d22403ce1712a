"""Gold labels and predictions, as numbers that mean the same for every strategy."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from pytest_ablate import arrow_io
from pytest_ablate.stats.resample import Bools, Floats, Ints
from pytest_ablate.text import YES_OR_NO_LABELS
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.trial_index import NONE

HOW_TO_LABEL = "Return ablate.Result(score, gold=…, pred=…), or give the table the columns gold and pred."


@dataclass(frozen=True)
class Labels:
    """Arrays over trials, with `NONE` where there is no label."""

    names: list[str]
    gold: Ints
    pred: Ints
    case_gold: Ints
    """Over cases."""
    positive: int | None
    """Where the gold labels are yes and no, in any usual spelling: the one for yes."""
    are_numbers: bool = False
    are_lists: bool = False

    @property
    def known(self) -> Bools:
        known: Bools = (self.gold != NONE) & (self.pred != NONE)
        return known

    def numbers(self) -> Floats:
        """The predictions, where they are numbers, or probabilities of yes and of no."""
        return np.array([*map(_chance_of_yes, self.names), np.nan])[self.pred]

    @cached_property
    def are_classes(self) -> bool:
        """False where most predictions are probabilities, or fractions that no gold label is."""
        said = self.pred[self.known]
        strays = np.setdiff1d(said, self.gold).tolist()
        others = [
            code for code in strays if self.names[code][:1] == "{" or as_number(self.names[code]) % 1 > 0
        ]
        return bool(2 * np.isin(said, others).sum() <= len(said))

    @cached_property
    def as_given(self) -> NDArray[Any]:
        """Each name as a user's metric gets it: a number, the set of a list's members, or text."""
        values: list[Any] = list(self.names)
        if self.are_lists:
            values = [_members(name) for name in self.names]
        elif self.are_numbers:
            values = [
                name if name and math.isnan(as_number(name)) else as_number(name) for name in self.names
            ]
        return np.array(values, np.float64 if all(type(value) is float for value in values) else object)


def read_labels(completeness: Completeness) -> Labels:
    trial_index = completeness.trial_index
    used = np.zeros(len(trial_index.case), np.bool_)
    for arm in completeness.arms.values():
        used[arm.index[arm.index >= 0]] = True
    (gold, golds), (pred, preds) = (_column(trial_index.run.trials[name], used) for name in ("gold", "pred"))
    real = [name for name in golds if name is not None]
    codes, types = _column(trial_index.run.trials["label_type"], used)
    if (codes == NONE).all():  # a table does not say what its cells were
        types = [_type_of(real)]
    positive = None
    if real and all(name.casefold() in YES_OR_NO_LABELS for name in real):
        # A gold of 1 and a prediction of True agree.
        spelling = {True: "1", False: "0"} | {
            YES_OR_NO_LABELS[name.casefold()]: name for name in sorted(real)
        }
        golds, preds = (
            [
                name
                and (
                    spelling[YES_OR_NO_LABELS[name.casefold()]]
                    if name.casefold() in YES_OR_NO_LABELS
                    else name
                )
                for name in side
            ]
            for side in (golds, preds)
        )
        positive = spelling[True]
    elif "number" in types:
        # A gold of 3 and a prediction of 3.0 agree.
        golds, preds = ([name and name.removesuffix(".0") for name in side] for side in (golds, preds))
    names = sorted({"", positive or "", *(name for name in (*golds, *preds) if name)})
    gold, pred = (
        np.append(arrow_io.recode(*side, names), [NONE, NONE]) for side in ((gold, golds), (pred, preds))
    )

    case_gold = np.full(len(trial_index), NONE)
    np.maximum.at(case_gold, trial_index.case[used], gold[:-2][used])
    # To predict nothing, or to fail, is a wrong answer. It must not take the case out of the metric.
    for arm in completeness.arms.values():
        trials = arm.index[arm.index >= 0]
        gold[trials] = np.where(gold[trials] == NONE, case_gold[trial_index.case[trials]], gold[trials])
        if (pred[trials] != NONE).any():
            pred[trials] = np.maximum(pred[trials], 0)
    yes = None if positive is None else names.index(positive)
    return Labels(names, gold, pred, case_gold, yes, "number" in types, "list" in types)


def _type_of(golds: list[str]) -> str:
    """What these labels are written as in JSON, in which `007` is no number."""
    kinds = {type(parsed(name)) for name in golds}
    return "list" if list in kinds else "number" if kinds and kinds <= {int, float, bool} else "text"


def parsed(name: str) -> Any:
    try:
        return orjson.loads(name.lower() if name in ("True", "False") else name)
    except orjson.JSONDecodeError:
        return name


def _members(name: str) -> frozenset[Any]:
    value = parsed(name) if name else []
    members = value if isinstance(value, list) else [value]
    return frozenset(orjson.dumps(m).decode() if isinstance(m, list | dict) else m for m in members)


def _column(column: pa.ChunkedArray, used: Bools) -> tuple[Ints, list[str | None]]:
    """The codes of the trials in use, and their texts, with None for one that only other trials have."""
    codes, values = arrow_io.coded(column)
    codes = np.where(used, codes, NONE)
    occurs = np.bincount(codes + 1, minlength=len(values) + 1)[1:] > 0
    return codes, [name if own else None for name, own in zip(values.to_pylist(), occurs, strict=True)]


def _chance_of_yes(name: str) -> float:
    table = parsed(name) if name.startswith("{") else None
    if not isinstance(table, dict):
        return as_number(name)
    chances = (chance for key, chance in table.items() if YES_OR_NO_LABELS.get(key.casefold()))
    return as_number(str(next(chances, "")))


def as_number(text: str) -> float:
    try:
        return float(YES_OR_NO_LABELS.get(text.casefold(), text))
    except ValueError:
        return np.nan
