from dataclasses import replace

import numpy as np
import pytest

from pytest_ablate.study.plan import INCUMBENT, Batch
from pytest_ablate.verdict.fresh_seeds import seeds_to_store
from tests.verdict.runs import Study, coins, flips, says

CAPABILITY = ["gains"] * 80 + ["doubt"] * 20


def one_seed(gate="v2", lost=2, won=30, **options):
    scores = flips(100, won)
    scores["new"][100 - lost :] = 0
    return Study(scores | options.pop("more", {}), gate, capability=CAPABILITY, **{"max_seeds": 24} | options)


@pytest.mark.parametrize(("gate", "seeds"), [("v2", (1, 2)), ("no-regression", (1,))])
@pytest.mark.parametrize("lost", [2, 20])
def test_a_breach_on_one_seed_is_repeated_before_it_is_believed(gate, seeds, lost):
    study = one_seed(gate, lost)
    first = study.judge()
    assert (first.comparisons[0].verdict, first.top_up) == (
        "inconclusive",
        Batch(("old", "new"), ("doubt",), seeds),
    )
    last = study.top_up()
    assert (last.comparisons[0].verdict, last.counts.top_up_trials) == ("fail", 40 * len(seeds))


def close_call(row, name, seed):
    return (row + seed) % 20 >= 10 if name == "old" else (row + seed) % 20 < 9


def test_one_seed_without_a_breach_is_cleared():
    result = one_seed(lost=1).judge()
    assert (result.passed, result.top_up) == (True, None)


def test_a_breach_that_was_luck_is_cleared_and_the_overall_delta_stays():
    study = one_seed()
    before, after = study.compare(), study.top_up(lambda row, name, seed: 1).comparisons[0]
    assert (after.verdict, after.delta, after.low) == ("pass", before.delta, before.low)
    assert [(c.name, c.seeds) for c in after.capabilities] == [("doubt", 3), ("gains", 1)]


@pytest.mark.parametrize(
    ("options", "seeds"),
    [
        ({}, [(1, 2), (3, 4, 5), tuple(range(6, 12)), tuple(range(12, 24))]),
        ({"max_seeds": 8}, [(1, 2), (3, 4, 5), (6, 7)]),
        ({"max_seeds": 2}, [(1,)]),
    ],
)
def test_looks_go_on_to_max_seeds(options, seeds):
    study = one_seed("v2", **options)
    found = study.top_up(close_call).comparisons[0]
    assert [extra.seeds for extra in study.state.rounds] == seeds
    assert found.verdict == "inconclusive"
    assert says(found.reasons, "unconfirmed on")


def test_no_regression_stops_once_unchanged_fits_better_than_dropped():
    study = one_seed("no-regression", max_seeds=48)
    found = study.top_up(close_call).comparisons[0]
    assert [extra.seeds for extra in study.state.rounds] == [(1,), (2,), (3,)]
    assert found.verdict == "pass" and says(found.reasons, "unconfirmed on 4 seeds")


def test_each_further_look_raises_the_bar():
    old, new = np.ones((20, 3)), np.ones((20, 3))
    new[range(5), [0, 1, 2, 0, 1]] = 0
    statuses = [
        Study({"old": old, "new": new}, max_seeds=n).compare().capabilities[0].status for n in (3, 24)
    ]
    assert statuses == ["confirmed", "unresolved"]


def test_no_seeds_are_spent_once_the_verdict_is_fail():
    assert one_seed("v2,at-least:mean:1").judge().top_up is None
    assert one_seed(won=0, lost=12).judge().top_up is None
    assert one_seed("v2-literal").judge().top_up is None


