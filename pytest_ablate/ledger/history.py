"""Promotions as people read them: one receipt, and the history of a study."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_ablate.arrow_io import is_among
from pytest_ablate.ledger import scores
from pytest_ablate.ledger.receipts import SHORT, Kind, Receipt, Standing, inspect_chain, lineage, study_folder
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import INCUMBENT

# A receipt in a few lines.

_DID = {
    "first": "is the first incumbent",
    "promotion": "is promoted",
    "re-baseline": "is the incumbent by a re-baseline",
    "rollback": "is the incumbent again by a rollback",
    "retirement": "is no longer the incumbent, as the study is retired",
}


def describe(receipt: Receipt) -> list[str]:
    held = receipt.incumbent
    lines = [f"reason: {receipt.reason}"] if receipt.reason else []
    lines += [f"restores receipt {receipt.restores}"] if receipt.restores else []
    lines += receipt.changes
    lines += ["a loss was accepted"] if receipt.accepted_loss else []
    if decision := receipt.decision:
        f = decision.figures
        where = f"the {f.cases:,} cases that did not change" if receipt.changes else f"{f.cases:,} cases"
        lines.append(
            f"verdict on {where}: {f.verdict or 'none'}, {figure(f.delta, '+')} against {f.baseline} "
            f"(95% interval {figure(f.low, '+') or '-∞'} … {figure(f.high, '+') or '+∞'})"
        )
        lines += [f"  {reason}" for reason in f.reasons if f.verdict != "pass"]
        lines += [f"gate {name}: {'held' if ok else 'FAILED'}" for name, ok in decision.custom_gates.items()]
    elif receipt.kind == "re-baseline":
        lines.append("no case is unchanged, so there is no verdict")
    if receipt.frozen:
        lines.append(f"pre-registered: the run matched the frozen plan {receipt.frozen[:SHORT]}")
    heading = (
        f"{held.plan.name}: {held.candidate} {_DID[receipt.kind]}, with {held.plan.metric} "
        f"{figure(held.value)}: receipt {receipt.number} ({receipt.hash[:SHORT]})"
    )
    return [heading, *(f"  {line}" for line in lines)]


def figure(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.4g}"


# A study's promotions as a report shows them, and how far scores have drifted from their best.


@dataclass(frozen=True)
class Entry:
    """One receipt, as a row of a study's history."""

    number: int
    kind: Kind
    candidate: str
    created: str
    commit: str | None
    value: float
    delta: float | None
    reason: str | None
    run: str | None = None
    capabilities: Mapping[str, Standing] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Drift:
    """How far a capability's score is from its best promoted one."""

    capability: str
    best: float
    receipt: int
    value: float
    drift: float


@dataclass(frozen=True)
class History:
    """A study's promotions, oldest first, and each capability's best score."""

    metric: str
    lower_is_better: bool
    entries: tuple[Entry, ...]
    best: Mapping[str, tuple[float, int]]
    """Each capability's best promoted score, and its receipt."""

    def drift(self, values: Mapping[str, float]) -> list[Drift]:
        """Each capability's score against its best, worst first."""
        found = [
            Drift(name, best, receipt, values[name], values[name] - best)
            for name, (best, receipt) in self.best.items()
            if math.isfinite(values.get(name, math.nan))
        ]
        return sorted(found, key=lambda d: (-d.drift if self.lower_is_better else d.drift, d.capability))


def history(ledger: Path, study: str, run: Run | None = None) -> History | None:
    """None unless the study has a sound chain of receipts. Whatever relies on a damaged one says so.

    Given a run, `best` is as that run found it, and only of capabilities that it compared on the same cases.
    """
    receipts, faults = inspect_chain(study_folder(ledger, study))
    if faults or not receipts:
        return None
    whole = history_of(receipts)
    if run is None:
        return whole
    earlier = list(itertools.takewhile(lambda receipt: receipt.run != run.manifest.id, receipts))
    standings, suites = earlier[-1].incumbent.capabilities if earlier else {}, _suites(run, study)
    best = _best(lineage(earlier))
    return replace(
        whole, best={name: best[name] for name in best if suites.get(name) == standings[name].suite}
    )


def _suites(run: Run, study: str) -> dict[str, str]:
    plan = next(plan for plan in run.manifest.studies if plan.name == study)
    trials = scores.trials_of(run, plan, plan.pairs[0][0] if plan.pairs else plan.strategies[0])
    rows = trials.filter(is_among(trials["status"], ["ok", "zeroed"]))["case_row"].unique()
    return scores.suites(plan, scores.case_sheet(run.cases, study), scores.case_keys(run.cases.take(rows)))


def history_of(receipts: Sequence[Receipt]) -> History:
    current = receipts[-1].incumbent
    entries = tuple(
        _entry(receipt, receipt.incumbent.plan.metric == current.plan.metric) for receipt in receipts
    )
    return History(current.plan.metric, current.lower_is_better, entries, _best(lineage(receipts)))


def _entry(receipt: Receipt, same_metric: bool) -> Entry:
    held = receipt.incumbent
    value = held.value if same_metric and held.value is not None else math.nan
    delta = receipt.decision.figures.delta if same_metric and receipt.decision else None
    return Entry(
        receipt.number,
        receipt.kind,
        held.candidate,
        receipt.created,
        receipt.commit,
        value,
        delta,
        receipt.reason,
        receipt.run,
        held.capabilities if same_metric else {},
    )


def _best(line: Sequence[Receipt]) -> dict[str, tuple[float, int]]:
    """Where a capability's cases change, its best moves with them and keeps its lead on those that stayed.

    So neither adding a case nor a re-baseline forgives the losses so far. Only accepting a loss does.
    """
    best: dict[str, tuple[float, int]] = {}
    for before, receipt in zip([None, *line], line, strict=False):
        held, earlier = receipt.incumbent, best
        comparable = before and before.incumbent.plan.metric == held.plan.metric and not receipt.accepted_loss
        if receipt.rules == 1 and held.plan.metric != "mean":
            best = {}  # format 1 stored a stand-in for the capability's value, which no later one matches
            continue
        figures = receipt.decision.figures if receipt.decision else None
        changes = (
            {c.name: c for c in figures.capabilities} if figures and figures.baseline == INCUMBENT else {}
        )
        best, sign = {}, -1 if held.lower_is_better else 1
        for name, standing in held.capabilities.items():
            if standing.value is None:
                continue
            best[name] = (standing.value, receipt.number)
            if not before or not comparable or name not in earlier:
                continue
            value, number = earlier[name]
            was, change = before.incumbent.capabilities[name], changes.get(name)
            if was.suite != standing.suite:
                if not change or change.candidate_value is None or change.baseline_value is None:
                    continue
                value += standing.value - (was.value or 0) - (change.candidate_value - change.baseline_value)
            if sign * (value - standing.value) > -1e-9:
                best[name] = (value, number)
    return best
