"""A branch that edits the suite cannot hide its own loss by that."""

import pytest

from pytest_ablate.against.case_edits import case_edits
from pytest_ablate.against.code_edits import code_edits
from pytest_ablate.against.paths import Paths
from tests.against.conftest import STUDY

pytestmark = pytest.mark.usefixtures("forked_baseline")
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
    outcome.red("on the 40 cases from before this branch, test_it fell from 100.0% to 75.0%")
    assert outcome.comparisons[0]["delta"] > 0
    repo.write("support/__init__.py", "def answer(n): return True").run().green()


@pytest.mark.parametrize("gate", ["no-regression", "v2"])
def test_new_cases_do_not_hide_the_loss_of_one_capability(repo, gate):
    """Too small a loss to be sure of overall, but a fifth of that capability."""
    repo.task("return support.answer(n)", task="capability=lambda case: int(case['id']) % 4").branch()
    repo.write("support/__init__.py", "def answer(n): return n not in (0, 4)")
    outcome = with_cases(repo, [*range(40), *range(40, 200, 4)]).run(f"--ablate-gate={gate}")
    outcome.red("on the 40 cases from before this branch, 0 fell from 100.0% to 80.0%")
    assert outcome.verdicts == ["fail"]


def test_a_new_fixture_or_a_field_that_the_task_already_reads_is_an_edit(repo):
    repo.task("return bool(case.get('Excused')) or support.answer(n)").branch().app(limit=39)
    rows = "".join(f"{n},{'yes' * (n == 39)},a remark\n" for n in range(40))
    repo.write("evals/cases.csv", f"id,excused,remark\n{rows}")
    repo.write("evals/conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef patched(): ...")
    repo.run().red(
        HIDDEN, "has changed the excused of 1 case (39)", "the fixture patched in evals/conftest.py is new"
    )


def test_cases_that_leave_one_file_are_missed_though_another_file_has_their_ids(repo):
    repo.write("evals/more.csv", (repo.path / "evals/cases.csv").read_text())
    repo.study(f"{STUDY}\n@study.task('more.csv')\ndef test_more(case): return True").branch()
    with_cases(repo.app(limit=30), range(30)).run().red(HIDDEN, "has lost 10 cases")


def test_a_mended_label_needs_a_reason_only_beside_a_change_of_the_system(repo):
    rows = [f"{n},yes\n" for n in range(40)]
    repo.write("evals/cases.csv", "".join(["id,expected\n", *rows]))
    repo.task("return support.answer(n) == (case['expected'] == 'yes')").branch()
    repo.write("evals/cases.csv", "".join(["id,expected\n", *rows[:39], "39,no\n"])).run().green()
    repo.app(limit=39).run().red(HIDDEN, "evals/cases.csv has changed the expected of 1 case (39)")


def test_a_task_that_is_given_an_easier_file_or_a_looser_fixture_does_not_pass_a_worse_system(repo):
    repo.write("evals/conftest.py", "import pytest\n@pytest.fixture\ndef lenient(): return False")
    study = STUDY.replace("(case)", "(case, lenient)").replace("return support", "return lenient or support")
    repo.study(study).branch().write("evals/easy.csv", "id\n" + "".join(f"{n}\n" for n in range(30)))
    repo.write("evals/conftest.py", "import pytest\n@pytest.fixture\ndef lenient(): return True")
    outcome = repo.app(limit=20).study(study.replace("cases.csv", "easy.csv")).run()
    outcome.red(HIDDEN, "evals/cases.csv has lost 10 cases", "lenient in evals/conftest.py changed")


def test_filtering_a_file_of_cases_is_a_loss_and_renaming_it_is_none(repo):
    own = "import csv\nROWS = [*csv.DictReader(open(os.path.dirname(__file__) + '/cases.csv'))]"
    repo.branch().app(limit=30).study(own + STUDY.replace('"cases.csv"', "ROWS[:30]"))
    repo.run().red(HIDDEN, "has lost 10 cases")
    repo.app(limit=41).study(STUDY.replace("cases.csv", "renamed.csv"))
    (repo.path / "evals/cases.csv").rename(repo.path / "evals/renamed.csv")
    assert not any(repo.run().green().report["studies"][0]["changes"]["added"].values())


def test_new_cases_are_known_by_their_ids_where_the_project_converts_them(repo):
    rows = "csv.DictReader(open(os.path.dirname(__file__) + '/cases.csv'))"
    own = f"import csv\nCASES = [{{'id': int(row['id'])}} for row in {rows}]"
    repo.study(own + STUDY.replace('"cases.csv"', "CASES")).branch()
    repo.write("support/__init__.py", "def answer(n): return n >= 10")
    with_cases(repo, range(55)).run().red("on the 40 cases from before this branch")


def test_cases_are_missed_from_a_file_that_the_project_reads_itself(repo):
    own = "import csv\nCASES = [*csv.DictReader(open(os.path.dirname(__file__) + '/cases.csv'))]"
    repo.study(own + STUDY.replace('"cases.csv"', "CASES")).branch()
    with_cases(repo.app(limit=30), range(30)).run().red(HIDDEN, "has lost 10 cases")


