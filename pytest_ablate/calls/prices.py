"""The tokens of a reply, and their list price: from genai-prices' own data or the project's settings."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_ablate.calls.request import Api, Request
from pytest_ablate.calls.response import MALFORMED, Json
from pytest_ablate.settings import Price

_READERS: dict[Api, tuple[str, str]] = {
    "chat": ("openai", "chat"),
    "responses": ("openai", "responses"),
    "embeddings": ("openai", "embeddings"),
    "anthropic": ("anthropic", "default"),
    "gemini": ("google", "default"),
    "bedrock": ("aws", "default"),
}
"""For each API, the provider and the flavour under which genai-prices reads its counts."""


@dataclass(frozen=True)
class Tokens:
    """What one call is billed for."""

    input: int
    """Cached tokens included."""
    output: int
    """Reasoning tokens included."""
    cached_input: int = 0
    detail: Any = None
    """genai-prices' `Usage`, which also knows of audio, searches and writes to a cache."""


def version_of(data: Json) -> str:
    """The model as its reply names it, such as `gpt-4.1-mini-2025-04-14`. Empty if it names none."""
    return str(data.get("model") or data.get("modelVersion") or "")


def chat_tokens(usage: Mapping[str, Any]) -> tuple[int | None, int | None, int | None]:
    """The input, output and cached input tokens of a chat completion, which servers count in several ways."""
    read, written, total = (usage.get(f"{part}_tokens") for part in ("prompt", "completion", "total"))
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    # OpenAI counts reasoning within completion_tokens. Gemini and Grok count it only in the total.
    if total is not None and read is not None:
        written = max(written or 0, total - read)
    elif reasoning and reasoning > (written or 0):
        written = (written or 0) + reasoning
    return read, written, cached or usage.get("prompt_cache_hit_tokens")


def read_tokens(api: Api, data: Json) -> Tokens | None:
    """None where the reply does not count them."""
    try:
        if api == "ollama":  # it leaves out a count that is 0, as the prompt's is when all of it was cached
            counts = data.get("prompt_eval_count"), data.get("eval_count")
            return None if counts == (None, None) else Tokens(int(counts[0] or 0), int(counts[1] or 0))
        if api == "chat":
            read, written, cached = chat_tokens(data["usage"])
            details = {**(data["usage"].get("prompt_tokens_details") or {}), "cached_tokens": cached}
            mended = {"prompt_tokens": read, "completion_tokens": written, "prompt_tokens_details": details}
            data = {"usage": data["usage"] | mended}
        provider, flavour = _READERS[api]
        _, usage = _provider(provider).extract_usage(data, api_flavor=flavour)
        read, written, cached = (
            usage.reported_value(f"{kind}_tokens") for kind in ("input", "output", "cache_read")
        )
        # Some gateways count nothing, and say 0.
        return Tokens(int(read or 0), int(written or 0), int(cached or 0), usage) if read or written else None
    except MALFORMED:
        return None


class Prices:
    """A model's price on the host that serves it. The same name on another host may be free, or dearer."""

    def __init__(self, declared: Mapping[str, Price]) -> None:
        _provider(
            "openai"
        )  # the first use loads the data, which must not hold up a reply that others wait for
        self._declared = declared
        self._rates: dict[tuple[str, str], Price | None] = {}

    def cost(self, request: Request, data: Json, tokens: Tokens, given: Price | None = None) -> float | None:
        """Dollars at list price, or None if the model has none. A `given` price overrules all others."""
        names = [request.model, version_of(data)]
        if price := given or next((self._declared[name] for name in names if name in self._declared), None):
            return price.of(tokens.input, tokens.output, tokens.cached_input)
        import genai_prices

        usage = tokens.detail or genai_prices.Usage(input_tokens=tokens.input, output_tokens=tokens.output)
        counts = data["usage"] if isinstance(data.get("usage"), dict) else {}
        context = {
            name: value
            for name in ("service_tier", "speed")
            if isinstance(value := data.get(name) or counts.get(name), str)
        }
        origin = f"{request.address.scheme}://{request.address.hostname}/"
        for name in filter(None, reversed(names)):
            try:
                price_list = genai_prices.calc_price(
                    usage, name, provider_api_url=origin, price_context=context
                )
            except MALFORMED:
                continue
            return float(price_list.total_price)
        return None

    def rate(self, request: Request) -> Price | None:
        """The plain price of a request's model, to estimate a call by before it is made."""
        key = (request.host, request.model)
        if key not in self._rates:
            read, written = (self.cost(request, {}, tokens) for tokens in (Tokens(1000, 0), Tokens(0, 1000)))
            self._rates[key] = None if read is None else Price(read * 1000, (written or 0.0) * 1000)
        return self._rates[key]


@functools.cache
def _provider(name: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().find_provider(None, name, None)
