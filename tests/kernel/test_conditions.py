"""Near misses for the conditions that a step seldom meets: malformed steps, the ledger's edges, and the interface."""

from fractions import Fraction

import numpy as np
import pytest
from onnx import numpy_helper
from proof_samples import kernel_for, model, normal

from onnxproof.algebra.reductions import first_where
from onnxproof.algebra.rewriting import axes, sum_over
from onnxproof.algebra.scalars import apply, equal, ite
from onnxproof.algebra.terms import TRUE, Symbol, const, lift, make, read, var
from onnxproof.analysis.assumptions import Claim
from onnxproof.errors import InputError
from onnxproof.kernel import kernel as kernel_module
from onnxproof.kernel.allowance import check_rounding
from onnxproof.kernel.lemmas import Lemmas
from onnxproof.kernel.rules import RULES
from onnxproof.kernel.steps import Admit, Enter, Equal, Induct, Lemma, Match, Proof, Refused, Runs, View
from onnxproof.kernel.stored import check_fact

RECIPROCAL = {"k": 41.0, "r": np.float32(1) / np.float32(41)}
ONE_41ST = const(Fraction(1, 41), "real")
ONE = const(1, "real")


def applied(kernel, *steps):
    for step in steps:
        kernel.apply(step)
    return kernel


def equal_by(value, representative, *through, replacing=(), view=None):
    return Equal(value, representative, view, Proof(through or (value, representative), replacing, (), ((), ())))


def rounding(value="R0.0", representative="L0.0", use="R0<1"):
    return equal_by(value, representative, replacing=((use, ONE_41ST),))


@pytest.fixture(scope="module")
def symbols():
    return kernel_for(
        "y = Sum (x, a, b)", "y = Neg (x)", "(float[4] x) => (float[4] y)", a=normal(0, 4), b=normal(1, 4)
    ).context.symbols


def element(symbol):
    return read(symbol, axes(symbol.shape))


def test_only_a_use_is_replaced_and_only_by_a_real_over_stored_tensors(symbols):
    use, x = symbols["L0<1"], symbols["in0"]
    a, b = element(use.stored), element(symbols["L0<2"].stored)
    for replaced, value, cause in [
        (x, a, "only a use"),
        (use.stored, a, "only a use"),
        (use, lift(1), "by a real"),
        (use, a + element(x) - element(x), "only stored tensors"),
        (use, ite(apply("exp", b) > 1, a, a * 2), "arithmetic that rounds"),
    ]:
        with pytest.raises(Refused, match=cause):
            check_rounding(replaced, value)


def test_a_constant_fact_has_static_indices_of_its_own(symbols):
    stored = symbols["L0<1"].stored
    i, huge = var("i", lift(4)), var("h", lift(2**40))
    for variables, claim, cause in [
        ((var("n", read(Symbol("n", "size", "int"))),), TRUE, "other than stored"),
        ((), read(stored, (i,)) < 100, "not its own"),
        ((huge,), read(stored, (huge % 4,)) < 100, "too many indices"),
    ]:
        with pytest.raises(Refused, match=cause):
            check_fact(variables, claim)
    check_fact((i,), read(stored, (i,)) < 100)
    counted = var("c", first_where(4, lambda j: read(stored, (j,)) > 0))
    with pytest.raises(Refused, match="static ranges"):
        check_fact((counted,), read(stored, (counted,)) < 100)


@pytest.mark.parametrize(
    ("lemma", "cause"),
    [
        (Lemma("solve", (lift(0),), (TRUE,)), "distinct variables"),
        (Lemma("axiom", (), (make("real", "real", (make("bound", "int", (lift(3),), 0),)),), name="exp"), "outside it"),
        (Lemma("stored", (), (ONE,)), "sort bool"),
        (Lemma("axiom", (), (lift(1),), name="pi"), "sort real"),
        (Lemma("best", (), (lift(0), lift(0))), "best index"),
        (Lemma("unroll_sum", (), (ONE,)), "not a sum"),
        (Lemma("unroll_index", (), (TRUE, lift(0))), "not a variable"),
        (
            Lemma("dominate", (), (TRUE, make("max", "real", (ONE, ONE)), lift(0)), bound=(var("k", lift(3)),)),
            "not a sum",
        ),
    ],
)
def test_a_lemma_has_the_form_of_its_rule(lemma, cause):
    kernel = kernel_for("y = Neg (x)", "y = Neg (x)")
    with pytest.raises((Refused, TypeError), match=cause):
        Lemmas(kernel.context, kernel.solver, None).add(lemma)


