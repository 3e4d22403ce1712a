import itertools
import math
import pickle
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pytest_ablate.verdict import judge
from pytest_ablate.verdict.comparer import Comparer
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.gain import is_beyond_chance
from pytest_ablate.verdict.trial_index import TrialIndex
from tests.verdict.runs import Study, coins, flips, says

CASES = st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.integers(0, 24)), min_size=1, max_size=40)
quick = settings(max_examples=30)


def grouped(cases, gate="none"):
    old, new, group = zip(*cases, strict=True)
    return Study({"old": old, "new": new}, gate, group=group)


@quick
@given(CASES, st.randoms(use_true_random=False))
def test_the_order_of_cases_and_trials_changes_nothing(cases, rng):
    study = grouped(cases, "v2")
    run = study.run()
    order, rows = (rng.sample(range(n), n) for n in (len(cases), run.trials.num_rows))
    moved = pa.array(np.argsort(order)[run.trials["case_row"].to_numpy()], pa.int32())
    trials = run.trials.set_column(0, "case_row", moved).take(rows)
    chunks = pa.concat_tables([trials.slice(0, 1), trials.slice(1)])
    shuffled = judge(replace(run, cases=run.cases.take(order), trials=chunks), study.plan)
    assert shuffled.comparisons[0].to_dict() == study.compare().to_dict()


@quick
@given(CASES)
def test_swapping_the_arms_flips_the_sign(cases):
    one, other = grouped(cases).compare(), grouped([(b, a, g) for a, b, g in cases]).compare()
    assert (one.delta, one.low, one.high, one.wins) == (-other.delta, -other.high, -other.low, other.losses)
    assert one.low <= one.delta <= one.high


@quick
@given(CASES)
def test_copies_of_a_case_within_its_group_add_no_evidence(cases):
    once, thrice = grouped(cases).compare(), grouped(cases * 3).compare()
    assert (once.low, once.high, once.p) == pytest.approx((thrice.low, thrice.high, thrice.p), abs=1e-8)


def test_seeds_are_not_rows():
    scores = flips(60, 9, 4)
    once, often = (Study({k: np.tile(v[:, None], n) for k, v in scores.items()}).compare() for n in (1, 10))
    assert (once.low, once.high, once.p) == (often.low, often.high, often.p)
    assert (often.cases, often.trials, often.verdict) == (60, 1200, "inconclusive")


def test_up_to_13_groups_are_enumerated():
    rng = np.random.default_rng(1)
    group = np.repeat(np.arange(9), np.arange(1, 10))
    old, new = rng.random(45), rng.random(45) ** 0.7
    sums, sizes = np.bincount(group, new - old), np.bincount(group)
    draws = sorted(w @ sums / (w @ sizes) for w in np.array([*itertools.product((0, 1), repeat=9)][1:]))
    found = Study({"old": old, "new": new}, group=group).compare()
    assert (found.low, found.high) == pytest.approx((draws[11], draws[-12]))
    exact = stats.permutation_test((sums,), np.sum, permutation_type="samples", alternative="greater")
    assert found.p == pytest.approx(exact.pvalue)


@pytest.mark.parametrize("cases", [300, 20_000])
def test_many_groups_agree_with_the_t_interval(cases):
    old, new = np.random.default_rng(2).random((2, cases))
    found, expected = (
        Study({"old": old, "new": new}).compare(),
        stats.ttest_rel(new, old).confidence_interval(),
    )
    assert (found.low, found.high) == pytest.approx(expected, abs=0.03 * (expected.high - expected.low))


def test_weights_weigh():
    found = Study({"old": [0, 1], "new": [1, 1]}, weight=[3.0, 1.0]).compare()
    assert (found.baseline_value, found.delta) == (0.25, 0.75)


def test_five_groups_are_unbounded_however_many_cases_they_hold():
    found = Study(flips(500, 400), group=np.arange(500) % 5).compare()
    assert (found.low, found.high, found.verdict) == (-math.inf, math.inf, "inconclusive")
    assert found.to_dict()["low"] is None
    assert says(found.reasons, "5 groups changed, and it takes 6", "more seeds cannot help")


@pytest.mark.parametrize(("wins", "verdict"), [(5, "inconclusive"), (6, "pass")])
def test_it_takes_six_groups_that_differ(wins, verdict):
    assert Study(flips(200, wins)).compare().verdict == verdict


def test_the_luck_of_the_draws_cannot_stand_in_for_a_sixth_group():
    study = Study(flips(200, 6))
    evidence = Comparer(Completeness(TrialIndex(study.run(), study.plan))).evidence(
        ("old", "new"), study.plan.gates[0]
    )
    assert is_beyond_chance(evidence)
    assert not is_beyond_chance(replace(evidence, estimate=replace(evidence.estimate, differing=5)))


