"""Open a session's run: a new one or a resumed one, with its manifest and its incumbent."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.arrow_io import is_among, to_table
from pytest_ablate.errors import InputError
from pytest_ablate.ledger import frozen
from pytest_ablate.ledger.baseline_run import NoBaseline, open_baseline
from pytest_ablate.ledger.frozen import Declared
from pytest_ablate.ledger.incumbent import (
    NO_INCUMBENT,
    Aligned,
    absent,
    changed_rules,
    dropped_gates,
    reason_command,
    recorded_in,
    set_beside,
)
from pytest_ablate.ledger.receipts import Receipt, last_receipt, study_folder
from pytest_ablate.session.inputs import Inputs
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.session.reads import ALL
from pytest_ablate.store import runs
from pytest_ablate.store.entries import Entries
from pytest_ablate.store.folder import JOURNAL_FILE, REPLIES_FILE, RunFolder
from pytest_ablate.store.manifest import read_manifest
from pytest_ablate.store.record import LARGEST_TEXT
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import CASES, LabelSheet, Manifest, RefChanges, StudyState, UnownedCalls
from pytest_ablate.store.runs import claim, differences, find_runs, open_shards
from pytest_ablate.study.content import canonical
from pytest_ablate.study.footprint import Footprint
from pytest_ablate.study.plan import INCUMBENT, StudyPlan
from pytest_ablate.study.planning import CollectedStudy, CollectedTask
from pytest_ablate.study.splits import Split
from pytest_ablate.version import VERSION

# Planned studies as the cases and the manifest of a run.


def cases_table(studies: Sequence[CollectedStudy]) -> pa.Table:
    redact.refresh()
    return pa.concat_tables(
        _task_cases(planned.name, task) for planned in studies for task in planned.tasks.values()
    ).combine_chunks()


def new_manifest(studies: Sequence[CollectedStudy], inputs: Inputs, versions: dict[str, str]) -> Manifest:
    commit, dirty = inputs.project.commit()
    return Manifest(
        studies=tuple(planned.plan for planned in studies),
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        versions={
            "pytest-ablate": VERSION,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "pyarrow": pa.__version__,
            **versions,
        },
        commit=commit,
        dirty=dirty,
        sources=inputs.at_start(),
    )


def declared(planned: CollectedStudy, footprint: Footprint) -> Declared:
    """What a frozen plan covers beyond the plan and the cases."""
    splits = {name: p.task.cases for name, p in planned.tasks.items() if isinstance(p.task.cases, Split)}
    return Declared(planned.study, planned.objects, splits, footprint)


def _task_cases(study: str, task: CollectedTask) -> pa.Table:
    cases, count = task.cases, len(task.cases)
    fields = cases.contents
    largest = max(range(count), key=lambda index: len(fields[index]))
    if len(fields[largest]) > LARGEST_TEXT:
        raise InputError(
            f"{task.name}: the case {cases.ids[largest]!r} takes {len(fields[largest]) / 1e6:,.0f} MB, "
            f"and the limit is {LARGEST_TEXT / 1e6:.0f} MB. Give it a path, and have the task read the file."
        )
    if redact.finds(b"".join(fields).decode()):
        fields = [canonical(redact.within(orjson.loads(text))) for text in fields]
    columns = {
        "study": [study] * count,
        "task": [task.name] * count,
        "case": cases.ids,
        "group": cases.groups,
        "capability": cases.capabilities,
        "weight": [1.0] * count,
        "look": task.looks,
        "hash": cases.hashes,
        "fields": fields,
    }
    return to_table(columns, CASES, count)


# A study's incumbent as a session meets it: found, and set beside today's suite.


def with_incumbent(
    state: StudyState, plan: StudyPlan, cases: pa.Table, footprint: Footprint, options: SessionOptions
) -> tuple[StudyState, pa.Table]:
    """The study's state with what the comparison needs, and the incumbent's trials."""
    try:
        stored_run = open_baseline(options.baseline, plan) if options.baseline else None
    except NoBaseline as why:
        return _with(state, absent(str(why)), options)
    old = stored_run.recorded if stored_run else recorded_in(options.settings.ledger, plan.name)
    if old is None:
        return _with(state, absent(NO_INCUMBENT, f"record the first: {reason_command(plan)}"), options)
    changed = footprint.changed_files(old.suite, old.system) if old.suite else {}
    # Where the scorer and the system both changed, lower scores could be the fault of either.
    across_code = bool(options.rebaselines and old.system) and not footprint.is_same_system(old.system)
    aligned = set_beside(old, plan, cases, changed, across_code=across_code)
    if stored_run:
        aligned = dataclasses.replace(aligned, trials=stored_run.with_outputs(aligned.trials, cases))
    state = dataclasses.replace(
        state, best=old.best, changed_files=changed, dropped_gates=dropped_gates(old.plan, plan)
    )
    return _with(state, aligned, options)


def abandoned_gates(last: Receipt, plan: StudyPlan) -> tuple[str, ...]:
    """The faults of a study that was gated against its incumbent, and has left both it and its gates."""
    held = last.incumbent
    if last.kind == "retirement" or not held.plan.uses_incumbent:
        return ()
    return tuple(
        f"since the incumbent, {why}. Undo that, or end the incumbent with `ablate ledger retire`."
        for why in changed_rules(held.plan, held.metrics, plan)
    )


def _with(state: StudyState, aligned: Aligned, options: SessionOptions) -> tuple[StudyState, pa.Table]:
    stale = aligned.stale + (() if options.rebaselines else aligned.advice)
    return dataclasses.replace(state, stale=stale, notes=aligned.notes), aligned.trials


# Find the interrupted run that this session may finish, or say why there is none.

_CHOOSING = {"option": "option", "env": "variable", "dotenv": "file"}
"""The kinds of input that may choose what a strategy is, and what each is called."""
NOTHING = "there is nothing to resume"
_LISTED_WHOLE = ("tracked:", "installed:", "settings:", "setting:", "option:")
"""Inputs of which a session knows all before it starts, so that one that it lacks has gone."""


@dataclass(frozen=True)
class Interrupted:
    """An unfinished run, locked so that this session can finish it."""

    folder: RunFolder
    lock: filelock.BaseFileLock


def find_interrupted(
    directory: Path, manifest: Manifest, cases: pa.Table, inputs: Inputs
) -> Interrupted | str:
    """The newest unfinished run of this very plan and these very inputs, locked; or why there is none."""
    if manifest.narrowed:
        return "only a whole run can be resumed, and this one is narrowed"
    why = None
    names = {plan.name for plan in manifest.studies}
    for path in find_runs(directory / "runs"):
        try:
            old, _ = read_manifest(path)
            if old.narrowed or old.shard != manifest.shard or names.isdisjoint(p.name for p in old.studies):
                continue
            if old.finished:
                same_plan = old.studies == manifest.studies
                if same_plan and not changes(
                    RunFolder.open(path), manifest, cases, inputs, same_machine=True
                ):
                    break
                why = why or (NOTHING if names == {plan.name for plan in old.studies} else None)
            elif (path / JOURNAL_FILE).exists() and (path / JOURNAL_FILE).stat().st_size:
                return _claimed(path, manifest, cases, inputs)
        except InputError as error:
            why = why or f"the run {path.name} is kept, but cannot be resumed: {str(error).rstrip('.')}"
    return why or NOTHING


def changes(
    folder: RunFolder, manifest: Manifest, cases: pa.Table, inputs: Inputs, *, same_machine: bool
) -> list[str]:
    """How a stored run differs from what this session would run."""
    if folder.manifest.format < manifest.format:
        return ["it was stored by an earlier version, which did not record all that trials depend on"]
    before = {**dict.fromkeys(manifest.sources, "missing"), **folder.sources}
    now = {
        name: manifest.sources.get(name)
        or ("missing" if name.startswith(_LISTED_WHOLE) else inputs.hash(name))
        for name in before
    }
    old, new = (
        dataclasses.replace(folder.manifest, sources=before),
        dataclasses.replace(manifest, sources=now),
    )
    return differences(old, folder.cases, new, cases, same_machine=same_machine)


def _claimed(path: Path, manifest: Manifest, cases: pa.Table, inputs: Inputs) -> Interrupted:
    if (lock := claim(path)) is None:
        raise InputError("it is still being written by another session")
    try:
        folder = RunFolder.open(path)
        if changed := changes(folder, manifest, cases, inputs, same_machine=True):
            raise InputError("; and ".join(changed))
    except InputError:
        lock.release()
        raise
    return Interrupted(folder, lock)


# Open a session's run: a new one or a resumed one, with its incumbent, its shards and its frozen plan.


@dataclass(frozen=True)
class Selection:
    """What pytest collected and selected."""

    studies: Sequence[CollectedStudy]
    narrowed: Mapping[str, str]
    """The studies of which only a part was selected, and how."""
    left_out: Sequence[str]
    """A sentence for each gated study that should have been selected, and was not."""
    changes: Mapping[str, RefChanges]
    """For each study that is against a git ref, what differs from it."""


@dataclass(frozen=True)
class Opened:
    """A session's run, new or resumed, and what stands in the way of its studies."""

    folder: RunFolder
    lock: filelock.BaseFileLock
    not_resumed: str | None
    """Why --ablate-resume started afresh."""
    blocked: Mapping[str, str]
    """Studies that must run no trial, and why."""
    unlike_shards: Sequence[str]
    """The options and variables that all merged shards had alike, and this session has not."""


