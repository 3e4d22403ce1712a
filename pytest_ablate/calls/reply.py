"""A whole response with its timing, so that it can be given again."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import orjson

_NOT_KEPT = re.compile(
    r"content-(length|encoding)|transfer-encoding|connection|keep-alive|.*(cookie|auth|secret|key|-token$).*"
)
"""The headers that describe one transfer, or that may hold a secret."""


@dataclass(frozen=True)
class Reply:
    """A response as it first came."""

    status: int
    headers: list[tuple[str, str]]
    body: bytes
    """Not compressed."""
    arrivals: list[tuple[float, int]]
    """The seconds since the request, and how much of the body had come. The first is for the headers."""

    @classmethod
    def of(
        cls, status: int, headers: Iterable[tuple[str, str]], body: bytes, arrivals: list[tuple[float, int]]
    ) -> Reply:
        return cls(status, [pair for pair in headers if not _NOT_KEPT.fullmatch(pair[0])], body, arrivals)

    @property
    def seconds(self) -> float:
        return self.arrivals[-1][0]

    def to_bytes(self) -> bytes:
        return orjson.dumps([self.status, self.headers, self.arrivals]) + b"\n" + self.body

    @classmethod
    def from_bytes(cls, packed: bytes) -> Reply:
        head, _, body = packed.partition(b"\n")
        status, headers, arrivals = orjson.loads(head)
        return cls(status, list(map(tuple, headers)), body, list(map(tuple, arrivals)))


NO_BUDGET = Reply(
    402,
    [("content-type", "application/json"), ("x-should-retry", "false")],
    b'{"error": {"type": "budget", "message": "pytest-ablate did not send this: the budget is spent"}}',
    [(0.0, 0), (0.0, 1_000)],
)
"""What a client gets in place of a request that the budget refused. Clients do not retry a 402."""


@dataclass(frozen=True)
class Playback:
    """A reply on its way to a client that did not send the request."""

    reply: Reply
    started: float | None
    """When this client asked, by `time.perf_counter`. With None, the reply comes at once."""

    @property
    def delay(self) -> float:
        """The seconds until the headers are due."""
        return self.until(self.reply.arrivals[0][0])

    def pieces(self) -> Iterator[tuple[float, bytes]]:
        """Each piece of the body, after the seconds to wait for it from the moment that it is asked for."""
        start = 0
        for seconds, end in self.reply.arrivals[1:]:
            if piece := self.reply.body[start:end]:
                yield self.until(seconds), piece
            start = end

    def until(self, seconds: float) -> float:
        return 0.0 if self.started is None else max(self.started + seconds - time.perf_counter(), 0.0)
