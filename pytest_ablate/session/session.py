"""One session's run: it hands out batches, judges what comes back, promotes, and seals the run."""

from __future__ import annotations

import dataclasses
import datetime
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pytest_ablate.errors import InputError
from pytest_ablate.ledger import frozen
from pytest_ablate.runner.estimate import CostEstimate, estimate_cost
from pytest_ablate.session.coordinator import Coordinator
from pytest_ablate.session.inputs import Inputs
from pytest_ablate.session.opening import Selection, declared, start_or_resume
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.session.recorder import Recorder
from pytest_ablate.session.replies import Replies
from pytest_ablate.store import runs
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import GateResult, Manifest, Run
from pytest_ablate.study.blocks import Block, schedule_of
from pytest_ablate.study.plan import INCUMBENT, Batch
from pytest_ablate.study.planning import CollectedStudy
from pytest_ablate.study.schedule import Assignment
from pytest_ablate.text import some
from pytest_ablate.verdict import judge
from pytest_ablate.verdict.calls import count_calls
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.result import StudyResult, with_custom_gates
from pytest_ablate.verdict.trial_index import TrialIndex

if TYPE_CHECKING:
    from pytest_ablate.ledger.promotion import Choice, PromotionRequest


class Session:
    """One session's run, from opening to sealing.

    It runs no trial itself: whoever does, in this process or another, sends each to the recorder.
    """

    def __init__(
        self, selection: Selection, options: SessionOptions, inputs: Inputs, versions: dict[str, str]
    ) -> None:
        self.studies = {planned.name: planned for planned in selection.studies}
        self.options = options
        self._inputs = inputs
        replayed = runs.reply_files(options.replay, options.settings.dir) if options.replay else []
        self.has_nothing_to_replay = bool(options.replay and not replayed)
        self._opened = start_or_resume(selection, options, inputs, versions)
        self._folder = self._opened.folder
        self._manifest = self._folder.manifest
        self.recorder = Recorder(self._folder, selection.studies, options.settings.budget, inputs)
        live = [planned.name for planned in selection.studies if not planned.plan.uses_incumbent]
        started = datetime.datetime.fromisoformat(self._manifest.created).timestamp()
        replies = Replies(self._folder.path, options.settings, replayed, live, self._note_stale, started)
        self.coordinator = Coordinator(self.recorder, replies)
        self._judged: dict[str, tuple[object, StudyResult]] = {}
        self._choices: dict[str, tuple[object, Choice | InputError]] = {}
        self._unjudged: Counter[str] = Counter()
        """For each study, the trials of this session that take no part in its verdict."""
        inputs.watch(self.recorder)

    @property
    def not_resumed(self) -> str | None:
        return self._opened.not_resumed

    @property
    def is_stored(self) -> bool:
        """A run that ends without a trial is removed."""
        return self._folder.path.is_dir()

    def begin(self, blocks: Sequence[Block]) -> None:
        """Hold back the studies that must not spend or look, before any trial runs."""
        settings = self.options.settings
        for name, planned in self.studies.items():
            state = self._manifest.state(name)
            if name in self._opened.blocked:
                self.recorder.stop(name, self._opened.blocked[name])
            elif settings.budget is None and (cost := self._cost(planned, blocks)):
                self.recorder.cut_short(
                    name,
                    f"nothing ran, because it declares a cost and has no budget. Planned: {cost.planned}. "
                    f"Likely, if scores are noisy: {cost.likely}. At worst: {cost.worst}. "
                    "Allow it with --ablate-budget USD, or the `budget` setting.",
                )
            elif state.stopped_at:
                self.recorder.stop(name, _STOPPED_EARLY)
            else:
                covered = declared(planned, self._inputs.footprints[name])
                frozen.mark_viewed(settings.ledger, planned.plan, self._folder.cases, covered, state.frozen)
        self.take_looks()

    def take_looks(self) -> None:
        """Stop each early-stopping study whose verdicts are settled on a complete prefix of its groups."""
        for name in self.recorder.looks.next:
            while name not in self.recorder.stopped and (look := self.recorder.looks.due(name)):
                from pytest_ablate.verdict.judging import settled

                if settled(self.run(), self.studies[name].plan, look):
                    self.recorder.stop(name, _STOPPED_EARLY)
                    self._update(name, stopped_at=look)

    def extra_batches(self, study: str, *, promotion: bool) -> Iterator[Assignment]:
        """The batches that the verdict asks for, or else the promotion. Each follows from those before it.

        Those that an interrupted run had recorded come first.
        """
        if self.recorder.stopped.get(study) == _STOPPED_EARLY:
            del self.recorder.stopped[study]
        rounds = self._manifest.state(study).rounds
        recorded = [batch for batch in rounds if (batch.purpose == "promotion") == promotion]
        while study not in self.recorder.stopped:
            state = self._manifest.state(study)
            batch = recorded.pop(0) if recorded else self._next_batch(study, promotion=promotion)
            if batch is None:
                return
            if unlike := self._opened.unlike_shards:
                self.recorder.cut_short(
                    study,
                    f"it needs more trials, and the shards ran with another {some(unlike)}. "
                    "Give the merge the same options and variables as the shards.",
                )
                return
            if batch not in state.rounds:
                self._update(study, rounds=(*state.rounds, batch))
            before = self.recorder.recorded[study]
            yield Assignment(study, self._manifest.state(study).rounds, batch, state.stopped_at)
            if batch.purpose == "promotion":
                self._unjudged[study] += self.recorder.recorded[study] - before

    def promote(self, study: str) -> list[str]:
        from pytest_ablate.ledger import promotion

        plan = self.studies[study].plan
        if not promotion.is_promotable(self.run(), plan):
            return [f"{study}: not promoted, because it has no gate"]
        if isinstance(choice := self._choice(study), InputError):
            raise choice
        with self.recorder.lock:
            self._inputs.note_written(self.recorder)
            run = self.run()
        said = promotion.promote(run, plan, self._request, choice)
        self._update(study, promoted=True)
        return said

    def excused(self, study: str) -> bool:
        """Whether --ablate-reason covers the study's promotion, so that its gates need not pass."""
        if not self.options.rebaselines or not self.studies[study].plan.uses_incumbent:
            return False
        return not isinstance(self._choice(study), InputError)

    def fault(self, study: str, why: str) -> None:
        """Note that the study was not really run, and that resuming may mend it."""
        self.recorder.faults.setdefault(study, redact(why))

    def run(self) -> Run:
        with self.recorder.lock:
            return dataclasses.replace(
                self._folder.run(), manifest=self._folder.with_reads(self._with_faults())
            )

    def judge(self, study: str, *, between_rounds: bool = False) -> StudyResult:
        """The verdicts of the built-in gates, which are computed once for each round."""
        evidence = self._evidence(study)
        if study not in self._judged or self._judged[study][0] != evidence:
            result = judge(self.run(), self.studies[study].plan, between_rounds=between_rounds)
            if between_rounds and result.top_up:
                return result
            self._judged[study] = evidence, result
        return self._judged[study][1]

    def custom_gate_ran(self, study: str, pair: tuple[str, str], gate: str, failure: str | None) -> None:
        result = GateResult(gate, *pair, failure and redact(failure))
        self._update(study, gate_results=(*self._manifest.state(study).gate_results, result))

    def final(self, study: str) -> StudyResult:
        """The study's result, with the word of its custom gates."""
        result = self.judge(study)
        if self._unjudged[study]:  # they change no verdict, but they were paid for
            trials = TrialIndex(self.run(), result.plan)
            result = dataclasses.replace(
                result, counts=Completeness(trials).counts(), calls=count_calls(trials)
            )
        return with_custom_gates(result, self._manifest.state(study).gate_results)

    def close(self) -> Run:
        """Seal the run. If that fails, its journal still holds every trial."""
        self.coordinator.close()
        with self.recorder.lock:
            self._inputs.note_written(self.recorder)
            for study, (_, result) in self._judged.items():
                state = dataclasses.replace(self._manifest.state(study), metrics=result.metrics)
                self._manifest = self._manifest.with_state(study, state)
            run = self.run()
            try:
                if self._folder.is_empty() and not self.options.shard:  # a merge needs every shard
                    runs.remove(self._folder.path)
                    return dataclasses.replace(run, folder=None)
                self._folder.seal(dataclasses.replace(run.manifest, finished=self._is_finished(run)))
            except OSError as error:
                self.recorder.disk_failed(error)
                return dataclasses.replace(run, manifest=self._with_faults())
            finally:
                self._folder.close()
                self._opened.lock.release()
            return dataclasses.replace(run, manifest=self._folder.manifest)

    def _cost(self, planned: CollectedStudy, blocks: Sequence[Block]) -> CostEstimate | None:
        """None for a study that is free, as far as it declares."""
        if not planned.study.cost:
            return None
        own = [block for block in blocks if block.task.task.study is planned.study]
        cost = estimate_cost(planned, own, promote=self.options.promote)
        return cost if cost.planned.dollars else None

    def _note_stale(self, study: str, model: str, why: str | None) -> None:
        self.recorder.note_unapplied(study, [why] if why else [], f"replies of {model}")

    def _with_faults(self) -> Manifest:
        manifest = dataclasses.replace(
            self._manifest, unowned=self._manifest.unowned + self.coordinator.unowned
        )
        for study, fault in list(self.recorder.faults.items()):
            state = manifest.state(study)
            manifest = manifest.with_state(study, dataclasses.replace(state, faults=(fault, *state.faults)))
        for (study, _), faults in list(self.recorder.unapplied.items()):
            state = manifest.state(study)
            unapplied = tuple(sorted({*state.unapplied, *faults}))
            manifest = manifest.with_state(study, dataclasses.replace(state, unapplied=unapplied))
        return manifest

    def _update(self, study: str, **changes: Any) -> None:
        with self.recorder.lock:
            state = dataclasses.replace(self._manifest.state(study), **changes)
            self._manifest = self._manifest.with_state(study, state)
            try:
                self._folder.save(self._manifest)
            except OSError as error:
                self.recorder.disk_failed(error)

    def _next_batch(self, study: str, *, promotion: bool) -> Batch | None:
        if not promotion:
            return self.judge(study, between_rounds=True).top_up
        from pytest_ablate.ledger.holdout import holdout_batch

        if isinstance(choice := self._choice(study), InputError):
            return None  # `promote` says why
        batch = choice.top_up or holdout_batch(self.run(), self.studies[study].plan, choice.candidate)
        return None if batch in self._manifest.state(study).rounds else batch  # it ran, with errors

    def _evidence(self, study: str) -> object:
        """All that a verdict depends on, and that can change within a session."""
        state = self._with_faults().state(study)
        top_ups = [batch for batch in state.rounds if batch.purpose != "promotion"]
        trials = self.recorder.recorded[study] - self._unjudged[study]
        return trials, top_ups, state.faults, state.unapplied, state.stopped_at

    def _choice(self, study: str) -> Choice | InputError:
        """The candidate to promote, or why there is none."""
        from pytest_ablate.ledger import promotion

        evidence = (self._evidence(study), self._manifest.state(study).gate_results)
        if study not in self._choices or self._choices[study][0] != evidence:
            result = with_custom_gates(self.judge(study), evidence[1])
            try:
                self._choices[study] = evidence, promotion.choose(self.run(), result, self._request)
            except promotion.Refused as refusal:
                self._choices[study] = evidence, refusal
        return self._choices[study][1]

    def _is_finished(self, run: Run) -> bool:
        if run.manifest.narrowed:
            return True  # it can never be resumed
        owed = 0
        for name, planned in self.studies.items():
            state = run.manifest.state(name)
            schedule = schedule_of(planned, self.options.shard, state.rounds, state.stopped_at)
            owed += schedule.size(*schedule.batches)
        stored = {row["values"]: row["counts"] for row in run.trials["strategy"].value_counts().to_pylist()}
        errors = "error" in run.trials["status"].unique().to_pylist()
        return not self.recorder.faults and not errors and len(run.trials) - stored.get(INCUMBENT, 0) >= owed

    @property
    def _request(self) -> PromotionRequest:
        from pytest_ablate.ledger.promotion import PromotionRequest

        options = self.options
        return PromotionRequest(
            options.settings.ledger, options.reason, options.accept_loss, options.baseline is not None
        )


_STOPPED_EARLY = "the study stopped early: its verdicts are settled"
