import json
import sys

import jsonschema
import pytest
from chat_server import HANG, KEY, Raw, completion, error, match
from llm_samples import fusion

from onnxproof import InputError, compare
from onnxproof.llm import LlmSettings, Provider, providers, register_provider
from onnxproof.llm.client import Client, Prompt

GOOD = match("L2", "R1")


def run(server, *replies, **settings):
    server.script(*replies)
    return compare(*fusion(), method="llm", llm=server.settings(**settings))


@pytest.mark.parametrize(
    ("provider", "variable", "sent"),
    [
        ("dashscope", "DASHSCOPE_API_KEY", {"model": "qwen-plus", "enable_thinking": False, "max_tokens": 50}),
        ("qwen", "DASHSCOPE_API_KEY", {"model": "qwen-plus", "enable_thinking": False, "max_tokens": 50}),
        ("openai", "OPENAI_API_KEY", {"model": "gpt-4.1-mini", "max_completion_tokens": 50}),
    ],
)
def test_a_provider_sends_its_own_key_and_parameters(server, monkeypatch, provider, variable, sent):
    monkeypatch.setenv(variable, " its-own-key\n")
    run(server, GOOD, provider=provider, model=None, max_tokens=50)
    del server.requests[0]["messages"]
    assert server.requests[0].pop("response_format")["type"] == (
        "json_schema" if provider == "openai" else "json_object"
    )
    assert server.requests[0] == sent | {
        "path": "/v1/chat/completions",
        "authorization": "Bearer its-own-key",
        "temperature": 0.0,
        "seed": 42,
    }


def test_the_schema_of_an_answer_admits_only_what_was_shown(server):
    run(server, GOOD)
    validator = jsonschema.Draft202012Validator(server.requests[0]["response_format"]["json_schema"]["schema"])
    answer = {"action": "match", "candidate": None, "left": "L2", "right": "R1", "rule": "", "confidence": 1}
    assert validator.is_valid(answer) and validator.is_valid(answer | {"candidate": 1, "left": None, "right": None})
    for wrong in {"left": "R1"}, {"right": "R99"}, {"candidate": 7}, {"action": "expand"}:
        assert not validator.is_valid(answer | wrong)


def test_a_server_without_schemas_is_asked_without_one(server):
    server.script(error(400, "json_schema is not supported"), GOOD)
    result = compare(*fusion(), method="llm", llm=server.settings())
    assert ["response_format" in request for request in server.requests] == [True, False]
    assert result.regions[0].source == "llm"


def test_thinking_reads_the_answer_and_the_usage_from_a_stream(server):
    result = run(server, GOOD, provider="qwen", thinking=True, api_key_env="LLM_API_KEY")
    (request,), (call,) = server.requests, result.llm.calls
    assert request["enable_thinking"] and request["stream"] and request["stream_options"] == {"include_usage": True}
    assert call.outcome.endswith("proven") and (call.prompt_tokens, call.completion_tokens) == (100, 20)


def test_a_registered_provider_is_chosen_by_the_environment(server, monkeypatch):
    monkeypatch.setattr(providers, "_providers", dict(providers._providers))
    register_provider(Provider("house", ("LLM_API_KEY",), "house-model", server.url))
    monkeypatch.setenv("LLM_PROVIDER", "house")
    server.script(GOOD, "It fused two nodes.")
    assert compare(*fusion(), method="llm").llm.final_explanation == "It fused two nodes."
    assert server.requests[0]["model"] == "house-model"
    with pytest.raises(ValueError, match="already"):
        register_provider(Provider("house", ("OTHER",)))


def test_the_compatible_provider_tries_its_key_variables_in_order(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "second")
    settings = LlmSettings(provider="openai-compatible", model="m", base_url="http://127.0.0.1/v1")
    assert settings.endpoint().key == KEY
    monkeypatch.setenv("LLM_API_KEY", "")
    assert settings.endpoint().key == "second" and "second" not in repr(settings.endpoint())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "API key is required .* DASHSCOPE_API_KEY"),
        ({"provider": "openai"}, "API key is required .* OPENAI_API_KEY"),
        ({"api_key_env": "NOT_SET_ANYWHERE"}, "API key is required .* NOT_SET_ANYWHERE"),
        ({"api_key_env": KEY}, "name of an environment variable, not the key$"),
        ({"provider": "openai-compatible"}, "needs --model and --base-url"),
        ({"provider": "openai-compatible", "model": "m"}, "needs --base-url"),
        ({"provider": "openai", "thinking": True}, "--thinking is not supported"),
        ({"provider": "acme"}, "no such provider"),
        ({"base_url": "127.0.0.1:8080"}, "--base-url must be"),
        ({"max_hops": 0}, "--max-hops must be at least 1"),
        ({"timeout": float("nan")}, "--timeout"),
        ({"temperature": 3}, "--temperature"),
        ({"agent_context_strategy": "parents_only"}, "--agent-context-strategy must be one of"),
    ],
)
def test_unusable_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        LlmSettings(**settings).endpoint()


