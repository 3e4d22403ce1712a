"""The project's checkout: its root, its commit, and the hashes of its files."""

from __future__ import annotations

import functools
import hashlib
import os
import subprocess
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_ablate.files import text_sha256

_INSTALLED = {"site-packages", "dist-packages"}
_NOT_SOURCE = {"node_modules", "__pycache__", "build", "dist", *_INSTALLED}
_TOOL_FOLDERS = {".git", ".cache", ".ablate", ".pytest_cache", ".hypothesis", ".venv", ".tox", ".nox"}
REF_FOLDER = "pytest-ablate-ref-"
"""How the name of each temporary folder starts in which a git ref is checked out."""
_SENT_BY_XDIST = {"_pytest", "pytest", "py.py"}
"""What it copies into a remote worker's folder."""
_LIBRARIES = (f"{Path(__file__).parent}{os.sep}", f"{sysconfig.get_path('stdlib')}{os.sep}", "<")
_BLOCK = 4 * 2**20
_MOST_BLOCKS = 256
"""Of a file over 1 GiB, such as a model's weights, the size and this many evenly spread blocks are hashed."""
READ_AT = "pytest_ablate.read_at"
"""The audit event of reading a file at a git ref. Such a source is named `git:REF:PATH`."""
READ_CASES = "pytest_ablate.read_cases"
"""The audit event of reading a file of cases, or a split's manifest."""


class Site(NamedTuple):
    """A line of the user's code that is on the call stack."""

    file: str
    line: int
    is_module: bool
    """Whether it is the top level of a module that is being imported."""


@functools.lru_cache(maxsize=4096)
def is_library(path: str) -> bool:
    """Whether a file is part of Python, of an installed package or of this plugin, and so not the user's."""
    return path.startswith(_LIBRARIES) or not _INSTALLED.isdisjoint(path.split(os.sep))  # noqa: PTH206


class Project:
    """The git work tree around a folder, or else that folder."""

    def __init__(self, start: Path) -> None:
        top = _git(start, "rev-parse", "--show-toplevel")
        self.in_git = top is not None and _git(start, "check-ignore", ".") is None
        self.root = Path(top.strip()).resolve() if top and self.in_git else start.resolve()

    def name(self, path: Path | str) -> str | None:
        """A file's path from the root. None if it lies outside, is installed, or belongs to a tool."""
        path, root = os.fspath(path), os.path.join(self.root, "")  # noqa: PTH118
        if not path.startswith(root):
            path = os.path.realpath(path)
        if not path.startswith(root) or is_library(path):
            return None
        parts = path.removeprefix(root).split(os.sep)  # noqa: PTH206
        name = "/".join(parts)
        is_input = _TOOL_FOLDERS.isdisjoint(parts) and {"node_modules", "__pycache__"}.isdisjoint(parts)
        return name if is_input and parts[0] not in _SENT_BY_XDIST and name.isprintable() else None

    def commit(self) -> tuple[str | None, bool]:
        """HEAD, and whether tracked files differ from it."""
        status = _git(self.root, "status", "--porcelain=v2", "--branch", "-uno") if self.in_git else None
        lines = (status or "").splitlines()
        head = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "(initial)")
        return None if head == "(initial)" else head, any(not line.startswith("#") for line in lines)

    def tracked(self) -> dict[str, str]:
        """git's hash of each tracked file as it is in the work tree. Only the modified ones are read."""
        listed = _git(self.root, "ls-files", "-z", "--stage") if self.in_git else None
        entries = [entry.split("\t", 1) for entry in _split(listed)]
        hashes = {name: details.split()[1][:16] for details, name in entries}
        modified = (
            {*_split(_git(self.root, "diff", "-z", "--name-only", "--no-renames"))} if hashes else set()
        )
        files = sorted(name for name in modified if (self.root / name).is_file() and name.isprintable())
        found = _git(self.root, "hash-object", "--stdin-paths", given="\n".join(files)) if files else None
        hashes |= dict.fromkeys(modified, "missing")
        hashes |= {name: digest[:16] for name, digest in zip(files, (found or "").split(), strict=False)}
        for name in modified:
            if (self.root / name / ".git").exists():  # a submodule
                inside = ascii(sorted(Project(self.root / name).tracked().items()))
                hashes[name] = hashlib.sha256(inside.encode()).hexdigest()[:16]
        return {name: digest for name, digest in hashes.items() if name.isprintable()}

    def files(self, folder: Path, ending: str = "") -> list[str]:
        """The files under a folder of the project, by their path from it, but for those that git ignores."""
        listed = _git(folder, "ls-files", "-zco", "--exclude-standard", f"*{ending}") if self.in_git else None
        return sorted(_walk(folder, ending) if listed is None else filter(_is_source, _split(listed)))

    def ignored(self, names: Collection[str]) -> set[str]:
        """Those of these paths that git ignores."""
        if not (names and self.in_git):
            return set()
        return {*_split(_git(self.root, "check-ignore", "-z", "--stdin", given="\0".join(names)))}

    def hash(self, name: str) -> str:
        """Of a file's bytes, whichever line endings git checked it out with."""
        if name.startswith("git:"):
            blob = _git(self.root, "rev-parse", "--verify", "--end-of-options", name.removeprefix("git:"))
            return (blob or "missing")[:16]
        try:
            with (self.root / name).open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                if size <= 16 * _BLOCK:
                    return text_sha256(self.root / name)[:16]
                digest = hashlib.sha256(str(size).encode())
                for start in [*range(0, size, max(_BLOCK, size // _MOST_BLOCKS)), size - _BLOCK]:
                    file.seek(start)
                    digest.update(file.read(_BLOCK))
        except OSError:
            return "missing"
        return digest.hexdigest()[:16]


def _is_source(name: str) -> bool:
    return not any(part.startswith(".") or part in _NOT_SOURCE for part in name.split("/"))


def _walk(root: Path, ending: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [] if is_environment else filter(_is_source, folders)
        place = Path(folder).relative_to(root)
        yield from ((place / name).as_posix() for name in files if name.endswith(ending))


def _split(output: str | None) -> list[str]:
    return (output or "").split("\0")[:-1]


def run_git(folder: Path, *arguments: str, given: str = "") -> subprocess.CompletedProcess[bytes]:
    """Run git in a folder, with `given` as its input. It raises `OSError` if git is not installed."""
    # Even without optional locks, `git diff` would rewrite the user's index.
    command = ["git", "--no-optional-locks", "-c", "diff.autoRefreshIndex=false", *arguments]
    return subprocess.run(command, cwd=folder, input=os.fsencode(given), capture_output=True)


def _git(folder: Path, *arguments: str, given: str = "") -> str | None:
    """What git prints, or None if it fails."""
    try:
        done = run_git(folder, *arguments, given=given)
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)
