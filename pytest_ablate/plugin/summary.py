"""The end of a session: its reports, its last lines, and whether it may be green."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_ablate.errors import InputError
from pytest_ablate.ledger import frozen
from pytest_ablate.plugin.collection import Collection
from pytest_ablate.plugin.post_trial import PostTrialItem, PromoteItem
from pytest_ablate.plugin.trials import TrialItem
from pytest_ablate.project import Project
from pytest_ablate.report import terminal
from pytest_ablate.report.model import build_report
from pytest_ablate.report.one_case import render_case
from pytest_ablate.report.write import store_report, write_reports
from pytest_ablate.runner.estimate import estimate_cost
from pytest_ablate.session.opening import cases_table, declared
from pytest_ablate.session.past_costs import past_costs
from pytest_ablate.session.session import Session
from pytest_ablate.store.run import Run
from pytest_ablate.study.footprint import Footprint
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.text import dollars, visible
from pytest_ablate.verdict.result import StudyResult


class Summary:
    """The plugin that writes a session's reports and its last lines."""

    def __init__(self, config: pytest.Config, collection: Collection) -> None:
        self._config = config
        self._collection = collection
        self._options = collection.options
        self._text: list[str] = []

    def without_running(self, items: Sequence[pytest.Item]) -> None:
        """A dry run, or the freezing of plans."""
        options, studies = self._options, self._collection.studies
        if options.freeze and self._collection.narrowed:
            raise InputError(
                f"only a whole study can be frozen, and {min(self._collection.narrowed.values())}"
            )
        for planned in studies:
            if not options.dry_run:
                covered = declared(planned, Footprint(planned, Project(options.root)))
                self._say(
                    *frozen.freeze(options.settings.ledger, planned.plan, cases_table(studies), covered)
                )
                continue
            plan = planned.plan
            blocks = [item.block for item in items if isinstance(item, TrialItem) and item.planned is planned]
            is_declared = planned.study.cost is not None
            past = None if is_declared else past_costs(options.settings.dir, plan)
            cost = estimate_cost(planned, blocks, promote=options.promote, past=past)
            gates = ", ".join([*map(str, plan.gates), *plan.custom_gates]) or "none"
            cases = sum(len(task.cases) for task in planned.tasks.values())
            self._say(
                f"{plan.name}: {cases:,} cases × {len(plan.strategies)} strategies × {len(plan.seeds)} "
                f"seed{'s' * (len(plan.seeds) > 1)}, gate: {gates}",
                f"  planned:  {cost.planned}",
                f"  likely:   {cost.likely} ({_likely(plan)})",
                *([f"            of which the promotion's fresh seeds: {cost.fresh}"] if cost.fresh else []),
                f"  at worst: {cost.worst} (every top-up seed and every retry)",
            )
            if past:
                self._say("  The dollars are from the last run's trials at list price, before any sharing.")
            elif not is_declared:
                self._say(
                    "  For dollars, run one case first with --ablate-case ID, or declare Study(cost=…)."
                )
        if options.dry_run:
            budget = options.settings.budget
            self._say(
                "Dry run: nothing ran." + ("" if budget is None else f" The budget is {dollars(budget)}.")
            )

    def conclude(self, session: Session, post_trial: Sequence[PostTrialItem]) -> bool:
        """Seal the run and write its reports. Return whether the studies allow a green session.

        Gate items fail by themselves. This is the net under them, should a plugin hide a failure.
        """
        run = session.close()
        if session.not_resumed:
            self._say(f"--ablate-resume: {session.not_resumed}: ran afresh.")
        elif self._options.resume:
            self._say(f"--ablate-resume: resumed with {session.recorder.kept:,} trials kept.")
            if spent := session.recorder.budget.spent:
                self._say(f"This session spent {dollars(spent)}. The figures below are of the whole run.")
        if session.has_nothing_to_replay:
            self._say("--ablate-replay: that run holds no replies, so every call was sent.")
        if shard := self._options.shard:
            states = run.manifest.states.items()
            faults = [
                f"{name}: {fault}" for name, state in states for fault in (*state.faults, *state.unapplied)
            ]
            self._say(*faults, f"shard {shard[0]}/{shard[1]}: {len(run.trials):,} trials, not judged.")
            self._say("Put the shards' folders in one, then: pytest --ablate --ablate-merge FOLDER")
            self._stored(run)
            return not faults
        results = [session.final(name) for name in session.studies]
        green = self._report(run, results) and not run.manifest.left_out
        gated = {item.planned.name for item in post_trial}
        for result in results:
            name = result.plan.name
            if name in gated or name not in self._collection.narrowed:
                green &= result.passed or session.excused(name)
            elif self._options.cases:
                self._say(*(f"{name}: {why}" for why in [session.recorder.faults.get(name)] if why))
            elif result.plan.is_gated:
                green = False
                self._say(
                    f"{name}: not judged, because its gates were not selected. To look at one case and "
                    "exit with 0, use --ablate-case ID; to run one study, --ablate-study NAME."
                )
            green &= name not in session.recorder.faults
        self._say(*(line for item in post_trial if isinstance(item, PromoteItem) for line in item.said))
        self._stored(run)
        return green

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        told = tuple(self._collection.left_out)
        others = [n for n in self._collection.unselected if not any(s.startswith(f"{n} was") for s in told)]
        if others and not self._options.cases:
            self._say(f"not judged, because no task was selected: {', '.join(others)}")
        if self._text:
            terminalreporter.write_sep("=", "ablate")
            terminalreporter.write_line("\n".join(self._text))

    def _report(self, run: Run, results: Sequence[StudyResult]) -> bool:
        config = self._config
        ledger, left_out = self._options.settings.ledger, run.manifest.left_out
        report = build_report(run, results, ledger=ledger, command=self._command(), left_out=left_out)
        writer = config.get_terminal_writer() if config.pluginmanager.has_plugin("terminalreporter") else None
        width, colour = (writer.fullwidth, writer.hasmarkup) if writer else (80, False)
        if self._options.cases:
            ran = set(run.cases["case"].to_pylist())
            cases = [case for case in self._options.cases if case in ran]
            self._text += [render_case(run, case, width=width, colour=colour) for case in cases]
        else:
            self._text.append(terminal.render(report, width=width, colour=colour).rstrip("\n"))
        wanted = {kind: config.getoption(f"ablate_{kind}") for kind in ("json", "md", "html")}
        paths = {
            kind: path if path in (None, "-") else config.invocation_params.dir / path
            for kind, path in wanted.items()
        }
        try:
            store_report(report)
            write_reports(report, **paths)
        except (InputError, OSError) as error:
            self._say(f"a report could not be written: {error}")
            return False
        return True

    def _command(self) -> str:
        """How to collect these studies again: the paths given, less any part that names one item."""
        given = self._config.args if self._config.args_source is pytest.Config.ArgsSource.ARGS else []
        return shlex.join(["pytest", "--ablate", *dict.fromkeys(path.partition("::")[0] for path in given)])

    def _stored(self, run: Run) -> None:
        if run.folder and not self._options.cases:
            here = self._config.invocation_params.dir
            place = Path(os.path.relpath(run.folder, here)) if run.folder.is_relative_to(here) else run.folder
            finish = "" if run.manifest.finished else "; --ablate-resume runs what is missing or in error"
            self._say(f"stored in {place}{finish}")

    def _say(self, *lines: str) -> None:
        self._text += map(visible, lines)


def _likely(plan: StudyPlan) -> str:
    return "if scores are noisy" + (
        ", and the race drops candidates as it usually does" if plan.races else ""
    )
