"""Reads prompts into the attention cache, reusing what they share with recent ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_ablate.kit.llama.native import CHUNK, Context, Weights

KEPT_PROMPTS = 16
KEPT_BYTES = 512 * 2**20
Chunks = list[tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class _Saved:
    """The attention cache after an earlier prompt, kept for prompts that start the same way."""

    chunks: Chunks
    state: Any


class PromptReader:
    """Where a prompt is cut decides how its sums are rounded.

    So the cuts depend on its tokens alone, and only whole chunks are reused: reuse never changes the text.
    """

    def __init__(self, weights: Weights, context: Context) -> None:
        self._weights = weights
        self._context = context
        self._recent: list[_Saved] = []

    def read(self, tokens: Sequence[int], sequence: int, room: int) -> int:
        """Fill an empty sequence, and return how many tokens it holds. No more than `room` cells are free.

        A short last chunk is left to the batch, where it shares a pass with other rows.
        """
        chunks = self._cut(tokens)
        fitting = [saved for saved in self._recent if _length(saved.chunks) < room]
        best = max(fitting, key=lambda saved: _shared(saved.chunks, chunks), default=None)
        done = _shared(best.chunks, chunks) if best else 0
        if best and done and not self._context.restore(best.state, sequence, _length(chunks[:done])):
            done = 0
        if done < len(chunks) and self._is_left_to_batch(chunks[-1]):
            chunks.pop()
        positions = itertools.count(_length(chunks[:done]))
        for chunk in chunks[done:]:
            self._context.decode([(token, next(positions), sequence) for token in chunk])
        if done < len(chunks):
            self._save(chunks, sequence)
        return _length(chunks)

    def keep(self, tokens: Sequence[int], sequence: int) -> None:
        """The batch has read the rest of these tokens, and one more."""
        chunks = self._cut(tokens)
        if chunks and all(saved.chunks != chunks for saved in self._recent):
            self._save(chunks, sequence)

    def _is_left_to_batch(self, last: tuple[int, ...]) -> bool:
        """llama.cpp splits a recurrent model's pass, if its sequences have unequal numbers of rows."""
        return len(last) < CHUNK and not (self._weights.ends_turn(last[-1]) or self._weights.is_recurrent)

    def _save(self, chunks: Chunks, sequence: int) -> None:
        others = [saved for saved in self._recent if _shared(saved.chunks, chunks) < len(saved.chunks)]
        self._recent = [_Saved(chunks, self._context.save(sequence)), *others]
        sizes = itertools.accumulate(len(saved.state) for saved in self._recent)
        del self._recent[min(KEPT_PROMPTS, max(1, sum(size <= KEPT_BYTES for size in sizes))) :]

    def _cut(self, tokens: Sequence[int]) -> Chunks:
        """A chunk also ends with each message, so that the whole of a system prompt is shared."""
        chunks, start = [], 0
        for end, token in enumerate(tokens, 1):
            if end - start == CHUNK or end == len(tokens) or self._weights.ends_turn(token):
                chunks.append(tuple(tokens[start:end]))
                start = end
        return chunks


def _shared(one: Chunks, other: Chunks) -> int:
    return sum(itertools.takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))


def _length(chunks: Chunks) -> int:
    return sum(map(len, chunks))
