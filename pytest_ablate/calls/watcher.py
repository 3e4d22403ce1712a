"""A process's end of the calls: it starts a `Call` for each request to a model that a hook shows it."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from pytest_ablate.calls.clock import off_the_clock
from pytest_ablate.calls.messages import Answer, Ask, Line, Outcome
from pytest_ablate.calls.unowned import Unowned
from pytest_ablate.settings import current_settings

if TYPE_CHECKING:
    from pytest_ablate.calls.call import Call, Services

_CHECK_EVERY = 0.25


class _Backlog:
    """The line until the session's run is open: it lets each request go, and tells the real line later."""

    def __init__(self) -> None:
        self.told: list[Callable[[Line], None]] = []

    def ask(self, ask: Ask, answer: Callable[[Answer], None]) -> None:
        self.told.append(
            lambda line: line.ask(dataclasses.replace(ask, is_only_counted=True), lambda _: None)
        )
        answer(Answer("sent"))

    def hurry(self, call: str) -> None:
        """Nothing waits."""

    def release(self, call: str) -> None:
        """Nothing waits."""

    def abandon(self, call: str) -> None:
        """No other process calls yet."""

    def finish(self, outcome: Outcome) -> None:
        self.told.append(lambda line: line.finish(outcome))

    def host_changed(self, host: str) -> None:
        self.told.append(lambda line: line.host_changed(host))


class Watcher:
    """Sees the model calls of this process, from before any conftest.py is imported."""

    def __init__(self) -> None:
        self.unowned = Unowned()
        self.controller = os.getpid()
        self._backlog = _Backlog()
        self.line: Line = self._backlog
        self._changed: set[str] = set()
        self._lock = threading.RLock()
        self._services: Services | None = None
        self._closed = threading.Event()

    @property
    def is_connected(self) -> bool:
        return self.line is not self._backlog

    def configure(self, controller: int) -> None:
        """The session's settings are now known, and the id of the process that it started as."""
        self.controller, self._services = controller, None

    def connect(self, line: Line) -> None:
        self.line = line
        for tell in self._backlog.told:
            tell(line)

    def close(self) -> None:
        self._closed.set()

    def start(
        self,
        method: str,
        url: str,
        headers: Iterable[tuple[str, str]],
        content: bytes | None,
        timeout: float | None,
    ) -> Call | None:
        """None for a request that is no model call. `content` is its body, if that is in memory."""
        from pytest_ablate.calls.request import Request, host_of, may_be_model_call, may_change_host

        path = url.partition("?")[0]
        if content and may_be_model_call(method, path):
            with off_the_clock():  # the first call of a process also imports the prices
                if request := Request.read(url, headers, content, timeout):
                    from pytest_ablate.calls.call import Call

                    return Call(request, self._loaded())
        if may_change_host(method, path) and (host := host_of(url)) not in self._changed:
            self._changed.add(host)
            self.line.host_changed(host)
        return None

    def _loaded(self) -> Services:
        with self._lock:
            if self._services is None:
                from pytest_ablate.calls.call import Services
                from pytest_ablate.calls.prices import Prices
                from pytest_ablate.calls.servers import Servers

                settings = current_settings()
                self._services = Services(
                    lambda: self.line,
                    Prices(settings.prices),
                    Servers(self.controller),
                    self.unowned,
                    settings.transcripts,
                )
                threading.Thread(
                    target=self._release_unread, args=[self._services.leading], daemon=True
                ).start()
            return self._services

    def _release_unread(self, leading: set[Call]) -> None:
        """Nobody must wait for a stream that its own trial has stopped reading."""
        while not self._closed.wait(_CHECK_EVERY):
            for call in leading.copy():
                if call.transfer.is_neglected:
                    leading.discard(call)
                    self.line.release(call.id)
