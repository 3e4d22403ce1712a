"""Starts the sandbox, waits for it, and says how the code ended."""

from __future__ import annotations

import marshal
import math
import os
import secrets
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import IO, Literal

from pytest_ablate.errors import InputError
from pytest_ablate.kit.sandbox import isolation

PATIENCE = 4
"""How many times its CPU limit the code may take by the clock, so that a busy machine fails nothing."""
START_SECONDS = 2
SHOWN_BYTES = 4096
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "MALLOC_ARENA_MAX": "1", "OMP_NUM_THREADS": "1"}


class SandboxError(Exception):
    """The sandbox itself broke, which says nothing about the code."""


@dataclass(frozen=True)
class Outcome:
    status: Literal["passed", "failed", "timed out"]
    output: str
    """The end of what it printed, tracebacks included."""

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    timeout: float = 3
    """Seconds of CPU time."""
    memory_mb: int = 512
    output_mb: float = 8
    """For what it prints, and for all the files in its folder."""
    packages: bool = False
    """Whether it may import what is installed here, beyond the standard library."""
    unsafe_no_isolation: bool = False
    """Run without bubblewrap: the code can then reach the network and all of the user's files."""

    def __post_init__(self) -> None:
        for name, least in {"timeout": 0.01, "memory_mb": 64, "output_mb": 0.01}.items():
            if not least <= getattr(self, name) < math.inf:
                raise InputError(
                    f"The sandbox's {name} is {getattr(self, name)}; it must be at least {least}."
                )

    def run(self, code: str, tests: str = "") -> Outcome:
        """Run the code and then the tests, in one namespace. It passes only by reaching the end of both."""
        if not isinstance(code, str) or not isinstance(tests, str):
            raise InputError("The sandbox takes the code and its tests as text. For a reply, pass its .text.")
        proof = secrets.token_hex(16)
        try:
            with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as report:
                status = self._execute({"code": code, "tests": tests, "proof": proof}, output, report)
                printed, reported = _tail(output), _tail(report)
        except OSError as error:
            raise SandboxError(f"The sandbox could not be started: {error}") from None
        if not reported or (status is not None and status < 0):
            raise SandboxError(f"The sandbox broke (status {status}): {printed or 'it printed nothing'}")
        if reported == f"started {proof}":
            return Outcome("passed", printed)
        if status is None:
            return Outcome("timed out", f"{printed}\nIt was still waiting after {self._clock_seconds:g} s.")
        if status - 128 in (signal.SIGPROF, signal.SIGKILL):
            return Outcome("timed out", f"{printed}\nIt used its {self.timeout:g} s of CPU time.")
        if status - 128 == signal.SIGXFSZ:
            return Outcome("failed", f"{printed}\nIt wrote more than {self.output_mb:g} MB.")
        return Outcome("failed", printed)

    @property
    def _clock_seconds(self) -> float:
        return START_SECONDS + PATIENCE * self.timeout

    def _execute(self, job: dict[str, str], output: IO[bytes], report: IO[bytes]) -> int | None:
        """The exit status as a shell gives it; None if time ran out, negative if bubblewrap was killed."""
        packages = sorted({sysconfig.get_path(kind) for kind in ("purelib", "platlib")}) * self.packages
        output_bytes = int(self.output_mb * 2**20)
        limits = {
            "RLIMIT_CPU": math.ceil(self.timeout) + 1,  # For code that ignores the timer.
            "RLIMIT_AS": self.memory_mb * 2**20,
            "RLIMIT_FSIZE": output_bytes,
            "RLIMIT_NOFILE": 256,
            "RLIMIT_CORE": 0,
        }
        setting = {"packages": packages, "limits": limits, "seconds": self.timeout, "report": report.fileno()}
        script = files(__package__).joinpath("inside.py").read_text(encoding="utf-8")
        command, shared, folder = [isolation.PYTHON, "-SPBu", "-c", script], [report.fileno()], None
        with ExitStack() as stack:
            if self.unsafe_no_isolation:
                folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            else:
                bubblewrap = _find_bubblewrap()
                shared.append(_file_of(isolation.one_process_filter(), stack).fileno())
                command = [
                    bubblewrap,
                    *isolation.bubblewrap_options(packages, output_bytes, shared[1]),
                    *command,
                ]
            process = subprocess.Popen(
                command,
                stdin=_file_of(marshal.dumps(job | setting), stack),  # Importing json takes a third of a run.
                stdout=output,
                stderr=output,
                pass_fds=shared,
                cwd=folder,
                env=_ENVIRONMENT,
                start_new_session=True,
            )
            status = _wait(process, self._clock_seconds)
        return 128 - status if status and status < 0 and self.unsafe_no_isolation else status


def _wait(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    # `wait(timeout=)` polls, which would double the time of a short run.
    timer, deadline = threading.Timer(seconds, kill), time.monotonic() + seconds
    timer.start()
    try:
        status = process.wait()
    finally:
        timer.cancel()
        kill()
    return status if time.monotonic() < deadline else None


def _find_bubblewrap() -> str:
    if isolation.is_supported() and (path := shutil.which("bwrap")):
        return path
    raise SandboxError(
        "The sandbox needs bubblewrap, on x86-64 or ARM64 Linux: apt install bubblewrap. To run generated "
        "code with your files and the network open to it, pass Sandbox(unsafe_no_isolation=True)."
    )


def _file_of(content: bytes, stack: ExitStack) -> IO[bytes]:
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - SHOWN_BYTES))
    return file.read().decode(errors="replace")
