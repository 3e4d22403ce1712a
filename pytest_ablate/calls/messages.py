"""What a process that makes calls and the session's coordinator say to each other, as plain data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from pytest_ablate.store.transcript import Source


@dataclass(frozen=True)
class Ask:
    """A request that is about to be sent."""

    id: str
    host: str
    model: str
    """The host, the model's name and the caller's role: the calls that cost about alike."""
    study: str | None = None
    """With `strategy`, None for a call that no trial owns."""
    strategy: str | None = None
    key: str | None = None
    """The same for requests that may have one reply. None for one that must be sent."""
    account: str = ""
    server: str = ""
    """For a server on this machine, which process it is."""
    is_chained: bool = False
    """Whether it continues an earlier response, which the provider keeps only for a time."""
    least: float = 0.0
    """About what its input costs, in dollars."""
    most: float = 0.0
    """What it would cost with a very long reply."""
    may_wait: bool = True
    holds_a_stream: bool = False
    """Whether its trial has a reply open, whose end it must therefore not wait for."""
    fallbacks: bool = False
    is_only_counted: bool = False
    """Whether it is never refused: it left before the session's run was open, or is an ordinary test's."""


@dataclass(frozen=True)
class Answer:
    """Whether to send a request, and its reply if not."""

    source: Source | Literal["refused"]
    reply: bytes | None = None
    age: float = 0.0
    """Of a reused reply, in seconds."""
    is_paced: bool = True
    estimate: float | None = None
    """What such a call has cost at most, if any has ended yet."""
    unshared: str | None = None
    """Why a request with a key is sent without regard to others like it."""
    was_held: bool = False
    """Whether it had to wait for room in the budget."""


@dataclass(frozen=True)
class Outcome:
    """How a call ended."""

    id: str
    cost: float = 0.0
    """The dollars that it may have cost."""
    why_unknown: str | None = None
    """Why that is no more than an estimate, for a call that was answered."""
    refusal: str | None = None
    """What the server said in place of an answer, if that was no outage."""
    is_answered: bool = False
    reply: bytes | None = None
    """For others who make the same request."""
    holds_secret: bool = False
    version: str = ""
    """The model, as its reply names it."""
    is_real: bool = True
    """False where a mock in the process answered."""


class Line(Protocol):
    """The session's coordinator, or a worker's channel to it."""

    def ask(self, ask: Ask, answer: Callable[[Answer], None]) -> None:
        """`answer` is called once, from any thread, when the request's turn has come."""

    def hurry(self, call: str) -> None:
        """Answer now: the caller will wait no longer."""

    def release(self, call: str) -> None:
        """Let nobody wait for this call's reply any more."""

    def finish(self, outcome: Outcome) -> None: ...

    def abandon(self, call: str) -> None:
        """The process that made this call has died."""

    def host_changed(self, host: str) -> None:
        """The project sent this host a request that may have changed what it answers."""
