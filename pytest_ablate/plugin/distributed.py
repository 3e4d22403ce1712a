"""The controller under xdist. It collects too, so that it knows the plan, and has a channel to each worker.

xdist deals out the planned items. A worker sends each finished trial at once, as its journal line, so workers
need no shared disk. When xdist has no more for it, a worker reports that it is idle and waits. Once all have,
the controller leaves xdist's loop, judges, and deals out the items of each extra batch itself.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Generator, Sequence
from typing import Any

import orjson
import pytest

from pytest_ablate.plugin import compat
from pytest_ablate.plugin.call_channel import RemoteCaller
from pytest_ablate.plugin.collection import Collection
from pytest_ablate.plugin.controller import Controller, raise_if_stopping
from pytest_ablate.plugin.post_trial import PostTrialItem
from pytest_ablate.plugin.trials import TrialItem
from pytest_ablate.plugin.worker import CHANNEL, plan_digest
from pytest_ablate.session.reads import Reads
from pytest_ablate.study.schedule import Assignment


class _AllIdle(Exception):
    """Ends xdist's loop, which would otherwise wait for workers that are waiting for a batch."""


class Distributed(Controller):
    """A controller whose trials run on xdist workers."""

    def __init__(self, config: pytest.Config, collection: Collection, reads: Reads) -> None:
        super().__init__(config, collection, reads)
        if config.option.dist == "each":
            raise pytest.UsageError("--dist each would run every trial on every worker. Use --dist load.")
        if self.options.early_stop and not config.option.maxschedchunk:
            config.option.maxschedchunk = 1  # or one worker would run far ahead of the look in hand
        self._channels: list[Any] = []
        self._live: dict[Any, Any] = {}
        """The channel of each worker that is running, by its node."""
        self._callers: dict[Any, RemoteCaller] = {}
        self._idle: set[Any] = set()
        self._briefed: set[Any] = set()
        self._in_xdists_loop = False
        self._indices = itertools.count()
        """Of the batch in hand, the item that the next worker to ask will get."""
        self._study_in_hand: str | None = None
        self._is_open = False
        self._study_of: dict[str, str] = {}
        self._post_trial = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        items = session.perform_collect()
        self._study_of = {item.nodeid: item.planned.name for item in items if isinstance(item, TrialItem)}
        self._post_trial = sum(isinstance(item, PostTrialItem) for item in items)
        return result

    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
        node.workerinput["ablate_pid"] = os.getpid()
        compat.send_one_at_a_time(node.gateway)
        self._callers[node] = RemoteCaller(functools.partial(_send, channel))
        node.workerinput["ablate_index"] = len(self._channels)
        channel.setcallback(functools.partial(self._receive, node, channel))
        self._live[node] = channel
        self._channels.append(channel)

    def pytest_testnodeready(self, node: Any) -> None:
        # Not sooner: what is sent on a channel before its far end exists is dropped.
        if node not in self._briefed and self._is_open:
            self._brief(node)

    def pytest_handlecrashitem(self, crashitem: str) -> None:
        if self.run and crashitem in self._study_of:
            self.run.fault(
                self._study_of[crashitem],
                f"a worker died while it ran {crashitem}. Finish the run with --ablate-resume.",
            )

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        was_working = node not in self._idle
        self._live.pop(node, None)
        if self.run:
            self._callers[node].abandon(self.run.coordinator)
        if error and was_working and self.run and self._study_in_hand:
            self.run.fault(
                self._study_in_hand,
                "a worker died while it ran extra seeds. Finish the run with --ablate-resume.",
            )
        self._events.post()  # by then xdist has started any replacement

    def pytest_internalerror(self) -> None:
        for name in self.run.studies if self.run else ():
            assert self.run
            self.run.fault(name, "pytest had an internal error, shown above.")

    def opened(self) -> None:
        self._is_open = True
        self._events.post()  # this makes it, before any thread can ask for it
        if self.run:
            self.run.recorder.on_stop = lambda study, why: self._broadcast(("stop", study, why))
        for node in self._live:
            self._brief(node)

    def run_planned(self, session: pytest.Session) -> Generator[None, object, None]:
        self._in_xdists_loop = True
        try:
            yield
        except _AllIdle:
            if reason := self._events.stop_reason:
                raise session.Interrupted(reason) from None
        finally:
            self._in_xdists_loop = False
        session.testscollected += self._post_trial

    def run_extra(self, assignment: Assignment, items: Sequence[TrialItem]) -> None:
        assert self.run
        nodes = list(self._live)[: 1 if self._keeps_items_together(items) else None]
        if not nodes:  # they all died, and their replacements too
            super().run_extra(assignment, items)
            return
        self._study_in_hand, self._indices = assignment.study, itertools.count(len(nodes))
        self._idle.difference_update(nodes)
        self._broadcast(("go on", assignment.study))  # an early stop was for the planned trials alone
        for index, node in enumerate(nodes):
            _send(self._live[node], ("batch", (orjson.dumps(assignment), index)))
        while not self._idle.issuperset(self._live):
            self._events.step()
            if items[0].session.shouldfail or items[0].session.shouldstop:
                self._indices = itertools.count(len(items))
        self._study_in_hand = None
        raise_if_stopping(items[0].session)

    def release_workers(self) -> None:
        self._broadcast(("batch", (None, 0)))
        while not self._events.is_finished:
            self._events.step()

    @functools.cached_property
    def _events(self) -> compat.EventLoop:
        return compat.EventLoop(self.config, self._on_event)

    def _keeps_items_together(self, items: Sequence[pytest.Item]) -> bool:
        """Whether the user's way of distributing promises that these items do not run side by side."""
        mode = self.config.option.dist
        is_grouped = mode == "loadgroup" and any(item.get_closest_marker("xdist_group") for item in items)
        return is_grouped or mode in ("loadfile", "loadscope")

    def _on_event(self, node: Any = None, reports: Sequence[Any] | None = None) -> None:
        """On the main thread: a worker has run an item, has become idle, or has gone."""
        if reports is not None:
            self._log(node, reports)
        elif node is not None:
            self._idle.add(node)
        if self._in_xdists_loop and self._live and self._idle.issuperset(self._live):
            raise _AllIdle

    def _log(self, node: Any, serialised: Sequence[Any]) -> None:
        """As xdist does with the reports of the items that it knows."""
        hook = self.config.hook
        reports = [hook.pytest_report_from_serializable(config=self.config, data=data) for data in serialised]
        hook.pytest_runtest_logstart(nodeid=reports[0].nodeid, location=reports[0].location)
        for report in reports:
            report.node = node
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=reports[0].nodeid, location=reports[0].location)

    def _brief(self, node: Any) -> None:
        self._briefed.add(node)
        recorder = self.run and self.run.recorder
        orders = recorder and {
            "plan": plan_digest(self.collection.studies),
            "done": list(recorder.done),
            "used_attempts": list(recorder.used_attempts.items()),
            "stopped": recorder.stopped,
            "metered": recorder.metered,
        }
        checkouts = self.baselines.to_bytes() if self.baselines else None
        _send(self._live[node], ("orders", (orjson.dumps(orders), checkouts)))

    def _broadcast(self, message: tuple[Any, ...]) -> None:
        for channel in self._channels:
            _send(channel, message)

    def _receive(self, node: Any, channel: Any, message: Any) -> None:
        """On the thread that reads from this worker."""
        assert self.run
        recorder = self.run.recorder
        match message:
            case ("trial", study, line):
                recorder.record_line(study, line)
            case ("call", kind, fields):
                self._callers[node].receive(self.run.coordinator, kind, fields)
            case ("idle",):
                self._events.post(node=node)
            case ("reports", reports):
                self._events.post(node=node, reports=reports)
            case ("next",):
                channel.send(("item", next(self._indices)))
            case ("admit", study, strategy):
                channel.send(("admitted", recorder.admit(study, strategy)))
            case ("source", name, digest):
                recorder.note_source(name, digest)
            case ("reader", study, reader, name):
                recorder.note_reader(study, reader, name)
            case ("unapplied", study, faults):
                recorder.note_unapplied(study, faults, str(self._channels.index(channel)))
            case ("cut short", study, why):
                recorder.cut_short(study, why)


def _send(channel: Any, message: tuple[Any, ...]) -> None:
    with contextlib.suppress(OSError):  # xdist reports a dead worker
        channel.send(message)
