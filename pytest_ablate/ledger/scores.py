"""Cases and scores as the ledger keeps them: a line for each case, and never an output."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import orjson
import pyarrow as pa

from pytest_ablate.arrow_io import is_among, to_table
from pytest_ablate.errors import InputError
from pytest_ablate.files import checksum, write_whole
from pytest_ablate.ledger.receipts import SHORT, parsed
from pytest_ablate.store.record import METRIC, schema_with
from pytest_ablate.store.run import CASES, Run
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.study.records import FORMAT, RESTORE, read_json
from pytest_ablate.text import YES_OR_NO

Sheet = dict[str, dict[str, Any]]
"""For each task, a value for each case by id."""
Key = tuple[str, str]
"""A task and the id of one of its cases."""
Kind = Literal["cases", "scores"]

_SHAPES: dict[Kind, Any] = {
    "cases": dict[str, dict[str, tuple[str, str, str]]],
    "scores": dict[str, dict[str, dict[str, Any]]],
}
_LONGEST_LABEL = 64


def judged_specs(plan: StudyPlan, columns: Iterable[str] = ()) -> dict[str, MetricSpec]:
    """A study's metric, and those of its gates.

    The `columns` of the trials tell a logged `f1` from the one that is computed from labels.
    """
    vocabulary = plan.vocabulary({name.removeprefix(METRIC) for name in columns if name.startswith(METRIC)})
    return {name: vocabulary.resolve(name) for name in plan.judged_metrics}


def judged_inputs(plan: StudyPlan, columns: Iterable[str] = ()) -> list[MetricSpec]:
    """The same, with each ratio taken apart."""
    return [part for spec in judged_specs(plan, columns).values() for part in spec.inputs]


def reads_labels(spec: MetricSpec) -> bool:
    return spec.kind in ("labelled", "balanced_accuracy", "predicted", "function")


def reads_time(spec: MetricSpec) -> bool:
    return spec.of in ("latency", "seconds")


def case_sheet(cases: pa.Table, study: str) -> Sheet:
    """Each case's content hash, group and capability."""
    sheet: Sheet = defaultdict(dict)
    columns = (cases[name].to_pylist() for name in ("study", "task", "case", "hash", "group", "capability"))
    for owner, task, case, *labels in zip(*columns, strict=True):
        if owner == study:
            sheet[task][case] = labels
    return dict(sheet)


def case_table(sheet: Sheet, study: str) -> pa.Table:
    rows = [(task, case, *labels) for task, cases in sheet.items() for case, labels in cases.items()]
    columns: dict[str, Any] = {
        name: [row[at] for row in rows]
        for at, name in enumerate(("task", "case", "hash", "group", "capability"))
    }
    for name, value in {"study": study, "weight": 1.0, "look": 1, "fields": "{}"}.items():
        columns[name] = [value] * len(rows)
    return to_table(columns, CASES, len(rows))


def case_keys(cases: pa.Table) -> list[Key]:
    return list(zip(cases["task"].to_pylist(), cases["case"].to_pylist(), strict=True))


def trials_of(run: Run, plan: StudyPlan, strategy: str, seeds: Sequence[int] | None = None) -> pa.Table:
    trials = run.trials.filter(is_among(run.trials["strategy"], [strategy]))
    trials = trials.filter(is_among(run.cases["study"].take(trials["case_row"]), [plan.name]))
    return trials if seeds is None else trials.filter(is_among(trials["seed"], seeds))


def score_sheet(cases: pa.Table, trials: pa.Table, plan: StudyPlan, *, hashed: bool = True) -> Sheet:
    """One strategy's trials: for each case, each thing that was measured, as `by_seed` reads it.

    Unless it is `hashed`, the sheet holds predictions as they are, and must not be stored. It holds them
    anyway where the metric, such as BLEU, cannot be computed without them.
    """
    trials = trials.sort_by([("case_row", "ascending"), ("seed", "ascending")])
    inputs = judged_inputs(plan, trials.column_names)
    has_user_metric = any(part.kind == "user" for part in inputs)
    columns = {name: trials[name].to_pylist() for name in ("seed", "status")}
    for name in ("score", *(name for name in trials.column_names if name.startswith(METRIC))):
        columns[name] = list(map(_short, trials[name].to_pylist()))
    # Timings are left out where they can be, or the same scores would never give the same file.
    if any(map(reads_time, inputs)) or plan.custom_gates or has_user_metric:
        columns["seconds"] = [value and float(f"{value:.4g}") for value in trials["seconds"].to_pylist()]
    hashed = hashed and not any(part.kind in ("predicted", "function") for part in inputs)
    columns |= _labels(trials, needed=any(map(reads_labels, inputs)) or has_user_metric, hashed=hashed)
    columns = {name: values for name, values in columns.items() if any(v is not None for v in values)}

    sheet: Sheet = defaultdict(dict)
    keys, start = case_keys(cases), 0
    for run in trials["case_row"].value_counts().to_pylist():  # in order of first appearance
        end = start + run["counts"]
        entry = {name: _once(values[start:end]) for name, values in columns.items()}
        entry["seed"] = columns["seed"][start:end]
        if entry["status"] == "ok":
            del entry["status"]
        task, case = keys[run["values"]]
        sheet[task][case], start = entry, end
    return dict(sheet)


