"""A float that follows from constants alone, and decides something, has the value that its own type gives."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from proof_samples import compared, is_proven, normal

from onnxproof.algebra.functions import nearest
from onnxproof.algebra.scalars import apply
from onnxproof.algebra.terms import const
from onnxproof.model.dtypes import DType

FOLD_ALIKE = {"assume": ["constants fold alike"]}
WIDE = "(float[N, 4] x) => (float[?, ?] y)"
finite = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(finite, st.sampled_from([DType.FLOAT16, DType.FLOAT32, DType.FLOAT64]))
def test_exact_rounding_agrees_with_numpy(number, dtype):
    with np.errstate(over="ignore"):
        rounded = float(np.float64(number).astype(dtype.numpy))
    assert nearest(dtype, Fraction(number)) == (Fraction(rounded) if np.isfinite(rounded) else None)


@pytest.mark.parametrize("number", [2, 0.1, 1e-30, 3e38])
def test_a_root_is_rounded_correctly(number):
    stored = np.float32(number)
    assert apply("round_float32", apply("sqrt", const(Fraction(float(stored)), "real"))).data == float(np.sqrt(stored))


@pytest.mark.parametrize(
    ("chain", "numbers", "in_its_type", "over_the_reals"),
    [
        ("p = Mul (a, b) s = Floor (p)", (10.0, 0.7), 7.0, 6.0),
        ("p = Add (a, b) q = Sub (p, a) s = Ceil (q)", (1e8, 1.0), 0.0, 1.0),
        ("p = Div (b, a) q = Mul (p, a) s = Floor (q)", (41.0, 1.0), 0.0, 1.0),
        ("p = Sqrt (a) q = Mul (p, p) e = Equal (q, a) s = Cast <to = 1> (e)", (2.0, 0.0), 0.0, 1.0),
        ("p = Mul (a, b) e = IsInf (p) s = Cast <to = 1> (e)", (1e30, 1e30), 1.0, 0.0),
        ("p = Mul (a, b) z = Sub (a, a) e = Greater (p, z) s = Cast <to = 1> (e)", (1e-30, 1e-30), 0.0, 1.0),
    ],
)
def test_a_decision_follows_the_type(chain, numbers, in_its_type, over_the_reals):
    left, weights = f"{chain} y = Add (x, s)", dict(zip("ab", numbers, strict=True))
    assert is_proven(left, "y = Add (x, c)", **weights, c=in_its_type)
    assert not is_proven(left, "y = Add (x, c)", **weights, c=over_the_reals)


@pytest.mark.parametrize(
    ("chain", "in_its_type", "over_the_reals"),
    [
        ("a = Mul (huge, huge) i = IsInf (a) j = Cast <to = 1> (i) s = ReduceSum (j)", 1.0, 0.0),
        ("a = Exp (hundred) i = IsInf (a) s = Cast <to = 1> (i)", 1.0, 0.0),
        ("a = Exp (hundred) s = Div (a, a)", np.nan, 1.0),
        ("a = Mul (tiny, tiny) s = Div (a, a)", np.nan, 1.0),
    ],
)
def test_constants_overflow_and_underflow(chain, in_its_type, over_the_reals):
    left, weights = f"{chain} y = Add (x, s)", {"huge": [1e30, 2.0], "hundred": 100.0, "tiny": 1e-30}
    assert not is_proven(left, "y = Add (x, c)", **weights, c=over_the_reals)
    assert compared(left, "y = Add (x, c)", **weights, c=in_its_type).conclusion.code != "rejected"


def test_a_tensor_of_decisions_follows_the_type():
    a, b = np.array([10, 10, 3, 20], "f"), np.array([0.7, 0.9, 0.1, 0.35], "f")
    left = "p = Mul (a, b) s = Floor (p) y = Add (x, s)"
    assert is_proven(left, "y = Add (x, c)", WIDE, a=a, b=b, c=np.floor(a * b))
    assert not is_proven(left, "y = Add (x, c)", WIDE, a=a, b=b, c=np.floor(a.astype(float) * b).astype("f"))


def test_a_folded_factor_before_a_floor_is_the_one_that_the_type_computes():
    left, right = "r = Div (one, k) h = Mul (x, r) y = Floor (h)", "h = Mul (x, c) y = Floor (h)"
    weights = {"one": 1.0, "k": 41.0, "c": np.float32(1) / np.float32(41)}
    assert is_proven(left, right, **weights)
    assert not is_proven(left, "h = Div (x, k) y = Floor (h)", **weights)
    assert is_proven(left.replace("Floor", "Sin"), "h = Div (x, k) y = Sin (h)", **weights)


@pytest.mark.parametrize("node", ["Sum (a, b, m)", "ReduceSum <keepdims = 0> (v)"])
def test_several_operations_in_one_node_decide_nothing(node):
    weights = {"a": 2.0**30, "b": 1.0, "m": -(2.0**30), "v": [2.0**30, 1.0, -(2.0**30)]}
    for c in (0.0, 1.0):
        result = compared(f"p = {node} s = Floor (p) y = Add (x, s)", "y = Add (x, c)", **weights, c=c)
        assert result.certificate is None


def test_a_symbolic_size_is_not_read_over_the_reals():
    def scaled(arithmetic):
        return f"n = Size (x) f = Cast <to = 1> (n) {arithmetic} s = Floor (h) y = Add (x, s)"

    weights, short = {"k": 41.0, "two": 2.0}, {"assume": ["N <= 1000"]}
    left = scaled("g = Div (f, k) h = Mul (g, k)")
    assert compared(left, scaled("h = Identity (f)"), options=short, **weights).certificate is None
    assert compared(scaled("h = Mul (f, two)"), scaled("h = Add (f, f)"), options=short, **weights).certificate


def test_a_size_is_converted_with_rounding_at_run_time_that_widening_would_show():
    count = "n = Size (x) f = Cast <to = 1> (n) "
    assert is_proven("s = ReduceSum (x) " + count + "y = Div (s, f)", "y = ReduceMean (x)")
    wide = "(float[N] x) => (double y)"
    assert not is_proven(count + "y = Cast <to = 11> (f)", "n = Size (x) y = Cast <to = 11> (n)", wide)
    assert not is_proven(count + "y = Cast <to = 7> (f)", "y = Size (x)", "(float[N] x) => (int64 y)")


@pytest.mark.parametrize("folded", ["h = Mul (x, c) y = Ceil (h)", "y = Add (x, ceiled)"])
def test_a_folded_exponential_needs_the_assumption(folded):
    logs = normal(0, 4)
    left = "e = Exp (logs) " + ("h = Mul (x, e) y = Ceil (h)" if "Mul" in folded else "s = Ceil (e) y = Add (x, s)")
    weights = {"logs": logs, "c": np.exp(logs), "ceiled": np.ceil(np.exp(logs))}
    assert compared(left, folded, WIDE, **weights).conclusion.code in ("structural", "unresolved")
    assumed = compared(left, folded, WIDE, options=FOLD_ALIKE, **weights)
    assert assumed.conclusion.code == "proven" and "constants fold alike" in assumed.assumptions
    weights |= {"c": np.exp(logs) * np.float32(1.0001), "ceiled": np.ceil(np.exp(logs)) + 1}
    assert compared(left, folded, WIDE, options=FOLD_ALIKE, **weights).certificate is None


@pytest.mark.parametrize("left", ["h = Div (x, k)", "r = Div (one, k) h = Mul (x, r)"])
def test_the_assumption_excuses_nothing_that_every_runtime_computes_alike(left):
    weights = {"one": 1.0, "k": 41.0, "c": np.nextafter(np.float32(1) / np.float32(41), np.float32(1))}
    result = compared(f"{left} y = Floor (h)", "h = Mul (x, c) y = Floor (h)", options=FOLD_ALIKE, **weights)
    assert result.certificate is None


def test_our_own_fold_is_no_evidence_against_the_runtime_s():
    left = "m = CumSum (tenths, axis) h = Floor (m) s = ReduceSum (h) y = Add (x, s)"
    result = compared(left, "y = Add (x, c)", options=FOLD_ALIKE, tenths=[0.1] * 30, axis=0, c=32.0)
    assert result.conclusion.code != "rejected"


def test_a_value_of_unknown_type_is_no_string():
    signature = "(float[N] x) => (string[?] y)"
    assert not is_proven("u = custom.Op (x) y = Cast <to = 8> (u)", "u = custom.Op (x) y = Identity (u)", signature)


def test_a_state_that_no_data_reaches_is_constant_arithmetic():
    def loop(step):
        ports = "(int64 i, bool c, float[?] s, float q) => (bool d, float[?] t, float r)"
        body = f"g {ports} {{ t = Neg (s) d = Identity (c) {step} }}"
        return f'u, a = Loop (rounds, "", x, zero) <body = {body}> f = Floor (a) y = Add (u, f)'

    weights, left = {"rounds": 20, "zero": 0.0, "k": 0.1, "large": 1024.0}, loop("r = Add (q, k)")
    assert is_proven(left, loop("r = Add (k, q)"), **weights)
    assert not is_proven(left, loop("h = Add (q, large) g = Add (h, k) r = Sub (g, large)"), **weights)


@pytest.mark.parametrize(
    "joined",
    [
        "j = Concat <axis = 0> (ten, x)",
        "j = Pad (x, pads, scalar)",
        "i = Cast <to = 7> (x) w = Concat <axis = 0> (whole, i) j = Cast <to = 1> (w)",
    ],
)
def test_a_constant_beside_data_is_not_read_over_the_reals(joined):
    signature, weights = "(float[3] x) => (float[?] y)", {"ten": [10.0], "scalar": 10.0, "whole": [10], "pads": [1, 0]}
    left = f"{joined} h = Mul (j, k) f = Floor (h) s = Slice (f, start, end) y = Add (x, s)"
    weights |= {"start": [0], "end": [1]}
    assert not is_proven(left, "y = Add (x, c)", signature, **weights, k=0.7, c=[6.0])
    assert compared(left, "y = Add (x, c)", signature, **weights, k=0.7, c=[7.0]).conclusion.code != "rejected"
    assert is_proven(left, "y = Add (x, c)", signature, **weights, k=0.75, c=[7.0])


@pytest.mark.parametrize(
    "summed",
    ["n = Concat <axis = 0> (ten, x) j = CumSum (n, axis)", "n = CumSum <exclusive = 1> (x, axis) j = Add (n, ten)"],
)
def test_nor_is_a_running_sum_that_has_not_yet_met_data(summed):
    signature, weights = "(float[3] x) => (float[?] y)", {"ten": [10.0], "axis": 0, "start": [0], "end": [1]}
    left = f"{summed} h = Mul (j, k) f = Floor (h) s = Slice (f, start, end) y = Add (x, s)"
    assert not is_proven(left, "y = Add (x, c)", signature, **weights, k=0.7, c=[6.0])


@pytest.mark.parametrize(
    "node", ["Mean (a, a, a, a, a, a, a)", "BatchNormalization <epsilon = 0.0> (b, one, zero, zero, square)"]
)
@pytest.mark.parametrize("c", [3.0, 4.0])
def test_a_kernel_may_multiply_by_a_reciprocal(node, c):
    weights = {"a": [[3.0]], "b": [[21.0]], "one": [1.0], "zero": [0.0], "square": [49.0], "c": [[c]]}
    result = compared(f"p = {node} s = Ceil (p) y = Add (x, s)", "y = Add (x, c)", WIDE, **weights)
    assert result.conclusion.code in ("structural", "unresolved")


def test_the_constant_state_of_a_loop_may_overflow():
    body = "g (int64 i, bool c, float q) => (bool d, float r) { d = Identity (c) r = Mul (q, k) }"
    left = f'a = Loop (rounds, "", k) <body = {body}> b = IsInf (a) s = Cast <to = 1> (b) y = Add (x, s)'
    assert not is_proven(left, "y = Add (x, e)", rounds=20, k=1e20, e=0.0)
    assert compared(left, "y = Add (x, e)", rounds=20, k=1e20, e=1.0).conclusion.code != "rejected"


@pytest.mark.parametrize("c", [0.0, 1.0])
def test_a_kernel_may_overflow_on_the_way(c):
    left = "n = ReduceL2 (huge) i = IsInf (n) s = Cast <to = 1> (i) y = Add (x, s)"
    assert compared(left, "y = Add (x, c)", huge=[1e30, 2e30], c=[c]).conclusion.code in ("structural", "unresolved")


def test_a_short_scale_rounds_a_long_axis():
    signature, weights = "(float[N] x) => (int64[1] y)", {"k": [1023 / 1024], "up": [1023], "down": [1024]}
    left, right = 'r = Resize (x, "", k) y = Shape (r)', "n = Shape (x) m = Mul (n, up) y = Div (m, down)"
    assert compared(left, right, signature, options={"assume": ["N <= 4000"]}, **weights).certificate
    assert not is_proven(left, right, signature, **weights)


def test_a_float_beyond_uint32_has_no_stated_value():
    for number in (0, 705032704):
        result = compared(
            "y = Cast <to = 12> (a)",
            "y = Identity (c)",
            "(float[N] x) => (uint32[1] y)",
            a=[5e9],
            c=np.uint32([number]),
        )
        assert result.conclusion.code in ("structural", "unresolved")


@pytest.mark.parametrize(
    ("node", "tiny", "clear"),
    [("Sigmoid (c)", [-20.0], [-5.0]), ("ReduceL2 (c)", [1e-24, 1e-24], [1e-12, 1e-12])],
)
def test_a_positive_constant_may_come_out_as_zero(node, tiny, clear):
    left, signature = f"d = {node} q = Div (d, d) n = IsNaN (q) y = Where (n, zero, x)", "(float[2] x) => (float[?] y)"
    assert is_proven(left, "y = Identity (x)", signature, c=clear, zero=0.0)
    assert not is_proven(left, "y = Identity (x)", signature, c=tiny, zero=0.0)


def linear_in_float32(row, length):
    places = np.clip((np.arange(length, dtype="f") + 0.5) / np.float32(length / len(row)) - 0.5, 0, len(row) - 1)
    return np.interp(places, np.arange(len(row)), row)


ROW, TENTHS = normal(0, 224), np.full(4096, 0.1, "f")
# Each kernel's own result, in which the roundings pile up.
FOLDS = {
    "Range (start, stop, step)": np.cumsum([-1] + [0.01] * 199, dtype="f"),
    "CumSum (tenths, axis)": np.cumsum(TENTHS),
    "ReduceSum (tenths)": np.cumsum(TENTHS)[-1:],
    'Resize <mode = "linear"> (row, , , sizes)': linear_in_float32(ROW, 299).astype("f")[None],
}


@pytest.mark.parametrize("node", FOLDS)
def test_a_fold_whose_roundings_pile_up_is_not_rejected(node):
    weights = {
        "start": -1.0,
        "stop": 0.995,
        "step": 0.01,
        "tenths": TENTHS,
        "axis": 0,
    }
    weights |= {"row": ROW[None], "sizes": [1, 299]}

    def code(stored):
        pair = f"s = {node} y = Add (x, s)", "y = Add (x, c)", "(float[1, 1] x) => (float[?, ?] y)"
        return compared(*pair, **weights, c=stored).conclusion.code

    assert code(FOLDS[node]) != "rejected"
    assert code(FOLDS[node] * np.float32(1.02)) == "rejected"


def test_the_tail_of_a_constant_softmax_may_be_flushed():
    left, right = "p = Softmax (c) l = Log (p) y = Add (x, l)", "l = LogSoftmax (c) y = Add (x, l)"
    signature = "(float[3] x) => (float[?] y)"
    assert is_proven(left, right, signature, c=[0.0, 1.0, -60.0])
    assert not is_proven(left, right, signature, c=[0.0, 1.0, -90.0])
    flushed = np.float32([-1.3132617, -0.31326166, -np.inf])
    assert compared(left, "y = Add (x, f)", signature, c=[0.0, 1.0, -90.0], f=flushed).conclusion.code != "rejected"


def test_a_normalised_constant_that_a_kernel_regroups_is_not_rejected():
    left = "n = BatchNormalization (c, one, zero, mean, variance) y = Add (x, n)"
    weights = {"c": [[3.0, 1.0]], "one": [1.0, 1.0], "zero": [0.0, 0.0], "mean": [3.0, 0.0], "variance": [0.0, 1.0]}
    stored = np.float32([[6.1e-5, 0.999995]])  # As x·a + (b − mean·a) gives it.
    result = compared(left, "y = Add (x, f)", "(float[1, 2] x) => (float[?, ?] y)", **weights, f=stored)
    assert result.conclusion.code == "structural"
    single = {name: np.float32(numbers)[..., :1] for name, numbers in weights.items()} | {"zero": [0.5]}
    result = compared(left, "y = Add (x, f)", "(float[1, 1] x) => (float[?, ?] y)", **single, f=[[0.50006]])
    assert result.conclusion.code == "structural"


@pytest.mark.parametrize("inverse", [0.0, 1 / 300])
def test_no_verdict_rests_on_a_float16_constant_that_overflows_within_a_chain(inverse):
    left, signature = "s = Mul (w, w) q = Div (w, s) y = Add (x, q)", "(float16[2] x) => (float16[?] y)"
    result = compared(left, "y = Add (x, c)", signature, w=np.float16([300, 2]), c=np.float16([inverse, 0.5]))
    assert result.conclusion.code == "structural"


@pytest.mark.parametrize(
    "made", ["t = Trilu (c)", "t = Where (keep, c, zero)", "t = Cast <to = 7> (c)", "t = Mul (r, r)"]
)
@pytest.mark.parametrize(("number", "is_finite"), [(-1000.0, True), (-1e9, False)])
def test_a_computed_constant_overflows_as_it_is_narrowed(made, number, is_finite):
    weights = {"c": np.full((2, 2), number, "f") - np.eye(2, dtype="f"), "keep": [True, False], "zero": 0.0}
    weights["r"] = np.sqrt(-weights["c"])
    left = f"{made} h = Cast <to = 10> (t) f = Cast <to = 1> (h) d = Sub (f, f) n = IsNaN (d) y = Where (n, zero, x)"
    assert is_proven(left, "y = Identity (x)", "(float[2, 2] x) => (float[?, ?] y)", **weights) == is_finite


def test_a_product_with_a_constant_that_a_cast_makes_infinite_bears_no_counterexample():
    left = "h = Cast <to = 10> (c) p = Mul (h, nought) n = IsNaN (p) y = Where (n, zero, x)"
    weights = {"c": -1e9, "nought": np.float16(0), "zero": 0.0}
    result = compared(left, "y = Identity (x)", "(float[2] x) => (float[?] y)", **weights)
    assert result.conclusion.code == "structural"


def test_a_row_of_constant_masks_is_compared_without_an_error():
    pair = [f"s = Add (x, {mask}) y = Softmax (s)" for mask in ("some", "all")]
    result = compared(*pair, "(float[N, 3] x) => (float[?, ?] y)", some=[-np.inf, 0, 0], all=[-np.inf] * 3)
    assert result.conclusion.code == "rejected"
