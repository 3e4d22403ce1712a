"""Promotion: choosing the candidate, and recording it with a receipt."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pytest_ablate.errors import InputError
from pytest_ablate.ledger import frozen, scores
from pytest_ablate.ledger.describe import describe
from pytest_ablate.ledger.fresh import fresh_round, is_whole, kept_trials
from pytest_ablate.ledger.incumbent import align, reason_command
from pytest_ablate.ledger.layout import study_folder, writing
from pytest_ablate.ledger.receipts import (
    Decision,
    Figures,
    Incumbent,
    Kind,
    Receipt,
    Standing,
    append,
    read_chain,
    rounded,
)
from pytest_ablate.ledger.replay import alone, best, replay, without_stale
from pytest_ablate.ledger.scores import Needs, Sheet, trials_of
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import INCUMBENT, Round, StudyPlan
from pytest_ablate.study.records import checksum
from pytest_ablate.verdict import judge


class Refused(InputError):
    """Why nothing is promoted."""


@dataclass(frozen=True)
class Request:
    ledger: Path
    reason: str | None
    custom: Mapping[str, Mapping[str, bool]]
    """For each candidate, whether each custom gate held."""
    external: bool = False
    """Whether the incumbent came from a stored run instead of the ledger."""


@dataclass(frozen=True)
class Choice:
    candidate: str
    passed: bool
    """False where only the request's reason allows it."""


def choose(run: Run, plan: StudyPlan, request: Request) -> Choice:
    """The best candidate that passed every gate; given a reason, failing that, the best of all."""
    state = run.manifest.state(plan.name)
    candidates = list(dict.fromkeys(pair[1] for pair in plan.pairs if plan.is_candidate(pair)))
    if not candidates:
        raise _refused(plan, "it has no candidate")
    if any(task.pairwise for task in plan.tasks):
        raise _refused(plan, "a pairwise task gives preferences, and no scores that an incumbent could keep")
    if (own := alone(run, plan)).incomplete:
        raise _refused(plan, f"it is incomplete: {own.incomplete[0]}")
    if why := frozen.spent(request.ledger, plan.name, scores.case_sheet(run.cases, plan.name), state.frozen):
        raise _refused(plan, why)

    result = judge(run, plan)
    gated = bool(plan.gates or plan.custom_gates)
    verdicts = {
        name: {c.verdict for c in result.comparisons if c.candidate == name and c.role == "candidate"}
        for name in candidates
    }
    passing = [
        name
        for name in candidates
        if gated
        and not result.incomplete
        and verdicts[name] == {"pass" if plan.gates else None}
        and all(request.custom.get(name, {}).get(gate) for gate in plan.custom_gates)
    ]
    if passing and request.external and not request.reason:
        raise _refused(
            plan, "it was compared with a stored run, and not with the ledger. Add --ablate-reason TEXT"
        )
    if passing:
        return Choice(best(result, passing), passed=True)
    why = result.incomplete[0] if result.incomplete else "no candidate passed" if gated else "it has no gate"
    if not _uses_incumbent(plan):
        raise _refused(plan, why)
    # The reason given for one study must not carry another's regression into the ledger.
    if not request.reason or (len(run.manifest.studies) > 1 and not state.stale):
        raise _refused(plan, f"{why.rstrip('.')}. To record it all the same: {reason_command(plan)}")
    return Choice(best(own, candidates), passed=False)


def excused(run: Run, plan: StudyPlan, request: Request) -> bool:
    """Whether the session stays green whatever the gates say, because its reason covers the promotion."""
    if not request.reason or not _uses_incumbent(plan):
        return False
    try:
        choose(run, plan, request)
    except Refused:
        return False
    return True


def next_round(run: Run, plan: StudyPlan, candidate: str) -> Round | None:
    """What must still run before the promotion: a re-baseline's top-ups, then the fresh seeds."""
    # An incomplete study is not topped up, and yet its receipt records a verdict on the unchanged cases.
    is_stale = run.manifest.state(plan.name).stale
    top_up = judge(without_stale(run, plan), plan).top_up if is_stale else None
    return top_up or fresh_round(run, plan, candidate)


