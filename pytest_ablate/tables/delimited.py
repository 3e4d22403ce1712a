"""CSV and TSV text: its separator, its header and its rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from pytest_ablate.errors import InputError
from pytest_ablate.tables.files import MAX_BYTES
from pytest_ablate.tables.grid import SAMPLE, Header, find_header, is_blank
from pytest_ablate.tables.records import Records

SEPARATORS = ",;\t|"
HEAD = 1 << 20
"""The layout is worked out from this many characters."""


@dataclass(frozen=True)
class Delimited:
    name: str
    text: str
    separator: str
    quoted: bool = True
    padded: bool = False
    """Whether a space follows each separator. Elsewhere a leading space belongs to its cell."""

    @classmethod
    def of(cls, text: str, name: str, usual: str) -> Delimited:
        csv.field_size_limit(MAX_BYTES)  # the default, 128 kB, is less than one long prompt
        if "\r" in text:
            text = text.replace("\r\n", "\n")  # inside cells too, or a checkout on Windows edits every case
        if text.lstrip().startswith(("```", "[{", '{"', "PK\x03\x04")):
            raise InputError(
                f"{name} starts with {text.lstrip()[:4]!r}, which is not CSV. "
                "Remove any code fence, or give the file the suffix of its real format."
            )
        if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
            file = cls(name, text[declared.end() :], declared[1])
        else:
            options = (cls(name, text, separator) for separator in dict.fromkeys(usual + SEPARATORS))
            file = max(options, key=Delimited._regularity)
        if not file.sample:
            raise InputError(f"{name} has only empty cells. Add rows to it, or export it again.")
        header = file.sample[file.header_row][1]
        if len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]):
            return replace(file, padded=True)
        return file

    def _reader(self, text: str, *, strict: bool) -> csv.Reader:  # type: ignore[name-defined]
        return csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )

    def _numbered(self, text: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the line on which it starts."""
        reader, line = self._reader(text, strict=strict), 1
        try:
            for row in reader:
                if not is_blank(row):
                    yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"{self.name}, line {line}: a quote is not closed where its cell ends. "
                'Write a quote inside a quoted cell twice (""), and check that the file is not cut off.'
            ) from None

    @cached_property
    def sample(self) -> list[tuple[int, list[str]]]:
        return list(islice(self._numbered(self.text[:HEAD], strict=False), SAMPLE))

    def _regularity(self) -> tuple[float, int]:
        """The share of rows that this separator splits into the usual number of cells, and that number."""
        widths = Counter(len(row) for _, row in self.sample)
        split = [(count, width) for width, count in widths.items() if width > 1]
        count, width = max(split, default=(0, 1))
        return (count / widths.total(), width) if 2 * count >= widths.total() and count > 1 else (0, 0)

    @cached_property
    def header_row(self) -> int:
        return find_header([row for _, row in self.sample])

    @cached_property
    def header(self) -> Header:
        line, cells = self.sample[self.header_row]
        return Header.of(cells, f"{self.name}, line {line}")

    def body(self) -> str | None:
        """The text from the first row below the header, where the sample reaches that far."""
        if self.header_row + 1 == len(self.sample):
            return None
        above = islice(io.StringIO(self.text[:HEAD], newline=""), self.sample[self.header_row + 1][0] - 1)
        return self.text[sum(map(len, above)) :]

    @cached_property
    def _lines(self) -> list[int]:
        rows = islice(self._numbered(self.text, strict=True), self.header_row + 1, None)
        return [line for line, row in rows if self.header.is_data(row)]

    def where(self, index: int) -> str:
        # Lines are counted in a second pass, which only a message pays for.
        return f"{self.name}, line {self._lines[index]}"

    def records(self) -> Records:
        try:
            rows = [row for row in self._reader(self.text, strict=True) if "".join(row).strip()]
        except csv.Error:
            if self.separator == "\t":  # many TSV writers give quotes no meaning
                with suppress(InputError):
                    return replace(self, quoted=False).records()
            rows = [row for _, row in self._numbered(self.text, strict=True)]  # raises, with the line
        del rows[: self.header_row + 1]
        if self.header.cells in rows:
            rows = list(filter(self.header.is_data, rows))
        return Records(self.header.records(rows, self.where), self.where, self.separator == ";")
