"""Arrow columns as numpy arrays. Arrow's own conversions import pandas, which takes longer than judging."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pytest_ablate.stats.resample import Bools, Floats, Ints


def floats(column: pa.ChunkedArray) -> Floats:
    """Null becomes NaN."""
    return _filled(column.cast(pa.float64()).chunks, np.float64, np.nan)


def integers(column: pa.ChunkedArray | pa.Array) -> Ints:
    """Null becomes -1."""
    wide = column.cast(pa.int64())
    return _filled(getattr(wide, "chunks", [wide]), np.int64, -1)


def valid(column: pa.ChunkedArray) -> Bools:
    return integers(column.is_valid()).astype(np.bool_)


def coded(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """A number for each distinct value (-1 for null), and the values in that order."""
    if column.null_count == len(column):
        return np.full(len(column), -1), pa.nulls(0, column.type)
    chunks = column.dictionary_encode().chunks
    return np.concatenate([integers(chunk.indices) for chunk in chunks]), chunks[-1].dictionary


def ranked(column: pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """The same with the values sorted, so that the order of the rows leaves no trace."""
    codes, values = coded(column)
    labels = values.to_pylist()
    return recode(codes, labels, sorted(labels)), sorted(labels)


def recode(codes: Ints, labels: list[Any], wanted: list[Any]) -> Ints:
    """Each code's place in `wanted`, or -1."""
    place = {label: index for index, label in enumerate(wanted)}
    return np.array([*(place.get(label, -1) for label in labels), -1])[codes]


def _filled(chunks: list[pa.Array], dtype: type, null: float) -> NDArray[Any]:
    parts: list[NDArray[Any]] = [np.empty(0, dtype)]
    for chunk in filter(len, chunks):
        mask, data = chunk.buffers()
        rows = slice(chunk.offset, chunk.offset + len(chunk))
        values: NDArray[Any] = np.frombuffer(data, dtype, rows.stop)[rows]
        if chunk.null_count:
            values = np.where(
                np.unpackbits(np.frombuffer(mask, np.uint8), bitorder="little")[rows], values, null
            )
        parts.append(values)
    return np.concatenate(parts)
