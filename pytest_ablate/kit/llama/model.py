"""A local GGUF chat or completion model."""

from __future__ import annotations

import asyncio
import os
import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_ablate.kit.cache import CallCache
from pytest_ablate.kit.calls import Answer, Request
from pytest_ablate.kit.llama.tools import as_plain_chat, read_call
from pytest_ablate.kit.llama.weights import build_hash, find_weights, weights_hash
from pytest_ablate.kit.model import Model

if TYPE_CHECKING:
    from concurrent.futures import Future

    from pytest_ablate.kit.llama.batcher import Batcher

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class LlamaCpp(Model):
    """It is loaded on the first call that the cache cannot answer. Calls made at once share a batch."""

    def __init__(
        self,
        source: str | os.PathLike[str] | None = None,
        *,
        context: int = 8192,
        threads: int | None = None,
        gpu_layers: int = -1,
        cache: bool | CallCache = True,
        price: tuple[float, float] | None = None,
    ) -> None:
        """`source` is a GGUF path or a hub name. The default is the `model` setting, or `DEFAULT_MODEL`."""
        super().__init__(cache=cache, price=price)
        self._source = source
        self._context = context
        self._threads = threads
        self._gpu_layers = gpu_layers
        self._lock = threading.Lock()
        self._batcher: Batcher | None = None

    @cached_property
    def path(self) -> Path:
        """The GGUF file, downloaded and converted if need be."""
        from pytest_ablate.settings import current_settings

        return find_weights(os.fspath(self._source or current_settings().model or DEFAULT_MODEL))

    def identity(self) -> str:
        return self._hashes[0]

    def close(self) -> None:
        """Free the model's memory. Another call loads it again."""
        self._batcher = None

    @cached_property
    def _hashes(self) -> tuple[str, str]:
        path, cache = self.path, self._cache or CallCache()
        return weights_hash(path, cache), build_hash(cache)

    def _build(self) -> str:
        return f"{self._hashes[1]} {self._gpu_layers}"

    def _load(self) -> None:
        self._loaded()

    def _loaded(self) -> Batcher:
        with self._lock:
            if self._batcher is None:
                path = self.path  # First, since it explains a missing extra.
                from pytest_ablate.kit.llama.batcher import Batcher
                from pytest_ablate.kit.llama.native import Weights

                weights = Weights(path, self._gpu_layers)
                self._batcher = Batcher(
                    weights, cells=self._context, threads=self._threads or share_of_cores()
                )
            return self._batcher

    def _submit(self, request: Request) -> Future[Answer]:
        return self._loaded().submit(as_plain_chat(request))

    def _generate(self, request: Request) -> Answer:
        future = self._submit(request)
        try:
            return _with_calls(future.result(), request)
        finally:
            future.cancel()  # After a timeout or Ctrl-C, it would go on taking room in the batch.

    async def _agenerate(self, request: Request) -> Answer:
        return _with_calls(await asyncio.wrap_future(self._submit(request)), request)


def share_of_cores() -> int:
    """This worker's share of the physical cores that the process may use, or `OMP_NUM_THREADS`."""
    from joblib import cpu_count

    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(chosen))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    return max(1, int(cpu_count(only_physical_cores=True)) // workers)


def _with_calls(answer: Answer, request: Request) -> Answer:
    return replace(answer, replies=tuple(map(read_call, answer.replies))) if request.tools else answer
