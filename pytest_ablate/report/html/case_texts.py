"""Each case's fields, trials and transcripts, compressed for the page's script until there is no more room.

A case is a record: JSON that names its texts by number, and then those texts. So a text that several trials
have in common is there once, and a search reads nothing but users' texts.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from pytest_ablate.report.cases import Case, add_outputs, read_cases
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.store.run import Run
from pytest_ablate.text import visible

LONGEST_TEXT = 200_000
_END_OF_RECORD, _END_OF_TEXT = "\x1e", "\x1f"
"""`visible` spells out both, so no text holds them."""
_GZIP = {"level": 4, "wbits": 31}
_FIRST_READ, _MOST_TRIALS_A_READ = 100, 50_000
_CALL_FIELDS = ("role", "model", "digest", "source", "seconds", "input_tokens", "output_tokens", "cost")


@dataclass(frozen=True)
class Room:
    """What one study's cases may take."""

    packed: int = 15_000_000
    """Bytes in the file, before base64 adds a third."""
    unpacked: int = 60_000_000
    """Bytes that the browser has to hold and search."""
    trials: int = 200_000

    def shared_by(self, studies: int) -> Room:
        return Room(self.packed // studies, self.unpacked // studies, self.trials // studies)


def packed(value: object) -> str:
    """JSON, compressed, as text that is safe in a script element."""
    text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    return base64.b64encode(zlib.compress(text, **_GZIP)).decode()


def pack_cases(run: Run, rows: Sequence[int], strategies: Sequence[str], room: Room) -> tuple[str, int]:
    """The records of the first of these cases, and how many there was room for."""
    compressor, pieces = zlib.compressobj(_GZIP["level"], wbits=_GZIP["wbits"]), []
    kept = size = unpacked = trials = 0
    for record, own in _records(run, rows, strategies, room):
        unpacked, trials = unpacked + len(record), trials + own
        if size > room.packed or unpacked > room.unpacked or trials > room.trials:
            break
        pieces.append(compressor.compress(record))
        kept, size = kept + 1, size + len(pieces[-1])
    return base64.b64encode(b"".join([*pieces, compressor.flush()])).decode(), kept


def _records(
    run: Run, rows: Sequence[int], strategies: Sequence[str], room: Room
) -> Iterator[tuple[bytes, int]]:
    """Each with its number of trials. Every read scans the stored outputs, so the reads are few and large."""
    start, step, size, trials = 0, _FIRST_READ, 1, 1
    while cases := read_cases(run, rows[start : start + step]) if start < len(rows) else None:
        add_outputs(
            run, (t for c in cases.values() for arm in c.trials.values() for t in arm), transcripts=True
        )
        for case in cases.values():
            record, own = _record(case, strategies), sum(map(len, case.trials.values()))
            size, trials = size + len(record), trials + own
            yield record, own
        start += step
        step = max(1, min(room.unpacked // 2 * start // size, _MOST_TRIALS_A_READ * start // trials))


class _Texts(dict[str, int]):
    """Gives each distinct text a number."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


def _record(case: Case, strategies: Sequence[str]) -> bytes:
    texts = _Texts()
    structure = {
        "group": visible(case.group) if case.group != case.id else None,
        "fields": [[visible(name), texts[value]] for name, value in case.fields.items() if value != case.id],
        "trials": [[_trial(trial, texts) for trial in case.trials.get(name, ())] for name in strategies],
    }
    return (
        _END_OF_TEXT.join([orjson.dumps(structure).decode(), *map(_shown, texts)]) + _END_OF_RECORD
    ).encode()


def _trial(trial: TrialRecord, texts: _Texts) -> dict[str, Any]:
    named = {**trial.texts, "assertion": trial.assertion}
    found: dict[str, Any] = {name: texts[text] for name, text in named.items() if text is not None}
    found |= {"seed": str(trial.seed), "status": trial.status, "score": trial.score}
    if trial.seconds is not None:
        found["seconds"] = float(f"{trial.seconds:.3g}")
    if (trial.attempts or 1) > 1:
        found["attempts"] = trial.attempts
    if trial.metrics:
        found["metrics"] = [[visible(name), value] for name, value in trial.metrics.items()]
    if trial.notes:
        found["notes"] = [[visible(name), texts[text]] for name, text in trial.noted.items()]
    if trial.transcript:
        stored = orjson.loads(trial.transcript)
        found["turns"] = [[visible(role), texts[text]] for role, text in stored["turns"]]
        found["calls"] = [_call(call, texts) for call in stored["calls"]]
    return found


def _call(call: dict[str, Any], texts: _Texts) -> dict[str, Any]:
    found = {name: call[name] for name in (*_CALL_FIELDS, "request", "reply") if call[name] is not None}
    found |= {
        "model": visible(call["model"]),
        "digest": call["digest"][:8],
        "seconds": round(call["seconds"], 3),
    }
    return found | ({"error": texts[call["error"]]} if call["error"] else {})


def _shown(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        half = LONGEST_TEXT // 2
        text = (
            f"{text[:half]}\n[… {len(text) - LONGEST_TEXT:,} characters are left out here …]\n{text[-half:]}"
        )
    return visible(text.replace("\r\n", "\n"), keep="\n\t")
