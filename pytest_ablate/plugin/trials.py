"""The pytest item of one trial or one pack, and the `ItemRunner` that runs them in this process."""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Protocol

import pytest

from pytest_ablate.calls.log import CallRules
from pytest_ablate.calls.unowned import Unowned
from pytest_ablate.calls.watcher import Watcher
from pytest_ablate.errors import InputError
from pytest_ablate.plugin import compat
from pytest_ablate.plugin.classify import classify_exception
from pytest_ablate.plugin.fixtures import function_fixtures
from pytest_ablate.plugin.items import StudyItem
from pytest_ablate.plugin.timers import restarter
from pytest_ablate.runner import breaker
from pytest_ablate.runner.engine import Runner
from pytest_ablate.runner.job import WRONG_ANSWER, ExceptionKind, Failure, Job, TrialSink
from pytest_ablate.runner.results import NoScoreError
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.session.reads import VariableReads
from pytest_ablate.study.blocks import Block
from pytest_ablate.study.code import why_none_is_no_score
from pytest_ablate.study.planning import CollectedStudy

RUNNER: pytest.StashKey[ItemRunner] = pytest.StashKey()
WATCHER: pytest.StashKey[Watcher] = pytest.StashKey()
_MOST_NAMED = 5
_TIME = re.compile(r"latency|seconds|/sec")


class TrialItem(StudyItem):
    """The pytest item of one block: a single trial or a pack."""

    base: pytest.Function
    block: Block
    next_item: pytest.Item | None = None
    report_to: Callable[[list[pytest.TestReport]], None] | None = None
    """Takes its reports in place of pytest's hooks, if xdist does not know of this item."""
    ordered: tuple[int, bool] | None = None
    """In a baseline's process: how many trials may be in flight, and whether they may outlast the item."""

    @classmethod
    def of(cls, base: pytest.Function, block: Block, planned: CollectedStudy) -> TrialItem:
        item = cls.variant_of(base, block.label, planned)
        item.base, item.block = base, block
        return item

    @functools.cached_property
    def location(self) -> tuple[str, int | None, str]:
        """The task's own, under this item's name: pytest would look for the function's source again."""
        path, line, name = self.base.location
        return path, line, name.removesuffix(self.base.name) + self.name

    def runtest(self) -> None:
        self.config.stash[RUNNER].run(self)

    def command(self, label: str) -> str:
        """The command that runs one trial of this item's task again."""
        name = self.name.removesuffix(f"{self.block.label}]") + f"{label}]"
        classes = [node.name for node in self.listchain() if isinstance(node, pytest.Class)]
        path = os.path.relpath(self.path, self.config.invocation_params.dir)
        return f"pytest --ablate {shlex.quote('::'.join([path, *classes, name]))}"


class OtherSide(Protocol):
    """The baselines at git refs, whose trials run in processes of their own."""

    def run(
        self, item: TrialItem, job: Job, runner: Runner, sink: TrialSink, *, leave_open: bool
    ) -> list[Failure]: ...

    def faults(self, planned: CollectedStudy) -> list[str]: ...

    def close(self) -> None: ...


