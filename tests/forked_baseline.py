"""A baseline's process, started by a fork in place of a new Python, which would import everything again.

It has the ref's folder, variables and tripwire, but not its virtual environment. So it is only for tests of
which files it gets, and of what becomes of its trials. Those of its environment start a real one.
"""

import os
import site
import subprocess
import sys
import time
import traceback
from multiprocessing import reduction
from multiprocessing.connection import Pipe
from pathlib import Path
from types import SimpleNamespace

from pytest_ablate.plugin import baseline_process, baseline_side


def prepare_baseline():
    """Fork it now, while this process is as clean as a new one. It waits until the plugin asks for it."""
    waiting = [Baseline()]

    def start(command, **options):
        return waiting.pop().start(command, **options) if waiting else subprocess.Popen(command, **options)

    baseline_process.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})


class Baseline:
    """As much of a `subprocess.Popen` as the plugin uses."""

    def __init__(self):
        self._orders, orders = Pipe()
        self._has_ended = False
        self.pid = os.fork()
        if not self.pid:
            self._orders.close()
            serve(orders)
        orders.close()

    def start(self, command, *, cwd, env, stdout, pass_fds, **_):
        self._orders.send((Path(command[0]).parent.parent, cwd, env))
        for descriptor in (stdout.fileno(), *pass_fds):
            reduction.send_handle(self._orders, descriptor, self.pid)
        return self

    def send_signal(self, number):
        if not self._has_ended:
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        started = time.monotonic()
        while not self._has_ended:
            if timeout and time.monotonic() - started > timeout:
                raise subprocess.TimeoutExpired("the baseline", timeout)
            time.sleep(0.002)
            self._has_ended = bool(os.waitpid(self.pid, os.WNOHANG)[0])


def serve(orders):
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)
        venv, folder, environment = orders.recv()
        log, pipe = reduction.recv_handle(orders), reduction.recv_handle(orders)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        [tripwire] = venv.glob("lib/*/site-packages/*tripwire.pth")
        sys.path.append(str(tripwire.parent))
        site.addpackage(tripwire.parent, tripwire.name, set())
        sys.path.pop()
        baseline_side.main(pipe)
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(0)
