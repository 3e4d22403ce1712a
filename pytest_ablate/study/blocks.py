"""Blocks of trials, each of which becomes one pytest item, and the order of the trials in them."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pytest_ablate.study.plan import LOOKS, Batch
from pytest_ablate.study.planning import CollectedStudy, CollectedTask
from pytest_ablate.study.schedule import Schedule

# The order in which strategies meet each case. The first warms the caches, so each is first as often.

T = TypeVar("T")


def first_for(case: int, count: int) -> int:
    """Which of `count` strategies goes first on this case.

    Each does once in every `count` consecutive cases. The start varies from one such stretch to the next, so
    that no pattern in the cases, such as long and short ones in turn, can line up with it.
    """
    return (case + zlib.crc32(str(case // count).encode())) % count


def interleaved(
    cases: Iterable[int], seeds: Sequence[int], strategies: Sequence[str]
) -> Iterator[tuple[int, int, str]]:
    """The case, seed and strategy of each trial, case by case."""
    count = len(strategies)
    orders = [[*strategies[start:], *strategies[:start]] for start in range(count)]
    for case in cases:
        for start, seed in enumerate(seeds, first_for(case, count)):
            for name in orders[start % count]:
                yield case, seed, name


def turns(strategies: Sequence[T]) -> Iterator[tuple[int, T]]:
    """The steps for strategies that cannot run side by side.

    Two take three: the first runs half of the cases, the second all of them, and the first the other half.
    """
    return enumerate([*strategies, *strategies[:-1]])


def cases_in_turn(cases: Iterable[int], step: int, count: int) -> list[int]:
    """The cases that run at this step of `turns`."""
    return [case for case in cases if 0 <= step - first_for(case, count) < count]


# Blocks of trials, each of which becomes one pytest item: a single trial, or a pack of cases.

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
    """Some cases of one task, with the strategies and seeds to run on them."""

    task: CollectedTask
    label: str
    cases: Sequence[int]
    strategies: tuple[str, ...]
    seeds: tuple[int, ...]
    part: tuple[int, int] | None = None
    """For a pack: which share of `cases` it holds, as (index, count)."""
    look: int | None = None
    """For a pack under early stopping: it shares out this look's cases alone."""
    turn: tuple[int, int] | None = None
    """For a pack of one strategy: its step in `order.turns`, and how many strategies take them."""

    def indices(self) -> Sequence[int]:
        """Known only once the whole study is planned, because looks are."""
        if self.part is None:
            return self.cases
        looks = self.task.looks
        cases = self.cases if self.look is None else [i for i in self.cases if looks[i] == self.look]
        index, count = self.part
        cases = cases[len(cases) * index // count : len(cases) * (index + 1) // count]
        return cases if self.turn is None else cases_in_turn(cases, *self.turn)

    def size(self) -> int:
        return len(self.indices()) * len(self.strategies) * len(self.seeds)


def trial_label(case_id: str, strategy: str, seed: int) -> str:
    label = f"{case_id}-{strategy}-seed{seed}"
    return label if label.isprintable() else label.encode("unicode_escape").decode()


def shard_cases(task: CollectedTask, shard: tuple[int, int] | None) -> range:
    """Cases are dealt round, from a start that differs by task so that one-case tasks spread too."""
    index, count = shard or (1, 1)
    return range((index - 1 + zlib.crc32(task.name.encode())) % count, len(task.cases), count)


class CollectedCases:
    """A collected study's cases as a `CaseIndex`: task by task, in the order of the run's rows."""

    def __init__(self, planned: CollectedStudy) -> None:
        tasks = list(planned.tasks.values())
        self.tasks = list(planned.tasks)
        self.task = np.repeat(np.arange(len(tasks)), [len(task.cases) for task in tasks])
        capabilities = [name for task in tasks for name in task.cases.capabilities]
        self.capabilities = list(dict.fromkeys(capabilities))
        codes = {name: code for code, name in enumerate(self.capabilities)}
        self.capability = np.array([codes[name] for name in capabilities])
        self.look = np.concatenate([task.looks for task in tasks])
        self._tasks = tasks

    def case_id(self, case: int) -> str:
        task = self._tasks[int(self.task[case])]
        return task.cases.ids[case + self._tasks[0].first_row - task.first_row]


def schedule_of(
    planned: CollectedStudy,
    shard: tuple[int, int] | None,
    extra: Sequence[Batch] = (),
    stopped_at: int | None = None,
) -> Schedule:
    dealt = [np.isin(np.arange(len(t.cases)), shard_cases(t, shard)) for t in planned.tasks.values() if shard]
    in_shard = np.concatenate(dealt) if shard else None
    return Schedule(planned.plan, CollectedCases(planned), extra, stopped_at, in_shard)


def blocks_of(planned: CollectedStudy, schedule: Schedule, batch: Batch) -> Iterator[Block]:
    """A batch's trials, as one block for each task."""
    label = f"{batch.purpose}{batch.look or schedule.batches.index(batch)}-"
    owed, start = schedule.owed(batch), 0
    for task in planned.tasks.values():
        own = owed[:, start : start + len(task.cases)]
        start += len(task.cases)
        if strategies := tuple(itertools.compress(planned.plan.strategies, np.any(own, axis=1).tolist())):
            yield Block(task, label, np.flatnonzero(own.any(axis=0)).tolist(), strategies, batch.seeds)


def single_trials(whole: Block) -> Iterator[tuple[str, int, str, int]]:
    """The label, case, strategy and seed of each trial, with strategies interleaved."""
    ids = whole.task.cases.ids
    for index, seed, strategy in interleaved(whole.cases, whole.seeds, whole.strategies):
        yield trial_label(ids[index], strategy, seed), index, strategy, seed


def packs(whole: Block, *, workers: int, by_look: bool, drains: bool, isolated: bool) -> Iterator[Block]:
    """Cut a block into packs.

    Args:
        whole: A task's trials.
        workers: How many processes share them.
        by_look: Whether each pack keeps to one look of early stopping.
        drains: Whether the concurrency window has to empty between packs.
        isolated: Whether each pack holds one strategy and one seed, so that no two share a fixture's set-up.
    """
    task = whole.task.task
    for prefix, strategies, seeds in _alive_together(whole):
        shares: list[tuple[tuple[str, ...], tuple[int, ...], tuple[int, int] | None]] = [
            (strategies, seeds, None)
        ]
        if isolated:
            steps = list(turns(strategies))
            shares = [((name,), (seed,), (step, len(strategies))) for seed in seeds for step, name in steps]
        trials = len(whole.cases) * len(strategies) * len(seeds) // len(shares)
        count = max(_PACKS_A_WORKER * workers if workers > 1 else _PACKS_ALONE, trials // _LARGEST_PACK)
        if drains and task.concurrency:
            count = min(
                count,
                max(workers, trials * workers // (_WINDOWS_A_PACK * task.concurrency * (task.batch or 1))),
            )
        looks = range(1, LOOKS + 1) if by_look else (None,)
        count = math.ceil(min(count, math.ceil(len(whole.cases) / (task.batch or 1))) / len(looks))
        every = list(itertools.product(looks, range(count), shares))
        for number, (look, index, (own_strategies, own_seeds, turn)) in enumerate(every, 1):
            label = f"{whole.label}{prefix}pack{number}of{len(every)}"
            yield Block(whole.task, label, whole.cases, own_strategies, own_seeds, (index, count), look, turn)


def _alive_together(whole: Block) -> Iterator[tuple[str, tuple[str, ...], tuple[int, ...]]]:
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
