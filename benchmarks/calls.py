"""What sharing and reuse save over a stream of pull requests, and what seeing a call costs.

pip install ".[peers,openai]"
python -m benchmarks.calls [stream] [inspect] [drop] [overhead] [memory]

Requests are counted by the server, a mock on the loopback address whose answers are right by chance.
"""

import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness import ABLATE, header, measure, row
from tests.calls.provider import Provider

STREAM = {"nothing": 0.60, "one capability": 0.25, "the last prompt": 0.10, "every prompt": 0.05}
"""What a pull request changes, and the share of pull requests that do so."""
WAYS = {
    "`share=False`": ("no", False),
    "shared, no store": ("yes", False),
    "with main's replies": ("yes", True),
}
REPEATS, DROPS, DROP = 10, 40, 0.25

provider = Provider()
rng = random.Random(0)
# Two runs then differ on about 30% of the cases, as in the calibration benchmark.
skill = {f"t{topic}q{n}": 0.9 * rng.betavariate(0.7, 0.35) for topic in range(14) for n in range(15)}
kept = 1 - DROP / statistics.fmean(skill[f"t0q{n}"] for n in range(15))


def answer(served):
    provider.served.clear()
    prompt = str(served.body["messages"][-1]["content"])
    is_bad = "badly" in prompt
    is_right = rng.random() < skill.get(prompt.partition(":")[0], 0) * (kept if is_bad else 1)
    served.text = f"{'right' if is_right else 'wrong'} {served.text}{' badly' * is_bad}"


def requests(arguments, **env):
    before = provider.count
    cost = measure(arguments, 0, status=None, **env)
    return provider.count - before, cost.output


def pull_request(change, number, way):
    """The requests that it sends, and whether it fails."""
    share, has_store = WAYS[way]
    shutil.rmtree(".ablate", ignore_errors=True)
    arguments = [*ABLATE, "test_pull_request.py", *["--ablate-reuse=24h"] * has_store]
    if has_store:  # main's own job, which is not counted
        requests(arguments, CHANGE="nothing", NUMBER="0", SHARE=share)
    sent, output = requests(arguments, CHANGE=change, NUMBER=str(number), SHARE=share)
    assert " PASS" in output or " FAIL" in output, output
    return sent, " FAIL" in output


def stream_row(name, sent):
    mean = sum(STREAM[change] * count for change, count in sent.items())
    row(name, *(f"{count:,.0f}" for count in sent.values()), f"{mean:,.0f}")


def stream():
    header("requests sent, when it changes", *STREAM, "mean")
    for way in WAYS:
        runs = {change: [pull_request(change, n, way)[0] for n in range(REPEATS)] for change in STREAM}
        stream_row(way, {change: statistics.fmean(counts) for change, counts in runs.items()})


def inspect():
    header("requests sent, when it changes", *STREAM, "mean")
    ways = {
        "Inspect": ("no", False),
        "with its cache, empty": ("yes", False),
        "with main's cache": ("yes", True),
    }
    for name, (cache, has_store) in ways.items():
        sent = {}
        for change in STREAM:
            env = {
                "CHANGE": change,
                "NUMBER": "1",
                "CACHE": cache,
                "INSPECT_CACHE_DIR": tempfile.mkdtemp(dir="."),
            }
            main, branch = (
                requests(["with_inspect.py"], SIDES=side, **env)[0] for side in ("main", "branch")
            )
            assert main == 630
            sent[change] = branch + (0 if has_store else main)
        stream_row(name, sent)


def drop():
    header(f"a drop of {DROP} in one capability, {DROPS} times", "caught", "requests sent")
    for way in WAYS:
        sent, failed = zip(*(pull_request("a drop", n, way) for n in range(DROPS)), strict=True)
        row(way, f"{statistics.fmean(failed):.0%}", f"{statistics.fmean(sent):,.0f}")


def overhead():
    header("a call through the openai SDK, median of 600", "unseen", "added", "added under `-n 1`")
    for name, size, streamed in (
        ("2 kB", 2_000, "no"),
        ("2 kB, streamed", 2_000, "yes"),
        ("400 kB", 400_000, "no"),
    ):
        cells = []
        for how in ([], ["-n1"]):
            shutil.rmtree(".ablate", ignore_errors=True)
            arguments = [*ABLATE, "test_overhead.py", "--ablate-study=timed", "--ablate-budget=100", *how]
            measure(arguments, 600, SIZE=str(size), STREAM=streamed)
            trials = pq.read_table(next(Path(".ablate").rglob("trials.parquet")))
            hooked, bare = (statistics.median(trials[f"metric_{n}"].to_pylist()) for n in ("hooked", "bare"))
            cells += [bare] * (not how) + [hooked - bare]
        row(name, *(f"{cell:.2f} ms" for cell in cells))


def memory():
    header("calls of 2 kB, half of them alike for two strategies", "whole process")
    for calls in (10_000, 100_000):
        row(f"{calls:,}", measure([*ABLATE, "test_overhead.py", "--ablate-study=many"], calls // 20))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (stream, inspect, drop, overhead, memory)}
    provider.script, os.environ["PROVIDER"] = answer, provider.url
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).with_name("calls_jobs"), folder, dirs_exist_ok=True)
        os.chdir(folder)
        Path("pyproject.toml").write_text("[tool.ablate.prices]\nm = {input = 1, output = 2}\n")
        for name in sys.argv[1:] or jobs:
            jobs[name]()
