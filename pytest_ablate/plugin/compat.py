"""Every private name of pytest and xdist that the plugin uses. No other module may use one.

`tests/plugin/test_compat.py` exercises each, so that a release which drops one fails there, by name.
"""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, cast

import _pytest.fixtures
import _pytest.mark
import _pytest.mark.expression
import _pytest.pathlib
import _pytest.python
import _pytest.runner
import pytest

from pytest_ablate.calls.interruption import uninterrupted

_CallSpec: Any = vars(_pytest.python).get("CallSpec") or vars(_pytest.python)["CallSpec2"]  # renamed in 9.2
_PARAMETER = _pytest.python.get_direct_param_fixture_func


def with_id(callspec: Any, label: str) -> Any:
    """An item's parameters, or none, with one more part in their id."""
    callspec = callspec or _CallSpec()
    return dataclasses.replace(callspec, _idlist=(*callspec._idlist, label))


def fixture_info(item: pytest.Function) -> Any:
    """What `Function.from_parent` takes to give another item the same fixtures."""
    return item._fixtureinfo


def no_fixtures() -> Any:
    return _pytest.fixtures.FuncFixtureInfo(
        argnames=(), initialnames=(), names_closure=[], name2fixturedefs={}
    )


def argument_names(item: pytest.Function) -> Sequence[str]:
    """The fixtures and parameters in the item's signature."""
    return item._fixtureinfo.argnames


def fixtures_in_force(item: pytest.Function) -> dict[str, pytest.FixtureDef[Any]]:
    """The fixtures that the item sets up, less its `parametrize` arguments."""
    definitions = item._fixtureinfo.name2fixturedefs
    found = {name: definitions[name][-1] for name in item.fixturenames if name in definitions}
    return {name: definition for name, definition in found.items() if definition.func is not _PARAMETER}


def fixture_definitions(item: pytest.Item, name: str) -> Sequence[pytest.FixtureDef[Any]]:
    """Every definition of a fixture that the item can see, the nearest last."""
    return item.session._fixturemanager.getfixturedefs(name, item) or ()


def custom_options(config: pytest.Config, known_groups: Collection[str]) -> dict[str, Any]:
    """The options outside these groups that do not have their default, by the name that stores them."""
    groups = [config._parser._anonymous, *config._parser._groups]
    options = [option for group in groups if group.name not in known_groups for option in group.options]
    values = {option.dest: (getattr(config.option, option.dest, None), option) for option in options}
    return {
        name: value for name, (value, option) in values.items() if value != getattr(option, "default", None)
    }


def typed_options(config: pytest.Config) -> dict[str, Any]:
    """The options that stand on the command line itself, by the name that stores them."""
    typed = {str(word).partition("=")[0] for word in config.invocation_params.args}
    options = [
        option for group in (config._parser._anonymous, *config._parser._groups) for option in group.options
    ]
    return {
        option.dest: getattr(config.option, option.dest) for option in options if typed & {*option.names()}
    }


def fixture_value(item: pytest.Function, name: str) -> Any:
    return item._request.getfixturevalue(name)


def send_one_at_a_time(gateway: Any) -> None:
    """Over a socket, execnet would interleave two long messages that two threads send at once."""
    send, lock = gateway._send, threading.RLock()

    def locked(*args: Any, **kwargs: Any) -> None:
        with uninterrupted(), lock:
            send(*args, **kwargs)

    gateway._send = locked


def was_imported(module: pytest.Module) -> bool:
    """`--lf` passes over a module without importing it."""
    return "_obj" in vars(module)


def skip_here(reason: str) -> BaseException:
    """A skip that is reported at the item, and not at the plugin's own line."""
    return pytest.skip.Exception(reason, _use_item_location=True)


def run_item(item: pytest.Item, following: pytest.Item | None) -> bool:
    """pytest's stock protocol."""
    return _pytest.runner.pytest_runtest_protocol(item, following)


def run_item_unlogged(item: pytest.Item, following: pytest.Item | None) -> list[pytest.TestReport]:
    """The same, with the reports returned and not handed to any plugin."""
    return _pytest.runner.runtestprotocol(item, log=False, nextitem=following)


def keyword_test(text: str, item: pytest.Item) -> Callable[[Callable[[str], bool]], bool] | None:
    """Whether `-k TEXT` keeps a variant of this item, given which words the variant adds. None if invalid."""
    try:
        expression = _pytest.mark.expression.Expression.compile(text)
    except Exception:  # a SyntaxError, or before pytest 9 a ParseError
        return None
    has = functools.cache(_pytest.mark.KeywordMatcher.from_item(item).__call__)
    return lambda adds: bool(expression.evaluate(lambda word, /, **_: has(word) or adds(word)))


def matches_pattern(pattern: str, path: Path) -> bool:
    """As pytest matches `python_files` and `norecursedirs`."""
    return _pytest.pathlib.fnmatch_ex(pattern, path)


def unknown_ini_keys(config: pytest.Config) -> list[str]:
    return sorted(config._get_unknown_ini_keys())


def worker_count(config: pytest.Config) -> int:
    """How many workers the controller starts."""
    from xdist.workermanage import parse_tx_spec_config

    return len(parse_tx_spec_config(config))


class EventLoop:
    """xdist's loop on the controller, in which the main thread takes the workers' events one at a time."""

    def __init__(self, config: pytest.Config, handler: Callable[..., None]) -> None:
        self._session = cast(Any, config.pluginmanager.get_plugin("dsession"))
        self._session.worker_ablate = handler

    def post(self, **event: Any) -> None:
        """From any thread: have the main thread call the handler, after the events that came before."""
        self._session.queue.put(("ablate", event))

    def step(self) -> None:
        self._session.loop_once()

    @property
    def is_finished(self) -> bool:
        return bool(self._session.session_finished)

    @property
    def stop_reason(self) -> str | None:
        return str(self._session.shouldstop) if self._session.shouldstop else None
