"""The adapter for urllib3, through which requests and boto3 send."""

from __future__ import annotations

import functools
import inspect
import io
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pytest_ablate.calls.hooks.active import SENDING, replace, start_call

if TYPE_CHECKING:
    from pytest_ablate.calls.call import Call
    from pytest_ablate.calls.reply import Playback


def patch(urllib3: Any) -> None:
    replace(urllib3.HTTPConnectionPool, "urlopen", functools.partial(_sending, urllib3))


def _sending(urllib3: Any, send: Callable[..., Any]) -> Callable[..., Any]:
    names = list(inspect.signature(send).parameters)[1:]

    def urlopen(pool: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        given = dict(zip(names, args, strict=False)) | kwargs
        if (call := _start(pool, given)) is None:
            return send(pool, *args, **kwargs)
        token = SENDING.set(True)  # it calls itself for each retry and redirect
        try:
            playback = call.wait()
            response = _played(urllib3, playback, given) if playback else send(pool, *args, **kwargs)
        except BaseException as error:
            # urllib3 takes a refused connection for a kind of timeout.
            cause = getattr(error, "reason", error)
            call.fail(error, has_arrived=not isinstance(cause, urllib3.exceptions.ConnectTimeoutError))
            raise
        finally:
            SENDING.reset(token)
        call.begin(response.status, response.headers.items())
        if given.get("preload_content", True):
            call.took(response.data or b"", is_last=True)
        else:
            _follow(call, response)
        return response

    return urlopen


def _start(pool: Any, given: dict[str, Any]) -> Call | None:
    url, body = given["url"], given.get("body")
    if url.startswith("/"):  # through a proxy, it is whole already
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        url = f"{pool.scheme}://{host}{f':{pool.port}' if pool.port else ''}{url}"
    headers = ((_text(name), _text(value)) for name, value in (given.get("headers") or pool.headers).items())
    content = body.encode(errors="replace") if isinstance(body, str) else body
    timeout = given.get("timeout")
    if not isinstance(timeout, int | float):
        # `read_timeout` raises on a timeout with a total that has not started.
        limit: Any = timeout if hasattr(timeout, "total") else pool.timeout
        timeout = limit.total or limit.read_timeout
    seconds = timeout if isinstance(timeout, int | float) else None
    return start_call(given["method"], url, headers, content if isinstance(content, bytes) else None, seconds)


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _played(urllib3: Any, playback: Playback, given: dict[str, Any]) -> Any:
    time.sleep(playback.delay)
    return urllib3.HTTPResponse(
        _PlayedFile(playback),
        playback.reply.headers,
        playback.reply.status,
        version=11,
        preload_content=given.get("preload_content", True),
        decode_content=given.get("decode_content", True),
        request_method=given["method"],
        request_url=given["url"],
    )


class _PlayedFile(io.RawIOBase):
    """A reply's body as a file, in which each piece comes when it is due."""

    def __init__(self, playback: Playback) -> None:
        self._pieces = playback.pieces()
        self._piece = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._piece:
            delay, piece = next(self._pieces, (0.0, b""))
            time.sleep(delay)
            self._piece = memoryview(piece)
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size

    def read1(self, size: int | None = -1) -> bytes:
        return self.read(size if size and size > 0 else io.DEFAULT_BUFFER_SIZE) or b""


def _follow(call: Call, response: Any) -> None:
    """Hand the call each piece that the client reads. Every way of reading goes through these methods."""

    def reading(read: Callable[..., bytes], *, reads_all: bool) -> Callable[..., bytes]:
        def method(amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
            with call.reading():
                piece = read(amt, *args, **kwargs)
            call.took(piece or b"", is_last=(reads_all and amt is None) or (amt != 0 and not piece))
            return piece

        return method

    def read_chunked(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        pieces = type(response).read_chunked(response, *args, **kwargs)
        while True:
            with call.reading():
                piece = next(pieces, None)
            call.took(piece or b"", is_last=piece is None)
            if piece is None:
                return
            yield piece

    def stream(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        yield from type(response).stream(response, *args, **kwargs)
        call.end()

    def close() -> None:
        if not call.is_reading:  # a read that fails closes first, and then raises
            call.close()
        type(response).close(response)

    response.read = reading(response.read, reads_all=True)
    if hasattr(response, "read1"):
        response.read1 = reading(response.read1, reads_all=False)
    response.read_chunked, response.stream, response.close = read_chunked, stream, close
