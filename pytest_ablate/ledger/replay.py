"""Judging scores again: a run without its incumbent, and a verdict from what the ledger keeps."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from pytest_ablate.arrow_io import to_arrow
from pytest_ablate.ledger.scores import Key, Sheet, case_keys, trial_table
from pytest_ablate.stats.sequential import assign_looks
from pytest_ablate.store.run import Manifest, Run, StudyState
from pytest_ablate.study.plan import LOOKS, StudyPlan
from pytest_ablate.verdict import judge
from pytest_ablate.verdict.result import StudyResult


def without_stale(run: Run, plan: StudyPlan) -> Run:
    """The run as a comparison on the cases that did not change: the incumbent has trials for no others."""
    state = dataclasses.replace(run.manifest.state(plan.name), stale=())
    return dataclasses.replace(run, manifest=run.manifest.with_state(plan.name, state))


def alone(run: Run, plan: StudyPlan) -> StudyResult:
    """The strategies on all their cases, whatever is wrong with the incumbent."""
    bare = dataclasses.replace(plan, pairs=(), gates=(), custom_gates=(), slices=(), ablation=None)
    return judge(without_stale(run, plan), bare, promoting=True)


def ran_every_case(run: Run, plan: StudyPlan) -> tuple[str, ...]:
    """The strategies that did not drop out of a race."""
    if not plan.races:
        return plan.strategies
    return next(
        (batch.strategies for batch in run.manifest.state(plan.name).rounds if batch.look == LOOKS), ()
    )


def best(result: StudyResult, names: Sequence[str]) -> str:
    """The strategy with the best value. A tie goes to the first."""
    sign = -1 if result.metrics[result.plan.metric].lower_is_better else 1
    values = {s.name: sign * s.value for s in result.strategies if not math.isnan(s.value)}
    return max(names, key=lambda name: values.get(name, -math.inf))


def replay(
    plan: StudyPlan,
    cases: pa.Table,
    sheets: Mapping[str, Sheet],
    incumbent: pa.Table | None = None,
    state: StudyState | None = None,
    marked: Mapping[str, Sequence[Key]] | None = None,
) -> StudyResult:
    """Judge stored scores as the run that they came from was judged.

    The ledger keeps no fields of the cases, so `marked` gives the cases in which each gated field is true.
    """
    rows = {key: row for row, key in enumerate(case_keys(cases))}
    if plan.races:
        cases = _with_column(cases, "look", assign_looks(cases["group"].to_pylist()))
    if marked:
        fields: list[dict[str, bool]] = [{} for _ in rows]
        for name, keys in marked.items():
            for key in rows.keys() & keys:
                fields[rows[key]][name] = True
        cases = _with_column(cases, "fields", list(map(json.dumps, fields)))
    tables = [trial_table(sheet, rows, strategy) for strategy, sheet in sheets.items()]
    trials = pa.concat_tables(
        tables if incumbent is None else [*tables, incumbent], promote_options="default"
    )
    plan = dataclasses.replace(plan, custom_gates=())
    return judge(Run(Manifest((plan,), {plan.name: state or StudyState()}), cases, trials), plan)


def _with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    field = table.schema.field(name)
    return table.set_column(table.column_names.index(name), field, to_arrow(values, field.type))
