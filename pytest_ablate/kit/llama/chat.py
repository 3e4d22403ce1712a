"""Turns a chat and its tools into a prompt, and reads tool calls from the reply."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from pytest_ablate.errors import InputError
from pytest_ablate.kit.calls import Message, Reply, Request, ToolCall
from pytest_ablate.kit.thinking import CLOSE, OPEN

# Turns a chat into a prompt by a model's own template, to the same text on every day.

TODAY = datetime(2024, 7, 26)
"""The date that every template is told. Llama 3's own template uses it where it has no clock."""
_SYSTEM = {"role": "system", "content": "a system prompt"}
_USER = {"role": "user", "content": "a question"}


class ChatTemplate:
    """A Jinja chat template, as a GGUF file holds it.

    Args:
        source: The template's text.
        bos: The text of the token that begins a sequence.
        eos: The text of the token that ends one.
    """

    def __init__(self, source: str, *, bos: str, eos: str) -> None:
        from llama_cpp.llama_chat_format import Jinja2ChatFormatter

        self._formatter: Any = Jinja2ChatFormatter(source, bos_token=bos, eos_token=eos)
        self._formatter.strftime_now = TODAY.strftime
        self._takes_system = self._shows([_SYSTEM, _USER])
        self._takes_two_of_a_role = self._shows([_USER, _USER])

    def fitted(self, messages: Sequence[Message]) -> list[Message]:
        """The chat in a form that the template takes.

        Gemma 2, for one, has no system role and needs turns to alternate. Its system prompt therefore opens
        the user's turn, and consecutive messages of one role are joined.
        """
        fitted: list[dict[str, Any]] = []
        follows_system = False
        for message in messages:
            role, text = message["role"], _text_of(message)
            is_system = role in ("system", "developer")
            if is_system:
                role = "system" if self._takes_system else "user"
            must_join = not self._takes_two_of_a_role or (follows_system and not self._takes_system)
            if must_join and fitted and fitted[-1]["role"] == role:
                fitted[-1]["content"] += f"\n\n{text}"
            else:
                fitted.append({**message, "role": role, "content": text})
            follows_system = is_system
        return [*fitted]

    def render(self, messages: Sequence[Message], thinking: bool | None = None) -> str:
        """The prompt. Where `thinking` is None, the template decides."""
        options = {} if thinking is None else {"enable_thinking": thinking}
        try:
            prompt = str(self._formatter(messages=messages, **options).prompt)
        except (ValueError, TypeError, TemplateError) as error:
            raise InputError(f"The model's chat template refuses these messages: {error}") from None
        if thinking is False and prompt.rstrip().endswith(OPEN):  # It has no switch, and always thinks.
            return f"{prompt}\n{CLOSE}\n\n"
        return prompt

    def opens_thinking(self, thinking: bool | None) -> bool:
        """Whether the prompt ends inside a `<think>` block, so that the reply starts with thoughts."""
        return self.render([_USER], thinking).rstrip().endswith(OPEN)

    def _shows(self, messages: Sequence[Message]) -> bool:
        try:
            return bool(messages[0]["content"] in self.render(messages))
        except InputError:
            return False


def _text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    if any(part.get("type") != "text" for part in content):
        raise InputError("A local model takes text alone, but a message has a part of another type.")
    return "".join(part["text"] for part in content)


# Tool calls for any chat model: the tools go into the system prompt, and a schema shapes the reply.

CALL = 'To use a tool, reply with JSON: {"name": <its name>, "arguments": {...}}.'
ANSWER = ' To answer without one, reply with {"answer": <text>}.'


def as_plain_chat(request: Request) -> Request:
    """The same request with no tools and no tool messages, which many chat templates lack."""
    if isinstance(request.prompt, str):
        return request
    messages = [_plain(message) for message in request.prompt]
    if not request.tools:
        return replace(request, prompt=messages)
    optional = request.tool_choice == "auto"
    system = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
    system += ["Tools:\n" + "\n".join(map(_describe, request.tools)), CALL + ANSWER * optional]
    forms = []
    definitions: dict[str, Any] = {}
    for number, tool in enumerate(request.tools):
        # References count from the root, so each tool's definitions move there, under names of their own.
        text = json.dumps(tool.get("parameters") or _object(), default=dict)
        parameters = json.loads(text.replace('"#/$defs/', f'"#/$defs/tool{number}'))
        definitions |= {f"tool{number}{name}": part for name, part in parameters.pop("$defs", {}).items()}
        forms.append(_object(name={"const": tool["name"]}, arguments=parameters))
    return replace(
        request,
        prompt=[{"role": "system", "content": "\n\n".join(system)}, *messages],
        schema={"anyOf": forms + [_object(answer={"type": "string"})] * optional, "$defs": definitions},
        tools=(),
    )


def read_call(reply: Reply) -> Reply:
    if reply.cut_off:
        return reply
    form = reply.json()
    if "answer" in form:
        return replace(reply, text=form["answer"])
    return replace(reply, text="", tool_calls=(ToolCall(form["name"], form["arguments"]),))


def _plain(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "user", "content": f"Tool result: {message['content']}"}
    if not message.get("tool_calls"):
        return message
    functions = [call["function"] for call in message["tool_calls"]]
    calls = [f'{{"name": {json.dumps(f["name"])}, "arguments": {f["arguments"]}}}' for f in functions]
    return {"role": "assistant", "content": "\n".join(filter(None, [message.get("content"), *calls]))}


def _describe(tool: Mapping[str, Any]) -> str:
    parameters = tool.get("parameters") or {}
    shown = parameters.get("properties", {}) | {key: parameters[key] for key in parameters.keys() & {"$defs"}}
    return (
        f"- {tool['name']}: {tool.get('description', '')} Arguments: {json.dumps(shown, ensure_ascii=False)}"
    )


def _object(**properties: object) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
