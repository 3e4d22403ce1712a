"""A request or a reply of any API as the turns of a conversation, for people to read."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from pytest_ablate.calls.request import Request, digest_of
from pytest_ablate.calls.response import Json
from pytest_ablate.store.transcript import SETTINGS, Turn

_CONVERSATION = {
    **dict.fromkeys(("system", "instructions", "systemInstruction", "system_instruction"), "system"),
    **dict.fromkeys(("messages", "contents", "input", "prompt", "content", "requests"), "user"),
}
"""The fields of a request that hold turns, with the role of text that names none."""
_ROLES = {"model": "assistant", "developer": "system", "function": "tool"}
_CALLS = ("function", "functionCall", "function_call", "toolUse")
_RESULTS = ("functionResponse", "function_response", "toolResult")
_THOUGHTS = ("thinking", "reasoning", "reasoning_content", "reasoningContent", "reasoningText", "summary")
_PARTS = ("message", "content", "parts", "text", "refusal", "tool_calls")


def request_turns(request: Request) -> list[Turn]:
    """Its settings, such as the model and the tools, and then its conversation."""
    body = request.stable_body
    settings = {"model": request.model} | {n: value for n, value in body.items() if n not in _CONVERSATION}
    turns = [Turn(SETTINGS, _json(settings))]
    for name, role in _CONVERSATION.items():
        turns += _turns(body.get(name), role)
    return turns


def reply_turns(data: Json) -> list[Turn]:
    vectors = data.get("data") or data.get("embeddings") or data.get("embedding")
    if vectors:
        return [
            Turn(
                "assistant",
                f"[embeddings {digest_of(vectors[:1] if isinstance(vectors, list) else vectors)[:6]}]",
            )
        ]
    names = ("choices", "candidates", "output", "content", "message", "response")
    return list(_turns(next((data[name] for name in names if name in data), data), "assistant"))


def _turns(value: Any, role: str) -> Iterator[Turn]:
    if isinstance(value, list) and not all(isinstance(item, int) for item in value):
        for item in value:
            yield from _turns(item, role)
    elif isinstance(value, dict):
        yield from _turns_of_part(value, role)
    elif value:
        yield Turn(role, value if isinstance(value, str) else f"[{_json(value):.60} {digest_of(value)[:6]}]")


def _turns_of_part(part: Json, role: str) -> Iterator[Turn]:
    """A message, or one block of one."""
    if isinstance(named := part.get("role"), str):
        role = _ROLES.get(named, named)
    kind = str(part.get("type"))
    call = next((part[name] for name in _CALLS if isinstance(part.get(name), dict)), None)
    result = next((part[name] for name in _RESULTS if isinstance(part.get(name), dict)), None)
    if call or kind.endswith(("tool_use", "function_call")):
        yield Turn("tool call", _tool_call(call or part))
    elif result or kind.endswith(("tool_result", "call_output")):
        result = result or part
        content = result.get("content") or result.get("output") or result.get("response")
        yield from _turns(_json(content) if isinstance(content, dict) else content, "tool")
    elif "json" in part:
        yield Turn(role, _json(part["json"]))
    elif part.keys().isdisjoint((*_THOUGHTS, *_PARTS)):
        # A picture or a file, which can take megabytes. The hash tells two of them apart.
        if part.keys() - {"role", "index", "type"}:
            yield Turn(role, f"[{part.get('type') or next(iter(part))} {digest_of(part)[:6]}]")
    else:
        for name in _THOUGHTS:
            yield from _turns(part.get(name), "thinking")
        for name in _PARTS:
            yield from _turns(part.get(name), "thinking" if part.get("thought") else role)


def _tool_call(call: Json) -> str:
    given: Any = next((call[n] for n in ("partial_json", "arguments", "args", "input") if call.get(n)), {})
    if isinstance(given, str):
        with contextlib.suppress(ValueError):
            given = json.loads(given)
    return f"{call.get('name')}({_json(given)})"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
