"""A file's bytes and text, within the size limit."""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path

from pytest_ablate.errors import InputError

MAX_BYTES = 2_000_000_000
"""After decompression."""


def suffix(path: Path) -> str:
    """The suffix that names the format: `.csv` for `Results.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def short_name(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds more than {MAX_BYTES / 1e9:g} GB, the limit for one file. "
            "Split it, or save it as Parquet without the columns that you do not need."
        )


def read_bytes(path: Path, name: str) -> bytes:
    try:
        check_size(path.stat().st_size, name)
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        data = bytearray()
        with gzip.open(path) as stream:
            while block := stream.read(1 << 24):
                data += block
                check_size(len(data), name)
        return bytes(data)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is cut off or is not a gzip file ({error}). Save it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, name: str) -> str:
    data = read_bytes(path, name)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{name}, line {line}: the encoding is not UTF-8. Save the file as UTF-8 ("CSV UTF-8" in Excel).'
        ) from None
    if not text or text.isspace():
        raise InputError(f"{name} is empty. Add rows to it, or export it again.")
    return text
