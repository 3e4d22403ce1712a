"""Which edits of a file of Python could hide a loss: those to a task, its cases, a scorer or a gate."""

from __future__ import annotations

import ast
import copy
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pytest_ablate import tables
from pytest_ablate.study.syntax import (
    Definition,
    Function,
    dotted,
    dump,
    parse_or_empty,
    reads,
    root,
    writes,
)
from pytest_ablate.text import some

_DECLARING = ("task", "pairwise", "gate")
"""The decorators of a study."""
_GUARDING = ("capability", "group", "on_error", "fallbacks", "autouse")
"""The options of a task or a fixture that decide what counts as a loss."""
_Listed = ast.List | ast.Tuple | ast.Set


def code_edits(
    old: Path,
    new: Path,
    name: str,
    *,
    is_scorer: bool,
    fixtures: Collection[str] = (),
    elsewhere: Sequence[ast.Module] = (),
) -> Iterator[str]:
    """Of a scorer's file, any code counts. Of a test file, the tasks, the gates and what they use.

    `fixtures` names those of this file that the study's tasks use. `elsewhere` is the code that other files
    have gained, among which a definition that has left this one is looked for.
    """
    was = parse_or_empty(old)
    before = _definitions(was)
    now = _with_moved_code(parse_or_empty(new), before, elsewhere)
    after = _definitions(_without_new_tasks(now, defined_in(old)))
    declaring = {own.name for own in was.body if isinstance(own, Definition) and any(_decorators(own))}
    watched = set(before) if is_scorer else _reached({*declaring, *fixtures}, before)
    anywhere = {_meaning(statement) for statements in after.values() for statement in statements}
    changed = {
        own for own in watched & after.keys() if [*map(_meaning, before[own])] != [*map(_meaning, after[own])]
    }
    # A name that has gone may only have been renamed.
    changed |= {own for own in watched - after.keys() if not {*map(_meaning, before[own])} <= anywhere}
    used = {root(read) for own in watched for statement in before[own] for read in _names_read(statement)}
    old_imports, new_imports = _imported(was), _imported(now)
    changed |= {
        own
        for own in used & old_imports.keys() & new_imports.keys()
        if not old_imports[own] & new_imports[own]
    }
    if changed:
        yield f"{some(sorted(changed))} in {name} changed or went"
    if not _written_cases(was, before) <= _written_cases(now, after):
        yield f"cases that are written in {name} changed or went"


def keeps_gates(old: Path, new: Path, study: str) -> bool:
    """Whether the study still has each gate that `old` gave it. True if either file does not declare it."""
    modules = parse_or_empty(old), parse_or_empty(new)
    old_gates, new_gates = (_gates(module, _definitions(module), study) for module in modules)
    return old_gates is None or new_gates is None or _keeps(old_gates, new_gates)


def gained_code(old: Path, new: Path) -> ast.Module:
    """The new version's imports, and its definitions of the names that the old one does not set."""
    now, before = parse_or_empty(new), names_set_in(parse_or_empty(old))
    gained = (
        own for name, statements in _definitions(now).items() if name not in before for own in statements
    )
    return ast.Module([*_from_imports(now), *dict.fromkeys(gained)], [])


def names_set_in(module: ast.Module) -> set[str]:
    return set(_definitions(module))


def case_files_in(path: Path) -> set[str]:
    """The files of cases that the tasks in a file of Python name."""
    sources = (getattr(source, "value", None) for source in _sources_of_cases(parse_or_empty(path)))
    return {source for source in sources if isinstance(source, str)}


def defined_in(path: Path) -> set[str]:
    """The functions and classes in a file of Python, at any depth."""
    return {node.name for node in ast.walk(parse_or_empty(path)) if isinstance(node, Definition)}


def fields_read_in(path: Path) -> set[str]:
    """Whatever in a file of Python could name a case's field: its texts, attributes and declared fields."""
    names = set()
    for node in ast.walk(parse_or_empty(path)):
        match node:
            case ast.Constant(str(name)) | ast.Attribute(attr=name) | ast.AnnAssign(ast.Name(name)):
                names.add(tables.fold(name))
    return names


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


