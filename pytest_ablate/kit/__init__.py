"""Optional parts that tasks call: models, a judge, a sandbox, scorers and best-of-K."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_ablate.kit.bounds import beta_lower_bound as beta_lower_bound
    from pytest_ablate.kit.cache import CallCache as CallCache
    from pytest_ablate.kit.calls import Answer as Answer
    from pytest_ablate.kit.calls import ModelError as ModelError
    from pytest_ablate.kit.calls import Reply as Reply
    from pytest_ablate.kit.calls import Request as Request
    from pytest_ablate.kit.calls import ToolCall as ToolCall
    from pytest_ablate.kit.configured import configured_model as configured_model
    from pytest_ablate.kit.energy import EnergyRanker as EnergyRanker
    from pytest_ablate.kit.energy import Ranking as Ranking
    from pytest_ablate.kit.energy import rank_held_out as rank_held_out
    from pytest_ablate.kit.judge import Judge as Judge
    from pytest_ablate.kit.llama.embedder import Embedder as Embedder
    from pytest_ablate.kit.llama.model import LlamaCpp as LlamaCpp
    from pytest_ablate.kit.llama.weights import missing_llama as missing_llama
    from pytest_ablate.kit.model import Model as Model
    from pytest_ablate.kit.pools import Pool as Pool
    from pytest_ablate.kit.rubric import Grade as Grade
    from pytest_ablate.kit.rubric import Rubric as Rubric
    from pytest_ablate.kit.sandbox.run import Outcome as Outcome
    from pytest_ablate.kit.sandbox.run import Sandbox as Sandbox
    from pytest_ablate.kit.sandbox.run import SandboxError as SandboxError
    from pytest_ablate.kit.scorers.choice import choice_match as choice_match
    from pytest_ablate.kit.scorers.numeric import numeric_match as numeric_match
    from pytest_ablate.kit.scorers.retrieval import ndcg as ndcg
    from pytest_ablate.kit.scorers.retrieval import recall_at_k as recall_at_k
    from pytest_ablate.kit.scorers.retrieval import reciprocal_rank as reciprocal_rank
    from pytest_ablate.kit.scorers.text import exact_match as exact_match
    from pytest_ablate.kit.scorers.text import token_f1 as token_f1
    from pytest_ablate.kit.scorers.tool_calls import tool_call_match as tool_call_match
    from pytest_ablate.kit.selectors import Router as Router
    from pytest_ablate.kit.selectors import Selector as Selector
    from pytest_ablate.kit.served.model import OpenAI as OpenAI

_NAMES = {
    "bounds": ("beta_lower_bound",),
    "cache": ("CallCache",),
    "calls": ("Answer", "ModelError", "Reply", "Request", "ToolCall"),
    "configured": ("configured_model",),
    "energy": ("EnergyRanker", "Ranking", "rank_held_out"),
    "judge": ("Judge",),
    "llama.embedder": ("Embedder",),
    "llama.model": ("LlamaCpp",),
    "llama.weights": ("missing_llama",),
    "model": ("Model",),
    "pools": ("Pool",),
    "sandbox.run": ("Outcome", "Sandbox", "SandboxError"),
    "rubric": ("Grade", "Rubric"),
    "scorers.choice": ("choice_match",),
    "scorers.numeric": ("numeric_match",),
    "scorers.retrieval": ("ndcg", "recall_at_k", "reciprocal_rank"),
    "scorers.text": ("exact_match", "token_f1"),
    "scorers.tool_calls": ("tool_call_match",),
    "selectors": ("Router", "Selector"),
    "served.model": ("OpenAI",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
