"""Conditions on sizes as exporters write them."""

import pytest
from proof_samples import compared, kernel_for, model

from onnxproof import compare
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Symbol, read
from onnxproof.analysis.values import new_size

ROWS = "(float[B, N] x) => (float[?, ?] y)"
ANCHORS = """s = Shape (x) n = Gather (s, last) f = Cast <to = 1> (n) r = Range (zero, f, one) p = Mul (x, r)
    both = Concat <axis = 0> (p, x) best, where = TopK (both, k)"""
NUMBERS = {"last": 1, "zero": 0.0, "one": 1.0}


def test_a_size_is_cancelled_only_if_it_is_never_zero():
    b, n = (read(Symbol(name, "size", "int", (), (1, 99))) for name in "bn")
    maybe_zero = new_size(Origin.of_node("left", 0), "m")
    assert equal(6 * b * n, 6 * n) is equal(b, 1)
    assert equal(b * maybe_zero, maybe_zero) is not equal(b, 1)
    assert equal(b * n, n + 1).symbols == {b.data, n.data}


def test_a_reshape_that_forces_a_batch_of_one():
    start = "s = Shape <start = 1> (x) flat = Reshape (x, s) "
    assert compared(start + "y = Neg (x)", start + "n = Neg (x) y = Reshape (n, row)", ROWS, row=[1, -1]).proven


def test_a_range_of_floats_up_to_a_size_is_not_empty():
    left, right = (
        model(ROWS, f"{ANCHORS} {end}", k=[100], **NUMBERS) for end in ("y = Flatten (best)", "y = Identity (best)")
    )
    result = compare(left, right)
    assert result.proven and result.certificate.manifest["example_sizes"] == {"B": 1, "N": 256}


@pytest.mark.parametrize("count", [100, 5000])
def test_the_sizes_that_are_exhibited_meet_a_condition_on_such_a_range(count):
    body = ANCHORS + " y = Neg (best)"
    sizes = kernel_for(body, body, ROWS, k=[count], **NUMBERS).example_sizes
    assert sizes is None or sizes["N"] >= count
