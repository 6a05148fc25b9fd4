"""A proof and an analysis carry over to an equal layer, and no layer inherits a fact about another's weights."""

import numpy as np
import pytest
from proof_samples import compared, is_proven, kernel_for, normal

from onnxproof.analysis import nodes
from onnxproof.kernel.steps import Enter, Equal, Proof, Refused, Repeat

LAYERS = 12
SIGNATURE = "(float[N, 4] h0) => (float[?, ?] y)"


def stack(layer, changed=None, odd_one=7):
    layers = (changed if changed and n == odd_one else layer for n in range(LAYERS))
    return " ".join(text.format(n=n, m=n + 1) for n, text in enumerate(layers)) + f" y = Neg (h{LAYERS})"


SCALED = "p{n} = MatMul (h{n}, w{n}) q{n} = Mul (p{n}, s{n}) h{m} = Tanh (q{n})"
FOLDED = "q{n} = MatMul (h{n}, v{n}) h{m} = Tanh (q{n})"
WEIGHTS = {f"w{n}": normal(n, 4, 4) for n in range(LAYERS)} | {f"s{n}": normal(99 - n, 4) for n in range(LAYERS)}
WEIGHTS |= {f"v{n}": WEIGHTS[f"w{n}"] * WEIGHTS[f"s{n}"] for n in range(LAYERS)}


def test_equal_layers_are_analysed_and_proven_once(monkeypatch):
    runs, run = [], nodes._run_encoding
    monkeypatch.setattr(nodes, "_run_encoding", lambda scope, hints: runs.append(scope) or run(scope, hints))
    steps = compared(stack(SCALED), stack(FOLDED), SIGNATURE, **WEIGHTS).certificate.manifest["steps"]
    assert sum("repeats" in step for step in steps) >= LAYERS - 3
    assert len(runs) < LAYERS * 2


def test_one_wrong_weight_among_equal_layers():
    weights = WEIGHTS | {"v7": WEIGHTS["v7"] * np.float32(1.00001)}
    assert compared(stack(SCALED), stack(FOLDED), SIGNATURE, **weights).certificate is None


@pytest.mark.parametrize(
    "changed",
    [FOLDED.replace("v{n}", "v6"), FOLDED.replace("(h{n},", "(h6,"), FOLDED.replace("MatMul", "Gemm <transB = 1>")],
    ids=["weights of another layer", "wiring", "attribute"],
)
def test_one_different_layer_among_equal_ones(changed):
    assert compared(stack(SCALED), stack(FOLDED, changed), SIGNATURE, **WEIGHTS).certificate is None


@pytest.mark.parametrize("second", [np.array([1, 2, -3, 4], "f"), np.array([1, 2, 0, 4], "f")], ids=["sign", "zero"])
def test_a_layer_inherits_no_sign(second):
    left = "r0 = Sqrt (a) p = Div (r0, r0) h = Mul (h0, p) r1 = Sqrt (b) q = Div (r1, r1) y = Mul (h, q)"
    weights = {"a": np.array([1, 2, 3, 5], "f"), "b": second}
    assert compared(left, "y = Identity (h0)", SIGNATURE, **weights).certificate is None


def twice(left, right, **weights):
    """A kernel that has proven the first of two layers of one node each."""
    kernel = kernel_for(f"h = {left[0]} y = {left[1]}", f"h = {right[0]} y = {right[1]}", **weights)
    kernel.apply(Enter(0))
    kernel.apply(Equal("R0.0", "L0.0", None, Proof(("L0.0", "R0.0"), citations=((), ()))))
    kernel.apply(Enter(1))
    return kernel, Equal("R1.0", "L1.0", None, Repeat(("L1.0", "R1.0")))


def test_a_repeat_needs_goals_of_the_same_form():
    signature = {"signature": "(float[N] x, float[N] z, float[N] u) => (float[?] y)"}
    kernel, step = twice(["Add (x, z)", "Add (z, u)"], ["Add (z, x)", "Add (u, z)"], **signature)
    assert kernel.apply(step).queries
    for left, right in (("Sub (z, u)", "Sub (u, z)"), ("Add (z, u)", "Add (u, x)")):
        kernel, step = twice(["Add (x, z)", left], ["Add (z, x)", right], **signature)
        with pytest.raises(Refused, match="no earlier step"):
            kernel.apply(step)


def test_a_repeat_inherits_no_element_of_a_weight():
    """A bias of one element per place is read at a fixed index, which puts the number itself into the goal."""
    left = "a = Gather (p, first) h = Mul (x, a) b = Gather (q, first) y = Mul (x, b)"
    weights = {"p": [0.1, 0.3], "q": [0.2, 0.3], "first": 0, "c": 0.1, "d": 0.1}
    kernel = kernel_for(left, "h = Mul (x, c) y = Mul (x, d)", **weights)
    kernel.apply(Enter(0))
    kernel.apply(Equal("R0.0", "L1.0", None, Proof(("L1.0", "R0.0"), citations=((), ()))))
    kernel.apply(Enter(1))
    with pytest.raises(Refused, match="tensors of its own"):
        kernel.apply(Equal("R1.0", "L3.0", None, Repeat(("L3.0", "R1.0"))))


def test_a_repeat_checks_its_own_constant_facts():
    layer, mask = "p{n} = Where (t{n}, h{n}, zero) h{m} = Cos (p{n})", np.tril(np.ones((5, 5), bool))
    left = stack("p{n} = Trilu <upper = 0> (h{n}) h{m} = Cos (p{n})")
    signature, weights = "(float[5, 5] h0) => (float[?, ?] y)", {f"t{n}": mask for n in range(LAYERS)}
    assert compared(left, stack(layer), signature, zero=0.0, **weights).certificate
    weights[f"t{LAYERS - 1}"] = mask ^ (np.arange(25).reshape(5, 5) == 3)
    assert compared(left, stack(layer), signature, zero=0.0, **weights).certificate is None


@pytest.mark.parametrize("node", ["Slice (x, start, {})", "Range (zero, {}, one)"])
def test_a_node_does_not_inherit_a_shape_that_an_operand_s_value_decides(node):
    shape = "[1]" if "Slice" in node else ""
    signature = f"(float[N] x, int64{shape} a, int64{shape} b) => (int64[1] y)"
    left = f"p = {node.format('a')} q = {node.format('b')} y = Shape (q)"
    weights = {"start": [0], "zero": 0, "one": 1}
    assert not is_proven(left, f"p = {node.format('a')} y = Shape (p)", signature, **weights)
    assert is_proven(left, f"p = {node.format('b')} y = Shape (p)", signature, **weights)
