"""The application meets what it would without the plugin, and other libraries' patches still work."""

import json
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_ablate.calls.prices import Prices, read_tokens
from pytest_ablate.calls.request import Request
from pytest_ablate.calls.response import read_content
from tests.calls.provider import _APIS, Served
from tests.calls.test_sharing import two

READERS = """
import aiohttp, httpx, httpx2, requests

def sync(library, url, body, seen):
    with library.stream("POST", url, json=body, verify=False) as response:
        seen.append(response.status_code)
        seen.extend(response.iter_bytes())

def with_requests(url, body, seen):
    with requests.post(url, json=body, stream=True) as response:
        seen.append(response.status_code)
        seen.extend(response.iter_content(1))

async def with_httpx(url, body, seen):
    async with httpx2.AsyncClient(verify=False) as client, client.stream("POST", url, json=body) as response:
        seen.append(response.status_code)
        async for piece in response.aiter_bytes():
            seen.append(piece)

async def with_aiohttp(url, body, seen):
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        seen.append(response.status)
        seen.append(await response.read())

PATHS = ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat", "/v1/embeddings",
         "/v1/models/m:streamGenerateContent", "/model/m/converse-stream", "/model/m/invoke"]

def read(number):
    url = os.environ["PROVIDER"] + PATHS[number % 8]
    body = {"model": "m", "messages": [], "input": number, "contents": [7, {"parts": 5}]}
    body["stream"] = number % 3 > 0
    seen, error = [], None
    try:
        match number % 5:
            case 0 | 1: sync([httpx, httpx2][number % 5], url, body, seen)
            case 2: with_requests(url, body, seen)
            case way: asyncio.run([with_httpx, with_aiohttp][way - 3](url, body, seen))
    except Exception as raised:
        error = type(raised).__name__
    return repr((number, seen[:1], b"".join(seen[1:]), error))

def test_plain():
    for number in range(240):
        tell(read(number), name="plain")

study = ablate.Study("s", {"a": 0, "b": 1}, gate=None)

@study.task([{"id": number} for number in range(240)], fallbacks=True)
def test_seen(case, strategy):
    tell(read(case["id"]), name=f"seen{strategy}")
    return 1
"""
ODD = [b"[]", b"null", b'{"choices": 3, "usage": "x"}', b'{"content": [null], "usage": {"input_tokens": -1}}']


def spoilt(served):
    rng = random.Random(served.body["input"])
    served.text, served.gzip, served.cut = "answer 1", rng.random() < 0.2, rng.random() < 0.15

    def change(pieces):
        whole = bytearray(b"".join(pieces))
        place = rng.randrange(len(whole))
        match rng.randrange(5):
            case 0:
                del whole[place:]
            case 1:
                whole[place] = rng.randrange(256)
            case 2:
                whole = rng.choice([*ODD, rng.randbytes(40)])
        return [bytes(whole)]

    served.change = change


def test_a_cut_garbled_or_unknown_reply_reaches_the_application_as_it_is(lab, provider):
    provider.script = spoilt
    lab.study(READERS)
    lab.pytest("-k", "plain").green()
    outcome = lab.run("--deselect=test_study.py::test_plain").green()
    plain = sorted(set(lab.told("plain")))
    assert sorted(lab.told("seen0")) == sorted(lab.told("seen1")) == plain and len(plain) == 240
    assert outcome.report["calls"]["made"] == 480 and 40 < outcome.report["calls"]["shared"] < 180


@settings(max_examples=300)
@given(st.sampled_from(list(_APIS)), st.floats(0, 1, exclude_max=True))
def test_a_stream_that_lacks_some_of_its_data_is_never_whole(path, share):
    apis = dict(
        zip(
            _APIS,
            ("chat", "responses", "embeddings", "anthropic", "gemini", "bedrock", "ollama"),
            strict=True,
        )
    )
    kind, pieces = _APIS[path](Served(f"stream{path}", {}, {"stream": True}, "answer 1"))
    body = b"".join(pieces)
    assert read_content(apis[path], kind, body).is_whole
    assert not read_content(apis[path], kind, body[: int(share * len(body.rstrip()))]).is_whole


