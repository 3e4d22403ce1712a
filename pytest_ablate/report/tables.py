"""The tables that the terminal, Markdown and HTML views share, as text with the figures behind each row."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_ablate.report.amounts import unit_for
from pytest_ablate.report.model import StudyReport
from pytest_ablate.report.summary import outcome
from pytest_ablate.study.plan import NO_BASELINE
from pytest_ablate.text import dollars
from pytest_ablate.verdict.comparison import Capability, Comparison
from pytest_ablate.verdict.figures import MISSING, MONEY, PLAIN, TIME, Unit, duration
from pytest_ablate.verdict.result import Raised

Tone = Literal["good", "bad", "doubt", "plain"]
TONES: dict[str | None, Tone] = {
    **dict.fromkeys(["pass", "promoted", "helps"], "good"),
    **dict.fromkeys(["fail", "incomplete", "hurts"], "bad"),
    **dict.fromkeys(["inconclusive", "churns", "dormant", "bypassed"], "doubt"),
}
INTERVAL = "95% interval"
FEW_SLICES = 12
_JITTER = 1e-4
"""Seconds. Two arms that do the same work differ by about this much."""


@dataclass(frozen=True)
class TableRow:
    """One row's cells as text, and how to show them."""

    cells: tuple[str, ...]
    tone: Tone = "plain"
    """The tone of the last cell."""
    span: tuple[float, float, float] | None = None
    """A difference or a value, with the ends of its interval, for views that draw."""


@dataclass(frozen=True)
class Table:
    """The first column names the row. The rest are figures, but for the last where it is `worded`."""

    header: tuple[str, ...]
    rows: tuple[TableRow, ...]
    unit: Unit = PLAIN
    worded: bool = False

    def __bool__(self) -> bool:
        return bool(self.rows)


def scores(study: StudyReport) -> Table:
    """Each baseline, followed by the strategies that are compared with it."""
    result, unit = study.result, study.unit
    if result.race and len(result.comparisons) > 1:
        return _race(study)
    baselines = {c.baseline for c in result.comparisons}
    is_named = len(baselines) == 1 and len(result.comparisons[0].baseline) <= 12
    rows = []
    # A baseline's value depends on the cases that it shares with the other strategy, so it may stand twice.
    for (name, value), group in itertools.groupby(
        result.comparisons, lambda c: (c.baseline, unit.value(c.baseline_value))
    ):
        if name == NO_BASELINE:
            rows += [
                TableRow(
                    (c.candidate, unit.value(c.candidate_value), "", "", "", outcome(c)), tone_of(c.verdict)
                )
                for c in group
            ]
            continue
        rows.append(TableRow((name, value, "", "", "", "" if is_named else "baseline")))
        for c in group:
            record = f"{c.wins}/{c.losses}" if c.cases else ""
            figures = (unit.value(c.candidate_value), *_difference(unit, c.delta, c.low, c.high), record)
            tone = tone_of(c.verdict if c.role == "candidate" else None)
            rows.append(TableRow((c.candidate, *figures, outcome(c)), tone, (c.delta, c.low, c.high)))
    compared = {row.cells[0] for row in rows}
    rows += [
        TableRow((s.name, unit.value(s.value), "", "", "", ""))
        for s in result.strategies
        if s.name not in compared
    ]
    if not study.verdict and all(row.cells[1] == MISSING for row in rows):
        rows = []  # its tasks measure without scoring
    versus = f"vs {result.comparisons[0].baseline}" if is_named else "delta"
    header = (
        "strategy",
        metric_name(study),
        versus,
        INTERVAL,
        "won/lost",
        "verdict" if study.verdict else "role",
    )
    return Table(header, tuple(rows), unit, worded=True)


def _race(study: StudyReport) -> Table:
    """The leader first. Each candidate is set against the baseline on the cases that it ran."""
    result, unit = study.result, study.unit
    leader = result.race and result.race.leader
    ordered = sorted(
        result.comparisons, key=lambda c: (c.candidate != leader, c.role, -c.cases, -_gain(c, c.delta))
    )
    first, races = ordered[0], result.plan.races
    rows = [
        TableRow(
            (
                first.baseline,
                f"{first.cases:,}" if races else "",
                unit.value(first.baseline_value),
                "",
                "",
                "",
                "baseline",
            )
        )
    ]
    for c in ordered:
        cases, record = f"{c.cases:,}" if races else "", f"{c.wins}/{c.losses}" if c.cases else ""
        figures = (cases, unit.value(c.candidate_value), *_difference(unit, c.delta, c.low, c.high), record)
        tone = tone_of(c.verdict if c.role == "candidate" else None)
        rows.append(TableRow((c.candidate, *figures, outcome(c)), tone, (c.delta, c.low, c.high)))
    header = ("strategy", "cases", metric_name(study), "delta", INTERVAL, "won/lost", "verdict")
    return Table(header, tuple(rows), unit, worded=True)


