"""Metrics as functions of group weights: each reduces its rows once, then serves any number of draws."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pytest_ablate.stats.resample import EPSILON, Bools, Floats, Ints, Statistic, divide, on_grid, row_means


@dataclass(frozen=True)
class Rows:
    """The group and the weight of each row that a metric is taken over."""

    group: Ints
    weight: Floats
    groups: int

    def sums(self, values: Floats | Bools | float = 1.0) -> Floats:
        """A total for each group."""
        return on_grid(np.bincount(self.group, self.weight * values, self.groups).astype(np.float64))

    def table(self, column: Ints, columns: int, values: Floats | Bools | float = 1.0) -> Floats:
        """Groups × columns, with each row's weight in its own column."""
        cells = np.bincount(self.group * columns + column, self.weight * values, self.groups * columns)
        return on_grid(cells.reshape(self.groups, columns).astype(np.float64))


def mean(rows: Rows, values: Floats) -> Statistic:
    totals, sizes = rows.sums(values), rows.sums()
    return lambda weights: divide(weights @ totals, weights @ sizes)


def ratio(top: Statistic, bottom: Statistic) -> Statistic:
    """Nothing for nothing is 0, as for a strategy that makes no calls and gives no information."""

    def statistic(weights: Floats) -> Floats:
        above, below = top(weights), bottom(weights)
        return np.where(above == 0, 0.0, divide(above, below))

    return statistic


def median_ratio(top: Statistic, below: Floats) -> float:
    """The ratio with a median below the line, which one slow case cannot double."""
    return float(ratio(top, lambda _: np.median(below, keepdims=True))(np.ones((1, 1)))[0])


def classification(rows: Rows, name: str, gold: Ints, pred: Ints, labels: Bools) -> Statistic:
    """Precision, recall or F1, averaged over those of the marked `labels` that occur. 0/0 counts as 0."""
    count = len(labels)
    tables = [rows.table(gold, count, gold == pred), rows.table(gold, count), rows.table(pred, count)]
    columns = np.hstack([table[:, labels] for table in tables])
    sizes = rows.sums()

    def statistic(weights: Floats) -> Floats:
        hits, real, said = np.split(weights @ columns, 3, axis=1)
        tries = {"precision": said, "recall": real, "f1": (real + said) / 2}[name]
        average = divide(divide(hits, tries, 0.0).sum(axis=1), (real + said > 0).sum(axis=1), 0.0)
        return np.where(weights @ sizes > 0, average, np.nan)

    return statistic


def mutual_information(rows: Rows, gold: Ints, pred: Ints) -> Statistic:
    """In nats, from plug-in frequencies."""
    joint, golds, preds = (
        rows.table(codes, len(labels))
        for labels, codes in (
            np.unique(values, return_inverse=True) for values in (gold * (pred.max() + 1) + pred, gold, pred)
        )
    )

    def statistic(weights: Floats) -> Floats:
        nats = _entropy(weights @ golds) + _entropy(weights @ preds) - _entropy(weights @ joint)
        # Logarithms differ in their last bit from one CPU to the next, and no information must be exactly 0.
        return np.maximum(nats.round(12), 0.0)

    return statistic


def _entropy(counts: Floats) -> Floats:
    total = counts.sum(axis=1)
    logs = np.log(np.maximum(counts, 1e-300))
    entropy: Floats = np.log(total) - np.einsum("ij,ij->i", counts, logs) / total
    return entropy


