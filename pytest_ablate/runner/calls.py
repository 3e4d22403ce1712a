"""Attempts at trials: called in place, on a thread or as a coroutine, and the window of those in flight."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import ctypes
import queue
import signal
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from pytest_ablate.calls.interruption import uninterrupted
from pytest_ablate.study.trial import RUNNING, Trial

if TYPE_CHECKING:
    import asyncio


# One attempt at a trial, called in place, on a thread, or as a coroutine.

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
    """A thread that runs plain tasks, one at a time, and can be interrupted."""

    def __init__(self) -> None:
        super().__init__(name="ablate-trial", daemon=True)
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._busy_with_session = threading.RLock()
        self.start()

    def run(self) -> None:
        self._busy_with_session = uninterrupted()
        with contextlib.suppress(SystemExit):
            while work := self.jobs.get():
                work()

    def interrupt(self) -> None:
        """Raise in the thread when it next runs Python, so that a busy loop stops slowing other trials."""
        self.jobs.put(None)
        threading.Thread(target=self._raise_in_it, name="ablate-timeout", daemon=True).start()

    def _raise_in_it(self) -> None:
        with self._busy_with_session:
            if self.is_alive():  # or its number may be another thread's by now
                ident = ctypes.c_ulong(self.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))


# Interrupt an async trial that blocks the event loop past its timeout, as a call to a sync client can.
# The loop's own timers cannot fire while it is blocked, so a thread watches and a signal interrupts.

_EVERY = 0.1


class Watchdog:
    """Interrupts an async trial that blocks the event loop past its timeout."""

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


# The trials in flight, on the process's one event loop.
# The loop turns only while the runner waits on it, so fixtures and factories never run inside it.

T = TypeVar("T")


class Window:
    """The trials in flight, on the process's one event loop."""

    def __init__(self) -> None:
        self._flying: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._watchdog: Watchdog | None = None
        self._waiting = False
        self._crash: BaseException | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            import asyncio  # plain tasks never pay for it

            self._loop = asyncio.new_event_loop()
        return self._loop

    def start(self, trial: Coroutine[Any, Any, None]) -> None:
        task = self.loop.create_task(self._guarded(trial))
        self._flying.add(task)
        task.add_done_callback(self._landed)

    def make_room(self, width: int) -> None:
        """Wait until fewer than `width` trials are in flight."""
        while len(self._flying) >= width and not self._crash:
            self._waiting = True
            try:
                self.loop.run_forever()
            finally:
                self._waiting = False
        if crash := self._crash:
            self._crash = None
            raise crash

    def drain(self) -> None:
        self.make_room(1)

    def wait_for(self, awaitable: Awaitable[T]) -> T:
        return self.loop.run_until_complete(awaitable)

    def turn_until(self, future: concurrent.futures.Future[Any], seconds: float) -> None:
        """Wait for a future of another thread's, or for this long."""
        if self._flying and not future.done():
            self.wait_for(asyncio.wait([asyncio.wrap_future(future, loop=self.loop)], timeout=seconds))
        else:
            concurrent.futures.wait([future], seconds)

    async def within(self, timeout: float, awaitable: Awaitable[Outcome]) -> Outcome:
        """Unlike `asyncio.wait_for`, this does not wait for an attempt that ignores its cancellation."""
        import asyncio

        if self._watchdog is None:
            self._watchdog = Watchdog(self.loop)
        attempt = asyncio.ensure_future(awaitable)
        self._watchdog.watch(attempt, timeout)
        try:
            await asyncio.wait([attempt], timeout=timeout)
        finally:
            attempt.cancel()
        if attempt.done() and not attempt.cancelled() and attempt.result()[2] <= timeout:
            return attempt.result()
        return None, TimeoutError(f"the trial timed out after {timeout:g} s"), timeout

    def abandon(self) -> None:
        """Give up on the trials in flight, as on Ctrl-C. They stay missing."""
        for task in self._flying:
            task.cancel()
        self._flying.clear()

    def close(self) -> None:
        if self._loop is None:
            return
        import asyncio

        if leftovers := asyncio.all_tasks(self._loop):
            for task in leftovers:
                task.cancel()
            self.wait_for(asyncio.wait(leftovers, timeout=1))
        if self._watchdog:
            self._watchdog.close()
        self._loop.close()
        self._loop = None

    async def _guarded(self, trial: Coroutine[Any, Any, None]) -> None:
        import asyncio

        try:
            await trial
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # an interrupt or a full disk, which the waiting runner must hear of
            self._crash = error

    def _landed(self, task: asyncio.Task[None]) -> None:
        self._flying.discard(task)
        if self._waiting:
            self.loop.stop()
