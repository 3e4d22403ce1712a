"""`compare` and `rank` as a notebook uses them: arrays in, and a table, a frame and a picture out."""

import inspect
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import pytest_ablate as ablate
from tests.verdict.runs import coins

SCORES = {"old": coins(200, chance=0.5), "new": coins(200, chance=0.8, seed=1), "$x$ <b>": coins(200, seed=2)}
GROUP = np.arange(200) // 4


def test_arrays_give_what_the_table_gives_and_the_first_is_the_baseline():
    table = pd.DataFrame({"case": range(200), "group": GROUP, **SCORES})
    from_table = ablate.compare(table, "old", list(SCORES)[1:])
    for arrays in (SCORES, {name: own.astype(bool).tolist() for name, own in SCORES.items()}):
        assert ablate.compare(arrays, group=GROUP) == from_table
    assert [c.baseline for c in ablate.compare(table, gate=None)] == ["old", "old"]


def test_a_second_axis_is_seeds_unless_it_is_probabilities():
    old, new = coins(100, 3), coins(100, 3, seed=1)
    (found,) = ablate.compare({"old": old, "new": new})
    assert (found.cases, found.candidate_seeds) == (100, pytest.approx(tuple(new.mean(axis=0))))
    gold, even = ["x", "y", "z"] * 20, np.full((60, 3), 1 / 3)
    sharp = np.tile(np.eye(3) * 0.7 + 0.1, (20, 1))
    (found,) = ablate.compare({"even": even, "sharp": sharp}, gold=gold, metric="log_loss")
    assert (found.baseline_value, found.candidate_value) == pytest.approx((np.log(3), -np.log(0.8)))


def test_predictions_are_scored_against_gold_and_sliced():
    gold = pd.Series(["a", "b"] * 50, index=[f"m{n}" for n in range(100)])
    arrays = {"old": gold.where(np.arange(100) >= 30, None), "new": gold}
    (found,) = ablate.compare(arrays, gold=gold, slices={"half": np.arange(100) // 50}, on_error="zero")
    assert (found.delta, found["macro_f1"].candidate_value) == (pytest.approx(0.3), 1)
    assert [part.delta for part in found.slices] == pytest.approx([0.6, 0])


def test_a_table_of_predictions_needs_no_score():
    rows = [
        {"case": n, "strategy": s, "gold": n, "pred": n + miss}
        for s, miss in (("a", 2), ("b", 1))
        for n in range(40)
    ]
    assert ablate.compare(rows, metric="rmse")[0].delta == -1
    assert ablate.compare(rows)[0].verdict == "incomplete"  # none is exactly right


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"a": [1, 0], "b": [1]}, {}, "2 values are given for the strategy 'a', and 1 for"),
        ({"a": [1, 0], "b": [1, 1]}, {"group": "topic"}, "Give group an array"),
        ({"a": pd.Series([1, 0]), "b": pd.Series([1, 0], [1, 0])}, {}, "index of the strategy 'b' differs"),
        (
            {"a": [0.2, 0.4], "b": [0.3, 0.1]},
            {"gold": [0, 1]},
            "other fractions, such as .0.2., and not classes",
        ),
        ({"a": [1, 0], "b": [1, 1]}, {"metric": len}, r"pass ablate.Metric\(function\)"),
        ([{"case": 1, "a": 1, "b": 0}], {"gold": [1]}, "go with a dict of arrays"),
    ],
)
def test_arrays_that_cannot_be_paired_are_refused(arrays, options, message):
    with pytest.raises(ablate.InputError, match=message):
        ablate.compare(arrays, **options)


def test_a_missing_score_is_no_zero():
    assert ablate.compare({"a": [1, 0, 1], "b": [1, np.nan, 1]})[0].verdict == "incomplete"


