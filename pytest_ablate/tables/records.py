"""Rows, and the way back to where each one stands in its file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pytest_ablate.errors import InputError


@dataclass(frozen=True)
class Records:
    rows: list[dict[str, Any]]
    where: Callable[[int], str]
    """The place of the row with this index, for a message: "tickets.csv, line 12"."""
    decimal_comma: bool = False
    """Whether the file was saved in a locale that writes 0,5. Semicolons between cells say so."""


def no_rows(name: str) -> InputError:
    return InputError(f"{name} has no rows: it is empty, or only a header. Add rows to it.")
