"""A trial's model calls as they are stored with it.

Each request of a conversation repeats all its earlier turns. So a turn is stored once, and a call names its
turns by ranges of their numbers.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import orjson

from pytest_ablate.store.record import LARGEST_TEXT
from pytest_ablate.store.redact import redact

Source: TypeAlias = Literal["sent", "shared", "reused"]
"""Where a reply came from: the provider, another strategy of this session, or an earlier session."""
SETTINGS = "settings"
"""The role of a request's first turn, which holds its model, its tools and its other fields as JSON."""


class Turn(NamedTuple):
    """One message of a conversation, or one tool call or tool result."""

    role: str
    text: str


@dataclass(frozen=True)
class Exchange:
    """One request and what came of it."""

    number: int
    """The order in which the trial started it, from 0."""
    role: str | None
    """"judge" or "user", for a call that is not the strategy's own."""
    url: str
    model: str
    digest: str
    """The same for requests that are the same."""
    source: Source
    seconds: float
    request: Sequence[Turn]
    reply: Sequence[Turn] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    error: str | None = None


class Transcript:
    """The calls of one attempt at a trial, without their secrets."""

    def __init__(self) -> None:
        self._numbers: dict[Turn, int] = {}
        self._turns: list[tuple[str, str]] = []
        self._calls: list[dict[str, Any]] = []
        self._size = 0

    def add(self, exchange: Exchange) -> None:
        fields = {name: redact(v) if isinstance(v, str) else v for name, v in vars(exchange).items()}
        fields |= {"request": self._ranges(exchange.request), "reply": self._ranges(exchange.reply)}
        self._calls.append(fields)

    def to_text(self) -> str | None:
        calls = sorted(self._calls, key=lambda call: call["number"])
        return orjson.dumps({"turns": self._turns, "calls": calls}).decode() if calls else None

    def _ranges(self, turns: Iterable[Turn]) -> list[list[int]]:
        ranges: list[list[int]] = []
        for turn in turns:
            number = self._numbers.setdefault(turn, len(self._turns))
            if number == len(self._turns):
                self._size += len(turn.text)
                text = turn.text if self._size < LARGEST_TEXT else "[left out: the transcript is too long]"
                self._turns.append((redact(turn.role), redact(text)))
            if ranges and ranges[-1][1] == number:
                ranges[-1][1] += 1
            else:
                ranges.append([number, number + 1])
        return ranges


def read_transcript(text: str | None) -> list[Exchange]:
    """The calls in the order in which they started."""
    if not text:
        return []
    stored = orjson.loads(text)
    turns = [Turn(*turn) for turn in stored["turns"]]
    for call in stored["calls"]:
        for name in ("request", "reply"):
            call[name] = [turn for start, end in call[name] for turn in turns[start:end]]
    return [Exchange(**call) for call in stored["calls"]]
