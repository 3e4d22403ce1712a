"""Write the report of a stored run. With no path named, it is report.html in the run's folder."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.report.model import Report, build_report, near
from pytest_ablate.report.trend import snapshots_in
from pytest_ablate.report.write import add_report_arguments, publish
from pytest_ablate.settings import current_settings
from pytest_ablate.store.runs import open_to_judge
from pytest_ablate.text import printable
from pytest_ablate.verdict.stored import judge_stored


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        nargs="?",
        type=Path,
        metavar="RUN",
        help="a run's folder or a folder of shards (default: the newest run)",
    )
    parser.add_argument(
        "--history",
        type=Path,
        metavar="FOLDER",
        help="show each capability over the runs in this folder, in place of the ledger's promotions",
    )
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings = current_settings()
    path = args.run or settings.dir
    if path.is_file() and path.name != "manifest.json":
        raise InputError(
            f"{path} is a file, not a run's folder. For a table or a log, use `ablate compare --html`."
        )
    found = open_to_judge(path)
    report = build_report(
        found, judge_stored(found), ledger=settings.ledger, left_out=found.manifest.left_out
    )
    report = _with_history(report, args.history) if args.history else report
    html = args.html if args.json or args.md or args.html else (found.folder or path) / "report.html"
    publish(report, json=args.json, md=args.md, html=html)
    if html != args.html:
        print(printable(f"wrote {near(html)}"))
    return 0 if report.passed else 1


def _with_history(report: Report, folder: Path) -> Report:
    """Each study follows its winner, or else its first candidate."""
    wanted = {
        study.name: (study.result.plan.metric, study.result.winner or study.result.comparisons[0].candidate)
        for study in report.studies
        if study.result.comparisons
    }
    found = snapshots_in(folder, wanted)
    studies = (replace(study, snapshots=found.get(study.name, ())) for study in report.studies)
    return replace(report, studies=tuple(studies))
