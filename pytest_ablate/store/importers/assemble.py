"""Joins the rows of every source into one run, and refuses rows that contradict each other."""

from __future__ import annotations

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pytest_ablate.errors import InputError
from pytest_ablate.store.importers.samples import ImportOptions
from pytest_ablate.store.importers.table import FIELD, TrialRows
from pytest_ablate.store.record import METRIC, TRIALS
from pytest_ablate.store.run import CASES, Manifest, Run, StudyState
from pytest_ablate.study.plan import StudyPlan, TaskPlan
from pytest_ablate.tables.rows import TOTALS, summarises, total_row

STUDY = "results"
_STATUS = {"fail": "error", "zero": "zeroed", "exclude": "excluded"}


def assemble(parts: Sequence[TrialRows], options: ImportOptions) -> Run:
    rows = _Rows(parts)
    strategies = rows["strategy"].dictionary_encode()
    rows.check_spelling("strategy", strategies)
    seeds, seed_codes = _seeds(rows["seed"])
    rows.check_unique(strategies.indices.to_numpy(), seed_codes)
    rows.check_totals(strategies.indices.to_numpy())
    plan = StudyPlan(
        STUDY,
        strategies=tuple(strategies.dictionary.to_pylist()),
        pairs=(),
        tasks=tuple(map(TaskPlan, rows.tasks)),
        seeds=tuple(seeds.tolist()),
        max_seeds=len(seeds),
        lower_is_better=("score",) * any(part.source.lower_is_better for part in parts),
    )
    cases, trials = _cases(rows), _trials(rows, seeds[seed_codes], options)
    notes = [note for part in parts for note in part.notes]
    gaps = [part.source.gap for part in parts if part.source.gap]
    if options.on_error == "fail" and rows["score"].null_count:
        notes.append("To judge trials without a score, pass --on-error zero or --on-error exclude.")
    if options.common_cases:
        state = StudyState(notes=(*gaps, *notes))
    else:
        advice = "Finish the run, or pass --common-cases to compare the cases that every strategy has."
        state = StudyState(faults=tuple(f"{gap} {advice}" for gap in gaps), notes=tuple(notes))
    return Run(Manifest((plan,), {STUDY: state}, finished=not gaps), cases, trials)


