"""What a tree asks to have installed, from its lists of dependencies and its lock files."""

from __future__ import annotations

import fnmatch
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pytest_ablate.errors import InputError

_LISTS = ("*requirements*.txt", "*constraints*.txt", "requirements/*.txt")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
NOT_READ = (
    "Pipfile.lock",
    "environment.yml",
    "environment.yaml",
    "conda-lock.yml",
    "pixi.lock",
    ".python-version",
)
"""Files of which the plugin cannot build an environment."""
_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[ =]*(\S+)")
_INDEX_OPTION = re.compile(r"(-f|--find-links|-i|--index-url|--extra-index-url)[ =]+(\S+)|--no-index")


@dataclass
class Requirements:
    """The requirements of some folders of one tree."""

    lines: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By package."""
    options: list[str] = field(default_factory=list)
    """The lines that say where packages come from."""


def read_requirements(root: Path, folders: Iterable[str]) -> Requirements:
    """Paths within `root` are written from `${TREE}`, so that equal trees give equal lines."""
    found, seen = Requirements(), set()
    for folder in (root / name for name in folders):
        paths = [folder / name for name in ("pyproject.toml", *_LOCKS)]
        paths += (path for pattern in _LISTS for path in sorted(folder.glob(pattern)))
        while paths:
            if (path := paths.pop(0).resolve()) in seen:
                continue
            seen.add(path)
            try:
                lines = list(_lines_of(path)) if path.is_file() else []
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(f"{path.name} cannot be read for its dependencies: {error}") from None
            for line in lines:
                if included := _INCLUDE.fullmatch(line):
                    paths.append(path.parent / included[2])
                elif line.startswith("-"):
                    found.options.append(line)
                elif requirement := parsed(line):
                    text = str(requirement).replace(root.as_uri(), "file://${TREE}")
                    found.lines[canonicalize_name(requirement.name)].add(text)
    return found


def parsed(line: str) -> Requirement | None:
    """None unless it is a requirement that applies on this machine."""
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return None
    return requirement if not requirement.marker or requirement.marker.evaluate({"extra": ""}) else None


def is_met(requirement: Requirement, version: str | None) -> bool:
    """An address says nothing of a version, so it never is."""
    return (
        version is not None
        and not requirement.url
        and requirement.specifier.contains(version, prereleases=True)
    )


def _lines_of(path: Path) -> Iterator[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if path.name == "pyproject.toml":
        declared = tomllib.loads(text)
        project = declared.get("project", {})
        groups = [
            *project.get("optional-dependencies", {}).values(),
            *declared.get("dependency-groups", {}).values(),
        ]
        lines = (line for group in (project.get("dependencies", ()), *groups) for line in group)
        yield from (line for line in lines if isinstance(line, str))
    elif path.name in _LOCKS:
        locked = tomllib.loads(text)
        yield from filter(
            None, (_pin(each, path.parent) for each in locked.get("package", locked.get("packages", ())))
        )
    else:
        for line in text.replace("\\\n", " ").splitlines():
            yield _listed(re.sub(r"(^|\s)(#|--hash).*", "", line).strip(), path.parent)


def _listed(line: str, folder: Path) -> str:
    """A line of a requirements file, with its paths made absolute, and a name for a wheel or an address."""
    if option := _INDEX_OPTION.fullmatch(line):
        return (
            f"--find-links {(folder / option[2]).as_uri()}"
            if option[2] and (folder / option[2]).is_dir()
            else line
        )
    if fnmatch.fnmatch(line, "*-*.whl") and "@" not in line:
        address = line if "://" in line else (folder / line).resolve().as_uri()
        return f"{line.rpartition('/')[2].partition('-')[0]} @ {address}"
    if unnamed := re.fullmatch(r"(?:-e +)?((?:git|https?)[+:]\S+)", line):
        name = re.search(r"egg=([\w.-]+)|/([\w-]+)(?:\.git)?(?:@[^/]*)?$", unnamed[1])
        return f"{name[1] or name[2]} @ {unnamed[1]}" if name else ""
    return "" if line.startswith("-") and not _INCLUDE.fullmatch(line) else line


def _pin(package: dict[str, Any], folder: Path) -> str | None:
    """A lock file's entry as a requirement. None for a package that is a folder of the project."""
    name, source = package["name"], {**package, **package.get("source", {}), **package.get("vcs", {})}
    if source.keys() & {"editable", "virtual", "directory"} or source.get("type") == "directory":
        return None
    marker: Any = " or ".join(f"({each})" for each in package.get("resolution-markers", ()))
    marker = marker or package.get("marker") or package.get("markers")
    ending = f" ; {marker}" if isinstance(marker, str) and "extra" not in marker else ""
    if "git" in source or source.get("type") == "git":
        address, _, commit = (source.get("git") or source["url"]).partition("#")
        commit = (
            commit or source.get("resolved_reference") or source.get("commit-id") or source.get("revision")
        )
        return f"{name} @ git+{address.partition('?')[0]}@{commit}{ending}"
    if "path" in source:
        return f"{name} @ {(folder / source['path']).resolve().as_uri()}{ending}"
    if "url" in source and source.get("type") != "legacy":
        return f"{name} @ {source['url']}{ending}"
    return f"{name}=={package['version']}{ending}"
