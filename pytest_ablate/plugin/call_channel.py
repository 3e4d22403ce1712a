"""Both ends of an xdist worker's line to the session's coordinator of model calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from pytest_ablate.calls.messages import Answer, Ask, Line, Outcome


class RemoteLine:
    """A worker's `Line`. Without a controller there is no budget, so it then refuses every request."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._waiting: dict[str, Callable[[Answer], None]] = {}
        self._is_closed = False

    def ask(self, ask: Ask, answer: Callable[[Answer], None]) -> None:
        self._waiting[ask.id] = answer
        self._send("ask", vars(ask))
        if self._is_closed:
            self.close()

    def hurry(self, call: str) -> None:
        self._send("hurry", call)

    def release(self, call: str) -> None:
        self._send("release", call)

    def finish(self, outcome: Outcome) -> None:
        self._send("finish", vars(outcome))

    def abandon(self, call: str) -> None:
        self._send("abandon", call)

    def host_changed(self, host: str) -> None:
        self._send("host_changed", host)

    def receive(self, call: str, fields: dict[str, Any]) -> None:
        if answer := self._waiting.pop(call, None):
            answer(Answer(**fields))

    def close(self) -> None:
        self._is_closed = True
        for call in list(self._waiting):
            self.receive(call, {"source": "refused"})

    def _send(self, kind: str, fields: object) -> None:
        with contextlib.suppress(OSError):  # the channel tells of its own end
            self._channel.send(("call", kind, fields))


class RemoteCaller:
    """The other end, for one worker or one baseline's process."""

    def __init__(self, send: Callable[[tuple[Any, ...]], None]) -> None:
        self._send = send
        self._open: set[str] = set()

    def receive(self, coordinator: Line, kind: str, fields: Any) -> None:
        if kind == "ask":
            self._open.add(call := fields["id"])
            coordinator.ask(Ask(**fields), lambda answer: self._send(("call", call, vars(answer))))
        elif kind == "finish":
            self._open.discard(fields["id"])
            coordinator.finish(Outcome(**fields))
        else:
            getattr(coordinator, kind)(fields)

    def abandon(self, coordinator: Line) -> None:
        """The worker has gone, so nobody must wait for its calls."""
        while self._open:
            coordinator.abandon(self._open.pop())
