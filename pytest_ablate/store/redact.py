"""Keep the environment's secrets out of everything that is stored."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import orjson

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(_|\d|$)|(^|_)(PAT|PASS|AUTH)$", re.I
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SHORTEST = 8
"""Shorter values, such as `MAX_TOKENS=512`, are not keys, and replacing them would garble ordinary text."""


class Redactor:
    """Remembers each secret that it has seen, since fixtures and strategies set and unset variables."""

    def __init__(self) -> None:
        self._secrets: dict[str, str] = {}
        self._seen: set[tuple[str, str]] = set()
        self._variables = -1

    def refresh(self) -> None:
        self._variables = len(os.environ)
        self.note(os.environ)

    def note(self, variables: Mapping[str, str | None]) -> None:
        new = {(name, value) for name, value in variables.items() if value} - self._seen
        if not new:
            return
        self._seen |= new
        secrets = dict(self._secrets)  # a copy, since other threads may be reading
        for name, value in sorted(new):
            whole = [value, *re.split(r"[,\s]+", value)] if _SECRET_NAME.search(name) else []
            for secret in (*whole, *_URL_PASSWORD.findall(value)):
                if len(secret) >= _SHORTEST and not re.search("[\ud800-\udfff]", secret):
                    secrets.setdefault(secret, f"[redacted {name}]")
        # Longest first, or a secret that contains another would be left half visible.
        self._secrets = dict(sorted(secrets.items(), key=lambda item: -len(item[0])))

    def __call__(self, text: str) -> str:
        """`text` without secrets, and without the lone surrogates that UTF-8 cannot hold."""
        if len(os.environ) != self._variables:
            self.refresh()
        for secret, label in self._secrets.items():
            if secret in text:
                text = text.replace(secret, label)
        return text if text.isascii() else text.encode(errors="backslashreplace").decode()

    def finds(self, json_text: str) -> bool:
        """Whether some JSON holds a secret: a quick test before the slower `within`."""
        return any(orjson.dumps(secret).decode()[1:-1] in json_text for secret in self._secrets)

    def within(self, value: Any) -> Any:
        """Redact every text in some JSON data."""
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        return self(value) if isinstance(value, str) else value


redact = Redactor()
