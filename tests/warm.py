"""What the process from which sessions are forked does once, so that no session has to."""

import functools
import gc
import importlib
import importlib.metadata
import inspect

from _pytest.config import default_plugins
from _pytest.fixtures import FixtureManager

from pytest_ablate import settings
from pytest_ablate.ledger import receipts
from pytest_ablate.store import manifest

MODULES = [
    *("tests.lab", "asyncio", "numpy.random", "pandas", "pyarrow.compute", "pydantic", "scipy.special"),
    *("pytest_ablate.plugin.start", "pytest_ablate.plugin.distributed", "pytest_ablate.ledger.promotion"),
    *("httpx2", "genai_prices.data", "pytest_ablate.calls.call", "pytest_ablate.calls.hooks"),
    *("pytest_ablate.plugin.baselines", "pytest_ablate.report.html.page", "pytest_ablate.cli.compare"),
    *("httpcore2", "pytest_ablate.audit.checks", "pytest_ablate.cli.audit", "pytest_ablate.cli.ledger"),
    *("pytest_ablate.calls.hooks.for_httpx", "pytest_ablate.calls.hooks.for_threads", "encodings.utf_8_sig"),
    *("dotenv", "execnet", "pdb", "psutil", "pyarrow.json"),
    *(f"_pytest.{name}" for name in default_plugins),
]
for name in MODULES:
    importlib.import_module(name)

# These fill caches: of pydantic's schemas, and of each module's file, which the first traceback needs.
settings._validator()
manifest._adapter()
receipts.validator(receipts.Receipt)
inspect.getmodule(compile("", "absent.py", "exec"))

# pytest reads the entry points of every installed package once for each `-p`.
distribution = importlib.metadata.Distribution
read_entry_points = distribution.entry_points.fget
known = {each._path: read_entry_points(each) for each in importlib.metadata.distributions()}
distribution.entry_points = functools.cached_property(
    lambda own: known[own._path] if getattr(own, "_path", None) in known else read_entry_points(own)
)
distribution.entry_points.__set_name__(distribution, "entry_points")

# pytest looks at every attribute of its own plugins, only to warn of decorators in the wrong order.
FixtureManager._check_for_wrapped_fixture = lambda *_: None
gc.set_threshold(20_000)
gc.freeze()