@pytest.mark.parametrize("rule", ["dominate", "count"])
def test_a_guard_cannot_depend_on_the_index_of_its_sum(rule):
    k = var("k", lift(3))
    total = sum_over([k], ite(k < 1, ONE, -ONE))
    terms = (total, lift(0)) if rule == "dominate" else (total, ONE, lift(0), lift(3))
    RULES[rule](Lemma(rule, (), (TRUE, *terms), bound=(k,)))
    with pytest.raises(Refused, match="independent"):
        RULES[rule](Lemma(rule, (), (k < 1, *terms), bound=(k,)))


def test_a_right_node_cannot_omit_an_input_that_matters():
    kernel = kernel_for("y = Clip (x, a, b)", "y = Clip (x, a)", a=1.0, b=0.0)
    with pytest.raises(Refused, match="omitted on one side"):
        kernel.apply(Match(0, 0))


def test_values_without_elements_are_equal_only_by_congruence():
    sequence, unknown = "s = SequenceConstruct (x) y = Neg (x)", "s = custom.Op (x) y = Neg (x)"
    plain = "s = Abs (x) y = Neg (x)"
    for left, right in ((sequence, plain), (plain, sequence), (unknown, plain), (plain, unknown)):
        with pytest.raises(Refused, match="only by congruence"):
            applied(kernel_for(left, right), Enter(0), equal_by("R0.0", "L0.0"))


def test_a_value_of_unknown_rank_has_no_view_and_equals_no_vector():
    signature = "(float[] x, float[] z, float[N] v) => (float[] y)"
    for right, viewed in (("Neg (x)", True), ("Neg (v)", False), ("Neg (z)", False)):
        kernel = applied(kernel_for("y = Neg (x)", f"y = {right}", signature), Enter(0))
        (n,) = kernel.left_outputs["y"].shape
        with pytest.raises(Refused, match="rank is unknown"):
            kernel.apply(equal_by("R0.0", "L0.0", view=View((n,), (0,), (n,)) if viewed else None))


def test_a_view_has_closed_sizes():
    kernel = applied(kernel_for("y = Neg (x)", "y = Neg (x)"), Enter(0))
    (n,) = kernel.left_outputs["y"].shape
    with pytest.raises(Refused, match="closed integer terms"):
        kernel.apply(equal_by("R0.0", "L0.0", view=View((n,), (0,), (n + var("i0", n),))))


def test_a_right_node_that_makes_an_excused_rounding_matter_loses_the_claim():
    left = "y = Div (x, k)"
    kernel = applied(kernel_for(left, "y = Mul (x, r) z = Sin (y)", **RECIPROCAL), Enter(0), rounding(), Enter(1))
    assert kernel.open_obligations() == []
    kernel = applied(kernel_for(left, "y = Mul (x, r) z = Floor (y)", **RECIPROCAL), Enter(0), rounding(), Enter(1))
    assert "makes rounding matter" in kernel.open_obligations()[0]


def test_a_merge_carries_the_need_to_be_exact_to_the_other_side():
    """The right's own Floor makes the left constant exact, once the two products are one value."""
    right = "h = Mul (x, r) f = Floor (h) y = Div (x, k)"
    kernel = applied(kernel_for("y = Mul (x, r)", right, **RECIPROCAL), Enter(0), Enter(1), equal_by("R0.0", "L0.0"))
    assert kernel.context.symbols["L0<1"] in kernel.cuts.exact


def test_a_floor_of_the_right_model_alone_forbids_rounding():
    left, right = "h = Div (x, k) y = Neg (h)", "h = Mul (x, r) y = Neg (h) z = Floor (y)"
    kernel = applied(kernel_for(left, right, **RECIPROCAL), Enter(0), Enter(1), Enter(2))
    with pytest.raises(Refused, match="makes rounding matter"):
        kernel.apply(rounding())


def test_a_use_that_was_read_as_stored_stays_so():
    kernel = applied(kernel_for("h = Mul (x, r) y = Div (x, k)", "y = Mul (x, r)", **RECIPROCAL), Enter(0), Match(0, 0))
    with pytest.raises(Refused, match="earlier step relies"):
        kernel.apply(equal_by("L1.0", "L0.0", replacing=(("L0<1", ONE_41ST),)))


def test_an_output_that_is_a_stored_tensor_cannot_stand_for_another_value():
    signature = "(float[N] x) => (float y)"
    kernel = kernel_for("e = Div (one, k) y = Identity (r)", "y = Identity (r)", signature, one=1.0, **RECIPROCAL)
    applied(kernel, Enter(0))
    assert kernel.open_obligations() == []
    unread = (("L>0", ONE_41ST),)
    kernel.apply(Equal("R>0", "L0.0", None, Proof(("L0.0",), (("R>0", ONE_41ST), *unread), (), ((), ()))))
    assert kernel.open_obligations() == ["the output y is not shown to be the same"]


