"""Metrics of numbers, probabilities and texts agree with the libraries that define them, in every draw."""

import json

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

import pytest_ablate as ablate
from pytest_ablate.verdict import function_metrics
from pytest_ablate.verdict.comparer import Comparer
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.trial_index import TrialIndex
from tests.verdict.runs import Study, says

WORDS = ["the", "cat", "sat", "on", "a", "mat", "Mat.", "don't", "3.5", "über", ","]


def calibration_error(gold, probability):
    frequency, mean = calibration_curve(gold, probability, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], probability))
    return np.average(np.abs(frequency - mean), weights=sizes[sizes > 0])


def numbers(rng, size):
    gold = rng.normal(1000, 3, size).round()
    return gold, (gold + rng.normal(0, 2, size)).round(1)


def classes(rng, size):
    gold = rng.choice(["a", "b", "c", "d"], size)
    return gold, np.where(rng.random(size) < 0.6, gold, rng.choice(["a", "b", "e"], size))


def chances(rng, size):
    return np.arange(size) % 2, rng.random(size).round(2)


def tables(rng, size):
    return np.arange(size) % 3, rng.dirichlet([1, 1, 1], size)


def texts(rng, size):
    gold = [rng.choice(WORDS, rng.integers(1, 9)) for _ in range(size)]
    kept = rng.random()
    pred = [[word for word in words if rng.random() < kept] + ["so"] * rng.integers(3) for words in gold]
    return [np.array([" ".join(words) for words in side], object) for side in (gold, pred)]


ORACLES = [
    ("rmse", numbers, metrics.root_mean_squared_error),
    ("mae", numbers, metrics.mean_absolute_error),
    ("r2", numbers, metrics.r2_score),
    ("spearman", numbers, lambda gold, pred: stats.spearmanr(gold, pred).statistic),
    ("mcc", classes, metrics.matthews_corrcoef),
    ("log_loss", chances, metrics.log_loss),
    ("log_loss", tables, metrics.log_loss),
    ("brier", chances, metrics.brier_score_loss),
    ("brier", tables, lambda gold, pred: np.square(np.eye(3)[gold] - pred).sum(axis=1).mean()),
    ("ece", chances, calibration_error),
    ("ece", tables, lambda gold, pred: calibration_error(pred.argmax(axis=1) == gold, pred.max(axis=1))),
    ("bleu", texts, lambda gold, pred: sacrebleu.corpus_bleu(list(pred), [list(gold)]).score),
    ("chrf", texts, lambda gold, pred: sacrebleu.corpus_chrf(list(pred), [list(gold)]).score),
]


def study_of(gold, old, new, metric, gate="none", **plan):
    study = Study({"old": np.ones(len(gold)), "new": np.ones(len(gold))}, gate, metric=metric, **plan)
    old, new = ([json.dumps(p.tolist()) if np.ndim(p) else p for p in side] for side in (old, new))
    return study.fill("gold", old=gold, new=gold).fill("pred", old=old, new=new)


@pytest.mark.parametrize(
    ("name", "make", "oracle"), ORACLES, ids=[f"{o[0]}-{o[1].__name__}" for o in ORACLES]
)
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), size=st.integers(40, 90))
def test_the_value_is_the_librarys_on_all_cases_and_on_any_draw(name, make, oracle, seed, size):
    rng = np.random.default_rng(seed)
    gold, pred = make(rng, size)
    study = study_of(gold, pred, pred, name)
    comparer = Comparer(Completeness(TrialIndex(study.run(), study.plan)))
    measure, arm = comparer.catalogue[name], comparer.completeness.arms["new"]
    assert measure.value(arm) == pytest.approx(oracle(gold, pred), abs=1e-8)

    rows, counts = comparer.completeness.trial_index.rows, rng.integers(0, 4, size)
    (sample,) = measure.samples(arm.planned, np.arange(size), np.arange(size), size).values()
    drawn = np.repeat(rows, counts)
    on_draw = measure.statistic(sample)(counts[None].astype(float))[0]
    assert on_draw == pytest.approx(oracle(gold[drawn], pred[drawn]), abs=1e-8)


def test_bleu_takes_several_references_and_a_tokeniser():
    gold = [["我 喜欢 猫和狗", "我爱猫和狗啊"], ["今天天气很好"]] * 10
    pred = ["我爱猫和狗", "今天天气不错"] * 10
    (found,) = ablate.compare({"a": pred, "b": pred}, gold=gold, metric="bleu(zh)", gate=None)
    streams = [[own[0] for own in gold], [own[1] if len(own) > 1 else None for own in gold]]
    assert found.candidate_value == pytest.approx(sacrebleu.corpus_bleu(pred, streams, tokenize="zh").score)


@pytest.mark.parametrize("size", [1e-3, 1, 1e4])
@pytest.mark.parametrize("name", ["rmse", "mae"])
def test_an_error_is_gated_alike_in_any_unit(name, size):
    rng = np.random.default_rng(0)
    gold, miss = rng.normal(0, size, (2, 400))
    capability = ["small"] * 40 + ["large"] * 360
    better = study_of(gold, gold + miss, gold + miss * 0.7, name, "v2", capability=capability).compare()
    assert (better.verdict, better.direction) == ("pass", "lower") and better.high < 0
    factor = np.where(np.arange(400) < 40, 1.3, 0.5)
    broken = study_of(gold, gold + miss, gold + miss * factor, name, "v2", capability=capability).compare()
    assert broken.verdict == "fail" and says(
        broken.reasons, f"small ({name}) rose", "over 105% of the baseline"
    )


