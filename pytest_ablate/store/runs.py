"""The folder of runs: starting, finding and removing them, and merging shards."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import os
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import filelock
import pyarrow as pa

from pytest_ablate.errors import InputError
from pytest_ablate.store.folder import CASES_FILE, REPLIES_FILE, RunFolder
from pytest_ablate.store.manifest import MANIFEST, read_manifest
from pytest_ablate.store.run import WRITTEN, Manifest, Run, UnownedCalls
from pytest_ablate.text import some

# Whether two runs are parts of one: the same plan, cases and source files.

_CASE_COLUMNS = ["study", "task", "case", "hash", "group", "capability"]
_OF_THE_MACHINE = {
    "env": "environment variables",
    "dotenv": "values in a file",
    "installed": "installed versions",
    "module": "imported files",
    "option": "options",
    "absent": "whether these files exist",
    "listing": "the files in these folders",
}
_PHRASES = {"setting:model": "the model setting", "*": "some were added or removed"}


def differences(
    old: Manifest, old_cases: pa.Table, new: Manifest, new_cases: pa.Table, *, same_machine: bool = False
) -> list[str]:
    """What changed, in words. An input counts only where both runs recorded it.

    Shards may differ in their variables and packages, since each runs every strategy on its own cases.
    """
    changed: dict[str, dict[str, None]] = defaultdict(dict)
    for name, digest in old.sources.items():
        kind, _, rest = name.partition(":")
        path = rest if kind in ("tracked", "absent") else name
        is_written = WRITTEN in (old.sources.get(path), new.sources.get(path))
        if kind == "listing":  # of a folder that the run writes to
            is_written = any(h == WRITTEN and posixpath.dirname(n) == rest for n, h in old.sources.items())
        if new.sources.get(name, digest) != digest and not is_written:
            if kind not in _OF_THE_MACHINE:
                changed["source files"][rest if kind in ("tracked", "settings") else name] = None
            elif same_machine:
                changed[_OF_THE_MACHINE[kind]][rest] = None
    return [
        *_plans(old, new),
        *_cases(old_cases.select(_CASE_COLUMNS), new_cases.select(_CASE_COLUMNS)),
        *(f"{what} changed: {some(_named(names))}" for what, names in changed.items()),
    ]


def _named(names: Mapping[str, None]) -> list[str]:
    return [_PHRASES.get(name, name) for name in names]


def _plans(old: Manifest, new: Manifest) -> Iterator[str]:
    before, after = ({plan.name: plan for plan in manifest.studies} for manifest in (old, new))
    if before.keys() != after.keys():
        yield f"the plan changed: the studies were {some(before)} and are now {some(after)}"
    for name in sorted(before.keys() & after.keys()):
        for field, was in vars(before[name]).items():
            now = getattr(after[name], field)
            if was != now and field == "tasks":
                tasks = sorted({task.name for task in set(was) ^ set(now)})
                yield f"the plan of {name} changed: the tasks {some(tasks)}"
            elif was != now:
                yield f"the plan of {name} changed: {field} was {was!r} and is now {now!r}"


def _cases(old: pa.Table, new: pa.Table) -> Iterator[str]:
    if old.equals(new):
        return
    before, after = _by_id(old), _by_id(new)
    kinds = {
        "added": [key for key in after if key not in before],
        "removed": [key for key in before if key not in after],
        "edited": [key for key, value in before.items() if after.get(key, value) != value],
    }
    found = [f"{kind} {some(key[2] for key in keys)} in {keys[0][1]}" for kind, keys in kinds.items() if keys]
    yield "the cases changed: " + ("; ".join(found) or "their order differs")


def _by_id(cases: pa.Table) -> Mapping[tuple[str, ...], tuple[str, ...]]:
    rows = zip(*(column.to_pylist() for column in cases.columns), strict=True)
    return {row[:3]: row[3:] for row in rows}


# Shards: runs of one plan that each hold a share of its cases.


def open_shards(folders: Sequence[Path]) -> list[RunFolder]:
    """One whole set of shards from among these runs, in order; anything else is refused by name."""
    labelled = sorted((place, path) for path in folders if (place := read_manifest(path)[0].shard))
    if not labelled:
        raise InputError(f"none of these runs is a shard: {some(map(str, folders)) or 'none was found'}")
    shards: dict[int, RunFolder] = {}
    (_, total), first = labelled[0][0], RunFolder.open(labelled[0][1])
    for (index, count), path in labelled:
        shard = first if path == first.path else RunFolder.open(path)
        found = differences(first.manifest, first.cases, shard.manifest, shard.cases)
        if count != total or found:
            raise InputError(
                f"shard {index}/{count} in {path} is foreign to shard {labelled[0][0][0]}/{total} in "
                f"{first.path}: " + ("; ".join(found) or "they split the study differently")
            )
        if index in shards:
            raise InputError(
                f"shard {index}/{count} is repeated: in {shards[index].path} and in {path}. Remove one."
            )
        shards[index] = shard
    if missing := [f"{index}/{total}" for index in range(1, total + 1) if index not in shards]:
        raise InputError(
            f"shard {some(missing)} is missing. Run it with --ablate-shard {missing[0]} and put its folder "
            "with the others."
        )
    return list(shards.values())


def merge(shards: Sequence[RunFolder], folder: Path) -> Run:
    runs = [shard.run() for shard in shards]
    first = runs[0].manifest
    states = {
        name: dataclasses.replace(
            state,
            faults=tuple(dict.fromkeys(f for run in runs for f in run.manifest.state(name).faults)),
            unapplied=tuple(dict.fromkeys(f for run in runs for f in run.manifest.state(name).unapplied)),
        )
        for name, state in first.states.items()
    }
    manifest = dataclasses.replace(
        first,
        states=states,
        # No more seeds can be had without the project's code, so the shards get one look.
        studies=tuple(dataclasses.replace(plan, max_seeds=len(plan.seeds)) for plan in first.studies),
        unowned=sum((run.manifest.unowned for run in runs), UnownedCalls()),
        shard=None,
        narrowed=any(run.manifest.narrowed for run in runs),
        finished=all(run.manifest.finished for run in runs),
    )
    trials = pa.concat_tables([run.trials for run in runs], promote_options="default")
    return Run(manifest, runs[0].cases, trials, folder)


# The folder of runs: starting, finding, locking and removing them.

_NO_RUN = ".last-session-has-no-run"


def new_folder(directory: Path) -> Path:
    """Make an empty folder for a run. Names sort by time, and no two sessions get the same one."""
    ours = not directory.exists() or all(path.name in ("runs", "cache") for path in directory.iterdir())
    stamp = datetime.datetime.now(datetime.UTC).strftime("%Y%m%d-%H%M%S-%f")
    folder = directory / "runs" / f"{stamp}-{os.urandom(2).hex()}"
    folder.mkdir(parents=True)
    ignore = (directory if ours else folder.parent) / ".gitignore"
    if not (directory / ".gitignore").exists() or not (ours or ignore.exists()):
        ignore.write_text("*\n", encoding="utf-8")
    return folder


def lock_of(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / ".lock", blocking=False, thread_local=False)


def claim(folder: Path) -> filelock.BaseFileLock | None:
    """Lock a run for writing, or return None if a live session holds it. A killed one holds nothing."""
    lock = lock_of(folder)
    try:
        lock.acquire()
    except filelock.Timeout:
        return None
    return lock


def remove(folder: Path) -> None:
    (folder / MANIFEST).unlink(missing_ok=True)  # first, so that a half-removed folder is no run
    shutil.rmtree(folder, ignore_errors=True)


def note_session(directory: Path, *, lacks_run: bool) -> None:
    """Keep whether the last session failed without storing a run, as it does when collection fails."""
    note = directory / "runs" / _NO_RUN
    with contextlib.suppress(OSError):  # as where there are no runs
        if lacks_run:
            note.touch()
        else:
            note.unlink()


def open_to_judge(path: Path) -> Run:
    """As `open_run`. But a folder of runs must not pass on the strength of a session before the last."""
    run = open_run(path)
    if (path / _NO_RUN).exists() or (path / "runs" / _NO_RUN).exists():
        raise InputError(
            f"The last session in {path} failed before it ran a trial, so it has no run. "
            f"To judge an earlier run, name its folder, such as {run.folder}."
        )
    return run


def find_runs(path: Path) -> list[Path]:
    """The run folders at or under `path`, newest first."""
    if path.is_file():
        return [path.parent] if path.name == MANIFEST and (path.parent / CASES_FILE).exists() else []
    folders = [manifest.parent for manifest in path.rglob(MANIFEST)]
    runs = [folder for folder in folders if folder == path or (folder / CASES_FILE).exists()]
    return sorted(runs, key=_started, reverse=True)


def is_run(path: Path) -> bool:
    return bool(find_runs(path))


def open_run(path: Path) -> Run:
    """A run folder, a folder of shards, or the newest run in a folder that was not narrowed."""
    folders = find_runs(path)
    if not folders:
        raise InputError(
            f"{path} holds no stored run. `pytest --ablate` stores one, and `ablate runs` lists them."
        )
    for folder in folders:
        manifest, _ = read_manifest(folder)
        if manifest.shard:
            return merge(open_shards(folders), path)
        if not manifest.narrowed:
            return RunFolder.open(folder).run()
    return RunFolder.open(folders[0]).run()


def reply_files(given: Path, directory: Path) -> list[Path]:
    """The stored replies of a run, which is given as `open_run` takes it, or by its id in `directory`."""
    path = given if given.exists() else directory / "runs" / given.name
    if not (folders := find_runs(path)):
        raise InputError(f"--ablate-replay: {given} holds no stored run. `ablate runs` lists them.")
    if not read_manifest(folders[0])[0].shard:
        whole = (folder for folder in folders if not read_manifest(folder)[0].narrowed)
        folders = [next(whole, folders[0])]
    return [folder / REPLIES_FILE for folder in folders if (folder / REPLIES_FILE).is_file()]


def _started(folder: Path) -> str:
    """A run's id, which is its folder's name unless it was renamed, as CI artefacts are."""
    if folder.name[:8].isdigit():
        return folder.name
    return read_manifest(folder)[0].id
