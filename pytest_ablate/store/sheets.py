"""The sheet on which people score outputs: written so that every cell stays text, and read back."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.files import write_whole
from pytest_ablate.store.run import Label, LabelSheet
from pytest_ablate.tables.columns import Columns
from pytest_ablate.tables.numbers import WORDS
from pytest_ablate.tables.reader import TableFile
from pytest_ablate.text import count, visible

KEY, OUTPUTS, SCORES = "key", ("output_a", "output_b"), ("score_a", "score_b")
KEY_FORM = re.compile(r"k(?P<pair>[0-9a-f]{6})-(?P<draw>[0-9a-f]{6})-(?P<size>\d+)-(?P<check>[0-9a-f]{12})")
"""Which two strategies, which random sample and how large, and which case and outputs."""
_LONGEST_CELL = 32_000
"""Excel cuts a cell at 32,767 characters, so a longer text goes on in further columns."""
_DATE_OR_TRUTH = re.compile(
    r"(?:[^\W\d_]{3,9}\.?[\s/-]*\d[\d\s,.:/-]*(?:[ap]m)?|true|false)\s*", re.IGNORECASE
)
_HIDDEN_FORMULA = re.compile(r"([;\t\n]\s*\"*)(?=[=+@]|-\S)")


def write_sheet(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    """The rows all have the same columns."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"A sheet is a .csv or an .xlsx file, and {path.name} is neither.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Name another file, or delete it.")
    columns = [part for name in rows[0] for part in _in_cells(name, [row[name] for row in rows])]
    table = [[visible(cell, keep="\n\t") for cell in row] for row in zip(*columns, strict=True)]
    write_whole(path, _as_csv(table) if path.suffix.lower() == ".csv" else _as_workbook(table))


def read_sheet(path: str | PathLike[str]) -> LabelSheet:
    columns = Columns.of_file(TableFile.at(path))
    names = [columns.find(name) for name in (KEY, *SCORES)]
    if None in names:
        raise InputError(
            f"{columns.name} has no column {(KEY, *SCORES)[names.index(None)]!r}. Labels go on a sheet that "
            f"`ablate label` wrote, whose cases are drawn at random. Its columns are: {columns.listed}."
        )
    key, *scores = map(str, names)
    keys = [(text or "").lower() for text in columns.labels(key).to_pylist()]
    for index, text in enumerate(keys):
        if not KEY_FORM.fullmatch(text):
            raise InputError(
                f"{columns.where(index)}: {text!r:.60} is no key that `ablate label` wrote. Undo the change, "
                "or remove the row if you added it: cases that a person chose would bias the verdict."
            )
    rows = list(zip(keys, *(columns.numbers(name).to_pylist() for name in scores), strict=True))
    if empty := [index for index, row in enumerate(rows) if None in row]:
        raise InputError(
            f"{columns.where(empty[0])}: a score is empty, as in {count(len(empty), 'row')} in all. "
            "Score both outputs of every row: to leave out the hard ones would bias the verdict."
        )
    texts = (text for name in scores for text in columns.labels(name).to_pylist())
    has_words = any(text.lower() in WORDS for text in texts)
    return LabelSheet(
        columns.name,
        tuple(Label(key, a, b, columns.where(i)) for i, (key, a, b) in enumerate(rows)),
        has_words,
    )


def _in_cells(name: str, texts: Sequence[str]) -> Iterable[list[str]]:
    """A column with its header, or several where its texts are too long for one."""
    texts = [text.replace("\r\n", "\n") for text in texts]
    for number, start in enumerate(range(0, max(1, *map(len, texts)), _LONGEST_CELL), 1):
        header = name if number == 1 else f"{name} (part {number})"
        yield [header, *(text[start : start + _LONGEST_CELL] for text in texts)]


def _as_csv(table: Sequence[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([map(_as_text, row) for row in table])
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel does not read UTF-8


def _as_text(cell: str) -> str:
    """With an apostrophe wherever a spreadsheet could see a formula, a number, a date or a truth value.

    Where the list separator is a semicolon, it starts a cell after each one, whatever the quotes say.
    """
    is_words = cell[:1].isalpha() and not _DATE_OR_TRUTH.fullmatch(cell)
    cell = _HIDDEN_FORMULA.sub(r"\1'", cell)
    return cell if is_words or not cell or KEY_FORM.fullmatch(cell) else f"'{cell}"


def _as_workbook(table: Sequence[Sequence[str]]) -> bytes:
    import xlsxwriter

    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet("labels")
        text = book.add_format({"text_wrap": True, "valign": "top", "num_format": "@"})
        sheet.freeze_panes(1, 0)
        for column, cells in enumerate(zip(*table, strict=True)):
            sheet.set_column(column, column, min(max(10, *map(len, cells)), 12 if cells[0] == KEY else 60))
            for row, cell in enumerate(cells):
                if cell:
                    sheet.write_string(row, column, cell, text)
    return data.getvalue()