def _with_moved_code(
    now: ast.Module, before: dict[str, list[ast.stmt]], elsewhere: Sequence[ast.Module]
) -> ast.Module:
    """Today's module, and for each name that it has lost, the closest definition in another file."""
    body = list(now.body)
    if lost := sorted(before.keys() - names_set_in(now)):
        by_name: dict[str, list[ast.stmt]] = {}
        by_meaning: dict[tuple[str, ...], list[ast.stmt]] = {}
        by_both: dict[tuple[str, tuple[str, ...]], list[ast.stmt]] = {}
        for module in elsewhere:
            imports = _from_imports(module)
            for name, statements in _definitions(module).items():
                code, meaning = [*imports, *statements], tuple(map(_meaning, statements))
                by_name.setdefault(name, code)
                by_meaning.setdefault(meaning, code)
                by_both.setdefault((name, meaning), code)
        for name in lost:
            meaning = tuple(map(_meaning, before[name]))
            body += by_both.get((name, meaning)) or by_meaning.get(meaning) or by_name.get(name, [])
    return ast.Module(list(dict.fromkeys(body)), [])


def _from_imports(module: ast.Module) -> list[ast.ImportFrom]:
    return [node for node in ast.walk(module) if isinstance(node, ast.ImportFrom)]


def _without_new_tasks(module: ast.Module, old_names: Collection[str]) -> ast.Module:
    """A copy of the module, whose classes lack the tasks that the ref does not have."""
    body = list(map(copy.copy, module.body))
    for cls in (own for own in body if isinstance(own, ast.ClassDef)):
        new = [own for own in cls.body if isinstance(own, Function) and own.name not in old_names]
        cls.body = [own for own in cls.body if not (own in new and any(_decorators(own)))]
    return ast.Module(body, [])


def _reached(names: set[str], definitions: dict[str, list[ast.stmt]]) -> set[str]:
    """Those of these names that the module defines, and each that they use. Decorators are left out."""
    pending = names & definitions.keys()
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
    for statement in _from_imports(module):
        for alias in statement.names:
            found.setdefault(alias.asname or alias.name, set()).add(alias.name)
    return found


def _decorators(code: ast.AST) -> Iterator[ast.expr]:
    """Those within this code that declare a task or a gate."""
    functions = (node for node in ast.walk(code) if isinstance(node, Function))
    decorators = (each for function in functions for each in function.decorator_list)
    return (each for each in decorators if dotted(each).rpartition(".")[2] in _DECLARING)


def _sources_of_cases(module: ast.Module) -> Iterator[ast.expr]:
    """What the tasks' decorators give as their cases, or as the values of their parameters."""
    for task in (node for node in ast.walk(module) if isinstance(node, Function) and any(_decorators(node))):
        for mark in task.decorator_list:
            if isinstance(mark, ast.Call) and dotted(mark).endswith("parametrize"):
                yield from (*mark.args[1:2], *(own.value for own in mark.keywords if own.arg == "argvalues"))
    for call in _decorators(module):
        if isinstance(call, ast.Call):
            yield from call.args[:1]
            yield from (keyword.value for keyword in call.keywords if keyword.arg == "cases")


def _written_cases(module: ast.Module, definitions: dict[str, list[ast.stmt]]) -> set[str]:
    """The code that gives the tasks their cases. A list counts item by item, so that it may grow."""
    found = set()
    for source in _sources_of_cases(module):
        if isinstance(source, ast.Constant):  # a file's name
            continue
        reached = _reached({*map(root, reads(source))}, definitions)
        parts = {part for name in reached for statement in definitions[name] for part in _parts(statement)}
        if isinstance(source, ast.Name):
            found |= parts
        elif isinstance(source, _Listed):
            found |= parts | _parts(source)
        else:  # such as `CASES[:10]`, which uses the same list to another effect
            found |= {dump(source) + part for part in ("", *parts)}
    return found


def _parts(code: ast.stmt | ast.expr) -> set[str]:
    if isinstance(code, Definition):
        return {_meaning(code)}
    value = getattr(code, "value", code)
    return {*map(dump, value.elts if isinstance(value, _Listed) else [value])}


def _meaning(statement: ast.stmt) -> str:
    """A statement without what cannot change a score: a function's name, its imports and most options."""
    if isinstance(statement, Function):
        body = statement.body[1:] if ast.get_docstring(statement) else statement.body
        kept = [own for own in body if not isinstance(own, ast.Import | ast.ImportFrom)]
        options = (own for call in statement.decorator_list for own in getattr(call, "keywords", ()))
        guarding = sorted(dump(own) for own in options if own.arg in _GUARDING)
        fixtures = [own for own in statement.decorator_list if dotted(own).endswith("usefixtures")]
        is_collected = statement.name.startswith("test") and any(_decorators(statement))
        return dump([statement.args, fixtures, kept]) + str([guarding, is_collected])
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
