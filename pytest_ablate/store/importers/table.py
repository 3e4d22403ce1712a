"""One source as rows of trials: finds the column for each role, and unfolds a column for each strategy."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.errors import InputError
from pytest_ablate.store.importers.predictions import score_predictions
from pytest_ablate.store.importers.samples import ImportedRows, ImportOptions
from pytest_ablate.store.importers.wide import holds_predictions, strategy_columns
from pytest_ablate.store.record import METRIC
from pytest_ablate.tables.columns import Columns
from pytest_ablate.tables.records import fold
from pytest_ablate.tables.rows import UNNAMED

FIELD = "field_"
"""The prefix of columns that describe a case, if they prove to be the same in all of its rows."""
_BETTER_LOWER = frozenset(
    {"wer", "cer", "ter", "err", "error", "loss", "mse", "rmse", "mae", "mape", "brier", "ece", "perplexity"}
    | {"distance", "latency", "cost", "toxicity", "hallucination", "failure", "violation"}
)


@dataclass(frozen=True)
class TrialRows:
    """One source's results, as a row for each trial."""

    source: ImportedRows
    rows: pa.Table
    """Always `case`, `strategy`, `seed` and `score`. A role that the source lacks has no column."""
    where: Callable[[int], str]
    notes: tuple[str, ...]
    is_predicted: bool
    """Whether the source has no scores, so that they say which predictions are right."""


def has_one_strategy(source: ImportedRows, options: ImportOptions) -> bool:
    """Whether the file as a whole is one strategy's results."""
    named = options.strategy or source.columns.find("strategy")
    return not named and (_has_score(source, options) or _has_predictions(source, options))


def _has_score(source: ImportedRows, options: ImportOptions) -> bool:
    return bool(source.score or options.score or source.columns.find("score"))


def _has_predictions(source: ImportedRows, options: ImportOptions) -> bool:
    return bool((options.gold or source.columns.find("gold")) and source.columns.find("pred"))


def read_part(source: ImportedRows, name: str | None, options: ImportOptions) -> TrialRows:
    """`name` is the strategy of a source that has but one, and a prefix for those of any other."""
    columns, count = source.columns, source.columns.table.num_rows
    _require_direction(source, options)
    roles = {
        role: found
        for role in ("strategy", "seed", "group", "capability", "weight", "gold")
        if (found := _role(columns, role, getattr(options, role))) is not None
    }
    is_wide = "strategy" not in roles and not has_one_strategy(source, options)
    ids = _case_columns(columns, options.case, is_wide)
    if not is_wide:
        roles |= {role: found for role in ("pred", "output", "error") if (found := columns.find(role))}
        if _has_score(source, options) or not _has_predictions(source, options):
            roles["score"] = source.score or columns.require(options.score or "score", "--score")
    taken = {*ids, *roles.values(), source.content}
    others = [column for column in columns.names if column not in taken and not _is_index(column)]

    rows = {"case": _case_ids(columns, ids), "seed": pa.repeat("0", count)}
    rows |= {role: _read_role(columns, role, found) for role, found in roles.items() if role != "score"}
    if source.content and not options.case:
        rows["content"] = columns.texts(source.content)

    if is_wide:
        results = strategy_columns(columns, others, roles.get("gold"), options)
        is_predicted = "gold" in roles and holds_predictions(
            columns, [*results.values()], roles["gold"], options
        )
        notes = _unread_strategies(columns, [column for column in others if column not in results.values()])
    else:
        is_predicted = "score" not in roles
        results = {"": roles["pred" if is_predicted else "score"]}
        metrics, notes = _metrics(source, others, roles.get("score"))
        rows |= metrics
    for column in filter(None, [*ids, *map(roles.get, ("group", "capability", "gold")), *others]):
        if column not in (*results.values(), *(source.metrics or ())):
            rows[FIELD + fold(column)] = columns.labels(column)

    def where(index: int) -> str:
        column = f", column {list(results.values())[index // count]!r}" if is_wide else ""
        return columns.where(index % count) + column

    role, read = ("pred", columns.labels) if is_predicted else ("score", columns.numbers)
    table = pa.concat_tables(
        pa.table({"strategy": pa.repeat(strategy, count), **rows, role: read(column)})
        for strategy, column in results.items()
    )
    if is_predicted:
        gold, pred, strategies = (table[own].combine_chunks() for own in ("gold", "pred", "strategy"))
        scores, pred = score_predictions(gold, pred, strategies, options.metric, where)
        table = table.drop_columns("pred").append_column("pred", pred).append_column("score", scores)
    if name is not None:
        separator = "/" if is_wide or "strategy" in roles else ""
        table = table.set_column(
            0, "strategy", pc.binary_join_element_wise(name, table["strategy"], separator)
        )
    return TrialRows(source, table, where, (*source.notes, *notes), is_predicted)


def _read_role(columns: Columns, role: str, name: str) -> pa.Array:
    if role == "weight":
        return _weights(columns, name)
    if role == "output":
        return columns.texts(name).cast(pa.large_string())
    return columns.labels(name) if role in ("gold", "pred", "error") else _required(columns, name, role)


def _unread_strategies(columns: Columns, unread: list[str]) -> list[str]:
    return [
        f"The column {column!r} holds no plain numbers, so it is not read as a strategy."
        for column in unread
        if columns.is_empty(column) or columns.has_units(column)
    ]


def _metrics(
    source: ImportedRows, others: list[str], score: str | None
) -> tuple[dict[str, pa.Array], list[str]]:
    """The columns that measure a trial, and a note on each that cannot be read."""
    columns, metrics, notes = source.columns, {}, []
    for column in others:
        is_measure = source.metrics is None or column in source.metrics
        if is_measure and (columns.is_numeric(column) or columns.has_units(column)):
            try:
                metrics[METRIC + fold(column)] = columns.numbers(column)
            except InputError as error:
                notes.append(f"The column {column!r} is not read as a metric. {error}")
    if score and fold(score) != "score":
        metrics[METRIC + fold(score)] = columns.numbers(score)
    return metrics, notes


def _require_direction(source: ImportedRows, options: ImportOptions) -> None:
    """A score is better higher. Where its name suggests otherwise, the user has to say."""
    name = source.scorer or options.score or ""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    is_doubtful = any(word in _BETTER_LOWER or word.removesuffix("s") in _BETTER_LOWER for word in words)
    if is_doubtful and options.asks_direction and not source.lower_is_better:
        raise InputError(
            f"The score {name!r} may be one that is better lower. "
            "Pass --lower-is-better or --higher-is-better; "
            "in Python, lower_is_better=True or higher_is_better=True."
        )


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
