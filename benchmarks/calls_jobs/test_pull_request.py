import os

import httpx2
from assistant import CASES, prompts

import pytest_ablate as ablate

client = httpx2.Client(base_url=os.environ["PROVIDER"], timeout=60)
sides = {"main": "main", "branch": "branch"}
study = ablate.Study("assistant", sides, gate=ablate.no_regression(), share=os.environ["SHARE"] == "yes")


@study.task(CASES, capability="topic")
def test_answers(case, strategy):
    said = ""
    for prompt in prompts(strategy, case):
        body = {"model": "m", "messages": [{"role": "user", "content": f"{prompt}\n{said}"}]}
        said = client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]
    return said.startswith("right")
