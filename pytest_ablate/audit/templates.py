"""Texts that were filled in from one template. Equal hashes find them, so no pair is compared."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pytest_ablate.audit.tokens import NUMBER, Tokens, scramble

Links: TypeAlias = tuple[NDArray[np.integer], NDArray[np.integer]]
"""Pairs of texts, by position."""

FIXED_WORDS = 7
"""A template with a slot for a word has this many others. Short questions are alike by nature."""
FILLINGS = 3
"""It takes this many texts to show that a word is a slot."""


def first_alike(tokens: Tokens) -> NDArray[np.intp]:
    """For each text, the first that is the same but for its numbers."""
    _, first, kinds = np.unique(_hashes(tokens.ids, tokens.sizes)[0], return_index=True, return_inverse=True)
    return first[kinds]


def slot_links(tokens: Tokens) -> Links:
    """Joins texts that are the same but for their numbers, their names and any one word."""
    is_fixed = tokens.is_word & ~tokens.is_name
    is_fixed[NUMBER] = False
    fixed, words = (_totals(kind[tokens.ids], tokens.sizes) for kind in (is_fixed, tokens.is_word))
    tokens = tokens.only((fixed > FIXED_WORDS) & (2 * fixed > words))
    whole, parts = _hashes(np.where(tokens.is_name[tokens.ids], NUMBER, tokens.ids), tokens.sizes)
    owners = tokens.owners()
    keys = whole[owners] - parts  # the text without this token
    ordered = np.sort(keys)
    repeated = np.unique(ordered[FILLINGS - 1 :][ordered[FILLINGS - 1 :] == ordered[: 1 - FILLINGS]])
    if not len(repeated):
        return owners[:0], owners[:0]
    places = np.searchsorted(repeated[:-1], keys)
    is_hit = repeated[places] == keys
    owners, places = owners[is_hit], places[is_hit]
    anchors = np.empty(len(repeated), owners.dtype)
    anchors[places] = owners
    return owners, anchors[places]


def _hashes(
    ids: NDArray[np.int32], sizes: NDArray[np.int64]
) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Each text's hash, and each token's part of it: the hash of the token at its position."""
    positions = np.arange(len(ids)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    parts = scramble(positions << 32 | ids)
    return _totals(parts, sizes), parts


def _totals(values: NDArray[np.uint64 | np.bool_], sizes: NDArray[np.int64]) -> NDArray[np.uint64]:
    totals = np.zeros(len(sizes), np.uint64)
    totals[sizes > 0] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[sizes > 0], dtype=np.uint64)
    return totals
