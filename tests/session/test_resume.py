"""Paid work is never lost, and never reused where it no longer applies."""

import contextlib
import os
import random
import signal

import pytest

STUDY = """
import pathlib
study = ablate.Study("s", {"old": 0.4, "new": 0.8}, seeds=2, max_seeds=6)
FAIL_AT, WAIT_AT, FILL_DISK_AT, PAUSE = map(outside, ["FAIL_AT", "WAIT_AT", "FILL_DISK_AT", "PAUSE"])

@study.task("cases.csv", capability="kind", concurrency=int(outside("WIDTH", 0)) or None)
def test_it(case, strategy, rng, trial):
    key = f"{trial.case_id}-{trial.strategy}-{trial.seed}"
    if key == FAIL_AT:
        raise OSError("rate limit")
    if key == WAIT_AT:
        tell("here", name="waiting")
        time.sleep(1000)
    if key == FILL_DISK_AT:
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    tell(key)
    if PAUSE:
        time.sleep(float(PAUSE))
    draw = rng.random() if strategy < 0.5 else 1 - rng.random()
    return ablate.Result(draw < strategy, output=pathlib.Path("prompt.txt").read_text())
"""
CASES = "id,kind\n" + "".join(f"c{i},{'rare' if i < 4 else 'common'}\n" for i in range(130))


@pytest.fixture(autouse=True)
def _study(lab):
    lab.study(STUDY)
    lab.write("cases.csv", CASES)
    lab.write("prompt.txt", "Be brief.")
    lab.write("helper.py", "LIMIT = 1\n")


@pytest.fixture
def unbroken(lab):
    outcome = lab.run("--ablate-dir=../unbroken")
    assert outcome.verdicts[0] != "incomplete"
    (lab.scratch / "told").unlink()
    return outcome.comparisons, lab.scores("../unbroken")


def interrupted(lab, *arguments, **env):
    """A run in which one trial of 520 ends in an error."""
    outcome = lab.outside(FAIL_AT="c7-new-1").run(*arguments, **env).red()
    lab.outside()
    return outcome


def afresh(lab, *why, arguments=(), **env):
    """Resuming says why it cannot, keeps the old run, and runs every trial again."""
    (old,), before = lab.runs(), len(lab.told())
    lab.run("--ablate-resume", *arguments, **env).says("cannot be resumed", *why, "ran afresh")
    assert len(lab.runs()) == 2 and (old / "journal.jsonl").stat().st_size
    assert len(lab.told()) - before == len(lab.trials())


def resumed(lab, *arguments):
    lab.outside()
    return lab.run("--ablate-resume", *arguments).comparisons, lab.scores()


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_loses_only_the_trials_in_flight(lab, unbroken, number, how):
    running = lab.outside(WAIT_AT="c70-new-0").start(*how)
    lab.wait_until(lambda: lab.told("waiting"))
    os.killpg(running.process.pid, number)
    outcome = running.wait().red()
    if number != signal.SIGKILL:
        assert outcome.says("the session was interrupted").verdicts == ["incomplete"]
    assert resumed(lab, *how) == unbroken
    assert len(lab.told()) - len(set(lab.told())) <= (10 if how else 0)  # on their way from a worker


