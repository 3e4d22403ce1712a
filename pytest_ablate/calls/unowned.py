"""Calls that no trial owns: those of fixtures, and of threads that the application starts by itself."""

from __future__ import annotations

import time
from dataclasses import dataclass

from pytest_ablate.calls.log import FIGURES, RecordedTrial

_WHY = "a call that no trial owns was made meanwhile, as from a thread that the application started"


@dataclass
class _Failure:
    """The last try at a request."""

    when: float
    why: str
    was_in_a_trial: bool = False


class Unowned:
    """When such calls were last made in this process, by `time.perf_counter`, and which of them failed."""

    def __init__(self) -> None:
        self.last = 0.0
        self.is_another_tests = False
        """Whether an ordinary test is running, whose calls have nothing to do with any study."""
        self._last_unpriced = 0.0
        self._failures: dict[str, _Failure] = {}

    def note(self, digest: str, failure: str | None = None, *, is_priced: bool = True) -> None:
        if self.is_another_tests:
            return
        self.last = time.perf_counter()
        if not is_priced:
            self._last_unpriced = self.last
        if failure:
            self._failures[digest] = _Failure(self.last, failure)
        else:
            self._failures.pop(digest, None)

    def count_against(self, trial: RecordedTrial, seconds: float) -> None:
        """A trial may have made any that came while it ran. So its cost is unknown, and their outages its.

        One that failed before, in a fixture or a factory, has left its mark on every later trial.
        """
        started = time.perf_counter() - seconds
        if self.last > started:
            totals = trial.call_log().totals
            totals.unknown |= dict.fromkeys(FIGURES, _WHY)
            totals.unpriced["cost"] += self._last_unpriced > started
        for digest, failure in list(self._failures.items()):
            if failure.when > started:
                failure.was_in_a_trial = True
                trial.call_log().failures[digest, 0] = f"{failure.why}, in a thread that no trial owns"
            elif not failure.was_in_a_trial:
                trial.call_log().failures[digest, 0] = f"{failure.why}, in an import, a fixture or a factory"
