"""Collection: test functions become a study's items, and the studies become plans."""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_ablate.errors import InputError
from pytest_ablate.plugin import compat
from pytest_ablate.plugin.audits import AuditItem, audit_items
from pytest_ablate.plugin.fixtures import fixture_functions, supporting_code
from pytest_ablate.plugin.items import StudyItem
from pytest_ablate.plugin.left_out import files_left_out, is_test_code, left_out, require_at_home
from pytest_ablate.plugin.packing import Packing
from pytest_ablate.plugin.post_trial import (
    BestItem,
    CustomGateItem,
    GateItem,
    PostTrialItem,
    PromoteItem,
    pair_labels,
)
from pytest_ablate.plugin.trials import TrialItem
from pytest_ablate.project import Project
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.stats.sequential import FEWEST_TO_RACE
from pytest_ablate.study.blocks import Block, blocks_of, schedule_of, shard_cases
from pytest_ablate.study.planning import CollectedStudy, CollectedTask, require_candidate
from pytest_ablate.study.refs import Ref
from pytest_ablate.study.schedule import Assignment
from pytest_ablate.study.strategies import Factory
from pytest_ablate.study.study import DECLARED, CustomGate, Study, Task
from pytest_ablate.text import did_you_mean, printable, some


class Collection:
    """The plugin that turns tasks and gates into pytest items, and plans their studies."""

    def __init__(self, config: pytest.Config, options: SessionOptions, declared: Sequence[Study]) -> None:
        """`declared` grows as studies are created."""
        self.config = config
        self.options = options
        self.layout = Packing(config, options)
        self.studies: list[CollectedStudy] = []
        """Those with an item selected, by name, once collection has ended."""
        self.narrowed: dict[str, str] = {}
        self.unselected: list[str] = []
        self.left_out: list[str] = []
        """A sentence for each gated study that should have been selected, and was not."""
        self.bases: dict[CollectedTask, pytest.Function] = {}
        self.failed = False
        self._seen: dict[str, Study] = {}
        self._planned: dict[Study, CollectedStudy] = {}
        self._first_task: dict[Study, str] = {}
        self._collected: set[object] = set()
        self._imported: set[Path] = set()
        self._post_trial: dict[Study, set[str]] = defaultdict(set)
        self._declared = declared
        self._skipped: dict[Path, str] = {}
        self._is_test_code = functools.cache(functools.partial(is_test_code, config))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self.failed |= report.failed
        if isinstance(collector, pytest.Module) and report.passed and compat.was_imported(collector):
            self._imported.add(collector.path)
        elif report.skipped and isinstance(report.longrepr, tuple):
            self._skipped[collector.path] = report.longrepr[2].removeprefix("Skipped: ")
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(self, obj: object) -> Generator[None, Any, Any]:
        made = yield
        if type(obj) is Study:
            self._meet(obj)
        bases: list[Any] = [made] if isinstance(made, pytest.Item) else made if isinstance(made, list) else []
        declared = bases and getattr(getattr(bases[0], "obj", None), DECLARED, None)
        if not isinstance(declared, Task | CustomGate):
            return made
        self._collected.add(declared)
        if not self._meet(declared.study):
            return []
        require_at_home(self.config, declared.study, bases[0])
        if declared.study not in self._planned:
            self._planned[declared.study] = self._outline(declared.study)
        expand = self._task_items if isinstance(declared, Task) else self._custom_gate_items
        items = [item for base in bases for item in expand(base, declared, self._planned[declared.study])]
        gates = (
            item for item in items if isinstance(item, PostTrialItem) and not isinstance(item, AuditItem)
        )
        self._post_trial[declared.study].update(item.nodeid for item in gates)
        return items

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """After every other plugin has had its say on selection and order."""
        yield
        if self.failed:
            self._leave_out(items, [item for item in items if isinstance(item, StudyItem)])
            return
        try:
            self._plan(items)
        except InputError as error:
            raise pytest.UsageError(printable(str(error))) from None
        options = self.options
        if options.cases:
            self._leave_out(items, [item for item in items if not isinstance(item, TrialItem)])
        elif options.shard:
            self._leave_out(items, [item for item in items if isinstance(item, PostTrialItem)])
        elif options.merge:
            self._leave_out(items, [item for item in items if isinstance(item, TrialItem)])
        if not self.config.option.collectonly:
            items[:] = [item for item in items if not _waits_for_a_look(item)]
        _order(items)

    @property
    def expects_batches(self) -> bool:
        """Whether a verdict or a promotion could ask for more trials after the planned ones."""
        if self.options.shard or self.options.cases or self.config.option.setuponly:
            return False
        can_ask = (p.plan.max_seeds > 1 and (p.plan.gates or self.options.promote) for p in self.studies)
        return any(can_ask) or any(planned.plan.races for planned in self.studies)

    @property
    def has_refs(self) -> bool:
        """Whether a study that is to run has its baseline at a git ref."""
        return any(planned.plan.against for planned in self.studies)

    def extra_items(self, assignment: Assignment) -> list[TrialItem]:
        """The items of a batch beyond the planned one. Every process makes the same list."""
        planned = next(planned for planned in self.studies if planned.name == assignment.study)
        schedule = schedule_of(planned, self.options.shard, assignment.extra, assignment.stopped_at)
        blocks = blocks_of(planned, schedule, assignment.batch)
        items = [
            item for block in blocks for item in self.layout.items(self.bases[block.task], block, planned)
        ]
        return sorted(items, key=lambda item: _turn(item)[1:]) if planned.study.exclusive else items

    def _meet(self, study: Study) -> bool:
        """Note a study, and return whether it is to run."""
        if (other := self._seen.setdefault(study.name, study)) is not study:
            raise InputError(
                f"two studies are named {study.name!r}: in {other.file} and in {study.file}. "
                "Rename one; or, if they are one study, import its module by the same name everywhere."
            )
        return not self.options.studies or study.name in self.options.studies

    def _outline(self, study: Study) -> CollectedStudy:
        options, commit = self.options, ""
        study.close(Ref(options.against) if options.against else None)
        if study.against and not options.is_baseline:
            from pytest_ablate.against.history import merge_base

            commit = merge_base(options.root, study.against.name)
        return CollectedStudy(study, options.settings, self._is_test_code, commit)

    def _is_new(self, task: Task, planned: CollectedStudy) -> bool:
        if not (task.new and planned.plan.against) or self.options.is_baseline:
            return False
        from pytest_ablate.against.suite import is_still_new

        return is_still_new(task, Project(self.options.root), planned.plan.against.commit)

    def _task_items(self, base: pytest.Function, task: Any, planned: CollectedStudy) -> Iterator[StudyItem]:
        callspec = getattr(base, "callspec", None)
        function = ".".join(node.name for node in base.listchain() if isinstance(node, pytest.Class))
        function = f"{function}.{base.originalname}".lstrip(".")
        added = planned.add(
            task,
            base.path,
            function,
            callspec.id if callspec else "",
            callspec.params if callspec else {},
            is_new=self._is_new(task, planned),
        )
        self.bases[added] = base
        added.support = supporting_code(base)
        factories = (s.value for s in planned.study.strategies.values() if isinstance(s.value, Factory))
        planned.strategy_fixtures += fixture_functions(base, (name for f in factories for name in f.needs))
        whole = Block(added, "", shard_cases(added, self.options.shard), added.strategies, planned.plan.seeds)
        if whole.cases:
            yield from self.layout.planned_items(base, whole, planned)
        first = self._first_task.setdefault(planned.study, base.nodeid) == base.nodeid
        yield from audit_items(base, added, planned, self.options, first=first)
        if not first:
            return
        if planned.plan.best_gate:
            yield BestItem.beside(base, "gate", f"{planned.name}-best", planned)
        elif planned.plan.gates:
            for pair, label in pair_labels(planned).items():
                gate = GateItem.beside(base, "gate", f"{planned.name}-{label}", planned)
                gate.pair = pair
                yield gate
        if self.options.promote:
            yield PromoteItem.beside(base, "promote", planned.name, planned)

    def _custom_gate_items(
        self, base: pytest.Function, gate: Any, planned: CollectedStudy
    ) -> Iterator[StudyItem]:
        require_candidate(planned.study, planned.plan)
        name = f"{base.path.name}::{base.name}" if base.name in planned.custom_gates else base.name
        planned.custom_gates[name] = gate.function
        for pair, label in pair_labels(planned).items():
            item = CustomGateItem.variant_of(base, label, planned)
            item.pair, item.gate = pair, name
            yield item

    def _plan(self, items: list[pytest.Item]) -> None:
        for name in self.options.studies:
            if name not in self._seen:
                close = did_you_mean(name, self._seen)
                raise InputError(
                    f"--ablate-study: no study is named {name!r}.{close} "
                    f"Collected: {', '.join(self._seen) or 'none'}."
                )
        selected: dict[Study, list[StudyItem]] = defaultdict(list)
        for item in items:
            is_gate = isinstance(item, PostTrialItem) and not isinstance(item, AuditItem)
            if isinstance(item, TrialItem) or (
                isinstance(item, StudyItem) and is_gate and not self.options.cases
            ):
                selected[item.planned.study].append(item)
        row, options = 0, self.options
        for name, study in sorted(self._seen.items()):
            planned = self._planned.get(study)
            if not self._meet(study):
                continue
            if planned and planned.tasks and (selected[study] or options.shard):
                row = planned.finish(
                    row,
                    options.root,
                    options.declared_gate,
                    early_stop=options.early_stop,
                    dry_run=options.dry_run,
                )
                self._allow_early_stop(planned)
                self.studies.append(planned)
                if why := self._why_narrowed(planned, selected[study]):
                    self.narrowed[name] = f"the run was narrowed: {why}"
                else:
                    self._allow_race(planned)
            elif selected[study] or not (
                study.declared or files_left_out(self.config, study, self._imported)
            ):
                raise study.error(
                    "no task of it was collected. Put @study.task on a function in a test file."
                )
            else:
                self.unselected.append(name)
        # An audit of scores has nothing to look at in a study that does not run.
        idle = [
            item for item in items if isinstance(item, PostTrialItem) and item.planned not in self.studies
        ]
        self._leave_out(items, idle)
        only_audits = not self.studies and any(isinstance(item, AuditItem) for item in items)
        asks_for_less = options.cases or options.dry_run or options.freeze or only_audits
        if not (asks_for_less or options.is_baseline):
            running = {planned.name for planned in self.studies}
            self.left_out = left_out(
                self.config, options, self._declared, running, self._imported, self._skipped
            )
        if options.against and self.studies and not any(planned.plan.against for planned in self.studies):
            raise InputError(
                "--ablate-against needs a study with one strategy or none, and each has several."
            )
        if options.reason and self.studies and not (options.promote or self.has_refs):
            raise InputError("--ablate-reason goes with --ablate-promote, or with a baseline at a git ref")
        if not self.studies and (options.cases or not only_audits):
            raise InputError(" ".join([self._why_nothing(), *self.left_out]))

    def _allow_early_stop(self, planned: CollectedStudy) -> None:
        if self.options.early_stop:
            from pytest_ablate.verdict.judging import can_stop_early

            planned.plan = dataclasses.replace(planned.plan, early_stop=can_stop_early(planned.plan))

    def _allow_race(self, planned: CollectedStudy) -> None:
        """No shard sees enough of a study to drop a candidate."""
        plan, options = planned.plan, self.options
        if plan.best_gate and not (options.shard or options.merge):
            groups = {group for task in planned.tasks.values() for group in task.cases.groups}
            races = len(groups) >= FEWEST_TO_RACE
            planned.plan = dataclasses.replace(plan, races=races, runs_to_end=races and options.promote)

    def _why_narrowed(self, planned: CollectedStudy, selected: Sequence[StudyItem]) -> str | None:
        study = planned.study
        if self.options.cases:
            return "--ablate-case runs one case."
        if files := files_left_out(self.config, study, self._imported):
            return (
                f"{some(files)} in the folder of {study.file.name} was left out or skipped, "
                "and may hold tasks. Run the whole folder, or move the study to a folder of its own."
            )
        if lost := [each.function.__name__ for each in study.declared if each not in self._collected]:
            return f"{lost[0]} was declared and not collected. Is its name used twice, or was it left out?"
        blocks = {item.nodeid: item.block for item in selected if isinstance(item, TrialItem)}
        schedule = schedule_of(planned, self.options.shard)
        have, owed = sum(block.size() for block in blocks.values()), schedule.size(schedule.planned)
        if have < owed:
            return f"{have:,} of its {owed:,} trials were selected."
        if absent := sorted(self._post_trial[study] - {item.nodeid for item in selected}):
            return f"{absent[0].partition('::')[2]} was not selected."
        return None

    def _why_nothing(self) -> str:
        ids = [i for p in self._planned.values() for task in p.tasks.values() for i in task.cases.ids]
        if self.options.cases and ids:
            wanted = self.options.cases[0]
            close = did_you_mean(wanted, ids[:10_000]) or f" The first is {ids[0]!r}."
            return f"--ablate-case: no selected task has the case {wanted!r}.{close}"
        if self.unselected:
            return f"--ablate selected no task of {', '.join(self.unselected)}, so nothing would be judged."
        return "--ablate collected no task. Check the paths given, or write a first study with `ablate init`."

    def _leave_out(self, items: list[pytest.Item], unwanted: Sequence[pytest.Item]) -> None:
        self.config.hook.pytest_deselected(items=unwanted)
        gone = set(unwanted)
        items[:] = [item for item in items if item not in gone]


