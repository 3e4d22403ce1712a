"""Keep the environment's secrets out of everything that is stored."""

from __future__ import annotations

import os
import re

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(_|\d|$)|(^|_)(PAT|PASS|AUTH)$", re.I)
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
        environment = set(os.environ.items())
        self._variables = len(environment)
        for name, value in sorted(environment - self._seen):
            whole = [value, *re.split(r"[,\s]+", value)] if _SECRET_NAME.search(name) else []
            for secret in (*whole, *_URL_PASSWORD.findall(value)):
                if len(secret) >= _SHORTEST:
                    self._secrets.setdefault(secret, f"[redacted {name}]")
        self._seen |= environment
        # Longest first, or a secret that contains another would be left half visible.
        self._secrets = dict(sorted(self._secrets.items(), key=lambda item: -len(item[0])))

    def __call__(self, text: str) -> str:
        """`text` without secrets, and without the lone surrogates that UTF-8 cannot hold."""
        if len(os.environ) != self._variables:
            self.refresh()
        for secret, label in self._secrets.items():
            if secret in text:
                text = text.replace(secret, label)
        return text if text.isascii() else text.encode(errors="backslashreplace").decode()


redact = Redactor()
