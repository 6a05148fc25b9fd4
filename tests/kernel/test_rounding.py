"""A stored constant may stand for the value that it rounds, and for no other."""

from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pytest
from proof_samples import compared, is_proven, kernel_for, normal

from onnxproof.algebra.floats import Float
from onnxproof.algebra.reductions import total
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scalars import apply, equal, ite, maximum, to_real
from onnxproof.algebra.terms import const, read
from onnxproof.kernel.allowance import Leeway, check_rounding
from onnxproof.kernel.steps import Enter, Equal, Match, Proof, Refused
from onnxproof.kernel.stored import check_fact

WIDE = "(float[N, 8] x) => (float[?, ?] y)"
A, B = normal(0, 8), normal(1, 8)
RECIPROCAL = {"k": 41.0, "r": np.float32(1) / np.float32(41)}


def real(value):
    return const(Fraction(value), "real")


def nudged(array, steps):
    return (array.view(np.int32) + np.eye(len(array), dtype=np.int32)[3] * steps).view(np.float32)


def stored(c, a=A, b=B):
    """The use of `c`, reads of the three stored tensors, and their types."""
    kernel = kernel_for("y = Sum (a, b, c)", "y = Neg (x)", a=a, b=b, c=c)
    uses = [kernel.context.symbols[f"L0<{slot}"] for slot in range(3)]
    return uses[2], *(read(use.stored, axes(use.shape)) for use in uses)


def test_a_folded_product_is_graded_with_its_deviation():
    result = compared("h = Mul (x, a) y = Mul (h, b)", "y = Mul (x, c)", WIDE, a=A, b=B, c=A * B)
    (rounding,) = result.regions[0].proof_details.roundings
    assert (result.conclusion.code, result.grade) == ("proven", "rounded-constants")
    assert rounding.absolute == pytest.approx(np.abs(A * B - A.astype(float) * B).max(), rel=1e-4)


def test_a_constant_that_was_computed_in_double_and_cast():
    weights = {"d": np.array(0.125**0.5), "c": np.float32(0.125**0.25)}
    assert is_proven("r = Sqrt (d) f = Cast <to = 1> (r) y = Mul (x, f)", "y = Mul (x, c)", **weights)


def test_the_allowance_is_one_roundoff_an_operation():
    use, a, b, _ = stored(A * B)
    assert 0 < check_rounding(use, a * b).units <= 1
    use, a, b, _ = stored(nudged(A * B, 2))
    with pytest.raises(Refused, match=r"more than rounding.*\[3\]"):
        check_rounding(use, a * b)


@pytest.mark.parametrize("place", [3, 70_000, 199_999])
@pytest.mark.parametrize("pruned", [False, True])
def test_one_wrong_element_is_found_among_chunks_that_one_ratio_accepts(place, pruned):
    first, second = normal(0, 200_000), normal(1, 200_000)
    first[place + 1 - 2 * (place % 2)] *= not pruned  # The ratio of its chunk is then NaN.
    product = first * second
    use, a, b, _ = stored(product, first, second)
    assert 0.9 < check_rounding(use, a * b).units <= 1
    product.view(np.int32)[place] += 2
    use, a, b, _ = stored(product, first, second)
    with pytest.raises(Refused, match=rf"more than rounding.*\[{place}\]"):
        check_rounding(use, a * b)


def test_a_copy_must_be_exact():
    use, a, _, c = stored(nudged(A, 1))
    assert check_rounding(use, c).exact
    with pytest.raises(Refused, match="more than rounding"):
        check_rounding(use, a)


def test_a_tiny_weight_is_not_zero():
    a = np.where(np.arange(8) == 3, np.float32(1e-9), A)
    pruned = np.where(np.arange(8) == 3, np.float32(0), a * B)
    assert not is_proven("h = Mul (x, a) y = Mul (h, b)", "y = Mul (x, c)", WIDE, a=a, b=B, c=pruned)


def test_terms_that_cancel_earn_nothing():
    use, a, b, _ = stored(nudged(A, 1))
    for padded in (a + 10**8 - 10**8, (a + b * 10**8) - b * 10**8, (a + 1) * (a + 1) - a * a - a - 1):
        with pytest.raises(Refused, match="more than rounding"):
            check_rounding(use, padded)


def test_terms_that_cancel_behind_a_function_earn_no_more_than_the_cap():
    def padded(a):
        return apply("log", apply("exp", a * Fraction(1, 10**4))) * 10**4

    use, a, _, _ = stored(A + np.float32(1e-6))
    assert not check_rounding(use, padded(a)).exact
    use, a, _, _ = stored(A + np.float32(1e-4))
    with pytest.raises(Refused, match="more than rounding"):
        check_rounding(use, padded(a))


