"""A user's project in a temporary folder, with real pytest sessions in processes of their own.

The processes are forked from one that has already imported the heavy libraries, which saves a second each.
So are xdist's workers, unless the session is given the variable NEW_WORKERS. So is the baseline at a git ref,
if it is given FORKED_BASELINE.
"""

import contextlib
import itertools
import json
import multiprocessing
import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

import pyarrow.parquet as pq
import pytest

from tests.forked_baseline import prepare_baseline
from tests.forked_workers import prepare_workers

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.warm"])
HEADER = """import asyncio, os, sys, time
import pytest
import pytest_ablate as ablate

def tell(*words, name="told"):
    with open(os.path.join(os.environ["SCRATCH"], name), "a") as file:
        file.write(" ".join(map(str, words)) + "\\n")

def outside(name, default=None):
    return open(path).read() if os.path.exists(path := f"{os.environ['SCRATCH']}/outside-{name}") else default

"""


@dataclass
class Outcome:
    status: int
    text: str
    report: dict | None

    @property
    def comparisons(self):
        return self.report["comparisons"]

    @property
    def verdicts(self):
        return [comparison["verdict"] for comparison in self.comparisons] if self.report else []

    def says(self, *phrases):
        flat = " ".join(self.text.split())
        for phrase in phrases:
            assert phrase in flat, f"{phrase!r} is not in:\n{self.text}"
        return self

    def green(self, *phrases):
        assert self.status == 0, self.text
        return self.says(*phrases)

    def red(self, *phrases):
        assert self.status not in (0, 3, 5) and "INTERNALERROR" not in self.text, self.text
        return self.says(*phrases)


class Running:
    def __init__(self, process, log, report):
        self.process, self._log, self._report = process, log, report

    def wait(self):
        self.process.join(90)
        if self.process.is_alive():
            os.killpg(self.process.pid, 9)
            pytest.fail(f"the session hangs:\n{self._log.read_text()}")
        was_killed = self.process.exitcode < 0  # perhaps halfway through writing its report
        report = json.loads(self._report.read_text()) if self._report.exists() and not was_killed else None
        # The folder is named for the test, whose words must not pass for the session's own.
        text = self._log.read_text(errors="replace").replace(self._log.parent.name, "lab")
        return Outcome(self.process.exitcode, text, report)


class Lab:
    def __init__(self, folder):
        self.path = folder / "project"
        self.path.mkdir()
        self.scratch = folder
        """Outside the project, for what tasks tell the test."""
        self.env = {"SCRATCH": str(folder), "COLUMNS": "160", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self._numbers = itertools.count()
        self.write("pyproject.toml", "")

    def write(self, name, text):
        """Python files get the usual imports."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text((HEADER if name.endswith(".py") else "") + textwrap.dedent(text))
        return path

    def study(self, text):
        return self.write("test_study.py", text)

    def run(self, *arguments, **env):
        """`pytest --ablate`, with the JSON report."""
        return self.start(*arguments, **env).wait()

    def start(self, *arguments, **env):
        report = self.scratch / f"report{next(self._numbers)}.json"
        return self._start("pytest", ["--ablate", f"--ablate-json={report}", *arguments], env, report)

    def pytest(self, *arguments, **env):
        return self._start("pytest", arguments, env).wait()

    def ablate(self, *arguments, **env):
        return self._start("ablate", arguments, env).wait()

    def python(self, code):
        return self._start("python", [code], {}).wait()

    def git(self, *arguments):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=self.path, check=True, capture_output=True)

    def runs(self, directory=".ablate"):
        return sorted(path.parent for path in (self.path / directory).glob("runs/*/manifest.json"))

    def trials(self, directory=".ablate"):
        """The newest run's trials, as rows in a fixed order."""
        rows = pq.read_table(self.runs(directory)[-1] / "trials.parquet").to_pylist()
        return sorted(rows, key=lambda row: (row["case_row"], row["strategy"], row["seed"]))

    def scores(self, directory=".ablate"):
        names = ("task", "case", "strategy", "seed", "status", "score", "output")
        return [tuple(row[name] for name in names) for row in self.trials(directory)]

    def told(self, name="told"):
        """The lines that tasks wrote with `tell` (see `HEADER`)."""
        path = self.scratch / name
        return path.read_text().splitlines() if path.exists() else []

    def outside(self, **conditions):
        """Replace what tasks learn from `outside` (see `HEADER`): events that resuming cannot know of."""
        for path in self.scratch.glob("outside-*"):
            path.unlink()
        for name, value in conditions.items():
            (self.scratch / f"outside-{name}").write_text(str(value))
        return self

    @contextlib.contextmanager
    def socket_workers(self, count):
        """Start servers that each have their own copy of the project, and yield the options that use them."""
        servers, options = [], ["--dist", "load"]
        try:
            for number in range(count):
                home = self.scratch / f"remote{number}"
                shutil.copytree(self.path, home, ignore=shutil.ignore_patterns(".ablate"))
                with socket.create_server(("127.0.0.1", 0)) as probe:
                    address = f"127.0.0.1:{probe.getsockname()[1]}"
                command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
                servers.append(subprocess.Popen(command, cwd=home, env=self.env, stdout=subprocess.PIPE))
                servers[-1].stdout.readline()
                options += ["--tx", f"socket={address}//chdir={home}"]
            yield options
        finally:
            for server in servers:
                server.kill()
                server.communicate()

    def wait_until(self, condition):
        deadline = time.monotonic() + 100
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.002)

    def _start(self, program, arguments, env, report=None):
        # Cached bytecode would hide an edit of the same length in the same second.
        for folder, _, _ in os.walk(self.path):
            shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
        log = self.scratch / f"log{next(self._numbers)}.txt"
        # Under TOX_ENV_DIR, every session would share one pytest cache.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "TOX_"))}
        environment = {**inherited, **self.env, **{name: str(value) for name, value in env.items()}}
        process = _FORKS.Process(
            target=_main, args=(program, [*map(str, arguments)], self.path, environment, log)
        )
        process.start()
        return Running(process, log, report or self.scratch / "no report")


def _main(program, arguments, folder, environment, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    if program == "python":
        sys.path.insert(0, "")
        exec(arguments[0], {"__name__": "__main__"})
        sys.exit(0)
    if program == "ablate":
        from pytest_ablate.cli import main

        sys.exit(main(arguments))
    if (workers := re.search(r"(?:^| )-n ?(\d)", " ".join(arguments))) and "NEW_WORKERS" not in environment:
        prepare_workers(int(workers[1]))
    elif environment.get("FORKED_BASELINE"):
        prepare_baseline()
    plugins = ["-p", "ablate", "-p", "xdist"] if environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] else []
    sys.exit(int(pytest.main([*plugins, *arguments])))
