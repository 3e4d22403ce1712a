"""A study's trials, laid out as cases × seeds for each strategy, in an order that the run cannot affect."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pytest_ablate import arrow_io
from pytest_ablate.stats.resample import Bools, Floats, Ints
from pytest_ablate.store.record import METRIC
from pytest_ablate.store.run import Run
from pytest_ablate.study.marked import marked
from pytest_ablate.study.plan import INCUMBENT, LOOKS, StudyPlan
from pytest_ablate.study.schedule import last_look

Coverage = Literal["plan", "table", "common"]
"""What each strategy owes: every planned trial; whatever another strategy has; or nothing."""

LARGEST = 1e100
"""Beyond it a score is an error: sums of squares would overflow."""
NONE = -1
TIE = -2
"""In place of a trial's row: there is none, or it is the baseline's side of a pairwise trial."""


class Status(IntEnum):
    """A trial's status, as a small number for arrays."""

    missing = -1
    ok = 0
    zeroed = 1
    error = 2
    skipped = 3
    excluded = 4


@dataclass(frozen=True, eq=False)
class Arm:
    """One strategy's trials."""

    name: str
    index: Ints
    """Cases × seeds: the row of each trial in the run."""
    seeds: tuple[int, ...]
    """The planned ones, which come first. Any further columns are top-ups."""

    @property
    def planned(self) -> Ints:
        return self.index[:, : len(self.seeds)]

    def whole_seeds(self, cases: Bools) -> Bools:
        """Which planned seeds it ran on all of these cases. An incumbent may hold top-ups of a few."""
        whole: Bools = (self.planned[cases] != NONE).all(axis=0)
        return whole

    def pairs_with(self, other: Arm) -> bool:
        """Whether a column means the same seed, at the same time, in both."""
        return self.seeds == other.seeds and INCUMBENT not in (self.name, other.name)