def start_or_resume(
    selection: Selection, options: SessionOptions, inputs: Inputs, versions: dict[str, str]
) -> Opened:
    """Everything that can refuse the session does so before a folder is made."""
    studies, ledger = selection.studies, options.settings.ledger
    cases, sheets = cases_table(studies), _sheets(options, studies)
    manifest = dataclasses.replace(
        new_manifest(studies, inputs, versions),
        shard=options.shard,
        narrowed=bool(selection.narrowed),
        left_out=tuple(selection.left_out),
    )
    shards = _shards(options.merge, manifest, cases, inputs) if options.merge else []
    manifest = dataclasses.replace(
        manifest, unowned=sum((s.manifest.unowned for s in shards), UnownedCalls())
    )
    found = find_interrupted(options.settings.dir, manifest, cases, inputs) if options.resume else None

    blocked: dict[str, str] = {}
    incumbents: dict[str, pa.Table] = {}
    for planned in studies:
        name, plan, footprint = planned.name, planned.plan, inputs.footprints[planned.name]
        registered, faults = frozen.check(ledger, plan, cases, declared(planned, footprint))
        since_ref = selection.changes.get(name)
        if since_ref and since_ref.weakened and options.reason:
            since_ref = dataclasses.replace(since_ref, reason=redact(options.reason))
        faults += since_ref.faults if since_ref else ()
        if faults:
            blocked[name] = faults[0]
        faults += (selection.narrowed[name],) if name in selection.narrowed else ()
        faults += tuple(fault for shard in shards for fault in shard.manifest.state(name).faults)
        if not plan.uses_incumbent and (last := last_receipt(study_folder(ledger, name))):
            faults += abandoned_gates(last, plan)
        earlier = found.folder.manifest.state(name) if isinstance(found, Interrupted) else StudyState()
        unapplied = (fault for shard in shards for fault in shard.manifest.state(name).unapplied)
        state = StudyState(
            faults,
            rounds=earlier.rounds,
            stopped_at=earlier.stopped_at,
            frozen=registered,
            unapplied=tuple(dict.fromkeys([*earlier.unapplied, *unapplied])),
            suite=footprint.suite,
            changes=since_ref,
            sheets=sheets or earlier.sheets,
            system=footprint.system if plan.uses_incumbent or options.promote else {},
        )
        if plan.uses_incumbent:
            state, trials = with_incumbent(state, plan, cases, footprint, options)
            incumbents[f"incumbent-{len(incumbents)}"] = trials
        manifest = manifest.with_state(name, state)
    if options.baseline and not incumbents:
        raise InputError("--ablate-baseline needs a study with baseline=ablate.INCUMBENT, and none has it")

    if isinstance(found, Interrupted):
        folder, lock = found.folder, found.lock
        folder.save(dataclasses.replace(folder.manifest, states=manifest.states, left_out=manifest.left_out))
    else:
        path = runs.new_folder(options.settings.dir)
        lock = runs.lock_of(path)
        lock.acquire()
        folder = RunFolder.create(path, dataclasses.replace(manifest, id=path.name), cases)
    if not options.shard or options.shard[0] == 1:  # one copy among the shards
        for name, trials in incumbents.items():
            folder.adopt(name, [trials], trials.column_names)
    for number, shard in enumerate(shards, 1):
        _adopt_shard(folder, shard, number)
    return Opened(
        folder, lock, found if isinstance(found, str) else None, blocked, _unlike(shards, manifest, inputs)
    )


