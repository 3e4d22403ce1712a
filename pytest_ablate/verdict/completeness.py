"""Decides which planned trials count, and lists why a study is incomplete."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from pytest_ablate import arrow_io
from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import Bools, Ints, effective_groups
from pytest_ablate.store.record import METRIC
from pytest_ablate.store.redact import redact
from pytest_ablate.study.metrics import SCORE
from pytest_ablate.study.plan import INCUMBENT, NO_BASELINE
from pytest_ablate.study.schedule import Schedule
from pytest_ablate.text import clip, count, some
from pytest_ablate.verdict.result import Counts
from pytest_ablate.verdict.trial_index import NONE, TIE, Arm, Coverage, Status, TrialIndex


class Completeness:
    """Decides which planned trials count, and lists why a study is incomplete.

    Masks have the shape (strategy, case, seed). The incumbent is left out, because it did not run.
    """

    def __init__(self, trial_index: TrialIndex, coverage: Coverage = "plan") -> None:
        self.trial_index, self.coverage = trial_index, coverage
        plan = trial_index.plan
        self.planned = len(plan.seeds)
        self.lower_is_better = plan.vocabulary().resolve("mean").lower_is_better
        """Of the score."""
        self.seeds = tuple(
            dict.fromkeys([*plan.seeds, *(s for extra in trial_index.rounds for s in extra.seeds)])
        )
        self.index = np.stack([trial_index.lay_out(name, self.seeds) for name in plan.strategies])
        self.status = trial_index.status[self.index]
        whole = self._owed_by_plan() if coverage == "plan" else self._owed_by_table()
        self.reached: Bools = trial_index.look <= trial_index.last_look
        self.owed: Bools = whole & self.reached[:, None]
        spared = self._owed_in_full() if plan.races else whole
        self.saved = int(np.count_nonzero(spared & ~self.owed & (self.index == NONE)))

        owing = np.logical_or.reduce(self.owed)
        self._skipped: Bools = owing & (self._is(Status.skipped) == self.owed).all(axis=0)
        self._in_play: Bools = owing[:, : self.planned].any(axis=1)
        self.skipped: Bools = self._in_play & (self._skipped == owing)[:, : self.planned].all(axis=1)
        # An excluded error in a top-up costs that seed alone, or more seeds would mean fewer cases.
        dropped = np.logical_or.reduce(self._is(Status.excluded))
        self.excluded: Bools = dropped[:, : self.planned].any(axis=1)
        self.kept: Bools = self._in_play & ~self.skipped & ~self.excluded
        self.used: Bools = (self._is(Status.ok) | self._is(Status.zeroed)) & ~dropped & self.kept[:, None]
        self.arms = {name: self._arm(row, name) for row, name in enumerate(plan.strategies)}
        self.new: Bools = np.zeros(len(trial_index), np.bool_)
        self._on_record: Bools = np.zeros(len(trial_index), np.bool_)
        if plan.against:
            self.new = (
                self.kept
                & np.isin(trial_index.tasks, [t.name for t in plan.tasks if t.new])[trial_index.task]
            )
        if INCUMBENT not in self.arms and any(INCUMBENT in pair for pair in plan.pairs):
            self._add_incumbent()
        self._baselines = {name: self._as_baseline(name) for name in dict(plan.pairs)}

    def baseline(self, name: str) -> Arm:
        """A strategy as others are compared with it. In a pairwise task it stands at a tie."""
        return self._baselines.get(name) or self.arms[name]

    def depth(self, name: str) -> Ints:
        """For each capability, how many seeds this strategy has been given."""
        owed, depth = (
            self.owed[self.trial_index.plan.strategies.index(name)],
            np.zeros(len(self.trial_index.capabilities), np.intp),
        )
        np.maximum.at(depth, self.trial_index.capability, owed.sum(axis=1))
        return depth

    def tally(self, names: tuple[str, str]) -> tuple[int, int]:
        """The trials of these strategies that take part, and their errors."""
        rows = [row for row, name in enumerate(self.trial_index.plan.strategies) if name in names]
        errors = (self.owed & self.has_raised)[rows]
        arms = (arm for name, arm in self.arms.items() if name in names)
        return sum(int(np.count_nonzero(arm.index >= 0)) for arm in arms), int(errors.sum())

    @cached_property
    def has_raised(self) -> Bools:
        """Whether each trial ended in an error, whatever `on_error` made of it."""
        is_error = np.isin(self.status, (Status.error, Status.zeroed, Status.excluded))
        found: Bools = is_error & (self.index != NONE)
        return found

    @property
    def has_run(self) -> bool:
        """Whether every trial that is owed so far ended without an error, and nothing cut the study short."""
        state, unfinished = self.trial_index.state, self._is(Status.missing) | self._is(Status.error)
        return not (state.faults or state.unapplied or unfinished.any())

    def faults(self) -> list[str]:
        """Why the study was not really run, the likeliest cause first."""
        state = self.trial_index.state
        found = [*state.faults, *state.unapplied]
        found += [*self._errors(), *self._missing(), *self._one_sided(), *self._left_out()]
        found += self._rewarded_failures()
        if self.trial_index.repeated:
            found.append(
                f"{count(self.trial_index.repeated, 'trial')} stand twice in the run, so it is damaged"
            )
        if not found and self._all_zero():
            found.append(
                "every strategy scored 0 on every case, so the task or its scorer is probably broken"
            )
        found += state.stale
        if not found and not (self.kept & ~self.new).any():
            found.append("no case has a score from every strategy, so there is nothing to compare")
        return list(dict.fromkeys(found))

    def counts(self) -> Counts:
        trial_index = self.trial_index
        has_baseline = self._on_record.any() or trial_index.plan.against
        taking_part = self.kept & ~self.new if has_baseline else self.kept
        sizes = np.bincount(trial_index.group[taking_part], trial_index.weight[taking_part]).astype(
            np.float64
        )
        ran = np.concatenate([trial_index.trials_of(name) for name in trial_index.plan.strategies])

        def total(column: str) -> float:
            return (
                float(np.nansum(np.sort(trial_index.column(column)[ran]))) if trial_index.has(column) else 0.0
            )

        return Counts(
            cases=int(taking_part.sum()),
            groups=int(np.count_nonzero(sizes)),
            effective_groups=effective_groups(sizes),
            trials=int(self.used.sum()),
            top_up_trials=int(self.used[:, :, self.planned :].sum()),
            saved_trials=self.saved,
            missing=int(self._is(Status.missing).sum()),
            errors=int(self._is(Status.error).sum()),
            zeroed=int(self._is(Status.zeroed).sum()),
            skipped_cases=int(self.skipped.sum()),
            excluded_cases=int(self.excluded.sum()),
            new_cases=int(self.new.sum()) if has_baseline else 0,
            retries=int(np.fmax(arrow_io.floats(trial_index.run.trials["attempts"])[ran] - 1, 0).sum()),
            spent=total("spent"),
            judge_cost=total(f"{METRIC}judge_cost"),
            cut_off_replies=round(total(f"{METRIC}cut_off_calls") + total(f"{METRIC}judge_cut_off_calls")),
        )

    def notes(self) -> Iterator[str]:
        if self.skipped.any():
            yield f"left out, as skipped by every strategy: {self._cases(self.skipped)}"
        if self.excluded.any():
            yield f"left out of every strategy, as excluded on an error: {self._cases(self.excluded)}"
        if dropped := int(self._is(Status.excluded)[:, self.kept].sum()):
            yield f"{count(dropped, 'top-up trial')} ended in an excluded error, and took no part"
        if (
            self.coverage == "common"
            and (partial := (self.index != NONE).any(axis=(0, 2)) & ~self._in_play).any()
        ):
            yield f"left out, as not common to all strategies: {self._cases(partial)}"
        if self.coverage != "plan" and len({arm.seeds for arm in self.arms.values()}) > 1:
            yield "the strategies were run on different seeds, so each is averaged over its own"

    def _is(self, status: Status) -> Bools:
        found: Bools = self.owed & (self.status == status.value)
        return found

    def _owed_by_plan(self) -> Bools:
        """As if it had not stopped early, so that what an early stop saved can be counted."""
        schedule = Schedule(self.trial_index.plan, self.trial_index, self.trial_index.rounds)
        owed = np.zeros(self.index.shape, np.bool_)
        for batch in schedule.batches:
            owed |= schedule.owed(batch)[:, :, None] & np.isin(self.seeds, batch.seeds)
        return owed

    def _owed_in_full(self) -> Bools:
        """As if no candidate had dropped out of the race."""
        schedule = Schedule(replace(self.trial_index.plan, races=False), self.trial_index)
        owed: Bools = schedule.owed(schedule.planned)[:, :, None] & np.isin(self.seeds, schedule.plan.seeds)
        return owed

    def _owed_by_table(self) -> Bools:
        """With no plan, a strategy owes the cases that others have, and their repeats on its own seeds."""
        there = self.index != NONE
        has_case = there.any(axis=2, keepdims=True)
        if self.coverage == "common":
            common: Bools = there & has_case.all(axis=0)
            return common
        own_seeds = there.any(axis=1, keepdims=True)
        owed: Bools = own_seeds & there.any(axis=0)
        owed |= own_seeds & has_case.any(axis=0) & ~owed.any(axis=2, keepdims=True)
        return owed

    def _arm(self, row: int, name: str) -> Arm:
        index = np.where(self.used[row], self.index[row], NONE)
        if self.coverage == "plan":
            return Arm(name, index, self.trial_index.plan.seeds)
        own = (self.index[row] != NONE).any(axis=0)
        return Arm(name, index[:, own], tuple(np.array(self.seeds)[own].tolist()))

    def _add_incumbent(self) -> None:
        seeds = self.trial_index.seeds_of(INCUMBENT) or (0,)
        index = self.trial_index.lay_out(INCUMBENT, seeds)
        scored = self.trial_index.status[index] <= Status.zeroed.value
        self._on_record = (scored & (index != NONE)).any(axis=1)
        self.new = self.kept & ~self._on_record
        self.arms[INCUMBENT] = Arm(INCUMBENT, np.where(scored & self.kept[:, None], index, NONE), seeds)

    def _as_baseline(self, name: str) -> Arm:
        if name == NO_BASELINE:
            return Arm(name, np.full((len(self.trial_index), 1), NONE), (0,))
        arm = self.arms[name]
        if not self.trial_index.pairwise.any():
            return arm
        return Arm(
            arm.name, np.where((self.trial_index.pairwise & self.kept)[:, None], TIE, arm.index), arm.seeds
        )

    def _errors(self) -> Iterator[str]:
        errors = self._is(Status.error)
        if errors.any():
            texts = self.trial_index.codes("error")[self.index[errors]].tolist()
            places = np.argwhere(errors)
            for text, times in Counter(texts).most_common(3):
                row, case, column = places[texts.index(text)]
                said = self.trial_index.run.trials["error"][int(self.index[row, case, column])].as_py()
                # A table's errors have not been redacted yet.
                said = clip(redact(said[:10_000]), 500) if said else "the score is NaN or beyond 1e100"
                yield (
                    f"{count(times, 'trial')} of {int(self.owed.sum()):,} ended in an error, such as "
                    f"{self._trial(row, case, column)}: {said}"
                )
            if (kinds := len(set(texts))) > 3:
                yield (
                    f"there are {len(texts):,} errors in all, with {kinds:,} different messages, "
                    "which the HTML report lists"
                )

    def _missing(self) -> Iterator[str]:
        missing = self._is(Status.missing)
        if self.coverage == "plan" and missing.any():
            yield (
                f"{count(int(missing.sum()), 'planned trial')} of {int(self.owed.sum()):,} did not run, "
                f"such as {self._trial(*np.argwhere(missing)[0])}"
            )
        elif missing.any():
            for name, own, index in zip(self.trial_index.plan.strategies, missing, self.index, strict=True):
                absent = own.any(axis=1) & (index == NONE).all(axis=1)
                if absent.any():
                    yield f"the cases differ: {name} lacks {self._cases(absent)}"
                elif own.any():
                    yield f"the repeats differ: {name} lacks a seed of {self._cases(own.any(axis=1))}"
            yield "pass --common-cases to compare what every strategy has"

    def _one_sided(self) -> Iterator[str]:
        """A strategy must not shed the cases that it finds hard."""
        skipped = self._is(Status.skipped) & ~self._skipped & ~self.excluded[:, None]
        skipped &= (self.used | self._is(Status.error)).any(axis=0)
        if skipped.any():
            yield (
                f"{count(int(skipped.sum()), 'trial')} skipped for some strategies only, such as "
                f"{self._trial(*np.argwhere(skipped)[0])}. Skip a case for all of them or for none"
            )
        if (shed := self.skipped & self._on_record).any():
            yield f"skipped, though the incumbent has a score there: {self._cases(shed)}"
        scores = self.trial_index.column(SCORE)
        scored = np.any([~np.isnan(scores[arm.index]).all(axis=1) for arm in self.arms.values()], axis=0)
        unscored = self.used & np.isnan(scores[self.index]) & scored[:, None]
        if unscored.any():
            yield (
                f"{count(int(unscored.sum()), 'trial')} gave no score where others of the same case did, "
                f"such as {self._trial(*np.argwhere(unscored)[0])}"
            )

    def _left_out(self) -> Iterator[str]:
        """A task or a capability with no case left, or a study with fewer than half of its cases."""
        trial_index = self.trial_index
        alive = self.kept | ~self.reached
        for kind, codes, names in (
            ("task", trial_index.task, trial_index.tasks),
            ("capability", trial_index.capability, trial_index.capabilities),
        ):
            gone = np.bincount(codes, self._in_play, len(names)) * (
                np.bincount(codes, alive, len(names)) == 0
            )
            if gone.any():
                how = "excluded on an error" if self.excluded[gone[codes] > 0].all() else "skipped"
                yield f"every case of the {kind} {some([names[i] for i in np.flatnonzero(gone)])} was {how}"
                return
        left_out, planned = (self.skipped | self.excluded) & self._in_play, int(self._in_play.sum())
        if 2 * np.count_nonzero(left_out) > planned:
            yield (
                f"over half of the {planned:,} cases were skipped or excluded: {self._cases(left_out)}. "
                "Mend the cause, or take those cases out of the task."
            )
        for extra in (batch for batch in trial_index.rounds if batch.purpose == "top-up"):
            used = np.logical_or.reduce(self.used[:, :, np.isin(self.seeds, extra.seeds)], axis=(0, 2))
            repeated = {trial_index.capabilities[code] for code in np.unique(trial_index.capability[used])}
            if not self._is(Status.missing).any() and (
                idle := sorted({*(extra.capabilities or ())} - repeated)
            ):
                yield f"no trial of the top-up of {some(idle)} gave a score, so its doubt stands"
        if self.coverage == "plan" and (
            empty := sorted({task.name for task in trial_index.plan.tasks} - {*trial_index.tasks})
        ):
            yield f"the task {some(empty)} has no cases"

    def _rewarded_failures(self) -> Iterator[str]:
        """A failed assert, and an error under on_error="zero", score 0. That must be the worst score."""
        trial_index, plan = self.trial_index, self.trial_index.plan
        low, high = plan.scale or (0.0, 1.0)
        if high <= 0 if self.lower_is_better else low >= 0:
            return
        specs = (plan.vocabulary(trial_index.logged).resolve(name) for name in plan.judged_metrics)
        with contextlib.suppress(InputError):  # a name that means nothing is refused as that
            if not any(spec.reads_score for spec in specs):
                return
        has_failed = self._is(Status.zeroed) | (trial_index.codes("assertion")[self.index] != NONE)
        if (failed := self.used & has_failed).any():
            yield (
                f"{count(int(failed.sum()), 'trial')} failed and so scored 0, such as "
                f"{self._trial(*np.argwhere(failed)[0])}, and here 0 is not the worst score. Have the task "
                "return the score that a failure deserves."
            )

    def _all_zero(self) -> bool:
        plan = self.trial_index.plan
        # Predicted numbers, probabilities and texts are seldom exactly right.
        has_pred, resolve = self.trial_index.has("pred"), plan.vocabulary(()).resolve
        ranked = {name for name in plan.judged_metrics if has_pred and resolve(name).ranks_predictions}
        if self.lower_is_better or all(plan.is_of_predictions(m) or m in ranked for m in plan.judged_metrics):
            return False
        column = self.trial_index.column(SCORE)
        scores = np.concatenate([column[self.baseline(name).index].ravel() for name in self.arms])
        return bool((scores == 0).any() and not (np.abs(scores) > 0).any())

    def _trial(self, row: int, case: int, column: int) -> str:
        strategy = self.trial_index.plan.strategies[row]
        return f"{self.trial_index.case_id(case):.60}-{strategy}-seed{self.seeds[column]}"

    def _cases(self, mask: Bools) -> str:
        cases = np.flatnonzero(mask)
        first = [self.trial_index.case_id(case) for case in cases[:3]]
        return f"{count(len(cases), 'case')} ({some(first, len(cases))})"
