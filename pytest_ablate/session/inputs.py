"""Everything that could change a trial, each under a name and with a hash, as a run records it.

| name | is |
| --- | --- |
| `prompts/system.txt` | a file of the project that the run read, or a Python file that git does not track |
| `tracked:PATH` | a file that git tracks, whatever reads it |
| `git:REF:PATH` | a file that `read_at` read |
| `settings:PATH` | pyproject.toml or pytest's own file, without this plugin's settings |
| `setting:model` | the `model` setting |
| `env:NAME`, `dotenv:PATH` | a variable that the project read, and a `.env` file; without their secrets |
| `option:NAME` | an option of the project's or of another plugin |
| `absent:PATH`, `listing:PATH` | a file that the project looked for in vain, and a folder that it listed |
| `installed:NAME`, `module:PATH` | a package's version, and an imported file from outside the project |
"""

from __future__ import annotations

import contextlib
import fnmatch
import os
import platform
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from pytest_ablate.files import short_hash
from pytest_ablate.project import REF_FOLDER, Project
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.session.reads import ALL, Read, Reads, is_volatile, stamp_of
from pytest_ablate.store.redact import is_env_file, read_env_file, without_shapes
from pytest_ablate.study.footprint import Footprint
from pytest_ablate.study.planning import CollectedStudy

_ONLY_A_SECRET = re.compile(
    r"API_?KEY|SECRET|PASSW|CREDENTIAL|WEBHOOK|(KEYS?|TOKEN|(^|_)(PAT|PASS|AUTH))(_ID|_?\d+)?$", re.I
)
"""Stricter than redaction is: `MAX_TOKENS` and `TOKEN_MODEL` do change trials."""
_NAMES_A_KEY = re.compile(r"(?<!API)(?<!SECRET)(?<!ACCESS)(?<!PRIVATE)_KEY$", re.I)
_WORDS = re.compile(r"'?[a-z]{1,14}\d{0,3}([-_./]([a-z]{1,14}\d{0,3}|\d{1,4}))*'?")
"""No credential reads like `prompt_v2`, so such a `PROMPT_KEY` is a setting."""
_SETTINGS_FILE = re.compile(
    r"""["'](\.env[\w.]*|[\w./-]{1,200}\.(?:json|ya?ml|toml|ini|cfg|conf|env|txt))["']"""
)
_OWN_OPTION = re.compile(r"--ablate-(budget|max-concurrency|dir|ledger|pack|reuse)([= ]\S+)?")
_OWN_KEY = re.compile(r"^\s*ablate_\w+\s*[=:].*$", re.M)


_SCRIPTS = (".py", ".sh", ".js")
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
EDITED = "edited:"
"""Before a file's name, this tells the recorder that the file was used after it had changed."""
UNHASHED = ""
"""In place of a variable's hash. A worker's value may come from the controller's conftest.py, and not from
the user, so the controller takes the hash."""


class Sink(Protocol):
    """Where a process sends what it reads: the session itself, or a worker's channel to it."""

    def note_source(self, name: str, digest: str | None) -> None: ...
    def note_reader(self, study: str, reader: str, name: str) -> None: ...


