import os
import time

from job import CASES, SEEDS

import pytest_ablate as ablate

busy = ablate.Study("busy", {"old": 0, "new": 1}, seeds=SEEDS)
wordy = ablate.Study("wordy", {"old": 0, "new": 1}, seeds=SEEDS)


@busy.task(CASES)
def test_computes(strategy):
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        pass
    return strategy


@wordy.task(CASES)
def test_writes(strategy):
    return ablate.Result(strategy, output=os.urandom(50_000).hex())
