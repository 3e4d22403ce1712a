"""The report: everything that the views show, gathered once."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from pytest_ablate.report.figures import Unit, unit_of
from pytest_ablate.report.text import visible
from pytest_ablate.store.run import Run, StudyState
from pytest_ablate.verdict.comparison import Comparison, Verdict
from pytest_ablate.verdict.result import StudyResult


@dataclass(frozen=True)
class StudyReport:
    result: StudyResult
    state: StudyState

    @property
    def name(self) -> str:
        return self.result.plan.name

    @property
    def verdict(self) -> Verdict | None:
        if self.result.incomplete:
            return "incomplete"
        return _worst(comparison.verdict for comparison in self.result.comparisons)

    @property
    def unit(self) -> Unit:
        """The unit of the study's own metric."""
        values = [strategy.value for strategy in self.result.strategies]
        values += [value for c in self.result.comparisons for value in (c.baseline_value, c.candidate_value)]
        return unit_of(self.result.plan, self.result.plan.metric, *values)


@dataclass(frozen=True)
class Report:
    run: Run
    studies: tuple[StudyReport, ...]
    command: str | None = None
    """The shell command that runs the studies again. None where they did not come from pytest."""

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for study in self.studies for comparison in study.result.comparisons]

    @property
    def verdict(self) -> Verdict | None:
        """The worst verdict. None where everything is complete and nothing is gated."""
        return _worst(study.verdict for study in self.studies)

    @property
    def passed(self) -> bool:
        return self.verdict in (None, "pass")

    def look_at(self, case_id: str) -> str | None:
        """The shell command that shows one case, where there is one that can be pasted."""
        if self.command:
            start = f"{self.command} --ablate-case"
        elif self.run.folder:
            start = f"ablate show {shlex.quote(str(self.run.folder))} --case"
        else:
            return None
        # Set apart by a space, such an id would be read as an option or as a file of arguments.
        command = start + ("=" if case_id.startswith(("-", "@")) else " ") + shlex.quote(case_id)
        return command if visible(command) == command else None


def build_report(
    run: Run, results: Sequence[StudyResult], *, ledger: Path | None = None, command: str | None = None
) -> Report:
    studies = (StudyReport(result, run.manifest.state(result.plan.name)) for result in results)
    return Report(run, tuple(studies), command)


def _worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    return min(filter(None, verdicts), key=get_args(Verdict).index, default=None)
