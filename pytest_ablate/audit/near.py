"""Texts that share most of their word pairs, in time that grows with the number of words.

A text is compared only with those that share one of its rarest word pairs, and among them only with its
neighbours in MinHash order. Each such pair is then measured exactly, by a sparse product.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pytest_ablate.audit.templates import Links
from pytest_ablate.audit.tokens import Tokens, scramble

SIMILAR = 0.7
"""The share of two texts' word pairs that both hold."""
DISTINCTIVE = 0.5
"""The same share with each pair weighed by its rarity, so that a common instruction makes no texts alike."""
SMALL_EDIT = 8
"""The word pairs that two changed words leave unshared. So small an edit makes no new case of a long text."""
CONTAINED = 0.9
"""A long text stands inside another that holds this share of its word pairs."""
LONG = 10

_RAREST = 8
_ORDERS = 3
_BATCH = 1 << 22


class Shingles:
    """A matrix of texts by word pairs."""

    def __init__(self, tokens: Tokens) -> None:
        is_word = tokens.is_word[tokens.ids]
        ids, owners = tokens.ids[is_word], tokens.owners()[is_word]
        inside = owners[1:] == owners[:-1]
        texts = np.arange(len(tokens.sizes))
        edges = np.searchsorted(owners, texts), np.searchsorted(owners, texts, side="right") - 1
        self.ends = np.append(ids, np.int64(0))[np.stack(edges, axis=1)]
        pairs, count = _numbered((ids[1:].astype(np.int64) << 32 | ids[:-1])[inside])
        starts = np.searchsorted(owners[1:][inside], np.arange(len(tokens.sizes) + 1))
        self.matrix = csr_array(
            (np.ones(len(pairs), bool), pairs, starts.astype(np.int32)),
            shape=(len(tokens.sizes), count),
        )
        self.matrix.sum_duplicates()
        self.sizes = np.diff(self.matrix.indptr)
        self.counts = np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])
        everywhere = self.counts > max(4, int(np.count_nonzero(self.sizes)) // 2)
        self.weights = np.where(everywhere, 1e-9, 1 / np.maximum(self.counts - 1, 1))
        self.masses = self.matrix @ self.weights

    def alike(self) -> Links:
        """Pairs of near-duplicates."""
        entries = self._rarest(len(self.sizes), self.counts - 1)
        one, other = self._neighbours(entries, entries)
        return self._confirmed(*self._distinct(np.minimum(one, other), np.maximum(one, other)), inside=False)

    def seen_later(self, count: int) -> Links:
        """Each of the first `count` texts with those after them that nearly match it, or that hold it."""
        later = self.matrix[count:].tocoo()
        queries = self._rarest(count, np.bincount(later.col, minlength=len(self.counts)))
        wanted = np.isin(later.col, queries[1], kind="table")
        pairs = self._neighbours(queries, (later.row[wanted] + count, later.col[wanted]))
        return self._confirmed(*self._distinct(*pairs), inside=True)

    def _rarest(self, count: int, elsewhere: NDArray[np.intp]) -> Links:
        """The rarest word pairs that each text shares, for texts that share enough to have a match."""
        shares = self.matrix[:count] @ (elsewhere > 0).astype(np.float32)
        texts = np.flatnonzero(shares >= SIMILAR * self.sizes[:count] - 1e-6)
        rows, order = self.matrix[texts], np.argsort(elsewhere, kind="stable")
        ranked = csr_array(
            (elsewhere[rows.indices] > 0, np.argsort(order)[rows.indices], rows.indptr), rows.shape
        )
        ranked.eliminate_zeros()
        ranked.sort_indices()
        places, steps = np.nonzero(np.arange(_RAREST) < np.diff(ranked.indptr)[:, None])
        return texts[places], order[ranked.indices[ranked.indptr[places] + steps]]

    def _neighbours(self, queries: Links, targets: Links) -> Links:
        """For each text and word pair of `queries`, the closest texts of `targets` that have that pair."""
        ones, others = [queries[0][:0]], [targets[0][:0]]
        for rank in self._orders() if len(queries[0]) else ():
            keys, known = (pairs.astype(np.int64) << 32 | rank[texts] for texts, pairs in (queries, targets))
            keys, known, texts = np.sort(keys), np.sort(known), np.argsort(rank)
            places = np.searchsorted(known, keys)
            for step in (1,) if queries is targets else (-1, 0):
                found = known.take(places + step, mode="clip")
                shared = (found >> 32 == keys >> 32) & (found != keys)
                ones.append(texts[keys[shared] & 0xFFFFFFFF])
                others.append(texts[found[shared] & 0xFFFFFFFF])
        return np.concatenate(ones), np.concatenate(others)

    def _orders(self) -> Iterator[NDArray[np.intp]]:
        """Each text's rank by MinHash, in which near-duplicates tend to be next to each other."""
        for order in range(_ORDERS):
            hashes = scramble(np.arange(len(self.counts)) + (order << 32)).astype(np.uint32)
            least = np.zeros(len(self.sizes), np.uint32)
            filled = self.sizes > 0
            least[filled] = np.minimum.reduceat(hashes[self.matrix.indices], self.matrix.indptr[:-1][filled])
            yield np.argsort(np.argsort(least, kind="stable"))

    def _distinct(self, one: NDArray[np.integer], other: NDArray[np.integer]) -> Links:
        keys = np.sort(one.astype(np.int64) << 32 | other)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return keys >> 32, keys & 0xFFFFFFFF

    def _confirmed(self, one: NDArray[np.integer], other: NDArray[np.integer], *, inside: bool) -> Links:
        first, second = self.sizes[one], self.sizes[other]
        possible = (second >= SIMILAR * first) & (inside | (first >= SIMILAR * second))
        one, other, first, second = one[possible], other[possible], first[possible], second[possible]
        shared, mass = np.zeros(len(one)), np.zeros(len(one))
        batches = np.cumsum(first + second, dtype=np.int64) // _BATCH
        for batch in np.split(np.arange(len(one)), np.flatnonzero(np.diff(batches)) + 1):
            both = csr_array(self.matrix[one[batch]].multiply(self.matrix[other[batch]]))
            shared[batch], mass[batch] = np.diff(both.indptr), both @ self.weights
        # A first or last word is in one pair only, but to change it is no less of an edit.
        either = first + second - shared + 2 * (self.ends[one] != self.ends[other]).sum(axis=1)
        is_distinctive = mass >= DISTINCTIVE * (self.masses[one] + self.masses[other] - mass)
        found = (shared >= SIMILAR * either) & (
            is_distinctive | ((either - shared <= SMALL_EDIT) & (shared >= LONG))
        )
        if inside:
            is_held = (shared >= CONTAINED * first) & (mass >= DISTINCTIVE * self.masses[one])
            found |= is_held & (first >= LONG)
        return one[found], other[found]


def _numbered(keys: NDArray[np.int64]) -> tuple[NDArray[np.int32], int]:
    """A number for each distinct key, and how many there are, in a third of the memory of `np.unique`."""
    order = np.argsort(keys)
    keys.sort()
    ranks = np.cumsum(keys[1:] != keys[:-1], dtype=np.int32)
    numbers = np.zeros(len(keys), np.int32)
    numbers[order[1:]] = ranks
    return numbers, int(numbers.max(initial=0)) + 1
