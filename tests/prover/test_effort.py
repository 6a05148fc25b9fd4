"""A search is bounded by counted work, and a failed one is not paid for twice."""

import pytest
from proof_samples import compared, kernel_for, normal

from onnxproof.algebra import rewriting
from onnxproof.align import attempts
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.goals.limits import MOST_WORK
from onnxproof.goals.samples import generic_sizes
from onnxproof.kernel.goals import equality
from onnxproof.kernel.steps import Enter
from onnxproof.prover.prove import NotFound, Prover
from onnxproof.smt.solver import OutOfTime

SIGMOID = "y = Sigmoid (x)"
QUOTIENT = "e = Exp (x) d = Add (e, one) y = Div (e, d)"


def test_work_up_to_the_limit_is_allowed_and_more_is_not():
    effort = Effort(10, lambda: None)
    effort.spend(10)
    with pytest.raises(GaveUp, match="limit of 10 units"):
        effort.spend(1)


def test_spending_work_looks_at_the_clock():
    def late():
        raise OutOfTime

    with pytest.raises(OutOfTime):
        Effort(10, late).spend(1)


def test_a_true_goal_beyond_the_limit_is_undecided_and_says_so(monkeypatch):
    assert compared(SIGMOID, QUOTIENT, one=1.0).conclusion.code == "proven"
    monkeypatch.setattr(attempts, "MOST_WORK", 150)
    result = compared(SIGMOID, QUOTIENT, one=1.0)
    assert result.conclusion.code == "structural"
    assert "limit of 150 units of work" in result.regions[0].proof_details.reason


def test_a_search_that_failed_is_not_repeated_but_costs_the_same(monkeypatch):
    kernel = kernel_for("y = Sin (x)", "y = Cos (x)")
    kernel.apply(Enter(0))
    goals = equality(kernel.right_output("y"), kernel.left_outputs["y"], None).goals
    through = [kernel.left_outputs["y"], kernel.right_output("y")]
    prover, efforts = Prover(kernel, generic_sizes(kernel)), [Effort(MOST_WORK, lambda: None) for _ in range(2)]
    for effort in efforts:
        with pytest.raises(NotFound):
            prover.proof(goals, through, (), effort)
        monkeypatch.setattr(Prover, "_find", lambda *_: pytest.fail("it searched again"))
    assert efforts[0].spent == efforts[1].spent > 0


def test_a_term_that_doubles_with_every_layer_is_not_unfolded(monkeypatch):
    monkeypatch.setattr(rewriting, "_MOST_COPIED", 2000)
    body = "".join(f"m{i} = Conv (h{i}, w) n{i} = Tanh (m{i}) h{i + 1} = Add (n{i}, h{i}) " for i in range(12))
    body = body.replace("Conv", "Conv <pads = [1, 1]>")
    kernel = kernel_for(body, body, "(float[N, 4, 9] h0) => (float[N, 4, 9] h12)", w=normal(0, 4, 4, 3))
    values = [value for step in kernel.baseline.nodes for value in step.outputs]
    assert values[0].symbols[0] not in kernel.cuts.unfolding(values[:3])(values[2].element[0]).symbols
    with pytest.raises(rewriting.TooManyTerms, match="more than 2,000 terms"):
        kernel.cuts.unfolding(values)(values[-1].element[0])
