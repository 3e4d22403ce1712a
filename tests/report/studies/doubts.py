"""One study with too little evidence, one with an error, and one that passes a gate of its own."""

import pytest_ablate as ablate

CASES = [{"id": f"c{i}", "n": i} for i in range(40)]

small = ablate.Study("small", {"old": range(20), "new": range(4, 26)}, max_seeds=1)
broken = ablate.Study("broken", {"old": 1, "new": 0})
custom = ablate.Study("custom", {"old": range(10), "new": range(30), "meek": range(20)})


@small.task(CASES)
def test_small(case, strategy):
    return case["n"] in strategy


@broken.task(CASES)
def test_broken(case, strategy):
    return 1 / (strategy + abs(case["n"] - 7)) < 0.1


@custom.task(CASES)
def test_custom(case, strategy):
    return case["n"] in strategy


@custom.gate
def test_gains_a_lot(comparison):
    assert comparison.delta > 0.4
