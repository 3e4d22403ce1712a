"""What is asked of a model and what it answers, as plain data."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from pytest_ablate.errors import InputError

Message = Mapping[str, Any]
"""A chat message in OpenAI's form: `role`, `content`, and for tools `tool_calls` or `tool_call_id`."""


class ModelError(Exception):
    """A call that gave no usable answer. In a trial it is an error, never a low score."""

    spent: Answer | None = None
    """The tokens that a server charged for all the same."""


class Options(TypedDict, total=False):
    """The keywords of every call. `Request` has their defaults."""

    max_tokens: int
    temperature: float
    top_p: float
    stop: str | Sequence[str]
    seed: int | None
    schema: Mapping[str, Any] | None
    tools: Sequence[Mapping[str, Any]]
    tool_choice: Literal["auto", "required"]
    logprobs: bool
    embed: bool


@dataclass(frozen=True)
class Request:
    prompt: str | Sequence[Message]
    """Text to continue, or a chat to answer."""
    seed: int
    k: int = 1
    max_tokens: int = 256
    temperature: float = 0.8
    top_p: float = 1.0
    stop: Sequence[str] = ()
    schema: Mapping[str, Any] | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    """Each has a `name`, a `description` and a JSON schema of its `parameters`."""
    tool_choice: Literal["auto", "required"] = "auto"
    logprobs: bool = False
    embed: bool = False

    def __post_init__(self) -> None:
        rules = {
            "the prompt is empty": not self.prompt,
            f"k is {self.k}; ask for at least 1 sample": self.k < 1,
            f"max_tokens is {self.max_tokens}; it must be at least 1": self.max_tokens < 1,
            f"temperature is {self.temperature}; it must be 0 or more": not self.temperature >= 0,
            f"top_p is {self.top_p}; it must be above 0 and at most 1": not 0 < self.top_p <= 1,
            "a stop text is empty, and would end every reply at once": "" in self.stop,
            "give either schema= or tools=, not both": self.schema is not None and self.tools,
            "schema= takes a JSON schema as a dict; for a pydantic model, pass its model_json_schema()": (
                not isinstance(self.schema, Mapping | None)
            ),
            "tools= needs a chat, not text to continue": self.tools and isinstance(self.prompt, str),
            "each tool needs a name": any("name" not in tool for tool in self.tools),
            'tool_choice is "auto" or "required"': self.tool_choice not in ("auto", "required"),
        }
        if faults := [fault for fault, broken in rules.items() if broken]:
            raise InputError(f"Cannot call the model: {faults[0]}.")


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    id: str = "call"


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    """It reached `max_tokens` before the model had finished."""
    tool_calls: tuple[ToolCall, ...] = ()
    logprob: float | None = None
    """With `logprobs=True`: the mean log-probability of its tokens."""
    embedding: Sequence[float] | None = field(default=None, repr=False)
    """With `embed=True`: the mean of the last hidden states from which its tokens were drawn."""

    def json(self) -> Any:
        """The text as JSON."""
        try:
            # llama-cpp-python's grammars allow a raw line break inside a string.
            return json.loads(self.text, strict=False)
        except ValueError:
            cause = "was cut off; raise max_tokens" if self.cut_off else "is not JSON"
            raise ModelError(f"The reply {cause}: {self.text!r:.200}") from None

    @property
    def message(self) -> Message:
        """This reply as the next message of the chat."""
        calls = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
            }
            for c in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text} | ({"tool_calls": calls} if calls else {})


@dataclass(frozen=True)
class Answer:
    """What a back end returns for one request. A figure that it does not know is None."""

    replies: tuple[Reply, ...]
    input_tokens: int | None = None
    output_tokens: int | None = None
