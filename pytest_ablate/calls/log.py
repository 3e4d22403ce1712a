"""The calls of one trial while it runs, and the figures that they add to its record."""

from __future__ import annotations

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pytest_ablate.calls.roles import owner_and_role
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.store.transcript import Transcript
from pytest_ablate.study.trial import Trial

FIGURES = ("calls", "input_tokens", "output_tokens", "cost")
"""The metrics that a model call adds to."""
_first_call = threading.RLock()


class Outage(Exception):
    """A model call of the trial failed for good, and the application went on without it."""

    @classmethod
    def of(cls, failure: str) -> Outage:
        return cls(
            f"a model call failed for good, and the application went on without it: {failure}. "
            "If it is meant to, give the task fallbacks=True."
        )


@dataclass(frozen=True)
class CallRules:
    """How the calls of one task's trials are treated."""

    study: str
    unshared: str | None = None
    """Why they are never shared."""
    fallbacks: bool = False
    has_budget: bool = False
    is_owner: bool = True
    """False for an audit's trials, which are no part of the run."""


class RecordedTrial(Trial):
    """A trial whose model calls are seen."""

    rules: CallRules
    earlier_attempts = 0
    """Those of the session that this one resumes, whose replies must not be given again."""
    has_ended = False
    has_timed_out = False
    calls: CallLog | None = None

    @property
    def owns_calls(self) -> bool:
        return self.rules.is_owner and not self.has_ended

    def call_log(self) -> CallLog:
        with _first_call:
            self.calls = self.calls or CallLog()
            return self.calls

    def retry(self) -> RecordedTrial:
        again = super().retry()
        again.rules, again.earlier_attempts = self.rules, self.earlier_attempts
        if self.calls:
            again.calls = self.calls.for_retry(self.calls.totals)
        return again


class Totals:
    """What all the attempts at a trial have used."""

    def __init__(self) -> None:
        self.seen: defaultdict[str, float] = defaultdict(float)
        """By metric, the calls of the application's own clients. The task may log the same."""
        self.booked: defaultdict[str, float] = defaultdict(float)
        """By metric, what the kit's models logged."""
        self.unknown: dict[str, str] = {}
        """Each metric to which some call added an unknown amount, and why."""
        self.unpriced: Counter[str] = Counter()
        """By metric of cost, the calls of unknown cost that were sent."""
        self.sources: Counter[str] = Counter()
        self.refused = self.failed = 0
        self.unshared: str | None = None
        self.saved = 0.0
        self.lost = 0.0
        """The estimated cost of the requests that got no answer."""
        self.metered = 0.0
        """The dollars that the budget has been charged, request by request."""
        self.oldest = 0.0


