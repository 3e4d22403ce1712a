"""Sends a request to an OpenAI-compatible server, and asks again where that can help."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any

from pytest_ablate.calls.kit_client import kit_client
from pytest_ablate.errors import InputError
from pytest_ablate.kit.cache import CallCache
from pytest_ablate.kit.calls import Answer, ModelError, Request
from pytest_ablate.kit.model import Model, Price
from pytest_ablate.kit.served.request import Pace, Service
from pytest_ablate.kit.served.response import NO_QUOTA, BadResponse, read_reply, read_usage

PAID_RETRIES = 2
"""The most retries after responses that held no answer but were billed."""


class OpenAI(Model):
    """A model behind an OpenAI-compatible server.

    Args:
        name: The model's name on that server.
        base_url: The server's address. The default is `OPENAI_BASE_URL`, or else OpenAI's.
        api_key: Its key. `OPENAI_API_KEY` is used only where no `base_url` is given.
        price: Dollars for a million input tokens, output tokens and, optionally, cached input tokens.
        cache: Whether to keep answers on disk, or the `CallCache` to keep them in.
        requests_per_minute: A rate limit, which xdist workers divide among them.
        retries: How often to ask again after a failure that may pass.
        timeout: Seconds to wait for each response.
        send_seed: Whether to send the trial's seeds. By default they go only to services known to take them.
        extra: Fields to add to each request's body. A field that is set to None is left out of it.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        price: Price | None = None,
        cache: bool | CallCache = False,
        requests_per_minute: float | None = None,
        retries: int = 6,
        timeout: float = 300,
        send_seed: bool | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(cache=cache, price=price)
        if requests_per_minute is not None and not requests_per_minute > 0:
            raise InputError(f"requests_per_minute is {requests_per_minute}; it must be above 0.")
        self.name = name
        self._base_url = base_url
        self._api_key = api_key
        self._retries = retries
        self._timeout = timeout
        self._send_seed = send_seed
        self._has_answered = self._has_failed = False
        self._extra = dict(extra or {})
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
        self._pace = Pace(60 * workers / requests_per_minute if requests_per_minute else 0)

    def identity(self) -> str:
        return json.dumps([self.name, self._extra])

    def _build(self) -> str:
        return f"{self._base_url or os.environ.get('OPENAI_BASE_URL', '')} {self._send_seed}"

    def _load(self) -> None:
        self._service  # noqa: B018 - made on first use, with the client.

    @cached_property
    def _service(self) -> Service:
        url = self._client.base_url
        return Service.at(url.host, url.port, self._send_seed)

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
        hooks: Any = {"request": [self._pace.wait], "response": [self._heed]}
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
        failures = billed = 0
        while True:
            with kit_client(self._price) as client:
                response = self._post(request)
            usage = replace(read_usage(response), is_booked=client.is_booked)
            try:
                reply = read_reply(response, request)
            except BadResponse as error:
                failures += 1
                if usage.input_tokens or usage.output_tokens or error.is_cut_off:
                    billed += 1
                    self._book(usage, cut_off=error.is_cut_off)
                if not error.is_transient or failures > self._retries or billed > PAID_RETRIES:
                    raise ModelError(self._without_key(f"{self.name} {error}")) from None
                self._pace.back_off(failures)
                continue
            if self._price and None in (usage.input_tokens, usage.output_tokens):
                raise ModelError(
                    f"{self.name} did not count its tokens, so its cost is unknown. Remove price=."
                )
            return replace(usage, replies=(reply,))

    def _post(self, request: Request) -> Any:
        """The response, in whatever form the server sent it."""
        import openai

        try:
            return self._send(request, self._service)
        except openai.APIStatusError as error:
            advice = " Pass its key as api_key=." if isinstance(error, openai.AuthenticationError) else ""
            cause = f"status {error.status_code}, {error.body}"
        except openai.APIError as error:
            advice, cause = "", str(error)
            self._has_failed = True
        host = self._client.base_url.host
        raise ModelError(f"{self.name} at {host} failed: {self._without_key(cause):.500}{advice}")

    def _send(self, request: Request, service: Service) -> Any:
        """The client retries a 429, a 5xx, a timeout or a lost connection by itself."""
        import openai

        # By path: the client's own method for completions is deprecated, though other servers keep them.
        path = "/completions" if isinstance(request.prompt, str) else "/chat/completions"
        body = service.body(self.name, request, self._extra)
        # With a wrong address, each call would wait out all its retries before the run could say so.
        retries = min(1, self._retries) if self._has_failed and not self._has_answered else self._retries
        try:
            return self._client.post(path, body=body, cast_to=object, options={"max_retries": retries})
        except json.JSONDecodeError as error:
            return error.doc
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            learnt = service.after(str(error.body), request)
            if learnt.body(self.name, request, self._extra) == body:
                raise
        response = self._send(request, learnt)
        self._service = learnt  # Only now is it sure that the refusal was of that field.
        return response

    def _heed(self, response: Any) -> None:
        """Sees each response before the client decides whether to retry."""
        self._has_answered = True
        self._pace.heed(response)
        if response.status_code == 429 and NO_QUOTA.encode() in response.read():
            response.headers["x-should-retry"] = "false"  # Waiting does not bring credit.

    def _without_key(self, text: str) -> str:
        return text.replace(self._api_key, "[redacted]") if self._api_key else text
