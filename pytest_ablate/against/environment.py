"""A virtual environment for the ref: its own packages and those that differ, with links to all the others.

Nothing is installed once the links are there, because an installer would write through them into the user's
environment.
"""

from __future__ import annotations

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from pytest_ablate.against.installed import PLUGIN, OwnPackage, Package, packages_in, site_folders
from pytest_ablate.against.paths import Paths
from pytest_ablate.against.requirements import Requirements, is_met, parsed, read_requirements
from pytest_ablate.errors import InputError
from pytest_ablate.text import clip

_TOOLS = frozenset({PLUGIN, "pytest", "pytest-xdist", "pluggy", "uv"})
"""They run the suite, so both sides have today's."""
_WOULD_REDIRECT_UV = ("UV_PROJECT_ENVIRONMENT", "UV_SYSTEM_PYTHON", "UV_PYTHON", "UV_EXACT", "VIRTUAL_ENV")


@dataclass(frozen=True)
class Environment:
    """Builds the ref's environment.

    Args:
        paths: The working tree and the ref's.
        installed: The user's packages, by name.
        own: Those of them that are the project's.
        variables: The process's, as the session found them.
    """

    paths: Paths
    installed: Mapping[str, Package]
    own: Sequence[OwnPackage]
    variables: Mapping[str, str]

    def build(self, folders: Sequence[str]) -> list[str]:
        """Return a phrase for each dependency that differs. `folders` are those whose requirements count."""
        venv.EnvBuilder(symlinks=True).create(self.paths.venv)
        self._install_own()
        before, now = (read_requirements(root, folders) for root in (self.paths.tree, self.paths.root))
        names = sorted({*before.lines, *now.lines} - _TOOLS - {own.package.name for own in self.own})
        changed = [name for name in names if before.lines[name] != now.lines[name]]
        self._require_current(changed, now)
        # A package that the branch lists and has not installed belongs to an extra that is not in use.
        in_use = [name for name in changed if name in self.installed or not now.lines[name]]
        wanted = [line for name in in_use for line in sorted(before.lines[name])]
        self._install_dependencies([*wanted, *self._unmet_by_own()], before, folders[0])
        fresh = packages_in([self.paths.site])
        self._link_the_rest([self.installed[name] for name in {*fresh, *self._own_names} & {*self.installed}])
        return list(self._differences(fresh, [name for name in changed if name in self.installed], before))

    @property
    def _own_names(self) -> set[str]:
        return {own.package.name for own in self.own}

    def _version(self, name: str) -> str | None:
        package = self.installed.get(canonicalize_name(name))
        return package.version if package else None

    def _install_own(self) -> None:
        arguments = []
        for own in self.own:
            source = self.paths.at_ref(own.source)
            if any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
                arguments += ["--editable", str(source)] if own.is_editable else [str(source)]
        if arguments:
            self._uv("the project could not be installed", ["install", "--no-deps", *arguments])

    def _require_current(self, changed: Sequence[str], now: Requirements) -> None:
        for name in (name for name in changed if name in self.installed):
            for requirement in filter(None, map(parsed, sorted(now.lines[name]))):
                if not requirement.url and not is_met(requirement, self._version(name)):
                    raise InputError(
                        f"the installed {name} {self._version(name)} is stale: the branch asks for "
                        f"{requirement}. Install the branch's dependencies, or both sides would run the old "
                        "one."
                    )

    def _unmet_by_own(self) -> Iterator[str]:
        """What the ref's own packages ask for and the user lacks, however they declare it."""
        own = packages_in([self.paths.site])
        for package in own.values():
            for requirement in filter(
                None, map(parsed, importlib.metadata.Distribution.at(package.record).requires or ())
            ):
                name = canonicalize_name(requirement.name)
                if (
                    name not in {*own, *_TOOLS}
                    and not requirement.url
                    and not is_met(requirement, self._version(name))
                ):
                    yield str(requirement)

    def _install_dependencies(self, wanted: Sequence[str], before: Requirements, folder: str) -> None:
        """Resolve them with the user's versions preferred, and install only what then differs."""
        if all(is_met(each, self._version(each.name)) for each in filter(None, map(parsed, wanted))):
            return
        needs = filter(None, map(parsed, importlib.metadata.requires(PLUGIN) or ()))
        pins = [
            line
            for name, lines in before.lines.items()
            if name not in _TOOLS
            for line in lines
            if "==" in line
        ]
        files = {
            "wanted": [*before.options, *wanted],
            "constraints": [
                f"{each.name}{each.specifier}" for each in (*needs, *filter(None, map(parsed, pins)))
            ],
            "resolved": [f"{name}=={package.version}" for name, package in self.installed.items()],
        }
        paths = {name: self.paths.folder / f"{name}.txt" for name in files}
        for name, lines in files.items():
            text = "\n".join(lines).replace("file://${TREE}", self.paths.tree.as_uri())
            paths[name].write_text(text, encoding="utf-8")
        failure = "the ref's dependencies could not be installed beside those of pytest-ablate"
        resolve = [
            "compile",
            str(paths["wanted"]),
            "-c",
            str(paths["constraints"]),
            "-o",
            str(paths["resolved"]),
        ]
        self._uv(failure, [*resolve, "--no-header", "--no-annotate"], folder)
        resolved = filter(None, map(parsed, paths["resolved"].read_text(encoding="utf-8").splitlines()))
        differing = [
            str(each)
            for each in resolved
            if not is_met(each, self._version(each.name))
            and canonicalize_name(each.name) not in self._own_names
        ]
        paths["wanted"].write_text("\n".join([*before.options, *differing]), encoding="utf-8")
        self._uv(failure, ["install", "--no-deps", "-r", str(paths["wanted"])], folder)

    def _differences(
        self, fresh: Mapping[str, Package], changed: Sequence[str], before: Requirements
    ) -> Iterator[str]:
        for name in sorted({*fresh, *changed} - self._own_names):
            now = self._version(name)
            if name in fresh:
                yield f"{name} {fresh[name].version} → {now or 'not installed'}"
            elif before.lines[name]:
                yield f"{name} is {now} on both sides, since the ref allows that version"
            else:
                yield f"{name} {now} is new, and is there for both sides"

    def _uv(self, failure: str, arguments: Sequence[str], folder: str = ".") -> None:
        import uv

        env = {name: value for name, value in self.variables.items() if name not in _WOULD_REDIRECT_UV}
        # A private package's name must not be looked up on the public index.
        for theirs, ours in (("INDEX_URL", "DEFAULT_INDEX"), ("EXTRA_INDEX_URL", "INDEX")):
            if f"PIP_{theirs}" in env and f"UV_{theirs}" not in env:
                env.setdefault(f"UV_{ours}", env[f"PIP_{theirs}"])
        if links := [
            each for each in env.get("PIP_FIND_LINKS", "").split() if "://" in each or Path(each).is_dir()
        ]:
            env.setdefault("UV_FIND_LINKS", ",".join(links))
        command = [uv.find_uv_bin(), "pip", *arguments, "--quiet", "--python", str(self.paths.python)]
        cwd = next(path for path in (self.paths.tree / folder, self.paths.tree) if path.is_dir())
        done = subprocess.run(command, cwd=cwd, env=self.paths.variables(env), capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"{failure}. uv said:\n{clip(done.stderr.strip(), 4_000)}")

    def _link_the_rest(self, replaced: Sequence[Package]) -> None:
        left_out = {Path(os.path.normpath(p.record.parent / name)) for p in replaced for name in p.files}
        opened = {parent for path in left_out for parent in path.parents}
        for folder in site_folders():
            for entry in folder.iterdir():
                target = self.paths.site / entry.name
                if entry.suffix in (".pth", ".egg-link") and entry not in left_out and not target.exists():
                    target.write_text(self.paths.moved(entry.read_text(encoding="utf-8")), encoding="utf-8")
                else:
                    _link(entry, target, left_out, opened)
        for script in Path(sysconfig.get_path("scripts")).iterdir():
            target = self.paths.python.with_name(script.name)
            if script.is_file() and script not in left_out and not os.path.lexists(target):
                self._copy_script(script, target)

    def _copy_script(self, script: Path, target: Path) -> None:
        """A Python script names its interpreter, which must be the ref's."""
        theirs = os.fsencode(Path(sys.executable).with_name("python"))
        try:
            with script.open("rb") as file:
                start = file.read(1024)
        except OSError:
            return
        if start.startswith(b"#!") and theirs in start:
            target.write_bytes(script.read_bytes().replace(theirs, os.fsencode(self.paths.python), 1))
            target.chmod(0o755)
        else:
            target.symlink_to(script)


def _link(source: Path, target: Path, left_out: Collection[Path], opened: Collection[Path]) -> None:
    """A folder that has a file to leave out, or that the ref's packages share, is linked piece by piece."""
    if source in left_out or source.name == "__pycache__" or target.is_symlink():
        return
    if source.is_dir() and (source in opened or target.is_dir()):
        for entry in source.iterdir():
            _link(entry, target / entry.name, left_out, opened)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source)
