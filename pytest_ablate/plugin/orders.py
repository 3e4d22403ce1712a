"""What a pytest process tells its baseline's process, and what it hears back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from pytest_ablate.against.leaks import Outside
from pytest_ablate.settings import Settings
from pytest_ablate.study.content import digest
from pytest_ablate.study.planning import CollectedStudy


@dataclass(frozen=True)
class Setup:
    """How the baseline's pytest is to start."""

    arguments: list[str]
    path: list[str]
    """Entries for `sys.path`."""
    options: dict[str, Any]
    """Values of pytest's options, by the names that store them."""
    settings: Settings
    keeps_own_model: bool
    """Whether the `model` setting is the ref's, since no option gave one."""
    studies: tuple[str, ...]
    controller: int
    root: Path
    """The working tree."""
    common: list[Path]
    """The folders and files that both sides may use."""
    metered: bool


@dataclass(frozen=True)
class Outline:
    """What both sides must agree on of one task."""

    fingerprint: str
    cases: str

    @classmethod
    def of_tasks(cls, planned: CollectedStudy) -> dict[str, Outline]:
        return {
            plan.name: cls(plan.fingerprint, digest(orjson.dumps([task.cases.ids, task.cases.hashes])))
            for plan, task in zip(planned.plan.tasks, planned.tasks.values(), strict=True)
        }


@dataclass(frozen=True)
class Ready:
    """What the baseline collected."""

    tasks: dict[str, dict[str, Outline]]
    """By study and task."""
    options: Mapping[str, str]
    """As `SessionOptions.custom`."""


@dataclass(frozen=True)
class Order:
    """The baseline's share of one block."""

    study: str
    task: str
    strategy: str
    label: str
    first_row: int
    cases: Sequence[int]
    seeds: tuple[int, ...]
    width: int
    leave_open: bool
    stopped: dict[str, str]
    done: set[tuple[int, str, int]]
    used_attempts: dict[tuple[int, str, int], int]


@dataclass(frozen=True)
class Done:
    """Every trial of an order has ended, or with `leave_open` has started."""

    started: int
    errors: list[str]
    """Tracebacks, with what was printed."""
    outside: Outside
    servers: set[str]