def test_a_run_condition_excuses_no_rounding_that_matters():
    right = "y = Neg (x) h = Mul (x, r) f = Floor (h) z = Reshape (x, four)"
    kernel = kernel_for("y = Neg (x)", right, "(float[N] x) => (float[?] y)", four=[-1, 1], **RECIPROCAL)
    applied(kernel, Match(0, 0), Enter(1), Enter(2), Enter(3))
    kernel._state.not_known_to_run[3] = ()
    with pytest.raises(Refused, match="makes rounding matter"):
        kernel.apply(Runs(3, Proof((), (("R1<1", ONE_41ST),))))


@pytest.mark.parametrize("reads", ["state", "emitted"])
def test_a_floor_after_a_loop_reaches_into_its_body(reads):
    ports = "(int64 i, bool c, float[?] a) => (bool d, float[?] p, float[?] e)"
    body = f"g {ports} {{ d = Identity (c) p = Mul (a, r) e = Mul (x, r) }}"
    left = f'state, emitted = Loop (twenty, "", x) <body = {body}> z = Floor ({reads}) y = Neg (x)'
    kernel = kernel_for(left, "y = Neg (x)", twenty=20, **RECIPROCAL)
    exact = {kernel.context.owners[symbol].name for symbol in kernel.cuts.exact if symbol in kernel.context.owners}
    assert exact & {"p", "e"} == {"p" if reads == "state" else "e"}


@pytest.mark.parametrize("abuse", ["view", "left constant"])
def test_only_the_stored_tensor_is_assumed_to_be_folded_alike(abuse):
    logs, one = np.float32(0.3), lift(1)
    weights = {"logs": logs, "c": np.exp(logs), "unused": 0.7}
    claim = Claim(assume=("constants fold alike",))
    left = "e = Exp (logs) h = Mul (x, e) y = Ceil (h) z = Add (x, unused)"
    kernel = kernel_for(left, "h = Mul (x, c) y = Ceil (h)", claim=claim, **weights)
    replacing = (("R0<1", apply("exp", const(Fraction(float(logs)), "real"))),)
    if abuse == "view":
        step = equal_by("R0<1", "L0.0", "L0.0", replacing=replacing, view=View((one,), (0,), ()))
    else:
        step = equal_by("R0<1", "L0.0", "L0.0", replacing=(*replacing, ("L3<1", const(Fraction(7, 10), "real"))))
    with pytest.raises(Refused, match="only the stored tensor itself"):
        kernel.apply(step)
    kernel.apply(equal_by("R0<1", "L0.0", "L0.0", replacing=replacing))


def loop(limit="n", start='""', step="p = Neg (a)", then=""):
    body = f"g (int64 i, bool c, float[?] a) => (bool d, float[?] p) {{ d = Identity (c) {step} }}"
    return f"y = Loop ({limit}, {start}, x) <body = {body}> {then}"


def induction(left, right, view=None):
    kernel = kernel_for(left, right, "(float[N] x, int64 n, bool go) => (float[?] y)")
    applied(kernel, *map(Enter, range(len(kernel.right.graph.nodes))))
    own, other = kernel.entered[0].recurrences[0], kernel.baseline.nodes[0].recurrences[0]
    (n,) = kernel.baseline.inputs["x"].shape
    return kernel, Induct(0, own.origin.id, other.origin.id, ((0, 0, view and View((n,), (0,), (n,))),), ())


def test_a_loop_with_a_limit_is_not_one_without():
    kernel, step = induction(loop(start="go"), loop(limit='""', start="go"))
    with pytest.raises(Refused, match="only one of the loops has a limit"):
        kernel.apply(step)


def test_a_state_that_grows_has_no_view():
    growing = loop(step="p = Concat <axis = 0> (a, x)")
    kernel, step = induction(growing, growing, view=True)
    with pytest.raises(Refused, match="size changes"):
        kernel.apply(step)


def test_a_loop_that_is_matched_or_related_is_not_related_again():
    two = loop(then=loop(step="p = Abs (a)").replace("y =", "z =", 1))
    kernel, step = induction(two, loop())
    kernel.apply(Match(0, 0))
    with pytest.raises(Refused, match="open right node"):
        kernel.apply(step)
    inner = "h (int64 j, bool e, float[?] s) => (bool f, float[?] t) { f = Identity (e) t = Neg (s) }"
    nested = loop(step=f'p = Loop (n, "", a) <body = {inner}>')
    kernel, step = induction(two, nested)
    kernel.apply(Induct(0, step.own, step.other, (), ()))
    with pytest.raises(Refused, match="one partner"):
        kernel.apply(Induct(0, step.own, kernel.baseline.nodes[1].recurrences[0].origin.id, (), ()))


