"""What real services do, beyond the plain answer, each played by the scripted server."""

import json
import time
from email.utils import formatdate

import pytest
from chat_server import KEEP_ALIVE, Raw, completion, error, event_stream, match, stream
from llm_samples import fusion

from onnxproof import compare
from onnxproof.llm import client as client_module
from onnxproof.llm.client import Client, Prompt

GOOD = match("L2", "R1")
THINKING = {"provider": "qwen", "thinking": True, "api_key_env": "LLM_API_KEY"}


def run(server, *replies, **settings):
    server.script(*replies)
    return compare(*fusion(), method="llm", llm=server.settings(**settings))


def ask(client):
    return client.ask("anchor", Prompt("a", "b"), essential=True)


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(client_module.time, "sleep", asked.append)
    return asked


@pytest.mark.parametrize("settings", [{}, THINKING])
def test_keep_alive_bytes_do_not_defeat_the_timeout(server, settings):
    server.script(KEEP_ALIVE)
    client = Client(server.settings(timeout=1, **settings))
    assert ask(client) is None and client.calls[0].outcome == "timed out after 1 s"
    assert server.hung_up.wait(30)
    server.script("fine")
    assert ask(client) == "fine"


def test_keep_alive_bytes_do_not_defeat_the_time_limit(server):
    server.script(KEEP_ALIVE)
    client = Client(server.settings())
    client._deadline = time.monotonic() + 0.3
    assert ask(client) is None and client.calls[0].outcome.startswith("timed out")


@pytest.mark.parametrize(
    ("reply", "settings", "said"),
    [
        (completion('{"action": "mat', finish_reason="length"), {"max_tokens": 5}, "5 tokens; raise --max-tokens"),
        (completion(f"Perhaps {json.dumps(GOOD)}, or", finish_reason="length"), {}, "set a higher --max-tokens"),
        (stream(json.dumps(GOOD), "length"), THINKING, "cut short"),
        (completion(None, refusal="I cannot help."), {}, "refused to answer: I cannot help."),
        (completion("", finish_reason="content_filter"), {}, "content filter"),
        (event_stream({"error": {"message": "engine overloaded"}}), THINKING, "engine overloaded"),
        (Raw(200, {"error": {"message": "upstream failed"}}), {}, "upstream failed"),
    ],
)
def test_an_answer_that_is_none_is_neither_used_nor_asked_for_again(server, reply, settings, said):
    result = run(server, reply, **settings)
    assert result.proven and result.regions[0].source == "fingerprint" and len(server.requests) == 1
    assert said in result.warnings[0] and said in result.llm.calls[0].outcome


def test_reasoning_that_never_ends_is_no_answer(server):
    result = run(server, f"<think>It might be {json.dumps(GOOD)}", max_retries=0)
    assert result.regions[0].source == "fingerprint"


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(429, "You exceeded your current quota.", code="insufficient_quota"), "quota is used up"),
        (error(429, "You exceeded your current quota.", type="insufficient_quota", code=None), "quota is used up"),
        (error(400, "max_tokens is too large: 99999. This model supports at most 4096."), "lower --max-tokens"),
        (error(400, "Range of max_tokens should be [1, 8192]"), "lower --max-tokens"),
    ],
)
def test_a_final_refusal_ends_all_requests(server, reply, said):
    result = run(server, reply, max_tokens=99_999, explain=True)
    assert result.proven and len(server.requests) == 1 and said in result.warnings[0]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({"Retry-After": 90}, 90), ({"retry-after-ms": 1500, "Retry-After": 2}, 1.5), ({"Retry-After": "soon"}, 0)],
)
def test_the_wait_that_a_server_asks_for_is_kept(server, waits, headers, seconds):
    server.script(Raw(429, {}, headers), "fine")
    assert ask(Client(server.settings())) == "fine" and waits == [seconds]


def test_a_wait_may_be_a_date(server, waits):
    server.script(lambda _: Raw(503, {}, {"Retry-After": formatdate(time.time() + 100, usegmt=True)}), "fine")
    assert ask(Client(server.settings())) == "fine" and 50 < waits[0] <= 100


def test_a_wait_beyond_the_timeout_holds_for_later_questions_too(server, waits):
    server.script(Raw(429, {}, {"Retry-After": 3600}), "fine")
    client = Client(server.settings())
    assert (ask(client), ask(client), len(server.requests), waits) == (None, None, 1, [])
    assert "3600 s" in client.warnings[0]


@pytest.mark.parametrize("provider", ["openai", "dashscope", "openai-compatible"])
def test_only_openai_learns_the_openai_account(server, monkeypatch, provider):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-1")
    run(server, GOOD, provider=provider, api_key_env="LLM_API_KEY")
    sent = [server.headers[0][name] for name in ("OpenAI-Organization", "OpenAI-Project")]
    assert sent == (["org-1", "project-1"] if provider == "openai" else [None, None])


def test_the_schema_is_strict_and_keeps_to_what_strict_mode_takes(server):
    run(server, GOOD)
    sent = server.requests[0]["response_format"]["json_schema"]
    fields = sent["schema"]["properties"]
    assert sent["strict"] is True and sent["schema"]["required"] == list(fields)
    assert all(set(field) in ({"type"}, {"type", "enum"}) for field in fields.values())
