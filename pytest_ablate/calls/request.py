"""An HTTP request to a model: which API it speaks, and what makes two requests the same."""

from __future__ import annotations

import functools
import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias
from urllib.parse import SplitResult, unquote, urlsplit

Api: TypeAlias = Literal[
    "chat", "responses", "embeddings", "anthropic", "gemini", "bedrock", "ollama", "other"
]
"""A wire format. "chat" is OpenAI's chat and text completions. The replies of "other" are not read."""

_ROUTES: tuple[tuple[str, Api, tuple[str, ...]], ...] = (
    (r"/completions$", "chat", ("messages", "prompt")),
    (r"/responses$", "responses", ("model", "prompt")),
    (r"/api/(chat|generate|embed|embeddings)$", "ollama", ("model",)),
    (r"/embeddings$", "embeddings", ("input",)),
    (r"/messages$", "anthropic", ("model", "max_tokens")),
    (r"(:(streamR|r)awPredict|/invoke(-with-response-stream)?)$", "anthropic", ("anthropic_version",)),
    (r":(streamG|g)enerateContent$", "gemini", ("contents",)),
    (r":(embedContent|batchEmbedContents)$", "gemini", ("content", "requests")),
    (r"/model/.+/converse(-stream)?$", "bedrock", ("messages", "promptVariables")),
    (r"/model/.+/invoke(-with-response-stream)?$", "other", ()),
)
"""The end of a path, its API, and fields of which the body must have one."""
_MODEL_PATH = re.compile("|".join(pattern for pattern, _, _ in _ROUTES))
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments|endpoints)/(.+?)(?::[a-zA-Z]+|/[a-z/-]+)$")
_CHANGES_NOTHING = re.compile(
    r"(count[_-]?tokens|input_tokens|tokenize|rerank(ing)?|moderations|/api/show|/audio/\w+|/images/\w+)$",
    re.I,
)

_LOOPBACK = re.compile(r"(.*\.)?localhost|127\.[\d.]+|0\.0\.0\.0|::1?")
_VOLATILE_HEADER = re.compile(
    r"cookie|date|connection|content-length|accept-encoding|user-agent|x-goog-api-client|idempotency-key"
    r"|x-stainless-.*|amz-sdk-.*|x-amz-(date|content-sha256|security-token)|x-litellm-call-id"
    r"|traceparent|tracestate|baggage|b3|x-b3-.*|x-datadog-.*|(sentry|langsmith)-trace|x-amzn-trace-id"
    r"|x-cloud-trace-context|(x-)?(ms-)?(client-)?(request|correlation)-id"
)
_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_SECRET_HEADER = re.compile(r".*(?<!idempotency-)(key|token|secret|password)")
UNIX_SOCKET = (":socket", "unix")
"""A header that an adapter adds, since the address of such a request says nothing of its server."""
_KEY_IN_URL = re.compile(r"(?<=[?&])key=([^&]*)")
_AWS_KEY = re.compile(r"Credential=(\w+)")
_VOLATILE_FIELDS = ("prompt_cache_key", "user", "safety_identifier", "metadata")
_TOOL_CALL_ID = re.compile(
    rb'"(?:tool_call_id|tool_use_id|call_id|toolUseId)": ?"([^"\\]+)"|"id": ?"((?:pyd_ai_|adk-)[\w-]{32,})"'
)
_ID_FIELD = re.compile(rb'("(?:id|tool_call_id|tool_use_id|call_id|toolUseId)": ?")([^"\\]+)')

_STATE = (
    *("conversation", "previous_response_id", "background", "container", "mcp_servers"),
    *("web_search_options", "cachedContent", "promptVariables", "guardrailConfig"),
)
_OWN_TOOL_FIELDS = frozenset({"functionDeclarations", "function_declarations"})


def may_be_model_call(method: str, path: str) -> bool:
    """A quick test, which spares all other traffic the reading of its body."""
    return method == "POST" and bool(_MODEL_PATH.search(path))


def may_change_host(method: str, path: str) -> bool:
    """Whether a request that is no model call could change what its host answers."""
    return method not in ("GET", "HEAD", "OPTIONS") and not _CHANGES_NOTHING.search(path)


def host_of(url: str) -> str:
    """The host and port, in one spelling."""
    parts = urlsplit(url)
    name = "localhost" if is_loopback(str(parts.hostname)) else parts.hostname
    return f"{name}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def is_loopback(name: str) -> bool:
    return bool(_LOOPBACK.fullmatch(name))


