"""One source as rows of trials: finds the column for each role, and unfolds a column for each strategy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.errors import InputError
from pytest_ablate.store.importers.samples import ImportedRows, ImportOptions
from pytest_ablate.store.record import METRIC
from pytest_ablate.tables.columns import Columns
from pytest_ablate.tables.records import fold, match_field
from pytest_ablate.tables.rows import UNNAMED

FIELD = "field_"
"""The prefix of columns that describe a case, if they prove to be the same in all of its rows."""


@dataclass(frozen=True)
class TrialRows:
    """One source's results, as a row for each trial."""

    source: ImportedRows
    rows: pa.Table
    """Always `case`, `strategy`, `seed` and `score`. A role that the source lacks has no column."""
    where: Callable[[int], str]
    notes: tuple[str, ...]


def has_one_strategy(source: ImportedRows, options: ImportOptions) -> bool:
    """Whether the file as a whole is one strategy's results."""
    named = options.strategy or source.columns.find("strategy")
    has_score = source.score or options.score or source.columns.find("score")
    return not named and bool(has_score or _has_only_predictions(source, options))


def _has_only_predictions(source: ImportedRows, options: ImportOptions) -> bool:
    """Whether the table has no scores, and needs none, as its metric is one of predictions."""
    columns = source.columns
    has_score = source.score or options.score or columns.find("score")
    return options.needs_no_score and not has_score and bool(columns.find("gold") and columns.find("pred"))


def read_part(source: ImportedRows, name: str | None, options: ImportOptions) -> TrialRows:
    """`name` is the strategy of a source that has but one, and a prefix for those of any other."""
    columns = source.columns
    roles = {
        role: found
        for role in ("strategy", "seed", "group", "capability", "weight")
        if (found := _role(columns, role, getattr(options, role))) is not None
    }
    is_wide = "strategy" not in roles and not has_one_strategy(source, options)
    ids = _case_columns(columns, options.case, is_wide)
    is_scored = not _has_only_predictions(source, options)
    if not is_wide and is_scored:
        roles["score"] = source.score or columns.require(options.score or "score", "--score")
    evidence = {
        role: found
        for role in (("gold",) if is_wide else ("gold", "pred", "output", "error"))
        if (found := columns.find(role)) is not None
    }
    taken = {*ids, *roles.values(), *evidence.values(), source.content}
    others = [column for column in columns.names if column not in taken and not _is_index(column)]

    rows = {"case": _case_ids(columns, ids)}
    rows |= {role: _required(columns, roles[role], role) for role in roles.keys() - {"score", "weight"}}
    rows |= {role: columns.labels(found) for role, found in evidence.items() if role != "output"}
    if "output" in evidence:
        rows["output"] = columns.texts(evidence["output"]).cast(pa.large_string())
    if "weight" in roles:
        rows["weight"] = _weights(columns, roles["weight"])
    if source.content and not options.case:
        rows["content"] = columns.texts(source.content)
    rows.setdefault("seed", pa.repeat("0", columns.table.num_rows))

    scores = _strategy_columns(columns, others, options) if is_wide else {"": roles.get("score", "")}
    described = [*ids, *(roles.get(role) for role in ("group", "capability")), evidence.get("gold"), *others]
    for column in filter(None, described):
        if column not in (*scores.values(), *(source.metrics or ())):
            rows[FIELD + fold(column)] = columns.labels(column)
    notes = list(source.notes)
    for column in others if is_wide else ():
        if column not in scores.values() and (columns.is_empty(column) or columns.has_units(column)):
            notes.append(f"The column {column!r} holds no plain numbers, so it is not read as a strategy.")
    measures = [column for column in others if source.metrics is None or column in source.metrics]
    for column in () if is_wide else measures:
        if not columns.is_numeric(column) and not columns.has_units(column):
            continue
        try:
            rows[METRIC + fold(column)] = columns.numbers(column)
        except InputError as error:
            notes.append(f"The column {column!r} is not read as a metric. {error}")
    if "score" in roles and fold(roles["score"]) != "score":
        rows[METRIC + fold(roles["score"])] = columns.numbers(roles["score"])

    count = columns.table.num_rows
    tables = [
        pa.table(
            {
                "strategy": pa.repeat(strategy, count),
                **rows,
                "score": columns.numbers(column) if is_scored else _hits(rows),
            }
        )
        for strategy, column in scores.items()
    ]

    table = pa.concat_tables(tables)
    if name is not None:
        named = pc.binary_join_element_wise(
            name, table["strategy"], ("/" if is_wide or "strategy" in roles else "")
        )
        table = table.set_column(0, "strategy", named)

    def where(index: int) -> str:
        column = f", column {list(scores.values())[index // count]!r}" if is_wide else ""
        return columns.where(index % count) + column

    return TrialRows(source, table, where, tuple(notes))


def _hits(rows: dict[str, pa.Array]) -> pa.Array:
    return pc.equal(rows["gold"], rows["pred"]).fill_null(False).cast(pa.float64())


def _role(columns: Columns, role: str, named: str | None) -> str | None:
    return columns.require(named, f"--{role}") if named else columns.find(role)


def _is_index(column: str) -> bool:
    """The row numbers that pandas saves with a table."""
    return column.startswith((UNNAMED, "Unnamed: ", "__index_level_"))


def _case_columns(columns: Columns, named: str | None, is_wide: bool) -> list[str]:
    if named:
        return [
            columns.require(name, "--case") for name in ([named] if columns.find(named) else named.split(","))
        ]
    for usual in ("case", "case_id", "id"):
        if found := columns.find(usual):
            return [found]
    if is_wide and _is_index(columns.names[0]):
        return columns.names[:1]
    return [columns.require("case", "--case")]


def _case_ids(columns: Columns, names: list[str]) -> pa.Array:
    parts = [_required(columns, name, "case") for name in names]
    return pc.binary_join_element_wise(*parts, "/") if len(parts) > 1 else parts[0]


def _required(columns: Columns, name: str, role: str) -> pa.Array:
    labels = columns.labels(name)
    if labels.null_count:
        index = pc.index(labels.is_null(), True).as_py()
        raise InputError(
            f"{columns.where(index)}: the {role} (column {name!r}) is empty. "
            "Fill it in, or remove the row if it holds units, totals or a note."
        )
    return labels


def _weights(columns: Columns, name: str) -> pa.Array:
    weights = columns.numbers(name)
    bad = np.flatnonzero(~(weights.to_numpy(zero_copy_only=False) > 0))
    if len(bad):
        raise InputError(
            f"{columns.where(int(bad[0]))}: the weight (column {name!r}) is empty, zero or negative. "
            "Give each case a positive weight."
        )
    return weights


def _strategy_columns(columns: Columns, others: list[str], options: ImportOptions) -> dict[str, str]:
    """In a table with a column for each strategy: the column of each, under the user's spelling."""
    named = {found: name for name in options.wanted if (found := match_field(name, others)) is not None}
    if len(named) == len(options.wanted) > 1:
        found_columns = [column for column in others if column in named]
    else:
        found_columns = [column for column in others if column in named or columns.is_numeric(column)]
    if len(found_columns) < 2 and not named:
        raise InputError(
            f"{columns.name} has no column 'strategy' or 'score', and no column of scores for each strategy. "
            f"Its columns are: {columns.listed}. Name the right ones with --strategy and --score."
        )
    return {named.get(column, column): column for column in found_columns}
