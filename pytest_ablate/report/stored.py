"""A stored run judged again, with what pytest said of the gates that only it can run."""

from __future__ import annotations

from dataclasses import replace

import pydantic

from pytest_ablate.errors import InputError
from pytest_ablate.report.data import STORED
from pytest_ablate.report.model import worst_verdict
from pytest_ablate.store.run import Run
from pytest_ablate.verdict.comparison import Comparison, Verdict
from pytest_ablate.verdict.result import StudyResult
from pytest_ablate.verdict.stored import judge_stored


class _Said(pydantic.BaseModel):
    study: str
    baseline: str
    candidate: str
    verdict: Verdict | None
    reasons: tuple[str, ...]


class _Run(pydantic.BaseModel):
    id: str


class _Stored(pydantic.BaseModel):
    run: _Run
    comparisons: list[_Said]


def stored_results(run: Run) -> list[StudyResult]:
    """The stored word can make a verdict worse, and never better than the trials allow."""
    plans = run.manifest.studies
    said = _read(run) if any(plan.custom_gates for plan in plans) else {}
    heard = {
        plan.name for plan in plans if plan.pairs and all((plan.name, *pair) in said for pair in plan.pairs)
    }
    asked = tuple(replace(plan, custom_gates=()) if plan.name in heard else plan for plan in plans)

    def told(c: Comparison) -> Comparison:
        word = said[c.study, c.baseline, c.candidate]
        if c.role != "candidate" or c.verdict == "incomplete":
            return c
        verdict = worst_verdict([c.verdict, word.verdict or "incomplete"])
        return replace(c, verdict=verdict, reasons=tuple(dict.fromkeys([*word.reasons, *c.reasons])))

    return [
        replace(result, plan=plan, comparisons=tuple(map(told, result.comparisons)))
        if plan.custom_gates and plan.name in heard
        else result
        for plan, result in zip(
            plans, judge_stored(replace(run, manifest=replace(run.manifest, studies=asked))), strict=True
        )
    ]


def _read(run: Run) -> dict[tuple[str, str, str], _Said]:
    if run.folder is None or not (path := run.folder / STORED).is_file():
        return {}
    try:
        stored = _Stored.model_validate_json(path.read_bytes())
    except pydantic.ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise InputError(f"{path} is damaged: {cause}. Remove it, or run the study again.") from None
    own = stored.comparisons if stored.run.id == run.manifest.id else []
    return {(c.study, c.baseline, c.candidate): c for c in own}
