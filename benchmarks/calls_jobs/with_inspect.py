"""The same assistant as an Inspect solver, for one epoch. The sides in `SIDES` run in turn."""

import os

import inspect_ai
from assistant import CASES, prompts
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import solver


@solver
def answer(side):
    async def solve(state, generate):
        for prompt in prompts(side, state.metadata):
            asked = f"{prompt}\n{state.output.completion}"
            state.output = await get_model().generate(asked, cache=os.environ["CACHE"] == "yes")
        return state

    return solve


model = get_model("openai-api/mock/m", base_url=f"{os.environ['PROVIDER']}/v1", api_key="made-up")
samples = [Sample(id=case["id"], input=case["id"], target="right", metadata=case) for case in CASES]
quiet = {"display": "none", "log_samples": False, "log_realtime": False, "ctl_server": False}
for side in os.environ["SIDES"].split():
    (log,) = inspect_ai.eval(inspect_ai.Task(samples, solver=answer(side), scorer=includes()), model, **quiet)
    assert log.status == "success", log.error
