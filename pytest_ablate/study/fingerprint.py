"""Fingerprints: hashes of what code does, equal on every machine and Python version."""

from __future__ import annotations

import ast
import copy
import functools
import hashlib
import importlib.util
import inspect
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.files import sha256, short_hash, text_sha256
from pytest_ablate.study.syntax import Definition, Function, dotted, dump, parse, reads, root, writes

_SCALARS = (str, bytes, int, float, type(None))
_METRIC = "59d0dbb7c202f28b"  # part of the stored format
_DEPTH = 6
"""How far into a strategy's attributes a fingerprint looks."""


def fingerprint(function: object, depends: Sequence[object], folder: Path, ignore: Sequence[object]) -> str:
    """A task's syntax tree, the helpers that it uses from its own file, and what it `depends` on.

    Nothing in `ignore` (the study, its strategies and their factories) takes part, however it is reached.
    """
    ignored = _Ignored(ignore)
    declared = sorted(_dependency(item, folder, ignored) for item in depends)
    return _hash([_code(function, ignored), *declared])


def dependency_fingerprint(item: object, folder: Path, ignore: Sequence[object] = ()) -> str:
    """The fingerprint of one file, folder, module, function or object, as `depends=` takes them."""
    return _dependency(item, folder, _Ignored(ignore))


def require_dependencies(depends: Sequence[object], folder: Path) -> None:
    """Refuse a name in `depends=` that is no file, folder or module."""
    for item in depends:
        if isinstance(item, str | os.PathLike) and not (folder / item).exists():
            module_path(item, folder)


def strategy_fingerprint(strategy: object, ignore: Sequence[object] = ()) -> str:
    """A strategy's code and plain settings. What it loads from disk counts only as a declared artefact."""
    return _hash([_value(strategy, _Ignored(ignore), _DEPTH)])


def metric_fingerprint(function: object, lower_is_better: bool, ignore: Sequence[object]) -> str:
    """A user metric's code and direction, as frozen plans of every format hold them."""
    parts = {"function": function, "lower_is_better": lower_is_better}
    return _hash([_hash([_METRIC + _value(parts, _Ignored(ignore), _DEPTH - 2)])])


def _hash(parts: Sequence[str]) -> str:
    return short_hash(list(parts))


class _Ignored:
    """The objects that a fingerprint leaves out, compared by identity."""

    def __init__(self, objects: Sequence[object]) -> None:
        # Equal numbers and strings are often one object, so a task's own constant could pass for a strategy.
        self._objects = [item for item in objects if not isinstance(item, _SCALARS)]
        self._objects += [item.func for item in self._objects if isinstance(item, functools.partial)]
        self._objects += [item.__self__ for item in self._objects if inspect.ismethod(item)]
        self._objects += [type(item) for item in self._objects if type(item).__module__ != "builtins"]
        self._ids = set(map(id, self._objects))

    def __contains__(self, value: object) -> bool:
        if isinstance(value, dict) and value and all(id(item) in self._ids for item in value.values()):
            return True
        return id(value) in self._ids

    def names_in(self, path: Path) -> set[str]:
        code = [item for item in self._objects if inspect.isfunction(item) or inspect.isclass(item)]
        return {item.__qualname__ for item in code if source_file(item) == path.resolve()}


def source_file(code: Any) -> Path | None:
    try:
        path = Path(inspect.getfile(inspect.unwrap(code)))
    except (TypeError, OSError):
        return None
    return path.resolve() if path.suffix == ".py" and path.is_file() else None


def _own_fingerprint(value: Any) -> str | None:
    # Looked up on the type, because proxies and mocks answer to every attribute.
    return str(value.ablate_fingerprint()) if hasattr(type(value), "ablate_fingerprint") else None


def _dependency(item: object, folder: Path, ignored: _Ignored) -> str:
    if (own := _own_fingerprint(item)) is not None:
        return _hash([own])
    if isinstance(item, str | os.PathLike) and (folder / item).exists():
        return _path(folder / item, "*", ignored)
    if isinstance(item, str | os.PathLike | ModuleType):
        return _path(module_path(item, folder), "*.py", ignored)
    if inspect.isroutine(item) or inspect.isclass(item):
        return _code(item, ignored)
    return _hash([_value(item, ignored, _DEPTH)])


