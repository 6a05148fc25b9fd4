"""The induction step is a request like any other: it takes an invariant, and the node then owes its proof."""

import pytest
from proof_samples import kernel_for

from onnxproof.algebra.terms import lift, read
from onnxproof.kernel.steps import Enter, Induct, Match, Proof, Refused, Runs, View

SIGNATURE = "(float[2, 2] x, float[2, 2] z, int64 n, int64 m, bool go) => (float[?, ?] y)"
STEP = "p = Add (a, b) q = Neg (a)"
IN_ORDER, CROSSED = ((0, 0, None), (1, 1, None)), ((0, 1, None), (1, 0, None))
TRANSPOSED = View((lift(2), lift(2)), (1, 0), (lift(2), lift(2)))


def loop(step=STEP, initial="x, z", outputs="y, w", limit="n", start="", again="Identity (c)"):
    ports = "(int64 i, bool c, float[?, ?] a, float[?, ?] b) => (bool d, float[?, ?] p, float[?, ?] q)"
    return f"{outputs} = Loop ({limit}, {start or chr(34) * 2}, {initial}) <body = g {ports} {{ d = {again} {step} }}>"


def related(left, right, states=IN_ORDER, emitted=()):
    kernel = kernel_for(left, right, SIGNATURE, zero=0.0, five=5)
    for place in range(len(kernel.right.graph.nodes)):
        kernel.apply(Enter(place))
    own, other = (
        next(node for node in nodes if node.recurrences) for nodes in (kernel.entered.values(), kernel.baseline.nodes)
    )
    step = Induct(own.origin.node, own.recurrences[-1].origin.id, other.recurrences[-1].origin.id, states, emitted)
    return kernel, step


def is_shown(left, right, states=IN_ORDER):
    """Whether the solver shows all that the invariant owes, from the definitions alone."""
    kernel, step = related(left, right, states)
    kernel.apply(step)
    through = tuple(id for id, value in kernel.context.values.items() if value.definition)
    try:
        kernel.apply(Runs(step.right, Proof(through, citations=((),) * len(kernel.not_known_to_run[step.right]))))
    except Refused as refusal:
        assert "refutes" in str(refusal)
    return not kernel.open_obligations()


def test_states_in_another_order():
    swapped = loop("q = Add (a, b) p = Neg (b)", "z, x", "w, y")
    assert is_shown(loop(), swapped, CROSSED)
    assert not is_shown(loop(), swapped, IN_ORDER)


def test_a_state_in_another_layout():
    right = "t = Transpose (z) " + loop("u = Transpose (b) p = Add (a, u) v = Transpose (a) q = Neg (v)", "x, t")
    assert is_shown(loop(), right, ((0, 0, None), (1, 1, TRANSPOSED)))
    assert not is_shown(loop(), right, IN_ORDER)


@pytest.mark.parametrize(
    "change",
    [{"step": "p = Add (a, b) q = Neg (b)"}, {"initial": "x, x"}, {"limit": "m"}, {"start": "go"}],
    ids=["round", "initial state", "limit", "start"],
)
def test_each_goal_is_owed(change):
    assert is_shown(loop(), loop("p = Add (b, a) q = Neg (a)"))
    assert not is_shown(loop(), loop(**change))


def test_the_loops_must_stop_alike():
    left = loop(start="go", again="Less (i, five)")
    assert is_shown(left, loop(start="go", again="Greater (five, i)"))
    assert not is_shown(left, loop(start="go", again="LessOrEqual (i, five)"))


def test_a_state_that_the_invariant_leaves_out_may_be_anything():
    assert not is_shown(loop(), loop("p = Add (b, a) q = Neg (a)"), IN_ORDER[:1])


def test_what_the_rounds_emit_is_owed():
    def emitting(op):
        ports = "(int64 i, bool c, float[?, ?] a) => (bool d, float[?, ?] p, float[?, ?] e)"
        body = f"g {ports} {{ d = Identity (c) p = Neg (a) e = {op} (a) }}"
        return f'k = Constant <value = int64 {{20}}> () w, y = Loop (k, "", x) <body = {body}>'

    for op, holds in (("Abs", True), ("Relu", False)):
        kernel, step = related(emitting("Abs"), emitting(op), ((0, 0, None),), ((0, 0, None),))
        kernel.apply(step)
        through = tuple(id for id, value in kernel.context.values.items() if value.definition)
        runs = Runs(step.right, Proof(through, citations=((),) * len(kernel.not_known_to_run[step.right])))
        if holds:
            kernel.apply(runs)
        else:
            with pytest.raises(Refused, match="refutes"):
                kernel.apply(runs)


def test_a_loop_is_not_known_to_end_until_it_is_related():
    kernel, step = related(loop(), loop("p = Add (b, a) q = Neg (a)"))
    with pytest.raises(Refused, match="opaque"):
        kernel.apply(Runs(step.right, Proof()))


def test_a_match_does_not_drop_the_goals_of_an_induction():
    kernel, step = related(loop(), loop(), CROSSED)
    kernel.apply(step)
    with pytest.raises(Refused, match="has been relied on"):
        kernel.apply(Match(0, 0))


@pytest.mark.parametrize(
    ("states", "cause"),
    [(((0, 0, None), (0, 1, None)), "once"), (((-1, 0, None), (1, 1, None)), "once"), (((2, 0, None),), "malformed")],
)
def test_an_invariant_must_be_well_formed(states, cause):
    kernel, step = related(loop(), loop(), states)
    with pytest.raises(Refused, match=cause):
        kernel.apply(step)
    assert not kernel.cuts.rebound and not kernel.related


def test_a_view_must_be_the_same_in_every_round():
    kernel, step = related(loop(), loop())
    counter = read(kernel.context.recurrences[step.other].counter)
    view = View((lift(2), lift(2)), (0, 1), (2 - counter % 2, 2 + 2 * (counter % 2)))
    with pytest.raises(Refused, match="same in every round"):
        kernel.apply(Induct(step.right, step.own, step.other, ((0, 0, view),), ()))


def test_a_loop_is_related_once_and_only_to_a_left_one():
    kernel, step = related(loop(), loop())
    for own, other in ((step.own, step.own), (step.other, step.other)):
        with pytest.raises(Refused, match="loop of the left model"):
            kernel.apply(Induct(step.right, own, other, (), ()))
    kernel.apply(step)
    with pytest.raises(Refused):
        kernel.apply(step)


def test_nested_loops_have_partners_of_their_own():
    ports = "(int64 j, bool e, float[?, ?] s) => (bool f, float[?, ?] t)"
    inner = f'p = Loop (n, "", a) <body = h {ports} {{ f = Identity (e) t = Neg (s) }}> q = Neg (b)'
    kernel, step = related(loop(), loop(inner))
    kernel.apply(step)
    with pytest.raises(Refused, match="one partner"):
        kernel.apply(Induct(step.right, kernel.entered[0].recurrences[0].origin.id, step.other, (), ()))
