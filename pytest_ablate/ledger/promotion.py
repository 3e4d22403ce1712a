"""Promotion: choosing the candidate, refusing a loss, and recording it with a receipt."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pytest_ablate.errors import InputError
from pytest_ablate.files import checksum
from pytest_ablate.ledger import frozen, scores
from pytest_ablate.ledger.best import as_baseline, next_best
from pytest_ablate.ledger.history import describe
from pytest_ablate.ledger.holdout import holdout_batch, is_whole, kept_trials
from pytest_ablate.ledger.incumbent import NO_INCUMBENT, footprint_of, reason_command, recorded_in, set_beside
from pytest_ablate.ledger.receipts import (
    Decision,
    Figures,
    Incumbent,
    Kind,
    Receipt,
    Standing,
    append,
    current,
    read_chain,
    rounded,
    study_folder,
    writing,
)
from pytest_ablate.ledger.replay import alone, best, ran_every_case, replay, without_stale
from pytest_ablate.ledger.scores import Key, Sheet, trials_of
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import Run, StudyState
from pytest_ablate.study.gates import Gate, GuardingGate, MustPass, NoRegression
from pytest_ablate.study.plan import INCUMBENT, Batch, StudyPlan
from pytest_ablate.verdict import judge
from pytest_ablate.verdict.comparison import Comparison
from pytest_ablate.verdict.result import StudyResult
from pytest_ablate.verdict.trial_index import TrialIndex

# Whether a candidate lost anything. A reason excuses a changed suite, and never a loss.


def find_loss(run: Run, plan: StudyPlan, candidate: str) -> tuple[str | None, Batch | None]:
    """What got worse on the cases that can still be compared; and the top-up that could yet show a loss."""
    top_up = None
    for result in _judged(run, plan, candidate):
        comparison = next(c for c in result.comparisons if c.candidate == candidate)
        gate = result.plan.gates[0]
        gated = comparison.metrics.get(result.plan.metric_of(gate), comparison)
        # The incumbent may lack a new gate's metric. The candidate may not lose one that is still gated.
        has_gaps = gated.unpaired and not math.isnan(gated.baseline_value)
        is_hidden = comparison.verdict == "incomplete" and has_gaps and gate in map(_on_losses, plan.gates)
        if comparison.verdict == "fail" or is_hidden:
            return comparison.reasons[0], None
        top_up = top_up or result.top_up
    for each in run.manifest.state(plan.name).gate_results:
        if each.failure and each.candidate == candidate:
            return f"the gate {each.gate} failed: {each.failure}", None
    return None, top_up


def _judged(run: Run, plan: StudyPlan, candidate: str) -> Iterator[StudyResult]:
    """Under each gate alone: today's, and those that were dropped since the last promotion."""
    if not len(trials_of(run, plan, INCUMBENT)):
        return
    gates = (*(plan.gates or plan.declared_gates or ()), *run.manifest.state(plan.name).dropped_gates)
    if plan.best_gate:  # no other candidate is owed top-ups
        plan = dataclasses.replace(plan, pairs=tuple(pair for pair in plan.pairs if pair[1] == candidate))
    for gate in dict.fromkeys(map(_on_losses, gates or (NoRegression(),))):
        yield judge(
            without_stale(run, plan), dataclasses.replace(plan, gates=(gate,), slices=(), ablation=None)
        )


def _on_losses(gate: Gate) -> Gate:
    """The gate without its demand for a gain."""
    if not isinstance(gate, GuardingGate):
        return gate
    return NoRegression(
        metric=gate.metric, missing=gate.missing, tolerance=gate.tolerance, max_drop=gate.max_drop
    )


# Promotion: choosing the candidate, and recording it with a receipt.


class Refused(InputError):
    """Why nothing is promoted."""


@dataclass(frozen=True)
class PromotionRequest:
    """Where to promote, and what the user has excused."""

    ledger: Path
    reason: str | None
    accept_loss: bool = False
    external: bool = False
    """Whether the incumbent came from a stored run instead of the ledger."""


@dataclass(frozen=True)
class Choice:
    """The candidate to promote, and on what grounds."""

    candidate: str
    passed: bool
    """False where only the request's reason allows it."""
    accepted_loss: bool = False
    top_up: Batch | None = None
    """The seeds that must still run, to settle the verdict on the cases that did not change."""


