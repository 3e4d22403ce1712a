"""Whatever the trials hold, judging ends in plain data, and green means that the rules hold."""

import json
import warnings

import numpy as np
import pytest

from pytest_ablate.study.plan import INCUMBENT
from pytest_ablate.verdict.comparison import plain
from tests.verdict.runs import Study

METRICS = [
    "mean",
    "macro_mean",
    "balanced_accuracy",
    "f1",
    "auc",
    "mi",
    "pass@2",
    "cost",
    "p90(cost)",
    "mi/cost",
]
GATES = ["v2", "v2-literal", "no-regression", "no-worse-than:0.2", "at-most:cost:1", "none"]


def messy(rng):
    cases, seeds = rng.choice([1, 2, 7, 30]), rng.integers(1, 4)
    names = [rng.choice(["old", "old", INCUMBENT]).item(), "new", "third"][: rng.integers(2, 4)]
    scores = {name: rng.random((cases, seeds)) < rng.choice([0, 0.3, 0.9, 1]) for name in names}
    study = Study(
        scores,
        rng.choice(GATES).item(),
        group=rng.integers(0, rng.choice([1, 8, 100]), cases),
        capability=rng.integers(0, rng.choice([1, 3]), cases),
        metric=rng.choice(METRICS).item() if rng.random() < 0.7 else "mean",
        max_seeds=int(rng.choice([seeds, 6])),
        method=rng.choice(["percentile", "double-or-nothing"], p=[0.2, 0.8]).item(),
        per_seed=("new",) * (rng.random() < 0.2),
        slices=("capability",) * (rng.random() < 0.2),
    )
    gold = rng.choice([0, 1, None], cases, p=[0.45, 0.45, 0.1])
    for name in names:
        study.fill("gold", **{name: gold}).fill("pred", **{name: rng.choice([0, 1, None], (cases, seeds))})
        study.fill("cost", **{name: rng.choice([0, 0.5, 2, None][: rng.integers(1, 5)], (cases, seeds))})
    for _ in range(rng.choice([0, 0, 1, 3])):
        if (key := (int(rng.integers(cases)), rng.choice(names).item(), 0)) in study.trials:
            study.end(*key[:2], rng.choice(["error", "zeroed", "excluded", "skipped", None]))
    return study


@pytest.mark.parametrize("batch", range(3))
def test_messy_runs(batch):
    for number in range(50 * batch, 50 * batch + 50):
        study = messy(np.random.default_rng(number))
        with warnings.catch_warnings(action="error"):
            result = study.top_up()
        json.dumps(plain((result.comparisons, result.strategies, result.counts)), allow_nan=False)
        for c in result.comparisons:
            assert c.low <= c.high
            assert 0 < c.p <= c.p_adjusted <= 1
            assert (c.verdict is None) == (not study.plan.gates and not result.incomplete)
            assert c.verdict in (None, "pass") or c.reasons
            if c.verdict == "pass" and str(study.plan.gates[0]).startswith("v2"):
                assert (-c.delta if c.lower_is_better else c.delta) > 0
                assert not any(capability.breach for capability in c.capabilities)
