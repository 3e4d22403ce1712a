"""Numbers as people type them: 0,5 and 1,234.5 and 85% and TRUE and pass."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.tables.records import Records, match_field
from pytest_ablate.text import YES_OR_NO

MISSING = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"])
# Spreadsheets translate TRUE and FALSE when they save a CSV file.
_ONE = "pass passed correct success ✓ ✔ ✅ wahr vrai verdadero vero verdadeiro waar"
_ZERO = "fail failed incorrect wrong failure ✗ ✘ ❌ falsch faux falso onwaar"
WORDS = {
    **{word: str(int(is_yes)) for word, is_yes in YES_OR_NO.items()},
    **dict.fromkeys(_ONE.split(), "1"),
    **dict.fromkeys(_ZERO.split(), "0"),
}


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return re.compile(
        rf"(?=.*\d)([+-]?)(?=[\d{decimal}])({whole})(?:[{decimal}](\d*))?(e[+-]?\d{{1,3}}| ?%)?", re.ASCII
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}

_FIGURE = r"[+−-]?\d[\d.,]*"
_WITH_UNIT = re.compile(
    rf"[~≈<>]? ?(?:{_FIGURE} ?[^\d\s.,:-][^\d\s]{{0,11}} ?){{1,3}}"  # 1200 ms, 1m 20s
    rf"|(?:[^\w\s#]|[A-Z]{{3}} ) ?{_FIGURE}"  # €0.02, USD 0.02
    r"|\d+(?::\d\d){1,2}(?:\.\d+)?"  # 0:01:20
)
_LONGEST_NUMBER = 1_000


def _read(text: str, decimal: str) -> str | None:
    """The number in Python's spelling, if it is one under this decimal mark."""
    if text in WORDS:
        return WORDS[text]
    if not (match := _PATTERNS[decimal].fullmatch(text)) or not (match[2] or match[3]):
        return None
    sign, whole, fraction, tail = match.groups("")
    digits = whole if whole.isdigit() else re.sub(r"\D", "", whole) or "0"
    return f"{sign}{digits}{'.' * bool(fraction)}{fraction}{'e-2' if '%' in tail else tail}"


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-").removeprefix("$")


def is_number(cell: object) -> bool | None:
    """Whether the cell holds a number under either decimal mark. None where it holds nothing."""
    if isinstance(cell, str) and len(cell) > _LONGEST_NUMBER:
        return False
    if cell is None or (text := _clean(str(cell))) in MISSING:
        return None
    return any(_read(text, mark) is not None for mark in ".,")


def has_unit(cell: str) -> bool:
    """Whether the cell is a number with a unit or a currency, such as "1200 ms", which is not read."""
    return len(cell) < 40 and not is_number(cell) and bool(_WITH_UNIT.fullmatch(" ".join(cell.split())))


def parse_numbers(
    cells: Sequence[str], where: Callable[[int], str], *, decimal_comma: bool = False
) -> list[str | None]:
    """One column's cells in Python's spelling of a number, or None where the value is missing.

    The column settles its own decimal mark: 1.234 is a thousand and more beside 2,5 and about one beside 2.5.
    """
    texts = list(map(_clean, cells))
    present = [index for index, text in enumerate(texts) if text not in MISSING]
    readings: dict[str, list[str | None]] = {mark: [None] * len(texts) for mark in ".,"}
    needs: dict[str, int] = {}
    doubts = []
    for index in present:
        point = readings["."][index] = _read(texts[index], ".")
        comma = readings[","][index] = _read(texts[index], ",")
        if point is None and comma is None:
            if has_unit(cells[index]):
                raise InputError(
                    f"{where(index)}: {cells[index]!r} is not a number, because it has a unit. Write the "
                    "column as plain numbers in one unit, and put the unit in its name, as in latency_ms."
                )
            raise InputError(
                f"{where(index)}: {cells[index]!r:.60} is not a number. Write a number, a percentage, "
                "true or false, or pass or fail."
            )
        if point is None or comma is None:
            needs.setdefault("," if point is None else ".", index)
        elif point != comma:
            doubts.append(index)
    if len(needs) > 1:
        raise InputError(
            f"{where(needs[','])}: {cells[needs[',']]!r} has a decimal comma, but {cells[needs['.']]!r} "
            f"({where(needs['.'])}) has a decimal point. Use one of the two throughout the column."
        )
    mark = next(iter(needs), "," if decimal_comma else ".")
    for index in () if needs else doubts:
        if mark not in texts[index]:
            raise InputError(
                f"{where(index)}: {cells[index]!r} is ambiguous: it can mean {readings['.'][index]} or "
                f"{readings[','][index]}. Save the column without thousands separators, with decimal points."
            )
    numbers = readings[mark]
    if any("%" in texts[index] for index in present):
        for index in present:
            if "%" not in texts[index] and abs(float(numbers[index] or 0)) > 1:
                raise InputError(
                    f"{where(index)}: {cells[index]!r} is ambiguous, because other cells of the column are "
                    "percentages. Add the % sign, or write it as a fraction."
                )
    return numbers


def plain_numbers(records: Records, fields: Iterable[str]) -> list[dict[str, Any]]:
    """The rows, with the text of these numeric fields as pydantic reads it. An empty cell becomes None."""
    rows = [dict(row) for row in records.rows]
    names = dict.fromkeys(chain.from_iterable(rows))
    for wanted in fields:
        if (field := match_field(wanted, names)) is None:
            continue
        first: dict[str, int] = {}
        for index, row in enumerate(rows):
            if isinstance(cell := row.get(field), str):
                first.setdefault(cell, index)
        places = list(first.values())

        def where(index: int, field: str = field, places: list[int] = places) -> str:
            return f"{records.where(places[index])}, column {field!r}"

        numbers = parse_numbers(list(first), where, decimal_comma=records.decimal_comma)
        plain = dict(zip(first, numbers, strict=True))
        for row in rows:
            if isinstance(cell := row.get(field), str):
                row[field] = plain[cell]
    return rows
