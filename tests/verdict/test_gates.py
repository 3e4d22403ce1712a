from dataclasses import replace

import numpy as np
import pytest

import pytest_ablate as ablate
from tests.verdict.runs import Study, coins, flips, says


def two(before, after, gate, **plan):
    """`weak` goes from one score to another, beside a capability that clearly gains."""
    scores = {"old": [before] * 10 + [0.2] * 90, "new": [after] * 10 + [0.6] * 90}
    return Study(scores, gate, capability=["weak"] * 10 + ["strong"] * 90, **plan).compare()


@pytest.mark.parametrize("gate", ["v2", "v2-literal", "no-regression"])
@pytest.mark.parametrize(
    ("before", "after", "rules"),
    [
        (0.8, 0.76, ()),
        (0.8, 0.7599, (2,)),
        (0.925, 0.775, (2,)),
        (0.925, 0.775 - 1e-12, (2,)),
        (0.925, 0.7749, (2, 3)),
        (0, 0, ()),
    ],
)
def test_rules_two_and_three_on_exact_scores(gate, before, after, rules):
    found = two(before, after, gate)
    assert [(c.name, c.rules, c.breach) for c in found.capabilities] == [
        ("strong", (), False),
        ("weak", rules, bool(rules)),
    ]
    assert found.verdict == ("fail" if rules else "pass")


def test_a_breach_is_put_in_words():
    found = two(0.84, 0.66, "v2")
    assert says(
        found.reasons, "weak fell from 84.0% to 66.0%: below 95% of the baseline, and by more than 15pp"
    )
    assert says(found.reasons, "one seed")
    assert {case.capability for case in found.worst} == {"weak"}


def test_the_two_figures_can_be_changed():
    assert two(0.8, 0.7, [ablate.gate_v2(tolerance=0.2)]).verdict == "pass"
    assert two(0.8, 0.7, [ablate.gate_v2(tolerance=0.2, max_drop=0.05)]).capabilities[1].rules == (3,)


@pytest.mark.parametrize(
    ("wins", "losses", "v2", "literal", "kept"),
    [
        (30, 5, "pass", "pass", "pass"),
        (6, 5, "inconclusive", "pass", "pass"),
        (5, 5, "fail", "fail", "pass"),
        (0, 0, "fail", "fail", "pass"),
        (5, 8, "fail", "fail", "pass"),
        (0, 6, "fail", "fail", "pass"),  # p = 1/64, between the levels of the two tests of a loss
        (0, 8, "fail", "fail", "fail"),
    ],
)
def test_the_overall_score_on_exact_scores(wins, losses, v2, literal, kept):
    verdicts = [
        Study(flips(400, wins, losses), gate).compare().verdict
        for gate in ("v2", "v2-literal", "no-regression")
    ]
    assert verdicts == [v2, literal, kept]


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"), [(5, 8, "inconclusive"), (0, 8, "fail"), (0, 0, "fail")]
)
def test_rule_one_needs_evidence_where_scores_may_be_noisy(wins, losses, verdict):
    assert Study(flips(400, wins, losses), max_seeds=24).compare().verdict == verdict


def test_inconclusive_says_what_would_settle_it():
    found = Study(flips(200, 14, 8)).compare()
    assert says(found.reasons, "could be chance", "detects a gain of", "cases (it has 200)")


def test_no_regression_prints_the_loss_that_it_cannot_rule_out():
    assert says(
        Study(flips(100), "no-regression").compare().reasons, "no difference seen, but a loss of up to 4."
    )
    assert says(Study(flips(100, 30), "no-regression").compare().reasons, "an overall loss is ruled out")