class Inputs:
    """Names and hashes all that a session's trials depend on."""

    def __init__(self, options: SessionOptions, reads: Reads, studies: Sequence[CollectedStudy]) -> None:
        self.project = Project(options.root)
        self.footprints = {planned.name: Footprint(planned, self.project) for planned in studies}
        self._options = options
        self._reads = reads
        self._settings = {name for path in options.config_files if (name := self.project.name(path))}
        settings = options.settings
        own = (
            settings.dir,
            settings.ledger,
            options.merge,
            options.replay,
            options.baseline,
            *options.outputs,
        )
        self._own = tuple(f"{name}/" for path in own if path and (name := self.project.name(path)))
        self._hashed: set[str] = set()

    def at_start(self) -> dict[str, str]:
        """The inputs that are known before any trial runs."""
        project = self.project
        tracked = project.tracked()
        untracked = [name for name in project.files(project.root, ".py") if name not in tracked]
        names = [
            *filter(str.isprintable, untracked),
            *(f"settings:{name}" for name in sorted(self._settings)),
        ]
        return {
            **{name: self.hash(name) for name in names if not self._is_own(name)},
            **{
                f"tracked:{name}": self.hash(f"dotenv:{name}") if is_env_file(Path(name).name) else digest
                for name, digest in tracked.items()
                if not self._is_own(name)
            },
            **{f"installed:{name}": version for name, version in _installed().items()},
            **{
                f"option:{name}": short_hash(_without_secrets({name: value}))
                for name, value in self._options.custom.items()
            },
            **{
                f"setting:carry {self.project.name(path) or path}": "set"
                for path in self._options.settings.carry
            },
            "setting:model": self._model(),
        }

    def _model(self) -> str:
        """The `model` setting, which chooses what the strategies run."""
        model = self._options.settings.model
        if not model:
            return "unset"
        # A file is known by its content, wherever it lies. An address may hold a password.
        return (
            f"{Path(model).name} {self.project.hash(model)}" if Path(model).is_file() else short_hash(model)
        )

    def hash(self, name: str) -> str:
        """An input that is known by being read, as it is now."""
        kind, _, rest = name.partition(":")
        environment = self._reads.environment
        if name == f"env:{ALL}":
            return short_hash(sorted(key for key in _without_secrets(environment) if not is_volatile(key)))
        if kind == "env":
            return short_hash(_without_secrets({rest: environment[rest]} if rest in environment else {}))
        if kind == "dotenv":
            return short_hash(sorted(_without_secrets(read_env_file(self.project.root / rest)).items()))
        if kind == "absent":
            return "present" if os.path.exists(self.project.root / rest) else "absent"  # noqa: PTH110
        if kind == "listing":
            return short_hash(self._listing(rest))
        if kind == "settings":
            return short_hash(_without_own_settings(self.project.root / rest))
        return self.project.hash(rest if kind == "module" else name)

    def watch(self, sink: Sink) -> None:
        """Send the sink what this process has read so far, and what it reads from now on."""
        for footprint in self.footprints.values():
            for name in footprint.named_files:
                path = str(self.project.root / name)
                self._reads.stamps.setdefault(path, stamp_of(path))
                self._note(Read("shared", path), sink)
        self._note_absent(self.project.root / ".env", sink)
        self._reads.report_to(lambda read: self._note(read, sink))

    def note_written(self, sink: Sink) -> None:
        """A file that a database or a program changed while trials ran is their output, and no input."""
        for path, stamp in list(self._reads.stamps.items()):
            if stamp_of(path) != stamp and not path.endswith(_SCRIPTS):
                self._note(Read("written", path), sink)

    def _note(self, read: Read, sink: Sink) -> None:
        if read.kind == "variable":
            if read.name.isprintable():
                sink.note_source(f"env:{read.name}", UNHASHED)
            return
        name = self.project.name(read.name)
        if read.kind == "folder":
            if name and not self._is_own(name):
                self._note_once(f"listing:{name}", sink)
        elif read.kind == "file" and is_env_file(Path(read.name).name) and read.name.isprintable():
            self._note_once(f"dotenv:{name or read.name}", sink)
        elif name is None:
            is_module = read.kind == "file" and read.name.endswith(".py") and read.name.isprintable()
            if is_module and REF_FOLDER not in read.name:  # the plan names a ref's files by its commit
                self._note_once(f"module:{read.name}", sink)
        elif read.kind == "ref":
            self._note_once(f"git:{read.ref}:{name}", sink)
        elif self._is_own(name):
            return
        elif read.kind == "written":
            sink.note_source(name, None)
        elif read.kind == "edited":
            if not name.endswith(_DATABASES):
                sink.note_source(f"{EDITED}{name}", None)
        elif os.path.isfile(read.name):  # noqa: PTH113
            if name.endswith(".py") and name not in self._hashed:
                self._note_names_in(Path(read.name), sink)
            self._note_once(name, sink)
            for study, footprint in self.footprints.items():
                for reader in footprint.readers(name, read.sites):
                    sink.note_reader(study, reader, name)
        elif read.sites:
            self._note_absent(Path(read.name), sink)

    def _note_names_in(self, source: Path, sink: Sink) -> None:
        """`Path.exists` has no audit event, so the settings files that a module spells stand in for it."""
        with contextlib.suppress(OSError):
            for name in _SETTINGS_FILE.findall(source.read_text(encoding="utf-8", errors="replace")):
                for folder in (self.project.root, source.parent):
                    self._note_absent(folder / name, sink)

    def _note_absent(self, path: Path, sink: Sink) -> None:
        name = self.project.name(path)
        if name and not self._is_own(name) and self.hash(f"absent:{name}") == "absent":
            # A `.env` file that appears with only a forgotten key in it is no change.
            self._note_once(f"dotenv:{name}" if is_env_file(path.name) else f"absent:{name}", sink)

    def _listing(self, folder: str) -> list[str]:
        try:
            paths = sorted((self.project.root / folder).iterdir())
        except OSError:
            return []
        shown = (path for path in paths if not path.name.startswith((".", "__pycache__")))
        return [path.name for path in shown if not self._is_own(self.project.name(path) or "")]

    def _note_once(self, name: str, sink: Sink) -> None:
        if name not in self._hashed:
            self._hashed.add(name)
            sink.note_source(name, self.hash(name))

    def _is_own(self, name: str) -> bool:
        """What the session reads or writes for its own sake, such as a newer ledger or a report."""
        return name in self._settings or f"{name}/".startswith(self._own)


