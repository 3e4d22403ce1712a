"""A case's content: as canonical JSON, which is the same in every process, and as a private copy."""

from __future__ import annotations

import copy
import functools
import hashlib
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from pytest_ablate import tables
from pytest_ablate.text import storable

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_COLLECTIONS = frozenset({list, tuple, dict, set, frozenset})
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Row(dict[Any, Any]):
    """A case that finds its fields whatever the header's letter case or spacing."""

    __slots__ = ()

    def __missing__(self, name: Any) -> Any:
        if (found := self._match(name)) is None:
            raise KeyError(f"the case has no field {name!r}; it has: {', '.join(map(str, self))}")
        return self[found]

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(name) or self._match(name) is not None

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self else default

    def _match(self, name: Any) -> str | None:
        return _match(name, tuple(self)) if isinstance(name, str) else None


@functools.lru_cache(maxsize=1024)
def _match(name: str, keys: tuple[Any, ...]) -> str | None:
    return tables.match_field(name, [key for key in keys if isinstance(key, str)])


def copy_case(value: Any) -> Any:
    """A deep copy, made quickly for the plain data that most cases are."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind is Row or kind is dict:
        if _ATOMS.issuperset(map(type, value.values())):
            return kind(value)
        return kind({key: copy_case(item) for key, item in value.items()})
    return [copy_case(item) for item in value] if kind is list else copy.deepcopy(value)


def canonical(value: Any) -> bytes:
    try:
        text = orjson.dumps(value, default=_plain, option=_OPTIONS)
    except orjson.JSONEncodeError:
        text = orjson.dumps(_encodable(value, depth=32), option=_OPTIONS)
    return memoryview(text).tobytes()  # orjson's own result holds on to 4 kB, however short it is


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(canonical(item).decode() for item in value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, Path):
        # Shards and remote workers hold the project in folders of their own.
        here = Path.cwd()
        return (value.relative_to(here) if value.is_relative_to(here) else value).as_posix()
    if isinstance(value, bytes):
        return f"sha256:{digest(value)}"
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    for method in ("model_dump", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if (content := _binary_content(value)) is not None:
        return _plain(content)
    return _attributes(value)


def _binary_content(value: Any) -> bytes | None:
    """The content of a picture, a table, an array or a stream, of which `repr` shows only a part."""
    if hasattr(value, "getbands"):
        return _pixels(value)
    if isinstance(value, io.BytesIO | io.StringIO):
        return canonical(value.getvalue())
    if hasattr(value, "iloc"):
        return canonical(value.to_dict("split"))
    if hasattr(value, "__arrow_c_stream__"):
        if hasattr(value, "to_list"):  # one column
            return canonical(value.to_list())
        from pytest_ablate.tables.frames import frame_rows

        return canonical(frame_rows(value, "a table within a case"))
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        import numpy as np

        array = np.asarray(value)
        data = canonical(array.tolist()) if array.dtype.hasobject else array.tobytes()
        return f"{array.dtype} {array.shape} ".encode() + data
    return None


def _pixels(picture: Any) -> bytes:
    """Each frame of a Pillow image. Its file's name and format are no part of it."""
    frames = []
    shown = picture.tell()
    for number in range(getattr(picture, "n_frames", 1)):
        picture.seek(number)
        frame = picture.convert("RGBA") if picture.mode in ("P", "PA") else picture  # not palette indices
        frames.append(f"{frame.mode} {frame.size} {digest(frame.tobytes())}")
    picture.seek(shown)
    return " ".join(frames).encode()


def _attributes(value: Any) -> Any:
    """An object's public attributes and private arrays. Other private ones hold caches and handles."""
    slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    state = getattr(value, "__dict__", None) or slots
    kept = {
        name: item
        for name, item in state.items()
        if not name.startswith("_") or isinstance(item, bytes | bytearray) or hasattr(item, "__array__")
    }
    if kept:
        return kept
    text = _ADDRESS.sub("", repr(value))
    if state and repr(value) == object.__repr__(value):
        # Nothing else tells two such objects apart. Only a hash is kept, since they may hold secrets.
        return f"{text} sha256:{digest(orjson.dumps(_encodable(_plain_data(state), 32), option=_OPTIONS))}"
    return text


def _plain_data(state: Mapping[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in state.items() if type(item) in _ATOMS | _COLLECTIONS}


def _encodable(value: Any, depth: int) -> Any:
    """What JSON refuses, as text: lone surrogates, integers over 64 bits, odd keys and cycles."""
    if isinstance(value, str):
        return storable(value)
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, int) or not depth:
        return _ADDRESS.sub("", ascii(value))
    if isinstance(value, dict):
        return {_encodable(str(key), 0): _encodable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item, depth - 1) for item in value]
    return _encodable(_plain(value), depth // 2)
