import os

import httpx2

import pytest_ablate as ablate

client = httpx2.Client(base_url=os.environ["PROVIDER"], timeout=60)
study = ablate.Study("calls", {"old": None, "new": None}, gate=ablate.no_regression())


@study.task("cases.csv", concurrency=16)
def test_answers(case):
    body = {"model": "m", "messages": [{"role": "user", "content": f"{case['id']} " + "some words " * 200}]}
    return client.post("/v1/chat/completions", json=body).is_success
