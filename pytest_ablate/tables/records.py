"""Rows, and the way back to where each one stands in its file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Records:
    rows: list[dict[str, Any]]
    where: Callable[[int], str]
    """The place of the row with this index, for a message: "tickets.csv, line 12"."""
    decimal_comma: bool = False
    """Whether the file was saved in a locale that writes 0,5. Semicolons between cells say so."""
