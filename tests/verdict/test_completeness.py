"""Each way in which a study is not really run, on scores that would otherwise pass."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from pytest_ablate.study.plan import INCUMBENT, Batch, TaskPlan
from pytest_ablate.verdict import judge
from tests.verdict.runs import Study, flips, says


def passing(**options):
    study = Study(flips(40, 15) | {"control": np.ones(40)}, controls=("control",), **options)
    assert study.judge().passed
    return study


def refused(study, *phrases):
    result = study.judge()
    assert says(result.incomplete, *phrases), result.incomplete
    assert (result.passed, result.top_up) == (False, None)
    assert {(c.verdict, c.reasons) for c in result.comparisons} == {("incomplete", result.incomplete)}
    return result


ALL = "old new control"


@pytest.mark.parametrize("strategy", ALL.split())
@pytest.mark.parametrize(
    ("status", "phrase"),
    [
        (None, "1 planned trial of 120 did not run"),
        ("error", "1 trial of 120 ended in an error"),
        ("unheard of", "1 trial of 120 ended in an error"),
        ("skipped", "1 trial skipped for some strategies only"),
        ("ok", "1 trial gave no score where others of the same case did"),
    ],
)
def test_one_trial_of_any_strategy_is_enough(strategy, status, phrase):
    refused(passing().end(30, strategy, status), phrase, f"c30-{strategy}-seed0")


def test_an_ungated_study_is_incomplete_too():
    result = refused(passing(gate="none").end(30, "new", "error"), "Boom")
    assert (result.comparisons[0].cases, result.comparisons[0].errors, result.counts.errors) == (39, 1, 1)
    assert result.comparisons[0]["macro_mean"].verdict == "incomplete"


def test_a_study_of_one_strategy_can_be_incomplete():
    refused_alone = Study({"only": [1, 1]}, "none").end(0, "only", None).judge()
    assert (refused_alone.comparisons, refused_alone.passed) == ((), False)


@pytest.mark.parametrize("score", [np.nan, np.inf, -1e150])
def test_a_stored_score_that_is_no_number_is_an_error(score):
    refused(passing().change(30, ALL, score=score), "NaN or beyond 1e100")


def test_no_trials_at_all():
    assert refused(passing().end(range(40), ALL, None), "120 planned trials").counts.missing == 120


def test_many_kinds_of_error_are_summed_up():
    study = passing().end(range(9), "new", "error")
    for row in range(5):
        study.change(row, "new", error=f"KeyError: {row}")
    assert says(
        refused(study, "9 errors in all, with 6 different messages").incomplete[:1], "4 trials", "Boom"
    )


@pytest.mark.parametrize("field", ["faults", "stale"])
def test_what_the_session_knows(field):
    refused(passing().with_state(**{field: ("it was narrowed",)}), "it was narrowed")


def test_a_case_skipped_for_every_strategy_is_left_out_and_counted():
    result = passing().end([30, 31], ALL, "skipped").judge()
    assert (result.passed, result.counts.skipped_cases, result.comparisons[0].cases) == (True, 2, 38)
    assert says(result.notes, "2 cases (c30, c31)")


def test_an_excluded_error_takes_its_case_from_every_strategy():
    result = passing().end(0, "control", "excluded").judge()
    assert (result.passed, result.counts.excluded_cases, result.comparisons[0].wins) == (True, 1, 14)


def test_a_zeroed_error_scores_zero_and_is_counted():
    result = passing().end(30, "new", "zeroed").judge()
    assert (result.counts.zeroed, result.comparisons[0].losses, result.comparisons[0].errors) == (1, 1, 1)
    assert not result.incomplete


@pytest.mark.parametrize("kind", ["task", "capability"])
@pytest.mark.parametrize("status", ["skipped", "excluded"])
def test_a_whole_task_or_capability_left_out(kind, status):
    study = passing(**{kind: ["easy"] * 37 + ["hard"] * 3})
    assert study.end([37, 38], ALL, status).judge().passed
    refused(study.end(39, ALL, status), f"every case of the {kind} hard was {status}")


def test_a_planned_task_without_cases():
    study = passing()
    study.plan = replace(study.plan, tasks=(*study.plan.tasks, TaskPlan("lost")))
    refused(study, "the task lost has no cases")


def test_every_strategy_scored_zero():
    zeros = {"old": [0] * 9, "new": [0] * 9}
    refused(Study(zeros, "no-regression"), "scored 0 on every case")
    assert Study(zeros, "no-regression", lower_is_better=("score",)).judge().passed
    assert Study(zeros | {"old": [1] * 9}, "no-regression").compare().verdict == "fail"


def test_a_trial_that_stands_twice():
    study = passing()
    run = study.run()
    result = judge(replace(run, trials=pa.concat_tables([run.trials, run.trials.slice(3, 1)])), study.plan)
    assert says(result.incomplete, "twice")


def test_a_gate_with_no_candidate():
    refused(Study(flips(40, 15), controls=("new",)), "no candidate")


def test_a_study_with_nothing_to_score():
    unscored = Study({"old": [np.nan] * 9, "new": [np.nan] * 9}, "none")
    refused(unscored, "no trial has a score")
    assert unscored.fill("cost", old=1, new=2).judge().passed
    unscored.plan = replace(unscored.plan, metric="cots")
    refused(unscored, "no trial logged the metric 'cots'")


def test_a_recorded_top_up_is_owed_and_a_promotion_round_is_not():
    extra = Batch(("old", "new"), ("all",), (1, 2))
    refused(passing().with_state(rounds=(extra,)), "160 planned trials of 280")
    study = passing().with_state(rounds=(replace(extra, purpose="promotion"),))
    before = study.compare()
    study.add(0, "new", 1, 0)
    assert study.compare() == before


def stored():
    return Study({INCUMBENT: flips(40, 15)["old"], "new": np.ones(40)}, capability=["a"] * 35 + ["b"] * 5)


def test_cases_that_the_incumbent_lacks_are_left_out_and_counted():
    result = stored().end(range(35, 40), INCUMBENT, None).judge()
    assert (result.passed, result.counts.new_cases, result.counts.cases) == (True, 5, 35)
    assert (result.comparisons[0].cases, result.comparisons[0].unpaired) == (35, 0)


def test_skipping_a_case_that_the_incumbent_scored():
    refused(stored().end(20, "new", "skipped"), "though the incumbent has a score there: 1 case (c20)")


def test_no_incumbent():
    study = stored().end(range(40), INCUMBENT, None)
    study.plan = replace(study.plan, gates=())
    assert refused(study, "nothing to compare").strategies[0].value == 1


@pytest.mark.parametrize(
    "plan", [{"lower_is_better": ("score",)}, {"scale": (-1.0, 1.0)}], ids=["lower", "signed"]
)
def test_a_failure_is_never_rewarded_where_0_is_not_the_worst_score(plan):
    def study():
        return Study({"old": [0.3] * 40, "new": [0.3] * 40}, "no-regression", **plan)

    assert study().compare().verdict == "pass"
    for failed in (
        study().end([3], "new", "zeroed"),
        study().change(3, "new", score=0.0, assertion="assert text"),
    ):
        assert says(failed.judge().incomplete, "c3-new-seed0, and here 0 is not the worst score")
