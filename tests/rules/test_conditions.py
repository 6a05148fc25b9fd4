"""Each side condition of each pattern rule, with a near miss. The prover takes no part: a whole pair is one region."""

import math

import numpy as np
import pytest
from certificate_samples import NORM, model, normal
from rewrite_samples import between_transposes, conv_batchnorm, gelu, gemm, identity, scaled, two_transposes

from onnxproof.model.load import load_model
from onnxproof.result import Boundary, Conclusion, ProofDetails, Region, Result
from onnxproof.rules.cross_check import BUILT_IN, cross_checked

GEMM, IDENTITY, DOUBLE, ELEMENTWISE, GELU, CONV = (rule.id for rule in BUILT_IN)
VECTORS = "(float[N] a, float[N] b) => (float[N] y)"


def judged(*protos):
    left, right = map(load_model, protos)
    ids = (tuple(node.id for node in side.graph.nodes) for side in (left, right))
    region = Region(0, "structural", *ids, (), (), "y", "y", (Boundary("exit", "y", "y"),), ProofDetails())
    result = cross_checked(Result(left, right, Conclusion("structural", "", ""), (region,)), BUILT_IN)
    assert result.warnings == ()
    return result.regions[0]


def copies(kept):
    return model(VECTORS, "i = Identity (a) y = Identity (i)"), model(VECTORS, f"y = Identity ({kept})")


def as_input(name, pair):
    """Both models list the initializer as an input, so a caller may replace it."""
    for proto in pair:
        stored = next(tensor for tensor in proto.graph.initializer if tensor.name == name)
        proto.graph.input.add(name=name).type.tensor_type.elem_type = stored.data_type
        for size in stored.dims:
            proto.graph.input[-1].type.tensor_type.shape.dim.add(dim_value=size)
    return pair


def without_shape(pair):
    for proto in pair:
        proto.graph.input[0].type.tensor_type.ClearField("shape")
    return pair


