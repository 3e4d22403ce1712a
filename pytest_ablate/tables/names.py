"""Column names that differ only in how they were typed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """One spelling for " Latency (ms)", "latency-ms" and "LATENCY_MS": `latency_ms`."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_()\[\]\u200b\ufeff-]+", "_", plain).strip("_")


def match_field(name: str, available: Iterable[str]) -> str | None:
    """The field that `name` means: itself, or else the only one that is spelt alike."""
    fields = list(available)
    if name in fields:
        return name
    if not isinstance(name, str):
        return None
    wanted = fold(name).replace("_", "")
    alike = [field for field in fields if isinstance(field, str) and fold(field).replace("_", "") == wanted]
    return alike[0] if len(alike) == 1 else None
