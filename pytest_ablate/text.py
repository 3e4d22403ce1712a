"""Text on its way to a person: names, counts and amounts, written alike everywhere, and safe to show."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

# Control characters drive terminals, direction overrides reorder text, and surrogates cannot be saved.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# What a CI log reads as a command: "::error::" at the start of a line, and "##[error]" anywhere.
_LOG_COMMAND = re.compile(r"^([^\S\n]*):(?=:)|#(?=#(?:vso)?\[)", re.M)

YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}
"""The words that mean yes or no wherever they are read. Some readers know more."""
YES_OR_NO_LABELS = {
    **YES_OR_NO,
    **dict.fromkeys(["1", "1.0", "positive"], True),
    **dict.fromkeys(["0", "0.0", "negative"], False),
}
"""The spellings of two classes. They are read so only where every gold label is one of them."""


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


def storable(text: str) -> str:
    """Spell out any lone surrogate, which JSON and file names can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def told_apart(names: Sequence[str], length: int) -> list[str]:
    """Distinct names in at most this length. What goes first is the start that they have in common."""
    if max(map(len, names), default=0) <= length:
        return list(names)
    if len(names) > 1 and (common := _common_start(names)):
        return [f"…{rest}" for rest in told_apart([name[common:] for name in names], length - 1)]
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        alike[clip(name, length)].append(name)
    shortened: dict[str, str] = {}
    for clipped, group in alike.items():
        start = clipped[: length // 2]
        can_part = len(set(group)) > 1 and start
        rests = told_apart([name[len(start) :] for name in group], length - len(start)) if can_part else []
        shortened |= {name: start + rest for name, rest in zip(group, rests, strict=False)} or {
            group[0]: clipped
        }
    return [shortened.get(name, clip(name, length)) for name in names]


def _common_start(names: Sequence[str]) -> int:
    """Its length, without the word in which they part, unless that word is long."""
    shared = os.path.commonprefix(list(names))  # noqa: RUF071, these are no paths
    return len(re.sub(r"[^\W_]{0,8}\Z", "", shared))


def number(value: float) -> str:
    """Three significant digits, and no exponent between a millionth and a billion."""
    size = abs(value)
    if math.isinf(size):
        return "∞" if value > 0 else "-∞"
    if not 1e-6 <= size < 1e9:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(size)))}f}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], total: int | None = None) -> str:
    """Up to five names; or else the first three, and how many more there are."""
    names = list(names)
    shown = names if len(names) <= 5 else names[:3]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(clip(name, 120) for name in shown) + (f" and {more:,} more" if more > 0 else "")


def short(value: float) -> str:
    """`number`, without zeros at its end."""
    return re.sub(r"\.0*$|(\.\d*?[1-9])0+$", r"\1", number(value))


def dollars(amount: float | None) -> str:
    if amount is None:
        return ""
    size = abs(amount)
    return ("-" if amount < 0 else "") + "$" + (short(size) if 0 < size < 0.1 else f"{size:,.2f}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that suggests the closest of the known names; or nothing."""
    import difflib

    return "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, list(known), 1))