class TrialIndex:
    """Arrays over cases are sorted by group, task and id. Arrays over trials follow the run's rows, and end
    in two more entries, so that `NONE` and `TIE` index them too."""

    def __init__(self, run: Run, plan: StudyPlan) -> None:
        self.run, self.plan, self.state = run, plan, run.manifest.state(plan.name)
        self.rounds = [extra for extra in self.state.rounds if extra.purpose != "promotion"]
        self.last_look = last_look(plan, self.rounds, self.state.stopped_at)
        self.stopped_at = self.last_look if self.last_look < LOOKS else None
        """The look after which no case has run, unless all have."""
        self.rows = _sorted_rows(run.cases, plan.name)
        groups = arrow_io.coded(run.cases["group"])[0][self.rows]
        self.group: Ints = np.cumsum(np.diff(groups, prepend=groups[:1]) != 0)
        self.capability, self.capabilities = self.labels("capability")
        self.task, self.tasks = self.labels("task")
        self.weight = arrow_io.floats(run.cases["weight"])[self.rows]
        self.look = arrow_io.integers(run.cases["look"])[self.rows]
        pairwise = {task.name for task in plan.tasks if task.pairwise}
        self.pairwise: Bools = np.array([task in pairwise for task in self.tasks], np.bool_)[self.task]

        place = np.full(run.cases.num_rows, NONE)
        place[self.rows] = np.arange(len(self.rows))
        self.case: Ints = place[arrow_io.integers(run.trials["case_row"])]
        """Each trial's case, or `NONE` for another study's."""
        strategy, names = arrow_io.coded(run.trials["strategy"])
        strategy[self.case == NONE] = NONE
        order = np.argsort(strategy.astype(np.int32), kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(strategy + 1, minlength=len(names) + 1))[:-1])
        self._trials: dict[str, Ints] = dict(zip(names.to_pylist(), parts[1:], strict=True))
        self._seed = arrow_io.integers(run.trials["seed"])
        self._columns: dict[str, Floats] = {}
        self._marked: dict[str, Bools] = {}
        self.repeated = 0
        """Trials that stand twice in the run, among those that were laid out."""

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self, column: str) -> tuple[Ints, list[str]]:
        """A column of the cases, as numbers into its sorted values."""
        codes, names = arrow_io.ranked(self.run.cases[column])
        own = np.bincount(codes[self.rows], minlength=len(names)) > 0
        return (np.cumsum(own) - 1)[codes[self.rows]], [names[code] for code in np.flatnonzero(own)]

    def case_id(self, case: int) -> str:
        return str(self.run.cases["case"][int(self.rows[case])].as_py())

    def marked(self, field: str) -> Bools:
        """The cases in which this field is true."""
        if field not in self._marked:
            texts = self.run.cases["fields"].to_pylist()
            self._marked[field] = np.array(marked([texts[row] for row in self.rows], field, self.case_id))
        return self._marked[field]

    def trials_of(self, strategy: str) -> Ints:
        return self._trials.get(strategy, np.empty(0, np.intp))

    def seeds_of(self, strategy: str) -> tuple[int, ...]:
        return tuple(np.unique(self._seed[self.trials_of(strategy)]).tolist())

    def lay_out(self, strategy: str, seeds: tuple[int, ...]) -> Ints:
        """Cases × these seeds."""
        index = np.full((len(self), len(seeds)), NONE)
        trials, order = self.trials_of(strategy), np.argsort(seeds)
        column = order[np.searchsorted(seeds, self._seed[trials], sorter=order) % len(seeds)]
        wanted = np.array(seeds)[column] == self._seed[trials]
        index[self.case[trials[wanted]], column[wanted]] = trials[wanted]
        self.repeated += int(np.count_nonzero(wanted) - np.count_nonzero(index != NONE))
        return index

    def column(self, name: str) -> Floats:
        """A numeric column of the trials."""
        if name != "score" and not self.has(name):
            return np.broadcast_to(np.nan, len(self.case) + 2)
        if name not in self._columns:
            values = np.append(
                arrow_io.floats(self.run.trials[name]), [0.5 if name == "score" else np.nan, np.nan]
            )
            values[np.abs(values) > LARGEST if name == "score" else np.isinf(values)] = np.nan
            self._columns[name] = values
        return self._columns[name]

    def codes(self, name: str) -> Ints:
        """A text column of the trials, in which equal texts have equal numbers."""
        if not self.has(name):
            return np.broadcast_to(NONE, len(self.case) + 2)
        return np.append(arrow_io.coded(self.run.trials[name])[0], [NONE, NONE])

    def has(self, name: str) -> bool:
        trials = self.run.trials
        return name in trials.column_names and trials[name].null_count < trials.num_rows

    @cached_property
    def status(self) -> NDArray[np.int8]:
        codes, names = arrow_io.coded(self.run.trials["status"])
        known = [Status.__members__.get(name, Status.error) for name in names.to_pylist()]
        status = np.append(np.array([*known, Status.error])[codes], [Status.ok, Status.missing])
        status[:-2][arrow_io.valid(self.run.trials["score"]) & np.isnan(self.column("score")[:-2])] = (
            Status.error
        )
        return status.astype(np.int8)

    @cached_property
    def logged(self) -> list[str]:
        """The metrics that this study's trials logged."""
        columns = [name for name in self.run.trials.column_names if name.startswith(METRIC)]
        own = [name for name in columns if not np.isnan(self.column(name)[:-2][self.case != NONE]).all()]
        return sorted(name.removeprefix(METRIC) for name in own)

    @cached_property
    def cell(self) -> Ints:
        """The same number for the cases of one group in one capability."""
        return np.unique(self.group * len(self.capabilities) + self.capability, return_inverse=True)[1]


def _sorted_rows(cases: pa.Table, study: str) -> Ints:
    codes, names = arrow_io.coded(cases["study"])
    own = arrow_io.recode(codes, names.to_pylist(), [study]) == 0
    order = arrow_io.integers(
        pc.sort_indices(cases, [(key, "ascending") for key in ("group", "task", "case")])
    )
    rows: Ints = order[own[order]]
    return rows
