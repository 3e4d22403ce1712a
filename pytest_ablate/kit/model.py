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
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar, Unpack

from pytest_ablate import settings
from pytest_ablate.calls.clock import off_the_clock, replay_until, replayed_seconds
from pytest_ablate.calls.log import book
from pytest_ablate.errors import InputError
from pytest_ablate.kit.cache import CallCache
from pytest_ablate.kit.calls import Answer, Message, ModelError, Options, Reply, Request, ToolCall
from pytest_ablate.study.trial import current_trial

T = TypeVar("T")
Chat = str | Sequence[Message]
Price = tuple[float, float] | tuple[float, float, float]


class Model(abc.ABC):
    """A language model. A back end defines `identity` and `_generate`.

    Args:
        cache: Whether to keep answers on disk, or the `CallCache` to keep them in.
        price: Dollars for a million input tokens, output tokens and, optionally, cached input tokens.
    """

    _cache: CallCache | None = None
    _price: settings.Price | None = None

    def __init__(self, *, cache: bool | CallCache = False, price: Price | None = None) -> None:
        if price is not None and not (
            isinstance(price, tuple | list) and len(price) in (2, 3) and min(price) >= 0
        ):
            raise InputError(
                "price is (input, output) or (input, output, cached input) in dollars for a million tokens, "
                f"not {price!r}."
            )
        self._cache = CallCache() if cache is True else cache or None
        self._price = settings.Price(*price) if price else None

    def chat(self, messages: Chat, *, system: str | None = None, **options: Unpack[Options]) -> Reply:
        """Answer a user's text or a list of messages.

        Args:
            messages: The user's text, or the chat so far in OpenAI's form.
            system: A system prompt to put before them.
            **options: How to sample and what to return, as `Options` lists.
        """
        return self.sample(_as_messages(messages, system), 1, **options)[0]

    def complete(self, prompt: str, **options: Unpack[Options]) -> Reply:
        """Continue text, with no chat template.

        Args:
            prompt: The text to continue.
            **options: As for `chat`.
        """
        return self.sample(prompt, 1, **options)[0]

    def sample(self, prompt: Chat, k: int, **options: Unpack[Options]) -> list[Reply]:
        """K continuations of text, or K answers to a list of messages.

        Args:
            prompt: The text to continue, or the messages to answer.
            k: The number of samples.
            **options: As for `chat`.
        """
        return self._ask(_as_request(prompt, k, options))

    async def achat(self, messages: Chat, *, system: str | None = None, **options: Unpack[Options]) -> Reply:
        """The async form of `chat`, with the same parameters."""
        return (await self.asample(_as_messages(messages, system), 1, **options))[0]

    async def acomplete(self, prompt: str, **options: Unpack[Options]) -> Reply:
        """The async form of `complete`, with the same parameters."""
        return (await self.asample(prompt, 1, **options))[0]

    async def asample(self, prompt: Chat, k: int, **options: Unpack[Options]) -> list[Reply]:
        """The async form of `sample`, with the same parameters."""
        replies: list[Reply] = []
        for request in self._split(_as_request(prompt, k, options)):
            call = await in_thread(self._open, request, replayed_seconds())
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

    def _ask(self, request: Request, check: Callable[[Reply], object] | None = None) -> list[Reply]:
        """`check` raises ModelError on a reply that is of no use, which keeps it out of the cache."""
        replies: list[Reply] = []
        for part in self._split(request):
            call = self._open(part, replayed_seconds())
            replies += self._close(call, call.cached or self._generate(part), check)
        return replies

    def _open(self, request: Request, replayed: float) -> _Call:
        with off_the_clock():
            key = (self.identity(), self._build(), vars(request)) if self._cache else ()
            if self._cache and (entry := self._cache.get(*key)):
                return _Call(request, key, replayed, _unpack(entry), entry["seconds"])
            self._load()
        return _Call(request, key, time.perf_counter())

    def _close(
        self, call: _Call, answer: Answer, check: Callable[[Reply], object] | None = None
    ) -> tuple[Reply, ...]:
        seconds = call.first_seconds if call.cached else time.perf_counter() - call.sent
        cost = self._book(answer, cut_off=any(reply.cut_off for reply in answer.replies))
        if call.cached and (trial := current_trial()):
            # It counts for what it first took and cost, but spends no budget.
            trial.adjust(unspent=cost or 0.0)
            replay_until(call.sent + seconds, trial)
        for reply in answer.replies:
            if reply.thinking and not (reply.text or reply.tool_calls):
                remedy = (
                    "Raise max_tokens" if reply.cut_off else "Use no stop text that its thinking may hold"
                )
                raise ModelError(
                    f"The model spent its whole reply on thinking. {remedy}, or turn thinking off."
                )
            if check:
                check(reply)
        may_keep = not settings.active or settings.active[-1].transcripts
        if (
            self._cache
            and may_keep
            and not call.cached
            and all(_is_usable(r, call.request) for r in answer.replies)
        ):
            with off_the_clock():
                self._cache.put(_pack(answer) | {"seconds": seconds}, *call.key)
        return answer.replies

    def _book(self, answer: Answer, *, cut_off: bool) -> float | None:
        """Log the call on the running trial, and return its cost."""
        read, written, cost = answer.input_tokens, answer.output_tokens, None
        if self._price and read is not None and written is not None:
            cost = self._price.of(read, written, answer.cached_input_tokens or 0)
        if trial := current_trial():
            trial.log(cut_off_calls=cut_off)
            if not answer.is_booked:
                book(trial, calls=1, input_tokens=read, output_tokens=written, cost=cost)
        return cost


@dataclass(frozen=True)
class _Call:
    """One call to a model, from its request to its accounts."""

    request: Request
    key: tuple[object, ...]
    sent: float
    """When it was made: by the clock, or for a hit, in the trial's replayed seconds."""
    cached: Answer | None = None
    first_seconds: float = 0.0


def _is_usable(reply: Reply, request: Request) -> bool:
    """Whether a rerun should get this reply again. Not if it failed to be the JSON that was asked for."""
    try:
        if request.schema is not None:
            reply.json()
    except ModelError:
        return False
    return True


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
        "given": tuple(sorted(name for name, value in options.items() if value is not None)),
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
    return Answer(replies, entry["input_tokens"], entry["output_tokens"], entry["cached_input_tokens"])
