"""What `proven` promises, by pairs: each wrong rewrite beside a twin that is right."""

import numpy as np
import pytest
from proof_samples import VECTOR, compared, is_proven, model, normal

from onnxproof import compare

NUMBERS = {"zero": 0.0, "one": 1.0, "inf": -np.inf, "low": -10000.0, "i0": [0], "i4": [4], "big": 1e6}
INTEGERS = "(int32[N] x) => (int32[?] y)"
POSITIVE = "a = Abs (x) p = Add (a, one) "


@pytest.mark.parametrize(
    ("left", "wrong", "twin"),
    [
        ("y = Div ({0}, {0})", "z = Mul (x, zero) y = Add (z, one)", POSITIVE),
        ("l = Log ({0}) y = Mul (l, zero)", "y = Mul (x, zero)", POSITIVE),
        ("l = Log ({0}) y = Exp (l)", "y = Identity ({0})", POSITIVE),
        ("s = Sqrt ({0}) y = Mul (s, s)", "y = Identity ({0})", POSITIVE),
        ("r = Reciprocal ({0}) y = Sub (r, r)", "y = Mul (x, zero)", POSITIVE),
    ],
)
def test_field_laws_need_finite_values(left, wrong, twin):
    assert not is_proven(left.format("x"), wrong.format("x"), **NUMBERS)
    assert is_proven(twin + left.format("p"), twin + wrong.format("p"), **NUMBERS)


def test_a_kind_is_carried_through_matched_nodes():
    shared = "l = Log (x) t = Transpose (l) n = Neg (t) "
    assert not is_proven(shared + "y = Sub (n, n)", shared + "y = Mul (x, zero)", **NUMBERS)


def test_an_infinity_in_a_default_is_inside_the_claim():
    signature = "(float[2] x, float[2] m) => (float[2] y)"
    pair = "z = Mul (m, zero) y = Add (x, z)", "y = Identity (x)"
    assert is_proven(*pair, signature, zero=0.0, m=[0.0, -5.0])
    assert not is_proven(*pair, signature, zero=0.0, m=[0.0, -np.inf])


def test_integers_truncate_and_wrap():
    two = np.array(2, np.int32)
    assert is_proven("y = Add (x, x)", "y = Mul (x, two)", INTEGERS, two=two)
    assert not is_proven("h = Div (x, two) y = Mul (h, two)", "y = Identity (x)", INTEGERS, two=two)
    assert not is_proven("h = Mul (x, two) y = Div (h, two)", "y = Identity (x)", INTEGERS, two=two)


def test_a_cast_that_can_lose_is_not_the_identity():
    assert is_proven("h = Cast <to = 11> (x) y = Cast <to = 1> (h)", "y = Identity (x)")
    assert not is_proven("h = Cast <to = 10> (x) y = Cast <to = 1> (h)", "y = Identity (x)")
    through = "e = Exp (x) d = Cast <to = 11> (e) h = {} (d) y = Cast <to = 1> (h)"
    assert is_proven(through.format("Transpose"), "y = Exp (x)")
    assert not is_proven(through.format("Sqrt"), "e = Exp (x) y = Sqrt (e)")
    narrowed = "h = Cast <to = 10> ({}) f = Cast <to = 1> (h) y = Add (x, f)"
    assert is_proven("y = Add (x, one)", narrowed.format("one"), **NUMBERS)
    assert not is_proven("y = Add (x, big)", narrowed.format("big"), **NUMBERS)


def test_every_size_counts():
    pair = "y = Slice (x, i0, i4)", "y = Identity (x)"
    assert not is_proven(*pair, **NUMBERS)
    assert is_proven(*pair, options={"assume": ["N <= 4"]}, **NUMBERS)


def test_a_tensor_is_not_its_reversal_when_sizes_are_solved_in_turn():
    signature = "(float[C] z, float[A] p, float[B] q) => (int64[?] y)"
    count = "n = Size (z) r = Range (nought, n, unit) "
    weights = {"nought": 0, "unit": 1, "back": [-1], "start": [-(2**63)], "i0": [0]}
    options = {"assume": ["C == 2*B", "A == B"]}
    reverse = "y = Slice (r, back, start, i0, back)"
    assert not is_proven(count + "y = Identity (r)", count + reverse, signature, options=options, **weights)


