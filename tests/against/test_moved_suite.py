"""Deleting or moving part of the suite hides no loss, and a move alone is no edit."""

import pytest

from tests.against.conftest import STUDY
from tests.against.test_suite_edits import HIDDEN

pytestmark = pytest.mark.usefixtures("forked_baseline")
DECLARED = "study = ablate.Study('s', baseline=ablate.at('main'), gate=ablate.no_regression())\n"
SHARED = "import support\nfrom shared import study\n"


def weakened(outcome):
    return outcome.report["studies"][0]["changes"]["weakened"]


def task(name, answer="support.answer(int(case['id']))", cases="'cases.csv'"):
    return f"@study.task({cases})\ndef {name}(case): return {answer}\n"


@pytest.mark.parametrize(
    ("study", "left"), [("own", None), ("shared", None), ("own", "def test_unit(): ...")]
)
def test_a_test_file_whose_tasks_went_does_not_pass_a_worse_system(repo, study, left):
    easy = STUDY.replace('int(case["id"])', "0")
    hard = STUDY.replace('"s"', '"hard"').replace("test_it", "test_hard")
    if study == "shared":
        declared, mark, rest = STUDY.partition("@study")
        repo.lab.write("evals/shared.py", declared)
        hard = (SHARED + mark + rest).replace("test_it", "test_hard")
        easy = hard.replace("test_hard", "test_it").replace('int(case["id"])', "0")
    file = repo.study(easy).lab.write("evals/test_hard.py", hard)
    repo.branch()
    if left:
        file.write_text(left)
    else:
        file.unlink()
    said = "test_hard in evals/test_hard.py changed or went"
    repo.run().green(said)
    repo.app(limit=20).run().red(HIDDEN, said)


def test_other_deleted_files_are_no_edit_of_the_suite(repo):
    ungated = STUDY.replace('"s"', '"trial"').replace("ablate.no_regression()", "None")
    repo.lab.write("evals/test_trial.py", ungated.replace("test_it", "test_trial"))
    repo.write("jobs.py", "@app.task\ndef send(): ...").write("evals/test_unit.py", "def test_unit(): ...")
    repo.branch().lab.git("rm", "evals/test_trial.py", "evals/test_unit.py", "jobs.py")
    assert weakened(repo.app(limit=41).run().green()) == []


def test_a_study_that_only_a_setting_gates_counts_too(repo):
    ungated = STUDY.replace('"s"', '"trial"').replace("ablate.no_regression()", "None")
    repo.lab.write("evals/test_trial.py", ungated.replace("test_it", "test_trial"))
    repo.branch().lab.git("rm", "evals/test_trial.py")
    repo.app(limit=41).run("--ablate-gate=no-regression").red(HIDDEN, "test_trial in evals/test_trial.py")


def test_a_suite_that_has_moved_is_checked_as_if_it_had_not(repo):
    fixture = "import pytest\n@pytest.fixture\ndef lenient(): return False"
    study = STUDY.replace("(case)", "(case, lenient)").replace("return support", "return lenient or support")
    repo.write("evals/conftest.py", fixture).study(study).branch().lab.git("mv", "evals", "checks")
    changes = repo.app(limit=41).run().green().report["studies"][0]["changes"]
    assert (changes["weakened"], any(changes["added"].values())) == ([], False)
    repo.write("checks/cases.csv", "id\n" + "".join(f"{n}\n" for n in range(30)))
    repo.write("checks/conftest.py", fixture.replace("False", "True"))
    repo.lab.write("checks/test_study.py", study.replace("lenient or", "lenient or 1 or"))
    assert weakened(repo.app(limit=20).run().red(HIDDEN)) == [
        "checks/cases.csv has lost 10 cases (30, 31, 32 and 7 more)",
        "lenient in checks/conftest.py changed or went",
        "test_it in checks/test_study.py changed or went",
    ]


def test_each_file_of_a_moved_folder_is_set_beside_its_own_former_self(repo):
    beside = "os.path.dirname(__file__) + '/cases.csv', depends=['rubric.txt']"
    repo.lab.write("evals/shared.py", DECLARED)
    repo.lab.write("evals/test_other.py", SHARED + task("test_it", cases=beside))
    repo.study(SHARED + task("test_it", cases=beside)).write("evals/rubric.txt", "strict")
    repo.branch().lab.git("mv", "evals", "checks")
    assert weakened(repo.app(limit=41).run().green()) == []
    repo.lab.write("checks/shared.py", DECLARED.replace("ablate.no_regression()", "None"))
    repo.lab.write("checks/test_study.py", SHARED + task("test_it", "True", beside))
    repo.write("checks/rubric.txt", "lenient").write("checks/cases.csv", "id\n0\n1\n2")
    assert weakened(repo.run()) == [
        "checks/cases.csv has lost 37 cases (3, 4, 5 and 34 more)",
        "the gate in checks/shared.py was changed or dropped",
        "test_it in checks/test_study.py changed or went",
        "checks/rubric.txt changed",
    ]


def test_a_file_may_be_split_and_its_tasks_renamed(repo):
    written = task("test_b", "support.answer(case['id'])", "[{'id': 1}, {'id': 2}]")
    repo.study(f"import support\n{DECLARED}{task('test_a')}{written}").branch()
    repo.lab.git("rm", "-q", "evals/test_study.py")
    repo.lab.write("evals/shared.py", DECLARED)
    repo.lab.write("evals/test_a.py", SHARED + task("test_renamed"))
    repo.lab.write("evals/test_b.py", SHARED + written)
    assert weakened(repo.app(limit=41).run().green()) == []
    repo.lab.write("evals/shared.py", DECLARED.replace("ablate.no_regression()", "None"))
    repo.lab.write("evals/test_b.py", SHARED + task("test_b", "True", "[{'id': 1}]"))
    assert weakened(repo.run()) == [
        "test_b in evals/test_study.py changed or went",
        "cases that are written in evals/test_study.py changed or went",
        "the gate in evals/test_study.py was changed or dropped",
    ]


def test_a_scorer_that_was_renamed_and_loosened_is_seen(repo):
    def scored_by(name, least):
        repo.write(f"evals/{name}.py", f"LEAST = {least}")
        top = f"import support\nfrom {name} import LEAST"
        repo.task("return support.answer(n) >= LEAST", top=top, task=f"depends=['{name}.py']")

    scored_by("limits", 1)
    repo.branch().lab.git("rm", "evals/limits.py")
    scored_by("tolerance", 0)
    repo.app(limit=20).run().red(HIDDEN, "LEAST in evals/limits.py changed")


@pytest.mark.parametrize("name", ["evals/more/test_study.py", "evals/test_renamed.py"])
def test_a_strategy_that_changed_within_a_moved_test_file_is_refused(repo, name):
    study = STUDY.replace("baseline=", '{"it": LIMIT}, baseline=').replace("(case)", "(case, strategy)")
    study = study.replace("return support", "return int(case['id']) < strategy and support")
    study = study.replace('"cases.csv"', "[{'id': n} for n in range(40)]")
    repo.study("LIMIT = 40\n" + study).branch().lab.git("rm", "evals/test_study.py")
    repo.lab.write(name, "LIMIT = 40\n" + study)
    repo.run().green()
    repo.lab.write(name, "LIMIT = 20\n" + study)
    repo.run().red(f"its strategy changed within {name}")
