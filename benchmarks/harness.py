"""What the harness itself costs, as whole processes, beside other harnesses and beside the ideal.

pip install ".[peers]"  # not editable: pip then compiles the modules, as it does for users
python benchmarks/harness.py [peers] [scale] [waiting] [cores] [sessions]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PYTEST = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
ABLATE = [*PYTEST, "-p", "ablate", "-p", "xdist", "--ablate"]
CONTAINER = {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
"""Most containers write no bytecode. The peers bring pytest plugins, so none is loaded but by name."""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def measure(arguments, trials, *, best_of=1, status=0, **env):
    env = {**os.environ, **CONTAINER, "TRIALS": str(trials), **env}
    costs = []
    for _ in range(best_of):
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, *arguments], env=env, stdout=subprocess.PIPE, text=True
        ) as child:
            output = child.stdout.read()
            _, code, usage = os.wait4(child.pid, 0)
        costs.append(Cost(time.perf_counter() - start, usage.ru_maxrss / 1024, output))
        if status is not None and os.waitstatus_to_exitcode(code) != status:
            sys.exit(f"{arguments} failed:\n{output}")
    return min(costs)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def peers():
    header(
        "trials", "pytest-ablate", "pydantic-evals", "`parametrize`", "inspect-ai", "against pydantic-evals"
    )
    for trials, best_of in ((1_200, 5), (12_000, 3), (60_000, 2)):
        ours = measure([*ABLATE, "test_ablate.py"], trials, best_of=best_of)
        limits = ("0", "1", "64")  # whichever of its concurrency limits is fastest
        others = [
            min(
                measure(["with_pydantic_evals.py"], trials, best_of=best_of, LIMIT=limit) for limit in limits
            ),
            *([measure([*PYTEST, "test_parametrize.py"], trials)] if trials < 50_000 else []),
            *([measure(["with_inspect.py"], trials)] if trials < 10_000 else []),
        ]
        cells = [*others, "not run", "not run"][:3]
        row(f"{trials:,}", ours, *cells, f"{others[0].seconds / ours.seconds:.1f}×")


def scale():
    header("job", "whole process", "for each trial")
    for trials in (120_000, 1_200_000):
        cost = measure([*ABLATE, "test_ablate.py"], trials)
        row(f"{trials:,} instant trials", cost, f"{cost.seconds / trials * 1e6:.1f} µs")
    for trials in (1_200, 12_000):
        cost = measure([*ABLATE, "test_heavy.py", "--ablate-study=wordy"], trials)
        row(f"{trials:,} trials of 100 kB", cost, f"{cost.seconds / trials * 1e6:.0f} µs")
        shutil.rmtree(".ablate")


def waiting():
    header("6,000 waiting trials", "first start to last end", "against the window")
    ideal = float(measure(["test_waiting.py"], 6_000).output)
    row("one unbroken window of 64", f"{ideal:.2f} s", "")
    for name, how in (("serial", []), ("`-n 2`", ["-n2"])):
        measure([*ABLATE, "test_waiting.py", *how], 6_000)
        span = float(measure(["span.py"], 0).output)
        row(name, f"{span:.2f} s", f"{span / ideal - 1:+.1%}")


def cores():
    header("trials of about 20 ms CPU", "of them top-ups", "serial", "`-n 2`", "speed-up", "same comparisons")
    for study, size, status in (("busy", 3_000, 0), ("noisy", 1_200, 1)):
        costs, reports = [], []
        for workers in ("-n0", "-n2"):
            arguments = ["test_heavy.py", f"--ablate-study={study}", "--ablate-json=report.json", workers]
            costs.append(measure([*ABLATE, *arguments], size, status=status).seconds)
            reports.append(json.loads(Path("report.json").read_text()))
        counts, (serial, shared) = reports[0]["studies"][0]["counts"], costs
        same = reports[0]["comparisons"] == reports[1]["comparisons"]
        times = f"{serial:.1f} s", f"{shared:.1f} s", f"{serial / shared:.2f}×"
        row(f"{counts['trials']:,}", f"{counts['top_up_trials']:,}", *times, "yes" if same else "NO")


def sessions():
    study, sizes = [*ABLATE, "test_ablate.py"], (600, 60_000, 600_000)
    jobs = {
        "`--collect-only`": [*study, "--collect-only"],
        "`--ablate-dry-run`": [*study, "--ablate-dry-run"],
        "`--ablate-case`": [*study, "--ablate-case=c7"],
        "`-k` on one trial": [*study, "-k", "c7-new-seed0"],
        "a whole run": study,
        "a whole run, `-n 2`": [*study, "-n2"],
        "a whole run, `--ablate-early-stop`": [*study, "--ablate-early-stop"],
    }
    header("session", *(f"{trials:,} trials" for trials in sizes))
    for name, arguments in jobs.items():
        status = int("-k" in arguments)  # without its gate, a study is not green
        row(name, *(f"{measure(arguments, n, best_of=2, status=status).seconds:.2f} s" for n in sizes))
    row(
        "`--ablate-resume` of the last case", *(f"{_resume(study, trials).seconds:.2f} s" for trials in sizes)
    )
    row("`--ablate-merge` of 4 shards", *(f"{_merge(study, trials).seconds:.2f} s" for trials in sizes))

    plain = [*PYTEST, "test_parametrize.py"]
    without, beside = (measure([*plain, *plugin], 6, best_of=30).seconds for plugin in ([], ["-p", "ablate"]))
    print(f"\nWithout `--ablate`, it adds {(beside - without) * 1e3:.0f} ms to pytest's {without:.2f} s.")


def _resume(study, trials):
    outage = Path("../outage")  # outside the project, where resuming does not look
    outage.touch()
    measure(study, trials, status=1)
    outage.unlink()
    return measure([*study, "--ablate-resume"], trials)


def _merge(study, trials):
    for index in range(1, 5):
        measure([*study, f"--ablate-shard={index}/4", f"--ablate-dir=.shards{trials}"], trials)
    return measure([*study, f"--ablate-merge=.shards{trials}"], trials)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, scale, waiting, cores, sessions)}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).parent / "harness_jobs", Path(folder) / "project")
        os.chdir(Path(folder) / "project")
        Path("pyproject.toml").touch()
        for name in sys.argv[1:] or parts:
            parts[name]()
