"""A study's errors, one entry for each distinct message."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from pytest_ablate import arrow_io
from pytest_ablate.report.html.sections import address
from pytest_ablate.report.model import StudyReport
from pytest_ablate.store.redact import redact
from pytest_ablate.store.run import Run
from pytest_ablate.text import clip, count

MOST_MESSAGES = 100
_LONGEST = 2_000
_BECAME = {"zeroed": ", scored 0", "excluded": ", with the case left out"}


@dataclass(frozen=True)
class Message:
    """One message, with the trials that raised it and the first of them."""

    text: str
    trials: str
    """In words, such as "3 trials of new, scored 0"."""
    case: str
    link: str


def messages(run: Run, study: StudyReport) -> tuple[list[Message], int]:
    """The commonest, and how many there are in all."""
    if not (study.result.source and study.result.raised):
        return [], 0
    codes, alike = arrow_io.coded(run.trials["error"])[0], defaultdict(list)
    for trial, strategy in study.result.source.errors():
        alike[codes[trial]].append((trial, strategy))
    found = []
    for trials in sorted(alike.values(), key=len, reverse=True)[:MOST_MESSAGES]:
        trial, strategy = trials[0]
        first = {name: run.trials[name][trial].as_py() for name in ("error", "status", "case_row", "seed")}
        case, task = (run.cases[name][first["case_row"]].as_py() for name in ("case", "task"))
        counts = Counter(name for _, name in trials)
        who = ", ".join(f"{count(times, 'trial')} of {name}" for name, times in counts.most_common())
        text = clip(redact(first["error"] or "the score is NaN or beyond 1e100"), _LONGEST)
        comparison = next((c for c in study.result.comparisons if c.candidate == strategy), None)
        link = address(study, comparison, **{"case": case, "in": task, "seed": first["seed"]})
        found.append(Message(text, who + _BECAME.get(first["status"], ""), case, link))
    return found, len(alike)
