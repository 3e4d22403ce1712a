"""A run: all that passes from running to judging."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from pytest_ablate.study.gates import Gate
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.study.plan import Batch, StudyPlan

FORMAT = 2
"""A field with a default, or a column of the trials, can be added without raising it."""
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


@dataclass(frozen=True)
class GateResult:
    """What a `@study.gate` function made of one candidate."""

    gate: str
    baseline: str
    candidate: str
    failure: str | None = None
    """What it said, if it did not hold."""


@dataclass(frozen=True)
class Best:
    """A capability's best promoted score, as its lead over the incumbent's own score.

    A lead still means something after cases have been added or removed, where the score itself would not.
    """

    lead: float
    receipt: int
    error: float = 0.0
    """The standard error that noise between seeds gave that score."""
    among: int = 1
    """How many promoted scores it is the best of."""


BestScores = dict[str, dict[str, Best]]
"""By metric, then by capability."""


@dataclass(frozen=True)
class RefChanges:
    """What differs between a study's git ref and the working tree."""

    system: tuple[str, ...] = ()
    suite: tuple[str, ...] = ()
    """Both sides have today's version of these files."""
    others: tuple[str, ...] = ()
    """Those of them that the system turns out to read are the system's too."""
    dependencies: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    """Why the two sides cannot be compared."""
    weakened: tuple[str, ...] = ()
    """What the branch took out of the ref's suite, or changed in how it scores."""
    reason: str | None = None
    """Why that was accepted, if it was."""
    added: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By task, the ids of the cases that the branch added to its file."""


@dataclass(frozen=True)
class Label:
    """What a person scored the two outputs of one row of a sheet."""

    key: str
    a: float
    b: float
    where: str
    """The file and the row, for messages."""


@dataclass(frozen=True)
class LabelSheet:
    """A sheet that `ablate label` wrote, filled in."""

    name: str
    labels: tuple[Label, ...]
    has_words: bool = False
    """Whether some scores were written as words, such as "pass", which were read as 1 and 0."""


@dataclass(frozen=True)
class StudyState:
    """What happened to a study's plan in this run."""

    faults: tuple[str, ...] = ()
    """Why the study was not really run, beyond what its trials show. Any fault makes it incomplete."""
    stale: tuple[str, ...] = ()
    """Why the incumbent is no fair baseline. Incomplete as well, but a re-baseline mends it."""
    notes: tuple[str, ...] = ()
    rounds: tuple[Batch, ...] = ()
    """Recorded before they run, so a missing trial of a round is as missing as a planned one."""
    stopped_at: int | None = None
    """The look at which the study stopped early. Cases of later looks take no part."""
    frozen: str | None = None
    """The hash of the frozen plan that this run was checked against."""
    metrics: dict[str, MetricSpec] = field(default_factory=dict)
    """Each metric as it was resolved when the study was judged."""
    gate_results: tuple[GateResult, ...] = ()
    best: BestScores = field(default_factory=dict)
    """Rules 2 and 3 hold against these as well as against the incumbent."""
    unapplied: tuple[str, ...] = ()
    """Faults that resuming does not mend, such as a variable of `with_env` that never took effect."""
    suite: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each task, the hash of the project's code that it uses beyond its fingerprint, by file."""
    system: dict[str, str] = field(default_factory=dict)
    """The hashes of the strategies and of the files that they reach."""
    changed_files: dict[str, list[str]] = field(default_factory=dict)
    """For each task, the files of its suite that are not as the incumbent had them."""
    dropped_gates: tuple[Gate, ...] = ()
    """The gates of the last promotion that the study has since dropped or loosened."""
    promoted: bool = False
    changes: RefChanges | None = None
    sheets: tuple[LabelSheet, ...] = ()
    """The labels that correct its verdicts. A sheet of another study's is ignored."""


@dataclass(frozen=True)
class UnownedCalls:
    """The model calls that no trial owns, such as a fixture's."""

    sent: int = 0
    spent: float = 0.0
    unpriced: int = 0
    """How many of them have an unknown cost."""

    def __add__(self, other: UnownedCalls) -> UnownedCalls:
        return UnownedCalls(self.sent + other.sent, self.spent + other.spent, self.unpriced + other.unpriced)


@dataclass(frozen=True)
class Manifest:
    """What a run planned, where it ran, and how far each study got."""

    studies: tuple[StudyPlan, ...]
    states: dict[str, StudyState] = field(default_factory=dict)
    id: str = ""
    created: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    commit: str | None = None
    dirty: bool = False
    sources: dict[str, str] = field(default_factory=dict)
    """The hash of each input that trials depend on: a file by its path, or as `session.inputs` names it."""
    readers: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """For each study, the files that each task read as it ran. Those that the system read are under ""."""
    left_out: tuple[str, ...] = ()
    """A sentence for each gated study that the session should have judged, and did not."""
    unowned: UnownedCalls = UnownedCalls()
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
    """A manifest, the planned cases and the trials: all that a verdict depends on."""

    manifest: Manifest
    cases: pa.Table
    """Every planned case of every study (`CASES`), whether or not it ran."""
    trials: pa.Table
    """At most one row for each case, strategy and seed (see `TrialRecord`), in any order.

    A run with a folder leaves `output` on disk: `store.outputs.read_outputs` fetches the ones needed.
    """
    folder: Path | None = None
