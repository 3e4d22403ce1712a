"""From a declared study to its plan. The plan never depends on which items pytest goes on to select."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.settings import Settings
from pytest_ablate.study.cases import CaseRows, Cases, case_model, label_cases, read_rows, single_case
from pytest_ablate.study.fingerprint import dependency_fingerprint, fingerprint, require_dependencies
from pytest_ablate.study.gates import Gate, MustPass, NoRegression, check_agreement, parse_gates
from pytest_ablate.study.marked import marked
from pytest_ablate.study.metrics import BUILT_IN, check_directions, check_metric, require_direction
from pytest_ablate.study.plan import INCUMBENT, NO_BASELINE, Against, StudyPlan, TaskPlan
from pytest_ablate.study.splits import Split
from pytest_ablate.study.strategies import Factory
from pytest_ablate.study.study import Study, Task, names_in
from pytest_ablate.study.user_metrics import made_metrics, visible_metrics
from pytest_ablate.text import did_you_mean


@dataclass(eq=False)
class CollectedTask:
    """A task with its cases. Each combination of a task's pytest parameters is one of these."""

    name: str
    task: Task
    cases: Cases
    strategies: tuple[str, ...]
    folder: Path
    is_new: bool = False
    """Whether the baseline's git ref cannot run it."""
    first_row: int = 0
    """Where its cases begin among those of the whole run."""
    looks: list[int] = field(default_factory=list)
    support: list[Callable[..., Any]] = field(default_factory=list)
    """The project's code that it runs without naming it: its fixtures, and its class's relatives."""


