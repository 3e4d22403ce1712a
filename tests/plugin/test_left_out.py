"""Exit status 0 means that every gated study was judged and passed, however one came to be left out."""

import pytest

STUDY = """
{before}
study = ablate.Study("{name}", {{"old": 1, "new": 1}}, gate={gate})

@study.task([{{"id": n}} for n in range(4)])
def test_{name}(case, strategy):
    return strategy
"""
GATED = "ablate.no_regression()"
SKIP = "pytest.skip('no key', allow_module_level=True)"


def write(lab, file, name="costly", before="", gate=GATED):
    return lab.write(file, STUDY.format(name=name, before=before, gate=gate))


@pytest.fixture(autouse=True)
def _cheap(lab):
    write(lab, "test_cheap.py", "cheap")


def test_a_file_that_skips_itself_is_named_in_every_view(lab, how):
    write(lab, "test_costly.py", before="pytest.importorskip('absent')")
    outcome = lab.run(*how, "--ablate-md=r.md", "--ablate-html=r.html").red("costly was not judged", "absent")
    assert (outcome.status, outcome.report["verdict"], outcome.verdicts) == (1, "incomplete", ["pass"])
    assert all("costly was not judged" in (lab.path / name).read_text() for name in ("r.md", "r.html"))
    lab.ablate("report").red("costly was not judged")


def test_a_mark_that_addopts_deselects(lab, how):
    write(lab, "test_costly.py", before="pytestmark = pytest.mark.slow")
    lab.write("pytest.ini", "[pytest]\naddopts = -m 'not slow'\nmarkers = slow\n")
    lab.run(*how).red("costly was not judged")
    lab.run("--ablate-study=cheap").green()
    lab.run("--ablate-study=cheap", "--ablate-study=costly").red("costly was not judged")


@pytest.mark.parametrize("header", ["class Evals:", "class TestIt:\n    def __init__(self): pass"])
def test_a_class_that_pytest_does_not_collect(lab, header):
    study = "study = ablate.Study('costly', {'a': 0, 'b': 1})"
    lab.write(
        "test_costly.py", f"{study}\n{header}\n    @study.task\n    def test_it(self, strategy): return 1"
    )
    lab.run().red("costly was not judged")


HIDDEN = {
    "skipped-after-its-study": {
        "evals/test_costly.py": STUDY.format(name="costly", before="", gate=GATED) + SKIP
    },
    "skipped-folder": {"evals/conftest.py": "pytest.importorskip('absent')"},
    "collect-ignore": {"conftest.py": "collect_ignore_glob = ['evals/*']"},
    "addopts-ignore": {"pytest.ini": "[pytest]\naddopts = --ignore evals\n"},
    "not-a-test": {
        "evals/test_costly.py": STUDY.format(name="costly", before="__test__ = False", gate=GATED)
    },
    "study-in-a-helper": {
        "evals/shared.py": "study = ablate.Study('costly', {'a': 0, 'b': 1})",
        "evals/test_costly.py": f"{SKIP}\nfrom shared import study\n@study.task\ndef test_it(strategy): pass",
    },
}


@pytest.mark.parametrize("name", HIDDEN)
def test_other_ways_to_hide_a_study(lab, name):
    write(lab, "evals/test_costly.py")
    for file, text in HIDDEN[name].items():
        lab.write(file, text)
    lab.run().red("costly was not judged")


@pytest.mark.parametrize(
    "arguments",
    [
        ["test_cheap.py"],
        ["--ignore=evals"],
        ["--ablate-study=cheap"],
        ["--ablate-case=1"],
        ["--ablate-shard=1/1"],
        ["--ablate-dry-run"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_request_that_plainly_asks_for_less_is_green(lab, arguments):
    write(lab, "evals/test_costly.py", before=SKIP)
    lab.run(*arguments).green()


def test_what_has_no_gate_may_be_skipped(lab):
    write(lab, "test_costly.py", before=SKIP, gate=None)
    lab.write("test_plain.py", f"{SKIP}\nimport optuna\ndef test_it(): optuna.Study('x')")
    lab.run().green("2 skipped")


def test_a_study_with_an_incumbent_must_be_met_until_it_is_retired(lab, how):
    file = write(lab, "evals/test_costly.py")
    lab.run("--ablate-study=costly", "--ablate-promote").green()
    file.rename(file.with_name("eval_costly.py"))
    lab.run(*how).red("costly was not judged: it has an incumbent", "ablate ledger retire costly")
    write(lab, "evals/test_other.py", "other")
    lab.run("evals").red("costly was not judged")
    lab.run("test_cheap.py").green()
    lab.ablate("ledger", "retire", "costly", "--reason=replaced").green("retired", "replaced")
    lab.run().green()
    lab.ablate("ledger", "verify").green("2 receipts")
    assert lab.ablate("ledger", "retire", "costly", "--reason=again").says("nothing to retire").status == 2
    lab.ablate("ledger", "rollback", "costly").green("restores receipt 1")
    lab.run().red("costly was not judged")


def test_a_node_id_narrows_only_its_own_file(lab, how):
    lab.write("test_twin.py", STUDY.format(name="cheap", before="", gate=None).replace('"cheap"', '"twin"'))
    outcome = lab.run(*how, "test_cheap.py", "test_twin.py::test_cheap[1-new-seed0]").green()
    assert [(study["name"], study["counts"]["trials"]) for study in outcome.report["studies"]] == [
        ("cheap", 48),
        ("twin", 1),
    ]
