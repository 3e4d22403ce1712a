"""Each way in which the baseline could run the branch's code, data or settings, or be scored unfairly."""

import subprocess
import sys

import pytest

from tests.against.conftest import STUDY
from tests.against.test_sessions import forked_baseline, values

READS_PROMPT = "from pathlib import Path\nPROMPT = Path(__file__).with_name('prompt.txt')"


@pytest.mark.parametrize("read", ["PROMPT.read_text()", "TEXT"], ids=["in the task", "at import"])
@forked_baseline
def test_a_prompt_in_the_suites_folder_is_never_copied_unasked(repo, read):
    top = f"import support\n{READS_PROMPT}\n" + "TEXT = PROMPT.read_text()" * (read == "TEXT")
    body = f"return support.answer(n) and {read} == 'good'"
    repo.write("evals/prompt.txt", "good").task(body, top=top).branch().write("evals/prompt.txt", "bad")
    assert repo.run().red("evals/prompt.txt changed", "system=", "depends=").verdicts == ["incomplete"]
    assert values(repo.task(body, top=top, study="system=[support, 'prompt.txt']").run().red()) == (1, 0)


@forked_baseline
def test_a_changed_scorer_is_refused_until_it_is_declared_suite(repo):
    top, body = "import support, scoring", "return scoring.score(support.answer(n))"
    repo.write("scoring.py", "def score(right): return right").task(body, top=top, study="system=[support]")
    repo.branch().write("scoring.py", "def score(right): return 0.5 + right / 2").app(limit=20)
    repo.run().red("scoring.py changed", "system=", "depends=")
    assert values(repo.task(body, top=top, task="depends=[scoring]").run().red()) == (1, 0.75)
    repo.task(body, top=top, task="depends=[scoring, support]").run().red("would get today's")


@forked_baseline
def test_cases_or_a_scorer_from_the_application_get_their_own_message(repo):
    repo.write("support/data.py", "COUNT = 9\ndef score(x): return x").branch()
    repo.write("support/data.py", "COUNT = 8\ndef score(x): return 1")
    top = "import support.data\n"
    repo.study(top + STUDY.replace('"cases.csv"', '[{"id": n} for n in range(support.data.COUNT)]'))
    repo.run().red("come out differently at main")
    repo.task("return support.answer(n)", top=top, task="depends=[support.data.score]").run().red(
        "would be scored differently"
    )


@forked_baseline
def test_a_strategy_that_changed_within_the_test_file_is_refused(repo):
    study = STUDY.replace("baseline=", '{"it": LIMIT}, baseline=').replace("(case)", "(case, strategy)")
    study = study.replace("return support", "return int(case['id']) < strategy and support")
    repo.study("LIMIT = 40\n" + study).branch().study("LIMIT = 40\nOTHER = 1\n" + study).run().green()
    repo.study("LIMIT = 20\n" + study).run().red("its strategy changed within evals/test_study.py")


def test_variables_that_a_conftest_loads_are_the_refs_own(repo, how):
    repo.lab.write("conftest.py", "import dotenv\ndotenv.load_dotenv('settings.env')")
    repo.write("settings.env", "MODEL=good").task(
        "return support.answer(n) and os.environ['MODEL'] == 'good'"
    )
    assert values(repo.branch().write("settings.env", "MODEL=bad").run(*how).red()) == (1, 0)


def test_an_option_in_the_configuration_is_the_refs_and_one_that_is_typed_is_common(repo):
    options = "def pytest_addoption(parser): parser.addoption('--limit', type=int)\n"
    repo.lab.write(
        "conftest.py", options + "def pytest_configure(config): os.environ['L'] = str(config.option.limit)"
    )
    config = "[tool.pytest.ini_options]\npythonpath = ['.']\naddopts = '--limit=%d -n0 -k test'"
    repo.task("return n < int(os.environ['L'])").write("pyproject.toml", config % 40).branch()
    repo.write("pyproject.toml", config % 20).run().red("the option limit has another value at main")
    assert values(repo.run("--limit=30").green()) == (0.75, 0.75)


