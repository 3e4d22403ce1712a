"""Scores or predictions that are held as an array for each strategy, as a table of trials."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.study.metrics import SUM_TOLERANCE
from pytest_ablate.tables.columns import column_of
from pytest_ablate.tables.records import ID_NAMES, fold
from pytest_ablate.text import count

_EXACT_SUM = 0.005
"""Rows that add up to 1 this closely do not do so by chance."""
_ROLES = ("case", "strategy", "seed", "score", "gold", "pred", "output", "error")


def are_arrays(source: object, case: object) -> bool:
    """A dict is a table's columns if one of them names the cases."""
    if not isinstance(source, Mapping) or isinstance(case, str):
        return False
    return not any(fold(str(name)) in ID_NAMES for name in source)


def table_of(arrays: Mapping[Any, Any], gold: Any, fields: Mapping[str, Any]) -> pa.Table:
    """`fields` describe the cases, such as their `group`. A second axis holds seeds, or probabilities."""
    if not arrays:
        raise InputError("There is nothing to compare. Give an array for each strategy.")
    if taken := [name for name in fields if fold(name) in _ROLES[1:]]:
        raise InputError(f"With arrays, {taken[0]!r} cannot describe the cases.")
    described = {**fields, **({} if gold is None else {"gold": gold})}
    size = _common_size({**{f"the strategy {n!r}": a for n, a in arrays.items()}, **described})
    gold = None if gold is None else _gold(gold)
    cases = {name: column_of(gold if name == "gold" else _cells(own)) for name, own in described.items()}
    cases.setdefault("case", _ids(next(iter(arrays.values())), size))
    tables = []
    for name, given in arrays.items():
        for seed, values in enumerate(_by_seed(str(name), given, gold)):
            if gold is None:
                results = {"score": column_of(values).cast(pa.string())}
            else:
                results = {"pred": _predictions(values)}
            own = {"strategy": pa.repeat(str(name), size), "seed": pa.repeat(seed, size)}
            tables.append(pa.table({**cases, **own, **results}))
    return pa.concat_tables(tables)


def _common_size(arrays: Mapping[str, Any]) -> int:
    """Arrays are paired by position, so they must be as long, and in the same order where that shows."""
    for name, values in arrays.items():
        if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
            raise InputError(f"Give {name} an array with a value for each case, not {values!r:.60}.")
    (first, one), *others = arrays.items()
    for name, values in others:
        if len(values) != len(one):
            raise InputError(
                f"{len(one):,} values are given for {first}, and {len(values):,} for {name}. "
                "Each needs one for each case, in the same order."
            )
    indexed = [(name, values.index) for name, values in arrays.items() if hasattr(values, "iloc")]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"The index of {name} differs from that of {indexed[0][0]}. Put them in one order, "
                "or pass .to_numpy() if they already are."
            )
    return len(one)


def _ids(values: Any, size: int) -> pa.Array:
    is_named = hasattr(values, "iloc") and values.index.is_unique
    return pa.array(map(str, values.index if is_named else range(size)), pa.string())


def _cells(values: Any) -> list[Any]:
    listed = values.tolist() if hasattr(values, "tolist") else list(values)
    return [cell.tolist() if hasattr(cell, "tolist") else _unless_missing(cell) for cell in listed]


def _unless_missing(cell: Any) -> Any:
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def _by_seed(name: str, given: Any, gold: list[Any] | None) -> list[list[Any]]:
    """The cells of each seed."""
    values = np.array(_cells(given.to_numpy() if hasattr(given, "columns") else given), object)
    if values.ndim > 2:
        raise InputError(f"The strategy {name!r} has {values.ndim} axes. Give cases, or cases × seeds.")
    if values.ndim == 1 or (gold and isinstance(gold[0], list) and not isinstance(values[0, 0], str)):
        return [values.tolist()]
    if gold is not None and _are_probabilities(name, values, gold):
        classes = _classes(name, given, gold, values.shape[1])
        return [[dict(zip(classes, row, strict=True)) for row in values.tolist()]]
    seeds: list[list[Any]] = values.T.tolist()
    return seeds


def _are_probabilities(name: str, table: NDArray[Any], gold: list[Any]) -> bool:
    """Whether the second axis holds classes, and not seeds. A few bad rows must not make it seeds."""
    try:
        numbers = table.astype(np.float64)
    except (TypeError, ValueError):
        return False
    width, gaps = int(table.shape[1]), np.abs(numbers.sum(axis=1) - 1)
    is_sound = (gaps <= SUM_TOLERANCE) & (numbers >= 0).all(axis=1)
    if width == 1 or is_sound.all():
        return width > 1
    has_fractions = ((numbers > 0) & (numbers < 1)).any()
    has_a_column_for_each_class = width == len(set(map(str, gold))) > 2 and not (numbers > 1).any()
    if not (has_fractions and (has_a_column_for_each_class or np.mean(gaps <= _EXACT_SUM) > 0.5)):
        return False
    first = int(is_sound.argmin())
    raise InputError(
        f"The probabilities of {name!r} do not add up to 1 in {count(int((~is_sound).sum()), 'row')}: at "
        f"position {first} they come to {numbers[first].sum():g}. Mend those rows, or leave those cases out "
        "of every array."
    )


def _classes(name: str, given: Any, gold: list[Any], size: int) -> list[str]:
    """Those of a table of probabilities: its own headers, or else scikit-learn's order."""
    classes = sorted(set(gold)) if len(set(map(type, gold))) == 1 else []
    headers = list(getattr(given, "columns", ()))
    if headers and headers != list(range(size)):
        classes = headers if {*map(str, gold)} <= {*map(str, headers)} else []
    elif classes and len(classes) < size and all(own in range(size) for own in classes):
        classes = list(range(size))
    if len(classes) != size:
        raise InputError(
            f"The strategy {name!r} has the probabilities of {size} classes, and nothing says which is "
            "which. Give a data frame whose columns are named as the classes of gold are."
        )
    return [str(own).removesuffix(".0") for own in classes]


def _gold(given: Any) -> list[Any]:
    """A column of one value stands for that value."""
    cells = _cells(given.to_numpy() if hasattr(given, "columns") else given)
    if all(isinstance(cell, list) and len(cell) == 1 for cell in cells):
        cells = [cell[0] for cell in cells]
    if missing := [place for place, cell in enumerate(cells) if cell is None or cell != cell or cell == ""]:
        raise InputError(
            f"gold is missing for {count(len(missing), 'case')}, the first at position {missing[0]}. "
            "Leave those cases out of every array."
        )
    return cells


def _predictions(said: list[Any]) -> pa.Array:
    texts = [orjson.dumps(cell).decode() if isinstance(cell, list | dict) else cell for cell in said]
    return column_of([None if cell != cell else cell for cell in texts]).cast(pa.string())
