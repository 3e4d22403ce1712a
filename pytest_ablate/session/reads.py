"""Watches the process for the files and environment variables that it reads, and for whom."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple

from pytest_ablate.project import READ_AT, READ_CASES, Site, is_library
from pytest_ablate.store.redact import is_env_file, redact
from pytest_ablate.study.reach import remembers

# Who is running: the user's frames on the call stack, at the moment that a file or a variable is read.

_FRAMEWORK = ("_pytest", "pluggy", "xdist", "execnet")
_CALLERS = ("pytest_ablate.runner", "pytest_ablate.calls.hooks.for_threads")
"""The modules that call a task or a strategy."""


@dataclass(frozen=True)
class Stack:
    """The user's part of a call stack."""

    sites: tuple[Site, ...]
    """The user's frames, innermost first, as far as the top level of a module that is being imported."""
    at_import: bool
    by_library_import: bool
    """Whether it is a library that is being imported, and no code of the user's runs within that."""
    for_strategy: bool
    """Whether the runner made the outermost call, as it does for a task or a strategy's factory."""


def stack_at(frame: FrameType | None) -> Stack:
    """From this frame outwards, up to pytest or this plugin."""
    sites: list[Site] = []
    at_import = by_library_import = False
    while frame and not is_framework(frame):
        code = frame.f_code
        is_module = code.co_name == "<module>" and not code.co_filename.startswith("<")
        at_import |= is_module
        if is_library(code.co_filename):
            by_library_import |= is_module and not sites
        else:
            sites.append(Site(code.co_filename, frame.f_lineno or 0, is_module))
            if is_module:
                break
        frame = frame.f_back
    for_strategy = frame is None or module_of(frame).startswith(_CALLERS)
    return Stack(tuple(sites), at_import, by_library_import, for_strategy)


def is_framework(frame: FrameType) -> bool:
    """The kit does not count: it works for the user's code."""
    package, _, rest = module_of(frame).partition(".")
    return package in _FRAMEWORK or (package == "pytest_ablate" and not rest.startswith("kit"))


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


# Watches which environment variables the project reads, and which values it saw.
# Python has no audit event for that, so `os.environ` gets a subclass for the length of the session.

ALL = "*"
"""In place of a name: the project went through all the variables, so a new one might matter."""
_PLUMBING = ("os", "collections.abc", "subprocess", "asyncio.base_subprocess", "asyncio.unix_events")
_HOUSEKEEPING = ("urllib.request", "dotenv.main", "unittest.mock", "platform", "ctypes.util", "uuid")
"""These go through all the variables, or start a program, for reasons that change no trial."""
_VOLATILE = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|CI|GITLAB|BUILDKITE|CIRCLE|JENKINS|BUILD|SSH|XDG|VSCODE|COV_CORE|COVERAGE)_.*"
    r"|(TERM|TMUX|ITERM|DBUS|SYSTEMD).*|_|PWD|OLDPWD|SHLVL|HOSTNAME|COLUMNS|LINES|TMPDIR|DISPLAY|WINDOWID"
    r"|INVOCATION_ID|JOURNAL_STREAM|ImageVersion|PYTEST_.*"
)
"""What differs from one shell or CI job to the next. It counts only if the project asks for it by name."""


def is_volatile(name: str) -> bool:
    return bool(_VOLATILE.fullmatch(name))


