"""A bug in the search can lose a proof, never make one."""

import pytest
from proof_samples import compared

from onnxproof.align import alignment, anchors, fingerprints
from onnxproof.align.simulation_filter import SimulationFilter
from onnxproof.goals import samples
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Equal, Refused
from onnxproof.prover import cofactors, ring

SIGMOID = "y = Sigmoid (x)"
QUOTIENT = "e = Exp (x) d = Add (e, {}) y = Div (e, d)"
NUMBERS = {"one": 1.0, "half": 0.5}


@pytest.fixture
def credulous(monkeypatch):
    """No sample point warns the search that a goal is false."""
    monkeypatch.setattr(samples.Points, "values", lambda *_: None)
    monkeypatch.setattr(SimulationFilter, "refutes", lambda *_: False)
    for module in (alignment, anchors, fingerprints):
        monkeypatch.setattr(module, "agree", lambda *_: True)


@pytest.fixture
def refusals(monkeypatch):
    seen, apply = [], Kernel.apply

    def watched(kernel, step):
        try:
            return apply(kernel, step)
        except Refused as refusal:
            seen.extend([str(refusal)] * isinstance(step, Equal))
            raise

    monkeypatch.setattr(Kernel, "apply", watched)
    return seen


def test_sympy_finds_the_cofactors(monkeypatch):
    calls, divide = [], cofactors.divide
    monkeypatch.setattr(cofactors, "divide", lambda *args: calls.append(args) or divide(*args))
    assert compared(SIGMOID, QUOTIENT.format("one"), **NUMBERS).conclusion.code == "proven"
    assert calls


def test_a_wrong_step_from_sympy_is_refused(monkeypatch, credulous, refusals):
    from sympy.polys.rings import PolyElement

    divide = PolyElement.div
    monkeypatch.setattr(PolyElement, "div", lambda self, by: (divide(self, by)[0], self.ring.zero))
    assert compared(SIGMOID, QUOTIENT.format("half"), **NUMBERS).certificate is None
    assert any("the solver refutes" in refusal for refusal in refusals)


def test_a_wrong_normal_form_is_refused(monkeypatch, credulous, refusals):
    monkeypatch.setattr(ring.Ring, "expand", lambda *_: {})
    assert compared("y = Neg (x)", "y = Mul (x, half)", **NUMBERS).certificate is None
    assert any("the solver refutes" in refusal for refusal in refusals)