@dataclass(frozen=True)
class Request:
    """One request to a model, as it is about to be sent."""

    api: Api
    url: str
    headers: tuple[tuple[str, str], ...]
    """With their names in lower case."""
    content: bytes
    body: dict[str, Any]
    timeout: float | None
    """The seconds for which its client waits for data."""

    @classmethod
    def read(
        cls, url: str, headers: Iterable[tuple[str, str]], content: bytes, timeout: float | None
    ) -> Request | None:
        """None if this POST is no call to a model."""
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            return None
        path = urlsplit(url).path
        for pattern, api, fields in _ROUTES if isinstance(body, dict) else ():
            if re.search(pattern, path) and (not fields or not body.keys().isdisjoint(fields)):
                named = tuple((name.lower(), value) for name, value in headers)
                return cls(api, url, named, content, body, timeout)
        return None

    @functools.cached_property
    def address(self) -> SplitResult:
        return urlsplit(self.url)

    @functools.cached_property
    def host(self) -> str:
        return host_of(self.url)

    @functools.cached_property
    def model(self) -> str:
        """The name that was asked for. Gemini and Bedrock have it in the path alone."""
        in_path = _MODEL_IN_PATH.search(self.address.path)
        return str(self.body.get("model") or (unquote(in_path[1]) if in_path else "an unnamed model"))

    @functools.cached_property
    def credentials(self) -> list[str]:
        """Its keys. Of an AWS signature, which differs each time, the id of the key."""
        values = [value for name, value in self.headers if name in _CREDENTIAL_HEADERS]
        values = [found[1] if (found := _AWS_KEY.search(value)) else value for value in values]
        return [value.rpartition(" ")[2] for value in values] + _KEY_IN_URL.findall(self.url)

    @property
    def secrets(self) -> list[str]:
        """Its credentials, and the long values of other headers that are named like one."""
        others = (
            value for name, value in self.headers if len(value) >= 16 and _SECRET_HEADER.fullmatch(name)
        )
        return [*self.credentials, *others]

    @property
    def account(self) -> str:
        """A short hash of the credentials, since a gateway may choose the model by them."""
        return digest_of(sorted(self.credentials))[:8]

    @functools.cached_property
    def digest(self) -> str:
        """A hash of all that could change the reply, the credentials apart."""
        headers = sorted(
            (name, value)
            for name, value in self.headers
            if name not in _CREDENTIAL_HEADERS and not _VOLATILE_HEADER.fullmatch(name)
            if (name, value) != ("host", self.address.netloc)
        )
        content = self.content
        if not self.body.keys().isdisjoint(_VOLATILE_FIELDS):
            # Keys are not sorted: the order of a schema's properties changes what a model writes.
            content = json.dumps(self.stable_body).encode()
        body = hashlib.sha256(_with_numbered_ids(content)).hexdigest()
        return digest_of(
            [self.host, self.address.path, _KEY_IN_URL.sub("", f"?{self.address.query}"), headers, body]
        )

    @property
    def stable_body(self) -> dict[str, Any]:
        """The body without the fields that only label a request, which frameworks fill at random."""
        return {name: value for name, value in self.body.items() if name not in _VOLATILE_FIELDS}

    @functools.cached_property
    def state(self) -> str | None:
        """The field by which it depends on, or changes, something that the provider keeps or runs."""
        body = self.body
        if field := next((name for name in _STATE if body.get(name) not in (None, False)), None):
            return field
        if self.api == "responses" and (body.get("prompt") or b'"item_reference"' in self.content):
            return "prompt" if body.get("prompt") else "item_reference"
        for tool in tools if isinstance(tools := body.get("tools"), list) else ():
            if not isinstance(tool, dict):
                continue
            if self.api == "gemini":
                if hosted := sorted(tool.keys() - _OWN_TOOL_FIELDS):
                    return str(hosted[0])
            elif tool.get("type") not in (None, "function", "custom"):
                return str(tool["type"])
        return None


def digest_of(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _with_numbered_ids(content: bytes) -> bytes:
    """Tool calls' ids as numbers in their order, because clients invent ids where a reply had none."""
    ids = dict.fromkeys(named or invented for named, invented in _TOOL_CALL_ID.findall(content))
    if not ids:
        return content
    numbers = {each: b"#%d" % number for number, each in enumerate(ids)}
    return _ID_FIELD.sub(lambda found: found[1] + numbers.get(found[2], found[2]), content)
