"""The incumbent's scores, set beside the cases of a new run. Only like is compared with like."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.ledger import scores
from pytest_ablate.ledger.fresh import is_whole, kept_trials
from pytest_ablate.ledger.layout import SHORT, study_folder
from pytest_ablate.ledger.receipts import Receipt, read_chain
from pytest_ablate.ledger.replay import alone, best
from pytest_ablate.ledger.scores import Key, Needs, Sheet
from pytest_ablate.store.outputs import read_outputs
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import INCUMBENT, StudyPlan
from pytest_ablate.text import some


@dataclass(frozen=True)
class Aligned:
    trials: pa.Table
    """The incumbent's trials on the cases that did not change, under the new run's rows."""
    stale: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    """The command that mends what is stale, for a session that is not already that command."""


@dataclass(frozen=True)
class Recorded:
    """An incumbent as it was measured."""

    origin: str
    plan: StudyPlan
    cases: Sheet
    scores: Sheet

    @classmethod
    def of(cls, folder: Path, receipt: Receipt) -> Recorded:
        held = receipt.incumbent
        return cls(
            f"{held.candidate!r} as of receipt {receipt.number} ({receipt.hash[:SHORT]})",
            held.plan,
            scores.read_sheet(folder, "cases", held.cases),
            scores.read_sheet(folder, "scores", held.scores),
        )


def align(source: Path | Run, plan: StudyPlan, cases: pa.Table) -> Aligned:
    """The incumbent of a ledger, or of a stored run, against the planned `cases` of all the run's studies."""
    if isinstance(source, Run):
        return _from_run(source, plan, cases)
    folder = study_folder(source, plan.name)
    if receipts := read_chain(folder):
        return set_beside(Recorded.of(folder, receipts[-1]), plan, cases)
    return _absent("there is no incumbent yet", f"record the first: {reason_command(plan)}")


def reason_command(plan: StudyPlan) -> str:
    study = ("=" if plan.name.startswith(("-", "@")) else " ") + shlex.quote(plan.name)
    return f'pytest --ablate --ablate-study{study} --ablate-promote --ablate-reason "why"'


def set_beside(old: Recorded, plan: StudyPlan, cases: pa.Table) -> Aligned:
    sheet = scores.case_sheet(cases, plan.name)
    now = {(task, case): labels for task, own in sheet.items() for case, labels in own.items()}
    before = {(task, case): old.cases[task][case] for task, case in scores.scored(old.scores)}
    stale, changed = [], set[Key]()
    for why, keys in _changes(old.plan, before, plan, now):
        stale.append(why)
        changed.update(keys)
    studies = cases["study"].to_pylist()
    rows = {
        key: row
        for row, key in enumerate(scores.case_keys(cases))
        if studies[row] == plan.name and key in before and key not in changed
    }
    trials = scores.trial_table(old.scores, rows, INCUMBENT)
    stale += _unrecorded(old, plan)
    notes = [f"the incumbent is {old.origin}"]
    if new := [key for key in now if key not in before]:
        notes.append(_listed(new, "new, and left out until the next promotion"))
    advice = (f"undo that, or re-baseline: {reason_command(plan)}",) if stale else ()
    return Aligned(trials, tuple(stale), tuple(notes), advice)


def _changes(
    old_plan: StudyPlan, before: dict[Key, list[str]], plan: StudyPlan, now: dict[Key, list[str]]
) -> Iterator[tuple[str, list[Key]]]:
    """What differs since the incumbent was measured, each with the cases that it touches."""
    prints = {task.name: task.fingerprint for task in plan.tasks}
    tasks = [task for task in old_plan.tasks if prints.get(task.name) != task.fingerprint]
    gone = [task.name for task in tasks if task.name not in prints]
    rewritten = [task.name for task in tasks if task.name in prints]
    for names, what in ((gone, "removed or renamed"), (rewritten, "changed, or a scorer or helper was")):
        if names:
            subject = f"the task {names[0]} was" if len(names) == 1 else f"the tasks {some(names)} were"
            yield f"since the incumbent, {subject} {what}", [key for key in before if key[0] in names]

    kept = [key for key in before if key in now]
    # Groups may merge, which claims less evidence. One that comes apart claims more.
    parts = defaultdict(set)
    for key in kept:
        parts[before[key][1]].add(now[key][1])
    kinds = {
        "removed": [key for key in before if key not in now and key[0] in prints],
        "edited": [key for key in kept if before[key][0] != now[key][0]],
    }
    same = [key for key in kept if before[key][0] == now[key][0]]
    kinds["split into more groups"] = [key for key in same if len(parts[before[key][1]]) > 1]
    kinds["moved to another capability"] = [key for key in same if before[key][2] != now[key][2]]
    for what, keys in kinds.items():
        if keys:
            yield f"since the incumbent, {_listed(keys, what, past=True)}", keys


