"""Gates as plain data. `verdict` applies them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Gate:
    kind: Literal["v2", "v2-literal", "no-regression", "no-worse-than", "at-most", "at-least"]
    metric: str | None = None
    """None means the study's own metric."""
    tolerance: float = 0.05
    max_drop: float = 0.15
    bound: float | None = None


def gate_v2(*, literal: bool = False) -> Gate:
    return Gate("v2-literal" if literal else "v2")


def parse_gates(name: str) -> tuple[Gate, ...]:
    """The gates that `--gate NAME` and `--ablate-gate NAME` stand for."""
    return {"v2": (Gate("v2"),), "none": ()}[name]
