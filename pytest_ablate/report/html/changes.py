"""The cases whose score changed, as data for the page's script, within a budget of bytes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_ablate import arrow_io
from pytest_ablate.report.cases import Case, add_outputs, read_cases
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.store.run import Run
from pytest_ablate.text import clip, visible
from pytest_ablate.verdict.comparison import Comparison

MAX_TEXT = 2_000
MAX_FIELDS = 12
MAX_SEEDS = 24
_FIRST_BATCH, _MAX_BATCH = 500, 8_000


@dataclass(frozen=True)
class Changes:
    """The changed cases that fit the page, as JSON, and how many there are in all."""

    json: str
    """Safe inside a script element."""
    shown: int
    total: int


@dataclass(frozen=True)
class _Change:
    """One case whose score differs between the two strategies of a pair."""

    pair: int
    row: int
    baseline: float
    candidate: float
    gain: float


def changed_cases(run: Run, comparisons: Sequence[Comparison], budget: int) -> Changes:
    """The largest losses and the largest gains of each comparison in turn, until the budget is spent."""
    changes, total = _ranked(comparisons, limit=budget // 100)
    entries: list[str] = []
    start, size = 0, _FIRST_BATCH
    while start < len(changes) and budget > 0:
        batch = changes[start : start + size]
        before = budget
        for entry in map(_encode, _entries(run, comparisons, batch)):
            budget -= len(entry.encode()) + 1
            if budget < 0:
                break
            entries.append(entry)
        # Each batch scans the stored outputs, so where they prove small the next one takes many more.
        start, size = start + size, _MAX_BATCH if before - budget < MAX_TEXT * size else _FIRST_BATCH
    pairs = _encode([[visible(c.baseline), visible(c.candidate)] for c in comparisons])
    return Changes(f'{{"pairs":{pairs},"cases":[{",".join(entries)}]}}', len(entries), total)


def _ranked(comparisons: Sequence[Comparison], limit: int) -> tuple[list[_Change], int]:
    ranked, total = [], 0
    for pair, comparison in enumerate(comparisons):
        table = comparison.per_case()
        rows = arrow_io.integers(table["case_row"])
        before, after, delta = (arrow_io.floats(table[name]) for name in ("baseline", "candidate", "delta"))
        gain = -delta if comparison.lower_is_better else delta
        is_named = np.isin(rows, [case.case_row for case in (*comparison.failing, *comparison.worst)])
        for side in (gain < -1e-9, gain > 1e-9):
            (found,) = np.nonzero(side)
            total += len(found)
            found = found[np.lexsort((-abs(gain[found]), ~is_named[found]))][:limit]
            columns = zip(*(column[found].tolist() for column in (rows, before, after, gain)), strict=True)
            ranked += [(rank, _Change(pair, *values)) for rank, values in enumerate(columns)]
    ranked.sort(key=lambda entry: entry[0])
    return [change for _, change in ranked], total


def _entries(
    run: Run, comparisons: Sequence[Comparison], batch: Sequence[_Change]
) -> Iterator[dict[str, Any]]:
    pairs = [(c.baseline, c.candidate) for c in comparisons]
    cases = read_cases(
        run, sorted({change.row for change in batch}), {name for pair in pairs for name in pair}
    )
    arms = [[cases[change.row].trials.get(name, []) for name in pairs[change.pair]] for change in batch]
    shown = [_most_telling(*both, rose=c.candidate > c.baseline) for c, both in zip(batch, arms, strict=True)]
    add_outputs(run, (trial for both in shown for trial in both if trial))
    return map(_entry, batch, (cases[change.row] for change in batch), arms, shown)


def _entry(
    change: _Change, case: Case, arms: list[list[TrialRecord]], shown: tuple[TrialRecord | None, ...]
) -> dict[str, Any]:
    texts = [trial.texts if trial else {} for trial in shown]
    outputs = [next((t[name] for name in ("output", "pred", "error") if name in t), None) for t in texts]
    fields = dict(list(case.fields.items())[:MAX_FIELDS])
    if (gold := texts[1].get("gold")) is not None and gold not in fields.values():
        fields["gold"] = gold
    return {
        "pair": change.pair,
        "id": _text(case.id, 300),
        "task": _text(case.task, 300),
        "capability": _text(case.capability, 300),
        "values": [float(f"{value:.3g}") for value in (change.baseline, change.candidate)],
        "gain": float(f"{change.gain:.3g}"),
        "fields": [[_text(k, 60), _text(v, MAX_TEXT // 2)] for k, v in fields.items() if v != case.id],
        "seeds": [trial and str(trial.seed) for trial in shown],
        "scores": [
            " ".join(f"{t.score:.3g}" for t in arm[:MAX_SEEDS] if t.score is not None) for arm in arms
        ],
        "outputs": _excerpts(outputs),
    }


def _most_telling(
    baseline: list[TrialRecord], candidate: list[TrialRecord], *, rose: bool
) -> tuple[TrialRecord | None, ...]:
    """The pair of trials that moved furthest the way that the case did."""
    if not baseline or not candidate:
        return tuple(arm[0] if arm else None for arm in (baseline, candidate))
    pick = max if rose else min
    return pick(
        zip(baseline, candidate, strict=False), key=lambda pair: (pair[1].score or 0) - (pair[0].score or 0)
    )


def _excerpts(outputs: list[str | None]) -> list[str | None]:
    """Long outputs are cut to the part around their first difference."""
    start = 0
    if max(len(text or "") for text in outputs) > MAX_TEXT:
        shared = os.path.commonprefix([text or "" for text in outputs])  # noqa: RUF071, these are no paths
        start = max(0, len(shared) - MAX_TEXT // 4)
    return [
        None if text is None else _text(("…" if start > 0 else "") + text[start:], MAX_TEXT)
        for text in outputs
    ]


def _text(text: str, length: int) -> str:
    return visible(clip(text, length).replace("\r\n", "\n"), keep="\n\t")


def _encode(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
