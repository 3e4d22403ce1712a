"""Where every trial of a session arrives, from this process or a worker."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import orjson
import pyarrow as pa

from pytest_ablate.arrow_io import is_among, valid, where
from pytest_ablate.runner.budget import Budget, declared_cost, per_trial
from pytest_ablate.session.inputs import EDITED, UNHASHED, Inputs
from pytest_ablate.store.folder import RunFolder
from pytest_ablate.store.record import SETTLED, TrialRecord
from pytest_ablate.store.run import WRITTEN
from pytest_ablate.study.blocks import schedule_of
from pytest_ablate.study.plan import INCUMBENT, LOOKS
from pytest_ablate.study.planning import CollectedStudy
from pytest_ablate.text import dollars

# Early stopping, on the running side: noticing when a look's trials are all in.


class Looks:
    """A look is due once every trial of it, and of the looks before it, has ended without an error."""

    def __init__(self, studies: Sequence[CollectedStudy], done: Iterable[tuple[int, str, int]]) -> None:
        self.next = {planned.name: 1 for planned in studies}
        self._owed: Counter[tuple[str, int]] = Counter()
        self._look_of: dict[int, tuple[str, int]] = {}
        self._seeds = {planned.name: set(planned.plan.seeds) for planned in studies}
        self._seen: set[tuple[int, str, int]] = set()
        for planned in studies:
            schedule = schedule_of(planned, None)
            for look in range(1, LOOKS + 1):
                self._owed[planned.name, look] = schedule.size(schedule.look(look))
            for task in planned.tasks.values():
                self._look_of |= {row: (planned.name, n) for row, n in enumerate(task.looks, task.first_row)}
        for trial in done:
            self.settle(trial)

    def settle(self, trial: tuple[int, str, int]) -> None:
        place = self._look_of.get(trial[0])
        if place and trial[2] in self._seeds[place[0]] and trial not in self._seen:
            self._seen.add(trial)
            self._owed[place] -= 1

    def due(self, study: str) -> int | None:
        """Return the next interim look if all its trials have finished. The final look is never due."""
        look = self.next[study]
        if look == LOOKS or self._owed[study, look] > 0:
            return None
        self.next[study] += 1
        return look


# Where every trial of a session arrives, from this process or a worker: it is journalled, then paid for.


class Recorder:
    """Workers' messages arrive on threads of their own, so each method takes the lock."""

    def __init__(
        self, folder: RunFolder, studies: Sequence[CollectedStudy], budget: float | None, inputs: Inputs
    ) -> None:
        self.folder = folder
        self._inputs = inputs
        self.done, self.used_attempts = _earlier(folder)
        self.kept = sum(strategy != INCUMBENT for _, strategy, _ in self.done)
        """How many trials the run already had."""
        self.stopped: dict[str, str] = {}
        self.faults: dict[str, str] = {}
        """Why a study was cut short. A resumed run starts without these."""
        self.unapplied: dict[tuple[str, str], Sequence[str]] = {}
        """By study and process: the faults that resuming does not mend."""
        self.on_stop: Callable[[str, str], None] = lambda study, why: None
        self.recorded = {planned.name: 0 for planned in studies}
        """How many trials each study has had in this session."""
        self.lock = threading.RLock()
        self.looks = Looks(
            [planned for planned in studies if planned.plan.early_stop],
            (t for t in self.done if t[1] != INCUMBENT),
        )
        prices = {
            (p.name, name): per_trial(p.study.cost, name) for p in studies for name in p.plan.strategies
        }
        self.budget = Budget(budget, prices)
        self.metered = budget is not None or any(prices.values())
        self._declared = {planned.name: planned.study.cost for planned in studies}

    def admit(self, study: str, strategy: str) -> bool:
        if not self.metered:
            return True
        with self.lock:
            if self.budget.admit((study, strategy)):
                return True
            self.out_of_budget(study)
            return False

    def out_of_budget(self, study: str | None) -> None:
        """None stops every study."""
        budget = self.budget.budget
        for name in self.recorded if study is None else [study]:
            self.cut_short(
                name,
                "it has no budget for the extra seeds. Allow them with --ablate-budget USD."
                if budget is None
                else f"the run stopped at its budget of {dollars(budget)}. "
                "Go on with --ablate-resume, which has a new budget.",
            )

    def record(self, study: str, trial: TrialRecord) -> None:
        self.record_line(study, trial.to_line(), trial)

    def record_line(self, study: str, line: bytes, trial: TrialRecord | None = None) -> None:
        """A worker sends the line alone, which is decoded only if something needs the trial's fields."""
        with self.lock:
            if self.folder.journal is None:  # a straggler, after the run was sealed
                return
            try:
                self.folder.journal.append(line)
            except OSError as error:
                self.disk_failed(error)
            self.recorded[study] += 1
            if self.metered or self.looks.next:
                trial = trial or TrialRecord.from_row(orjson.loads(line))
                if self.metered:
                    self._charge(study, trial)
                if trial.status != "error":
                    self.looks.settle((trial.case_row, trial.strategy, trial.seed))

    def _charge(self, study: str, trial: TrialRecord) -> None:
        self.budget.settle((study, trial.strategy), trial)
        if trial.unpriced:
            self.cost_is_unknown(study, trial.strategy, str(trial.why_unknown))

    def cost_is_unknown(self, study: str | None, strategy: str | None, why: str) -> None:
        """Under a budget, that stops a study which declares no cost. None stands for every one."""
        for name in self.recorded if study is None else [study]:
            declared = (
                self._declared[name] if strategy is None else declared_cost(self._declared[name], strategy)
            )
            if declared is None and self.budget.budget is not None:
                self.cut_short(
                    name,
                    f"the budget cannot be kept, because a cost is unknown: {why}. "
                    "Or declare what a trial costs, with Study(cost=…).",
                )

    def note_source(self, name: str, digest: str | None) -> None:
        with self.lock:
            if name.startswith(EDITED):
                self._note_edit(name.removeprefix(EDITED))
                return
            try:
                known = self._inputs.hash(name) if digest == UNHASHED else digest
                self.folder.note_source(name, known or WRITTEN)
            except OSError as error:
                self.disk_failed(error)

    def _note_edit(self, name: str) -> None:
        """Trials from before and after an edit, or a change of branch, are of two systems."""
        if f"tracked:{name}" not in self.folder.sources or self.folder.sources.get(name) == WRITTEN:
            return
        if self._inputs.project.tracked().get(name) == self.folder.sources[f"tracked:{name}"]:
            return  # it was saved or generated again, and holds what it did
        why = (
            f"{name} changed while the run was going, and was used again. Run it afresh. "
            "If the run itself writes that file, have git ignore it."
        )
        for study in self.recorded:
            self.note_unapplied(study, [why], EDITED)
            self.stop(study, why)

    def note_reader(self, study: str, reader: str, name: str) -> None:
        with self.lock:
            try:
                self.folder.note_reader(study, reader, name)
            except OSError as error:
                self.disk_failed(error)

    def note_unapplied(self, study: str, faults: Sequence[str], process: str = "") -> None:
        with self.lock:
            self.unapplied[study, process] = faults

    def stop(self, study: str, why: str) -> None:
        with self.lock:
            if study not in self.stopped:
                self.stopped[study] = why
                self.on_stop(study, why)

    def cut_short(self, study: str, why: str) -> None:
        with self.lock:
            self.faults.setdefault(study, why)
            self.stop(study, why)

    def disk_failed(self, error: OSError) -> None:
        """Paying for trials that cannot be kept helps nobody."""
        for study in self.recorded:
            self.cut_short(
                study,
                f"the run could not be written to {self.folder.path}: {error.strerror or error}. "
                "Make room, then go on with --ablate-resume.",
            )


def _earlier(folder: RunFolder) -> tuple[set[tuple[int, str, int]], dict[tuple[int, str, int], int]]:
    """The trials that a resumed run has settled, and the attempts that each of its errors used up."""
    if folder.is_empty():
        return set(), {}
    trials = folder.run().trials
    settled = trials.filter(is_among(trials["status"], SETTLED))
    errors = where(trials, valid(trials["used_attempts"]))
    used = dict(zip(_keys(errors), errors["used_attempts"].to_pylist(), strict=True))
    return set(_keys(settled)), used


def _keys(trials: pa.Table) -> Iterator[tuple[int, str, int]]:
    return zip(*(trials[name].to_pylist() for name in ("case_row", "strategy", "seed")), strict=True)
