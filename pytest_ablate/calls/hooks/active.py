"""What the adapters share: the watcher of the running session, and how a method is replaced."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from pytest_ablate.calls.request import UNIX_SOCKET

if TYPE_CHECKING:
    from pytest_ablate.calls.call import Call
    from pytest_ablate.calls.watcher import Watcher

watchers: list[Watcher] = []
"""Those of the pytest sessions running in this process, innermost last."""
SENDING: ContextVar[bool] = ContextVar("ablate_sending", default=False)
"""Set while a hook sends a call, which may pass through another library that is hooked too."""
_patched: set[tuple[type, str]] = set()


def start_call(
    method: str,
    url: str,
    headers: Iterable[tuple[str, str]],
    content: bytes | None,
    timeout: float | None,
    *,
    on_socket: bool = False,
) -> Call | None:
    """None for a request that is to pass untouched. `on_socket` says that it goes to a Unix socket."""
    if not watchers or SENDING.get():
        return None
    headers = [*headers, UNIX_SOCKET] if on_socket else headers
    return watchers[-1].start(method.upper(), url, headers, content, timeout)


def replace(owner: type, name: str, around: Callable[[Any], Callable[..., Any]]) -> None:
    """Replace a method with `around(method)`, once: httpx2 can also stand under the name httpx."""
    if (owner, name) not in _patched:
        _patched.add((owner, name))
        method = getattr(owner, name)
        setattr(owner, name, functools.wraps(method)(around(method)))