class ItemRunner:
    """Runs trial items. `place` is this process's index among those that share the work, and their count."""

    def __init__(
        self,
        options: SessionOptions,
        sink: Callable[[], TrialSink],
        unowned: Unowned,
        variables: VariableReads | None = None,
        place: tuple[int, int] = (0, 1),
    ) -> None:
        self.baselines: OtherSide | None = None
        self._options = options
        self._sink = sink
        self._unowned = unowned
        self._variables = variables
        self._place = place
        self._unapplied: dict[str, list[str]] = {}
        self._runner: Runner | None = None

    @property
    def runner(self) -> Runner:
        self._runner = self._runner or Runner(self._sink(), self._unowned)
        return self._runner

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """The stock protocol, ahead of any plugin that would rerun the item."""
        self._unowned.is_another_tests = not isinstance(item, StudyItem)
        if isinstance(item, TrialItem):
            item.next_item = nextitem
            if item.report_to:
                item.report_to(compat.run_item_unlogged(item, nextitem))
                return True
        return compat.run_item(item, nextitem) if isinstance(item, StudyItem) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, TrialItem) and call.when == "setup" and call.excinfo:
            self.runner.refuse(item.block, call.excinfo.value, skipped=report.skipped)
        if isinstance(item, TrialItem) and call.when == "call":
            self._check_faults(item.planned)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if self.baselines:
            self.baselines.close()
        if self._runner:
            self._runner.close()

    def run(self, item: TrialItem) -> None:
        __tracebackhide__ = True
        runner, task, name = self.runner, item.block.task.task, item.planned.name
        debugging = item.config.getoption("usepdb", False)
        fixtures = {argument: item.funcargs[argument] for argument in compat.argument_names(item)}
        alone = self._width(task.concurrency) if item.block.part else 1
        width, leave_open = getattr(item, "ordered", None) or (alone, _hands_over(item))
        job = Job(
            block=item.block,
            plan=item.planned.plan,
            # Skip the stand-in, unless a class or an outer decorator stands between it and the function.
            function=task.function if item.obj.__wrapped__ is task.function and not item.cls else item.obj,
            fixtures=fixtures,
            host=_PytestHost(item, [*fixtures.values(), item.instance]),
            rules=_call_rules(item, self._options),
            width=width,
            timeout=None if debugging else task.timeout,
            before_each=restarter(item),
            inspecting=bool(self._options.cases),
            stop_at_wrong=bool(self._options.cases) and debugging,
        )
        before = runner.started
        if self.baselines and job.plan.against:
            failures = self.baselines.run(item, job, runner, self._sink(), leave_open=leave_open)
        else:
            failures = runner.run(job, leave_open=leave_open)
        if failures:
            _raise(item, failures, stopped=runner.attempts.breaker.tripped(name))
        if runner.started == before and item.block.size():
            if why := self._sink().stopped.get(name):
                raise compat.skip_here(why)
            if runner.attempts.breaker.tripped(name).issuperset(item.block.strategies):
                raise compat.skip_here("its strategy's trials kept failing alike")
        if item.block.part is None and runner.attempts.last_skip:
            raise runner.attempts.last_skip

    def _check_faults(self, planned: CollectedStudy) -> None:
        """Tell the session of `with_env` variables that have not taken effect, and of a baseline's leaks."""
        runner, plan = self.runner, planned.plan
        faults = self.baselines.faults(planned) if self.baselines else []
        built = runner.variables_of(plan.name)
        for strategy, variables in built.items():
            # A pairwise task's baseline has no trials of its own.
            scorers = [strategy, *(other for baseline, other in plan.pairs if baseline == strategy)]
            own = scorers if all(task.pairwise for task in plan.tasks) else scorers[:1]
            if self._variables and any((plan.name, name) in runner.attempts.scored for name in own):
                faults += [
                    f"{name} never took effect for {strategy}: the code read it once, at import or for "
                    "another strategy, and not while this one ran. Read it where it is used, or build the "
                    "strategy in a @study.strategy(env=…) factory that reads it."
                    for name in self._variables.unapplied(variables)
                ]
                faults += self._inherited(planned, strategy) if variables else ()
        if faults != self._unapplied.get(plan.name, []):
            self._unapplied[plan.name] = faults
            self._sink().note_unapplied(plan.name, faults)

    def _inherited(self, planned: CollectedStudy, strategy: str) -> Iterator[str]:
        assert self._variables
        declared, built = planned.study.strategies, self.runner.variables_of(planned.name)
        for other in declared:
            if other != strategy and (planned.name, other) in self.runner.attempts.scored:
                same_code = declared[other].value is declared[strategy].value
                for name in self._variables.inherited(
                    built[strategy], built.get(other, {}), same_code=same_code
                ):
                    yield (
                        f"{other} ran with the {name} of {strategy}: the code read it once and kept it. "
                        "Read it where it is used, or build each strategy in a factory that reads it."
                    )

    def _width(self, concurrency: int | None) -> int:
        """This process's share of the concurrency, so that more workers put no more load on a provider."""
        wanted = concurrency or 1
        total, (index, count) = min(wanted, self._options.settings.max_concurrency or wanted), self._place
        return max(total // count + (index < total % count), 1)


class _PytestHost:
    """What the runner needs from pytest for one item: its fixtures, and what its exceptions mean."""

    def __init__(self, item: TrialItem, owners: Sequence[Any]) -> None:
        self._item = item
        self._owners = owners
        self._function = item.block.task.task.function
        self._none: list[str | None] = []

    def fixture(self, name: str, strategy: str) -> Any:
        definitions = compat.fixture_definitions(self._item, name)
        if not definitions or definitions[-1].scope != "session":
            found = f"is {definitions[-1].scope}-scoped" if definitions else "is not a fixture"
            raise InputError(
                f"the strategy {strategy!r} asks for {name!r}, which {found}. "
                'A strategy lives for the session, so it takes `seed` and fixtures with scope="session".'
            )
        return compat.fixture_value(self._item, name)

    def at_session_end(self, finalizer: Callable[[], object]) -> None:
        self._item.session.addfinalizer(finalizer)

    def classify_exception(self, error: BaseException, strategies: tuple[Any, ...]) -> ExceptionKind:
        return classify_exception(
            error, self._function, self._owners, strategies, self._item.planned.is_test_file
        )

    def why_none_is_no_score(self) -> str | None:
        is_test_file = self._item.planned.is_test_file
        self._none = self._none or [why_none_is_no_score(self._function, self._owners, is_test_file)]
        return self._none[0]


def _call_rules(item: StudyItem, options: SessionOptions) -> CallRules:
    study = item.planned.study
    option = "exclusive=True" if study.exclusive else None if study.share else "share=False"
    why = option and f"the study has {option}"
    if not why and any(_TIME.search(name) for name in item.planned.plan.judged_metrics):
        # A shared reply waits in no queue, so sending calls side by side would look like a gain.
        why = "the study is judged on time"
    fallbacks = isinstance(item, TrialItem) and item.block.task.task.fallbacks
    return CallRules(
        study.name, why, fallbacks, options.settings.budget is not None, isinstance(item, TrialItem)
    )


def _hands_over(item: TrialItem) -> bool:
    """Trials stay in flight into the next pack only if no fixture is torn down under them in between."""
    following = item.next_item
    same_task = isinstance(following, TrialItem) and following.block.task is item.block.task
    return same_task and item.block.part is not None and not function_fixtures(item)


def _raise(item: TrialItem, failures: Sequence[Failure], stopped: set[str]) -> None:
    """Fail the item with the first error that is new. Its traceback is shown once in a process."""
    __tracebackhide__ = True
    at_ref = [failure.text for failure in failures if failure.label is None]
    if not (failures := [failure for failure in failures if failure.label is not None]):
        raise InputError("\n".join(at_ref))
    shown = next((failure for failure in failures if failure.first), None)
    lead = shown or failures[0]
    notes = [f"in the trial {lead.label}. To run it alone: {item.command(str(lead.label))}", *at_ref]
    others = [failure for failure in failures if failure is not lead]
    notes += [f"{f.label} also failed: {f.text}" for f in others if f.first][:_MOST_NAMED]
    if repeats := sum(not failure.first for failure in others):
        notes.append(f"{repeats:,} more trials failed with an error already shown")
    notes += [
        f"{name!r} is stopped: {breaker.TRIALS} or more trials in a row failed alike"
        for name in sorted(stopped & {failure.strategy for failure in failures})
    ]
    if shown and isinstance(shown.error, AssertionError) and shown.text != WRONG_ANSWER:
        notes.append(
            "This assert is not the task's own, so it is an error and no score of 0. To score by it, move "
            "it to a test file or conftest.py, or have its function return the result."
        )
    if shown is None:
        raise InputError("\n".join(["the same error as in an earlier trial", *notes]))
    if isinstance(shown.error, NoScoreError | InputError) or not shown.error.__traceback__:
        raise InputError("\n".join([shown.text, *notes]))
    if not isinstance(shown.error, Exception | pytest.fail.Exception):  # SystemExit would end the session
        raise RuntimeError("\n".join([shown.text, *notes])) from shown.error
    shown.error.add_note("\n".join(notes))
    raise shown.error