def noisy(gate, drop):
    """Three seeds of 10 × 20 cases. The first capability loses this many of its 60 passes, net."""
    old = coins(200, 3, chance=0.5)
    new = np.maximum(old, coins(200, 3, chance=0.3, seed=1))
    old[:20], new[:20] = 1, 1
    old[:20].ravel()[:6], new[:20].ravel()[6 : 12 + drop] = 0, 0
    return Study({"old": old, "new": new}, gate, capability=np.arange(200) // 20).compare()


@pytest.mark.parametrize(
    ("drop", "status", "v2", "kept"),
    [
        (-3, "cleared", "pass", "pass"),
        (2, "unresolved", "inconclusive", "pass"),  # no breach, and none ruled out
        (13, "unresolved", "inconclusive", "pass"),  # z = -2.60, against -2.65
        (14, "confirmed", "fail", "fail"),
    ],
)
def test_a_noisy_capability_is_cleared_confirmed_or_unresolved(drop, status, v2, kept):
    found, lenient = noisy("v2", drop), noisy("no-regression", drop)
    assert (found.capabilities[0].status, found.verdict, lenient.verdict) == (status, v2, kept)
    assert says(lenient.reasons, "unconfirmed on") == (drop == 13)
    assert noisy("v2-literal", drop).verdict == ("fail" if drop > 2 else "pass")


def test_a_breach_is_never_cleared_however_small_the_drop():
    old = np.random.default_rng(0).uniform(0.15, 0.25, (400, 3))
    new = old + np.where(np.arange(400) < 100, np.resize([0.09, -0.112], 400), 0.2)[:, None]
    found = Study({"old": old, "new": new}, capability=np.arange(400) >= 100).compare()
    assert (found.capabilities[0].rules, found.capabilities[0].status) == ((2,), "unresolved")
    assert found.verdict == "inconclusive"


def test_a_few_equal_scores_do_not_clear_a_capability():
    old = coins(104, 3, chance=0.4)
    new = np.vstack([old[:4], np.ones((100, 3))])
    found = Study({"old": old, "new": new}, capability=["tiny"] * 4 + ["wide"] * 100).compare()
    assert found.verdict == "inconclusive"
    assert says(found.reasons, "not ruled out in tiny")


def test_noise_that_a_group_shares_confirms_nothing():
    old, new = np.ones((60, 2)), np.ones((60, 2))
    new[:20, 0], new[20:40, 1], old[40:45, 0] = 0, 0, 0
    statuses = [
        Study({"old": old, "new": new}, "no-regression", group=group).compare().capabilities[0].status
        for group in (np.arange(60), np.arange(60) // 20)
    ]
    assert statuses == ["confirmed", "unresolved"]


@pytest.mark.parametrize(("cases", "status"), [(14, "unresolved"), (15, "confirmed")])
def test_thirty_repeats_that_agree_make_scores_exact(cases, status):
    scores = {name: np.tile(own[:, None], 2) for name, own in flips(cases, 0, 1).items()}
    assert Study(scores, "no-regression").compare().capabilities[0].status == status


def test_one_repeat_that_disagrees_makes_none_exact():
    scores = {name: np.tile(own[:, None], 2) for name, own in flips(18, 0, 1).items()}
    scores["old"][10, 1] = 0.9
    assert Study(scores, "no-regression").compare().verdict == "pass"


@pytest.mark.parametrize(
    ("cases", "wins", "losses", "verdict"),
    [
        (100, 0, 0, "inconclusive"),
        (350, 0, 0, "inconclusive"),
        (450, 0, 0, "pass"),
        (450, 0, 1, "inconclusive"),
        (3000, 10, 12, "pass"),
        (3000, 10, 40, "inconclusive"),
        (3000, 10, 70, "fail"),
        (20, 6, 0, "pass"),
    ],
)
def test_no_worse_than(cases, wins, losses, verdict):
    found = Study(flips(cases, wins, losses), "no-worse-than:0.01").compare()
    assert found.verdict == verdict
    assert bool(found.reasons) == (verdict != "pass")


def test_no_worse_than_pads_with_whole_groups_until_some_have_differed():
    group = np.arange(1000) // 20
    assert Study(flips(1000), "no-worse-than:0.03", group=group).compare().verdict == "inconclusive"
    jitter = {"old": [0.5] * 1000, "new": np.random.default_rng(0).normal(0.5, 0.05, 1000)}
    assert Study(jitter, "no-worse-than:0.03", group=group).compare().verdict == "pass"
    few = {name: own[:40] for name, own in jitter.items()}
    assert Study(few, "no-worse-than:0.03").compare().verdict == "inconclusive"


@pytest.mark.parametrize(
    ("gate", "verdict"),
    [
        ("at-most:cost:0.3", "pass"),
        ("at-most:cost:0.29", "fail"),
        ("at-least:cost:0.3", "pass"),
        ("at-least:cost:0.31", "fail"),
        ("at-least:mean:1", "pass"),
        ("at-most:p95(cost):0.4", "fail"),
    ],
)
def test_bounds_hold_the_candidates_own_value(gate, verdict):
    study = Study(flips(30, 10), gate).fill("cost", new=[0.1, 0.1 + 0.2, 0.5] * 10)
    assert study.compare().verdict == verdict


@pytest.mark.parametrize(
    ("gate", "logged", "phrase"),
    [
        ("at-most:cost:1", {"old": 0.1}, "new lacks cost on 30 cases"),
        ("no-regression:cost", {"new": 0.1}, "old lacks cost on 30 cases"),
        ("at-most:cost:1:missing=skip", {"old": 0.1}, "new has no value of cost"),
        ("no-regression:cost:missing=skip", {"new": 0.1}, "cost has no value on the cases"),
        ("at-most:cots:1", {"old": 0.1, "new": 0.1}, "Did you mean 'cost'?"),
    ],
)
def test_a_gate_on_what_was_not_logged_is_incomplete(gate, logged, phrase):
    result = Study(flips(30, 10), gate).fill("cost", **logged).judge()
    assert (result.comparisons[0].verdict, result.passed) == ("incomplete", False)
    assert says(result.incomplete, phrase)


def test_a_bound_forgives_rounding():
    assert Study(flips(1, 1), "at-most:cost:0.3").fill("cost", new=0.1 + 0.2).compare().verdict == "pass"
    assert Study(flips(1, 1), "at-most:cost:1e-10").fill("cost", new=2e-10).compare().verdict == "fail"


def test_a_list_of_gates_gives_its_worst_verdict_and_every_reason():
    def judged(gates):
        return Study(flips(200, 6, 5), gates).fill("cost", old=1, new=2).compare()

    assert judged("no-regression,at-most:cost:2").verdict == "pass"
    assert judged("no-regression,v2").verdict == "inconclusive"
    found = judged("no-regression,v2,at-most:cost:1")
    assert (found.verdict, found.reasons[0]) == ("fail", "cost is $2.00, and must be at most $1.00")
    assert says(found.reasons, "could be chance")


def test_a_second_score_is_guarded_by_capability():
    study = Study(flips(100, 20), "v2,no-regression:faithfulness", capability=np.arange(100) < 3)
    study.plan = replace(study.plan, higher_is_better=("faithfulness",))
    found = study.fill("faithfulness", old=0.9, new=[0.5] * 3 + [0.9] * 97).compare()
    assert found.verdict == "fail"
    assert says(found.reasons, "True (faithfulness) fell from 0.900 to 0.500")
    assert found["faithfulness"].delta == found.metrics["faithfulness"].delta == pytest.approx(-0.012)


@pytest.mark.parametrize(("seconds", "v2", "kept"), [(2.0, "pass", "pass"), (9.0, "fail", "fail")])
def test_lower_is_better_for_a_cost(seconds, v2, kept):
    studies = [Study(flips(30), gate, metric="latency") for gate in ("v2", "no-regression")]
    results = [study.fill("seconds", old=5.0, new=seconds).judge() for study in studies]
    found = results[0].comparisons[0]
    assert [result.comparisons[0].verdict for result in results] == [v2, kept]
    assert (found.delta, found.low, found.wins) == (seconds - 5, seconds - 5, 30 * (seconds < 5))
    assert says(results[0].notes, "rules 2 and 3 need a scale")


def test_lower_is_better_for_a_score():
    scores = {"old": [0.1] * 10 + [0.8] * 90, "new": [0.3] * 10 + [0.2] * 90}
    found = Study(scores, capability=["a"] * 10 + ["b"] * 90, lower_is_better=("score",)).compare()
    assert [c.breach for c in found.capabilities] == [True, False]
    assert says(found.reasons, "a rose from 10.0% to 30.0%")


@pytest.mark.parametrize("gate", ["v2", "v2-literal", "no-regression"])
def test_a_score_outside_the_scale_is_refused(gate):
    assert says(two(4, 3.9, gate).reasons, "between 0 and 1, and these run from 0.2 to 4", "scale=")
    assert two(4, 3.9, gate).verdict == two(-0.1, 0.5, gate).verdict == "incomplete"
    assert two(4, 3.9, gate, scale=(0, 3)).verdict == "incomplete"
    assert two(4, 3.9, gate, scale=(0, 5)).verdict == "pass"
    assert two(4, 3.2, gate, scale=(0, 5)).capabilities[1].rules == (2, 3)
    assert two(4, 3.3, gate, scale=(0, 5)).capabilities[1].rules == (2,)


def test_without_a_gate_there_is_no_verdict():
    result = Study(flips(30, 0, 20), "none").judge()
    assert (result.comparisons[0].verdict, result.passed) == (None, True)


def test_an_excluded_strategy_is_shown_and_neither_gated_nor_counted():
    result = Study(
        flips(100, 8) | {"broken": coins(100)}, excluded={"broken": "it cannot call tools"}
    ).judge()
    kept, shown = result.comparisons
    assert (kept.verdict, kept.p_adjusted, result.passed) == ("pass", kept.p, True)
    assert (shown.role, shown.verdict, shown.cases) == ("excluded", None, 100)


def test_declared_pairs_share_one_correction():
    one, other = flips(100, 12, 3), flips(100, 30, 20)
    scores = {
        "a-off": one["old"],
        "a-on": one["new"],
        "b-off": other["old"][::-1],
        "b-on": other["new"][::-1],
    }
    found = Study(scores, pairs=(("a-off", "a-on"), ("b-off", "b-on"))).judge().comparisons
    assert [(c.baseline, c.wins) for c in found] == [("a-off", 12), ("b-off", 30)]
    assert found[0].p < 0.025 < found[0].p_adjusted


def test_a_preference_is_compared_with_a_tie():
    scores = {"old": [np.nan] * 40, "new": [np.nan] * 10 + [1] * 20 + [0.5] * 6 + [0] * 4}
    study = Study(scores, task=["count"] * 10 + ["pairwise"] * 30)
    found = study.change(range(10), "old", metric_kept=4).change(range(10), "new", metric_kept=3).compare()
    assert (found.baseline_value, found.wins, found.losses, found.verdict) == (0.5, 20, 4, "pass")
    assert found["preference"].delta == found.delta == pytest.approx(8 / 30)
    assert found["kept"].ratio == 0.75