def choose(run: Run, result: StudyResult, request: PromotionRequest) -> Choice:
    """Pick the best candidate that passed every gate. If none did and a reason was given, the best of all."""
    plan = result.plan
    state = run.manifest.state(plan.name)
    candidates = list(dict.fromkeys(pair[1] for pair in plan.pairs if plan.is_candidate(pair)))
    if not candidates:
        raise _refused(plan, "it has no candidate")
    if any(task.pairwise for task in plan.tasks):
        raise _refused(plan, "a pairwise task gives preferences, and no scores that an incumbent could keep")
    # A result that is complete has had the same checks, and more.
    own = result if plan.is_gated and not result.incomplete else alone(run, plan)
    if own.incomplete:
        raise _refused(plan, f"it is incomplete: {own.incomplete[0]}")
    if why := frozen.spent(request.ledger, plan.name, scores.case_sheet(run.cases, plan.name), state.frozen):
        raise _refused(plan, why)

    judged = [c for c in result.comparisons if c.role == "candidate"]
    passing = [name for name in candidates if {c.verdict for c in judged if c.candidate == name} == {"pass"}]
    if passing and request.external and not request.reason:
        raise _refused(
            plan, "it was compared with a stored run, and not with the ledger. Add --ablate-reason TEXT"
        )
    if passing:
        return Choice(best(result, passing), passed=True)
    why = "no candidate passed" if plan.is_gated else "it has no gate"
    why = result.incomplete[0] if result.incomplete else why
    if not plan.uses_incumbent:
        raise _refused(plan, why)
    whole = [name for name in candidates if name in ran_every_case(run, plan)]
    leader = result.race and not result.incomplete and result.race.leader
    candidate = leader or best(own, whole or candidates)
    loss, top_up = find_loss(run, plan, candidate)
    command = reason_command(plan) + (" --ablate-accept-loss" if loss else "")
    # What was said for one study must not carry another's regression into the ledger.
    if not request.reason or (len(run.manifest.studies) > 1 and (loss or not state.stale)):
        raise _refused(plan, f"{why.rstrip('.')}. To record it all the same: {command}")
    if loss and not request.accept_loss:
        raise _refused(
            plan,
            f"a reason excuses a changed suite, and not a loss: {loss.rstrip('.')}. "
            f"Mend that, or accept it too: {command}",
        )
    if state.stale and not top_up and len(trials_of(run, plan, INCUMBENT)):
        # An incomplete study is not topped up, and yet its receipt records a verdict on the unchanged cases.
        top_up = judge(without_stale(run, plan), plan).top_up
    return Choice(candidate, passed=False, accepted_loss=bool(loss), top_up=top_up)


def is_promotable(run: Run, plan: StudyPlan) -> bool:
    """A study that only reports is passed over, where it runs beside others."""
    return plan.is_gated or plan.uses_incumbent or len(run.manifest.studies) == 1


def promote(run: Run, plan: StudyPlan, request: PromotionRequest, choice: Choice) -> list[str]:
    """Record the chosen candidate as the incumbent, and say what was recorded."""
    state = run.manifest.state(plan.name)
    folder = study_folder(request.ledger, plan.name)
    rules = dataclasses.replace(plan, slices=(), ablation=None, user_metrics=plan.judged_user_metrics())
    cases = scores.case_sheet(run.cases, plan.name)
    if holdout_batch(run, plan, choice.candidate) or not is_whole(run, plan, choice.candidate):
        raise _refused(
            plan, "some trials of its fresh seeds are missing or in error. Go on with --ablate-resume"
        )
    sheet = scores.score_sheet(run.cases, kept_trials(run, plan, choice.candidate), plan)
    itself = as_baseline(rules, cases, sheet)
    incumbent = _incumbent(run, rules, choice.candidate, cases, sheet, itself)

    with writing(request.ledger):
        receipts = read_chain(folder)
        old, table = recorded_in(request.ledger, plan.name), scores.case_table(cases, plan.name)
        aligned = old and set_beside(old, rules, table, state.changed_files)
        if plan.uses_incumbent and not request.external:
            # The first note names the receipt.
            if (aligned.notes[0] if aligned else NO_INCUMBENT) not in (*state.notes, *state.stale):
                raise _refused(plan, "the incumbent changed while it ran. Run it again")
            decision, evidence = _decision(run, rules, choice, cases, sheet, aligned and aligned.trials)
        else:
            decision, evidence = _decision(run, rules, choice, cases, sheet, None)
        unchanged = scores.case_keys(table.take(aligned.trials["case_row"].unique())) if aligned else []
        carried = None if choice.accepted_loss else old
        kind: Kind = "promotion" if choice.passed and not request.external else "re-baseline"
        receipt = Receipt(
            kind="first" if kind == "re-baseline" and not current(receipts) else kind,
            incumbent=dataclasses.replace(
                incumbent, best=next_best(rules, itself, cases, sheet, len(receipts) + 1, carried, unchanged)
            ),
            decision=decision,
            reason=request.reason and redact(request.reason.strip()),
            changes=state.stale if old else (),
            frozen=state.frozen,
            commit=run.manifest.commit,
            dirty=run.manifest.dirty,
            run=run.manifest.id,
            version=run.manifest.versions.get("pytest-ablate"),
            accepted_loss=choice.accepted_loss,
        )
        scores.write_sheet(folder, "cases", cases)
        for each in (sheet, *(other for other in evidence if other is not sheet)):
            scores.write_sheet(folder, "scores", each)
        receipt = append(folder, receipts, receipt)
    return [*describe(receipt), f"  commit {folder}"]


