"""The one answer to which trials a study owes.

Collection asks it whether a run was narrowed, the session what to run and whether it has finished, the
verdict whether a trial is missing, and the ledger whether a promotion's fresh seeds are all there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pytest_ablate.arrow_io import Bools, Ints
from pytest_ablate.study.plan import LOOKS, Batch, StudyPlan

_STORED_TRIALS, _MOST_STORED_SEEDS = 240, 24


@dataclass(frozen=True)
class Assignment:
    """A batch to run, with all that another process needs in order to make the same items of it."""

    study: str
    extra: tuple[Batch, ...]
    """All of the study's batches beyond the planned one."""
    batch: Batch
    stopped_at: int | None

    @classmethod
    def from_json(cls, text: bytes) -> Assignment:
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_json(text)


class CaseIndex(Protocol):
    """A study's cases, in any one order. Each case's task and capability is an index into a list of names."""

    tasks: list[str]
    task: Ints
    capabilities: list[str]
    capability: Ints
    look: Ints
    """The look of early stopping that first includes it, from 1."""

    def case_id(self, case: int) -> str: ...


class Schedule:
    """A study's batches, and the trials that each stands for.

    Args:
        plan: The study's.
        cases: Its cases. Every mask is over these.
        extra: The batches that were added after the planned one.
        stopped_at: The look at which it stopped early. Later cases are not owed.
        in_shard: The cases that this session was dealt, if it is a shard.
    """

    def __init__(
        self,
        plan: StudyPlan,
        cases: CaseIndex,
        extra: Sequence[Batch] = (),
        stopped_at: int | None = None,
        in_shard: Bools | None = None,
    ) -> None:
        self.plan, self._cases = plan, cases
        self.planned = Batch(plan.strategies, None, plan.seeds, "plan", look=1 if plan.races else None)
        self.batches = (self.planned, *extra)
        self._in_play: Bools = cases.look <= last_look(plan, extra, stopped_at)
        if in_shard is not None:
            self._in_play &= in_shard
        one_sided = {task.name for task in plan.tasks if task.pairwise or task.new}
        self._one_sided: Bools = np.array([task in one_sided for task in cases.tasks], np.bool_)[cases.task]

    def look(self, number: int) -> Batch:
        """The part of the planned batch that one look of early stopping adds."""
        return Batch(self.plan.strategies, None, self.plan.seeds, "look", look=number)

    def owed(self, batch: Batch) -> Bools:
        """The plan's strategies × the cases: which of them run the batch's seeds."""
        owed = np.zeros((len(self.plan.strategies), len(self._in_play)), np.bool_)
        cases, compared = self._named(batch) & self._in_play, {other for _, other in self.plan.pairs}
        for row, name in enumerate(self.plan.strategies):
            if name in batch.strategies:
                # A baseline runs a pairwise task within the other strategy's trial, and a new one not at all.
                owed[row] = cases if name in compared else cases & ~self._one_sided
        return owed

    def size(self, *batches: Batch) -> int:
        """How many trials these batches are."""
        return sum(int(np.count_nonzero(self.owed(batch))) * len(batch.seeds) for batch in batches)

    def _named(self, batch: Batch) -> Bools:
        cases = self._cases
        named = np.ones(len(cases.look), np.bool_)
        if batch.capabilities is not None:
            wanted = set(batch.capabilities)
            named &= np.array([name in wanted for name in cases.capabilities], np.bool_)[cases.capability]
        if batch.look is not None:
            named &= cases.look == batch.look
        if batch.cases is not None:
            keys = set(batch.cases)
            named &= [
                (cases.tasks[task], cases.case_id(case)) in keys for case, task in enumerate(cases.task)
            ]
        return named


def last_look(plan: StudyPlan, extra: Sequence[Batch], stopped_at: int | None) -> int:
    """The last look whose cases are owed so far."""
    if plan.races:
        return max((batch.look for batch in extra if batch.look), default=1)
    return stopped_at or LOOKS


def fresh_seeds(plan: StudyPlan, cases: int) -> int:
    """How many seeds a promotion stores for a noisy capability of this many cases."""
    return min(plan.max_seeds, _MOST_STORED_SEEDS, max(2, math.ceil(_STORED_TRIALS / cases)))
