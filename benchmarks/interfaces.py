"""Each job through each interface that users call, at a usual size and at ten times that.

    python -m benchmarks.interfaces [CASES ...] [WORDS OF A JOB'S NAME ...]

Tasks are instant and the model is a mock on the loopback address, so the time is the plugin's own. Each job
is a whole process. Some read the run that the one before them stored.
"""

import csv
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import ABLATE, header, measure, row
from tests.calls.provider import Provider

COMMAND = ["-m", "pytest_ablate"]
TWO = ["--baseline", "old"]
JOBS = {
    "a race of 12 variants: pytest": [*ABLATE, "test_race.py"],
    "a race of 12 variants: `-n 2`": [*ABLATE, "test_race.py", "-n2"],
    "their ranking: `ablate rank`": [*COMMAND, "rank", ".ablate"],
    "their page: `ablate report`": [*COMMAND, "report", "--html", "../report.html"],
    "ranking 12 arrays: Python": ["api.py", "rank"],
    "against main, with a golden gate and added cases: pytest": [*ABLATE, "test_against.py"],
    "against main, with a golden gate and added cases: `-n 2`": [*ABLATE, "test_against.py", "-n2"],
    "a shared model call a trial: pytest": [*ABLATE, "test_calls.py"],
    "a shared model call a trial: `-n 2`": [*ABLATE, "test_calls.py", "-n2"],
    "the same from stored replies: `--ablate-reuse`": [*ABLATE, "test_calls.py", "--ablate-reuse=1h"],
    "the same from stored replies: `--ablate-replay`": [*ABLATE, "test_calls.py", "--ablate-replay=.ablate"],
    "one case's transcript: `ablate show`": [*COMMAND, "show", "7"],
    "batches, judged on macro F1: pytest": [*ABLATE, "test_batches.py"],
    "batches, judged on macro F1: `-n 2`": [*ABLATE, "test_batches.py", "-n2"],
    "macro F1 of predictions: `ablate compare`": [
        *COMMAND,
        "compare",
        "classes.csv",
        *TWO,
        "--metric=macro_f1",
    ],
    "macro F1 of predictions: Python": ["api.py", "macro_f1"],
    "log loss of 20 classes: Python": ["api.py", "log_loss"],
    "scikit-learn's kappa as an `ablate.Metric`: Python": ["api.py", "kappa"],
    "a sheet of 100 labels: `ablate label`": [*COMMAND, "label", "judged.csv", *TWO, "--out=../sheet.csv"],
    "correcting by it: `ablate compare`": [*COMMAND, "compare", "judged.csv", *TWO, "--labels=../sheet.csv"],
}


def write(name, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def project(folder, cases):
    """A repository whose branch has changed the application and added a tenth of the cases."""
    shutil.copytree(Path(__file__).parent / "interface_jobs", folder)
    os.chdir(folder)
    Path("pyproject.toml").write_text("[tool.ablate.prices]\nm = {input = 1, output = 2}\n")
    rng, sides = random.Random(0), {"old": 0.6, "new": 0.8}
    trials = [(n, name, rng.random() < chance) for name, chance in sides.items() for n in range(cases)]
    predicted = [(n, name, n % 20, n % 20 if is_right else rng.randrange(20)) for n, name, is_right in trials]
    write("classes.csv", [("case", "strategy", "gold", "pred"), *predicted])
    judged = [(n, name, int(is_right), f"{name} {n} {is_right}") for n, name, is_right in trials]
    write("judged.csv", [("case", "strategy", "score", "output"), *judged])
    rows = [("id", "topic", "golden"), *((n, f"topic {n % 10}", n % 100 == 1) for n in range(cases))]
    write("cases.csv", rows[: -cases // 10])
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *command], check=True, capture_output=True)
    write("cases.csv", rows)
    Path("app.py").write_text(Path("app.py").read_text() + "LIMIT = 3\n")


def fill_in(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for each in rows:
        each |= {f"score_{side}": int("True" in each[f"output_{side}"]) for side in "ab"}
    write(sheet, [rows[0], *(each.values() for each in rows)])


def main(arguments):
    sizes = [int(word) for word in arguments if word.isdecimal()] or [1_000, 10_000]
    words = [word for word in arguments if not word.isdecimal()]
    jobs = {name: job for name, job in JOBS.items() if not words or any(word in name for word in words)}
    provider, costs = Provider(), {name: [] for name in jobs}
    provider.script = lambda served: provider.served.clear()
    for cases in sizes:
        with tempfile.TemporaryDirectory() as folder:
            project(Path(folder) / "project", cases)
            for name, job in jobs.items():
                costs[name].append(measure(job, cases, PROVIDER=provider.url))
                if "label" in job:
                    fill_in(Path("../sheet.csv"))
    header("job", *(f"{cases:,} cases" for cases in sizes))
    for name, own in costs.items():
        row(name, *own)


if __name__ == "__main__":
    main(sys.argv[1:])
