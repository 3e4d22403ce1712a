"""Reads the body of a model's response. A stream is put together into the form that a plain reply has."""

from __future__ import annotations

import base64
import json
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from pytest_ablate.calls.request import Api

Json: TypeAlias = dict[str, Any]
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, struct.error)
"""What reading data of an unexpected shape can raise."""

_DATA_LINE = re.compile(rb"^data: ?(.*?)\r?$", re.M)
_LAST_EVENTS = ("[DONE]", "message_stop", "metadata")
_TEXT_FIELDS = (
    *("content", "text", "response", "refusal", "thinking", "reasoning", "reasoning_content"),
    *("arguments", "partial_json", "input"),
)
"""The fields whose text a stream sends in pieces."""
_REPLY_FIELDS: dict[Api, tuple[str, ...]] = {
    "chat": ("choices",),
    "responses": ("output",),
    "embeddings": ("data",),
    "anthropic": ("content",),
    "gemini": ("candidates", "promptFeedback", "embedding", "embeddings"),
    "bedrock": ("output",),
    "ollama": ("message", "response", "embedding", "embeddings"),
}


@dataclass(frozen=True)
class Content:
    """What a response's body holds, as far as it has come."""

    data: Json
    is_stream: bool = False
    is_finished: bool = False
    """Whether the model has said that it is done. Its count of tokens may still follow."""
    is_whole: bool = False
    """Whether nothing more is to come."""
    error: str | None = None
    """A failure that the server reported after it had sent the status 200."""
    is_known: bool = True
    """Whether it has the form of its API's replies."""


def read_content(api: Api, content_type: str, body: bytes) -> Content:
    """It never raises. Of a body that is cut or garbled, it keeps what it could read."""
    is_stream = any(word in content_type for word in ("stream", "ndjson", "jsonl"))
    events: list[Json] = []
    try:
        for event in _events(content_type, body):
            if error := _error_in(event):
                return Content(event, is_stream, error=error)
            events.append(event)
        is_intact = True
    except MALFORMED:
        is_intact = False
    if not is_stream and len(events) == 1 and is_intact:
        is_known = any(events[0].get(name) is not None for name in _REPLY_FIELDS.get(api, ()))
        return Content(events[0], is_finished=True, is_whole=True, is_known=is_known)
    try:
        data, is_finished = _JOINERS[api](events)
    except MALFORMED:
        return Content({}, is_stream, is_finished=is_intact and bool(events), is_known=False)
    is_finished &= is_intact
    has_last_event = api not in ("chat", "anthropic", "bedrock") or any(
        event.get("type") in _LAST_EVENTS for event in events[-2:]
    )
    return Content(data, is_stream or len(events) > 1, is_finished, is_finished and has_last_event)


def _events(content_type: str, body: bytes) -> Iterator[Json]:
    if "amazon.eventstream" in content_type:
        yield from _aws_events(body)
    elif "event-stream" in content_type or body.startswith((b"data:", b"event:")):
        for line in filter(bytes.strip, _DATA_LINE.findall(body)):
            yield {"type": "[DONE]"} if line.strip() == b"[DONE]" else json.loads(line)
    elif "ndjson" in content_type or "jsonl" in content_type:
        yield from map(json.loads, filter(bytes.strip, body.splitlines()))
    else:
        whole = json.loads(body)
        yield from whole if isinstance(whole, list) else [whole]  # Gemini streams an array by default


def _aws_events(body: bytes) -> Iterator[Json]:
    """Each message is two lengths, a checksum, its headers, its payload and another checksum."""
    start = 0
    while start < len(body):
        size, headers_size = struct.unpack_from(">II", body, start)
        if not 16 <= size <= len(body) - start:
            raise ValueError("the message is cut")
        payload_at = start + 12 + headers_size
        headers, payload = body[start + 12 : payload_at], json.loads(body[payload_at : start + size - 4])
        start += size
        _, is_event, rest = headers.partition(b":event-type\x07")
        if not is_event:
            yield {"error": payload}
        elif "bytes" in payload:  # InvokeModel wraps the model's own events
            yield json.loads(base64.b64decode(payload["bytes"]))
        else:
            yield {**payload, "type": rest[2 : 2 + int.from_bytes(rest[:2])].decode()}


