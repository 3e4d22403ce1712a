"""A study's promotions as a report shows them, and how far scores have drifted from their best."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate.ledger.layout import study_folder
from pytest_ablate.ledger.receipts import Kind, Receipt, inspect_chain, lineage


@dataclass(frozen=True)
class Entry:
    number: int
    kind: Kind
    candidate: str
    created: str
    commit: str | None
    value: float
    delta: float | None
    reason: str | None


@dataclass(frozen=True)
class Drift:
    capability: str
    best: float
    receipt: int
    value: float
    drift: float


@dataclass(frozen=True)
class History:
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


def history(ledger: Path, study: str) -> History | None:
    """None unless the study has a sound chain of receipts. Whatever relies on a damaged one says so."""
    receipts, faults = inspect_chain(study_folder(ledger, study))
    return history_of(receipts) if receipts and not faults else None


def history_of(receipts: Sequence[Receipt]) -> History:
    current = receipts[-1].incumbent
    entries = tuple(
        Entry(
            receipt.number,
            receipt.kind,
            receipt.incumbent.candidate,
            receipt.created,
            receipt.commit,
            math.nan if held.value is None or held.plan.metric != current.plan.metric else held.value,
            receipt.decision.figures.delta
            if receipt.decision and held.plan.metric == current.plan.metric
            else None,
            receipt.reason,
        )
        for receipt in receipts
        for held in [receipt.incumbent]
    )
    return History(current.plan.metric, current.lower_is_better, entries, _best(lineage(receipts)))


def _best(line: Sequence[Receipt]) -> dict[str, tuple[float, int]]:
    """Where a capability's cases change, its best moves with them and keeps its lead on those that stayed.

    So neither adding a case nor a re-baseline forgives the losses so far.
    """
    best: dict[str, tuple[float, int]] = {}
    for before, receipt in zip([None, *line], line, strict=False):
        held, earlier = receipt.incumbent, best
        comparable = before and before.incumbent.plan.metric == held.plan.metric
        shared = receipt.decision.figures.capabilities if receipt.decision else ()
        changes = {change.name: change for change in shared}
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
