"""Stop a strategy whose first trials all fail in the same words, as they do with a wrong key or URL."""

from __future__ import annotations

from collections import defaultdict

from pytest_ablate.calls.log import RecordedTrial

TRIALS = 8
_CASES = 2
"""One bad case with many seeds says nothing of the others."""


class Breaker:
    """Tells which strategies to stop because their first trials all failed in the same words."""

    def __init__(self) -> None:
        self._sound: set[tuple[str, str]] = set()
        self._streaks: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        self._tripped: dict[str, set[str]] = defaultdict(set)

    def tripped(self, study: str) -> set[str]:
        """The study's stopped strategies. The set grows as more stop."""
        return self._tripped[study]

    def see(self, study: str, trial: RecordedTrial, error: str | None) -> None:
        key = (study, trial.strategy)
        if key in self._sound:
            return
        streak = self._streaks[key]
        if error is None or (streak and streak[0][1] != error):
            self._sound.add(key)
            return
        streak.append((trial.case_id, error))
        if len(streak) >= TRIALS and len(set(streak)) >= _CASES:
            self._tripped[study].add(trial.strategy)
