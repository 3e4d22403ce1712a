"""What each view of a stored run costs, beside judging that run, and how fast Chromium opens the page.

pip install playwright   # and put chromium on PATH
python -m benchmarks.report
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from pytest_ablate.report import data, markdown, terminal
from pytest_ablate.report.html import page
from pytest_ablate.report.model import build_report
from pytest_ablate.report.one_case import render_case
from pytest_ablate.store.runs import open_run
from pytest_ablate.verdict import judge
from tests.calls.provider import Provider

STUDY = """
import os, random, zlib
import httpx2
import pytest_ablate as ablate

client = httpx2.Client(base_url=os.environ["PROVIDER"], verify=False)
cases, strategies, seeds, capabilities, length, turns = map(int, os.environ["SHAPE"].split())
arms = {f"s{i}": i for i in range(strategies)}
study = ablate.Study("bench", arms, seeds=seeds, max_seeds=seeds, slices=["kind"])
WORDS = " ".join(f"w{n}" for n in random.Random(0).choices(range(5000), k=100_000))
CASES = [
    {"id": f"c{i}", "user": i // 5, "area": f"a{i % capabilities}", "kind": i % 7, "text": WORDS[j : j + 120]}
    for i in range(cases)
    for j in [i % 400_000]
]


@study.task(CASES, group="user", capability="area")
def test_answers(case, strategy, seed):
    draw = zlib.crc32(f"{case['id']} {strategy} {seed}".encode()) * 2654435761 >> 16
    start = draw % 400_000
    messages = []
    for turn in range(turns):  # the strategies part at the fourth
        place = zlib.crc32(f"{case['id']} {turn} {strategy * (turn > 2)}".encode()) % 400_000
        messages.append({"role": "user", "content": WORDS[place : place + 200]})
        reply = client.post("/v1/chat/completions", json={"model": "m", "messages": messages}).json()
        messages.append(reply["choices"][0]["message"])
    output = WORDS[start : start + length]
    return ablate.Result(draw % 100 < 60 + strategy, output=output, metrics={"cost": 0.001})
"""
# Cases, strategies, seeds, capabilities, the characters of an output, and turns of a conversation.
SHAPES = {
    "1,200 trials": (200, 2, 3, 5, 200, 0),
    "2,000 cases with ten turns on both sides": (2_000, 2, 1, 14, 400, 10),
    "100,000 trials": (25_000, 2, 2, 14, 200, 0),
    "1,000,000 trials": (250_000, 2, 2, 14, 200, 0),
    "100,000 trials of 40 strategies, 250 capabilities": (2_500, 40, 1, 250, 200, 0),
    "6,000 trials of 100 kB": (1_000, 2, 3, 5, 100_000, 0),
}


SEARCH = """words => {
  const start = performance.now(), box = document.querySelector("input[type=search]");
  box.value = words;
  box.dispatchEvent(new Event("input"));
  document.body.getBoundingClientRect();
  return (performance.now() - start) / 1000;
}"""
"""The seconds from a key to the new rows, laid out."""
rng = random.Random(0)


def answer(served):
    provider.served.clear()
    served.text = " ".join(f"w{n}" for n in rng.choices(range(5000), k=70))


def stored_run(folder, shape):
    (folder / "test_bench.py").write_text(STUDY)
    env = {**os.environ, "SHAPE": " ".join(map(str, shape)), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "ablate", "-p", "xdist", "--ablate", "-q"]
    session = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if session.returncode > 1 or "INCOMPLETE" in session.stdout:
        sys.exit(session.stdout + session.stderr)
    return open_run(folder / ".ablate")


def timed(function, *args, **keywords):
    start = time.perf_counter()
    return function(*args, **keywords), time.perf_counter() - start


def measure(folder, shape, browser):
    run = stored_run(folder, shape)
    result, judging = timed(judge, run, run.manifest.studies[0])
    report = build_report(run, [result])
    views = [
        timed(terminal.render, report, width=100, colour=True),
        timed(data.render, report),
        timed(markdown.render, report),
        timed(page.render, report),
    ]
    _, showing = timed(render_case, run, "c17", width=100, colour=True)
    (file := folder / "report.html").write_text(views[-1][0], encoding="utf-8")
    tab = browser.new_page()
    _, opening = timed(lambda: (tab.goto(file.as_uri()), tab.wait_for_selector(".cases .detail")))
    tab.wait_for_timeout(1000)
    searching = max(tab.evaluate(SEARCH, words) for words in ("w17 w4", "nowhere", "w"))
    tab.close()
    seconds = [judging, *(seconds for _, seconds in views), showing, opening, searching]
    ratio = sum(seconds for _, seconds in views) / judging
    return [*(f"{s * 1000:,.0f} ms" for s in seconds), f"{file.stat().st_size / 1e6:.2f} MB", f"{ratio:.1f}×"]


def main():
    header = "run | judging | terminal | JSON | Markdown | HTML | one case | page opens | search | page size"
    print(f"| {header} | four views ÷ judging |\n|{' --- |' * 11}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, shape in {None: SHAPES["1,200 trials"], **SHAPES}.items():
            with tempfile.TemporaryDirectory() as folder:
                cells = measure(Path(folder), shape, browser)
            if name:  # the first round pays for the imports
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    provider = Provider()
    provider.script, os.environ["PROVIDER"] = answer, provider.url
    main()
