"""The Markdown view, for a pull request's comment or a job summary."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator

from pytest_ablate.report import summary, tables
from pytest_ablate.report.model import Report, StudyReport
from pytest_ablate.report.summary import first
from pytest_ablate.report.tables import Table
from pytest_ablate.text import clip, count, visible

MAX_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment. The rest is room for what a workflow adds."""
MAX_ROWS = 30
MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "❔", "incomplete": "⚠️", None: "📊"}

# Words that mean nothing to Markdown or to GitHub: no markup, link, mention, reference, emoji or formula.
_INERT = re.compile(
    r"(?!.*www\.|.*GH-\d|.*(?<![^\W_])_|.*_(?![^\W_]))[(+-]?(\$(?=\d))?[\w.,;%+\-/()'\"=?!…×∞]*:?", re.I
)
_ENTITIES = {ord(mark): f"&#{ord(mark)};" for mark in "\\[]<>&*_`~|$:."}


def render(report: Report) -> str:
    """As much as fits of the verdicts, the reasons of red studies, those of the rest, and the details."""
    studies = report.studies
    blocks = [(0, 0, _overview(report))] if len(studies) > 1 or report.left_out else []
    for place, study in enumerate(studies, 1):
        blocks += [(1 + study.passed, place, block) for block in _essentials(report, study)]
        blocks += [(3, place, block) for block in _details(study)]
    kept, room = [], MAX_BYTES - 200
    for _, place, block in sorted(blocks, key=lambda block: block[0]):
        room -= len(block.encode()) + 2
        if room < 0:
            break
        kept.append((place, block))
    parts = [block for _, block in sorted(kept, key=lambda block: block[0])]
    if left_out := len(blocks) - len(kept):
        parts.append(f"_{count(left_out, 'part')} left out to fit a comment. The HTML report has more._")
    return "\n\n".join(parts) + "\n"


def _overview(report: Report) -> str:
    red_first = sorted(report.studies, key=lambda study: study.passed)
    lines = [f"INCOMPLETE: {line}" for line in report.left_out]
    lines += [f"{(study.verdict or 'no gate').upper()}: {clip(study.name, 80)}" for study in red_first]
    title = _title(count(len(lines), "study", "studies"), report.verdict)
    return f"## {title}\n\n{_list(first(lines, MAX_ROWS))}"


def _essentials(report: Report, study: StudyReport) -> Iterator[str]:
    yield f"### {_title(study.name, study.verdict)}\n\n{_text(summary.size(study))}"
    if promotion := summary.promotion(study):
        yield f"**{_text(promotion)}**"
    if study.result.incomplete:
        yield f"{summary.headline(study)}:\n\n" + _list(first(study.result.incomplete, 10))
    if effects := tables.effects(study):
        yield _table(effects)
        if findings := summary.findings(study):
            yield _list(first(findings, 10))
    if scores := tables.scores(study):
        yield _table(scores)
    if standings := summary.standings(study):
        yield f"**{_text(standings)}**"
    for explanation in filter(None, summary.explanations(report, study)):
        if explanation.comparison.verdict == "eliminated":
            continue
        worst = [f"worst cases: {', '.join(explanation.worst)}"] if explanation.worst else []
        yield f"**{_text(explanation.heading)}**\n\n{_list([*first(explanation.reasons, 10), *worst])}"
        if explanation.command and len(explanation.command) < 500:
            yield f"<pre>{html.escape(explanation.command, quote=False)}</pre>"
    if lines := [*(f"Warning: {line}" for line in first(summary.warnings(study), 10)), *summary.notes(study)]:
        yield "**Notes**\n\n" + _list(lines)


def _details(study: StudyReport) -> Iterator[str]:
    if ranking := tables.ranking(study):
        yield _folded("Ranking", [ranking])
    if seeds := tables.seeds(study):
        yield _folded("Seeds", [seeds])
    for c in study.result.comparisons:
        parts = [tables.capabilities(study, c), tables.metrics(study, c), tables.slices(study, c)]
        if c.role == "candidate" and c.verdict != "eliminated" and any(parts):
            yield _folded(f"{summary.pair_name(c)} in detail", filter(None, parts))


def _title(name: str, verdict: str | None) -> str:
    return f"{MARKS[verdict]} {_text(name)}" + (f": {verdict.upper()}" if verdict else "")


def _folded(title: str, parts: Iterable[Table]) -> str:
    body = "\n\n".join(map(_table, parts))
    return f"<details><summary>{_text(title)}</summary>\n\n{body}\n\n</details>"


def _table(table: Table) -> str:
    table = tables.trimmed(table)
    aligns = [":--"] + ["--:"] * (len(table.header) - 1)
    if table.worded:
        aligns[-1] = ":--"
    lines = [list(map(_text, table.header)), aligns]
    for row in table.rows[:MAX_ROWS]:
        cells = [_text(clip(cell, 200)) for cell in row.cells]
        if table.worded and row.tone != "plain":
            cells[-1] = f"**{cells[-1]}**"
        lines.append(cells)
    more = len(table.rows) - MAX_ROWS
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) + (
        f"\n\n… and {more:,} more" if more > 0 else ""
    )


def _list(lines: Iterable[str]) -> str:
    # A leading dash, plus or number would start a list of its own.
    items = (re.sub(r"^(\d*)([-+.)])", r"\1\\\2", _text(" ".join(line.split("\n")))) for line in lines)
    return "\n".join(f"- {item}" for item in items)


def _text(text: str) -> str:
    """Any word that could act is set as code, the one place where GitHub links and mentions nothing."""
    words = visible(clip(text, 1000)).split()
    return " ".join(w if _INERT.fullmatch(w) else f"<code>{w.translate(_ENTITIES)}</code>" for w in words)
