"""The process that owns the session: it opens the run, closes each study with its gates, and reports."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING

import pytest

from pytest_ablate.plugin.collection import Collection
from pytest_ablate.plugin.items import KeepFixturesAlive
from pytest_ablate.plugin.output import Progress, usage_errors
from pytest_ablate.plugin.post_trial import SESSION, PostTrialItem, PromoteItem
from pytest_ablate.plugin.signals import ending_in_order
from pytest_ablate.plugin.summary import Summary
from pytest_ablate.plugin.trials import RUNNER, WATCHER, ItemRunner, TrialItem
from pytest_ablate.session.inputs import Inputs
from pytest_ablate.session.opening import Selection
from pytest_ablate.session.reads import Reads
from pytest_ablate.session.session import Session
from pytest_ablate.store.runs import note_session
from pytest_ablate.study.blocks import Block
from pytest_ablate.study.schedule import Assignment

if TYPE_CHECKING:
    from pytest_ablate.plugin.baselines import Baselines


class Controller:
    """The plugin that owns the session and runs every trial itself.

    A subclass hands the trials to other processes, through the public methods.
    """

    def __init__(self, config: pytest.Config, collection: Collection, reads: Reads) -> None:
        self.config = config
        self.collection = collection
        self.options = collection.options
        self.run: Session | None = None
        self.baselines: Baselines | None = None
        self._reads = reads
        self._summary = Summary(config, collection)
        self._progress = Progress(config)
        self._closed: set[str] = set()
        """The studies that have had all their trials, whatever happens to the session now."""
        self._pause: pytest.Item | None = None
        self._red = False
        config.pluginmanager.register(self._summary, "ablate-summary")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Innermost, so that a plugin such as pytest-cov sees the gates run inside its own loop."""
        option, items = self.config.option, session.items
        if option.collectonly:
            return (yield)
        if self.collection.failed and not option.continue_on_collection_errors:
            raise session.Interrupted(
                f"{session.testsfailed} error{'s' * (session.testsfailed > 1)} during collection"
            )
        if self.options.dry_run or self.options.freeze:
            with usage_errors():
                self._summary.without_running(items)
            items.clear()
            return (yield)
        post_trial = [item for item in items if isinstance(item, PostTrialItem)]
        trials = [item for item in items if isinstance(item, TrialItem)]
        items[:] = [item for item in items if not isinstance(item, PostTrialItem)]
        if not self.collection.studies or option.setuponly:
            self.opened()
            return (yield)
        self._pause = KeepFixturesAlive.among([*trials, *post_trial], session) if post_trial else None
        with usage_errors():
            self.run = run = self._open([item.block for item in trials])
        try:
            with (
                ending_in_order(),
                self._progress.showing(run.recorder, sum(i.block.size() for i in trials)),
            ):
                self.opened()
                yield from self.run_planned(session)
                run.take_looks()
                self._close_studies(run, post_trial, session)
                self.release_workers()
        except BaseException as error:
            for name in run.studies.keys() - self._closed:
                run.fault(name, _cut_short(error))
            raise
        finally:
            self._red = not self._summary.conclude(run, post_trial)
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """The last word, after `pytest.exit` or a plugin has had its say on the status."""
        if self._red and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        elif self.run and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode(self._red)  # a shard that was dealt no case
        self._note_session(has_failed=session.exitstatus != pytest.ExitCode.OK)

    def opened(self) -> None:
        """The run is open, and trials may start."""

    def run_planned(self, session: pytest.Session) -> Generator[None, object, None]:
        """Run the selected tests and trials here, in place of pytest's loop, which would end the fixtures."""
        items, session.items = session.items, []
        try:
            yield
        finally:
            session.items = items
        self._run_items(items, last=self._pause is None)

    def run_extra(self, assignment: Assignment, items: Sequence[TrialItem]) -> None:
        """Run the items of a batch beyond the planned one, and return once all have ended."""
        self._run_items(items, last=False)

    def release_workers(self) -> None:
        """No more batches will come."""

    def pytest_runtest_logfinish(self) -> None:
        if self.run and self.run.recorder.looks.next:
            self.run.take_looks()

    def _note_session(self, *, has_failed: bool) -> None:
        options, collection = self.options, self.collection
        if self.config.option.collectonly or options.dry_run or options.freeze or collection.narrowed:
            return
        if self.run and self.run.is_stored:
            note_session(options.settings.dir, lacks_run=False)
        elif has_failed:
            note_session(options.settings.dir, lacks_run=True)

    def _open(self, blocks: Sequence[Block]) -> Session:
        collection = self.collection
        inputs = Inputs(self.options, self._reads, collection.studies)
        if collection.has_refs:
            from pytest_ablate.plugin.baselines import Baselines

            self.baselines = Baselines(self.config, collection, self._reads, inputs)
        changes = self.baselines.check_out() if self.baselines else {}
        selection = Selection(collection.studies, collection.narrowed, collection.left_out, changes)
        run = Session(selection, self.options, inputs, {"pytest": pytest.__version__})
        self.config.stash[SESSION] = run
        watcher = self.config.stash[WATCHER]
        watcher.connect(run.coordinator)
        self.config.stash[RUNNER] = ItemRunner(
            self.options, lambda: run.recorder, watcher.unowned, self._reads.variables
        )
        self.config.stash[RUNNER].baselines = self.baselines
        self.config.pluginmanager.register(self.config.stash[RUNNER], "ablate-runner")
        run.begin(blocks)
        return run

    def _close_studies(
        self, run: Session, post_trial: Sequence[PostTrialItem], session: pytest.Session
    ) -> None:
        for name, planned in run.studies.items():
            own = [item for item in post_trial if item.planned is planned]
            gates = [item for item in own if not isinstance(item, PromoteItem)]
            if own:
                self._run_batches(run.extra_batches(name, promotion=False), session)
            self._closed.add(name)
            self._run_items(gates, last=gates[-1:] == post_trial[-1:])
            for item in own[len(gates) :]:
                self._run_batches(run.extra_batches(name, promotion=True), session)
                self._run_items([item], last=item is post_trial[-1])

    def _run_batches(self, assignments: Iterable[Assignment], session: pytest.Session) -> None:
        for assignment in assignments:
            items = self.collection.extra_items(assignment)
            session.testscollected += len(items)
            self._progress.total += sum(item.block.size() for item in items)
            self.run_extra(assignment, items)

    def _run_items(self, items: Sequence[pytest.Item], *, last: bool) -> None:
        for item, following in zip(items, [*items[1:], None if last else self._pause], strict=False):
            self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            raise_if_stopping(item.session)


def raise_if_stopping(session: pytest.Session) -> None:
    """As pytest's own loop does after each item, for `-x` and for plugins that stop the session."""
    if session.shouldfail:
        raise session.Failed(session.shouldfail)
    if session.shouldstop:
        raise session.Interrupted(session.shouldstop)


def _cut_short(error: BaseException) -> str:
    what = "was interrupted" if isinstance(error, KeyboardInterrupt) else f"ended early ({error!s:.200})"
    return f"the session {what}. Finish the run with --ablate-resume."
