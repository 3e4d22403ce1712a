"""Each trial makes one call that the plugin sees and the same call past its hooks, in either order."""

import os
import time

import httpx2
import openai

import pytest_ablate as ablate
from pytest_ablate.calls.hooks.active import SENDING

client = openai.OpenAI(base_url=f"{os.environ['PROVIDER']}/v1", api_key="made-up")
plain = httpx2.Client(base_url=os.environ["PROVIDER"], timeout=60)
cases = [{"id": n} for n in range(int(os.environ["TRIALS"]))]
timed = ablate.Study("timed", {"only": None}, gate=ablate.at_least("mean", 1), max_seeds=1)
many = ablate.Study("many", {"a": "a", "b": "b"}, gate=None)


def body(case, size):
    return {
        "model": "m",
        "messages": [{"role": "user", "content": f"{case} " + "some words " * (size // 11)}],
    }


@timed.task(cases)
def test_timed(case, trial):
    sent = body(case, int(os.environ["SIZE"]))
    if os.environ["STREAM"] == "yes":
        sent |= {"stream": True, "stream_options": {"include_usage": True}}
    for name in ("hooked", "bare")[:: 1 if case["id"] % 2 else -1]:
        token, start = SENDING.set(name == "bare"), time.perf_counter()
        list(client.chat.completions.create(**sent))
        trial.log(**{name: 1000 * (time.perf_counter() - start)})
        SENDING.reset(token)
    return True


@many.task(cases)
def test_many(case, strategy):
    for number in range(10):
        plain.post("/v1/chat/completions", json=body((case, strategy * (number > 4), number), 2_000))
    return True
