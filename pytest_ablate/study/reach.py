"""Which of the project's code some functions or objects can run, found from their source.

Test code, which holds tasks and strategies side by side, is followed name by name. Any other module counts
whole, with all that it imports, at its top or inside its functions.
"""

from __future__ import annotations

import ast
import copy
import functools
import importlib.util
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.project import Project, is_library
from pytest_ablate.study.fingerprint import closure_of, index_of, locate, source_file
from pytest_ablate.study.study import Study
from pytest_ablate.study.syntax import Definition, Function, dotted, parse, parse_imports, reads, root

Import = ast.Import | ast.ImportFrom
Scopes = tuple[ast.AST, ...]
Seen = tuple[Path, ...]
_DECLARING = ("task", "pairwise", "strategy", "gate")
_CACHE = re.compile("cache|memo")
_MOST_OBJECTS = 5_000
_MOST_ITEMS = 100
"""How much of an object's attributes, and of one list or dict, is searched for code."""


@dataclass(frozen=True)
class Sources:
    """The project's Python files, as a study sees them."""

    project: Project
    is_test_code: Callable[[Path], bool]
    study_names: Collection[str]
    """Names that stand for a study, which leads to everything and so is never followed."""


class Reach:
    """The modules, and the statements of test code, that some objects can run."""

    def __init__(self, sources: Sources) -> None:
        self.modules: set[Path] = set()
        self.used: set[Path] = set()
        """The modules, less those that a package's `__init__.py` offers and nothing here takes."""
        self.direct: set[Path] = set()
        """Those of the modules that test code names itself, or that define one of the objects."""
        self.statements: dict[Path, dict[tuple[int, int], ast.AST]] = defaultdict(dict)
        """For each file of test code, what is reached there, by the line and column where it starts."""
        self._sources = sources
        self._asked: set[tuple[Path, frozenset[str]]] = set()

    def add_objects(self, objects: Iterable[Any]) -> None:
        for code in _code_in(objects):
            path = _file_of(code)
            if path is None or self._sources.project.name(path) is None:
                continue
            if not self._sources.is_test_code(path):
                self.direct.add(path)
            elif isinstance(code, ModuleType):
                self._follow_names(path, None)
            else:
                for scopes, node in locate(parse(path), code):
                    self.follow(path, scopes, node)

    def follow(self, path: Path, scopes: Scopes, node: ast.AST) -> None:
        """Add a piece of test code, and whatever gives their value to the names that it reads."""
        start = (getattr(node, "lineno", 0), getattr(node, "col_offset", 0))
        if start in self.statements[path]:
            return
        node = self.statements[path][start] = self._without_declaration(node)
        for inner in ast.walk(node):
            if isinstance(inner, Import):
                for alias in inner.names:
                    self._follow_import(path, inner, alias, None)
        inside = reads(node.body) if isinstance(node, Function) else set()
        self._resolve(path, scopes, reads(node) | {name for name in inside if root(name) in ("self", "cls")})

    def close(self, stop_at: Collection[Path] = ()) -> None:
        """Add all that the modules import, but nothing of or through those in `stop_at`."""
        imports = functools.cache(imported_by)

        def uses(path: Path) -> list[Path]:
            return imported_by(path, re_exports=False) if path.name == "__init__.py" else imports(path)

        self.modules, self.used = self._closure(imports, stop_at), self._closure(uses, stop_at)

    def _closure(self, imports: Callable[[Path], list[Path]], stop_at: Collection[Path]) -> set[Path]:
        found, pending = set(), list(self.direct)
        while pending:
            path = pending.pop()
            if path not in found and path not in stop_at and self._sources.project.name(path):
                found.add(path)
                pending += imports(path)
        return found

    def covers(self, path: Path, line: int) -> bool:
        """Whether this line of test code is reached."""
        nodes: Iterable[Any] = self.statements.get(path, {}).values()
        return any(_first_line(node) <= line <= node.end_lineno for node in nodes)

    def _resolve(self, path: Path, scopes: Scopes, names: set[str]) -> None:
        names = {name for name in names if root(name) not in self._sources.study_names}
        for depth, scope in enumerate(scopes, 1):
            for name, statement, in_place in index_of(scope):
                if name == "*" and isinstance(statement, ast.ImportFrom):
                    self._follow_import(path, statement, statement.names[0], names)
                elif name not in names:
                    continue
                elif isinstance(statement, Import):
                    wanted = {used.removeprefix(f"{name}.") for used in names if used.startswith(f"{name}.")}
                    for alias in statement.names:
                        if (alias.asname or root(alias.name)) == name:
                            self._follow_import(path, statement, alias, wanted or None)
                # `@pytest.fixture` and `@app.route` use a name; they do not make it.
                elif not (in_place and isinstance(statement, Definition)):
                    self.follow(path, scopes[:depth], statement)

    def _follow_import(
        self, path: Path, statement: Import, alias: ast.alias, wanted: set[str] | None
    ) -> None:
        """`wanted` are the names that are read of the module, if they are known."""
        files, takes_name = _files_of(path, statement, alias)
        for file in files:
            if self._sources.project.name(file) is None:
                continue
            if not self._sources.is_test_code(file):
                self.direct.add(file)
                if file == files[-1]:
                    names = {alias.name} if takes_name else wanted and {root(name) for name in wanted}
                    self.direct.update(self._own(_re_exported(file, names)))
            elif file == files[-1] and takes_name:
                self._follow_names(file, {alias.name})
            elif file == files[-1]:
                self._follow_names(file, wanted and {part for name in wanted for part in name.split(".")})

    def _own(self, files: Iterable[Path]) -> list[Path]:
        return [file for file in files if self._sources.project.name(file)]

    def _follow_names(self, path: Path, names: set[str] | None) -> None:
        module = parse(path)
        known = {name for name, _, _ in index_of(module)}
        marker = (path, frozenset(names or known))
        if marker not in self._asked:
            self._asked.add(marker)
            self._resolve(path, (module,), names or known)

    def _without_declaration(self, node: ast.AST) -> ast.AST:
        """A function without `@study.task(…)`, whose cases are compared one by one."""
        if not isinstance(node, Function):
            return node
        bare = copy.copy(node)
        bare.decorator_list = [d for d in node.decorator_list if dotted(d).split(".")[-1] not in _DECLARING]
        return bare