def module_path(item: str | os.PathLike[str] | ModuleType, folder: Path) -> Path:
    try:
        spec = item.__spec__ if isinstance(item, ModuleType) else importlib.util.find_spec(os.fspath(item))
    except (ImportError, ValueError):
        spec = None
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    if spec and spec.has_location and spec.origin:
        return Path(spec.origin)
    raise InputError(
        f"{item!s} is neither a file or folder in {folder} nor a module with a source file. "
        "Mend the name in depends=, system= or artefacts=."
    )


def _path(path: Path, pattern: str, ignored: _Ignored) -> str:
    if path.is_dir():
        files = {file.relative_to(path): file for file in path.rglob(pattern) if file.is_file()}
        kept = [name for name in files if not any(p[0] == "." or p == "__pycache__" for p in name.parts)]
        return _hash(sorted(f"{name.as_posix()} {_path(files[name], pattern, ignored)}" for name in kept))
    if path.suffix == ".py":
        strategies = ignored.names_in(path)
        body = [s for s in parse(path).body if not (isinstance(s, Definition) and s.name in strategies)]
        imports = sorted(line for s in body for line in _imports(s).values())
        return _hash([*imports, dump(ast.Module([s for s in body if not _imports(s)], []))])
    with path.open("rb") as file:
        binary = b"\0" in file.read(8000)
    return (sha256(path) if binary else text_sha256(path))[:16]


def _imports(statement: ast.stmt) -> dict[str, str]:
    """What each name of an import stands for, so that sorting or regrouping imports changes nothing."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return {}
    module = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
    return {a.asname or root(a.name): f"import {module}{a.name} as {a.asname}" for a in statement.names}


def _value(value: Any, ignored: _Ignored, depth: int) -> str:
    """An object's code and plain data. Private attributes are left out: they hold caches and handles."""
    if isinstance(value, _SCALARS):
        return ascii(value)
    if depth == 0 or value in ignored:
        return ""
    if (own := _own_fingerprint(value)) is not None:
        return own
    inner = functools.partial(_value, ignored=ignored, depth=depth - 1)
    if isinstance(value, list | tuple):
        return _hash(list(map(inner, value)))
    if isinstance(value, set | frozenset | Mapping):
        return _hash(sorted(map(inner, value.items() if isinstance(value, Mapping) else value)))
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if isinstance(value, os.PathLike):
        return Path(value).name
    if isinstance(value, ModuleType):
        return value.__name__
    if inspect.isroutine(value) or inspect.isclass(value):
        return _code(value, ignored) + inner([closure_of(value), getattr(value, "__defaults__", None)])
    if hasattr(type(value), "tobytes") and not getattr(getattr(value, "dtype", None), "hasobject", False):
        return hashlib.sha256(value.tobytes()).hexdigest()
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    public = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return _code(type(value), ignored) + inner(public)


def closure_of(function: Any) -> dict[str, object]:
    values = {}
    for index, cell in enumerate(getattr(function, "__closure__", None) or ()):
        try:
            values[function.__code__.co_freevars[index]] = cell.cell_contents
        except ValueError:  # not bound yet
            continue
    return values


def _code(code: Any, ignored: _Ignored) -> str:
    """A function or class, with all that it uses from its own file."""
    code = inspect.unwrap(getattr(code, "__func__", code))
    path = source_file(code)
    found = path and locate(parse(path), code)
    if not found:
        return _hash([getattr(code, "__qualname__", type(code).__qualname__)])
    namespace = getattr(code, "__globals__", None) or getattr(inspect.getmodule(code), "__dict__", {})
    closure = closure_of(code)
    helpers = _Helpers([scope for scope, _ in found], {**namespace, **closure}, ignored)
    settings = {name: value for name, value in closure.items() if isinstance(value, _SCALARS)}
    return _hash([ascii(sorted(settings.items())), *helpers.of([node for _, node in found])])


def locate(module: ast.Module, code: Any) -> list[tuple[tuple[ast.AST, ...], ast.AST]]:
    """The definitions that may be this code (two lambdas can share a line), each with its scopes."""
    line = code.__code__.co_firstlineno if inspect.isfunction(code) else None
    name = code.__code__.co_name if line else getattr(code, "__name__", "")
    kind = Function | ast.Lambda if line else ast.ClassDef

    def search(node: ast.AST, scopes: tuple[ast.AST, ...]) -> Iterator[tuple[tuple[ast.AST, ...], ast.AST]]:
        for child in ast.iter_child_nodes(node):
            decorators = getattr(child, "decorator_list", None)
            first = getattr(decorators[0] if decorators else child, "lineno", None)
            if line and first and not first <= line <= getattr(child, "end_lineno", line):
                continue
            if (
                isinstance(child, kind)
                and getattr(child, "name", "<lambda>") == name
                and line in (None, first)
            ):
                yield scopes, child
            yield from search(child, (*scopes, child) if isinstance(child, Definition) else scopes)

    return list(search(module, (module,)))


