"""What is asked of a model and what it answers, as plain data."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from pytest_ablate.errors import InputError
from pytest_ablate.kit.thinking import split_thinking

Message = Mapping[str, Any]
"""A chat message in OpenAI's form: `role`, `content`, and for tools `tool_calls` or `tool_call_id`."""


class ModelError(Exception):
    """A call that gave no usable answer. In a trial it is an error, never a low score."""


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
    """One call to a back end. Options that the caller left out have the defaults of a local model.

    Attributes:
        prompt: Text to continue, or a chat to answer.
        seed: Decides the samples.
        k: How many samples.
        max_tokens: The longest reply.
        temperature: 0 takes the likeliest token.
        top_p: The share of the probability that sampling keeps.
        stop: Texts that end a reply.
        schema: A JSON schema that the reply must fit.
        tools: Each has a `name`, a `description` and a JSON schema of its `parameters`.
        tool_choice: Whether a tool must be called.
        logprobs: Whether to return `Reply.logprob`.
        embed: Whether to return `Reply.embedding`.
        given: The options that the caller set. A served model sends these, and leaves the rest to the server.
        preferred: The options that the kit set for the caller. A served model sends these unless the server
            refuses.
    """

    prompt: str | Sequence[Message]
    seed: int
    k: int = 1
    max_tokens: int = 256
    temperature: float = 0.8
    top_p: float = 1.0
    stop: Sequence[str] = ()
    schema: Mapping[str, Any] | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    tool_choice: Literal["auto", "required"] = "auto"
    logprobs: bool = False
    embed: bool = False
    given: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()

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
    """A model's request to run a tool.

    Attributes:
        name: The tool's name.
        arguments: Its arguments, parsed from JSON.
        id: What the tool's result must refer to.
        extra: Fields that the server needs back with the call, such as Gemini's thought signature.
    """

    name: str
    arguments: dict[str, Any]
    id: str = "call"
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Reply:
    """One answer of a model.

    Attributes:
        text: The answer, without the model's thinking.
        cut_off: It reached `max_tokens` before the model had finished.
        tool_calls: The tools that it asks to run.
        logprob: With `logprobs=True`: the mean log-probability of its tokens.
        embedding: With `embed=True`: the mean of the last hidden states from which its tokens were drawn.
        thinking: What the model thought before it answered, where it shows that.
        extra: Fields that the server needs back with the message.
    """

    text: str
    cut_off: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    logprob: float | None = None
    embedding: Sequence[float] | None = field(default=None, repr=False)
    thinking: str = field(default="", repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def json(self) -> Any:
        """The text as JSON. It may follow a `<think>` block, or stand in a code fence at either end."""
        for text in (self.text, _unfenced(split_thinking(self.text)[1].strip())):
            with suppress(ValueError):
                # llama-cpp-python's grammars allow a raw line break inside a string.
                return json.loads(text, strict=False)
        cause = "was cut off; raise max_tokens" if self.cut_off else "is not JSON"
        raise ModelError(f"The reply {cause}: {self.text!r:.200}")

    @property
    def message(self) -> Message:
        """This reply as the next message of the chat, with the fields that the server needs back."""
        message = {"role": "assistant", "content": self.text, **self.extra}
        for call in self.tool_calls:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            function |= call.extra.get("function", {})
            sent = {"id": call.id, "type": "function", **call.extra, "function": function}
            message.setdefault("tool_calls", []).append(sent)
        return message


def _unfenced(text: str) -> str:
    """What the only code fence holds. One in mid-sentence, or beside other JSON, may be a quotation."""
    found = re.fullmatch(r"([^{]*?)```(?i:json)?(.*)```([^{]*)", text, re.DOTALL)
    return found[2] if found and not (found[1] and found[3]) else text


@dataclass(frozen=True)
class Answer:
    """What a back end returns for one request. A figure that it does not know is None.

    Attributes:
        replies: One for each sample.
        input_tokens: The prompt's length.
        output_tokens: The length of all the replies.
        cached_input_tokens: The part of the prompt that came from the server's cache.
        is_booked: Whether the plugin saw the request, and has logged it on the trial already.
    """

    replies: tuple[Reply, ...]
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    is_booked: bool = False
