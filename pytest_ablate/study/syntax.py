"""Python source as text that ignores layout, comments, docstrings, type hints and the Python version."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_ablate.errors import InputError

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
_Scope = Function | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_DEFINITION = re.compile(rb"^(?:def |async def |class |@)", re.MULTILINE)
_NO_EFFECT = frozenset({"ctx", "kind", "type_comment", "type_ignores", "returns", "simple"})


def parse(path: Path) -> ast.Module:
    """The file's syntax tree, which callers share and must not change."""
    try:
        return _parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}. Mend it and run again.") from None


def parse_or_empty(path: Path) -> ast.Module:
    """As `parse`, but a file that is absent, or is not valid Python, has no statements."""
    try:
        return parse(path)
    except (InputError, OSError):
        return ast.Module([], [])


def parse_imports(path: Path) -> ast.Module:
    """As much of the file's syntax tree as holds every import. Most files have theirs at the top."""
    source = path.read_bytes()
    if rest := _DEFINITION.search(source, max(source.rfind(b"import"), 0)):
        with contextlib.suppress(SyntaxError, ValueError):  # the cut was inside a string or a statement
            return ast.parse(source[: rest.start()])
    return parse(path)


@functools.lru_cache(maxsize=64)
def _parse(source: bytes) -> ast.Module:
    return ast.parse(source)


def _fields(node: ast.AST) -> Iterator[tuple[str, object]]:
    """The parts of a node that bear on what it does."""
    for name, value in ast.iter_fields(node):
        # Of the hints on parameters only that of `case` does anything: it validates each row.
        if name in _NO_EFFECT or (isinstance(node, ast.arg) and name == "annotation" and node.arg != "case"):
            continue
        if name == "body" and isinstance(value, list):
            value = [s for s in value if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
        # Newer Pythons add fields, which are empty in code that older ones can run.
        if value is not None and value != []:
            yield name, value


def dump(node: object) -> str:
    if isinstance(node, list):
        return f"[{','.join(map(dump, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return f"f{dump(list(_pieces(node)))}"
    if isinstance(node, ast.AST):
        return f"{type(node).__name__}({','.join(f'{name}={dump(value)}' for name, value in _fields(node))})"
    return ascii(node)


def _pieces(node: ast.JoinedStr) -> Iterator[object]:
    """An f-string's parts. Python versions cut its literal text in different places."""
    for literal, parts in itertools.groupby(node.values, lambda part: isinstance(part, ast.Constant)):
        if not literal:
            yield from parts
        elif text := "".join(str(part.value) for part in parts if isinstance(part, ast.Constant)):
            yield text


def dotted(node: ast.AST) -> str:
    """`a.b.c` for `a.b(1).c[2]`, or "" where the expression does not start from a name."""
    if isinstance(node, ast.Call):
        return dotted(node.func)
    if isinstance(node, ast.Subscript):
        return dotted(node.value)
    if isinstance(node, ast.Attribute):
        start = dotted(node.value)
        return start and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def root(name: str) -> str:
    return name.partition(".")[0]


def reads(node: object) -> set[str]:
    """The names, dotted ones too, that this code takes from the scopes around it."""
    if isinstance(node, list):
        return set().union(*map(reads, node))
    if not isinstance(node, ast.AST):
        return set()
    if isinstance(node, ast.Name):
        return {node.id}
    if not isinstance(node, _Scope):
        own = {dotted(node)} - {""} if isinstance(node, ast.Attribute) else set()
        return own.union(*(reads(value) for _, value in _fields(node)))
    if isinstance(node, Function | ast.Lambda):
        outside = reads([node.args, getattr(node, "decorator_list", [])])
        local = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        body = node.body if isinstance(node.body, list) else [node.body]
        inner = [part for statement in body for part in in_scope(statement)]
        local |= _stored(inner) - {
            n for s in inner if isinstance(s, ast.Global | ast.Nonlocal) for n in s.names
        }
        inside = reads(body)
    else:
        outside = reads(node.generators[0].iter)
        local = _stored([part for loop in node.generators for part in ast.walk(loop.target)])
        inside = reads([value for _, value in _fields(node)])
    return outside | {name for name in inside if root(name) not in local}


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all below it, without entering another scope."""
    yield node
    if not isinstance(node, _Scope | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            yield from in_scope(child)


def _stored(nodes: list[ast.AST]) -> set[str]:
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return names | {node.name for node in nodes if isinstance(node, Definition)}


def writes(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The names that a statement binds, and those whose value it may change in place."""
    nodes = list(in_scope(statement))
    bound, changed = _stored(nodes), set()
    for node in nodes:
        if isinstance(node, ast.alias):
            bound.add(node.asname or root(node.name))
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed.add(dotted(node))
        elif isinstance(node, ast.Expr):
            changed.add(dotted(node.value))
        elif isinstance(node, Definition):
            changed.update(name for name in map(dotted, node.decorator_list) if "." in name)
    return bound, set(map(root, changed))
