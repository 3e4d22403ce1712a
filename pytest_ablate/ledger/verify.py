"""Checking a ledger: every hash, and every verdict from the scores that it was reached on."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.ledger import frozen, scores
from pytest_ablate.ledger.incumbent import Recorded, set_beside
from pytest_ablate.ledger.receipts import RULES, Decision, Figures, Receipt, inspect_chain
from pytest_ablate.ledger.replay import replay
from pytest_ablate.ledger.scores import Kind, Sheet
from pytest_ablate.store.run import BestScores, StudyState
from pytest_ablate.study.plan import INCUMBENT, StudyPlan
from pytest_ablate.study.user_metrics import visible_metrics, with_definitions

_FIGURES = ("cases", "groups", "baseline_value", "candidate_value", "delta")
_COUNTS = ("cases", "groups")

Read = Callable[[Kind, str], Sheet]


@dataclass
class Findings:
    """What verifying a study's ledger checked, and what it found wrong."""

    receipts: int = 0
    verdicts: int = 0
    """How many were recomputed."""
    faults: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What only the project's code could recompute."""


def verify(folder: Path) -> Findings:
    """Check one study's folder."""
    receipts, faults = inspect_chain(folder)
    found = Findings(len(receipts), faults=faults)
    read = functools.lru_cache(maxsize=16)(functools.partial(scores.read_sheet, folder))
    by_hash = {receipt.hash: receipt for receipt in receipts}
    for receipt in receipts:
        where = f"{folder}: receipt {receipt.number}"
        try:
            wrong = [*_claims(receipt, receipts, read), *_verdict(receipt, by_hash, read, found)]
            found.faults += [f"{where} {fault}" for fault in wrong]
        except InputError as error:
            found.faults.append(f"receipt {receipt.number}: {error}")
    records = [(frozen.read_frozen, path) for path in folder.glob(frozen.FROZEN)]
    for reader, path in [
        *records,
        *((frozen.read_viewed, path) for path in sorted(folder.glob("viewed/[!.]*"))),
    ]:
        try:
            reader(path)
        except InputError as error:
            found.faults.append(str(error))
    found.unchecked = list(dict.fromkeys(found.unchecked))
    return found


def _claims(receipt: Receipt, receipts: Sequence[Receipt], read: Read) -> Iterator[str]:
    """Whether the receipt is of the kind that it says."""
    held, decision = receipt.incumbent, receipt.decision
    read("cases", held.cases)
    read("scores", held.scores)
    if receipt.kind == "rollback":
        if not any(r.number == receipt.restores and r.incumbent == held for r in receipts[: receipt.number]):
            yield f"does not hold the incumbent of receipt {receipt.restores}, which it says it restores"
    elif receipt.kind != "promotion":
        if not receipt.reason:
            yield "gives no reason, and is no promotion"
    elif (
        decision is None
        or not held.plan.is_gated
        or decision.figures.verdict != ("pass" if held.plan.gates else None)
        or not all(map(decision.custom_gates.get, held.plan.custom_gates))
    ):
        yield "is a promotion whose gate did not pass"


def _verdict(receipt: Receipt, by_hash: dict[str, Receipt], read: Read, found: Findings) -> Iterator[str]:
    if (decision := receipt.decision) is None:
        return
    held, plan = receipt.incumbent, receipt.incumbent.plan
    sheets = {strategy: read("scores", digest) for strategy, digest in decision.trials.items()}
    if not _stores_what_was_judged(read("scores", held.scores), sheets.get(held.candidate, {})):
        yield "stores other scores than those that were judged"
    found.unchecked += [
        f"the custom gate {name} is taken from the receipts" for name in decision.custom_gates
    ]
    plan = _with_code(plan, decision)
    if missing := [name for name in decision.user_metrics if name not in plan.user_metrics]:
        found.unchecked.append(f"verdicts on the metric {missing[0]} need its code: add --import MODULE")
        return
    cases, baseline = scores.case_table(read("cases", held.cases), plan.name), None
    best: BestScores = {}
    if decision.figures.baseline == INCUMBENT and INCUMBENT not in sheets:
        if (before := by_hash.get(receipt.previous or "")) is None:
            return  # a break in the chain, which is named already
        old = Recorded.of(
            before, read("cases", before.incumbent.cases), read("scores", before.incumbent.scores)
        )
        aligned, best = set_beside(old, plan, cases, decision.changed_files), old.best
        if aligned.stale and receipt.kind == "promotion":
            yield f"is a promotion, and should be a re-baseline: {aligned.stale[0]}"
        baseline = aligned.trials
    result = replay(
        plan, cases, sheets, baseline, StudyState(rounds=decision.rounds, best=best), decision.marked
    )
    found.verdicts += 1
    pair = (decision.figures.baseline, held.candidate)
    again = next((Figures.of(c) for c in result.comparisons if (c.baseline, c.candidate) == pair), None)
    if again is None:
        yield f"has no pair {pair} in its plan"
        return
    # Format 1 pooled the seeds of a metric that is no mean, and guarded capabilities case by case.
    are_means = all(spec.kind in ("mean", "macro_mean") for spec in result.metrics.values())
    is_old = receipt.rules < RULES
    names: Sequence[str] = _COUNTS if receipt.rules == 1 and not are_means else _FIGURES
    # Earlier rules counted wins against the mean of all the incumbent's seeds.
    if not (is_old and (not are_means or decision.figures.baseline == INCUMBENT)):
        names = (*names, "wins", "losses")
    yield from _differences(decision.figures, again, names)
    if decision.figures.verdict != again.verdict:
        said = f"records the verdict {decision.figures.verdict}, and its scores give {again.verdict}"
        # Later rules ask for more evidence. Only on a cost do they fail scores that used to pass.
        are_scores = are_means and not any(result.metrics[name].is_cost for name in plan.compared_metrics)
        was_wrong = are_scores and (decision.figures.verdict, again.verdict) == ("pass", "fail")
        if is_old and not was_wrong:
            found.unchecked.append(f"receipt {receipt.number} was judged by earlier rules. It {said} now")
        else:
            yield said


def _with_code(plan: StudyPlan, decision: Decision) -> StudyPlan:
    """The plan with those of its user metrics that were imported. Format 1 knew them by name alone."""
    unknown = {*decision.user_metrics} - {*plan.user_metrics}
    by_name = {name: spec for name, spec in visible_metrics([], ()).items() if name in unknown}
    exact = {name: spec for name, spec in with_definitions(plan.user_metrics).items() if spec.definition}
    return dataclasses.replace(plan, user_metrics={**by_name, **exact})


def _stores_what_was_judged(stored: Sheet, judged: Sheet) -> bool:
    """Fresh seeds were not judged. Any others must be the same."""
    if stored is judged:
        return True
    for task, cases in stored.items():
        for case, entry in cases.items():
            other = judged.get(task, {}).get(case, {})
            if not other:
                return False
            judged_scores = dict(zip(other["seed"], scores.by_seed(other, "score"), strict=True))
            pairs = zip(entry["seed"], scores.by_seed(entry, "score"), strict=True)
            if any(judged_scores.get(seed, score) != score for seed, score in pairs):
                return False
    return True


def _differences(said: Figures, again: Figures, names: Sequence[str]) -> Iterator[str]:
    for name in names:
        was, now = getattr(said, name), getattr(again, name)
        if was != now and (was is None or now is None or not math.isclose(was, now, abs_tol=1e-9)):
            yield f"records {name} {was}, and its scores give {now}"
