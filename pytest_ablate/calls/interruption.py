"""Keeps a timeout from interrupting a trial's thread while it changes the session's own state."""

from __future__ import annotations

import threading

_of_thread = threading.local()


def uninterrupted() -> threading.RLock:
    """This thread's own lock. Whoever interrupts the thread takes it first, and so waits for its holder."""
    if not hasattr(_of_thread, "lock"):
        _of_thread.lock = threading.RLock()
    lock: threading.RLock = _of_thread.lock
    return lock
