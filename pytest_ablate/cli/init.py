"""Write a small working study, to run as it is and then to make your own."""

from __future__ import annotations

import argparse
import contextlib
import importlib.resources
import shlex
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.project import run_git

_AGAINST = {
    "router.py": "router.py.txt",
    "test_router.py": "test_against.py.txt",
    "tickets.csv": "tickets.csv",
}
_VARIANTS = {"test_router.py": "test_variants.py.txt", "tickets.csv": "tickets.csv"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("evals"), help="default: evals")
    parser.add_argument(
        "--variants",
        action="store_true",
        help="compare two strategies, and not a branch with main; the default where git has no commit yet",
    )


def run(args: argparse.Namespace) -> int:
    folder: Path = args.folder
    branch = None if args.variants else _main_branch()
    files = _AGAINST if branch else _VARIANTS
    if taken := [folder / name for name in files if (folder / name).exists()]:
        raise InputError(
            f"{taken[0]} exists, and nothing was written. Name another folder: ablate init FOLDER"
        )
    folder.mkdir(parents=True, exist_ok=True)
    starter = importlib.resources.files(__package__) / "starter"
    for name, source in files.items():
        (folder / name).write_bytes(
            (starter / source).read_bytes().replace(b"{branch}", str(branch).encode())
        )
        print(f"wrote {folder / name}")
    quoted = shlex.quote(str(folder))
    if branch:
        print(f"Commit it, so that there is a version to compare with: git add {quoted} && git commit")
        print(f"Then edit {folder / 'router.py'}, and gate your edit: pytest --ablate {quoted}")
        print(f"Until that commit is on {branch}, add: --ablate-against HEAD")
    else:
        print(f"Run it: pytest --ablate {quoted}")
    return 0


def _main_branch() -> str | None:
    """None outside a git repository, and in one that has no commit."""
    with contextlib.suppress(OSError):
        if run_git(Path.cwd(), "rev-parse", "--verify", "HEAD").returncode == 0:
            told = run_git(Path.cwd(), "symbolic-ref", "--short", "refs/remotes/origin/HEAD").stdout
            listed = run_git(
                Path.cwd(), "branch", "--list", "--format=%(refname:short)", "main", "master"
            ).stdout
            return next(iter((told.removeprefix(b"origin/") or listed).decode().split()), "main")
    return None
