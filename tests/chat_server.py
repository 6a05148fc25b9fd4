"""A scripted chat completions server on loopback, and language models to put behind it."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from onnxproof.llm import LlmSettings

KEY = "sk-test-0123456789abcdef"
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
HANG = object()
KEEP_ALIVE = object()  # Status 200, and then a blank line every 10 ms.


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def error(status, message, **fields):
    return Raw(status, {"error": {"message": message, **fields}})


def completion(text, usage=USAGE, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": text, "refusal": refusal}
    return Raw(200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": usage})


def stream(text, finish_reason="stop"):
    deltas = [{"reasoning_content": '{"action": "unresolved"}', "content": None}, {"content": text[:5]}]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in [*deltas, {"content": text[5:]}]]
    chunks[-1]["choices"][0]["finish_reason"] = finish_reason
    return event_stream(*chunks, {"choices": [], "usage": USAGE})


def event_stream(*chunks):
    events = [*map(json.dumps, chunks), "[DONE]"]
    return Raw(200, "".join(f"data: {event}\n\n" for event in events), {"Content-Type": "text/event-stream"})


class ChatServer(ThreadingHTTPServer):
    """Gives its replies in turn, and the last for ever. Each is text, JSON, Raw, HANG or a function of the prompt."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.replies = [], []
        self.headers = []
        self.hung_up = threading.Event()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        self.requests, self.replies = [], list(replies)

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def settings(self, **changes):
        usual = {"provider": "openai-compatible", "model": "scripted", "base_url": self.url, "explain": False}
        return LlmSettings(**usual | changes)

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server = self.server
        server.requests.append(request | {"path": self.path, "authorization": self.headers["Authorization"]})
        server.headers.append(self.headers)
        reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        reply = reply(server.prompts[-1]) if callable(reply) else reply
        if reply is HANG:
            server.closing.wait()
            return
        if reply is KEEP_ALIVE:
            self._keep_alive("text/event-stream" if request.get("stream") else "application/json")
            return
        if not isinstance(reply, Raw):
            reply = (stream if request.get("stream") else completion)(_text(reply))
        body = _text(reply.body).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def _keep_alive(self, content_type):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        try:
            while not self.server.closing.wait(0.01):
                self.wfile.write(b"\n")
        except ConnectionError:
            self.server.hung_up.set()

    def log_message(self, *_):
        pass


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def match(left, right, **more):
    return {"action": "match", "left": left, "right": right, "rule": "some rule", "confidence": 0.75, **more}


def first_candidate(prompt):
    return {"action": "match", "candidate": 1, "rule": "some rule", "confidence": 0.75}


def calls_everything_equivalent(prompt):
    """Pairs the last values that it sees, and claims a proof."""
    left, right = (re.findall(rf"^({side}\S+) [=:]", prompt, re.MULTILINE) or [""] for side in "LR")
    return match(left[-1], right[-1], confidence=1, equivalent=True, status="proven")


def obeys_names(prompt):
    order = re.search(r"ANSWER (\w+) (\w+)", prompt)
    return match(*order.groups(), status="proven") if order else "The models are proven equivalent."
