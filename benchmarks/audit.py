"""`ablate audit` on growing suites, whole process. The target is 100,000 cases in under a minute.

python benchmarks/audit.py [MOST_CASES]

Texts have 20 to 60 words drawn by Zipf's law. One case in a hundred is a planted copy of another: exact, with
other numbers, or with two words changed. The table gives the share of those found, and any other findings.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

INSTRUCTION = (
    "Read the customer's message with care, and reply in two polite sentences of plain English. " * 4
)
LETTERS = str.maketrans("0123456789", "aeioubcdfg")


def texts(count, vocabulary, seed):
    rng = np.random.default_rng(seed)
    words = [f"w{number}".translate(LETTERS) for number in range(vocabulary)]
    odds = np.cumsum(1 / np.arange(1, vocabulary + 1))
    for size in rng.integers(20, 61, count):
        yield [words[index] for index in np.searchsorted(odds, rng.random(size) * odds[-1]).tolist()]


def write(path, count, vocabulary, prefix="", seed=0):
    """Returns the planted pairs."""
    planted, before = set(), []
    with path.open("w") as file:
        for number, words in enumerate(texts(count, vocabulary, seed)):
            words.append("1")
            if number % 100 == 1:
                edits = [{}, {len(before) - 1: "2"}, {5: "this", 6: "instead"}][number // 100 % 3]
                words = [edits.get(place, word) for place, word in enumerate(before)]
                planted.add((str(number - 1), str(number)))
            case = {"id": number, "text": prefix + " ".join(words), "answer": f"label {number % 50}"}
            print(json.dumps(case), file=file)
            before = words
    return planted


def audit(folder, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "pytest_ablate", "audit", "--text", "text", "--json", "out.json"]
    process = subprocess.Popen([*command, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    took = time.perf_counter() - start
    assert os.waitstatus_to_exitcode(status) == 1
    return took, usage.ru_maxrss / 1024, json.loads((folder / "out.json").read_text())["findings"]


def row(folder, name, count, vocabulary=30_000, prefix="", train=0):
    planted = write(folder / "cases.jsonl", count, vocabulary, prefix)
    if train:
        write(folder / "train.jsonl", train, vocabulary, prefix, seed=1)
    took, memory, findings = audit(folder, "cases.jsonl", *["--train", "train.jsonl"] * bool(train))
    found = {tuple(finding["cases"]) for finding in findings}
    figures = f"{took:.1f} s | {1e6 * took / (count + train):.0f} µs | {memory:,.0f} MB"
    recall = len(found & planted) / len(planted)
    return f"| {name} | {count:,} | {figures} | {recall:.1%} | {len(found - planted)} |"


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print("| suite | cases | time | a text | memory | planted copies found | other findings |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        folder, usual = Path(name), min(most, 100_000)
        for count in sorted({min(most, size) for size in (1_000, 10_000, 100_000)} | {most}):
            print(row(folder, "30,000 words", count), flush=True)
        print(row(folder, "200 words, so that no word pair is rare", usual, vocabulary=200), flush=True)
        print(row(folder, "a long instruction before each case", usual, prefix=INSTRUCTION), flush=True)
        print(row(folder, "against as many training texts", usual, train=usual), flush=True)
