"""A gain is real only beyond rare large losses and lucky seeds; and candidates keep their order."""

import math

import numpy as np
import pytest
from scipy import stats

import pytest_ablate as ablate
from pytest_ablate.stats.rare_loss import Skew
from pytest_ablate.study.plan import INCUMBENT
from tests.verdict.runs import Study, coins, says


def steady_gain(groups, gain, base=0.6):
    wobble = np.linspace(-0.005, 0.005, groups)
    return {"old": np.full(groups, base), "new": base + gain + wobble}


@pytest.mark.parametrize(("groups", "needed"), [(10, 0.1747), (20, 0.0808), (29, 0.0545)])
def test_few_groups_must_outweigh_a_loss_that_they_could_have_missed(groups, needed):
    assert Study(steady_gain(groups, needed + 0.001)).compare().verdict == "pass"
    short = Study(steady_gain(groups, needed - 0.001)).compare()
    assert short.verdict == "inconclusive" and short.low > 0
    assert says(short.reasons, "would undo the gain", f"takes {groups + 1} groups")


def test_the_missed_loss_is_no_larger_than_the_gate_or_the_baseline_allows():
    assert Study(steady_gain(10, 0.05)).compare().verdict == "inconclusive"
    assert Study(steady_gain(10, 0.05), "v2:unseen_loss=0.1").compare().verdict == "pass"
    assert Study(steady_gain(10, 0.05, base=0.1)).compare().verdict == "pass"
    errors = {name: 1 - own for name, own in steady_gain(10, 0.05, base=0.1).items()}
    assert Study(errors, lower_is_better=("score",)).compare().verdict == "pass"


def test_a_pass_says_how_rare_a_failure_it_could_have_missed():
    found = Study(steady_gain(30, 0.01)).compare()
    assert (found.verdict, found.reasons) == (
        "pass",
        ("a failure that hits under 9.5% of groups could be missing from these 30",),
    )


def test_a_few_heavy_losses_among_many_small_wins_are_no_real_gain():
    scores = steady_gain(50, 0.04)
    scores["new"][:2] = 0.24
    found = Study(scores).compare()
    assert (found.verdict, found.low > 0) == ("inconclusive", True)
    assert says(found.reasons, "lost heavily", "groups (it has 50)")
    assert Study(scores, "no-worse-than:0.001").compare().verdict == "inconclusive"


def test_a_heavy_loss_counts_even_if_it_fell_on_small_groups():
    sizes = np.array([8] * 4 + [200] * 6 + [20] * 30)
    scores = steady_gain(40, 0.04)
    scores["new"][:4] = 0.24
    found = Study(scores, weight=sizes.astype(float).tolist()).compare()
    assert (found.verdict, found.low > 0.02) == ("inconclusive", True)


@pytest.mark.parametrize("groups", [3, 4.5, 6, 10, 30, 500])
@pytest.mark.parametrize("alpha", [0.025, 0.001])
def test_without_skew_halls_test_is_the_t_test(groups, alpha):
    critical = stats.t.isf(alpha, groups - 1) / math.sqrt(groups)
    assert Skew(critical * 1.001, 0.0, groups).passes(alpha)
    assert not Skew(critical * 0.999, 0.0, groups).passes(alpha)


def seeded(lift):
    """200 noisy cases. `lift` is the candidate's gain on each seed."""
    rng = np.random.default_rng(0)

    def score(row, name, seed):
        return 0.5 + rng.normal(0, 0.05) + (lift[seed] if name == "new" else 0)

    first = {name: [score(row, name, 0) for row in range(200)] for name in ("old", "new")}
    study = Study(first, uses_seed=True, max_seeds=24)
    return study, study.top_up(score).comparisons[0]


def test_a_gain_that_holds_over_three_seeds_passes_there():
    study, found = seeded([0.1] * 6)
    assert (found.verdict, len(study.trials)) == ("pass", 1200)
    assert says(found.reasons, "holds over 3 seeds")


def test_a_lucky_first_seed_is_not_promoted():
    study, found = seeded([0.1, 0.0, 0.02, -0.03, 0.04, 0.0])
    assert (found.verdict, len(study.trials), found.low > 0) == ("inconclusive", 2400, True)
    assert says(found.reasons, "lucky seed: over 6 seeds", "planned seeds")


def test_seeds_stop_once_the_gain_has_gone():
    study, found = seeded([0.03, -0.02, -0.01, 0.1, 0.1, 0.1])
    assert (found.verdict, len(study.trials)) == ("inconclusive", 1200)


def test_exact_scores_need_one_more_seed_and_an_unread_seed_none():
    for uses_seed, trials in ((True, 160), (False, 80)):
        study = Study(steady_gain(40, 0.1), uses_seed=uses_seed, max_seeds=24)
        assert (study.top_up().comparisons[0].verdict, len(study.trials)) == ("pass", trials)


@pytest.mark.parametrize(
    ("arguments", "lift", "seeds"),
    [("seed", "seed", 6), ("trial", "trial.seed", 6), ("", "ablate.current_trial().seed", 6), ("", "0", 1)],
)
def test_a_session_confirms_a_gain_if_the_task_reads_the_seed(lab, arguments, lift, seeds):
    lab.study(f"""
        study = ablate.Study("s", {{"old": 0, "new": 1}})
        @study.task([{{"id": n}} for n in range(60)], concurrency=1)
        def test_it(strategy, rng, {arguments}):
            return 0.5 + rng.normal(0, 0.02, 2)[strategy] + strategy * [0.2, 0, 0.02, -0.03, 0.04, 0][{lift}]
    """)
    outcome = lab.run()
    assert (outcome.status, outcome.comparisons[0]["trials"]) == (int(seeds > 1), 120 * seeds)


def test_adjusted_p_values_keep_the_order_of_the_plain_ones(data):
    found = ablate.compare(data / "swebench/results.csv", "Qwen2.5-Coder 32B Instruct", group="repo")
    adjusted = [c.p_adjusted for c in sorted(found, key=lambda c: c.p)]
    assert adjusted == sorted(adjusted) and all(c.p <= c.p_adjusted <= 23 * c.p for c in found)
    assert all(c.verdict == "pass" for c in found if c.delta > 0.5)


def test_copies_of_a_candidate_cost_it_nothing():
    old, new = coins(300, chance=0.5), coins(300, chance=0.6, seed=1)
    alone = Study({"old": old, "new": new}).compare()
    assert Study({"old": old, "a": new, "b": new, "c": new}).compare().p_adjusted == alone.p_adjusted < 0.5


def test_wins_against_an_incumbent_compare_as_many_seeds_on_each_side():
    found = Study({INCUMBENT: coins(2000, 24, chance=0.8), "new": coins(2000, chance=0.8, seed=1)}).compare()
    assert found.wins == pytest.approx(320, abs=50) and found.losses == pytest.approx(320, abs=50)


def test_the_seeds_of_an_incumbent_leave_out_top_ups_of_a_few_cases():
    stored = np.column_stack([coins(40, 2), np.zeros(40)])
    result = Study({INCUMBENT: stored, "new": coins(40, 2)}).end(range(10, 40), INCUMBENT, None, 2).judge()
    (incumbent,) = (each for each in result.strategies if each.name == INCUMBENT)
    assert list(incumbent.seeds.values()) == pytest.approx(stored[:, :2].mean(axis=0))
    assert result.comparisons[0].baseline_seeds == tuple(incumbent.seeds.values())
