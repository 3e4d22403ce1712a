"""Does a model route requests better with a macro for each workflow than with the primitives inside them?"""

import pytest

import pytest_ablate as ablate
from eval_suites.tool_routing.agent import PLUMBING, Agent
from eval_suites.tool_routing.decode import decode
from eval_suites.tool_routing.shop import MACROS, PRIMITIVES, Order, Shop
from pytest_ablate import kit

study = ablate.Study(
    "tool-routing",
    {"primitives": Agent(PRIMITIVES, steps=4), "macros": Agent(MACROS, steps=1)},
    gate=[
        ablate.gate_v2(),
        ablate.gate_v2(metric="mutual_information/calls"),
        ablate.gate_v2(metric="mutual_information/seconds"),
    ],
    max_seeds=1,  # Decoding is greedy: another seed would say the same.
    slices=["intent"],
    artefacts=["decode.py", "agent.py", "shop.py"],
)


@pytest.fixture(scope="session")
def model():
    return kit.configured_model()


# One request at a time: in a shared batch, a call's seconds would include its neighbours'.
@study.task("../../fixtures/tool_routing/requests.jsonl")
def test_serves_request(case, strategy, model):
    """The score looks at the order alone, so it owes nothing to the decode rule."""
    shop = Shop(case["order"])
    calls, failure = strategy.serve(model, shop, case["text"])
    return ablate.Result(
        shop.orders[case["order"]] == Order(**case["changes"]),
        gold=case["intent"],
        pred=decode(calls),
        output="; ".join(f"{call.name} {call.arguments}" for call in calls) or "no call",
        metrics={"routed": decode(calls) == case["intent"]}
        | {f"plumbing_{kind}": kind == failure for kind in PLUMBING},
    )
