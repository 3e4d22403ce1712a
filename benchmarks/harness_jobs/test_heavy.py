import os

from job import CASES, SEEDS

import pytest_ablate as ablate

busy = ablate.Study("busy", {"old": 0, "new": 1}, seeds=SEEDS)
wordy = ablate.Study("wordy", {"old": 0, "new": 1}, seeds=SEEDS)
noisy = ablate.Study("noisy", {"old": 0, "new": 1}, seeds=2, max_seeds=16)


def compute():
    """About 20 ms of work. Spinning on a clock would time the kernel instead."""
    return sum(range(1_500_000))


@busy.task(CASES)
def test_computes(strategy):
    compute()
    return strategy


@noisy.task(CASES, capability=lambda case: f"kind{case['n'] % 5}")
def test_computes_with_noise(case, strategy, rng):
    """One capability gains. The others are coin tosses, which gate v2 tops up until it gives up."""
    compute()
    return rng.random(2)[strategy] < (0.9 if strategy and case["n"] % 5 == 0 else 0.5)


@wordy.task(CASES)
def test_writes(strategy):
    return ablate.Result(strategy, output=os.urandom(50_000).hex())
