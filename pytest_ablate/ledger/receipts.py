"""The ledger's folder, and the chain of receipts in it."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import orjson

from pytest_ablate.errors import InputError
from pytest_ablate.files import checksum
from pytest_ablate.store.run import BestScores
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.study.plan import Batch, StudyPlan, migrate_plan
from pytest_ablate.study.records import RESTORE, read_record, write_record
from pytest_ablate.text import storable

if TYPE_CHECKING:
    from pytest_ablate.verdict.comparison import Comparison

# Where things are in a ledger, and the lock that writers hold.
# ablate-ledger/<study>/ head.json the last receipt, so that one cannot go missing from the end
# receipts/0001-<hash>.json cases/<hash>.json named by their content, and shared between receipts
# scores/<hash>.json frozen.json the frozen plan viewed/<hash>.json held-out cases that a frozen plan has run
# on

SHORT = 12
"""How much of a hash goes into a file's name or a message."""


def study_folder(ledger: Path, study: str) -> Path:
    """Named after the study, in a form that every file system keeps apart from the others."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", study.lower()).strip("-")[:60]
    return ledger / (study if safe == study else f"{safe or 'study'}-{checksum(ascii(study))[:8]}")


def study_folders(ledger: Path) -> list[Path]:
    return sorted(path for path in ledger.glob("*/") if not path.name.startswith("."))


@contextlib.contextmanager
def writing(ledger: Path) -> Iterator[None]:
    import filelock

    try:
        ledger.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(ledger / ".lock"):
            if not (ignore := ledger / ".gitignore").exists():
                ignore.write_text(".lock\n.*.tmp\n", encoding="utf-8")
            yield
    except OSError as error:
        raise InputError(f"The ledger {ledger} cannot be written: {error}") from None


# Receipts, and the chain that they form: each holds the hash of the one before it.

Kind = Literal["first", "promotion", "re-baseline", "rollback", "retirement"]
HEAD = "head.json"
RULES = 3
"""Raised whenever the same scores could get another verdict. Format 1 was judged by version 1."""


@dataclass(frozen=True)
class Change:
    """One capability's figures in a recorded verdict."""

    name: str
    baseline_value: float | None
    candidate_value: float | None
    breach: bool


@dataclass(frozen=True)
class Figures:
    """What a receipt keeps of a comparison. None is a value that is unknown or unbounded."""

    baseline: str
    verdict: str | None
    reasons: tuple[str, ...]
    cases: int
    groups: int
    baseline_value: float | None
    candidate_value: float | None
    delta: float | None
    low: float | None
    high: float | None
    p_adjusted: float | None
    wins: int
    losses: int
    capabilities: tuple[Change, ...]

    @staticmethod
    def of(comparison: Comparison) -> Figures:
        figures: Figures = validator(Figures)(rounded(comparison.to_dict()))
        return figures


@dataclass(frozen=True)
class Standing:
    """A capability's promoted score."""

    value: float | None
    suite: str
    """A hash of its cases and their tasks: scores with the same one can be set side by side."""


