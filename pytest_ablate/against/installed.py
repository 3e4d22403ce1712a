"""What is installed beside pytest, and which of it is the project's own code."""

from __future__ import annotations

import contextlib
import csv
import functools
import importlib.util
import json
import site
import sys
import sysconfig
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from pytest_ablate.errors import InputError
from pytest_ablate.project import Project
from pytest_ablate.text import some

PLUGIN = "pytest-ablate"
_NOT_THE_PROJECT = {"test", "tests", "fixtures", "examples", "docs", "vendor", "third_party", "build"}


@dataclass(frozen=True)
class Package:
    """One installed distribution."""

    name: str
    version: str
    record: Path
    """Its `.dist-info` folder."""

    @functools.cached_property
    def files(self) -> list[str]:
        """By their paths from the folder that it is installed in."""
        try:
            with (self.record / "RECORD").open(encoding="utf-8", newline="") as file:
                return [row[0] for row in csv.reader(file) if row]
        except OSError:
            return [self.record.name]

    @functools.cached_property
    def origin(self) -> tuple[Path | None, bool]:
        """The file or folder that it was installed from, and whether it is editable."""
        try:
            told = json.loads((self.record / "direct_url.json").read_bytes())
        except (OSError, ValueError):
            return None, False
        address = urlsplit(told["url"])
        path = Path(url2pathname(address.path)).resolve() if address.scheme == "file" else None
        return path, bool(told.get("dir_info", {}).get("editable"))


@dataclass(frozen=True)
class OwnPackage:
    """A distribution that was built from the project."""

    package: Package
    source: Path
    """The folder of its pyproject.toml or setup.py."""

    @property
    def is_editable(self) -> bool:
        return self.package.origin[1]

    @property
    def modules(self) -> set[str]:
        """The top-level names that a plain install of it gives."""
        files = () if self.is_editable else (name for name in self.package.files if name.endswith(".py"))
        return {Path(name).parts[0].removesuffix(".py") for name in files} - {".."}


def site_folders() -> list[Path]:
    """Where this interpreter finds installed packages, in the order in which it looks."""
    known = {*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")}
    return [Path(entry) for entry in dict.fromkeys(sys.path) if entry in known and Path(entry).is_dir()]


def packages_in(folders: Iterable[Path]) -> dict[str, Package]:
    found: dict[str, Package] = {}
    for folder in folders:
        for record in folder.glob("*-*.dist-info"):
            name, _, version = record.stem.partition("-")
            found.setdefault(canonicalize_name(name), Package(canonicalize_name(name), version, record))
    return found


def own_packages(
    project: Project, installed: dict[str, Package], differing: Collection[str]
) -> list[OwnPackage]:
    """Those installed from a folder of the project, or that have the name of one: a wheel tells no more."""
    sources = dict(_built_from(project, installed, differing))
    for name in project.files(project.root, "pyproject.toml"):
        if _NOT_THE_PROJECT.isdisjoint(Path(name).parts):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                declared = tomllib.loads((project.root / name).read_text(encoding="utf-8-sig"))
                table = declared.get("project") or declared["tool"]["poetry"]
                sources[canonicalize_name(table["name"])] = (project.root / name).parent
    for package in installed.values():
        path, _ = package.origin
        if path and path.is_dir() and project.name(path / "pyproject.toml"):
            sources[package.name] = path
    return [
        OwnPackage(installed[name], sources[name])
        for name in sorted(sources.keys() & installed.keys() - {PLUGIN})
    ]


def _built_from(
    project: Project, installed: dict[str, Package], names: Iterable[str]
) -> Iterator[tuple[str, Path]]:
    """The packages that hold a copy of one of these files, each with the folder that it is built from."""
    folders = site_folders()
    for parts in (Path(name).parts for name in names):
        for start in range(len(parts) - 1) if _NOT_THE_PROJECT.isdisjoint(parts) else ():
            home, copy = project.root.joinpath(*parts[:start]), "/".join(parts[start:])
            if not (home / "__init__.py").exists() and any((folder / copy).is_file() for folder in folders):
                builds = (
                    p
                    for p in (home, *home.parents)
                    if (p / "setup.py").is_file() or (p / "pyproject.toml").is_file()
                )
                source = next((path for path in builds if path.is_relative_to(project.root)), None)
                yield from (
                    (name, source) for name, package in installed.items() if source and copy in package.files
                )


def sources_of(own: OwnPackage, project: Project, differing: Collection[str]) -> set[str]:
    """The project's files that a plain install copied, or would copy now. It refuses one that is stale.

    The branch's side would otherwise run whatever was there when it was installed.
    """
    folder = own.package.record.parent
    in_use = {name for name in own.modules if _is_imported_from(name, folder)}
    copied = [name for name in own.package.files if Path(name).parts[0].removesuffix(".py") in in_use]
    prefix = "" if own.source == project.root else f"{project.name(own.source)}/"
    by_name = defaultdict(list)
    for name in {*(prefix + name for name in project.files(own.source) if copied), *differing}:
        if not name.removeprefix(prefix).startswith("build/"):  # setuptools leaves a copy there
            by_name[Path(name).name].append(name)
    is_renamed = not any(
        f"/{each}".endswith(f"/{name}") for name in copied for each in by_name[Path(name).name]
    )
    sources: set[str] = set()
    stale: set[str] = set()
    for name in copied:
        own_files = [each for each in by_name[Path(name).name] if each.startswith(prefix)]
        # The package's folder may have another name in the project, as with setuptools' package-dir.
        ending = name.split("/", 1)[-1] if is_renamed else name
        found = [each for each in own_files if f"/{each}".endswith(f"/{ending}")]
        same = [each for each in found if _is_same(project.root / each, folder / name)]
        sources.update(same or found)
        stale.update(() if same else found[:1])
    homes = tuple({f"{Path(name).parent.as_posix()}/" for name in sources if name.endswith("/__init__.py")})
    added = {
        name for name in differing if name.startswith(homes) and (project.root / name).is_file()
    } - sources
    # A test file or a picture may rightly be left out of a package.
    stale |= {name for name in added if name.endswith(".py") and "test" not in name.removeprefix(prefix)}
    if stale:
        raise InputError(
            f"the installed {own.package.name} is stale: {some(sorted(stale))} changed since it was "
            "installed, so the branch's side would run old code. Install it again: `pip install -e "
            f"{own.source}`."
        )
    return sources | added


def _is_imported_from(module: str, folder: Path) -> bool:
    """Not so where the project's folder comes first on the path."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return False
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(place and Path(place).is_relative_to(folder) for place in places)


def _is_same(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and one.read_bytes() == other.read_bytes()
