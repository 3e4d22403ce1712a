"""Trials that wait as a hosted model does. As a script, it times one unbroken window on the same waits."""

import asyncio
import math
import random
import time

from job import CASES, SEEDS

import pytest_ablate as ablate

WIDTH = 64
draw = random.Random(0)
WAITS = {
    (case["n"], seed, strategy): draw.lognormvariate(math.log(0.05), 1)
    for case in CASES
    for seed in range(SEEDS)
    for strategy in (0, 1)
}
study = ablate.Study("waiting", {"old": 0, "new": 1}, seeds=SEEDS)


@study.task(CASES, concurrency=WIDTH)
async def test_waits(case, strategy, seed):
    await asyncio.sleep(WAITS[case["n"], seed, strategy])
    return strategy


async def unbroken():
    waits, start = iter(WAITS.values()), time.perf_counter()

    async def lane():
        for wait in waits:
            await asyncio.sleep(wait)

    await asyncio.gather(*(lane() for _ in range(WIDTH)))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    asyncio.run(unbroken())