def test_a_view_does_not_depend_on_the_right_round():
    kernel, step = induction(loop(), loop())
    (n,), counter = kernel.baseline.inputs["x"].shape, read(kernel.context.recurrences[step.own].counter)
    with pytest.raises(Refused, match="same in every round"):
        kernel.apply(Induct(0, step.own, step.other, ((0, 0, View((n,), (0,), (n + counter,))),), ()))


def test_an_operator_that_the_opset_lacks():
    left, right = (model("(float[N] x) => (float[N] y)", "y = HardSwish (x)", opset) for opset in (14, 13))
    assert any("opset 13 lacks" in text for text in kernel_for(left, right).admitted)


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        (Claim(outputs=("nothing",)), "no output 'nothing'"),
        (Claim(mapping={"x": "nothing"}), "no input or output 'nothing'"),
        (Claim(mapping={"x": "z"}), "two left inputs"),
        (Claim(assume=("flag == 1", "flag == 0")), "no element of 'flag'"),
    ],
)
def test_the_claim_must_fit_the_models(claim, cause):
    left = model("(float[N] x, float[N] z) => (float[N] y)", "y = Add (x, z)")
    right = model("(float[N] x, float[N] z, bool[1] flag) => (float[N] y)", "y = Add (x, z)")
    with pytest.raises(InputError, match=cause):
        kernel_for(left, right, claim=claim)


def test_a_default_that_the_right_model_lacks():
    left, right = (model("(float[2] x, float[2] b) => (float[2] y)", "y = Add (x, b)") for _ in range(2))
    left.graph.initializer.append(numpy_helper.from_array(np.ones(2, "f"), "b"))
    assert any("another default" in text for text in kernel_for(left, right).admitted)


def test_nothing_is_proven_without_sizes_at_which_the_left_model_runs(monkeypatch):
    monkeypatch.setattr(kernel_module, "exhibit_sizes", lambda *_: None)
    assert "no sizes were found" in applied(kernel_for("y = Neg (x)", "y = Neg (x)"), Match(0, 0)).open_obligations()[0]


def test_nothing_is_proven_of_a_left_model_that_refuses_its_constants_or_all_that_is_assumed():
    lookup, table = "y = Gather (table, {})", np.arange(3, dtype="f")
    with pytest.raises(InputError, match="runs at no sizes"):
        kernel_for(lookup.format("far"), "y = Neg (x)", table=table, far=np.array([0, 2, 1] * 9 + [7]))
    with pytest.raises(InputError, match="runs at no sizes"):
        signature = "(int64[N] x) => (float[?] y)"
        kernel_for(
            lookup.format("x"), lookup.format("x"), signature, claim=Claim(assume=("x in {-9, 9}",)), table=table
        )


def test_a_loop_may_emit_tensors_of_different_shapes():
    body = "g (int64 i, bool c, float[?, ?] s) => (bool d, float[?, ?] t, float[?, ?] e)"
    left = f'u, w = Loop (two, "", x) <body = {body} {{ t = Transpose (s) e = Neg (s) d = Identity (c) }}> y = Neg (x)'
    kernel = kernel_for(left, "y = Neg (x)", "(float[N, M] x) => (float[?, ?] y)", two=2)
    assert not kernel.context.sizes.known(equal(*kernel.baseline.inputs["x"].shape))


def test_a_state_that_is_a_cut_already_takes_no_invariant():
    kernel, step = induction(loop(), loop())
    kernel.apply(Admit(kernel.context.recurrences[step.own].states[0].current.id, "in0"))
    with pytest.raises(Refused, match="a cut already"):
        kernel.apply(step)


def test_an_input_has_the_same_type_in_both_models():
    left, right = (model(f"({kind}[N] x, float[N] z) => (float[N] y)", "y = Neg (z)") for kind in ("float", "int32"))
    assert any("another type" in text for text in kernel_for(left, right).admitted)


def test_a_condition_that_fails_at_the_least_sizes_alone_is_no_error():
    """Such a model may run at other sizes, so it is not refused. None are exhibited, so nothing is proven."""
    body = "n = Shape (x) f = Cast <to = 1> (n) r = Mul (f, half) i = Cast <to = 7> (r) p = Gather (table, i)"
    body += " y = Gather (x, p)"
    kernel = kernel_for(body, body, half=0.5, table=[9, 0, 0, 0, 5])
    assert kernel.example_sizes is None and kernel.admitted


def test_a_condition_on_stored_tensors_that_fails_is_an_error():
    body, signature = "y = Gather (x, table)", "(float[3] x) => (float[?] y)"
    assert kernel_for(body, body, signature, table=[0, 2, 1] * 7).example_sizes == {}
    with pytest.raises(InputError, match="runs at no sizes"):
        kernel_for(body, body, signature, table=[0, 2, 1] * 7 + [3])
