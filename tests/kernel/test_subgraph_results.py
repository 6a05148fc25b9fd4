"""onnxruntime gives wrong values, or fails, for some results of a subgraph that are right as ONNX defines them."""

import pytest
from onnx.numpy_helper import from_array
from proof_samples import compared, is_proven, model, normal

from onnxproof import compare

SCANNED = "(float[N, 2] x, float[2] z) => (float[2] y, float[?, 2] all)"


def scan(results, nodes):
    ports = ", ".join(f"float[2] {name}" if name != "unranked" else f"float[] {name}" for name in results.split())
    body = f"g (float[2] s, float[2] e) => ({ports}) {{ t = Add (s, e) {nodes} }}"
    return f"y, all = Scan <num_scan_inputs = 1, body = {body}> (z, x)"


@pytest.mark.parametrize("returned", ["t", "s", "e"])
def test_each_result_of_a_scan_needs_a_node_of_its_own(returned):
    copied = scan("t o", f"o = Identity ({returned})")
    assert is_proven(copied, scan("t o", f"p = Neg ({returned}) o = Neg (p)"), SCANNED)
    assert not is_proven(copied, scan(f"t {returned}", ""), SCANNED)
    assert not is_proven(scan(f"t {returned}", ""), copied, SCANNED)


def test_each_result_of_a_scan_needs_a_rank():
    nodes = "a = Neg (axis) p = Unsqueeze (t, a) {} = Squeeze (p, a)"
    left = scan("t o", "o = Identity (t)")
    assert is_proven(left, scan("t o", nodes.format("o")), SCANNED, axis=[0])
    assert not is_proven(left, scan("t unranked", nodes.format("unranked")), SCANNED, axis=[0])


def test_a_loop_that_returns_its_counter_needs_a_copy():
    def loop(result, nodes):
        body = f"g (int64 i, bool c) => (bool d, int64 {result}) {{ d = Identity (c) {nodes} }}"
        return f'y = Loop (rounds, "") <body = {body}>'

    signature, copied = "(float[N] x) => (int64[?] y)", loop("t", "t = Identity (i)")
    assert is_proven(copied, loop("t", "t = Abs (i)"), signature, rounds=3)
    assert not is_proven(copied, loop("i", ""), signature, rounds=3)


def branches(outputs, second, nodes):
    taken = f"g () => (float[?] p, float[?] {second}) {{ p = Relu (x) {nodes} }}"
    other = "h () => (float[?] u, float[?] v) { u = Neg (x) v = Abs (x) }"
    return f"{outputs} = If <then_branch = {taken}, else_branch = {other}> (c)"


def test_a_branch_that_returns_one_value_twice_needs_a_copy():
    signature, copied = "(float[N] x, bool c) => (float[?] y, float[?] w)", branches("y, w", "q", "q = Identity (p)")
    assert is_proven(copied, branches("y, w", "q", "q = Relu (x)"), signature)
    assert not is_proven(copied, branches("y, w", "p", ""), signature)


def test_an_if_that_omits_a_result_does_not_load():
    left, right = (branches(outputs, "q", "q = Sin (x)") for outputs in ("y, w", 'y, ""'))
    assert compared(left, right, "(float[N] x, bool c) => (float[?] y)").conclusion.code == "rejected"


def test_a_body_cannot_store_one_of_its_inputs():
    signature = "(float[2] x, int64 n) => (float[2] y)"
    body = "g (int64 i, bool c, float[2] s) => (bool d, float[2] t) { d = Identity (c) t = Add (s, s) }"
    left, right = (model(signature, f'y = Loop (n, "", x) <body = {body}>') for _ in range(2))
    right.graph.node[0].attribute[0].g.initializer.append(from_array(normal(0, 2), "s"))
    assert compare(left, right).conclusion.code == "rejected"


@pytest.mark.parametrize(("end", "proven"), [(-(2**63), True), (2**63 - 1, False)])
def test_a_result_must_have_the_shape_that_is_inferred_for_it(end, proven):
    taken, other = 'g () => (float[] p) { p = Slice (x, start, end, "", step) }', "h () => (float[] q) { q = Neg (x) }"
    right = f"y = If <then_branch = {taken}, else_branch = {other}> (c)"
    weights = {"start": [2], "end": [end], "step": [-1], "c": True}
    assert is_proven('y = Slice (x, start, end, "", step)', right, "(float[3] x) => (float[] y)", **weights) == proven


def test_a_sequence_map_gives_its_body_the_shapes_of_its_operands():
    def mapped(declared):
        body = f"g (float[?] a, float[{declared}] b) => (float[] c) {{ c = Mul (a, b) }}"
        return f"s = SequenceConstruct (x, x) t = SequenceMap <body = {body}> (s, x) y = Identity (x)"

    assert is_proven("y = Identity (x)", mapped("?"))
    assert compared("y = Identity (x)", mapped("?, ?")).conclusion.code == "rejected"


def test_a_left_model_that_does_not_load_bears_no_counterexample():
    def loop(condition, op):
        body = f"g (int64 i, bool{condition} c, float[?] s) => (bool{condition} d, float[?] t)"
        return f"y = Loop (rounds, go, x) <body = {body} {{ d = Identity (c) t = {op} (s) }}>"

    assert compared(loop("", "Abs"), loop("", "Neg"), rounds=2, go=True).conclusion.code == "rejected"
    conclusion = compared(loop("[1]", "Abs"), loop("[1]", "Neg"), rounds=2, go=True).conclusion
    assert conclusion.code != "rejected" and "the left model does not load" in conclusion.detail
