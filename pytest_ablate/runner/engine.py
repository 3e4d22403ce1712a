"""The one runner: it takes a block of trials, whether a pack or a single one, and hands each to its sink."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from pytest_ablate.calls.log import RecordedTrial
from pytest_ablate.calls.unowned import Unowned
from pytest_ablate.runner import batches, calls, results
from pytest_ablate.runner.attempts import Attempts, Call, Steps, bind
from pytest_ablate.runner.batch_attempts import steps_of_batch
from pytest_ablate.runner.batches import BatchTrial
from pytest_ablate.runner.calls import Window
from pytest_ablate.runner.job import ExceptionKind, Failure, Job, TrialSink
from pytest_ablate.runner.strategies import Built, Environment, Strategies, taking_turns
from pytest_ablate.store.record import Status, TrialRecord
from pytest_ablate.store.redact import redact
from pytest_ablate.study.blocks import Block, cases_in_turn, interleaved, turns

_Trial = TypeVar("_Trial", bound=RecordedTrial)


class Runner:
    """Runs blocks of trials in this process, and hands each finished trial to a sink."""

    def __init__(self, sink: TrialSink, unowned: Unowned) -> None:
        self.attempts = Attempts(sink, unowned)
        self.started = 0
        """How many trials this process has taken up."""
        self._sink = sink
        self._window = Window()
        self._threads = calls.Threads()
        self._environment = Environment(self._window)
        self._strategies = Strategies(self._window, self._environment)

    def run(self, job: Job, *, leave_open: bool = False) -> list[Failure]:
        """Run the block, and return the errors of the trials that ended meanwhile.

        With `leave_open`, return once every trial has started: the next block of the same task takes over
        those still in flight, so that the window never empties between packs.
        """
        task = job.block.task.task
        in_place = not (task.is_async or job.timeout or job.width > 1)
        self.attempts.last_skip = None
        redact.refresh()
        try:
            if job.block.task.task.batch:
                self._run_batches(job, in_place)
            else:
                self._run_trials(job, in_place)
            if not leave_open or self.attempts.failures:
                self._window.drain()
        except BaseException:
            self._window.abandon()
            raise
        finally:
            self._environment.switch({})
        failures, self.attempts.failures = self.attempts.failures, []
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
                    self._start(job, self.attempts.steps(job, index, trial, arms))
                    continue
                # Most trials end with their first attempt, which is too quick to be worth a generator.
                outcome = calls.call(*bind(job, index, trial, arms))
                if (pause := self.attempts.after_attempt(job, index, trial, arms, outcome)) is not None:
                    time.sleep(pause)
                    _run_in_place(self.attempts.steps(job, index, trial.retry(), arms))

    def _run_batches(self, job: Job, in_place: bool) -> None:
        for order in batches.in_batches(job.block, job.block.task.task.batch or 1):
            if not (started := list(self._trials(job, order, BatchTrial))):
                continue
            for index, trial, _ in started:
                trial.index = index
            if job.before_each:
                job.before_each()
            steps = steps_of_batch(self.attempts, job, [trial for _, trial, _ in started], started[0][2])
            if in_place:
                _run_in_place(steps)
            else:
                self._start(job, steps)

    def _start(self, job: Job, steps: Steps) -> None:
        self._window.start(self._run_in_window(job, steps))
        self._window.make_room(job.width)

    def _trials(
        self, job: Job, order: Iterable[tuple[int, int, str]], kind: type[_Trial]
    ) -> Iterator[tuple[int, _Trial, tuple[Any, ...]]]:
        """The trials to start, each with its strategy (and a pairwise task's baseline) built and in force."""
        sink, environment = self._sink, self._environment
        planned, study = job.block.task, job.block.task.task.study
        ids, done, stopped, used_attempts = planned.cases.ids, sink.done, sink.stopped, sink.used_attempts
        broken = self.attempts.breaker.tripped(study.name)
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
                self.attempts.record_error(job, index, trial, error, "skipped" if skipped else "error", 0.0)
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

    async def _run_in_window(self, job: Job, steps: Steps) -> None:
        import asyncio

        outcome = None
        while (step := _next(steps, outcome)) is not None:
            if not isinstance(step, tuple):
                await asyncio.sleep(step)
                continue
            is_async = job.block.task.task.is_async
            attempt = calls.call_async(*step) if is_async else self._threads.call(self._window.loop, *step)
            outcome = await (self._window.within(job.timeout, attempt) if job.timeout else attempt)


def _run_in_place(steps: Steps) -> None:
    outcome = None
    while (step := _next(steps, outcome)) is not None:
        if isinstance(step, tuple):
            outcome = calls.call(*step)
        else:
            time.sleep(step)


def _next(steps: Steps, outcome: calls.Outcome | None) -> Call | float | None:
    try:
        return steps.send(outcome)
    except StopIteration:
        return None
