import pytest

from tests.calls.provider import Provider

APP = """
import httpx2

URL = os.environ["PROVIDER"]
client = httpx2.Client(base_url=URL, verify=False, limits=httpx2.Limits())

def body(prompt, **more):
    return {"model": "m", "messages": [{"role": "user", "content": str(prompt)}], **more}

def ask(prompt, headers=None, timeout=30, **more):
    sent = body(prompt, **more)
    response = client.post("/v1/chat/completions", json=sent, headers=headers, timeout=timeout)
    return response.raise_for_status().json()["choices"][0]["message"]["content"]

def stream(prompt):
    usage = {"include_usage": True}
    return client.stream("POST", "/v1/chat/completions", json=body(prompt, stream=True, stream_options=usage))

async def ask_async(prompt):
    async with httpx2.AsyncClient(base_url=URL, verify=False, timeout=30) as own:
        response = await own.post("/v1/chat/completions", json=body(prompt))
    return response.raise_for_status().json()["choices"][0]["message"]["content"]

def cases(count):
    return [{"id": f"c{n}"} for n in range(count)]
"""


@pytest.fixture
def provider(lab):
    """A server outside the lab's sessions, and a project whose `app` calls it. Each call costs a cent."""
    server = Provider()
    lab.env["PROVIDER"] = server.url
    lab.write("pyproject.toml", "[tool.ablate.prices]\nm = {input = 5, output = 10}\n")
    lab.write("app.py", APP)
    yield server
    server.shutdown()
    server.server_close()
