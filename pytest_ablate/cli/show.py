"""Print one case of a run, a table or a log: its fields, and each strategy's scores, outputs and calls."""

from __future__ import annotations

import argparse
import shutil
import sys
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.report.one_case import render_case
from pytest_ablate.report.write import has_colour
from pytest_ablate.settings import current_settings
from pytest_ablate.store import runs, sources


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [SOURCE ...] ID"
    parser.add_argument(
        "words",
        nargs="*",
        metavar="[SOURCE ...] ID",
        help="as for compare (default: the newest run); the case",
    )
    sources.add_source_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = {name: getattr(args, name) for name in sources.OPTIONS}
    words = args.words
    # A stored run has no columns to name, so there --case can only mean the id.
    if args.case is not None and all(runs.is_run(Path(word)) for word in words):
        words = [*words, options.pop("case")]
    if not words:
        raise InputError("Name a case, as in `ablate show t17`. The summary of a run lists its worst ones.")
    *given, case_id = words
    found = sources.read_source(given, **options) if given else runs.open_run(current_settings().dir)
    width = shutil.get_terminal_size().columns
    print(render_case(found, case_id, width=width, colour=has_colour(sys.stdout)))
    return 0


def source_arguments(args: argparse.Namespace) -> list[str]:
    """What makes this command read the sources as another command did."""
    chosen = {name: getattr(args, name) for name in sources.OPTIONS if name != "on_error"}
    return [*(f"--{name}={value}" for name, value in chosen.items() if value is not None), *args.source]
