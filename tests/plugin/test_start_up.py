"""What an `--ablate` run loads. These sessions start cold, unlike the others in this suite."""

import os
import subprocess
import sys

STUDY = """
study = ablate.Study("s", {"app": 0.7}, baseline=ablate.INCUMBENT, gate=ablate.no_regression(), max_seeds=8)

@study.task("cases.csv", capability="kind")
def test_it(case, strategy, rng):
    if outside("down") and case["id"] == "3":
        raise OSError("down")
    return ablate.Result(rng.random() < strategy, gold="a", pred="a", output="text", metrics={"cost": 0})
"""
TELLS_WHAT_WAS_LOADED = """
def pytest_unconfigure():
    own = {name for name in sys.modules if name.startswith("pytest_ablate.")} - {"pytest_ablate.plugin"}
    rewritten = [name for name in own if "@pytest_ar" in vars(sys.modules[name])]
    tell("pandas" in sys.modules, len(own) > 40, rewritten)
"""


def test_no_session_imports_pandas_or_rewrites_the_plugins_modules(lab):
    lab.study(STUDY)
    lab.write("conftest.py", TELLS_WHAT_WAS_LOADED)
    lab.write("cases.csv", "id,kind\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(30)))

    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")
    } | lab.env

    def status(*arguments):
        command = [sys.executable, "-m", "pytest", "-p", "ablate", "--ablate", *arguments]
        return subprocess.run(command, cwd=lab.path, env=environment, capture_output=True).returncode

    assert status("--ablate-promote", "--ablate-reason=the start") == 0
    lab.outside(down=1)
    assert status() == 1
    lab.outside()
    assert status("--ablate-resume", "--ablate-html=r.html", "--ablate-md=r.md", "--ablate-json=r.json") == 0
    assert lab.told() == ["False True []"] * 3
