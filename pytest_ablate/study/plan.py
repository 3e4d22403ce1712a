"""The plan of a study: what will run and how it is judged, as plain data that a run stores."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Literal

from pytest_ablate.study.gates import Gate

INCUMBENT = "incumbent"
"""As a study's baseline: the scores last promoted into the ledger. No live strategy may take this name."""

LOOKS = 10
"""How many times an early-stopping study is looked at."""


@dataclass(frozen=True)
class Ablation:
    """How the arms of `leave_one_out` or `grid` relate to each other."""

    kind: Literal["leave-one-out", "grid"]
    arms: dict[str, dict[str, str]]
    """For each strategy, the level of each component ("on" or "off") or of each axis, in declared order."""


@dataclass(frozen=True)
class TaskPlan:
    name: str
    """`file.py::function[parameters]`, with the file relative to the study's folder."""
    pairwise: bool = False
    """Only the candidate of each pair has trials. Its score is a preference, where 0.5 is a tie."""
    fingerprint: str = ""


@dataclass(frozen=True)
class StudyPlan:
    name: str
    strategies: tuple[str, ...]
    """Every strategy that runs, in declared order. The incumbent does not run."""
    pairs: tuple[tuple[str, str], ...]
    """The (baseline, other) pairs to compare: candidates first, then controls and excluded strategies."""
    tasks: tuple[TaskPlan, ...]
    controls: tuple[str, ...] = ()
    excluded: dict[str, str] = field(default_factory=dict)
    """Strategy to reason. It runs and is shown, but no pair that holds it is gated."""
    per_seed: tuple[str, ...] = ()
    """Strategies built once for each seed."""
    seeds: tuple[int, ...] = (0,)
    max_seeds: int = 1
    metric: str = "mean"
    method: Literal["double-or-nothing", "percentile"] = "double-or-nothing"
    scale: tuple[float, float] | None = None
    lower_is_better: tuple[str, ...] = ()
    """Metric names ("score" among them), beyond those that are known to be, such as cost and latency."""
    gates: tuple[Gate, ...] = ()
    custom_gates: tuple[str, ...] = ()
    """The names of `@study.gate` functions, which only pytest can run."""
    slices: tuple[str, ...] = ()
    ablation: Ablation | None = None
    early_stop: bool = False

    def is_candidate(self, pair: tuple[str, str]) -> bool:
        """Whether gates apply to this pair."""
        return pair[1] not in self.controls and not any(name in self.excluded for name in pair)

    def first_seeds(self, count: int) -> tuple[int, ...]:
        """The planned seeds, followed by the lowest unused ones: the order in which top-ups add them."""
        fresh = (seed for seed in itertools.count() if seed not in self.seeds)
        return tuple(itertools.islice(itertools.chain(self.seeds, fresh), count))


@dataclass(frozen=True)
class Round:
    """Trials beyond the planned seeds: these strategies × every case of these capabilities × these seeds."""

    strategies: tuple[str, ...]
    capabilities: tuple[str, ...]
    seeds: tuple[int, ...]
    purpose: Literal["top-up", "promotion"] = "top-up"
    """Promotion rounds give the ledger fresh scores. They take no part in this run's verdict."""