@pytest.mark.parametrize("wrong", [1, 2, 7.9999, 15])
def test_a_difference_of_large_numbers_is_exact(wrong):
    p, q = np.array([1e8, 3e8 + 64], "f"), np.array([1e8 - 8, 64], "f")
    use, a, b, _ = stored(p - q, p, q)
    assert check_rounding(use, a - b).units == 0
    use, a, b, _ = stored(np.array([wrong, 3e8], "f"), p, q)
    with pytest.raises(Refused, match=r"more than rounding.*\[0\]"):
        check_rounding(use, a - b)


def test_a_mask_lends_nothing_to_the_elements_beside_it():
    mask = np.where(np.arange(8) == 0, np.float32(-1e9), np.float32(0))
    use, a, b, _ = stored(A + mask + np.float32(1e-2), A, mask)
    with pytest.raises(Refused, match="more than rounding"):
        check_rounding(use, maximum(a + b + 10**6, -(10**10)) - 10**6)


def test_a_long_float16_sum_earns_no_more_than_storing_it():
    w, v = (normal(seed, 8, 512).astype("e") for seed in (3, 4))
    product = w.astype(float) @ v.astype(float).T
    signature, left = "(float16[N, 8] x) => (float16[?, ?] y)", "t = Transpose (v) m = MatMul (w, t) y = MatMul (x, m)"
    for factor, proven in ((1, True), (1.002, False)):
        assert is_proven(left, "y = MatMul (x, c)", signature, w=w, v=v, c=(product * factor).astype("e")) == proven


@pytest.mark.parametrize("left", ["y = MatMul (x, w)", "t = MatMul (x, w) y = Mul (t, k)"])
def test_a_weight_that_is_stored_in_a_narrower_type_is_a_conversion(left):
    w, signature = normal(3, 8, 8), "(float[N, 8] x) => (float[N, 8] y)"
    right, folded = "v = Cast <to = 1> (c) y = MatMul (x, v)", w * np.float32(3 if "Mul (t" in left else 1)
    assert is_proven(left, right, signature, w=w, k=3.0, c=folded)
    assert not is_proven(left, right, signature, w=w, k=3.0, c=folded.astype("e"))
    assert is_proven(
        "h = Cast <to = 10> (w) v = Cast <to = 1> (h) y = MatMul (x, v)", right, signature, w=w, c=w.astype("e")
    )


def test_a_sine_elsewhere_in_the_goal_earns_no_wider_cap():
    use, a, _, _ = stored(A * np.float32(1.01))
    with pytest.raises(Refused, match="more than rounding"):
        check_rounding(use, a + (a * apply("inv", a) - 1) * 2**18, leeway=Leeway(angle=1e6))


@pytest.mark.parametrize(("angle", "is_accepted"), [(14, False), (1e6, True)])
def test_a_padded_sine_earns_only_what_the_models_own_angles_do(angle, is_accepted):
    use, a, _, _ = stored(A * np.float32(1.01))
    padded = a + (a * apply("inv", a) - 1) * apply("sin", a) * 2**18
    with nullcontext() if is_accepted else pytest.raises(Refused, match="more than rounding"):
        assert check_rounding(use, padded, leeway=Leeway(angle=angle)).units > 10_000, (
            "the deviation must not be flattered"
        )


NORMALISED = "n = ReduceL2 (v, axes) d = Div (g, n) w = Mul (v, d) y = Mul (x, w)"


@pytest.mark.parametrize(
    ("rows", "units", "code"),
    [(4096, 100, "proven"), (4096, 400, "structural"), (4096, 40000, "rejected"), (4, 400, "rejected")],
)
def test_a_long_sum_of_constants_earns_the_root_of_its_length(rows, units, code):
    v, g = normal(0, rows, 2), np.float32([[2, 3]])
    folded = v * (g / np.linalg.norm(v.astype("d"), axis=0)) * (1 + units * 2.0**-24)
    signature = f"(float[{rows}, 2] x) => (float[?, ?] y)"
    result = compared(NORMALISED, "y = Mul (x, c)", signature, v=v, g=g, axes=[0], c=folded.astype("f"))
    assert result.conclusion.code == code


