"""An xdist worker: it runs the planned trials and the extra ones, and leaves the gates to the controller."""

from __future__ import annotations

import contextlib
import functools
import queue
import threading
from collections.abc import Generator, Sequence
from typing import Any

import orjson
import pytest

from pytest_ablate.plugin import compat
from pytest_ablate.plugin.call_channel import RemoteLine
from pytest_ablate.plugin.collection import Collection
from pytest_ablate.plugin.items import KeepFixturesAlive
from pytest_ablate.plugin.post_trial import PostTrialItem
from pytest_ablate.plugin.trials import RUNNER, WATCHER, ItemRunner, TrialItem
from pytest_ablate.session.inputs import Inputs
from pytest_ablate.session.reads import Reads
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.study.content import digest
from pytest_ablate.study.planning import CollectedStudy
from pytest_ablate.study.schedule import Assignment

CHANNEL = "ablate_channel"


def plan_digest(studies: Sequence[CollectedStudy]) -> str:
    """Trials travel by row number, so both ends must have collected the same cases in the same order."""
    cases = [(t.cases.ids, t.cases.hashes) for planned in studies for t in planned.tasks.values()]
    return digest(orjson.dumps([[planned.plan for planned in studies], cases]))


class Worker:
    """The plugin of an xdist worker."""

    def __init__(self, config: pytest.Config, collection: Collection, reads: Reads) -> None:
        self._config = config
        self._collection = collection
        self._reads = reads
        self._inputs: Inputs | None = None
        self._end: pytest.Item | None = None
        given = config.workerinput  # type: ignore[attr-defined]
        compat.send_one_at_a_time(given[CHANNEL].gateway)
        self._line = RemoteRecorder(given[CHANNEL])
        self._watcher = config.stash[WATCHER]
        config.stash[RUNNER] = ItemRunner(
            collection.options,
            self._recorder,
            self._watcher.unowned,
            reads.variables,
            (given["ablate_index"], given["workercount"]),
        )
        config.pluginmanager.register(config.stash[RUNNER], "ablate-runner")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        session.items[:] = [item for item in session.items if not isinstance(item, PostTrialItem)]
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Once xdist has no more items for this worker, it stays to run extra batches."""
        if self._collection.expects_batches:
            trials = [item for item in session.items if isinstance(item, TrialItem)]
            self._end = KeepFixturesAlive.among([*trials, *self._collection.bases.values()], session)
        result = yield
        if self._end is not None:
            while not (session.shouldfail or session.shouldstop) and self._run_batch():
                pass
            self._send_reports(
                [report for report in compat.run_item_unlogged(self._end, None) if report.failed]
            )
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """xdist takes its last item for the session's last, which would close every strategy."""
        if nextitem is not None or self._end is None:
            return None
        runner = self._config.stash[RUNNER]
        return runner.pytest_runtest_protocol(item, self._end) or self._run(item, self._end)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Before any fixture calls a model. By the time that it deals out an item, the run is open."""
        if self._collection.studies and not (self._watcher.is_connected or self._config.option.setuponly):
            self._watcher.connect(self._line.calls)

    def _run_batch(self) -> bool:
        """Wait for a batch, and run as many of its items as the controller gives. False if there is none."""
        line = self._briefed
        assert self._inputs and self._end
        self._inputs.note_written(line)
        line.send(("idle",))
        assignment, index = line.answer()
        if assignment is None:
            return False
        items = self._collection.extra_items(Assignment.from_json(assignment))
        while index < len(items):
            item = items[index]
            # Knowing the next item keeps its fixtures alive, and the concurrency window full.
            index = line.ask(("next",))
            item.report_to = self._send_reports
            self._run(item, items[index] if index < len(items) else self._end)
        return True

    def _run(self, item: pytest.Item, following: pytest.Item) -> bool:
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        return True

    def _send_reports(self, reports: Sequence[pytest.TestReport]) -> None:
        hook, config = self._config.hook, self._config
        if reports:
            self._line.send(
                ("reports", [hook.pytest_report_to_serializable(config=config, report=r) for r in reports])
            )

    def pytest_sessionfinish(self) -> None:
        if self._inputs:
            self._inputs.note_written(self._line)

    def _recorder(self) -> RemoteRecorder:
        return self._briefed

    @functools.cached_property
    def _briefed(self) -> RemoteRecorder:
        line, options = self._line, self._collection.options
        told, checkouts = line.answer()
        orders = orjson.loads(told)
        line.done = set(map(tuple, orders["done"]))
        line.used_attempts = {tuple(trial): used for trial, used in orders["used_attempts"]}
        line.stopped.update(orders["stopped"])
        line.metered = orders["metered"]
        if orders["plan"] != plan_digest(self._collection.studies):
            why = (
                "a worker collected other cases, tasks or settings than the controller did. "
                "Make the cases the same in every process: seed or sort whatever builds them."
            )
            for planned in self._collection.studies:
                line.cut_short(planned.name, why)
        self._inputs = Inputs(options, self._reads, self._collection.studies)
        self._inputs.watch(line)
        if checkouts:
            from pytest_ablate.plugin.baselines import Baselines

            baselines = Baselines(self._config, self._collection, self._reads, self._inputs)
            baselines.adopt(checkouts)
            self._config.stash[RUNNER].baselines = baselines
        return line


class RemoteRecorder:
    """A worker's `TrialSink`: it sends each trial to the controller's `Recorder`."""

    def __init__(self, channel: Any) -> None:
        self.done: set[tuple[Any, ...]] = set()
        self.used_attempts: dict[tuple[Any, ...], int] = {}
        self.calls = RemoteLine(channel)
        self.stopped: dict[str, str] = {}
        self.metered = False
        self._channel = channel
        self._asking = threading.Lock()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        channel.setcallback(self._receive, endmarker=("closed", None))

    def admit(self, study: str, strategy: str) -> bool:
        if not self.metered:
            return True
        return bool(self.ask(("admit", study, strategy)))

    def cut_short(self, study: str, why: str) -> None:
        self.stopped[study] = why
        self.send(("cut short", study, why))

    def record(self, study: str, trial: TrialRecord) -> None:
        self.send(("trial", study, trial.to_line()))

    def note_source(self, name: str, digest: str | None) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(("source", name, digest))

    def note_reader(self, study: str, reader: str, name: str) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(("reader", study, reader, name))

    def note_unapplied(self, study: str, faults: Sequence[str]) -> None:
        self.send(("unapplied", study, list(faults)))

    def send(self, message: Any) -> None:
        try:
            self._channel.send(message)
        except OSError:
            pytest.exit("the controller has gone")

    def ask(self, message: Any) -> Any:
        """One question at a time, since a baseline's come on another thread."""
        with self._asking:
            self.send(message)
            return self.answer()

    def answer(self) -> Any:
        if (answer := self._answers.get()) is None:
            pytest.exit("the controller has gone")
        return answer

    def _receive(self, message: tuple[Any, ...]) -> None:
        if message[0] == "closed":
            self.calls.close()
        if message[0] == "call":
            self.calls.receive(*message[1:])
        elif message[0] == "stop":
            self.stopped[message[1]] = message[2]
        elif message[0] == "go on":
            self.stopped.pop(message[1], None)
        else:
            self._answers.put(message[1])
