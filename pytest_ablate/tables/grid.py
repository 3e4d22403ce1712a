"""Finds the table in a grid of text cells: the part that CSV files and spreadsheets share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter

from pytest_ablate.errors import InputError
from pytest_ablate.tables.numbers import is_number

SAMPLE = 60
"""The header is looked for among this many rows that are not blank."""

UNNAMED = "unnamed column "
"""With its number, the name of a column that has values under an empty header, such as pandas' index."""

TOTALS = ("total", "totals", "grand total", "sum", "average", "avg", "mean", "overall")

Row = Sequence[str]


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell.strip()}


def is_total(label: str) -> bool:
    return label.strip(" :").lower() in TOTALS


def total_row(where: str) -> InputError:
    return InputError(f"{where}: this looks like a row of totals, which is no case. Remove it.")


def find_header(sample: Sequence[Row]) -> int:
    """The first row that names the columns which most rows below it use. What stands above is a title."""
    cells = [filled(row) for row in sample]
    for index, named in enumerate(cells[:-1]):
        below = cells[index + 1 :]
        counts = Counter(position for row in below for position in row)
        used = {position for position, count in counts.items() if 2 * count >= len(below)}
        if len(used) > 1 and min(used) not in named and len(named) >= len(used) - 1:
            used.remove(min(used))  # pandas and R leave the corner above the row names empty
        is_label = sample[index][min(named)].rstrip().endswith(":") and len(named) < max(3, len(used))
        # A header may leave one column unnamed, where the row below it is plainly data.
        is_above_data = used <= cells[index + 1] and any(map(is_number, sample[index + 1]))
        lacks_one = is_above_data and len(used - named) == 1 < len(named)
        if (used <= named or lacks_one) and not is_label and (len(named) > 1 or len(cells[index + 1]) == 1):
            return index
    return 0


@dataclass(frozen=True)
class Header:
    cells: Row
    names: list[str]

    @classmethod
    def of(cls, cells: Row, where: str) -> Header:
        names = [cell.strip() or f"{UNNAMED}{number}" for number, cell in enumerate(cells, 1)]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(
                f"{where}: {count} columns are named {name!r:.60}. "
                "The first row of the table must give each column a name of its own."
            )
        return cls(cells, names)

    def is_data(self, row: Row) -> bool:
        """Files that were joined end to end repeat their header."""
        return not is_blank(row) and (row != self.cells or len(row) == 1)

    def records(self, rows: Sequence[Row], where: Callable[[int], str]) -> list[dict[str, str]]:
        needed = max(filled(self.cells)) + 1
        if set(map(len, rows)) - {len(self.names)}:
            rows = [self._fit(row, needed, where, index) for index, row in enumerate(rows)]
        if len(rows) > 1 and is_total(rows[-1][0]) and filled(rows[-1]) < filled(rows[-2]):
            raise total_row(where(len(rows) - 1))
        names = self.names
        records = [dict(zip(names, row)) for row in rows]  # noqa: B905 (a keyword doubles the cost of zip)
        for position in set(range(len(names))) - filled(self.cells):
            if is_blank(list(map(itemgetter(position), rows))):
                for record in records:
                    del record[names[position]]
        return records

    def _fit(self, row: Row, needed: int, where: Callable[[int], str], index: int) -> Row:
        width = len(self.names)
        if len(row) < needed:
            raise InputError(
                f"{where(index)}: the row has {len(row)} of the header's {needed} cells ({row[0]!r:.40}, …). "
                "Complete or remove it, and check that the file is not cut off."
            )
        if not is_blank(row[width:]):
            raise InputError(
                f"{where(index)}: the row has {len(row)} cells but the header has {width}. "
                "Put quotes around a cell that holds the separator, such as a decimal comma."
            )
        return [*row[:width], *[""] * (width - len(row))]