def test_an_unknown_rank_survives_a_branch():
    branches = "then_branch = t () => (float[] p) { p = Relu (x) }, else_branch = e () => (float[] q) { q = Neg (x) }"
    left, right = f"y = If (c) <{branches}>", f"h = If (c) <{branches}> y = Reshape (h, flat)"
    assert not is_proven(left, right, "(float[] x, bool c) => (float[] y)", flat=[-1])


def test_an_empty_part_of_a_concatenation_says_nothing_of_its_other_axes():
    signature = "(float[0, A] p, float[2, B] q) => (int64[1] y)"
    left, right = (f"c = Concat <axis = 0> (p, q) y = Shape <start = 1> ({name})" for name in "pq")
    assert not is_proven(left, right, signature)


def test_declared_shapes_of_outputs_are_not_believed():
    assert not is_proven("y = Identity (x)", "y = Reshape (x, i4)", "(float[N] x) => (float[4] y)", **NUMBERS)


@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        ("(float[N] x) => (float[N] z)", "no output"),
        ("(float[N] x, float[N] w) => (float[N] y)", "needs the input"),
        ("(double[N] x) => (double[N] y)", "another type"),
        ("(float[N, 1] x) => (float[N, 1] y)", "rank"),
        ("(float[4] x) => (float[4] y)", "4"),
    ],
)
def test_the_interface_must_agree(signature, cause):
    result = compare(model(VECTOR, "y = Relu (x)"), model(signature, "y = Relu (x) z = Relu (x)"))
    assert result.certificate is None and cause in result.conclusion.detail


def test_outputs_have_the_same_kind_of_type():
    right = model("(float[N] x) => (optional(float[N]) y)", "h = Relu (x) y = Optional (h)")
    assert compare(model(VECTOR, "y = Relu (x)"), right).certificate is None


def test_defaults_must_agree():
    signature, body = "(float[N] x, float w) => (float[N] y)", "y = Add (x, w)"
    left = model(signature, body, w=1.0)
    assert compare(left, model(signature, body, w=2.0)).conclusion.code == "rejected"
    assert compare(left, model(signature, body)).conclusion.code == "rejected"
    folded = compare(left, model(VECTOR, body, w=1.0))
    assert folded.certificate is not None and "keeps its default" in folded.assumptions[0]


def test_masks_saturate_only_if_assumed_and_only_where_a_row_keeps_an_entry():
    def proven(mask, **options):
        weights = {"finite": np.where(mask, 0, -10000).astype("f"), "hard": np.where(mask, 0, -np.inf).astype("f")}
        left, right = (f"h = Add (x, {name}) y = Softmax (h)" for name in weights)
        return is_proven(left, right, "(float[N, 3, 3] x) => (float[N, 3, 3] y)", options=options, **weights)

    assert proven(np.tri(3), assume=["masks saturate"])
    assert not proven(np.tri(3))
    assert not proven(np.tri(3, k=-1), assume=["masks saturate"])


def test_equal_layers_share_queries_but_no_facts():
    def layers(count, fused, spoiled=None):
        weights, body = {}, "h0 = Identity (x) "
        for n in range(count):
            w = normal(n, 16, 16)
            weights |= {f"w{n}": w, f"t{n}": (w if n == spoiled else w.T).copy(), f"b{n}": normal(99 + n, 16)}
            plain = f"m{n} = MatMul (h{n}, w{n}) a{n} = Add (b{n}, m{n})"
            body += f"a{n} = Gemm <transB = 1> (h{n}, t{n}, b{n})" if fused else plain
            body += f" h{n + 1} = Tanh (a{n}) "
        return model("(float[N, 16] x) => (float[N, 16] y)", body + f"y = Neg (h{count})", **weights)

    two, six = (compare(layers(count, False), layers(count, True)).certificate for count in (2, 6))
    assert two.queries.keys() == six.queries.keys() != set()
    assert compare(layers(6, False), layers(6, True, spoiled=4)).certificate is None


