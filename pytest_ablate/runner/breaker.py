"""Stops a strategy whose trials keep failing in the same words, as with a wrong key or a dead provider."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field

from pytest_ablate.calls.log import RecordedTrial

TRIALS = 8
_CASES = 2
"""One bad case with many seeds says nothing of the others."""
_SECONDS = 20.0
"""How long errors must last, once a strategy has worked. A short outage fails every trial in flight."""


@dataclass
class _Streak:
    """A strategy's latest trials, which all failed in the same words."""

    error: str
    started: float
    trials: int = 0
    cases: set[str] = field(default_factory=set)


class Breaker:
    """Tells which strategies to stop because their trials keep failing in the same words."""

    def __init__(self) -> None:
        self._has_varied: set[tuple[str, str]] = set()
        """The strategies whose trials have not all ended alike."""
        self._streaks: dict[tuple[str, str], _Streak] = {}
        self._tripped: dict[str, set[str]] = defaultdict(set)

    def tripped(self, study: str) -> set[str]:
        """The study's stopped strategies. The set grows as more stop."""
        return self._tripped[study]

    def see(self, study: str, trial: RecordedTrial, error: str | None) -> None:
        key = (study, trial.strategy)
        if key in self._streaks and self._streaks[key].error != error:
            del self._streaks[key]
            self._has_varied.add(key)
        if error is None:
            self._has_varied.add(key)
            return
        streak = self._streaks.setdefault(key, _Streak(error, time.monotonic()))
        streak.trials += 1
        streak.cases.add(trial.case_id)
        has_lasted = key not in self._has_varied or time.monotonic() - streak.started >= _SECONDS
        if has_lasted and streak.trials >= TRIALS and len(streak.cases) >= _CASES:
            self._tripped[study].add(trial.strategy)
