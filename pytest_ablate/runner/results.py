"""What a task returned or raised, as the fields of a stored trial."""

from __future__ import annotations

import enum
import numbers
import re
import time
import traceback
import types
from typing import Any

import orjson

from pytest_ablate.calls.log import Outage, RecordedTrial
from pytest_ablate.store.record import LARGEST_TEXT, TrialRecord
from pytest_ablate.store.redact import redact
from pytest_ablate.study.content import canonical, digest
from pytest_ablate.study.trial import Result, Trial, as_number, is_cost
from pytest_ablate.text import clip

_LONGEST_ASSERTION, _LONGEST_NOTE = 500, 1_000_000
_ADDRESS = " object at 0x"
"""An object that prints as its address would differ from trial to trial, so its fields are stored."""


class NoScoreError(ValueError):
    """The task returned something that is not a score. Its own code raised nothing, so no traceback helps."""


def add_result(record: TrialRecord, value: Any, trial: Trial, *, pairwise: bool) -> None:
    """Fill in what a task returned."""
    score = value
    try:
        if isinstance(value, Result):
            score = value.score
            _add_evidence(record, value, trial)
        if score is None and not trial.metrics and record.pred is None:
            raise TypeError("the score is None, and there are no metrics either")
        if type(score) is bool:
            record.score = float(score)
        elif score is not None:
            record.score = as_number(score, "the score")
    except (TypeError, ValueError, OverflowError) as error:
        raise NoScoreError(str(error)) from None
    if pairwise and (record.score is None or not 0 <= record.score <= 1):
        raise NoScoreError(f"a preference lies between 0 and 1, and {score!r} does not")


def add_wrong_answer(record: TrialRecord, error: BaseException, trial: Trial) -> None:
    """Fill in a trial whose own check failed."""
    said = redact(clip(str(error), LARGEST_TEXT))
    record.score, record.assertion = 0.0, _gist(said)
    if trial.returned is None:
        record.output = f"failed: {said}"


def add_measurements(
    record: TrialRecord, trial: RecordedTrial, seconds: float, declared: float | None
) -> None:
    """Fill in what every trial has, however it ended. `declared` is the cost that the study gives it."""
    record.started = time.time() - seconds
    record.seconds = max(seconds + trial.extra_seconds, 0.0)
    record.attempts = trial.attempt
    if metrics := trial.metrics:
        record.metrics = metrics.copy()  # an abandoned thread may go on logging
    if metrics or trial.calls:
        _add_spending(record, trial, declared)
    if trial.touched:
        record.touched = sorted(map(redact, trial.touched))
    if trial.notes:
        notes = {redact(name): redact(clip(text, _LONGEST_NOTE)) for name, text in trial.notes.items()}
        record.notes = orjson.dumps(notes).decode()
    if trial.returned is not None and record.output is None:
        _add_output(record, trial.returned)


def _add_spending(record: TrialRecord, trial: RecordedTrial, declared: float | None) -> None:
    metrics, unspent, lost = record.metrics or {}, trial.unspent, 0.0
    if log := trial.calls:
        with log.lock:
            metrics = log.add_to(record, declared)
        unspent, lost = unspent + log.totals.saved, log.totals.lost
        if record.sent == 0 and "cost" in log.totals.unknown and not log.totals.saved:
            unspent += metrics.get("cost", 0.0)  # what the task itself logged for calls that were not sent
    costs = [value for name, value in metrics.items() if is_cost(name)]
    if costs or lost:
        record.spent = max(round(sum(costs) - unspent, 12), 0.0) + lost


def _gist(said: str) -> str:
    """An assertion's first line. Where that is only `assert False`, the lines below it tell cases apart."""
    start = said[: 10 * _LONGEST_ASSERTION]
    line = start.partition("\n")[0]
    gist = start if line in ("assert False", "assert None", "assert not True") else line
    return clip(re.sub(r" at 0x[0-9a-f]+", "", " ".join(gist.split())), _LONGEST_ASSERTION)


def _add_output(record: TrialRecord, output: Any) -> None:
    text = record.output = as_text(output)
    record.output_hash = digest(text.encode())


def as_text(value: Any) -> str:
    if type(value) in (bool, int, float):
        return str(value)
    if type(value) is not str:
        value = value.value if isinstance(value, enum.Enum) else value
        value = value.tolist() if hasattr(value, "tolist") else value
        structured = isinstance(value, dict | list | tuple | set | frozenset) or _ADDRESS in str(value)
        value = canonical(value).decode() if structured else str(value)
    if len(value) > LARGEST_TEXT:
        raise NoScoreError(
            f"it returned {len(value) / 1e6:,.0f} MB of text, and the limit is {LARGEST_TEXT / 1e6:.0f} MB. "
            "Write that to a file, and return its path."
        )
    return redact(value)


def is_missing_code(error: BaseException) -> bool:
    """Whether an error says that a module, a name, a parameter or a file is not there."""
    if isinstance(error, AttributeError):
        return type(error.obj).__module__ != "builtins" or isinstance(error.obj, types.ModuleType | type)
    if isinstance(error, TypeError):
        return bool(
            re.search(r"\(\) (got an unexpected|got multiple|missing \d+ required|takes )", str(error))
        )
    return isinstance(error, ImportError | NameError | FileNotFoundError | PermissionError)


def describe(error: BaseException) -> str:
    redact.refresh()
    said = (
        str(error) if isinstance(error, NoScoreError | Outage) else traceback.format_exception_only(error)[0]
    )
    return redact(clip(said.strip(), LARGEST_TEXT))


def _add_evidence(record: TrialRecord, result: Result, trial: Trial) -> None:
    if result.output is not None:
        _add_output(record, result.output)
    if result.gold is not None:
        record.gold = as_text(result.gold)
    if result.pred is not None:
        record.pred = as_text(result.pred)
    if result.gold is not None or result.pred is not None:
        types = {_label_type(result.gold), _label_type(result.pred)}
        record.label_type = "list" if "list" in types else "number" if "number" in types else "text"
        if record.label_type == "list" and _is_order_in_doubt(result):
            raise ValueError(
                'gold is a number written as text, and "10" sorts before "2", so the order of these '
                "probabilities is in doubt. Give gold as a number, or pred as a dict by class"
            )
    if result.metrics:
        trial.log(**result.metrics)


def _is_order_in_doubt(result: Result) -> bool:
    gold, pred = result.gold, result.pred.tolist() if hasattr(result.pred, "tolist") else result.pred
    is_long = isinstance(pred, list | tuple) and len(pred) >= 10 and isinstance(pred[0], float)
    return is_long and isinstance(gold, str) and gold.isdecimal()


def _label_type(label: Any) -> str:
    if label is None or type(label) is str:
        return "text"
    value = label.value if isinstance(label, enum.Enum) else label
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | set | frozenset):
        return "list"
    return "number" if isinstance(value, numbers.Number) else "text"