class _Rows:
    """The rows of all parts, each tied to its case."""

    def __init__(self, parts: Sequence[TrialRows]) -> None:
        self.parts = parts
        self.ends = list(accumulate(part.rows.num_rows for part in parts))
        self.tasks = list(dict.fromkeys(part.source.task for part in parts))
        self.table = pa.concat_tables(map(self._with_task, parts), promote_options="default")
        self.count = self.table.num_rows
        ids = self["case"].dictionary_encode()
        self.ids = ids.dictionary
        self.case_rows = ids.indices.to_numpy()

    def _with_task(self, part: TrialRows) -> pa.Table:
        if len(self.tasks) == 1:
            return part.rows
        # Each task of a log numbers its cases from the start.
        ids = pc.binary_join_element_wise(part.source.task, part.rows["case"], "/")
        return part.rows.drop_columns("case").append_column("case", ids)

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names

    def __getitem__(self, name: str) -> pa.Array:
        return self.table[name].combine_chunks()

    def _part(self, index: int) -> tuple[TrialRows, int]:
        """The part that a row came from, and its index there."""
        number = bisect_right(self.ends, index)
        return self.parts[number], int(index) - (self.ends[number - 1] if number else 0)

    def where(self, index: int) -> str:
        part, row = self._part(index)
        return part.where(row)

    def first_rows(self, column: pa.Array | None = None) -> NDArray[np.intp]:
        """For each case, its first row, or its first with a value in `column`."""
        order = np.arange(self.count)
        first = np.full(len(self.ids), self.count)
        np.minimum.at(first, self.case_rows, order)
        if column is not None and column.null_count:
            order = order[column.is_valid().to_numpy(zero_copy_only=False)][::-1]
            first[self.case_rows[order]] = order
        return first

    def per_case(self, name: str) -> tuple[pa.Array, tuple[int, int] | None]:
        """Each case's value in a column, and two rows of one case that disagree on it, if there are any."""
        column = self[name]
        first = self.first_rows(column)
        values = column.take(first)
        differs = pc.not_equal(column, values.take(self.case_rows))
        if not differs.true_count:
            return values, None
        index = pc.index(differs, True).as_py()
        return values, (int(first[self.case_rows[index]]), index)

    def role(self, name: str) -> pa.Array | None:
        """Each case's group, capability or weight."""
        if name not in self:
            return None
        values, clash = self.per_case(name)
        if clash:
            one, other = (f"{self[name][index].as_py()!r:.60} ({self.where(index)})" for index in clash)
            raise InputError(
                f"The case {self._id(clash[0])} has two values for its {name}: {one} and {other}. "
                f"Give it one, or name another column with --{name}."
            )
        if values.null_count:
            index = self.first_rows()[pc.index(values.is_null(), True).as_py()]
            raise InputError(
                f"{self.where(index)}: the case {self._id(index)} has no {name}, though other files give "
                "their cases one. Add the column to this file."
            )
        return values

    def _id(self, index: int) -> str:
        return f"{self.ids[self.case_rows[index]].as_py()!r:.60}"

    def check_content(self) -> None:
        if "content" in self and (clash := self.per_case("content")[1]):
            raise InputError(
                f"The id {self._id(clash[0])} stands for different inputs in {self.where(clash[0])} and "
                f"{self.where(clash[1])}, so the data was shuffled or changed. Run both on the same data, "
                "or pass --case id if equal ids do mean the same case."
            )

    def check_unique(self, strategies: NDArray[np.int32], seeds: NDArray[np.intp]) -> None:
        keys = (self.case_rows.astype(np.int64) * (strategies.max() + 1) + strategies) * (
            seeds.max() + 1
        ) + seeds
        ordered = np.sort(keys)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            one, other = map(int, np.flatnonzero(keys == repeated[0])[:2])
            part = self._part(one)[0]
            if part.source.score and part is not self._part(other)[0]:
                raise InputError(
                    f"{self.where(other)}: a duplicate of {self.where(one)}. The logs are two runs of "
                    f"{self['strategy'][one].as_py()!r:.60}. Give only one, or name each with NAME=PATH."
                )
            raise InputError(
                f"{self.where(other)}: a duplicate of {self.where(one)}. Both give the case {self._id(one)} "
                f"for the strategy {self['strategy'][one].as_py()!r:.60}. Remove one, or tell them apart: "
                "repeats with --seed COL, cases with --case COL,COL, and files with NAME=PATH."
            )

    def check_totals(self, strategies: NDArray[np.int32]) -> None:
        """A case may be called "mean", unless its scores are the others' means or are unlike theirs."""
        if all(part.source.score for part in self.parts):
            return  # a tool's log has no such rows
        labels = pc.utf8_trim(pc.ascii_lower(self.ids), " :")
        is_named = pc.is_in(labels, pa.array(TOTALS)).to_numpy(zero_copy_only=False)
        if not is_named.any():
            return
        scores = self["score"].to_numpy(zero_copy_only=False)
        is_scored = ~np.isnan(scores)
        is_plain = is_scored & ~is_named[self.case_rows]
        values = np.unique(scores[is_plain])
        for case in np.flatnonzero(is_named):
            label, own = labels[case].as_py(), np.flatnonzero((self.case_rows == case) & is_scored)
            adds_up = len(values) > 1 and all(
                summarises(label, scores[row], scores[is_plain & (strategies == strategies[row])])
                for row in own
            )
            if len(own) and (adds_up or _is_unlike(scores[own], values)):
                raise total_row(self.where(own[0]))

    def check_spelling(self, role: str, coded: pa.DictionaryArray) -> None:
        """A slip of the shift key must not make a strategy or a capability of its own."""
        seen: dict[str, str] = {}
        for label in coded.dictionary.to_pylist():
            other = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
            if other != label:
                places = (self.where(pc.index(self[role], name).as_py()) for name in (other, label))
                raise InputError(
                    f"The {role} is spelt both {other!r:.60} ({next(places)}) and {label!r:.60} "
                    f"({next(places)}). Use one spelling."
                )


def _is_unlike(scores: NDArray[np.float64], others: NDArray[np.float64]) -> bool:
    """Whether these are fractions where all the `others` pass or fail, or lie far above the others."""
    if not len(others):
        return False
    if set(others) == {0, 1}:
        return not set(scores) <= {0, 1}
    highest = 1 if others.max() <= 1 else 2 * others.max()
    return bool(scores.max() > highest)


