"""How trials are shared out changes no result."""

import xml.etree.ElementTree as ET

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.lab import Lab

STUDY = """
study = ablate.Study("s", {"old": 0.3, "new": 0.8, "worse": 0.1}, seeds=%d)
CASES = [{"id": i, "user": i // 3, "kind": "xyz"[i %% 3]} for i in range(%d)]

@study.task(CASES, group="user", capability="kind", concurrency=%s)
def test_rows(strategy, rng):
    draw = rng.random() if strategy < 0.5 else 1 - rng.random()
    return ablate.Result(draw < strategy, output=draw, metrics={"draw": draw})

@study.task
def test_alone(strategy):
    assert strategy > 0.2

@study.gate
def test_gain(comparison):
    assert comparison.delta > 0
"""


@pytest.mark.parametrize("dist", ["load", "worksteal", "loadgroup", "loadfile"])
def test_each_scheduler_gives_the_serial_result_with_gates_in_junit(lab, dist):
    lab.study(STUDY % (3, 120, None))
    serial = lab.run("--junitxml=../serial.xml")
    scores, workers = lab.scores(), {"NEW_WORKERS": 1} if dist == "load" else {}
    shared = lab.run("-n", "2", "--dist", dist, "--junitxml=../shared.xml", **workers).red()
    assert (shared.status, shared.comparisons, lab.scores()) == (serial.status, serial.comparisons, scores)
    for name in ("serial.xml", "shared.xml"):
        cases = ET.parse(lab.scratch / name).iter("testcase")
        gates = {c.get("name"): c.find("failure") is None for c in cases if "seed" not in c.get("name")}
        assert {name: passed for name, passed in gates.items() if "pack" not in name} == {
            "gate[s-new]": True,
            "gate[s-worse]": False,
            "test_gain[new]": True,
            "test_gain[worse]": False,
        }


@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(
    cases=st.integers(2, 110),
    seeds=st.integers(1, 3),
    concurrency=st.sampled_from([None, 5]),
    workers=st.integers(0, 3),
    shards=st.integers(1, 3),
)
def test_packing_workers_and_shards_change_no_result(
    tmp_path_factory, cases, seeds, concurrency, workers, shards
):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.study(STUDY % (seeds, cases, concurrency))
    plain = lab.run("--ablate-pack=off")
    scores = lab.scores()
    for shard in range(1, shards + 1):
        lab.run(
            f"--ablate-shard={shard}/{shards}", "--ablate-dir=shards", f"-n{workers * (shard == 1)}"
        ).green()
    merged = lab.run("--ablate-merge=shards")
    assert (merged.status, merged.comparisons, lab.scores()) == (plain.status, plain.comparisons, scores)


def test_socket_workers_need_no_shared_disk(lab):
    """Each worker has its own copy of the project, and nothing is stored there."""
    lab.study(STUDY % (3, 120, None))
    serial = lab.run()
    with lab.socket_workers(2) as options:
        remote = lab.run(*options)
    assert remote.red("2 workers [").comparisons == serial.comparisons
    assert not list(lab.scratch.glob("remote*/.ablate"))


def test_two_real_classifiers_on_banking77(lab, data):
    lab.study(f"""
        import csv, pathlib
        from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
        from sklearn.naive_bayes import MultinomialNB
        from sklearn.svm import LinearSVC

        DATA = pathlib.Path({str(data / "banking77")!r})
        study = ablate.Study("intents")

        def trained(vectoriser, model):
            train, test = (list(csv.DictReader((DATA / name).open())) for name in ("train.csv", "test.csv"))
            model.fit(vectoriser.fit_transform(r["text"] for r in train), [r["category"] for r in train])
            texts = [row["text"] for row in test]
            return dict(zip(texts, model.predict(vectoriser.transform(texts)))).get

        @study.strategy
        def bayes(): return trained(CountVectorizer(), MultinomialNB())

        @study.strategy
        def svm(): return trained(TfidfVectorizer(), LinearSVC(random_state=0))

        @study.task(DATA / "test.csv", capability="category")
        def test_intent(case, strategy):
            return strategy(case["text"]) == case["category"]
    """)
    serial, shared = lab.run(), lab.run("-n", "2")
    [comparison] = serial.comparisons
    assert (comparison["cases"], len(comparison["capabilities"]), comparison["errors"]) == (3080, 77, 0)
    assert 0.7 < comparison["baseline_value"] < comparison["candidate_value"] and comparison["low"] > 0
    assert (shared.status, shared.comparisons) == (serial.status, serial.comparisons)
