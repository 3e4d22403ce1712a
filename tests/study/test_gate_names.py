import pytest

import pytest_ablate as ablate
from pytest_ablate.study.gates import parse_gates
from pytest_ablate.study.metrics import check_metric, parse_metric

GATES = [
    ablate.gate_v2(),
    ablate.gate_v2(literal=True, metric="f1"),
    ablate.no_regression(metric="faithfulness"),
    ablate.no_worse_than(0.01),
    ablate.no_worse_than(0.5, metric="p95(latency)"),
    ablate.at_most("cost", 1e-7),
    ablate.at_least("mean/cost", -2),
]


def test_gates_read_back_from_their_names():
    assert parse_gates(", ".join(map(str, GATES))) == tuple(GATES)
    assert parse_gates("None") == ()


@pytest.mark.parametrize(
    "declare",
    [
        lambda: parse_gates("v3"),
        lambda: parse_gates(""),
        lambda: parse_gates("no-worse-than"),
        lambda: parse_gates("at-most:cost:nan"),
        lambda: ablate.no_worse_than(-0.01),
        lambda: ablate.at_most(0.01, "cost"),
        lambda: ablate.gate_v2(tolerance=5),
        lambda: ablate.no_regression(max_drop=-0.1),
        lambda: check_metric("pass@0"),
        lambda: check_metric("a/b/c"),
        lambda: check_metric("p100(latency)"),
        lambda: check_metric(len),
    ],
)
def test_what_makes_no_sense_is_refused_when_it_is_declared(declare):
    with pytest.raises(ablate.InputError):
        declare()


@pytest.mark.parametrize(
    "name", ["cost", "latency_ms", "p95(latency)", "judge_calls", "cost/mean", "cost/call"]
)
def test_costs_are_better_lower(name):
    assert parse_metric(name).lower_is_better(())


@pytest.mark.parametrize("name", ["mean", "mi/second", "mean/cost", "tokens/second", "correct_calls", "wer"])
def test_all_else_is_better_higher(name):
    assert not parse_metric(name).lower_is_better(())
    assert not parse_metric("tokens_per_second", ["tokens_per_second"]).lower_is_better(())
