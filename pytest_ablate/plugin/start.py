"""Under `--ablate`: read the options, and register the plugins for this process's role."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_ablate import settings
from pytest_ablate.calls.watcher import Watcher
from pytest_ablate.errors import InputError
from pytest_ablate.plugin import compat, output, timers
from pytest_ablate.plugin.arguments import INI
from pytest_ablate.plugin.collection import Collection
from pytest_ablate.plugin.output import usage_errors
from pytest_ablate.plugin.trials import WATCHER
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.session.reads import Reads
from pytest_ablate.store.redact import redact
from pytest_ablate.store.runs import note_session
from pytest_ablate.study.gates import parse_gates
from pytest_ablate.study.refs import at
from pytest_ablate.study.study import Study

_CLASHES = (
    ("against", "baseline", "a study has one baseline"),
    ("shard", "merge", "shards run first, and are merged in a later session"),
    ("shard", "early_stop", "no shard sees enough of the study to stop it"),
    ("merge", "early_stop", "the shards have already run"),
    ("shard", "promote", "promote when you merge"),
    ("labels", "early_stop", "the sheet's cases were drawn from all of them"),
    ("labels", "shard", "give the labels when you merge"),
    ("labels", "promote", "a receipt is verified from its scores alone"),
    ("promote", "early_stop", "the ledger needs a score for every case"),
)
_NO_EFFECT = (
    *("general", "collect", "debugconfig", "logging", "terminal reporting", "pytest-warnings"),
    *("ablate", "xdist", "cov", "timeout", "rerunfailures", "randomly"),
)
"""The groups of options that cannot change a trial's result."""
_PYTEST_SETTINGS = {
    "pytest.ini": "",
    "pytest.toml": "",
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}
_OUTPUTS = ("ablate_json", "ablate_md", "ablate_html", "xmlpath", "log_file")


def start(config: pytest.Config, reads: Reads, declared: Sequence[Study], watcher: Watcher) -> None:
    with usage_errors():
        options = _options(config)
    baseline = config.pluginmanager.get_plugin("ablate-baseline")
    options = baseline.adjusted(options) if baseline else options
    settings.active.append(options.settings)
    config.add_cleanup(lambda: settings.active.remove(options.settings))
    for folder in {options.root, config.invocation_params.dir}:
        redact.note_folder(folder)
    config.pluginmanager.register(output, "ablate-output")
    collection = Collection(config, options, declared)
    config.pluginmanager.register(collection, "ablate-collection")
    config.pluginmanager.register(timers, "ablate-timers")
    controller = getattr(config, "workerinput", {}).get("ablate_pid", os.getpid())
    watcher.configure(baseline.controller if baseline else controller)
    config.stash[WATCHER] = watcher
    if baseline:
        baseline.attach(config, collection, reads)
    elif hasattr(config, "workerinput"):
        from pytest_ablate.plugin.worker import Worker

        config.pluginmanager.register(Worker(config, collection, reads), "ablate-worker")
    else:
        from pytest_ablate.plugin.controller import Controller
        from pytest_ablate.plugin.distributed import Distributed

        distributed = config.getoption("dist", "no") != "no" and config.getoption("tx", None)
        role = Distributed if distributed and not config.option.collectonly else Controller
        config.pluginmanager.register(role(config, collection, reads), "ablate-controller")


def note_failed_start(config: pytest.Config, option: argparse.Namespace) -> None:
    """The session failed before it could collect, so the newest stored run must not pass for its own."""
    is_helper = hasattr(config, "workerinput") or config.pluginmanager.has_plugin("ablate-baseline")
    would_run_less = (
        "help",
        "showfixtures",
        "collectonly",
        "keyword",
        "ablate_case",
        "ablate_dry_run",
        "ablate_freeze",
    )
    if not is_helper and not any(getattr(option, name) for name in would_run_less):
        with contextlib.suppress(InputError):  # without its settings, the folder of runs is unknown
            given = {**_ini_keys(config), **_flags(config, option)}
            note_session(settings.load_settings(_root(config, option), given).dir, lacks_run=True)


def _root(config: pytest.Config, option: argparse.Namespace) -> Path:
    """pytest mistakes an option's value for a test path if that exists, and can then miss the project."""
    is_known = config.inipath or option.rootdir
    return config.rootpath if is_known else settings.find_root(config.invocation_params.dir)


