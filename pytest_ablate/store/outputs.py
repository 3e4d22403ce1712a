"""Outputs and transcripts, which are too large to hold in memory, fetched for the cases that a view shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pytest_ablate.arrow_io import arrow_file, to_arrow, to_table
from pytest_ablate.store.folder import TRIALS_FILE, RunFolder, conform
from pytest_ablate.store.record import LARGE, TRIALS
from pytest_ablate.store.run import Run
from pytest_ablate.store.runs import find_runs, open_shards

_SCHEMA = pa.schema([TRIALS.field(name) for name in ("case_row", "strategy", "seed", *LARGE)])


def read_outputs(run: Run, case_rows: Sequence[int]) -> pa.Table:
    """`case_row`, `strategy`, `seed`, `output`, `transcript` and `notes` of every trial of these cases."""
    return pa.concat_tables([to_table({}, _SCHEMA, 0), *output_pieces(run, case_rows)])


def output_pieces(run: Run, case_rows: Sequence[int]) -> Iterator[pa.Table]:
    """The same, in pieces of bounded size."""
    wanted = to_arrow(case_rows, pa.int32())
    for table in _tables(run, wanted):
        yield conform(table, _SCHEMA).filter(pc.is_in(table["case_row"], wanted))


def _tables(run: Run, wanted: pa.Array) -> Iterable[pa.Table]:
    if run.folder is None:
        return [run.trials]
    found = find_runs(run.folder)
    if found == [run.folder] and run.manifest.finished:
        return _sealed(run.folder / TRIALS_FILE, wanted)
    folders = [RunFolder.open(run.folder)] if found == [run.folder] else open_shards(found)
    return (table for folder in folders for table in folder.with_outputs())


def _sealed(path: Path, wanted: pa.Array) -> Iterator[pa.Table]:
    """Only the row groups that hold a wanted case. The file was verified when its run was opened."""
    with arrow_file(path) as source, pq.ParquetFile(source) as file:
        for index in range(file.num_row_groups):
            if pc.any(pc.is_in(file.read_row_group(index, ["case_row"])["case_row"], wanted)).as_py():
                yield file.read_row_group(index, [n for n in _SCHEMA.names if n in file.schema_arrow.names])
