"""Uncertainty of a delta: the bootstrap over groups of cases, and the noise of whole seeds."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# The double-or-nothing bootstrap over groups, which inverts the group sign-flip test.
# Every set of draws starts with the empty one. It stands for the observed signs, so one formula serves both
# random draws and a full enumeration. A statistic is NaN on a draw where it is undefined, and such a draw
# counts against either end of the interval.

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Method = Literal["double-or-nothing", "percentile"]
Statistic = Callable[[Floats], Floats]
"""From group weights, a row for each draw, to the value on each draw."""

ALPHA = 0.025
LOSS_ALPHA = 0.01
"""The level of `no_regression`'s test of an overall loss. Its capabilities have the other 0.04."""
EPSILON = 1e-9
RESAMPLES = 9_999
FEWER_RESAMPLES = 999
"""For a statistic that is slow. They are the first of the usual draws."""
FEWEST_GROUPS = 6
"""With fewer that differ, even unanimous groups have a chance above `ALPHA`."""
_ENUMERATED = 13
_BLOCK = 2**18
_ROWS = 1024
_SEED = 20_260_101
_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float64)


def bundles(groups: int, limit: int) -> Ints:
    """Deal groups at random into at most `limit` bundles, which are then resampled whole.

    Flipping bundles is still an exact test, and it caps the work. It varies the interval's width by about
    1/√(2·limit): as much as the choice of 9,999 draws does.
    """
    if groups <= limit:
        return np.arange(groups)
    return np.argsort(np.random.PCG64(_SEED).random_raw(groups), kind="stable") % limit


def on_grid(values: Floats) -> Floats:
    """Round each column, in its last few bits, so that every sum of its entries is exact.

    Matrix products then give the same bytes whatever the CPU, the BLAS and its number of threads.
    """
    step = np.ldexp(1.0, np.frexp(np.abs(values).sum(axis=0) + 1e-280)[1] - 48)
    rounded: Floats = np.rint(values / step) * step
    return rounded


def resample(
    statistic: Statistic, groups: int, method: Method = "double-or-nothing", *, fewer: bool = False
) -> Floats:
    """The statistic on each draw. The draws depend on the number of groups alone."""
    is_enumerated = method == "double-or-nothing" and groups <= _ENUMERATED
    left = 1 + (FEWER_RESAMPLES if fewer and not is_enumerated else RESAMPLES)
    values = []
    with np.errstate(all="ignore"):
        for weights in _flips(groups) if method == "double-or-nothing" else _counts(groups):
            values.append(statistic(weights[:left]))
            if (left := left - len(weights)) <= 0:
                break
    return np.concatenate(values)


def weighted_sums(columns: Sequence[Floats], method: Method = "double-or-nothing") -> list[Floats]:
    """Σ w·column on each draw, for all columns in one pass, and equal ones once."""
    distinct = {column.tobytes(): column for column in columns}
    exact = on_grid(np.stack(list(distinct.values()), axis=1))
    if method == "double-or-nothing" and len(exact) > _ENUMERATED:
        totals = _by_bytes(exact)
    else:
        totals = resample(lambda weights: weights @ exact, len(exact), method)
    by_content = dict(zip(distinct, np.ascontiguousarray(totals.T), strict=True))
    return [by_content[column.tobytes()] for column in columns]


