"""No loss reaches the ledger unless someone accepts it."""

import pytest


@pytest.fixture
def promoted(project):
    project.cases(range(300))
    project.edit('capability="topic"', 'capability="topic", concurrency=1')  # packs are quicker
    project.wrong([])
    project.promote(reason="the start").green()
    return project


def lose(project, count):
    """This many of the 100 cases of billing."""
    project.wrong(range(0, 3 * count, 3))


def test_small_losses_cannot_add_up(promoted, how):
    lose(promoted, 4)
    promoted.promote().green()
    lose(promoted, 8)
    outcome = promoted.promote(*how).red("billing fell from its best promoted score of 100.0% (receipt 1)")
    billing = outcome.comparisons[0]["capabilities"][0]
    assert (billing["baseline_value"], billing["best"], billing["floor"]) == pytest.approx((0.96, 1, 0.95))


def test_only_an_accepted_loss_lowers_the_best(promoted):
    lose(promoted, 4)
    promoted.promote().green()
    promoted.edit('output == case["answer"]', 'case["answer"] == output')
    promoted.promote(reason="tidier").green()
    lose(promoted, 8)
    promoted.promote(reason="a little more").red("--ablate-accept-loss")
    promoted.promote("--ablate-accept-loss", reason="a cheaper model").green("a loss was accepted")
    lose(promoted, 11)
    promoted.promote().green()
    promoted.verify().green("5 receipts")


def test_the_best_of_a_second_gated_metric_holds_too(project):
    project.edit("ablate.no_regression()", "ablate.no_regression(metric='tone'), higher_is_better=['tone']")
    project.edit("gold=", "metrics={'tone': float(outside('TONE'))}, gold=")
    project.edit("gate=ablate.no_regression(", "gate=ablate.no_regression(tolerance=0.1, max_drop=1, ")
    project.lab.write("test_study.py", project.study.read_text().replace('"cases.csv"', '"few.csv"'))
    project.lab.write("few.csv", "id,topic,answer\nc20,a,x\nc21,a,y\nc22,a,x\n")
    for tone in (1, 0.93):
        project.lab.outside(TONE=tone)
        project.promote(reason="on").green()
    project.lab.outside(TONE=0.86)
    project.run().red("a (tone) fell from its best promoted score of 1.00")


@pytest.mark.parametrize(
    ("now", "why"),
    [
        ("gate=None", "the gate no-regression was dropped or loosened"),
        ("gate=ablate.no_regression(max_drop=0.5)", "was dropped or loosened"),
        ("gate=ablate.no_worse_than(0.5)", "was dropped or loosened"),
        ("gate=ablate.no_regression(), scale=(-9, 9)", "the scale changed"),
        ("gate=ablate.no_regression(), lower_is_better=True", "mean was better higher"),
    ],
)
def test_a_looser_gate_is_a_changed_suite(promoted, now, why):
    promoted.edit("gate=ablate.no_regression()", now)
    assert promoted.run().red(why).verdicts == ["incomplete"]


def test_a_gate_cannot_be_dropped_by_a_setting_or_with_the_baseline(promoted):
    promoted.lab.write("pyproject.toml", "[tool.ablate]\ngate = 'none'\n")
    promoted.run().red("was dropped or loosened")
    promoted.lab.write("pyproject.toml", "")
    promoted.run("--ablate-gate=none").green()
    promoted.edit("baseline=ablate.INCUMBENT, gate=ablate.no_regression()", "gate=None")
    promoted.run().red("was dropped or loosened", "ablate ledger retire")


def test_a_dropped_gate_still_stops_the_loss_that_comes_with_it(promoted):
    promoted.edit("gate=ablate.no_regression()", "gate=ablate.at_least('mean', 0.1)")
    lose(promoted, 30)
    promoted.promote(reason="simpler").red("not a loss: the score is worse")


def test_a_custom_gate_cannot_be_dropped_or_changed(project):
    project.study.write_text(project.study.read_text() + "@study.gate\ndef test_rule(comparison): assert 1\n")
    project.promote(reason="the start").green()
    project.edit("assert 1", "pass")
    project.run().red("the gate test_rule was changed")


def test_gate_v2_may_become_no_regression(project):
    project.edit("no_regression()", "gate_v2()")
    project.promote(reason="the start").green()
    project.edit("gate_v2()", "no_regression(tolerance=0.01)")
    project.run().green()


def test_a_failed_run_is_never_an_incumbent(promoted, how):
    lose(promoted, 50)
    for _ in range(2):
        assert promoted.run(*how, "--ablate-baseline=.ablate").red().verdicts == ["fail"]
    promoted.run("--ablate-dir=../failed").red()
    promoted.run("--ablate-baseline=../failed").red("its own verdict on new was fail")


def test_a_metric_that_the_ledger_could_not_recompute_is_refused(project):
    metric = "@ablate.metric\ndef brevity(t): return t.mean([len(p) for p in t.pred]) / 20\nstudy ="
    project.edit("study =", metric)
    project.edit("gate=", "metric='brevity', gate=")
    project.promote(reason="the start").red("reads the text of predictions")
