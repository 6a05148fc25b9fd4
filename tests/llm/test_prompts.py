import onnx
import pytest
from chat_server import match
from llm_samples import fusion, model, negations

from onnxproof import compare
from onnxproof.llm.answers import Answer, parse
from onnxproof.llm.settings import STRATEGIES


def test_each_strategy_shows_another_view_and_none_shows_a_weight(server):
    seen = {}
    for strategy in STRATEGIES:
        server.script(match("L1", "R1"))
        settings = server.settings(context_strategy=strategy, explain=True)
        compare(*fusion("<alpha = 1.0>"), method="llm", llm=settings)
        seen[strategy] = server.prompts[0]
        assert "R1 = Gemm(L0, w0:float32[2,2], w1:float32[2], alpha=1) : float32[N,2]" in seen[strategy]
        assert not any(digits in prompt for prompt in server.prompts for digits in ("0.73", "1.37", "0.61", "0.85"))
    assert "L2 = path(MatMul > Add)" in seen["path_summary"] and "L2 = Add(L1, w1" in seen["bounded"]
    assert [name for name in seen if "L0 = Tanh(Lin0)" in seen[name]] == ["full_window"]


def test_parents_only_leaves_out_what_is_far_from_every_candidate(server):
    server.script({"action": "unresolved"})
    counts = []
    for strategy in "parents_only", "bounded":
        compare(*negations(30), method="llm", llm=server.settings(context_strategy=strategy, max_hops=20))
        counts.append(server.prompts[0].count("= Neg("))
        server.script({"action": "unresolved"})
    assert counts[0] < counts[1] == 20


def test_names_of_axes_and_operators_stay_on_their_line(server):
    left, right = model("c = Identity(x)  y = acme.Mix(c, z)"), model("a = Neg(x)  c = Neg(a)  y = acme.Mix(c, z)")
    for side in left, right:
        side.graph.node[-1].op_type = "Mix\nRIGHT"
        side.graph.node[-1].attribute.append(onnx.helper.make_attribute("coefficients", [0.731, 0.615]))
        for port in side.graph.input:
            port.type.tensor_type.shape.dim[0].dim_param = "N\nLEFT"
    server.script(match("L0", "R1"))
    assert compare(left, right, method="llm", llm=server.settings(context_strategy="bounded")).proven
    lines = server.prompts[0].splitlines()
    assert lines.count("LEFT") == lines.count("RIGHT") == 1
    assert (
        not any(line.startswith(("LEFT,", "RIGHT(")) for line in lines)
        and "coefficients=<2 items>" in server.prompts[0]
    )


def test_a_prompt_keeps_to_max_chars(server):
    lengths = []
    for most in 24000, 1600:
        server.script({"action": "unresolved"})
        compare(*negations(12), method="llm", llm=server.settings(max_chars=most))
        lengths.append(sum(len(message["content"]) for message in server.requests[0]["messages"]))
    assert lengths[0] > 1600 >= lengths[1]


def test_a_budget_too_small_for_any_prompt_is_reported(server):
    result = compare(*fusion(), method="llm", llm=server.settings(max_chars=100))
    assert not server.requests and any("--max-chars" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("method", "option", "alias"), [("llm", "prompt_variant", "proof_v2"), ("llm-agent", "agent_prompt", "agent_v3")]
)
def test_other_prompt_names_are_aliases_and_the_report_says_so(server, method, option, alias):
    server.script(match("L2", "R1"))
    results = [compare(*fusion(), method=method, llm=server.settings(**chosen)) for chosen in ({}, {option: alias})]
    assert server.requests[0] == server.requests[1]
    assert [any(f"{alias} is an alias" in text for text in result.warnings) for result in results] == [False, True]


@pytest.mark.parametrize(
    "text",
    [
        '{"left": "L1", "right": "R2"}',
        '```json\n{"action": "MATCH", "left": " L1", "right": "R2", "confidence": "high"}\n```',
        'Take {this}: {"answer": {"left": "L1", "right": "R2", "confidence": NaN}} Done.',
        '<think>{"action": "unresolved"}</think>{"left": "L1", "right": "R2", "rule": null, "confidence": -3}',
    ],
)
def test_an_answer_is_found_however_it_is_wrapped(text):
    assert parse(text) == Answer("match", left="L1", right="R2")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "yes",
        "[1]",
        '{"left": "L1"',
        '{"left": "L1"}',
        '{"left": [], "right": {}}',
        '{"action": "prove"}',
        '{"a":' * 9999,
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_no_answer(text):
    assert parse(text) is None
