"""A response's bytes as its client reads them, and when they came."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable

from pytest_ablate.calls.reply import Reply
from pytest_ablate.calls.request import Api
from pytest_ablate.calls.response import Content, read_content

_FINEST = 0.005
"""Pieces that come within this many seconds of each other are given again as one."""
_MOST_IDLE, _MOST_IDLE_SHARE = 1.0, 0.25


class Transfer:
    """One response, from the moment that its request leaves."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._content: Content | None = None
        self.status: int | None = None
        self.headers: list[tuple[str, str]] = []
        self._started = time.perf_counter()
        self._pieces: list[bytes] = []
        self._arrivals: list[tuple[float, int]] = []
        self._idle = 0.0
        self._idle_since: float | None = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def is_neglected(self) -> bool:
        """Whether the client left it unread for so long that the times are the client's, not the server's."""
        now, since = self.seconds, self._idle_since
        idle = self._idle + (0.0 if since is None else now - since)
        return idle > max(_MOST_IDLE, _MOST_IDLE_SHARE * now)

    def header(self, name: str) -> str:
        return next((value for each, value in self.headers if each == name), "")

    def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.status, self.headers = status, [(name.lower(), value) for name, value in headers]
        self._idle_since = self.seconds
        self._arrivals.append((self._idle_since, 0))

    def reading(self) -> None:
        """The client asks for more."""
        if self._idle_since is not None:
            self._idle += self.seconds - self._idle_since
            self._idle_since = None

    def add(self, piece: bytes) -> None:
        self._idle_since = now = self.seconds
        if piece:
            self._pieces.append(piece)
            self._content = None
            seconds, size = self._arrivals[-1]
            if len(self._arrivals) > 1 and now - seconds < _FINEST:
                self._arrivals[-1] = (seconds, size + len(piece))
            else:
                self._arrivals.append((now, size + len(piece)))

    def body(self) -> bytes:
        """Not compressed. Some clients hand over compressed bytes, and some have already expanded them."""
        body = b"".join(self._pieces)
        if encoding := self.header("content-encoding"):
            import httpx2  # genai-prices depends on it

            with contextlib.suppress(httpx2.DecodingError):
                return httpx2.Response(200, headers={"content-encoding": encoding}, content=body).content
        return body

    def content(self) -> Content:
        self._content = self._content or read_content(self._api, self.header("content-type"), self.body())
        return self._content

    def reply(self) -> Reply:
        """To give again. Each piece of a compressed body stands for the same share of the expanded one."""
        assert self.status is not None
        body, read = self.body(), self._arrivals[-1][1]
        arrivals = [(round(seconds, 4), size * len(body) // read) for seconds, size in self._arrivals]
        return Reply.of(self.status, self.headers, body, arrivals)
