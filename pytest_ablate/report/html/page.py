"""Fill the page's template."""

from __future__ import annotations

import base64
import functools
import hashlib
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from pytest_ablate.report import summary, tables
from pytest_ablate.report.html import errors, history, sections
from pytest_ablate.report.html.case_list import list_cases
from pytest_ablate.report.html.case_texts import Room, pack_cases, packed
from pytest_ablate.report.html.sections import Figure
from pytest_ablate.report.model import Report, StudyReport
from pytest_ablate.report.summary import first
from pytest_ablate.study.plan import NO_BASELINE
from pytest_ablate.text import clip, count, visible

SCRIPTS = ("elements", "units", "address", "data", "diff", "transcript", "case", "cases", "tables", "page")
"""The files of the page's one script, each after those that it uses."""
TABLE_ROWS = 2_500
"""Shared among the tables that each comparison has."""
ROOM = Room()
MAX_DETAILED = 12
"""The comparisons of a study that get their own tables."""


def render(report: Report) -> str:
    files = resources.files(__package__)
    style = files.joinpath("page.css").read_text("utf-8")
    script = '"use strict";\n' + "".join((files / "scripts" / f"{n}.js").read_text("utf-8") for n in SCRIPTS)
    detailed = sum(min(len(study.result.comparisons), MAX_DETAILED) for study in report.studies)
    return _template().render(
        report=report,
        manifest=report.run.manifest,
        is_promoted=_is_promoted(report),
        studies=[_study(report, study) for study in report.studies],
        max_rows=min(sections.MAX_ROWS, max(10, TABLE_ROWS // max(1, 2 * detailed))),
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: visible(clip(value, 2000), keep="\n") if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        count=count, clip=clip, first=first, tone_of=tables.tone_of, summary=summary, address=sections.address
    )
    environment.filters["zip"] = zip
    return environment.get_template("page.html")


def _is_promoted(report: Report) -> bool:
    """Whether it promoted a study, and any other passed."""
    others = (study for study in report.studies if not study.state.promoted)
    has_promoted = any(study.state.promoted for study in report.studies)
    return has_promoted and not report.left_out and all(study.passed for study in others)


def _study(report: Report, study: StudyReport) -> dict[str, Any]:
    ordered = sorted((c for c in study.result.comparisons if c.cases or c.metrics), key=summary.urgency)
    detailed = ordered[:MAX_DETAILED]
    compared = [c for c in detailed if c.baseline != NO_BASELINE]
    titled = [(c, summary.pair_name(c)) for c in detailed]
    return {
        "report": study,
        "explanations": summary.explanations(report, study),
        "metric": tables.metric_name(study),
        "scores": sections.scores(study),
        "ranking": sections.ranking(study),
        "effects": sections.forest(tables.effects(study)),
        "capabilities": sections.capabilities(study, detailed),
        "metrics": [Figure(table, title=title) for c, title in titled if (table := tables.metrics(study, c))],
        "slices": [sections.slices(study, c) for c in detailed if c.slices],
        "seeds": sections.seeds(study),
        "trade_offs": sections.trade_offs(study),
        "prices": Figure(tables.trimmed(tables.prices(study))),
        "history": Figure(tables.trimmed(tables.history(study))),
        "trend": history.trend(study),
        "drift": [Figure(tables.drift(study, name), title=name) for name in list(study.drift)[:MAX_DETAILED]],
        "detailed": compared,
        "not_detailed": len(ordered) - len(detailed),
        "errors": errors.messages(report.run, study),
        "races": study.result.plan.races,
        "has_other_scores": any(
            study.unit.value(each.value) != study.unit.value(study.scores[each.name])
            for each in study.result.strategies
        ),
        "cases": _cases(report, study),
    }


def _cases(report: Report, study: StudyReport) -> dict[str, Any] | None:
    source = study.result.source
    if source is None or not len(source.rows):
        return None
    listed = list_cases(report.run, study)
    texts, kept = pack_cases(report.run, listed.rows, source.strategies, ROOM.shared_by(len(report.studies)))
    return {
        "list": Markup(packed(listed.data)),
        "texts": Markup(texts),
        "total": listed.total,
        "listed": len(listed.rows),
        "kept": kept,
        "urgent": listed.urgent,
    }


def _hash(source: str) -> str:
    """The page may run this very script or style and nothing else, whatever users' text holds."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
