"""The attempts at one trial: how each ends, whether it is tried again, and the record that it leaves."""

from __future__ import annotations

import random
from collections.abc import Generator, Mapping
from typing import Any, TypeAlias

from pytest_ablate.calls.clock import replayed_seconds
from pytest_ablate.calls.log import Outage, RecordedTrial
from pytest_ablate.calls.unowned import Unowned
from pytest_ablate.runner import batches, calls, results
from pytest_ablate.runner.batches import BatchTrial
from pytest_ablate.runner.breaker import Breaker
from pytest_ablate.runner.budget import declared_cost
from pytest_ablate.runner.capture import capture_return
from pytest_ablate.runner.job import WRONG_ANSWER, ExceptionKind, Failure, Job, TrialSink
from pytest_ablate.store.record import Status, TrialRecord
from pytest_ablate.study.blocks import trial_label
from pytest_ablate.study.content import copy_case
from pytest_ablate.text import clip

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 30.0
_LONGEST_SHOWN = 4_000
_STATUS: dict[str, Status] = {"fail": "error", "zero": "zeroed", "exclude": "excluded"}
Call: TypeAlias = tuple[Any, dict[str, Any], RecordedTrial]
"""A function, its arguments, and the trial that it runs as."""
Steps: TypeAlias = Generator[Call | float, Any, Any]
"""Calls to make, each of which is sent its outcome, and seconds to wait."""
_jitter = random.Random()  # not the global one, which tasks may have seeded


class NoRoom(Exception):
    """The budget refused one of the attempt's model calls."""


class Attempts:
    """Turns the outcome of each attempt into a retry, or into a finished trial for the sink."""

    def __init__(self, sink: TrialSink, unowned: Unowned) -> None:
        self.sink = sink
        self.breaker = Breaker()
        self.failures: list[Failure] = []
        """The errors that have yet to be reported."""
        self.last_skip: BaseException | None = None
        """What skipped a trial of the latest block, if anything did."""
        self.scored: set[tuple[str, str]] = set()
        """The study and name of each strategy that has scored a trial here."""
        self._unowned = unowned
        self._told: set[str] = set()

    def steps(self, job: Job, index: int, trial: RecordedTrial, arms: tuple[Any, ...]) -> Steps:
        """Each attempt at one trial."""
        while True:
            outcome = yield bind(job, index, trial, arms)
            if (pause := self.after_attempt(job, index, trial, arms, outcome)) is None:
                return
            yield pause
            trial = trial.retry()

    def after_attempt(
        self, job: Job, index: int, trial: RecordedTrial, arms: tuple[Any, ...], outcome: calls.Outcome
    ) -> float | None:
        value, error, seconds = outcome
        error = self.end_attempt(job, trial, arms, error, seconds)
        return self.settle(job, index, trial, arms, (value, error, seconds))

    def end_attempt(
        self,
        job: Job,
        trial: RecordedTrial,
        arms: tuple[Any, ...],
        error: BaseException | None,
        seconds: float,
    ) -> BaseException | None:
        """Return the attempt's error, which a model call may have had where the task raised none."""
        trial.close()
        trial.has_timed_out = isinstance(error, TimeoutError) and seconds == job.timeout
        trial.has_ended = True
        if self._unowned.last:
            self._unowned.count_against(trial, seconds)
        if not (log := trial.calls):
            return error
        task = job.block.task.task
        failure = log.failure(fallbacks=task.fallbacks)  # before the calls that a timeout left open are ended
        log.end()
        kind = None if error is None else job.host.classify_exception(error, arms)
        if kind is ExceptionKind.ABORT:
            return error
        if log.is_refused:
            return NoRoom()
        if error is None or kind is not ExceptionKind.ERROR:
            if failure := log.failure(fallbacks=task.fallbacks):
                return Outage.of(failure)
            if job.timeout and seconds + replayed_seconds(trial) > job.timeout:
                return TimeoutError(
                    f"with the time that its stored replies took, it is over {job.timeout:g} s"
                )
            return error
        if failure and task.error_mode(error) != "fail":
            return Outage(
                f"a model call failed for good: {failure}. The trial then raised {type(error).__name__}. "
                "on_error applies to that only if it names ablate.Outage."
            )
        if log.was_held and isinstance(error, TimeoutError):
            return Outage(f"{error}, part of which it waited for room in the budget. Raise the budget.")
        return error

    def settle(
        self, job: Job, index: int, trial: RecordedTrial, arms: tuple[Any, ...], outcome: calls.Outcome
    ) -> float | None:
        """Record the trial, or return how long to wait before it is tried again."""
        value, error, seconds = outcome
        task = job.block.task.task
        if isinstance(error, NoRoom):
            self._record_refused(job, index, trial, seconds)  # neither on_error nor retries apply
            return None
        record = _blank(job, index, trial)
        if error is None:
            try:
                if value is None and (mistake := job.host.why_none_is_no_score()):
                    raise results.NoScoreError(mistake)
                if value is None or type(value) is bool:
                    record.score = float(value is not False)
                else:
                    results.add_result(record, value, trial, pairwise=task.pairwise)
            except Exception as no_score:
                error = no_score
            else:
                self._record(job, record, trial, seconds)
                return None
        kind = job.host.classify_exception(error, arms)
        if kind is ExceptionKind.ABORT:
            raise error
        if kind is ExceptionKind.WRONG:
            results.add_wrong_answer(record, error, trial)
            self._record(job, record, trial, seconds)
            if job.stop_at_wrong:
                self._fail(trial, WRONG_ANSWER, error, first=True)
        elif kind is ExceptionKind.SKIP:
            self.record_error(job, index, trial, error, "skipped", seconds)
        elif trial.attempt <= task.retries and self.sink.admit(job.plan.name, trial.strategy):
            return min(
                _FIRST_BACKOFF * 2.0 ** min(trial.attempt - 1, 10), _LONGEST_BACKOFF
            ) * _jitter.uniform(0.5, 1)
        else:
            # A retry that the budget refused is no reason to zero the trial: a resumed run may yet score it.
            is_fatal = trial.attempt <= task.retries or _is_beyond_on_error(job, trial, error)
            mode = "fail" if is_fatal else task.error_mode(error)
            self.record_error(job, index, trial, error, _STATUS[mode], seconds)
        return None

    def _record_refused(self, job: Job, index: int, trial: RecordedTrial, seconds: float) -> None:
        record = _blank(job, index, trial)
        record.status, record.error = "error", "the budget had no room for its next model call"
        record.used_attempts = trial.earlier_attempts + trial.attempt - 1
        _add_measurements(job, record, trial, seconds)
        self.sink.record(job.plan.name, record)

    def record_error(
        self, job: Job, index: int, trial: RecordedTrial, error: BaseException, status: Status, seconds: float
    ) -> None:
        text = results.describe(error)
        if not trial.attempt:
            text = f"the strategy {trial.strategy!r} could not be built: {text}"
        record = _blank(job, index, trial)
        record.status, record.error, record.score = status, text, 0.0 if status == "zeroed" else None
        if trial.calls:
            # After an outage the replies so far are sound. Any other error may have come of a bad one.
            record.used_attempts = trial.earlier_attempts + trial.attempt - bool(trial.calls.failures)
        self._record(job, record, trial, seconds)
        if status == "error":
            text = clip(text, _LONGEST_SHOWN)
            self._fail(trial, text, error, first=text not in self._told)
            self._told.add(text)
        elif status == "skipped":
            self.last_skip = error

    def _fail(self, trial: RecordedTrial, text: str, error: BaseException, *, first: bool) -> None:
        label = trial_label(trial.case_id, trial.strategy, trial.seed)
        self.failures.append(Failure(label, trial.strategy, text, error, first))

    def _record(self, job: Job, record: TrialRecord, trial: RecordedTrial, seconds: float) -> None:
        study = job.plan.name
        _add_measurements(job, record, trial, seconds)
        self.sink.record(study, record)
        if record.status == "ok":
            self.scored.add((study, trial.strategy))
        self.breaker.see(study, trial, record.error if record.status == "error" else None)


