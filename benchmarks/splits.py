"""Grouping and splitting cases, beside only reading them. The target is under 10 times the reading.

python benchmarks/splits.py [CASES]
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

import pytest_ablate as ablate
from pytest_ablate.tables import read_records


def write_pairs(path, count):
    """Queries and code both repeat, which links the cases into groups of many sizes."""
    rng = random.Random(0)
    with path.open("w") as file:
        for number in range(count):
            query = f"How to do thing {rng.randrange(3 * count)} in  Python"
            code = f"def function_{rng.randrange(2 * count)}(items):\n    return sorted(items, key=len)"
            print(
                json.dumps({"id": f"c{number}", "query": query, "code": code, "label": number % 2}), file=file
            )


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def rows(path, count):
    def split(**options):
        group = ablate.connected("query", "code")
        return len(
            ablate.split(path, group=group, final=0.2, calibration=0.1, train=None, **options)["final"]
        )

    write_pairs(path, count)
    manifest = path.with_suffix(".splits.json")
    reading = min(seconds(lambda: read_records(path)) for _ in range(2))
    jobs = {
        "read, group and split": min(seconds(split) for _ in range(2)),
        "and write a manifest": seconds(lambda: split(manifest=manifest)),
        "and keep a manifest's assignments": seconds(lambda: split(manifest=manifest)),
    }
    for name, took in jobs.items():
        yield f"| {count:,} | {name} | {took:.2f} s | {reading:.2f} s | {took / reading:.1f}× |"


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print("| cases | job | time | reading alone | ratio |\n| ---: | --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for count in (most // 10, most):
            for row in rows(Path(folder, f"{count}.jsonl"), count):
                print(row, flush=True)
