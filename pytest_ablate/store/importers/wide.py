"""A table with a column for each strategy: which columns those are, and what they hold."""

from __future__ import annotations

import pyarrow.compute as pc

from pytest_ablate.errors import InputError
from pytest_ablate.store.importers.samples import ImportOptions
from pytest_ablate.tables.columns import Columns
from pytest_ablate.tables.records import match_field


def strategy_columns(
    columns: Columns, others: list[str], gold: str | None, options: ImportOptions
) -> dict[str, str]:
    """The column of each strategy, under the user's spelling. `others` are the columns without a role."""
    named = {found: name for name in options.wanted if (found := match_field(name, others)) is not None}
    if len(named) == len(options.wanted) > 1:
        chosen = [column for column in others if column in named]
    else:
        numeric = [column for column in others if columns.is_numeric(column)]
        has_scores = {*named} <= {*numeric} if named else len(numeric) > 1
        alike = numeric
        if gold and not has_scores:
            alike = [column for column in others if _has_classes(columns, column, gold)]
        chosen = [column for column in others if column in named or column in alike]
    if len(chosen) < 2 and not named:
        raise InputError(
            f"{columns.name} has no column 'strategy' or 'score', and no column of scores for each strategy. "
            f"Its columns are: {columns.listed}. Name the right ones with --strategy and --score."
        )
    return {named.get(column, column): column for column in chosen}


def holds_predictions(columns: Columns, strategies: list[str], gold: str, options: ImportOptions) -> bool:
    """Whether the columns beside a gold column are predictions, and not scores.

    Where they could be either, the table is refused: read as scores, predictions of 1 would all be right.
    """
    if options.gold or not all(map(columns.is_numeric, strategies)):
        return True
    if options.metric.kind in ("labelled", "predicted", "function"):
        return True
    if not columns.is_numeric(gold):
        return False
    if not _is_from_0_to_1(columns, gold) and all(_is_from_0_to_1(columns, name) for name in strategies):
        return False
    raise InputError(
        f"{columns.name}: beside the column {gold!r}, the numbers of {strategies[0]!r} could be predictions "
        f"or scores. If they are predictions, pass --gold {gold}. If they are scores, rename that column."
    )


def _has_classes(columns: Columns, name: str, gold: str) -> bool:
    """Whether any of the column's values is a gold value. A poor model's column must not be passed over."""
    return bool(pc.is_in(columns.labels(name).drop_null(), columns.labels(gold).unique()).true_count)


def _is_from_0_to_1(columns: Columns, name: str) -> bool:
    try:
        ends = pc.min_max(columns.numbers(name)).as_py()
    except InputError:  # some cells are words
        return False
    return bool(ends["min"] is None or 0 <= ends["min"] <= ends["max"] <= 1)
