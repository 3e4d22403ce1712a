"""`ablate rank` and `ablate.rank()`."""

import json

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import pytest_ablate as ablate


def table(scores, **metrics):
    cases = len(next(iter(scores.values())))
    columns = {
        "case": [*range(cases)] * len(scores),
        "strategy": np.repeat(list(scores), cases),
        "score": np.concatenate(list(scores.values())).astype(float),
    }
    return pa.table(columns | {name: np.repeat(values, cases) for name, values in metrics.items()})


def test_published_results(data, lab):
    outcome = lab.ablate("rank", data / "swebench/results.csv", "--json", "r.json").green("could be first")
    ranking = json.loads((lab.path / "r.json").read_text())["ranking"]
    published = json.loads((data / "swebench/expected.json").read_text())
    assert len(ranking) == 24 and "1–3" in outcome.text
    for place, each in enumerate(ranking, 1):
        assert each["value"] * 100 == pytest.approx(published[each["strategy"]]["resolved"], abs=0.15)
        wilson = stats.binomtest(round(each["value"] * 500), 500).proportion_ci(method="wilson")
        assert (each["low"], each["high"]) == pytest.approx(wilson, abs=0.006)
        assert each["rank_low"] <= place <= each["rank_high"]
    assert sum(each["rank_low"] == 1 for each in ranking) == 3
    for each in ranking:
        is_beaten = any(other["value"] >= each["value"] and other["cost"] < each["cost"] for other in ranking)
        assert each["frontier"] is not is_beaten


def test_equal_systems_are_seldom_ordered():
    rng = np.random.default_rng(0)
    studies = (ablate.rank(table({f"s{n}": rng.random(100) < 0.5 for n in range(8)})) for _ in range(100))
    assert sum(any(each.rank_low > 1 for each in ranking) for ranking in studies) <= 10


def test_a_perfect_score_and_a_zero_have_intervals():
    best, worst = ablate.rank(table({"none": np.zeros(100), "all": np.ones(100)}))
    assert (best.strategy, best.rank_high, best.high, best.frontier) == ("all", 1, 1, None)
    assert 0.95 < best.low < 0.025 ** (1 / 100) and worst.high == pytest.approx(1 - best.low)


def test_directions_costs_and_subsets():
    rng = np.random.default_rng(0)
    source = table({name: rng.random(60) + n for n, name in enumerate("abc")}, tokens=[9.0, 5.0, 7.0])
    found = ablate.rank(source, lower_is_better=True, cost="tokens")
    assert [(e["strategy"], e["rank_high"], e["frontier"]) for e in found] == [
        ("a", 1, True),
        ("b", 2, True),
        ("c", 3, False),
    ]
    assert all(each.low < each.value < each.high for each in found)
    assert [each.strategy for each in ablate.rank(source, ["a", "c"])] == ["c", "a"]
    assert [each.rank_low for each in ablate.rank(source, metric="p50(score)")] == [1, 2, 3]
    with pytest.raises(ablate.InputError, match="no trial logged the metric 'price'"):
        ablate.rank(source, cost="price")


def test_results_on_different_cases_are_refused():
    source = table({"a": np.ones(10), "b": np.ones(10)}).slice(1)
    with pytest.raises(ablate.InputError, match="--common-cases"):
        ablate.rank(source)
    assert [each.cases for each in ablate.rank(source, common_cases=True)] == [9, 9]