def scopes_at(module: ast.Module, line: int) -> Scopes:
    """The module, and the functions and classes that hold this line, outermost first."""
    nodes = (node for node in ast.walk(module) if isinstance(node, Definition))
    return (module, *(node for node in nodes if node.lineno <= line <= (node.end_lineno or 0)))


@functools.lru_cache(maxsize=4096)
def remembers(path: Path, line: int) -> bool:
    """Whether the function at this line keeps its result for later callers, as a cache does."""
    try:
        module = parse(path)
    except (InputError, OSError):
        return False
    function = scopes_at(module, line)[-1]
    calls = (node for node in ast.walk(module) if isinstance(node, ast.Call) and _CACHE.search(dotted(node)))
    for given in (argument for call in calls for argument in call.args):
        is_here = isinstance(given, ast.Lambda) and given.lineno <= line <= (given.end_lineno or 0)
        if is_here or (isinstance(function, Function) and dotted(given) == function.name):
            return True
    if not isinstance(function, Function):
        return False
    if any(_CACHE.search(dotted(decorator)) for decorator in function.decorator_list):
        return True
    nodes = list(ast.walk(function))
    local = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg) and node.arg != "cls"}
    parts = [node for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)]
    changed = {
        root(dotted(node))
        for node in parts
        if isinstance(node.ctx, ast.Store) or getattr(node, "attr", None) in ("setdefault", "update")
    }
    return bool(changed - local) or any(isinstance(node, ast.Global | ast.Nonlocal) for node in nodes)


def _first_line(node: Any) -> int:
    return int(min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))))


def _file_of(code: Any) -> Path | None:
    if isinstance(code, ModuleType):
        file = vars(code).get("__file__")
        return Path(file).resolve() if isinstance(file, str) and file.endswith(".py") else None
    return source_file(code)


