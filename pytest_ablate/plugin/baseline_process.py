"""The process in which one commit's trials run, as the pytest process that started it sees it."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from pathlib import Path
from typing import Any

import orjson

from pytest_ablate.against.checkout import Checkout
from pytest_ablate.calls.messages import Line
from pytest_ablate.plugin.call_channel import RemoteCaller
from pytest_ablate.plugin.orders import Done, Order, Ready, Setup
from pytest_ablate.plugin.pipe import Pipe
from pytest_ablate.runner.job import TrialSink
from pytest_ablate.store.record import TrialRecord

_START = """
import gc, sys
gc.disable()  # importing makes no garbage, and looking for some takes long
from pytest_ablate.plugin.baseline_side import main
gc.freeze()
gc.enable()
main(int(sys.argv.pop()))
"""
_TO_TEAR_DOWN = 30.0
_LAST_WORDS = 4_000
_LONGEST_CRASH_REPORT = 1_000_000


class BaselineProcess:
    """It hands the baseline's trials and model calls on to this process's own sink and line."""

    def __init__(self, checkout: Checkout, cwd: Path, setup: Setup, sink: TrialSink, line: Line) -> None:
        self.answer: Future[Any] = Future()
        """What it is waiting to hear: `Ready`, then `Done` for each order. None once the process has gone."""
        self.has_gone = False
        self.recorded = 0
        self.unapplied: dict[str, Sequence[str]] = {}
        self._sink, self._line = sink, line
        self._failures: list[str] = []
        self._log = tempfile.TemporaryFile(dir=checkout.paths.folder)  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, so that all that it starts can be ended with it.
            self._process = subprocess.Popen(
                [checkout.paths.python, "-P", "-c", _START, str(theirs.fileno())],
                cwd=cwd,
                env=checkout.variables,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._pipe = Pipe(ours.detach())
        self._caller = RemoteCaller(self._send)
        self._pipe.setcallback(self._receive, endmarker=("closed",))
        self._send(setup)

    @property
    def last_words(self) -> str:
        """Why it could not collect, how a report of its crash begins, or the end of what it printed."""
        if self._failures:
            return self._failures[0][-_LAST_WORDS:]
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LONGEST_CRASH_REPORT, 0))
        printed = self._log.read().decode(errors="replace").strip()
        crash = printed.rfind("Fatal Python error")
        return printed[-_LAST_WORDS:] if crash < 0 else printed[crash : crash + _LAST_WORDS]

    def order(self, order: Order) -> None:
        self.answer = Future()
        self._send(("order", order))
        if self.has_gone:
            self._answered(None)

    def close(self) -> None:
        """An idle baseline gets time to tear its fixtures down. Then all that it started is ended."""
        if self.answer.done():
            self._send(("order", None))
        else:
            self._process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_TO_TEAR_DOWN if self.answer.done() else 2)
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # the pipe tells of its own end
            self._pipe.send(message)

    def _answered(self, answer: Ready | Done | None) -> None:
        with contextlib.suppress(InvalidStateError):
            self.answer.set_result(answer)

    def _receive(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("trial", study, line):
                self._sink.record(study, TrialRecord.from_row(orjson.loads(line)))
                self.recorded += 1
            case ("call", kind, fields):
                self._caller.receive(self._line, kind, fields)
            case ("admit", study, strategy):
                self._send(("admitted", self._sink.admit(study, strategy)))
            case ("unapplied", study, faults):
                self.unapplied[study] = faults
            case ("failed", text):
                self._failures.append(text)
            case ("ready" | "done", answer):
                self._answered(answer)
            case ("closed",):
                self.has_gone = True
                self._caller.abandon(self._line)
                self._answered(None)
