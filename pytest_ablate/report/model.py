"""The report: everything that the views show, gathered once."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from pytest_ablate.report.figures import Unit, unit_of
from pytest_ablate.report.text import visible
from pytest_ablate.store.run import Run, StudyState
from pytest_ablate.verdict.comparison import Comparison, Verdict
from pytest_ablate.verdict.result import StudyResult

if TYPE_CHECKING:
    from pytest_ablate.ledger.history import Drift, History


@dataclass(frozen=True)
class StudyReport:
    result: StudyResult
    state: StudyState
    history: History | None = None
    drift: dict[str, tuple[Drift, ...]] = field(default_factory=dict)
    """For each candidate, the capabilities that are worse than at their best promotion, worst first."""

    @property
    def name(self) -> str:
        return self.result.plan.name

    @property
    def gates(self) -> tuple[str, ...]:
        return (*map(str, self.result.plan.gates), *self.result.plan.custom_gates)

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
    return Report(run, tuple(_study(run, result, ledger) for result in results), command)


def _study(run: Run, result: StudyResult, ledger: Path | None) -> StudyReport:
    state = run.manifest.state(result.plan.name)
    if ledger is None or not ledger.is_dir():
        return StudyReport(result, state)
    from pytest_ablate.ledger.history import history

    past = history(ledger, result.plan.name)
    drift = {}
    # Part of a capability's cases cannot be set beside all of them.
    if past and past.metric == result.plan.metric and not result.incomplete:
        sign = -1 if past.lower_is_better else 1
        for c in result.comparisons:
            moves = past.drift({capability.name: capability.candidate_value for capability in c.capabilities})
            if c.role == "candidate" and (losses := tuple(d for d in moves if sign * d.drift < -1e-9)):
                drift[c.candidate] = losses
    return StudyReport(result, state, past, drift)


def _worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    return min(filter(None, verdicts), key=get_args(Verdict).index, default=None)
