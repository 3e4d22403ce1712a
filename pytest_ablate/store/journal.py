"""The append-only file of a run's finished trials, and their order once the run is sealed."""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json

from pytest_ablate.arrow_io import arrow_buffer, arrow_file, integers, to_table, where
from pytest_ablate.errors import InputError
from pytest_ablate.store.record import LARGE, TRIALS, is_intact, schema_with

# The append-only file of a run's finished trials, which outlives a killed process.

_CHUNK_BYTES = 4 * 2**20
_SHORT_OUTPUT = 64
"""Outputs of this many bytes, on average, stay in memory: they take less than the rest of their rows."""
_LONGEST_QUICK_LINE = 2**19
"""Arrow's JSON parser refuses a line of about a megabyte."""


@dataclass(frozen=True)
class _Chunk:
    """A stretch of the journal that has been parsed."""

    start: int
    size: int
    trials: pa.Table
    """Without the large columns, unless it is `whole`."""
    whole: bool


class Journal:
    """An append-only file with one checksummed line for each finished trial."""

    def __init__(self, path: Path) -> None:
        """Check what the file already holds. A last line cut short by a kill or a full disk is ignored."""
        self.path = path
        self.size = 0
        self._chunks: list[_Chunk] = []
        self._descriptor: int | None = None
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if is_intact(line):
                    self.size += len(line)
                elif line.endswith(b"\n"):
                    raise InputError(
                        f"{path}, line {number}: it fails its checksum, so the journal is damaged. "
                        "Delete that line and resume the run, or run the study afresh."
                    )

    def append(self, line: bytes) -> None:
        """Hand the line to the operating system, unbuffered."""
        if self._descriptor is None:
            os.truncate(self.path, self.size)
            self._descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
        if os.write(self._descriptor, line) < len(line):
            self.close()  # the next append cuts the torn line off
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.size += len(line)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def records(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            yield from map(orjson.loads, file.read(self.size).splitlines())

    def tables(self, *, outputs: bool) -> Iterator[pa.Table]:
        """The trials so far, in order and in pieces of bounded size."""
        self._catch_up()
        for chunk in self._chunks:
            if not outputs:
                yield chunk.trials.drop_columns(LARGE) if chunk.whole else chunk.trials
            else:
                yield chunk.trials if chunk.whole else self._read(chunk.start, chunk.size)[0]

    def _catch_up(self) -> None:
        start, end = sum(chunk.size for chunk in self._chunks), self.size
        while start < end:
            trials, size = self._read(start, min(_CHUNK_BYTES, end - start))
            whole = sum(trials[name].nbytes - 8 * len(trials) for name in LARGE) <= _SHORT_OUTPUT * len(
                trials
            )
            self._chunks.append(_Chunk(start, size, trials if whole else trials.drop_columns(LARGE), whole))
            start += size

    def _read(self, start: int, size: int) -> tuple[pa.Table, int]:
        with self.path.open("rb") as file:
            file.seek(start)
            text = file.read(size)
            text += b"" if text.endswith(b"\n") else file.readline()
        if _has_long_line(text):
            return _table_of(list(map(orjson.loads, text.splitlines()))), len(text)
        trials = pyarrow.json.read_json(
            pa.BufferReader(arrow_buffer(text)),
            read_options=pyarrow.json.ReadOptions(block_size=2 * _LONGEST_QUICK_LINE),
            parse_options=pyarrow.json.ParseOptions(explicit_schema=TRIALS),  # metrics are inferred
        )
        return trials.drop_columns("crc").combine_chunks(), len(text)


def _has_long_line(text: bytes) -> bool:
    """Whether a line may be too long for Arrow's parser. Such a line covers a whole step."""
    step = _LONGEST_QUICK_LINE // 2
    return any(text.find(b"\n", start, start + step) < 0 for start in range(0, len(text), step))


def _table_of(records: list[dict[str, Any]]) -> pa.Table:
    names = {name for record in records for name in record}
    columns = {name: [record.get(name) for record in records] for name in names}
    return to_table(columns, schema_with(names), len(records))


# Trials in the order of their case, strategy and seed, whichever worker finished first.

_KEYS = [(name, "ascending") for name in ("case_row", "strategy", "seed")]
_IN_MEMORY = 16 * 2**20
"""The bytes that are sorted at once. More are first dealt into files, by ranges of cases."""
_MOST_FILES = 200
_PIECE = 4 * 2**20


def in_order(tables: Iterable[pa.Table], size: int, cases: int, folder: Path) -> Iterator[pa.Table]:
    """Sort tables of one schema, which take about `size` bytes, into pieces of bounded size."""
    ranges = min(1 + size // _IN_MEMORY, cases, _MOST_FILES)
    if ranges <= 1:
        yield from _sorted(list(tables))
        return
    with tempfile.TemporaryDirectory(dir=folder, prefix=".sorting-") as scratch:
        for path in _dealt(tables, ranges, cases, Path(scratch)):
            with arrow_file(path) as file:
                table = pa.ipc.open_stream(file).read_all()
            path.unlink()
            yield from _sorted([table])


def _dealt(tables: Iterable[pa.Table], ranges: int, cases: int, folder: Path) -> list[Path]:
    writers: dict[int, pa.ipc.RecordBatchStreamWriter] = {}
    with contextlib.ExitStack() as stack:
        for table in tables:
            place = integers(table["case_row"]) * ranges // cases
            for number in np.unique(place).tolist():
                if number not in writers:
                    file = stack.enter_context(arrow_file(folder / str(number), "w"))
                    writers[number] = stack.enter_context(pa.ipc.new_stream(file, table.schema))
                writers[number].write_table(where(table, place == number))
    return [folder / str(number) for number in sorted(writers)]


def _sorted(tables: list[pa.Table]) -> Iterator[pa.Table]:
    if not tables:
        return
    table = pa.concat_tables(tables).sort_by(_KEYS)
    rows = max(1, len(table) * _PIECE // max(table.nbytes, 1))
    yield from (table.slice(start, rows) for start in range(0, len(table), rows))
