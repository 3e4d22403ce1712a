"""The cases that a yes-or-no field marks, such as the golden ones of `must_pass("golden")`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import orjson

from pytest_ablate.errors import InputError
from pytest_ablate.tables.numbers import MISSING, WORDS
from pytest_ablate.tables.records import match_field
from pytest_ablate.text import did_you_mean

_MARKS = {
    **{word: digit == "1" for word, digit in WORDS.items()},
    **dict.fromkeys(["1", "1.0", "y", "t", "x"], True),
    **dict.fromkeys(["0", "0.0", "n", "f", *MISSING], False),
}


def marked(cases: Sequence[str | bytes | None], field: str, case_id: Callable[[int], str]) -> list[bool]:
    """For each case, as JSON, whether the field is true. A case that lacks it is not marked."""
    found, known = [], set[str]()
    for place, text in enumerate(cases):
        case = orjson.loads(text or "{}")
        fields = case if isinstance(case, dict) else {}
        known.update(fields)
        name = match_field(field, fields)
        value = fields[name] if name else None
        if (mark := _MARKS.get(str(value).strip().lower())) is None:
            raise InputError(
                f"must_pass reads the field {name!r} as yes or no, and the case {case_id(place)!r} has "
                f"{value!r:.60} there."
            )
        found.append(mark)
    if any(found):
        return found
    if match_field(field, known):
        raise InputError(f"must_pass({field!r}) has nothing to check: the field is true in no case.")
    raise InputError(
        f"must_pass({field!r}) has nothing to check: no case has that field.{did_you_mean(field, known)} "
        f"The fields are: {', '.join(sorted(known)) or 'none'}."
    )
