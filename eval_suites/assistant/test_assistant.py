"""Did this branch make the help desk worse than it is on main?"""

import openai
import pytest

import pytest_ablate as ablate
from eval_suites.assistant.helpdesk.conversation import Conversation
from eval_suites.assistant.helpdesk.orders import Orders
from pytest_ablate import kit

study = ablate.Study(
    "assistant",
    baseline=ablate.at("main"),
    system=["helpdesk"],
    gate=[ablate.no_regression(), ablate.no_regression(metric="judged"), ablate.must_pass("golden")],
    higher_is_better=["judged"],
)
judge = kit.Judge(kit.OpenAI("judge"), "The answer gives the same figure as the reference.")


@pytest.fixture(scope="session")
def client():
    return openai.OpenAI()


@study.task("conversations.csv", capability="topic", concurrency=4)
def test_conversation(case, client):
    """A question about the shop's policy, then a request about an order. Each turn is half of the score."""
    orders = Orders()
    conversation = Conversation(client, orders)
    answer = conversation.reply(case["question"])
    outcome = conversation.reply(case["follow_up"])

    states_fact = case["fact"] in answer
    to_cancel = {int(case["order"])} if case["expect"] == "cancelled" else set()
    serves_order = orders.cancelled == to_cancel and (bool(to_cancel) or case["expect"] in outcome)
    judged = judge.grade(case["question"], answer, reference=case["fact"], label=states_fact)
    return ablate.Result(
        (states_fact + serves_order) / 2, output=f"{answer}\n{outcome}", metrics={"judged": judged}
    )