KILLS = int(os.environ.get("ABLATE_KILLS", 3))


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
def test_kills_at_random_moments(lab, unbroken, how):
    """Each run is killed at a seeded trial, or just after the last, while it is judged or sealed."""
    total = len(unbroken[1])
    for seed in range(KILLS):
        draw = random.Random(seed)
        moment, delay = min(draw.randrange(total * 5 // 4), total), draw.random() * 0.05
        (lab.scratch / "told").unlink(missing_ok=True)
        directory = f"../killed{seed}"
        running = lab.outside(PAUSE=0.0003, WIDTH=seed % 2 * 4).start(*how, f"--ablate-dir={directory}")
        lab.wait_until(lambda moment=moment: len(lab.told()) >= moment)
        running.process.join(delay)
        with contextlib.suppress(ProcessLookupError):  # it has ended by itself
            os.killpg(running.process.pid, signal.SIGKILL)
        running.wait()
        again = lab.outside().run("--ablate-resume", f"--ablate-dir={directory}")
        assert (again.comparisons, lab.scores(directory)) == unbroken, seed


def test_errors_are_run_again_and_nothing_else(lab, unbroken):
    interrupted(lab).says("--ablate-resume")
    assert resumed(lab) == unbroken
    assert len(lab.told()) == len(unbroken[1])


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(lab, unbroken):
    outcome = lab.outside(FILL_DISK_AT="c2-old-0").run().red("could not be written")
    assert "Traceback" not in outcome.text and len(lab.told()) < 200
    assert resumed(lab) == unbroken
    assert len(lab.told()) <= len(unbroken[1]) + 1


def test_without_the_flag_no_trial_is_reused(lab, unbroken):
    interrupted(lab)
    before = len(lab.told())
    lab.run()
    assert len(lab.told()) - before == len(unbroken[1])


CHANGES = {
    "case": ("cases.csv", lambda text: text.replace("c9,common", "c9,rare"), "edited c9"),
    "removed-case": ("cases.csv", lambda text: text.replace("c9,common\n", ""), "removed c9"),
    "plan": ("test_study.py", lambda text: text.replace("seeds=2,", "seeds=3,"), "seeds was (0, 1)"),
    "strategy": ("test_study.py", lambda text: text.replace("0.8", "0.9"), "test_study.py"),
    "module": ("helper.py", lambda text: text + "LIMIT = 2\n", "helper.py"),
    "prompt": ("prompt.txt", str.upper, "prompt.txt"),
}


@pytest.mark.parametrize("in_git", [False, True], ids=["plain", "git"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_named_and_the_run_starts_afresh(lab, name, in_git):
    if in_git:
        lab.git("init")
        lab.git("add", ".")
    interrupted(lab)
    file, change, named = CHANGES[name]
    (lab.path / file).write_text(change((lab.path / file).read_text()))
    afresh(lab, named)


def test_another_model_counts(lab):
    interrupted(lab, "--ablate-model=maker/small")
    afresh(lab, "the model setting", arguments=["--ablate-model=maker/large"])


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_file_read_at_a_ref_counts_as_it_stands_there(lab, workers):
    lab.study("""
        study = ablate.Study("refs", {"branch": "b"}, gate=None)

        @study.strategy
        def main():
            return ablate.read_at("main", "prompt.txt")

        @study.task([{"id": "a"}, {"id": "b"}])
        def test_task(case, strategy):
            return 1 / (case["id"] == "a")
    """)
    lab.git("init", "-b", "main")
    lab.git("add", ".")
    lab.git("commit", "-m", "first")
    lab.run(workers).red()
    lab.git("commit", "--allow-empty", "-m", "main moves, and the prompt stays")
    lab.run("--ablate-resume", workers).red("2 trials kept")
    lab.write("prompt.txt", "Be long.")
    lab.git("commit", "-am", "another prompt")
    lab.run("--ablate-resume").red("cannot be resumed", "git:main:prompt.txt")


def test_a_prompt_that_only_a_worker_read_counts_too(lab):
    interrupted(lab, "-n2")
    lab.write("prompt.txt", "Be long.")
    afresh(lab, "prompt.txt")


def test_reports_and_a_mended_key_are_no_change(lab):
    interrupted(lab, "--junitxml=junit.xml", "--ablate-md=report.md")
    lab.write(".env", "KEY=mended")
    lab.run("--ablate-resume").says("519 trials kept")


def test_a_narrowed_run_in_between_does_not_displace_it(lab):
    interrupted(lab)
    lab.run("--ablate-case=c7").green()
    lab.run("-k", "c8", "--ablate-resume").red("only a whole run can be resumed")
    lab.run("--ablate-resume").says("519 trials kept")


def test_two_sessions_in_one_folder(lab, unbroken):
    running = lab.outside(WAIT_AT="c70-new-0").start()
    lab.wait_until(lambda: lab.told("waiting"))
    assert lab.outside().run("--ablate-resume").says("still being written").comparisons == unbroken[0]
    lab.ablate("runs", "prune", "--keep=0", "--unfinished").green("Removed 1 run", "Kept 1")
    os.killpg(running.process.pid, signal.SIGKILL)
    running.wait()
    assert resumed(lab) == unbroken


def test_listing_and_pruning_spare_unfinished_runs(lab):
    interrupted(lab)
    for _ in range(2):
        lab.run("--ablate-case=c7").green()
    unfinished, _, newest = lab.runs()
    lines = lab.ablate("runs").green().text.splitlines()
    assert newest.name in lines[0] and "narrowed" in lines[0] and "unfinished" in lines[2]
    lab.ablate("runs", "prune", "--keep=1").green("Removed 1 run")
    assert lab.runs() == [unfinished, newest]


def test_an_added_module_counts(lab):
    interrupted(lab)
    lab.write("conftest.py", "")
    afresh(lab, "conftest.py")


def also(lab, code):
    """Add to the study's file."""
    lab.study(code + "\n" + STUDY)


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
@pytest.mark.parametrize(
    "code",
    [
        "MODEL = os.environ.get('MODEL')",
        "SETTINGS = {name.lower(): value for name, value in os.environ.items()}",
        "import subprocess\nsubprocess.run(['true'])",
    ],
    ids=["by-name", "all", "inherited"],
)
def test_a_variable_that_the_project_reads_counts(lab, code, how):
    also(lab, code)
    interrupted(lab, *how, MODEL="good")
    afresh(lab, "environment variables changed: MODEL", MODEL="bad")


def test_a_variable_that_was_unset_counts(lab):
    also(lab, "SETTINGS = dict(os.environ)")
    interrupted(lab)
    afresh(lab, "some were added or removed", MAX_TOKENS=5)


def test_secrets_and_what_differs_between_jobs_do_not_count(lab):
    also(lab, "SETTINGS = dict(os.environ), open('.env').read()")
    lab.write(".env", "MODEL=good\nSEARCH_API_KEY=expired-key\nDB=postgres://me:first-word@db/x")
    interrupted(lab, ACME_TOKEN="expired-token", GITHUB_RUN_ID=1)
    lab.write(".env", "# mended\nMODEL=good\nSEARCH_API_KEY=another-key\nDB=postgres://me:other-word@db/x")
    again = lab.run("--ablate-resume", ACME_TOKEN="new", OPENAI_API_KEY="forgotten", GITHUB_RUN_ID=2)
    again.says("519 trials kept")


def test_a_variable_that_nothing_reads_does_not_count(lab):
    interrupted(lab, UNREAD=1)
    lab.run("--ablate-resume", UNREAD=2).says("519 trials kept")


def test_a_value_in_a_dotenv_file_counts(lab):
    also(lab, "import dotenv\nSETTINGS = dotenv.dotenv_values('.env')")
    lab.write(".env", "MAX_TOKENS=100")
    interrupted(lab)
    lab.write(".env", "MAX_TOKENS=5")
    afresh(lab, "values in a file changed: .env")


def test_a_tracked_file_counts_whatever_reads_it(lab):
    lab.write(".config/weights.bin", "old")
    lab.git("init")
    lab.git("add", ".")
    interrupted(lab)
    lab.write(".config/weights.bin", "new")
    afresh(lab, ".config/weights.bin")


def test_an_installed_version_counts(lab):
    also(lab, "sys.path.append(os.environ['SCRATCH'])")
    (old := lab.scratch / "tokenizer-1.0.dist-info").mkdir()
    interrupted(lab)
    old.rename(lab.scratch / "tokenizer-1.1.dist-info")
    afresh(lab, "installed versions changed: tokenizer")


def test_the_plugins_own_settings_do_not_count_and_the_projects_do(lab):
    lab.write("pyproject.toml", "[tool.app]\nk = 1\n")
    lab.git("init")
    lab.git("add", ".")
    interrupted(lab)
    lab.write("pyproject.toml", "[tool.app]\nk = 1\n[tool.ablate]\nbudget = 9\n")
    interrupted(lab, "--ablate-resume").says("519 trials kept")
    lab.write("pyproject.toml", "[tool.app]\nk = 2\n")
    afresh(lab, "pyproject.toml")


def test_a_database_that_the_run_fills_is_no_input(lab):
    also(lab, "import sqlite3\nsqlite3.connect('cache.db').execute(f'create table t{time.time_ns()} (x)')")
    interrupted(lab)
    interrupted(lab, "--ablate-resume").says("519 trials kept")


def test_a_damaged_run_does_not_block_the_session(lab):
    interrupted(lab)
    (lab.runs()[0] / "cases.arrow").write_text("cut short")
    afresh(lab, "damaged")


def test_an_option_of_the_project_counts(lab):
    lab.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--model')")
    interrupted(lab, "--model=good")
    afresh(lab, "options changed: model")


@pytest.mark.parametrize(
    ("code", "name", "said"),
    [
        ("", ".env", "values in a file changed: .env"),
        ("os.path.exists('local.json')", "local.json", "exist changed: local.json"),
        ("try: open('ex' + 'tra')\nexcept OSError: pass", "extra", "exist changed: extra"),
        ("import glob\nglob.glob('prompts/*')", "prompts/v2.md", "folders changed: prompts"),
    ],
    ids=["dotenv", "tested", "opened", "listed"],
)
def test_a_file_that_was_looked_for_and_has_appeared_counts(lab, code, name, said):
    also(lab, code)
    lab.write("prompts/v1.md", "")
    interrupted(lab)
    lab.write(name, "MODEL=bad")
    afresh(lab, said)


def test_files_that_the_run_writes_do_not_count_though_it_looked_for_them(lab):
    also(
        lab, "import glob\nglob.glob('*')\nif not os.path.exists('seen.json'): open('seen.json', 'w').close()"
    )
    interrupted(lab)
    lab.run("--ablate-resume", "-v", "--tb=line").says("519 trials kept")


def test_a_setting_whose_name_ends_in_key_counts(lab):
    also(lab, "os.environ['PROMPT_KEY']")
    interrupted(lab, PROMPT_KEY="prompt_v1")
    afresh(lab, "PROMPT_KEY", PROMPT_KEY="prompt_v2")
