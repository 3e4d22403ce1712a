"""A file of values by key, for models' replies. It holds plain bytes, so opening one runs no code."""

from __future__ import annotations

import contextlib
import math
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_ablate.errors import InputError

FORMAT = 1
CACHE_FILE = "calls.sqlite"
"""In the cache's folder, where the kit's models and the application's calls keep their replies."""
CACHE_MB = 1024

_TABLE = """CREATE TABLE IF NOT EXISTS entries (
    key TEXT, account TEXT, model TEXT, version TEXT, server TEXT, created REAL, used REAL, value BLOB,
    PRIMARY KEY (key, account))"""
_INDEXES = (
    "CREATE INDEX IF NOT EXISTS by_use ON entries (used)",
    "CREATE INDEX IF NOT EXISTS by_model ON entries (model, version, account)",
)
_BUSY_SECONDS = 60


@dataclass(frozen=True)
class Entry:
    """One stored value. The kit's cache needs only the first three fields."""

    key: str
    value: bytes
    created: float
    account: str = ""
    """A short hash of the credentials with which it was asked for."""
    model: str = ""
    version: str = ""
    """The model as its reply named it."""
    server: str = ""


class Entries:
    """An SQLite file that threads and processes share.

    Args:
        path: None gives a file that no other process sees, and that is gone when this one ends.
        size_mb: The most that it may take. The least recently used entries leave first.
        read_only: Whether to leave the file as it is.
    """

    def __init__(self, path: Path | None, *, size_mb: float | None = None, read_only: bool = False) -> None:
        self.path = path
        self._size_mb = size_mb
        self._read_only = read_only
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def get(self, key: str, account: str = "") -> Entry | None:
        """None if there is none, or if it is damaged."""
        columns = "value, created, account, model, version, server"
        rows = self._run(f"SELECT {columns} FROM entries WHERE key = ? AND account = ?", key, account)
        if rows and self._size_mb:
            self._run("UPDATE entries SET used = ? WHERE key = ? AND account = ?", time.time(), key, account)
        try:
            return Entry(key, zlib.decompress(rows[0][0]), *rows[0][1:]) if rows else None
        except zlib.error:
            return None

    def put(self, entry: Entry) -> None:
        names = (entry.key, entry.account, entry.model, entry.version, entry.server)
        values = (*names, entry.created, time.time(), zlib.compress(entry.value, level=1))
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *values)
        self._trim()

    def versions(self, model: str, *, since: float = 0.0, before: float = math.inf) -> set[str]:
        """Those that the model named in the replies of that time."""
        query = "SELECT DISTINCT version FROM entries WHERE model = ? AND created >= ? AND created < ?"
        return {row[0] for row in self._run(query, model, since, before)}

    def accounts(self, model: str) -> list[str]:
        return [row[0] for row in self._run("SELECT DISTINCT account FROM entries WHERE model = ?", model)]

    def remove(self, model: str, *, but_versions: Sequence[str] = ()) -> None:
        places = ", ".join("?" * len(but_versions))
        self._run(f"DELETE FROM entries WHERE model = ? AND version NOT IN ({places})", model, *but_versions)

    def take_in(self, other: Path) -> None:
        """Copy the entries of another file, unless this one has newer ones."""
        with self._lock:
            self._run("ATTACH DATABASE ? AS other", str(other))
            try:
                self._run(
                    "INSERT OR REPLACE INTO entries SELECT new.* FROM other.entries AS new "
                    "LEFT JOIN entries AS old USING (key, account) "
                    "WHERE new.created >= ifnull(old.created, 0)"
                )
            finally:
                self._run("DETACH DATABASE other")
        self._trim()

    def close(self) -> None:
        """Leave one file, which a folder that cannot be written to can still hold."""
        with self._lock:
            if self._connection:
                if not (self._read_only or self._size_mb):
                    with contextlib.suppress(sqlite3.DatabaseError):
                        self._connection.execute("PRAGMA journal_mode = DELETE")
                self._connection.close()
                self._connection = None

    def _trim(self) -> None:
        size = "SELECT (page_count - freelist_count) * page_size FROM {}"
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        while self._size_mb and self._run(size.format(pragmas))[0][0] > self._size_mb * 2**20:
            oldest = "SELECT rowid FROM entries ORDER BY used LIMIT (SELECT count(*) / 50 + 1 FROM entries)"
            if not self._run(f"DELETE FROM entries WHERE rowid IN ({oldest}) RETURNING 1"):
                return

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._guarded():
            self._connection = self._connection or self._open()
            return self._connection.execute(statement, values).fetchall()

    def _open(self) -> sqlite3.Connection:
        address = (
            f"{self.path.absolute().as_uri()}?mode={'ro' if self._read_only else 'rwc'}" if self.path else ""
        )
        connection = sqlite3.connect(
            address, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise sqlite3.DatabaseError(f"it is in format {found}, and this version reads up to {FORMAT}")
        if not self._read_only:
            with contextlib.suppress(sqlite3.OperationalError):  # another process is doing just that
                connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            if not found:
                for statement in (_TABLE, *_INDEXES, f"PRAGMA user_version = {FORMAT}"):
                    connection.execute(statement)
        return connection

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise InputError(f"The replies in {self.path} cannot be used: {error}. Delete it.") from None


def open_cache(folder: Path, *, size_mb: float = CACHE_MB, is_own: bool = True) -> Entries:
    """The cache in a folder. One that `is_own` holds nothing of the user's, so git is told to ignore it."""
    try:
        if is_own or not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"The call cache in {folder} cannot be used: {error}.") from None
    return Entries(folder / CACHE_FILE, size_mb=size_mb)
