"""Decides for each model call of a session whether it is sent, waits, gets a stored reply or is refused."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator

from pytest_ablate.calls.interruption import uninterrupted
from pytest_ablate.calls.messages import Answer, Ask, Outcome
from pytest_ablate.errors import InputError
from pytest_ablate.session.recorder import Recorder
from pytest_ablate.session.replies import Replies
from pytest_ablate.store.run import UnownedCalls

_CHANGED = "the project sent that host another request, which may have changed what it answers"
_FEWEST_REFUSALS = 3
_IMPATIENT = "the same request was in flight, and its caller could not wait for it"


class Coordinator:
    """The one `Line` of a session. Workers reach it by their channels, so they need no shared disk."""

    def __init__(self, recorder: Recorder, replies: Replies) -> None:
        self.unowned = UnownedCalls()
        self._recorder = recorder
        self._replies = replies
        self._waiting: dict[str, tuple[Ask, Callable[[Answer], None]]] = {}
        self._sent: dict[str, Ask] = {}
        self._leaders: dict[tuple[str | None, str], str] = {}
        """By key and account, the call in flight for whose reply the others wait."""
        self._changed: set[str] = set()
        self._held: set[str] = set()
        """The calls that are waiting for room in the budget."""
        self._refusals: dict[tuple[str, str | None, str], float] = {}
        """By study, strategy and model: the calls refused, or minus infinity once one was answered."""
        self._is_closed = False

    def ask(self, ask: Ask, answer: Callable[[Answer], None]) -> None:
        with uninterrupted(), self._answering(only=ask.id):
            self._waiting[ask.id] = (ask, answer)

    def hurry(self, call: str) -> None:
        with uninterrupted(), self._answering(only=call):
            if call in self._waiting:
                ask, answer = self._waiting[call]
                self._waiting[call] = (dataclasses.replace(ask, may_wait=False), answer)

    def release(self, call: str) -> None:
        with uninterrupted(), self._answering():
            if (ask := self._sent.get(call)) and self._leaders.get((ask.key, ask.account)) == call:
                del self._leaders[ask.key, ask.account]
                self._sent[call] = dataclasses.replace(ask, key=None)

    def finish(self, outcome: Outcome) -> None:
        with uninterrupted(), self._answering():
            waiting = self._waiting.pop(outcome.id, None)
            if waiting and outcome.id in self._held:  # it ran out of time, for want of room
                self._recorder.out_of_budget(waiting[0].study)
            self._held.discard(outcome.id)
            if ask := self._sent.pop(outcome.id, None):
                self._settle(ask, outcome)
        if waiting:  # its trial has ended, and its thread must not wait for ever
            waiting[1](Answer("refused"))

    def host_changed(self, host: str) -> None:
        with uninterrupted(), self._answering():
            self._changed.add(host)

    def abandon(self, call: str) -> None:
        """Its worker has died. If it was sent, it may be billed."""
        with self._recorder.lock:
            ask = self._sent.get(call)
            cost = ask and (self._recorder.budget.usual_cost(ask.model) or ask.least)
        self.finish(Outcome(call, cost or 0.0))

    def close(self) -> None:
        """Calls that come later, as from a fixture's teardown, are sent as they are."""
        with uninterrupted(), self._answering():
            self._is_closed = True
            with self._storing():
                self._replies.close()

    @contextlib.contextmanager
    def _answering(self, only: str | None = None) -> Iterator[None]:
        """Make a change, then answer those who need wait no longer. Answers are sent without the lock."""
        answered = []
        with self._recorder.lock:
            yield
            for call in [only] if only else list(self._waiting):
                if call in self._waiting and (answer := self._decide(self._waiting[call][0])):
                    answered.append((self._waiting.pop(call)[1], answer))
        for tell, answer in answered:
            tell(answer)

    def _decide(self, ask: Ask) -> Answer | None:
        """None if it is to wait."""
        if self._is_closed:
            return Answer("sent")
        unshared = _CHANGED if ask.key and ask.host in self._changed else None
        if ask.key and not unshared:
            if (ask.key, ask.account) in self._leaders:
                if ask.may_wait:
                    return None
                unshared = _IMPATIENT
            else:
                with self._storing():
                    if found := self._replies.find(ask):
                        self._note_answer(ask, None)
                        return found
        budget, can_wait = self._recorder.budget, ask.may_wait and not ask.holds_a_stream
        is_admitted = ask.is_only_counted or budget.admit_request(
            ask.id, ask.model, ask.least, ask.most, can_wait=can_wait
        )
        if not is_admitted and can_wait and budget.has_requests_in_flight:
            self._held.add(ask.id)
            return None
        was_held = ask.id in self._held
        self._held.discard(ask.id)
        if not is_admitted:
            self._recorder.out_of_budget(ask.study)
            return Answer("refused")
        self._sent[ask.id] = ask = dataclasses.replace(ask, key=None) if unshared else ask
        if ask.key:
            self._leaders[ask.key, ask.account] = ask.id
        return Answer("sent", estimate=budget.usual_cost(ask.model), unshared=unshared, was_held=was_held)

    def _settle(self, ask: Ask, outcome: Outcome) -> None:
        arm = (ask.study, ask.strategy) if ask.study and ask.strategy else None
        cost = outcome.cost if arm or outcome.is_real else 0.0
        is_priced = outcome.is_answered and not (outcome.why_unknown and cost)
        self._recorder.budget.settle_request(ask.id, ask.model, arm, cost, is_answered=is_priced)
        if arm is None and outcome.is_real:
            self.unowned += UnownedCalls(1, cost, int(bool(outcome.why_unknown)))
            if outcome.why_unknown and not ask.is_only_counted:
                self._recorder.cost_is_unknown(None, None, outcome.why_unknown)
        if outcome.refusal or outcome.is_answered:
            self._note_answer(ask, outcome.refusal)
        if ask.key:
            del self._leaders[ask.key, ask.account]
        if not self._is_closed and arm and ask.host not in self._changed:
            with self._storing():
                self._replies.note(ask, outcome)

    def _note_answer(self, ask: Ask, refusal: str | None) -> None:
        """A refusal is the application's to handle. But a model that refuses every call is an outage."""
        if ask.study is None or ask.fallbacks:
            return
        key = (ask.study, ask.strategy, ask.model)
        before = self._refusals.get(key, 0)
        self._refusals[key] = before + 1 if refusal else -math.inf
        if self._refusals[key] == _FEWEST_REFUSALS:
            why = (
                f"every call of {ask.strategy} to one model was refused: {refusal}. "
                "If that is meant, give the task fallbacks=True."
            )
            self._recorder.note_unapplied(ask.study, [why], str(key))
        elif before >= _FEWEST_REFUSALS and not refusal:
            self._recorder.note_unapplied(ask.study, [], str(key))

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        """A damaged store or a full disk stops the session. It must not reach the application as an error."""
        try:
            yield
        except InputError as error:
            for study in self._recorder.recorded:
                self._recorder.cut_short(study, str(error))
