"""What the importers share: their options, the rows that they give back, and a log's samples."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pytest_ablate.errors import InputError
from pytest_ablate.store.redact import redact
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.tables.columns import Columns
from pytest_ablate.tables.records import Records, fold, match_field, short_name

# What an importer is asked for, and what it gives back.


@dataclass(frozen=True)
class ImportOptions:
    """The first eight name columns. Each defaults to its own name."""

    case: str | None = None
    strategy: str | None = None
    score: str | None = None
    seed: str | None = None
    group: str | None = None
    capability: str | None = None
    weight: str | None = None
    gold: str | None = None
    filter: str | None = None
    on_error: Literal["fail", "zero", "exclude"] = "fail"
    common_cases: bool = False
    wanted: Sequence[str] = ()
    """The strategies that the user named: the baseline, then any candidates."""
    metric: MetricSpec = MetricSpec("mean")  # noqa: RUF009 - it is frozen
    """What is to be compared, which says what a table's predictions must be."""
    asks_direction: bool = False
    """Whether the scores are to be compared, and nobody has said which way is better."""


@dataclass(frozen=True)
class ImportedRows:
    """One file's results as a table, in which a log's own words are already the product's."""

    columns: Columns
    names: tuple[str, ...]
    """What the strategy may be called where no column says, best first."""
    task: str = "all"
    score: str | None = None
    """The column of scores, where the importer has settled it."""
    metrics: tuple[str, ...] | None = None
    """The columns that measure a trial, where the importer knows. The rest then describe its case."""
    content: str | None = None
    """A column that must agree wherever ids do. Logs number their cases, and a shuffle renumbers them."""
    gap: str | None = None
    """Why the log holds less than its run set out to do."""
    notes: tuple[str, ...] = ()
    lower_is_better: bool = False
    scorer: str | None = None
    """What a log calls its column of scores."""


# What the importers of other tools' logs share: one sample, and a log's samples as a table.

_RESERVED = frozenset(
    [
        "case",
        "case_id",
        "id",
        "strategy",
        "score",
        "seed",
        "weight",
        "gold",
        "pred",
        "output",
        "error",
        "content",
    ]
)


@dataclass(frozen=True, slots=True)
class LogSample:
    """One sample of another tool's log: one case for one strategy."""

    id: str
    scores: Mapping[str, float | None]
    """By scorer. Empty where the sample ended in an error."""
    seed: int | None = None
    """Without one, the repeats of a case are numbered as they come."""
    strategy: str | None = None
    error: str | None = None
    gold: Any = None
    pred: Any = None
    output: Any = None
    content: Any = None
    """The input, or a hash of it."""
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    metadata: Any = None
    """Where it is a mapping, its plain values become columns for `--group`, `--capability` and slices."""


def number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def choose(wanted: str | None, available: Sequence[str], *, file: str, kind: str, option: str) -> str:
    """The scorer or filter that the user named, or the only one. Of "a,b", the first that this log has."""
    if wanted is None and len(available) == 1:
        return available[0]
    for name in () if wanted is None else (wanted, *wanted.split(",")):
        if (found := match_field(name, available)) is not None:
            return found
    problem = f"several {kind}s" if wanted is None else f"no {kind} {wanted!r}"
    raise InputError(f"{file} has {problem}. Choose one with {option}: {', '.join(available)}.")


def log_source(
    path: Path,
    samples: Sequence[LogSample],
    *,
    score: str | None,
    names: Iterable[str | None],
    unscored: str,
    run: str | None = None,
) -> ImportedRows:
    """A log's samples as a table.

    `names` are what the log calls its strategy, and `run` is a name that only the files of its run share.
    `unscored` is the advice for a log without scores.
    """
    file = short_name(path)
    scorers = list({name: None for s in samples for name, value in s.scores.items() if value is not None})
    if not scorers:
        errors = [sample.error for sample in samples if sample.error]
        if errors and len(errors) == len(samples):
            raise InputError(f"{file} has no scores: every sample ended in an error ({errors[0]:.200}).")
        raise InputError(f"{file} is unscored: no sample has a score. {unscored}")
    scorer = choose(score, scorers, file=file, kind="scorer", option="--score")
    repeats: Counter[tuple[str, str | None]] = Counter()
    rows = []
    for sample in samples:
        rows.append(_row(sample, scorer, repeats[sample.id, sample.strategy]))
        repeats[sample.id, sample.strategy] += 1
    columns = Columns.of_records(file, Records(rows, lambda index: f"{file}, sample {rows[index]['id']}"))
    aliases = tuple(filter(None, (*names, path.absolute().parent.name, run, path.stem, path.name, file)))
    metrics = (*map(_free, scorers), *{name: None for sample in samples for name in sample.metrics})
    return ImportedRows(
        columns, aliases, score="score", metrics=metrics, content=columns.find("content"), scorer=scorer
    )


def _row(sample: LogSample, scorer: str, repeat: int) -> dict[str, Any]:
    score = sample.scores.get(scorer)
    error = sample.error or f"the sample {sample.id} has no score from {scorer}"
    row: dict[str, Any] = {}
    if isinstance(sample.metadata, dict):
        row |= {
            _free(key): value for key, value in sample.metadata.items() if not isinstance(value, dict | list)
        }
    row |= sample.metrics
    row |= {_free(name): value for name, value in sample.scores.items() if name != "score"}
    row |= {
        "id": sample.id,
        "seed": repeat if sample.seed is None else sample.seed,
        "strategy": sample.strategy,
        "error": redact(error) if score is None else None,
        "gold": _text(sample.gold),
        "pred": _text(sample.pred),
        "output": None if sample.output is None else redact(_text(sample.output) or ""),
        "content": _text(sample.content),
    }
    return {key: value for key, value in row.items() if value is not None} | {"score": score}


@cache
def _free(name: str) -> str:
    """A field of the user's data must not take on the role of its namesake."""
    return f"metadata.{name}" if fold(name) in _RESERVED else name


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
