"""Write a small working study, to run as it is and then to make your own."""

from __future__ import annotations

import argparse
import importlib.resources
import shlex
from pathlib import Path

from pytest_ablate.errors import InputError

_FILES = {"test_router.py": "test_router.py.txt", "tickets.csv": "tickets.csv"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("evals"), help="default: evals")


def run(args: argparse.Namespace) -> int:
    folder: Path = args.folder
    if taken := [folder / name for name in _FILES if (folder / name).exists()]:
        raise InputError(
            f"{taken[0]} exists, and nothing was written. Name another folder: ablate init FOLDER"
        )
    folder.mkdir(parents=True, exist_ok=True)
    starter = importlib.resources.files(__package__) / "starter"
    for name, source in _FILES.items():
        (folder / name).write_bytes((starter / source).read_bytes())
        print(f"wrote {folder / name}")
    print(f"Run it: pytest --ablate {shlex.quote(str(folder))}")
    return 0
