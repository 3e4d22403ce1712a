"""A finished trial: as an object, as a row of a table, and as a line of the journal.

To store something more about a trial, add a field to `TrialRecord` and fill it in `runner/results.py`.
The Arrow schema, the journal and the Parquet file all follow, and older runs read it as null.
"""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import orjson
import pyarrow as pa

Status: TypeAlias = Literal["ok", "error", "skipped", "zeroed", "excluded"]
"""The last two are errors that `on_error` scored 0, or that took their case out."""
SETTLED = ("ok", "zeroed", "excluded")
"""The statuses of trials that a resumed run does not repeat."""
METRIC = "metric_"
"""Each logged metric is one more float column of the trials, under this prefix. Null means not logged."""
LARGEST_TEXT = 250_000_000
"""The most characters in one output, error or case."""

_HEAD = b'{"crc":"%08x",'
_HEAD_SIZE = len(_HEAD % 0)


def _column(kind: pa.DataType, default: Any = None, *, large: bool = False) -> Any:
    """A field that is a column of this type. A `large` one stays on disk until a view asks for it."""
    return field(default=default, metadata={"type": kind, "large": large})


@dataclass(init=False)
class TrialRecord:
    """What is kept of one task × case × strategy × seed."""

    case_row: int = _column(pa.int32(), dataclasses.MISSING)
    """The case's row in the run's cases."""
    strategy: str = _column(pa.string(), dataclasses.MISSING)
    seed: int = _column(pa.int64(), dataclasses.MISSING)
    status: Status = _column(pa.string(), "ok")  # noqa: RUF009
    score: float | None = _column(pa.float64())
    """None unless the status is ok or zeroed, and where the task measured without scoring."""
    gold: str | None = _column(pa.string())
    pred: str | None = _column(pa.string())
    label_type: Literal["text", "number", "list"] | None = _column(pa.string())
    """What `gold` and `pred` were given as."""
    output: str | None = _column(pa.large_string(), large=True)
    output_hash: str | None = _column(pa.string())
    error: str | None = _column(pa.string())
    """The exception, or the reason for a skip."""
    assertion: str | None = _column(pa.string())
    """The start of what the task's own failed check said."""
    started: float | None = _column(pa.float64())
    """Unix time."""
    seconds: float | None = _column(pa.float64())
    """Of the last attempt."""
    attempts: int | None = _column(pa.int32())
    spent: float | None = _column(pa.float64())
    """Dollars really paid: retries and judges included, shared and cached calls not."""
    touched: list[str] | None = _column(pa.list_(pa.string()))  # noqa: RUF009
    transcript: str | None = _column(pa.large_string(), large=True)
    """The model calls of the last attempt, as `store/transcript.py` writes them."""
    requests: str | None = _column(pa.string())
    """A short hash of each of the strategy's own requests among them, in order."""
    sent: int | None = _column(pa.int32())
    """With `shared` and `reused`: where the replies of all attempts came from."""
    shared: int | None = _column(pa.int32())
    reused: int | None = _column(pa.int32())
    refused: int | None = _column(pa.int32())
    """With `failed`: how many of those sent the server refused, as with a 400, and how many got no answer."""
    failed: int | None = _column(pa.int32())
    saved: float | None = _column(pa.float64())
    """The list price of the calls that were not sent."""
    reply_age: float | None = _column(pa.float64())
    """Of the oldest reused reply, in seconds."""
    unshared: str | None = _column(pa.string())
    """Why a call was sent without regard to others like it."""
    metered: float | None = _column(pa.float64())
    """The part of `spent` that the budget was charged request by request."""
    unpriced: int | None = _column(pa.int32())
    """How many calls were sent at an unknown cost."""
    unknown: str | None = _column(pa.string())
    """The metrics that it lacks because a call added an unknown amount to them, with spaces between."""
    why_unknown: str | None = _column(pa.string())
    used_attempts: int | None = _column(pa.int32())
    """After an error: the attempts whose replies a resumed run must not be given again."""
    notes: str | None = _column(pa.large_string(), large=True)
    """What `trial.note` was given, as a JSON object of texts."""
    batch: int | None = _column(pa.int32())
    """Where one call gave the trials of several cases: the row of the first of them."""
    batch_figures: str | None = _column(pa.string())
    """The figures that were measured for that call as a whole, a line each."""
    metrics: Mapping[str, float] | None = None

    def __init__(self, case_row: int, strategy: str, seed: int, status: Status = "ok", **fields: Any) -> None:
        """The other fields' defaults stay on the class, so that a field costs nothing where it is unset."""
        self.case_row = case_row
        self.strategy = strategy
        self.seed = seed
        self.status = status
        if fields:
            vars(self).update(fields)

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> TrialRecord:
        """From a table's row or a journal's line, either of which may lack columns or have more."""
        logged = {n.removeprefix(METRIC): v for n, v in row.items() if n.startswith(METRIC) and v is not None}
        return cls(**{name: row[name] for name in _NAMES if name in row}, metrics=logged)

    @property
    def texts(self) -> dict[str, str]:
        """Whichever of `gold`, `pred`, `output` and `error` it has."""
        texts = {"gold": self.gold, "pred": self.pred, "error": self.error, "output": self.output}
        return {name: text for name, text in texts.items() if text is not None}

    @property
    def noted(self) -> dict[str, str]:
        notes: dict[str, str] = orjson.loads(self.notes or "{}")
        return notes

    def to_line(self) -> bytes:
        row = self.__dict__
        if self.metrics is not None:
            row = row | {METRIC + name: value for name, value in self.metrics.items()}
            del row["metrics"]
        return encode_line(row)


_COLUMNS = [each for each in dataclasses.fields(TrialRecord) if each.metadata]
_NAMES = [each.name for each in _COLUMNS]
TRIALS = pa.schema([(each.name, each.metadata["type"]) for each in _COLUMNS])
LARGE = [each.name for each in _COLUMNS if each.metadata["large"]]


def schema_with(columns: Iterable[str]) -> pa.Schema:
    """`TRIALS`, and those of these columns that are logged metrics."""
    metrics = sorted({name for name in columns if name.startswith(METRIC)})
    return pa.schema([*TRIALS, *((name, pa.float64()) for name in metrics)])


def encode_line(row: Mapping[str, Any]) -> bytes:
    """One line of JSON that starts with its own checksum."""
    body = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)[1:]
    return _HEAD % zlib.crc32(body) + body


def is_intact(line: bytes) -> bool:
    return line[:_HEAD_SIZE] == _HEAD % zlib.crc32(line[_HEAD_SIZE:]) and line.endswith(b"\n")