def _add_measurements(job: Job, record: TrialRecord, trial: RecordedTrial, seconds: float) -> None:
    declared = declared_cost(job.block.task.task.study.cost, trial.strategy) if trial.calls else None
    results.add_measurements(record, trial, seconds, declared)
    if isinstance(trial, BatchTrial):
        trial.add_shares(record)


def _is_beyond_on_error(job: Job, trial: RecordedTrial, error: BaseException) -> bool:
    """An outage, unless `on_error` names it, and code that a git ref lacks say nothing of a strategy."""
    if isinstance(error, batches.Misuse):
        return True
    if isinstance(error, Outage):
        modes = job.block.task.task.on_error
        return not (isinstance(modes, Mapping) and Outage in modes)
    against = job.plan.against
    return against is not None and against.strategy == trial.strategy and results.is_missing_code(error)


def _blank(job: Job, index: int, trial: RecordedTrial) -> TrialRecord:
    return TrialRecord(job.block.task.first_row + index, trial.strategy, trial.seed)


def bind(job: Job, index: Any, trial: RecordedTrial, arms: tuple[Any, ...]) -> Call:
    """The call for a case, or for a list of cases. Each attempt gets its own copy of them."""
    planned = job.block.task
    arguments = dict(job.fixtures)
    for name in planned.task.wants:
        if name == "case":
            arguments[name] = copy_case(planned.cases.values[index])
        elif name == "cases":
            arguments[name] = [copy_case(planned.cases.values[each]) for each in index]
        elif name in ("strategy", "candidate"):
            arguments[name] = arms[0]
        elif name == "baseline":
            arguments[name] = arms[1]
        elif name == "seed":
            arguments[name] = trial.seed
        else:
            arguments[name] = trial if name == "trial" else trial.rng()
    if job.inspecting and not planned.task.batch:
        return capture_return(job.function, arms[0], trial, is_async=planned.task.is_async), arguments, trial
    return job.function, arguments, trial
