"""Planned studies as the cases and the manifest of a run."""

from __future__ import annotations

import datetime
import platform
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa

from pytest_ablate.ledger.frozen import Declared
from pytest_ablate.project import Project
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import CASES, Manifest
from pytest_ablate.study.content import canonical
from pytest_ablate.study.planning import PlannedStudy, PlannedTask
from pytest_ablate.study.splits import Split
from pytest_ablate.version import VERSION

_LARGEST_FIELDS = 8_000
_LONGEST_FIELD = 2_000


def cases_table(studies: Sequence[PlannedStudy]) -> pa.Table:
    redact.refresh()
    return pa.concat_tables(
        _task_cases(planned.name, task) for planned in studies for task in planned.tasks.values()
    ).combine_chunks()


def new_manifest(
    studies: Sequence[PlannedStudy], project: Project, versions: dict[str, str], model: str | None
) -> Manifest:
    commit, dirty = project.commit()
    # The setting chooses what the strategies run, as a source file does. A hub name hashes as "missing".
    weights = f"{Path(model).name} {project.hash(model)}" if model else "unset"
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
        sources={**project.sources(), "the model setting": weights},
    )


def declared(planned: PlannedStudy) -> Declared:
    """What a frozen plan covers beyond the plan and the cases."""
    splits = {name: p.task.cases for name, p in planned.tasks.items() if isinstance(p.task.cases, Split)}
    return Declared(planned.study, planned.objects, splits)


def _task_cases(study: str, task: PlannedTask) -> pa.Table:
    cases, count = task.cases, len(task.cases)
    fields = [text if len(text) <= _LARGEST_FIELDS else _shortened(text) for text in cases.contents]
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
    return pa.table(columns, schema=CASES)


def _shortened(content: bytes) -> bytes:
    """A case that holds whole documents keeps the start of each, which is all that a report shows."""
    fields = redact.within(orjson.loads(content))
    for name, value in fields.items():
        text = value if isinstance(value, str) else orjson.dumps(value).decode()
        if len(text) > _LONGEST_FIELD:
            fields[name] = text[:_LONGEST_FIELD] + "…"
    return orjson.dumps(fields)