def _without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables less their secrets, so that a mended key is no change and no hash of one is stored."""
    return {
        name: without_shapes(value, labelled=False)
        for name, value in variables.items()
        if not _ONLY_A_SECRET.search(name) or (_NAMES_A_KEY.search(name) and _WORDS.fullmatch(value))
    }


def _without_own_settings(path: Path) -> list[str]:
    """The words of a configuration file, less this plugin's settings, so that a budget can be raised."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return []
    if path.suffix == ".toml":
        with contextlib.suppress(tomllib.TOMLDecodeError):
            text = "\n".join(sorted(_lines(tomllib.loads(text), "")))
    return _OWN_OPTION.sub("", _OWN_KEY.sub("", text)).split()


def _lines(table: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key, value in table.items():
        if f"{prefix}{key}" == "tool.ablate" or key.startswith("ablate_"):
            continue
        if isinstance(value, dict):
            yield from _lines(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {' '.join(map(str, value)) if isinstance(value, list) else value}"


def _installed() -> dict[str, str]:
    """Each package's version, from its folder's name: `importlib.metadata` takes a hundred times as long."""
    versions = {"python": platform.python_version()}
    for folder in map(os.path.abspath, sys.path):
        for entry in _package_records(folder):
            name, _, version = entry.rpartition(".")[0].partition("-")
            # A package from git keeps its version from one commit to the next.
            if os.path.isfile(origin := f"{folder}/{entry}/direct_url.json"):  # noqa: PTH113
                with contextlib.suppress(OSError):
                    commits = re.findall(r'"commit_id": "(\w{10})', Path(origin).read_text("utf-8"))
                    version = "+".join([version, *commits])
            if entry.isprintable():
                versions.setdefault(name.lower(), version)
    return versions


def _package_records(folder: str) -> list[str]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a `Path` for each entry takes ten times as long)
    except OSError:  # not a folder
        return []
    return [*fnmatch.filter(names, "*.dist-info"), *fnmatch.filter(names, "*-*.egg-info")]