HOLDS = [
    (GEMM, gemm()),
    (GEMM, gemm(add="b, p")),
    (GEMM, gemm("<alpha = 1.0, beta = 1.0, transA = 0>")),
    (GEMM, gemm("<transB = 1>", w=(normal(0, 4, 4) * 3).T.copy())),
    (GEMM, gemm(both_b=normal(1, 1, 1))),
    (GEMM, gemm(kind="int32")),
    (IDENTITY, copies("a")),
    (DOUBLE, two_transposes()),
    (DOUBLE, two_transposes(None, None)),
    (DOUBLE, two_transposes(None, (2, 1, 0))),
    (ELEMENTWISE, between_transposes()),
    (ELEMENTWISE, between_transposes("Sub (t, u)", "Sub (a, b)")),
    (ELEMENTWISE, between_transposes("Sub (t, u)", "Sub (a, b)", None, None)),
    (ELEMENTWISE, between_transposes("Mul (t, two)", "Mul (a, two)")),
    (ELEMENTWISE, between_transposes("Elu <alpha = 2.0> (t)", "Elu <alpha = 2.0> (a)")),
    (GELU, gelu()),
    (GELU, gelu("Mul (inverse, x)")),
    (GELU, gelu(tail="m = Mul (half, x) y = Mul (a, m)")),
    (GELU, gelu(tail="m = Mul (a, half) y = Mul (x, m)")),
    (GELU, gelu(after='Gelu <approximate = "none"> (x)')),
    (GELU, gelu(after="com.microsoft.Gelu (x)", opset=13)),
    (CONV, conv_batchnorm()),
    (CONV, conv_batchnorm(bias=False)),
    (CONV, conv_batchnorm(norm="<epsilon = 0.25>", epsilon=0.25)),
    (CONV, conv_batchnorm(folded="<strides = [1, 1], kernel_shape = [3, 3], group = 1>")),
]
FAILS = [
    (GEMM, "alpha is 1", gemm("<alpha = 2.0>")),
    (GEMM, "beta is 1", gemm("<beta = 2.0>")),
    (GEMM, "transA undoes a transpose", gemm("<transA = 1>")),
    (GEMM, "transB undoes a transpose", gemm("<transB = 1>")),
    (GEMM, "the factors are the same", gemm(w=normal(7, 4, 4))),
    (GEMM, "in the same order", gemm(operands="w, x, b")),
    (GEMM, "the bias is the same", gemm(b=normal(7, 4))),
    (GEMM, "the bias is the same", gemm(add="p, p")),
    (GEMM, "Gemm takes the type", gemm(kind="int32", opset=8)),
    (GEMM, "both factors are matrices", gemm(x="B, M, 4")),
    (GEMM, "both factors are matrices", gemm(x="4")),
    (GEMM, "the bias broadcasts", gemm(both_b=normal(1, 1, 1, 4))),
    (GEMM, "the bias broadcasts", gemm(x="1, 4", both_b=normal(1, 3, 4))),
    (IDENTITY, "the Identity's input takes its place", copies("b")),
    (DOUBLE, "the second Transpose undoes the first", two_transposes(back=(1, 2, 0))),
    (DOUBLE, "the second Transpose undoes the first", two_transposes(None, (0, 2, 1))),
    (DOUBLE, "has the input's rank", two_transposes((1, 0), (1, 0))),
    (DOUBLE, "is a permutation", two_transposes((0, 0, 1), (0, 1, 2))),
    (DOUBLE, "input takes their place", two_transposes(kept="b")),
    (ELEMENTWISE, "the last Transpose undoes each", between_transposes(back=(1, 2, 0))),
    (ELEMENTWISE, "the elementwise operators are the same", between_transposes(after="Tanh (a)")),
    (ELEMENTWISE, "the attributes are the same", between_transposes("Elu <alpha = 2.0> (t)", "Elu (a)")),
    (ELEMENTWISE, "the numbers of operands", between_transposes("Sum (t, u)", "Sum (a, b, b)")),
    (ELEMENTWISE, "the transposed operands are the same", between_transposes("Sub (t, u)", "Sub (b, a)")),
    (ELEMENTWISE, "is a scalar", between_transposes("Mul (t, row)", "Mul (a, row)")),
    (ELEMENTWISE, "is a scalar", between_transposes("Mul (t, vector)", "Mul (a, vector)")),
    (ELEMENTWISE, "the scalar operands are the same", between_transposes("Mul (t, two)", "Mul (a, three)")),
    (ELEMENTWISE, "have one rank", between_transposes("Add (t, u)", "Add (a, b)", None, None, b="N, N")),
    (GELU, "the opset has Gelu", gelu(opset=19)),
    (GELU, "Gelu is not approximated", gelu(after='Gelu <approximate = "tanh"> (x)')),
    (GELU, "all read the same input", gelu(after="Gelu (other)")),
    (GELU, "all read the same input", gelu("Div (other, root)")),
    (GELU, "all read the same input", gelu("Div (root, x)")),
    (GELU, "the constant is 0.5", gelu(half=0.50001)),
    (GELU, "the constant is 1", gelu(one=1.00001)),
    (GELU, "the constant is 1.41421356", gelu(root=1.4142)),
    (GELU, "the constant is 0.707106781", gelu("Mul (x, root)")),
    (GELU, "0.5 is a float scalar", gelu(half=[0.5, 0.5])),
    (GELU, "a scalar adds no axis", gelu(root=[[[math.sqrt(2)]]])),
    (CONV, "in inference mode", conv_batchnorm(norm="<training_mode = 1>")),
    (CONV, "one value a channel", conv_batchnorm(norm="<spatial = 0>", opset=7)),
    (CONV, "both read the same input", conv_batchnorm(source="other")),
    (CONV, "the weights have one form", conv_batchnorm(w=normal(0, 4, 3, 1, 1))),
    (CONV, "the same attributes", conv_batchnorm(folded="<pads = [1, 1, 1, 1]>")),
    (CONV, "the same attributes", conv_batchnorm(conv="<dilations = [2, 1]>")),
    (CONV, "one float for each channel", conv_batchnorm(mean=NORM["mean"][:1])),
    (CONV, "variance + epsilon is positive", conv_batchnorm(variance=-NORM["variance"])),
    (CONV, "the bias is", conv_batchnorm(norm="<epsilon = 0.001>")),
    (CONV, "the bias is", conv_batchnorm(spoil=scaled("b", 2, 1.0001))),
    (CONV, "the weight is W * scale", conv_batchnorm(spoil=scaled("w", (3, 2, 0, 1), 1.000002))),
]
CANNOT_TELL = [
    (GEMM, "the opsets are 7 or later", gemm(opset=6)),
    (GEMM, "both factors are matrices", without_shape(gemm())),
    (GEMM, "the bias broadcasts", gemm(both_b=normal(1, 3, 4))),
    (ELEMENTWISE, "the opsets are 7 or later", between_transposes(opset=6)),
    (ELEMENTWISE, "a scalar operand adds no axis", without_shape(between_transposes("Mul (t, deep)", "Mul (a, deep)"))),
    (GELU, "is a constant", gelu("Div (x, given)")),
    (CONV, "the weight is a constant", as_input("w", conv_batchnorm())),
]
NO_MATCH = [
    gemm(operands="x, w"),
    identity(),
    between_transposes("Softmax (t)", "Softmax (a)"),
    gelu(tail="m = Mul (x, a) y = Add (m, half)"),
    gelu(tail="m = Mul (x, a) n = Mul (m, half) y = Neg (n)"),
]
both_ways = pytest.mark.parametrize("step", [1, -1], ids=["forward", "backward"])


@both_ways
@pytest.mark.parametrize(("rule", "pair"), HOLDS)
def test_the_rule_holds(rule, pair, step):
    region = judged(*pair[::step])
    assert (region.rule_id, region.cross_check.rule_verdict) == (rule, "holds"), region.cross_check.detail


@both_ways
@pytest.mark.parametrize(("rule", "condition", "pair"), FAILS)
def test_a_near_miss_fails_on_its_condition(rule, condition, pair, step):
    region = judged(*pair[::step])
    assert (region.rule_id, region.cross_check.rule_verdict) == (rule, "fails"), region.cross_check.detail
    assert condition in region.cross_check.detail


@pytest.mark.parametrize(("rule", "condition", "pair"), CANNOT_TELL)
def test_what_the_rule_cannot_see_gives_no_verdict(rule, condition, pair):
    region = judged(*pair)
    assert (region.rule_id, region.cross_check.rule_verdict) == (rule, None), region.cross_check.detail
    assert "cannot tell whether" in region.cross_check.detail and condition in region.cross_check.detail


@pytest.mark.parametrize("pair", NO_MATCH)
def test_another_form_matches_no_rule(pair):
    assert judged(*pair).rule_id is None


def test_a_weight_of_another_type_is_another_weight():
    same_bits = (normal(0, 4, 4) * 3).view(np.int32)
    assert judged(*gemm(w=same_bits)).cross_check.rule_verdict == "fails"
