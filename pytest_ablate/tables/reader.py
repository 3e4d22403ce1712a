"""Chooses how to read a file, by its suffix."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.tables import records
from pytest_ablate.tables.delimited import Delimited
from pytest_ablate.tables.json_text import json_records, parse_values
from pytest_ablate.tables.records import Records, no_rows

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".ods": "workbook",
}


def is_table(path: Path) -> bool:
    """Whether the path has the suffix of a table. It may end in a part, as `book.xlsx#March` does."""
    return records.suffix(split_part(path)[0]) in FORMATS


def split_part(path: Path) -> tuple[Path, str | None]:
    """The file of a table, and its sheet or key if the path ends in one."""
    file, _, part = path.name.rpartition("#")
    has_parts = FORMATS.get(records.suffix(Path(file))) in ("workbook", "json", "jsonl")
    return (path.with_name(file), part) if has_parts and part and not path.exists() else (path, None)


@dataclass(frozen=True)
class TableFile:
    """A file that holds a table, and its format."""

    path: Path
    name: str
    """What messages call the file."""
    format: str
    part: str | None = None
    """What follows `#` in the path: a workbook's sheet, or the path to a list in JSON."""

    @classmethod
    def at(cls, given: str | os.PathLike[str]) -> TableFile:
        path, part = split_part(Path(given))
        name = records.short_name(path)
        if not path.exists():
            raise InputError(f"{name} does not exist. Check the path.")
        if path.is_dir() or not is_table(path):
            raise InputError(
                f"{name} is not a table. Give a CSV, TSV, JSON, JSON Lines, Parquet or .xlsx file, "
                "with the suffix of its format."
            )
        return cls(path, name, FORMATS[records.suffix(path)], part)

    @cached_property
    def text(self) -> str:
        return records.read_text(self.path, self.name)

    @cached_property
    def json_values(self) -> list[Any]:
        return parse_values(self.text, self.name)

    def delimited(self) -> Delimited:
        return Delimited.of(self.text, self.name, "\t" if self.format == "tsv" else ",")

    @cached_property
    def records(self) -> Records:
        if self.format in ("csv", "tsv"):
            return self.delimited().records()
        if self.format in ("json", "jsonl"):
            return json_records(
                self.json_values, self.text, self.name, lines=self.format == "jsonl", path=self.part
            )
        if self.format == "workbook":
            from pytest_ablate.tables.workbook import read_workbook

            return read_workbook(records.read_bytes(self.path, self.name), self.name, self.part)
        from pytest_ablate.tables.frames import read_parquet

        rows = read_parquet(self.path, self.name).to_pylist()
        return Records(rows, lambda index: f"{self.name}, row {index + 1}")


@contextmanager
def gc_paused() -> Iterator[None]:
    """For reading rows or importing modules: they make no garbage, and looking for some takes long."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def read_records(path: str | os.PathLike[str]) -> Records:
    """The rows of a table, of which there is at least one.

    CSV, TSV and spreadsheet cells stay text. JSON and Parquet keep their types.
    """
    file = TableFile.at(path)
    with gc_paused():
        records = file.records
    if not records.rows:
        raise no_rows(file.name)
    return records
