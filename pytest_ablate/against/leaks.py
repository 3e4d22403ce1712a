"""What the two sides read while their trials run, checked for anything that joins them or sets them apart."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_ablate.against.checkout import Checkout
from pytest_ablate.against.suite import neither_suite_nor_system, not_carried
from pytest_ablate.project import Project
from pytest_ablate.session.reads import Read, stamp_of
from pytest_ablate.study.footprint import SYSTEM, Footprint
from pytest_ablate.text import some

_NO_STATE = re.compile(
    r"^/(dev|proc|sys|etc|usr|run)/|\.(lock|pyc?)$|/(huggingface|torch|data-gym-cache|matplotlib|fontconfig|uv|pip)/"
)
"""The system's own files, and caches that hold the same whoever fills them, as a model hub's does."""


@dataclass
class Outside:
    """The files outside its own tree that one side has used."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)

    def add(self, reads: Iterable[Read], own: Sequence[Path], stamps: dict[str, tuple[int, ...]]) -> None:
        """`stamps` has each database as it was when it was first opened."""
        folders = tuple(f"{path}{os.sep}" for path in own)
        for kind, name, _, _ in reads:
            is_state = not f"{name}{os.sep}".startswith(folders) and not _NO_STATE.search(name)
            if is_state and kind in ("file", "shared", "written"):
                (self.written if kind == "written" else self.read).add(name)
        self.written.update(
            name for name, stamp in list(stamps.items()) if name in self.read and stamp_of(name) != stamp
        )

    def update(self, other: Outside) -> None:
        self.read |= other.read
        self.written |= other.written


class Leaks:
    """The faults of one study that show only as its trials run."""

    def __init__(self, checkout: Checkout, project: Project, footprint: Footprint) -> None:
        self.branch, self.baseline = Outside(), Outside()
        self.servers: set[str] = set()
        """The servers that the baseline called, and that run from the working tree."""
        self._checkout, self._project, self._footprint = checkout, project, footprint
        self._unsettled: set[str] = set()
        self._not_carried: set[str] = set()
        self._hidden: set[str] = set()
        self._written: set[str] = set()

    def see(self, reads: Sequence[Read], found: Mapping[str, tuple[int, ...]]) -> None:
        """Take in more of what the branch's side has read. `found` has each file as it was at first."""
        checkout, paths, absent = self._checkout, self._checkout.paths, []
        began = stamp_of(str(paths.folder / "held"))
        for read in reads:
            name = self._project.name(read.name) if read.kind in ("file", "shared", "written") else None
            if name and read.kind == "written":
                self._written.add(name)
            elif name and read.sites and name not in self._written and not Path(read.name).is_dir():
                readers = self._footprint.readers(name, read.sites) if name in checkout.unsettled else []
                if readers == [SYSTEM] and name in checkout.copied:
                    self._hidden.add(name)
                elif readers not in ([], [SYSTEM]):
                    self._unsettled.add(name)
                was_there = () < found.get(read.name, ()) < began
                if (
                    was_there
                    and not (paths.tree / name).exists()
                    and paths.at_ref(paths.root / name).is_relative_to(paths.tree)
                ):
                    absent.append(name)
        self._not_carried |= self._project.ignored(absent)

    def faults(self) -> Iterator[str]:
        alarms = self._checkout.paths.alarms
        if alarms.exists():
            reached = dict.fromkeys(alarms.read_text(encoding="utf-8").splitlines())
            yield (
                f"the baseline reached for {some(reached)} in the working tree, which is the branch's. "
                "Find such paths from `__file__` or from the working folder, and not by an absolute path."
            )
        if self._unsettled:
            yield neither_suite_nor_system(self._unsettled)
        if self._hidden:
            yield (
                f"{some(sorted(self._hidden))} changed, and is both the suite's and read by the system, so "
                "the baseline has today's. Give the suite a file of its own; or, if that is meant, name it "
                "in depends=."
            )
        if self._not_carried:
            yield not_carried(self._not_carried)
        if joined := self._joined():
            yield (
                f"both sides use {some(sorted(joined))}, outside the project, so one may get the other's "
                "answers. Keep caches under the working folder. If it holds none, name it in the setting "
                "carry."
            )
        if self.servers:
            yield (
                f"the baseline called the server at {some(sorted(self.servers))}, which runs from the "
                "working tree and so is the branch's. Start it in a fixture, on a free port. If it is no "
                "part of the system, start it from another folder."
            )

    def _joined(self) -> set[str]:
        one, other = self.branch, self.baseline
        # A cache that an earlier session filled is only read.
        caches = {
            name for name in one.read & other.read if "cache" in "/".join(Path(name).parts[-3:]).lower()
        }
        return caches | (one.read & other.written) | (other.read & one.written)
