"""Tool calls for any chat model: the tools go into the system prompt, and a schema shapes the reply."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_ablate.kit.calls import Message, Reply, Request, ToolCall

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