def test_it_takes_the_keywords_with_which_a_study_is_judged():
    of_running = {
        "name",
        "strategies",
        "seeds",
        "max_seeds",
        "system",
        "exclusive",
        "share",
        "cost",
        "tokens",
        "artefacts",
    }
    assert {*inspect.signature(ablate.Study).parameters} - of_running <= {
        *inspect.signature(ablate.compare).parameters
    }
    found = ablate.compare(SCORES, controls=["$x$ <b>"])
    assert [c.role for c in found] == ["candidate", "control"] and found == ablate.compare(
        SCORES, control="$x$ <b>"
    )
    assert ablate.compare(SCORES, pairs=[("new", "old")])[0].delta < 0


@pytest.mark.parametrize(("function", "column"), [(ablate.compare, "delta"), (ablate.rank, "value")])
def test_results_show_as_a_table_a_frame_and_a_picture(function, column, tmp_path):
    found = function(SCORES)
    page = ElementTree.fromstring(found._repr_html_())
    assert {row[0].text for row in page.iter("tr")} >= set(SCORES) and not list(page.iter("b"))
    assert found.to_frame()[column].tolist() == [getattr(row, column) for row in found]
    found.save_plot(tmp_path / "plot.svg")
    dots = ElementTree.parse(tmp_path / "plot.svg").iter("{http://www.w3.org/2000/svg}circle")
    places = [float(dot.get("cx")) for dot in dots]
    assert np.corrcoef(places, found.to_frame()[column])[0, 1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "classes",
    [[str(n) for n in range(12)], list(range(12)), ["Yes", "no"], ["neutral", "bad", "good"], [True, False]],
    ids=str,
)
def test_each_probability_goes_to_its_own_class(classes):
    gold = np.array(classes * 4)
    ordered = np.unique(gold)
    table = (gold[:, None] == ordered) * 0.5 + np.random.default_rng(0).dirichlet(
        [1] * len(classes), len(gold)
    ) / 2
    frame = pd.DataFrame(table, columns=ordered)[classes] if classes[0] is not True else table
    expected, own = log_loss(gold, table), ablate.Metric(log_loss, "lower", name="own")
    (found,) = ablate.compare({"plain": table, "named": frame}, gold=gold, metric="log_loss", gate=None)
    assert (found.baseline_value, found.candidate_value) == pytest.approx((expected, expected))
    (few,) = ablate.compare(
        {"a": table, "b": frame}, gold=gold, group=np.arange(len(gold)) % 2, metric=own, gate=None
    )
    assert few.candidate_value == pytest.approx(expected)


def test_probabilities_give_auc_and_accuracy_and_are_no_classes_even_when_rounded():
    gold, yes = np.arange(40) % 2, np.random.default_rng(0).random(40) * 0.9
    arrays = dict.fromkeys("ab", np.column_stack([1 - yes, yes + 0.01]).round(2).astype(np.float16))
    (found,) = ablate.compare(arrays, gold=gold[:, None], gate=None)
    assert found.candidate_value == np.mean(arrays["a"].argmax(axis=1) == gold)
    assert found["auc"].candidate_value == pytest.approx(roc_auc_score(gold, arrays["a"][:, 1]))
    with pytest.raises(ablate.InputError, match="mcc takes a predicted class"):
        found["mcc"]
    with pytest.raises(ablate.InputError, match="nothing shows which way"):
        ablate.compare(arrays, gold=np.array(["x", "y"])[gold], metric=ablate.Metric(log_loss))


def test_a_class_is_the_same_in_any_spelling_and_nothing_missing_is_scored():
    gold = ["yes", "no"] * 10
    (found,) = ablate.compare({"old": [True, False] * 10, "new": ["Yes", "0.0"] * 10}, gold=gold)
    assert found.baseline_value == found.candidate_value == 1
    with pytest.raises(ablate.InputError, match="gold is missing for 1 case, the first at position 1"):
        ablate.compare({"a": [1, 0], "b": [1, 1]}, gold=[1, np.nan])
    assert ablate.compare({"a": [1, 0], "b": np.ma.array([1, 1], mask=[0, 1])})[0].verdict == "incomplete"
