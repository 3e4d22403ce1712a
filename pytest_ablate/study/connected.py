"""Groups of cases that share a key, directly or through other cases."""

from __future__ import annotations

import hashlib
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_ablate.errors import InputError

Key = str | Callable[[Any], Any]


@dataclass(frozen=True)
class Connected:
    keys: tuple[Key, ...]

    def groups(self, cases: Sequence[Any]) -> list[str | None]:
        """Each case's group, or None where it has no key. The names depend on the keys alone."""
        import numpy as np
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        owners, digests = [], bytearray()
        for position, key in enumerate(self.keys):
            for row, text in _texts(cases, key):
                # User 7 is not document 7, but a question is the same in either column of a pair.
                text = f"{position} {text}" if text.isdecimal() else text
                owners.append(row)
                digests += hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8]
        hashes, nodes = np.unique(np.frombuffer(digests, ">u8").astype(np.uint64), return_inverse=True)
        size = len(cases) + len(hashes)
        links = coo_array((np.ones(len(owners), bool), (owners, len(cases) + nodes)), shape=(size, size))
        count, component = connected_components(links, directed=False)
        keyless = np.iinfo(np.uint64).max
        least = np.full(count, keyless, np.uint64)
        np.minimum.at(least, component[len(cases) :], hashes)
        return [
            None if name == keyless else f"{name:016x}" for name in least[component[: len(cases)]].tolist()
        ]


def connected(*keys: Key | Sequence[Key]) -> Connected:
    """A `group=` that joins cases which share any of these keys, transitively.

    A key is a field's name or a function of the case. Letter case, spacing and Unicode form make no
    difference, an empty key joins nothing, and a list counts as several keys.
    """
    flat = [key for given in keys for key in (given if isinstance(given, list | tuple) else [given])]
    if not flat or not all(isinstance(key, str) or callable(key) for key in flat):
        raise InputError(
            "connected() takes field names or functions of the case, as in group=connected('query', 'code')."
        )
    return Connected(tuple(flat))


def _texts(cases: Sequence[Any], key: Key) -> Iterator[tuple[int, str]]:
    found = callable(key)
    for row, case in enumerate(cases):
        try:
            if callable(key):
                value = key(case)
            else:
                value = case[key] if isinstance(case, dict | Mapping) else getattr(case, key)
        except Exception as error:
            if callable(key):
                raise InputError(f"Case {row + 1}: a key of connected() raised {error!r}") from None
            continue
        found = True
        for part in value if isinstance(value, list) else (value,):
            if text := _normalised(part):
                yield row, text
    if not found:
        fields = cases[0] if isinstance(cases[0], Mapping) else getattr(cases[0], "__dict__", ())
        raise InputError(
            f"connected() names the field {key!r}, which no case has. "
            f"The fields are: {', '.join(map(str, fields))}."
        )


def _normalised(value: Any) -> str:
    if not isinstance(value, str):
        if value is None or (isinstance(value, float) and value != value):  # NaN is pandas' empty cell
            return ""
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not value.isascii():
        value = unicodedata.normalize("NFKC", value)
    return " ".join(value.casefold().split())
