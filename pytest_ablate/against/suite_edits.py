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
_GUARDING = ("capability", "group", "on_error", "fallbacks")
"""The options of a task that decide what counts as a loss."""


@dataclass(frozen=True)
class SuiteEdits:
    """How today's suite differs from the ref's."""

    weakened: tuple[str, ...]
    """Each edit that could hide a loss, in words."""
    added: dict[str, tuple[str, ...]]
    """By task, the ids of the cases that the ref's file of cases lacks."""


def suite_edits(files: StudyFiles, edited: Collection[str], paths: Paths) -> SuiteEdits:
    """`edited` are the suite's files that differ from the ref's. The tree must still hold the ref's own."""
    weakened: list[str] = []
    tasks = list(files.planned.tasks.values())
    case_files = {task: _case_file(files, task) for task in tasks}
    at_ref = {
        task: found for task in tasks if case_files[task] in edited and (found := _ids_at_ref(task, paths))
    }
    added = {
        task.name: tuple(case for case in task.cases.ids if case not in before)
        for task, (before, _) in at_ref.items()
    }
    # A case that is new to another file has only moved there.
    in_new_files = (task for task, name in case_files.items() if name and not (paths.tree / name).exists())
    moved = set().union(*added.values(), *(task.cases.ids for task in in_new_files))
    for task, (before, are_hashes) in at_ref.items():
        gone = sorted(before - {*task.cases.ids} - moved)
        # A case without an id gets a new one when its label is mended.
        lost = len(gone) - len(added[task.name]) if are_hashes else len(gone)
        if lost > 0:
            which = "" if are_hashes else f" ({some(gone)})"
            weakened.append(f"{case_files[task]} has lost {count(lost, 'case')}{which}")
    declared = files.declared()
    for name in sorted({*edited} - {*case_files.values()}):
        old, new = paths.tree / name, paths.root / name
        if not (old.is_file() and new.is_file()):
            continue
        if name.endswith(".py"):
            weakened += _code_edits(old, new, name, files.planned.name, is_scorer=name in declared)
        elif name in declared and old.name not in NOT_READ:
            weakened.append(f"{name} changed")
    return SuiteEdits(tuple(dict.fromkeys(weakened)), added)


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
    anywhere = [statement for statements in after.values() for statement in statements]  # if it was renamed
    changed = {
        own
        for own in watched
        if not {*map(_meaning, before[own])} <= {*map(_meaning, after.get(own, anywhere))}
    }
    used = {root(read) for own in watched for statement in before[own] for read in _names_read(statement)}
    old_imports, new_imports = _imported(was), _imported(now)
    changed |= {
        own
        for own in used & old_imports.keys() & new_imports.keys()
        if not old_imports[own] & new_imports[own]
    }
    if changed:
        yield f"{some(sorted(changed))} in {name} changed or went"
    old_gates, new_gates = _gates(was, before, study), _gates(now, after, study)
    if old_gates is not None and new_gates is not None and not _keeps(old_gates, new_gates):
        yield f"the gate in {name} was changed or dropped"


def _definitions(module: ast.Module) -> dict[str, list[ast.stmt]]:
    """The module's top-level statements by the names that they set, apart from imports."""
    found: dict[str, list[ast.stmt]] = {}
    for statement in module.body:
        if isinstance(statement, Definition | ast.Assign | ast.AnnAssign | ast.AugAssign):
            bound, changed_in_place = writes(statement)
            # `@pytest.fixture` uses a name, and does not change it.
            for name in bound if isinstance(statement, Definition) else bound | changed_in_place:
                found.setdefault(root(name), []).append(statement)
    return found


def _used_by_tasks(module: ast.Module, definitions: dict[str, list[ast.stmt]]) -> set[str]:
    """The tasks and gates, and each name that their bodies reach. A task's cases are in its decorator."""
    pending = {own.name for own in module.body if isinstance(own, Definition) and _declares(own)}
    used: set[str] = set()
    while pending:
        used.add(name := pending.pop())
        for statement in definitions[name]:
            pending |= ({*map(root, _names_read(statement))} & definitions.keys()) - used
    return used


def _names_read(statement: ast.stmt) -> set[str]:
    return reads(statement.body if isinstance(statement, Function) else statement)


def _imported(module: ast.Module) -> dict[str, set[str]]:
    """For each name that `from … import` binds, what it is called in its module, wherever that has moved."""
    found: dict[str, set[str]] = {}
    for node in ast.walk(module):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            found.setdefault(alias.asname or alias.name, set()).add(alias.name)
    return found


def _declares(definition: ast.AST) -> bool:
    functions = (node for node in ast.walk(definition) if isinstance(node, Function))
    decorators = (each for function in functions for each in function.decorator_list)
    return any(dotted(getattr(each, "func", each)).rpartition(".")[2] in _DECLARING for each in decorators)


def _meaning(statement: ast.stmt) -> str:
    """A statement without what cannot change a score: a function's name, its imports and most options."""
    if isinstance(statement, Function):
        body = statement.body[1:] if ast.get_docstring(statement) else statement.body
        kept = [own for own in body if not isinstance(own, ast.Import | ast.ImportFrom)]
        options = (own for call in statement.decorator_list for own in getattr(call, "keywords", ()))
        guarding = sorted(dump(own) for own in options if own.arg in _GUARDING)
        return dump([statement.args.defaults, kept]) + str(guarding)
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
