"""Many texts as one array of token numbers."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Chinese and Japanese put no spaces between words, so each character counts as one.
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_\u3040-\u9fff]+|\S")
_BATCH = 20_000
NUMBER = 0
"""The one token that stands for every number."""


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int32]
    """Every text's tokens in lower case, end to end."""
    sizes: NDArray[np.int64]
    """How many of them each text has."""
    is_word: NDArray[np.bool_]
    """For each distinct token: it is no punctuation."""
    is_name: NDArray[np.bool_]
    """For each distinct token: it never occurs without a capital."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> Tokens:
        """Arrow splits at spaces, so that Python looks at each distinct chunk only once."""
        numbers = {"0": NUMBER}
        plain = {NUMBER}

        @functools.cache
        def pieces(chunk: str) -> list[int]:
            own = []
            for token in _TOKEN.findall(chunk if chunk.isascii() else unicodedata.normalize("NFKC", chunk)):
                own.append(
                    NUMBER if token[0].isdecimal() else numbers.setdefault(token.casefold(), len(numbers))
                )
                if not token[0].isupper():
                    plain.add(own[-1])
            return own

        ids, sizes = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        for start in range(0, len(texts), _BATCH):
            split = pc.utf8_split_whitespace(pa.array(texts[start : start + _BATCH], pa.large_string()))
            chunks = split.flatten().dictionary_encode()
            distinct = pa.array(map(pieces, chunks.dictionary.to_pylist()), pa.large_list(pa.int32()))
            tokens = distinct.take(chunks.indices)
            ids.append(tokens.flatten().to_numpy())
            sizes.append(np.diff(tokens.offsets.to_numpy()[split.offsets.to_numpy()]))
        is_name = np.ones(len(numbers), bool)
        is_name[list(plain)] = False
        return cls(
            np.concatenate(ids),
            np.concatenate(sizes),
            np.array([unicodedata.category(token[0])[0] not in "PCZ" for token in numbers]),
            is_name,
        )

    def owners(self) -> NDArray[np.int32]:
        """For each token, its text."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def only(self, texts: NDArray[np.bool_]) -> Tokens:
        """With the other texts left empty."""
        return Tokens(self.ids[np.repeat(texts, self.sizes)], self.sizes * texts, self.is_word, self.is_name)


def scramble(values: NDArray[np.integer]) -> NDArray[np.uint64]:
    """A hash of each integer, by the finaliser of SplitMix64."""
    hashes = values.astype(np.uint64)
    for start in range(0, len(hashes), _BATCH):  # in place, and in blocks that stay in the cache
        block = hashes[start : start + _BATCH]
        block += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            block ^= block >> np.uint64(shift)
            block *= np.uint64(factor)
    return hashes