def _code_in(objects: Iterable[Any]) -> Iterator[Any]:
    """The functions, classes and modules that these objects are, or hold."""
    queue, seen = list(objects), set()
    for value in itertools.islice(queue, _MOST_OBJECTS):
        kind = type(value)
        if id(value) in seen or kind in (str, bytes, int, float, bool, type(None), Study):
            continue
        seen.add(id(value))
        if issubclass(kind, ModuleType):
            yield value
        elif issubclass(kind, type):
            yield from value.__mro__
        elif kind is FunctionType:
            yield value
            queue += [*closure_of(value).values(), *(value.__defaults__ or ()), inspect.unwrap(value)]
        elif kind is MethodType:
            queue += [value.__func__, value.__self__]
        elif issubclass(kind, functools.partial):
            queue += [value.func, value.args, value.keywords]
        elif issubclass(kind, dict | list | tuple | set | frozenset):
            queue += [
                kind,
                *itertools.islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS),
            ]
        else:
            attributes = inspect.getattr_static(value, "__dict__", None) and vars(value)
            queue += [kind, dict(attributes) if isinstance(attributes, Mapping) else None]


def imported_by(path: Path, *, re_exports: bool = True) -> list[Path]:
    """The files that a module imports, anywhere in it.

    Without `re_exports`, a package's `__init__.py` imports only what its own code reads.
    """
    only_what_is_read = path.name == "__init__.py" and not re_exports
    try:
        module = parse(path) if only_what_is_read else parse_imports(path)
    except (InputError, OSError):
        return []  # it cannot be imported either
    imports = [(statement, alias) for statement in _imports_in(module) for alias in statement.names]
    if only_what_is_read:
        read = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
        imports = [(statement, alias) for statement, alias in imports if _binds(alias, read, star=False)]
    return [file for statement, alias in imports for file in _with_re_exports(path, statement, alias)]


def _with_re_exports(importer: Path, statement: Import, alias: ast.alias, seen: Seen = ()) -> list[Path]:
    """The files that an import runs, and those from which a package hands on what it asks for."""
    files, takes_name = _files_of(importer, statement, alias)
    return [*files, *_re_exported(files[-1], {alias.name} if takes_name else None, seen)] if files else []


def _re_exported(path: Path, names: set[str] | None, seen: Seen = ()) -> list[Path]:
    """If this is a package's `__init__.py`: the files from which it takes these names, or all its names."""
    if path.name != "__init__.py" or path in seen or is_library(str(path)):
        return []
    try:
        statements = list(_imports_in(parse(path)))
    except (InputError, OSError):
        return []
    return [
        file
        for statement in statements
        for alias in statement.names
        if names is None or _binds(alias, names, star=True)
        for file in _with_re_exports(path, statement, alias, (*seen, path))
    ]


def _binds(alias: ast.alias, names: set[str], *, star: bool) -> bool:
    return star if alias.name == "*" else (alias.asname or root(alias.name)) in names


def _imports_in(node: ast.AST) -> Iterator[Import]:
    """Every import in the tree. Only statements are entered, which is much quicker than a full walk."""
    if isinstance(node, Import):
        yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, block, ()):
            yield from _imports_in(statement)


def _files_of(importer: Path, statement: Import, alias: ast.alias) -> tuple[list[Path], bool]:
    """The files that an import runs, outermost package first, and whether it takes a name from the last."""
    is_from = isinstance(statement, ast.ImportFrom)
    parts = [*filter(None, (getattr(statement, "module", None) or "").split(".")), *alias.name.split(".")]
    if level := getattr(statement, "level", 0):
        folders = list(importer.parents)[level - 1 : level]
        files = [file for folder in folders if (file := folder / "__init__.py").is_file()]
    else:
        files, folders = _top_level(parts.pop(0), importer)
    for part in parts:
        found = [f for folder in folders for f in (folder / part / "__init__.py", folder / f"{part}.py")]
        folders = [folder / part for folder in folders if (folder / part).is_dir()]
        if existing := next(filter(Path.is_file, found), None):
            files.append(existing)
        elif not folders:
            return files, is_from and alias.name != "*"
    return files, False


def _top_level(name: str, importer: Path) -> tuple[list[Path], list[Path]]:
    """A top-level module's file and a package's folders, found without importing either."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec is None or name == "conftest":  # each conftest.py takes that name in turn
        beside = [folder / f"{name}.py" for folder in importer.parents]
        return [file for file in beside if file.is_file()][:1], []
    files = [Path(spec.origin).resolve()] if spec.origin and spec.origin.endswith(".py") else []
    return files, [Path(folder).resolve() for folder in spec.submodule_search_locations or ()]