def test_without_a_real_gain_only_breaches_get_seeds():
    assert one_seed(won=2).top_up().comparisons[0].verdict == "fail"
    old = coins(40, 3)
    equal = {"old": old, "new": old[:, ::-1].copy()}
    equal["new"][0] = equal["new"][1] = 1
    assert Study(equal, capability=np.arange(40) // 10, max_seeds=24).judge().top_up is None
    equal["new"][10:13] = 0
    assert Study(equal, capability=np.arange(40) // 10, max_seeds=24).judge().top_up.capabilities == ("1",)


def test_only_those_in_doubt_run_and_the_baseline_runs_once():
    other = np.ones(100)
    other[[*range(30, 70), 98, 99]] = 0
    study = one_seed(
        "no-regression",
        more={"other": other, "fine": np.ones(100), "control": np.zeros(100)},
        controls=("control",),
    )
    result = study.top_up()
    assert {(batch.strategies, batch.capabilities) for batch in study.state.rounds} == {
        (("old", "new", "other"), ("doubt",))
    }
    assert [c.verdict for c in result.comparisons] == ["fail", "fail", "pass", None]


def test_top_ups_avoid_the_declared_seeds():
    study = one_seed(seeds=(1,))
    study.trials = {(row, name, 1): trial | {"seed": 1} for (row, name, _), trial in study.trials.items()}
    assert study.judge().top_up.seeds == (0, 2)
    assert study.top_up().comparisons[0].verdict == "fail"


def test_an_error_in_a_top_up_is_incomplete_and_an_excluded_one_costs_that_seed_alone():
    study = one_seed()
    study.top_up()
    assert study.end(85, "new", "error", seed=2).compare().verdict == "incomplete"
    result = study.end(85, "new", "excluded", seed=2).judge()
    assert (result.comparisons[0].verdict, result.counts.cases, result.counts.top_up_trials) == (
        "fail",
        100,
        78,
    )


def test_a_top_up_that_is_wholly_excluded_settles_nothing():
    study = one_seed("no-regression", max_seeds=2)
    study.top_up()
    assert says(study.end(range(80, 100), "new", "excluded", seed=1).judge().incomplete, "top-up of doubt")


def test_repeats_that_disagree_are_not_exact_even_if_no_more_can_be_had():
    study = one_seed("no-regression", max_seeds=2)
    study.top_up(lambda row, name, seed: name == "old" or row > 80)
    study.plan = replace(study.plan, max_seeds=1)
    assert [(c.breach, c.status) for c in study.compare().capabilities[:1]] == [(True, "unresolved")]


def test_a_pairwise_capability_tops_up_the_candidate_alone():
    scores = {"old": [0] * 30, "new": [1] * 10 + [0] * 14 + [0.5] * 6}
    study = Study(scores, "no-regression", task=["pairwise"] * 30, max_seeds=24)
    assert study.top_up().comparisons[0].verdict == "fail"
    assert study.state.rounds == (Batch(("new",), ("all",), (1,)),)


def test_one_bad_run_confirms_no_breach():
    old = np.random.default_rng(0).uniform(0.6, 0.8, (100, 1))
    study = Study(
        {"old": old, "new": old + np.where(np.arange(100) < 80, 0.1, -0.3)[:, None]},
        capability=CAPABILITY,
        max_seeds=3,
    )
    assert (
        study.top_up(lambda row, name, seed: old[row, 0]).comparisons[0].capabilities[0].status
        == "unresolved"
    )


def test_an_incumbent_is_never_topped_up_and_its_repeats_do_not_vouch_for_the_candidate():
    scores = one_seed().scores
    study = Study(
        {INCUMBENT: np.tile(scores["old"], 24), "new": scores["new"]}, capability=CAPABILITY, max_seeds=24
    )
    assert study.judge().top_up == Batch(("new",), ("doubt",), (1, 2))
    assert study.top_up().comparisons[0].verdict == "fail"


@pytest.mark.parametrize(("chance", "verdict"), [(0.7, "pass"), (0.35, "fail")])
def test_against_a_noisy_incumbent(chance, verdict):
    draws = np.vstack([coins(80, 24, chance=0.7, seed=1), coins(20, 24, chance=chance, seed=2)])
    scores = {INCUMBENT: coins(100, 24, chance=0.7), "new": draws[:, :3]}
    study = Study(scores, "no-regression", capability=CAPABILITY, max_seeds=24)
    assert study.top_up(lambda row, name, seed: draws[row, seed]).comparisons[0].verdict == verdict


@pytest.mark.parametrize(
    ("scores", "max_seeds", "expected"),
    [
        (coins(100, 3), 24, {"gains": 3, "doubt": 12}),
        (coins(100, 3), 6, {"gains": 3, "doubt": 6}),
        (np.tile(coins(100, 1), 2), 24, {}),
        (coins(100, 1), 24, {"gains": 1, "doubt": 1}),
        (coins(100, 1), 1, {}),
    ],
)
def test_seeds_to_store(scores, max_seeds, expected):
    study = Study({"new": scores}, "none", capability=CAPABILITY, max_seeds=max_seeds)
    assert seeds_to_store(study.run(), study.plan, "new") == expected


def test_a_noisy_second_score_needs_seeds_too_and_a_noisy_cost_does_not():
    for name, noisy in (("faithfulness", True), ("cost", False)):
        study = Study({"new": np.ones((40, 2))}, f"no-regression:{name}", max_seeds=24).fill(
            name, new=coins(40, 2)
        )
        assert bool(seeds_to_store(study.run(), study.plan, "new")) == noisy
