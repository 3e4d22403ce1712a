import itertools

import numpy as np
import pytest

import pytest_ablate as ablate
from tests.verdict.runs import Study, coins, flips, says


def ablation(full, **without):
    arms = ablate.leave_one_out(lambda enabled: None, [*without])
    return Study(
        {"full": full} | {f"no-{name}": own for name, own in without.items()}, "none", ablation=arms.ablation
    )


def findings(study):
    return {effect.name: effect.finding for effect in study.judge().effects}


def changed(wins, losses):
    """The scores without a component that wins and loses this many of `FULL`'s cases."""
    scores = FULL.copy()
    scores[:wins], scores[200 - losses :] = 0, 1
    return scores


FULL = np.repeat([1.0, 0.0], 100)


def test_each_finding():
    study = ablation(
        FULL,
        good=changed(30, 2),
        bad=changed(2, 30),
        slight=changed(3, 1),
        busy=changed(20, 19),
        idle=FULL,
        dead=FULL,
        mute=FULL,
    )
    study.fill("output_hash", **dict.fromkeys(study.scores, range(200))).change(
        7, "no-mute", output_hash="other"
    )
    study.change(0, "full", touched=["good", "bad", "slight", "busy", "idle", "mute"])
    assert findings(study) == {
        "good": "helps",
        "bad": "hurts",
        "slight": "not established",
        "busy": "churns",
        "idle": "dormant",
        "dead": "bypassed",
        "mute": "not established",
    }
    good, _, slight, *_ = study.judge().effects
    assert (good.effect, good.wins, good.losses) == (pytest.approx(0.14), 30, 2)
    assert "is ruled out" in slight.detail


def test_without_touch_nothing_is_called_bypassed():
    (effect,) = ablation(FULL, idle=FULL).judge().effects
    assert (effect.finding, "trial.touch" in effect.detail) == ("dormant", True)


def test_noise_between_seeds_is_not_churn():
    assert findings(ablation(coins(200, 3), part=coins(200, 3, seed=1))) == {"part": "not established"}


def test_intervals_are_corrected_for_the_number_of_components():
    alone = ablation(FULL, part=changed(13, 3)).judge().effects[0]
    among = ablation(FULL, part=changed(13, 3), **dict.fromkeys("abcdefg", FULL)).judge().effects[0]
    assert (alone.finding, among.finding) == ("helps", "not established")
    assert among.p_adjusted == pytest.approx(8 * alone.p_adjusted)


def test_a_components_time_and_money():
    study = (
        ablation(FULL, part=changed(30, 0))
        .fill("seconds", **{"full": 0.75, "no-part": 0.5})
        .fill("cost", full=0.125)
    )
    assert [(effect.seconds, effect.cost) for effect in study.judge().effects] == [(0.25, 0.125)]


def test_a_grids_main_effects_and_interactions():
    arms = ablate.grid(lambda **axes: None, k=[1, 5, 9], rerank=[False, True], idle=["x", "y"])
    base = np.random.default_rng(0).uniform(0.1, 0.3, 60)
    levels = itertools.product((0, 0.1, 0.2), (0, 1), (0, 1))
    scores = {
        arm: base + k + 0.05 * on + 0.3 * on * (k == 0.2)
        for arm, (k, on, _) in zip(arms, levels, strict=True)
    }
    effects = {e.name: e for e in Study(scores, "none", ablation=arms.ablation).judge().effects}
    expected = {"k=5 vs 1": 0.1, "k=9 vs 1": 0.35, "rerank=True vs False": 0.15, "k=9 × rerank=True": 0.3}
    assert {name: e.effect for name, e in effects.items() if e.effect} == pytest.approx(expected)
    assert (len(effects), effects["idle=y vs x"].finding, effects["k=9 × rerank=True"].kind) == (
        9,
        "dormant",
        "interaction",
    )


def test_identical_arms_are_flagged_by_their_outputs_where_there_are_any():
    study = Study({"a": FULL, "b": FULL, "c": FULL}, "none")
    assert [flag.strategies for flag in study.judge().flags] == [("a", "b", "c")]
    (flag,) = study.fill("output_hash", a=range(200), b=range(1, 201), c=range(200)).judge().flags
    assert says([flag.message], "a and c gave identical outputs")
    assert not Study(flips(50), "none").judge().flags


def test_one_answer_to_everything_is_flagged_unless_it_is_right():
    study = Study(flips(10, 0, 5), "none").fill("pred", old=range(10), new="no")
    assert [(flag.kind, flag.strategies) for flag in study.judge().flags] == [("one-answer", ("new",))]
    assert not study.fill("gold", old="no", new="no").judge().flags


def test_one_seed_cannot_tell_churn_from_noise(lab):
    lab.study("""
        study = ablate.Study("s", ablate.leave_one_out(lambda on: len(on), ["stem"]))
        @study.task([{"id": n} for n in range(200)], concurrency=1)
        def test_it(strategy, rng):
            return rng.random(2)[strategy] < 0.5
    """)
    outcome = lab.run().green("A second seed would tell")
    assert outcome.report["studies"][0]["effects"][0]["finding"] == "not established"
