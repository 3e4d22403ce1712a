"""Keep secrets out of everything that is stored or shown.

A secret is known either by the variable that holds it, in the environment or in a `.env` file, or by its
shape, such as a provider's key or the password in a URL.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from pytest_ablate.text import storable

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(_|\d|$)|(^|_)(PAT|PASS|AUTH|\w+_PWD)$", re.I
)
_SECRET_ADDRESS = re.compile(r"WEBHOOK|HOOK_UR[LI]|CONNECTION_?STRING|CONN_?STR|(^|_)DSN$", re.I)
"""Variables whose whole value, an address, is enough to get in."""
_SHORTEST = 8
"""Shorter values, such as `MAX_TOKENS=512`, are not keys, and replacing them would garble ordinary text."""
_CUT = "..."
_SHORTEST_END, _LONGEST_END = 6, 320
_ENV_FILE = re.compile(r"(\.env([._-].+)?|.+\.env|\.envrc|\.flaskenv)(?<!\.py)")
_EXAMPLE_FILE = re.compile(r".*[._-](example|sample|template|dist)(\.env)?")

# Each pattern is tried only on text that holds its marker, which is a hundred times quicker to look for.
_KEYS = (
    ("sk-", r"sk-(?<![\w-]sk-)(?=[\w-]{0,60}\d)[\w-]{20,}"),  # OpenAI, Anthropic, OpenRouter and others
    ("k_live_", r"[sr]k_live_\w{16,}"),  # Stripe
    ("AKIA", r"AKIA[0-9A-Z]{16}\b"),  # AWS
    ("ASIA", r"ASIA(?=[A-Z]*\d)[0-9A-Z]{16}\b"),
    ("AIza", r"AIza[\w-]{35}"),  # Google
    ("ya29.", r"ya29\.[\w-]{20,}"),
    ("gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),  # GitHub
    ("github_pat_", r"github_pat_\w{30,}"),
    ("glpat-", r"glpat-[\w-]{20,}"),  # GitLab
    ("hf_", r"hf_[A-Za-z0-9]{30,}"),  # Hugging Face
    ("gsk_", r"gsk_[A-Za-z0-9]{30,}"),  # Groq
    ("xai-", r"xai-[A-Za-z0-9]{30,}"),
    ("pplx-", r"pplx-[A-Za-z0-9]{30,}"),  # Perplexity
    ("r8_", r"r8_[A-Za-z0-9]{30,}"),  # Replicate
    ("lsv2_", r"lsv2_\w{30,}"),  # LangSmith
    ("xox", r"xox[abeprs]-[A-Za-z0-9-]{10,}"),  # Slack
    ("eyJ", r"eyJ(?<![\w-]eyJ)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),  # JSON Web Tokens
    ("PRIVATE KEY", r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"),
)
_VALUE = r"""[^\s;&"'\\<>\[\]]"""
_PARAMETER = "(?i:key|api[_-]?key|(?:access_)?token|sig|(?:x-amz-)?signature)"
_FIELDS = (
    ("://", r"""(://[^/:@\s"'\[]*:)([^/@\s"'\[]+)(?=@)"""),
    ("hooks.slack.com/", r"(hooks\.slack\.com/\w+/)([\w/]{20,})"),
    ("/api/webhooks/", r"(/api/webhooks/\d+/)([\w-]{20,})"),
    ("Bearer ", r"(Bearer )((?=[\w.~+/-]{0,60}\d)[\w.~+/-]{16,}=*)"),
    (": Basic ", r"([Aa]uthorization: Basic )([\w+/]{12,}=*)"),
    ("Key=", rf"((?:Account|SharedAccess)Key=)({_VALUE}{{8,}})"),
    (";", rf"(; ?(?i:password|pwd)=)({_VALUE}+)"),
    (" password=", rf"((?:user|dbname)=[\w.-]+ password=)({_VALUE}+)"),
    ("?", rf"(\?{_PARAMETER}=)({_VALUE}{{16,}})"),  # two, since a search for one character is far quicker
    ("?", rf"(&{_PARAMETER}=)({_VALUE}{{16,}})"),
)
"""What comes before a credential, and the credential."""
_ANY_MARKER = re.compile("|".join(re.escape(marker) for marker, _ in (*_KEYS, *_FIELDS)))
_CHARACTERS = {marker: frozenset(marker) for marker, _ in (*_KEYS, *_FIELDS)}
_ALL_CHARACTERS = frozenset().union(*_CHARACTERS.values())
_SHORT_TEXT = 200
"""Up to this length, one search for all the markers is quicker than one for each."""
_compiled = functools.cache(re.compile)


def is_env_file(name: str) -> bool:
    """Whether a file of this name holds environment variables, such as `.env` or `prod.env`."""
    return bool(_ENV_FILE.fullmatch(name))


def read_env_file(path: Path) -> dict[str, str]:
    """The variables of a `.env` file, as they are written. A file that cannot be read has none."""
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return {
                line.key: line.value for line in parse_stream(file) if line.key and line.value is not None
            }
    except OSError:
        return {}


def without_shapes(text: str, *, labelled: bool = True) -> str:
    """The text without anything that looks like a credential. `labelled` keeps different keys different."""

    if len(text) < _SHORT_TEXT and not _ANY_MARKER.search(text):
        return text

    def label(found: re.Match[str]) -> str:
        digest = hashlib.sha256(found[0].encode(errors="replace")).hexdigest()[:6]
        return f"[redacted key {digest}]" if labelled else ""

    # One character is found fifty times as quickly as a marker, and most texts lack some of them.
    present = {character for character in _ALL_CHARACTERS if character in text}
    for marker, pattern in _KEYS:
        if _CHARACTERS[marker] <= present and marker in text:
            text = _compiled(pattern).sub(label, text)
    for marker, pattern in _FIELDS:
        if _CHARACTERS[marker] <= present and marker in text:
            text = _compiled(pattern).sub(r"\1[redacted]", text)
    return text


class Redactor:
    """Remembers each secret that it has seen, since fixtures and strategies set and unset variables."""

    def __init__(self) -> None:
        self._secrets: dict[str, str] = {}
        self._seen: set[tuple[str, str]] = set()
        self._variables: dict[Any, Any] = {}

    def refresh(self) -> None:
        """Learn the secrets in the variables that have been set since the last time."""
        # This runs for each item, and the dict behind `os.environ` is far quicker to go through.
        now = dict(getattr(os.environ, "_data", os.environ))
        new = now.items() - self._variables.items()
        self.note({os.fsdecode(name): os.fsdecode(value) for name, value in new})
        self._variables = now

    def note(self, variables: Mapping[str, str | None]) -> None:
        new = {(name, value) for name, value in variables.items() if value} - self._seen
        if not new:
            return
        self._seen |= new
        secrets = dict(self._secrets)  # a copy, since other threads may be reading
        for name, value in sorted(new):
            for secret in _secrets_in(name, value):
                if len(secret) >= _SHORTEST and not re.search("[\ud800-\udfff]", secret):
                    for spelling in (secret, urllib.parse.quote(secret, safe=""), _in_json(secret)):
                        secrets.setdefault(spelling, f"[redacted {name}]")
        # Longest first, or a secret that contains another would be left half visible.
        self._secrets = dict(sorted(secrets.items(), key=lambda item: -len(item[0])))

    def note_file(self, path: Path) -> None:
        self.note(read_env_file(path))

    def note_folder(self, folder: Path) -> None:
        """Learn the secrets in a folder's `.env` files, which a subprocess may read unseen."""
        for path in folder.glob("*env*"):
            if is_env_file(path.name) and not _EXAMPLE_FILE.fullmatch(path.name) and path.is_file():
                self.note_file(path)

    def __call__(self, text: str) -> str:
        """`text` without secrets, and without the lone surrogates that UTF-8 cannot hold."""
        if len(text) >= _SHORTEST:
            if len(os.environ) != len(self._variables):
                self.refresh()
            for secret, label in self._secrets.items():
                if secret in text:
                    text = text.replace(secret, label)
            if _CUT in text:
                text = self._without_ends(text)
            text = without_shapes(text)
        return storable(text)

    def _without_ends(self, text: str) -> str:
        """pytest and `reprlib` shorten a value to its two ends, either of which may be part of a secret."""
        for secret, label in self._secrets.items():
            if secret[:_SHORTEST_END] in text or secret[-_SHORTEST_END:] in text:
                for length in range(min(len(secret), _LONGEST_END), _SHORTEST_END - 1, -1):
                    text = text.replace(secret[:length] + _CUT, label + _CUT)
                    text = text.replace(_CUT + secret[-length:], _CUT + label)
        return text

    def finds(self, text: str) -> bool:
        """Whether some text, which may be JSON, holds a secret."""
        return self(text) != storable(text)

    def within(self, value: Any) -> Any:
        """Redact every text in some JSON data."""
        if isinstance(value, dict):
            return {self(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        return self(value) if isinstance(value, str) else value


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if _SECRET_NAME.search(name):
        yield from (value, *re.split(r"[,\s]+", value))
    elif _SECRET_ADDRESS.search(name) and re.search("://|=", value):
        yield value
        # An HTTP client's error names the host and the path apart.
        yield from (part for part in re.split(r"[/@?]", value)[2:] if len(part) >= 16 and "." not in part)
    for marker, pattern in _FIELDS:
        if marker in value:
            yield from (found[2] for found in _compiled(pattern).finditer(value))


def _in_json(text: str) -> str:
    return orjson.dumps(text).decode()[1:-1]


redact = Redactor()
