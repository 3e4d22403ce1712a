"""Tells a model's server on this machine from one that the tests started, which is the application itself."""

from __future__ import annotations

import contextlib
import functools
import socket
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_ablate.calls.request import digest_of, is_loopback


@dataclass(frozen=True)
class Server:
    """What answers at an address."""

    identity: str = ""
    """On this machine, a hash of its process. After a restart, it may run another model or other code."""
    unshared: str | None = None
    """Why its replies are not shared."""
    is_up: bool = True


_ELSEWHERE = Server()
_OWN = Server(unshared="the tests started that server, so it may be the application itself")


class Servers:
    """The servers that this process has called. `controller` is the process id of the pytest session."""

    def __init__(self, controller: int) -> None:
        self._controller = controller
        self._known: dict[str, Server] = {}
        self._searching = threading.Lock()

    def at(self, host: str) -> Server:
        if host in self._known:
            return self._known[host]
        name, _, port = host.rpartition(":")
        with self._searching:  # or each trial in flight would go through all the machine's processes
            server = self._known.get(host) or (self._listening(int(port)) if is_local(name) else _ELSEWHERE)
            if server.is_up:
                self._known[host] = server
        return server

    def _listening(self, port: int) -> Server:
        import psutil

        try:
            processes = _listeners(port)
            starts = [(process.create_time(), process.pid) for process in processes or ()]
        except psutil.Error:
            return Server(unshared="this system does not tell whether the tests started that server")
        if processes is None:
            return Server("down", is_up=False)
        here = psutil.Process()
        session = next((p for p in here.parents() if p.pid == self._controller), here).create_time()
        return _OWN if any(start >= session for start, _ in starts) else Server(_identity(starts))


def runs_from(host: str, port: int, folder: Path) -> bool:
    """Whether the server at this address is a Python program that was started in this folder."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for process in (_listeners(port) or ()) if is_local(host) else ():
            if "python" in Path(process.exe()).name.lower() and Path(process.cwd()).is_relative_to(folder):
                return True
    return False


def _listeners(port: int) -> list[Any] | None:
    """The processes that listen on a port of this machine, as far as the system tells. None if none does."""
    import psutil

    sockets = psutil.net_connections("tcp")
    pids = {s.pid for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr and s.laddr.port == port}
    if not pids:
        return None
    if None in pids:  # Another user's socket has no process id. Docker's proxy names the port in its command.
        pids |= {p.pid for p in psutil.process_iter(["cmdline"]) if str(port) in (p.info["cmdline"] or ())}
    processes = []
    for pid in pids - {None}:
        with contextlib.suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
    return processes


def _identity(starts: list[tuple[Any, int]]) -> str:
    return digest_of(sorted((round(start), pid) for start, pid in starts))[:12]


@functools.lru_cache(maxsize=256)
def is_local(name: str) -> bool:
    """Whether a host's name or address is this machine's."""
    import psutil

    own = {each.address for addresses in psutil.net_if_addrs().values() for each in addresses}
    return is_loopback(name) or name in own or name == socket.gethostname().lower()
