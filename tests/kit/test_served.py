"""The OpenAI-compatible back end: its failures against a mock, and its answers against llama-server."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from openai import pydantic_function_tool
from pydantic import BaseModel

from pytest_ablate import InputError, kit
from pytest_ablate.kit.served import request
from pytest_ablate.kit.served.request import Service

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
    monkeypatch.setattr(request, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses)))
    return pauses


def test_passing_faults_are_retried_and_booked_once(mock, in_trial):
    mock.script = [(429, {}, SOON), (503, {}, SOON), (None, None, None)]
    with in_trial() as trial:
        assert mock.model(price=(1, 5), send_seed=True).chat("q").text == "hi"
    assert len(mock.seen) == 4 and len({seen.body["seed"] for seen in mock.seen}) == 1
    assert trial.metrics == {
        "calls": 1,
        "cut_off_calls": 0,
        "input_tokens": 30,
        "output_tokens": 4,
        "cost": 0.00005,
    }


def test_one_refusal_holds_back_the_other_calls(mock, pauses):
    mock.script, model = [(429, {}, {"retry-after": "20"})], mock.model(retries=0)
    with pytest.raises(kit.ModelError, match="429"):
        model.chat("q")
    model.chat("another")
    assert pauses == [20]


def test_workers_divide_the_rate_limit(mock, pauses, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "2")
    mock.model(requests_per_minute=30, send_seed=True).sample([{"role": "user", "content": "q"}], 3)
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
        (200, answer(content=None), "empty reply"),
        (200, {"error": {"message": "no hunter2-key"}}, r"failed: .*no \[redacted\]"),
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


def test_only_what_the_caller_set_is_sent(mock):
    mock.model().chat("q")
    mock.model().chat("q", temperature=0.8, max_tokens=9, seed=3)
    mock.model(extra={"seed": None, "top_k": 4}).chat("q", top_p=0.5, seed=3)
    sent = [{k: v for k, v in seen.body.items() if k not in ("model", "messages")} for seen in mock.seen]
    assert sent == [{}, {"temperature": 0.8, "max_tokens": 9, "seed": 3}, {"top_p": 0.5, "top_k": 4}]


@pytest.mark.parametrize(
    ("host", "port", "fields"),
    [
        ("api.openai.com", None, {"max_completion_tokens", "seed"}),
        ("shop.openai.azure.com", None, {"max_completion_tokens", "seed"}),
        ("generativelanguage.googleapis.com", None, {"max_tokens"}),
        ("api.anthropic.com", None, {"max_tokens"}),
        ("localhost", 11434, {"max_tokens", "seed"}),
    ],
)
def test_a_known_service_gets_the_fields_that_it_takes(host, port, fields):
    request = kit.Request([{"role": "user", "content": "q"}], seed=1, given=("max_tokens",))
    service = Service.at(host, port, None)
    assert service.body("m", request, {}).keys() == {"model", "messages", *fields}
    assert service.body("m", request, {"max_tokens": None, "seed": None}).keys() == {"model", "messages"}


def refusal(message):
    return 400, {"error": {"message": message}}, {}


def test_a_server_that_names_the_other_limit_gets_it_from_then_on(mock):
    mock.script = [refusal("'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")]
    model = mock.model()
    assert [model.chat("q", max_tokens=9).text for _ in range(2)] == ["hi", "hi"]
    assert [seen.body.get("max_completion_tokens") for seen in mock.seen] == [None, 9, 9]


def test_the_judges_temperature_is_dropped_when_refused_but_never_the_callers(mock):
    cold, ruling = (
        refusal("'temperature' does not support 0"),
        (200, answer(content='{"ruling": "pass"}'), {}),
    )
    mock.script, model = [cold, ruling, ruling, cold], mock.model()
    assert [kit.Judge(model, "Any.").grade("q", "a") for _ in range(2)] == [1, 1]
    with pytest.raises(kit.ModelError, match="temperature"):
        model.chat("q", temperature=0)
    assert [seen.body.get("temperature") for seen in mock.seen] == [0, None, None, 0]
    assert not mock.seen[0].body.keys() & {"seed", "max_tokens"}


def test_a_refusal_that_only_quotes_the_temperature_does_not_drop_it(mock):
    too_long = refusal("too long: {'temperature': 0, 'messages': ...}")
    mock.script = [too_long, too_long, (200, answer(content='{"ruling": "pass"}'), {})]
    judge = kit.Judge(mock.model(), "Any.")
    with pytest.raises(kit.ModelError, match="too long"):
        judge.grade("q", "long")
    assert judge.grade("q", "short") == 1 and mock.seen[-1].body["temperature"] == 0


def test_a_server_that_has_never_answered_is_waited_for_only_once(mock, monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    mock.script, model = [(None, None, None)] * 9, mock.model(retries=3)
    for requests in (4, 6):
        with pytest.raises(kit.ModelError, match="Connection"):
            model.chat("q")
        assert len(mock.seen) == requests


def test_a_schema_is_sent_strict_at_every_depth(mock):
    class Stop(BaseModel):
        default: str | None = None

    class Trip(BaseModel):
        stops: list[Stop]

    mock.model().chat("q", schema=Trip.model_json_schema())
    sent = mock.seen[0].body["response_format"]["json_schema"]
    assert sent["strict"] is True
    assert sent["schema"] == pydantic_function_tool(Trip)["function"]["parameters"]


@pytest.mark.parametrize(
    ("status", "reply", "requests", "message"),
    [
        (200, answer(content=" \n"), 3, "empty reply"),
        (200, answer(content=[]), 3, "empty reply"),
        (200, answer(content="<think>Hm.</think>"), 3, "empty reply"),
        (200, answer(finish="insufficient_system_resource"), 3, "insufficient_system_resource"),
        (200, answer(finish=None), 3, "finish_reason None"),
        (200, {"error": {"code": 502, "message": "upstream"}}, 5, "upstream"),
        (200, {"choices": [answer()["choices"][0] | {"error": {"code": 429}}]}, 5, "429"),
        (200, answer(finish="length", content=None, reasoning_content="Hm"), 1, "on thinking"),
        (200, answer(finish="length", content="<think>Hm"), 1, "on thinking"),
        (200, answer(finish="content_filter"), 1, "content_filter"),
        (200, {"error": {"code": 402, "message": "no credit"}}, 1, "no credit"),
        (200, {"error": {"code": "insufficient_quota"}}, 1, "insufficient_quota"),
        (429, {"error": {"code": "insufficient_quota"}}, 1, "insufficient_quota"),
    ],
)
def test_a_failure_is_retried_only_where_that_can_help(mock, pauses, status, reply, requests, message):
    mock.script = [(status, reply, SOON)] * 9
    with pytest.raises(kit.ModelError, match=message):
        mock.model(retries=4).chat("q")
    assert len(mock.seen) == requests


def test_each_billed_attempt_is_booked_and_cut_off_replies_are_counted(mock, pauses, in_trial):
    replies = [answer(content=""), answer(finish="model_length"), answer(finish="length", content="")]
    mock.script, model = [(200, reply, {}) for reply in replies], mock.model(price=(1, 5))
    with in_trial() as trial:
        assert asyncio.run(model.achat("q")) == kit.Reply("hi", cut_off=True)
        with pytest.raises(kit.ModelError):
            model.chat("q")
    booked = [trial.metrics[name] for name in ("calls", "cut_off_calls", "cost")]
    assert booked == pytest.approx([3, 2, 0.00015])


THOUGHT = {"completion_tokens_details": {"reasoning_tokens": 70}}
HIT = {"completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 60}}


@pytest.mark.parametrize(
    ("usage", "price", "microdollars"),
    [
        ({"completion_tokens": 80, "total_tokens": 180, **THOUGHT}, (2, 10), 1000),
        ({"completion_tokens": 10, "total_tokens": 180}, (2, 10), 1000),
        ({"completion_tokens": 10, **THOUGHT}, (2, 10), 1000),
        (HIT, (2, 10, 0.5), 110),
        (HIT, (2, 10), 200),
        ({"completion_tokens": 0, "prompt_cache_hit_tokens": 60}, (2, 10, 0.5), 110),
    ],
)
def test_reasoning_and_cached_tokens_are_priced_once(mock, in_trial, usage, price, microdollars):
    mock.script = [(200, answer() | {"usage": {"prompt_tokens": 100, **usage}}, {})]
    model = mock.model(price=price, cache=True)
    for _ in ("the call", "its hit"):
        with in_trial() as trial:
            model.chat("q")
        assert trial.metrics["cost"] == pytest.approx(microdollars / 1e6)


@pytest.mark.parametrize(
    ("message", "thinking"),
    [
        ({"content": [{"type": "reasoning", "text": "x"}, *({"type": "text", "text": t} for t in "hi")]}, ""),
        ({"content": "<think>\nHm.\n</think>\n\nhi"}, "Hm."),
        ({"reasoning_content": "Hm."}, "Hm."),
    ],
)
def test_the_text_is_the_answer_alone(mock, message, thinking):
    mock.script = [(200, answer(**message), {})]
    reply = mock.model().chat("q")
    assert (reply.text, reply.thinking) == ("hi", thinking)
    assert reply.message == {"role": "assistant", "content": "hi"}


def test_what_a_server_needs_back_is_kept_also_in_the_cache(mock):
    response = call_with("{}")
    message = response["choices"][0]["message"]
    message |= {"content": "", "reasoning_content": "Hm.", "reasoning_details": [{"data": "opaque"}]}
    message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    mock.script, model = [(200, response, {})], mock.model(cache=True)
    assert [model.chat("q", tools=[WEATHER], seed=1).message for _ in range(2)] == [message, message]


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


@pytest.fixture
def real(llama_server):
    return kit.OpenAI("smol", base_url=f"{llama_server}/v1", retries=0)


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
