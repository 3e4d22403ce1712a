"""One run's folder.

An unfinished run's trials are the journal plus any parts that it adopted (shards, the incumbent).
Sealing writes them all to trials.parquet, and a finished run keeps that file alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pytest_ablate.arrow_io import arrow_file, integers, is_among, to_table, where
from pytest_ablate.files import replacing, sha256
from pytest_ablate.store.journal import Journal, in_order
from pytest_ablate.store.manifest import read_manifest, verified, write_manifest
from pytest_ablate.store.record import LARGE, SETTLED, encode_line, schema_with
from pytest_ablate.store.run import FORMAT, WRITTEN, Manifest, Run

CASES_FILE = "cases.arrow"
TRIALS_FILE = "trials.parquet"
JOURNAL_FILE = "journal.jsonl"
REPLIES_FILE = "replies.sqlite"
_READS_FILE = "reads.jsonl"

_LABELS = ["study", "task", "case", "group", "capability"]
"""Copied from the cases into trials.parquet, so that it makes sense on its own."""


class RunFolder:
    """The files of one run, while it is written or read."""

    def __init__(self, path: Path, manifest: Manifest, cases: pa.Table, files: dict[str, str]) -> None:
        self.path = path
        self.cases = cases
        self._files = files
        unfinished = not manifest.finished and (path / JOURNAL_FILE).exists()
        self.journal = Journal(path / JOURNAL_FILE) if unfinished else None
        self._reads = Journal(path / _READS_FILE) if unfinished else None
        self.sources = dict(manifest.sources)
        self._readers = {
            (study, reader, name)
            for study, readers in manifest.readers.items()
            for reader, names in readers.items()
            for name in names
        }
        for read in self._reads.records() if self._reads else ():
            if "reader" in read:
                self._readers.add((read["study"], read["reader"], read["name"]))
            else:
                self.sources[read["name"]] = read["hash"]
        self.manifest = self.with_reads(manifest)
        parts = [name for name in files if name.endswith(".part")] if unfinished else [TRIALS_FILE]
        self._parts = [verified(path, name, files) for name in parts]

    @classmethod
    def create(cls, path: Path, manifest: Manifest, cases: pa.Table) -> RunFolder:
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with (
            arrow_file(path / CASES_FILE, "w") as file,
            pa.ipc.new_file(file, cases.schema, options=options) as writer,
        ):
            writer.write_table(cases)
        (path / JOURNAL_FILE).touch()
        (path / _READS_FILE).touch()
        folder = cls(path, manifest, cases, {CASES_FILE: sha256(path / CASES_FILE)})
        folder.save(manifest)
        return folder

    @classmethod
    def open(cls, path: Path) -> RunFolder:
        manifest, files = read_manifest(path)
        with arrow_file(verified(path, CASES_FILE, files)) as file:
            return cls(path, manifest, pa.ipc.open_file(file).read_all(), files)

    def save(self, manifest: Manifest) -> None:
        self.manifest = self.with_reads(manifest)
        write_manifest(self.path, self.manifest, self._files)

    def with_reads(self, manifest: Manifest) -> Manifest:
        """The manifest with all that the run has read so far."""
        readers: dict[str, dict[str, list[str]]] = {}
        for study, reader, name in sorted(self._readers):
            readers.setdefault(study, {}).setdefault(reader, []).append(name)
        return dataclasses.replace(manifest, sources=dict(self.sources), readers=readers)

    def note_reader(self, study: str, reader: str, name: str) -> None:
        if self._reads and (study, reader, name) not in self._readers:
            self._readers.add((study, reader, name))
            self._reads.append(encode_line({"name": name, "study": study, "reader": reader}))

    def note_source(self, name: str, digest: str) -> None:
        """Record an input as it was when first read, unless the run itself writes it."""
        known = self.sources.get(name)
        if self._reads and known != digest and (known is None or digest == WRITTEN):
            self.sources[name] = digest
            self._reads.append(encode_line({"name": name, "hash": digest}))

    def adopt(self, name: str, tables: Iterable[pa.Table], columns: Sequence[str]) -> None:
        """Take in trials that ran elsewhere, in place of any earlier part of this name."""
        part = self.path / f"{name}.part"
        self._write(part, tables, schema_with(columns))
        self._parts = sorted({*self._parts, part})
        self.save(self.manifest)

    def is_empty(self) -> bool:
        return not self._parts and not (self.journal and self.journal.size)

    def run(self) -> Run:
        trials = self._all()
        keep = _one_of_each(trials)
        return Run(self.manifest, self.cases, where(trials, keep), self.path)

    def with_outputs(self) -> Iterator[pa.Table]:
        """The same trials as `run` gives, with their outputs, in pieces of bounded size."""
        keep, start = _one_of_each(self._all()), 0
        for table in self._tables(outputs=True):
            kept = keep[start : start + len(table)]
            start += len(table)
            yield where(conform(table, schema_with(table.column_names)), kept)

    def seal(self, manifest: Manifest) -> None:
        bare = schema_with(self._all().column_names)
        schema = pa.schema([*(self.cases.schema.field(name) for name in _LABELS), *bare])
        labels = self.cases.select(_LABELS)
        pieces = (conform(table, bare) for table in self.with_outputs())
        labelled = (
            pa.table([*labels.take(table["case_row"]).columns, *table.columns], _LABELS + table.column_names)
            for table in in_order(pieces, self._size(), len(self.cases), self.path)
        )
        self._write(self.path / TRIALS_FILE, labelled, schema)
        if not manifest.finished:
            self.save(manifest)
            return
        self._files = {name: self._files[name] for name in (CASES_FILE, TRIALS_FILE)}
        self.save(manifest)
        self.close()
        for spare in (*self._parts, self.path / JOURNAL_FILE, self.path / _READS_FILE):
            spare.unlink()
        self.journal, self._reads, self._parts = None, None, [self.path / TRIALS_FILE]

    def close(self) -> None:
        for journal in filter(None, (self.journal, self._reads)):
            journal.close()

    def _size(self) -> int:
        """About how many bytes the trials take in memory, outputs included."""
        size = self.journal.size if self.journal else 0
        for part in self._parts:
            with arrow_file(part) as source, pq.ParquetFile(source) as file:
                size += sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        return size

    def _all(self) -> pa.Table:
        empty = to_table({}, schema_with(()), 0).drop_columns(LARGE)
        trials = pa.concat_tables([empty, *self._tables(outputs=False)], promote_options="default")
        return trials.select([name for name in schema_with(trials.column_names).names if name not in LARGE])

    def _tables(self, *, outputs: bool) -> Iterator[pa.Table]:
        unwanted = _LABELS if outputs else [*_LABELS, *LARGE]
        for part in self._parts:
            with arrow_file(part) as source, pq.ParquetFile(source) as file:
                columns = [name for name in file.schema_arrow.names if name not in unwanted]
                for index in range(file.num_row_groups):
                    yield file.read_row_group(index, columns)
        if self.journal:
            yield from self.journal.tables(outputs=outputs)

    def _write(self, path: Path, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
        schema = schema.with_metadata({"pytest_ablate_format": str(FORMAT)})
        with replacing(path) as temporary:
            with (
                arrow_file(temporary, "w") as file,
                pq.ParquetWriter(
                    file, schema, write_statistics=False, use_compliant_nested_type=False
                ) as writer,
            ):
                for table in tables:
                    writer.write_table(conform(table, schema))
            digest = sha256(temporary)
        self._files[path.name] = digest


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table in this schema, with nulls for the columns that it lacks."""
    present = set(table.column_names)
    columns = [table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _one_of_each(trials: pa.Table) -> np.ndarray:
    """A mask that keeps one record of each trial: the first that settled it, or else the latest attempt.

    So a resumed run replaces errors, and nothing can replace a score.
    """
    count = len(trials)
    if not count:
        return np.ones(0, dtype=bool)
    key = integers(trials["case_row"])
    for name in ("strategy", "seed"):
        codes = trials[name].dictionary_encode().combine_chunks()
        key = key * len(codes.dictionary) + integers(codes.indices)
    ordered = np.sort(key)
    if (ordered[1:] != ordered[:-1]).all():
        return np.ones(count, dtype=bool)
    position = np.arange(count)
    settled = integers(is_among(trials["status"], SETTLED)) > 0
    order = np.argsort(np.where(settled, position, 2 * count - position))
    keep = np.zeros(count, dtype=bool)
    keep[order[np.unique(key[order], return_index=True)[1]]] = True
    return keep
