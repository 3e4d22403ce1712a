"""Many texts as one array of token numbers."""

from __future__ import annotations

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
        split = pc.utf8_split_whitespace(pa.array(texts, pa.large_string()))
        chunks = split.flatten().dictionary_encode()
        numbers = {"0": NUMBER}
        plain = {NUMBER}
        pieces = []
        for chunk in chunks.dictionary.to_pylist():
            own = []
            for token in _TOKEN.findall(chunk if chunk.isascii() else unicodedata.normalize("NFKC", chunk)):
                own.append(
                    NUMBER if token[0].isdecimal() else numbers.setdefault(token.casefold(), len(numbers))
                )
                if not token[0].isupper():
                    plain.add(own[-1])
            pieces.append(own)
        tokens = pa.array(pieces, pa.large_list(pa.int32())).take(chunks.indices)
        is_name = np.ones(len(numbers), bool)
        is_name[list(plain)] = False
        return cls(
            tokens.flatten().to_numpy(),
            np.diff(tokens.offsets.to_numpy()[split.offsets.to_numpy()]),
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
    mixed = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed
