"""The OpenAI-compatible back end: its failures against a mock, and its answers against llama-server."""

import asyncio
import json
import re
import shutil
import subprocess
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from pytest_ablate import InputError, kit
from pytest_ablate.kit import served

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
SOON = {"retry-after-ms": "1"}


def answer(finish="stop", usage=True, **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": "hi", **message},
    }
    return {"choices": [choice]} | ({"usage": {"prompt_tokens": 30, "completion_tokens": 4}} if usage else {})


def call_with(arguments):
    function = {"name": "weather", "arguments": arguments}
    return answer(content=None, tool_calls=[{"id": "7", "type": "function", "function": function}])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append(SimpleNamespace(body=body, headers=self.headers))
        status, reply, headers = self.server.script.pop(0) if self.server.script else (200, answer(), {})
        if status is None:
            return  # The connection is dropped.
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.script = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.model = lambda **options: kit.OpenAI("m", base_url=server.url, **options)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that pacing asks for, on a clock that only they move."""
    pauses = []
    monkeypatch.setattr(served, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses)))
    return pauses


def test_passing_faults_are_retried_and_booked_once(mock, in_trial):
    mock.script = [(429, {}, SOON), (503, {}, SOON), (None, None, None)]
    with in_trial() as trial:
        assert mock.model(price=(1, 5)).chat("q").text == "hi"
    assert len(mock.seen) == 4 and len({seen.body["seed"] for seen in mock.seen}) == 1
    assert trial.metrics == {"calls": 1, "input_tokens": 30, "output_tokens": 4, "cost": 0.00005}


def test_one_refusal_holds_back_the_other_calls(mock, pauses):
    mock.script, model = [(429, {}, {"retry-after": "20"})], mock.model(retries=0)
    with pytest.raises(kit.ModelError, match="429"):
        model.chat("q")
    model.chat("another")
    assert pauses == [20]


def test_workers_divide_the_rate_limit(mock, pauses, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "2")
    mock.model(requests_per_minute=30).sample([{"role": "user", "content": "q"}], 3)
    assert pauses == [4, 4]
    assert len({seen.body["seed"] for seen in mock.seen}) == 3


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (400, {"error": {"message": "exceeds the context size"}}, "exceeds the context size"),
        (401, {"error": {"message": "bad key hunter2-key"}}, r"bad key \[redacted\].*api_key="),
        (500, "down", "500"),
        (200, "<html>", "Check base_url"),
        (200, {"choices": []}, "sent no answer"),
        (200, {"choices": [{}]}, "sent no answer"),
        (200, answer(finish="abort"), "broke off"),
        (200, answer(finish="content_filter"), "broke off"),
        (200, call_with('{"city": '), "no JSON object"),
        (200, answer(usage=False), "cost is unknown"),
    ],
)
def test_a_bad_answer_is_an_error_and_is_not_cached(mock, status, reply, message):
    mock.script = [(status, reply, {})]
    model = mock.model(api_key="hunter2-key", retries=0, price=(1, 1), cache=True)
    with pytest.raises(kit.ModelError, match=message):
        model.chat("q", seed=1)
    assert model.chat("q", seed=1).text == "hi"


def test_an_unusable_answer_that_was_paid_for_is_still_booked(mock, in_trial):
    mock.script = [(200, call_with("nonsense"), {})]
    with in_trial() as trial, pytest.raises(kit.ModelError):
        mock.model(price=(1, 5)).chat("q", tools=[WEATHER])
    assert trial.metrics["cost"] == 0.00005


def test_tool_calls_go_there_and_back(mock):
    mock.script = [(200, call_with('{"city": "Oslo"}'), {})]
    reply = mock.model().chat("q", tools=[{"type": "function", "function": WEATHER}])
    assert reply.tool_calls == (kit.ToolCall("weather", {"city": "Oslo"}, "7"),)
    assert mock.seen[0].body["tools"] == [{"type": "function", "function": WEATHER}]
    assert reply.message["tool_calls"] == call_with('{"city": "Oslo"}')["choices"][0]["message"]["tool_calls"]


def test_the_cache_is_opt_in(mock):
    for model in [mock.model()] * 2 + [mock.model(cache=True)] * 2:
        model.chat("q", seed=1)
    assert len(mock.seen) == 3


def test_the_key_in_the_environment_goes_only_to_the_server_in_the_environment(mock, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
    mock.model().chat("q")
    kit.OpenAI("m").chat("q")
    assert [seen.headers["authorization"] for seen in mock.seen] == ["Bearer none", "Bearer made-up"]


def test_what_a_server_cannot_give_is_refused(mock):
    with pytest.raises(InputError, match="needs a local model"):
        mock.model().chat("q", embed=True)
    with pytest.raises(kit.ModelError, match="no log-probabilities"):
        mock.model().chat("q", logprobs=True)


@pytest.fixture(scope="module")
def real(llama, tmp_path_factory):
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH")
    log = tmp_path_factory.mktemp("server") / "log"
    options = ["--host=127.0.0.1", "--port=0", "--ctx-size=1024", "--parallel=2", "--threads=1", "--offline"]
    with log.open("w") as output:
        words = [word for option in options for word in option.split("=")]
        server = subprocess.Popen([program, "--model", llama.path, *words], stdout=output, stderr=output)
    try:
        yield kit.OpenAI("smol", base_url=f"{wait_for(server, log)}/v1", retries=0)
    finally:
        server.kill()
        server.wait()


def wait_for(server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        if address := re.search(r"listening on (http://127\.0\.0\.1:\d+)", log.read_text(errors="replace")):
            with suppress(OSError), urllib.request.urlopen(f"{address[1]}/health"):
                return address[1]
        time.sleep(0.05)
    pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')}")


def test_real_chat_completion_and_accounts(real, in_trial):
    with in_trial() as trial:
        reply = real.chat("What is the capital of France?", temperature=0, max_tokens=6, logprobs=True)
    assert "Paris" in reply.text and reply.cut_off and -3 < reply.logprob < 0
    assert trial.metrics["output_tokens"] == 6 < trial.metrics["input_tokens"]
    reply = asyncio.run(real.acomplete("1, 2, 3, 4,", temperature=0, stop="7", logprobs=True))
    assert (reply.text.strip(), reply.cut_off) == ("5, 6,", False) and reply.logprob < 0


def test_real_samples_differ(real):
    assert len({reply.text for reply in real.sample("A word:", 3, seed=1, temperature=2, max_tokens=4)}) == 3


def test_real_schema_and_judge(real):
    schema = {"type": "object", "properties": {"colour": {"enum": ["red", "blue"]}}, "required": ["colour"]}
    assert real.chat("Pick a colour.", schema=schema, temperature=0).json()["colour"] in ("red", "blue")
    assert kit.Judge(real, "Correct.").prefer("2 + 2?", "4", "4") == 0.5


def test_real_prompt_that_does_not_fit(real):
    with pytest.raises(kit.ModelError, match="context"):
        real.chat("word " * 2000)
