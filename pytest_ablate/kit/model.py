"""The model interface: seeds, the call cache and a trial's accounts, the same for every back end."""

from __future__ import annotations

import abc
import asyncio
import base64
import contextvars
import operator
import random
import threading
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar, Unpack

from pytest_ablate.errors import InputError
from pytest_ablate.kit.cache import CallCache
from pytest_ablate.kit.calls import Answer, Message, ModelError, Options, Reply, Request, ToolCall
from pytest_ablate.kit.clock import off_the_clock
from pytest_ablate.study.trial import current_trial

T = TypeVar("T")
Chat = str | Sequence[Message]


class Model(abc.ABC):
    """A language model. A back end defines `identity` and `_generate`."""

    _cache: CallCache | None = None
    _price: tuple[float, float] | None = None

    def __init__(self, *, cache: bool | CallCache = False, price: tuple[float, float] | None = None) -> None:
        """`price` is in dollars for a million input tokens and for a million output tokens."""
        if price is not None and not (
            isinstance(price, tuple | list) and len(price) == 2 and min(price) >= 0
        ):
            raise InputError(f"price is (input, output) in dollars for a million tokens, not {price!r}.")
        self._cache = CallCache() if cache is True else cache or None
        self._price = price

    def chat(self, messages: Chat, *, system: str | None = None, **options: Unpack[Options]) -> Reply:
        """Answer a user's text or a list of messages."""
        return self.sample(_as_messages(messages, system), 1, **options)[0]

    def complete(self, prompt: str, **options: Unpack[Options]) -> Reply:
        """Continue text, with no chat template."""
        return self.sample(prompt, 1, **options)[0]

    def sample(self, prompt: Chat, k: int, **options: Unpack[Options]) -> list[Reply]:
        """K continuations of text, or K answers to a list of messages."""
        replies: list[Reply] = []
        for request in self._split(_as_request(prompt, k, options)):
            call = self._open(request)
            with self._booking_failure():
                replies += self._close(call, call.cached or self._generate(request))
        return replies

    async def achat(self, messages: Chat, *, system: str | None = None, **options: Unpack[Options]) -> Reply:
        return (await self.asample(_as_messages(messages, system), 1, **options))[0]

    async def acomplete(self, prompt: str, **options: Unpack[Options]) -> Reply:
        return (await self.asample(prompt, 1, **options))[0]

    async def asample(self, prompt: Chat, k: int, **options: Unpack[Options]) -> list[Reply]:
        replies: list[Reply] = []
        for request in self._split(_as_request(prompt, k, options)):
            call = await in_thread(self._open, request)
            with self._booking_failure():
                replies += self._close(call, call.cached or await self._agenerate(request))
        return replies

    @abc.abstractmethod
    def identity(self) -> str:
        """Which model this is, the same on every machine."""

    def ablate_fingerprint(self) -> str:
        """Other weights under the same name are another strategy, or another task."""
        return self.identity()

    def _build(self) -> str:
        """Whatever else decides the answers on this machine."""
        return ""

    def _load(self) -> None:  # noqa: B027
        """Get ready for `_generate`. No trial is charged for the time."""

    def _split(self, request: Request) -> list[Request]:
        """The calls that it takes to serve a request."""
        return [request]

    @abc.abstractmethod
    def _generate(self, request: Request) -> Answer: ...

    async def _agenerate(self, request: Request) -> Answer:
        return await in_thread(self._generate, request)

    def _open(self, request: Request) -> _Call:
        with off_the_clock():
            key = (self.identity(), self._build(), vars(request)) if self._cache else ()
            if self._cache and (entry := self._cache.get(*key)):
                return _Call(key, 0.0, _unpack(entry), entry["seconds"])
            self._load()
        return _Call(key, time.perf_counter())

    def _close(self, call: _Call, answer: Answer) -> tuple[Reply, ...]:
        seconds = call.first_seconds if call.cached else time.perf_counter() - call.sent
        cost = self._book(answer)
        if call.cached and (trial := current_trial()):
            # It counts for what it first took and cost, but spends no budget.
            trial.adjust(seconds=seconds, unspent=cost or 0.0)
        if self._cache and not call.cached:
            with off_the_clock():
                self._cache.put(_pack(answer) | {"seconds": seconds}, *call.key)
        return answer.replies

    def _book(self, answer: Answer) -> float | None:
        """Log the call on the running trial, and return its cost."""
        read, written, cost = answer.input_tokens, answer.output_tokens, None
        if self._price and read is not None and written is not None:
            cost = (read * self._price[0] + written * self._price[1]) / 1e6
        if trial := current_trial():
            trial.log(calls=1, input_tokens=read, output_tokens=written, cost=cost)
        return cost

    @contextmanager
    def _booking_failure(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            if error.spent:
                self._book(error.spent)
            raise


@dataclass(frozen=True)
class _Call:
    key: tuple[object, ...]
    sent: float
    cached: Answer | None = None
    first_seconds: float = 0.0


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Like `asyncio.to_thread`, whose few threads would cap `concurrency` and hold up the exit."""
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(future)


def _as_messages(messages: Chat, system: str | None) -> list[Message]:
    turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return [{"role": "system", "content": system}, *turns] if system else [*turns]


def _as_request(prompt: Chat, k: int, options: Options) -> Request:
    trial = current_trial()
    seed = options.get("seed")
    if seed is None:
        seed = trial.next_seed() if trial else random.SystemRandom().getrandbits(31)
    stop = options.get("stop", ())
    settled: dict[str, Any] = {
        **options,
        "seed": operator.index(seed),
        "stop": (stop,) if isinstance(stop, str) else tuple(stop),
        "tools": [tool.get("function", tool) for tool in options.get("tools", ())],
    }
    return Request(prompt if isinstance(prompt, str) else list(prompt), k=k, **settled)


def pack_vector(vector: Sequence[float]) -> str:
    return base64.b64encode(array("f", vector).tobytes()).decode()


def unpack_vector(packed: str) -> Sequence[float]:
    return array("f", base64.b64decode(packed))


def _pack(answer: Answer) -> dict[str, Any]:
    replies = [
        vars(reply)
        | {"tool_calls": [vars(call) for call in reply.tool_calls]}
        | {"embedding": None if reply.embedding is None else pack_vector(reply.embedding)}
        for reply in answer.replies
    ]
    return vars(answer) | {"replies": replies}


def _unpack(entry: dict[str, Any]) -> Answer:
    replies = tuple(
        replace(
            Reply(**reply),
            tool_calls=tuple(ToolCall(**call) for call in reply["tool_calls"]),
            embedding=reply["embedding"] and unpack_vector(reply["embedding"]),
        )
        for reply in entry["replies"]
    )
    return Answer(replies, entry["input_tokens"], entry["output_tokens"])
