import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_ablate.report.amounts import unit_for
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.text import told_apart
from pytest_ablate.verdict.figures import MONEY, TIME
from pytest_ablate.verdict.result import StudyResult

PLAN = StudyPlan("study", ("a", "b"), (("a", "b"),), ())


@pytest.mark.parametrize(
    ("metric", "written"),
    [
        ("mean", "25.0%"),
        ("cost", "$0.25"),
        ("judge_cost", "$0.25"),
        ("p95(latency)", "250ms"),
        ("latency_p50", "250ms"),
        ("latency_ms", "250µs"),
        ("mean/cost", "0.250"),
    ],
)
def test_a_value_is_written_in_its_metrics_unit(metric, written):
    result = StudyResult(PLAN, (), metrics={metric: PLAN.vocabulary().resolve(metric)})
    assert unit_for(result, metric, 0.25).value(0.25) == written


def test_prices_keep_three_digits_at_any_size():
    assert [MONEY.delta(v) for v in (0, -1e-17, 0.00201, -1200)] == [
        "$0.00",
        "$0.00",
        "+$0.00201",
        "-$1,200.00",
    ]
    assert [TIME.value(v) for v in (100, 0.02, 3.456e-6, math.nan)] == ["100s", "20ms", "3.46µs", "n/a"]
    assert TIME.interval(-math.inf, 0.5) == "-∞ … +500ms"


@given(
    st.lists(st.text("ab-/ 1", min_size=1, max_size=60), min_size=1, max_size=8, unique=True),
    st.sampled_from(["", "x/" * 30]),
)
def test_shortened_names_fit_and_can_be_told_apart(names, start):
    shortened = told_apart([start + name for name in names], 30)
    assert len(set(shortened)) == len(names) and max(map(len, shortened)) <= 30
