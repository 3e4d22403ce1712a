"""Tables and arrays that hold predictions and no scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import pytest_ablate as ablate
from pytest_ablate.errors import InputError

RNG = np.random.default_rng(0)
GOLD = RNG.integers(2, size=300)
GOOD, BAD = (1 / (1 + np.exp(1 - 2 * GOLD + RNG.normal(0, noise, 300))) for noise in (0.6, 1.5))
RIGHT = np.mean((GOOD > 0.5) == GOLD)


def both_classes(chances):
    return np.column_stack([1 - chances, chances])


def test_columns_beside_gold_that_could_be_predictions_are_never_read_as_scores(lab):
    table = pd.DataFrame({"id": range(300), "gold": GOLD, "good": (GOOD > 0.5) * 1, "always1": 1})
    table.to_csv(lab.path / "wide.csv", index=False)
    assert lab.ablate("compare", "wide.csv", "--baseline", "good").says("pass --gold gold").status == 2
    lab.ablate("compare", "wide.csv", "--baseline", "good", "--gold", "gold").red("FAIL")
    (found,) = ablate.compare(table, gold="gold")
    assert (found.baseline_value, found.candidate_value) == pytest.approx((RIGHT, GOLD.mean()))
    assert ablate.compare(table, metric="f1")[0].baseline_value == pytest.approx(f1_score(GOLD, GOOD > 0.5))


def test_columns_of_named_classes_are_predictions_and_columns_of_ticks_are_scores():
    names = np.array(["ham", "spam"])
    table = {"id": range(300), "gold": names[GOLD], "old": names[0 * GOLD], "new": names[(GOOD > 0.5) * 1]}
    assert ablate.compare(pd.DataFrame(table))[0].candidate_value == pytest.approx(RIGHT)
    for gold in (names[GOLD], np.arange(300) * 7):
        (found,) = ablate.compare(pd.DataFrame({**table, "gold": gold, "old": 0 * GOLD, "new": GOLD}))
        assert found.candidate_value == pytest.approx(GOLD.mean())


def test_a_long_table_of_predictions_has_an_accuracy_however_yes_is_spelt():
    sides = {"old": np.where(BAD > 0.5, "1.0", "0.0"), "new": np.where(GOOD > 0.5, "Yes", "no")}
    parts = [{"case": range(300), "strategy": name, "gold": GOLD, "pred": own} for name, own in sides.items()]
    (found,) = ablate.compare(pd.concat(map(pd.DataFrame, parts)))
    assert (found.baseline_value, found.candidate_value) == pytest.approx(
        (np.mean((BAD > 0.5) == GOLD), RIGHT)
    )


@pytest.mark.parametrize("spoilt", [np.nan, 0.0])
def test_one_bad_row_of_probabilities_does_not_turn_classes_into_seeds(spoilt):
    old = both_classes(GOOD)
    old[3] = spoilt
    with pytest.raises(InputError, match="'old' do not add up to 1 in 1 row: at position 3"):
        ablate.compare({"old": old, "new": both_classes(BAD)}, gold=GOLD, metric="auc")


@pytest.mark.parametrize("metric", [None, "macro_f1", "log_loss"])
def test_a_model_does_not_beat_itself_where_the_baseline_has_gaps(metric):
    whole = GOOD if metric == "log_loss" else (GOOD > 0.5) * 1.0
    arrays = {"old": np.where(np.arange(300) < 30, np.nan, whole), "new": whole}
    assert ablate.compare(arrays, gold=GOLD, metric=metric)[0].verdict == "incomplete"
    assert ablate.compare(arrays, gold=GOLD, metric=metric, on_error="zero")[0].verdict == "pass"


def test_a_baseline_that_spells_the_classes_in_another_way_is_refused():
    with pytest.raises(
        InputError, match=r"old predicts '(sp|h)am', and never one of the gold classes \(0, 1"
    ):
        ablate.compare({"old": np.where(GOOD > 0.5, "spam", "ham"), "new": (BAD > 0.5) * 1}, gold=GOLD)


def test_probabilities_serve_for_auc_in_one_column_and_for_f1_in_two():
    (found,) = ablate.compare({"old": BAD, "new": GOOD}, gold=GOLD, metric="auc")
    assert (found.verdict, found.candidate_value) == ("pass", pytest.approx(roc_auc_score(GOLD, GOOD)))
    (found,) = ablate.compare({"old": both_classes(BAD), "new": both_classes(GOOD)}, gold=GOLD, metric="f1")
    assert found.candidate_value == pytest.approx(f1_score(GOLD, GOOD > 0.5))


def test_a_poor_models_column_is_judged_and_a_column_of_answers_beside_scores_is_not():
    gold = np.array(["ham", "spam"])[GOLD]
    table = {
        "id": range(300),
        "gold": gold,
        "old": gold,
        "poor": np.where(np.arange(300) < 200, "sorry", gold),
    }
    assert [(c.candidate, c.verdict) for c in ablate.compare(pd.DataFrame(table), "old")] == [
        ("poor", "fail")
    ]
    table = {"id": range(300), "gold": gold, "old": 0 * GOLD, "new": GOLD, "new_answer": gold}
    (found,) = ablate.compare(pd.DataFrame(table), "old")
    assert found.candidate_value == pytest.approx(GOLD.mean())


def test_as_many_seeds_as_gold_values_are_still_seeds():
    gold = np.arange(90) % 3
    said = gold[:, None] + np.array([0.1, 0.2, 0.3])
    (found,) = ablate.compare({"old": said + 0.1, "new": said}, gold=gold, metric="mae")
    assert found.candidate_seeds == pytest.approx((0.1, 0.2, 0.3))
