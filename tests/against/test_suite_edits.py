"""A branch that edits the suite cannot hide its own loss by that."""

import pytest

from tests.against.conftest import STUDY

HIDDEN = "the branch changes the system, and also the suite that would show a loss"


def with_cases(repo, ids):
    return repo.write("evals/cases.csv", "id\n" + "".join(f"{n}\n" for n in ids))


def test_dropping_the_cases_that_a_change_breaks_is_not_green_until_it_is_accepted(repo):
    with_cases(repo.branch(), range(30)).run().green("evals/cases.csv has lost 10 cases")
    outcome = repo.app(limit=30).run().red(HIDDEN, "has lost 10 cases (30, 31, 32")
    assert outcome.verdicts == ["incomplete"]
    repo.lab.ablate("compare", ".ablate").red(HIDDEN)
    repo.run("--ablate-reason=No longer sold").green("accepted: No longer sold")
    assert repo.app(limit=20).run().red().verdicts == ["fail"]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("return support", "return True or support", "test_it in evals/test_study.py changed"),
        ("gate=ablate.no_regression()", "gate=None", "the gate in evals/test_study.py was changed"),
    ],
)
def test_a_loosened_scorer_or_gate_does_not_pass_a_worse_system(repo, old, new, named):
    repo.branch().app(limit=30).study(STUDY.replace(old, new)).run().red(HIDDEN, named)


def test_a_moved_module_a_stricter_gate_and_a_new_helper_are_no_such_edit(repo):
    repo.branch().write("support/moved.py", "from support import answer")
    moved = STUDY.replace("import support", "from support import moved as support")
    repo.study(moved).run().red("cannot start at main: ImportError", "If a module has moved")
    both = "try:\n    from support import moved as support\nexcept ImportError:\n    import support"
    gates = "gate=[ablate.no_regression(), ablate.at_least('mean', 0.5)]"
    study = STUDY.replace("import support", both).replace("gate=ablate.no_regression()", gates)
    repo.study(f"{study}\ndef helper(): ...").run().green()


def test_the_gain_on_a_branchs_own_cases_does_not_hide_its_loss_on_the_others(repo):
    repo.branch().write("support/__init__.py", "def answer(n): return n >= 10")
    outcome = with_cases(repo, range(55)).run()
    outcome.red("is worse on the 40 cases that were there before this branch: -25.0pp")
    assert outcome.comparisons[0]["delta"] > 0
    repo.write("support/__init__.py", "def answer(n): return True").run().green()
