"""Tells a model's server on this machine from one that the tests started, which is the application itself."""

from __future__ import annotations

import contextlib
import ipaddress
from dataclasses import dataclass
from typing import Any

from pytest_ablate.calls.request import digest_of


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

    def at(self, host: str) -> Server:
        if host in self._known:
            return self._known[host]
        name, _, port = host.rpartition(":")
        server = self._listening(int(port)) if _is_local(name) else _ELSEWHERE
        if server.is_up:
            self._known[host] = server
        return server

    def _listening(self, port: int) -> Server:
        import psutil

        try:
            sockets = psutil.net_connections("tcp")
        except psutil.AccessDenied:
            return Server(unshared="this system does not tell whether the tests started that server")
        pids = {s.pid for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr and s.laddr.port == port}
        if not pids:
            return Server("down", is_up=False)
        here = psutil.Process()
        session = next((p for p in here.parents() if p.pid == self._controller), here).create_time()
        starts = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                # Another user's socket has no process id. Docker's proxy names the port in its command.
                if process.pid in pids or (None in pids and str(port) in process.cmdline()):
                    starts.append((process.create_time(), process.pid))
        return _OWN if any(start >= session for start, _ in starts) else Server(_identity(starts))


def _identity(starts: list[tuple[Any, int]]) -> str:
    return digest_of(sorted((round(start), pid) for start, pid in starts))[:12]


def _is_local(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