def shuffled_information(cases: Ints, gold: Ints, pred: Ints) -> float:
    """The mutual information that chance alone gives: its mean with gold shuffled over the cases."""
    _, first, case = np.unique(cases, return_index=True, return_inverse=True)
    shuffles = int(np.clip(200_000 // len(pred), 1, 200))
    order = np.argsort(np.random.PCG64(0).random_raw((shuffles, len(first))), axis=1, kind="stable")
    # Each shuffle is one group, so a row of the identity picks it out.
    rows = Rows(np.repeat(np.arange(shuffles), len(pred)), np.ones(shuffles * len(pred)), shuffles)
    golds = gold[first][order][:, case].ravel()
    return float(mutual_information(rows, golds, np.tile(pred, shuffles))(np.eye(shuffles)).mean())


def auc(rows: Rows, positive: Bools, values: Floats) -> Statistic:
    """The chance that a positive outranks a negative, a tie counting half.

    It is a quadratic form in the weights, so a draw costs groups², however many rows there are.
    """
    order = np.argsort(values, kind="stable")
    up, down = order[positive[order]], order[~positive[order]]
    up_group, up_weight, up_values = rows.group[up], rows.weight[up], values[up]
    by_group = down[np.argsort(rows.group[down], kind="stable")]
    # The positives from `tied` on match a negative or outrank it, and those from `above` on outrank it.
    tied, above = (np.searchsorted(up_values, values[by_group], side) for side in ("left", "right"))
    edges = np.searchsorted(rows.group[by_group], np.arange(rows.groups + 1))
    wins = np.zeros((rows.groups, rows.groups))
    for group in np.flatnonzero(np.diff(edges)):
        part = slice(edges[group], edges[group + 1])
        steps = np.concatenate([tied[part], above[part]])
        ranked = np.argsort(steps, kind="stable")
        heights = np.concatenate([[0.0], np.tile(rows.weight[by_group[part]], 2)[ranked].cumsum() / 2])
        beaten = np.repeat(heights, np.diff(steps[ranked], prepend=0, append=len(up)))
        wins[group] = np.bincount(up_group, beaten * up_weight, rows.groups)
    wins = on_grid(wins.ravel()).reshape(wins.shape)
    positives, negatives = rows.sums(positive), rows.sums(~positive)
    return lambda weights: divide(
        np.einsum("ij,ij->i", weights @ wins, weights), (weights @ positives) * (weights @ negatives)
    )


def placements(positive: Bools, values: Floats, pool_positive: Bools, pool: Floats) -> Floats:
    """Each row's own share of the AUC: how much of the pool's other class it is ranked correctly against."""
    result = np.empty(len(values))
    for side, rivals, sign in ((positive, ~pool_positive, 1.0), (~positive, pool_positive, -1.0)):
        others, own = np.sort(sign * pool[rivals]), sign * values[side]
        beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        result[side] = beaten / max(2 * len(others), 1)
    return result


def quantile(rows: Rows, values: Floats, level: float) -> Statistic:
    """numpy's default quantile, with weights as frequencies.

    A draw finds the block of sorted rows that holds the quantile, and then looks into that block alone.
    """
    width = math.isqrt(len(values)) + 1
    order = np.argsort(values, kind="stable")
    ranked = Rows(rows.group[order], rows.weight[order] / rows.weight.mean(), rows.groups)
    blocks = -(-len(values) // width)
    table = ranked.table(np.arange(len(values)) // width, blocks)
    group, weight, value = (
        np.pad(column, (0, blocks * width - len(values))).reshape(blocks, width)
        for column in (ranked.group, ranked.weight, values[order])
    )

    def statistic(weights: Floats) -> Floats:
        inside = weights @ table
        reached, draw = inside.cumsum(axis=1), np.arange(len(weights))
        last = np.maximum(reached[:, -1] - 1, 0)

        def at(position: Floats) -> Floats:
            position = position + 1e-6  # clear of the rounding in sums of weights
            block = (reached > position[:, None]).argmax(axis=1)
            within = (weights[draw[:, None], group[block]] * weight[block]).cumsum(axis=1)
            within += (reached - inside)[draw, block][:, None]
            found: Floats = value[block, (within > position[:, None]).argmax(axis=1)]
            return found

        below = np.floor(level * last + EPSILON)
        low, high = at(below), at(np.minimum(below + 1, last))
        return np.where(reached[:, -1] > 0, low + (high - low) * (level * last - below), np.nan)

    return statistic


def pass_at(k: int, tries: Floats, passes: Floats) -> Floats:
    """The unbiased estimate for each case: 1 − C(tries − passes, k) / C(tries, k). NaN under k tries."""
    steps = np.arange(k)
    misses = divide(np.maximum((tries - passes)[:, None] - steps, 0), tries[:, None] - steps)
    return np.where(tries >= k, 1 - misses.prod(axis=1), np.nan)


def pass_at_by_seed(k: int, scores: Floats) -> Floats:
    """Each trial's jackknife pseudo-value, in a table of cases × seeds. A row's mean is the case's pass@K."""
    if k == 1:
        return scores
    tries, passes = (~np.isnan(scores)).sum(axis=1).astype(np.float64), np.nansum(scores, axis=1)

    def without_one(passed: int) -> Floats:
        # With only K tries, leaving one out leaves K − 1.
        left = np.maximum(passes - passed, 0)
        return np.where(tries > k, pass_at(k, tries - 1, left), left > 0)

    rest = np.where(scores > 0, without_one(1)[:, None], without_one(0)[:, None])
    spread = np.where(np.isnan(scores), np.nan, -(tries[:, None] - 1) * rest)
    pseudo: Floats = spread + (pass_at(k, tries, passes) - row_means(spread))[:, None]
    return pseudo
