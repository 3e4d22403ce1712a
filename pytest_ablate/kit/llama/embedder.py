"""A local embedding model, for a view of a text that owes nothing to the model that wrote it."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_ablate.kit.cache import CallCache
from pytest_ablate.kit.calls import ModelError
from pytest_ablate.kit.llama.model import share_of_cores
from pytest_ablate.kit.llama.weights import build_hash, find_weights, weights_hash
from pytest_ablate.kit.model import pack_vector, unpack_vector

if TYPE_CHECKING:
    from pytest_ablate.kit.llama.native import Context, Weights

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
LONGEST = 2048
"""A text is read in one pass, whose memory grows with its tokens."""


class Embedder:
    """A local embedding model.

    Args:
        source: A GGUF path or a hub name.
        cache: Where its vectors are kept. The default is the plugin's call cache.
    """

    def __init__(
        self, source: str | os.PathLike[str] = DEFAULT_EMBEDDER, *, cache: CallCache | None = None
    ) -> None:
        self._source = os.fspath(source)
        self._cache = cache or CallCache()
        self._lock = threading.Lock()

    def embed(self, text: str) -> Sequence[float]:
        """A vector of length 1.

        Args:
            text: What to embed.
        """
        packed = self._cache.get(self._key, text)
        if packed is None:
            with self._lock:
                packed = pack_vector(self._compute(text))
            self._cache.put(packed, self._key, text)
        return unpack_vector(packed)

    def _compute(self, text: str) -> Sequence[float]:
        weights, context = self._loaded
        tokens, limit = weights.tokenize(text), min(weights.trained_context, LONGEST)
        if len(tokens) > limit:
            raise ModelError(
                f"The text does not fit {self._source}: {len(tokens):,} tokens of {limit:,}. Shorten it."
            )
        context.clear()
        context.decode(
            [(token, position, 0) for position, token in enumerate(tokens)],
            logits=range(len(tokens)),
            hidden=True,
        )
        vector = context.pooled(0).tolist()
        length = math.hypot(*vector)
        return [value / length for value in vector]

    @cached_property
    def _path(self) -> Path:
        return find_weights(self._source)

    @cached_property
    def _key(self) -> tuple[str, str]:
        return weights_hash(self._path, self._cache), build_hash(self._cache)

    @cached_property
    def _loaded(self) -> tuple[Weights, Context]:
        from pytest_ablate.kit.llama.native import Context, Weights

        weights = Weights(self._path, gpu_layers=-1)
        cells = min(weights.trained_context, LONGEST)
        return weights, Context(weights, cells=cells, rows=cells, sequences=1, threads=share_of_cores())
