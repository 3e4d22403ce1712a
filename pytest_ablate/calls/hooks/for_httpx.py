"""The adapter for httpx and httpx2. It patches their network transports, not those in the process."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from pytest_ablate.calls.hooks.active import SENDING, replace, start_call

if TYPE_CHECKING:
    from pytest_ablate.calls.call import Call
    from pytest_ablate.calls.reply import Playback


def patch(httpx: Any) -> None:
    replace(httpx.HTTPTransport, "handle_request", functools.partial(_sending, httpx))
    replace(httpx.AsyncHTTPTransport, "handle_async_request", functools.partial(_sending_async, httpx))


def _sending(httpx: Any, send: Callable[..., Any]) -> Callable[..., Any]:
    body: Any = type("Body", (_Body, httpx.SyncByteStream), {})

    def handle_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        if (call := _start(httpx, transport, request)) is None:
            return send(transport, request)
        with _failing(httpx, call):
            if playback := call.wait():
                time.sleep(playback.delay)
            response = _played(httpx, playback) if playback else send(transport, request)
        response.stream = body(call, _play(playback) if playback else response.stream)
        return _begun(call, response)

    return handle_request


def _sending_async(httpx: Any, send: Callable[..., Any]) -> Callable[..., Any]:
    body: Any = type("AsyncBody", (_AsyncBody, httpx.AsyncByteStream), {})

    async def handle_async_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        if (call := _start(httpx, transport, request)) is None:
            return await send(transport, request)
        with _failing(httpx, call):
            if playback := await call.wait_async():
                await _sleep(playback.delay)
            response = _played(httpx, playback) if playback else await send(transport, request)
        response.stream = body(call, _play_async(playback) if playback else response.stream)
        return _begun(call, response)

    return handle_async_request


def _start(httpx: Any, transport: Any, request: Any) -> Call | None:
    try:
        content = request.content
    except httpx.RequestNotRead:
        content = None
    timeout = request.extensions.get("timeout", {}).get("read")
    on_socket = bool(getattr(getattr(transport, "_pool", None), "_uds", None))
    headers = request.headers.multi_items()
    return start_call(request.method, str(request.url), headers, content, timeout, on_socket=on_socket)


@contextlib.contextmanager
def _failing(httpx: Any, call: Call) -> Iterator[None]:
    token = SENDING.set(True)
    try:
        yield
    except BaseException as error:
        unsent = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.UnsupportedProtocol)
        call.fail(error, has_arrived=not isinstance(error, unsent))
        raise
    finally:
        SENDING.reset(token)


def _played(httpx: Any, playback: Playback) -> Any:
    headers = [(name.encode(), value.encode()) for name, value in playback.reply.headers]
    return httpx.Response(playback.reply.status, headers=headers, stream=httpx.ByteStream(b""))


def _begun(call: Call, response: Any) -> Any:
    # A mock beneath the transport, such as respx, has no connection to show.
    is_real = "network_stream" in response.extensions
    call.begin(response.status_code, response.headers.multi_items(), is_real=is_real)
    return response


def _play(playback: Playback) -> Iterator[bytes]:
    for delay, piece in playback.pieces():
        time.sleep(delay)
        yield piece


async def _play_async(playback: Playback) -> AsyncIterator[bytes]:
    for delay, piece in playback.pieces():
        await _sleep(delay)
        yield piece


async def _sleep(seconds: float) -> None:
    import anyio  # httpx depends on it

    await anyio.sleep(seconds)


class _Body:
    """A response's stream, which also hands the call each piece that the client reads."""

    def __init__(self, call: Call, stream: Any) -> None:
        self._call, self._stream = call, stream
        self._pieces: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        while (piece := self._next()) is not None:
            yield piece

    def close(self) -> None:
        """Some clients stop at the reason for finishing, just before the count of tokens."""
        try:
            with contextlib.suppress(Exception):
                while self._call.lacks_only_its_end:
                    self._next()
        finally:
            self._call.close()
            self._stream.close()

    def _next(self) -> bytes | None:
        self._pieces = self._pieces or iter(self._stream)
        with self._call.reading():
            piece = next(self._pieces, None)
        self._call.took(piece or b"", is_last=piece is None)
        return piece


class _AsyncBody:
    """The same for an async client."""

    def __init__(self, call: Call, stream: Any) -> None:
        self._call, self._stream = call, stream
        self._pieces: AsyncIterator[bytes] | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (piece := await self._next()) is not None:
            yield piece

    async def aclose(self) -> None:
        try:
            with contextlib.suppress(Exception):
                while self._call.lacks_only_its_end:
                    await self._next()
        finally:
            self._call.close()
            await self._stream.aclose()

    async def _next(self) -> bytes | None:
        self._pieces = self._pieces or aiter(self._stream)
        with self._call.reading():
            piece = await anext(self._pieces, None)
        self._call.took(piece or b"", is_last=piece is None)
        return piece