@forked_baseline
def test_a_baseline_that_cannot_do_the_task_is_not_scored_zero(repo):
    repo.branch().write("support/__init__.py", "def answer(n, style=None): return True")
    repo.task("return support.answer(n, style=1)", task="on_error='zero'").run().red("unexpected keyword")
    assert {trial["status"] for trial in repo.lab.trials() if trial["strategy"] == "main"} == {"error"}
    repo.task("try: return support.answer(n, style=1)\nexcept Exception: return False")
    assert repo.run().red("main has the worst score on every case").verdicts == ["incomplete"]


CACHED = """
import json, os, pathlib

def answer(n):
    path = pathlib.Path(os.environ["SCRATCH"], "%s", str(n))
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(n < %d))
    return json.loads(path.read_text())
"""


@pytest.mark.parametrize("folder", ["answers", "cache"])
def test_a_cache_outside_both_trees_is_noticed(repo, folder):
    repo.write("support/__init__.py", CACHED % (folder, 40)).branch().write(
        "support/__init__.py", CACHED % (folder, 39)
    )
    for _ in range(1 + (folder == "cache")):  # the second time, it is only read
        assert repo.run().red("outside the project, so one may get the other's").verdicts == ["incomplete"]


def test_a_server_that_runs_from_the_working_tree_is_noticed(repo):
    command = [sys.executable, "-u", "-m", "http.server", "--bind=127.0.0.1", "0"]
    with subprocess.Popen(
        command, cwd=repo.path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        port = server.stdout.readline().split()[5].decode()
        body = f"import urllib.request\nreturn n < int(urllib.request.urlopen('http://127.0.0.1:{port}/support/limit.txt').read())"
        outcome = repo.task(body).branch().app(limit=20).run()
        server.kill()
    outcome.red("which runs from the working tree")


@pytest.mark.parametrize(
    "reach",
    [
        "open(PATH).read()",
        "subprocess.run('cat ' + PATH, shell=True)",
        "subprocess.run([sys.executable, '-c', 'open(input())'], input=PATH.encode(), env={})",
    ],
)
def test_an_absolute_path_into_the_working_tree_is_an_alarm_even_if_swallowed(repo, reach):
    top = f"import subprocess, support\nPATH = {str(repo.path / 'support/limit.txt')!r}"
    repo.task(f"try: n or {reach}\nexcept OSError: pass\nreturn 1", top=top).branch()
    repo.run().red("the baseline reached for support/limit.txt")


def test_a_link_back_into_the_working_tree_is_refused(repo):
    (repo.path / "prompt.txt").symlink_to(repo.path / "support/limit.txt")
    repo.branch().run().red("prompt.txt is a link to", "relative link")


def test_an_ignored_file_reaches_the_baseline_only_if_it_is_carried(repo):
    body = "return support.answer(n) and (n < 30 or os.path.exists(W) and bool(open(W).read()))"
    body = f"W = 'weights/w'\n{body}"
    repo.write(".gitignore", "weights\n__pycache__").write("weights/w", "1").task(body).branch()
    repo.run().red("the branch has weights/w, which git ignores", "carry")
    settings = "[tool.pytest.ini_options]\npythonpath = ['.']\n[tool.ablate]\ncarry = ['%s']"
    assert values(repo.write("pyproject.toml", settings % "weights").run().green()) == (1, 1)
    repo.write("pyproject.toml", settings % "support").run().red("which git does not ignore")


def test_an_inherited_import_path_points_into_the_refs_tree(repo):
    repo.write("pyproject.toml", "").app("lib/other").task("return other.answer(n)", top="import other")
    repo.write("lib/other/__init__.py", "def answer(n): return True").branch().environment()
    repo.write("lib/other/__init__.py", "def answer(n): return n < 20")
    assert values(repo.run_installed(PYTHONPATH=str(repo.path / "lib")).red()) == (1, 0.5)
    next(repo.path.glob(".venv/lib/*/site-packages")).joinpath("mine.pth").write_text(f"{repo.path}/lib\n")
    assert values(repo.run_installed().red()) == (1, 0.5)


def test_a_submodule_is_at_its_own_commit_and_the_users_is_left_alone(repo):
    def git(*arguments):
        repo.lab.git("-c", "protocol.file.allow=always", *arguments)

    source = repo.lab.scratch / "prompts"
    git("init", source)
    (source / "limit").write_text("40")
    git("-C", source, "add", "-A")
    git("-C", source, "commit", "-m", "First")
    git("submodule", "add", source, "support/prompts")
    git("config", "submodule.recurse", "true")
    git("config", "core.splitIndex", "true")
    hook = (
        repo.write(".git/hooks/post-index-change", "#!/bin/sh\necho ran >> $SCRATCH/told").path / ".git/hooks"
    )
    repo.write(
        "support/__init__.py", "def answer(n): return n < int(open('support/prompts/limit').read())"
    ).branch()
    repo.write("support/prompts/limit", "20")
    git("-C", "support/prompts", "commit", "-am", "Second")
    repo.commit().write(
        "support/lazy.py", "WORKS = True\n"
    )  # touched, so git would like to refresh its index
    (hook / "post-index-change").chmod(0o755)
    before = repo.snapshot()
    assert values(repo.run().red("support/prompts/limit")) == (1, 0.5)
    assert {
        path: digest for path, digest in repo.snapshot().items() if "__pycache__" not in path.parts
    } == before
    assert repo.lab.told() == []


@forked_baseline
def test_a_prompt_that_the_application_reads_is_the_systems(repo):
    app = "def answer(n): return n < int(open('prompts/limit.txt').read())"
    repo.write("support/__init__.py", app).write("prompts/limit.txt", "40").branch()
    outcome = repo.write("prompts/limit.txt", "20").run().red()
    assert outcome.report["studies"][0]["changes"]["system"] == ["prompts/limit.txt"]


@forked_baseline
def test_a_file_of_cases_that_the_application_reads_too_is_refused(repo):
    repo.write("support/__init__.py", "def answer(n): return n < len(open('evals/cases.csv').readlines())")
    repo.branch().write("evals/cases.csv", "id\n" + "".join(f"{2 * n}\n" for n in range(40)))
    repo.run().red("evals/cases.csv changed, and is both the suite's and read by the system")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("answers.json", "text = open('answers.json').read(); open('answers.json', 'w').write(text)"),
        ("index.parquet", "os.path.exists('index.parquet')"),
    ],
    ids=["a cache that is written again", "a file for native code"],
)
@forked_baseline
def test_other_ignored_files_that_the_baseline_lacks(repo, name, code):
    app = f"import os\ndef answer(n):\n    if os.path.exists({name!r}): {code}\n    return True"
    repo.write("support/__init__.py", app).write(".gitignore", f"{name}\n__pycache__").write(name, "{}")
    repo.branch().run().red(f"the branch has {name}, which git ignores")


