"""The entry point. It loads in every pytest run, so it imports the rest only under `--ablate`."""

from __future__ import annotations

import gc
import sys
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from argparse import Namespace

    from pytest_ablate.calls.watcher import Watcher
    from pytest_ablate.plugin.outset import Outset
    from pytest_ablate.session.reads import Reads
    from pytest_ablate.study.study import Study

_WATCHED: pytest.StashKey[tuple[Reads, list[Study], Watcher]] = pytest.StashKey()
_COLLECTS: pytest.StashKey[bool] = pytest.StashKey()
"""The session has come as far as collecting. From there on, the controller notes how it ends."""

_outsets: list[Outset] = []
"""Noted when the plugin is loaded, which is before there is a config to keep it in."""


class _Unrewritten:
    """Imports this package's modules ahead of pytest's import hook.

    That hook rewrites the asserts of every module of an installed plugin, and ignores the bytecode that pip
    compiled. Where it cannot cache its own, as in most containers, each session would compile them all.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_ablate.") else None


sys.meta_path.insert(0, _Unrewritten)


def pytest_addoption(parser: pytest.Parser) -> None:
    from pytest_ablate.plugin.arguments import add_arguments
    from pytest_ablate.plugin.outset import Outset

    _outsets[:] = [Outset.now()]
    add_arguments(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    from pytest_ablate.plugin.arguments import is_on

    if is_on(early_config.known_args_namespace):
        _watched(early_config)  # before any conftest.py reads a prompt or declares a study


@pytest.hookimpl(wrapper=True, specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_or_fail(early_config: pytest.Config) -> Generator[None]:
    try:
        return (yield)
    except BaseException:
        _note_failed_start(early_config, early_config.known_args_namespace)
        raise


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    if (config.option.ablate_dry_run or config.option.ablate_freeze) and hasattr(
        config.option, "numprocesses"
    ):
        config.option.numprocesses = 0  # no trial runs, so start no worker
    status: int = pytest.ExitCode.USAGE_ERROR
    try:
        status = yield
        return status
    finally:
        if status != pytest.ExitCode.OK and _COLLECTS not in config.stash:
            _note_failed_start(config, config.option)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection(session: pytest.Session) -> Generator[None, object, object]:
    session.config.stash[_COLLECTS] = True
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    from pytest_ablate.plugin.arguments import is_on

    config.addinivalue_line("markers", "ablate: a task, gate or audit of a study; they run under --ablate")
    if is_on(config.option):
        from pytest_ablate.tables.reader import gc_paused

        with gc_paused():
            from pytest_ablate.plugin.start import start

            start(config, *_watched(config))
            # What has been imported lives to the end. Searching it for garbage takes a fifth of a short run.
            gc.freeze()
    else:
        from pytest_ablate.plugin.idle import Idle

        config.pluginmanager.register(Idle(), "ablate-idle")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Show a mistake in a declaration or a case file as its message alone."""
    report = yield
    excinfo = getattr(getattr(report, "call", None), "excinfo", None)
    if not (report.failed and excinfo):
        return report
    from pytest_ablate.errors import InputError
    from pytest_ablate.text import printable

    if isinstance(excinfo.value, InputError):
        lines = [entry.lineno + 1 for entry in excinfo.traceback if entry.path == collector.path]
        report.longrepr = printable(
            (f"{collector.path.name}:{lines[-1]}: " if lines else "") + str(excinfo.value)
        )
    return report


def _note_failed_start(config: pytest.Config, option: Namespace) -> None:
    from pytest_ablate.plugin.arguments import is_on

    if is_on(option):
        from pytest_ablate.plugin.start import note_failed_start

        note_failed_start(config, option)


def _watched(config: pytest.Config) -> tuple[Reads, list[Study], Watcher]:
    """What the process reads, the studies that it declares and the models that it calls, from now on."""
    if _WATCHED not in config.stash:
        from pytest_ablate.calls import hooks
        from pytest_ablate.calls.watcher import Watcher
        from pytest_ablate.plugin.outset import OUTSET
        from pytest_ablate.session.reads import Reads
        from pytest_ablate.study.study import observers

        config.stash[OUTSET] = _outsets[-1]
        reads, studies, watcher = config.stash[_WATCHED] = Reads(), [], Watcher()
        config.add_cleanup(hooks.install(watcher))
        observers.append(studies.append)
        config.add_cleanup(reads.stop)
        config.add_cleanup(lambda: observers.remove(studies.append))
    return config.stash[_WATCHED]
