"""One attempt at a trial, called in place, on a thread, or as a coroutine."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import queue
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from pytest_ablate.study.trial import RUNNING, Trial

if TYPE_CHECKING:
    import asyncio

Outcome: TypeAlias = tuple[Any, BaseException | None, float]
"""What the task returned, what it raised, and the seconds that it took."""


def call(function: Callable[..., Any], arguments: dict[str, Any], trial: Trial) -> Outcome:
    token = RUNNING.set(trial)
    start = time.perf_counter()
    try:
        return function(**arguments), None, time.perf_counter() - start
    except BaseException as error:
        return None, error, time.perf_counter() - start
    finally:
        RUNNING.reset(token)


async def call_async(function: Callable[..., Any], arguments: dict[str, Any], trial: Trial) -> Outcome:
    import asyncio

    RUNNING.set(trial)
    start = time.perf_counter()
    try:
        return await function(**arguments), None, time.perf_counter() - start
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, GeneratorExit) or (task and task.cancelling()):
            raise
        return None, error, time.perf_counter() - start


class Threads:
    """Reusable daemon threads. A stock executor would keep the process alive for a stuck one."""

    def __init__(self) -> None:
        self._idle: list[_Thread] = []

    def call(
        self,
        loop: asyncio.AbstractEventLoop,
        function: Callable[..., Any],
        arguments: dict[str, Any],
        trial: Trial,
    ) -> asyncio.Future[Outcome]:
        thread = self._idle.pop() if self._idle else _Thread()
        future: asyncio.Future[Outcome] = loop.create_future()
        context = contextvars.copy_context()

        def hand_over(outcome: Outcome) -> None:
            if not future.done():
                future.set_result(outcome)

        def work() -> None:
            outcome = context.run(call, function, arguments, trial)
            with contextlib.suppress(RuntimeError):  # an abandoned thread can outlive the loop
                loop.call_soon_threadsafe(hand_over, outcome)

        future.add_done_callback(
            lambda _: thread.interrupt() if future.cancelled() else self._idle.append(thread)
        )
        thread.jobs.put(work)
        return future

    def close(self) -> None:
        while self._idle:
            self._idle.pop().jobs.put(None)


class _Thread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="ablate-trial", daemon=True)
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        with contextlib.suppress(SystemExit):
            while work := self.jobs.get():
                work()

    def interrupt(self) -> None:
        """Raise in the thread when it next runs Python, so that a busy loop stops slowing other trials."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit)
        )
        self.jobs.put(None)
