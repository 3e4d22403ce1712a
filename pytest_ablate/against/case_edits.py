"""Which of the ref's cases a branch has removed or changed in its files of cases, and which it has added."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import orjson

from pytest_ablate.against.paths import Paths
from pytest_ablate.errors import InputError
from pytest_ablate.study.cases import Cases, read_rows
from pytest_ablate.text import count, some


@dataclass(frozen=True)
class _Difference:
    """The rows, as JSON, that only one version of a file has."""

    name: str
    gone: list[bytes]
    new: list[bytes]


@dataclass(frozen=True)
class CaseEdits:
    """Each loss in words, and the rows that are new."""

    losses: list[str]
    new: set[bytes]

    def added(self, cases: Cases, *, are_rows: bool) -> tuple[str, ...]:
        """The ids of those that are new. Cases that the project's code made from the rows go by their id."""
        ids = set() if are_rows else set(map(_id, self.new))
        both = zip(cases.ids, cases.contents, strict=True)
        return tuple(case for case, content in both if content in self.new or case in ids)


def case_edits(
    edited: Collection[Path],
    dropped: Collection[Path],
    paths: Paths,
    *,
    read_fields: Collection[str],
    in_use: Collection[bytes],
) -> CaseEdits:
    """What became of the rows in these files.

    Args:
        edited: Today's files of cases that differ from the ref's.
        dropped: Those that the ref's tasks name, and today's do not.
        paths: Where the two versions are.
        read_fields: The names that the ref's suite may read from a case. Any other field may be added.
        in_use: Today's cases, wherever they come from.
    """
    losses, differences = [], []
    kept: set[bytes] = set()
    for table in sorted(path for path in {*edited, *dropped} if path.is_relative_to(paths.root)):
        name = table.relative_to(paths.root).as_posix()
        before, after = _rows(paths.at_ref(table)) or {}, _rows(table) if table in edited else {}
        if after is None:  # the project's own code reads it, and it is no table
            losses += [f"{name} changed"] if paths.at_ref(table).exists() else []
            continue
        if table in dropped:
            kept.update(before)
        gone = [row for row in before if row not in (in_use if table in dropped else after)]
        differences.append(_Difference(name, gone, [row for row in after if row not in before]))
    new_rows = [row for difference in differences for row in difference.new]
    for difference in differences:
        found = _found_again(difference, new_rows, read_fields)
        kept.update(found.values())
        losses += _in_words(difference, [row for row in difference.gone if row not in found], read_fields)
    return CaseEdits(losses, set(new_rows) - kept)


def _rows(table: Path) -> dict[bytes, None] | None:
    """None if there is no such table."""
    try:
        return dict.fromkeys(read_rows(table, table.parent).contents)
    except InputError:
        return None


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
