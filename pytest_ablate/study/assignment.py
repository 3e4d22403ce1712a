"""Which split each case belongs to, and the manifest that remembers it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.study.connected import numbered
from pytest_ablate.study.records import read_record

Members = dict[str, dict[str, str]]
"""For each split, the group of each of its cases by id."""

Sizes = Mapping[str, int | float | None]
_FREE = -1


def assign(ids: Sequence[str], groups: Sequence[str], sizes: Sizes, seed: int, before: Members) -> list[str]:
    """Each case's split. Groups with a place in `before` keep it; the others fill what is still short."""
    names = sorted(sizes)
    # Numbering the groups by their hash puts them in the seeded order.
    order = numbered([f"{seed}\0{group}" for group in groups])
    _, group_of, group_sizes = np.unique(order, return_inverse=True, return_counts=True)
    home = np.full(len(group_sizes), _FREE)
    if before:
        _keep_places(home, group_of, ids, groups, [before.get(name, {}) for name in names], names)
    _fill(home, group_sizes, sizes, names)
    return [names[split] for split in home[group_of].tolist()]


def _keep_places(
    home: NDArray[np.int64],
    group_of: NDArray[np.int64],
    ids: Sequence[str],
    groups: Sequence[str],
    members: Sequence[Mapping[str, str]],
    names: Sequence[str],
) -> None:
    by_id = {case: split for split, cases in enumerate(members) for case in cases}
    # A case that was renamed or replaced still belongs where its group was.
    by_group = {group: split for split, cases in enumerate(members) for group in cases.values()}
    known = np.array([by_id.get(case, _FREE) for case in ids])
    inherited = np.array([by_group.get(group, _FREE) for group in groups])
    for places in (inherited, known):
        home[group_of[places != _FREE]] = places[places != _FREE]
    torn = ((known != _FREE) & (known != home[group_of])) | (
        (inherited != _FREE) & (inherited != home[group_of])
    )
    if torn.any():
        rows = np.flatnonzero(group_of == group_of[torn.argmax()]).tolist()
        joined = " and ".join(
            names[split] for split in np.union1d(known[rows], inherited[rows]) if split >= 0
        )
        new = [ids[row] for row in rows if known[row] == _FREE]
        culprits = new or [ids[row] for row in rows]
        others = len(np.unique(group_of[torn])) - 1
        raise InputError(
            f"the {'new' if new else 'edited or regrouped'} case {' or '.join(culprits[:5])} joins the "
            f"splits {joined} in one group, which would leak between them"
            + (f" ({others:,} more groups do the same)" if others else "")
            + ". Remove the case that links them."
        )


def _fill(
    home: NDArray[np.int64], group_sizes: NDArray[np.int64], sizes: Sizes, names: Sequence[str]
) -> None:
    total = int(group_sizes.sum())
    wanted = {
        name: math.inf if size is None else size if isinstance(size, int) else max(1, round(size * total))
        for name, size in sizes.items()
    }
    rest = max(names, key=wanted.__getitem__)
    for split, name in enumerate(names):
        if name != rest and (short := wanted[name] - group_sizes[home == split].sum()) > 0:
            free = np.flatnonzero(home == _FREE)
            home[free[: np.searchsorted(group_sizes[free].cumsum(), short) + 1]] = split
    home[home == _FREE] = names.index(rest)
    for split, name in enumerate(names):
        size, got = sizes[name], group_sizes[home == split].sum()
        if got < (least := size if isinstance(size, int) else 1):
            raise InputError(
                f"the split {name!r} needs at least {least:,} cases and gets {got:,}: there are "
                f"{total:,} in {len(home):,} groups, the largest of {group_sizes.max():,}. "
                "Lower the sizes or add cases."
            )


def read_members(manifest: Path, sizes: Sizes, seed: int) -> Members:
    """What the manifest already holds, which the split as now declared must be able to keep."""
    if not manifest.exists():
        return {}
    content = read_record(manifest)
    if content.get("seed") != seed or not isinstance(members := content.get("splits"), dict):
        raise InputError(
            f"{manifest} is not the manifest of a split with seed {seed} "
            f"(it has seed {content.get('seed')}). Keep the seed, or name a new manifest."
        )
    if dropped := members.keys() - sizes.keys():
        raise InputError(
            f"{manifest} has cases in the split {min(dropped)!r}, which is no longer declared. "
            "Declare it again, or name a new manifest."
        )
    return members
