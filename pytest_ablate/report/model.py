"""The report: everything that the views show, gathered once."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from pytest_ablate.report.amounts import unit_for
from pytest_ablate.report.calls import describe_calls
from pytest_ablate.store.run import Run, StudyState
from pytest_ablate.text import printable, visible
from pytest_ablate.verdict.comparison import Comparison, Verdict
from pytest_ablate.verdict.figures import Unit
from pytest_ablate.verdict.result import CallCounts, StudyResult

if TYPE_CHECKING:
    from pytest_ablate.ledger.history import Drift, Entry, History


@dataclass(frozen=True)
class Snapshot:
    """A study's scores at one time: those of one promotion, or of one run."""

    created: str
    label: str
    """The receipt, or the commit."""
    value: float
    capabilities: Mapping[str, tuple[float, str]]
    """Each one's value, and a text that changes when its cases do."""


@dataclass(frozen=True)
class StudyReport:
    """One study's part of a report."""

    result: StudyResult
    state: StudyState
    history: History | None = None
    drift: dict[str, tuple[Drift, ...]] = field(default_factory=dict)
    """For each candidate, the capabilities that are worse than at their best promotion, worst first."""
    calls: tuple[str, ...] = ()
    """Sentences on its model calls."""
    snapshots: tuple[Snapshot, ...] = ()
    """Oldest first."""
    promotion: Entry | None = None
    """The receipt that this run's promotion wrote."""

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
        return worst_verdict(comparison.verdict for comparison in self.result.comparisons)

    @property
    def passed(self) -> bool:
        return self.verdict in (None, "pass")

    @property
    def scores(self) -> dict[str, float]:
        """Each strategy's one score: that of its first comparison, on the cases that both sides have."""
        found = {strategy.name: strategy.value for strategy in self.result.strategies}
        for c in reversed(self.result.comparisons):
            if c.cases and c.baseline in found and not self.result.plan.races:
                found |= {c.baseline: c.baseline_value, c.candidate: c.candidate_value}
        return found

    @property
    def unit(self) -> Unit:
        """The unit of the study's own metric."""
        values = [strategy.value for strategy in self.result.strategies]
        # A corrected value may lie just outside the scale.
        judged = (c.labels or c for c in self.result.comparisons)
        values += [value for c in judged for value in (c.baseline_value, c.candidate_value)]
        return unit_for(self.result, self.result.plan.metric, *values)


@dataclass(frozen=True)
class Report:
    """All that the views show of one run."""

    run: Run
    studies: tuple[StudyReport, ...]
    command: str | None = None
    """The shell command that runs the studies again. None where they did not come from pytest."""
    source: Sequence[str] = ()
    """The arguments with which `ablate show` reads a table or a log."""
    left_out: Sequence[str] = ()
    """A sentence for each gated study that the session should have judged, and did not."""

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for study in self.studies for comparison in study.result.comparisons]

    @property
    def calls(self) -> CallCounts:
        """Those of every study, and those that no trial owns."""
        rest = self.run.manifest.unowned
        unowned = CallCounts(rest.sent, rest.sent, spent=None if rest.unpriced else rest.spent)
        return sum((study.result.calls for study in self.studies), unowned)

    @property
    def verdict(self) -> Verdict | None:
        """The worst verdict. None where everything is complete and nothing is gated."""
        return "incomplete" if self.left_out else worst_verdict(study.verdict for study in self.studies)

    @property
    def passed(self) -> bool:
        return self.verdict in (None, "pass")

    def look_at(self, case_id: str) -> str | None:
        """The shell command that shows one case, where there is one that can be pasted."""
        # Set apart by a space alone, such an id would be read as an option or as a file of arguments.
        is_odd = case_id.startswith(("-", "@"))
        source = [near(self.run.folder)] if self.run.folder else self.source
        if self.command:
            command = f"{self.command} --ablate-case{'=' if is_odd else ' '}{shlex.quote(case_id)}"
        elif source:
            command = shlex.join(["ablate", "show", *source, *(["--"] if is_odd else []), case_id])
        else:
            return None
        return command if printable(visible(command)) == command else None


def build_report(
    run: Run,
    results: Sequence[StudyResult],
    *,
    ledger: Path | None = None,
    command: str | None = None,
    source: Sequence[str] = (),
    left_out: Sequence[str] = (),
) -> Report:
    studies = [
        replace(_study(run, r, ledger), calls=describe_calls(run, r, is_last=r is results[-1]))
        for r in results
    ]
    return Report(run, tuple(studies), command, source, left_out)


def near(path: Path) -> str:
    """Relative where it can be, since a report is read on other machines."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _study(run: Run, result: StudyResult, ledger: Path | None) -> StudyReport:
    state = run.manifest.state(result.plan.name)
    if ledger is None or not ledger.is_dir():
        return StudyReport(result, state)
    from pytest_ablate.ledger.history import history

    past = history(ledger, result.plan.name, run)
    drift = {}
    # Part of a capability's cases cannot be set beside all of them.
    if past and past.metric == result.plan.metric and not result.incomplete:
        sign = -1 if past.lower_is_better else 1
        for c in result.comparisons:
            moves = past.drift({capability.name: capability.candidate_value for capability in c.capabilities})
            if c.role == "candidate" and (losses := tuple(d for d in moves if sign * d.drift < -1e-9)):
                drift[c.candidate] = losses
    entries = past.entries if past else ()
    promotion = next((entry for entry in entries if state.promoted and entry.run == run.manifest.id), None)
    is_comparable = past and past.metric == result.plan.metric
    snapshots = (_snapshot(entry) for entry in entries if is_comparable and math.isfinite(entry.value))
    return StudyReport(result, state, past, drift, snapshots=tuple(snapshots), promotion=promotion)


def _snapshot(entry: Entry) -> Snapshot:
    capabilities = {
        name: (own.value, own.suite) for name, own in entry.capabilities.items() if own.value is not None
    }
    return Snapshot(entry.created, f"receipt {entry.number}", entry.value, capabilities)


def worst_verdict(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    return min(filter(None, verdicts), key=get_args(Verdict).index, default=None)
