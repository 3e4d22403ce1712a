"""The studies that a file would declare, read from its source, for a file that could not be imported."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from pytest_ablate.project import Project
from pytest_ablate.study.reach import imported_by
from pytest_ablate.study.syntax import Function, dotted, parse_or_empty


def gated_studies_in(file: Path, project: Project, *, all_gated: bool) -> list[str]:
    """The names of the gated studies that a file declares, with "" where the source shows no name.

    A study counts as gated unless it plainly says `gate=None`, or `all_gated` says that a setting gates it.
    """
    module = parse_or_empty(file)
    has_gate = all_gated or _decorates_with(module, ("gate",))
    if calls := list(_study_calls(module)):
        return [_name(call) for call in calls if has_gate or not _is_ungated(call)]
    # Its study may be declared, or built, in a module that it imports.
    helpers = [parse_or_empty(path) for path in imported_by(file) if project.name(path)]
    calls = [call for helper in helpers for call in _study_calls(helper)]
    builds = {name for helper in helpers for name in _builders(helper)}
    calls_builder = any(
        isinstance(n, ast.Call) and dotted(n).split(".")[-1] in builds for n in ast.walk(module)
    )
    if not (calls_builder or _decorates_with(module, ("task", "pairwise"))):
        return []
    return [_name(call) for call in calls if has_gate or not _is_ungated(call)]


def declares(module: ast.Module, study: str) -> bool:
    return study in map(_name, _study_calls(module))


def declares_only_ungated(file: Path) -> bool:
    """Whether a file declares studies, and each plainly has no gate."""
    module = parse_or_empty(file)
    calls = list(_study_calls(module))
    return bool(calls) and all(map(_is_ungated, calls)) and not _decorates_with(module, ("gate",))


def _study_calls(module: ast.Module, within: ast.AST | None = None) -> Iterator[ast.Call]:
    """Other libraries have a `Study` too, so the module must name this one."""
    nodes = list(ast.walk(module))
    texts = [getattr(node, field, None) for node in nodes for field in ("module", "name", "value")]
    if not any(isinstance(text, str) and text.startswith("pytest_ablate") for text in texts):
        return
    names = {
        "Study",
        *(node.asname for node in nodes if isinstance(node, ast.alias) and node.name == "Study"),
    }
    for node in ast.walk(within) if within else _run_at_import(module):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", None)) in names:
            yield node


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    """All but the inside of test functions, which declare no study that pytest could collect."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, Function) and child.name.startswith("test")):
            yield from _run_at_import(child)


def _builders(module: ast.Module) -> set[str]:
    """The functions that make a study or a task."""
    functions = (node for node in module.body if isinstance(node, Function))
    return {
        f.name for f in functions if any(_study_calls(module, f)) or _decorates_with(f, ("task", "pairwise"))
    }


def _decorates_with(tree: ast.AST, methods: tuple[str, ...]) -> bool:
    decorators = (d for node in ast.walk(tree) if isinstance(node, Function) for d in node.decorator_list)
    return any(dotted(decorator).rpartition(".")[2] in methods for decorator in decorators)


def _name(call: ast.Call) -> str:
    given = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "name")]
    return next((str(node.value) for node in given if isinstance(node, ast.Constant)), "")


def _is_ungated(call: ast.Call) -> bool:
    gates = (keyword.value for keyword in call.keywords if keyword.arg == "gate")
    return any(isinstance(gate, ast.Constant) and gate.value is None for gate in gates)
