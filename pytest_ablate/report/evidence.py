"""Single cases with their trials and outputs, fetched from a run when a view asks for them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pytest_ablate.store.run import METRIC, Run


@dataclass(frozen=True)
class Trial:
    seed: int
    status: str
    score: float | None
    seconds: float | None
    attempts: int
    metrics: dict[str, float]
    texts: dict[str, str]
    """Whichever of `gold`, `pred`, `output` and `error` it has."""


@dataclass(frozen=True)
class Case:
    study: str
    task: str
    id: str
    group: str
    capability: str
    fields: dict[str, str]
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    """By strategy in declared order, and then by seed."""


def rows_of(run: Run, case_id: str) -> list[int]:
    """Every task that has a case of this id has a row for it."""
    return [row for row, name in enumerate(run.cases["case"].to_pylist()) if name == case_id]


def read_cases(run: Run, rows: Sequence[int]) -> dict[int, Case]:
    from pytest_ablate.store.outputs import read_outputs

    if not rows:
        return {}
    cases = {
        row: Case(c["study"], c["task"], c["case"], c["group"], c["capability"], _fields(c["fields"]))
        for row, c in zip(rows, run.cases.take(np.array(rows)).to_pylist(), strict=True)
    }
    outputs = {
        (t["case_row"], t["strategy"], t["seed"]): t["output"] for t in read_outputs(run, rows).to_pylist()
    }
    # The incumbent is in no plan's strategies, and comes first as the baseline.
    order = {(plan.name, name): i for plan in run.manifest.studies for i, name in enumerate(plan.strategies)}
    trials = run.trials.filter(np.isin(run.trials["case_row"].to_numpy(), rows)).to_pylist()
    trials.sort(key=lambda t: (order.get((cases[t["case_row"]].study, t["strategy"]), -1), t["seed"]))
    for trial in trials:
        trial["output"] = outputs.get((trial["case_row"], trial["strategy"], trial["seed"]))
        cases[trial["case_row"]].trials.setdefault(trial["strategy"], []).append(_trial(trial))
    return cases


def _fields(text: str | None) -> dict[str, str]:
    fields = json.loads(text or "{}")
    return {
        name: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for name, v in fields.items()
    }


def _trial(row: dict[str, Any]) -> Trial:
    known = {name: value for name, value in row.items() if value is not None}
    return Trial(
        seed=known["seed"],
        status=known["status"],
        score=known.get("score"),
        seconds=known.get("seconds"),
        attempts=known.get("attempts", 1),
        metrics={name.removeprefix(METRIC): v for name, v in known.items() if name.startswith(METRIC)},
        texts={name: known[name] for name in ("gold", "pred", "output", "error") if name in known},
    )
