"""The process as it was before any conftest.py or plugin changed it. A baseline starts from this."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

import pytest


class Outset(NamedTuple):
    """The environment variables and the import path."""

    variables: dict[str, str]
    path: list[str]

    @classmethod
    def now(cls) -> Outset:
        return cls(dict(os.environ), [os.path.abspath(entry) for entry in sys.path])  # noqa: PTH100


OUTSET: pytest.StashKey[Outset] = pytest.StashKey()