def test_a_variable_that_todays_conftest_no_longer_sets_is_named(repo):
    app = "import os\ndef answer(n): return n < int(os.environ.get('%s', 10))"
    repo.write("conftest.py", "import os\nos.environ['OLD_LIMIT'] = '40'")
    repo.write("support/__init__.py", app % "OLD_LIMIT").branch().write("support/__init__.py", app % "LIMIT")
    repo.write("conftest.py", "import os\nos.environ['LIMIT'] = '20'").run().red("no longer sets OLD_LIMIT")


@forked_baseline
def test_a_local_main_that_is_behind_origins_does_not_count(repo):
    repo.app(limit=10).branch().app(limit=40).commit()
    repo.lab.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert values(repo.app(limit=20).commit().run().red()) == (1, 0.5)


@forked_baseline
def test_an_option_whose_folder_makes_pytest_miss_its_settings_is_refused(repo):
    folder = repo.branch().lab.scratch / "temp"
    repo.run("--ablate-dir", folder).red("missed pyproject.toml", "Write --ablate-dir=")
    repo.run(f"--ablate-dir={folder}").green()


def test_an_application_that_is_imported_from_another_checkout_is_refused(repo):
    repo.write("pyproject.toml", "").branch().lab.git("worktree", "add", "--detach", "../other", "main")
    repo.task(
        "return support.answer(n)",
        top=f"sys.path.append({str(repo.lab.scratch / 'other')!r})\nimport support",
    )
    repo.commit().app(limit=0).run("--ablate-against=HEAD").red("is imported from another checkout")
