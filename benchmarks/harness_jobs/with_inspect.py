"""A solver that calls no model, with the display, the live log and sample logging off."""

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from job import CASES, SEEDS, STRATEGIES


@solver
def answer(name):
    async def solve(state, generate):
        state.output.completion = str(STRATEGIES[name](int(state.input)))
        return state

    return solve


@scorer(metrics=[accuracy()])
def equals():
    async def score(state, target):
        return Score(value=state.output.completion == target.text)

    return score


samples = [Sample(id=case["id"], input=str(case["n"]), target=str(case["even"])) for case in CASES]
tasks = [inspect_ai.Task(samples, solver=answer(name), scorer=equals(), name=name) for name in STRATEGIES]
quiet = {"display": "none", "log_samples": False, "log_realtime": False, "ctl_server": False}
logs = inspect_ai.eval(tasks, model=None, epochs=SEEDS, **quiet)
assert all(log.status == "success" for log in logs)
