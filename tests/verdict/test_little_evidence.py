"""`no_regression()` passes only once a large overall drop is ruled out, and stops as soon as it can."""

import numpy as np

import pytest_ablate as ablate
from tests.verdict.runs import Study, coins, flips, says


def test_ten_noisy_cases_are_topped_up_until_a_large_drop_is_ruled_out():
    rng = np.random.default_rng(3)
    study = Study({"old": coins(10), "new": coins(10)}, "no-regression", max_seeds=48)
    assert study.compare().verdict == "inconclusive"
    assert study.top_up(lambda *_: float(rng.random() < 0.6)).comparisons[0].verdict == "pass"
    assert len(study.trials) > 20


def test_stored_results_with_too_little_evidence_say_what_would_settle_it():
    scores = {"old": coins(10, 2), "new": coins(10, 2)[:, ::-1]}
    found = Study(scores, "no-regression").compare()
    assert (found.verdict, found.delta) == ("inconclusive", 0)
    assert says(
        found.reasons, "drop of 15.0pp in the score is not ruled out", "paired trials: add cases or seeds"
    )


def test_a_cost_may_not_rise_by_more_than_max_drop_of_the_baselines_however_few_the_groups():
    def verdict(price):
        study = Study(flips(12), "no-regression:cost", group=[n % 3 for n in range(12)])
        return study.fill("cost", old=[0.010] * 12, new=[price] * 12).compare()

    assert verdict(0.0114).verdict == "pass"
    assert verdict(0.0116).verdict == "fail" and says(
        verdict(0.0116).reasons, "cost is worse", "max_drop allows"
    )


def test_a_noisy_cost_that_doubles_in_few_groups_fails_without_running_every_seed(lab):
    lab.study("""
        study = ablate.Study("s", {"old": 1, "new": 2}, gate=ablate.no_regression(metric="cost"))
        @study.task([{"id": n, "doc": n % 4} for n in range(40)], group="doc", concurrency=1)
        def test_it(strategy, trial, rng):
            is_dear = strategy == 2 and trial.case_id == "7"
            trial.log(cost=strategy * rng.uniform(0.5, 1.5) * (10 if is_dear else 1))
            return True
    """)
    outcome = lab.run().red("cost is worse", "worst cases: 7, ")
    assert outcome.verdicts == ["fail"] and outcome.comparisons[0]["trials"] <= 80 * 4


def test_a_small_breach_of_exact_scores_is_never_dismissed_as_noise():
    old = np.r_[np.full(10, 0.2), np.zeros(40)]
    new = np.r_[np.full(10, 0.188), np.ones(40)]
    study = Study({"old": old, "new": new}, "no-regression", capability=["a"] * 10 + ["b"] * 40, max_seeds=48)
    assert study.top_up().comparisons[0].verdict == "fail"


def test_a_failed_bound_names_the_cases_that_are_furthest_beyond_it():
    prices = np.r_[np.full(38, 0.01), 0.5, 0.9]
    study = Study(flips(40, 0, 3), [ablate.at_most("cost", 0.02)]).fill("cost", old=prices, new=prices)
    assert [case.case for case in study.compare().failing] == ["c39", "c38"]