def promote(run: Run, plan: StudyPlan, request: Request) -> list[str]:
    """Record the chosen candidate as the incumbent, and say what was recorded."""
    if not (plan.gates or plan.custom_gates or _uses_incumbent(plan)) and len(run.manifest.studies) > 1:
        return [f"{plan.name}: not promoted, because it has no gate"]
    choice, state = choose(run, plan, request), run.manifest.state(plan.name)
    folder = study_folder(request.ledger, plan.name)
    rules = dataclasses.replace(plan, slices=(), ablation=None)
    cases = scores.case_sheet(run.cases, plan.name)
    if fresh_round(run, plan, choice.candidate) or not is_whole(run, plan, choice.candidate):
        raise _refused(
            plan, "some trials of its fresh seeds are missing or in error. Go on with --ablate-resume"
        )
    sheet = scores.score_sheet(run.cases, kept_trials(run, plan, choice.candidate), plan)
    incumbent = _incumbent(rules, choice.candidate, cases, sheet)

    with writing(request.ledger):
        receipts = read_chain(folder)
        decision, evidence = _decision(run, rules, request, choice, cases, sheet)
        kind: Kind = "promotion" if choice.passed and not request.external else "re-baseline"
        receipt = Receipt(
            kind="first" if kind == "re-baseline" and not receipts else kind,
            incumbent=incumbent,
            decision=decision,
            reason=request.reason and redact(request.reason.strip()),
            changes=state.stale if receipts else (),
            frozen=state.frozen,
            commit=run.manifest.commit,
            dirty=run.manifest.dirty,
            run=run.manifest.id,
            version=run.manifest.versions.get("pytest-ablate"),
        )
        scores.write_sheet(folder, "cases", cases)
        for each in (sheet, *(other for other in evidence if other is not sheet)):
            scores.write_sheet(folder, "scores", each)
        receipt = append(folder, receipts, receipt)
    return [*describe(receipt), f"  commit {folder}"]


def _decision(
    run: Run, plan: StudyPlan, request: Request, choice: Choice, cases: Sheet, kept: Sheet
) -> tuple[Decision | None, list[Sheet]]:
    """The verdict, reached from the scores as they are stored, so that `verify` reaches the same."""
    state, table = run.manifest.state(plan.name), scores.case_table(cases, plan.name)
    rounds = tuple(each for each in state.rounds if each.purpose == "top-up")
    seeds = [*plan.seeds, *(seed for each in rounds for seed in each.seeds)]
    sheets = {s: scores.score_sheet(run.cases, trials_of(run, plan, s, seeds), plan) for s in plan.strategies}
    if all(plan.seeds[0] in entry["seed"] for own in kept.values() for entry in own.values()):
        sheets[choice.candidate] = kept  # exact scores hold every judged trial, so one file serves both
    baseline: pa.Table | None = None
    if request.external and _uses_incumbent(plan):
        sheets[INCUMBENT] = scores.score_sheet(run.cases, trials_of(run, plan, INCUMBENT), plan)
        if not sheets[INCUMBENT]:
            return None, []
    elif _uses_incumbent(plan):
        aligned = align(request.ledger, plan, table)
        # The first note names the receipt.
        if not set(aligned.notes[:1] or aligned.stale) <= {*state.notes, *state.stale}:
            raise _refused(plan, "the incumbent changed while it ran. Run it again")
        if not len(baseline := aligned.trials):
            return None, []
    comparisons = replay(plan, table, sheets, baseline, rounds).comparisons
    comparison = next(c for c in comparisons if c.candidate == choice.candidate and c.role == "candidate")
    if choice.passed and comparison.verdict != ("pass" if plan.gates else None):
        raise _refused(
            plan, f"its scores as the ledger keeps them do not pass: {'; '.join(comparison.reasons)}"
        )
    decision = Decision(
        Figures.of(comparison),
        {name: checksum(sheet) for name, sheet in sheets.items()},
        rounds,
        {} if state.stale else dict(request.custom.get(choice.candidate, {})),  # they did not run if stale
        Needs.of(plan).user_metrics,
    )
    return decision, list(sheets.values())


def _incumbent(plan: StudyPlan, candidate: str, cases: Sheet, sheet: Sheet) -> Incumbent:
    """Its standing is measured as later runs will measure it: as a baseline, here of its own scores."""
    shared = set.intersection(*(set(entry["seed"]) for own in sheet.values() for entry in own.values()))
    mirror = dataclasses.replace(
        plan,
        strategies=(candidate,),
        pairs=((INCUMBENT, candidate),),
        seeds=tuple(sorted(shared)),
        gates=(),
    )
    result = replay(mirror, scores.case_table(cases, plan.name), {INCUMBENT: sheet, candidate: sheet})
    if result.incomplete:
        raise _refused(plan, f"the scores of {candidate} are no baseline: {result.incomplete[0]}")
    itself = result.comparisons[0]
    suites = scores.suites(plan, cases, scores.scored(sheet))
    standings = {c.name: Standing(rounded(c.baseline_value), suites[c.name]) for c in itself.capabilities}
    value = rounded(itself.baseline_value)
    return Incumbent(
        candidate, plan, checksum(cases), checksum(sheet), value, itself.lower_is_better, standings
    )


def _uses_incumbent(plan: StudyPlan) -> bool:
    return any(baseline == INCUMBENT for baseline, _ in plan.pairs)


def _refused(plan: StudyPlan, why: str) -> Refused:
    return Refused(f"{plan.name} was not promoted: {why}")
