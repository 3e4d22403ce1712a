"""Outputs, which are too large to hold in memory, fetched for the cases that a view shows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.store.folder import RunFolder
from pytest_ablate.store.run import TRIALS, Run
from pytest_ablate.store.runs import find_runs
from pytest_ablate.store.shards import open_shards

_SCHEMA = pa.schema([TRIALS.field(name) for name in ("case_row", "strategy", "seed", "output")])


def read_outputs(run: Run, case_rows: Sequence[int]) -> pa.Table:
    """`case_row`, `strategy`, `seed` and `output` of every trial of these cases."""
    wanted = pa.array(case_rows, pa.int32())
    pieces = [t.select(_SCHEMA.names).filter(pc.is_in(t["case_row"], wanted)) for t in _tables(run)]
    return pa.concat_tables([_SCHEMA.empty_table(), *(piece.cast(_SCHEMA) for piece in pieces)])


def _tables(run: Run) -> Iterable[pa.Table]:
    if "output" in run.trials.column_names:
        return [run.trials]
    if run.folder is None:
        return [run.trials.append_column("output", pa.nulls(len(run.trials), pa.large_string()))]
    found = find_runs(run.folder)
    folders = [RunFolder.open(run.folder)] if found == [run.folder] else open_shards(found)
    return (table for folder in folders for table in folder.with_outputs())
