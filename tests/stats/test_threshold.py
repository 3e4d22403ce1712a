import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score

import pytest_ablate as ablate


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(-4, 4), st.booleans()), min_size=2, max_size=20))
def test_it_is_the_highest_of_the_best_thresholds(pairs):
    scores, labels = map(np.array, zip(*pairs, strict=True))
    assume(len({*labels}) == 2)
    best = max({*scores}, key=lambda at: (round(balanced_accuracy_score(labels, scores >= at), 9), at))
    assert ablate.calibrate(scores, labels) == best


def test_labels_as_a_csv_gives_them():
    assert ablate.calibrate(iter([0.1, 0.4, 0.6]), ["0", "1", "1"]) == 0.4


@pytest.mark.parametrize(
    ("scores", "labels", "phrase"),
    [
        ([1, 2], [1], "2 scores and 1 labels"),
        ([1, 2], [1, 1], "labelled 1 and cases labelled 0"),
        ([], [], "labelled 1 and cases labelled 0"),
        ([1, float("nan")], [0, 1], "finite"),
        ([1, 2], ["no", "yes"], "bools or 0 and 1"),
    ],
)
def test_bad_input(scores, labels, phrase):
    with pytest.raises(ablate.InputError, match=phrase):
        ablate.calibrate(scores, labels)
