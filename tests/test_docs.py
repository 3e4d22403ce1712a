"""The manual's examples run. Each page is followed top to bottom, in a fresh git repository.

A block with `title="NAME"` is written to that file. Any other `python` block runs as a script. In a `console`
block each `$ ` line runs, and exits 0 unless it ends with `# exits N`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_ablate import kit, settings
from pytest_ablate.cli import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
IN_NEW_PROCESSES = ("README",)
FORKED_BASELINES = ("against", "calls", "ci", "tutorial")
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.M | re.S)


def plain_command(line):
    """The words of a pytest or ablate command that needs no shell, and can be forked as the lab's are."""
    is_plain = re.fullmatch(r"(pytest|ablate) [^$|&;<>*`~]*", line)
    return shlex.split(line, comments=True) if is_plain and "\n" not in line else None


def steps(page):
    for language, title, body in BLOCK.findall(page.read_text()):
        if title:
            yield "write", title, body
        elif language == "python":
            yield "run", [sys.executable, "-c", body], 0
        elif language == "console":
            for line in re.findall(r"^\$ (.*)", body.replace("\\\n", ""), re.M):
                yield "run", ["bash", "-c", line], int((re.findall(r"# exits (\d+)$", line) or [0])[0])


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.stem)
def test_examples_run(page, lab):
    if page.stem == "models" and (advice := kit.missing_llama()):
        pytest.skip(advice)
    if page.stem == "models" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not on PATH")
    lab.git("init", "-b", "main")
    lab.git("config", "user.name", "A")
    lab.git("config", "user.email", "a@example.com")
    (lab.path / "pyproject.toml").unlink()
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p ablate -p xdist"}
    for action, what, expected in steps(page):
        if action == "write":
            (lab.path / what).parent.mkdir(parents=True, exist_ok=True)
            (lab.path / what).write_text(expected)
        elif what[0] == sys.executable and page.stem not in IN_NEW_PROCESSES:
            lab.python(what[-1]).green()
        elif (words := plain_command(what[-1])) and page.stem not in IN_NEW_PROCESSES:
            if words[0] == "pytest":
                outcome = lab.pytest(*words[1:], FORKED_BASELINE="1" * (page.stem in FORKED_BASELINES))
            else:  # it may start pytest in turn
                outcome = lab.ablate(*words[1:], PYTEST_ADDOPTS=env["PYTEST_ADDOPTS"])
            assert outcome.status == expected, f"{what[-1]}\n{outcome.text}"
        else:
            done = subprocess.run(what, cwd=lab.path, env=env, capture_output=True, text=True, timeout=300)
            assert done.returncode == expected, f"{what[-1]}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("eval_suites/*/README.md")], ids=lambda p: p.parent.name + p.stem
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_reference_names_everything(lab):
    import pytest_ablate

    options = set(re.findall(r"--ablate[\w-]*", lab.pytest("--help", COLUMNS=500).text))
    names = [*options, *pytest_ablate.__all__, *settings.NAMES, *(f"ablate {name}" for name in COMMANDS)]
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in names if name not in reference] == []
