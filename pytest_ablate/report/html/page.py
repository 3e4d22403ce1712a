"""Fill the page's template."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2

from pytest_ablate.report import summary, tables
from pytest_ablate.report.html import sections
from pytest_ablate.report.html.changes import MAX_TEXT, changed_cases
from pytest_ablate.report.html.sections import Figure
from pytest_ablate.report.model import Report, StudyReport
from pytest_ablate.report.summary import first
from pytest_ablate.study.plan import NO_BASELINE
from pytest_ablate.text import clip, count, visible

CASE_BYTES = 5_000_000
"""For the changed cases of all studies. With the limits on rows, it keeps the page under 10 MB."""
TABLE_ROWS = 2_500
"""Shared among the tables that each comparison has."""
MAX_DETAILED = 12
"""The comparisons of a study that get their own tables and cases."""


def render(report: Report) -> str:
    style, script = (
        resources.files(__package__).joinpath(n).read_text("utf-8") for n in ("page.css", "page.js")
    )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: visible(clip(value, 1000), keep="\n") if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(count=count, clip=clip, first=first, tone_of=tables.tone_of, summary=summary)
    detailed = sum(min(len(study.result.comparisons), MAX_DETAILED) for study in report.studies)
    return environment.get_template("page.html").render(
        report=report,
        manifest=report.run.manifest,
        studies=[_study(report, study) for study in report.studies],
        max_rows=min(200, max(10, TABLE_ROWS // max(1, 2 * detailed))),
        max_text=MAX_TEXT,
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
    )


def _study(report: Report, study: StudyReport) -> dict[str, Any]:
    ordered = sorted((c for c in study.result.comparisons if c.cases or c.metrics), key=summary.urgency)
    detailed = ordered[:MAX_DETAILED]
    compared = [c for c in detailed if c.baseline != NO_BASELINE]
    titled = [(c, summary.pair_name(c)) for c in detailed]
    return {
        "report": study,
        "explanations": summary.explanations(report, study),
        "metric": tables.metric_name(study),
        "scores": sections.forest(tables.scores(study)),
        "ranking": Figure(tables.trimmed(tables.ranking(study))),
        "effects": sections.forest(tables.effects(study)),
        "capabilities": sections.capabilities(study, detailed),
        "metrics": [Figure(table, title=title) for c, title in titled if (table := tables.metrics(study, c))],
        "slices": [
            sections.forest(table, title) for c, title in titled if (table := tables.slices(study, c))
        ],
        "seeds": sections.seeds(study),
        "trade_offs": sections.trade_offs(study),
        "prices": Figure(tables.trimmed(tables.prices(study))),
        "history": Figure(tables.trimmed(tables.history(study))),
        "history_chart": sections.history(study),
        "drift": [Figure(tables.drift(study, name), title=name) for name in list(study.drift)[:MAX_DETAILED]],
        "detailed": compared,
        "not_detailed": len(ordered) - len(detailed),
        "changes": changed_cases(report.run, compared, CASE_BYTES // len(report.studies)),
    }


def _hash(source: str) -> str:
    """The page may run this very script or style and nothing else, whatever users' text holds."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
