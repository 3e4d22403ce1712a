"""One model call, from the request that a hook shows to its entry in the trial's log.

A hook calls `wait`, sends the request or plays the reply that it is given, and calls `begin`. It reads each
piece of the body within `reading`, and hands it to `took`. A call that stops short ends in `close` or `fail`.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar

from pytest_ablate.calls.billing import Bill, Billing
from pytest_ablate.calls.clock import off_the_clock, refund_since, replay_until, replayed_seconds
from pytest_ablate.calls.ending import Ending, ending_of, is_outage
from pytest_ablate.calls.interruption import uninterrupted
from pytest_ablate.calls.kit_client import KIT_CLIENT
from pytest_ablate.calls.log import RecordedTrial, book, metric_name, until_answered
from pytest_ablate.calls.messages import Answer, Ask, Line, Outcome
from pytest_ablate.calls.prices import Prices, version_of
from pytest_ablate.calls.reply import NO_BUDGET, Playback, Reply
from pytest_ablate.calls.request import UNIX_SOCKET, Request, digest_of
from pytest_ablate.calls.response import MALFORMED
from pytest_ablate.calls.roles import owner_and_role
from pytest_ablate.calls.servers import Servers
from pytest_ablate.calls.transfer import Transfer
from pytest_ablate.calls.turns import reply_turns, request_turns
from pytest_ablate.calls.unowned import Unowned
from pytest_ablate.store.redact import redact
from pytest_ablate.store.transcript import Exchange, Turn
from pytest_ablate.study.trial import current_trial

T = TypeVar("T")
_LONGEST_WAIT = 600.0
_NEGLECTED = "the application left the reply unread for a while, so its timing is not the model's"


@dataclass(frozen=True)
class Services:
    """What the calls of one process have in common."""

    line: Callable[[], Line]
    prices: Prices
    servers: Servers
    unowned: Unowned
    keeps_text: bool
    leading: set[Call] = field(default_factory=set)
    """The calls that are being read, and for whose replies others may be waiting."""


class Call:
    """One request to a model, and its response."""

    def __init__(self, request: Request, services: Services) -> None:
        self.id = os.urandom(8).hex()
        self.transfer = Transfer(request.api)
        self.is_reading = False
        self._request, self._services = request, services
        self._kit = KIT_CLIENT.get()
        self._running = current_trial()
        owner, self._role = owner_and_role(self._running)
        if isinstance(owner, RecordedTrial) and owner.has_timed_out and not _has_running_loop():
            raise SystemExit  # as its thread is about to be told anyway, and before it pays for more
        self._trial = owner if isinstance(owner, RecordedTrial) and owner.owns_calls else None
        self._answer = Answer("sent")
        self._is_real = True
        self._is_waiting = False
        self._unfinished = threading.Lock()
        self._turns = _readable(request_turns, request)
        characters, price = (
            sum(len(turn.text) for turn in self._turns),
            self._kit.price if self._kit else None,
        )
        self._billing = Billing(request, characters, services.prices, price)
        self._digest = digest_of([request.digest, request.account, self._role])
        self._key: str | None = None
        self._unshared: str | None = None
        self._server = services.servers.at(request.host) if self._trial else None
        for credential in request.secrets:
            _keep_secret(credential)
        if self._trial is None:
            services.unowned.note(self._digest)
        else:
            self._join(self._trial)
        self._asked = time.perf_counter()

    def wait(self) -> Playback | None:
        """Wait for the request's turn. Return its reply, or None if it is to be sent."""
        # The call that it would wait for may need this very thread's event loop to turn.
        future = self._ask(may_wait=not _has_running_loop())
        with contextlib.suppress(TimeoutError):
            future.result(self._patience)
        if not future.done():
            self._services.line().hurry(self.id)
        return self._go_on(future.result())

    async def wait_async(self) -> Playback | None:
        if not _has_running_loop():  # as under trio
            return self._go_on(self._ask(may_wait=False).result())
        future = self._ask(may_wait=True)
        if not future.done():
            waiting = asyncio.wrap_future(future)
            await asyncio.wait([waiting], timeout=self._patience)
            if not future.done():
                self._services.line().hurry(self.id)
                await asyncio.wait([waiting])
        return self._go_on(future.result())

    def begin(self, status: int, headers: Iterable[tuple[str, str]], *, is_real: bool = True) -> None:
        """The headers have come. `is_real` is False where a mock in this process made them."""
        self._is_real = is_real
        self.transfer.begin(status, headers)
        if is_outage(status):
            self.end()  # a client may try again without reading the body
            return
        if self._trial:
            self._trial.call_log().open_replies.add(self.id)
        if self._key and self._answer.source == "sent":
            self._services.leading.add(self)

    @property
    def lacks_only_its_end(self) -> bool:
        """Whether the model has finished, and the last events of its stream are still unread."""
        if self._unfinished.locked() or self._answer.source == "refused":
            return False
        content = self.transfer.content()
        return content.is_stream and content.is_known and content.is_finished and not content.is_whole

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """The client waits for the next piece of the body."""
        self.transfer.reading()
        self.is_reading = True
        try:
            yield
        except BaseException as error:
            self.fail(error)
            raise
        finally:
            self.is_reading = False

    def took(self, piece: bytes, *, is_last: bool) -> None:
        self.transfer.add(piece)
        if is_last:
            self.end()

    def end(self) -> None:
        """The body has been read to its end."""
        self._finish(lambda: ending_of(self.transfer, at_end=True))

    def close(self) -> None:
        """The client reads no more, or its trial has ended."""
        self._finish(lambda: ending_of(self.transfer, at_end=False))

    def fail(self, error: BaseException, *, has_arrived: bool = True) -> None:
        """The client raised. `has_arrived` is False where the request cannot have reached the server."""
        is_cancelled = isinstance(error, asyncio.CancelledError)
        why = "it timed out or was cancelled" if is_cancelled else f"{type(error).__name__}: {error!s:.200}"
        if has_arrived:
            self._finish(lambda: ending_of(self.transfer, at_end=False, error=why))
        else:
            self._finish(lambda: Ending("failed", f"no connection ({why})"))

    @property
    def _patience(self) -> float:
        return min(self._request.timeout or _LONGEST_WAIT, _LONGEST_WAIT)

    def _join(self, trial: RecordedTrial) -> None:
        """Enter the trial's log, and find the key that the same call of another strategy has."""
        request, log = self._request, trial.call_log()
        with log.lock:
            self._number = next(log.numbers)
            self._occurrence = log.take(self._digest, is_own=self._role is None)
            log.in_flight[self.id] = self.close
        on_socket = (
            UNIX_SOCKET in request.headers and "a server on a Unix socket may be the application itself"
        )
        stateful = request.state and f"their `{request.state}` depends on what the provider keeps or runs"
        self._unshared = (
            trial.rules.unshared or stateful or on_socket or (self._server and self._server.unshared) or None
        )
        if not self._unshared:
            where = (trial.rules.study, trial.task, trial.case_id, trial.seed, self._role)
            when = (trial.earlier_attempts + trial.attempt, self._occurrence)
            self._key = digest_of([where, when, request.digest, request.timeout])

    def _ask(self, *, may_wait: bool) -> Future[Answer]:
        request, trial = self._request, self._trial
        ask = Ask(
            self.id,
            request.host,
            f"{self._role or 'strategy'} {request.host} {request.model}",
            trial.rules.study if trial else None,
            trial.strategy if trial else None,
            self._key,
            request.account,
            self._server.identity if self._server else "",
            is_chained=request.state == "previous_response_id",
            least=self._billing.least,
            most=self._billing.most,
            may_wait=may_wait,
            holds_a_stream=bool(trial and trial.call_log().open_replies),
            fallbacks=bool(trial and trial.rules.fallbacks and not self._role),
            is_only_counted=not trial and self._services.unowned.is_another_tests,
        )
        self._answer = Answer("refused")  # until it is known, nothing has been sent or paid for
        self._is_waiting = True
        future: Future[Answer] = Future()
        if self._unfinished.locked():  # its trial has ended meanwhile
            future.set_result(self._answer)
        else:
            self._services.line().ask(ask, future.set_result)
        return future

    def _go_on(self, answer: Answer) -> Playback | None:
        self._answer, self._is_waiting = answer, False
        if answer.source == "refused":
            return Playback(NO_BUDGET, None)
        if answer.reply is None:
            self.transfer = Transfer(self._request.api)
            refund_since(self._asked, self._running)  # the wait was none of the strategy's doing
            return None
        reply = Reply.from_bytes(answer.reply)
        if not answer.is_paced:
            self._replayed_until = replayed_seconds() + reply.seconds
        return Playback(reply, self._asked if answer.is_paced else None)

    def _finish(self, ending: Callable[[], Ending]) -> None:
        """Only the first end of a call counts."""
        with uninterrupted():
            if self._unfinished.acquire(blocking=False):
                self._conclude(ending)

    def _conclude(self, ending: Callable[[], Ending]) -> None:
        self._services.leading.discard(self)
        self.transfer.reading()  # from here on, the time is not the client's
        with off_the_clock():
            ended = ending()
            bill = self._billing.bill(ended, self._answer)
            self._services.line().finish(self._outcome(ended, bill))
            if self._trial:
                self._log(self._trial, ended, bill)
            else:
                failure = self._failure(ended) if ended.is_outage else None
                self._services.unowned.note(self._digest, failure, is_priced=bill.paid is not None)

    def _outcome(self, ended: Ending, bill: Bill) -> Outcome:
        transfer, content = self.transfer, ended.content
        is_answered = ended.kind == "answered" and self._answer.source == "sent"
        reply = None
        if self._key and is_answered and content.is_known and self._is_real and not transfer.is_neglected:
            reply = transfer.reply().to_bytes() if self._server and self._server.is_up else None
        # A stream can spell a secret over several events, so its text is searched as well.
        texts = (
            [turn.text for turn in _readable(reply_turns, content.data)]
            if reply and content.is_stream
            else []
        )
        holds_secret = reply is not None and any(map(redact.finds, [reply.decode(errors="replace"), *texts]))
        version = version_of(content.data) if is_answered else ""
        is_foreign = is_answered and not content.is_known and self._request.api != "other"
        refusal = self._failure(ended) if ended.kind == "refused" or is_foreign else None
        why_unknown = self._billing.why_unknown(ended, bill) if bill.paid is None else None
        return Outcome(
            self.id,
            bill.charged,
            why_unknown,
            refusal,
            is_answered,
            reply,
            holds_secret,
            version,
            self._is_real,
        )

    def _log(self, trial: RecordedTrial, ended: Ending, bill: Bill) -> None:
        log, answer, place = trial.call_log(), self._answer, (self._digest, self._occurrence)
        totals = log.totals
        with log.lock:
            del log.in_flight[self.id]
            log.open_replies.discard(self.id)
            log.was_held |= answer.was_held or (self._is_waiting and trial.rules.has_budget)
            if self._role:
                log.of_roles.add(place)
            if ended.kind not in ("answered", "left"):
                log.give_back(*place)
            if answer.source == "refused":
                if self._is_waiting:
                    log.failures[place] = self._failure(ended)
                log.is_refused |= not self._is_waiting
                return
            totals.sources[answer.source] += 1
            totals.metered += bill.charged
            totals.refused += ended.kind == "refused" and not self._kit
            totals.failed += ended.is_outage
            totals.oldest = max(totals.oldest, answer.age)
            neglected = (
                _NEGLECTED if self._key and answer.source == "sent" and self.transfer.is_neglected else None
            )
            totals.unshared = totals.unshared or self._unshared or answer.unshared or neglected
            if ended.is_outage:
                is_redirect = 300 <= (self.transfer.status or 0) < 400
                failed = until_answered(by_role=bool(self._role)) if is_redirect else place
                log.failures[failed] = self._failure(ended)
            else:
                log.note_answer(place, by_role=bool(self._role))
            if ended.kind == "unanswered" and bill.tokens is None:
                log.unanswered[place] = metric_name("cost", self._role)
                totals.lost += bill.paid or 0.0
            elif ended.kind != "failed" and not (ended.kind == "refused" and self._kit):
                # A refusal of the kit's is its finding out which options a server takes.
                self._count(trial, ended, bill)
            if self._services.keeps_text:
                log.transcript.add(self._exchange(ended, bill))

    def _count(self, trial: RecordedTrial, ended: Ending, bill: Bill) -> None:
        """Add the call to the trial's metrics."""
        totals, tokens = trial.call_log().totals, bill.tokens
        figures = {
            "calls": 1.0,
            "input_tokens": tokens.input if tokens else None,
            "output_tokens": tokens.output if tokens else None,
            "cost": bill.cost,
        }
        for figure, value in figures.items():
            name = metric_name(figure, self._role)
            if value is None:
                totals.unknown.setdefault(name, self._billing.why_unknown(ended, bill))
            elif not self._kit:
                totals.seen[name] += value
        if self._kit and self._running:
            self._kit.is_booked = True
            book(self._running, **figures)
        totals.unpriced[metric_name("cost", self._role)] += bill.paid is None
        if self._answer.source != "sent":
            totals.saved += bill.cost or 0.0
            if not self._answer.is_paced:
                replay_until(self._replayed_until, self._running)

    def _failure(self, ended: Ending) -> str:
        why = ended.describe(with_text=self._services.keeps_text) or "the reply is not in the form of its API"
        return redact(f"{self._request.model} at {self._request.host}: {why}")

    def _exchange(self, ended: Ending, bill: Bill) -> Exchange:
        request, tokens, source = self._request, bill.tokens, self._answer.source
        assert source != "refused"
        return Exchange(
            self._number,
            self._role,
            f"{request.address.scheme}://{request.host}{request.address.path}",
            request.model,
            self._digest[:8],
            source,
            round(self.transfer.seconds, 4),
            self._turns,
            ()
            if ended.content.error or not ended.content.data
            else _readable(reply_turns, ended.content.data),
            tokens.input if tokens else None,
            tokens.output if tokens else None,
            bill.cost,
            ended.describe(with_text=True),
        )


def _readable(read: Callable[[T], list[Turn]], source: T) -> list[Turn]:
    try:
        return read(source)
    except MALFORMED:
        return [Turn("unreadable", "")]


@functools.lru_cache(maxsize=256)
def _keep_secret(credential: str) -> None:
    """A key that the code holds is in no variable. One without a digit is a word, such as `not-needed`."""
    if any(map(str.isdigit, credential)):
        redact.note({"API_KEY": credential})


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
