"""Reads a server's response, and refuses one that holds no answer to score."""

from __future__ import annotations

import json
import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_ablate.calls.prices import chat_tokens
from pytest_ablate.kit.calls import Answer, Reply, Request, ToolCall
from pytest_ablate.kit.thinking import split_thinking

NO_QUOTA = "insufficient_quota"
_FINISHED = ("stop", "tool_calls", "eos", "eos_token", "stop_sequence", "end_turn", "tool_use")
_CUT_OFF = ("length", "model_length", "max_tokens")
_FILTERED = ("content_filter", "safety", "recitation", "prohibited_content", "refusal", "sensitive")
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_NOT_SENT_BACK = ("role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call")


class BadResponse(Exception):
    """A response that holds no answer. Its message follows the model's name."""

    def __init__(self, message: str, *, is_transient: bool = False, is_cut_off: bool = False) -> None:
        super().__init__(message)
        self.is_transient = is_transient
        """Whether asking again can help."""
        self.is_cut_off = is_cut_off


def read_usage(response: Any) -> Answer:
    """The tokens that the response is billed for, as an answer without replies."""
    usage = response.get("usage") if isinstance(response, Mapping) else None
    return Answer((), *chat_tokens(usage)) if isinstance(usage, Mapping) else Answer(())


def read_reply(response: Any, request: Request) -> Reply:
    """The response's first choice. `BadResponse` says why there is none to use."""
    try:
        _raise_reported_error(response)
        if response["choices"] in (None, []):
            raise BadResponse(f"sent no answer: {response!r:.200}", is_transient=True)
        _raise_reported_error(response["choices"][0])
        return _read_choice(response["choices"][0], request)
    except (LookupError, TypeError, AttributeError):
        raise BadResponse(f"sent no answer. Check base_url. It sent {response!r:.200}") from None


def _raise_reported_error(part: Any) -> None:
    """A gateway that has already sent its status, 200, reports a failure in the body."""
    error = part.get("error") or (part if part.get("object") == "error" else None)
    if error:
        code = str(error.get("code")) if isinstance(error, Mapping) else ""
        is_refusal = code.isdecimal() and 400 <= int(code) < 500 and code not in ("408", "409", "429")
        is_final = is_refusal or NO_QUOTA in str(error) or "invalid_request" in str(error)
        raise BadResponse(f"failed: {error!r:.500}", is_transient=not is_final)


def _read_choice(choice: Any, request: Request) -> Reply:
    is_chat = not isinstance(request.prompt, str)
    message = choice["message"] if is_chat else {"content": choice["text"]}
    reason = str(choice.get("finish_reason")).lower()
    if reason not in _FINISHED + _CUT_OFF:
        raise BadResponse(
            f"broke off its answer (finish_reason {choice.get('finish_reason')!r}).",
            is_transient=not reason.startswith(_FILTERED),
        )
    cut_off = reason in _CUT_OFF
    calls = () if cut_off else tuple(map(_read_call, message.get("tool_calls") or ()))
    text = _text_of(message.get("content")) or message.get("refusal") or ""
    reply = Reply(text, cut_off, calls)
    if is_chat:
        reply = _with_thinking_apart(reply, message)
    # A continuation may rightly be blank, or meet a stop text at once.
    is_blank = (
        not reply.text.strip() if is_chat else not (text or (request.stop and message["content"] == ""))
    )
    if is_blank and cut_off:
        raise BadResponse(
            "reached its limit of tokens before it answered, as a model does that spends them on thinking. "
            "Raise max_tokens, or have it think less.",
            is_cut_off=True,
        )
    if is_blank and not calls:
        raise BadResponse("sent an empty reply.", is_transient=True)
    return replace(reply, logprob=_mean_logprob(choice.get("logprobs") or {})) if request.logprobs else reply


def _text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    texts = []
    for part in content:
        if part["type"] in ("text", "output_text") and not part.get("thought"):
            texts.append(part["text"])
        elif part["type"] == "refusal":
            texts.append(part["refusal"])
    return "".join(texts)


def _with_thinking_apart(reply: Reply, message: Mapping[str, Any]) -> Reply:
    """The reply without its thinking, and with whatever the server needs back in the next request."""
    thinking, text = split_thinking(reply.text)
    apart = [message[name] for name in _REASONING_FIELDS if isinstance(message.get(name), str)]
    kept = {name: value for name, value in message.items() if value and name not in _NOT_SENT_BACK}
    if not reply.tool_calls:  # Some servers refuse earlier turns' reasoning, but need that of a tool call.
        kept = {name: value for name, value in kept.items() if name not in _REASONING_FIELDS}
    elif message.get("content") and message["content"] != text:
        kept["content"] = message["content"]
    return replace(reply, text=text, thinking=thinking or next(iter(apart), ""), extra=kept)


def _read_call(call: Any) -> ToolCall:
    name, given = call["function"]["name"], call["function"].get("arguments") or {}
    try:
        arguments = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise BadResponse(f"called {name} with arguments that are no JSON object: {given!r:.200}")
    extra = {key: value for key, value in call.items() if key not in ("id", "type", "index", "function")}
    signed = {key: value for key, value in call["function"].items() if key not in ("name", "arguments")}
    return ToolCall(
        name, arguments, call.get("id") or "call", extra | ({"function": signed} if signed else {})
    )


def _mean_logprob(given: Any) -> float:
    values = given.get("token_logprobs") or [token["logprob"] for token in given.get("content") or ()]
    if not values:
        raise BadResponse("sent no log-probabilities. Call it without logprobs=True.")
    return statistics.fmean(values)