def by_seed(entry: Mapping[str, Any], name: str) -> list[Any]:
    """What is the same on every seed is written once, and a status of ok not at all."""
    value = entry.get(name, "ok" if name == "status" else None)
    return value if type(value) is list else [value] * len(entry["seed"])


def scored(sheet: Sheet) -> list[Key]:
    return [
        (task, case)
        for task, own in sheet.items()
        for case, entry in own.items()
        if "status" not in entry or not {"ok", "zeroed"}.isdisjoint(by_seed(entry, "status"))
    ]


def suites(plan: StudyPlan, cases: Sheet, keys: Iterable[Key]) -> dict[str, str]:
    """For each capability, a hash of these cases and their tasks."""
    prints, members = {task.name: task.fingerprint for task in plan.tasks}, defaultdict(list)
    for task, case in keys:
        content, _, capability = cases[task][case]
        members[capability].append((prints.get(task), task, case, content))
    return {capability: checksum(sorted(own))[:16] for capability, own in members.items()}


def trial_table(sheet: Sheet, rows: Mapping[Key, int], strategy: str) -> pa.Table:
    """The sheet's trials, for those of its cases that have a row."""
    entries = [
        (rows[t, c], entry) for t, cases in sheet.items() for c, entry in cases.items() if (t, c) in rows
    ]
    names = sorted({name for _, entry in entries for name in entry} | {"status"})
    columns = {"case_row": [row for row, entry in entries for _ in entry["seed"]]}
    for name in names:
        columns[name] = [value for _, entry in entries for value in by_seed(entry, name)]
    count = len(columns["case_row"])
    return to_table({**columns, "strategy": [strategy] * count}, schema_with(names), count)


def sheet_path(folder: Path, kind: Kind, digest: str) -> Path:
    return folder / kind / f"{digest[:SHORT]}.json"


def write_sheet(folder: Path, kind: Kind, sheet: Sheet) -> None:
    def line(key: str, value: Any) -> bytes:
        return b"    %b: %b" % (orjson.dumps(key), orjson.dumps(value, option=orjson.OPT_SORT_KEYS))

    tasks = [
        b"  %b: {\n%b\n  }"
        % (orjson.dumps(task), b",\n".join(line(case, cases[case]) for case in sorted(cases)))
        for task, cases in sorted(sheet.items())
    ]
    text = b'{"format": %d, "%b": {\n%b\n}}\n' % (FORMAT, kind.encode(), b",\n".join(tasks))
    write_whole(sheet_path(folder, kind, checksum(sheet)), text)


def read_sheet(folder: Path, kind: Kind, digest: str) -> Sheet:
    path = sheet_path(folder, kind, digest)
    content = read_json(path)
    if content.keys() != {kind} or checksum(content[kind]) != digest:
        raise InputError(
            f"{path} does not match the hash in its receipt: it was edited or damaged. {RESTORE}"
        )
    parsed(_SHAPES[kind], content[kind], path)
    sheet: Sheet = content[kind]
    return sheet


def _once(values: list[Any]) -> Any:
    return values[0] if values.count(values[0]) == len(values) else values


def _short(value: float | None) -> float | None:
    return int(value) if value is not None and value.is_integer() and abs(value) < 2**53 else value


def _labels(trials: pa.Table, *, needed: bool, hashed: bool) -> dict[str, list[Any]]:
    """Gold labels and predictions, where they are classes. A prediction that is no class is an output."""
    gold = trials["gold"].to_pylist()
    classes = set(gold) - {None}
    cases = len(trials["case_row"].unique())
    if not needed and not (0 < len(classes) <= cases / 2 and max(map(len, classes)) <= _LONGEST_LABEL):
        return {}

    def kept(pred: str | None) -> str | None:
        if pred is None or not hashed or pred in classes or pred.lower() in YES_OR_NO:
            return pred
        with contextlib.suppress(ValueError):
            float(pred)
            return pred
        return f"sha256:{checksum(pred)[:SHORT]}"

    labels = {"gold": gold, "pred": list(map(kept, trials["pred"].to_pylist()))}
    return {**labels, "label_type": trials["label_type"].to_pylist()} if needed else labels
