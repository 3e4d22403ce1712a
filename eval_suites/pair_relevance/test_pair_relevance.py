"""Does a small trained model tell relevant code from irrelevant better than BM25, and does it survive
quantisation? See README.md for the protocol."""

import functools
import os
from pathlib import Path

import pytest_ablate as ablate
from eval_suites.pair_relevance import lexical, network
from eval_suites.pair_relevance.pairs import splits

SPLIT = os.environ.get("PAIRS_SPLIT", "validation")

study = ablate.Study(
    "pair-relevance",
    controls=["overlap"],
    metric="balanced_accuracy",
    seeds=[1729, 2718],
    max_seeds=2,
    slices=["scope"],
    # Validation chose each model's epoch, so a run on it is a rehearsal and can promote nothing.
    gate=ablate.gate_v2() if SPLIT in splits.held_out else None,
    artefacts=[lexical, network, Path(__file__).with_name("pairs.py")],
)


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


def trained(seed, **quantisers):
    model = network.train(examples("development"), examples("validation"), seed, **quantisers)
    own = calibrated(lambda case: model(lexical.features(case, corpus())), in_scope("calibration"))
    return lambda case: (own if case["scope"] == "in" else bm25())(case)


study.strategy(bm25)
study.strategy(functools.partial(trained), name="fp32")
study.strategy(functools.partial(trained, after=network.int8), name="int8")
study.strategy(functools.partial(trained, after=network.ternary), name="ternary-ptq")
study.strategy(functools.partial(trained, through=network.ternary), name="ternary-ste")
study.strategy(overlap)


@study.task(splits[SPLIT])
def test_relevant(case, strategy):
    """Out of scope, a model's raw score is BM25's and on another scale. So AUC takes the same in-scope
    cases of every strategy."""
    relevant, raw = strategy(case)
    label, ranked = case["label"], raw if case["scope"] == "in" else None
    return ablate.Result(relevant == label, gold=label, pred=int(relevant), metrics={"raw": ranked})
