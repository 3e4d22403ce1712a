import hashlib
import json
import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
import uv

from tests.lab import Outcome

APP = """
from pathlib import Path

def answer(n):
    from support import lazy

    return n < int(Path(__file__).with_name("limit.txt").read_text()) and lazy.WORKS
"""
STUDY = """
import support

study = ablate.Study("s", baseline=ablate.at("main"), gate=ablate.no_regression())

@study.task("cases.csv")
def test_it(case):
    return support.answer(int(case["id"]))
"""


class Repo:
    """A project in git, whose application gets 40 of 40 cases right on main."""

    def __init__(self, lab):
        self.lab, self.path = lab, lab.path
        (lab.scratch / "temp").mkdir()
        lab.env["TMPDIR"] = str(lab.scratch / "temp")
        lab.git("init", "-b", "main")
        self.write(".gitignore", "__pycache__\n.pytest_cache\n.venv\n*.egg-info\nbuild\n")
        self.write("evals/cases.csv", "id\n" + "".join(f"{n}\n" for n in range(40)))
        self.study(STUDY)
        self.write("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['.']\n")
        self.app()

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)
        return self

    def app(self, folder="support", limit=40):
        self.write(f"{folder}/__init__.py", APP).write(f"{folder}/lazy.py", "WORKS = True\n")
        return self.write(f"{folder}/limit.txt", str(limit))

    def study(self, text):
        self.lab.write("evals/test_study.py", text)
        return self

    def task(self, body, *, study="", task="", top="import support"):
        """Replace the task's body, and add keywords."""
        lines = "".join(f"    {line}\n" for line in body.split("\n"))
        return self.study(
            f"{top}\nstudy = ablate.Study('s', baseline=ablate.at('main'), gate=ablate.no_regression(), "
            f"{study})\n@study.task('cases.csv', {task})\ndef test_it(case):\n    n = "
            f"int(case['id'])\n{lines}"
        )

    def commit(self):
        self.lab.git("add", "-A")
        self.lab.git("commit", "--allow-empty", "-m", "A change")
        return self

    def branch(self):
        """Commit what there is as main, and leave it."""
        self.commit().lab.git("checkout", "-b", "change")
        return self

    def run(self, *arguments, **env):
        return self.lab.run(*arguments, **env)

    def environment(self):
        """A virtual environment in the project, with links to the packages that these tests run in."""
        folder = self.path / ".venv"
        venv.EnvBuilder(symlinks=True).create(folder)
        site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if not entry.name.startswith(("inflect", "__pycache__")):
                (site / entry.name).symlink_to(entry)
        (folder / "bin/uv").symlink_to(uv.find_uv_bin())
        self.python = folder / "bin/python"
        return self

    def install(self, *arguments, installer="uv"):
        command = (
            [self.python, "-m", "pip", "install"]
            if installer == "pip"
            else [uv.find_uv_bin(), "pip", "install", "-p", self.python]
        )
        subprocess.run([*command, "-q", "--no-deps", *arguments], cwd=self.path, check=True)
        return self

    def run_installed(self, *arguments, cwd=".", **env):
        """In that environment, as the `pytest` command does it, without the working folder on the path."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "TOX_"))
        }
        variables = inherited | self.lab.env | env | {"PATH": f"{self.python.parent}:{os.environ['PATH']}"}
        report = self.lab.scratch / "installed.json"
        report.unlink(missing_ok=True)
        command = [
            self.python,
            "-P",
            "-m",
            "pytest",
            "-p",
            "ablate",
            "--ablate",
            f"--ablate-json={report}",
            *arguments,
        ]
        done = subprocess.run(
            command, cwd=self.path / cwd, env=variables, capture_output=True, text=True, timeout=200
        )
        return Outcome(
            done.returncode,
            done.stdout + done.stderr,
            json.loads(report.read_text()) if report.exists() else None,
        )

    def snapshot(self):
        """Every byte of the tree, of git's own folder and of the environment, but for what any run writes."""
        found = {}
        for folder, folders, files in os.walk(self.path):
            folders[:] = [name for name in folders if name not in (".ablate", ".pytest_cache")]
            for path in (Path(folder, name) for name in (*folders, *files)):
                is_file = path.is_file() and not path.is_symlink()
                found[path] = hashlib.sha256(path.read_bytes()).digest() if is_file else path.resolve()
        return found


@pytest.fixture
def repo(lab):
    return Repo(lab)


@pytest.fixture
def forked_baseline(lab):
    lab.env["FORKED_BASELINE"] = "1"
