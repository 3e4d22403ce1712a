"""Should lessons have to clear a Beta lower bound before they become rules?"""

import re

import pytest_ablate as ablate
from eval_suites.lesson_gate.lessons import FIXTURES, FLAG, Assistant, decide, seeded_lessons
from pytest_ablate import kit

model = kit.configured_model()
judge = kit.Judge(model, "The better answer gives the true figure, and no false one.")
assistant = Assistant(model, seeded_lessons())

study = ablate.Study(
    "lesson_gate",
    strategies={
        "gate-off": ablate.with_env(assistant, **{FLAG: 0}),
        "gate-on": ablate.with_env(assistant, **{FLAG: 1}),
    },
    seeds=2,
    metric="preference",
    gate=None,
    tokens={"gate-on": 155},  # a preference takes about 465, and a third of that arm's trials are preferences
)


@study.task(seeded_lessons, id="id", group="topic")
def test_graduation(case):
    decision = decide(case)
    trace = f"{'graduates' if decision.graduates else 'blocked'}: {decision.why}"
    return ablate.Result(None, output=trace, metrics={"graduated": decision.graduates})


@study.pairwise(FIXTURES / "questions.csv", group="topic")
def test_preference(case, baseline, candidate, trial):
    seed = trial.next_seed()  # one for both arms, so that only their rules set their answers apart
    off, on = (answer(case["topic"], case["question"], seed) for answer in (baseline, candidate))
    # Whether each answer has the true number is known, so the judge's agreement can be measured.
    off_is_right, on_is_right = (case["fact"].split()[0] in re.findall(r"\d+", text) for text in (off, on))
    label = (1 + on_is_right - off_is_right) / 2
    preference = judge.prefer(f"{case['question']} (The truth: {case['fact']}.)", off, on, label=label)
    return ablate.Result(
        preference, output=f"gate-off: {off}\ngate-on: {on}", metrics={"preference_by_fact": label}
    )


@study.gate
def test_preference_lift(comparison):
    assert comparison.delta >= 0.01, f"the lift is {comparison.delta:+.1%}, under +1%"


@study.gate
def test_graduation_drop(comparison):
    drop = 1 - comparison["graduated"].ratio
    assert drop <= 0.5, f"the drop is {drop:.0%}, over 50%"