class CollectedStudy:
    """A study as collection meets it: first its outline, then its tasks one by one."""

    def __init__(
        self, study: Study, settings: Settings, is_test_file: Callable[[Path], bool], commit: str = ""
    ) -> None:
        """`commit` is the one that the study's git ref stands for."""
        study.close()
        self.study = study
        against = Against(study.against.name, commit, str(study.baseline)) if study.against else None
        self.plan = dataclasses.replace(_outline(study, settings), against=against)
        self.is_test_file = is_test_file
        """Whether a file is a conftest.py, or has a test file's name."""
        self.strategy_fixtures: list[Callable[..., Any]] = []
        """The functions of the fixtures that its factories ask for."""
        self.custom_gates: dict[str, Callable[..., Any]] = {}
        self.tasks: dict[str, CollectedTask] = {}
        self._rows: dict[tuple[object, Path], CaseRows] = {}

    @property
    def name(self) -> str:
        return self.study.name

    @property
    def objects(self) -> dict[str, Any]:
        """Each strategy's object, or the function that builds it."""
        values = {name: strategy.value for name, strategy in self.study.strategies.items()}
        return {name: value.build if isinstance(value, Factory) else value for name, value in values.items()}

    def add(
        self,
        task: Task,
        file: Path,
        function: str,
        variant: str,
        parameters: Mapping[str, Any],
        *,
        is_new: bool = False,
    ) -> CollectedTask:
        place = file.resolve().relative_to(self.study.file.resolve().parent).as_posix()
        label = f"{function}[{variant}]" if variant else function
        name = f"{place}::{label}"
        if name not in self.tasks:
            cases = self._cases(task, file, function) or single_case(
                label,
                parameters,
                group=_constant(task.group) or name,
                capability=_constant(task.capability) or file.stem,
            )
            strategies = self._strategies_of(task)[1:] if is_new else self._strategies_of(task)
            self.tasks[name] = CollectedTask(name, task, cases, strategies, file.parent, is_new)
        return self.tasks[name]

    def finish(
        self, first_row: int, root: Path, declared_gate: str | None, *, early_stop: bool, dry_run: bool
    ) -> int:
        """Complete the plan once every task is in, and return the row after the study's last case.

        A dry run takes no fingerprints of code, since that of a judge needs its model's weights.
        """
        self.tasks = dict(sorted(self.tasks.items()))
        groups = [group for planned in self.tasks.values() for group in planned.cases.groups]
        looks = _looks(groups) if early_stop or self.plan.best_gate else [1] * len(groups)
        start = 0
        for planned in self.tasks.values():
            planned.first_row, planned.looks = first_row + start, looks[start : start + len(planned.cases)]
            start += len(planned.cases)
        ignore = [self.study, *self.objects.values()]
        distinct = {planned.task: planned.folder for planned in self.tasks.values()}
        prints = dict.fromkeys(distinct, "")
        for task, folder in distinct.items():
            if dry_run:
                require_dependencies(_depends(task), folder)
            else:
                prints[task] = fingerprint(task.function, _depends(task), folder, ignore)
        tasks = tuple(
            TaskPlan(name, p.task.pairwise, prints[p.task], p.is_new) for name, p in self.tasks.items()
        )
        file, custom = self.study.file.resolve(), dict(sorted(self.custom_gates.items()))
        self.plan = dataclasses.replace(
            self.plan,
            tasks=tasks,
            declared_gates=gates_of(self.study, declared_gate),
            custom_gates=tuple(custom),
            custom_gate_code={
                name: "" if dry_run else dependency_fingerprint(function, file.parent, ignore)
                for name, function in custom.items()
            },
            file=_from_root(file, root),
            uses_seed=self._uses_seed(),
        )
        try:
            self._resolve_metrics()
            self._require_marked_cases()
        except InputError as error:
            raise self.study.error(str(error)) from None
        return first_row + start

    def _uses_seed(self) -> bool:
        reads_it = ({"current_trial", "seed"} <= names_in(each) for each in self.objects.values())
        return bool(self.plan.per_seed) or any(p.task.uses_seed for p in self.tasks.values()) or any(reads_it)

    def _require_marked_cases(self) -> None:
        for gate in self.plan.gates:
            if isinstance(gate, MustPass):
                cases = [planned.cases for planned in self.tasks.values()]
                ids = [case for own in cases for case in own.ids]
                marked([text for own in cases for text in own.contents], gate.field, ids.__getitem__)

    def _resolve_metrics(self) -> None:
        """Find the study's own metrics, and refuse before any trial if a verdict would need a guess."""
        plan = self.plan
        vocabulary = plan.vocabulary()
        used = {part.name for name in plan.judged_metrics for part in vocabulary.resolve(name).inputs}
        found = visible_metrics(self.study.namespaces, {*plan.judged_metrics, *used})
        found |= made_metrics([self.study.metric, *(gate.given_metric for gate in self.study.gates)])
        plan = self.plan = dataclasses.replace(plan, user_metrics=found)
        check_directions(plan.higher_is_better, plan.lower_is_better)
        check_agreement(plan.gates, plan.metric)
        for name in plan.compared_metrics:
            require_direction(plan.vocabulary().resolve(name), [*BUILT_IN, *found, "cost"])

    def _cases(self, task: Task, file: Path, function: str) -> Cases | None:
        if task.cases is None:
            if "case" in task.wants:  # a bare pairwise task
                return self._only_cases(function)
            return None
        source = task.cases
        key = (source if isinstance(source, str) else id(source), file.parent)
        if key not in self._rows:
            self._rows[key] = read_rows(source, file.parent, f"{file.name}: the cases of {function}")
        own_id, own_group = (source.id, source.group) if isinstance(source, Split) else (None, None)
        return label_cases(
            self._rows[key],
            case_model(task.function, batched=bool(task.batch)),
            id=task.id or own_id,
            group=task.group or own_group,
            capability=task.capability,
            default=function,
        )

    def _only_cases(self, function: str) -> Cases:
        others = [planned.cases for planned in self.tasks.values() if not planned.task.pairwise]
        if len(others) != 1:
            raise self.study.error(f"{function} takes `case`, so give it cases: @study.pairwise(cases)")
        return dataclasses.replace(others[0], capabilities=[function] * len(others[0]))

    def _strategies_of(self, task: Task) -> tuple[str, ...]:
        if not task.pairwise:
            return self.plan.strategies
        baselines, others = zip(*self.plan.pairs, strict=True) if self.plan.pairs else ((INCUMBENT,), ())
        is_apart = self.study.exclusive or self.plan.against
        if {INCUMBENT, NO_BASELINE} & {*baselines} or is_apart or len(set(others)) < len(others):
            raise self.study.error(
                f"the pairwise task {task.function.__name__} needs both strategies alive at once, and one "
                "baseline for each candidate: it cannot serve INCUMBENT, a git ref, exclusive=True or "
                "overlapping pairs"
            )
        return tuple(others)


