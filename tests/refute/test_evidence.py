"""No rejection without evidence: the left model runs on a witness, and the difference is one that a runtime shows."""

import numpy as np
import pytest
from refute_samples import model, normal, pair, rejected

import onnxproof
from onnxproof.analysis import execution

ROW = "(float[N, 4] x) => (float[N, 4] y)"


def compared(left, right, **options):
    return onnxproof.compare(left, right, suggest=False, **options)


def test_a_left_node_that_may_fail_blocks_a_witness_even_if_nothing_reads_it():
    result = compared(*pair(ROW, "unread = acme.Check (x) y = Relu (x)", "y = Abs (x)"))
    assert (result.conclusion.code, result.witness) == ("structural", None)
    assert "the left model is not shown to run" in result.conclusion.detail
    assert all(region.status != "rejected" for region in result.regions)


def test_an_opaque_right_node_does_not():
    assert compared(*pair(ROW, "y = Relu (x)", "unread = Sin (x) u = acme.F (x) y = Abs (x)")).witness is not None


def test_a_left_loop_that_never_ends_gives_no_witness(monkeypatch):
    monkeypatch.setattr(execution, "_MOST_ROUNDS", 8)
    loop = """unread = Loop ("", always, x) <body = b (int64 i, bool c, float[N, 4] s) => (bool d, float[N, 4] t) {
        d = Identity (c) t = Neg (s) }>"""
    signature = "(float[N, 4] x, bool always) => (float[N, 4] y)"
    result = rejected(*pair(signature, f"{loop} y = Relu (x)", "y = Abs (x)"))
    assert not result.witness.arrays["always"]


def test_a_cast_that_the_runtime_drops_is_no_difference():
    left, right = pair(ROW, "y = Softmax (x)", "h = Cast <to = 10> (x) p = Softmax (h) y = Cast <to = 1> (p)")
    assert compared(left, right).conclusion.code == "structural"


def test_a_cast_there_and_back_is_one():
    result = compared(*pair(ROW, "y = Identity (x)", "h = Cast <to = 10> (x) y = Cast <to = 1> (h)"))
    x = result.witness.arrays["x"]
    assert (x.astype(np.float16) != x).any()


def test_a_difference_that_the_type_of_the_output_loses_is_none():
    signature = "(float16[N, 4] x) => (float16[N, 4] y)"
    right = "w = Cast <to = 1> (x) m = Mul (w, factor) y = Cast <to = 10> (m)"
    assert compared(*pair(signature, "y = Identity (x)", right, factor=1.0001)).conclusion.code != "rejected"
    rejected(*pair(signature, "y = Identity (x)", right, factor=1.1))


@pytest.mark.parametrize("stored", [2.0, 3.0])
@pytest.mark.parametrize(
    "use",
    [
        "y = Mul (x, f)",
        "n = Cast <to = 7> (f) r = Range (zero, n, one) s = Size (r) c = Cast <to = 1> (s) y = Mul (x, c)",
    ],
    ids=["value", "size"],
)
def test_no_verdict_rests_on_constant_arithmetic_on_which_runtimes_may_disagree(use, stored):
    left = model(ROW, f"l = Log (three) e = Exp (l) f = Floor (e) {use}", three=3.0, zero=0, one=1)
    assert compared(left, model(ROW, "y = Mul (x, f)", f=stored)).conclusion.code in ("structural", "unresolved")


def test_it_may_still_be_far_off():
    left = model(ROW, "e = Exp (one) f = Floor (e) y = Mul (x, f)", one=1.0)
    rejected(left, model(ROW, "y = Mul (x, f)", f=3.0))


def test_the_assumption_that_constants_fold_alike_is_suggested():
    table = normal(0, 4)
    left = model(ROW, "e = Exp (table) f = Round (e) y = Mul (x, f)", table=table)
    result = onnxproof.compare(left, model(ROW, "y = Mul (x, f)", f=np.round(np.exp(table))))
    assert result.suggestions == ("--assume 'constants fold alike'",)


def test_the_operands_of_constant_arithmetic_are_exact():
    p, q = [2e7, 2.0**26 + 8, 2.0**26 + 8, 2.0**26 + 8], [1e7, 2.0**26, 2.0**26, 2.0**26]
    left = model(ROW, "w = Sub (p, q) y = Mul (x, w)", p=p, q=q)
    rejected(left, model(ROW, "y = Mul (x, w)", w=[1e7, 1, 2, 15]))


def test_a_fault_in_what_a_loop_carries_shows_in_the_second_round():
    loop = """y = Loop (n, always, x) <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t) {{
        d = Identity (c) m = Mul ({}, half) t = Add (m, half) }}>"""
    signature = "(float[4] x, int64 n) => (float[4] y)"
    result = rejected(*pair(signature, loop.format("s"), loop.format("x"), always=True, half=0.5))
    assert result.witness.arrays["n"] == 2


@pytest.mark.parametrize(
    "logarithm", ["p = Softmax (x) y = Log (p)", "p = Softmax (x) r = Reciprocal (p) n = Log (r) y = Neg (n)"]
)
def test_the_logarithm_of_a_number_that_underflows_is_no_evidence(logarithm):
    large = "k = Constant <value_float = 10000.0> () x = Mul (z, k)"
    signature = ROW.replace(" x)", " z)")
    left, right = pair(
        signature, f"{large} {logarithm}", f"{large} s = ReduceLogSumExp (x, axes) y = Sub (x, s)", axes=np.array([1])
    )
    assert compared(left, right).conclusion.code != "rejected"
