"""Where the model calls of two trials first differ, in words."""

from __future__ import annotations

import itertools
import json
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_ablate.store.record import TrialRecord
from pytest_ablate.store.transcript import SETTINGS, Exchange, Turn, read_transcript
from pytest_ablate.text import clip
from pytest_ablate.verdict.calls import first_apart

_CONTEXT, _LONGEST = 4, 80
"""The pieces, words and the spaces between them, that are shown on each side of a change; and characters."""
_TOOL_NAME = re.compile(r'"name": "([^"]+)"')
_BY_CHANCE = re.compile(r"\d:\d\d:\d\d|\d{10}|[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{24}|0x[0-9a-f]{8}", re.I)


@dataclass(frozen=True)
class Difference:
    """The first way in which a trial's requests differ from the baseline's."""

    text: str
    call: Exchange | None
    """The trial's call. None where it only lacks one that the baseline made."""
    is_by_chance: bool = False
    """Whether what differs looks like a time or a random id."""


def difference(baseline: TrialRecord, trial: TrialRecord) -> Difference | None:
    """None if they made the same requests, or if their transcripts were not kept."""
    sides = (baseline, trial)
    requests = [(side.requests or "").split() for side in sides]
    old, new = (
        None if place is None else _call(side, own[place])
        for side, own, place in zip(sides, requests, first_apart(*requests), strict=True)
    )
    if old and new:
        before, after = _changed(old, new)
        is_by_chance = all(map(_BY_CHANCE.search, (before, after)))
        text = f"{before} became {after}" if before else "a header or a key differs"
        return Difference(text, new, is_by_chance)
    if only := new or old:
        who = trial if new else baseline
        return Difference(f"only {who.strategy} asked {_quoted(only.request[-1].text)}", new)
    return None


def common_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items two sequences have in common before they first differ."""
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def _call(trial: TrialRecord, digest: str) -> Exchange | None:
    return next((call for call in read_transcript(trial.transcript) if call.digest == digest), None)


def _changed(old: Exchange, new: Exchange) -> tuple[str, str]:
    """What stands on each side where they first differ. Empty where nothing that is stored does."""
    for before, after in itertools.zip_longest(old.request, new.request):
        if before is None or after is None or before.role != after.role:
            return _turn(before), _turn(after)
        if before != after:
            return _settings(before, after) if before.role == SETTINGS else _words(before.text, after.text)
    return (old.url, new.url) if old.url != new.url else ("", "")


def _turn(turn: Turn | None) -> str:
    return f"{turn.role} {_quoted(turn.text)}" if turn else "nothing"


def _settings(before: Turn, after: Turn) -> tuple[str, str]:
    try:
        old, new = json.loads(before.text), json.loads(after.text)
        name = next(name for name in {**old, **new} if old.get(name) != new.get(name))
    except (ValueError, StopIteration):  # a secret was taken out of it, or only the order differs
        return _words(before.text, after.text)
    if name == "tools" and (names := _tool_names(old, new)):
        return names
    was, now = (
        json.dumps(side[name], ensure_ascii=False) if name in side else "unset" for side in (old, new)
    )
    if max(len(was), len(now)) > _LONGEST:
        was, now = _words(was, now)
    return f"{name} {was}", now


def _tool_names(old: dict[str, Any], new: dict[str, Any]) -> tuple[str, str] | None:
    """The tools on each side by name, where one was added or taken away."""
    was, now = (", ".join(_TOOL_NAME.findall(json.dumps(side.get("tools")))) or "none" for side in (old, new))
    return None if was == now else (f"tools {clip(was, 2 * _LONGEST)}", clip(now, 2 * _LONGEST))


def _words(before: str, after: str) -> tuple[str, str]:
    old, new = (re.split(r"(\s+)", text) for text in (before, after))
    start = common_start(old, new)
    end = common_start(old[start:][::-1], new[start:][::-1])
    was, now = (
        "".join(side[max(start - _CONTEXT, 0) : len(side) - max(end - _CONTEXT, 0)]) for side in (old, new)
    )
    # A long word, or text without spaces, could fill the line before the difference comes.
    skipped = max(common_start(was, now) - _LONGEST // 2, 0)
    return _quoted(was[skipped:]), _quoted(now[skipped:])


def _quoted(text: str) -> str:
    return f'"{clip(text.strip(" "), _LONGEST)}"'
