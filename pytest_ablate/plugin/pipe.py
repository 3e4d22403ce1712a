"""A channel between a pytest process and its baseline's, with the two methods that an xdist channel has."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from pytest_ablate.calls.interruption import uninterrupted


class Pipe:
    """One end of a socket pair, which no other process can reach."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._connection = Connection(descriptor)
        self._lock = threading.RLock()

    def send(self, message: Any) -> None:
        with uninterrupted(), self._lock:
            self._connection.send(message)

    def receive(self) -> Any:
        return self._connection.recv()

    def setcallback(self, callback: Callable[[Any], None], endmarker: Any) -> None:
        """Call this with each message, on a thread of its own, and with `endmarker` at the end."""

        def listen() -> None:
            try:
                with contextlib.suppress(EOFError, OSError):
                    while True:
                        callback(self.receive())
            finally:
                callback(endmarker)

        threading.Thread(target=listen, name="ablate-baseline", daemon=True).start()
