"""The adapter for aiohttp, through which async litellm and google-genai send. It is a client middleware."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import http
import inspect
import types
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from pytest_ablate.calls.hooks.active import SENDING, replace, start_call

if TYPE_CHECKING:
    from pytest_ablate.calls.call import Call
    from pytest_ablate.calls.reply import Playback


def patch(aiohttp: Any) -> None:
    if hasattr(aiohttp, "ClientMiddlewareType"):  # from version 3.12
        replace(aiohttp.ClientSession, "_request", functools.partial(_with_middleware, aiohttp))


def _with_middleware(aiohttp: Any, send: Callable[..., Any]) -> Callable[..., Any]:
    async def _request(session: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        given = kwargs.get("middlewares")
        limit = kwargs.get("timeout") or session.timeout
        timeout = limit if isinstance(limit, int | float) else getattr(limit, "sock_read", None)

        async def innermost(request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
            return await _sent(aiohttp, request, handler, timeout)

        kwargs["middlewares"] = (*((session._middlewares if given is None else given) or ()), innermost)
        return await send(session, *args, **kwargs)

    return _request


async def _sent(
    aiohttp: Any, request: Any, handler: Callable[[Any], Awaitable[Any]], timeout: float | None
) -> Any:
    __tracebackhide__ = True
    content = await request.body.as_bytes() if isinstance(request.body, aiohttp.BytesPayload) else None
    on_socket = isinstance(request.session.connector, aiohttp.UnixConnector)
    call = start_call(
        request.method, str(request.url), request.headers.items(), content, timeout, on_socket=on_socket
    )
    if call is None:
        return await handler(request)
    token = SENDING.set(True)
    try:
        playback = await call.wait_async()
        response = await (_played(aiohttp, playback, request) if playback else handler(request))
    except BaseException as error:
        unsent = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
        call.fail(error, has_arrived=not isinstance(error, unsent))
        raise
    finally:
        SENDING.reset(token)
    call.begin(response.status, response.headers.items())
    response.content = content = _Content(call, response.content)
    for name in ("close", "release"):
        setattr(response, name, functools.partial(content.closing, getattr(response, name)))
    return response


async def _played(aiohttp: Any, playback: Playback, request: Any) -> Any:
    """aiohttp has no public way to make a response, so this fills one in as its `start` does."""
    from multidict import CIMultiDict, CIMultiDictProxy

    await asyncio.sleep(playback.delay)
    loop, reply = asyncio.get_running_loop(), playback.reply
    arguments = {
        **dict.fromkeys(("writer", "continue100", "timer")),
        "request_info": request.request_info,
        "traces": [],
        "loop": loop,
        "session": request.session,
    }
    if "stream_writer" in inspect.signature(aiohttp.ClientResponse).parameters:
        arguments["stream_writer"] = types.SimpleNamespace(output_size=0)
    response = request.response_class(request.method, request.original_url, **arguments)
    response.version, response.status = aiohttp.HttpVersion11, reply.status
    response.reason = http.HTTPStatus(reply.status).phrase
    response._headers = CIMultiDictProxy(CIMultiDict(reply.headers))
    response._raw_headers = tuple((name.encode(), value.encode()) for name, value in reply.headers)
    response.content = content = aiohttp.StreamReader(_NoConnection(), 2**16, loop=loop)
    pieces = playback.pieces()

    def feed(piece: bytes) -> None:
        content.feed_data(piece)
        if following := next(pieces, None):
            loop.call_later(following[0], feed, following[1])
        else:
            content.feed_eof()

    feed(b"")
    return response


class _NoConnection:
    """What a `StreamReader` needs of its protocol."""

    connected, _reading_paused = True, False

    def pause_reading(self) -> None:
        """The whole reply is in memory already."""

    def resume_reading(self, **options: Any) -> None:
        """It was never paused."""


class _Content:
    """A response's `StreamReader`, which also hands the call each piece that the client reads."""

    def __init__(self, call: Call, reader: Any) -> None:
        self._call, self._reader = call, reader

    def __getattr__(self, name: str) -> Any:
        if name in ("read", "readany", "readline", "readuntil", "readexactly", "readchunk"):
            return functools.partial(self._read, getattr(self._reader, name))
        if name in ("iter_any", "iter_chunked", "iter_chunks"):  # these read through the methods above
            return functools.partial(getattr(type(self._reader), name), self)
        return self._read_nowait if name == "read_nowait" else getattr(self._reader, name)

    def __aiter__(self) -> Any:
        return type(self._reader).__aiter__(self)

    def closing(self, close: Callable[[], Any]) -> Any:
        """What has come and is unread may hold the count of tokens. A closed response gives it to nobody."""
        if self._call.lacks_only_its_end:
            with contextlib.suppress(Exception):
                self._read_nowait()
        self._call.close()
        return close()

    async def _read(self, read: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        with self._call.reading():
            result = await read(*args, **kwargs)
        self._call.took(result[0] if isinstance(result, tuple) else result, is_last=self._reader.at_eof())
        return result

    def _read_nowait(self, size: int = -1) -> bytes:
        piece: bytes = self._reader.read_nowait(size)
        self._call.took(piece, is_last=self._reader.at_eof())
        return piece
