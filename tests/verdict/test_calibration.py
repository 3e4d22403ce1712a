"""A seeded slice of `benchmarks.calibration`. It catches gross faults; the benchmark measures the rates."""

from dataclasses import replace

import pytest

from benchmarks.calibration.__main__ import allowed
from benchmarks.calibration.scenarios import GROUPED, KEPT, LARGE, MARGIN, STORED, SUITE, TABLES
from benchmarks.calibration.study import rates


def test_an_equal_system_is_rarely_promoted_where_other_rules_often_do():
    found = rates(replace(GROUPED, groups=30, skewed=True, candidates=4, max_seeds=1), 200)
    assert found["pass"] <= allowed(0.03, 200) < found["groups pass"] < found["rows pass"]


@pytest.mark.parametrize("scenario", [replace(KEPT, seeds=1), STORED], ids=["live", "incumbent"])
def test_an_unchanged_system_rarely_fails_where_the_literal_rules_always_do(scenario):
    found = rates(scenario, 80)
    assert found["fail"] <= allowed(0.05, 80) < 0.9 < found["literal breach"]


def test_a_loss_of_the_margin_rarely_passes():
    found = rates(replace(MARGIN, groups=30, breaks=0.03), 100)
    assert found["pass"] <= allowed(0.03, 100) < 0.2 < found["rows pass"]


def test_power():
    assert rates(replace(SUITE, gain=0.1), 40)["pass"] >= 0.8
    assert rates(replace(KEPT, drop=0.25), 30)["fail"] >= 0.9
    assert rates(replace(STORED, drop=0.25), 30)["fail"] >= 0.9


def test_stopping_early_saves_trials():
    found = rates(replace(LARGE, gain=0.1), 15)
    assert (found["pass"], found["trials"] <= 0.3) == (1, True)


@pytest.mark.parametrize("table", TABLES, ids=range(len(TABLES)))
def test_every_row_runs(table):
    for scenario in table.rows.values():
        assert next(iter(table.columns.values())) in rates(scenario, 1)
