"""The unit in which a view writes a metric."""

from __future__ import annotations

from pytest_ablate.verdict.figures import Unit, unit_of
from pytest_ablate.verdict.result import StudyResult


def unit_for(result: StudyResult, metric: str, *values: float) -> Unit:
    return unit_of(result.plan, result.metrics[metric], *values)
