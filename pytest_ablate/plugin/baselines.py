"""The baselines of the studies that are against a git ref: checked out, started, and sent their trials."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_ablate.against.checkout import Checkout, check_out
from pytest_ablate.against.leaks import Leaks
from pytest_ablate.against.suite import StudyFiles
from pytest_ablate.errors import InputError
from pytest_ablate.plugin import compat
from pytest_ablate.plugin.baseline_process import BaselineProcess
from pytest_ablate.plugin.collection import Collection
from pytest_ablate.plugin.orders import Done, Order, Outline, Ready, Setup
from pytest_ablate.plugin.outset import OUTSET
from pytest_ablate.plugin.trials import WATCHER, TrialItem
from pytest_ablate.runner.engine import Runner
from pytest_ablate.runner.job import Failure, Job, TrialSink
from pytest_ablate.session.inputs import Inputs
from pytest_ablate.session.reads import Reads
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import RefChanges
from pytest_ablate.study.blocks import first_for
from pytest_ablate.study.plan import Against
from pytest_ablate.study.planning import CollectedStudy
from pytest_ablate.text import some

_TODAYS_KEYS = (
    *("python_files", "python_classes", "python_functions", "markers", "usefixtures", "filterwarnings"),
    "consider_namespace_packages",
)
"""The settings of pytest's that today's suite needs. The others are the ref's."""
_TODAYS_OPTIONS = ("importmode", "assertmode", "tbstyle", "showlocals", "ablate_case")
_IF_MOVED = (
    "If a module has moved, import it from its new place, and under `except ImportError` from its old."
)
_IF_NEW = (
    "If a task needs something that the ref lacks, import that inside the task and give it new=True. "
    "If it needs a file that git ignores, name that in the setting carry."
)


