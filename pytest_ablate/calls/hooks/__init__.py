"""Where the plugin meets HTTP libraries. Each is patched once the application imports it, and no sooner."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from pytest_ablate.calls.hooks.active import watchers
from pytest_ablate.calls.watcher import Watcher

_ADAPTERS = {
    "httpx": "for_httpx",
    "httpx2": "for_httpx",
    "urllib3": "for_urllib3",
    "aiohttp": "for_aiohttp",
    "concurrent.futures.thread": "for_threads",
}


def install(watcher: Watcher) -> Callable[[], None]:
    """Show this watcher the requests of the process, until the function that is returned is called."""
    _register()
    watchers.append(watcher)

    def uninstall() -> None:
        watchers.remove(watcher)
        watcher.close()

    return uninstall


@functools.cache
def _register() -> None:
    for library, adapter in _ADAPTERS.items():
        wrapt.register_post_import_hook(functools.partial(_patch, adapter), library)
    if hasattr(os, "register_at_fork"):  # a child has neither the session's threads nor its own line
        os.register_at_fork(after_in_child=watchers.clear)


def _patch(adapter: str, library: ModuleType) -> Any:
    importlib.import_module(f"{__name__}.{adapter}").patch(library)
