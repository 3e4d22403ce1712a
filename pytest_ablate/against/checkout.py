"""Makes one commit ready to run: its files, today's suite over them, and its environment."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from pytest_ablate.against import tripwire
from pytest_ablate.against.environment import Environment
from pytest_ablate.against.history import differing_files, write_tree
from pytest_ablate.against.installed import own_packages, packages_in, site_folders, sources_of
from pytest_ablate.against.moved_files import follow_moves
from pytest_ablate.against.paths import Paths, interpreter_folders
from pytest_ablate.against.requirements import NOT_READ
from pytest_ablate.against.suite import StudyFiles, require_one_system
from pytest_ablate.against.suite_edits import Branch, suite_edits
from pytest_ablate.errors import InputError
from pytest_ablate.project import REF_FOLDER, Project
from pytest_ablate.settings import Settings
from pytest_ablate.store.run import RefChanges
from pytest_ablate.text import some

_LARGEST_COPY = 64 * 2**20
"""A carried file that is larger, such as a model's weights, is linked."""


@dataclass(frozen=True)
class Checkout:
    """A commit that is ready to run, as plain data that a worker on the same machine can use too."""

    paths: Paths
    variables: dict[str, str]
    """The environment variables of its processes."""
    unsettled: frozenset[str]
    """The files that differ from the ref's, and that are not declared to be suite."""
    copied: frozenset[str]
    """Those of which the baseline has today's version."""
    changes: dict[str, RefChanges]
    """By study."""


def check_out(
    studies: Sequence[StudyFiles],
    commit: str,
    settings: Settings,
    variables: Mapping[str, str],
    rootdir: Path,
    cleanup: contextlib.ExitStack,
) -> Checkout:
    """For the studies against this commit. `variables` are as they were before any conftest.py ran."""
    project = studies[0].project
    differing = {name for name in differing_files(project.root, commit) if project.name(project.root / name)}
    installed = packages_in(site_folders())
    own = own_packages(project, installed, differing)
    from_installs = {name for package in own for name in sources_of(package, project, differing)}
    systems = [study.system(from_installs) for study in studies]
    copied = {name for study, system in zip(studies, systems, strict=True) for name in study.suite(system)}
    declared = {name for study in studies for name in study.declared()}
    for study in studies:
        require_one_system(study, own)
    homes = {(project.root / name).parent for name in {*copied}.union(*systems)}
    folders = _dependency_folders(project, [rootdir, *(package.source for package in own), *sorted(homes)])
    if unread := sorted(
        differing & {Path(f, name).as_posix() for f in folders for name in NOT_READ} - declared
    ):
        raise InputError(
            f"{some(unread)} changed since that ref, and no environment can be built from it. If both sides "
            "may run in today's, name it in a task's depends=."
        )

    carried = [file for path in settings.carry for file in _carried(path, project)]
    large = [file for file in carried if file.stat().st_size > _LARGEST_COPY]
    weights = [Path(settings.model)] if settings.model and Path(settings.model).is_file() else []
    model = [path for path in weights if project.ignored([str(path)])]
    shared = (*interpreter_folders(), settings.dir.resolve(), *large, *model)
    paths = Paths(
        project.root,
        _new_folder(project.root, cleanup),
        tuple(p for p in shared if project.root in p.parents),
    )
    write_tree(project.root, commit, paths.tree, variables)
    edited = differing & copied
    branch = Branch(paths, edited, follow_moves(differing, edited, paths), all_gated=bool(settings.gate))
    edits = {study.planned.name: suite_edits(study, studies, branch) for study in studies}
    _overlay(paths, [*(project.root / name for name in copied), *carried], linked=large)
    dependencies = Environment(paths, installed, own, variables).build(folders)
    _arm_tripwire(paths)

    changes = {}
    for study, system in zip(studies, systems, strict=True):
        in_system = {
            name for name in differing if name in system or study.footprint.is_in_system_folder(name)
        }
        changes[study.planned.name] = RefChanges(
            system=tuple(sorted(in_system - copied)),
            suite=tuple(sorted(edited)),
            others=tuple(sorted(differing - in_system - copied)),
            dependencies=tuple(dependencies),
            weakened=edits[study.planned.name].weakened,
            added=edits[study.planned.name].added,
            faults=(
                *study.faults(system | in_system, copied, differing),
                *study.changed_strategies(commit, branch.moved),
                *study.lacking_at_ref(system, edited, commit, paths.tree),
            ),
        )
    return Checkout(
        paths, paths.variables(variables), frozenset(differing - declared), frozenset(copied), changes
    )


def _dependency_folders(project: Project, places: Iterable[Path]) -> list[str]:
    """These folders and those above them, by their names in the project."""
    folders = (folder for place in places for folder in (place.resolve(), *place.resolve().parents))
    inside = (folder.relative_to(project.root) for folder in folders if folder.is_relative_to(project.root))
    return [folder.as_posix() for folder in dict.fromkeys(inside)] or ["."]


def _carried(path: Path, project: Project) -> list[Path]:
    """The ignored files at or under a path. One outside the project only says that both sides may use it."""
    if not path.is_relative_to(project.root) or not path.exists():
        return []
    files = [
        file
        for file in (path.rglob("*") if path.is_dir() else [path])
        if file.is_file() and file.suffix != ".pyc"
    ]
    names = {file.relative_to(project.root).as_posix(): file for file in files}
    ignored = project.ignored(names)
    if files and not ignored:
        raise InputError(
            f"the setting carry names {path.relative_to(project.root)}, which git does not ignore. "
            "If it is part of the suite, name it in a task's depends=."
        )
    return [names[name] for name in sorted(ignored)]


def _new_folder(root: Path, cleanup: contextlib.ExitStack) -> Path:
    """A locked folder that goes with the session. Those that killed sessions left go now."""
    places = (Path(folder).resolve() for folder in (tempfile.gettempdir(), "/tmp"))
    parent = next(place for place in places if not place.is_relative_to(root))
    for lock in parent.glob(f"{REF_FOLDER}*/held"):
        with contextlib.suppress(OSError), filelock.FileLock(lock.with_name("lock"), blocking=False):
            shutil.rmtree(lock.parent, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=REF_FOLDER, dir=parent))
    cleanup.enter_context(filelock.FileLock(folder / "lock", thread_local=False))
    (folder / "held").touch()
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _overlay(paths: Paths, files: Iterable[Path], linked: Sequence[Path]) -> None:
    for file in files:
        target = paths.tree / file.relative_to(paths.root)
        # A link of the ref's, among its folders too, could lead the copy out of its tree.
        if not target.parent.resolve().is_relative_to(paths.tree) or target.is_dir():
            continue
        target.unlink(missing_ok=True)
        if file.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            if file in linked:
                target.symlink_to(file)
            else:
                shutil.copy(file, target)


def _arm_tripwire(paths: Paths) -> None:
    name = "_pytest_ablate_tripwire"
    for suffix in (".py", ".pth"):  # a session within a baseline has links by these names
        (paths.site / f"{name}{suffix}").unlink(missing_ok=True)
    shutil.copyfile(tripwire.__file__, paths.site / f"{name}.py")
    arguments = (str(paths.root), [*map(str, paths.shared)], str(paths.alarms))
    (paths.site / f"{name}.pth").write_text(
        f"import {name}; {name}.watch(*{arguments!a})\n", encoding="ascii"
    )
