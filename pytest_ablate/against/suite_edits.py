"""What a branch has done to the ref's suite: the cases that it added, and whatever it took away or changed.

Both sides run today's suite. So a branch that harms the system, and also drops the cases or loosens the
scorer that would show it, would pass.
"""

from __future__ import annotations

import ast
import filecmp
import functools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate import tables
from pytest_ablate.against.case_edits import case_edits
from pytest_ablate.against.code_edits import (
    case_files_in,
    code_edits,
    defined_in,
    fields_read_in,
    gained_code,
    keeps_gates,
    names_set_in,
)
from pytest_ablate.against.moved_files import MovedFiles
from pytest_ablate.against.paths import Paths
from pytest_ablate.against.requirements import NOT_READ
from pytest_ablate.against.suite import StudyFiles
from pytest_ablate.study.declarations import declares_only_ungated
from pytest_ablate.study.fingerprint import source_file
from pytest_ablate.study.syntax import parse_or_empty


@dataclass(frozen=True)
class SuiteEdits:
    """How today's suite differs from the ref's."""

    weakened: tuple[str, ...]
    """Each edit that could hide a loss, in words."""
    added: dict[str, tuple[str, ...]]
    """By task, the ids of the cases that the ref's files of cases lack."""


@dataclass(frozen=True)
class Branch:
    """The files in which a branch differs from the ref, whose tree must still hold the ref's own."""

    paths: Paths
    edited: Collection[str]
    """Those of today's suites."""
    moved: MovedFiles
    all_gated: bool
    """Whether a setting gates every study, even one that says `gate=None`."""

    @functools.cached_property
    def gained(self) -> dict[str, ast.Module]:
        """The code that each file of today's suites has gained. It may have come from another file."""
        code = (name for name in sorted(self.edited) if name.endswith(".py"))
        return {name: gained_code(self.paths.tree / name, self.paths.root / name) for name in code}

    @functools.cached_property
    def deleted_code(self) -> list[str]:
        """The deleted files of Python, bar those whose studies gated nothing."""
        code = (name for name in self.moved.deleted if name.endswith(".py"))
        return [name for name in code if self.all_gated or not declares_only_ungated(self.paths.tree / name)]


def suite_edits(files: StudyFiles, studies: Collection[StudyFiles], branch: Branch) -> SuiteEdits:
    """For one of the `studies` against this ref."""
    planned, paths, edited, todays = files.planned, branch.paths, branch.edited, files.case_tables()
    names = {table: files.project.name(tables.split_part(table)[0]) for table in todays}
    compared = sorted(
        {name for name in edited if (paths.root / name).is_file() and (paths.tree / name).is_file()}
        - {*names.values()}
    )
    code = [*(name for name in compared if name.endswith(".py")), *branch.deleted_code]
    weakened = [
        *_new_fixtures(files, branch),
        *_changed_code(files, code, branch),
        *(
            f"{name} changed"
            for name in sorted(files.declared() & {*compared} - {*code})
            if Path(name).name not in NOT_READ
            and not filecmp.cmp(paths.tree / name, paths.root / name, shallow=False)
        ),
    ]
    changed = {table for table in todays if names[table] in edited}
    dropped = {table for name in code for table in _no_longer_named(name, branch)}
    readers = [*files.task_code(), *branch.deleted_code] if changed or dropped else []
    read_fields = {field for name in readers for field in fields_read_in(paths.tree / name)}
    all_tasks = [task for each in studies for task in each.planned.tasks.values()]
    in_use = {row for task in all_tasks for row in task.cases.contents} if dropped else set()
    rows = case_edits(changed, dropped, paths, read_fields=read_fields, in_use=in_use)
    added = {
        name: rows.added(task.cases, are_rows=isinstance(task.task.cases, str | os.PathLike))
        for name, task in planned.tasks.items()
        if rows.new
    }
    return SuiteEdits(tuple(dict.fromkeys([*rows.losses, *weakened])), added)


def _changed_code(files: StudyFiles, code: Sequence[str], branch: Branch) -> Iterator[str]:
    """In these files of Python, which the ref has."""
    planned, paths, declared = files.planned, branch.paths, files.declared()
    fixtures = [(own.__name__, source_file(own)) for task in planned.tasks.values() for own in task.support]
    in_scorers = {
        own for name in declared & branch.gained.keys() for own in names_set_in(branch.gained[name])
    }
    for name in code:
        old, new = paths.tree / name, paths.root / name
        others = {paths.root / other: gained for other, gained in branch.gained.items() if other != name}
        own = {
            fixture
            for fixture, home in fixtures
            if home == new or (home in others and fixture in names_set_in(others[home]))
        }
        became_scorer = not new.exists() and not in_scorers.isdisjoint(names_set_in(parse_or_empty(old)))
        is_scorer = name in declared or became_scorer
        # Other libraries have `@app.task` too, so not every deleted file was part of the suite.
        if new.exists() or is_scorer or own or planned.is_test_file(new):
            yield from code_edits(
                old, new, name, is_scorer=is_scorer, fixtures=own, elsewhere=[*others.values()]
            )
        if not keeps_gates(old, planned.study.file, planned.name):
            yield f"the gate in {name} was changed or dropped"


def _no_longer_named(name: str, branch: Branch) -> set[Path]:
    """The files of cases that this file named at the ref and names no longer, unless they have moved."""
    root, former_names = branch.paths.root, branch.moved.former_names
    old_folder = (root / former_names.get(name, name)).parent
    before = {(old_folder / table).resolve() for table in case_files_in(branch.paths.tree / name)}
    now = {((root / name).parent / table).resolve() for table in case_files_in(root / name)}
    return before - now - {root / old for old in former_names.values()}


def _new_fixtures(files: StudyFiles, branch: Branch) -> Iterator[str]:
    """One that applies to a task of the ref's can set up, for both sides, whatever the branch has broken."""
    paths = branch.paths
    in_deleted = {own for name in branch.deleted_code for own in defined_in(paths.tree / name)}
    defined_at_ref = functools.cache(lambda path: defined_in(paths.at_ref(path)) | in_deleted)
    for task in files.planned.tasks.values():
        home = source_file(task.task.function)
        is_old = home is not None and task.task.function.__name__ in defined_at_ref(home)
        for code in task.support if is_old else ():
            path = source_file(code)
            if (
                path
                and (name := files.project.name(path)) in branch.edited
                and code.__name__ not in defined_at_ref(path)
            ):
                yield f"the fixture {code.__name__} in {name} is new"