def _error_in(event: Json) -> str | None:
    """Gateways also put the error in a choice, and the Responses API in its last event."""
    choices = event.get("choices")
    inner = choices[0] if isinstance(choices, list) and choices else event.get("response")
    for part in (event, inner if isinstance(inner, dict) else {}):
        if part.get("error") or "error" in (part.get("type"), part.get("object"), part.get("finish_reason")):
            return json.dumps(part.get("error") or part, ensure_ascii=False)
    return None


def _merge(whole: Json, piece: Json) -> None:
    """Add a stream's next piece: text is appended, and items of a list are matched by their index."""
    for name, value in piece.items():
        before = whole.get(name)
        if isinstance(value, str) and isinstance(before, str) and name in _TEXT_FIELDS:
            whole[name] = before + value
        elif isinstance(value, dict):
            whole[name] = before if isinstance(before, dict) else {}
            _merge(whole[name], value)
        elif isinstance(value, list) and name in ("choices", "tool_calls", "candidates", "parts", "content"):
            items = whole[name] = before if isinstance(before, list) else []
            for item in value:
                _merge(_place_of(item, items, name), item)
        elif value is not None:
            whole[name] = value


def _place_of(item: Json, items: list[Json], name: str) -> Json:
    """The item of `items` that this piece continues, which is added if it is new."""
    index = item.get("index", 0 if name in ("choices", "candidates") else None)
    if index is not None:
        found = [each for each in items if each.get("index", 0) == index]
    else:
        found = [last for last in items[-1:] if "text" in item and last.keys() == item.keys()]
    if not found:
        items.append({})
    return found[0] if found else items[-1]


def _merged(events: list[Json]) -> Json:
    whole: Json = {}
    for event in events:
        _merge(whole, event)
    return whole


def _join_chat(events: list[Json]) -> tuple[Json, bool]:
    whole = _merged(events)
    choices = whole.setdefault("choices", [])
    for choice in choices:
        if "delta" in choice:
            choice["message"] = choice.pop("delta")
    has_reasons = all(choice.get("finish_reason") for choice in choices)
    return whole, bool(choices) and (has_reasons or whole.get("type") == "[DONE]")


def _join_responses(events: list[Json]) -> tuple[Json, bool]:
    for event in reversed(events):
        if event.get("type") in ("response.completed", "response.incomplete"):
            return event["response"], True
    text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
    return {"output": [{"role": "assistant", "content": text}]}, False


def _join_anthropic(events: list[Json]) -> tuple[Json, bool]:
    whole: Json = {}
    for event in events:
        _merge(whole, event.get("message") or {})
        if "index" in event:
            piece = {name: value for name, value in event.get("delta", {}).items() if name != "type"}
            _merge(whole, {"content": [{"index": event["index"], **event.get("content_block", piece)}]})
        elif event.get("type") == "message_delta":
            _merge(whole, {**event["delta"], "usage": event.get("usage")})
    return whole, bool(whole.get("stop_reason"))


def _join_bedrock(events: list[Json]) -> tuple[Json, bool]:
    message: Json = {"role": "assistant", "content": []}
    whole: Json = {"output": {"message": message}}
    for event in events:
        if "contentBlockIndex" in event:
            piece = event.get("start") or event.get("delta") or {}
            _merge(message, {"content": [{"index": event["contentBlockIndex"], **piece}]})
        else:
            _merge(whole, event)
    return whole, "stopReason" in whole


def _join_gemini(events: list[Json]) -> tuple[Json, bool]:
    whole = _merged(events)
    reasons = [candidate.get("finishReason") for candidate in whole.get("candidates", ())]
    return whole, all(reasons) if reasons else "promptFeedback" in whole


def _join_ollama(events: list[Json]) -> tuple[Json, bool]:
    whole = _merged(events)
    return whole, bool(whole.get("done"))


_JOINERS: dict[Api, Callable[[list[Json]], tuple[Json, bool]]] = {
    "chat": _join_chat,
    "responses": _join_responses,
    "anthropic": _join_anthropic,
    "bedrock": _join_bedrock,
    "gemini": _join_gemini,
    "ollama": _join_ollama,
}