class VariableReads:
    """The environment variables that the project has read, and the values that it saw."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        """`tell(name)` is called once for each variable that the project reads."""
        self._tell = tell
        self._told: set[str] = set()
        self._seen: set[tuple[str, str | None]] = set()
        self._at_import: set[str] = set()
        self._sites: dict[str, tuple[Site, ...]] = {}
        """Where each variable was first read."""
        self._copies: dict[frozenset[tuple[str, str]], bool] = {}
        """Each whole environment that was gone through or inherited, and whether that was at an import."""
        self._plain: Any = type(os.environ)
        watcher, plain = self, self._plain

        class Watched(plain):  # type: ignore[misc, valid-type]
            def __getitem__(self, name: str) -> Any:
                value = None
                try:
                    value = super().__getitem__(name)
                finally:
                    if (name, value) not in watcher._seen:
                        watcher._read_one(name, value, sys._getframe(1))
                return value

            def __iter__(self) -> Any:
                watcher.read_all(sys._getframe(1), inherited=False)
                return super().__iter__()

        os.environ.__class__ = Watched

    def stop(self) -> None:
        os.environ.__class__ = self._plain

    def read_all(self, frame: FrameType, *, inherited: bool) -> None:
        """The project went through the environment, or started a process that `inherited` it."""
        found = _reader(frame)
        if found is None or found[1].by_library_import:
            return
        copy = frozenset(os.environ.items())
        if copy not in self._copies:
            self._copies[copy] = found[1].at_import and not inherited
            for name in [ALL, *(name for name, _ in copy if not is_volatile(name))]:
                self._tell_once(name)

    def unapplied(self, variables: Mapping[str, str | None]) -> Iterator[str]:
        """Those of a strategy's variables that the project read, and never with the strategy's value."""
        copies = [(dict(copy), at_import) for copy, at_import in list(self._copies.items())]
        applied = {
            name
            for name, value in variables.items()
            if (name, value) in self._seen or any(copy.get(name) == value for copy, _ in copies)
        }
        read = {name for name, _ in list(self._seen)}
        for name in sorted(variables.keys() - applied):
            at_import = name in self._at_import or any(at_import for _, at_import in copies)
            # A variable can go unread because another of the strategy's turns its feature off.
            if at_import or (name in read and not applied):
                yield name

    def inherited(
        self, variables: Mapping[str, str | None], others: Mapping[str, str | None], *, same_code: bool
    ) -> list[str]:
        """Those of a strategy's variables whose value another strategy got too, because it was read once.

        Args:
            variables: The strategy's.
            others: What the other strategy sets. Where it sets nothing, it has the session's own value.
            same_code: Whether the two are one object, which must then have read the variable for both.
        """
        differing = [name for name, value in variables.items() if name not in others or others[name] != value]
        seen = {*self._seen, *((n, dict(copy).get(n)) for copy in list(self._copies) for n in differing)}
        if any(name in differing and value != variables[name] for name, value in seen):
            return []
        if any(name not in variables and (name, value) in seen for name, value in others.items()):
            return []  # one of the other's own may have turned the feature off
        return [
            name
            for name in sorted(self._sites.keys() & differing)
            if same_code
            or name in self._at_import
            or any(remembers(Path(site.file), site.line) for site in self._sites[name])
        ]

    def _read_one(self, name: object, value: str | None, frame: FrameType) -> None:
        if not isinstance(name, str) or name.startswith("PYTEST_") or (found := _reader(frame)) is None:
            return
        caller, stack = found
        by_name = name in caller.f_code.co_consts
        if stack.by_library_import and not by_name:
            return
        is_own = by_name and bool(stack.sites) and stack.sites[0].file == caller.f_code.co_filename
        if is_volatile(name) and not is_own:
            return
        self._seen.add((name, value))
        self._sites.setdefault(name, stack.sites)
        if stack.at_import:
            self._at_import.add(name)
        self._tell_once(name)

    def _tell_once(self, name: str) -> None:
        if name not in self._told:
            self._told.add(name)
            self._tell(name)


def _reader(frame: FrameType | None) -> tuple[FrameType, Stack] | None:
    """The code that reads, and its stack. None unless it works for the project."""
    while frame and module_of(frame) in _PLUMBING:
        frame = frame.f_back
    if frame is None or is_framework(frame) or module_of(frame) in _HOUSEKEEPING:
        return None
    stack = stack_at(frame)
    return (frame, stack) if stack.sites or stack.for_strategy else None


# Watches the process for what it reads: prompts, labels, configuration, environment variables.
# No list of file endings could tell a run's inputs from the logs and reports that it leaves in the project.

_LISTINGS = ("os.listdir", "os.scandir")
_PROCESSES = ("subprocess.Popen", "os.system", "os.fork")
_EVENTS = frozenset({"open", "os.rename", READ_AT, READ_CASES, "sqlite3.connect", *_LISTINGS, *_PROCESSES})
_SEARCHERS = ("importlib", "_frozen_importlib", "pkg_resources", "shutil")
"""They list folders to find a package, or to copy or remove a tree."""
_LONGEST_PATH = 1024


class Read(NamedTuple):
    """One use of a file, a folder or a variable."""

    kind: Literal["file", "shared", "written", "edited", "folder", "ref", "variable"]
    """A "shared" file is handed to a database or a program, which may read it or write it.
    An "edited" one was used after it had changed during the session."""
    name: str
    """A file's absolute path, or a variable's name."""
    sites: tuple[Site, ...] = ()
    ref: str | None = None


def stamp_of(path: str) -> tuple[int, ...]:
    """What changes when a file is written. SQLite may write to a log beside it first."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    log = Path(f"{path}-wal")
    return status.st_mtime_ns, status.st_size, log.stat().st_size if log.is_file() else 0


