"""Record a hash of each study's cases, splits, strategies, artefacts, metric and gate before it runs."""

from __future__ import annotations

import argparse
import subprocess
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "arguments",
        metavar="PYTEST_ARGUMENT",
        nargs="*",
        help="where the studies are; pytest's options follow a `--`",
    )
    parser.add_argument("--study", metavar="NAME", help="freeze this study alone")


def run(args: argparse.Namespace) -> int:
    # Only pytest can collect a study. -P keeps the import path as the `pytest` command has it.
    command = [sys.executable, "-P", "-m", "pytest", "-q", "--ablate", "--ablate-freeze"]
    command += [f"--ablate-study={args.study}"] if args.study else []
    return 2 if subprocess.run([*command, *args.arguments], check=False).returncode else 0
