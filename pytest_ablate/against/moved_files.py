"""The files that a branch has deleted, and which of them have only moved into today's suite."""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate.against.paths import Paths
from pytest_ablate.files import sha256


@dataclass(frozen=True)
class MovedFiles:
    """Files by their names in the project."""

    former_names: dict[str, str]
    """For a file of today's suite, its name at the ref."""
    deleted: tuple[str, ...]
    """The other files that the branch lacks."""


def follow_moves(differing: Collection[str], suite: Collection[str], paths: Paths) -> MovedFiles:
    """Find the moved files, and copy each to its new place in the ref's tree, where it then looks edited.

    A deleted file has become the new one whose path ends most like its own, or else one with its content.
    Today's suite overwrites the copies later.
    """
    gone = {n for n in differing if (paths.tree / n).is_file() and not (paths.root / n).exists()}
    new = {n for n in suite if (paths.root / n).is_file() and _is_free(paths.tree / n)}
    deepest = max((len(Path(name).parts) for name in gone), default=0)
    keys: list[Callable[[Path], Hashable]] = [functools.partial(_end, n) for n in range(deepest, 0, -1)]
    former: dict[str, str] = {}
    for key in [*keys, sha256]:
        if not (gone and new):
            break
        by_key = {key(paths.tree / name): name for name in sorted(gone)}
        for name in sorted(new):
            if old := by_key.pop(key(paths.root / name), None):
                former[name] = old
        gone, new = gone - {*former.values()}, new - {*former}
    for name, old in former.items():
        (paths.tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(paths.tree / old, paths.tree / name)
    return MovedFiles(former, tuple(sorted(gone)))


def _end(parts: int, path: Path) -> tuple[str, ...]:
    return path.parts[-parts:]


def _is_free(path: Path) -> bool:
    """Whether a file can be written there without replacing anything, or following a link."""
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    return nearest != path and nearest.is_dir() and nearest.resolve() == nearest
