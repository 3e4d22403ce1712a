"""Keeps time that is not the strategy's own, such as loading a model or judging, out of a trial's latency."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from pytest_ablate.study.trial import Trial, current_trial

_lock = threading.Lock()
_refunded_until: WeakKeyDictionary[Trial, float] = WeakKeyDictionary()


@contextmanager
def off_the_clock() -> Iterator[None]:
    """Blocks that run side by side in one trial are taken off once."""
    trial, started = current_trial(), time.perf_counter()
    try:
        yield
    finally:
        if trial:
            with _lock:
                now = time.perf_counter()
                trial.adjust(seconds=max(started, _refunded_until.get(trial, started)) - now)
                _refunded_until[trial] = now
