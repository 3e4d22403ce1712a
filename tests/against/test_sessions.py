"""The baseline's process takes part in everything that a strategy does."""

import os
import signal
import time

import psutil
import pytest

from tests.against.conftest import STUDY

forked_baseline = pytest.mark.usefixtures("forked_baseline")
DESIGN = """
import pytest_ablate as ablate
from support import answer

gates = [ablate.no_regression(), ablate.must_pass("golden")]
study = ablate.Study("support", baseline=ablate.at("main"), gate=gates)

@study.task("questions.jsonl", capability="topic", concurrency=32)
def test_answers(case):
    return case["fact"] in answer(case["question"])
"""
ASSISTANT = """
import os, openai

client = openai.OpenAI(base_url=os.environ["PROVIDER"] + "/v1", api_key="made-up")
POLICY = {"refunds": "Refund within 30 days", "delivery": "We deliver in 30 hours"}

def ask(text):
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content

def answer(question):
    ask(question)
    return ask(POLICY[question.split()[0]])
"""
NOISY = (
    "import random\nluck = random.Random(f'{n} {ablate.current_trial().entropy(0)} {support.answer(39)}')\n"
)
NOISY += "return luck.random() < (0.9 if support.answer(n) else 0.1)"


def values(outcome):
    (comparison,) = outcome.comparisons
    return comparison["baseline_value"], comparison["candidate_value"]


def test_a_regression_fails_and_the_changed_files_are_named(repo, how):
    repo.branch().run(*how).green("no file that is known to be the system's has changed since main")
    repo.app(limit=32).write("README.md", "Hello").commit()
    repo.lab.git("checkout", "main")  # main moves on, and the branch is still compared with where it left
    repo.app(limit=0).commit().lab.git("checkout", "change")
    outcome = repo.run(*how).red(
        "changed in the system since main", "support/limit.txt", "the ref's: README.md"
    )
    assert (values(outcome), outcome.verdicts) == ((1, 0.8), ["fail"])
    assert [outcome.comparisons[0][side] for side in ("baseline", "candidate")] == ["main", "current"]
    assert outcome.report["studies"][0]["changes"]["system"] == ["support/limit.txt"]
    repo.lab.ablate("report").red("support/limit.txt")


@forked_baseline
def test_only_the_changed_calls_of_an_application_are_sent_twice(provider, repo, how):
    def echo(served):
        served.text, served.delay = served.body["messages"][0]["content"], 0.02

    provider.script = echo
    topics = ["refunds"] * 10 + ["delivery"] * 30
    line = '{"id": "q%d", "topic": "%s", "question": "%s %d", "fact": "30", "golden": %s}\n'
    questions = "".join(line % (n, t, t, n, str(n == 39).lower()) for n, t in enumerate(topics))
    repo.write("evals/test_study.py", DESIGN).write("evals/questions.jsonl", questions)
    repo.write(
        "pyproject.toml",
        "[tool.pytest.ini_options]\npythonpath = ['.']\n[tool.ablate.prices]\nm = {input = 5, output = 10}",
    )
    repo.write("support/__init__.py", ASSISTANT).branch().write(
        "support/__init__.py", ASSISTANT.replace("30 d", "3 d")
    )
    outcome = repo.run("--ablate-budget=5", *how).red("refunds fell from 100.0% to 0.0%")
    outcome.says(
        '10 of 40 cases made other calls than main, all from call 2 on: "Refund within 30 days" became'
    )
    trials = outcome.report["studies"][0]["counts"]["top_up_trials"] // 2
    assert len(provider.served) == outcome.report["calls"]["sent"] == 40 * 2 + 10 + 3 * trials
    repo.lab.ablate("show", "q1").green("user: Refund within 30 days", "parts from main here")


@forked_baseline
def test_the_option_replaces_any_baseline_and_keeps_the_strategys_name(repo):
    study = STUDY.replace('baseline=ablate.at("main")', '{"mine": support.answer}, baseline=ablate.INCUMBENT')
    repo.study(
        study.replace("(case)", "(case, strategy)").replace("support.answer(", "strategy(")
    ).commit().app(limit=20)
    outcome = repo.run("--ablate-against=HEAD").red()
    assert values(outcome) == (1, 0.5) and outcome.comparisons[0]["candidate"] == "mine"
    repo.study(STUDY.replace("baseline=", '{"a": 1, "b": 2}, baseline='))
    repo.run().red("compares one strategy with itself")


@forked_baseline
def test_top_ups_run_at_the_ref_too(repo, how):
    repo.task(NOISY, task="concurrency=4").branch().app(limit=10)
    outcome = repo.run(*how).red()
    assert outcome.verdicts == ["fail"]
    repo.task(NOISY, task="capability=lambda case: int(case['id']) // 4").app(limit=36)
    repo.run(*how).red("9 fell from")
    assert {trial["strategy"] for trial in repo.lab.trials() if trial["seed"] > 0} == {"main", "current"}


@forked_baseline
def test_shards_merge_and_one_from_another_commit_is_refused(repo):
    repo.branch().app(limit=20).commit()
    for shard in (1, 2):
        repo.run(f"--ablate-shard={shard}/2", "--ablate-dir=../shards").green()
    assert values(repo.run("--ablate-merge=../shards").red()) == (1, 0.5)
    repo.lab.git("branch", "-f", "main", "HEAD")
    repo.run("--ablate-merge=../shards").red("foreign", "against was")


@forked_baseline
def test_the_budget_holds_and_resuming_repeats_nothing(repo, how):
    repo.task(
        "tell(n, __file__)\nreturn support.answer(n)", study="cost=1, max_seeds=1", task="concurrency=4"
    ).branch()
    repo.run("--ablate-budget=30", *how).red("stopped at its budget")
    assert len(repo.lab.told()) == 30
    repo.run("--ablate-budget=50", "--ablate-resume", *how).green("30 trials kept")
    assert len(repo.lab.told()) == 80


