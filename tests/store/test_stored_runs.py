import json
import random
import shutil
from pathlib import Path

import duckdb
import pandas
import polars
import pytest

import pytest_ablate as ablate
from pytest_ablate.store.outputs import read_outputs
from pytest_ablate.store.runs import open_run

STUDY = """
study = ablate.Study("s", {"old": 0.25, "new": 0.75}, seeds=2)

@study.task([{"id": i} for i in range(12)])
def test_it(case, strategy, trial):
    if os.environ.get("FAIL") and case["id"] == 3:
        raise OSError("rate limit")
    trial.touch("index")
    return ablate.Result(strategy, gold="x", pred="y", output={"n": case["id"]}, metrics={"cost": 0.5})
"""


def test_other_tools_open_the_trials_as_they_are(lab):
    lab.study(STUDY)
    lab.git("init"), lab.git("add", "."), lab.git("commit", "-m", "first")
    lab.run().green()
    [folder] = lab.runs()
    file = folder / "trials.parquet"
    assert pandas.read_parquet(file).groupby("strategy")["score"].mean().to_dict() == {
        "old": 0.25,
        "new": 0.75,
    }
    assert polars.read_parquet(file)["metric_cost"].sum() == 24
    query = f"select distinct output, touched from '{file}' where \"case\" = '7' and seconds >= 0"
    assert duckdb.sql(query).fetchall() == [('{"n":7}', ["index"])]
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["format"], len(manifest["commit"]), manifest["dirty"]) == (2, 40, False)
    assert manifest["studies"][0]["seeds"] == [0, 1] and "pytest" in manifest["versions"]
    assert (lab.path / ".ablate/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
def test_no_secret_is_stored(lab, how):
    lab.study("""
        KEY = os.environ["ACME_API_KEY"]
        study = ablate.Study("s", {"a": 0, "b": ablate.with_env(1, OTHER_TOKEN=KEY[::-1])})

        @study.task([{"id": i, "header": KEY} for i in range(4)])
        def test_it(case):
            if case["id"] == 0:
                raise OSError(f"401 for {KEY} at {os.environ['DATABASE_URL']}")
            assert case["id"] > 1 or KEY == "?"
            return ablate.Result(1, pred=KEY, output=[KEY, os.environ.get("OTHER_TOKEN")])
    """)
    key = "sk-live-0123456789abcdef"
    reports = ["--ablate-md=r.md", "--ablate-html=r.html", "--junitxml=r.xml"]
    outcome = lab.run(*how, *reports, ACME_API_KEY=key, DATABASE_URL="pg://me:hunter2hunter2@db/x").red()
    run = open_run(lab.runs()[0])
    files = [*lab.runs()[0].iterdir(), *lab.path.glob("r.*")]
    everything = str([lab.trials(), run.cases.to_pylist(), outcome.report, [f.read_bytes() for f in files]])
    assert "[redacted ACME_API_KEY]" in everything
    assert not any(secret in everything + outcome.text for secret in (key, key[::-1], "hunter2"))


def test_large_outputs_stream_to_disk(lab):
    lab.study("""
        study = ablate.Study("s", {"a": 0, "b": 1})

        @study.task([{"id": i} for i in range(int(os.environ["CASES"]))])
        def test_it(strategy):
            return ablate.Result(strategy, output=os.urandom(8).hex().ljust(100_000, "~"))

    """)
    lab.write(
        "conftest.py", "import resource\ndef pytest_unconfigure(): tell(resource.getrusage(0).ru_maxrss)"
    )
    lab.run(CASES=500).green()
    lab.run(CASES=2000).green()
    small, large = map(int, lab.told())
    assert large - small < 100_000, "kB more memory, for 300,000 kB more output"
    shutil.rmtree(lab.path / ".ablate")


def damage(content, draw):
    at = draw.randrange(len(content))
    flipped = content[:at] + bytes([content[at] ^ 1 << draw.randrange(8)]) + content[at + 1 :]
    lines = content.splitlines(keepends=True)
    line = draw.randrange(len(lines))
    dropped, doubled = lines[:line] + lines[line + 1 :], lines[: line + 1] + lines[line:]
    return draw.choice([flipped, content[:at], b"".join(dropped), b"".join(doubled), b"", draw.randbytes(99)])


@pytest.mark.parametrize("finished", [True, False], ids=["finished", "unfinished"])
def test_a_damaged_run_gives_a_clear_error_and_never_another_verdict(lab, finished):
    lab.study(STUDY)
    lab.run(FAIL="" if finished else "1")
    [folder] = lab.runs()
    [sound] = ablate.compare(folder)
    files = sorted(file for file in folder.iterdir() if file.stat().st_size and "report" not in file.name)
    refused = 0
    for seed in range(150):
        draw = random.Random(seed)
        file = draw.choice(files)
        content = file.read_bytes()
        file.write_bytes(damage(content, draw))
        try:
            [comparison] = ablate.compare(folder)
            assert comparison == sound if finished else comparison.verdict == "incomplete", seed
        except ablate.InputError as error:
            assert file.name in str(error), seed
            refused += 1
        file.write_bytes(content)
    assert refused > 60


@pytest.mark.parametrize(
    "breakage", ["import absent", "def setup_module(): pytest.exit('down', 1)", "del test_it"]
)
def test_an_earlier_pass_is_not_the_verdict_of_a_session_that_stored_no_run(lab, breakage):
    passing = STUDY.replace("seeds=2", "gate=ablate.no_regression(), scale=(0, 1)").replace("12", "60")
    lab.study(passing)
    lab.run().green()
    [earlier] = lab.runs()
    lab.study(f"{passing}\n{breakage}")
    lab.run().red()
    lab.ablate("compare", ".ablate").red("The last session in .ablate failed before it ran a trial")
    lab.ablate("report").red("failed before it ran a trial")
    lab.ablate("compare", earlier).green()
    lab.study(passing)
    lab.run().green()
    lab.ablate("compare", ".ablate").green()


@pytest.mark.parametrize(
    "conftest",
    [
        "import absent",
        "def pytest_configure(): raise pytest.UsageError('no key')",
        "def pytest_configure(): 1 / 0",
        "def pytest_sessionstart(): pytest.exit('down', 1)",
    ],
)
def test_nor_of_a_session_that_failed_in_its_conftest(lab, conftest):
    lab.study(STUDY.replace("seeds=2", "gate=ablate.no_regression(), scale=(0, 1)").replace("12", "60"))
    lab.run("--ablate-dir=runs-here").green()
    lab.write("conftest.py", conftest)
    assert lab.pytest().status and lab.run("--ablate-dir=runs-here", "--ablate-dry-run").status
    lab.ablate("compare", "runs-here").green()
    assert lab.run("--ablate-dir=runs-here").status
    lab.ablate("compare", "runs-here").red("failed before it ran a trial")


def test_a_run_from_a_later_release_is_refused(lab):
    lab.study(STUDY)
    lab.run().green()
    manifest = lab.runs()[0] / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 2', '"format": 3'))
    lab.ablate("compare", lab.runs()[0]).red("Upgrade pytest-ablate")


def test_damaged_settings_give_a_clear_error(tmp_path, monkeypatch):
    content = b'[tool.ablate]\nbudget = 2.5\nseeds = 3\npack = "off"\ndir = "runs"\nmax_concurrency = 8\n'
    monkeypatch.chdir(tmp_path)
    refused = 0
    for seed in range(300):
        (tmp_path / "pyproject.toml").write_bytes(damage(content, random.Random(seed)))
        try:
            assert ablate.current_settings().pack in ("auto", "off")
        except ablate.InputError as error:
            assert "pyproject.toml" in str(error)
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("name", "verdict", "errors"), [("finished", "pass", 0), ("unfinished", "incomplete", 4)]
)
def test_runs_in_format_1_open_whole(name, verdict, errors):
    """The folders were stored by `STUDY`. They stand for users' runs, so they are never written again."""
    folder = Path(__file__).parent / "format1" / name
    [comparison] = ablate.compare(folder)
    assert (comparison.verdict, comparison.errors) == (verdict, errors)
    run = open_run(folder)
    assert (len(run.trials), len(run.cases)) == (48, 12)
    assert read_outputs(run, [7])["output"].to_pylist() == ['{"n":7}'] * 4
