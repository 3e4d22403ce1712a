"""The sentences on a study's model calls, which every view shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.arrow_io import is_among, to_arrow
from pytest_ablate.report.cases import add_outputs, read_cases
from pytest_ablate.report.difference import Difference, difference
from pytest_ablate.store.run import Run
from pytest_ablate.text import count, dollars, some
from pytest_ablate.verdict.comparison import Comparison
from pytest_ablate.verdict.result import CallCounts, StudyResult

_MOST_PAIRS = 3
_CASES_READ = 8
"""How many cases' transcripts are read, to find the commonest difference."""


def describe_calls(run: Run, result: StudyResult, *, is_last: bool) -> tuple[str, ...]:
    """The last study of a report also tells of the calls that no trial owns."""
    lines: list[str] = []
    if result.calls.made:
        compared = [c for c in result.comparisons if c.role == "candidate" and c.diverged is not None]
        for comparison in compared[:_MOST_PAIRS]:
            name = f"{comparison.candidate}: " if len(result.comparisons) > 1 else ""
            lines.append(name + _divergence(run, comparison, result.counts.cases))
        lines += [*_totals(result.calls), *_exceptions(run, result)]
    if is_last and (unowned := run.manifest.unowned).sent:
        cost = "at an unknown cost" if unowned.unpriced else f"for {dollars(unowned.spent)}"
        lines.append(
            f"{count(unowned.sent, 'call')} that no trial owns, {cost}: from an import, a fixture, "
            "a factory, another test, or a thread that is not a ThreadPoolExecutor's"
        )
    return tuple(lines)


def _divergence(run: Run, c: Comparison, cases: int) -> str:
    if not c.divergences:
        return f"every case made the same calls as {c.baseline}"
    first, last = (bound(each.call for each in c.divergences) + 1 for bound in (min, max))
    where = f"from call {first} on" if first == last else f"the earliest from call {first} on"
    line = f"{len(c.divergences):,} of {count(c.cases or cases, 'case')} made other calls than {c.baseline}, "
    line += f"all {where}" if first == last and len(c.divergences) > 1 else where
    if not (found := _differences(run, c)):
        return line
    text, times = Counter(each.text for each in found).most_common(1)[0]
    line += f": {text}" if times == len(found) else f", such as: {text}"
    if times == 1 and all(each.is_by_chance for each in found):
        line += ". That looks like a time or a random id. Fix it in the task, and these calls can be shared"
    return line


def _differences(run: Run, c: Comparison) -> list[Difference]:
    chosen = c.divergences[:: max(len(c.divergences) // _CASES_READ, 1)][:_CASES_READ]
    cases = read_cases(run, [each.case_row for each in chosen], (c.baseline, c.candidate))
    pairs = [
        [
            trial
            for name in (c.baseline, c.candidate)
            for trial in cases[each.case_row].trials[name]
            if trial.seed == each.seed
        ]
        for each in chosen
    ]
    add_outputs(run, (trial for pair in pairs for trial in pair), transcripts=True)
    return list(filter(None, (difference(*pair) for pair in pairs)))


def _totals(calls: CallCounts) -> Iterator[str]:
    cost = "at an unknown cost" if calls.spent is None else f"for {dollars(calls.spent)}"
    saver = " and ".join(word for word, used in (("sharing", calls.shared), ("reuse", calls.reused)) if used)
    saved = f"; {saver} saved {dollars(calls.saved)}" if calls.saved else ""
    verb = "was" if calls.sent == 1 else "were"
    yield f"{calls.sent:,} of {count(calls.made, 'call')} {verb} sent, {cost}{saved}"
    troubles = [f"{n:,} {what}" for n, what in ((calls.refused, "refused"), (calls.failed, "failed")) if n]
    if troubles:
        yield f"of the calls that were sent, tries included: {' and '.join(troubles)}"
    if calls.reused:
        replies = count(calls.reused, "reply was", "replies were")
        yield f"{replies} reused from an earlier session, up to {_age(calls.oldest)} old"


def _age(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * size:
            return count(round(seconds / size), unit)
    return count(max(round(seconds), 1), "second")


def _exceptions(run: Run, result: StudyResult) -> Iterator[str]:
    """What was not shared, not priced or not seen."""
    rows = pc.indices_nonzero(is_among(run.cases["study"], [result.plan.name])).to_pylist()
    trials = run.trials.filter(pc.is_in(run.trials["case_row"], to_arrow(rows, pa.int32())))
    if len(result.plan.strategies) > 1:
        for why, times in _commonest(trials["unshared"]):
            yield f"{count(times, 'trial')} sent calls that could not be shared: {why}"
    lacking = " ".join(trials["unknown"].drop_null().unique().to_pylist())
    for why, times in _commonest(trials["why_unknown"]):
        if not any(why in reason for reason in result.incomplete):
            instead = "" if "cost" in lacking else ", so the task's or the study's own figure stands in"
            yield f"{count(times, 'trial')} made calls of unknown cost{instead}: {why}"
    ran = set(trials["strategy"].unique().to_pylist()) & set(result.plan.strategies)
    seen = set(trials.filter(trials["sent"].is_valid())["strategy"].unique().to_pylist())
    if unseen := sorted(ran - seen):
        yield f"no model call of {some(unseen)} was seen. Those of a subprocess, urllib or gRPC would not be"


def _commonest(column: pa.ChunkedArray) -> list[tuple[str, int]]:
    counts = {row["values"]: row["counts"] for row in column.drop_null().value_counts().to_pylist()}
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:2]
