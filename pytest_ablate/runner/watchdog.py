"""Interrupt an async trial that blocks the event loop past its timeout, as a call to a sync client can.

The loop's own timers cannot fire while it is blocked, so a thread watches and a signal interrupts.
"""

from __future__ import annotations

import asyncio
import signal
import threading
import time
import weakref
from typing import Any

_EVERY = 0.1


class Watchdog:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._deadlines: weakref.WeakKeyDictionary[asyncio.Future[Any], float] = weakref.WeakKeyDictionary()
        self._closed = threading.Event()
        self._can_signal = hasattr(signal, "SIGURG") and threading.current_thread() is threading.main_thread()
        if self._can_signal:
            # Nothing else uses SIGURG, and a stray one is ignored. SIGALRM is pytest-timeout's.
            signal.signal(signal.SIGURG, self._interrupt)
            threading.Thread(target=self._watch, args=(threading.get_ident(),), daemon=True).start()

    def watch(self, attempt: asyncio.Future[Any], timeout: float) -> None:
        self._deadlines[attempt] = time.monotonic() + timeout + _EVERY

    def close(self) -> None:
        self._closed.set()
        if self._can_signal:
            signal.signal(signal.SIGURG, signal.SIG_DFL)

    def _is_overdue(self) -> bool:
        running = asyncio.current_task(self._loop)
        return running is not None and time.monotonic() > self._deadlines.get(running, float("inf"))

    def _watch(self, thread: int) -> None:
        while not self._closed.wait(_EVERY):
            if self._is_overdue():
                signal.pthread_kill(thread, signal.SIGURG)

    def _interrupt(self, number: int, frame: object) -> None:
        if self._is_overdue():
            raise asyncio.CancelledError