def _decision(
    run: Run, plan: StudyPlan, choice: Choice, cases: Sheet, kept: Sheet, baseline: pa.Table | None
) -> tuple[Decision | None, list[Sheet]]:
    """The verdict, reached from the scores as they are stored, so that `verify` reaches the same.

    `baseline` holds the trials of the ledger's incumbent. Any other baseline's are stored with the decision.
    """
    state = run.manifest.state(plan.name)
    rounds = tuple(each for each in state.rounds if each.purpose != "promotion")
    seeds = [*plan.seeds, *(seed for each in rounds for seed in each.seeds)]
    sheets = {s: scores.score_sheet(run.cases, trials_of(run, plan, s, seeds), plan) for s in plan.strategies}
    if all(plan.seeds[0] in entry["seed"] for own in kept.values() for entry in own.values()):
        sheets[choice.candidate] = kept  # exact scores hold every judged trial, so one file serves both
    if plan.uses_incumbent and baseline is None:
        sheets[INCUMBENT] = scores.score_sheet(run.cases, trials_of(run, plan, INCUMBENT), plan)
    if plan.uses_incumbent and not len(sheets[INCUMBENT] if baseline is None else baseline):
        return None, []
    table = scores.case_table(cases, plan.name)
    marked = _marked(run, plan)
    as_it_ran = StudyState(rounds=rounds, best=state.best)
    comparisons = replay(plan, table, sheets, baseline, as_it_ran, marked).comparisons
    comparison = next(c for c in comparisons if c.candidate == choice.candidate and c.role == "candidate")
    if choice.passed and comparison.verdict != ("pass" if plan.gates else None):
        raise _refused(
            plan, f"its scores as the ledger keeps them do not pass: {'; '.join(comparison.reasons)}"
        )
    failed = {each.gate for each in state.gate_results if each.candidate == choice.candidate and each.failure}
    ran = [each.gate for each in state.gate_results if each.candidate == choice.candidate]
    decision = Decision(
        Figures.of(comparison),
        {name: checksum(sheet) for name, sheet in sheets.items()},
        rounds,
        {gate: gate not in failed for gate in ran},
        tuple(sorted(plan.user_metrics)),
        state.changed_files,
        marked,
    )
    return decision, list(sheets.values())


def _marked(run: Run, plan: StudyPlan) -> dict[str, list[Key]]:
    """For each field that a gate names, the cases in which it is true."""
    fields = [gate.field for gate in plan.gates if isinstance(gate, MustPass)]
    if not fields:
        return {}
    index, keys = TrialIndex(run, plan), scores.case_keys(run.cases)
    return {field: sorted(keys[row] for row in index.rows[index.marked(field)]) for field in fields}


def _incumbent(
    run: Run, plan: StudyPlan, candidate: str, cases: Sheet, sheet: Sheet, itself: Comparison
) -> Incumbent:
    if itself.verdict == "incomplete":
        raise _refused(plan, f"the scores of {candidate} are no baseline: {itself.reasons[0]}")
    if plan.user_metrics:
        whole = scores.score_sheet(run.cases, kept_trials(run, plan, candidate), plan, hashed=False)
        true = as_baseline(plan, cases, whole)
        for name in plan.user_metrics:
            if rounded(true[name].baseline_value) != rounded(itself[name].baseline_value):
                raise _refused(
                    plan,
                    f"the metric {name} reads the text of predictions, which the ledger does not keep. "
                    "Have the task log the figures that it needs, and compute it from those",
                )
    suites = scores.suites(plan, cases, scores.scored(sheet))
    standings = {c.name: Standing(rounded(c.baseline_value), suites[c.name]) for c in itself.capabilities}
    logged = {name for own in sheet.values() for entry in own.values() for name in entry}
    suite, system = footprint_of(run.manifest, plan.name)
    return Incumbent(
        candidate,
        plan,
        checksum(cases),
        checksum(sheet),
        rounded(itself.baseline_value),
        itself.lower_is_better,
        standings,
        scores.judged_specs(plan, logged),
        suite=suite,
        system=system,
    )


def _refused(plan: StudyPlan, why: str) -> Refused:
    return Refused(f"{plan.name} was not promoted: {why}")
