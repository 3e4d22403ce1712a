"""Paid work is never reused where it no longer applies: what counts as a change, and what does not."""

import pytest

from tests.session.test_resume import STUDY, interrupted, write_project


@pytest.fixture(autouse=True)
def _study(lab):
    write_project(lab, cases=10)


def afresh(lab, *why, arguments=(), **env):
    """Resuming says why it cannot, keeps the old run, and runs every trial again."""
    (old,), before = lab.runs(), len(lab.told())
    lab.run("--ablate-resume", *arguments, **env).says("cannot be resumed", *why, "ran afresh")
    assert len(lab.runs()) == 2 and (old / "journal.jsonl").stat().st_size
    assert len(lab.told()) - before == len(lab.trials())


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
    lab.run("--ablate-resume").says("39 trials kept")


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
    again.says("39 trials kept")


def test_a_variable_that_nothing_reads_does_not_count(lab):
    interrupted(lab, UNREAD=1)
    lab.run("--ablate-resume", UNREAD=2).says("39 trials kept")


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
    interrupted(lab, "--ablate-resume").says("39 trials kept")
    lab.write("pyproject.toml", "[tool.app]\nk = 2\n")
    afresh(lab, "pyproject.toml")


def test_a_database_that_the_run_fills_is_no_input(lab):
    also(lab, "import sqlite3\nsqlite3.connect('cache.db').execute(f'create table t{time.time_ns()} (x)')")
    interrupted(lab)
    interrupted(lab, "--ablate-resume").says("39 trials kept")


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
    lab.run("--ablate-resume", "-v", "--tb=line").says("39 trials kept")


def test_a_setting_whose_name_ends_in_key_counts(lab):
    also(lab, "os.environ['PROMPT_KEY']")
    interrupted(lab, PROMPT_KEY="prompt_v1")
    afresh(lab, "PROMPT_KEY", PROMPT_KEY="prompt_v2")
