import json

import numpy as np
import pandas as pd
import pytest

import pytest_ablate as ablate
from pytest_ablate.cli import main


def results(cases, seeds=1, gain=0.0, noise=0.1, between=0.0, draw=0):
    rng = np.random.default_rng(draw)
    new = 0.5 + gain + rng.normal(0, between, (cases, 1)) + rng.normal(0, noise, (cases, seeds))
    rows = {"case": np.repeat(range(cases), seeds), "seed": np.tile(range(seeds), cases)}
    sides = {"old": 0.5, "new": new.ravel()}
    return pd.concat(
        pd.DataFrame({**rows, "strategy": name, "score": score}) for name, score in sides.items()
    )


@pytest.fixture
def power(tmp_path, capsys):
    def run(table, *options):
        table.to_csv(tmp_path / "pilot.csv", index=False)
        status = main(["power", str(tmp_path / "pilot.csv"), "--baseline", "old", *options])
        return status, "".join(capsys.readouterr())

    return run


def test_the_cases_that_it_asks_for_give_the_power_that_it_promises(power):
    (found,) = json.loads(power(results(400), "--gain", "0.04", "--json", "-")[1])["comparisons"]
    assert found["detectable"] == pytest.approx(2.8 * 0.1 / 20, rel=0.07)
    cases = found["needs"][0]["cases"]
    verdicts = [ablate.compare(results(cases, gain=0.04, draw=n), "old")[0].verdict for n in range(100)]
    assert 68 <= verdicts.count("pass") <= 90


def test_it_says_whether_seeds_or_cases_would_help(power):
    assert "seeds (it has 3)" in power(results(200, 3))[1]
    assert "more seeds would not do it" in power(results(200, 3, noise=0.01, between=0.1))[1]
    assert "one seed cannot tell" in power(results(200))[1]


def test_a_pilot_in_which_nothing_differs_tells_nothing(power):
    assert "run a larger pilot" in power(results(200, noise=0))[1]
    assert json.loads(power(results(4), "--json", "-")[1])["comparisons"][0]["detectable"] is None


@pytest.mark.parametrize(
    "options", [("--gain", "-1"), ("--gain", "nan"), ("--power", "80"), ("--metric", "f1")]
)
def test_bad_input(power, options):
    assert power(results(20), *options)[0] == 2


def test_gsm8k(data, capsys):
    options = ["--baseline", "175b_finetuning", "--candidate", "6b_verification"]
    assert main(["power", str(data / "gsm8k/results.csv"), *options]) == 0
    assert "80% of the time: 4." in capsys.readouterr().out
