"""One finished trial as a line of JSON: the form in which it leaves the runner and enters the journal."""

from __future__ import annotations

import zlib
from typing import Any

import orjson

_HEAD = b'{"crc":"%08x",'
_HEAD_SIZE = len(_HEAD % 0)


def encode(record: dict[str, Any]) -> bytes:
    """The keys are the columns of `TRIALS`; absent ones are null."""
    body = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)[1:]
    return _HEAD % zlib.crc32(body) + body


def is_intact(line: bytes) -> bool:
    return line[:_HEAD_SIZE] == _HEAD % zlib.crc32(line[_HEAD_SIZE:]) and line.endswith(b"\n")
