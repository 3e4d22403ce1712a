"""A table as Arrow columns, for results of a million rows."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pyarrow import json as arrow_json

from pytest_ablate.arrow_io import arrow_buffer
from pytest_ablate.errors import InputError
from pytest_ablate.tables.delimited import Delimited
from pytest_ablate.tables.frames import split_frame
from pytest_ablate.tables.json_text import has_integer_of
from pytest_ablate.tables.numbers import has_unit, is_number, parse_numbers
from pytest_ablate.tables.reader import TableFile
from pytest_ablate.tables.records import Records, match_field, no_rows
from pytest_ablate.tables.rows import filled, is_total
from pytest_ablate.text import did_you_mean, storable

# Arrow's parsers, for the regular files on which they agree with the row-by-row reader.
# They are ten times as fast, but say little about what is wrong and let a stray quote swallow rows. So each
# function here gives None for any file that it cannot vouch for.

BLOCK = 1 << 22
_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.float64(), float: pa.float64(), type(None): pa.string()}


def read_delimited(file: Delimited) -> pa.Table | None:
    header = file.header
    if file.padded or (body := file.body()) is None:
        return None
    data = body.encode()
    if b'"' in data and not _quotes_are_closed(data, file.separator):
        return None
    try:
        table = csv.read_csv(
            arrow_buffer(data),
            csv.ReadOptions(column_names=header.names, block_size=BLOCK),
            csv.ParseOptions(delimiter=file.separator, newlines_in_values=b'"' in data),
            csv.ConvertOptions(column_types=dict.fromkeys(header.names, pa.string()), check_utf8=False),
        )
    except (pa.ArrowInvalid, ValueError):
        return None
    first = pc.utf8_trim_whitespace(table[0])
    if pc.any(pc.is_in(first, pa.array(["", header.cells[0].strip()]))).as_py():
        return None  # there may be a blank row or a second header
    used = filled(header.cells)
    return table.select(
        [
            position
            for position, column in enumerate(table.columns)
            if position in used or pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py()
        ]
    )


def _quotes_are_closed(data: bytes, separator: str) -> bool:
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    whole = pa.array([data], pa.large_binary())
    return bool(pc.match_substring_regex(whole, rf"\A{cell}(?:[{ends}]{cell})*\z")[0].as_py())


def read_json_lines(text: str) -> pa.Table | None:
    """For flat rows that all have the keys and types of the first."""
    data = text.encode()
    try:
        first = orjson.loads(data[: data.find(b"\n")])
        schema = pa.schema((name, _TYPES[type(value)]) for name, value in first.items())
        options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        # A float holds 15 digits, and Arrow takes a line that is no object for a row of nulls.
        if not schema or has_integer_of(16, data) or b"\nnull" in data:
            return None
        return arrow_json.read_json(arrow_buffer(data), arrow_json.ReadOptions(block_size=BLOCK), options)
    except (orjson.JSONDecodeError, AttributeError, KeyError, pa.ArrowException):
        return None


@dataclass(frozen=True)
class Columns:
    """A table's columns, found by loosely spelt names and read as numbers or text."""

    name: str
    table: pa.Table
    where: Callable[[int], str]
    decimal_comma: bool = False

    def __post_init__(self) -> None:
        if not self.table.num_rows:
            raise no_rows(self.name)
        if len(set(self.names)) < len(self.names):
            raise InputError(f"{self.name} has two columns of one name: {self.listed}. Rename one.")

    @classmethod
    def of_records(cls, name: str, records: Records) -> Columns:
        rows = records.rows
        names = dict.fromkeys(chain.from_iterable(rows))
        table = pa.table({storable(str(key)): column_of([row.get(key) for row in rows]) for key in names})
        return cls(name, table, records.where, records.decimal_comma)

    @classmethod
    def of_frame(cls, name: str, frame: Any) -> Columns:
        """From an Arrow table, or a data frame of any library that exports one."""

        def where(index: int) -> str:
            return f"{name}, row {index + 1}"

        table, objects = split_frame(frame, name)
        for column, cells in objects.items():
            table = table.set_column(table.column_names.index(column), column, column_of(cells))
        return cls(name, table, where)

    @classmethod
    def of_file(cls, file: TableFile) -> Columns:
        if file.format == "parquet":
            from pytest_ablate.tables.frames import read_parquet

            return cls.of_frame(file.name, read_parquet(file.path, file.name))
        if file.format in ("csv", "tsv"):
            text = file.delimited()
            table = read_delimited(text)
            if table is None or is_total(table[0][-1].as_py()):
                return cls.of_records(file.name, text.records())
            return cls(file.name, table, text.where, text.separator == ";")
        if file.format == "jsonl" and not file.part and (table := read_json_lines(file.text)) is not None:
            return cls(file.name, table, lambda index: file.records.where(index))
        return cls.of_records(file.name, file.records)

    @property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    @property
    def listed(self) -> str:
        return ", ".join(f"{name:.40}" for name in self.names[:40]) + (", …" if len(self.names) > 40 else "")

    def find(self, name: str) -> str | None:
        return match_field(name, self.names)

    def require(self, name: str, option: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        guess = did_you_mean(name, self.names)
        raise InputError(
            f"{self.name} has no column {name!r}.{guess} Its columns are: {self.listed}. "
            f"Name the right one with {option}."
        )

    def texts(self, name: str) -> pa.Array:
        """The cells as they were typed. An empty one is null."""
        column = self.table[name].combine_chunks()
        if pa.types.is_floating(column.type):
            column = self._floats(name)
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())  # an id of 12 that was stored as 12.0
        try:
            column = column.cast(pa.string())
        except pa.ArrowException:
            column = pa.array(map(_text, column.to_pylist()), pa.string())
        return _without_empty(column)

    def labels(self, name: str) -> pa.Array:
        """The cells without what a reader cannot see: outer spaces, and how an accent is encoded."""
        column = pc.utf8_trim_whitespace(self.texts(name))
        if pc.string_is_ascii(column).false_count:
            column = pc.utf8_normalize(column, "NFC")
        return _without_empty(column)

    def is_numeric(self, name: str) -> bool:
        """Whether the column is meant to hold numbers: half of its first values are."""
        cells = self.table[name].slice(0, 64).to_pylist()
        verdicts = [verdict for cell in cells if (verdict := is_number(cell)) is not None]
        if not verdicts:
            later = pc.unique(self.texts(name).drop_null()).slice(0, 64).to_pylist()
            verdicts = [verdict for cell in later if (verdict := is_number(cell)) is not None]
        return 2 * sum(verdicts) >= len(verdicts) > 0

    def is_empty(self, name: str) -> bool:
        """Whether every value of the column is missing."""
        cells = pc.unique(self.texts(name)).slice(0, 64).to_pylist()
        return all(is_number(cell) is None for cell in cells)

    def has_units(self, name: str) -> bool:
        """Whether the column holds amounts such as "1200 ms": half of its first texts are."""
        cells = [cell for cell in self.table[name].drop_null().slice(0, 64).to_pylist() if cell != ""]
        amounts = sum(isinstance(cell, str) and has_unit(cell) for cell in cells)
        return amounts > 0 and 2 * amounts >= sum(is_number(cell) is False for cell in cells)

    def numbers(self, name: str) -> pa.Array:
        """The cells as finite floats. A missing value is null, never zero."""
        kind = self.table[name].type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            numbers = self._floats(name)
        else:
            numbers = self._parse(name)
        if (infinite := pc.is_inf(numbers)).true_count:
            index = pc.index(infinite, True).as_py()
            raise InputError(
                f"{self.where(index)}, column {name!r}: the value is infinite. Write a finite number."
            )
        return numbers

    def _floats(self, name: str) -> pa.Array:
        column = self.table[name].combine_chunks()
        if pa.types.is_float32(column.type):
            column = column.cast(pa.string())  # so that 0.1 stays 0.1
        return _without_nan(column.cast(pa.float64(), safe=False))

    def _parse(self, name: str) -> pa.Array:
        cells = self.texts(name)
        with suppress(pa.ArrowInvalid):
            if not self.decimal_comma:
                return _without_nan(cells.cast(pa.float64()))
            if not pc.match_substring(cells, ".").true_count:
                return _without_nan(pc.replace_substring(cells, ",", ".").cast(pa.float64()))
        coded = cells.dictionary_encode()

        def where(code: int) -> str:
            return f"{self.where(pc.index(coded.indices, code).as_py())}, column {name!r}"

        plain = parse_numbers(coded.dictionary.to_pylist(), where, decimal_comma=self.decimal_comma)
        return pa.array(plain, pa.string()).cast(pa.float64()).take(coded.indices)


def _nulled(column: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, column.type), column) if mask.true_count else column


def _without_empty(texts: pa.Array) -> pa.Array:
    return _nulled(texts, pc.equal(pc.binary_length(texts), 0))


def _without_nan(numbers: pa.Array) -> pa.Array:
    return _nulled(numbers, pc.is_nan(numbers))


def column_of(values: list[Any]) -> pa.Array:
    """Python values as a column: of their own type if they have one, and otherwise of text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values)
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str | None:
    if value is None or (isinstance(value, float) and value != value):
        return None
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))
