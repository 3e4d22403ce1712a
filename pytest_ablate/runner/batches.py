"""A task with `batch=`: one call gives the trials of many cases, which share its time and its costs."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat

from pytest_ablate.calls.log import RecordedTrial, Totals
from pytest_ablate.files import short_hash
from pytest_ablate.runner import results
from pytest_ablate.runner.budget import declared_cost
from pytest_ablate.runner.results import NoScoreError
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.study.blocks import Block, interleaved
from pytest_ablate.study.study import Study
from pytest_ablate.study.trial import is_cost, is_counter
from pytest_ablate.text import count

_DIVIDED = ("spent", "metered", "saved")
_COUNTED_ONCE = ("sent", "shared", "reused", "refused", "failed")
_FOR_EACH = ("requests", "reply_age", "unshared", "unpriced", "unknown", "why_unknown", "touched")
"""What becomes of the fields of a call's record: an equal part for each case, all for one, or a copy."""


def in_batches(block: Block, size: int) -> Iterator[list[tuple[int, int, str]]]:
    """The case, seed and strategy of the trials of each batch. Each strategy goes first as often."""
    indices = block.indices()
    for start in range(0, len(indices), size):
        cases = indices[start : start + size]
        for _, seed, name in interleaved([cases[0] // len(cases)], block.seeds, block.strategies):
            yield [(case, seed, name) for case in cases]


@dataclass(frozen=True)
class Share:
    """One case's part in what one call measured."""

    fields: Mapping[str, Any]
    metrics: Mapping[str, float]
    calls_were_seen: bool
    had_outage: bool


class BatchTrial(RecordedTrial):
    """The trial of one case of a batch. The task never sees it."""

    shares: tuple[Share, ...] = ()
    """One for each call that held its case."""
    index: int

    def retry(self) -> BatchTrial:
        again = super().retry()
        assert isinstance(again, BatchTrial)
        again.shares, again.index = self.shares, self.index
        return again

    def add_shares(self, record: TrialRecord) -> None:
        """Amounts add up over all its calls. Anything else is the last call's."""
        if not self.shares:
            return
        last = self.shares[-1]
        amounts: defaultdict[str, float] = defaultdict(int)
        spent_alone, record.attempts = record.spent or 0.0, max(len(self.shares), self.attempt)
        vars(record).update({**last.fields, "notes": record.notes or last.fields.get("notes")})
        if len(self.shares) > 1:
            for name in (*_DIVIDED, *_COUNTED_ONCE):
                setattr(record, name, sum(share.fields.get(name, 0) for share in self.shares) or None)
        for share in self.shares:
            for name, value in share.metrics.items():
                amounts[name] = value + (amounts[name] if is_counter(name) else 0)
        if amounts:
            own = record.metrics or {}
            record.metrics = {**amounts, **own}
            for name in filter(is_counter, own.keys() & amounts.keys()):
                # A task may log, case by case, the cost of the very calls that were seen.
                overlap = min(own[name], amounts[name]) if last.calls_were_seen else 0.0
                record.metrics[name] = own[name] + amounts[name] - overlap
                spent_alone -= overlap if is_cost(name) else 0.0
        if any("spent" in share.fields for share in self.shares):
            record.spent = sum(share.fields.get("spent", 0.0) for share in self.shares) + spent_alone
        elif spent_alone:
            record.spent = spent_alone
        if record.status == "error" and last.calls_were_seen and record.used_attempts is None:
            # After an outage the replies so far are sound, and a resumed run is given them again.
            record.used_attempts = self.earlier_attempts + self.attempt - last.had_outage


class Misuse(NoScoreError):
    """A fault of the task on any cases. No smaller batch is tried, and `on_error` does not apply."""


class _CallTrial(RecordedTrial):
    """The trial of a call on several cases."""

    def log(self, /, **metrics: SupportsFloat | None) -> None:
        for name, value in metrics.items():
            if value is not None and not is_counter(name) and self.metrics.get(name, value) != value:
                raise Misuse(
                    f"the metric {name!r} was logged twice for one batch, and every case would get the last "
                    "value. Give each case its own, with Result(score, metrics={…})"
                )
        super().log(**metrics)


def trial_of_call(members: Sequence[BatchTrial], earlier: RecordedTrial | None) -> RecordedTrial:
    """What the task sees as its trial. Every strategy gets the same seeds for the same cases."""
    first = members[0]
    name = first.case_id if len(members) == 1 else short_hash([member.case_id for member in members])
    trial = (RecordedTrial if len(members) == 1 else _CallTrial)(first.task, name, first.strategy, first.seed)
    trial.rules, trial.attempt = first.rules, first.attempt
    trial.earlier_attempts = max(member.earlier_attempts for member in members)
    if earlier and earlier.calls and earlier.calls.failures:
        trial.calls = earlier.calls.for_retry(Totals())
    return trial


def share_out(
    call: RecordedTrial, seconds: float, members: Sequence[BatchTrial], study: Study, first_row: int
) -> float:
    """Give each case its part of what a call measured. Return its part of the time."""
    size, whole = len(members), TrialRecord(0, call.strategy, call.seed)
    declared = declared_cost(study.cost, call.strategy)
    results.add_measurements(whole, call, seconds, declared and declared * size)
    found = {name: value for name, value in vars(whole).items() if value is not None}
    metrics = {name: v / size if is_counter(name) else v for name, v in (whole.metrics or {}).items()}
    fields = {name: found[name] / size for name in _DIVIDED if name in found}
    fields |= {name: found[name] for name in (*_FOR_EACH, "notes") if name in found}
    if size > 1:
        fields |= {"batch": first_row + members[0].index, "batch_figures": "\n".join(["seconds", *metrics])}
    share = Share(fields, metrics, bool(call.calls), bool(call.calls and call.calls.failures))
    once = {name: found[name] for name in (*_COUNTED_ONCE, "transcript") if name in found}
    members[0].shares += (replace(share, fields=fields | once),)
    for member in members[1:]:
        member.shares += (share,)
    return float(found["seconds"]) / size


def one_for_each(returned: Any, given: list[Any], in_order: Sequence[Any]) -> list[Any]:
    """What a task returned, as each case's result. It was `given` a list that held its cases `in_order`."""
    size = len(in_order)
    is_shuffled = len(given) == size and any(map(operator.is_not, given, in_order))
    index = returned.index.tolist() if hasattr(returned, "iloc") else []
    if (is_shuffled and {*map(id, given)} == {*map(id, in_order)}) or (
        index != [*range(size)] and {*index} == {*range(size)}
    ):
        raise Misuse("it put its cases or their results in another order. Return them in the order given")
    is_sequence = hasattr(returned, "__len__") and not isinstance(returned, str | bytes | Mapping | Set)
    if not is_sequence or getattr(returned, "ndim", 1) != 1:
        raise NoScoreError(
            f"a task with batch= returns a list or an array with a score or a Result for each case, "
            f"not {returned!r:.60}"
        )
    if len(returned) != size:
        raise NoScoreError(
            f"it was given {count(size, 'case')}, and returned {count(len(returned), 'result')}"
        )
    values = returned.tolist() if hasattr(returned, "tolist") else returned
    return [NoScoreError("its result is None, which is no score") if v is None else v for v in values]
