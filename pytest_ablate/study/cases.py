"""A task's cases: read from their source, checked, and given ids, groups and capabilities."""

from __future__ import annotations

import abc
import dataclasses
import enum
import functools
import inspect
import operator
import os
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from pytest_ablate import tables
from pytest_ablate.errors import InputError
from pytest_ablate.project import READ_CASES
from pytest_ablate.study.content import Row, canonical, digest
from pytest_ablate.study.study import Field
from pytest_ablate.text import did_you_mean, storable


@dataclass(frozen=True)
class CaseRows:
    """Cases as their source gave them."""

    values: list[Any]
    where: Callable[[int], str]
    records: tables.Records | None = None

    @functools.cached_property
    def contents(self) -> list[bytes]:
        """Each case as a JSON object. A file's headers are folded, so that their spelling changes no hash."""
        values = map(_folded, self.values) if self.records else self.values
        texts = map(canonical, values)
        return [text if text.startswith(b"{") else b'{"value":%b}' % text for text in texts]


class RowSource(abc.ABC):
    """Cases that were already read from somewhere else, such as one split of a file."""

    @abc.abstractmethod
    def rows(self) -> CaseRows: ...


@dataclass(frozen=True)
class Cases:
    """A task's cases, each with its id, group, capability and hash."""

    values: list[Any]
    ids: list[str]
    groups: list[str]
    capabilities: list[str]
    hashes: list[str]
    contents: list[bytes]

    def __len__(self) -> int:
        return len(self.values)


def read_rows(source: Any, folder: Path, name: str = "the cases") -> CaseRows:
    """Read a path (relative to `folder`), a collection, a table, or a callable that returns one of those."""
    if isinstance(source, RowSource):
        return source.rows()
    if callable(source):
        source = source()
    if isinstance(source, str | os.PathLike):
        sys.audit(READ_CASES, folder / source)
        records = tables.read_records(folder / source)
        return CaseRows(list(map(Row, records.rows)), records.where, records)
    if any(hasattr(source, name) for name in ("iloc", "__arrow_c_stream__", "__arrow_c_array__")):
        from pytest_ablate.tables.frames import frame_rows

        source = frame_rows(source, name)
    if isinstance(source, set | frozenset):
        source = sorted(source, key=canonical)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(
            f"{name} must be a file's path, a list, a table, or a function that returns one; "
            f"got {type(source).__name__}"
        )
    values = [Row(value) if type(value) is dict else value for value in source]
    if not values:
        raise InputError(f"{name} are empty: a task needs at least one case")
    return CaseRows(values, lambda index: f"{name}, item {index + 1}")


def label_cases(
    rows: CaseRows, model: Any, *, id: Field, group: Any, capability: Field, default: str
) -> Cases:
    """A task's cases in the order of their ids, so that the order in which they arrive changes nothing.

    `model` is the pydantic model that annotates `case`, and `default` the task's own capability.
    """
    cases = label_rows(rows, model, id=id, group=group, capability=capability, default=default)
    if len(cases) == 1:
        return cases
    order = sorted(range(len(cases)), key=cases.ids.__getitem__)
    lengths = list(map(len, cases.ids))
    if min(lengths) < max(lengths):
        order.sort(key=lengths.__getitem__)  # so that q2 comes before q10
    in_order = operator.itemgetter(*order)
    columns = [getattr(cases, field.name) for field in dataclasses.fields(cases)]
    return Cases(*(list(in_order(column)) for column in columns))


def label_rows(
    rows: CaseRows, model: Any, *, id: Field, group: Any, capability: Field, default: str
) -> Cases:
    """As `label_cases`, in the order of the rows."""
    values = _validated(rows, model) if model else rows.values
    hashes = list(map(digest, rows.contents))
    if id is None and any_has_field(rows.values, "id"):
        id = "id"
    ids = hashes if id is None else labels(rows, values, id, "id")
    _refuse_repeats(rows, ids, by_content=id is None)
    if hasattr(group, "groups"):  # ablate.connected
        linked = group.groups(rows.values)
        groups = [found or own for found, own in zip(linked, ids, strict=True)]
    else:
        groups = ids if group is None else labels(rows, values, group, "group")
    capabilities = (
        [default] * len(ids) if capability is None else labels(rows, values, capability, "capability")
    )
    return Cases(values, ids, groups, capabilities, hashes, rows.contents)


def single_case(name: str, parameters: Mapping[str, Any], *, group: str, capability: str) -> Cases:
    """The one case of a task that names none: the function itself, with its pytest parameters."""
    content = canonical(dict(parameters))
    return Cases([None], [name], [group], [capability], [digest(content)], [content])


