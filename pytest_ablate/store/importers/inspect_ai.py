"""Inspect AI logs, as `.eval` archives or `.json`. Epochs are seeds."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from pytest_ablate.errors import InputError
from pytest_ablate.store.importers.samples import Sample, log_source, number
from pytest_ablate.store.importers.source import Options, Source
from pytest_ablate.tables.files import check_size, short_name
from pytest_ablate.tables.json_text import parse_document

TOOL = "Inspect AI"
_GRADES = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_ZSTANDARD = 93
_UNSCORED = "Score it with `inspect score`, and compare the log that this writes."


def recognises(first: dict[str, Any]) -> bool:
    return isinstance(first.get("eval"), dict) and "task" in first["eval"]


def read(path: Path, values: list[Any], options: Options) -> Source:
    return _source(path, values[0], values[0].get("samples") or (), options)


def read_archive(path: Path, options: Options) -> Source:
    name = short_name(path)
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is stored again under its name, and the last one counts.
            members = {member.filename: member for member in archive.infolist()}

            def load(member: str) -> Any:
                check_size(members[member].file_size, name)
                return parse_document(_unpack(archive, members[member]), f"{name}, {member}")

            header = load("header.json" if "header.json" in members else "_journal/start.json")
            samples = (load(member) for member in members if member.startswith("samples/"))
            return _source(path, header, samples, options)
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(
            f"{name} is cut off or damaged ({error}). Copy it again, or run `inspect eval-retry`."
        ) from None


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Current logs use Zstandard, which `zipfile` reads only from Python 3.14."""
    if member.compress_type != _ZSTANDARD or archive.fp is None:
        return archive.read(member)
    archive.fp.seek(member.header_offset)
    archive.fp.seek(sum(struct.unpack("<26xHH", archive.fp.read(30))), 1)  # past the name and the extras
    data: bytes = pa.decompress(archive.fp.read(member.compress_size), member.file_size, "zstd", asbytes=True)
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"bad checksum for {member.filename}")
    return data


def _source(path: Path, header: dict[str, Any], logged: Iterable[Any], options: Options) -> Source:
    name, spec, status = short_name(path), header["eval"], header.get("status", "started")
    samples = [
        sample for sample in map(_sample, logged) if not (sample.error or "").startswith("CancelledError")
    ]
    if not samples:
        raise InputError(
            f"{name} holds no samples (its status is {status!r}). Run it whole, with its samples logged."
        )
    model = spec["model"]
    names = (model, model.rpartition("/")[2])
    source = log_source(path, samples, score=options.score, names=names, unscored=_UNSCORED)
    config = spec.get("config", {})
    planned = len(spec.get("dataset", {}).get("sample_ids") or ()) * (config.get("epochs") or 1)
    planned = planned or (header.get("results") or {}).get("total_samples", 0)
    gap = None
    if status != "success":
        ending = {"cancelled": "was cancelled", "error": "stopped at an error"}.get(status, "did not finish")
        gap = f"The run in {name} {ending}."
    elif len(samples) < planned:
        gap = f"{name} is cut off: it holds {len(samples):,} of {planned:,} samples."
    reducers = set(config.get("epochs_reducer") or ()) - {"mean"}
    note = f"{name} reduces epochs by {', '.join(sorted(reducers))}; here they are averaged."
    return replace(source, task=spec["task"], gap=gap, notes=(note,) if reducers else ())


def _sample(sample: dict[str, Any]) -> Sample:
    def text(content: Any) -> Any:
        """Long texts are stored once, as attachments, and messages carry ids that change with each run."""
        if isinstance(content, list):
            return [text(item) for item in content]
        if isinstance(content, dict):
            return text(content.get("content", content.get("text")))
        if isinstance(content, str) and content.startswith("attachment://"):
            return sample.get("attachments", {}).get(content.removeprefix("attachment://"), content)
        return content

    scores, error = sample.get("scores") or {}, sample.get("error")
    output, usage = sample.get("output") or {}, (sample.get("model_usage") or {}).values()
    choices = output.get("choices") or [{}]
    metrics = {"latency": sample.get("working_time", sample.get("total_time"))}
    for ours, theirs in (("input_tokens",) * 2, ("output_tokens",) * 2, ("cost", "total_cost")):
        amounts = [model[theirs] for model in usage if model.get(theirs) is not None]
        metrics[ours] = sum(amounts) if amounts else None
    return Sample(
        str(sample["id"]),
        dict(_scores(scores)),
        seed=sample["epoch"],
        error=error["message"] if error else None,
        gold=sample.get("target"),
        pred=next((score.get("answer") for score in scores.values()), None),
        output=text(output.get("completion") or choices[0].get("message")),
        content=text(sample.get("input")),
        metrics=metrics,
        metadata=sample.get("metadata"),
    )


def _scores(scores: dict[str, Any]) -> Iterator[tuple[str, float | None]]:
    for scorer, score in scores.items():
        if isinstance(value := score.get("value"), dict):
            yield from ((f"{scorer}.{key}", _as_number(item)) for key, item in value.items())
        else:
            yield scorer, _as_number(value)


def _as_number(value: Any) -> float | None:
    """Inspect's own conversion, except that a value it cannot read is missing and not zero."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
        with suppress(ValueError):
            value = float(value)
    return number(value)