def _waits_for_a_look(item: pytest.Item) -> bool:
    """A race starts with its first look. Later ones are batches, of the candidates that are still in."""
    return isinstance(item, TrialItem) and item.planned.plan.races and _look(item.block) > 1


def _look(block: Block) -> int:
    return block.look or (1 if block.part else block.task.looks[block.cases[0]])


def _order(items: list[pytest.Item]) -> None:
    """Gates go last. Trials go look by look under early stopping, and strategy by strategy if exclusive."""
    items.sort(
        key=lambda item: (item.planned.name, item.order) if isinstance(item, PostTrialItem) else ("", 0)
    )
    places: dict[CollectedStudy, list[int]] = defaultdict(list)
    for place, item in enumerate(items):
        if isinstance(item, TrialItem) and (item.planned.plan.early_stop or item.planned.study.exclusive):
            places[item.planned].append(place)
    for own in places.values():
        for place, item in zip(own, sorted((items[place] for place in own), key=_turn), strict=True):
            items[place] = item


def _turn(item: Any) -> tuple[int, int, int]:
    block, plan = item.block, item.planned.plan
    look = _look(block)
    if not item.planned.study.exclusive:
        return look, 0, 0
    name = block.strategies[0]
    return (
        look if plan.early_stop else 0,
        plan.strategies.index(name),
        block.seeds[0] * (name in plan.per_seed),
    )
