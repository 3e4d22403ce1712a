"""The terminal summary."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections import Counter

from pytest_ablate.report import summary, tables
from pytest_ablate.report.model import Report, StudyReport
from pytest_ablate.report.screen import Screen
from pytest_ablate.report.summary import first
from pytest_ablate.report.tables import Table, tone_of
from pytest_ablate.text import clip, some
from pytest_ablate.verdict.comparison import Comparison

MAX_ROWS = 12
"""Of a table that only describes, such as slices."""
MAX_ARMS = 40
MAX_EXPLAINED = 3


def render(report: Report, *, width: int, colour: bool) -> str:
    screen = Screen(width, colour)
    for study in report.studies:
        screen.gap()
        _study(screen, report, study)
    if len(report.studies) > 1 and any(study.verdict for study in report.studies):
        screen.gap()
        verdicts = ", ".join(
            f"{study.name} {study.verdict.upper()}" for study in report.studies if study.verdict
        )
        screen.say(f"verdicts: {verdicts}", tone_of(report.verdict))
    if report.left_out:
        screen.gap()
        screen.say("INCOMPLETE. A gated study was left out:", "bad")
        for line in first(report.left_out, MAX_ROWS):
            _reason(screen, line)
    return str(screen)


def _study(screen: Screen, report: Report, study: StudyReport) -> None:
    result = study.result
    screen.say(f"{study.name}: {summary.size(study)}", "bold")
    if effects := tables.effects(study):
        _some(screen, effects, MAX_ARMS)
        for finding in first(summary.findings(study), MAX_ROWS):
            screen.say(finding, indent=2)
        screen.gap()
    if scores := tables.scores(study):
        # A verdict is never cut. A large grid's arms are, since its effects say more.
        _some(screen, scores, len(scores.rows) if study.gates else MAX_ARMS)
    if result.incomplete:
        screen.say(f"INCOMPLETE. {summary.headline(study)}:", "bad")
        for reason in first(result.incomplete, 5):
            _reason(screen, reason)
    if standings := summary.standings(study):
        screen.gap()
        screen.say(clip(standings, 2000), tone_of(study.verdict))
    # The table says enough of those who dropped out.
    explanations = [
        e for e in summary.explanations(report, study) if e and e.comparison.verdict != "eliminated"
    ]
    if len(explanations) > MAX_EXPLAINED:
        _briefly(screen, explanations)
    else:
        for explanation in explanations:
            if len(result.comparisons) > 1 and not standings:
                screen.gap()
                screen.say(explanation.heading, tone_of(explanation.comparison.verdict))
            for reason in first(explanation.reasons, 5):
                _reason(screen, reason)
            _worst(screen, explanation)
    _details(screen, study)
    warnings, notes = summary.warnings(study), summary.notes(study)
    if warnings or notes:
        screen.gap()
    for warning in first(warnings, 5):
        screen.say(f"warning: {warning}", "doubt")
    for note in notes:
        screen.say(note)


def _reason(screen: Screen, reason: str) -> None:
    for line in first(reason.split("\n"), 6):
        screen.say(clip(line, 1000), indent=2)


def _briefly(screen: Screen, explanations: list[summary.Explanation]) -> None:
    """Of many candidates: the main reason of each, and the worst cases of the first that failed."""
    reasoned = [explanation for explanation in explanations if explanation.reasons]
    names = Counter(explanation.comparison.candidate for explanation in explanations)
    screen.gap()
    lines = [
        f"{e.title if names[e.comparison.candidate] > 1 else e.comparison.candidate}: {e.reasons[0]}"
        for e in reasoned
    ]
    for line in first(lines, MAX_ROWS):
        screen.say(clip(line, 1000))
    if any(len(explanation.reasons) > 1 for explanation in reasoned):
        screen.say("Each has its other reasons in the JSON and HTML reports.", "dim")
    if failed := next((e for e in reasoned if e.worst and e.comparison.verdict == "fail"), None):
        screen.gap()
        screen.say(failed.heading, "bad")
        _worst(screen, failed)


def _worst(screen: Screen, explanation: summary.Explanation) -> None:
    if not explanation.worst:
        return
    worst = f"worst cases: {', '.join(explanation.worst)}"
    look = f"look at one: {explanation.command}"
    if explanation.command and screen.fits(f"  {worst}   {look}"):
        screen.line(f"  {worst}   {look}")
        return
    screen.say(worst, indent=2)
    if explanation.command:
        screen.line(f"  {look}")


def _details(screen: Screen, study: StudyReport) -> None:
    """The ranking, seeds, then other metrics and slices. Only a few candidates get a table each."""
    if ranking := tables.ranking(study):
        screen.gap()
        _some(screen, ranking, MAX_ROWS)
    if seeds := tables.seeds(study):
        screen.gap()
        _some(screen, seeds, MAX_ROWS)
    candidates = [c for c in study.result.comparisons if c.role == "candidate"]
    is_alone = len(candidates) == 1
    if not is_alone:
        _logged(screen, study)
    for comparison in candidates if len(candidates) <= 4 else ():
        metrics = tables.metrics(study, comparison, lambda other: is_alone and _is_news(study, other))
        for table in filter(None, [metrics, tables.slices(study, comparison)]):
            screen.gap()
            if comparison.candidate not in table.header and not is_alone:
                screen.say(summary.pair_name(comparison))
            _some(screen, table, MAX_ROWS)


def _logged(screen: Screen, study: StudyReport) -> None:
    others = (other for c in study.result.comparisons for other in c.metrics.values())
    names = list(dict.fromkeys(other.metric for other in others if _is_news(study, other)))
    if 0 < len(study.result.ranking) <= MAX_ROWS or study.result.race:  # the ranking has it
        names = [name for name in names if name != "cost" or not study.result.ranking]
    room = screen.width - max((len(s.name) for s in study.result.strategies), default=0)
    fitting = sum(end <= room for end in itertools.accumulate(max(len(name), 9) + 2 for name in names))
    if table := tables.logged(study, names[:fitting]):
        screen.gap()
        _some(screen, table, MAX_ARMS)
    if names[fitting:]:
        screen.say(f"also in the JSON report: {some(names[fitting:])}", "dim")


def _is_news(study: StudyReport, other: Comparison) -> bool:
    """Whether an ungated metric earns a line. The judges' bill is summed up in the notes."""
    is_total = study.result.metrics[other.metric].unit in ("dollars", "count")
    if other.metric.startswith("judge_"):
        return not is_total
    is_one_sided = math.isnan(other.baseline_value) != math.isnan(other.candidate_value)
    return bool(other.wins or other.losses) or (is_one_sided and not is_total)


def _some(screen: Screen, table: Table, limit: int) -> None:
    screen.table(dataclasses.replace(table, rows=table.rows[:limit]))
    if len(table.rows) > limit:
        screen.say(f"… and {len(table.rows) - limit:,} more in the JSON report", "dim")


def render_ranking(study: StudyReport, cost: str | None, *, width: int, colour: bool) -> str:
    """Every strategy, with nothing cut."""
    screen, ranking = Screen(width, colour), study.result.ranking
    screen.say(f"{study.name}: {summary.size(study)}", "bold")
    screen.table(tables.ranking(study, cost))
    screen.gap()
    first_place = [each.strategy for each in ranking if each.rank_low == 1]
    screen.say(f"{'could be first' if len(first_place) > 1 else 'first'}: {some(first_place)}")
    for note in study.result.notes:
        screen.say(note)
    return str(screen)
