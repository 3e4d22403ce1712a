"""The items of `study.audit()`: one for each check, and for the scorer one for each task."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import pytest

from pytest_ablate.calls.unowned import Unowned
from pytest_ablate.errors import InputError
from pytest_ablate.plugin import compat
from pytest_ablate.plugin.items import StudyItem
from pytest_ablate.plugin.post_trial import PostTrialItem, SyntheticItem
from pytest_ablate.plugin.trials import ItemRunner, TrialItem
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.study.audits import Audit
from pytest_ablate.study.blocks import Block
from pytest_ablate.study.gates import MAX_DROP, GuardingGate
from pytest_ablate.study.planning import CollectedStudy, CollectedTask
from pytest_ablate.text import visible

if TYPE_CHECKING:
    from pytest_ablate.audit.checks import CaseChecks
    from pytest_ablate.audit.findings import Finding

_PROBED = "ablate-probes"
_CHECKS: pytest.StashKey[dict[CollectedStudy, CaseChecks]] = pytest.StashKey()


def audit_items(
    base: pytest.Function,
    task: CollectedTask,
    planned: CollectedStudy,
    options: SessionOptions,
    *,
    first: bool,
) -> Iterator[AuditItem]:
    """Those that stand beside this task. Shards leave them to the session that merges, as they do gates."""
    audit = planned.study.audited
    for check in audit.checks if audit and not options.shard else ():
        if check == "scorer":
            if {"case", "strategy"} <= set(task.task.wants):
                if not base.config.pluginmanager.has_plugin(_PROBED):
                    base.config.pluginmanager.register(_ProbeLines(), _PROBED)
                probe = ProbeItem.variant_of(base, "audit-scorer", planned)
                probe.task, probe.options = task, options
                yield probe
        elif first:
            item = (ScoresItem if check == "scores" else CasesItem).beside(
                base, "audit", f"{planned.name}-{check}", planned
            )
            item.check = check
            yield item


class AuditItem(StudyItem):
    """The pytest item of one check of an audit."""

    check = "scorer"

    @property
    def audit(self) -> Audit:
        return cast(Audit, self.planned.study.audited)

    def conclude(self, findings: Sequence[Finding]) -> None:
        from pytest_ablate.audit.findings import without
        from pytest_ablate.report.audit import render

        if findings := without(findings, set(self.audit.allow)):
            width, every = shutil.get_terminal_size().columns, self.config.get_verbosity() > 0
            raise InputError(render(findings, width=width, rest=None if every else "under -v"))


class CasesItem(AuditItem, SyntheticItem):
    """A check that needs only the cases."""

    def runtest(self) -> None:
        from pytest_ablate.audit import case_files
        from pytest_ablate.audit.checks import CaseChecks
        from pytest_ablate.audit.suite import Part

        planned, kept = self.planned, self.config.stash.setdefault(_CHECKS, {})
        if planned not in kept:
            parts = [Part.of(task.cases) for task in planned.tasks.values()]
            kept[planned] = CaseChecks(parts, self.audit, planned.study.file.parent, _max_drop(planned))
        findings = kept[planned].run(self.check)
        for name in self.audit.files if self.check == "files" else ():
            folder = self.planned.study.file.parent / name
            if not folder.is_dir():
                raise InputError(f"audit(files=…) names {os.path.normpath(folder)}, which is no folder.")
            paths = case_files.case_files(folder.resolve(), self.audit.allow)
            findings += [finding for path in paths for finding in case_files.examine(path)[1]]
        self.conclude(findings)


class ScoresItem(AuditItem, SyntheticItem, PostTrialItem):
    """A check that needs the trials, and so runs with the gates."""

    def runtest(self) -> None:
        from pytest_ablate.audit.capabilities import extremes

        if self.run.judge(self.planned.name).counts.missing:
            raise compat.skip_here("some trials did not run")
        self.conclude(extremes(self.run.run(), self.planned.plan))


class ProbeItem(AuditItem):
    """Runs worthless answers through one task's scorer, with that task's fixtures and marks."""

    task: CollectedTask
    options: SessionOptions
    block: Block
    next_item = None

    def runtest(self) -> None:
        from pytest_ablate.audit.probes import Probes

        if self.planned.study.cost and self.options.settings.budget is None:
            raise InputError("The study declares a cost, so its scorer is not probed without a budget.")
        sink = Probes(self.task, self.planned.plan, self.audit)
        self.block, runner = sink.block(), ItemRunner(self.options, lambda: sink, Unowned())
        try:
            runner.run(cast(TrialItem, self))
        finally:
            runner.runner.close()
        if not (scores := sink.summary()):
            raise compat.skip_here("the task gave no score")
        said = ", ".join(f"{probe} {score:.0%}" for probe, score in scores.items())
        self.user_properties.append((_PROBED, f"{self.task.name}: {said}"))
        self.conclude(sink.findings())


class _ProbeLines:
    """Says what the probes scored, also where they passed, and in whichever process they ran."""

    def __init__(self) -> None:
        self._lines: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._lines.update(str(value) for name, value in report.user_properties if name == _PROBED)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.write_sep("=", "what worthless answers score")
            terminalreporter.write_line("\n".join(map(visible, sorted(self._lines))))


def _max_drop(planned: CollectedStudy) -> float:
    """The largest drop in a capability that the gate allows, or that the default gate would."""
    return (
        max((gate.max_drop for gate in planned.plan.gates if isinstance(gate, GuardingGate)), default=0)
        or MAX_DROP
    )
