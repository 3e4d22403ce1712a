"""The baseline's process: pytest in the ref's tree and environment, running the trials that it is sent.

It is no xdist worker, because xdist would impose the controller's `sys.path`, and with it the branch's code.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import sys
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any

import pytest

from pytest_ablate.against.leaks import Outside
from pytest_ablate.calls.hooks.active import SENDING
from pytest_ablate.calls.servers import runs_from
from pytest_ablate.plugin import compat
from pytest_ablate.plugin.collection import Collection
from pytest_ablate.plugin.items import KeepFixturesAlive
from pytest_ablate.plugin.orders import Done, Order, Outline, Ready, Setup
from pytest_ablate.plugin.pipe import Pipe
from pytest_ablate.plugin.trials import RUNNER, WATCHER, ItemRunner, TrialItem
from pytest_ablate.plugin.worker import RemoteRecorder
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.session.reads import Reads
from pytest_ablate.study.blocks import Block

_OFF: dict[str, Any] = {
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "no_cov": True,
    "keyword": "",
    "markexpr": "",
    "deselect": [],
    "ignore": [],
    "ignore_glob": [],
    "maxfail": 0,
    **dict.fromkeys(("xmlpath", "log_file", "htmlpath", "basetemp")),
    **dict.fromkeys(("lf", "stepwise", "usepdb", "collectonly"), False),
}
"""What the ref's own `addopts` may ask for, and a baseline must not do."""


def main(descriptor: int) -> None:
    pipe = Pipe(descriptor)
    setup: Setup = pipe.receive()
    sys.path[:0] = setup.path
    sys.exit(pytest.main(setup.arguments, plugins=[BaselineSide(pipe, setup)]))


class BaselineSide:
    """The plugin of the baseline's process. `start` calls `adjusted` and `attach`, in place of a role."""

    __name__ = "ablate-baseline"

    def __init__(self, pipe: Pipe, setup: Setup) -> None:
        self._setup = setup
        self._next: Future[Order | None] = Future()
        self._line = _Line(pipe, self._ordered)
        self._line.metered = setup.metered
        self._errors: list[str] = []
        self._ports: set[int] = set()
        self._servers: set[str] = set()
        self._seen = 0

    @property
    def controller(self) -> int:
        return self._setup.controller

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        vars(early_config.known_args_namespace).update(_OFF)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        own = {
            name: None
            for name in vars(config.option)
            if name.startswith("ablate_") and name != "ablate_model"
        }
        vars(config.option).update(own | _OFF | self._setup.options)
        config.args = self._setup.arguments[self._setup.arguments.index("--") + 1 :]
        return (yield)

    def adjusted(self, options: SessionOptions) -> SessionOptions:
        setup = self._setup
        model = options.settings.model if setup.keeps_own_model else setup.settings.model
        settings = dataclasses.replace(setup.settings, model=model)
        return dataclasses.replace(options, settings=settings, studies=setup.studies, is_baseline=True)

    def attach(self, config: pytest.Config, collection: Collection, reads: Reads) -> None:
        self._collection, self._reads = collection, reads
        watcher = config.stash[WATCHER]
        watcher.connect(self._line.calls)
        self._runner = ItemRunner(collection.options, lambda: self._line, watcher.unowned, reads.variables)
        config.stash[RUNNER] = self._runner
        config.pluginmanager.register(self._runner, "ablate-runner")
        sys.addaudithook(self._on_event)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._line.send(("failed", report.longreprtext))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        collection = self._collection
        if collection.failed:
            return True
        tasks = {planned.name: Outline.of_tasks(planned) for planned in collection.studies}
        self._seen = len(self._reads.log)
        self._line.send(("ready", Ready(tasks, collection.options.custom)))
        last: TrialItem | None = None
        while order := self._order():
            item = self._item(order)
            if last and last.base is not item.base:
                self._run(KeepFixturesAlive.among([last], session), item)
            before, last = self._runner.runner.started, item
            self._run(item, KeepFixturesAlive.among([item], session))
            self._report(self._runner.runner.started - before)
        if last:
            self._run(KeepFixturesAlive.among([last], session), None)
        return True

    def _order(self) -> Order | None:
        while not self._runner.runner.wait_for(self._next, 60):
            pass
        order, self._next = self._next.result(), Future()
        return order

    def _ordered(self, order: Order | None) -> None:
        """On the thread that listens. An order comes only once the one before it is done."""
        self._next.set_result(order)

    def _item(self, order: Order) -> TrialItem:
        planned = next(planned for planned in self._collection.studies if planned.name == order.study)
        task = planned.tasks[order.task]
        task.first_row = order.first_row
        self._line.done, self._line.used_attempts = order.done, order.used_attempts
        self._line.stopped = order.stopped
        block = Block(task, order.label, order.cases, (order.strategy,), order.seeds, (0, 1))
        item = TrialItem.of(self._collection.bases[task], block, planned)
        item.ordered = (order.width, order.leave_open)
        return item

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> None:
        for report in compat.run_item_unlogged(item, following):
            if report.failed:
                printed = (f"{title}:\n{text}" for title, text in report.sections)
                self._errors.append("\n".join([report.longreprtext, *printed]))

    def _report(self, started: int) -> None:
        outside, reads = Outside(), self._reads.log[self._seen :]
        self._seen += len(reads)
        outside.add(reads, self._setup.common, self._reads.stamps)
        errors, self._errors = self._errors, []
        self._line.send(("done", Done(started, errors, outside, set(self._servers))))

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A model's server is common to both sides. Any other run from the working tree is the branch."""
        if event == "socket.connect" and isinstance(arguments[1], tuple) and not SENDING.get():
            host, port = arguments[1][:2]
            if port not in self._ports:
                self._ports.add(port)
                if runs_from(str(host), port, self._setup.root):
                    self._servers.add(f"{host}:{port}")


class _Line(RemoteRecorder):
    """A worker's line, which also takes orders, and ends the process when the other side has gone."""

    def __init__(self, pipe: Pipe, ordered: Callable[[Order | None], None]) -> None:
        self._ordered = ordered
        super().__init__(pipe)

    def _receive(self, message: tuple[Any, ...]) -> None:
        if message[0] == "order":
            self._ordered(message[1])
        elif message[0] == "closed":  # the session was killed, so nothing else will stop the application
            with contextlib.suppress(OSError):
                os.killpg(0, signal.SIGKILL)
        else:
            super()._receive(message)