def test_a_missing_extra_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(InputError, match="pip install openai"):
        run(server, GOOD)


def test_a_busy_server_is_tried_again_and_each_request_is_recorded(server):
    result = run(server, error(429, "slow down"), Raw(503, "<html>", {"Retry-After": 0}), GOOD)
    assert [call.outcome[:8] for call in result.llm.calls] == ["HTTP 429", "HTTP 503", "L2 and R"]
    assert result.regions[0].source == "llm" and not result.warnings


@pytest.mark.parametrize(
    ("reply", "requests", "warning"),
    [
        (error(500, "broken"), 4, "HTTP 500: broken"),
        (Raw(429, {}, {"Retry-After": 3600}), 1, "HTTP 429"),
        (error(400, "no such thing"), 1, "HTTP 400: no such thing"),
        (Raw(200, "<html>", {"Content-Type": "text/html"}), 1, "no chat completion"),
        (Raw(200, "{"), 1, "no chat completion"),
        (Raw(200, {"choices": []}), 1, "no chat completion"),
    ],
)
def test_a_failing_server_costs_no_verdict(server, reply, requests, warning):
    result = run(server, reply)
    assert result.proven and len(server.requests) == requests
    assert any(warning in text for text in result.warnings)


def test_a_silent_server_times_out_and_is_then_left_alone(server):
    server.script(HANG)
    client = Client(server.settings(timeout=0.05))
    assert [client.ask("anchor", Prompt("a", "b"), essential=True) for _ in range(5)] == [None] * 5
    assert [call.outcome for call in client.calls] == ["timed out after 0.05 s"] * 3


def test_no_call_is_made_after_the_time_limit(server):
    client = Client(server.settings(), deadline=0.0)
    assert client.ask("anchor", Prompt("a", "b"), essential=True) is None and not client.calls


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": "many", "completion_tokens": -1}, "none"])
def test_missing_usage_figures_stay_missing(server, usage):
    (call,) = run(server, completion(json.dumps(GOOD), usage)).llm.calls
    assert (call.prompt_tokens, call.completion_tokens) == (None, None) and call.outcome.endswith("proven")


@pytest.mark.parametrize(
    ("reply", "unreadable"), [("Sure!", 1), (completion(None), 1), (match("L99", "R1"), 0), (match("R1", "L2"), 0)]
)
def test_a_useless_answer_is_asked_for_again(server, reply, unreadable):
    result = run(server, reply, f"```json\n{json.dumps(GOOD)}\n```")
    assert result.regions[0].source == "llm" and result.llm.parse_failures == unreadable
    assert "REFUSED" in server.prompts[1]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "The input is over the limit.", code="context_length_exceeded"),
        error(400, "Range of input length should be [1, 30720]"),
        error(400, "request (900 tokens) exceeds the available context size (512 tokens)"),
    ],
)
def test_a_prompt_over_the_context_is_sent_again_with_a_smaller_window(server, refusal):
    server.script(lambda prompt: refusal if "\nR3 " in prompt else GOOD)
    result = compare(*fusion(), method="llm", llm=server.settings(max_retries=0))
    assert result.llm.calls[0].outcome.startswith("HTTP 400") and result.regions[0].source == "llm"
    assert len(server.prompts[1]) < len(server.prompts[0])


def test_a_parameter_that_the_model_refuses_is_left_out(server):
    result = run(server, error(400, "Unsupported value.", param="temperature"), GOOD)
    assert ["temperature" in request for request in server.requests] == [True, False]
    assert result.regions[0].source == "llm" and any("`temperature`" in text for text in result.warnings)


@pytest.mark.parametrize(("status", "message"), [(401, "key in LLM_API_KEY was refused"), (404, r"404: bad \[key\]")])
def test_a_refused_key_or_model_is_bad_input(server, status, message):
    with pytest.raises(InputError, match=message) as raised:
        run(server, error(status, f"bad {KEY}"))
    assert KEY not in str(raised.value)