def _by_bytes(columns: Floats) -> Floats:
    """The same as the matrix product, and quicker: each random byte looks up the sum of its eight groups."""
    groups, width = columns.shape
    eights = np.zeros((-(-groups // 64) * 64, max(width, 4)))  # numpy copies rows of four fastest
    eights[:groups, :width] = columns
    words = np.ascontiguousarray(_bits(groups).view(np.uint64).T).view(np.uint8).reshape(-1, RESAMPLES + 1, 8)
    totals, part = np.zeros((2, RESAMPLES + 1, eights.shape[1]))
    for byte in range(-(-groups // 8)):
        sums = _BYTES @ eights[8 * byte : 8 * byte + 8]
        totals += sums.take(words[byte // 8, :, byte % 8], axis=0, out=part, mode="clip")
    return np.asarray(totals[:, :width])


def _flips(groups: int) -> Iterator[Floats]:
    if groups <= 256:
        flips = _few_flips(groups)
        yield from (flips[start : start + _ROWS] for start in range(0, len(flips), _ROWS))
        return
    bits, rows = _bits(groups), max(16, _BLOCK // groups)
    for start in range(0, len(bits), rows):
        yield np.unpackbits(bits[start : start + rows], axis=1, count=groups).astype(np.float64)


@functools.lru_cache(maxsize=1)
def _few_flips(groups: int) -> Floats:
    """Kept, because a small study asks for the same weights for each metric and each round."""
    if groups <= _ENUMERATED:
        return (np.arange(2**groups)[:, None] >> np.arange(groups) & 1).astype(np.float64)
    return np.unpackbits(_bits(groups), axis=1, count=groups).astype(np.float64)


def _bits(groups: int) -> NDArray[np.uint8]:
    # numpy promises that a bit generator's raw stream never changes; its distributions may.
    words = np.random.PCG64(_SEED).random_raw((RESAMPLES + 1, -(-groups // 64)))
    words[0] = 0
    return words.astype("<u8", copy=False).view(np.uint8)


def _counts(groups: int) -> Iterator[Floats]:
    """How often the ordinary bootstrap picks each group."""
    yield np.zeros((1, groups))
    source, rows = np.random.PCG64(_SEED), min(_ROWS, max(16, _BLOCK // groups))
    for start in range(0, RESAMPLES, rows):
        size = min(rows, RESAMPLES - start)
        picks = ((source.random_raw((size, groups)) >> 32) * np.uint64(groups) >> 32).astype(np.intp)
        picks += np.arange(size)[:, None] * groups
        yield np.bincount(picks.ravel(), minlength=size * groups).reshape(size, groups).astype(np.float64)


def divide(top: Floats, bottom: Floats | Ints, otherwise: float = math.nan) -> Floats:
    result = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise)
    np.divide(top, bottom, out=result, where=bottom != 0)
    return result


def lower_end(draws: Floats, alpha: float = ALPHA) -> float:
    rank = int(alpha * len(draws) + EPSILON)
    return float(np.partition(np.where(np.isnan(draws), -np.inf, draws), rank)[rank])


def ends(draws: Floats, alpha: float = ALPHA) -> tuple[float, float]:
    """The interval that leaves out `alpha` on each side."""
    return lower_end(draws, alpha), -lower_end(-draws, alpha)


def p_value(draws: Floats) -> float:
    """One-sided, for a value above zero."""
    return np.count_nonzero(~(draws > EPSILON)) / len(draws)


def pseudo_sums(statistic: Statistic, sizes: Floats) -> Floats:
    """Jackknife pseudo-values, times the groups' sizes. For a mean these are just the groups' sums."""
    with np.errstate(all="ignore"):
        values = statistic(np.vstack([np.ones(len(sizes)), 1 - np.eye(len(sizes))]))
    sums: Floats = sizes * values[0] + (sizes.sum() - sizes) * (values[0] - values[1:])
    return sums


def padded(draws: Floats, mass: Floats, size: float, loss: float) -> Floats:
    """The draws as they would be with two more groups of this size, each with this total loss.

    Groups that all agree say little about a rare loss. One extra group leaves the bound at 2/n where the
    exact binomial one is 3.7/n; two put it at about 4.1/n.
    """
    extra, mass = np.array([[0.0], [1.0], [1.0], [2.0]]), mass[: len(draws)]
    return divide(draws * mass - extra * loss, mass + extra * size).ravel()


def row_means(table: Floats) -> Floats:
    """Over the entries that are not NaN."""
    if table.shape[1] == 1:
        return table[:, 0]
    known = ~np.isnan(table)
    return divide(np.where(known, table, 0.0).sum(axis=1), known.sum(axis=1))


def z_score(sums: Floats) -> float:
    """The sign-flip test's statistic on the groups' gains: ΣS / √ΣS²."""
    spread = math.sqrt(np.square(sums).sum())
    return float(sums.sum()) / spread if spread > EPSILON else 0.0


def effective_groups(sizes: Floats) -> float:
    return float(sizes.sum() ** 2 / np.square(sizes).sum()) if sizes.any() else 0.0


# Noise that shifts a whole run at once, which resampling cases cannot see.

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class SeedEffect:
    """The standard error that seeds add to a delta."""

    error: float
    freedom: float

    def half(self, alpha: float) -> float:
        """The half-width that goes with it."""
        if self.error < EPSILON:
            return 0.0
        from scipy.special import stdtrit

        return -float(stdtrit(self.freedom, alpha)) * self.error


def filled(table: Floats) -> Floats:
    """Cases × seeds without the seeds that most cases lack, and with the case's mean in any other gap."""
    gaps = np.isnan(table)
    if not gaps.any():
        return table
    return np.where(gaps, np.nan_to_num(row_means(table))[:, None], table)[:, gaps.mean(axis=0) <= 0.5]


def shifts_runs(table: Floats) -> bool:
    """Whether a two-way ANOVA on cases × seeds finds an effect of the seed."""
    cases, seeds = table.shape
    if seeds < 2 or cases < 2:
        return False
    centred = table - table.mean(axis=1, keepdims=True)
    effects = centred.mean(axis=0)
    if np.abs(effects).max() < EPSILON:
        return False
    between = cases * np.square(effects).sum() / (seeds - 1)
    residual = np.square(centred - effects).sum() / ((cases - 1) * (seeds - 1))
    # No critical value of F is below this one, and most runs are spared scipy's import.
    if between < residual * (1 + 1.645 * math.sqrt(2 / (seeds - 1))):
        return False
    from scipy.special import fdtri

    return bool(between > residual * fdtri(seeds - 1, (cases - 1) * (seeds - 1), 1 - SIGNIFICANT))


def case_noise(totals: Floats) -> float:
    """The part of a mean's variance over seeds that is the cases' own noise, and no shift of whole runs.

    `totals` is groups × seeds: each group's part of the mean on that seed, less its part of the seed's shift.
    """
    groups, seeds = totals.shape
    if groups < 2 or seeds < 2:
        return 0.0
    return float(totals.var(axis=1, ddof=1).sum() / seeds)


def shift(arms: Sequence[Floats]) -> SeedEffect | None:
    """From the value on each seed: of the delta where seeds are paired, or else of each arm (Welch).

    An arm with one seed is taken to vary as the other does.
    """
    repeated = [arm for arm in arms if len(arm) > 1]
    if not repeated or not all(len(arm) and np.isfinite(arm).all() for arm in arms):
        return None
    lenders = [arm if len(arm) > 1 else repeated[0] for arm in arms]
    parts = np.array([lender.var(ddof=1) / len(arm) for arm, lender in zip(arms, lenders, strict=True)])
    freedom = np.array([len(lender) - 1.0 for lender in lenders])
    if len(repeated) == 1 or not parts.any():
        return SeedEffect(math.sqrt(parts.sum()), float(freedom[0]))
    return SeedEffect(math.sqrt(parts.sum()), float(parts.sum() ** 2 / (parts**2 / freedom).sum()))