def labels(
    rows: CaseRows, values: Sequence[Any], selector: str | Callable[[Any], Any], role: str
) -> list[str]:
    """One field, or one function's result, for every case, as text that is never empty."""
    found = []
    for index, raw in enumerate(rows.values):
        try:
            value = selector(values[index]) if callable(selector) else _field(raw, values[index], selector)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}" if callable(selector) else _no_field(raw, selector)
            raise InputError(f"{rows.where(index)}: {role}= cannot be read: {cause}") from None
        text = value.strip() if type(value) is str else _text(value)
        if not text:
            source = "the function gave nothing" if callable(selector) else f"{selector!r} is empty"
            raise InputError(f"{rows.where(index)}: {source}, so the case has no {role}. Fill it in.")
        found.append(storable(text))
    return found


def case_model(function: Callable[..., Any], *, batched: bool = False) -> Any:
    """The pydantic model that the `case` argument is annotated with, or `cases` as a list of it, if any."""
    function = inspect.unwrap(function)
    annotation = function.__annotations__.get("cases" if batched else "case")
    if batched and isinstance(annotation, str):
        annotation = annotation.partition("[")[2].removesuffix("]")
    elif batched:
        annotation = next(iter(typing.get_args(annotation)), None)
    if isinstance(annotation, str):
        head, *path = annotation.split(".")
        annotation = functools.reduce(lambda o, n: getattr(o, n, None), path, function.__globals__.get(head))
    return annotation if hasattr(annotation, "model_validate") else None


def _validated(rows: CaseRows, model: Any) -> list[Any]:
    from pydantic import ValidationError

    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    raw = rows.values
    if rows.records:
        numbers = [name for name, kind in fields.items() if _is_number(kind)]
        raw = tables.plain_numbers(rows.records, numbers)
        headers = functools.cache(lambda keys: {tables.match_field(name, keys): name for name in fields})
        raw = [{headers(tuple(row)).get(key, key): value for key, value in row.items()} for row in raw]
    values = []
    for index, row in enumerate(raw):
        try:
            values.append(model.model_validate(row, from_attributes=not isinstance(row, dict)))
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            got = "" if first["type"] == "missing" else f" (got {first['input']!r:.80})"
            raise InputError(f"{rows.where(index)}: {model.__name__}.{field}: {first['msg']}{got}") from None
    return values


def _is_number(annotation: Any) -> bool:
    return set(typing.get_args(annotation) or [annotation]) - {type(None)} <= {int, float, Decimal} and (
        typing.get_origin(annotation) not in (list, tuple, set, dict)
    )


def _folded(row: Row) -> dict[str, Any]:
    keys = _folded_keys(tuple(row))
    return row if keys is None else dict(zip(keys, row.values(), strict=True))


@functools.lru_cache(maxsize=256)
def _folded_keys(keys: tuple[str, ...]) -> tuple[str, ...] | None:
    folded = tuple(map(tables.fold, keys))
    return folded if folded != keys and len(set(folded)) == len(keys) else None


def any_has_field(values: Sequence[Any], name: str) -> bool:
    """Whether any case has the field. To ask only the first would let their order decide."""
    if _has_field(values[0], name):
        return True
    if set(map(type, values)) == {Row}:  # a row matches names slowly, so ask once for each key
        values = [Row.fromkeys([key]) for key in set().union(*values)]
    return any(_has_field(value, name) for value in values)


def _has_field(raw: Any, name: str) -> bool:
    return name in raw if isinstance(raw, Mapping) else hasattr(raw, name)


def _field(raw: Any, value: Any, name: str) -> Any:
    if isinstance(raw, Mapping) and (value is raw or name in raw):
        return raw[name]
    return getattr(value, name)


def _no_field(raw: Any, name: str) -> str:
    known = [str(key) for key in (raw if isinstance(raw, Mapping) else getattr(raw, "__dict__", ()))]
    close = did_you_mean(name, known)
    return f"the case has no field {name!r}.{close} Its fields are: {', '.join(known) or 'none'}."


def _text(value: Any) -> str:
    value = value.value if isinstance(value, enum.Enum) else value
    return "" if value is None or value != value else str(value).strip()  # NaN is pandas' empty cell


def _refuse_repeats(rows: CaseRows, ids: Sequence[str], *, by_content: bool) -> None:
    if len(set(ids)) == len(ids):
        return
    first: dict[str, int] = {}
    for index, case_id in enumerate(ids):
        if (earlier := first.setdefault(case_id, index)) != index:
            advice = (
                "The two cases are identical: remove one, or give each an `id` and both one `group`."
                if by_content
                else "Give each case its own id, and related ones one `group`."
            )
            raise InputError(
                f"{rows.where(index)}: duplicate case id {case_id!r}, "
                f"first seen at {rows.where(earlier)}. {advice}"
            )
