"""Which of the ref's cases a branch has removed or changed in its files of cases, and which it has added."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    edited: Collection[Path], dropped: Collection[Path], paths: Paths
) -> tuple[list[str], set[bytes]]:
    """Each loss in words, and the contents of the cases that are new.

    Args:
        edited: Today's files of cases that differ from the ref's.
        dropped: Those that the ref's tasks name, and today's do not.
        paths: Where the two versions are.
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
        found = _found_again(difference.gone, new_rows)
        kept.update(found.values())
        losses += _in_words(difference, [row for row in difference.gone if row not in found])
    return losses, set(new_rows) - kept


def _rows(table: Path) -> dict[bytes, None]:
    is_there = tables.split_part(table)[0].exists()
    return dict.fromkeys(read_rows(table, table.parent).contents if is_there else ())


def _found_again(gone: list[bytes], new: list[bytes]) -> dict[bytes, bytes]:
    """Today's row for each case that has only moved to another file, or gained a field."""
    old_rows = {row: orjson.loads(row) for row in gone}
    fields = sorted({field for values in old_rows.values() for field in values})

    def old_fields(values: dict[str, Any]) -> bytes:
        return orjson.dumps([values.get(field) for field in fields])

    todays = {old_fields(orjson.loads(row)): row for row in new} if gone else {}
    return {row: todays[key] for row, values in old_rows.items() if (key := old_fields(values)) in todays}


def _in_words(difference: _Difference, lost: list[bytes]) -> Iterator[str]:
    ids = [_id(row) for row in lost]
    if None in ids:
        yield f"{difference.name} has lost or changed {count(len(lost), 'case')}"
        return
    todays = set(map(_id, difference.new))
    for verb, own in (
        ("lost", [case for case in ids if case not in todays]),
        ("changed", [case for case in ids if case in todays]),
    ):
        if own:
            yield f"{difference.name} has {verb} {count(len(own), 'case')} ({some(map(str, own))})"


def _id(row: bytes) -> str | None:
    case = orjson.loads(row).get("id")
    return None if case is None else str(case)