class _Helpers:
    """Follows the names that code reads to the statements of its file that give them their value."""

    def __init__(
        self, scopes: Sequence[tuple[ast.AST, ...]], namespace: Mapping[str, object], ignored: _Ignored
    ) -> None:
        self._namespace, self._ignored = namespace, ignored
        self._statements: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        for scope in dict.fromkeys(scope for chain in scopes for scope in chain):
            for name, statement, in_place in index_of(scope):
                # `pytest.fixture` and `np.seterr(…)` use a module; they do not define it.
                if not (in_place and isinstance(namespace.get(name), ModuleType)):
                    self._statements[name].append(statement)

    def of(self, nodes: Sequence[ast.AST]) -> list[str]:
        bare = [self._without_run_options(node) for node in nodes]
        pending = set().union(*(_uses(node, requests_fixtures=True) for node in bare))
        found: dict[str, list[str]] = {}
        while pending:
            name = pending.pop()
            found[name], uses = self._resolve(name)
            pending |= uses - found.keys()
        return [dump(bare), *(f"{name} {parts}" for name, parts in sorted(found.items()) if parts)]

    def _resolve(self, name: str) -> tuple[list[str], set[str]]:
        start, _, attribute = name.partition(".")
        value = self._namespace.get(start)
        if attribute:
            value = vars(value).get(attribute) if isinstance(value, ModuleType) else None
        if value in self._ignored:
            return [], set()
        if (own := _own_fingerprint(value)) is not None:
            return [own], set()
        parts, uses = [], set[str]()
        for statement in self._statements.get(name) or self._statements.get("" if value is None else "*", []):
            if imports := _imports(statement):
                parts.append(imports.get(name) or imports["*"])
            else:
                bare = self._without_run_options(statement)
                parts.append(dump(bare))
                uses |= _uses(bare, requests_fixtures=name.startswith("fixture "))
        return parts, uses

    def _without_run_options(self, node: ast.AST) -> ast.AST:
        """The definition without `@study.task(…)` and marks, but for what changes a score."""
        if not isinstance(node, Function):
            return node
        bare = copy.copy(node)
        bare.decorator_list = []
        for decorator in node.decorator_list:
            names = dotted(decorator).split(".")
            if names[-1] in ("task", "pairwise") or self._namespace.get(names[0]) in self._ignored:
                keywords = getattr(decorator, "keywords", [])
                bare.decorator_list += [
                    keyword.value for keyword in keywords if keyword.arg in ("on_error", "fallbacks")
                ]
            elif "mark" not in names or names[-1] in ("parametrize", "usefixtures"):
                bare.decorator_list.append(decorator)
        return bare


@functools.lru_cache(maxsize=64)
def index_of(scope: Any) -> list[tuple[str, ast.stmt, bool]]:
    """Each name that a scope's statements write, the statement, and whether it only changes the value."""
    index = []
    for statement in scope.body:
        bound, changed = writes(statement)
        if isinstance(scope, ast.ClassDef):
            bound = {f"{owner}.{name}" for name in bound for owner in ("self", "cls")}
        for decorator in getattr(statement, "decorator_list", []):
            if dotted(decorator).endswith("fixture"):
                given = {k.arg: getattr(k.value, "value", "") for k in getattr(decorator, "keywords", [])}
                bound.add(f"fixture {given.get('name', statement.name)}")
        index += [(name, statement, name not in bound) for name in bound | changed]
    return index


def _uses(node: ast.AST, *, requests_fixtures: bool) -> set[str]:
    names = reads(node)
    if isinstance(node, Function):
        names |= {name for name in reads(node.body) if root(name) in ("self", "cls")}
        if requests_fixtures:
            requested = [arg.arg for arg in (*node.args.args, *node.args.kwonlyargs)]
            for mark in node.decorator_list:
                if isinstance(mark, ast.Call) and dotted(mark).endswith("usefixtures"):
                    requested += [str(arg.value) for arg in mark.args if isinstance(arg, ast.Constant)]
            names |= {f"fixture {name}" for name in requested if name not in ("case", "strategy", "seed")}
    return names
