"""Reading case files, result tables and logs, beside a bare parse of the same file, which checks nothing.

python benchmarks/files.py [MOST_ROWS]

The bare parsers are the `csv` and `json` modules for text, pyarrow for Parquet and python-calamine for
workbooks, each giving Python rows. Logs are the test suite's, with their samples repeated.
Times are CPU time.
"""

import csv
import gzip
import json
import random
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from pytest_ablate.store.sources import read_source
from pytest_ablate.tables import read_records

LOGS = Path(__file__).parents[1] / "tests" / "store" / "importers" / "logs"


def results(count):
    rng = random.Random(0)
    for number in range(count):
        case = number // 2
        yield {
            "case": f"case-{case}",
            "group": f"group-{case // 10}",
            "strategy": ("old", "new")[number % 2],
            "score": round(rng.random(), 3),
            "output": f"Answer {number}, in a few words",
        }


def write_csv(path, rows, *, untidy=False):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        writer = csv.writer(file, delimiter=";" if untidy else ",")
        writer.writerows([["Results of the March run"], []] * untidy + [list(rows[0])])
        for number, row in enumerate(rows):
            writer.writerow(
                (row | {"score": f"{row['score']:.1%}".replace(".", ",")} if untidy else row).values()
            )
            writer.writerows([[""] * len(row)] * (untidy and number % 1000 == 0))


def parse_csv(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(
            csv.DictReader(file, ["a", "b", "c", "d", "e"], delimiter=";" if "untidy" in path.name else ",")
        )


def write_json(path, value):
    path.write_text("\n".join(map(json.dumps, value)) if path.suffix == ".jsonl" else json.dumps(value))


def parse_json(path):
    text = path.read_text()
    return list(map(json.loads, text.splitlines())) if path.suffix == ".jsonl" else json.loads(text)


def write_workbook(path, rows):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (rows[0].keys(), *(row.values() for row in rows)):
        sheet.append(list(row))
    book.save(path)


TABLES = {
    "clean.csv": (write_csv, parse_csv),
    "clean.csv.gz": (write_csv, parse_csv),
    "untidy.csv": (lambda path, rows: write_csv(path, rows, untidy=True), parse_csv),
    "clean.jsonl": (write_json, parse_json),
    "clean.json": (write_json, parse_json),
    "clean.parquet": (
        lambda path, rows: pq.write_table(pa.Table.from_pylist(rows), path),
        lambda path: pq.read_table(path).to_pylist(),
    ),
    "clean.xlsx": (
        write_workbook,
        lambda path: (
            CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
        ),
    ),
}


def logs(folder, count):
    """Each log's path and its bare parser."""
    log = parse_json(LOGS / "inspect" / "one_error.json")
    samples = [log["samples"][0] | {"id": number} for number in range(count)]
    write_json(folder / "inspect.json", log | {"samples": samples})
    yield folder / "inspect.json", parse_json
    with zipfile.ZipFile(folder / "inspect.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(log))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    yield folder / "inspect.eval", parse_archive

    sample = parse_json(next(LOGS.glob("lm-eval/new/samples_sums*")))[0]
    write_json(folder / "lm-eval.jsonl", [sample | {"doc_id": number} for number in range(count)])
    yield folder / "lm-eval.jsonl", parse_json

    log = parse_json(LOGS / "pydantic-evals" / "new.json")
    cases = [log["cases"][0] | {"source_case_name": str(number)} for number in range(count)]
    write_json(folder / "pydantic-evals.json", log | {"cases": cases})
    yield folder / "pydantic-evals.json", parse_json

    log = parse_json(LOGS / "promptfoo" / "old.json")
    result = log["results"]["results"][0]
    tests = (result["testCase"] | {"vars": {"q": number}} for number in range(count))
    log["results"]["results"] = [result | {"testCase": test} for test in tests]
    write_json(folder / "promptfoo.json", log)
    yield folder / "promptfoo.json", parse_json


def parse_archive(path):
    with zipfile.ZipFile(path) as archive:
        return [json.loads(archive.read(member)) for member in archive.infolist()]


def seconds(job, path):
    start = time.process_time()
    job(path)
    return time.process_time() - start


def row(path, count, parse, *, is_log=False):
    bare = seconds(parse, path)
    times = [None if is_log else seconds(read_records, path), seconds(read_source, path)]
    cells = ["" if took is None else f"{took:.3f} s ({took / bare:.1f}×)" for took in times]
    size = path.stat().st_size / 1e6
    print(f"| {path.name} | {count:,} | {size:,.1f} MB | {bare:.3f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print("| file | rows | size | bare parse | as cases | as results |\n| --- |" + " ---: |" * 5)
    read_source(list(results(2)))  # so that no row pays for imports
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (most // 1000, most // 10, most):
            rows = list(results(count))
            for file, (write, parse) in TABLES.items():
                if count < most or not file.endswith(".xlsx"):  # it takes openpyxl minutes to write
                    write(folder / file, rows)
                    row(folder / file, count, parse)
        del rows
        for count in (most // 500, most // 50):
            for path, parse in logs(folder, count):
                row(path, count, parse, is_log=True)
