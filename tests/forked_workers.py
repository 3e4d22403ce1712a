"""xdist's own workers, started by a fork in place of a new Python, which would import everything again."""

import os
import signal
import sys
import time
from multiprocessing.connection import Pipe

import execnet.gateway_base
import execnet.gateway_io

from tests.forked_baseline import prepare_baseline


def prepare_workers(count):
    """Fork them now, while this process is as clean as a new one. Each waits until xdist asks for it."""
    waiting = []
    for _ in range(count):
        waiting.append(Worker(waiting))
    start_anew = execnet.gateway_io.create_io

    def create_io(spec, execmodel):
        if waiting and spec.popen and not spec.python:
            return waiting.pop().connect(execmodel)
        return start_anew(spec, execmodel)

    execnet.gateway_io.create_io = create_io


class Worker(execnet.gateway_base.Popen2IO):
    """A forked process with pipes to its standard input and output, as execnet's own has."""

    def __init__(self, others):
        self._orders, orders = Pipe()
        (stdin, self._stdin), (self._stdout, stdout) = os.pipe(), os.pipe()
        self._pid = os.fork()
        if not self._pid:
            for worker in (self, *others):
                worker._orders.close()
                os.close(worker._stdin)
                os.close(worker._stdout)
            serve(orders, stdin, stdout)
        orders.close()
        os.close(stdin)
        os.close(stdout)

    def connect(self, execmodel):
        self._orders.send((dict(os.environ), os.getcwd()))  # noqa: PTH109
        super().__init__(os.fdopen(self._stdin, "wb"), os.fdopen(self._stdout, "rb"), execmodel)
        return self

    def wait(self):
        while self._pid:
            try:
                if os.waitpid(self._pid, os.WNOHANG)[0]:
                    self._pid = None
            except ChildProcessError:
                self._pid = None
            time.sleep(0.002)

    def kill(self):
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)


def serve(orders, stdin, stdout):
    try:
        environment, folder = orders.recv()
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        os.dup2(stdin, 0)
        os.dup2(stdout, 1)
        os.close(stdin)
        os.close(stdout)
        sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
        if environment.get("FORKED_BASELINE"):
            prepare_baseline()
        exec(eval(sys.stdin.readline()), {"__name__": "__main__"})  # what execnet has a new Python run
    finally:
        os._exit(0)
