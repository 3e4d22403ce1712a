"""Draws the next token from logits, under a JSON schema where there is one."""

from __future__ import annotations

import ctypes
import json
import math
import weakref
from collections.abc import Mapping, Sequence
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
from llama_cpp.llama_grammar import json_schema_to_gbnf
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.kit.calls import ModelError, Request
from pytest_ablate.kit.llama.native import Floats, Weights, api

NEGLIGIBLE = 20.0
"""Tokens e^20 times less likely than the best are left out, which spares most of the arithmetic."""
LONGEST_RANGE = 1000

_TOKEN_DATA = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Grammar:
    """How far one text has come through a JSON schema."""

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler
        weakref.finalize(self, api.llama_sampler_free, sampler).atexit = False

    @classmethod
    def of(cls, schema: Mapping[str, Any], weights: Weights) -> Grammar:
        text = json.dumps(schema, default=dict)
        try:
            sampler = api.llama_sampler_init_grammar(weights.vocab, _as_gbnf(text), b"root")
        except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"llama.cpp cannot follow the schema {text:.200}: {error}") from None
        if not sampler:
            raise InputError(f"llama.cpp cannot follow the schema {text:.200}. Simplify it.")
        return cls(sampler)

    def copy(self) -> Grammar:
        return Grammar(api.llama_sampler_clone(self._sampler))

    def accept(self, token: int) -> None:
        api.llama_sampler_accept(self._sampler, token)

    def allows(self, tokens: Sequence[int] | NDArray[np.intp]) -> NDArray[np.bool_]:
        data = np.zeros(len(tokens), _TOKEN_DATA)
        data["id"] = tokens
        array = api.llama_token_data_array(data.ctypes.data_as(api.llama_token_data_p), len(data), -1, False)
        api.llama_sampler_apply(self._sampler, ctypes.byref(array))
        allowed: NDArray[np.bool_] = data["logit"] == 0
        return allowed


def draw(logits: Floats, request: Request, dice: Sequence[Random], grammar: Grammar | None) -> list[int]:
    """A token for each die. What one die gives does not depend on the others."""
    tokens = _draw(logits, request, dice)
    if grammar is None:
        return tokens
    # Checking the whole vocabulary costs more than a pass of a small model, so it waits for a refusal.
    refused = np.flatnonzero(~grammar.allows(tokens)).tolist()
    if refused:
        allowed = np.flatnonzero(grammar.allows(np.arange(len(logits))))
        if not allowed.size:
            raise ModelError("No token of this model's vocabulary can continue the schema. Simplify it.")
        for i, pick in zip(refused, _draw(logits[allowed], request, [dice[i] for i in refused]), strict=True):
            tokens[i] = int(allowed[pick])
    return tokens


def log_total(logits: Floats) -> float:
    """What to subtract from a logit to get its log-probability."""
    top = logits.max()
    return float(top + np.log(np.exp(logits - top).sum()))


def _draw(logits: Floats, request: Request, dice: Sequence[Random]) -> list[int]:
    best = int(logits.argmax())
    top = logits[best]
    if not math.isfinite(top):
        raise ModelError("The model's logits are not finite. Check its weights.")
    if request.temperature == 0:
        return [best] * len(dice)
    (tokens,) = (logits >= top - NEGLIGIBLE * request.temperature).nonzero()
    if request.top_p < 1:
        tokens = tokens[np.argsort(-logits[tokens], kind="stable")]
    totals = np.exp((logits.take(tokens) - top) / request.temperature).astype(np.float64).cumsum()
    total = totals.item(-1 if request.top_p == 1 else totals.searchsorted(request.top_p * totals[-1]))
    return [tokens.item(totals.searchsorted(die.random() * total)) for die in dice]


@lru_cache(maxsize=64)
def _as_gbnf(schema: str) -> bytes:
    return str(json_schema_to_gbnf(json.dumps(json.loads(schema, object_hook=_with_range_listed)))).encode()


def _with_range_listed(part: dict[str, Any]) -> dict[str, Any]:
    """llama-cpp-python's grammars ignore bounds, so a short range of integers becomes an enum."""
    if part.get("type") != "integer" or part.keys() & {"enum", "const"}:
        return part
    lowest = max(part.get("minimum", -math.inf), part.get("exclusiveMinimum", -math.inf) + 0.5)
    highest = min(part.get("maximum", math.inf), part.get("exclusiveMaximum", math.inf) - 0.5)
    if not 0 <= highest - lowest <= LONGEST_RANGE:
        return part
    return {"enum": list(range(math.ceil(lowest), math.floor(highest) + 1))}
