"""A study's scores over time, read from a folder of runs such as a nightly job leaves."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from pytest_ablate.errors import InputError
from pytest_ablate.report.data import STORED
from pytest_ablate.report.model import Snapshot


def snapshots_in(folder: Path, wanted: Mapping[str, tuple[str, str]]) -> dict[str, tuple[Snapshot, ...]]:
    """Oldest first, by study. `wanted` gives each study's metric, and the strategy to follow.

    A run that was incomplete, or that lacks that metric or strategy, is left out.
    """
    if not (files := sorted(folder.rglob(STORED))):
        raise InputError(
            f"{folder} holds no {STORED}. Give a folder of stored runs, or of their JSON reports."
        )
    runs: dict[str, dict[str, Snapshot]] = defaultdict(dict)
    for file in files:
        try:
            report = orjson.loads(file.read_bytes())
            for study in (
                own for own in report["studies"] if own["name"] in wanted and not own["incomplete"]
            ):
                if snapshot := _snapshot(report, study, *wanted[study["name"]]):
                    runs[study["name"]][report["run"]["id"] or str(file)] = snapshot
        except (orjson.JSONDecodeError, KeyError, TypeError):
            raise InputError(f"{file} is damaged, or is no report of pytest-ablate. Remove it.") from None
    return {name: _in_order(own) for name, own in runs.items()}


def _in_order(runs: Mapping[str, Snapshot]) -> tuple[Snapshot, ...]:
    return tuple(runs[run] for run in sorted(runs, key=lambda run: (runs[run].created, run)))


def _snapshot(
    report: Mapping[str, Any], study: Mapping[str, Any], metric: str, strategy: str
) -> Snapshot | None:
    for comparison in report["comparisons"]:
        is_own = (comparison["study"], comparison["metric"]) == (study["name"], metric)
        for side in ("candidate", "baseline"):
            if is_own and comparison[side] == strategy and comparison[f"{side}_value"] is not None:
                capabilities = {
                    own["name"]: (
                        math.nan if own[f"{side}_value"] is None else own[f"{side}_value"],
                        str(own["cases"]),
                    )
                    for own in comparison["capabilities"]
                }
                label = (report["run"]["commit"] or "")[:10]
                return Snapshot(report["run"]["created"], label, comparison[f"{side}_value"], capabilities)
    return None
