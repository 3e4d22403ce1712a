"""BLEU's paired interval beside sacrebleu's, and a batched scikit-learn model beside its bare `predict`.

pip install ".[text,learn]"
python -m benchmarks.metrics bleu
python -m benchmarks.metrics batch FOLDER  # with BANKING77's train.csv and test.csv
"""

import csv
import logging
import os
import pickle
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ABLATE, header, measure, row

SYSTEMS = {"base": 0.30, "a": 0.29, "b": 0.27, "c": 0.25}
"""The share of words that each system gets wrong."""

BATCHED = """
import os, pickle, time
import pytest
import pytest_ablate as ablate

MODELS, CASES = pickle.load(open("job.pickle", "rb"))
study = ablate.Study("intents", MODELS, max_seeds=1, gate=ablate.no_worse_than(1))
started, predicting = [], []

@study.task(CASES, batch=512)
def test_intent(cases, strategy):
    started.append(time.perf_counter())
    said = strategy.predict([case["text"] for case in cases])
    predicting.append(time.perf_counter() - started[-1])
    return said == [case["category"] for case in cases]

@study.gate
def test_time(comparison):
    taken = time.perf_counter() - started[0]
    texts, bare = [case["text"] for case in CASES], time.perf_counter()
    for model in MODELS.values():
        model.predict(texts)
    print("TIMES", time.perf_counter() - bare, sum(predicting), taken)
"""


def translations(sentences, seed):
    """Sentences of 8 to 40 words, with Zipf's frequencies. A new seed gives texts that nothing has cached."""
    rng = random.Random(seed)
    words = [f"w{rank}" + "," * (rank % 9 == 0) for rank in range(20_000)]
    pool = iter(rng.choices(words, [1 / rank for rank in range(1, 20_001)], k=sentences * 100))
    gold = [[next(pool) for _ in range(rng.randint(8, 40))] for _ in range(sentences)]
    outputs = {
        name: [" ".join(next(pool) if rng.random() < wrong else word for word in own) + "." for own in gold]
        for name, wrong in SYSTEMS.items()
    }
    return [" ".join(own) + "." for own in gold], outputs


def bleu():
    from sacrebleu.metrics import BLEU
    from sacrebleu.significance import PairedTest

    import pytest_ablate as ablate

    logging.getLogger("sacrebleu").setLevel(logging.ERROR)
    ablate.compare({"a": ["x"], "b": ["y"]}, gold=["x"], metric="bleu", gate=None)  # imports
    header("sentences, 4 systems", "resamples", "ours", "sacrebleu", "ratio")
    for sentences, resamples in ((3_000, 9_999), (3_000, 1_000), (30_000, None)):
        gold, outputs = translations(sentences, sentences + (resamples or 0))
        start = time.perf_counter()
        found = ablate.compare(outputs, gold=gold, metric="bleu", gate=None)
        ours = time.perf_counter() - start
        if resamples is None:  # sacrebleu holds every draw at once, which here takes 12 GB for each system
            row(f"{sentences:,}", "9,999", f"{ours:.2f} s", "not run", "")
            continue
        start = time.perf_counter()
        metrics = {"BLEU": BLEU(references=[gold])}
        _, results = PairedTest(list(outputs.items()), metrics, None, "bs", resamples)()
        theirs = time.perf_counter() - start
        assert abs(results["BLEU"][1].score - found[0].candidate_value) < 1e-6
        counts = "9,999" if resamples == 9_999 else f"9,999 and {resamples:,}"
        row(f"{sentences:,}", counts, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×")


def batch(folder):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    train, test = (
        list(csv.DictReader((Path(folder) / name).read_text("utf-8").splitlines(keepends=True)))
        for name in ("train.csv", "test.csv")
    )
    features = {
        "words and pairs of words": {"ngram_range": (1, 2)},
        "2 to 5 characters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
    }
    header("TF-IDF of", "trials", "bare `predict`", "in batches", "first batch to verdict", "ratio")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("test_batched.py").write_text(BATCHED)
        for name, options in features.items():
            texts, intents = zip(*((own["text"], own["category"]) for own in train), strict=True)
            models = {
                f"C={c}": make_pipeline(TfidfVectorizer(**options), LinearSVC(C=c)).fit(texts, intents)
                for c in (0.1, 1)
            }
            for times in (1, 10):
                cases = [own | {"id": n} for n, own in enumerate(test * times)]
                Path("job.pickle").write_bytes(pickle.dumps((models, cases)))
                outputs = (measure([*ABLATE, "-s", "test_batched.py"], 0).output for _ in range(2))
                runs = [[*map(float, text.partition("TIMES")[2].split()[:3])] for text in outputs]
                bare, batched, taken = map(min, zip(*runs, strict=True))
                seconds = (f"{figure:.2f} s" for figure in (bare, batched, taken))
                row(name, f"{2 * len(cases):,}", *seconds, f"{taken / bare:.1f}×")


if __name__ == "__main__":
    {"bleu": bleu, "batch": batch}[sys.argv[1]](*sys.argv[2:])
