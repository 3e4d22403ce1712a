"""One model and one context of llama.cpp's C API, with their memory looked after."""

from __future__ import annotations

import ctypes
import logging
import re
import threading
import weakref
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.kit.calls import Message, ModelError
from pytest_ablate.kit.llama.chat import ChatTemplate

api: Any = llama_cpp
Floats = NDArray[np.float32]
Row = tuple[int, int, int]
"""A token, its position and its sequence."""

CHUNK = 64
"""The fewest rows for which attention takes its fast, tiled path."""

_CORES = threading.Lock()
"""Two models that compute at once, each on every core, are many times slower than two that take turns."""


class Weights:
    """A loaded GGUF file and its vocabulary. Safe to use from any thread."""

    def __init__(self, path: Path, gpu_layers: int) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        api.llama_backend_init()
        params = api.llama_model_default_params()
        params.n_gpu_layers = gpu_layers if api.llama_supports_gpu_offload() else 0
        # Repacking doubles the speed of 4-bit weights, but with AMX the default pip build dies of SIGILL.
        params.use_extra_bufts = b"AMX" not in api.llama_print_system_info()
        self.path = path
        self.model = api.llama_model_load_from_file(bytes(path), params)
        if not self.model:
            raise InputError(f"llama.cpp cannot load {path}. Check that it is a whole GGUF file.")
        weakref.finalize(self, api.llama_model_free, self.model).atexit = False
        self.vocab = api.llama_model_get_vocab(self.model)
        self.trained_context: int = api.llama_model_n_ctx_train(self.model)
        self.is_recurrent: bool = api.llama_model_is_recurrent(self.model) or api.llama_model_is_hybrid(
            self.model
        )
        self._pieces: dict[int, bytes] = {}

    @cached_property
    def template(self) -> ChatTemplate:
        source = api.llama_model_chat_template(self.model, None)
        if not source:
            raise InputError(f"{self.path} has no chat template. Use an instruct model, or complete().")
        eos, bos = (self._name(end(self.vocab)) for end in (api.llama_vocab_eos, api.llama_vocab_bos))
        return ChatTemplate(source.decode(), bos=bos, eos=eos)

    def tokenize(self, prompt: str | Sequence[Message], thinking: bool | None = None) -> list[int]:
        if isinstance(prompt, str):
            return self._tokenize(prompt, opening=True)
        prompt = self.template.fitted(prompt)
        # A message that spells a control token, such as `<|im_end|>`, must not end its own turn with it.
        texts: dict[str, str] = {
            f"\0{i}\0": text
            for i, text in enumerate(message["content"] for message in prompt)
            if self._tokenize(text) != self._tokenize(text, control=False)
        }
        held = [{**m, "content": f"\0{i}\0"} if f"\0{i}\0" in texts else m for i, m in enumerate(prompt)]
        rendered = self.template.render(held, thinking)
        parts = re.split(f"({'|'.join(texts)})", rendered) if texts else [rendered]
        return [t for part in parts for t in self._tokenize(texts.get(part, part), control=part not in texts)]

    def _tokenize(self, text: str, *, opening: bool = False, control: bool = True) -> list[int]:
        raw = text.encode(errors="replace")
        tokens = (api.llama_token * (len(raw) + 8))()
        count = api.llama_tokenize(self.vocab, raw, len(raw), tokens, len(tokens), opening, control)
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        if token not in self._pieces:
            size = -api.llama_token_to_piece(self.vocab, token, None, 0, 0, False)
            buffer = ctypes.create_string_buffer(size)
            api.llama_token_to_piece(self.vocab, token, buffer, size, 0, False)
            self._pieces[token] = buffer.raw
        return self._pieces[token]

    def ends_turn(self, token: int) -> bool:
        return bool(api.llama_vocab_is_eog(self.vocab, token))

    def _name(self, token: int) -> str:
        return "" if token < 0 else str(api.llama_vocab_get_text(self.vocab, token).decode())


