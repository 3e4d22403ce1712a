"""Frozen plans and spent splits, through real sessions."""

import shutil

import pytest

from tests.lab import Lab
from tests.ledger.project import Project

STUDY = """
splits = ablate.split("cases.csv", train=None, final=20, reserve=20, held_out=["final", "reserve"])

def old(case):
    return int(case["id"][1:]) % 4 == 0

study = ablate.Study("router", {"old": old}, artefacts=["prompt.txt"])

@study.strategy(env={"MODE": "fast"})
def new():
    return lambda case: tell(case["id"]) or True

@study.gate
def test_gains(comparison):
    assert comparison.delta > 0.1

@study.task(splits["final"])
def test_routes(case, strategy):
    return strategy(case)
"""


def unfrozen(project):
    project.lab.study(STUDY)
    project.lab.write("prompt.txt", "Be brief.\n")
    return project


def freeze(project):
    return project.lab.pytest("--ablate-freeze", PYTHONDONTWRITEBYTECODE=1)


@pytest.fixture(scope="module")
def frozen_ledger(tmp_path_factory):
    project = unfrozen(Project(Lab(tmp_path_factory.mktemp("frozen"))))
    project.lab.ablate("freeze", PYTEST_DISABLE_PLUGIN_AUTOLOAD="").green("router: frozen as")
    assert not project.lab.told()
    return project.ledger


@pytest.fixture
def frozen(project, frozen_ledger):
    """In another folder than the one that it was frozen in."""
    shutil.copytree(frozen_ledger, project.ledger)
    return unfrozen(project)


def test_a_held_out_split_does_not_run_without_a_frozen_plan(project):
    assert unfrozen(project).run().red("final is held out", "ablate freeze").verdicts == ["incomplete"]
    project.run("--ablate-case", "c1", "-n2").red()
    assert not project.lab.told()


def test_the_frozen_plan_is_pre_registered_and_may_replay(frozen):
    frozen.edit("    return strategy(case)", "    return strategy(\n        case\n    )  # as before")
    frozen.cases(reversed(range(60)))
    freeze(frozen).green("already frozen")
    first = frozen.run().green("pre-registered")
    assert (
        frozen.promote("-n2").green("pre-registered").comparisons[0]["delta"] == first.comparisons[0]["delta"]
    )
    assert frozen.receipts()[0]["frozen"] == first.report["studies"][0]["frozen"]
    frozen.verify().green()


@pytest.mark.parametrize(
    ("old", "new", "file", "named"),
    [
        ("brief", "kind", "prompt.txt", "the artefact prompt.txt"),
        ("text 1", "text one", "cases.csv", "the split train"),
        ("or True", "or 1", "test_study.py", "in the strategy new."),
        ('"fast"', '"slow"', "test_study.py", "in the strategy new."),
        ("return strategy(case)", "return not strategy(case)", "test_study.py", "in the task"),
        ('splits["final"])', 'splits["final"], group="topic")', "test_study.py", "in the cases of"),
        ("artefacts=", 'metric="macro_mean", artefacts=', "test_study.py", "in its metric"),
        ("artefacts=", "gate=ablate.gate_v2(max_drop=0.5), artefacts=", "test_study.py", "in its gate"),
        ("> 0.1", "> 0", "test_study.py", "in its custom gates"),
        ("artefacts=", "seeds=2, artefacts=", "test_study.py", "in its seeds"),
    ],
)
def test_any_change_stops_the_run_before_it_spends_the_split(frozen, old, new, file, named):
    frozen.edit(old, new, file)
    assert frozen.run().red("differs from its frozen plan", named).verdicts == ["incomplete"]
    assert not frozen.lab.told()
    assert not (frozen.folder / "viewed").exists()


def test_a_viewed_split_is_spent(frozen):
    frozen.run().green()
    frozen.edit("brief", "kind", "prompt.txt")
    freeze(frozen).red("final is spent", "20 of these cases")

    frozen.edit('"router"', '"renamed"')
    freeze(frozen).red("final is spent")
    frozen.edit('"renamed"', '"router"')
    frozen.edit("text ", "words ", "cases.csv")
    freeze(frozen).red("final is spent")

    (frozen.folder / "frozen.json").unlink()
    frozen.edit('held_out=["final", ', "held_out=[")
    outcome = frozen.promote().red("not promoted: the held-out split final is spent")
    assert outcome.verdicts == ["pass"]
    assert not frozen.receipts()

    frozen.edit('splits["final"]', 'splits["reserve"]')
    freeze(frozen).green()
    frozen.promote().green("pre-registered", "new is promoted")


def test_a_plan_frozen_on_another_branch_finds_the_split_spent(frozen):
    frozen.run().green()
    viewed = shutil.move(frozen.folder / "viewed", frozen.lab.scratch)
    frozen.edit("brief", "kind", "prompt.txt")
    freeze(frozen).green("it replaces", "the artefact prompt.txt")
    shutil.move(viewed, frozen.folder)
    assert frozen.promote().red("final is spent").verdicts == ["incomplete"]


def test_studies_that_view_a_split_together_may_both_replay(frozen):
    frozen.lab.write("test_other.py", STUDY.replace('"router"', '"other"'))
    freeze(frozen).green("other: frozen as")
    frozen.run().green()
    assert frozen.run().green().verdicts == ["pass", "pass"]
