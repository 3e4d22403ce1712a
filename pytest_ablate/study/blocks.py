"""Blocks of trials, each of which becomes one pytest item: a single trial, or a pack of cases."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_ablate.study.plan import LOOKS
from pytest_ablate.study.planning import PlannedTask

PACK_ABOVE = 500
"""An item costs about a millisecond, so a task with more trials than this is packed."""

_PACKS_ALONE = 20
_PACKS_A_WORKER = 50
"""Enough that workers finish within a few percent of each other."""
_LARGEST_PACK = 10_000
_WINDOWS_A_PACK = 16
"""Where the concurrency window has to empty between packs, it does so rarely."""


@dataclass(frozen=True)
class Block:
    task: PlannedTask
    label: str
    cases: Sequence[int]
    strategies: tuple[str, ...]
    seeds: tuple[int, ...]
    part: tuple[int, int] | None = None
    """For a pack: which share of `cases` it holds, as (index, count)."""
    look: int | None = None
    """For a pack under early stopping: it shares out this look's cases alone."""

    def indices(self) -> Sequence[int]:
        """Known only once the whole study is planned, because looks are."""
        if self.part is None:
            return self.cases
        looks = self.task.looks
        cases = self.cases if self.look is None else [i for i in self.cases if looks[i] == self.look]
        index, count = self.part
        return cases[len(cases) * index // count : len(cases) * (index + 1) // count]

    def size(self) -> int:
        return len(self.indices()) * len(self.strategies) * len(self.seeds)


def trial_label(case_id: str, strategy: str, seed: int) -> str:
    label = f"{case_id}-{strategy}-seed{seed}"
    return label if label.isprintable() else label.encode("unicode_escape").decode()


def shard_cases(task: PlannedTask, shard: tuple[int, int] | None) -> range:
    """Cases are dealt round, from a start that differs by task so that one-case tasks spread too."""
    index, count = shard or (1, 1)
    return range((index - 1 + zlib.crc32(task.name.encode())) % count, len(task.cases), count)


def single_trials(whole: Block) -> Iterator[tuple[str, int, str, int]]:
    """The label, case, strategy and seed of each trial, with strategies interleaved."""
    ids = whole.task.cases.ids
    for index, seed, strategy in itertools.product(whole.cases, whole.seeds, whole.strategies):
        yield trial_label(ids[index], strategy, seed), index, strategy, seed


def packs(whole: Block, *, workers: int, by_look: bool, drains: bool) -> Iterator[Block]:
    """Cut a block into packs. `drains`: the concurrency window cannot stay open from one to the next."""
    task = whole.task.task
    for prefix, strategies, seeds in _turns(whole):
        trials = len(whole.cases) * len(strategies) * len(seeds)
        count = max(_PACKS_A_WORKER * workers if workers > 1 else _PACKS_ALONE, trials // _LARGEST_PACK)
        if drains and task.concurrency:
            count = min(count, max(workers, trials * workers // (_WINDOWS_A_PACK * task.concurrency)))
        looks = range(1, LOOKS + 1) if by_look else (None,)
        count = math.ceil(min(count, len(whole.cases)) / len(looks))
        for number, (look, index) in enumerate(itertools.product(looks, range(count)), 1):
            label = f"{whole.label}{prefix}pack{number}of{count * len(looks)}"
            yield Block(whole.task, label, whole.cases, strategies, seeds, (index, count), look)


def _turns(whole: Block) -> Iterator[tuple[str, tuple[str, ...], tuple[int, ...]]]:
    """An exclusive study keeps one strategy alive at a time, so each has packs of its own."""
    study = whole.task.task.study
    if not study.exclusive:
        yield "", whole.strategies, whole.seeds
        return
    for name in whole.strategies:
        if study.strategies[name].per_seed:
            yield from ((f"{name}-seed{seed}-", (name,), (seed,)) for seed in whole.seeds)
        else:
            yield f"{name}-", (name,), whole.seeds