class Baselines:
    """Those of one pytest process. The controller checks the refs out, for the workers on its machine too."""

    def __init__(self, config: pytest.Config, collection: Collection, reads: Reads, inputs: Inputs) -> None:
        self._config, self._reads, self._inputs = config, reads, inputs
        self._options = collection.options
        self._studies: dict[str, list[CollectedStudy]] = defaultdict(list)
        """By commit, as are the checkouts and the processes."""
        for planned in collection.studies:
            if planned.plan.against:
                self._studies[planned.plan.against.commit].append(planned)
        self._checkouts: dict[str, Checkout] = {}
        self._processes: dict[str, BaselineProcess] = {}
        self._leaks: dict[str, Leaks] = {}
        """For each study whose baseline has started, and can run it."""
        self._seen: dict[str, int] = {}
        self._cleanup = contextlib.ExitStack()
        config.add_cleanup(self._cleanup.close)

    def check_out(self) -> dict[str, RefChanges]:
        """Make every ref ready that is not yet. Return what differs from it, by study."""
        for commit, studies in self._studies.items():
            if commit not in self._checkouts:
                project, variables = self._inputs.project, self._config.stash[OUTSET].variables
                files = [
                    StudyFiles(p, self._inputs.footprints[p.name], project, self._reads) for p in studies
                ]
                try:
                    self._checkouts[commit] = check_out(
                        files, commit, self._options.settings, variables, self._options.root, self._cleanup
                    )
                except InputError as error:
                    raise InputError(f"against {_against(studies[0]).ref}: {error}") from None
        return {name: changes for each in self._checkouts.values() for name, changes in each.changes.items()}

    def to_bytes(self) -> bytes:
        return pickle.dumps(self._checkouts)

    def adopt(self, checkouts: bytes) -> None:
        """Use the controller's, if it has this very working tree. It sent them over xdist's own channel."""
        for commit, checkout in pickle.loads(checkouts).items():
            if checkout.paths.root == self._inputs.project.root and checkout.paths.folder.is_dir():
                self._checkouts[commit] = checkout

    def run(
        self, item: TrialItem, job: Job, runner: Runner, sink: TrialSink, *, leave_open: bool
    ) -> list[Failure]:
        """Run a block on both sides: at once if it has concurrency, and otherwise in turn."""
        planned, block = item.planned, job.block
        against = _against(planned)
        process = self._started(planned, runner, sink)
        if process is None or planned.name not in self._leaks:
            return []
        own = dataclasses.replace(
            block, strategies=tuple(n for n in block.strategies if n != against.strategy)
        )
        # A side may leave trials in flight only if it has a part in the next item.
        following = set(
            item.next_item.block.strategies if leave_open and isinstance(item.next_item, TrialItem) else ()
        )
        leave_open = bool(following - {against.strategy})
        if own.strategies == block.strategies:
            return runner.run(job, leave_open=leave_open)
        at_once = job.width > 1 and bool(own.strategies)
        width = job.width // 2 if at_once else job.width
        own_job = dataclasses.replace(job, block=own, width=job.width - width if at_once else width)
        goes_first = at_once or first_for(next(iter(block.indices()), 0), 2) == 0
        failures = runner.run(own_job) if own.strategies and not goes_first else []
        process.order(self._order(item, sink, width, against.strategy in following))
        if at_once:
            failures = runner.run(own_job, leave_open=leave_open)
        done = self._answer(process, runner, job.before_each)
        if own.strategies and goes_first and not at_once:
            failures = runner.run(own_job)
        return [*failures, *self._taken(planned, done, process, runner, sink)]

    def faults(self, planned: CollectedStudy) -> list[str]:
        """Those that the study's trials in this process have shown so far."""
        if not planned.plan.against or planned.name not in self._leaks:
            return []
        commit, leaks, log = planned.plan.against.commit, self._leaks[planned.name], self._reads.log
        first = self._seen.get(planned.name, 0)
        reads, self._seen[planned.name] = log[first:], len(log)
        leaks.see(reads, self._reads.found)
        leaks.branch.add(reads, self._common(self._checkouts[commit]), self._reads.stamps)
        return [*leaks.faults(), *self._processes[commit].unapplied.get(planned.name, ())]

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].close()

    def _started(self, planned: CollectedStudy, runner: Runner, sink: TrialSink) -> BaselineProcess | None:
        """None if the baseline cannot run, and its studies are then stopped before they cost anything."""
        against = _against(planned)
        if against.commit not in self._processes and planned.name not in sink.stopped:
            studies = [
                p for p in self._studies[against.commit] if not all(t.is_new for t in p.tasks.values())
            ]
            try:
                self.check_out()
            except InputError as error:  # on a remote worker
                sink.cut_short(planned.name, str(error))
                return None
            checkout = self._checkouts[against.commit]
            cwd = checkout.paths.at_ref(self._config.invocation_params.dir)
            if cwd.is_relative_to(checkout.paths.tree):
                cwd.mkdir(parents=True, exist_ok=True)
            setup, line = self._setup(checkout, studies, sink), self._config.stash[WATCHER].line
            process = self._processes[against.commit] = BaselineProcess(checkout, cwd, setup, sink, line)
            self._cleanup.callback(self.close)
            ready = self._answer(process, runner, None)
            for each in studies:
                if why := next(self._unfit(each, ready, process), None):
                    sink.cut_short(each.name, self._readable(why, each))
                else:
                    footprint = self._inputs.footprints[each.name]
                    self._leaks[each.name] = Leaks(checkout, self._inputs.project, footprint)
        return self._processes.get(against.commit)

    def _unfit(self, planned: CollectedStudy, ready: Ready | None, process: BaselineProcess) -> Iterator[str]:
        ref = _against(planned).ref
        if ready is None:
            cause = process.last_words.rpartition("\n")[2].removeprefix("E ").strip()
            yield f"today's suite cannot start at {ref}: {cause}\n{_IF_MOVED} {_IF_NEW}\n{process.last_words}"
            return
        theirs = ready.tasks.get(planned.name, {})
        for name, ours in Outline.of_tasks(planned).items():
            if planned.tasks[name].is_new:
                continue
            if name not in theirs:
                yield f"{name} is not collected at {ref}, as when it is skipped there. {_IF_NEW}"
            elif theirs[name].cases != ours.cases:
                yield (
                    f"the cases of {name} come out differently at {ref}, as when their values or their type "
                    "are the application's. Give the task plain data, and build the application's objects "
                    "inside it."
                )
            elif theirs[name].fingerprint != ours.fingerprint:
                yield (
                    f"what {name} depends on differs at {ref}, so the sides would be scored differently. "
                    "Move the scorer out of the application, or name its whole module in depends=."
                )
        ours_set = self._options.custom
        paths = self._checkouts[_against(planned).commit].paths
        differing = [
            n
            for n in {*ours_set, *ready.options}
            if paths.moved(ours_set.get(n, "")) != ready.options.get(n, "")
        ]
        config_file = self._config.inipath and self._inputs.project.name(self._config.inipath)
        if differing and config_file not in self._inputs.footprints[planned.name].system_files:
            yield (
                f"the option {some(sorted(differing))} has another value at {ref}. Give it on the command "
                f"line for both sides, or if it is under test, name {config_file} in Study(system=[…])."
            )

    def _setup(self, checkout: Checkout, studies: Sequence[CollectedStudy], sink: TrialSink) -> Setup:
        config, paths, outset = self._config, checkout.paths, self._config.stash[OUTSET]
        files = {
            str(paths.at_ref(planned.study.file.parent / name.partition("::")[0]))
            for planned in studies
            for name, task in planned.tasks.items()
            if not task.is_new
        }
        rootdir = paths.at_ref(config.rootpath)
        ini = paths.at_ref(config.inipath) if config.inipath else None
        arguments = [f"--rootdir={rootdir}", "-q", "--ablate", "-p", "no:cacheprovider"]
        arguments += ["-c", str(ini) if ini and ini.is_file() else os.devnull, f"--confcutdir={rootdir}"]
        arguments += [word for plugin in config.option.plugins for word in ("-p", plugin)]
        for key in _TODAYS_KEYS:
            value = config.getini(key)
            lines = "\n".join(value) if isinstance(value, list) else str(value)
            arguments += ["-o", f"{key}={lines}"]
        arguments += [f"--import-mode={config.option.importmode}", "--", *sorted(files)]
        typed = {name: _moved(value, paths.moved) for name, value in compat.typed_options(config).items()}
        options = {name: value for name, value in typed.items() if name in self._options.custom}
        options |= {name: getattr(config.option, name) for name in _TODAYS_OPTIONS}
        options["ablate_against"] = config.option.ablate_against
        inside = (paths.moved(entry) for entry in outset.path)
        return Setup(
            arguments,
            [entry for entry in inside if Path(entry).is_relative_to(paths.tree)],
            options,
            self._options.settings,
            config.option.ablate_model is None,
            tuple(planned.name for planned in studies),
            config.stash[WATCHER].controller,
            paths.root,
            self._common(checkout),
            sink.metered,
        )

    def _common(self, checkout: Checkout) -> list[Path]:
        settings = self._options.settings
        return [checkout.paths.root, checkout.paths.folder, settings.dir, *settings.carry]

    def _order(self, item: TrialItem, sink: TrialSink, width: int, leave_open: bool) -> Order:
        block, name = item.block, _against(item.planned).strategy
        cases = list(block.indices())
        trials = [(block.task.first_row + case, name, seed) for case in cases for seed in block.seeds]
        return Order(
            item.planned.name,
            block.task.name,
            name,
            block.label,
            block.task.first_row,
            cases,
            block.seeds,
            width,
            leave_open,
            dict(sink.stopped),
            {trial for trial in trials if trial in sink.done},
            {trial: sink.used_attempts[trial] for trial in trials if trial in sink.used_attempts},
        )

    def _answer(self, process: BaselineProcess, runner: Runner, on_trial: Callable[[], None] | None) -> Any:
        """This process's own trials go on meanwhile, since the baseline may be waiting for their replies."""
        recorded = process.recorded
        while not runner.wait_for(process.answer, 0.1):
            if on_trial and recorded != (recorded := process.recorded):
                on_trial()
        return process.answer.result()

    def _taken(
        self,
        planned: CollectedStudy,
        done: Done | None,
        process: BaselineProcess,
        runner: Runner,
        sink: TrialSink,
    ) -> list[Failure]:
        against = _against(planned)
        if done is None:
            why = f"the process of {against.ref} died. Go on with --ablate-resume.\n{process.last_words}"
            sink.cut_short(planned.name, self._readable(why, planned))
            return []
        runner.started += done.started
        self._leaks[planned.name].baseline.update(done.outside)
        self._leaks[planned.name].servers |= done.servers
        texts = [self._readable(f"at {against.ref}:\n{error}", planned) for error in done.errors]
        return [Failure(None, against.strategy, text, InputError(text), first=True) for text in texts]

    def _readable(self, text: str, planned: CollectedStudy) -> str:
        """Without secrets, and with the ref's name in place of its temporary folder."""
        against = _against(planned)
        return redact(text).replace(
            f"{self._checkouts[against.commit].paths.tree}{os.sep}", f"{against.ref}:"
        )


def _against(planned: CollectedStudy) -> Against:
    assert planned.plan.against
    return planned.plan.against


def _moved(value: Any, move: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_moved(each, move) for each in value]
    return type(value)(move(str(value))) if isinstance(value, str | Path) else value
