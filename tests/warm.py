"""What the process from which sessions are forked does once, so that no session has to."""

import functools
import gc
import importlib
import importlib.metadata
import inspect
import os
import sys
from pathlib import Path

import _pytest.config
from _pytest.config import default_plugins
from _pytest.fixtures import FixtureFunctionDefinition, FixtureManager

from pytest_ablate import settings
from pytest_ablate.ledger import receipts
from pytest_ablate.report.html import page
from pytest_ablate.store import manifest

PYTESTS_OWN = [f"_pytest.{name}" for name in default_plugins]
MODULES = [
    *("tests.lab", "asyncio", "numpy.random", "pandas", "pyarrow.compute", "pydantic", "scipy.special"),
    *("pytest_ablate.plugin.start", "pytest_ablate.plugin.distributed", "pytest_ablate.ledger.promotion"),
    *("httpx2", "genai_prices.data", "pytest_ablate.calls.call", "pytest_ablate.calls.hooks"),
    *("pytest_ablate.plugin.baselines", "pytest_ablate.cli.compare"),
    *("httpcore2", "pytest_ablate.audit.checks", "pytest_ablate.cli.audit", "pytest_ablate.cli.ledger"),
    *("pytest_ablate.calls.hooks.for_httpx", "pytest_ablate.calls.hooks.for_threads", "encodings.utf_8_sig"),
    *("dotenv", "execnet", "pdb", "psutil", "pyarrow.json", "faulthandler", "_pytest._argcomplete"),
    *("xdist.plugin", "xdist.newhooks", "xdist.dsession", "xdist.looponfail"),
    *PYTESTS_OWN,
]


def fill_caches():
    """Of pydantic's schemas, of the page's template, and of each module's file, which a traceback needs."""
    settings._validator()
    manifest._adapter()
    receipts.validator(receipts.Receipt)
    for name in ("figures.html", "study.html"):
        page._template().environment.get_template(name)
    inspect.getmodule(compile("", "absent.py", "exec"))


def read_entry_points_once():
    """pytest reads those of every installed package once for each `-p`."""
    distribution = importlib.metadata.Distribution
    read = distribution.entry_points.fget
    known = {each._path: read(each) for each in importlib.metadata.distributions()}
    distribution.entry_points = functools.cached_property(
        lambda own: known[own._path] if getattr(own, "_path", None) in known else read(own)
    )
    distribution.entry_points.__set_name__(distribution, "entry_points")


def register_pytests_own_plugins():
    """Every session starts with that, before it looks at its folder or its arguments, bar `-p no:NAME`."""
    os.environ.pop("TOX_ENV_DIR", None)  # it would become the default of every session's cache
    make_config = _pytest.config.get_config
    ready = [make_config()]

    def get_config(args=None, plugins=None, **options):
        if not ready or any("no:" in word for word in args or ()):
            return make_config(args, plugins, **options)
        config = ready.pop()
        config.invocation_params = config.InvocationParams(args=args or (), plugins=plugins, dir=Path.cwd())
        return config

    _pytest.config.get_config = get_config


def search_for_fixtures_once():
    """Most of pytest's own plugins have none."""
    search = FixtureManager.parsefactories
    without = {
        id(module)
        for module in map(sys.modules.get, PYTESTS_OWN)
        if not any(type(value) is FixtureFunctionDefinition for value in vars(module).values())
    }

    def parsefactories(self, *arguments, **keywords):
        if without.isdisjoint(map(id, (*arguments, *keywords.values()))):
            search(self, *arguments, **keywords)

    FixtureManager.parsefactories = parsefactories
    FixtureManager._check_for_wrapped_fixture = lambda *_: None  # it only warns of decorators out of order


for name in MODULES:
    importlib.import_module(name)
for name in ("xdist", "xdist.plugin", "xdist.looponfail"):
    sys.modules[name].__doc__ = "PYTEST_DONT_REWRITE"  # or pytest warns that it is too late to
fill_caches()
read_entry_points_once()
register_pytests_own_plugins()
search_for_fixtures_once()
gc.set_threshold(20_000)
gc.freeze()
