"""The attempts at a batch of cases: its retries, and the halving that finds the case at fault."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from pytest_ablate.calls.log import Outage, RecordedTrial
from pytest_ablate.runner import batches, results
from pytest_ablate.runner.attempts import Attempts, Call, NoRoom, Steps, bind
from pytest_ablate.runner.batches import BatchTrial
from pytest_ablate.runner.job import ExceptionKind, Job


def steps_of_batch(
    attempts: Attempts,
    job: Job,
    members: list[BatchTrial],
    arms: tuple[Any, ...],
    unexplained: BaseException | None = None,
    earlier: RecordedTrial | None = None,
) -> Generator[Call | float, Any, bool]:
    """Return whether any case failed.

    `unexplained` is the error of a larger call, whose other cases have all proved sound. Should these be
    sound too, it is their error: a strategy that fails on batches must not pass for one that works.
    `earlier` is the call that this one tries again.
    """
    task, call = job.block.task, batches.trial_of_call(members, earlier)
    function, arguments, _ = bind(job, [member.index for member in members], call, arms)
    in_order = tuple(arguments["cases"])
    value, error, seconds = yield function, arguments, call
    error = attempts.end_attempt(job, call, arms, error, seconds)
    seconds = batches.share_out(call, seconds, members, task.task.study, task.first_row)
    try:
        values = (
            [error] * len(members) if error else batches.one_for_each(value, arguments["cases"], in_order)
        )
    except results.NoScoreError as no_score:
        values, error = [no_score] * len(members), no_score
    if error and len(members) > 1 and not isinstance(error, Outage | NoRoom | batches.Misuse):
        kind = job.host.classify_exception(error, arms)
        if kind is ExceptionKind.ABORT:
            raise error
        if kind is not ExceptionKind.ERROR or call.attempt > task.task.retries:
            yield from _steps_of_halves(attempts, job, members, arms, error, seconds)
            return True
    has_failed = any(isinstance(own, BaseException) for own in values)
    if unexplained and not has_failed:
        said = f"it failed on a batch, and on neither half of it: {results.describe(unexplained)}"
        values = [batches.Misuse(f"{said}. Lower batch=, or allow retries=")] * len(members)
    again, longest = [], 0.0
    for member, own in zip(members, values, strict=True):
        outcome = (None, own, seconds) if isinstance(own, BaseException) else (own, None, seconds)
        if (pause := attempts.settle(job, member.index, member, arms, outcome)) is not None:
            again.append(member.retry())
            longest = max(longest, pause)
    if again:
        yield longest
        yield from steps_of_batch(attempts, job, again, arms, earlier=call)
    return has_failed


def _steps_of_halves(
    attempts: Attempts,
    job: Job,
    members: list[BatchTrial],
    arms: tuple[Any, ...],
    error: BaseException,
    seconds: float,
) -> Steps:
    """A call that failed is made again on each half of its cases, until the error is one case's own."""
    study, strategy = job.plan.name, members[0].strategy
    first, second, has_failed = members[: len(members) // 2], members[len(members) // 2 :], False
    for half in (first, second):
        is_stopped = study in attempts.sink.stopped or strategy in attempts.breaker.tripped(study)
        if not is_stopped and all(attempts.sink.admit(study, strategy) for _ in half):
            unexplained = error if half is second and not has_failed else None
            has_failed = yield from steps_of_batch(attempts, job, half, arms, unexplained)
            continue
        for member in half:
            attempts.record_error(job, member.index, member, error, "error", seconds)
