"""The real SDKs, against a mock of every API and against llama.cpp's server."""

import json
import re
from pathlib import Path

import pytest

from pytest_ablate.store.transcript import read_transcript

CLIENTS = Path(__file__).with_name("clients.py").read_text()
WAYS = re.findall(r"def ([a-z0-9]+_\w+)\(prompt\)", CLIENTS)
STUDY = """
import clients
from pytest_ablate.calls import transfer

transfer._MOST_IDLE = 60  # on a busy machine, an SDK can take seconds over its first event
study = ablate.Study("s", {"old": 1, "new": 2}, gate=None)

@study.task([{"id": way} for way in %r], concurrency=8)
async def test_way(case):
    return ablate.Result(1, output=await clients.answer(case["id"], "Say hello"))
"""


def run(lab, ways, *arguments, **env):
    (lab.path / "clients.py").write_text(CLIENTS)
    lab.study(STUDY % ways)
    outcome = lab.run(*arguments, **env).green("every case made the same calls as old")
    trials = lab.trials()
    return outcome, list(zip(trials[::2], trials[1::2], strict=True))


def test_every_way_of_calling_is_recorded_priced_and_shared(lab, provider):
    def script(served):
        served.tool = served.says("with tools") and not served.says("30 days")
        served.gzip = "gzip" in served.headers.get("accept-encoding", "") and len(provider.served) % 2

    provider.script = script
    outcome, pairs = run(lab, WAYS)
    assert len(pairs) == len(WAYS) > 25
    for new, old in pairs:
        calls, written = (2 if "tools" in new["case"] else 1), (0 if "embed" in new["case"] else 500)
        assert new["output"] == old["output"], new["case"]
        assert (new["sent"] + old["sent"], new["shared"] + old["shared"]) == (calls, calls), new["case"]
        for trial in (new, old):
            logged = [trial[f"metric_{name}"] for name in ("calls", "input_tokens", "output_tokens", "cost")]
            expected = [calls, 1000 * calls, written * calls, (0.005 + written / 1e5) * calls]
            assert logged == pytest.approx(expected), trial["case"]
        exchanges = read_transcript(new["transcript"])
        assert exchanges[0].request[-1].role == "user" and "Say hello" in exchanges[0].request[-1].text
        if new["case"] not in ("openai_embeddings", "requests_stream"):
            assert exchanges[-1].reply == [("assistant", new["output"])], new["case"]
        if calls == 2:
            assert exchanges[0].reply == [("tool call", 'look_up({"word": "refund"})')]
            assert exchanges[1].request[-2] == exchanges[0].reply[0]
            assert exchanges[1].request[-1].role == "tool" and "30 days" in exchanges[1].request[-1].text
    sent = len(provider.served)
    assert [outcome.report["calls"][name] for name in ("made", "sent", "shared")] == [2 * sent, sent, sent]
    assert outcome.report["calls"]["spent"] == pytest.approx(0.01 * sent - 0.005)
    assert "made-up" not in json.dumps(lab.trials())


def test_a_real_server_that_samples_at_random(lab, llama_server):
    lab.write("pyproject.toml", "[tool.ablate.prices]\nm = {input = 0, output = 0}\n")
    unserved = ("gemini", "bedrock", "ollama", "embeddings")
    ways = [way for way in WAYS if not any(word in way for word in unserved)]
    outcome, pairs = run(lab, ways, "--ablate-budget=0", PROVIDER=llama_server)
    for new, old in pairs:
        assert new["output"] == old["output"] and new["sent"] + old["sent"] == new["metric_calls"], new[
            "case"
        ]
        assert 0 < new["metric_output_tokens"] == old["metric_output_tokens"] <= 16, new["case"]
    assert len({new["output"] for new, _ in pairs}) > 3
    assert outcome.report["calls"]["sent"] == outcome.report["calls"]["shared"] >= len(ways)