def test_a_padded_sum_earns_only_what_the_models_own_sums_do():
    use, a, _, _ = stored(A * np.float32(1 + 200 * 2.0**-24))
    padded = a * total([2**14], lambda _: Float(a * a)).real * apply("inv", a * a * 2**14)
    assert check_rounding(use, padded, leeway=Leeway(units=256)).units > 190
    with pytest.raises(Refused, match="more than rounding"):
        check_rounding(use, padded, leeway=Leeway(units=32))


@pytest.mark.parametrize(("column", "holds"), [([0, 1, 2, 3], True), ([0, 0, 0, 0], False), ([0, 1e-30, 0, 0], False)])
def test_a_norm_of_stored_weights_is_a_divisor_unless_it_may_be_zero(column, holds):
    v, g = np.float32([column, [1, 2, 3, 4]]).T, np.float32([[2, 3]])
    left = f"{NORMALISED.replace('y = ', 'h = ')} y = IsNaN (h)"
    right = "y = IsNaN (x)"
    assert is_proven(left, right, "(float[4, 2] x) => (bool[?, ?] y)", v=v, g=g, axes=[0]) == holds


def test_a_sum_that_may_cancel_to_zero_is_no_such_divisor():
    left, signature = "n = ReduceSum (v) d = Div (n, n) h = Mul (x, d) y = IsNaN (h)", "(float[4] x) => (bool[?] y)"
    assert is_proven(left, "y = IsNaN (x)", signature, v=[3.0, 1.1, -3.0])
    assert not is_proven(left, "y = IsNaN (x)", signature, v=[1e8, 1.1, -1e8])


def test_a_table_of_sines_gets_the_error_of_its_argument():
    places, rates = np.arange(0, 80000, 10000, dtype="f"), np.abs(A)
    left, right = "p = Mul (places, rates) s = Sin (p) y = Mul (x, s)", "y = Mul (x, c)"
    table = np.sin(places * rates)
    assert np.abs(table - np.sin(places.astype(float) * rates)).max() > 1e-4
    assert is_proven(left, right, WIDE, places=places, rates=rates, c=table)
    assert not is_proven(left, right, WIDE, places=places, rates=rates, c=table + np.eye(8, dtype="f")[0] / 1000)


@pytest.mark.parametrize("function", ["erf", "atan"])
def test_our_own_float64_is_not_trusted_to_cancel(function):
    use, a, _, c = stored(normal(2, 8))
    lost = maximum(a - c + 2**100, 0) - 2**100  # In float64 this is 0, and over the reals it is a - c.
    with pytest.raises(Refused, match="cancels too much"):
        check_rounding(use, apply(function, lost) + c)


def test_our_own_float64_is_not_trusted_to_underflow():
    use, a, _, c = stored(normal(2, 8))
    tiny, huge = real(Fraction(1, 2**1100)), real(2**550)
    with pytest.raises(Refused, match="cancels too much"):
        check_rounding(use, maximum(maximum(a * tiny, -a * tiny) * huge, 0) * huge + c)


def test_a_constant_fact_holds_no_arithmetic_that_rounds():
    use, a, b, _ = stored(A * B)
    index = axes(use.shape)
    tiny = ite(a > 0, real(Fraction(1, 2**299)), real(Fraction(1, 2**298)))
    square = ite(b > 0, tiny * tiny, tiny)
    for claim in (equal(a + 2**100, 2**100), square * square <= tiny, apply("sqrt", a * a) > a):
        with pytest.raises(Refused, match="arithmetic that rounds"):
            check_fact(index, claim)
    check_fact(index, to_real(index[0]) * 3 + ite(a > 0, real(1), 0) <= 22)
    with pytest.raises(Refused, match=r"index \[7\]"):
        check_fact(index, to_real(index[0]) * 3 + ite(a > 0, real(1), 0) <= 20)


def test_the_exact_value_has_the_stored_signs():
    a, b = np.array([2, 1], "f"), np.array([-1.25, -1], "f")
    use, a, b, _ = stored(np.array([0.75, 1e-8], "f"), a, b)
    with pytest.raises(Refused, match="another sign"):
        check_rounding(use, a + b - Fraction(1, 10**9))


def test_a_use_is_replaced_once():
    kernel = kernel_for("y = Div (x, k) z = Mul (x, r)", "y = Mul (x, r)", **RECIPROCAL)
    kernel.apply(Enter(0))
    exact = (("R0<1", real(Fraction(1, 41))),)
    kernel.apply(Equal("R0.0", "L0.0", None, Proof(("R0.0", "L0.0"), exact, (), ((), ()))))
    with pytest.raises(Refused, match="earlier step relies"):
        kernel.apply(Equal("L1.0", "L0.0", None, Proof(("L1.0", "L0.0"), exact, (), ((), ()))))
    with pytest.raises(Refused, match="already stands for"):
        kernel.apply(Match(0, 1))