def ranking(study: StudyReport, cost: str | None = None) -> Table:
    """Every strategy, best first. `cost` names the frontier's metric, if that is not the logged cost."""
    result = study.result
    metric = result.plan.metric_of(result.plan.best_gate) if result.plan.best_gate else result.plan.metric
    unit = unit_for(result, metric, *(each.value for each in result.ranking))
    costs = [each.cost for each in result.ranking if each.cost is not None]
    price = unit_for(result, cost, *costs) if cost else MONEY
    cases_differ = len({each.cases for each in result.ranking}) > 1
    rows = tuple(
        TableRow(
            (
                each.strategy,
                str(each.rank_low) + (f"–{each.rank_high}" if each.rank_high > each.rank_low else ""),
                f"{each.cases:,}" if cases_differ else "",
                unit.value(each.value),
                "unbounded"
                if math.isinf(each.high - each.low)
                else f"{unit.value(each.low)} … {unit.value(each.high)}",
                "" if each.cost is None else price.value(each.cost),
                "yes" if each.frontier else "",
            ),
            span=(each.value, each.low, each.high),
        )
        for each in result.ranking
    )
    header = (
        "ranking",
        "rank",
        "cases",
        "score" if metric == "mean" else metric,
        INTERVAL,
        cost or "cost",
        "frontier",
    )
    return Table(header, rows, unit, worded=True)


def effects(study: StudyReport) -> Table:
    unit = study.unit
    rows = tuple(
        TableRow(
            (
                e.name,
                *_difference(unit, e.effect, e.low, e.high),
                f"{e.wins}/{e.losses}",
                "" if e.seconds is None else "~0" if abs(e.seconds) < _JITTER else TIME.delta(e.seconds),
                "" if e.cost is None else MONEY.delta(e.cost),
                e.finding,
            ),
            tone_of(e.finding),
            (e.effect, e.low, e.high),
        )
        for e in study.result.effects
    )
    return Table(
        ("component", "effect", INTERVAL, "won/lost", "time", "cost", "finding"), rows, unit, worded=True
    )


def metrics(
    study: StudyReport, comparison: Comparison, wanted: Callable[[Comparison], bool] | None = None
) -> Table:
    """The same comparison on the gated metrics and the `wanted` ones, and the figures to read beside any."""
    plan = study.result.plan
    gated = {comparison.metric, *(gate.metric for gate in plan.gates)}
    named = {comparison.metric: comparison, **comparison.metrics}
    rows = []
    for name, c in sorted(named.items(), key=lambda item: item[0] not in gated):
        if wanted and name not in gated and not wanted(c):
            continue
        unit = unit_for(study.result, name, c.baseline_value, c.candidate_value)
        if c is not comparison and not (math.isnan(c.baseline_value) and math.isnan(c.candidate_value)):
            label = name + (f" ({c.cases:,} cases)" if c.unpaired and c.cases else "")
            before, after = unit.value(c.baseline_value), unit.value(c.candidate_value)
            figures = (before, after, *_difference(unit, c.delta, c.low, c.high))
            rows.append(TableRow((label, *(("", after, "", "") if c.baseline == NO_BASELINE else figures))))
        if c.aside:
            values = (unit.value(c.aside.baseline_value), unit.value(c.aside.candidate_value))
            rows.append(TableRow((f"{name}: {c.aside.name}", *values, "", "")))
    return Table(("metric", *_arms(comparison), "delta", INTERVAL), tuple(rows))


def logged(study: StudyReport, names: Sequence[str]) -> Table:
    """Each strategy's own value of these metrics, where there are too many pairs to show one by one."""
    cells: dict[str, dict[str, str]] = {s.name: {} for s in study.result.strategies}
    for comparison in study.result.comparisons:
        for name in filter(comparison.metrics.__contains__, names):
            c = comparison.metrics[name]
            for strategy, value in ((c.baseline, c.baseline_value), (c.candidate, c.candidate_value)):
                if not math.isnan(value):
                    cells[strategy].setdefault(name, unit_for(study.result, name, value).value(value))
    rows = (
        TableRow((strategy, *(own.get(name, "") for name in names))) for strategy, own in cells.items() if own
    )
    return Table(("metrics", *names), tuple(rows))


def slices(study: StudyReport, comparison: Comparison) -> Table:
    """In their own order where they are few. Otherwise worst first, since views cut a long table."""
    unit, parts = study.unit, list(comparison.slices)
    if len(parts) > FEW_SLICES:
        parts.sort(key=lambda part: _gain(comparison, part.delta))
    rows = tuple(
        TableRow(
            (
                f"{part.field}={part.value}",
                f"{part.cases:,}",
                unit.value(part.baseline_value),
                unit.value(part.candidate_value),
                *_difference(unit, part.delta, part.low, part.high),
            ),
            span=(part.delta, part.low, part.high),
        )
        for part in parts
    )
    return Table(("slice", "cases", *_arms(comparison), "delta", INTERVAL), rows, unit)


def worst_first(comparison: Comparison) -> list[Capability]:
    """Capabilities in breach, then the rest, each from the largest loss to the largest gain."""
    return sorted(comparison.capabilities, key=lambda c: (not c.breach, _gain(comparison, c.delta)))


