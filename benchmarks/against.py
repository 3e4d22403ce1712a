"""What a baseline at a git ref adds to a session, beside the same study with two strategies.

python -m benchmarks.against

The repository is one package, of modules of 400 lines with their imports at the top.
Its dependencies do not change.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import ABLATE, header, measure, row

STUDY = """
import os
import pytest_ablate as ablate
from app import answer

sides = {"baseline": ablate.at("main")} if os.environ["AT_REF"] else {"strategies": {"old": 0, "new": 0}}
study = ablate.Study("timed", gate=ablate.no_regression(), max_seeds=1, **sides)

@study.task([{"id": n} for n in range(600)])
def test_answers(case):
    return answer(case["id"])
"""


def repository(files):
    top = "import json\nimport os\nfrom pathlib import Path\n\n\n"
    for number in range(files):
        module = Path(f"app/part{number // 50}/module{number}.py")
        module.parent.mkdir(parents=True, exist_ok=True)
        module.write_text(
            top + "".join(f"def step{n}(value):\n    return value + {number}\n\n\n" for n in range(100))
        )
    imports = "".join(f"from app.part0 import module{number}\n" for number in range(20))
    Path("app/__init__.py").write_text(f"{imports}\ndef answer(n):\n    return module1.step0(n) % 5 > 0\n")
    Path("evals").mkdir()
    Path("evals/test_timed.py").write_text(STUDY)
    Path("pyproject.toml").write_text('[tool.pytest.ini_options]\npythonpath = ["."]\n')
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "gc.auto=0"]
        subprocess.run(["git", *identity, *command], check=True, capture_output=True)
    with Path("app/part0/module1.py").open("a") as changed:
        changed.write("LIMIT = 3\n")


if __name__ == "__main__":
    header("files", "two strategies", "against main", "added", "added under `-n 2`")
    for files in (20, 2_000):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            repository(files)
            plain, at_ref, plain_xdist, at_ref_xdist = (
                measure([*ABLATE, "evals", *how], 0, best_of=2, AT_REF=side).seconds
                for how in ([], ["-n2"])
                for side in ("", "yes")
            )
            times = (plain, at_ref, at_ref - plain, at_ref_xdist - plain_xdist)
            row(f"{files:,}", *(f"{seconds:.2f} s" for seconds in times))
