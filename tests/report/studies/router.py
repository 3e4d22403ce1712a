"""A better router that breaks refunds, with all that a run can count along the way."""

import pytest

import pytest_ablate as ablate

TOPICS = ["billing", "delivery", "login", "refunds"]
CASES = [
    {
        "id": f"t{i}",
        "customer": f"c{i // 2}",
        "topic": TOPICS[i % 4],
        "channel": "chat" if i % 3 else "mail",
        "text": f"Ticket {i} is about {TOPICS[i % 4]}",
    }
    for i in range(240)
]

study = ablate.Study(
    "router",
    strategies={"keywords": "keywords", "tfidf": "tfidf", "coin": "coin", "leaky": "leaky"},
    controls=["coin"],
    exclude={"leaky": "it was trained on these tickets"},
    seeds=3,
    slices=["channel"],
)


@study.task(
    CASES, group="customer", capability="topic", retries=1, on_error={KeyError: "zero", OSError: "exclude"}
)
def test_routes(case, strategy, rng, trial):
    price = {"keywords": 0.001, "tfidf": 0.004}.get(strategy, 0.0)
    trial.log(cost=price, judge_cost=0.0005)
    if case["id"] == "t0":
        pytest.skip("no label yet")
    if (strategy, trial.seed) == ("tfidf", 0):
        if case["id"] == "t1" and trial.attempt == 1:
            raise ConnectionError("try again")
        if case["id"] == "t2":
            raise KeyError("unknown word")
        if case["id"] == "t4":
            raise OSError("unreadable ticket")
    skill = {"keywords": 0.6, "tfidf": 0.9, "coin": 0.25, "leaky": 0.99}[strategy]
    if case["topic"] == "refunds":
        skill = {"keywords": 0.85, "tfidf": 0.55}.get(strategy, skill)
    pred = case["topic"] if rng.random() < skill else "other"
    output = f"Send this ticket to the {pred} team today."
    return ablate.Result(pred == case["topic"], gold=case["topic"], pred=pred, output=output)