class CallLog:
    """The calls of one attempt. They come from any thread, so whoever changes it holds its lock."""

    def __init__(self, totals: Totals | None = None) -> None:
        self.lock = threading.RLock()
        self.totals = totals or Totals()
        self.transcript = Transcript()
        self.numbers = itertools.count()
        self.in_flight: dict[str, Callable[[], None]] = {}
        """For each call that has not ended, what ends it."""
        self.failures: dict[tuple[str, int], str] = {}
        """By request and occurrence, why its last try failed."""
        self.unanswered: dict[tuple[str, int], str] = {}
        """Those of them that may have been billed, each with its metric of cost."""
        self.of_roles: set[tuple[str, int]] = {until_answered(by_role=True)}
        """The requests of a judge or a simulated user, whose failure no fallback excuses."""
        self.open_replies: set[str] = set()
        self.is_refused = False
        self.was_held = False
        """Whether a call had to wait for room in the budget."""
        self._taken: defaultdict[str, set[int]] = defaultdict(set)
        self._requests: dict[tuple[str, int], None] = {}
        self._asked: dict[str, bool] = {}
        """Each request, and whether it was first made after a failure."""
        self._asked_earlier: dict[str, bool] = {}
        """The same of the earlier attempts."""
        self._carried: set[tuple[str, int]] = set()
        """The failures of the earlier attempts."""
        self._went_on: set[bool] = set()
        """Whether the strategy (True), or a role (False), has gone past a failed call without making it."""

    def for_retry(self, totals: Totals) -> CallLog:
        """The next attempt's log, in which a failure stands until that call is made again.

        An application that has a circuit breaker, or that cached its fallback, may leave the call out.
        """
        again = CallLog(totals)
        again.failures, again.of_roles = dict(self.failures), set(self.of_roles)
        again._carried = set(self.failures)
        again._asked_earlier = self._asked | self._asked_earlier
        return again

    def take(self, digest: str, *, is_own: bool) -> int:
        """Which occurrence of this request a call is. `is_own` says that the strategy makes it."""
        taken = self._taken[digest]
        occurrence = len(taken) if len(taken) not in taken else min(set(range(len(taken))) - taken)
        taken.add(occurrence)
        self._asked.setdefault(digest, not self.failures.keys() <= self._carried)
        if self._carried:
            self._follow_retry((digest, occurrence), is_own=is_own)
        if is_own:
            self._requests[digest, occurrence] = None
        return occurrence

    def _follow_retry(self, place: tuple[str, int], *, is_own: bool) -> None:
        """A retry gets fresh replies, so it may word a failed request differently.

        A new request takes the place of the failed ones, unless the retry has already left one of them out.
        """
        carried = {failed for failed in self._carried if (failed not in self.of_roles) == is_own}
        came_after = self._asked_earlier.get(place[0])
        if place in carried:
            self._carried.remove(place)
        elif came_after and carried:
            self._went_on.add(is_own)
        elif came_after is None and is_own not in self._went_on:
            self._carried -= carried
            for failed in carried:
                self.failures.pop(failed, None)

    def note_answer(self, place: tuple[str, int], *, by_role: bool) -> None:
        """Forget the failures that this answer mends."""
        self.failures.pop(until_answered(by_role=by_role), None)
        self.failures.pop(place, None)
        self.unanswered.pop(place, None)

    def give_back(self, digest: str, occurrence: int) -> None:
        """After a failure, so that a client's retry is the same occurrence."""
        self._taken[digest].discard(occurrence)

    def failure(self, *, fallbacks: bool) -> str | None:
        """Why a call failed for good, if one did that the task does not allow to."""
        failures = (why for place, why in self.failures.items() if not fallbacks or place in self.of_roles)
        return next(failures, None)

    def end(self) -> None:
        """End the calls that the attempt left open."""
        for abandon in list(self.in_flight.values()):
            abandon()
        for metric in self.unanswered.values():
            self.totals.unknown.setdefault(metric, "a request got no answer, and may have been billed")

    def add_to(self, record: TrialRecord, declared: float | None) -> dict[str, float]:
        """Fill in the record, whose metrics are so far the task's own. Return its metrics, unknown or not."""
        totals, logged = self.totals, record.metrics or {}
        own = {name: round(value - totals.booked.get(name, 0.0), 12) for name, value in logged.items()}
        known = dict(logged)
        for name, seen in totals.seen.items():
            known[name] = totals.booked.get(name, 0.0) + max(own.get(name, 0.0), seen)
        unknown = {name: why for name, why in totals.unknown.items() if not own.get(name)}
        record.metrics = {name: value for name, value in known.items() if name not in unknown}
        record.unpriced = sum(count for name, count in totals.unpriced.items() if name in unknown) or None
        record.why_unknown = next(
            (totals.unknown[n] for n in sorted(unknown or totals.unknown, key=_costs_first)), None
        )
        if "cost" in unknown and declared is not None:
            record.metrics = {**record.metrics, "cost": max(declared, known.get("cost", 0.0))}
            del unknown["cost"]
        record.unknown = " ".join(sorted(unknown)) or None
        if totals.sources:
            record.sent, record.shared, record.reused = (
                totals.sources[n] for n in ("sent", "shared", "reused")
            )
            record.requests = " ".join(digest[:8] for digest, _ in self._requests)
            record.saved, record.reply_age, record.unshared = totals.saved, totals.oldest, totals.unshared
            record.metered, record.refused, record.failed = totals.metered, totals.refused, totals.failed
            record.transcript = self.transcript.to_text()
        return known


def book(trial: Trial, **figures: float | None) -> None:
    """Log what one of the kit's models used. A task's own figures add to these, and never repeat them."""
    trial.log(**figures)
    owner, role = owner_and_role(trial)
    if isinstance(owner, RecordedTrial):
        log = owner.call_log()
        with log.lock:
            for name, value in figures.items():
                log.totals.booked[metric_name(name, role)] += value or 0.0


def until_answered(*, by_role: bool) -> tuple[str, int]:
    """In place of a request: a failure that the next answer mends, such as a redirect.

    A judge's answer mends no failure of the strategy's own.
    """
    return ("role" if by_role else "", 0)


def metric_name(figure: str, role: str | None) -> str:
    return f"{role}_{figure}" if role else figure


def _costs_first(metric: str) -> bool:
    return not metric.endswith("cost")
