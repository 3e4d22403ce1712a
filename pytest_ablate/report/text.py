"""Users' text, made safe to show."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_ablate.verdict.figures import count as count

# Control characters drive terminals, direction overrides reorder text, and surrogates cannot be saved.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# What a CI log reads as a command: "::error::" at the start of a line, and "##[error]" anywhere.
_LOG_COMMAND = re.compile(r"^([^\S\n]*):(?=:)|#(?=#(?:vso)?\[)", re.M)


def visible(text: str, *, keep: str = "") -> str:
    """Spell out each character that would act instead of showing, but for those in `keep`."""
    if text.isprintable():  # most text is, and this test is much the quicker
        return text
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    """`visible`, for lines on their way to a terminal or a CI log."""
    return _LOG_COMMAND.sub(
        lambda found: f"{found[1] or ''}\\x{ord(found[0][-1]):x}", visible(text, keep="\n\t")
    )


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def first(lines: Sequence[str], limit: int) -> tuple[str, ...]:
    """The first lines, and how many more there are."""
    if len(lines) <= limit + 1:
        return tuple(lines)
    return (*lines[:limit], f"… and {len(lines) - limit:,} more in the JSON report")
