"""The usual scorers. Each takes the answer, then what was expected, and an answer of None scores 0."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_ablate.words import NUMBER, plain, words

_VALUE = re.compile(rf"({NUMBER})(?:/(0*[1-9]\d*)(?![.,]?\d))?")
_ARTICLES = ("a", "an", "the")


def _normalised(value: object) -> list[str]:
    """Without articles, but for a last word: "A" and "vitamin A" are answers."""
    tokens = words(str(value))
    kept = [token for token in tokens[:-1] if token not in _ARTICLES] + tokens[-1:]
    return kept or str(value).split()


def _accepted(expected: object) -> list[object]:
    accepted = list(expected) if isinstance(expected, list | tuple | set | frozenset) else [expected]
    if not accepted or None in accepted:
        raise ValueError(f"the expected answer is missing: {expected!r}. Where none is right, expect ''")
    return accepted


def exact_match(answer: object, expected: object) -> bool:
    """Whether the answer is `expected`, or one of a list, but for letter case, punctuation and articles.

    >>> exact_match("The Eiffel Tower.", ["eiffel tower", "la tour Eiffel"]), exact_match("-5", "5")
    (True, False)
    """
    accepted = list(map(_normalised, _accepted(expected)))
    return answer is not None and _normalised(answer) in accepted


def token_f1(answer: object, expected: object) -> float:
    """The F1 of the answer's words against `expected`, or against the closest of a list.

    >>> token_f1("in northern France", "France")
    0.5
    """
    accepted = [Counter(_normalised(each)) for each in _accepted(expected)]
    if answer is None:
        return 0.0
    given = Counter(_normalised(answer))
    return max(
        2 * (given & wanted).total() / (given.total() + wanted.total()) if given or wanted else 1.0
        for wanted in accepted
    )


def numeric_match(answer: object, expected: object, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    """Whether the last number in the answer is within either tolerance of the last one in `expected`.

    >>> numeric_match("3 boxes at $400 make $1,200.", 1200), numeric_match("about 1/3", 0.33, abs_tol=0.01)
    (True, True)
    """
    wanted, given = _last_number(expected), _last_number(answer)
    if wanted is None:
        raise ValueError(f"the expected answer holds no finite number: {expected!r:.80}")
    return given is not None and abs(given - wanted) <= max(rel_tol * abs(wanted), abs_tol) * (1 + 1e-9)


def _last_number(value: object) -> float | None:
    found = _VALUE.findall(plain(str(value)))
    if not found:
        return None
    numerator, denominator = found[-1]
    number = float(re.sub("[,$€£]", "", numerator)) / float(denominator or 1)
    return number if math.isfinite(number) else None


def tool_call_match(
    calls: Any, expected: Any, *, ordered: bool = True, extra_arguments: bool = False
) -> bool:
    """Whether exactly the expected calls were made, each with the expected arguments.

    Either side is one call or a list of them. A call is a mapping or an object with `name` (or `tool`) and
    `arguments` (or `args`, `input`), or OpenAI's form of one. An expected call without arguments accepts any.

    >>> tool_call_match({"name": "add", "arguments": '{"a": 1.0}'}, {"tool": "add", "args": {"a": 1}})
    True
    """
    made, wanted = _calls(calls), _calls(expected)
    if any(name is None or not isinstance(arguments, Mapping | None) for name, arguments in wanted):
        raise ValueError(f"an expected call needs a name, and a mapping for its arguments: {expected!r:.80}")
    if len(made) != len(wanted):
        return False

    def fits(call: tuple[Any, Any], pattern: tuple[Any, Any]) -> bool:
        given = {} if call[1] is None else call[1]
        if extra_arguments and isinstance(given, Mapping) and pattern[1] is not None:
            given = {key: value for key, value in given.items() if key in pattern[1]}
        return call[0] == pattern[0] and (pattern[1] is None or _same(given, pattern[1]))

    if ordered or len(made) < 2:
        return all(map(fits, made, wanted))

    from scipy.optimize import linear_sum_assignment

    # A loose pattern must not use up the only call that a strict one fits.
    table = [[float(fits(call, pattern)) for pattern in wanted] for call in made]
    return all(table[row][column] for row, column in zip(*linear_sum_assignment(table, True), strict=True))


def _calls(value: Any) -> list[tuple[Any, Any]]:
    listed = () if value is None else value if isinstance(value, list | tuple) else (value,)
    found = []
    for item in listed:
        call = _first(item, ("function",)) or item
        arguments = _first(call, ("arguments", "args", "input"))
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments or "{}")
            except ValueError:
                arguments = [arguments]  # broken JSON is a wrong call, and equals no mapping
        found.append((call if isinstance(call, str) else _first(call, ("name", "tool")), arguments))
    return found


def _first(item: Any, names: Iterable[str]) -> Any:
    values = (item.get(name) if isinstance(item, Mapping) else getattr(item, name, None) for name in names)
    return next((value for value in values if value is not None), None)


def _same(one: Any, other: Any) -> bool:
    """JSON's equality: 1 is 1.0, but is not true."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
