"""Frozen plans: what a study will do, on record before it runs. And the held-out cases that one has spent."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from pytest_ablate.errors import InputError
from pytest_ablate.files import checksum
from pytest_ablate.ledger.receipts import SHORT, parsed, study_folder, writing
from pytest_ablate.ledger.scores import Sheet, case_sheet
from pytest_ablate.study.fingerprint import dependency_fingerprint, metric_fingerprint, strategy_fingerprint
from pytest_ablate.study.footprint import Footprint
from pytest_ablate.study.gates import UNSEEN_LOSS, GainGate, Gate, GuardingGate, NoRegression
from pytest_ablate.study.plan import StudyPlan, direction_by_name
from pytest_ablate.study.planning import default_max_seeds
from pytest_ablate.study.records import RESTORE, read_record, write_record
from pytest_ablate.study.splits import Split
from pytest_ablate.study.study import CustomGate, Study
from pytest_ablate.text import some

FROZEN = "frozen.json"


@dataclass(frozen=True)
class Declared:
    """What a frozen plan covers beyond the plan and the cases."""

    study: Study
    strategies: Mapping[str, Any]
    """Each strategy's object, or the function that builds it."""
    splits: Mapping[str, Split]
    """By task, where its cases are a split."""
    footprint: Footprint

    @property
    def held_out(self) -> dict[str, str]:
        """The name of each task's split, where that is held out."""
        return {task: s.name for task, s in self.splits.items() if s.name in s.whole.held_out}


@dataclass(frozen=True)
class Frozen:
    """A frozen plan: the hash of each of its parts, and of the whole."""

    created: str
    hash: str
    parts: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Viewed:
    """The record that a frozen plan has run on some held-out cases."""

    plan: str
    study: str
    split: str
    cases: dict[str, str]
    """The hash of each case's content, by id."""


def freeze(ledger: Path, plan: StudyPlan, cases: pa.Table, declared: Declared) -> list[str]:
    """Put the plan on record, and say what was done."""
    parts = _parts(plan, cases, declared)
    path = study_folder(ledger, plan.name) / FROZEN
    # A plan that still matches its record keeps its hash, and with it the splits that it has viewed.
    if path.exists() and (same := _as_recorded(parts, recorded := read_frozen(path))) == recorded.parts:
        parts = same
    digest = checksum(parts)
    if why := spent(ledger, plan.name, case_sheet(cases, plan.name), digest):
        raise InputError(f"{plan.name} was not frozen: {why}")
    with writing(ledger):
        earlier = read_frozen(path) if path.exists() else None
        if earlier and earlier.hash == digest:
            return [f"{plan.name}: already frozen as {digest[:SHORT]}"]
        created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        write_record(path, vars(Frozen(created, digest, parts)))
    lines = [f"{plan.name}: frozen as {digest[:SHORT]} in {path}. Commit it before you run."]
    if earlier:
        changed = some(_differences(earlier, _as_recorded(parts, earlier)))
        lines.append(f"  it replaces {earlier.hash[:SHORT]}, and differs in {changed}")
    return lines


def check(
    ledger: Path, plan: StudyPlan, cases: pa.Table, declared: Declared
) -> tuple[str | None, tuple[str, ...]]:
    """The hash of the frozen plan that the study matches, or why it must not run."""
    path = study_folder(ledger, plan.name) / FROZEN
    if not path.exists():
        if names := sorted(set(declared.held_out.values())):
            return None, (
                f"the split {some(names)} is held out, and the plan is not frozen. Run `ablate freeze`.",
            )
        return None, ()
    frozen = read_frozen(path)
    parts = _as_recorded(_parts(plan, cases, declared), frozen)
    if checksum(parts) != frozen.hash:
        return None, (
            f"the study differs from its frozen plan {frozen.hash[:SHORT]} in "
            f"{some(_differences(frozen, parts))}. Undo that, or freeze a new plan with `ablate freeze`.",
        )
    if why := spent(ledger, plan.name, case_sheet(cases, plan.name), frozen.hash):
        return None, (why,)
    return frozen.hash, ()


def mark_viewed(
    ledger: Path, plan: StudyPlan, cases: pa.Table, declared: Declared, frozen: str | None
) -> None:
    """Spend the study's held-out splits. This comes before any trial: a killed run has shown scores too."""
    if not frozen or not (held_out := declared.held_out):
        return
    sheet = case_sheet(cases, plan.name)
    for task, split in held_out.items():
        content = vars(Viewed(frozen, plan.name, split, {case: row[0] for case, row in sheet[task].items()}))
        path = study_folder(ledger, plan.name) / "viewed" / f"{checksum(content)[:SHORT]}.json"
        if not path.exists():
            with writing(ledger):
                write_record(path, content)


