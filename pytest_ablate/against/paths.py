"""Where the ref's files and environment are, and how a path of the working tree maps to them."""

from __future__ import annotations

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate.against.history import is_git_setting


@dataclass(frozen=True)
class Paths:
    """The working tree, and a folder outside it for one commit.

    A folder inside would find the branch's repository, `.env` and settings by looking upwards.
    """

    root: Path
    folder: Path
    shared: tuple[Path, ...]
    """What both sides use, though it may lie in the working tree: the user's environment, and the cache."""

    @property
    def tree(self) -> Path:
        return self.folder / "tree" / self.root.name

    @property
    def venv(self) -> Path:
        return self.folder / "venv"

    @property
    def python(self) -> Path:
        return self.venv / "bin" / "python"

    @functools.cached_property
    def site(self) -> Path:
        places = dict.fromkeys(("base", "platbase"), str(self.venv))
        return Path(sysconfig.get_path("purelib", "venv", places))

    @property
    def alarms(self) -> Path:
        """The file in which the ref's processes name each path of the working tree that they reached for."""
        return self.folder / "alarms"

    def at_ref(self, path: Path) -> Path:
        return Path(self.moved(str(path.resolve())))

    def moved(self, text: str) -> str:
        """The text, with each path into the working tree pointing into the ref's instead."""
        return self._into_root.sub(lambda _: str(self.tree), text)

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """The environment variables of the ref's processes."""
        kept = (name for name in given if not is_git_setting(name) and not name.startswith("PYTEST_XDIST"))
        moved = {name: self.moved(given[name]) for name in kept}
        # A command that only the branch has must not be found.
        scripts = sysconfig.get_path("scripts")
        others = [each for each in moved.get("PATH", "").split(os.pathsep) if each != scripts]
        return moved | {
            "PATH": os.pathsep.join([str(self.python.parent), *others]),
            "VIRTUAL_ENV": str(self.venv),
            "UV_PROJECT_ENVIRONMENT": str(
                self.folder / "unused"
            ),  # or `uv run` would write through the links
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    @functools.cached_property
    def _into_root(self) -> re.Pattern[str]:
        inside = [path.relative_to(self.root) for path in self.shared if self.root in path.parents]
        end = r"(?![\w.-])"
        not_shared = "".join(f"(?!{re.escape(f'/{path}')}{end})" for path in inside)
        return re.compile(rf"(?<![\w.-]){re.escape(str(self.root))}{end}{not_shared}")


def interpreter_folders() -> list[Path]:
    """Those of the running Python and of this plugin."""
    folders = (sys.prefix, sys.base_prefix, Path(__file__).parents[1])
    return [Path(folder).resolve() for folder in folders]
