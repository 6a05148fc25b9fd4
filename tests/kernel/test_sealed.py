"""The search gets `apply` and views. Nothing that it can write to changes what the kernel has established."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from proof_samples import kernel_for

import onnxproof
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.scalars import equal
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import FALSE, ZERO, const, lift, make, read
from onnxproof.analysis.nodes import analyse_node
from onnxproof.certificate.certificate import certify
from onnxproof.kernel.steps import Citation, Enter, Equal, Lemma, Match, Proof, Refused
from onnxproof.smt.solver import OffTheRecord

UNFOLDED = ("R0.0", "L0.0")


@pytest.fixture
def kernel():
    kernel = kernel_for("y = Sin (x)", "y = Cos (x) z = custom.Op (x)")
    kernel.apply(Enter(0))
    kernel.apply(Enter(1))
    return kernel


@pytest.mark.parametrize(
    "write",
    [
        "kernel.cuts.merged[right] = left",
        "kernel.cuts.rebound[right.symbols[0]] = left.element[0]",
        "kernel.cuts.chosen[right.symbols[0]] = None",
        "kernel.cuts.exact.clear()",
        "kernel.cuts.merged = {right: left}",
        "kernel.cuts = None",
        "del kernel.not_known_to_run[1]",
        "kernel.opaque.clear()",
        "kernel.entered.clear()",
        "kernel.scope['y'] = left",
        "kernel.left_outputs['y'] = right",
        "kernel.context.values['R0.0'] = left",
        "kernel.context.symbols.clear()",
        "kernel.context.add(left)",
        "kernel.next_node = 0",
        "kernel.accepted.append(None)",
        "kernel.admitted.clear()",
        "right.element = left.element",
        "right.symbols[0].definition = left.symbols[0].definition",
        "right.producer.conditions = ()",
        "right.definition[0].data = 'sin'",
    ],
)
def test_no_view_can_be_written_to(kernel, write):
    names = {"kernel": kernel, "left": kernel.left_outputs["y"], "right": kernel.right_output("y")}
    with pytest.raises((TypeError, AttributeError)):
        exec(write, names)


def test_what_the_search_can_write_to_is_not_what_the_kernel_reads(kernel):
    before = kernel.open_obligations()
    kernel.interface.outputs.clear()
    kernel.baseline.outputs["y"] = kernel.right_output("y")
    kernel.baseline.nodes[0] = kernel.entered[0]
    kernel.baseline.givens.append(Condition((), FALSE, ""))
    (n,) = kernel.left_outputs["y"].shape
    for sizes in (kernel.context.sizes, kernel.baseline.context.sizes):
        sizes.hypotheses += [equal(n, 1), equal(n, 2)]
    from_nothing = Proof(UNFOLDED, (), (Lemma("given", (), name="0"),), ((), (Citation(0, ()),)))
    for step in (
        Match(0, 0),
        *(Equal(*UNFOLDED, None, p) for p in (from_nothing, Proof(UNFOLDED, citations=((), ())))),
    ):
        with pytest.raises(Refused):
            kernel.apply(step)
    assert kernel.open_obligations() == before
    with pytest.raises(Refused):
        certify(kernel, "", ())


def test_nothing_outside_the_kernel_names_its_state():
    package = Path(onnxproof.__file__).parent
    naming = [
        path for path in package.rglob("*.py") if re.search(r"(?<!self)\._(state|accepted)\b", path.read_text("utf-8"))
    ]
    assert naming == []


def test_a_step_cannot_bring_a_symbol_of_its_own(kernel):
    (x,) = kernel.baseline.inputs["x"].symbols
    forged = read(replace(x, signs=ZERO), (lift(0),))
    proof = Proof(UNFOLDED, (), (Lemma("axiom", (), (forged,), name="exp"),), ((), ()))
    with pytest.raises(Refused, match="symbol that the models do not have"):
        kernel.apply(Equal(*UNFOLDED, None, proof))


def test_a_bound_index_has_the_extent_of_its_binder(kernel):
    index = make("real", "real", (make("bound", "int", (lift(1),), 0),))
    proof = Proof(UNFOLDED, (), (Lemma("unroll_sum", (), (make("sum", "real", (lift(3), index)),)),), ((), ()))
    with pytest.raises(Refused, match="another extent than its binder"):
        kernel.apply(Equal(*UNFOLDED, None, proof))


def test_a_step_that_is_refused_changes_nothing():
    kernel = kernel_for("h = Div (x, k) y = Floor (h)", "h = Mul (x, r) y = Floor (h)", k=41.0, r=1 / 41)
    kernel.apply(Enter(0))
    before = dict(kernel.cuts.chosen), set(kernel.cuts.exact), kernel.accepted
    rounded = (("R0<1", const(1, "real") * const(41, "real").data ** -1),)
    with pytest.raises(Refused, match="makes rounding matter"):
        kernel.apply(Equal(*UNFOLDED, None, Proof(UNFOLDED, rounded, (), ((), ()))))
    assert (dict(kernel.cuts.chosen), set(kernel.cuts.exact), kernel.accepted) == before


def test_analysing_a_node_changes_nothing():
    kernel = kernel_for("h = Mul (x, r) y = Neg (h)", "y = Floor (x)", r=0.1)
    context = kernel.context.fork(OffTheRecord(kernel.solver))
    before = dict(context.values), dict(context.symbols)
    (h,) = kernel.baseline.nodes[0].outputs
    analysed = analyse_node(context, Origin.of_node("trial", 0), kernel.right.graph.nodes[0], [h], {})
    assert analysed.exact == h.symbols
    assert (context.values, context.symbols) == before and not kernel.cuts.exact
    context.record(analysed)
    assert "X0.0" in context.values and "X0.0" not in kernel.context.values


def test_the_encodings_of_subgraphs_are_listed():
    branches = "then_branch = t () => (float[N] p) { p = Relu (x) }, else_branch = e () => (float[N] q) { q = Abs (x) }"
    kernel = kernel_for(*[f"y = If (c) <{branches}>"] * 2, "(float[N] x, bool c) => (float[N] y)")
    kernel.apply(Match(0, 0))
    assert {used.split(":")[1] for used in certify(kernel, "", ()).manifest["encodings"]["used"]} == {
        "If",
        "Relu",
        "Abs",
    }