def _depends(task: Task) -> Sequence[object]:
    """With the model of a batch's cases. That of a single `case` is in the task's own syntax tree."""
    model = case_model(task.function, batched=True) if task.batch else None
    return (*task.depends, model) if model else task.depends


def _outline(study: Study, settings: Settings) -> StudyPlan:
    names = tuple(study.strategies)
    if not names:
        raise study.error("it has no strategies. Pass strategies={…}, or use @study.strategy.")
    baseline = study.baseline or names[0]
    if any(len(pair) != 2 or pair[0] == pair[1] for pair in study.pairs):
        raise study.error("pairs is a list of (baseline, candidate), each of two different strategies")
    mentioned = {
        "baseline": [] if baseline == INCUMBENT else [baseline],
        "controls": study.controls,
        "exclude": study.excluded,
        "pairs": [name for pair in study.pairs for name in pair],
        "cost": study.cost if isinstance(study.cost, Mapping) else (),
        "tokens": study.tokens if isinstance(study.tokens, Mapping) else (),
    }
    for keyword, listed in mentioned.items():
        for name in listed:
            if name not in names:
                close = did_you_mean(str(name), names)
                raise study.error(
                    f"{keyword}= names {name!r}, which is not a strategy.{close} "
                    f"The strategies are: {', '.join(names)}."
                )
    if isinstance(study.cost, Mapping) and (unpriced := [name for name in names if name not in study.cost]):
        raise study.error(f"cost= gives no figure for {unpriced[0]!r}. Give 0 if it is free.")
    if not study.pairs and (baseline in study.controls or baseline in study.excluded):
        raise study.error(
            f"{baseline!r} is the baseline, so it cannot be a control or excluded. Name another."
        )

    check_metric(study.metric)
    plan = StudyPlan(
        name=study.name,
        strategies=names,
        pairs=tuple((a, b) for a, b in study.pairs) or tuple((baseline, n) for n in names if n != baseline),
        tasks=(),
        controls=study.controls,
        excluded=study.excluded,
        per_seed=tuple(name for name, strategy in study.strategies.items() if strategy.per_seed),
        seeds=study.seeds,
        metric=str(study.metric),
        method=study.method,
        scale=study.scale and (float(study.scale[0]), float(study.scale[1])),
        higher_is_better=study.higher_is_better,
        lower_is_better=study.lower_is_better,
        gates=gates_of(study, settings.gate),
        slices=study.slices,
        ablation=study.ablation,
    )
    seeds = plan.first_seeds(settings.seeds or len(plan.seeds))
    pairs = tuple(sorted(plan.pairs, key=lambda pair: not plan.is_candidate(pair)))
    most = study.max_seeds or default_max_seeds(plan.gates)
    plan = dataclasses.replace(plan, pairs=pairs, seeds=seeds, max_seeds=max(most, len(seeds)))
    try:
        plan = plan.with_gated_pairs()
    except InputError as error:
        raise study.error(str(error)) from None
    if plan.gates:
        require_candidate(study, plan)
    return plan


def default_max_seeds(gates: Sequence[Gate]) -> int:
    """Top-ups for `no_regression()` mostly stop early, so they may go further than others."""
    return 48 if any(isinstance(gate, NoRegression) for gate in gates) else 24


def gates_of(study: Study, setting: str | None) -> tuple[Gate, ...]:
    """The study's gates, unless the `gate` setting replaces them."""
    return study.gates if setting is None else parse_gates(setting)


def _from_root(file: Path, root: Path) -> str | None:
    name = file.relative_to(root.resolve()).as_posix() if file.is_relative_to(root.resolve()) else None
    return name if name and name.isprintable() else None


def require_candidate(study: Study, plan: StudyPlan) -> None:
    if not any(map(plan.is_candidate, plan.pairs)):
        raise study.error(
            "it has a gate and no candidate to judge. Add a strategy that is neither the baseline nor a "
            "control, compare against baseline=ablate.INCUMBENT, use only gates that need no baseline "
            "(must_pass, at_least and at_most), or pass gate=None."
        )


def _constant(label: object) -> str | None:
    """A task with no cases has no fields, so its `group=` or `capability=` is the label itself."""
    return label if isinstance(label, str) else None


def _looks(groups: list[str]) -> list[int]:
    from pytest_ablate.stats.sequential import assign_looks

    looks: list[int] = assign_looks(groups).tolist()
    return looks
