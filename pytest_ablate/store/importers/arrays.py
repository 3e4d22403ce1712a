"""Scores or predictions that are held as an array for each strategy, as a table of trials."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.tables.columns import column_of
from pytest_ablate.tables.records import ID_NAMES, fold

_SUM_TOLERANCE = 1e-4
_ROLES = ("case", "strategy", "seed", "score", "gold", "pred", "output", "error")


def are_arrays(source: object, case: object) -> bool:
    """A dict is a table's columns if one of them names the cases."""
    if not isinstance(source, Mapping) or isinstance(case, str):
        return False
    return not any(fold(str(name)) in ID_NAMES for name in source)


def table_of(
    arrays: Mapping[Any, Any], gold: Any, fields: Mapping[str, Any], *, has_metric: bool
) -> pa.Table:
    """`fields` describe the cases, such as their `group`. A second axis holds seeds, or probabilities."""
    if not arrays:
        raise InputError("There is nothing to compare. Give an array for each strategy.")
    if taken := [name for name in fields if fold(name) in _ROLES[1:]]:
        raise InputError(f"With arrays, {taken[0]!r} cannot describe the cases.")
    described = {**fields, **({} if gold is None else {"gold": gold})}
    size = _common_size({**{f"the strategy {n!r}": a for n, a in arrays.items()}, **described})
    cases = {name: column_of(_cells(values)) for name, values in described.items()}
    cases.setdefault("case", _ids(next(iter(arrays.values())), size))
    tables = []
    for name, given in arrays.items():
        for seed, values in enumerate(_by_seed(str(name), given, are_predictions=gold is not None)):
            if gold is None:
                results = {"score": column_of(_cells(values)).cast(pa.string())}
            else:
                results = _predictions(str(name), values, gold, has_metric=has_metric)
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


def _by_seed(name: str, given: Any, *, are_predictions: bool) -> list[Any]:
    try:
        values: NDArray[Any] = np.asarray(given, None if hasattr(given, "dtype") else object)
    except ValueError:
        return [given]
    if values.ndim > 2:
        raise InputError(f"The strategy {name!r} has {values.ndim} axes. Give cases, or cases × seeds.")
    if values.ndim == 1 or (are_predictions and _are_probabilities(values)):
        return [values]
    return list(values.T)


def _are_probabilities(table: NDArray[Any]) -> bool:
    try:
        numbers = table.astype(np.float64)
    except (TypeError, ValueError):
        return False
    return bool((numbers >= 0).all() and (np.abs(numbers.sum(axis=1) - 1) < _SUM_TOLERANCE).all())


def _predictions(name: str, values: Any, gold: Any, *, has_metric: bool) -> dict[str, pa.Array]:
    """The score is whether the prediction is right."""
    said, real = _cells(values), _cells(gold)
    is_no_class = (
        isinstance(cell, list | dict) or (isinstance(cell, float) and cell % 1 > 0) for cell in said
    )
    if not has_metric and any(is_no_class):
        raise InputError(
            f"The predictions of {name!r} are no classes, so they have no accuracy. "
            'Name a metric, such as metric="rmse", "auc" or "log_loss".'
        )
    texts = [orjson.dumps(cell).decode() if isinstance(cell, list | dict) else cell for cell in said]
    hits = [float(one == other or str(one) == str(other)) for one, other in zip(said, real, strict=True)]
    return {"score": pa.array(hits), "pred": column_of(texts).cast(pa.string())}
