"""The JSON view."""

from __future__ import annotations

import json
from typing import Any

from pytest_ablate.report.model import Report, StudyReport
from pytest_ablate.verdict.comparison import plain
from pytest_ablate.verdict.result import StudyResult

FORMAT = 1
STORED = "report.json"
"""Its name in a run's folder."""


def render(report: Report) -> str:
    manifest = report.run.manifest
    document = {
        "format": FORMAT,
        "verdict": report.verdict,
        "run": {
            "id": manifest.id,
            "created": manifest.created,
            "commit": manifest.commit,
            "dirty": manifest.dirty,
        },
        "comparisons": [c.to_dict() for c in sorted(report.comparisons, key=lambda c: c.role != "candidate")],
        "calls": plain(report.calls),
        "left_out": list(report.left_out),
        "studies": [_study(study) for study in report.studies],
    }
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def render_ranking(result: StudyResult) -> str:
    document = {
        "format": FORMAT,
        "study": result.plan.name,
        "metric": result.plan.metric,
        "ranking": plain(result.ranking),
    }
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def _study(study: StudyReport) -> dict[str, Any]:
    result = study.result
    parts = {
        "name": study.name,
        "verdict": study.verdict,
        "metric": result.plan.metric,
        "gates": study.gates,
        "metrics": {name: {"direction": s.direction, "unit": s.unit} for name, s in result.metrics.items()},
        "incomplete": result.incomplete,
        "counts": result.counts,
        "raised": result.raised,
        "calls": result.calls,
        "against": result.plan.against,
        "changes": result.changes,
        "strategies": result.strategies,
        "excluded": result.plan.excluded,
        "effects": result.effects,
        "flags": result.flags,
        "notes": result.notes,
        "frozen": study.state.frozen,
        "stopped_at": study.state.stopped_at,
        "winner": result.winner,
        "race": result.race,
        "ranking": result.ranking,
        "history": study.history.entries if study.history else (),
        "drift": study.drift,
    }
    return {name: plain(value) for name, value in parts.items()}
