"""The labelled pairs, and their splits."""

import hashlib
import itertools
import os
from pathlib import Path

import pytest_ablate as ablate
from eval_suites.stdlib_pairs import split_words, stdlib_pairs

LONGEST_QUERY, LONGEST_CODE = 24, 160
"""In words. A longer input is out of the trained model's scope."""


def load_pairs():
    """`id`, `query`, `code`, `label` and `scope`: from the file in $PAIRS_FILE, or the standard library."""
    file = os.environ.get("PAIRS_FILE")
    return [{**case, "scope": _scope(case)} for case in (_cosqa(Path(file)) if file else _standard_library())]


def _cosqa(path):
    """CoSQA as published calls the id `idx` and the query `doc`."""
    for row in ablate.split(path.absolute(), whole=None)["whole"]:
        yield {
            "id": row["idx" if "idx" in row else "id"],
            "query": row["doc" if "doc" in row else "query"],
            "code": row["code"],
            "label": int(row["label"]),
        }


def _standard_library():
    """Two functions of one module give four cases: each query with its own code, and with the other's."""
    shuffled = sorted(
        stdlib_pairs(), key=lambda pair: (pair.module, hashlib.sha256(pair.id.encode()).digest())
    )
    for _, module in itertools.groupby(shuffled, key=lambda pair: pair.module):
        for two in zip(module, module, strict=False):
            for asked, shown in itertools.product(two, two):
                label = int(asked is shown)
                yield {
                    "id": f"{asked.id}/{shown.id}",
                    "query": asked.query,
                    "code": shown.code,
                    "label": label,
                }


def _scope(case):
    fits = len(split_words(case["query"])) <= LONGEST_QUERY and len(split_words(case["code"])) <= LONGEST_CODE
    return "in" if fits else "out"


splits = ablate.split(
    load_pairs,
    {"development": None, "validation": 0.1, "calibration": 0.1, "final": 0.2, "reserve": 0.2},
    group=ablate.connected("query", "code"),
    held_out=["final", "reserve"],
)
