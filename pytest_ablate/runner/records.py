"""What a task returned or raised, as the fields of a stored trial."""

from __future__ import annotations

import enum
import traceback
from typing import Any

from pytest_ablate.store.redact import redact
from pytest_ablate.study.content import canonical, digest
from pytest_ablate.study.trial import Result, Trial, as_number

_LONGEST_ERROR = 4_000
_ADDRESS = " object at 0x"
"""An object that prints as its address would differ from trial to trial, so its fields are stored."""


class NoScoreError(ValueError):
    """The task returned something that is not a score. Its own code raised nothing, so no traceback helps."""


def scored(value: Any, trial: Trial, *, pairwise: bool) -> dict[str, Any]:
    try:
        fields = _evidence(value, trial) if isinstance(value, Result) else {}
        score = value.score if isinstance(value, Result) else value
        if score is None and not trial.metrics:
            raise TypeError("the score is None, and there are no metrics either")
        if score is not None:
            fields["score"] = as_number(score, "the score")
    except (TypeError, ValueError, OverflowError) as error:
        raise NoScoreError(str(error)) from None
    if pairwise and not 0 <= fields.get("score", -1) <= 1:
        raise NoScoreError(f"a preference lies between 0 and 1, and {score!r} does not")
    return fields


def output_fields(output: Any) -> dict[str, Any]:
    text = as_text(output)
    return {"output": text, "output_hash": digest(text.encode())}


def as_text(value: Any) -> str:
    if type(value) is not str:
        value = value.value if isinstance(value, enum.Enum) else value
        value = value.tolist() if hasattr(value, "tolist") else value
        structured = isinstance(value, dict | list | tuple | set | frozenset) or _ADDRESS in str(value)
        value = canonical(value).decode() if structured else str(value)
    return redact(value)


def describe(error: BaseException) -> str:
    redact.refresh()
    said = str(error) if isinstance(error, NoScoreError) else traceback.format_exception_only(error)[0]
    return redact(said.strip())[:_LONGEST_ERROR]


def _evidence(result: Result, trial: Trial) -> dict[str, Any]:
    fields = {} if result.output is None else output_fields(result.output)
    if result.gold is not None:
        fields["gold"] = as_text(result.gold)
    if result.pred is not None:
        fields["pred"] = as_text(result.pred)
    if result.metrics:
        trial.log(**result.metrics)
    return fields
