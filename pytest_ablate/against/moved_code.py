"""The files of Python that a branch has deleted, and where in today's suite their code has gone."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from pytest_ablate.against.code_edits import defined_in, has_tasks
from pytest_ablate.against.paths import Paths
from pytest_ablate.study.declarations import declares_only_ungated


@dataclass(frozen=True)
class MovedCode:
    """Files of Python, by their names in the project."""

    moved: dict[str, str]
    """For a file at the ref, the file of today's suite that took its place."""
    lost: tuple[str, ...]
    """The files whose gated tasks are nowhere in today's suite."""


def moved_code(differing: Collection[str], suite: Collection[str], paths: Paths) -> MovedCode:
    """Of the files that differ from the ref's. Its tree must still hold its own.

    A file's place is taken by the one that has gained most of its functions and classes, and at least half.
    """
    code = sorted(name for name in differing if name.endswith(".py"))
    gained = {
        name: defined_in(paths.root / name) - defined_in(paths.tree / name) for name in code if name in suite
    }
    moved, lost = {}, []
    for name in (name for name in code if not (paths.root / name).exists()):
        old = paths.tree / name
        defined = defined_in(old)
        shares = {other: len(defined & names) for other, names in gained.items()}
        best = max(shares, key=shares.__getitem__, default=None)
        if best and 2 * shares[best] >= len(defined) > 0:
            moved[name] = best
        elif has_tasks(old) and not declares_only_ungated(old):
            lost.append(name)
    return MovedCode(moved, tuple(lost))
