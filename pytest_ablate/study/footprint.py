"""Which files of the project are a study's system, and which are its suite.

The system is what may differ between the two sides of a comparison: the strategies, `Study(system=…)`, and
all that those reach. Whatever else a task uses is the suite, and must be the same for both.
"""

from __future__ import annotations

import ast
import functools
import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pytest_ablate.errors import InputError
from pytest_ablate.files import short_hash
from pytest_ablate.project import Project, Site
from pytest_ablate.study.fingerprint import (
    dependency_fingerprint,
    locate,
    module_path,
    source_file,
    strategy_fingerprint,
)
from pytest_ablate.study.reach import Reach, Sources, remembers, scopes_at
from pytest_ablate.study.study import Study
from pytest_ablate.study.syntax import dotted, dump, parse
from pytest_ablate.text import some

if TYPE_CHECKING:
    from pytest_ablate.study.planning import CollectedStudy, CollectedTask

SYSTEM = ""
"""In place of a task's name, as the reader of a file."""
STRATEGIES = "the strategies"
"""In place of a file's name, among the hashes of the system."""
_FILE_NAME = re.compile(r"[\w./ -]+\.(parquet|feather|arrow|duckdb|db|sqlite3?|h5|hdf5|npz|sh)")
"""Data that native code opens, which no audit hook sees. A task's source has to name it, though."""