def _unrecorded(old: Recorded, plan: StudyPlan) -> Iterator[str]:
    recorded = {name for own in old.scores.values() for entry in own.values() for name in entry}
    needs = Needs.of(plan, recorded)
    if needs.labels and "gold" not in recorded:
        yield "the metric or a gate needs gold labels and predictions, and the incumbent was stored without"
    if needs.seconds and not any("seconds" in name or "latency" in name for name in recorded):
        yield "the metric or a gate needs timings, and the incumbent was stored without"


def _listed(keys: list[Key], what: str, *, past: bool = False) -> str:
    ids = list(dict.fromkeys(case for _, case in keys))
    one, many = ("was", "were") if past else ("is", "are")
    return f"{f'1 case {one}' if len(keys) == 1 else f'{len(keys):,} cases {many}'} {what}: {some(ids)}"


def _absent(why: str, *advice: str) -> Aligned:
    return Aligned(scores.trial_table({}, {}, INCUMBENT), (why,), advice=advice)


def _from_run(run: Run, plan: StudyPlan, cases: pa.Table) -> Aligned:
    """Of several strategies, the incumbent is the best of those that still run, or else of all."""
    name = f"the baseline run {run.manifest.id}".strip()
    old = next((study for study in run.manifest.studies if study.name == plan.name), None)
    if old is None:
        return _absent(f"{name} has no study {plan.name!r}. Give --ablate-baseline a run that has.")
    if run.manifest.state(plan.name).stopped_at:
        return _absent(f"{name} stopped early, so it has no score for some cases")
    result = alone(run, old)
    if result.incomplete:
        return _absent(f"{name} is incomplete: {result.incomplete[0]}")
    eligible = [s for s in old.strategies if s not in old.controls and s not in old.excluded]
    strategy = best(result, [s for s in eligible if s in plan.strategies] or eligible or old.strategies)
    if not is_whole(run, old, strategy):
        return _absent(f"{name} is incomplete: some trials of its fresh seeds are missing or in error")
    sheet = scores.score_sheet(run.cases, kept_trials(run, old, strategy), plan)
    recorded = Recorded(f"{strategy!r} in {name}", old, scores.case_sheet(run.cases, plan.name), sheet)
    aligned = set_beside(recorded, plan, cases)
    return replace(aligned, trials=_with_outputs(aligned.trials, cases, run, plan, strategy))


def _with_outputs(trials: pa.Table, cases: pa.Table, run: Run, plan: StudyPlan, strategy: str) -> pa.Table:
    """A stored run has outputs, which the report can show beside the candidate's."""
    own = pc.indices_nonzero(pc.equal(run.cases["study"], plan.name)).to_pylist()
    found = read_outputs(run, own)
    found = found.filter(pc.equal(found["strategy"], strategy))

    def keys(table: pa.Table, of: pa.Table) -> Iterator[tuple[Key, int]]:
        by_row = scores.case_keys(of)
        return zip(
            (by_row[row] for row in table["case_row"].to_pylist()), table["seed"].to_pylist(), strict=True
        )

    places = {key: place for place, key in enumerate(keys(found, run.cases))}
    outputs = found["output"].take(pa.array([places.get(key) for key in keys(trials, cases)], pa.int64()))
    return trials.set_column(trials.column_names.index("output"), "output", outputs)
