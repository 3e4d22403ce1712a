"""Single cases with their trials and outputs, fetched from a run when a view asks for them.

Texts are redacted here too, because those of a table or a log have not been before.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
import pyarrow as pa

from pytest_ablate import arrow_io
from pytest_ablate.store.record import LARGE, TrialRecord
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import Run


@dataclass(frozen=True)
class Case:
    """One case with its fields and its trials."""

    study: str
    task: str
    id: str
    group: str
    capability: str
    fields: dict[str, str]
    trials: dict[str, list[TrialRecord]] = field(default_factory=dict)
    """By strategy in declared order, and then by seed."""


def rows_of(run: Run, case_id: str) -> list[int]:
    """Every task that has a case of this id has a row for it."""
    return [row for row, name in enumerate(run.cases["case"].to_pylist()) if name == case_id]


def read_cases(run: Run, rows: Sequence[int], strategies: Collection[str] | None = None) -> dict[int, Case]:
    """Read some cases with their trials. Outputs can be large, so `add_outputs` fetches those to show."""
    cases = {
        row: Case(c["study"], c["task"], c["case"], c["group"], c["capability"], _fields(c["fields"]))
        for row, c in zip(rows, run.cases.take(arrow_io.to_arrow(rows, pa.int64())).to_pylist(), strict=True)
    }
    wanted = np.isin(arrow_io.integers(run.trials["case_row"]), rows)
    if strategies is not None:
        codes, names = arrow_io.coded(run.trials["strategy"])
        wanted &= np.isin(codes, [code for code, name in enumerate(names.to_pylist()) if name in strategies])
    trials = arrow_io.where(
        run.trials.drop_columns([n for n in LARGE if n in run.trials.column_names]), wanted
    )
    # The incumbent is in no plan's strategies, and comes first as the baseline.
    order = {(plan.name, name): i for plan in run.manifest.studies for i, name in enumerate(plan.strategies)}
    filled = [name for name in trials.column_names if trials[name].null_count < len(trials)]
    records = map(TrialRecord.from_row, trials.select(filled).to_pylist())
    for trial in sorted(
        records, key=lambda t: (order.get((cases[t.case_row].study, t.strategy), -1), t.seed)
    ):
        for name, text in trial.texts.items():
            setattr(trial, name, redact(text))
        cases[trial.case_row].trials.setdefault(trial.strategy, []).append(trial)
    return cases


def add_outputs(run: Run, trials: Iterable[TrialRecord], *, transcripts: bool = False) -> None:
    from pytest_ablate.store.outputs import output_pieces

    wanted = {(trial.case_row, trial.strategy, trial.seed): trial for trial in trials}
    for piece in output_pieces(run, sorted({row for row, _, _ in wanted})):
        keys = zip(*(piece[name].to_pylist() for name in ("case_row", "strategy", "seed")), strict=True)
        columns = (
            piece[name].to_pylist() if transcripts or name == "output" else repeat(None) for name in LARGE
        )
        for key, output, transcript, notes in zip(keys, *columns, strict=False):
            if trial := wanted.get(key):
                trial.output, trial.transcript, trial.notes = output and redact(output), transcript, notes


def _fields(text: str | None) -> dict[str, str]:
    fields = redact.within(json.loads(text or "{}"))
    fields = fields if isinstance(fields, dict) else {"case": fields}
    return {
        name: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for name, v in fields.items()
    }