def test_identical_scores_are_no_proof_of_equivalence():
    found = Study(flips(100)).compare()
    assert found.delta == 0
    assert -found.low == found.high
    assert 1 < found.high / stats.beta.ppf(0.975, 1, 100) < 1.25


def test_max_t_charges_for_rivals_but_not_for_controls_or_copies():
    scores = flips(400, 22, 9)
    rivals = {f"r{n}": np.abs(scores["old"] - coins(400, chance=0.1, seed=n)) for n in range(7)}
    alone = Study(scores).compare()
    among = Study(scores | rivals).compare()
    assert (alone.verdict, among.verdict) == ("pass", "inconclusive")
    assert alone.p_adjusted == alone.p == among.p < 0.025 < among.p_adjusted <= 8 * among.p
    assert says(among.reasons, "among 8 candidates")
    controlled = Study(scores | rivals, controls=tuple(rivals)).judge().comparisons
    assert controlled[0].p_adjusted == alone.p
    assert {(c.role, c.verdict) for c in controlled[1:]} == {("control", None)}
    assert Study(scores | {"twin": scores["new"]}).compare().p_adjusted == alone.p


def shifted(shifts, **plan):
    old = np.random.default_rng(3).uniform(0.4, 0.6, (200, len(shifts)))
    return Study(
        {"old": old, "new": old + shifts + np.random.default_rng(4).normal(0, 0.02, old.shape)}, **plan
    )


def test_seeds_that_shift_whole_runs_widen_the_interval():
    found, steady = shifted([0.1, 0.0, 0.02]).compare(), shifted([0.04] * 3).compare()
    means = np.subtract(found.candidate_seeds, found.baseline_seeds)
    half = stats.t.ppf(0.975, 2) * means.std(ddof=1) / math.sqrt(3)
    assert found.delta - found.low == pytest.approx(math.hypot(steady.delta - steady.low, half))
    assert found.seed_spread == pytest.approx(means.std(ddof=1))
    assert (found.widened, found.verdict, steady.widened, steady.verdict) == (
        True,
        "inconclusive",
        False,
        "pass",
    )
    assert says(found.reasons, "seeds shift whole runs", "more cases would not do it")


def test_the_widening_applies_to_a_loss_too():
    assert shifted([-0.1, 0.0, -0.02], gate="no-regression").compare().verdict == "pass"
    assert shifted([-0.04] * 3, gate="no-regression").compare().verdict == "fail"


def test_the_widening_is_corrected_for_rivals():
    study = shifted([0.04, 0.05, 0.06])
    assert study.compare().verdict == "pass"
    rivals = {f"r{n}": study.scores["old"] for n in range(7)}
    found = Study(study.scores | rivals).compare()
    assert found.verdict == "inconclusive"
    assert says(found.reasons, "a lucky set of seeds, among 8 candidates")


def test_two_seeds_that_differ_ask_for_a_few_more_and_stay_on_the_scale():
    found = shifted([0.15, 0.3]).compare()
    assert (found.verdict, found.high) == ("inconclusive", 1)
    assert says(found.reasons, "4 seeds (it has 2)", "can establish no gain")
    assert shifted([0.15, 0.3] * 2).compare().verdict == "pass"


def test_a_strategy_built_for_each_seed_is_always_widened_and_needs_two():
    assert shifted([0.04] * 3, per_seed=("new",)).compare().widened
    for gate in ("v2", "no-regression"):
        lone = shifted([0.04], per_seed=("new",), gate=gate).compare()
        assert lone.verdict == "incomplete"
        assert says(lone.reasons, "at least 2 seeds")
    assert shifted([0.04], per_seed=("new",), gate="none").compare().low == -math.inf


def test_few_effective_groups_are_noted():
    assert says(
        Study(flips(200, 30), group=[0] * 100 + [*range(1, 101)]).judge().notes,
        "101 groups of uneven size count as 4",
    )
    assert not Study(flips(50, 30)).judge().notes


def test_another_study_of_the_run_takes_no_part():
    study = Study(flips(30, 10))
    run = Study(flips(60, 10, 20)).run()
    names = pa.array(random.Random(0).sample(["s"] * 30 + ["other"] * 30, 60))
    own = np.flatnonzero(np.array(names) == "s")
    found = judge(replace(run, cases=run.cases.set_column(0, "study", names)), study.plan).comparisons[0]
    assert (found.cases, found.wins, found.trials) == (30, sum(own < 10), 60)


def test_judging_imports_neither_pandas_nor_scipy(tmp_path):
    (tmp_path / "run").write_bytes(pickle.dumps(Study(flips(30, 10)).fill("cost", old=1, new=2).run()))
    code = """import pickle, sys
from pytest_ablate.verdict import judge
run = pickle.load(open("run", "rb"))
print(judge(run, run.manifest.studies[0]).passed, {"pandas", "scipy", "pydantic"} & {*sys.modules})"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "True set()\n"
