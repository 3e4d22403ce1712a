"""What a session makes of a metric's name, and of the values that tasks give it."""

import pytest

import pytest_ablate as ablate

LOGGED = """
study = ablate.Study("s", {"old": 1, "new": 7}, max_seeds=1, %s)

@study.task([{"id": n} for n in range(40)])
def test_it(case, strategy):
    tell("ran")
    return ablate.Result(1, metrics={"made_up": case["id"] %% 10 < strategy})
"""


def test_a_direction_is_declared_before_any_trial_runs(lab, how):
    lab.study(LOGGED % "gate=ablate.no_regression(metric='made_up')")
    assert lab.run(*how).red("lower_is_better=['made_up']").status in (2, 4)
    assert not lab.told()


def test_the_declared_direction_decides_and_is_stored(lab):
    lab.study(LOGGED % "gate=ablate.no_regression(metric='made_up'), lower_is_better=['made_up']")
    outcome = lab.run().red("(made_up) rose from 0.1")
    assert outcome.report["studies"][0]["metrics"]["made_up"]["direction"] == "lower"
    assert lab.ablate("compare", ".ablate").status == 1
    assert lab.ablate("compare", ".ablate", "--higher-is-better=made_up").status == 0


def test_a_bound_and_a_metric_that_is_only_shown_need_no_direction(lab):
    lab.study(LOGGED % "gate=ablate.at_least('made_up', 0.5)")
    assert lab.run().green().comparisons[0]["metrics"]["made_up"]["direction"] is None
    assert lab.ablate("compare", ".ablate", "--gate=v2:made_up").says("--lower-is-better").status == 2


SHED = """
study = ablate.Study("s", {"old": 20, "new": 2}, gate=ablate.at_least("tone", 0.8))

@study.task([{"id": n} for n in range(20)])
def test_it(case, strategy, trial):
    assert case["id"] < strategy
    trial.log(tone=0.9)
"""


def test_a_gated_metric_cannot_go_missing_on_one_side(lab, how):
    lab.study(SHED)
    assert lab.run(*how).red("new lacks tone on 18 cases", 'missing="zero"').verdicts == ["incomplete"]
    lab.ablate("compare", ".ablate", "--gate=at-least:tone:0.8:missing=zero").red("tone is 0.09")
    lab.ablate("compare", ".ablate", "--gate=at-least:tone:0.8:missing=skip").green("missing=skip")


OWN = """
{definition}
study = ablate.Study("{study}", {{"old": 0.75, "new": 0.25}}, metric="{metric}", gate=None)

@study.task([{{"id": n}} for n in range(4)])
def test_it(case, strategy):
    return ablate.Result(strategy, gold="yes", pred="yes")
"""


def with_metric(lab, study, metric, formula=None):
    definition = formula and f"@ablate.metric\ndef {metric}(t): return t.mean({formula})"
    lab.write(f"test_{study}.py", OWN.format(study=study, metric=metric, definition=definition))


def test_each_study_keeps_its_own_metric_of_one_name(lab, how):
    with_metric(lab, "a", "quality", "t.score")
    with_metric(lab, "b", "quality", "1 - t.score")
    assert [c["delta"] for c in lab.run(*how).green().comparisons] == [-0.5, 0.5]
    with_metric(lab, "c", "quality")
    lab.run().red("two metrics are named 'quality': in test_a.py:", "test_b.py:")


def test_a_users_metric_shadows_a_built_in_one_only_where_it_is_known(lab):
    with_metric(lab, "a", "f1", "t.score")
    with_metric(lab, "b", "f1")
    assert [c["candidate_value"] for c in lab.run().green().comparisons] == [0.25, 1]
    lab.ablate("compare", ".ablate", "--study=a").red("whose code this process has not imported")


def test_a_logged_metric_and_a_function_cannot_share_a_name(lab):
    with_metric(lab, "a", "quality", "t.score")
    lab.write(
        "test_a.py", (lab.path / "test_a.py").read_text().replace("gold=", "metrics={'quality': 1}, gold=")
    )
    lab.run().red("two metrics are named 'quality'")


LABELS = """
@ablate.metric
def own(t): return t.mean(%s)
study = ablate.Study("s", {"a": 0}, metric="%s", gate=None)

@study.task([{"id": 0}, {"id": 1}])
def test_it(case):
    gold, pred = %s[case["id"]]
    return ablate.Result(1, gold=gold, pred=pred)
"""


@pytest.mark.parametrize(
    ("formula", "labels", "value"),
    [
        ("(t.gold - t.pred) ** 2", "[(3, 2.5), (10, 9.5)]", 0.25),
        ("(t.gold - t.pred) ** 2", "[(True, 0.5), (False, 0.5)]", 0.25),
        ("t.gold == t.pred", "[(3, '3'), (4, 'no idea')]", 0.5),
        ("t.pred == '7'", "[('7', '7'), ('007', '007')]", 0.5),
        ("t.gold == t.pred", "[(['a', 'b'], ('b', 'a')), (['a'], [])]", 0.5),
    ],
    ids=["numbers", "bools", "mixed", "text", "lists"],
)
def test_labels_reach_a_users_metric_as_they_were_given(lab, formula, labels, value):
    lab.study(LABELS % (formula, "own", labels))
    assert lab.run().green().report["studies"][0]["strategies"][0]["value"] == value


def test_labels_that_would_be_misread_are_refused(lab):
    lab.study(LABELS % ("t.gold == '1'", "own", "[(1, 1), (0, 1)]"))
    lab.run().red("these labels are numbers")
    lab.study(LABELS % ("t.score", "f1", "[(['a', 'b'], ['b', 'a']), ([], [])]"))
    lab.run().red("gold or pred is a list")


def test_compare_takes_the_callers_latest_definition():
    rows = [{"case": n, "strategy": s, "score": 0.25} for n in range(9) for s in "ab"]
    for factor in (1, 2):

        @ablate.metric
        def scaled(trials, factor=factor):
            return trials.mean(trials.score) * factor

        assert ablate.compare(rows, "a", gate=None, metric="scaled")[0].candidate_value == factor / 4


def test_a_passing_candidate_that_is_much_dearer_is_pointed_out(lab):
    lab.study("""
        study = ablate.Study("s", {"old": 0.001, "new": 0.04}, gate=ablate.no_regression())

        @study.task([{"id": n} for n in range(40)])
        def test_it(strategy, trial):
            trial.log(cost=strategy)
            return True
    """)
    lab.run().green("new costs 40.0 times as much as old")
    assert "times as much" not in lab.run("--ablate-gate=at-most:cost:1").green().text