class Context:
    """The attention cache, `cells` tokens shared by `sequences` sequences. For one thread at a time."""

    def __init__(
        self, weights: Weights, *, cells: int, sequences: int, threads: int, rows: int = CHUNK
    ) -> None:
        params = api.llama_context_default_params()
        params.n_ctx, params.n_seq_max = cells, sequences
        params.n_batch = params.n_ubatch = rows
        params.n_threads = params.n_threads_batch = threads
        # In one cache, forking a sequence copies nothing. Flash attention then visits a sequence's own cells
        # alone, where plain attention sums over its neighbours' too, and rounds differently beside each.
        params.kv_unified = True
        params.flash_attn_type = api.LLAMA_FLASH_ATTN_TYPE_ENABLED
        self._weights = weights  # Must outlive the context.
        self._context = api.llama_init_from_model(weights.model, params)
        if not self._context:
            raise InputError(f"No memory for {cells:,} tokens of {weights.path}. Pass a smaller context=.")
        self._memory = api.llama_get_memory(self._context)
        self._batch = api.llama_batch_init(rows, 0, 1)
        weakref.finalize(self, api.llama_free, self._context).atexit = False
        weakref.finalize(self, api.llama_batch_free, self._batch).atexit = False
        self._vocabulary = api.llama_vocab_n_tokens(weights.vocab)
        self._hidden = api.llama_model_n_embd_out(weights.model)

    def decode(self, rows: Sequence[Row], *, logits: Collection[int] = (), hidden: bool = False) -> None:
        """One pass. `logits` are the rows whose results are kept."""
        batch = self._batch
        batch.n_tokens = len(rows)
        for i, (token, position, sequence) in enumerate(rows):
            batch.token[i], batch.pos[i], batch.seq_id[i][0] = token, position, sequence
            batch.n_seq_id[i], batch.logits[i] = 1, i in logits
        api.llama_set_embeddings(self._context, hidden)
        with _CORES:
            status = api.llama_decode(self._context, batch)
            api.llama_synchronize(self._context)
        if status:
            raise ModelError(f"llama_decode failed with status {status} on {self._weights.path}.")

    def logits(self, row: int) -> Floats:
        """A view that the next pass overwrites."""
        return np.ctypeslib.as_array(api.llama_get_logits_ith(self._context, row), (self._vocabulary,))

    def hidden(self, row: int) -> Floats:
        """A view that the next pass overwrites."""
        return np.ctypeslib.as_array(api.llama_get_embeddings_ith(self._context, row), (self._hidden,))

    def pooled(self, sequence: int) -> Floats:
        """An embedding model's vector for a whole sequence."""
        vector = api.llama_get_embeddings_seq(self._context, sequence)
        if not vector:
            raise InputError(f"{self._weights.path} is not an embedding model. Use LlamaCpp with embed=True.")
        return np.ctypeslib.as_array(vector, (self._hidden,))

    def fork(self, source: int, target: int) -> None:
        api.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def remove(self, sequence: int) -> None:
        api.llama_memory_seq_rm(self._memory, sequence, -1, -1)

    def clear(self) -> None:
        api.llama_memory_clear(self._memory, False)

    def save(self, sequence: int) -> ctypes.Array[ctypes.c_uint8]:
        state = (ctypes.c_uint8 * int(api.llama_state_seq_get_size(self._context, sequence)))()
        api.llama_state_seq_get_data(self._context, state, len(state), sequence)
        return state

    def restore(self, state: ctypes.Array[ctypes.c_uint8], sequence: int, length: int) -> bool:
        """Put back the first `length` tokens of a saved sequence, if the model has kept them."""
        if (
            api.llama_state_seq_set_data(self._context, state, len(state), sequence)
            # Recurrent and sliding-window models forget the start.
            and api.llama_memory_seq_pos_min(self._memory, sequence) == 0
            and api.llama_memory_seq_rm(self._memory, sequence, length, -1)
        ):
            return True
        self.remove(sequence)
        return False
