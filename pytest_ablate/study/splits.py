"""Named splits of whole groups. Declaring one reads nothing; the work is done on first use."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.files import checksum
from pytest_ablate.project import READ_CASES
from pytest_ablate.study.assignment import Connected, Key, connected
from pytest_ablate.study.cases import CaseRows, RowSource, label_rows, read_rows

__all__ = ["Connected", "Split", "Splits", "connected", "split"]


@dataclass(frozen=True)
class Assigned:
    """All the cases, with the id, group and split of each."""

    rows: CaseRows
    ids: list[str]
    groups: list[str]
    hashes: list[str]
    splits: list[str]
    added: int
    """How many had no place in the manifest."""


@dataclass(frozen=True, eq=False)
class Splits(Mapping[str, "Split"]):
    """The result of `split`: each split by its name."""

    source: Any
    sizes: Mapping[str, int | float | None]
    folder: Path
    id: Key | None = None
    group: Key | Connected | None = None
    seed: int = 0
    manifest: Path | None = None
    held_out: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, size in self.sizes.items():
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
                raise InputError(
                    f"A split's name is made of letters, digits, '_', '.' and '-', not {name!r}."
                )
            if not (
                size is None
                or (type(size) is int and size > 0)
                or (isinstance(size, float) and 0 < size <= 1)
            ):
                raise InputError(
                    f"The size of the split {name!r} is {size!r}. Give a least number of cases (600), "
                    "a fraction (0.2), or None for the rest."
                )
        sizes = list(self.sizes.values())
        share = sum(size for size in sizes if isinstance(size, float))
        if not sizes or sizes.count(None) > 1 or share > 1 + 1e-9:
            raise InputError(
                "Give one or more splits, with fractions that add up to at most 1 and one rest at most."
            )
        if all(isinstance(size, float) for size in sizes) and share < 0.985:  # thirds written as 0.33
            raise InputError(
                f"The fractions add up to {share:g}. Make them add up to 1, or add a split for the rest."
            )
        for name in self.held_out:
            self[name]

    def __getitem__(self, name: str) -> Split:
        if name not in self.sizes:
            raise InputError(f"There is no split {name!r}. The splits are: {', '.join(self.sizes)}.")
        return Split(self, name)

    def __contains__(self, name: object) -> bool:
        return name in self.sizes

    def __iter__(self) -> Iterator[str]:
        return iter(self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    @functools.cached_property
    def assigned(self) -> Assigned:
        """Read and assign the cases, and bring the manifest up to date."""
        from pytest_ablate.study.assignment import assign, read_members
        from pytest_ablate.study.records import write_record
        from pytest_ablate.tables.reader import gc_paused

        with gc_paused():
            rows = read_rows(self.source, self.folder, "the cases to split")
            cases = label_rows(rows, None, id=self.id, group=self.group, capability=None, default="")
            ids, groups = cases.ids, cases.groups
            before = read_members(self.manifest, self.sizes, self.seed) if self.manifest else {}
            try:
                splits = assign(ids, groups, self.sizes, self.seed, before)
            except InputError as error:
                raise InputError(f"{self.manifest or 'Splitting the cases'}: {error}") from None
            added = len(ids)
            if self.manifest:
                sys.audit(READ_CASES, self.manifest)
                # Removed cases stay on record, so that one which comes back cannot change sides.
                members = {name: dict(before.get(name, {})) for name in self.sizes}
                for case, group, name in zip(ids, groups, splits, strict=True):
                    members[name][case] = group
                if members != before:
                    write_record(self.manifest, {"seed": self.seed, "splits": members})
                added = sum(map(len, members.values())) - sum(map(len, before.values()))
        return Assigned(rows, ids, groups, cases.hashes, splits, added)

    def hashes(self) -> dict[str, str]:
        """A hash of each split's cases, which row order does not change."""
        assigned = self.assigned
        members: dict[str, dict[str, str]] = {name: {} for name in self.sizes}
        for case, content, name in zip(assigned.ids, assigned.hashes, assigned.splits, strict=True):
            members[name][case] = content
        return {name: checksum(cases) for name, cases in members.items()}


@dataclass(frozen=True, eq=False)
class Split(RowSource):
    """One split's cases: iterate over it, or give it to a task as its `cases`."""

    whole: Splits
    name: str

    @property
    def id(self) -> Key | None:
        return self.whole.id

    @property
    def group(self) -> Key | Connected | None:
        return self.whole.group

    def rows(self) -> CaseRows:
        """In the order of their ids: a frozen plan ignores the source's order, so training on it must too."""
        assigned = self.whole.assigned
        rows, kept = assigned.rows, [row for row, name in enumerate(assigned.splits) if name == self.name]
        kept.sort(key=assigned.ids.__getitem__)

        def where(index: int) -> str:
            return rows.where(kept[index])

        values = [rows.values[row] for row in kept]
        records = rows.records and replace(rows.records, rows=values, where=where)
        return replace(rows, values=values, where=where, records=records)

    def __call__(self) -> list[Any]:
        return self.rows().values

    def __iter__(self) -> Iterator[Any]:
        return iter(self())

    def __len__(self) -> int:
        return self.whole.assigned.splits.count(self.name)


def split(
    cases: Any,
    sizes: Mapping[str, int | float | None] | None = None,
    *,
    id: Key | None = None,
    group: Key | Connected | None = None,
    seed: int = 0,
    manifest: str | os.PathLike[str] | None = None,
    held_out: Iterable[str] = (),
    **named: int | float | None,
) -> Splits:
    """Assign whole groups to named splits, by a seeded hash that ignores labels and row order.

    Args:
        cases: As for a task, with paths relative to the calling file.
        sizes: For each split, a least number of cases, a fraction, or None for the rest.
        id: As for a task.
        group: As for a task, or `connected(…)`.
        seed: Another seed gives another assignment.
        manifest: A file that keeps the assignment when cases are added.
        held_out: The splits that need a frozen plan to be run.
        named: More sizes: `final=0.2` is short for an entry of `sizes`.
    """
    folder = Path(sys._getframe(1).f_globals.get("__file__") or "here").absolute().parent
    if not isinstance(sizes, Mapping | None):
        raise InputError(f"sizes= maps each split's name to its size, as in {{'final': 0.2}}, not {sizes!r}.")
    held = (held_out,) if isinstance(held_out, str) else tuple(held_out)
    path = None if manifest is None else folder / manifest
    return Splits(cases, {**(sizes or {}), **named}, folder, id, group, seed, path, held)
