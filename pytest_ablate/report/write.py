"""Send a report's views to files, standard output and GitHub's job summary."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from pathlib import Path
from typing import TextIO

from pytest_ablate.errors import InputError
from pytest_ablate.report import data, terminal
from pytest_ablate.report.model import Report

Target = str | Path | None


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reports", 'The path "-" is standard output.')
    group.add_argument("--json", metavar="PATH", help="write every figure as JSON")
    group.add_argument("--md", metavar="PATH", help="write Markdown that fits a pull request's comment")
    group.add_argument("--html", metavar="PATH", help="write one self-contained page")


def write_reports(report: Report, *, json: Target = None, md: Target = None, html: Target = None) -> None:
    """Write each view that has a path, where "-" is standard output, and add to the job summary."""
    job_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if json:
        write_text(json, data.render(report))
    if md or job_summary:
        from pytest_ablate.report import markdown

        text = markdown.render(report)
        if md:
            write_text(md, text)
        if job_summary:
            write_text(job_summary, f"\n{text}", mode="a")
    if html:
        from pytest_ablate.report.html import page

        write_text(html, page.render(report))


def store_report(report: Report) -> None:
    """Keep the JSON beside the run: the one record of gates that only pytest can run."""
    if report.run.folder:
        write_text(report.run.folder / data.STORED, data.render(report))


def publish(report: Report, *, json: Target = None, md: Target = None, html: Target = None) -> None:
    """For commands: print the summary, out of the way of any view that goes to standard output."""
    stream = sys.stderr if "-" in map(str, (json, md, html)) else sys.stdout
    print(
        terminal.render(report, width=shutil.get_terminal_size().columns, colour=has_colour(stream)),
        file=stream,
    )
    write_reports(report, json=json, md=md, html=html)


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write_text(target: str | Path, text: str, *, mode: str = "w") -> None:
    if str(target) == "-":
        sys.stdout.write(text)
        return
    path = Path(target).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}. Give another path.") from None