def test_a_number_that_is_missing_is_never_left_out():
    gold = np.arange(50.0)
    found = study_of(gold, gold + 2, gold + 1, "rmse", "v2").change(7, "new", pred=None).compare()
    assert found.verdict == "incomplete" and says(found.reasons, "new has nothing for the case c7")


def test_a_probability_that_is_missing_is_the_worst_and_one_past_1_is_refused():
    gold, pred = np.arange(50) % 2, np.full(50, 0.5)
    study = study_of(gold, pred, pred, "brier").change(7, "new", pred=None)
    assert study.compare().delta == pytest.approx(0.75 / 50)
    assert says(study.change(7, "new", pred="1.5").judge().incomplete, "probability from 0 to 1", "1.5", "c7")


def test_probabilities_by_class_or_logged_give_the_same_as_that_of_yes():
    gold, pred = chances(np.random.default_rng(1), 60)
    by_class = [json.dumps({"false": 1 - p, "true": p}) for p in pred.tolist()]
    for name in ("log_loss", "brier", "ece"):
        plain = study_of(gold, pred, pred, name).compare().candidate_value
        assert study_of(gold == 1, by_class, by_class, name).compare().candidate_value == pytest.approx(plain)
        logged = study_of(gold, gold, gold, f"{name}(p)").fill("p", old=pred, new=pred)
        assert logged.compare().candidate_value == pytest.approx(plain)


def test_a_logged_metric_of_a_built_in_name_has_its_direction():
    study = Study({"old": np.ones(40), "new": np.ones(40)}, "no-worse-than:0.1", metric="rmse")
    assert study.fill("rmse", old=1.0, new=2.0).compare().verdict == "fail"


class TestAnyFunction:
    rng = np.random.default_rng(3)
    gold = rng.normal(0, 1, 200)
    arrays = {"old": gold + rng.normal(0, 1, 200), "new": gold + rng.normal(0, 0.5, 200)}  # noqa: RUF012

    def test_it_gets_the_interval_of_the_built_in_metric(self):
        own = ablate.Metric(lambda gold, pred: np.sqrt(np.mean((gold - pred) ** 2)), "lower", name="error")
        (found,), (built_in,) = (ablate.compare(self.arrays, gold=self.gold, metric=m) for m in (own, "rmse"))
        assert (found.metric, found.verdict) == ("error", "pass")
        assert found.delta == pytest.approx(built_in.delta)
        assert (found.low, found.high) == pytest.approx((built_in.low, built_in.high), abs=0.015)

    def test_it_takes_scipys_results_and_scikit_learns_options(self):
        (found,) = ablate.compare(self.arrays, gold=self.gold, metric="mae", gate=None)
        tau = found[ablate.Metric(stats.kendalltau)]
        assert tau.candidate_value == pytest.approx(stats.kendalltau(self.gold, self.arrays["new"]).statistic)
        gold, pred = classes(self.rng, 8)
        metric = ablate.Metric(metrics.f1_score, average="weighted")
        (found,) = ablate.compare({"a": pred, "b": gold}, gold=gold, metric=metric, gate=None)
        assert found.metric == "f1_score_weighted"
        assert found.baseline_value == pytest.approx(metrics.f1_score(gold, pred, average="weighted"))

    def test_a_direction_that_is_the_wrong_way_round_is_refused(self):
        with pytest.raises(ablate.InputError, match=r'perfect predictions get 0 .* better="lower"'):
            ablate.compare(self.arrays, gold=self.gold, metric=ablate.Metric(metrics.mean_squared_error))

    def test_its_own_error_is_told_and_two_of_one_name_are_refused(self):
        with pytest.raises(ablate.InputError, match="f1_score raised ValueError"):
            ablate.compare(self.arrays, gold=self.gold, metric=ablate.Metric(metrics.f1_score))
        one = ablate.Metric(lambda gold, pred: 1.0, name="metric")
        other = ablate.Metric(lambda gold, pred: 0.5, name="metric")
        with pytest.raises(ablate.InputError, match="two metrics are named 'metric'"):
            ablate.compare(self.arrays, gold=self.gold, metric=one, gate=None)[0][other]

    def test_a_slow_one_gets_fewer_resamples_and_shows_its_progress(self, monkeypatch, capsys):
        calls = []
        monkeypatch.setattr(function_metrics, "_FIRST_REPORT", 0.0)
        metric = ablate.Metric(lambda gold, pred: calls.append(1) or 0.5, name="slow")
        ablate.compare(self.arrays, gold=self.gold, metric=metric, gate=None)
        assert 2_000 < len(calls) < 3_000
        assert "ablate: resampling slow: " in capsys.readouterr().err


def test_a_function_and_bleu_gate_a_study_through_the_ledger(lab):
    lab.study("""
        def overlap(gold, pred):
            return sum(len({*g.split()} & {*p.split()}) / 8 for g, p in zip(gold, pred)) / len(gold)

        gates = [ablate.no_regression(), ablate.no_worse_than(0.2, metric=ablate.Metric(overlap))]
        study = ablate.Study("s", baseline=ablate.INCUMBENT, metric="bleu", gate=gates, max_seeds=1)

        @study.task([{"id": n, "text": f"one two three four five six {n} seven"} for n in range(60)])
        def test_translates(case):
            said = " ".join(case["text"].split()[: int(outside("words", 7))])
            return ablate.Result(None, gold=case["text"], pred=said)
    """)
    lab.run("--ablate-promote", "--ablate-reason=first").green()
    same = lab.run("-n2").green().comparisons[0]
    assert same["baseline_value"] == same["candidate_value"] == pytest.approx(100 * np.exp(1 - 8 / 7))
    lab.outside(words=4).run().red("bleu is worse", "overlap is worse")
    lab.ablate("ledger", "verify").green()