def _seeds(labels: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """The distinct seeds in order, and each row's place among them. Labels such as "run 2" are ranked."""
    coded = labels.dictionary_encode()
    try:
        numbers = pc.replace_substring_regex(coded.dictionary, r"\.0*$", "").cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        numbers = pc.rank(coded.dictionary).to_numpy().astype(np.int64) - 1
    seeds, places = np.unique(numbers, return_inverse=True)
    return seeds, places[coded.indices.to_numpy()]


def _cases(rows: _Rows) -> pa.Table:
    rows.check_content()
    if "capability" in rows:
        rows.check_spelling("capability", rows["capability"].dictionary_encode())
    count = len(rows.ids)
    part_of = np.searchsorted(rows.ends, rows.first_rows(), side="right")
    tasks = pa.array([part.source.task for part in rows.parts]).take(part_of)
    defaults = {"group": rows.ids, "capability": tasks, "weight": pa.repeat(1.0, count)}
    columns = {role: found if (found := rows.role(role)) is not None else defaults[role] for role in defaults}
    columns |= {"study": pa.repeat(STUDY, count), "task": tasks, "case": rows.ids, "fields": _fields(rows)}
    columns |= {"look": pa.repeat(pa.scalar(1, pa.int8()), count), "hash": pa.repeat("", count)}
    return pa.table(columns, schema=CASES)


def _fields(rows: _Rows) -> pa.Array:
    """For each case, a JSON object of the columns that are the same in all of its rows."""
    pieces: list[pa.Array | str] = []
    for name in rows.table.column_names:
        if name.startswith(FIELD):
            values, clash = rows.per_case(name)
            if not clash:
                key = orjson.dumps(name.removeprefix(FIELD)).decode()
                pieces += [f"{',' * bool(pieces)}{key}:", _quoted(values)]
    if not pieces:
        return pa.repeat("{}", len(rows.ids)).cast(pa.large_string())
    return pc.binary_join_element_wise("{", *pieces, "}", "").cast(pa.large_string())


def _quoted(texts: pa.Array) -> pa.Array:
    if pc.match_substring_regex(texts, r'["\\\x00-\x1f]').true_count:
        return pa.array(map(orjson.dumps, texts.to_pylist()), pa.binary()).cast(pa.string())
    return pc.binary_join_element_wise('"', texts, '"', "").fill_null("null")


def _trials(rows: _Rows, seeds: NDArray[np.int64], options: ImportOptions) -> pa.Table:
    scores = rows["score"]
    columns = {
        "case_row": pa.array(rows.case_rows),
        "strategy": rows["strategy"],
        "seed": pa.array(seeds),
        "status": pc.if_else(scores.is_valid(), "ok", _STATUS[options.on_error]),
        "score": scores.fill_null(0.0) if options.on_error == "zero" else scores,
        "attempts": pa.repeat(pa.scalar(1, pa.int32()), rows.count),
    }
    if "gold" in rows:
        columns["gold"] = rows["gold"]
    if "pred" in rows:
        columns["pred"] = rows["pred"].fill_null("")  # to predict nothing is a wrong answer, not a gap
    if "output" in rows:
        columns["output"] = rows["output"]
        # Equal outputs need equal hashes only within this run, which is never stored.
        columns["output_hash"] = rows["output"].fill_null("").dictionary_encode().indices.cast(pa.string())
    if scores.null_count:
        first = rows.where(pc.index(scores.is_null(), True).as_py())
        lacking = "prediction or gold value" if any(part.is_predicted for part in rows.parts) else "score"
        empty = f"the {lacking} is empty ({'first in ' * (scores.null_count > 1)}{first})"
        causes = rows["error"].fill_null(empty) if "error" in rows else empty
        columns["error"] = pc.if_else(scores.is_null(), causes, pa.scalar(None, pa.string()))
    table = {
        field.name: columns[field.name] if field.name in columns else pa.nulls(rows.count, field.type)
        for field in TRIALS
    }
    return pa.table(table | {name: rows[name] for name in rows.table.column_names if name.startswith(METRIC)})