def _options(config: pytest.Config) -> SessionOptions:
    option, here = config.option, config.invocation_params.dir
    for one, other, why in _CLASHES:
        if getattr(option, f"ablate_{one}") and getattr(option, f"ablate_{other}"):
            raise InputError(
                f"--ablate-{one} and --ablate-{other} do not go together: {why}".replace("_", "-")
            )
    if option.ablate_reason is not None and not option.ablate_reason.strip():
        raise InputError("--ablate-reason takes some text")
    if option.ablate_accept_loss and (option.ablate_reason is None or not option.ablate_promote):
        raise InputError("--ablate-accept-loss goes with --ablate-promote and --ablate-reason TEXT")
    if sys.flags.optimize and option.assertmode == "plain":
        raise InputError("python -O with --assert=plain drops every assert, so each task would pass")
    root = _root(config, option)
    if not (config.inipath or option.rootdir):
        _require_own_settings(config, root)
    from_files = _ini_keys(config)
    loaded = settings.load_settings(root, {**from_files, **_flags(config, option)})
    declared = loaded if option.ablate_gate is None else settings.load_settings(root, from_files)
    for gate in filter(None, (loaded.gate, declared.gate)):
        parse_gates(gate)
    written = [getattr(option, name, None) for name in _OUTPUTS]
    return SessionOptions(
        settings=loaded,
        root=root,
        studies=tuple(option.ablate_study or ()),
        cases=tuple(option.ablate_case or ()),
        resume=option.ablate_resume,
        shard=option.ablate_shard and _shard(option.ablate_shard),
        merge=option.ablate_merge and here / option.ablate_merge,
        replay=option.ablate_replay and here / option.ablate_replay,
        labels=tuple(here / path for path in option.ablate_labels or ()),
        against=None if option.ablate_against is None else at(option.ablate_against).name,
        early_stop=option.ablate_early_stop,
        dry_run=option.ablate_dry_run,
        freeze=option.ablate_freeze,
        baseline=option.ablate_baseline and here / option.ablate_baseline,
        promote=option.ablate_promote,
        reason=option.ablate_reason,
        accept_loss=option.ablate_accept_loss,
        declared_gate=declared.gate,
        config_files=(settings.find_root(root) / "pyproject.toml", *filter(None, [config.inipath])),
        custom={name: repr(value) for name, value in compat.custom_options(config, _NO_EFFECT).items()},
        outputs=tuple(here / path for path in written if path),
    )


def _require_own_settings(config: pytest.Config, root: Path) -> None:
    """Without its own settings, pytest may not even collect a study."""
    here, words = config.invocation_params.dir, list(map(str, config.invocation_params.args))
    for option, value in itertools.pairwise(words):
        is_apart = option.startswith("--ablate-") and isinstance(config.getoption(option, None), str)
        exists = os.path.exists(here / value)  # noqa: PTH110 (Path.exists raises on a long value)
        if is_apart and exists and not (here / value).resolve().is_relative_to(root.resolve()):
            for name, section in _PYTEST_SETTINGS.items():
                if (root / name).is_file() and section in (root / name).read_text("utf-8", "replace"):
                    raise InputError(
                        f"pytest took {value} for a test path, and so missed {name}. Write {option}={value}"
                    )


def _ini_keys(config: pytest.Config) -> dict[str, tuple[Any, str]]:
    """The settings that ini keys give, each with where it was given."""
    ini = config.inipath.name if config.inipath else "-o"
    given: dict[str, tuple[Any, str]] = {}
    for key in compat.unknown_ini_keys(config):
        if key.startswith("ablate_"):  # pytest would only warn
            given[key.removeprefix("ablate_")] = (None, f"{ini}: {key}")
    for name in INI:
        try:
            value = config.getini(f"ablate_{name}")
        except (TypeError, ValueError) as error:
            raise InputError(f"{ini}: ablate_{name}: {error}") from None
        if value is not None:
            given[name] = (_placed(name, value, config.rootpath), f"{ini}: ablate_{name}")
    return given


def _flags(config: pytest.Config, option: argparse.Namespace) -> dict[str, tuple[Any, str]]:
    """The same for options, which override the ini keys."""
    given = {}
    for name in INI:
        flag = f"--ablate-{name.replace('_', '-')}"
        if (value := getattr(option, f"ablate_{name}")) is not None:
            given[name] = (_placed(name, value, config.invocation_params.dir), flag)
    return given


def _placed(name: str, value: Any, folder: Path) -> Any:
    return folder / Path(value).expanduser() if name in ("dir", "ledger") else value


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--ablate-shard takes I/N, with I from 1 to N, such as 1/4; got {text!r}")
    return int(match[1]), int(match[2])
