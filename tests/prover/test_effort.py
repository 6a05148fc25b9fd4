"""A search is bounded by counted work, and a failed one is not paid for twice."""

import pytest
from proof_samples import compared, kernel_for

from onnxproof.align import attempts
from onnxproof.kernel.goals import equality
from onnxproof.kernel.solver import OutOfTime
from onnxproof.kernel.steps import Enter
from onnxproof.prover.effort import MOST_WORK, Effort, GaveUp
from onnxproof.prover.prove import NotFound, Prover
from onnxproof.prover.samples import generic_sizes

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
            list(prover.proofs(goals, through, effort))
        monkeypatch.setattr(Prover, "_find", lambda *_: pytest.fail("it searched again"))
    assert efforts[0].spent == efforts[1].spent > 0
