"""What a branch has done to the ref's suite: the cases that it added, and whatever it took away or changed.

Both sides run today's suite. So a branch that harms the system, and also drops the cases or loosens the
scorer that would show it, would pass.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate import tables
from pytest_ablate.against.case_edits import case_edits
from pytest_ablate.against.code_edits import case_files_in, code_edits, defined_in, fields_read_in
from pytest_ablate.against.moved_code import MovedCode
from pytest_ablate.against.paths import Paths
from pytest_ablate.against.requirements import NOT_READ
from pytest_ablate.against.suite import StudyFiles
from pytest_ablate.study.fingerprint import source_file


@dataclass(frozen=True)
class SuiteEdits:
    """How today's suite differs from the ref's."""

    weakened: tuple[str, ...]
    """Each edit that could hide a loss, in words."""
    added: dict[str, tuple[str, ...]]
    """By task, the ids of the cases that the ref's files of cases lack."""


def suite_edits(
    files: StudyFiles, studies: Collection[StudyFiles], edited: Collection[str], gone: MovedCode, paths: Paths
) -> SuiteEdits:
    """For one of the `studies` against this ref, whose tree must still hold the ref's own files.

    `edited` are the files of their suites that differ from the ref's.
    """
    planned, declared, todays = files.planned, files.declared(), files.case_tables()
    names = {table: files.project.name(tables.split_part(table)[0]) for table in todays}
    fixtures = [code for task in planned.tasks.values() for code in task.support]
    weakened = [f"the tasks in {name} went" for name in gone.lost]
    weakened += _new_fixtures(files, edited, gone, paths)
    dropped: set[Path] = set()
    versions = [*((name, name) for name in sorted({*edited} - {*names.values()})), *gone.moved.items()]
    for old_name, name in versions:
        old, new = paths.tree / old_name, paths.root / name
        if not (old.is_file() and new.is_file()):
            continue
        if name.endswith(".py"):
            own = {code.__name__ for code in fixtures if source_file(code) == new}
            weakened += code_edits(old, new, name, planned.name, is_scorer=name in declared, fixtures=own)
            named_before = _resolved(case_files_in(old), paths.root / old_name)
            dropped |= named_before - _resolved(case_files_in(new), new)
        elif name in declared and old.name not in NOT_READ:
            weakened.append(f"{name} changed")
    changed = {table for table in todays if names[table] in edited}
    code = [paths.tree / name for name in (*files.task_code(), *gone.moved)] if changed or dropped else []
    read_fields = {field for path in code for field in fields_read_in(path)}
    all_tasks = [task for each in studies for task in each.planned.tasks.values()]
    in_use = {row for task in all_tasks for row in task.cases.contents} if dropped else set()
    rows = case_edits(changed, dropped, paths, read_fields=read_fields, in_use=in_use)
    added = {
        name: rows.added(task.cases, are_rows=isinstance(task.task.cases, str | os.PathLike))
        for name, task in planned.tasks.items()
        if rows.new
    }
    return SuiteEdits(tuple(dict.fromkeys([*rows.losses, *weakened])), added)


def _resolved(names: Collection[str], beside: Path) -> set[Path]:
    return {(beside.parent / name).resolve() for name in names}


def _new_fixtures(files: StudyFiles, edited: Collection[str], gone: MovedCode, paths: Paths) -> Iterator[str]:
    """One that applies to a task of the ref's can set up, for both sides, whatever the branch has broken."""

    @functools.cache
    def defined_at_ref(path: Path) -> set[str]:
        former = (paths.tree / old for old, new in gone.moved.items() if paths.root / new == path)
        return defined_in(paths.at_ref(path)).union(*map(defined_in, former))

    for task in files.planned.tasks.values():
        home = source_file(task.task.function)
        is_old = home is not None and task.task.function.__name__ in defined_at_ref(home)
        for code in task.support if is_old else ():
            path = source_file(code)
            if (
                path
                and (name := files.project.name(path)) in edited
                and code.__name__ not in defined_at_ref(path)
            ):
                yield f"the fixture {code.__name__} in {name} is new"
