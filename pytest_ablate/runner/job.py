"""What the runner is given: a task ready to call, and a sink that takes its trials."""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pytest_ablate.calls.log import CallRules
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.study.blocks import Block
from pytest_ablate.study.plan import StudyPlan

WRONG_ANSWER = "its assertion failed"
"""The text of a `Failure` that is a score of 0, handed back for the debugger."""


class ExceptionKind(enum.Enum):
    """What an exception from a task says."""

    WRONG = enum.auto()
    """The task's own assertion failed, which scores 0."""
    SKIP = enum.auto()
    ERROR = enum.auto()
    ABORT = enum.auto()
    """The session is ending, as on Ctrl-C."""


class Host(Protocol):
    """The test framework, as the runner needs it."""

    def fixture(self, name: str, strategy: str) -> Any:
        """The value of a fixture that a strategy's factory asks for."""

    def at_session_end(self, finalizer: Callable[[], object]) -> None: ...

    def classify_exception(self, error: BaseException, strategies: tuple[Any, ...]) -> ExceptionKind: ...

    def why_none_is_no_score(self) -> str | None: ...


class TrialSink(Protocol):
    """Where trials are handed in: the session itself, or a worker's line to it."""

    @property
    def done(self) -> Container[tuple[int, str, int]]:
        """The case row, strategy and seed of each trial that a resumed run already has."""

    @property
    def used_attempts(self) -> Mapping[tuple[int, str, int], int]:
        """For a resumed run's errors: the attempts whose replies must not be given again."""

    @property
    def stopped(self) -> Mapping[str, str]:
        """The studies that are to start no more trials, and why."""

    @property
    def metered(self) -> bool:
        """Whether attempts have to be admitted."""

    def cut_short(self, study: str, why: str) -> None:
        """Stop a study, and make it incomplete."""

    def admit(self, study: str, strategy: str) -> bool:
        """Whether the budget has room for one more attempt."""

    def record(self, study: str, trial: TrialRecord) -> None: ...

    def note_unapplied(self, study: str, faults: Sequence[str]) -> None:
        """Replace what this process last said of `with_env` variables that have not taken effect."""


@dataclass(frozen=True)
class Job:
    """A block of trials, with its task ready to call."""

    block: Block
    plan: StudyPlan
    function: Callable[..., Any]
    fixtures: Mapping[str, Any]
    host: Host
    rules: CallRules
    width: int = 1
    """How many of its trials this process may have in flight."""
    timeout: float | None = None
    before_each: Callable[[], None] | None = None
    inspecting: bool = False
    """A person is looking at one case: a strategy's return value stands in for a missing output."""
    stop_at_wrong: bool = False
    """Hand a failed assertion back, for the debugger."""


@dataclass(frozen=True)
class Failure:
    """A trial that ended in an error."""

    label: str | None
    """None where a baseline's process has put all that there is to say into `text`."""
    strategy: str
    text: str
    error: BaseException
    first: bool
    """No earlier trial of this process failed in the same words."""
