import json
import shutil

import pytest

STUDY = """
study = ablate.Study("s", {"old": 0.25, "new": 0.75})

@study.task([{"id": i} for i in range(30)])
def test_it(case, strategy):
    tell(case["id"], strategy)
    if case["id"] == int(outside("FAIL_AT", -1)):
        raise OSError("rate limit")
    return strategy
"""


@pytest.fixture(autouse=True)
def _study(lab):
    lab.study(STUDY)


def shard(lab, place, folder=None, **env):
    return lab.run(f"--ablate-shard={place}", f"--ablate-dir=../shards/{folder or place[0]}", **env)


def both_refuse(lab, *phrases):
    lab.run("--ablate-merge=../shards").red(*phrases)
    assert lab.ablate("compare", "../shards").red(*phrases).status == 2


def test_shards_merge_with_or_without_the_code(lab):
    for index in (1, 2, 3):
        assert "gate[" not in shard(lab, f"{index}/3").green("not judged").text
    merged = lab.run("--ablate-merge=../shards").green("1 passed")
    assert len(lab.told()) == len(set(lab.told())) == 60
    (lab.path / "test_study.py").unlink()
    lab.ablate("compare", "../shards", "--json=../stored.json").green()
    stored = json.loads((lab.scratch / "stored.json").read_text())["comparisons"]
    for name in ("verdict", "delta", "low", "high", "trials"):
        assert stored[0][name] == merged.comparisons[0][name]


def test_a_missing_shard(lab):
    shard(lab, "1/3"), shard(lab, "3/3")
    both_refuse(lab, "shard 2/3 is missing")


def test_a_repeated_shard(lab):
    shard(lab, "1/2"), shard(lab, "2/2")
    shutil.copytree(lab.scratch / "shards/2", lab.scratch / "shards/copy")
    both_refuse(lab, "shard 2/2 is repeated")


def test_a_foreign_shard(lab):
    shard(lab, "1/2")
    lab.study(STUDY.replace("0.75", "0.99"))
    shard(lab, "2/2")
    both_refuse(lab, "shard 2/2", "foreign", "test_study.py")


def test_shards_of_other_code(lab):
    shard(lab, "1/1")
    lab.study(STUDY.replace("0.75", "0.1"))
    lab.run("--ablate-merge=../shards").red("foreign to this checkout")


def test_a_shard_with_an_error_cannot_pass_until_it_is_resumed(lab):
    shard(lab.outside(FAIL_AT=3), "1/1").red()
    lab.outside()
    assert lab.run("--ablate-merge=../shards").red().verdicts == ["incomplete"]
    assert lab.ablate("compare", "../shards").status == 1
    lab.run("--ablate-shard=1/1", "--ablate-dir=../shards/1", "--ablate-resume").green("58 trials kept")
    lab.run("--ablate-merge=../shards").green()


def test_more_shards_than_cases(lab):
    lab.study(STUDY.replace("range(30)", "range(2)"))
    for index in (1, 2, 3):
        shard(lab, f"{index}/3").green()
    assert lab.run("--ablate-merge=../shards").comparisons[0]["cases"] == 2


@pytest.mark.parametrize("place", ["0/2", "3/2", "half"])
def test_a_bad_shard(lab, place):
    lab.run(f"--ablate-shard={place}").red("I from 1 to N")


def test_a_narrowed_shard_is_red_and_so_is_its_merge(lab):
    lab.study(STUDY + "@study.task\ndef test_other(strategy): return strategy\n")
    shard(lab, "1/2").green()
    lab.run("--ablate-shard=2/2", "--ablate-dir=../shards/2", "-k", "not 1-new and not 2-new").red("narrowed")
    lab.run("--ablate-merge=../shards").red("narrowed")
    lab.ablate("compare", "../shards").red("narrowed")


@pytest.mark.parametrize(("option", "env"), [(["--model=small"], {}), ([], {"MODEL": "small"})])
def test_a_merge_with_other_settings_than_its_shards_runs_no_top_up(lab, option, env):
    lab.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--model')")
    lab.study("""
        study = ablate.Study("s", {"old": "big"}, gate=ablate.no_regression())

        @study.strategy
        def new(pytestconfig):
            return os.environ.get("MODEL") or pytestconfig.getoption("model")

        @study.task([{"id": n, "topic": "rare" if n < 6 else "rest"} for n in range(200)], capability="topic")
        def test_it(case, strategy):
            return strategy != "small" or case["id"] > 3
    """)
    for index in (1, 2):
        lab.run(f"--ablate-shard={index}/2", "--ablate-dir=../shards", *option, MACHINE=index, **env).green()
    forgetful = lab.run("--ablate-merge=../shards").red("the shards ran with another")
    assert forgetful.verdicts == ["incomplete"]
    assert lab.run("--ablate-merge=../shards", *option, **env).red().verdicts == ["fail"]


def test_a_gated_study_that_every_shard_left_out_keeps_compare_from_passing(lab):
    lab.write(
        "test_other.py", "study = ablate.Study('other', {'a': 0, 'b': 1})\npytest.importorskip('absent')"
    )
    shard(lab, "1/1").green()
    lab.ablate("compare", "../shards").red("other")
    lab.ablate("compare", "../shards", "--study=s").green()