def _sheets(options: SessionOptions, studies: Sequence[CollectedStudy]) -> tuple[LabelSheet, ...]:
    if not options.labels:
        return ()
    from pytest_ablate.store.sheets import read_sheet
    from pytest_ablate.verdict.label_sample import require_no_race, require_owners

    for planned in studies:
        require_no_race(planned.plan)
    sheets = tuple(map(read_sheet, options.labels))
    require_owners(sheets, [planned.plan for planned in studies])
    return sheets


def _shards(directory: Path, manifest: Manifest, cases: pa.Table, inputs: Inputs) -> list[RunFolder]:
    if not (found := runs.find_runs(directory)):
        raise InputError(f"--ablate-merge: {directory} holds no stored run")
    shards = open_shards(found)
    for number, shard in enumerate(shards, 1):
        if changed := changes(shard, manifest, cases, inputs, same_machine=False):
            raise InputError(
                f"shard {number}/{len(shards)} in {shard.path} is foreign to this checkout: "
                + "; ".join(changed)
            )
    return shards


def _unlike(shards: Sequence[RunFolder], manifest: Manifest, inputs: Inputs) -> list[str]:
    """A variable in which the shards differ among themselves is a machine's own, and chooses no strategy."""
    found = []
    names = set(manifest.sources if shards else ()).union(*(shard.sources for shard in shards)) - {
        f"env:{ALL}"
    }
    for name in sorted(names):
        kind, _, rest = name.partition(":")
        if kind not in _CHOOSING:
            continue
        theirs = {shard.sources.get(name, "missing") for shard in shards}
        if kind != "option":
            theirs.discard("missing")  # that shard's cases did not read it
        ours = manifest.sources.get(name, "missing") if kind == "option" else inputs.hash(name)
        if len(theirs) == 1 and theirs != {ours}:
            found.append(f"{_CHOOSING[kind]} {rest}")
    return found


def _adopt_shard(folder: RunFolder, shard: RunFolder, number: int) -> None:
    """Take in a shard's trials, and the list of the files that they read."""
    for study, readers in shard.manifest.readers.items():
        for reader, names in readers.items():
            for name in names:
                folder.note_source(name, shard.sources[name])
                folder.note_reader(study, reader, name)
    live = (
        table.filter(pc.invert(is_among(table["strategy"], [INCUMBENT]))) for table in shard.with_outputs()
    )
    if (shard.path / REPLIES_FILE).is_file():
        with contextlib.closing(Entries(folder.path / REPLIES_FILE)) as replies:
            replies.take_in(shard.path / REPLIES_FILE)
    folder.adopt(f"shard-{number}", live, shard.run().trials.column_names)