@pytest.mark.parametrize(
    ("url", "model", "path"),
    [
        ("https://api.openai.com/v1/chat/completions", "gpt-4.1-mini", "/chat/completions"),
        ("https://api.anthropic.com/v1/messages", "claude-sonnet-4-5", "/messages"),
        (
            "https://generativelanguage.googleapis.com/v1beta/models/{}:generateContent",
            "gemini-2.5-flash",
            "enerateContent",
        ),
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}/converse",
            "amazon.nova-pro-v1%3A0",
            "/converse",
        ),
    ],
)
def test_list_prices_go_by_the_host(url, model, path):
    """Nothing is sent: these are the published prices for 1,000 tokens in and 500 out."""
    published = {"gpt": 0.0012, "cla": 0.0105, "gem": 0.00155, "ama": 0.0024}[model[:3]]
    body = json.dumps({"messages": [], "contents": [], **({} if "{}" in url else {"model": model})}).encode()
    request = Request.read(url.format(model), [], body, None)
    data = json.loads(_APIS[path](Served("", {}, {}, "", version=request.model))[1][0])
    tokens = read_tokens(request.api, data)
    assert Prices({}).cost(request, data, tokens) == pytest.approx(published)
    elsewhere = Request.read(f"http://localhost:8000{request.address.path}", [], body, None)
    assert Prices({}).cost(elsewhere, data, tokens) is None


def test_other_traffic_passes_unrecorded(lab, provider):
    body = "return client.get('/v1/models').json() != client.post('/search', json={'messages': []}).json()"
    outcome = two(lab, body).run().green()
    assert (len(provider.served), outcome.report["calls"]["made"]) == (16, 0)
    assert {trial["transcript"] for trial in lab.trials()} == {None}


def test_nothing_is_patched_without_the_option_and_no_client_is_imported_with_it(lab):
    lab.study(
        """
        study = ablate.Study("s", {"a": 0, "b": 1}, gate=None)

        @study.task([{"id": 1}])
        def test_task(case): return 1

        def test_it():
            libraries = {"httpx", "httpx2", "urllib3", "aiohttp", "genai_prices", "wrapt"}
            tell(sorted(libraries & set(sys.modules)))
            import httpx2
            tell(hasattr(httpx2.HTTPTransport.handle_request, "__wrapped__"))
        """
    )
    for options in ([], ["--ablate"]):
        command = [sys.executable, "-m", "pytest", "-p", "ablate", *options]
        subprocess.run(command, cwd=lab.path, env=lab.env, check=True, capture_output=True)
    assert lab.told() == ["[]", "False", "['wrapt']", "True"]


BESIDE = {
    "vcrpy": """import vcr
for _ in range(2):
    with vcr.use_cassette(os.environ["SCRATCH"] + f"/{case['id']}-{strategy}.yaml"):
        tell(httpx.post(URL + "/v1/chat/completions", json=body("q"), verify=False).json()["choices"])""",
    "respx": """import respx
for _ in range(2):
    with respx.mock:
        respx.post(URL + "/v1/chat/completions").respond(json={"choices": [strategy]})
        assert httpx.post(URL + "/v1/chat/completions", json=body("q")).json()["choices"] == [strategy]""",
    "opentelemetry": """from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
tracing, spans = TracerProvider(), InMemorySpanExporter()
tracing.add_span_processor(export.SimpleSpanProcessor(spans))
HTTPXClientInstrumentor().instrument(tracer_provider=tracing)
httpx.post(URL + "/v1/chat/completions", json=body("q"), verify=False)
HTTPXClientInstrumentor().uninstrument()
assert len(spans.get_finished_spans()) == 1""",
}


@pytest.mark.parametrize(("library", "sent"), [("vcrpy", 2), ("respx", 0), ("opentelemetry", 2)])
def test_beside_other_libraries_that_patch_clients(lab, provider, library, sent):
    two(lab, f"import httpx\n{BESIDE[library]}", count=2).run().green()
    assert {trial["score"] for trial in lab.trials()} == {1} and len(provider.served) == sent
    assert len(set(lab.told())) == 2 * (library == "vcrpy")
