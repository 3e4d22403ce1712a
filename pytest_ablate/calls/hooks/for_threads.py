"""Carries the running trial into thread pools.

`Thread.start` is left alone. A pool's thread would keep the trial that happened to start it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_ablate.calls.hooks.active import replace
from pytest_ablate.study.trial import RUNNING, Trial


def patch(module: Any) -> None:
    replace(module.ThreadPoolExecutor, "submit", _submitting)


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    def with_trial(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (trial := RUNNING.get()) is None:
            return submit(pool, function, *args, **kwargs)
        return submit(pool, _within, trial, function, *args, **kwargs)

    return with_trial


def _within(trial: Trial, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    token = RUNNING.set(trial)
    try:
        return function(*args, **kwargs)
    finally:
        RUNNING.reset(token)
