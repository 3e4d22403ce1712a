import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from pytest_ablate import kit

IDS = st.sampled_from([f"d{n}" for n in range(25)])


@given(
    st.lists(IDS, min_size=1, unique=True),
    st.dictionaries(IDS, st.integers(0, 3), min_size=1).filter(lambda grades: any(grades.values())),
    st.integers(1, 30),
)
def test_each_retrieval_scorer_equals_trec_eval(ranked, grades, k):
    evaluator = pytrec_eval.RelevanceEvaluator(
        {"q": grades}, {f"recall.{k}", f"ndcg_cut.{k}", "ndcg", "recip_rank"}
    )
    expected = evaluator.evaluate({"q": {name: -float(rank) for rank, name in enumerate(ranked)}})["q"]
    assert expected == pytest.approx(
        {
            f"recall_{k}": kit.recall_at_k(ranked, grades, k),
            f"ndcg_cut_{k}": kit.ndcg(ranked, grades, k),
            "ndcg": kit.ndcg(ranked, grades),
            "recip_rank": kit.reciprocal_rank(ranked, grades),
        }
    )


def test_a_repeated_document_gains_once_and_ids_match_across_types():
    assert kit.recall_at_k(["a", "a", "b"], {"a", "b"}, 2) == 0.5
    assert kit.ndcg(["a", "a"], "a") == 1
    assert kit.reciprocal_rank(np.array([3, 7]), "7") == kit.reciprocal_rank(["3", "7"], np.int64(7)) == 0.5
    assert (
        kit.reciprocal_rank([], "a")
        == kit.reciprocal_rank(None, "a")
        == kit.reciprocal_rank(["b", "a"], "a", 1)
        == 0
    )


@pytest.mark.parametrize(
    ("ranked", "relevant", "k", "message"),
    [
        (["a"], [], 1, "no document is relevant"),
        (["a"], float("nan"), 1, "no document is relevant"),
        (["a"], '["a"]', 1, "Parse it"),
        ({"a": 0.3}, "a", 1, "has no order"),
        ([("a", 0.3)], "a", 1, "Pass the ids alone"),
        (["a"], "a", 0, "at least 1"),
    ],
)
def test_what_cannot_be_scored_is_refused(ranked, relevant, k, message):
    with pytest.raises(ValueError, match=message):
        kit.recall_at_k(ranked, relevant, k)


@pytest.mark.parametrize(
    ("answer", "picked"),
    [
        *(
            (text, "B")
            for text in ("B", "b", "(B)", "B.", "**B**", "B) Paris", "Answer: b", "ANSWER: B", "Ｂ", "Paris.")
        ),
        ("The answer is $\\boxed{\\text{B}}$.", "B"),
        ("A. Rome is in Italy\nB. Paris is in France\nSo the correct option is B.", "B"),
        ("The answer is A. Wait, no: the answer is C because of the river.", "C"),
        ("A city on the Seine, so I would choose B", "B"),
        ("The answer is A because it is older", "A"),
        ("B is correct", "B"),
        ("**Answer: C**\n\nWhy the others are wrong:\n- Answer A: too cold\n- Answer B: in Italy", "C"),
        ("<think>Maybe the answer is A. No.</think>\nB", "B"),
        ("Let me check answer A. Not it.\n\nThus, \\boxed{C}", "C"),
        ("The correct answer is C. A common wrong answer is B.", "C"),
        ("<answer>B</answer>", "B"),
        ("Therefore, option B is correct.", "B"),
        ("Final answer: b", "B"),
        ("B - Paris", "B"),
        ("I don't think the answer is B.", None),
        ("The answer is B) Paris or C) Vienna", None),
        ("The answer is B, and I am sure", "B"),
        ("Answer: A city that I do not know", None),
        ("The answer is a city", None),
        ("The answer is not B", None),
        ("Answer B is wrong", None),
        ("The answer is B or C", None),
        ("A, B, C and D", None),
        ("A. Rome\nB. Paris\nC. Vienna", None),
        ("Paris or Rome", None),
        ("I don't know", None),
        ("", None),
        (None, None),
    ],
)
def test_an_answer_picks_one_option_or_none(answer, picked):
    choices = ["Rome", "Paris", "Vienna", "Oslo"]
    assert [letter for letter in "ABCD" if kit.choice_match(answer, letter, choices)] == [*(picked or "")]


def test_the_expected_option_is_a_letter_a_text_or_an_index_unless_that_is_ambiguous():
    assert all(kit.choice_match("B", each, ["Rome", "Paris"]) for each in ("b", "paris", 1, np.int64(1)))
    for expected, choices in ((1, None), (1, [1, 2, 3]), ("Oslo", ["Rome", "Paris"]), (None, None)):
        with pytest.raises(ValueError, match="names no one option"):
            kit.choice_match("B", expected, choices)
