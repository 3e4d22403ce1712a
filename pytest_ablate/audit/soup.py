"""The words that a scorer may be looking for, read from its code, for a task that declares no terms."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from pytest_ablate.study.code import named_functions, nested
from pytest_ablate.study.tasks import Task

MOST_TERMS, _MOST_FUNCTIONS, _LONGEST_TERM = 300, 50, 40


def scorer_words(task: Task) -> list[str]:
    """The short texts in the task, in the project's functions that it calls, and in the globals they name."""
    functions = [inspect.unwrap(task.function)]
    found: dict[str, None] = {}
    for function in islice(functions, _MOST_FUNCTIONS):
        code, namespace = function.__code__, function.__globals__
        named = [namespace.get(name) for each in nested(code) for name in each.co_names]
        values = [*(each.co_consts for each in nested(code)), *named, function.__defaults__]
        found |= dict.fromkeys(islice(_texts(values, depth=6), MOST_TERMS))
        for helper in named_functions(code, namespace, ()):
            is_library = (
                "site-packages" in helper.__code__.co_filename or "pytest_ablate" in helper.__module__
            )
            if helper not in functions and not is_library:
                functions.append(helper)
    return list(found)[:MOST_TERMS]


def _texts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield from [value] * (2 < len(value) <= _LONGEST_TERM)
    elif depth and isinstance(value, Mapping | list | tuple | set | frozenset):
        items = value.values() if isinstance(value, Mapping) else value
        for item in sorted(items, key=str) if isinstance(value, set | frozenset) else items:
            yield from _texts(item, depth - 1)