class Footprint:
    """The files of one study's system and suite, and their hashes."""

    def __init__(self, planned: CollectedStudy, project: Project) -> None:
        self._planned = planned
        self._project = project
        study = planned.study
        own_files = self._own_files = {
            study.file.resolve(),
            *(source_file(declared.function) for declared in study.declared),
        }
        self._sources = Sources(
            project,
            lambda path: path in own_files or planned.is_test_file(path),
            {name for space in study.namespaces for name, value in space.items() if type(value) is Study},
        )
        self._rules = [
            *planned.custom_gates.values(),
            *(spec.definition.function for spec in planned.plan.judged_user_metrics().values()),
        ]
        """The project's functions that turn scores into a verdict. What they use is every task's suite."""
        by_function: dict[object, Reach] = {}
        self._tasks = {name: self._reach_of(task, by_function) for name, task in planned.tasks.items()}
        self._declared = [*map(self._place, filter(_is_place, study.system))] or self._default_system()
        self.strategy_modules: set[Path] = set()
        """The modules that the strategies name themselves."""
        self._system = self._reach_of_system()
        self._readers: dict[tuple[Site, ...], list[str]] = {}

    @functools.cached_property
    def suite(self) -> dict[str, dict[str, str]]:
        """For each task, the hash of the code and the named data that it uses beyond its fingerprint."""
        found: dict[Reach, dict[str, str]] = {}
        for name, reach in self._tasks.items():
            if reach not in found:
                found[reach] = dict(sorted(self._hashes(self._planned.tasks[name], reach)))
        return {name: found[reach] for name, reach in self._tasks.items()}

    @functools.cached_property
    def system(self) -> dict[str, str]:
        """Hashes that tell whether the system has changed."""
        project, planned = self._project, self._planned
        variables = [strategy.env for strategy in planned.study.strategies.values()]
        statements = sorted(dump(node) for own in self._system.statements.values() for node in own.values())
        objects = strategy_fingerprint([*planned.objects.values(), variables, statements], [planned.study])
        return {STRATEGIES: objects, **{name: project.hash(name) for name in sorted(self._names_of_system)}}

    @functools.cached_property
    def _names_of_system(self) -> set[str]:
        project = self._project
        names = {project.name(path) for path in self._system.modules}
        for place in self._declared:
            files = [place / name for name in project.files(place)] if place.is_dir() else [place]
            names.update(map(project.name, files))
        return set(filter(None, names))

    @functools.cached_property
    def system_files(self) -> set[str]:
        """Those that are known before any trial runs, test files apart."""
        is_test = self._sources.is_test_code
        return {
            name
            for name in self._names_of_system
            if not (name.endswith(".py") and is_test(self._project.root / name))
        }

    def is_in_system_folder(self, name: str) -> bool:
        """It need not exist any more."""
        return self._is_declared(self._project.root / name)

    @property
    def strategy_code(self) -> dict[Path, dict[tuple[int, int], ast.AST]]:
        """The parts of the system that stand in test files."""
        return {path: nodes for path, nodes in self._system.statements.items() if nodes}

    @functools.cached_property
    def depends(self) -> list[Path]:
        """What `depends=` names. A function stands for its module, unless that is the system's."""
        places = []
        for task in self._planned.tasks.values():
            for item in task.task.depends:
                if _is_place(item):
                    places.append(self._place(item, task.folder))
                elif (
                    file := source_file(
                        item if inspect.isroutine(item) or inspect.isclass(item) else type(item)
                    )
                ) and file not in self._system.used:
                    places.append(file)
        return places

    @property
    def case_code(self) -> set[Path]:
        """The modules that build the tasks' cases."""
        return self._cases.modules

    def gives_cases(self, sites: Sequence[Site]) -> bool:
        """Whether a file that was read with this call stack was read for the tasks' cases."""
        places = [(Path(_real(site.file)), site.line) for site in sites]
        is_for_cases = any(self._cases.covers(*place) or place[0] in self._cases.modules for place in places)
        return is_for_cases and not any(file in self._system.modules for file, _ in places)

    def is_own_test_code(self, sites: Sequence[Site]) -> bool:
        """Whether this call stack starts in one of the study's own files, or in a conftest.py."""
        path = Path(_real(sites[-1].file))
        return path in self._own_files or path.name == "conftest.py"

    @functools.cached_property
    def _cases(self) -> Reach:
        reach = Reach(self._sources)
        for task in {each.task for each in self._planned.tasks.values()}:
            reach.add_objects([task.cases] if callable(task.cases) else [])
            path = source_file(task.function)
            for scopes, node in locate(parse(path), task.function) if path else ():
                for call in getattr(node, "decorator_list", ()):
                    if path and isinstance(call, ast.Call) and dotted(call).endswith(".task"):
                        for given in (*call.args[:1], *(k.value for k in call.keywords if k.arg == "cases")):
                            reach.follow(path, scopes, given)
        reach.close(stop_at=self._system.modules)
        return reach

    @functools.cached_property
    def code(self) -> dict[str, str]:
        """The hash of each other file of Python that the tasks or the strategies use, for a frozen plan."""
        used = {name: digest for own in self.suite.values() for name, digest in own.items() if ".py" in name}
        return {**used, **{str(self._project.name(path)): _code_hash(path) for path in self._system.modules}}

    @functools.cached_property
    def named_files(self) -> set[str]:
        return {name for reach in set(self._tasks.values()) for name in self._named_by(reach)}

    def readers(self, name: str, sites: tuple[Site, ...]) -> list[str]:
        """The tasks for which a file was read with this call stack, or `SYSTEM`."""
        path = self._project.root / name
        if not sites or self._is_declared(path) or self._sources.is_test_code(path):
            return []
        if name.endswith(".py") and path in self._system.used:
            return []
        if sites not in self._readers:
            self._readers[sites] = self._readers_at([s._replace(file=_real(s.file)) for s in sites])
        return self._readers[sites]

    def changed_files(
        self, suite: Mapping[str, Mapping[str, str]], system: Mapping[str, str]
    ) -> dict[str, list[str]]:
        """For each task, the files of its suite that differ from those that an incumbent recorded."""
        changed = {}
        for task in suite.keys() & self._tasks.keys():
            before, now = suite[task], self.suite[task]
            names = {name for name, digest in before.items() if not self._is_same(name, digest, now)}
            # Code that is new to the task counts too, unless it only stopped being part of the system.
            added = {name for name in now.keys() - before.keys() if ".py" in name}
            names |= {name for name in added if system.get(name) != self._project.hash(name)}
            # Data that git ignores may not have been downloaded yet.
            names -= self._project.ignored(
                [name for name in names if not (self._project.root / name).exists()]
            )
            if names:
                changed[task] = sorted({name.partition("::")[0] for name in names})
        return changed

    def is_same_system(self, system: Mapping[str, str]) -> bool:
        now = self.system
        return now.keys() <= system.keys() and all(
            digest == (now.get(name) or self._project.hash(name)) for name, digest in system.items()
        )

    def _reach_of_system(self) -> Reach:
        study, reach = self._planned.study, Reach(self._sources)
        objects = [*self._planned.objects.values(), *self._planned.strategy_fixtures]
        reach.add_objects([*objects, *(item for item in study.system if not _is_place(item))])
        self.strategy_modules |= reach.direct
        for place in self._declared:
            names = self._project.files(place, ".py") if place.is_dir() else [""]
            files = (place / name for name in names if (place / name).suffix == ".py")
            reach.direct.update(file for file in files if not self._sources.is_test_code(file))
        # A prompt or a setting, as a strategy, has no code. The expression that gave it may have.
        file, line = study.created_at
        if file.suffix == ".py" and self._project.name(file) and file.is_file():
            module = parse(file)
            for call in ast.walk(module):
                is_study = isinstance(call, ast.Call) and dotted(call.func).endswith("Study")
                if isinstance(call, ast.Call) and is_study and call.lineno <= line <= (call.end_lineno or 0):
                    given = [*call.args[1:2], *(k.value for k in call.keywords if k.arg == "strategies")]
                    for node in given:
                        reach.follow(file.resolve(), scopes_at(module, line), node)
        reach.close()
        return reach

    def _reach_of(self, task: CollectedTask, known: dict[object, Reach]) -> Reach:
        if task.task not in known:
            known[task.task] = Reach(self._sources)
            known[task.task].add_objects([task.task.function, *task.support, *task.cases.values[:1]])
            known[task.task].add_objects(self._rules)
        return known[task.task]

    def _modules_of(self, reach: Reach) -> set[Path]:
        """The whole modules that a task uses, and that are not the system's."""
        if reach.direct and not reach.modules:
            reach.close(stop_at=self._system.used)
        return reach.modules

    def _hashes(self, task: CollectedTask, reach: Reach) -> Iterator[tuple[str, str]]:
        project, own_file = self._project, source_file(task.task.function)
        for path in self._modules_of(reach):
            yield str(project.name(path)), _code_hash(path)
        for path, nodes in reach.statements.items():
            if path != own_file and nodes:
                shared = self._system.statements.get(path, {})
                if dumps := sorted(dump(node) for start, node in nodes.items() if start not in shared):
                    yield str(project.name(path)), short_hash(dumps)
        # The task's fingerprint covers the rest of its own file, but not the fixtures that it never names.
        ignore = [self._planned.study, *self._planned.objects.values()]
        for fixture in task.support:
            if own_file and source_file(fixture) == own_file and project.name(own_file):
                name = f"{project.name(own_file)}::{fixture.__name__}"
                yield name, dependency_fingerprint(fixture, own_file.parent, ignore)
        for name in self._named_by(reach):
            yield name, project.hash(name)

    def _named_by(self, reach: Reach) -> list[str]:
        trees = [node for own in reach.statements.values() for node in own.values()]
        trees += [parse(path) for path in self._modules_of(reach)]
        texts = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
        endings = tuple(f"/{t.lstrip('./')}" for t in texts if type(t) is str and _FILE_NAME.fullmatch(t))
        names = [name for name in self._all_files if f"/{name}".endswith(endings)] if endings else []
        return [name for name in names if not self._is_declared(self._project.root / name)]

    @functools.cached_property
    def _all_files(self) -> list[str]:
        return self._project.files(self._project.root)

    def _readers_at(self, sites: Sequence[Site]) -> list[str]:
        system, tasks = self._system, self._tasks
        for site in sites:
            path = Path(site.file)
            # A helper that both sides call does not make the task's labels part of the system.
            is_shared = any(reach.covers(path, site.line) for reach in set(tasks.values()))
            is_statement = system.covers(path, site.line) and not is_shared
            if path in system.direct or (site.is_module and path in system.used) or is_statement:
                return [SYSTEM]
        path, line = Path(sites[-1].file), sites[-1].line
        # A function that remembers what it read serves every task that calls it, and not only the first.
        places = [(path, line), *((Path(s.file), s.line) for s in sites if remembers(Path(s.file), s.line))]
        readers = {
            reach
            for reach in set(tasks.values())
            if any(reach.covers(file, at) or file in self._modules_of(reach) for file, at in places)
        }
        if not readers and path in system.modules:
            return [SYSTEM]
        return [name for name, reach in tasks.items() if reach in readers]

    def _is_same(self, name: str, digest: str, now: Mapping[str, str]) -> bool:
        path = self._project.root / name
        if self._is_declared(path):
            return True
        if name in now:
            return digest == now[name]
        return digest == self._project.hash(name) or (path.suffix == ".py" and digest == _code_hash(path))

    def _is_declared(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._declared)) and not self._sources.is_test_code(path)

    def _place(self, item: Any, folder: Path | None = None) -> Path:
        """The file or folder that a path, a module or a module's name stands for."""
        folder = folder or self._planned.study.file.parent
        if not isinstance(item, ModuleType) and (folder / item).exists():
            return Path(folder / item).resolve()
        return module_path(item, folder).resolve()

    def _default_system(self) -> list[Path]:
        """With no strategies and no `system=`: the one package or module that the tasks import."""
        study = self._planned.study
        if not study.has_no_strategies or study.system:
            return []
        depends = [(item, task.folder) for task in self._planned.tasks.values() for item in task.task.depends]
        suite = [self._place(item, at) if _is_place(item) else source_file(item) for item, at in depends]
        files = {path for reach in self._tasks.values() for path in reach.direct}
        places = {_package_of(f) for f in files if not any(f.is_relative_to(s) for s in suite if s)}
        if len(places) > 1:
            raise study.error(
                f"its tasks import {some(sorted(place.name for place in places))}, and nothing says which is "
                "the system under test. Name it with Study(system=[…])."
            )
        return list(places)


def _is_place(item: object) -> bool:
    return isinstance(item, str | os.PathLike | ModuleType)


def _package_of(file: Path) -> Path:
    while (file.parent / "__init__.py").is_file():
        file = file.parent
    return file


def _code_hash(path: Path) -> str:
    """Of a module's syntax, so that comments and layout change nothing."""
    try:
        return dependency_fingerprint(path, path.parent) if path.is_file() else "missing"
    except InputError:
        return "invalid"


@functools.lru_cache(maxsize=4096)
def _real(file: str) -> str:
    return os.path.realpath(file)
