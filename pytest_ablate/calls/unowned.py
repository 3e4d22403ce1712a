"""Calls that no trial owns: those of fixtures, and of threads that the application starts by itself."""

from __future__ import annotations

import time

from pytest_ablate.calls.log import FIGURES, RecordedTrial

_WHY = "a call that no trial owns was made meanwhile, as from a thread that the application started"


class Unowned:
    """When such calls were last made in this process, by `time.perf_counter`."""

    def __init__(self) -> None:
        self.last = 0.0
        self._last_unpriced = 0.0
        self._failures: dict[str, tuple[float, str]] = {}
        """By request, when and why its last try failed."""

    def note(self, digest: str, failure: str | None = None, *, is_priced: bool = True) -> None:
        self.last = time.perf_counter()
        if not is_priced:
            self._last_unpriced = self.last
        if failure:
            self._failures[digest] = (self.last, failure)
        else:
            self._failures.pop(digest, None)

    def count_against(self, trial: RecordedTrial, seconds: float) -> None:
        """A trial may have made any that came while it ran. So its cost is unknown, and their outages its."""
        started = time.perf_counter() - seconds
        if self.last < started:
            return
        log = trial.call_log()
        log.totals.unknown |= dict.fromkeys(FIGURES, _WHY)
        log.totals.unpriced["cost"] += self._last_unpriced > started
        for digest, (failed, why) in list(self._failures.items()):
            if failed > started:
                log.failures[digest, 0] = f"{why}, in a thread that no trial owns"
