"""The trials in flight, on the process's one event loop.

The loop turns only while the runner waits on it, so fixtures and factories never run inside it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

    from pytest_ablate.runner.calls import Outcome
    from pytest_ablate.runner.watchdog import Watchdog

T = TypeVar("T")


class Window:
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

    async def within(self, timeout: float, awaitable: Awaitable[Outcome]) -> Outcome:
        """Unlike `asyncio.wait_for`, this does not wait for an attempt that ignores its cancellation."""
        import asyncio

        if self._watchdog is None:
            from pytest_ablate.runner.watchdog import Watchdog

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
