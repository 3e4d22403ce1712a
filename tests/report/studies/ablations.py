"""A pipeline with one component of each kind, and a grid with an interaction."""

import pytest_ablate as ablate

CASES = [{"id": f"q{i}", "n": i} for i in range(120)]

pipeline = ablate.Study(
    "pipeline",
    ablate.leave_one_out(lambda on: on, ["rerank", "stem", "shuffle", "cache", "spell"]),
    max_seeds=1,
)


@pipeline.task(CASES)
def test_pipeline(case, strategy, trial):
    trial.touch(*strategy - {"spell"})
    trial.log(cost=0.001 + 0.002 * ("rerank" in strategy))
    n = case["n"]
    right = [
        "rerank" in strategy,
        "stem" not in strategy,
        ("shuffle" in strategy) == (n % 8 == 2),
        True,
    ][n % 4]
    return ablate.Result(right, output=f"{n} {right}")


sizes = ablate.Study("sizes", ablate.grid(lambda k, hybrid: (k, hybrid), k=[1, 5], hybrid=[False, True]))


@sizes.task(CASES)
def test_sizes(case, strategy):
    k, hybrid = strategy
    return case["n"] < 30 + 24 * (k == 5) + 48 * (k == 5 and hybrid)
