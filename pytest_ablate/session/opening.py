"""Open a session's run: a new one or a resumed one, with its incumbent, its shards and its frozen plan."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.errors import InputError
from pytest_ablate.ledger import frozen
from pytest_ablate.project import Project
from pytest_ablate.session.describe import cases_table, declared, new_manifest
from pytest_ablate.session.options import Options
from pytest_ablate.session.resume import changes, find_interrupted
from pytest_ablate.store import runs
from pytest_ablate.store.folder import RunFolder, metric_columns
from pytest_ablate.store.run import Manifest, StudyState
from pytest_ablate.store.shards import open_shards
from pytest_ablate.study.plan import INCUMBENT
from pytest_ablate.study.planning import PlannedStudy


@dataclass(frozen=True)
class Opened:
    folder: RunFolder
    lock: filelock.BaseFileLock
    resumed: bool
    blocked: Mapping[str, str]
    """Studies that must run no trial, and why."""


def open_run(
    studies: Sequence[PlannedStudy],
    narrowed: Mapping[str, str],
    options: Options,
    project: Project,
    versions: dict[str, str],
) -> Opened:
    """Everything that can refuse the session does so before a folder is made."""
    cases = cases_table(studies)
    manifest = dataclasses.replace(
        new_manifest(studies, project, versions, options.settings.model),
        shard=options.shard,
        narrowed=bool(narrowed),
    )
    if options.resume and narrowed:
        raise InputError(f"--ablate-resume finishes a whole run, and {next(iter(narrowed.values()))}")
    shards = _shards(options.merge, manifest, cases, project) if options.merge else []
    found = find_interrupted(options.settings.dir, manifest, cases, project) if options.resume else None

    blocked: dict[str, str] = {}
    incumbents: dict[str, pa.Table] = {}
    for planned in studies:
        name, ledger = planned.name, options.settings.ledger
        registered, faults = frozen.check(ledger, planned.plan, cases, declared(planned))
        if faults:
            blocked[name] = faults[0]
        faults += (narrowed[name],) if name in narrowed else ()
        faults += tuple(fault for shard in shards for fault in shard.manifest.state(name).faults)
        earlier = found[0].manifest.state(name) if found else StudyState()
        state = StudyState(faults, rounds=earlier.rounds, stopped_at=earlier.stopped_at, frozen=registered)
        if any(baseline == INCUMBENT for baseline, _ in planned.plan.pairs):
            from pytest_ablate.ledger.incumbent import align

            aligned = align(
                runs.open_run(options.baseline) if options.baseline else ledger, planned.plan, cases
            )
            stale = aligned.stale + (() if options.reason else aligned.advice)
            state = dataclasses.replace(state, stale=stale, notes=aligned.notes)
            incumbents[f"incumbent-{len(incumbents)}"] = aligned.trials
        manifest = manifest.with_state(name, state)
    if options.baseline and not incumbents:
        raise InputError("--ablate-baseline needs a study with baseline=ablate.INCUMBENT, and none has it")

    if found:
        folder, lock = found
        folder.save(dataclasses.replace(folder.manifest, states=manifest.states))
    else:
        path = runs.new_folder(options.settings.dir)
        lock = runs.lock_of(path)
        lock.acquire()
        folder = RunFolder.create(path, dataclasses.replace(manifest, id=path.name), cases)
    if not options.shard or options.shard[0] == 1:  # one copy among the shards
        for name, trials in incumbents.items():
            folder.adopt(name, [trials], metric_columns(trials))
    for number, shard in enumerate(shards, 1):
        live = (table.filter(pc.not_equal(table["strategy"], INCUMBENT)) for table in shard.with_outputs())
        folder.adopt(f"shard-{number}", live, metric_columns(shard.run().trials))
    return Opened(folder, lock, found is not None, blocked)


def _shards(directory: Path, manifest: Manifest, cases: pa.Table, project: Project) -> list[RunFolder]:
    if not (found := runs.find_runs(directory)):
        raise InputError(f"--ablate-merge: {directory} holds no stored run")
    shards = open_shards(found)
    for number, shard in enumerate(shards, 1):
        if changed := changes(shard, manifest, cases, project):
            raise InputError(
                f"shard {number}/{len(shards)} in {shard.path} is foreign to this checkout: "
                + "; ".join(changed)
            )
    return shards