class Reads:
    """Watches what the process reads, from before any conftest.py is imported.

    It keeps what it sees until someone listens.
    """

    def __init__(self) -> None:
        self.environment = dict(os.environ)
        """The variables as the session found them."""
        self.stamps: dict[str, tuple[int, ...]] = {}
        """Each shared file as it was before it was first handed over."""
        self.found: dict[str, tuple[int, ...]] = {}
        """Each file as it was when it was first read."""
        self.cases: list[Path] = []
        """The files that the plugin has read cases from."""
        self.log: list[Read] = []
        """Each distinct read so far."""
        self._listener: Callable[[Read], None] | None = lambda read: None
        self._started = time.time_ns()
        self._seen: set[Read] = set()
        self._inside = threading.local()
        self.variables = VariableReads(lambda name: self._tell(Read("variable", name)))
        sys.addaudithook(self._on_event)

    def report_to(self, listener: Callable[[Read], None]) -> None:
        """Tell the listener of each distinct read, so far and from now on."""
        early, self.log = self.log, []
        self._listener, self._seen = listener, set()
        for read in early:
            self._tell(read)

    def stop(self) -> None:
        """An audit hook cannot be removed, only silenced."""
        self._listener = None
        self.variables.stop()

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not self._listener or getattr(self._inside, "hook", False):
            return
        if event == "open":
            self._file("written" if arguments[2] & (os.O_WRONLY | os.O_RDWR) else "file", arguments[0])
        elif event == "os.rename":
            self._file("written", arguments[1])
        elif event in _LISTINGS:
            self._folder(arguments[0], sys._getframe(1))
        elif event == READ_AT:
            self._tell(Read("ref", os.path.abspath(arguments[0]), ref=arguments[1]))  # noqa: PTH100
        elif event == READ_CASES:
            self.cases.append(Path(os.path.normpath(arguments[0].absolute())))
        elif event == "sqlite3.connect":
            self._file("shared", arguments[0])
        elif event == "subprocess.Popen":
            if arguments[3] is None:
                self.variables.read_all(sys._getframe(1), inherited=True)
            for word in arguments[1] if isinstance(arguments[1], list | tuple) else ():
                if isinstance(word, str | os.PathLike) and len(os.fspath(word)) < _LONGEST_PATH:
                    self._argument(os.path.join(arguments[2] or "", word))  # noqa: PTH118
        else:
            self.variables.read_all(sys._getframe(1), inherited=True)

    def _folder(self, folder: Any, frame: FrameType) -> None:
        if isinstance(folder, str | os.PathLike) and not module_of(frame).startswith(_SEARCHERS):
            stack = stack_at(frame)
            if stack.sites and not stack.by_library_import:
                self._tell(Read("folder", os.path.abspath(folder)))  # noqa: PTH100

    def _argument(self, word: str) -> None:
        """A file that is named to a program is taken to be read by it."""
        if os.path.isfile(word):  # noqa: PTH113 (`Path.is_file` raises on some words that are no path)
            self._file("shared", word)

    def _file(self, kind: Literal["file", "shared", "written"], file: Any) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100 (`resolve` would go to the disk)
        if is_library(path):
            return
        if kind == "written":
            self._tell(Read(kind, path))
            return
        if kind == "shared":
            self.stamps.setdefault(path, stamp_of(path))
        if path.endswith(f".{sys.implementation.cache_tag}.pyc") and "__pycache__" in path:
            path = importlib.util.source_from_cache(path)
        frame = sys._getframe(1)
        while frame.f_globals is globals() and frame.f_back:
            frame = frame.f_back
        sites = stack_at(frame).sites
        # A module that has been imported is read again only to show a traceback.
        is_only_shown = kind == "file" and path.endswith(".py") and path in self.found
        self._tell(Read(kind, path, sites))
        if sites and not is_only_shown and self._has_changed(path):
            self._tell(Read("edited", path))

    def _has_changed(self, path: str) -> bool:
        try:
            return self._started < os.stat(path).st_mtime_ns <= time.time_ns()  # noqa: PTH116
        except (OSError, ValueError):
            return False

    def _tell(self, read: Read) -> None:
        if not self._listener or read in self._seen:
            return
        self._seen.add(read)
        self.log.append(read)
        if read.kind in ("file", "shared") and read.sites and read.name not in self.found:
            self.found[read.name] = stamp_of(read.name)
        self._inside.hook = True
        try:
            if read.kind == "file" and is_env_file(Path(read.name).name):
                redact.note_file(Path(read.name))
            self._listener(read)
        finally:
            self._inside.hook = False
