"""Whatever `ablate compare` is given, as one run: stored runs, tables, data frames and other tools' logs."""

from __future__ import annotations

import argparse
import dataclasses
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.store import runs
from pytest_ablate.store.importers.assemble import assemble
from pytest_ablate.store.importers.detect import files_at, read_file
from pytest_ablate.store.importers.samples import ImportedRows, ImportOptions
from pytest_ablate.store.importers.table import has_one_strategy, read_part
from pytest_ablate.store.manifest import read_manifest
from pytest_ablate.store.run import Run
from pytest_ablate.tables.columns import Columns
from pytest_ablate.tables.reader import gc_paused
from pytest_ablate.tables.records import Records

_COLUMNS = {
    "case": "the case's id; COL,COL where it takes several (default: case, or id)",
    "strategy": "the strategy's name (without one, each file or each column of scores is a strategy)",
    "score": "the score, or the scorer of a log that has several",
    "seed": "the seed or repeat",
    "group": "cases that are not independent of each other",
    "capability": "what the case tests",
    "weight": "the case's weight",
    "gold": "the right answer. In a table with a column for each strategy, those then hold predictions",
}
_ON_ERROR = ("fail", "zero", "exclude")
OPTIONS = (*_COLUMNS, "filter", "on_error")
"""The keywords of `read_source` that `add_source_arguments` fills."""


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tables and logs", "Each column defaults to its option's own name.")
    for name, meaning in _COLUMNS.items():
        group.add_argument(
            f"--{name}", *(["--scorer"] if name == "score" else []), metavar="COL", help=meaning
        )
    group.add_argument(
        "--filter",
        metavar="NAME",
        help="the filter of lm-evaluation-harness samples, or Inspect's epoch reducer",
    )
    group.add_argument(
        "--on-error",
        choices=_ON_ERROR,
        default="fail",
        help="what a trial without a score does: make the verdict incomplete, score 0, or drop its case",
    )


def read_source(sources: Any, **choices: Any) -> Run:
    """One source or a list of them, each a path, `NAME=path`, an Arrow table, a data frame or a `Run`.

    The keywords are the fields of `ImportOptions`. The plan of a table or log has no pairs and no gates.
    """
    options = ImportOptions(**choices)
    if options.on_error not in _ON_ERROR:
        raise InputError(f"on_error is {options.on_error!r}. Choose one of: {', '.join(_ON_ERROR)}.")
    is_list = isinstance(sources, list | tuple) and not any(isinstance(row, dict) for row in sources[:1])
    given = [_labelled(source) for source in (sources if is_list else [sources])]
    if not given:
        raise InputError("There is nothing to compare. Give a stored run, a table or a log.")
    if any(isinstance(item, Run) or (isinstance(item, Path) and runs.is_run(item)) for _, item in given):
        return _stored([item for _, item in given], options)
    with gc_paused():
        found = [
            (label, source)
            for number, (label, item) in enumerate(given, 1)
            for source in _read(item, f"table {number}" if len(given) > 1 else "the table", options)
        ]
        names = _names(found, options)
        sources = [source for _, source in found]
        if any(label for label, _ in found):
            sources = _pair_tasks(sources, names)
        parts = [read_part(source, name, options) for source, name in zip(sources, names, strict=True)]
        return assemble(parts, options)


def _labelled(source: Any) -> tuple[str | None, Any]:
    if not isinstance(source, str | os.PathLike):
        return None, source
    label, _, rest = os.fspath(source).partition("=")
    if label and rest and not Path(source).exists():
        return label, Path(rest)
    return None, Path(source)


def _stored(items: list[Any], options: ImportOptions) -> Run:
    for field in dataclasses.fields(options):
        if field.name in OPTIONS and getattr(options, field.name) != field.default:
            raise InputError(
                f"--{field.name.replace('_', '-')} is for tables and logs. "
                "A stored run keeps what its study declared, so leave the option out."
            )
    if len(items) == 1:
        return items[0] if isinstance(items[0], Run) else runs.open_to_judge(items[0])
    if all(isinstance(item, Path) and runs.is_run(item) for item in items):
        folders = [folder for item in items for folder in runs.find_runs(item)]
        if all(read_manifest(folder)[0].shard for folder in folders):
            return runs.merge(
                runs.open_shards(folders), Path(os.path.commonpath(map(os.path.abspath, items)))
            )
    raise InputError(
        "Give one stored run, or the shards of one. To judge new code against a stored run, "
        "use `pytest --ablate --ablate-baseline RUN`."
    )


def _read(item: Any, name: str, options: ImportOptions) -> list[ImportedRows]:
    if isinstance(item, Path):
        sources = [read_file(file, options) for file in files_at(item)]
        folder = (item.absolute().name, str(item)) if item.is_dir() else ()
        return [dataclasses.replace(s, names=(s.names[0], *folder, *s.names[1:])) for s in sources]
    if isinstance(item, list | tuple) and all(isinstance(row, dict) for row in item):
        return [
            ImportedRows(
                Columns.of_records(name, Records(list(item), lambda i: f"{name}, row {i + 1}")), (name,)
            )
        ]
    return [ImportedRows(Columns.of_frame(name, item), (name,))]


def _names(found: Sequence[tuple[str | None, ImportedRows]], options: ImportOptions) -> list[str | None]:
    """Each source's label, or else, if it is one strategy, the best of its names that no rival shares."""
    single = [source for label, source in found if not label and has_one_strategy(source, options)]
    if len(found) == len(single) == 1 and not single[0].score:
        single[0].columns.require("strategy", "--strategy")
    # A name that two runs share on one task is used for none, so that a run's files keep one name.
    uses = Counter((source.task, name) for source in single for name in set(source.names))
    shared = {name for (_, name), count in uses.items() if count > 1}

    def best(source: ImportedRows) -> str:
        own = [name for name in source.names if name not in shared] or [source.names[0]]
        return next((name for name in own if name in options.wanted), own[0])

    return [label or (best(source) if has_one_strategy(source, options) else None) for label, source in found]


def _pair_tasks(sources: list[ImportedRows], names: Sequence[str | None]) -> list[ImportedRows]:
    """Treat as one task those that stand in for each other, such as a plain and a chain-of-thought version.

    That is where each strategy has exactly one task which the others do not all have. `assemble` then
    checks that equal ids stand for equal inputs.
    """
    tasks: dict[str | None, set[str]] = {}
    for source, name in zip(sources, names, strict=True):
        tasks.setdefault(name, set()).add(source.task)
    common = set.intersection(*tasks.values())
    if any(len(own - common) != 1 for own in tasks.values()):
        return sources
    joined = "+".join(sorted(set.union(*tasks.values()) - common))
    return [
        source if source.task in common else dataclasses.replace(source, task=joined) for source in sources
    ]
