"""Model calls kept on disk, so that a rerun costs no model time."""

from __future__ import annotations

import hashlib
import json
import os
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_ablate.files import sha256
from pytest_ablate.store.entries import CACHE_MB, Entries, Entry, open_cache
from pytest_ablate.store.redact import redact

FORMAT = 2
"""Part of every key. Raise it when an entry's layout, or how a request is turned into text, changes."""


class CallCache:
    """JSON values by JSON keys, shared by threads and processes. The least recently used leave first.

    Args:
        folder: Where to keep them. The default is `cache` in the plugin's own folder.
        size_mb: The most that they may take.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, size_mb: float = CACHE_MB) -> None:
        self._given = folder
        self._size_mb = size_mb

    @cached_property
    def folder(self) -> Path:
        from pytest_ablate.settings import current_settings

        return Path(self._given or current_settings().dir / "cache").absolute()

    def get(self, *key: object) -> Any:
        """The stored value, or None.

        Args:
            key: JSON values that together name it.
        """
        entry = self._store.get(_hashed(key))
        return json.loads(entry.value) if entry else None

    def put(self, value: object, *key: object) -> None:
        """Store a value, unless it holds a secret of the environment.

        Args:
            value: JSON data.
            key: JSON values that together name it.
        """
        redact.refresh()
        if redact.finds(json.dumps(value, ensure_ascii=False)):
            return
        self._store.put(Entry(_hashed(key), json.dumps(value).encode(), time.time()))

    def file_hash(self, path: Path) -> str:
        """The SHA-256 of a file, read again only when the file has changed.

        Args:
            path: The file.
        """
        # Unlike mtime, ctime cannot be put back by `cp -p` or `touch`.
        stat = path.stat()
        key = (str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        digest: str | None = self.get(*key)
        if digest is None:
            digest = sha256(path)
            self.put(digest, *key)
        return digest

    @cached_property
    def _store(self) -> Entries:
        return open_cache(self.folder, size_mb=self._size_mb, is_own=self._given is None)


def _hashed(key: object) -> str:
    # Keys are not sorted: the order of a schema's properties changes what a model writes.
    return hashlib.sha256(json.dumps([FORMAT, key], default=dict).encode()).hexdigest()
