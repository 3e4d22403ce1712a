"""Stops any Python process of the ref's environment that reaches into the working tree, and logs it.

This file is copied into that environment and loaded by a `.pth` file, so it imports nothing of the plugin.
The environment does the isolating. This only catches paths that are spelt out, and what native code opens
goes unseen. The log matters, because an application can swallow the exception.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from typing import Any

_PATH_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.chdir", "os.mkdir", "os.remove", "os.rmdir", "os.rename"}
    | {"sqlite3.connect", "ctypes.dlopen"}
)
_COMMAND_EVENTS = frozenset({"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"})


def watch(root: str, shared: list[str], log: str) -> None:
    """`shared` are the paths within `root` that both sides may use."""
    allowed, cleared = tuple(f"{path}{os.sep}" for path in shared), set()
    in_command = re.compile(rf"(?<![\w.-]){re.escape(root)}(?![\w.-])[^\s'\";]*")
    real_folder = functools.cache(os.path.realpath)  # a start opens a thousand files, in few folders

    def check(given: Any) -> None:
        if not isinstance(given, str | bytes | os.PathLike) or (path := os.path.abspath(given)) in cleared:  # noqa: PTH100
            return
        folder, name = os.path.split(os.fsdecode(path))
        real = os.path.join(real_folder(folder), name)  # noqa: PTH118
        real = (os.path.realpath(real) if os.path.islink(real) else real) + os.sep  # noqa: PTH114
        if real.startswith(root + os.sep) and not real.startswith(allowed):
            with open(log, "a", encoding="utf-8", errors="replace") as file:  # noqa: PTH123
                print(os.path.relpath(real, root), file=file)
            raise PermissionError(f"the baseline may not use {real[:-1]}, which is the branch's")
        cleared.add(path)

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _PATH_EVENTS:
            for given in arguments[: 2 if event == "os.rename" else 1]:
                check(given)
        elif event in _COMMAND_EVENTS:
            for given in in_command.findall(
                repr(arguments[:3] if event == "subprocess.Popen" else arguments[:2])
            ):
                check(given)

    sys.dont_write_bytecode = True  # it would go through the links, into the user's environment
    sys.addaudithook(on_event)
