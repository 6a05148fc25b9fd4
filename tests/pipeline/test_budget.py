"""One budget of time and memory holds for all phases, and what is known is reported when it runs out."""

import pytest
from refute_samples import pair, stack

import onnxproof
from onnxproof.goals.budget import Budget
from onnxproof.pipeline import unproven

WRONG = pair("(float[N, 4] x) => (float[N, 4] y)", "y = Relu (x)", "y = Abs (x)")


def test_the_memory_limit_ends_a_comparison():
    result = onnxproof.compare(*WRONG, memory_limit=1)
    assert (result.conclusion.code, result.completed) == ("unresolved", False)
    assert result.conclusion.detail.startswith("The memory limit was reached")
    assert onnxproof.compare(*WRONG, memory_limit=10**6).conclusion.code == "rejected"


def test_a_lack_of_memory_is_no_internal_error():
    def progress(phase, done, total):
        raise MemoryError

    result = onnxproof.compare(*WRONG, progress=progress)
    assert (result.completed, result.conclusion.detail[:16]) == (False, "The memory limit")


@pytest.fixture
def time_ends_before(monkeypatch):
    def arrange(phase):
        original = getattr(unproven, phase)

        def late(comparison, *arguments):
            budget: Budget = comparison.options.budget
            budget.deadline = 0
            return original(comparison, *arguments)

        monkeypatch.setattr(unproven, phase, late)

    return arrange


def test_the_regions_are_reported_if_time_ends_before_the_refutation(time_ends_before):
    time_ends_before("refute")
    result = onnxproof.compare(stack(2, fused=False), stack(2, fused=True, spoil=(1, "Gelu", "Relu")))
    assert (result.conclusion.code, result.completed) == ("structural", False)
    assert result.conclusion.detail.endswith("The time limit ended the search for a witness.")
    assert {region.status for region in result.regions} == {"proven", "structural"}


def test_the_verdict_stands_if_time_ends_before_the_diagnosis(time_ends_before):
    time_ends_before("diagnose")
    result = onnxproof.compare(*WRONG)
    assert (result.conclusion.code, result.completed, result.suggestions) == ("rejected", True, ())
    assert result.witness is not None
