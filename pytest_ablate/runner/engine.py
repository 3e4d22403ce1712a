"""The one runner: it takes a block of trials, whether a pack or a single one, and hands each to its sink."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from pytest_ablate.calls.clock import replayed_seconds
from pytest_ablate.calls.log import Outage, RecordedTrial
from pytest_ablate.calls.unowned import Unowned
from pytest_ablate.runner import batches, calls, results
from pytest_ablate.runner.batches import BatchTrial
from pytest_ablate.runner.breaker import Breaker
from pytest_ablate.runner.budget import declared_cost
from pytest_ablate.runner.calls import Window
from pytest_ablate.runner.capture import capture_return
from pytest_ablate.runner.job import WRONG_ANSWER, ExceptionKind, Failure, Job, TrialSink
from pytest_ablate.runner.strategies import Built, Environment, Strategies, taking_turns
from pytest_ablate.store.record import Status, TrialRecord
from pytest_ablate.store.redact import redact
from pytest_ablate.study.blocks import Block, cases_in_turn, interleaved, trial_label, turns
from pytest_ablate.study.content import copy_case
from pytest_ablate.text import clip

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 30.0
_LONGEST_SHOWN = 4_000
_STATUS: dict[str, Status] = {"fail": "error", "zero": "zeroed", "exclude": "excluded"}
_Call: TypeAlias = tuple[Any, dict[str, Any], RecordedTrial]
"""A function, its arguments, and the trial that it runs as."""
_Steps: TypeAlias = Generator[_Call | float, Any, Any]
"""Calls to make, each of which is sent its outcome, and seconds to wait."""
_Trial = TypeVar("_Trial", bound=RecordedTrial)
_jitter = random.Random()  # not the global one, which tasks may have seeded


class _NoRoom(Exception):
    """The budget refused one of the attempt's model calls."""


