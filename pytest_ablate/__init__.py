"""Is the new version really better, and did anything break?

The names are imported on first use, because pytest loads this package in every run.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from pytest_ablate.version import VERSION

if TYPE_CHECKING:
    from pytest_ablate.calls.log import Outage as Outage
    from pytest_ablate.calls.roles import role as role
    from pytest_ablate.cli.compare import compare as compare
    from pytest_ablate.cli.rank import rank as rank
    from pytest_ablate.errors import InputError as InputError
    from pytest_ablate.settings import current_settings as current_settings
    from pytest_ablate.stats.threshold import calibrate as calibrate
    from pytest_ablate.study.gates import at_least as at_least
    from pytest_ablate.study.gates import at_most as at_most
    from pytest_ablate.study.gates import best as best
    from pytest_ablate.study.gates import gate_v2 as gate_v2
    from pytest_ablate.study.gates import must_pass as must_pass
    from pytest_ablate.study.gates import no_regression as no_regression
    from pytest_ablate.study.gates import no_worse_than as no_worse_than
    from pytest_ablate.study.plan import INCUMBENT as INCUMBENT
    from pytest_ablate.study.refs import at as at
    from pytest_ablate.study.refs import read_at as read_at
    from pytest_ablate.study.splits import connected as connected
    from pytest_ablate.study.splits import split as split
    from pytest_ablate.study.strategies import grid as grid
    from pytest_ablate.study.strategies import leave_one_out as leave_one_out
    from pytest_ablate.study.strategies import with_env as with_env
    from pytest_ablate.study.study import Study as Study
    from pytest_ablate.study.trial import Result as Result
    from pytest_ablate.study.trial import Trial as Trial
    from pytest_ablate.study.trial import current_trial as current_trial
    from pytest_ablate.study.user_metrics import Metric as Metric
    from pytest_ablate.study.user_metrics import metric as metric
    from pytest_ablate.verdict.comparison import Comparison as Comparison

__version__ = VERSION

_NAMES = {
    "calls.log": ["Outage"],
    "calls.roles": ["role"],
    "cli.compare": ["compare"],
    "cli.rank": ["rank"],
    "errors": ["InputError"],
    "settings": ["current_settings"],
    "stats.threshold": ["calibrate"],
    "study.gates": ["at_least", "at_most", "best", "gate_v2", "must_pass", "no_regression", "no_worse_than"],
    "study.plan": ["INCUMBENT"],
    "study.refs": ["at", "read_at"],
    "study.splits": ["connected", "split"],
    "study.strategies": ["grid", "leave_one_out", "with_env"],
    "study.study": ["Study"],
    "study.trial": ["Result", "Trial", "current_trial"],
    "study.user_metrics": ["Metric", "metric"],
    "verdict.comparison": ["Comparison"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "kit":
        return importlib.import_module(f"{__name__}.kit")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