def capabilities(study: StudyReport, comparison: Comparison) -> Table:
    """The table of capabilities. It is empty where a single one would repeat the overall score."""
    ordered = worst_first(comparison)
    if len(ordered) == 1 and not (ordered[0].breach and comparison.verdict):
        ordered = []
    values = (value for c in ordered for value in (c.baseline_value, c.candidate_value))
    unit = unit_for(study.result, comparison.metric, *values)
    raised = {e.capability: e for e in study.result.raised if e.strategy == comparison.candidate}
    topped_up = any(c.seeds > len(study.result.plan.seeds) for c in ordered)
    rows = []
    for c in ordered:
        floor = "" if c.floor is None else unit.value(c.floor)
        figures = (unit.value(c.baseline_value), unit.value(c.candidate_value), unit.delta(c.delta), floor)
        state, tone = _state(c, raised.get(c.name))
        rows.append(TableRow((c.name, f"{c.cases:,}", str(c.seeds) * topped_up, *figures, state), tone))
    header = ("capability", "cases", "seeds", *_arms(comparison), "delta", "floor", "status")
    return Table(header, tuple(rows), unit, worded=True)


def seeds(study: StudyReport) -> Table:
    """Each strategy's score on each seed. It is empty where there is one seed."""
    unit = study.unit
    rows = tuple(
        TableRow((s.name, unit.delta(s.spread).lstrip("+"), " ".join(map(unit.value, s.seeds.values()))))
        for s in study.result.strategies
        if s.spread is not None
    )
    if len(study.result.plan.seeds) == 1 and not any(s.spread for s in study.result.strategies):
        rows = ()  # a stored incumbent's repeats, which all agree
    return Table(("seeds", "sd", "each seed's score"), rows, unit, worded=True)


def prices(study: StudyReport) -> Table:
    unit, own = study.unit, study.scores
    rows = tuple(
        TableRow((s.name, unit.value(own[s.name]), dollars(s.cost), duration(s.latency)))
        for s in study.result.strategies
    )
    return Table(("strategy", metric_name(study), "cost", "latency"), rows, unit)


def history(study: StudyReport) -> Table:
    """The ledger's receipts, newest first."""
    entries = study.history.entries if study.history else ()
    metric = study.history.metric if study.history else study.result.plan.metric
    values = [entry.value for entry in entries]
    unit = unit_for(study.result, metric, *values) if metric in study.result.metrics else PLAIN
    rows = tuple(
        TableRow(
            (
                f"{entry.number}. {entry.candidate}",
                entry.created[:10],
                (entry.commit or "")[:10],
                unit.value(entry.value),
                "" if entry.delta is None else unit.delta(entry.delta),
                ": ".join(filter(None, [entry.kind, entry.reason])),
            )
        )
        for entry in reversed(entries)
    )
    return Table(("receipt", "date", "commit", "value", "delta", "kind"), rows, unit, worded=True)


def drift(study: StudyReport, candidate: str) -> Table:
    unit = study.unit
    rows = tuple(
        TableRow((d.capability, unit.value(d.best), str(d.receipt), unit.value(d.value), unit.delta(d.drift)))
        for d in study.drift[candidate]
    )
    return Table(("capability", "best", "at receipt", "now", "drift"), rows, unit)


def metric_name(study: StudyReport) -> str:
    metric = study.result.plan.metric
    return "score" if metric == "mean" else metric


def tone_of(word: str | None) -> Tone:
    return TONES.get(word, "plain")


def trimmed(table: Table) -> Table:
    """The table without the columns that no row fills."""
    kept = [i for i in range(len(table.header)) if i == 0 or any(row.cells[i] for row in table.rows)]
    rows = tuple(TableRow(tuple(row.cells[i] for i in kept), row.tone, row.span) for row in table.rows)
    worded = table.worded and len(table.header) - 1 in kept
    return Table(tuple(table.header[i] for i in kept), rows, table.unit, worded)


def _difference(unit: Unit, delta: float, low: float, high: float) -> tuple[str, str]:
    return (MISSING, "") if math.isnan(delta) else (unit.delta(delta), unit.interval(low, high))


def _gain(comparison: Comparison, delta: float) -> float:
    return 0 if math.isnan(delta) else -delta if comparison.lower_is_better else delta


def _arms(comparison: Comparison) -> tuple[str, str]:
    names = (comparison.baseline, comparison.candidate)
    return names if max(map(len, names)) <= 12 else ("baseline", comparison.role)


def _state(capability: Capability, raised: Raised | None) -> tuple[str, Tone]:
    if raised:
        state, tone = _state(capability, None)
        errors = f"raised on {raised.cases:,} of {raised.of:,}"
        return (errors, "doubt") if tone == "plain" else (f"{state}; {errors}", tone)
    rules = " and ".join(map(str, capability.rules))
    broken = f"breaks rule{'s' * (len(capability.rules) > 1)} {rules}" if rules else "breach"
    if capability.best_receipt:
        broken += f" against receipt {capability.best_receipt}"
    if capability.status == "unresolved":
        return (f"{broken}, unconfirmed" if capability.breach else "unresolved"), "doubt"
    return (broken, "bad") if capability.breach else (capability.status or "", "plain")
