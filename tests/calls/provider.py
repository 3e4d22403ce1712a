"""A model's server on the loopback address, which speaks each API and counts the requests that it serves."""

import contextlib
import gzip
import json
import struct
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

READ, WRITTEN = 1000, 500
"""The tokens of every reply."""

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
"""A client of it, for a test's project."""


@dataclass
class Served:
    """One request, and how it is answered. A test's `script` may change the rest."""

    path: str
    headers: dict
    body: dict
    text: str
    """No two replies have the same, so equal texts show that a reply was shared."""
    version: str = "m-1"
    status: int = 200
    delay: float = 0.0
    pause: float = 0.0
    """Between the pieces of a stream."""
    tool: bool = False
    gzip: bool = False
    change: object = None
    """A function from the pieces of the body to those that are sent."""
    cut: bool = False
    """Whether the connection is dropped before the end of the body."""
    more_headers: dict = field(default_factory=dict)

    def says(self, word):
        return word in json.dumps(self.body)


class Provider(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.served = []
        self.script = lambda served: None
        self.lock = threading.Lock()
        self.count = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def take(self):
        """The requests since it was last asked."""
        served, self.served = self.served, []
        return served

    def handle_error(self, request, address):
        """Clients hang up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        with self.server.lock:
            self.server.count += 1
            headers = {name.lower(): value for name, value in self.headers.items()}
            served = Served(self.path, headers, body, f"answer number {self.server.count}")
            self.server.served.append(served)
            self.server.script(served)
        time.sleep(served.delay)
        kind, pieces = _reply(served)
        if served.gzip:
            pieces, served.more_headers["content-encoding"] = [gzip.compress(b"".join(pieces))], "gzip"
        pieces = [piece for piece in (served.change or list)(pieces) if piece]
        self.send_response(served.status)
        for name, value in {"content-type": kind, "retry-after-ms": "1", **served.more_headers}.items():
            self.send_header(name, value)
        is_chunked = kind != "application/json"
        size = sum(map(len, pieces)) + served.cut
        self.send_header(*(("transfer-encoding", "chunked") if is_chunked else ("content-length", size)))
        with contextlib.suppress(OSError):
            self.end_headers()
            for piece in pieces:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if is_chunked else piece)
                time.sleep(served.pause)
            if is_chunked and not served.cut:
                self.wfile.write(b"0\r\n\r\n")
        self.close_connection |= served.cut

    do_GET = do_POST


def _reply(served):
    path = served.path.partition("?")[0]
    if served.status != 200:
        return _plain({"error": {"message": served.text, "type": "some_error"}})
    for end, reply in _APIS.items():
        if end in path:
            return reply(served)
    return _plain({"done": served.text})


def _plain(data):
    return "application/json", [json.dumps(data).encode()]


def _events(events):
    lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
    return "text/event-stream", [line.encode() for line in lines]


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(served):
    head = {"id": "c", "created": 1, "model": served.version}
    usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    message, reason = {"role": "assistant", "content": served.text}, "stop"
    if served.tool:
        function = {"name": "look_up", "arguments": '{"word": "refund"}'}
        call = {"id": f"call_{served.text[14:]}", "type": "function", "function": function}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    if not served.body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return _plain({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
    deltas = [{"role": "assistant"}, *({"content": half} for half in _halves(served.text))]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    if (served.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    kind, pieces = _events({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks)
    return kind, [*pieces, b"data: [DONE]\n\n"]


def _responses(served):
    part = {"type": "output_text", "text": served.text, "annotations": []}
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "error": None,
        "model": served.version,
        "output": [
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}
        ],
        "usage": {"input_tokens": READ, "output_tokens": WRITTEN, "total_tokens": READ + WRITTEN},
    }
    if not served.body.get("stream"):
        return _plain(response)
    deltas = [{"type": "response.output_text.delta", "delta": half} for half in _halves(served.text)]
    return _events([*deltas, {"type": "response.completed", "response": response}])


def _embeddings(served):
    data = [{"object": "embedding", "index": 0, "embedding": [float(served.text.split()[-1])]}]
    return _plain(
        {"data": data, "model": served.version, "usage": {"prompt_tokens": READ, "total_tokens": READ}}
    )


def _anthropic(served):
    head = {"id": "m", "type": "message", "role": "assistant", "model": served.version}
    usage = {"input_tokens": READ, "output_tokens": WRITTEN}
    if not served.body.get("stream"):
        content = [{"type": "text", "text": served.text}]
        return _plain({**head, "content": content, "stop_reason": "end_turn", "usage": usage})
    deltas = [{"type": "text_delta", "text": half} for half in _halves(served.text)]
    return _events(
        [
            {
                "type": "message_start",
                "message": {**head, "content": [], "usage": usage | {"output_tokens": 1}},
            },
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": {"output_tokens": WRITTEN},
            },
            {"type": "message_stop"},
        ]
    )


def _gemini(served):
    def chunk(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}

    usage = {"promptTokenCount": READ, "candidatesTokenCount": WRITTEN - 100, "thoughtsTokenCount": 100}
    end = {"modelVersion": served.version, "usageMetadata": usage}
    if "stream" not in served.path:
        call = {"functionCall": {"name": "look_up", "args": {"word": "refund"}}}
        return _plain(chunk(call if served.tool else {"text": served.text}, finishReason="STOP") | end)
    first, second = _halves(served.text)
    return _events([chunk({"text": first}), chunk({"text": second}, finishReason="STOP") | end])


def _bedrock(served):
    end = {"usage": {"inputTokens": READ, "outputTokens": WRITTEN, "totalTokens": READ + WRITTEN}}
    if "stream" not in served.path:
        message = {"role": "assistant", "content": [{"text": served.text}]}
        return _plain({"output": {"message": message}, "stopReason": "end_turn", **end})
    deltas = [{"contentBlockIndex": 0, "delta": {"text": half}} for half in _halves(served.text)]
    events = [
        ("messageStart", {"role": "assistant"}),
        *(("contentBlockDelta", delta) for delta in deltas),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", end),
    ]
    return "application/vnd.amazon.eventstream", [_aws_message(*event) for event in events]


def _aws_message(kind, data):
    fields = {b":event-type": kind.encode(), b":message-type": b"event"}
    headers = b"".join(bytes([len(n)]) + n + b"\x07" + len(v).to_bytes(2) + v for n, v in fields.items())
    payload = json.dumps(data).encode()
    start = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = start + zlib.crc32(start).to_bytes(4) + headers + payload
    return message + zlib.crc32(message).to_bytes(4)


def _ollama(served):
    def chunk(text, **more):
        return {
            "model": served.version,
            "message": {"role": "assistant", "content": text},
            "done": False,
            **more,
        }

    end = {"done": True, "prompt_eval_count": READ, "eval_count": WRITTEN}
    if not served.body.get("stream", True):
        return _plain(chunk(served.text, **end))
    chunks = [*map(chunk, _halves(served.text)), chunk("", **end)]
    return "application/x-ndjson", [json.dumps(each).encode() + b"\n" for each in chunks]


_APIS = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/embeddings": _embeddings,
    "/messages": _anthropic,
    "enerateContent": _gemini,
    "/converse": _bedrock,
    "/api/chat": _ollama,
}
