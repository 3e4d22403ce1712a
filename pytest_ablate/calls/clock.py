"""Keeps a trial's latency the strategy's own: without loading or judging, and with cached calls' time."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from pytest_ablate.study.trial import Trial, current_trial

_lock = threading.RLock()
_refunded_until: WeakKeyDictionary[Trial, float] = WeakKeyDictionary()
_replayed: WeakKeyDictionary[Trial, float] = WeakKeyDictionary()


@contextmanager
def off_the_clock() -> Iterator[None]:
    """Take a block's time off the running trial's latency."""
    trial, started = current_trial(), time.perf_counter()
    try:
        yield
    finally:
        refund_since(started, trial)


def refund_since(started: float, trial: Trial | None) -> None:
    """Take the time since then off a trial's latency. Stretches that overlap are taken off once."""
    if trial:
        with _lock:
            now = time.perf_counter()
            trial.adjust(seconds=max(started, _refunded_until.get(trial, started)) - now)
            _refunded_until[trial] = now


def replayed_seconds(trial: Trial | None = None) -> float:
    """The seconds that cached calls have added so far to a trial, by default the running one."""
    trial = trial or current_trial()
    return _replayed.get(trial, 0.0) if trial else 0.0


def replay_until(seconds: float, trial: Trial | None) -> None:
    """Raise `replayed_seconds` to this. Cached calls that began side by side thus add only the longest."""
    if trial:
        with _lock:
            added = max(0.0, seconds - _replayed.get(trial, 0.0))
            trial.adjust(seconds=added)
            _replayed[trial] = _replayed.get(trial, 0.0) + added
