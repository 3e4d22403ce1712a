"""`ablate.must_pass()`, and studies of one strategy."""

import pytest

import pytest_ablate as ablate

STUDY = """
study = ablate.Study("s", {strategies} seeds=2, gate={gate})

@study.task("cases.csv")
def test_it(case, trial):
    trial.log(cost=0.01)
    if case["id"] == outside("skip"):
        pytest.skip()
    return f"{{case['id']}} {{trial.strategy}} {{trial.seed}}" != outside("wrong")
"""
MARKS = ["Yes", "TRUE", "1", " x", "no", "", "False", "0"]


def project(lab, gate='ablate.must_pass("golden")', strategies='{"only": 1},', marks=MARKS):
    lab.write("cases.csv", "id,Golden\n" + "".join(f"c{n},{mark}\n" for n, mark in enumerate(marks)))
    lab.study(STUDY.format(strategies=strategies, gate=gate))


def test_every_marked_case_must_pass_on_every_seed(lab, how):
    project(lab)
    lab.outside(wrong="c4 only 0").run(*how).green("PASS")
    reports = ("--ablate-html", "r.html", "--ablate-md", "r.md")
    outcome = lab.outside(wrong="c3 only 1").run(*how, *reports)
    outcome.red("1 of 4 golden cases did not pass on every seed: c3", "--ablate-case c3")
    assert outcome.verdicts == ["fail"] and "n/a" not in outcome.text + (lab.path / "r.md").read_text()
    assert "only failed the gate" in (lab.path / "r.html").read_text()
    lab.ablate("compare", ".ablate").red("golden cases")


def test_a_marked_case_cannot_be_skipped(lab):
    project(lab)
    assert lab.outside(skip="c0").run().red("lacks a score on 1 case that must pass (c0)").verdicts == [
        "incomplete"
    ]


def test_it_binds_the_candidate_and_not_the_baseline(lab):
    project(lab, strategies='{"old": 0, "new": 1},')
    lab.outside(wrong="c0 old 0").run().green()
    lab.outside(wrong="c0 new 0").run().red("c0")


@pytest.mark.parametrize(
    ("gate", "marks", "said"),
    [
        ('ablate.must_pass("golden")', ["no", ""], "true in no case"),
        ('ablate.must_pass("goldn")', MARKS, "Did you mean 'golden'?"),
        ('ablate.must_pass("golden")', ["yes", "maybe"], "the case 'c1' has 'maybe'"),
        ('[ablate.must_pass("golden"), ablate.no_regression()]', MARKS, "no candidate to judge"),
    ],
)
def test_mistakes_are_usage_errors_before_any_trial(lab, gate, marks, said):
    project(lab, gate, marks=marks)
    assert lab.run().says(said).status in (2, 4) and not lab.runs()


def test_a_study_with_no_strategies_can_be_bounded_promoted_and_verified(lab):
    project(lab, '[ablate.must_pass("golden"), ablate.at_least("mean", 0.95), ablate.at_most("cost", 1)]', "")
    lab.outside(wrong="c5 current 0").run().red("the score is 93.8%, and must be at least 95.0%", "cases: c5")
    lab.outside().run("--ablate-promote").green("current")
    lab.ablate("ledger", "verify").green()


def test_a_table_of_one_strategy(tmp_path):
    table = tmp_path / "results.csv"
    table.write_text("case,golden,strategy,score\na,yes,new,1\nb,no,new,0\nc,yes,new,0.9\n")
    (found,) = ablate.compare(table, gate="must-pass:golden")
    assert (found.verdict, found.baseline, [case.case for case in found.failing]) == ("fail", "", ["c"])
    assert ablate.compare(table, gate="at-least:mean:0.6")[0].verdict == "pass"
