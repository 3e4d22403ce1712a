import json
import re
from pathlib import Path

import pytest

from eval_suites.tool_routing.agent import Agent
from eval_suites.tool_routing.decode import decode
from eval_suites.tool_routing.shop import MACROS, PRIMITIVES, Order, Shop
from pytest_ablate import kit
from tests.kit.scripted import Scripted

ROOT = Path(__file__).parents[2]
REQUESTS = [*map(json.loads, (ROOT / "fixtures/tool_routing/requests.jsonl").read_text().splitlines())]
WORKFLOWS = {
    "cancel": [("set_status", {"status": "cancelled"}), ("restock", {})],
    "refund": [("pay_back", {}), ("set_status", {"status": "closed"})],
    "replace": [("send_parcel", {}), ("email", {"document": "tracking"})],
    "redirect": [("set_city", {"city": None}), ("email", {"document": "tracking"})],
    "track": [("look_up", {}), ("email", {"document": "tracking"})],
    "invoice": [("email", {"document": "invoice"})],
    "none": [],
}


def calling(name, order, **arguments):
    return kit.Reply("", tool_calls=(kit.ToolCall(name, {"order": order, **arguments}),))


def serve(agent, order, replies):
    shop, replies = Shop(order), iter(replies)
    calls, failure = agent.serve(Scripted(lambda request: next(replies, "Done.")), shop, "text")
    return decode(calls), shop.orders[order], failure


def test_a_perfect_model_scores_every_request_with_either_set_of_tools():
    assert len(REQUESTS) >= 100
    for request in REQUESTS:
        intent, order, changes = request["intent"], request["order"], request["changes"]
        city = {name: changes[name] for name in changes.keys() & {"city"}}
        assert intent == "none" or all(
            re.search(rf"\b{word}\b", request["text"]) for word in [order, *city.values()]
        )
        macro = [calling(f"{intent}_order", order, **city)] * (intent != "none")
        steps = [
            calling(name, order, **(city if "city" in given else given)) for name, given in WORKFLOWS[intent]
        ]
        perfect = (intent, Order(**changes), None)
        assert serve(Agent(MACROS, 1), order, macro) == serve(Agent(PRIMITIVES, 4), order, steps) == perfect


def test_the_right_route_can_leave_the_wrong_end_state():
    assert serve(Agent(PRIMITIVES, 4), 7, [calling("restock", 7)]) == ("cancel", Order(restocked=True), None)


@pytest.mark.parametrize(
    ("replies", "failure"),
    [
        ([kit.Reply('{"name', cut_off=True)], "cut_off"),
        (["I will call pay_back."], "call_as_text"),
        ([calling("restock", 8)], "unknown_order"),
        ([calling("restock", 7)] * 2, "repeated_call"),
        ([calling("set_city", 7, city=city) for city in "ABCD"], "out_of_steps"),
    ],
)
def test_plumbing_failures_are_told_apart(replies, failure):
    assert serve(Agent(PRIMITIVES, 4), 7, replies)[2] == failure


@pytest.mark.skipif(bool(kit.missing_llama()), reason=str(kit.missing_llama()))
def test_a_slice_runs_on_the_real_model_under_the_committed_plan(lab):
    options = [f"--ablate-dir={lab.path / '.ablate'}", "-p", "no:cacheprovider", "-k", "r001 or r002 or r005"]
    outcome = lab.run(ROOT / "eval_suites/tool_routing", *options, OMP_NUM_THREADS=1).says("pre-registered")
    assert [row["status"] for row in lab.trials()] == ["ok"] * 6
    (comparison,) = outcome.comparisons
    calls = comparison["metrics"]["calls"]
    assert comparison["verdict"] == "incomplete" and calls["candidate_value"] == 1 <= calls["baseline_value"]
