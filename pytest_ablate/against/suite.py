"""Which of today's files the baseline gets, and whether that leaves a fair comparison.

Only the suite is copied over the ref's tree. A prompt that was copied too would be the same on both sides,
and a worse one would pass.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate import tables
from pytest_ablate.against.history import files_with, ignored_files, text_at
from pytest_ablate.against.installed import OwnPackage
from pytest_ablate.against.moved_files import MovedFiles
from pytest_ablate.project import Project, is_library
from pytest_ablate.session.reads import Reads
from pytest_ablate.store.redact import is_env_file
from pytest_ablate.study.declarations import declares
from pytest_ablate.study.fingerprint import index_of, source_file
from pytest_ablate.study.footprint import SYSTEM, Footprint
from pytest_ablate.study.planning import CollectedStudy
from pytest_ablate.study.reach import imported_by
from pytest_ablate.study.splits import Split
from pytest_ablate.study.study import Task
from pytest_ablate.study.syntax import Function, dump, parse
from pytest_ablate.text import some

_NATIVE_FILE = re.compile(
    r"""[\w.-]+\.(?:parquet|feather|arrow|duckdb|h5|hdf5|faiss|index|bin|safetensors|pth?|onnx|gguf|lance)(?=["'])"""
)
"""The name of a file that native code opens, which no audit hook sees."""
_SET_VARIABLE = re.compile(r"""(?:environ\[|environ\.setdefault\(|setenv\(|putenv\()\s*["'](\w+)["']""")


@dataclass(frozen=True)
class StudyFiles:
    """One study's files, by their names in the project."""

    planned: CollectedStudy
    footprint: Footprint
    project: Project
    reads: Reads

    def system(self, installed: Iterable[str]) -> set[str]:
        """`installed` are the files that a plain install of the project copied."""
        return {*self.footprint.system_files, *installed}

    def declared(self) -> set[str]:
        """What `depends=` names."""
        return self._names(file for place in self.footprint.depends for file in _files_in(place))

    def suite(self, system: Collection[str]) -> set[str]:
        """Test files, fixtures, cases and `depends=`."""
        planned, footprint = self.planned, self.footprint
        tests = {Path(file) for file in _imported_files() if self.project.name(file)}
        tests = {path for path in tests if planned.is_test_file(path)} | {planned.study.file}
        tests |= {
            task.folder / name.partition("::")[0].rpartition("/")[2] for name, task in planned.tasks.items()
        }
        folders = {parent for path in tests for parent in path.parents}
        tests |= {folder / "conftest.py" for folder in folders}  # one that is gone today goes there too
        fixtures = (source_file(code) for task in planned.tasks.values() for code in task.support)
        packages = (folder / "__init__.py" for folder in folders)
        cases = [
            *(tables.split_part(path)[0] for path in self.reads.cases),
            *self._read_for_cases(),
            *footprint.case_code,
        ]
        optional = self._names([*filter(None, fixtures), *cases, *(p for p in packages if p.is_file())])
        return self._names(tests) | (optional - {*system}) | self.declared()

    def task_code(self) -> set[str]:
        """The files of Python that hold the tasks, and what they use beside the system."""
        own = filter(None, (source_file(task.task.function) for task in self.planned.tasks.values()))
        used = {name.partition("::")[0] for names in self.footprint.suite.values() for name in names}
        return {name for name in self._names(own) | used | self.declared() if name.endswith(".py")}

    def case_tables(self) -> set[Path]:
        """The files that this study's cases come from. A path may end in a sheet or a key."""
        found = {path for path in self._read_for_cases() if path.suffix != ".py"}
        for task in self.planned.tasks.values():
            source, folder = task.task.cases, task.folder
            if isinstance(source, Split):
                source, folder = source.whole.source, source.whole.folder
            if isinstance(source, str | os.PathLike):
                found.add(folder / source)
        return {path.resolve() for path in found}

    def _read_for_cases(self) -> Iterator[Path]:
        """The files that the project's own code read to make the cases."""
        for read in list(self.reads.log):
            if self.footprint.gives_cases(read.sites) and read.kind not in ("folder", "variable"):
                yield Path(read.name)

    def faults(self, system: set[str], copied: set[str], differing: set[str]) -> Iterator[str]:
        """Why the two sides cannot be compared, as far as is known before any trial."""
        if all(task.is_new for task in self.planned.tasks.values()):
            yield "every task is new, so there is nothing to compare. For now, use gates with no baseline."
        yield from self._from_another_checkout()
        if hidden := self._hidden(system, copied) & differing:
            yield (
                f"{some(sorted(hidden))} changed, and the baseline would get today's, though it is under "
                "test. Take it out of depends=, or move what scores into a file of its own."
            )
        used = {name.partition("::")[0] for own in self.footprint.suite.values() for name in own}
        used -= self._test_code(used) | self._fixtures()
        for read in list(self.reads.log):
            name = self.project.name(read.name) if read.kind == "file" and read.sites else None
            if name in differing and name and not name.endswith(".py") and not is_env_file(Path(name).name):
                readers = self.footprint.readers(name, read.sites)
                by_test_file = (
                    not readers and name not in copied and self.footprint.is_own_test_code(read.sites)
                )
                used.update([name] if by_test_file or readers not in ([], [SYSTEM]) else [])
        if unsettled := (used & differing) - self.declared() - system:
            yield neither_suite_nor_system(unsettled)

    def _from_another_checkout(self) -> Iterator[str]:
        """An editable install of another clone or worktree would give its code to both sides."""
        project, loaded = self.project, _imported_files()
        for file in sorted(loaded):
            if project.name(file) or not file.endswith(".py"):
                continue
            parts = Path(file).parts
            for start in range(1, len(parts)):
                own = project.root.joinpath(*parts[start:])
                is_checkout = Path(*parts[:start], ".git").exists()
                if is_checkout and own.is_file() and str(own) not in loaded:
                    yield (
                        f"{project.name(own)} is imported from another checkout, {Path(*parts[:start])}, so "
                        "neither side would run this one's code. Install this checkout, or mend sys.path."
                    )
                    return

    def _hidden(self, system: set[str], copied: set[str]) -> set[str]:
        """The files of the system that the baseline would not have in the ref's version."""
        declared = self.declared()
        if not system - declared and not self.planned.study.system and not self.footprint.strategy_code:
            return {name for name in declared if name.endswith(".py")}  # depends= has left no system
        if not system & copied:
            return set()
        modules = [self.project.root / name for name in system - copied if name.endswith(".py")]
        imported = (file for module in modules for file in imported_by(module, re_exports=False))
        return (
            system
            & copied
            & (self._names([*imported, *self.footprint.strategy_modules]) | (copied - declared))
        )

    def changed_strategies(self, commit: str, moved: MovedFiles) -> Iterator[str]:
        """Test files are the suite, so a change to a strategy written in one would reach both sides."""
        for path, starts in self.footprint.strategy_code.items():
            if (name := self.project.name(path)) is None:
                continue
            old = module_at(self.project.root, commit, moved.former_names.get(name, name))
            if (old := old or self._deleted_module(commit, moved.deleted)) is None:
                continue
            now = parse(path)
            names = {written for written, statement, _ in index_of(now) if _start(statement) in starts}
            was, has = (
                [dump(s) for written, s, _ in index_of(m) if written in names and not _is_import(s)]
                for m in (old, now)
            )
            nodes = [node for node in ast.walk(now) if type(node) is type(starts.get(_start(node)))]
            if was != has or not {*map(dump, nodes)} <= {
                dump(n) for n in ast.walk(old) if type(n) in {*map(type, nodes)}
            }:
                yield (
                    f"its strategy changed within {name}, and both sides run today's test files. Move what "
                    "changed into the application, or compare the two versions as two strategies."
                )

    def _deleted_module(self, commit: str, deleted: Iterable[str]) -> ast.Module | None:
        """The one that declared this study at the ref, if the branch has deleted it."""
        modules = (module_at(self.project.root, commit, name) for name in deleted if name.endswith(".py"))
        return next((own for own in modules if own and declares(own, self.planned.name)), None)

    def lacking_at_ref(
        self, system: Collection[str], edited: Collection[str], commit: str, tree: Path
    ) -> Iterator[str]:
        """What would make the baseline fall back on a default, and so look worse than it is.

        `edited` are the files of the suite that differ from the ref's.
        """
        root, modules = self.project.root, [name for name in system if name.endswith(".py")]
        at_ref = "\n".join(_text(tree / name) for name in modules)
        named = ignored_files(root, set(_NATIVE_FILE.findall(at_ref)))
        if absent := [
            name for name in named if self.project.name(root / name) and not (tree / name).exists()
        ]:
            yield not_carried(absent)
        for name in (name for name in edited if name.endswith(".py")):
            dropped = (
                set(_SET_VARIABLE.findall(text_at(root, commit, name) or "")) - self.reads.environment.keys()
            )
            for variable in sorted(dropped):
                if variable not in _text(root / name) and variable in at_ref and variable not in os.environ:
                    yield (
                        f"today's {name} no longer sets {variable}, which the system reads at that ref. "
                        "Keep setting it until this change is merged."
                    )

    def _test_code(self, names: Iterable[str]) -> set[str]:
        study_file = self.project.name(self.planned.study.file)
        return {
            name
            for name in names
            if name == study_file or self.planned.is_test_file(self.project.root / name)
        }

    def _fixtures(self) -> set[str]:
        tasks = self.planned.tasks.values()
        return self._names(filter(None, (source_file(code) for task in tasks for code in task.support)))

    def _names(self, paths: Iterable[Path]) -> set[str]:
        return set(filter(None, map(self.project.name, paths)))


def neither_suite_nor_system(names: Iterable[str]) -> str:
    return (
        f"{some(sorted(names))} changed since that ref, and a task uses it. If it is under test, name it in "
        "Study(system=[…]). If it is part of the suite, name it in the task's depends=, and both sides get "
        "today's."
    )


def not_carried(names: Iterable[str]) -> str:
    return (
        f"the branch has {some(sorted(names))}, which git ignores and so the baseline lacks. "
        "If it is under test, commit it. If both sides may have today's, name it in the setting carry. "
        "If it is a cache, delete it."
    )


def require_one_system(files: StudyFiles, own: Sequence[OwnPackage]) -> None:
    """An application that is installed lies outside the project, where the default would miss it."""
    study = files.planned.study
    imported = sorted(name for package in own for name in package.modules if name in sys.modules)
    others = files.footprint.system_files
    if study.has_no_strategies and not study.system and imported and others:
        raise study.error(
            f"its tasks import {some([*imported, *sorted(others)[:1]])}, and nothing says which is the "
            "system under test. Name it with Study(system=[…])."
        )


def is_still_new(task: Task, project: Project, commit: str) -> bool:
    """A merged mark has run out, or its task would never be compared. Its file may have moved."""
    name = task.function.__name__
    modules = (
        module_at(project.root, commit, file) for file in files_with(project.root, commit, f"def {name}(")
    )
    nodes = (node for module in modules if module for node in ast.walk(module))
    decorators = (
        each
        for node in nodes
        if isinstance(node, Function) and node.name == name
        for each in node.decorator_list
    )
    keywords = (keyword for each in decorators for keyword in getattr(each, "keywords", ()))
    return not any(keyword.arg == "new" and getattr(keyword.value, "value", True) for keyword in keywords)


def module_at(root: Path, commit: str, name: str) -> ast.Module | None:
    text = text_at(root, commit, name)
    try:
        return None if text is None else ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _imported_files() -> set[str]:
    """Those that are not libraries'."""
    modules = (module for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
    files = (vars(module).get("__file__") for module in modules)
    return {file for file in files if isinstance(file, str) and not is_library(file)}


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _files_in(place: Path) -> Iterable[Path]:
    return (path for path in place.rglob("*") if path.is_file()) if place.is_dir() else [place]


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _is_import(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)
