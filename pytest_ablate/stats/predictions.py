"""Metrics of predicted numbers, probabilities and texts, as functions of group weights."""

from __future__ import annotations

import numpy as np

from pytest_ablate.stats.metrics import Rows, mean
from pytest_ablate.stats.resample import Floats, Ints, Statistic, divide

CALIBRATION_BINS = 10
_CELLS_AT_ONCE = 2**20
_NO_VARIANCE = 1e-12
"""Of the whole sample's. Rounding leaves about this much where all values are equal."""


def root_mean_square(rows: Rows, errors: Floats) -> Statistic:
    squares = mean(rows, np.square(errors))
    return lambda weights: np.sqrt(squares(weights))


def r2(rows: Rows, gold: Floats, pred: Floats) -> Statistic:
    """It has no value where every gold value is the same."""
    centred = gold - gold.mean()
    error, first, second = (mean(rows, v) for v in (np.square(gold - pred), centred, np.square(centred)))
    least = _NO_VARIANCE * float(np.square(centred).mean())

    def statistic(weights: Floats) -> Floats:
        variance = second(weights) - np.square(first(weights))
        return 1 - divide(error(weights), np.where(variance > least, variance, 0.0))

    return statistic


def matthews(rows: Rows, gold: Ints, pred: Ints) -> Statistic:
    """The Matthews correlation coefficient, for any number of classes. 0/0 counts as 0."""
    classes, codes = np.unique(np.concatenate([gold, pred]), return_inverse=True)
    golds, preds = (rows.table(side, len(classes)) for side in np.split(codes, 2))
    hits = rows.sums(gold == pred)

    def statistic(weights: Floats) -> Floats:
        real, said = weights @ golds, weights @ preds
        size = real.sum(axis=1)
        covariance = (weights @ hits) * size - (real * said).sum(axis=1)
        variances = [np.square(side.sum(axis=1)) - np.square(side).sum(axis=1) for side in (real, said)]
        return np.where(size > 0, divide(covariance, np.sqrt(variances[0] * variances[1]), 0.0), np.nan)

    return statistic


def spearman(rows: Rows, gold: Floats, pred: Floats) -> Statistic:
    """Rank correlation, with the rows ranked anew in each draw. Constant predictions count as 0."""
    sides = [np.unique(values, return_inverse=True)[1] for values in (gold, pred)]
    orders = [np.argsort(codes, kind="stable") for codes in sides]
    starts = [np.cumsum(np.bincount(codes)) - np.bincount(codes) for codes in sides]

    def of_some(weights: Floats) -> Floats:
        weight = weights[:, rows.group] * rows.weight
        ranks = []
        for codes, order, start in zip(sides, orders, starts, strict=True):
            tied = np.add.reduceat(weight[:, order], start, axis=1)
            below = tied.cumsum(axis=1)
            ranks.append((below - tied / 2 - below[:, -1:] / 2)[:, codes])
        golds, preds = ranks
        covariance, of_gold, of_pred = (
            np.einsum("ij,ij,ij->i", weight, one, other)
            for one, other in ((golds, preds), (golds, golds), (preds, preds))
        )
        return np.where(of_gold > 0, divide(covariance, np.sqrt(of_gold * of_pred), 0.0), np.nan).round(12)

    step = max(1, _CELLS_AT_ONCE // len(gold))
    return lambda weights: np.concatenate(
        [of_some(weights[start : start + step]) for start in range(0, len(weights), step)]
    )


def calibration_error(rows: Rows, probability: Floats, happened: Floats) -> Statistic:
    """The mean gap between probability and frequency, over equally wide bins of the probability."""
    edges = np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1]
    gaps = rows.table(np.searchsorted(edges, probability), CALIBRATION_BINS, happened - probability)
    sizes = rows.sums()
    return lambda weights: divide(np.abs(weights @ gaps).sum(axis=1), weights @ sizes)


def bleu(counts: Floats) -> Floats:
    """BLEU with exponential smoothing, for each row of counts.

    A row holds the output's length, the reference's, the matches of 1 to 4 words, and the totals of those.
    """
    length, reference, matches, totals = counts[:, 0], counts[:, 1], counts[:, 2:6], counts[:, 6:]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=1))
    precision = divide(smoothed, totals, 0.0).prod(axis=1) ** 0.25
    brevity = np.exp(np.minimum(1 - divide(reference, length, np.inf), 0.0))
    # Powers differ in their last bit from one CPU to the next.
    return np.where(matches.any(axis=1), 100 * brevity * precision, 0.0).round(11)


def chrf(counts: Floats) -> Floats:
    """chrF with β = 2. A row holds, for each length of n-gram: the output's, the reference's, and matches."""
    said, real, matches = counts[:, 0::3], counts[:, 1::3], counts[:, 2::3]
    occurs = (said > 0) & (real > 0)
    precision, recall = (
        divide((divide(matches, side, 0.0) * occurs).sum(axis=1), occurs.sum(axis=1), 0.0)
        for side in (said, real)
    )
    return 100 * divide(5 * precision * recall, 4 * precision + recall, 0.0)
