"""What a branch has done to the ref's suite: the cases that it added, and whatever it took away or changed.

Both sides run today's suite. So a branch that harms the system, and also drops the cases or loosens the
scorer that would show it, would pass.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate import tables
from pytest_ablate.against.paths import Paths
from pytest_ablate.against.requirements import NOT_READ
from pytest_ablate.against.suite import StudyFiles
from pytest_ablate.errors import InputError
from pytest_ablate.study.cases import CaseRows, label_rows
from pytest_ablate.study.content import Row
from pytest_ablate.study.planning import CollectedTask
from pytest_ablate.study.syntax import Definition, Function, dotted, dump, parse, reads, root, writes
from pytest_ablate.tables.records import match_field
from pytest_ablate.text import count, some

_DECLARING = ("task", "pairwise", "gate")
"""The decorators of a study."""


@dataclass(frozen=True)
class SuiteEdits:
    """How today's suite differs from the ref's."""

    weakened: tuple[str, ...]
    """Each edit that could hide a loss, in words."""
    added: dict[str, tuple[str, ...]]
    """By task, the ids of the cases that the ref's file of cases lacks."""


def suite_edits(files: StudyFiles, edited: Collection[str], paths: Paths) -> SuiteEdits:
    """`edited` are the suite's files that differ from the ref's. The tree must still hold the ref's own."""
    weakened, added, case_files = [], {}, set()
    tasks = files.planned.tasks.values()
    todays = {case for task in tasks for case in task.cases.ids}
    for task in tasks:
        name = _case_file(files, task)
        if name in edited and (found := _ids_at_ref(task, paths)):
            before, are_hashes = found
            added[task.name] = tuple(case for case in task.cases.ids if case not in before)
            gone = sorted(before - todays)
            # A case without an id gets a new one when its label is mended.
            lost = len(gone) - len(added[task.name]) if are_hashes else len(gone)
            if lost > 0 and name not in case_files:
                which = "" if are_hashes else f" ({some(gone)})"
                weakened.append(f"{name} has lost {count(lost, 'case')}{which}")
        case_files.add(name)
    declared = files.declared()
    for name in sorted({*edited} - case_files):
        old, new = paths.tree / name, paths.root / name
        if not (old.is_file() and new.is_file()):
            continue
        if name.endswith(".py"):
            weakened += _code_edits(old, new, name, files.planned.name, is_scorer=name in declared)
        elif name in declared and old.name not in NOT_READ:
            weakened.append(f"{name} changed")
    return SuiteEdits(tuple(weakened), added)


def _case_file(files: StudyFiles, task: CollectedTask) -> str | None:
    source = task.task.cases
    if not isinstance(source, str | Path):
        return None
    path = task.folder / source
    return files.project.name(path if path.exists() else path.with_name(path.name.rpartition("#")[0]))


def _ids_at_ref(task: CollectedTask, paths: Paths) -> tuple[set[str], bool] | None:
    """The ids, and whether they are hashes of the content. None where today's task cannot read that file."""
    try:
        records = tables.read_records(paths.at_ref(task.folder / task.task.cases))
        rows = CaseRows(list(map(Row, records.rows)), records.where, records)
        cases = label_rows(rows, task.model, id=task.task.id, group=None, capability=None, default="")
    except InputError:
        return None
    return set(cases.ids), task.task.id is None and match_field("id", list(records.rows[0])) is None


def _code_edits(old: Path, new: Path, name: str, study: str, *, is_scorer: bool) -> Iterator[str]:
    """Of a scorer's file, any code counts. Of a test file, the tasks, the gates and what they use."""
    try:
        was, now = parse(old), parse(new)
    except (InputError, SyntaxError, ValueError):
        return
    before, after = _definitions(was), _definitions(now)
    watched = set(before) if is_scorer else _used_by_tasks(was, before)
    kept = {_meaning(statement) for statements in after.values() for statement in statements}
    if changed := sorted(own for own in watched if not {*map(_meaning, before[own])} <= kept):
        yield f"{some(changed)} in {name} changed or went"
    old_gates, new_gates = _gates(was, before, study), _gates(now, after, study)
    if old_gates is not None and new_gates is not None and not _keeps(old_gates, new_gates):
        yield f"the gate in {name} was changed or dropped"


def _definitions(module: ast.Module) -> dict[str, list[ast.stmt]]:
    """The module's top-level statements by the names that they set, apart from imports."""
    found: dict[str, list[ast.stmt]] = {}
    for statement in module.body:
        if isinstance(statement, Definition | ast.Assign | ast.AnnAssign | ast.AugAssign):
            for name in set().union(*writes(statement)):
                found.setdefault(root(name), []).append(statement)
    return found


def _used_by_tasks(module: ast.Module, definitions: dict[str, list[ast.stmt]]) -> set[str]:
    """The tasks and gates, and each name that their bodies reach. A task's cases are in its decorator."""
    pending = {own.name for own in module.body if isinstance(own, Definition) and _declares(own)}
    used: set[str] = set()
    while pending:
        used.add(name := pending.pop())
        for statement in definitions[name]:
            names = reads(statement.body if isinstance(statement, Function) else statement)
            pending |= ({*map(root, names)} & definitions.keys()) - used
    return used


def _declares(definition: ast.AST) -> bool:
    functions = (node for node in ast.walk(definition) if isinstance(node, Function))
    decorators = (each for function in functions for each in function.decorator_list)
    return any(dotted(getattr(each, "func", each)).rpartition(".")[2] in _DECLARING for each in decorators)


def _meaning(statement: ast.stmt) -> str:
    """A statement without what cannot change a score: a function's name, decorators and imports."""
    if isinstance(statement, Function):
        body = statement.body[1:] if ast.get_docstring(statement) else statement.body
        kept = [own for own in body if not isinstance(own, ast.Import | ast.ImportFrom)]
        return dump([statement.args.defaults, kept])
    return dump(statement)


def _gates(module: ast.Module, definitions: dict[str, list[ast.stmt]], study: str) -> list[ast.expr] | None:
    """The study's gates as they are written. None if this module does not declare it."""
    for call in (node for node in ast.walk(module) if isinstance(node, ast.Call)):
        if dotted(call.func).endswith("Study") and call.args and getattr(call.args[0], "value", "") == study:
            default = ast.parse("ablate.gate_v2()", mode="eval").body
            gate = next((keyword.value for keyword in call.keywords if keyword.arg == "gate"), default)
            if isinstance(gate, ast.Name) and gate.id in definitions:
                gate = getattr(definitions[gate.id][-1], "value", None) or gate
            gates = gate.elts if isinstance(gate, ast.List | ast.Tuple) else [gate]
            return [own for own in gates if getattr(own, "value", True) is not None]
    return None


def _keeps(old: list[ast.expr], new: list[ast.expr]) -> bool:
    """`gate_v2()` and `no_regression()` guard against the same losses, so either may replace the other."""

    def spelt(gate: ast.expr) -> str:
        return ast.unparse(gate).replace("gate_v2(", "no_regression(").removeprefix("ablate.")

    return {*map(spelt, old)} <= {*map(spelt, new)}
