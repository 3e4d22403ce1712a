"""Find the interrupted run that this session may finish."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import filelock
import pyarrow as pa

from pytest_ablate.errors import InputError
from pytest_ablate.project import Project
from pytest_ablate.store.folder import JOURNAL_FILE, RunFolder
from pytest_ablate.store.identity import differences
from pytest_ablate.store.manifest import read_manifest
from pytest_ablate.store.run import Manifest
from pytest_ablate.store.runs import claim, find_runs
from pytest_ablate.text import some


def find_interrupted(
    directory: Path, manifest: Manifest, cases: pa.Table, project: Project
) -> tuple[RunFolder, filelock.BaseFileLock] | None:
    """The newest unfinished run of this very plan and code, locked; None if there is nothing to finish.

    An unfinished run that differs is refused, unless a later run of the same studies superseded it.
    """
    refusal = None
    superseded = False
    names = {plan.name for plan in manifest.studies}
    for path in find_runs(directory / "runs"):
        old, _ = read_manifest(path)
        if old.narrowed or old.shard != manifest.shard or names.isdisjoint(p.name for p in old.studies):
            continue
        if old.finished:
            if old.studies == manifest.studies and not changes(
                RunFolder.open(path), manifest, cases, project
            ):
                break
            superseded |= names == {plan.name for plan in old.studies}
            continue
        journal = path / JOURNAL_FILE
        if not journal.exists() or not journal.stat().st_size:
            continue
        if (lock := claim(path)) is None:
            refusal = refusal or f"the run {old.id} is still being written by another session."
            continue
        folder = RunFolder.open(path)
        if not (changed := changes(folder, manifest, cases, project)):
            return folder, lock
        lock.release()
        if not superseded and not refusal:
            refusal = (
                f"the run {old.id} cannot be resumed, because " + "; and ".join(changed) + ". "
                "Undo the change, or leave out --ablate-resume to start afresh."
            )
    if refusal:
        raise InputError(f"--ablate-resume: {refusal}")
    return None


def changes(folder: RunFolder, manifest: Manifest, cases: pa.Table, project: Project) -> list[str]:
    """How a stored run differs from what this session would run."""
    now = {name: manifest.sources.get(name) or project.hash(name) for name in folder.sources}
    found = differences(folder.manifest, folder.cases, dataclasses.replace(manifest, sources=now), cases)
    added = [name for name in manifest.sources if name not in folder.sources]
    return found + ([f"source files were added: {some(added)}"] if added else [])
