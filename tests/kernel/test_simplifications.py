"""The solver confirms what the simplifying constructors do, so a bug in one loses a proof and makes none."""

import gc

import pytest
from proof_samples import compared, kernel_for

from onnxproof.algebra import integers, ranges, rewriting, scalars
from onnxproof.algebra.lifetime import exclusive
from onnxproof.algebra.terms import POSITIVE, const, lift, order
from onnxproof.analysis.values import in_order
from onnxproof.kernel import proofs
from onnxproof.kernel.lemmas import Lemmas
from onnxproof.kernel.steps import Enter, Equal, Proof, Refused

CUBE = "(float[3, 3, 3] x) => (float[?, ?, ?] y)"
MATRIX = "(float[N, 6] x) => (float[?, ?] y)"


def wrong_permutation(monkeypatch):
    at = rewriting.at
    monkeypatch.setattr(rewriting, "at", lambda body, shape, index, tally: at(body, shape, sorted(index, key=order)))
    left = "t = Transpose <perm = [0, 2, 1]> (x) y = Transpose <perm = [1, 0, 2]> (t)"
    return left, "y = Transpose <perm = [0, 2, 1]> (x)", CUBE, {}


def wrong_offset(monkeypatch):
    collect = integers.collect
    monkeypatch.setattr(integers, "collect", lambda p: collect({m: c for m, c in p.items() if m or len(p) == 1}))
    weights = {"zero": [0], "one": [1], "five": [5], "six": [6]}
    return "y = Slice (x, one, six, one)", "y = Slice (x, zero, five, one)", MATRIX, weights


def wrong_sign(monkeypatch):
    monkeypatch.setitem(ranges._SIGN_RULES, "mul", lambda a, b: POSITIVE)
    return (
        "p = Mul (x, half) y = Sign (p)",
        "p = Mul (x, zero) y = Add (p, one)",
        MATRIX,
        {"half": 0.5, "zero": 0.0, "one": 1.0},
    )


def wrong_bound(monkeypatch):
    bounds = ranges._bounds
    monkeypatch.setattr(ranges, "_bounds", lambda t: (0, 35) if t.op == "var" and t.args[0] is lift(37) else bounds(t))
    weights = {"zero": [0], "end": [36], "pads": [0, 1]}
    return "s = Slice (x, zero, end) y = Pad (s, pads)", "y = Identity (x)", "(float[37] x) => (float[?] y)", weights


def wrong_coefficient(monkeypatch):
    monkeypatch.setattr(
        scalars, "const", lambda value, sort: const(8 if value == 6 and sort == "real" else value, sort)
    )
    return "c = Mul (two, three) y = Mul (x, c)", "y = Mul (x, eight)", MATRIX, {"two": 2.0, "three": 3.0, "eight": 8.0}


def objections(left, right, signature, weights):
    """What the kernel says when it is told that the outputs are equal by their definitions. Empty if it agrees."""
    kernel = kernel_for(left, right, signature, **weights)
    for place in range(len(kernel.right.graph.nodes)):
        kernel.apply(Enter(place))
    earlier, later = in_order([kernel.left_outputs["y"], kernel.right_output("y")])
    through = tuple(id for id, value in kernel.context.values.items() if value.definition)
    try:
        kernel.apply(Equal(later.id, earlier.id, None, Proof(through, citations=((), ()))))
    except Refused as refusal:
        return [str(refusal)]
    return kernel.open_obligations()


@pytest.mark.parametrize("plant", [wrong_permutation, wrong_offset, wrong_sign, wrong_bound, wrong_coefficient])
def test_a_bug_in_a_constructor_is_refused_by_the_solver(plant, monkeypatch):
    with exclusive():
        pair = plant(monkeypatch)
        assert "the solver refutes" in objections(*pair)[0]
        for method in ("confirm", "attempt"):
            monkeypatch.setattr(Lemmas, method, lambda *_: None)
        assert objections(*pair) == [], "without the solver, the bug must give a wrong proof"
    gc.collect()  # A term remembers its bounds and signs, so none that saw the bug may outlive it.


def test_a_bug_that_only_unfolding_meets_is_refused_by_its_own_query(monkeypatch):
    """The query of both sides as given is asked only where no algebra is left, so it must not be the only guard."""
    left, right = "h = Slice (x, one, six, one) y = Slice (h, one, five, one)", "y = Slice (x, zero, four, one)"
    with exclusive():
        kernel = kernel_for(left, right, MATRIX, zero=[0], one=[1], four=[4], five=[5], six=[6])
        kernel.apply(Enter(0))
        wrong_offset(monkeypatch)
        monkeypatch.setattr(proofs, "_show_as_given", lambda *_: None)
        step = Equal("R0.0", "L1.0", None, Proof(("R0.0", "L0.0", "L1.0"), citations=((), ())))
        with pytest.raises(Refused, match="the solver refutes"):
            kernel.apply(step)
        monkeypatch.setattr(Lemmas, "confirm", lambda *_: None)
        kernel.apply(step)  # Without that query, the bug gives a wrong proof.
    gc.collect()


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("t = Transpose (x) y = Transpose (t)", "y = Identity (x)"),
        ("f = Reshape (x, flat) y = Reshape (f, rows)", "y = Identity (x)"),
        ("y = Reshape (x, rows)", "y = Identity (x)"),
        ("y = Slice (x, zero, far, zero)", "y = Identity (x)"),
        ("y = Pad (x, none)", "y = Identity (x)"),
        ("t = Transpose (x) y = MatMul (t, x)", "y = Gemm <transA = 1> (x, x)"),
    ],
)
def test_a_change_of_layout_has_a_query(left, right):
    weights = {"flat": [-1], "rows": [-1, 6], "zero": [0], "far": [2**63 - 1], "none": [0, 0, 0, 0]}
    result = compared(left, right, MATRIX, **weights)
    regions = [region for region in result.regions if region.left_node_ids]
    for region in regions:
        assert region.proof_details.queries and set(region.proof_details.queries) <= set(result.certificate.queries)
    assert regions
