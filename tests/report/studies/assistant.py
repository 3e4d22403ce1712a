"""An assistant with a tool and a judge, whose new version has another prompt for its third call."""

import os

import httpx2

import pytest_ablate as ablate

client = httpx2.Client(base_url=os.environ["PROVIDER"], verify=False)
STYLES = {"old": "Answer in full, and quote the policy.", "new": "Answer in brief, and skip the policy."}
study = ablate.Study("assistant", STYLES, seeds=2, max_seeds=2, gate=ablate.no_regression())
PREFIX = "regression-suite/customer-support/europe/orders-and-returns/conversation-"
CASES = [
    {"id": f"{PREFIX}{n:03}", "topic": ["text", "context"][n % 2], "question": f"Where is my order {n}?"}
    for n in range(24)
]


def ask(messages):
    reply = client.post("/v1/chat/completions", json={"model": "m", "messages": messages}).json()
    return reply["choices"][0]["message"]


@study.task(CASES, capability="topic")
def test_answers(case, strategy, trial):
    messages = [
        {"role": "system", "content": "You help customers."},
        {"role": "user", "content": case["question"]},
    ]
    messages += [ask(messages), {"role": "tool", "content": "<b>shipped</b> on Monday"}]
    messages += [ask(messages), {"role": "user", "content": "Can I send it back?"}]
    messages[0] = {"role": "system", "content": strategy}
    answer = ask(messages)["content"]
    number = int(case["id"][-3:])
    passed = number >= 4 and ("full" in strategy or number >= 14)
    with ablate.role("judge"):
        ask([{"role": "user", "content": f"Grade this: {answer}"}])
        ablate.current_trial().note(
            reason="It quotes the policy." if passed else "It leaves the <i>policy</i> out."
        )
    return ablate.Result(passed, output=f"{answer}{' zebra' * (trial.seed == 1 and number == 20)}")