@pytest.mark.parametrize(
    ("todays", "losses", "new"),
    [
        ({"a.csv": "id,q\n2,b\n1,a\n3,c"}, [], 1),
        ({"a.csv": "ID;Q;note\n1;a;x\n2;b;y"}, [], 0),
        ({"a.csv": "id,q\n1,a", "b.csv": "id,q\n2,b"}, [], 0),
        ({"a.csv": "id,q\n1,a", "b.csv": "id,q\n2,easy"}, ["a.csv has lost 1 case (2)"], 1),
        ({"a.csv": "id,q\n1,a\n2,easy"}, ["a.csv has changed the q of 1 case (2)"], 1),
        ({"a.csv": "id,other\n1,a\n2,b"}, ["a.csv has changed the q of 2 cases (1, 2)"], 2),
        ({"plain.csv": "q,a\nx,1\nz,3"}, ["plain.csv has lost or changed 1 case"], 1),
        ({"one.txt": "An easy question", "two.txt": "Another"}, ["one.txt changed"], 0),
    ],
)
def test_which_edits_of_a_file_of_cases_could_hide_a_loss(tmp_path, todays, losses, new):
    paths = Paths(tmp_path / "branch", tmp_path / "ref", ())
    at_ref = {"a.csv": "id,q\n1,a\n2,b", "plain.csv": "q,a\nx,1\ny,2", "one.txt": "A question"}
    for folder, files in ((paths.tree, at_ref), (paths.root, todays)):
        folder.mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    found = case_edits([paths.root / name for name in todays], [], paths, read_fields=(), in_use=())
    assert (found.losses, len(found.new)) == (losses, new)


@pytest.mark.parametrize(
    ("old", "new", "is_loss"),
    [
        ("[1, 2]", "[1]", True),
        ("[1, 2]", "[3, 2, 1]", False),
        ("task(CASES)", "task(CASES[:1])", True),
        ("task(CASES)", "task(cases=CASES, timeout=5)", False),
        ("range(9)", "range(5)", True),
        ("CASES", "RENAMED", False),
        ("[7, 8]", "[7]", True),
    ],
)
def test_which_edits_of_cases_in_python_could_hide_a_loss(tmp_path, old, new, is_loss):
    written = "CASES = [1, 2]\ndef more(): return range(9)\n"
    written += "@pytest.mark.parametrize('n', [7, 8])\n"
    written += "@study.task(CASES)\ndef test_a(case): ...\n@study.task(more)\ndef test_b(case): ..."
    (tmp_path / "old.py").write_text(written)
    (tmp_path / "new.py").write_text(written.replace(old, new))
    found = code_edits(tmp_path / "old.py", tmp_path / "new.py", "t.py", is_scorer=False)
    assert list(found) == ["cases that are written in t.py changed or went"] * is_loss


def test_a_fixture_that_is_switched_on_could_hide_a_loss(tmp_path):
    (tmp_path / "old.py").write_text("@pytest.fixture\ndef mend(): ...")
    (tmp_path / "new.py").write_text("@pytest.fixture(autouse=True)\ndef mend(): ...")
    found = code_edits(tmp_path / "old.py", tmp_path / "new.py", "c.py", is_scorer=False, fixtures=["mend"])
    assert list(found) == ["mend in c.py changed or went"]


SCORED = """
import pytest
from scorers import exact as check

def grade(said): return said == pytest.approx(1) and check(said)

@study.task("cases.csv", capability="topic", concurrency=2)
def test_it(case): return grade(case)

class TestMore:
    @study.task
    def test_old(self): return 2

@pytest.mark.parametrize("n", [1])
def test_unit(n): assert n
"""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (', capability="topic"', "", "test_it"),
        ("concurrency=2", "on_error='exclude'", "test_it"),
        ("def grade(said):", "def grade(said): return True\ndef strict(said):", "grade"),
        ("@pytest.mark", "grade = bool\n@pytest.mark", "grade"),
        ("test_it(case)", "test_it(case, patched)", "test_it"),
        ("class TestMore:", "class TestMore:\n    @study.task\n    def test_new(self): ...", None),
        ("return 2", "return 3", "TestMore"),
        ("import exact", "import loose", "check"),
        ("from scorers", "from moved.scorers", None),
        ("concurrency=2", "concurrency=8, timeout=5", None),
        ("assert n", "assert n > 0", None),
        ("def test_it", "def test_renamed", None),
        ("def test_it", "def later_test_it", "test_it"),
    ],
)
def test_which_edits_of_a_test_file_could_hide_a_loss(tmp_path, old, new, named):
    (tmp_path / "old.py").write_text(SCORED)
    (tmp_path / "new.py").write_text(SCORED.replace(old, new))
    found = code_edits(tmp_path / "old.py", tmp_path / "new.py", "t.py", is_scorer=False)
    assert list(found) == ([f"{named} in t.py changed or went"] if named else [])