def spent(ledger: Path, study: str, cases: Sheet, frozen: str | None) -> str | None:
    """Why the plan `frozen` cannot claim these cases, if another plan has viewed any of them.

    Cases are known by their content and by their id, so no renaming and no new column makes them fresh.
    """
    records = [read_viewed(path) for path in sorted(ledger.glob("*/viewed/[!.]*"))]
    # Two studies may have viewed one split in one session, each frozen before either saw it.
    own = {content for viewed in records if viewed.plan == frozen for content in viewed.cases.values()}
    claimed = {(case, row[0]) for rows in cases.values() for case, row in rows.items() if row[0] not in own}
    for viewed in records:
        hashes, ids = set(viewed.cases.values()), viewed.cases if viewed.study == study else {}
        if seen := sum(case in ids or content in hashes for case, content in claimed):
            return (
                f"the held-out split {viewed.split} is spent: the frozen plan {viewed.plan[:SHORT]} has "
                f"viewed {seen:,} of these cases, and only it may replay them. Use a reserve split."
            )
    return None


def read_frozen(path: Path) -> Frozen:
    frozen: Frozen = parsed(Frozen, read_record(path), path)
    if checksum(frozen.parts) != frozen.hash:
        raise InputError(f"{path} does not match its own hash: it was edited. {RESTORE}")
    return frozen


def read_viewed(path: Path) -> Viewed:
    viewed: Viewed = parsed(Viewed, read_record(path), path)
    return viewed


def _parts(plan: StudyPlan, cases: pa.Table, declared: Declared) -> dict[str, dict[str, Any]]:
    """Named one by one, so that a field which `StudyPlan` gains does not thaw every plan."""
    study = declared.study

    def code(*values: Any) -> str:
        return strategy_fingerprint(values, [study])

    custom = [item.function for item in study.declared if isinstance(item, CustomGate)]
    wholes = {id(s.whole): (task, s.whole) for task, s in sorted(declared.splits.items(), reverse=True)}
    return {
        "cases": {task: checksum(own) for task, own in case_sheet(cases, plan.name).items()},
        "splits": {
            f"{name} of {task}": digest
            for task, whole in wholes.values()
            for name, digest in whole.hashes().items()
        },
        "tasks": {task.name: task.fingerprint for task in plan.tasks},
        "strategies": {
            name: code(value, study.strategies[name].env) for name, value in declared.strategies.items()
        },
        "artefacts": {
            _artefact_name(item, study.file.parent): dependency_fingerprint(item, study.file.parent)
            for item in study.artefacts
        },
        "code": declared.footprint.code,
        "rules": {
            "metric": plan.metric,
            "user metrics": {
                name: metric_fingerprint(spec.definition.function, spec.definition.lower_is_better, [study])
                for name, spec in plan.judged_user_metrics().items()
            },
            "gate": [_gate(gate) for gate in plan.gates],
            "missing": [gate.missing for gate in plan.gates],
            "higher_is_better": sorted(plan.higher_is_better),
            "custom gates": sorted(map(code, custom)),
            "pairs": [list(pair) for pair in plan.pairs],
            "controls": sorted(plan.controls),
            "excluded": sorted(plan.excluded),
            "held-out splits": declared.held_out,
            "seeds": list(plan.seeds),
            "max_seeds": max(study.max_seeds or default_max_seeds(()), len(plan.seeds)),  # whatever the gate
            "method": plan.method,
            "scale": plan.scale and list(plan.scale),
            "lower_is_better": sorted(plan.lower_is_better),
            "early stopping": plan.early_stop,
        },
    }


def _gate(gate: Gate) -> list[Any]:
    floors = gate if isinstance(gate, GuardingGate) else NoRegression()
    figure = next((vars(gate)[name] for name in ("bound", "margin", "field") if name in vars(gate)), None)
    if isinstance(gate, GainGate) and gate.unseen_loss != UNSEEN_LOSS:
        figure = gate.unseen_loss
    return [gate.kind, gate.metric, floors.tolerance, floors.max_drop, figure]


def _as_recorded(parts: dict[str, dict[str, Any]], frozen: Frozen) -> dict[str, dict[str, Any]]:
    """The parts in the frozen plan's format. Declaring what format 1 took for granted changes no plan."""
    recorded = frozen.parts.get("rules", {})
    if "missing" in recorded:
        return parts
    rules = dict(parts["rules"])
    if "zero" not in rules["missing"]:
        del rules["missing"]
    if all(direction_by_name(name) == "higher" for name in rules["higher_is_better"]):
        del rules["higher_is_better"]
    rules["lower_is_better"] = [
        name
        for name in rules["lower_is_better"]
        if name in recorded.get("lower_is_better", ()) or direction_by_name(name) == "higher"
    ]
    return {kind: rules if kind == "rules" else part for kind, part in parts.items() if kind != "code"}


def _artefact_name(item: Any, folder: Path) -> str:
    """The same in every checkout."""
    if not isinstance(item, str | Path):
        return str(getattr(item, "__name__", type(item).__name__))
    path = folder / item
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else "/".join(path.parts[-2:])


def _differences(frozen: Frozen, parts: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    nouns = {
        "cases": "the cases of",
        "splits": "the split",
        "tasks": "the task",
        "strategies": "the strategy",
        "artefacts": "the artefact",
        "code": "the file",
        "rules": "its",
    }
    for kind, noun in nouns.items():
        before, now = frozen.parts.get(kind, {}), parts.get(kind, {})
        yield from (f"{noun} {name}" for name in sorted({*before, *now}) if before.get(name) != now.get(name))
