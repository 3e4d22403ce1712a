"""Users' text, made safe to show."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Control characters drive terminals, direction overrides reorder text, and surrogates cannot be saved.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str, *, keep: str = "") -> str:
    """Spell out each character that would act instead of showing, but for those in `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    """`visible`, for a message that has lines of its own."""
    return visible(text, keep="\n\t")


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first(lines: Sequence[str], limit: int) -> tuple[str, ...]:
    """The first lines, and how many more there are."""
    if len(lines) <= limit + 1:
        return tuple(lines)
    return (*lines[:limit], f"… and {len(lines) - limit:,} more in the JSON report")
