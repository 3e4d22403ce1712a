"""Which of the ref's cases a branch has removed or changed in its files of cases, and which it has added."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import orjson

from pytest_ablate import tables
from pytest_ablate.against.paths import Paths
from pytest_ablate.errors import InputError
from pytest_ablate.study.cases import read_rows
from pytest_ablate.text import count, some


@dataclass(frozen=True)
class _Difference:
    """The rows, as JSON, that only one version of a file has."""

    name: str
    gone: list[bytes]
    new: list[bytes]


def case_edits(
    edited: Collection[Path], dropped: Collection[Path], paths: Paths, *, read_fields: Collection[str]
) -> tuple[list[str], set[bytes]]:
    """Each loss in words, and the contents of the cases that are new.

    Args:
        edited: Today's files of cases that differ from the ref's.
        dropped: Those that the ref's tasks name, and today's do not.
        paths: Where the two versions are.
        read_fields: The names that the ref's suite may read from a case. Any other field may be added.
    """
    losses, differences = [], []
    for table in sorted(path for path in (*edited, *dropped) if path.is_relative_to(paths.root)):
        name = table.relative_to(paths.root).as_posix()
        try:
            before, after = _rows(paths.at_ref(table)), {} if table in dropped else _rows(table)
        except InputError:  # the project's own code reads it, and it is no table
            losses += [f"{name} changed"] if paths.at_ref(table).exists() else []
            continue
        gone, new = [row for row in before if row not in after], [row for row in after if row not in before]
        differences.append(_Difference(name, gone, new))
    new_rows = [row for difference in differences for row in difference.new]
    kept: set[bytes] = set()
    for difference in differences:
        found = _found_again(difference, new_rows, read_fields)
        kept.update(found.values())
        losses += _in_words(difference, [row for row in difference.gone if row not in found], read_fields)
    return losses, set(new_rows) - kept


def _rows(table: Path) -> dict[bytes, None]:
    is_there = tables.split_part(table)[0].exists()
    return dict.fromkeys(read_rows(table, table.parent).contents if is_there else ())


def _compared(rows: list[bytes], read_fields: Collection[str]) -> Callable[[bytes], dict[str, bytes]]:
    """A function for what counts of a row: the fields that these rows have, and those that are read."""
    fields = {field for row in rows for field in orjson.loads(row)} | {*read_fields}

    def values(row: bytes) -> dict[str, bytes]:
        filled = ((field, value) for field, value in orjson.loads(row).items() if value not in (None, ""))
        return {field: orjson.dumps(value) for field, value in filled if field in fields}

    return values


def _found_again(
    difference: _Difference, new: list[bytes], read_fields: Collection[str]
) -> dict[bytes, bytes]:
    """Today's row for each case that has only moved to another file, or gained a field."""
    values = _compared(difference.gone, read_fields)
    todays = {frozenset(values(row).items()): row for row in new} if difference.gone else {}
    return {row: todays[key] for row in difference.gone if (key := frozenset(values(row).items())) in todays}


def _in_words(difference: _Difference, lost: list[bytes], read_fields: Collection[str]) -> Iterator[str]:
    before, after = ({_id(row): row for row in rows} for rows in (lost, difference.new))
    if None in before:
        yield f"{difference.name} has lost or changed {count(len(lost), 'case')}"
        return
    if gone := [str(case) for case in before if case not in after]:
        yield f"{difference.name} has lost {count(len(gone), 'case')} ({some(gone)})"
    if changed := [str(case) for case in before if case in after]:
        values = _compared(lost, read_fields)
        unlike = (values(before[case]).items() ^ values(after[case]).items() for case in changed)
        fields = some(sorted({field for items in unlike for field, _ in items}))
        yield f"{difference.name} has changed the {fields} of {count(len(changed), 'case')} ({some(changed)})"


def _id(row: bytes) -> str | None:
    case = orjson.loads(row).get("id")
    return None if case is None else str(case)