def test_a_huge_fill_stays_symbolic():
    fill = "c = ConstantOfShape <value = float[1] {1.0}> (shape) y = Mul (c, x)"
    signature = "(float x) => (float[?, ?] y)"
    assert compared(fill, "y = Expand (x, shape)", signature, shape=[10**6, 10**6]).conclusion.code == "proven"


@pytest.mark.parametrize(("name", "code"), [("side", "proven"), ("?", "rejected"), ("None", "rejected")])
def test_a_placeholder_is_no_name_and_does_not_make_two_axes_equal(name, code):
    signature = "(float[A, A] x) => (int64[2] y)"
    pair = model(signature, "y = Shape (x)"), model(signature, "t = Transpose (x) y = Shape (t)")
    for axis in (axis for side in pair for axis in side.graph.input[0].type.tensor_type.shape.dim):
        axis.dim_param = name
    assert compare(*pair).conclusion.code == code


def test_a_power_of_a_size_is_not_taken_to_wrap_around():
    size, signature = "s = Shape (x) t = Cast <to = 6> (s) ", "(float[N] x) => (int32[1] y)"
    pair = size + "y = Pow (t, two)", size + "y = Mul (t, t)", signature
    assert compared(*pair, two=np.int32(2)).certificate is None
    assert compared(*pair, options={"assume": ["N <= 1000"]}, two=np.int32(2)).certificate


def test_an_empty_part_of_another_shape_takes_no_room():
    left = "c = Concat <axis = 1> (e, x) y = Slice (c, three, five, one)"
    signature, options = "(float[M, 3] e, float[2, 2] x) => (float[?, ?] y)", {"assume": ["M >= 0"]}
    result = compared(left, "y = Identity (x)", signature, options=options, one=[1], three=[3], five=[5])
    assert result.certificate is None


def test_an_empty_default_is_inside_the_claim():
    signature = "(float[N] w) => (int64[1] y)"
    pair = "s = Shape (w) y = Min (s, one)", "y = Identity (one)", signature
    assert compared(*pair, one=[1], w=np.zeros(2, "f")).certificate
    assert compared(*pair, one=[1], w=np.zeros(0, "f")).certificate is None


def test_a_declaration_is_not_inherited_from_another_subgraph():
    def branches(x, y, size):
        then = f"t () => (float[{size}] a) {{ a = Reshape ({x}, h) }}"
        otherwise = f"e () => (float[{size}] b) {{ u = Neg ({x}) b = Reshape (u, h) }}"
        return f"{y} = If (c) <then_branch = {then}, else_branch = {otherwise}> "

    signature = "(float[3] x, float[M] w, bool c, int64[1] h) => (float[?] y, float[?] z)"
    left = branches("x", "y", 3) + branches("w", "z", "?")
    assert compared(left, left, signature).certificate
    assert compared(left, branches("x", "y", 3) + branches("w", "z", 3), signature).certificate is None


def test_a_witness_meets_the_assumption_on_a_mask():
    signature, options = "(int64[B, S] m) => (int64[?, ?] y)", {"assume": ["m is right-padded"]}
    pair = "y = Gather <axis = 1> (m, last)", "y = Gather <axis = 1> (m, first)"
    mask = compared(*pair, signature, options=options, last=[-1], first=[0]).witness.arrays["m"]
    assert mask[:, 0].all() and not mask[:, -1].all()


def test_an_assumption_on_a_boolean_input_holds_in_the_counterexample():
    options = {"assume": ["x == 1"]}
    result = compared("y = Identity (x)", "y = Not (x)", "(bool[N] x) => (bool[?] y)", options=options)
    assert result.conclusion.code == "rejected" and result.witness.arrays["x"].all()


@pytest.mark.parametrize(
    ("declared", "tail", "proven"),
    [
        ("B, 2", "Sigmoid (s)", True),
        ("B, 3", "Sigmoid (s)", False),
        ("C, 2", "Sigmoid (s)", False),
        ("B, 2", "Transpose (s)", False),
    ],
)
def test_a_squeezed_value_may_be_declared_with_its_axes_of_one(declared, tail, proven):
    signature, body = "(float[B, 1, 2] x, float[C] z) => (float[] y)", f"s = Squeeze (x) t = {tail} y = Neg (t)"
    result = compare(model(signature, body), model(f"{signature} <float[{declared}] s>", body))
    assert result.proven == proven
