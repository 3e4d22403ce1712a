"""A run: all that passes from running to judging."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from pytest_ablate.study.plan import Round, StudyPlan

FORMAT = 1
METRIC = "metric_"
"""Each logged metric is one more float column of the trials, under this prefix. Null means not logged."""
WRITTEN = "written"
"""In place of a source file's hash: the run writes that file, so it is an output and may change."""

CASES = pa.schema(
    [
        ("study", pa.string()),
        ("task", pa.string()),
        ("case", pa.string()),
        ("group", pa.string()),
        ("capability", pa.string()),
        ("weight", pa.float64()),
        ("look", pa.int8()),  # the early-stopping look, from 1, that first includes the case's group
        ("hash", pa.string()),  # of the case's content
        ("fields", pa.large_string()),  # the case as a JSON object, for slices and reports
    ]
)

TRIALS = pa.schema(
    [
        ("case_row", pa.int32()),  # the case's row in the run's cases
        ("strategy", pa.string()),
        ("seed", pa.int64()),
        ("status", pa.string()),  # ok, error, skipped, or an error that `on_error` zeroed or excluded
        ("score", pa.float64()),  # null unless ok or zeroed, and where the task measured without scoring
        ("gold", pa.string()),
        ("pred", pa.string()),
        ("output", pa.large_string()),
        ("output_hash", pa.string()),
        ("error", pa.string()),  # the exception, or the reason for a skip
        ("started", pa.float64()),  # Unix time
        ("seconds", pa.float64()),  # of the last attempt
        ("attempts", pa.int32()),
        ("spent", pa.float64()),  # dollars really paid: retries and judges included, cached calls not
        ("touched", pa.list_(pa.string())),
    ]
)


@dataclass(frozen=True)
class StudyState:
    """What happened to a study's plan in this run."""

    faults: tuple[str, ...] = ()
    """Why the study was not really run, beyond what its trials show. Any fault makes it incomplete."""
    stale: tuple[str, ...] = ()
    """Why the incumbent is no fair baseline. Incomplete as well, but a re-baseline mends it."""
    notes: tuple[str, ...] = ()
    rounds: tuple[Round, ...] = ()
    """Recorded before they run, so a missing trial of a round is as missing as a planned one."""
    stopped_at: int | None = None
    """The look at which the study stopped early. Cases of later looks take no part."""
    frozen: str | None = None
    """The hash of the frozen plan that this run was checked against."""


@dataclass(frozen=True)
class Manifest:
    studies: tuple[StudyPlan, ...]
    states: dict[str, StudyState] = field(default_factory=dict)
    id: str = ""
    created: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    commit: str | None = None
    dirty: bool = False
    sources: dict[str, str] = field(default_factory=dict)
    """The hash of each of the project's source files, by path."""
    shard: tuple[int, int] | None = None
    narrowed: bool = False
    finished: bool = False
    """Whether every trial that the run set out to run ended without an error."""
    format: int = FORMAT

    def state(self, study: str) -> StudyState:
        return self.states.get(study, StudyState())

    def with_state(self, study: str, state: StudyState) -> Manifest:
        return replace(self, states={**self.states, study: state})


@dataclass(frozen=True)
class Run:
    manifest: Manifest
    cases: pa.Table
    """Every planned case of every study (`CASES`), whether or not it ran."""
    trials: pa.Table
    """At most one row for each case, strategy and seed (`TRIALS`, and the metrics), in any order.

    A run with a folder leaves `output` on disk: `store.outputs.read_outputs` fetches the ones needed.
    """
    folder: Path | None = None