def test_a_rounded_constant_is_no_hypothesis():
    left = "s = Sqrt (two) h = Div (x, s) y = Add (h, {})"
    weights = {"two": 2.0, "c": 0.70710677, "one": 1.0}
    assert is_proven(left.format("two"), "h = Mul (x, c) y = Add (h, two)", **weights)
    assert not is_proven(left.format("one"), "h = Mul (x, c) y = Add (h, two)", **weights)


def test_there_is_no_other_tolerance():
    assert not is_proven("y = Mul (x, big)", "h = Add (x, small) y = Mul (h, big)", big=1e6, small=5e-6)


@pytest.mark.parametrize(
    "sharp", ["Floor (g)", "Round (g)", "Greater (g, x)", "Cast <to = 7> (g)", "ArgMax (g)", "NonZero (g)"]
)
def test_no_rounding_before_a_discontinuity(sharp):
    def proven(last):
        rest = f"g = Sub (h, k) s = {last} y = Cast <to = 1> (s)"
        return is_proven(f"h = Div (x, k) {rest}", f"h = Mul (x, r) {rest}", **RECIPROCAL)

    assert proven("Sigmoid (g)")
    assert not proven(sharp)


@pytest.mark.parametrize(
    "tail", ["s = Squeeze (h) y = Floor (s)", "n = Shape (x) i = NonZero (n) s = Reshape (h, i) y = Floor (s)"]
)
def test_no_rounding_before_a_discontinuity_behind_an_opaque_node(tail):
    signature = "(float[N] x) => (float[] y)"
    assert not is_proven(f"h = Div (x, k) {tail}", f"h = Mul (x, r) {tail}", signature, **RECIPROCAL)


@pytest.mark.parametrize(
    ("last", "proven"), [("Softmax (s)", True), ("Hardmax (s)", False), ("Mod <fmod = 1> (s, s)", False)]
)
def test_an_operator_that_jumps_does_so_on_an_operand_of_unknown_rank_too(last, proven):
    signature, tail = "(float[N, 40] x) => (float[] y)", f"s = Squeeze (h) y = {last}"
    assert is_proven(f"h = Div (x, k) {tail}", f"h = Mul (x, r) {tail}", signature, **RECIPROCAL) == proven


@pytest.mark.parametrize(("last", "proven"), [("Sigmoid", True), ("Floor", False)])
def test_an_unknown_operator_may_pass_a_rounding_on(last, proven):
    signature, tail = "(float[N] x) => (float[] y) <float[] s>", f"s = custom.Op (h) y = {last} (s)"
    assert is_proven(f"h = Div (x, k) {tail}", f"h = Mul (x, r) {tail}", signature, **RECIPROCAL) == proven


def test_a_sum_lies_between_a_constant_and_a_discontinuity():
    w = normal(2, 8, 8)
    left, right = "h = MatMul (x, w) g = Mul (h, a) y = Floor (g)", "g = MatMul (x, v) y = Floor (g)"
    assert is_proven(left, right, WIDE, w=w, a=A, v=w * A)


def test_no_rounding_before_a_discontinuity_on_sizes():
    body = "n = Size (x) f = Cast <to = 1> (n) h = {} y = Floor (h)"
    kernel = kernel_for(body.format("Div (f, k)"), body.format("Mul (f, r)"), **RECIPROCAL)
    for step in (Match(0, 0), Match(1, 1), Enter(2)):
        kernel.apply(step)
    with pytest.raises(Refused, match=r"makes rounding matter|refutes"):
        kernel.apply(
            Equal("R2.0", "L2.0", None, Proof(("R2.0", "L2.0"), (("R2<1", real(Fraction(1, 41))),), (), ((), ())))
        )


def test_the_sign_of_a_dead_channel_is_told_by_its_own_size():
    a, b = np.array([2, -3e-20], "f"), np.array([-1.25, 1e-20], "f")
    use, own_a, own_b, _ = stored(a + b, a, b)
    assert check_rounding(use, own_a + own_b).units <= 1


def test_a_replacement_that_shares_its_parts_is_refused_before_it_is_written_out():
    use, term, _, _ = stored(A)
    for _ in range(40):
        term = apply("sin", term) + apply("cos", term)
    with pytest.raises(Refused, match="too large"):
        check_rounding(use, term)
