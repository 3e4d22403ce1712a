"""The system, or one file, as it was at a git ref, so that main's version can run beside a pull request's."""

from __future__ import annotations

import io
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.project import READ_AT, run_git


@dataclass(frozen=True)
class Ref:
    """A baseline that is the system itself, at a git ref."""

    name: str


def at(ref: str) -> Ref:
    """As a study's `baseline`: today's suite, run on the system as it was when this branch left the ref.

    Args:
        ref: A branch, a tag or a commit. A branch that only `origin` has is found too.
    """
    if not isinstance(ref, str) or not ref.strip() or not ref.isprintable():
        raise InputError(f'a baseline\'s ref is a branch, a tag or a commit, such as "main", and not {ref!r}')
    return Ref(ref.strip())


def read_at(ref: str, path: str | os.PathLike[str]) -> str:
    """The text of a file as git has it: what `Path(path).read_text()` would give there.

    Args:
        ref: A branch, a tag or a commit.
        path: The file, in the working tree.
    """
    file = Path(path).absolute()
    # The working tree may have lost the file's folder since.
    folder = next(parent for parent in file.parents if parent.is_dir())
    request = f"{ref}^{{tree}}:./{file.relative_to(folder).as_posix()}\n"
    try:
        git = run_git(folder, "cat-file", "--batch", "--follow-symlinks", given=request)
    except FileNotFoundError:
        raise InputError(f"cannot read {path} at {ref!r}: git is not on PATH; install it") from None
    if git.returncode:
        raise InputError(f"cannot read {path} at {ref!r}: {os.fsdecode(git.stderr).strip()}")
    header, _, content = git.stdout.partition(b"\n")
    if header.split()[1:2] != [b"blob"]:
        raise InputError(
            f"git has no file {path} at {ref!r}. Check the path, and that the ref has been fetched: "
            "a CI checkout holds one commit unless it sets `fetch-depth: 0`"
        )
    sys.audit(READ_AT, file, ref)  # so that a run is not resumed once the ref has another text
    try:
        return io.TextIOWrapper(io.BytesIO(content[:-1]), encoding="utf-8").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} at {ref!r} is not UTF-8 text; save it as UTF-8") from None
