"""The state of the project's code: its commit, and the hashes of the files that trials depend on."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_NOT_SOURCE = {"node_modules", "__pycache__", "site-packages", "build", "dist"}
_SAMPLE = 4 * 2**20
"""Of a file over twice this size, such as a model's weights, only the size and both ends are hashed."""
READ_AT = "pytest_ablate.read_at"
"""The audit event of reading a file at a git ref. Such a source is named `git:REF:PATH`."""


class Project:
    def __init__(self, start: Path) -> None:
        top = _git(start, "rev-parse", "--show-toplevel")
        tracked = top is not None and _git(start, "check-ignore", ".") is None
        self.root = Path(top.strip()).resolve() if top and tracked else start.resolve()
        self._in_git = tracked

    def commit(self) -> tuple[str | None, bool]:
        """HEAD, and whether tracked files differ from it."""
        status = _git(self.root, "status", "--porcelain=v2", "--branch", "-uno") if self._in_git else None
        lines = (status or "").splitlines()
        head = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "(initial)")
        return None if head == "(initial)" else head, any(not line.startswith("#") for line in lines)

    def sources(self) -> dict[str, str]:
        """The hash of every Python file, by its path from the root."""
        return {name: self.hash(name) for name in self.files(self.root, ".py") if name.isprintable()}

    def files(self, folder: Path, ending: str = "") -> list[str]:
        """The files under a folder of the project, by their path from it, but for those that git ignores."""
        listed = (
            _git(folder, "ls-files", "-zco", "--exclude-standard", f"*{ending}") if self._in_git else None
        )
        return sorted(
            _walk(folder, ending) if listed is None else filter(_is_source, listed.split("\0")[:-1])
        )

    def hash(self, name: str) -> str:
        if name.startswith("git:"):
            blob = _git(self.root, "rev-parse", "--verify", "--end-of-options", name.removeprefix("git:"))
            return (blob or "missing")[:16]
        try:
            with (self.root / name).open("rb") as file:
                content = file.read(_SAMPLE)
                size = os.fstat(file.fileno()).st_size
                file.seek(max(size - _SAMPLE, len(content)))
                content += file.read(_SAMPLE) + (str(size).encode() if size > 2 * _SAMPLE else b"")
        except OSError:
            return "missing"
        return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


class _Use(NamedTuple):
    path: str
    writing: bool = False
    ref: str | None = None


class Reads:
    """Watches the process for files that it reads and never writes: prompts, configuration, data.

    No list of file endings could tell those from the logs and reports that a run leaves in the project.
    """

    def __init__(self) -> None:
        self._early: list[_Use] = []
        self._note: Callable[[_Use], None] | None = self._early.append
        self._seen: set[_Use] = set()
        self._inside = threading.local()
        sys.addaudithook(self._on_event)

    def report(self, project: Project, skip: list[Path], to: Callable[[str, str | None], None]) -> None:
        """Call `to(name, hash)` for each project file read, so far and later; with None once written."""
        root = f"{project.root}{os.sep}"
        skipped = tuple(str(path.resolve()) for path in skip) + tuple(
            f"{prefix}{os.sep}" for prefix in {sys.prefix, sys.base_prefix} if not root.startswith(prefix)
        )

        def note(use: _Use) -> None:
            path, writing, ref = use
            name = path.removeprefix(root).replace(os.sep, "/")
            inside = path.startswith(root) and not path.startswith(skipped) and name.isprintable()
            if inside and ref:
                source = f"git:{ref}:{name}"
                to(source, project.hash(source))
            elif inside and _is_source(name) and (writing or Path(path).is_file()):
                to(name, None if writing else project.hash(name))

        self._note = note
        for use in self._early:
            self._tell(use)

    def stop(self) -> None:
        """An audit hook cannot be removed, only silenced."""
        self._note = None

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", READ_AT) or not self._note or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 (`resolve` would go to the disk)
        writing = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        use = _Use(path, writing, arguments[1] if event == READ_AT else None)
        if use in self._seen or getattr(self._inside, "hook", False):
            return
        self._seen.add(use)
        if path.endswith(f".{sys.implementation.cache_tag}.pyc") and "__pycache__" in path and not writing:
            use = _Use(importlib.util.source_from_cache(path))
        self._tell(use)

    def _tell(self, use: _Use) -> None:
        self._inside.hook = True
        try:
            if self._note:
                self._note(use)
        finally:
            self._inside.hook = False


def _is_source(name: str) -> bool:
    """Hidden files are not: a resumed run must accept a mended key in `.env`."""
    return not any(part.startswith(".") or part in _NOT_SOURCE for part in name.split("/"))


def _walk(root: Path, ending: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [] if is_environment else filter(_is_source, folders)
        place = Path(folder).relative_to(root)
        yield from ((place / name).as_posix() for name in files if name.endswith(ending))


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments], cwd=folder, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)
