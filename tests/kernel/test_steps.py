"""Steps are requests. The kernel replays each, and refuses those that do not hold."""

import pytest
from proof_samples import kernel_for, model

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import FALSE, lift
from onnxproof.analysis.assumptions import Claim
from onnxproof.errors import InputError
from onnxproof.kernel.steps import Admit, Citation, Enter, Equal, Lemma, Match, Proof, Refused, Runs, View

MATRIX = "(float[M, N] x) => (float[?, ?] y)"


def by_unfolding(later, earlier, *through, view=None):
    return Equal(later, earlier, view, Proof(through or (later, earlier), citations=((), ())))


def applied(kernel, *steps):
    for step in steps:
        kernel.apply(step)
    return kernel


def refuses(kernel, cause, *steps):
    applied(kernel, *steps[:-1])
    with pytest.raises(Refused, match=cause):
        kernel.apply(steps[-1])
    assert kernel.open_obligations()


def test_identical_models_need_their_steps_too():
    kernel = kernel_for("a = Relu (x) y = Neg (a)", "a = Relu (x) y = Neg (a)")
    assert "not covered" in applied(kernel, Match(0, 0)).open_obligations()[0]
    assert applied(kernel, Match(1, 1)).open_obligations() == []


@pytest.mark.parametrize(
    ("left", "right", "cause"),
    [
        ("y = Relu (x)", "y = Abs (x)", "do not mean the same"),
        ("y = Elu <alpha = 1.0> (x)", "y = Elu <alpha = 1.0000001> (x)", "do not mean the same"),
        ("y = Add (x, a)", "y = Add (x, b)", "not known to equal"),
        ("y = Sub (x, a)", "y = Sub (a, x)", "not known to equal"),
        ("y = Clip (x, a)", "y = Clip (x, a, b)", "omitted on one side"),
        ("y = custom.Op <n = 1> (x)", "y = custom.Op <n = 2> (x)", "do not mean the same"),
        ("y = custom.Op (x)", "y, z = custom.Op (x)", "do not mean the same"),
    ],
)
def test_congruence_needs_the_same_node(left, right, cause):
    refuses(kernel_for(left, right, a=1.0, b=2.0), cause, Match(0, 0))


def test_congruence_takes_each_model_s_opset():
    def softmax(opset):
        return model("(float[A, B, C] x) => (float[A, B, C] y)", "y = Softmax <axis = 1> (x)", opset)

    refuses(kernel_for(softmax(11), softmax(13)), "do not mean the same", Match(0, 0))
    assert applied(kernel_for(softmax(13), softmax(20)), Match(0, 0)).open_obligations() == []


def test_congruence_counts_outputs():
    left, right = (model("(float[6] x) => (float[?] y)", f"{names} = Split (x)", 13) for names in ("y, b, c", "y, b"))
    refuses(kernel_for(left, right), "do not mean the same", Match(0, 0))


def test_congruence_covers_what_a_body_captures():
    def choosing(name):
        branches = f"then_branch = t () => (float[N] p) {{ p = custom.Op ({name}) }}"
        return f"a = Neg (x) y = If (c) <{branches}, else_branch = e () => (float[N] q) {{ q = Abs (x) }}>"

    signature = "(float[N] x, float[N] z, bool c) => (float[N] y)"
    refuses(kernel_for(choosing("a"), choosing("z"), signature), "not known to equal", Match(0, 0), Match(1, 1))
    assert (
        applied(kernel_for(choosing("a"), choosing("a"), signature), Match(0, 0), Match(1, 1)).open_obligations() == []
    )


def test_a_draw_pairs_with_one_draw():
    twice = "a = RandomNormalLike (x) b = RandomNormalLike (x) y = Sub (a, b)"
    refuses(kernel_for("a = RandomNormalLike (x) y = Sub (a, a)", twice), "one draw", Match(0, 0), Match(1, 0))
    assert applied(kernel_for(twice, twice), Match(0, 0), Match(1, 1), Match(2, 2)).open_obligations() == []


def test_right_nodes_are_taken_in_order():
    body = "a = Relu (x) y = Neg (a)"
    refuses(kernel_for(body, body), "no such node", Match(1, 1))
    refuses(kernel_for(body, body), "not next", Enter(1))
    refuses(kernel_for(body, body), "no such node", Match(0, -2))
    refuses(kernel_for(body, body), "malformed", Match(0, 7))


def test_an_equality_is_shown_by_the_solver_from_both_definitions():
    kernel = kernel_for("y = Add (x, x)", "y = Mul (x, two)", two=2.0)
    assert "output y" in applied(kernel, Enter(0)).open_obligations()[0]
    refuses(kernel, "refutes", by_unfolding("R0.0", "L0.0", "R0.0"))
    (query,) = kernel.apply(by_unfolding("R0.0", "L0.0")).queries
    assert "(+ t1 t1)" in query and "(* t1 2.0)" in query
    assert kernel.open_obligations() == []


@pytest.mark.parametrize(
    ("right", "cause"),
    [("y = Mul (x, two)", "refutes"), ("y = Cast <to = 11> (x)", "types differ"), ("y = Unsqueeze (x, zero)", "ranks")],
)
def test_unequal_values_are_refused(right, cause):
    refuses(kernel_for("y = Neg (x)", right, two=2.0, zero=[0]), cause, Enter(0), by_unfolding("R0.0", "L0.0"))


