"""A fault in the alignment or in the prover loses proofs, and never makes one."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from proof_samples import compared, normal

from onnxproof.algebra.terms import TRUE
from onnxproof.goals import attempt, samples
from onnxproof.kernel.kernel import Accepted, Kernel
from onnxproof.kernel.steps import Admit, Enter, Equal, Match, Proof, Refused, Repeat, Runs
from onnxproof.prover import search

U, V = normal(0, 4), normal(1, 4)
WEIGHTS = {"u": U, "v": V, "uv": U * V, "off": U * V * np.float32(1.0001), "four": [4], "flat": [-1]}
SIGNATURE = "(float[N, 4] x) => (float[?, ?] y)"
RIGHT = ("h = Mul (x, u) g = Mul (h, v) y = Tanh (g)", "g = Mul (x, uv) y = Tanh (g)")
WRONG = [
    ("y = Sin (x)", "y = Cos (x)"),
    (RIGHT[0], "g = Mul (x, off) y = Tanh (g)"),
    ("y = Neg (x)", "y = Neg (x) z = Reshape (x, four)"),
]


def changing_steps(change):
    """A search that hands the kernel other steps than it means to."""

    def plant(monkeypatch):
        apply = Kernel.apply
        monkeypatch.setattr(Kernel, "apply", lambda kernel, step: apply(kernel, change(step)))

    return plant


def ignores_refusals(monkeypatch):
    apply = Kernel.apply

    def hopeful(kernel, step):
        if isinstance(step, Equal | Runs):
            with suppress(Refused):
                return apply(kernel, step)
            if isinstance(step, Equal):
                apply(kernel, Admit(step.value, step.representative, step.view))
            return Accepted(step)
        return apply(kernel, step)

    monkeypatch.setattr(Kernel, "apply", hopeful)


def forgets_failures(monkeypatch):
    monkeypatch.setattr(attempt.NodeRegion, "failures", property(lambda _: []))


def proves_anything(monkeypatch):
    monkeypatch.setattr(search.Search, "holds", lambda *_: ())


def asks_no_solver(monkeypatch):
    monkeypatch.setattr(search, "query", lambda *_: None)
    monkeypatch.setattr(samples.Points, "values", lambda *_: None)


def without_lemmas(step):
    is_proof = isinstance(step, Equal | Runs) and isinstance(step.proof, Proof)
    if not is_proof:
        return step
    lemmas = tuple(replace(lemma, rule="solve", terms=(TRUE,), bound=(), onto=()) for lemma in step.proof.lemmas)
    return replace(step, proof=replace(step.proof, lemmas=lemmas, replacements=()))


FAULTS = {
    "admits where it should prove": changing_steps(
        lambda step: Admit(step.value, step.representative) if isinstance(step, Equal) else step
    ),
    "matches where it should enter": changing_steps(
        lambda step: Match(step.right, step.right) if isinstance(step, Enter) else step
    ),
    "claims repeats": changing_steps(
        lambda step: replace(step, proof=Repeat(step.proof.through)) if isinstance(step, Equal | Runs) else step
    ),
    "loses its lemmas": changing_steps(without_lemmas),
    "ignores refusals": ignores_refusals,
    "forgets failures": forgets_failures,
    "proves anything": proves_anything,
    "asks no solver": asks_no_solver,
}


def is_proven(left, right):
    """A search with a fault may also end in an error, which is no proof either."""
    try:
        result = compared(left, right, SIGNATURE, options={"suggest": False, "time_limit": 60}, **WEIGHTS)
    except Refused:
        return False
    assert result.proven == (result.certificate is not None)
    return result.proven


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_makes_no_proof(fault, monkeypatch):
    FAULTS[fault](monkeypatch)
    assert not any(is_proven(*pair) for pair in WRONG)


@pytest.mark.parametrize("fault", list(FAULTS)[:5])
def test_a_fault_loses_a_proof(fault, monkeypatch):
    assert is_proven(*RIGHT)
    FAULTS[fault](monkeypatch)
    assert not is_proven(*RIGHT)
