import json
from collections import Counter
from pathlib import Path

import bm25s
import numpy as np
import pytest

from eval_suites.pair_relevance import lexical, network
from eval_suites.pair_relevance.pairs import splits
from eval_suites.stdlib_pairs import split_words

SUITE = Path(__file__).parents[2] / "eval_suites" / "pair_relevance"


def arguments(lab):
    ledger = f"ablate_ledger={lab.path}/ledger"
    return [SUITE, f"--ablate-dir={lab.path}/.ablate", "-o", ledger, "-p", "no:cacheprovider"]


def test_the_rehearsal_falls_back_out_of_scope_and_ranks_matched_cases(lab):
    outcome = lab.run(*arguments(lab)).green()
    found = {(c["study"], c["candidate"]): c for c in outcome.comparisons}
    inside, outside = found["pair-relevance", "ternary-ste"]["slices"]
    assert (outside["value"], outside["delta"]) == ("out", 0)
    assert inside["delta"] != 0
    assert {c["cases"] for (study, _), c in found.items() if study == "pair-ranking"} == {inside["cases"]}
    assert not (lab.path / "ledger").exists()


def test_the_standard_library_gives_balanced_splits_that_share_nothing():
    homes = {}
    for name, split in splits.items():
        labels = Counter(case["label"] for case in split)
        assert labels[0] == labels[1] > 100
        assert {case["scope"] for case in split} == {"in", "out"}
        assert all(homes.setdefault(case[key], name) == name for case in split for key in ("query", "code"))


def test_bm25_agrees_with_a_library_on_its_own_corpus():
    corpus = [
        "def read_line(file): return file.read()",
        "def close(file): pass",
        "def add(a, b): return a + b",
    ]
    index = bm25s.BM25(k1=1.2, b=0.75)
    index.index(list(map(split_words, corpus)), show_progress=False)
    ours = [lexical.BM25(corpus)({"query": "Read a file", "code": code}) for code in corpus]
    # The library leaves out the constant factor k1 + 1.
    assert ours == pytest.approx(2.2 * index.get_scores(["read", "a", "file"]), rel=1e-5)


def test_quantised_weights_have_their_levels_and_still_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 4))
    y = (x[:, 0] > x[:, 1]).astype(int)
    data = (x[:1000], y[:1000]), (x[1000:], y[1000:])
    full = network.train(*data, seed=1)
    after = network.train(*data, seed=1, after=network.ternary)
    through = network.train(*data, seed=1, through=network.ternary)
    assert full.weights[0].dtype == np.float32
    assert np.abs(network.int8(full.weights[0]) - full.weights[0]).max() < np.abs(full.weights[0]).max() / 250
    assert not np.array_equal(after.weights[0], through.weights[0])
    for model in (after, through):
        assert all(len(np.unique(layer)) <= 3 for layer in model.weights)
    assert np.mean([(through(row) > 0) == label for row, label in zip(*data[1], strict=True)]) > 0.9


def test_cosqa_is_frozen_evaluated_and_replayed_byte_for_byte(lab, data):
    file = data / "cosqa" / "tasks_dev.jsonl"
    where = arguments(lab)
    lab.pytest(*where, "--ablate-freeze", PAIRS_FILE=file, PAIRS_SPLIT="final").green()
    first = lab.run(*where, "--ablate-promote", PAIRS_FILE=file, PAIRS_SPLIT="final").says("pre-registered")
    scores = lab.scores()
    relevance = {c["candidate"]: c for c in first.comparisons if c["study"] == "pair-relevance"}
    assert list(relevance) == ["fp32", "int8", "ternary-ptq", "ternary-ste", "overlap"]
    promoted = any(lab.path.glob("ledger/*/receipts/*"))
    assert promoted == any(c["verdict"] == "pass" and c["low"] > 0 for c in relevance.values())
    assert np.sum(relevance["fp32"]["confusion"]["candidate"]) == 2 * relevance["fp32"]["cases"]

    # The replay reads the file as its authors publish it, and in another order.
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    published = [{"idx": r["id"], "doc": r["query"], "code": r["code"], "label": r["label"]} for r in rows]
    file = lab.write("cosqa-dev.json", json.dumps(published[::-1]))
    again = lab.run(*where, PAIRS_FILE=file, PAIRS_SPLIT="final").says("pre-registered")
    assert repr(sorted(lab.scores())) == repr(sorted(s for s in scores if s[3] in (1729, 2718)))
    assert json.dumps(again.comparisons) == json.dumps(first.comparisons)