class Runner:
    """Runs blocks of trials in this process, and hands each finished trial to a sink."""

    def __init__(self, sink: TrialSink, unowned: Unowned) -> None:
        self.breaker = Breaker()
        self.started = 0
        """How many trials this process has taken up."""
        self.last_skip: BaseException | None = None
        """What skipped a trial of the latest block, if anything did."""
        self.scored: set[tuple[str, str]] = set()
        """The study and name of each strategy that has scored a trial here."""
        self._sink = sink
        self._unowned = unowned
        self._window = Window()
        self._threads = calls.Threads()
        self._environment = Environment(self._window)
        self._strategies = Strategies(self._window, self._environment)
        self._failures: list[Failure] = []
        self._told: set[str] = set()

    def run(self, job: Job, *, leave_open: bool = False) -> list[Failure]:
        """Run the block, and return the errors of the trials that ended meanwhile.

        With `leave_open`, return once every trial has started: the next block of the same task takes over
        those still in flight, so that the window never empties between packs.
        """
        task = job.block.task.task
        in_place = not (task.is_async or job.timeout or job.width > 1)
        self.last_skip = None
        redact.refresh()
        try:
            if job.block.task.task.batch:
                self._run_batches(job, in_place)
            else:
                self._run_trials(job, in_place)
            if not leave_open or self._failures:
                self._window.drain()
        except BaseException:
            self._window.abandon()
            raise
        finally:
            self._environment.switch({})
        failures, self._failures = self._failures, []
        return failures

    def refuse(self, block: Block, error: BaseException, *, skipped: bool) -> None:
        """Record every trial of a block whose item never got as far as running."""
        study, text = block.task.task.study.name, results.describe(error)
        status: Status = "skipped" if skipped else "error"
        for index, seed, name in itertools.product(block.indices(), block.seeds, block.strategies):
            row = block.task.first_row + index
            if (row, name, seed) not in self._sink.done:
                self._sink.record(study, TrialRecord(row, name, seed, status, error=text, attempts=0))

    def wait_for(self, future: Future[Any], seconds: float) -> bool:
        """Wait for another process, while the trials in flight go on. Return whether it has answered."""
        self._window.turn_until(future, seconds)
        return future.done()

    def variables_of(self, study: str) -> dict[str, Mapping[str, str | None]]:
        """For each of the study's strategies that has been built here, the variables that it sets."""
        return self._strategies.variables.get(study, {})

    def close(self) -> None:
        self._threads.close()
        self._window.close()

    def _run_trials(self, job: Job, in_place: bool) -> None:
        block = job.block
        groups = [block.strategies] if in_place else self._side_by_side(job)
        for step, names in turns(groups):
            cases = block.indices() if len(groups) == 1 else cases_in_turn(block.indices(), step, len(groups))
            for index, trial, arms in self._trials(
                job, interleaved(cases, block.seeds, names), RecordedTrial
            ):
                if job.before_each:
                    job.before_each()
                if not in_place:
                    self._start(job, self._steps(job, index, trial, arms))
                    continue
                # Most trials end with their first attempt, which is too quick to be worth a generator.
                outcome = calls.call(*_bind(job, index, trial, arms))
                if (pause := self._after_attempt(job, index, trial, arms, outcome)) is not None:
                    time.sleep(pause)
                    _run_in_place(self._steps(job, index, trial.retry(), arms))

    def _run_batches(self, job: Job, in_place: bool) -> None:
        for order in batches.in_batches(job.block, job.block.task.task.batch or 1):
            if not (started := list(self._trials(job, order, BatchTrial))):
                continue
            for index, trial, _ in started:
                trial.index = index
            if job.before_each:
                job.before_each()
            steps = self._steps_of_batch(job, [trial for _, trial, _ in started], started[0][2])
            if in_place:
                _run_in_place(steps)
            else:
                self._start(job, steps)

    def _start(self, job: Job, steps: _Steps) -> None:
        self._window.start(self._run_in_window(job, steps))
        self._window.make_room(job.width)

    def _trials(
        self, job: Job, order: Iterable[tuple[int, int, str]], kind: type[_Trial]
    ) -> Iterator[tuple[int, _Trial, tuple[Any, ...]]]:
        """The trials to start, each with its strategy (and a pairwise task's baseline) built and in force."""
        sink, environment = self._sink, self._environment
        planned, study = job.block.task, job.block.task.task.study
        ids, done, stopped, used_attempts = planned.cases.ids, sink.done, sink.stopped, sink.used_attempts
        broken = self.breaker.tripped(study.name)
        ready: dict[tuple[str, int], tuple[Built, tuple[Any, ...]]] = {}
        for index, seed, name in order:
            if study.name in stopped:
                return
            if name in broken or (planned.first_row + index, name, seed) in done:
                continue
            built, arms = ready.get((name, seed)) or ready.setdefault(
                (name, seed), self._arms(job, name, seed)
            )
            trial = kind(planned.name, ids[index], name, seed)
            trial.rules = job.rules
            if used_attempts:
                trial.earlier_attempts = used_attempts.get((planned.first_row + index, name, seed), 0)
            if built.error:
                self.started += 1
                trial.attempt = 0
                error = built.error.with_traceback(built.traceback)
                skipped = job.host.classify_exception(error, ()) is ExceptionKind.SKIP
                # Never subject to on_error: a baseline that failed to build must not score 0.
                self._record_error(job, index, trial, error, "skipped" if skipped else "error", 0.0)
                continue
            if built.env is not environment.current:
                environment.switch(built.env)
            if not sink.admit(study.name, name):
                return
            self.started += 1
            yield index, trial, arms

    def _side_by_side(self, job: Job) -> list[Sequence[str]]:
        """Strategies with one environment run side by side; the others wait their turn."""
        block, sink = job.block, self._sink
        if job.width == 1 or len(block.strategies) == 1 or job.plan.name in sink.stopped:
            return [block.strategies]
        groups: dict[frozenset[Any], list[str]] = {}
        for name in block.strategies:
            trials = itertools.product(block.indices(), block.seeds)
            pending = (seed for i, seed in trials if (block.task.first_row + i, name, seed) not in sink.done)
            if (seed := next(pending, None)) is not None:
                groups.setdefault(frozenset(self._arms(job, name, seed)[0].env.items()), []).append(name)
        return list(groups.values())

    def _arms(self, job: Job, name: str, seed: int) -> tuple[Built, tuple[Any, ...]]:
        task = job.block.task.task
        built = self._strategies.get(task.study, name, seed, job.host)
        if not task.pairwise:
            return built, (built.value,)
        other = next(baseline for baseline, candidate in job.plan.pairs if candidate == name)
        baseline = self._strategies.get(task.study, other, seed, job.host)
        if baseline.env != built.env and not (baseline.error or built.error):
            if task.is_async or task.concurrency or not (callable(built.value) and callable(baseline.value)):
                problem = (
                    "a pairwise task gets strategies with different environments as two functions that take "
                    "turns, so both must be callable, and the task cannot be async or have concurrency"
                )
                return Built(None, {}, task.study.error(problem)), ()
            return Built(None, {}), taking_turns(built, baseline)
        return baseline if baseline.error else built, (built.value, baseline.value)

    def _steps(self, job: Job, index: int, trial: RecordedTrial, arms: tuple[Any, ...]) -> _Steps:
        """Each attempt at one trial."""
        while True:
            outcome = yield _bind(job, index, trial, arms)
            if (pause := self._after_attempt(job, index, trial, arms, outcome)) is None:
                return
            yield pause
            trial = trial.retry()

    def _after_attempt(
        self, job: Job, index: int, trial: RecordedTrial, arms: tuple[Any, ...], outcome: calls.Outcome
    ) -> float | None:
        value, error, seconds = outcome
        error = self._end_attempt(job, trial, arms, error, seconds)
        return self._settle(job, index, trial, arms, (value, error, seconds))

    def _steps_of_batch(
        self,
        job: Job,
        members: list[BatchTrial],
        arms: tuple[Any, ...],
        unexplained: BaseException | None = None,
        earlier: RecordedTrial | None = None,
    ) -> Generator[_Call | float, Any, bool]:
        """Return whether any case failed.

        `unexplained` is the error of a larger call, whose other cases have all proved sound. Should these be
        sound too, it is their error: a strategy that fails on batches must not pass for one that works.
        `earlier` is the call that this one tries again.
        """
        task, call = job.block.task, batches.trial_of_call(members, earlier)
        function, arguments, _ = _bind(job, [member.index for member in members], call, arms)
        in_order = tuple(arguments["cases"])
        value, error, seconds = yield function, arguments, call
        error = self._end_attempt(job, call, arms, error, seconds)
        seconds = batches.share_out(call, seconds, members, task.task.study, task.first_row)
        try:
            values = (
                [error] * len(members) if error else batches.one_for_each(value, arguments["cases"], in_order)
            )
        except results.NoScoreError as no_score:
            values, error = [no_score] * len(members), no_score
        if error and len(members) > 1 and not isinstance(error, Outage | _NoRoom | batches.Misuse):
            kind = job.host.classify_exception(error, arms)
            if kind is ExceptionKind.ABORT:
                raise error
            if kind is not ExceptionKind.ERROR or call.attempt > task.task.retries:
                yield from self._steps_of_halves(job, members, arms, error, seconds)
                return True
        has_failed = any(isinstance(own, BaseException) for own in values)
        if unexplained and not has_failed:
            said = f"it failed on a batch, and on neither half of it: {results.describe(unexplained)}"
            values = [batches.Misuse(f"{said}. Lower batch=, or allow retries=")] * len(members)
        again, longest = [], 0.0
        for member, own in zip(members, values, strict=True):
            outcome = (None, own, seconds) if isinstance(own, BaseException) else (own, None, seconds)
            if (pause := self._settle(job, member.index, member, arms, outcome)) is not None:
                again.append(member.retry())
                longest = max(longest, pause)
        if again:
            yield longest
            yield from self._steps_of_batch(job, again, arms, earlier=call)
        return has_failed

    def _steps_of_halves(
        self, job: Job, members: list[BatchTrial], arms: tuple[Any, ...], error: BaseException, seconds: float
    ) -> _Steps:
        """A call that failed is made again on each half of its cases, until the error is one case's own."""
        study, strategy = job.plan.name, members[0].strategy
        first, second, has_failed = members[: len(members) // 2], members[len(members) // 2 :], False
        for half in (first, second):
            is_stopped = study in self._sink.stopped or strategy in self.breaker.tripped(study)
            if not is_stopped and all(self._sink.admit(study, strategy) for _ in half):
                unexplained = error if half is second and not has_failed else None
                has_failed = yield from self._steps_of_batch(job, half, arms, unexplained)
                continue
            for member in half:
                self._record_error(job, member.index, member, error, "error", seconds)

    async def _run_in_window(self, job: Job, steps: _Steps) -> None:
        import asyncio

        outcome = None
        while (step := _next(steps, outcome)) is not None:
            if not isinstance(step, tuple):
                await asyncio.sleep(step)
                continue
            is_async = job.block.task.task.is_async
            attempt = calls.call_async(*step) if is_async else self._threads.call(self._window.loop, *step)
            outcome = await (self._window.within(job.timeout, attempt) if job.timeout else attempt)

    def _end_attempt(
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
            return _NoRoom()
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

    def _settle(
        self, job: Job, index: int, trial: RecordedTrial, arms: tuple[Any, ...], outcome: calls.Outcome
    ) -> float | None:
        """Record the trial, or return how long to wait before it is tried again."""
        value, error, seconds = outcome
        task = job.block.task.task
        if isinstance(error, _NoRoom):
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
            self._record_error(job, index, trial, error, "skipped", seconds)
        elif trial.attempt <= task.retries and self._sink.admit(job.plan.name, trial.strategy):
            return min(
                _FIRST_BACKOFF * 2.0 ** min(trial.attempt - 1, 10), _LONGEST_BACKOFF
            ) * _jitter.uniform(0.5, 1)
        else:
            # A retry that the budget refused is no reason to zero the trial: a resumed run may yet score it.
            is_fatal = trial.attempt <= task.retries or _is_beyond_on_error(job, trial, error)
            mode = "fail" if is_fatal else task.error_mode(error)
            self._record_error(job, index, trial, error, _STATUS[mode], seconds)
        return None

    def _record_refused(self, job: Job, index: int, trial: RecordedTrial, seconds: float) -> None:
        record = _blank(job, index, trial)
        record.status, record.error = "error", "the budget had no room for its next model call"
        record.used_attempts = trial.earlier_attempts + trial.attempt - 1
        _add_measurements(job, record, trial, seconds)
        self._sink.record(job.plan.name, record)

    def _record_error(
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
        self._failures.append(Failure(label, trial.strategy, text, error, first))

    def _record(self, job: Job, record: TrialRecord, trial: RecordedTrial, seconds: float) -> None:
        study = job.plan.name
        _add_measurements(job, record, trial, seconds)
        self._sink.record(study, record)
        if record.status == "ok":
            self.scored.add((study, trial.strategy))
        self.breaker.see(study, trial, record.error if record.status == "error" else None)


def _run_in_place(steps: _Steps) -> None:
    outcome = None
    while (step := _next(steps, outcome)) is not None:
        if isinstance(step, tuple):
            outcome = calls.call(*step)
        else:
            time.sleep(step)


def _next(steps: _Steps, outcome: calls.Outcome | None) -> _Call | float | None:
    try:
        return steps.send(outcome)
    except StopIteration:
        return None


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


def _bind(job: Job, index: Any, trial: RecordedTrial, arms: tuple[Any, ...]) -> _Call:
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