def test_a_prefix_is_not_equal():
    kernel = kernel_for("y = Neg (x)", "a = Neg (x) y = Concat <axis = 0> (a, a)")
    refuses(kernel, "refutes", Match(0, 0), Enter(1), by_unfolding("R1.0", "L0.0"))


def test_a_value_merges_once_and_only_into_an_earlier_left_one():
    kernel = applied(kernel_for("y = Neg (x)", "a = Neg (x) y = Neg (x)"), Enter(0), Enter(1))
    refuses(kernel, "earlier value of the left", by_unfolding("R1.0", "R0.0"))
    refuses(kernel, "earlier value of the left", by_unfolding("L0.0", "L0.0"))
    refuses(kernel, "a cut already", by_unfolding("R0.0", "L0.0"), by_unfolding("R0.0", "L0.0"))


def test_a_view_relates_values_without_making_them_equal():
    kernel = applied(kernel_for("y = Neg (x)", "t = Transpose (x) y = Neg (t)", MATRIX), Enter(0), Enter(1))
    m, n = kernel.left_outputs["y"].shape
    through = "R0.0", "R1.0", "L0.0"
    refuses(kernel, "refutes", by_unfolding("R1.0", "L0.0", *through, view=View((n, m), (0, 1), (m, n))))
    refuses(kernel, "refutes", by_unfolding("R1.0", "L0.0", *through, view=View((n, m), (1, 0), (m, n + 1))))
    refuses(kernel, "malformed", by_unfolding("R1.0", "L0.0", *through, view=View((n, m), (1, 1), (m, n))))
    kernel.apply(by_unfolding("R1.0", "L0.0", *through, view=View((n, m), (1, 0), (m, n))))
    assert kernel.open_obligations() == ["the output y is not shown to be the same"]


def test_a_right_node_must_run_even_if_nothing_reads_it():
    kernel = applied(kernel_for("y = Neg (x)", "y = Neg (x) z = Reshape (x, four)", four=[4]), Match(0, 0), Enter(1))
    assert "not known to run" in kernel.open_obligations()[0]
    refuses(kernel, "refutes", Runs(1, Proof(citations=((),))))
    refuses(kernel, "malformed", Runs(1, Proof()))


def test_an_opaque_node_runs_only_by_congruence():
    kernel = kernel_for("y = Neg (x)", "y = Neg (x) z = custom.Op (x)")
    refuses(kernel, "opaque", Match(0, 0), Enter(1), Runs(1, Proof()))


def test_only_the_left_model_s_conditions_are_given():
    lookup, signature = "y = Neg (x) z = Gather (table, x)", "(int64[N] x) => (int64[N] y)"

    def runs(left):
        kernel = applied(kernel_for(left, lookup, signature, table=[1.0, 2.0, 3.0]), Match(0, 0), Enter(1))
        (index,) = kernel.not_known_to_run[1][0].variables
        return kernel, Runs(1, Proof(lemmas=(Lemma("given", (), name="0"),), citations=((Citation(0, (index,)),),)))

    assert applied(*runs(lookup)).open_obligations() == []
    kernel, step = runs("y = Neg (x)")
    refuses(kernel, "malformed", step)


def test_a_false_lemma_is_refused_whatever_the_goal():
    proof = Proof(("R0.0", "L0.0"), (), (Lemma("solve", (), (FALSE,)),), ((), ()))
    refuses(kernel_for("y = Neg (x)", "y = Neg (x)"), "lemma 0", Enter(0), Equal("R0.0", "L0.0", None, proof))


def test_going_on_past_a_difference_proves_nothing():
    kernel = applied(kernel_for("a = Neg (x) y = Exp (a)", "a = Abs (x) y = Exp (a)"), Enter(0))
    kernel.apply(Admit("R0.0", "L0.0"))
    assert applied(kernel, Match(1, 1)).open_obligations() == ["a is not shown to equal a"]


def test_a_value_in_a_branch_is_no_cut():
    branches = "then_branch = t () => (float[N] p) { p = Neg (x) }, else_branch = e () => (float[N] q) { q = Abs (x) }"
    kernel = kernel_for(f"y = If (c) <{branches}>", "y = Neg (x)", "(float[N] x, bool c) => (float[N] y)")
    inner = next(value for value in kernel.context.values.values() if value.name == "p")
    refuses(kernel, "refutes", Enter(0), by_unfolding("R0.0", inner.id))


def test_no_proof_from_a_contradiction():
    with pytest.raises(InputError, match="runs at no sizes"):
        kernel_for("a = Reshape (x, three) y = Reshape (x, four)", "y = Neg (x)", three=[3], four=[4])
    with pytest.raises(InputError, match="assumptions allow"):
        kernel_for("y = Reshape (x, four)", "y = Neg (x)", claim=Claim(assume=("N <= 3",)), four=[4])
    assert kernel_for("y = Reshape (x, pairs)", "y = Neg (x)", pairs=[-1, 6]).example_sizes == {"N": 6}


def test_a_branch_s_condition_keeps_its_guard():
    then = "then_branch = t () => (float[?] p) { p = Reshape (x, four) }"
    left = f"y = If (c) <{then}, else_branch = e () => (float[?] q) {{ q = Abs (x) }}>"
    kernel = kernel_for(left, left, "(float[N] x, bool c) => (float[?] y)", four=[4])
    assert not kernel.context.sizes.known(equal(kernel.baseline.inputs["x"].shape[0], lift(4)))


def test_the_block_size_is_one_that_a_runtime_has():
    assert "block size 1" in kernel_for("y = Neg (x)", "y = Neg (x)", claim=Claim(block_size=1)).open_obligations()[0]
