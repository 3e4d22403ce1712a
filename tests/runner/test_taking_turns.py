"""Pairwise tasks whose strategies have different environments."""

import pytest

STUDY = """
    def flag(how):
        assert how != "broken"
        return (os.environ.get("FLAG") for _ in "a") if how == "stream" else [os.environ.get("FLAG")]

    arms = {"off": ablate.with_env(flag, FLAG=None), "on": ablate.with_env(flag, FLAG=1)}
    study = ablate.Study("turns", arms, gate=None)

    @study.pairwise([{"id": how} for how in os.environ["CASES"].split()], %s)
    def test_it(case, baseline, candidate):
        tell(*baseline(case["id"]), *candidate(case["id"]), os.environ["FLAG"])
        return 0.5
"""


def test_variables_hold_for_one_call(lab):
    lab.study(STUDY % "timeout=60")
    lab.run(FLAG="outer", CASES="plain stream").green()
    assert lab.told() == ["None 1 outer"] * 2


@pytest.mark.parametrize(
    ("option", "cases", "message"),
    [("concurrency=2", "plain", "take turns"), ("", "broken", "AssertionError")],
)
def test_it_is_never_a_silent_score(lab, option, cases, message):
    lab.study(STUDY % option)
    assert lab.run(FLAG="outer", CASES=cases).red(message).verdicts == ["incomplete"]
