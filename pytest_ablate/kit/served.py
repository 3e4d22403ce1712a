"""A model behind an OpenAI-compatible server: vLLM, Ollama, llama-server or a hosted one."""

from __future__ import annotations

import json
import os
import statistics
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.kit.cache import CallCache
from pytest_ablate.kit.calls import Answer, ModelError, Reply, Request, ToolCall
from pytest_ablate.kit.model import Model

LONGEST_PAUSE = 60.0


class OpenAI(Model):
    """The `openai` client retries a 429, a 5xx, a timeout or a lost connection, and obeys Retry-After."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        price: tuple[float, float] | None = None,
        cache: bool | CallCache = False,
        requests_per_minute: float | None = None,
        retries: int = 6,
        timeout: float = 300,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """`extra` is added to the body of each request, for what is particular to one server."""
        super().__init__(cache=cache, price=price)
        if requests_per_minute is not None and not requests_per_minute > 0:
            raise InputError(f"requests_per_minute is {requests_per_minute}; it must be above 0.")
        self.name = name
        self._base_url = base_url
        self._api_key = api_key
        self._retries = retries
        self._timeout = timeout
        self._extra = dict(extra or {})
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
        self._pace = _Pace(60 * workers / requests_per_minute if requests_per_minute else 0)

    def identity(self) -> str:
        return json.dumps([self.name, self._extra])

    def _build(self) -> str:
        return self._base_url or os.environ.get("OPENAI_BASE_URL", "")

    def _load(self) -> None:
        self._client  # noqa: B018 - made on first use.

    @cached_property
    def _client(self) -> Any:
        try:
            import openai
        except ImportError:
            raise InputError(f"{self.name} needs pytest-ablate's openai extra: pip install openai") from None
        # The key in the environment is OpenAI's: a server that the code names gets only the key given for it.
        key = self._api_key or ("none" if self._base_url else os.environ.get("OPENAI_API_KEY"))
        if not key:
            raise InputError(f"{self.name} needs a key. Set OPENAI_API_KEY, or pass api_key= or base_url=.")
        hooks: Any = {"request": [self._pace.wait], "response": [self._pace.heed]}
        return openai.OpenAI(
            base_url=self._base_url,
            api_key=key,
            max_retries=self._retries,
            timeout=self._timeout,
            http_client=openai.DefaultHttpxClient(event_hooks=hooks),
        )

    def _split(self, request: Request) -> list[Request]:
        """One call a sample. Servers differ over `n`: some ignore it, and some refuse it."""
        if request.embed:
            raise InputError(
                f"embed=True needs a local model: the server of {self.name} has no hidden states."
            )
        seeds = [request.seed, *(Random(f"{request.seed}/{i}").getrandbits(31) for i in range(1, request.k))]
        return [replace(request, k=1, seed=seed) for seed in seeds]

    def _generate(self, request: Request) -> Answer:
        import openai

        # By path: the client's own method for completions is deprecated, though other servers keep them.
        path = "/completions" if isinstance(request.prompt, str) else "/chat/completions"
        try:
            response = self._client.post(path, body=self._body(request), cast_to=object)
        except openai.APIError as error:
            advice = " Pass its key as api_key=." if isinstance(error, openai.AuthenticationError) else ""
            cause = str(error).replace(self._api_key, "[redacted]") if self._api_key else str(error)
            host = self._client.base_url.host
            raise ModelError(f"{self.name} at {host} failed: {cause:.500}{advice}") from None
        except json.JSONDecodeError as error:
            response = error.doc
        try:
            choice, usage = response["choices"][0], response.get("usage") or {}
            message = {"content": choice["text"]} if path == "/completions" else {**choice["message"]}
        except (LookupError, TypeError):
            raise ModelError(
                f"{self.name} sent no answer. Check base_url. It sent {response!r:.200}"
            ) from None
        tokens = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if self._price and None in tokens:
            raise ModelError(f"{self.name} did not count its tokens, so its cost is unknown. Remove price=.")
        try:
            return Answer((self._read(choice, message, request),), *tokens)
        except ModelError as error:
            error.spent = Answer((), *tokens)
            raise

    def _body(self, request: Request) -> dict[str, Any]:
        is_chat = not isinstance(request.prompt, str)
        # OpenAI's newer models refuse `max_tokens`, and Ollama knows no other name for it.
        is_new = is_chat and self._client.base_url.host == "api.openai.com"
        arguments: dict[str, Any] = {
            "model": self.name,
            "messages" if is_chat else "prompt": request.prompt,
            "max_completion_tokens" if is_new else "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
        }
        if request.stop:
            arguments["stop"] = list(request.stop)
        if request.logprobs:
            arguments["logprobs"] = True if is_chat else 1
        if request.schema is not None:
            shape = {"name": "reply", "schema": request.schema}
            arguments["response_format"] = {"type": "json_schema", "json_schema": shape}
        if request.tools:
            arguments["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
            arguments["tool_choice"] = request.tool_choice
        return arguments | self._extra

    def _read(self, choice: Any, message: Any, request: Request) -> Reply:
        if (reason := choice.get("finish_reason")) in ("error", "abort", "content_filter"):
            raise ModelError(f"{self.name} broke off its answer (finish_reason {reason!r}).")
        cut_off = reason == "length"
        logprob = self._mean_logprob(choice.get("logprobs") or {}) if request.logprobs else None
        calls = () if cut_off else tuple(map(self._read_call, message.get("tool_calls") or ()))
        return Reply(message.get("content") or message.get("refusal") or "", cut_off, calls, logprob)

    def _read_call(self, call: Any) -> ToolCall:
        name, text = call["function"]["name"], call["function"].get("arguments")
        with suppress(TypeError, ValueError):
            if isinstance(arguments := json.loads(text or "{}"), dict):
                return ToolCall(name, arguments, call.get("id", "call"))
        raise ModelError(f"{self.name} called {name} with arguments that are no JSON object: {text!r:.200}")

    def _mean_logprob(self, given: Any) -> float:
        values = given.get("token_logprobs") or [token["logprob"] for token in given.get("content") or ()]
        if not values:
            raise ModelError(f"{self.name} sent no log-probabilities. Call it without logprobs=True.")
        return statistics.fmean(values)


class _Pace:
    """Spaces a model's requests, and holds them all back when the server has told one of them to wait."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._turn = threading.Lock()
        self._next = self._resume = 0.0

    def wait(self, _request: object) -> None:
        with self._turn:
            while (left := max(self._next, self._resume) - time.monotonic()) > 0:
                time.sleep(left)
            self._next = time.monotonic() + self._interval

    def heed(self, response: Any) -> None:
        if response.status_code == 429:
            with suppress(ValueError):  # It may be a date, which the refused call obeys alone.
                pause = min(LONGEST_PAUSE, float(response.headers.get("retry-after", 0)))
                self._resume = max(self._resume, time.monotonic() + pause)
