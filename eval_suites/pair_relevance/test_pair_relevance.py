"""Does a small trained model tell relevant code from irrelevant better than BM25, and does it survive
quantisation? See README.md for the protocol."""

import functools
import os
from pathlib import Path

import pytest

import pytest_ablate as ablate
from eval_suites.pair_relevance import lexical, network
from eval_suites.pair_relevance.pairs import splits

SPLIT = os.environ.get("PAIRS_SPLIT", "validation")
PROTOCOL = {
    "controls": ["overlap"],
    "seeds": [1729, 2718],
    "max_seeds": 2,
    "artefacts": [lexical, network, Path(__file__).with_name("pairs.py")],
}

# Validation chose each model's epoch, so a run on it is a rehearsal and can promote nothing.
gate = ablate.gate_v2() if SPLIT in splits.held_out else None
relevance = ablate.Study(
    "pair-relevance", metric="balanced_accuracy", slices=["scope"], gate=gate, **PROTOCOL
)
ranking = ablate.Study("pair-ranking", metric="auc", gate=None, **PROTOCOL)


def calibrated(score, cases):
    """A classifier that gives its verdict and its raw score, with the threshold that is best on `cases`."""
    threshold = ablate.calibrate(map(score, cases), [case["label"] for case in cases])

    def classify(case):
        raw = score(case)
        return raw >= threshold, raw

    return classify


@functools.cache
def corpus():
    return lexical.BM25(case["code"] for case in splits["development"])


def in_scope(split):
    return [case for case in splits[split] if case["scope"] == "in"]


@functools.cache
def examples(split):
    cases = in_scope(split)
    return [lexical.features(case, corpus()) for case in cases], [case["label"] for case in cases]


@functools.cache
def bm25():
    return calibrated(corpus(), list(splits["calibration"]))


def overlap():
    return calibrated(lexical.overlap, list(splits["calibration"]))


@functools.cache
def trained(seed, **quantisers):
    model = network.train(examples("development"), examples("validation"), seed, **quantisers)
    own = calibrated(lambda case: model(lexical.features(case, corpus())), in_scope("calibration"))
    return lambda case: (own if case["scope"] == "in" else bm25())(case)


for study in (relevance, ranking):
    study.strategy(bm25)
    study.strategy(trained, name="fp32")
    study.strategy(functools.partial(trained, after=network.int8), name="int8")
    study.strategy(functools.partial(trained, after=network.ternary), name="ternary-ptq")
    study.strategy(functools.partial(trained, through=network.ternary), name="ternary-ste")
    study.strategy(overlap)


@relevance.task(splits[SPLIT])
def test_relevant(case, strategy):
    relevant, _ = strategy(case)
    return ablate.Result(relevant == case["label"], gold=case["label"], pred=int(relevant))


@ranking.task(splits[SPLIT])
def test_ranks(case, strategy):
    if case["scope"] == "out":
        pytest.skip("a model's raw score here is BM25's, on another scale; so no strategy is ranked on it")
    relevant, raw = strategy(case)
    return ablate.Result(relevant == case["label"], gold=case["label"], pred=raw)
