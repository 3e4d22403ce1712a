"""Gold labels and predictions, as numbers that mean the same for every strategy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pytest_ablate.stats.resample import Bools, Floats, Ints
from pytest_ablate.verdict import arrays
from pytest_ablate.verdict.census import Census
from pytest_ablate.verdict.grid import NONE

_TRUTHS = {
    **dict.fromkeys(["1", "1.0", "true", "yes", "positive"], True),
    **dict.fromkeys(["0", "0.0", "false", "no", "negative"], False),
}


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

    @property
    def known(self) -> Bools:
        known: Bools = (self.gold != NONE) & (self.pred != NONE)
        return known

    def numbers(self) -> Floats:
        """The predictions, where they are numbers."""
        return np.array([*map(_number, self.names), np.nan])[self.pred]


def read_labels(census: Census) -> Labels:
    grid = census.grid
    used = np.zeros(len(grid.case), np.bool_)
    for arm in census.arms.values():
        used[arm.index[arm.index >= 0]] = True
    (gold, golds), (pred, preds) = (_column(grid.run.trials[name], used) for name in ("gold", "pred"))
    real = [name for name in golds if name is not None]
    positive = None
    if real and all(name.casefold() in _TRUTHS for name in real):
        # A gold of 1 and a prediction of True agree.
        spelling = {True: "1", False: "0"} | {_TRUTHS[name.casefold()]: name for name in sorted(real)}
        golds, preds = (
            [
                name and (spelling[_TRUTHS[name.casefold()]] if name.casefold() in _TRUTHS else name)
                for name in side
            ]
            for side in (golds, preds)
        )
        positive = spelling[True]
    names = sorted({"", positive or "", *(name for name in (*golds, *preds) if name)})
    gold, pred = (
        np.append(arrays.recode(*side, names), [NONE, NONE]) for side in ((gold, golds), (pred, preds))
    )

    case_gold = np.full(len(grid), NONE)
    np.maximum.at(case_gold, grid.case[used], gold[:-2][used])
    # To predict nothing, or to fail, is a wrong answer. It must not take the case out of the metric.
    for arm in census.arms.values():
        trials = arm.index[arm.index >= 0]
        gold[trials] = np.where(gold[trials] == NONE, case_gold[grid.case[trials]], gold[trials])
        if (pred[trials] != NONE).any():
            pred[trials] = np.maximum(pred[trials], 0)
    return Labels(names, gold, pred, case_gold, None if positive is None else names.index(positive))


def _column(column: pa.ChunkedArray, used: Bools) -> tuple[Ints, list[str | None]]:
    """The codes of the trials in use, and their texts, with None for one that only other trials have."""
    codes, values = arrays.coded(column)
    codes = np.where(used, codes, NONE)
    occurs = np.bincount(codes + 1, minlength=len(values) + 1)[1:] > 0
    return codes, [name if own else None for name, own in zip(values.to_pylist(), occurs, strict=True)]


def _number(text: str) -> float:
    try:
        return float(_TRUTHS.get(text.casefold(), text))
    except ValueError:
        return np.nan