def test_remote_workers_check_the_ref_out_themselves(repo):
    repo.branch().app(limit=20)
    repo.lab.env["PATH"] = os.environ["PATH"]
    with repo.lab.socket_workers(1) as remote:
        outcome = repo.run(*remote).red()
        assert values(outcome) == (1, 0.5), outcome.text


@forked_baseline
def test_both_sides_share_the_concurrency_and_fixtures_are_set_up_once(repo):
    top = "import support\n@pytest.fixture(scope='module', autouse=True)\n"
    top += "def once():\n    tell('up', name='f')\n    yield\n    tell('down', name='f')"
    repo.task(
        "tell(1)\ntime.sleep(0.05)\ntell(-1)\nreturn 1", task="concurrency=6", top=top
    ).branch().run().green()
    steps = list(map(int, repo.lab.told()))
    assert 3 < max(sum(steps[:end]) for end in range(len(steps))) <= 6
    assert sorted(repo.lab.told("f")) == ["down", "down", "up", "up"]


@forked_baseline
def test_a_changed_case_and_a_new_task_need_no_new_baseline(repo):
    repo.branch().write("evals/cases.csv", "id\n" + "".join(f"{n}\n" for n in range(50)))
    repo.write("evals/more.json", "[1, 2, 3]")
    more = "import json\nMORE = json.load(open('evals/more.json'))\n"
    repo.study(
        STUDY + more + "@study.task([{'id': n} for n in MORE])\ndef test_more(case): return support.answer(1)"
    )
    outcome = repo.run().green(
        "both sides run today's: evals/cases.csv, evals/more.json, evals/test_study.py"
    )
    assert outcome.comparisons[0]["cases"] == 53


@forked_baseline
def test_a_task_that_the_ref_cannot_run_is_red_until_it_is_marked_new(repo):
    new = "@study.task('cases.csv', %s)\ndef test_new(case):\n"
    new += "    from support.extra import works\n    return works"
    repo.branch().write("support/extra.py", "works = True").study(STUDY + new % "on_error='zero'")
    outcome = repo.run().red("ModuleNotFoundError", "at main:", "from support.extra import works")
    assert outcome.verdicts == ["incomplete"]
    outcome = (
        repo.study(STUDY + new % "new=True")
        .run()
        .green("test_new is new, and is not compared; it scores 100.0%")
    )
    assert outcome.comparisons[0]["cases"] == 40
    repo.commit().lab.git("branch", "-f", "main")  # once merged, the mark has run out
    (repo.path / "evals/test_study.py").unlink()
    repo.lab.write("evals/test_moved.py", STUDY + new % "new=True, retries=1")
    assert repo.write("support/extra.py", "works = False").run().red().verdicts == ["fail"]
    (repo.path / "evals/test_moved.py").unlink()
    repo.task("return 1", task="new=True").run().red("nothing to compare")
    repo.write("support/newer.py", "").task("return 1", top="import support.newer")
    repo.run().red("today's suite cannot start at main", "new=True", "support.newer")


def test_a_baseline_that_crashes_says_where(repo):
    crash = "import os, signal\ndef answer(n): os.kill(os.getpid(), signal.SIGSEGV)"
    repo.write("support/__init__.py", crash).branch().app()
    repo.run().red("the process of main died", "Segmentation fault", "line 2 in answer")


def test_a_baseline_that_dies_is_named_and_the_run_resumes(repo):
    repo.task("if n == 7 and outside('die') and 'ablate-ref' in __file__: os._exit(3)\nreturn 1").branch()
    repo.lab.outside(die=1).run().red("the process of main died")
    repo.lab.outside().run("--ablate-resume").green()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_baseline_and_its_children_end_with_the_session(repo, number):
    body = (
        "if 'ablate-ref' in __file__:\n"
        "    import subprocess\n"
        "    child = subprocess.Popen(['sleep', '60'])\n"
        "    tell(os.getpid(), child.pid)\n"
        "    while outside('stay'): pass\n"
        "return 1"
    )
    repo.task(body).branch().app(limit=3)
    before = repo.snapshot()
    running = repo.lab.outside(stay=1).start(PYTHONDONTWRITEBYTECODE=1)
    repo.lab.wait_until(repo.lab.told)
    processes = [psutil.Process(int(pid)) for pid in repo.lab.told()[0].split()]
    os.kill(running.process.pid, number)
    running.wait()
    deadline = time.monotonic() + 10
    while any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert {
        path: digest for path, digest in repo.snapshot().items() if "__pycache__" not in path.parts
    } == before
    repo.study(STUDY).run()  # the next session clears what a killed one left
    assert list((repo.lab.scratch / "temp").glob("pytest-ablate-ref-*")) == []


@forked_baseline
def test_a_missing_ref_and_a_shallow_history_get_the_remedy(repo):
    repo.branch().commit().run("--ablate-against=mian").red("git has no commit 'mian'", "git fetch origin")
    origin = repo.path.rename(repo.lab.scratch / "origin")
    repo.path.mkdir()
    repo.lab.git("clone", "--depth=1", "--branch=change", origin.as_uri(), ".")
    repo.run().red("git has no commit 'main'", "fetch-depth: 0")
    repo.lab.git("fetch", "--depth=1", "origin", "main:refs/remotes/origin/main")
    repo.run().red("too shallow", "git fetch --unshallow")
    repo.lab.git("fetch", "--deepen=1", "origin", "change")
    assert values(repo.app(limit=20).run().red()) == (1, 0.5)
