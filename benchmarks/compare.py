"""`ablate.compare` beside the best use of `scipy.stats.bootstrap`. The target is 5×, in under 500 MB.

python benchmarks/compare.py

Both make 9,999 resamples of whole groups, for 8 candidates against one baseline. Ours starts from a long
table and ends with verdicts; beyond 8,192 groups it resamples bundles of them. scipy is handed the sums of
each group, and gives percentile intervals alone. On the large table it is timed on 499 resamples, and its
time is scaled up. Memory is the peak of a whole process that builds the table and compares it once.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa

import pytest_ablate as ablate

STRATEGIES, RESAMPLES = 9, 9_999
SIZES = {"2,400 cases": (2_400, 2_400), "1,000,008 rows in 100,000 groups": (111_112, 100_000)}
METRICS = ("f1", "auc", "mutual_information", "p95(latency)", "mutual_information/second")


def results(cases, groups, metric="mean"):
    rng = np.random.default_rng(0)
    case, strategy = np.tile(np.arange(cases), STRATEGIES), np.repeat(np.arange(STRATEGIES), cases)
    right = rng.random(len(case)) < 0.6 + 0.005 * strategy
    names = pa.array([f"s{number}" for number in range(STRATEGIES)]).take(strategy)
    columns = {"case": case, "group": case % groups, "strategy": names, "score": right.astype(float)}
    if metric != "mean":
        classes = 2 if metric == "auc" else 7
        gold = rng.integers(0, classes, cases)[case]
        pred = np.where(right, gold, rng.integers(0, classes, len(case)))
        columns |= {"gold": gold, "pred": pred}
    if metric == "auc":
        columns["score"] = (pred + 2 * rng.random(len(case))) / 3
    if metric in METRICS[-2:]:
        columns["latency"] = rng.lognormal(size=len(case))
    return pa.table(columns)


def ours(cases, groups, metric="mean"):
    table = results(cases, groups, metric)

    def job():
        last = ablate.compare(table, "s0", metric=metric)[-1]
        return last.high - last.low

    job()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    seconds, width = timed(job, cases)
    return seconds, memory, width


def scipys(cases, groups):
    from scipy.stats import bootstrap

    scores = results(cases, groups)["score"].to_numpy().reshape(STRATEGIES, cases)
    group = np.arange(cases) % groups
    sums = [np.bincount(group, own - scores[0]) for own in scores[1:]]
    columns = np.stack([*sums, np.bincount(group)], axis=1).astype(np.float32)
    resamples = RESAMPLES if groups < 10_000 else 499

    def gathered(picks, axis):
        totals = columns.take(picks, axis=0).sum(axis=-2)
        return np.moveaxis(totals[..., :-1] / totals[..., -1:], -1, 0)

    def counted(picks, axis):
        counts = np.apply_along_axis(np.bincount, -1, picks, minlength=groups)
        totals = counts.astype(np.float32) @ columns
        return np.moveaxis(totals[..., :-1] / totals[..., -1:], -1, 0)

    options = {"n_resamples": resamples, "method": "percentile", "batch": max(1, 250_000 // groups)}
    seconds, found = min(
        (
            timed(lambda f=f: bootstrap((np.arange(groups),), f, **options), cases)
            for f in (gathered, counted)
        ),
        key=lambda each: each[0],
    )
    return seconds * RESAMPLES / resamples, np.ptp(found.confidence_interval, axis=0)[-1]


def timed(job, cases):
    """The least CPU time of a few calls, and the result."""
    times = []
    for _ in range(3 if cases < 10_000 else 1):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def main():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        print("| 9 strategies, mean | ours | scipy | ratio | our peak memory | interval width: ours, scipy |")
        print("| --- | ---: | ---: | ---: | ---: | ---: |")
        for name, size in SIZES.items():
            seconds, memory, width = pool.submit(ours, *size).result()
            rival, rival_width = pool.submit(scipys, *size).result()
            cells = f"{seconds:.3f} s | {rival:.2f} s | {rival / seconds:.1f}× | {memory:.0f} MB"
            print(f"| {name} | {cells} | {width:.4f}, {rival_width:.4f} |", flush=True)
        print(f"\n| 9 strategies | {' | '.join(SIZES)} |\n| --- | ---: | ---: |")
        for metric in METRICS:
            found = [pool.submit(ours, *size, metric).result() for size in SIZES.values()]
            print(f"| {metric} | {' | '.join(f'{s:.2f} s, {mb:.0f} MB' for s, mb, _ in found)} |", flush=True)


if __name__ == "__main__":
    main()