@dataclass(frozen=True)
class Incumbent:
    """What a receipt puts in place."""

    candidate: str
    plan: StudyPlan
    """The rules: gates, metric, seeds, and each task's fingerprint."""
    cases: str
    scores: str
    value: float | None
    lower_is_better: bool
    capabilities: dict[str, Standing]
    metrics: dict[str, MetricSpec] = field(default_factory=dict)
    """The study's metric and those of its gates."""
    best: BestScores = field(default_factory=dict)
    suite: dict[str, dict[str, str]] | None = None
    """For each task, the hashes of the project's other files that it used. Format 1 did not record them."""
    system: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Decision:
    """A verdict, and all that it takes to reach it again."""

    figures: Figures
    trials: dict[str, str]
    """The hash of each strategy's scores. The incumbent is listed only if it was not the ledger's."""
    rounds: tuple[Batch, ...] = ()
    custom_gates: dict[str, bool] = field(default_factory=dict)
    user_metrics: tuple[str, ...] = ()
    """Metrics that the project's own code defines."""
    changed_files: dict[str, list[str]] = field(default_factory=dict)
    """By task: the files of the suite that had changed, which took its cases out of the comparison."""
    marked: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For each field that `must_pass` names: the task and id of each case in which it was true."""


@dataclass(frozen=True)
class Receipt:
    """One entry of the ledger: what became the incumbent, and why."""

    kind: Kind
    incumbent: Incumbent
    decision: Decision | None = None
    """For a re-baseline, on the cases that did not change."""
    reason: str | None = None
    changes: tuple[str, ...] = ()
    """Why the last incumbent was no fair baseline."""
    restores: int | None = None
    frozen: str | None = None
    commit: str | None = None
    dirty: bool = False
    run: str | None = None
    version: str | None = None
    """Of pytest-ablate, which reached the verdict."""
    accepted_loss: bool = False
    rules: int = RULES
    """The version of the rules by which it was judged."""

    number: int = 0
    """This and the rest are filled in by `append`."""
    previous: str | None = None
    created: str = ""
    hash: str = ""

    @property
    def file_name(self) -> str:
        return f"{self.number:04d}-{self.hash[:SHORT]}.json"


def rounded(figures: Any) -> Any:
    """For people who read the diff: 0.8, not 0.8000000000000002. What is not finite becomes None."""
    if isinstance(figures, dict):
        return {name: rounded(value) for name, value in figures.items()}
    if isinstance(figures, list):
        return list(map(rounded, figures))
    if isinstance(figures, float):
        return float(f"{figures:.12g}") if math.isfinite(figures) else None
    return figures


@functools.cache
def validator(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python


def parsed(kind: Any, content: Any, path: Path) -> Any:
    """A record's content as `kind`. One with a sound checksum fails only if something else wrote it."""
    from pydantic import ValidationError

    try:
        return validator(kind)(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is malformed at {where}: {first['msg']}. {RESTORE}") from None


def read_chain(folder: Path) -> list[Receipt]:
    """A study's receipts, oldest first, if nothing is wrong with them."""
    receipts, faults = inspect_chain(folder)
    if faults:
        raise InputError(
            f"The ledger cannot be trusted: {faults[0]} `ablate ledger verify` lists every fault."
        )
    return receipts


def last_receipt(folder: Path) -> Receipt | None:
    """The newest receipt, without checking the chain: quick, however long that is."""
    paths = folder.glob("receipts/[0-9]*")
    path = max(paths, key=lambda path: (len(path.name.partition("-")[0]), path.name), default=None)
    return _read_receipt(path) if path else None


def _read_receipt(path: Path) -> Receipt:
    content = read_record(path)
    receipt: Receipt = parsed(Receipt, {**_migrated(content), "hash": checksum(content)}, path)
    return receipt


def inspect_chain(folder: Path) -> tuple[list[Receipt], list[str]]:
    """The receipts that can be read, and what is wrong with the chain."""
    # The head is written last, so it is read first: a promotion under way then looks like no fault.
    head, faults = _read_head(folder)
    receipts, unreadable = [], set[int]()
    for path in sorted(folder.glob("receipts/[!.]*")):
        try:
            receipt = _read_receipt(path)
        except InputError as error:
            faults.append(str(error))
            unreadable.update(map(int, re.findall(r"^\d+", path.name)))
            continue
        if path.name != receipt.file_name:
            faults.append(f"{path} {_misnamed(path, receipt)}. {RESTORE}")
        receipts.append(receipt)
    receipts = sorted({receipt.hash: receipt for receipt in receipts}.values(), key=lambda r: r.number)
    if not (folder / HEAD).exists() and (receipts or unreadable):
        faults.append(f"{folder / HEAD} is missing. {RESTORE}")
    return receipts, [*_breaks(folder, receipts, unreadable, head), *faults]


def _migrated(content: dict[str, Any]) -> dict[str, Any]:
    """A receipt of format 1, which has no `rules`, in today's. Its hash stays that of the stored content."""
    if "rules" in content:
        return content
    try:
        incumbent = {**content["incumbent"], "plan": migrate_plan(content["incumbent"]["plan"])}
    except (KeyError, TypeError, AttributeError):
        return content  # `parsed` says what is wrong with it
    return {**content, "incumbent": incumbent, "rules": 1}


def current(receipts: Sequence[Receipt]) -> Receipt | None:
    """The receipt that holds the incumbent. A study that was retired has none."""
    return receipts[-1] if receipts and receipts[-1].kind != "retirement" else None


def append(folder: Path, chain: Sequence[Receipt], receipt: Receipt) -> Receipt:
    """Write the next receipt, under the ledger's lock. It counts from the moment that its file appears."""
    receipt = dataclasses.replace(
        receipt,
        number=len(chain) + 1,
        previous=chain[-1].hash if chain else None,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        reason=receipt.reason and storable(receipt.reason),
    )
    content = orjson.loads(orjson.dumps(receipt))
    del content["hash"]
    receipt = dataclasses.replace(receipt, hash=checksum(content))
    # Cut short at any point, this leaves the head at most one receipt behind.
    write_record(folder / HEAD, {"number": receipt.number - 1, "receipt": receipt.previous})
    write_record(folder / "receipts" / receipt.file_name, content)
    write_record(folder / HEAD, {"number": receipt.number, "receipt": receipt.hash})
    return receipt


def lineage(receipts: Sequence[Receipt]) -> list[Receipt]:
    """The promotions that led to the incumbent, oldest first, without those that were rolled back."""
    line, number = [], len(receipts)
    while number:
        receipt = receipts[number - 1]
        if receipt.kind == "retirement":
            break
        if receipt.restores is None:
            line.append(receipt)
        number = min(receipt.restores or number, number - 1)
    return line[::-1]


@dataclass(frozen=True)
class _Head:
    """The newest receipt's number and hash, which show when the end of the chain was cut off."""

    number: int
    receipt: str | None


def _read_head(folder: Path) -> tuple[_Head | None, list[str]]:
    path = folder / HEAD
    try:
        return parsed(_Head, read_record(path), path) if path.exists() else None, []
    except InputError as error:
        return None, [str(error)]


def _misnamed(path: Path, receipt: Receipt) -> str:
    if path.name.startswith(f"{receipt.number:04d}-"):
        return "does not match the hash in its name: it was edited or renamed"
    return f"holds receipt {receipt.number}: receipts were reordered or renamed"


def _breaks(folder: Path, receipts: list[Receipt], unreadable: set[int], head: _Head | None) -> Iterator[str]:
    by_number = defaultdict(list)
    for receipt in receipts:
        by_number[receipt.number].append(receipt)
    hashes = {number: {receipt.hash for receipt in same} for number, same in by_number.items()}
    known = {*by_number, *unreadable}
    ends = sorted({0, *known, *([head.number + 1] if head and head.number > max(known, default=0) else [])})
    for start, end in itertools.pairwise(ends):
        if end - start > 1:
            which = (
                f"receipt {start + 1} is" if end - start == 2 else f"receipts {start + 1} to {end - 1} are"
            )
            yield f"{folder}: {which} missing. {RESTORE}"
    for number, same in by_number.items():
        if len(same) > 1:
            yield (
                f"{folder}: two branches both promoted: {' and '.join(r.file_name for r in same)} are both "
                f"receipt {number}. Keep the target branch's copy of this folder, and promote again."
            )
        before = hashes.get(number - 1) if number > 1 else {None}
        for receipt in same:
            if before and receipt.previous not in before:
                yield (
                    f"{folder}: receipt {number} does not follow receipt {number - 1}, which was edited or "
                    f"replaced, or two branches both promoted. {RESTORE}"
                )
    if head and head.receipt not in hashes.get(head.number, {head.receipt}):
        yield f"{folder}: receipt {head.number} is not the one in {HEAD}: it was edited. {RESTORE}"
    elif head and max(by_number, default=0) > head.number + 1:
        yield f"{folder}: the receipts after number {head.number} are not recorded in {HEAD}. {RESTORE}"
