from dataclasses import replace

import numpy as np
import pytest

import pytest_ablate as ablate
from tests.verdict.runs import Study, flips, says


def test_a_run_that_ended_before_its_top_up():
    scores = {name: np.tile(own[:, None], 3) for name, own in flips(10, 0, 1).items()}
    scores["new"][0, 1] = 1
    study = Study(scores, "no-regression", max_seeds=24)
    (found,) = ablate.compare(study.run())
    assert (found.verdict, says(found.reasons, "before its top-up")) == ("incomplete", True)
    study.plan = replace(study.plan, gates=())
    assert ablate.compare(study.run(), gate="no-regression:max_drop=0.3")[0].verdict == "pass"


def test_common_cases_does_not_excuse_a_stored_runs_missing_trials():
    run = Study(flips(40, 15)).end(30, "new", None).run()
    assert ablate.compare(run, common_cases=True)[0].verdict == "incomplete"


def test_a_run_that_stopped_early_settles_no_other_question():
    run = Study(flips(1000, 300), early_stop=True).with_state(stopped_at=1).run()
    assert ablate.compare(run)[0].verdict == "pass"
    assert ablate.compare(run, gate="no-regression")[0].verdict == "incomplete"
    assert ablate.compare(run, metric="macro_mean")[0].verdict == "incomplete"


def test_a_gate_that_is_a_test_function():
    run = Study(flips(40, 15), custom_gates=("test_mine",)).run()
    assert [ablate.compare(run, gate=gate)[0].verdict for gate in ("v2", None)] == ["incomplete", None]


def test_preferences_hold_only_for_the_pairs_that_ran():
    run = Study({"old": [0] * 9, "a": [1] * 9, "b": [1] * 9}, task=["pairwise"] * 9).run()
    assert [c.verdict for c in ablate.compare(run, candidate="b")] == ["pass"]
    with pytest.raises(ablate.InputError, match="pairwise"):
        ablate.compare(run, baseline="a", candidate="b")
