"""Time can run out anywhere within a step. What the kernel had not finished checking must not count as checked."""

from itertools import count

import pytest
from proof_samples import model

from onnxproof import compare
from onnxproof.smt.solver import OutOfTime, Solver

SIGNATURE = "(float[N, M] x) => (float[?, ?] y)"
BODY = "t = Transpose (x) s = Reshape (t, rows) d = Neg (s) y = Abs (x)"
PAIRS = {
    "a false declaration": (f"{SIGNATURE} <float[N] s>", BODY, False),
    "a node that is not known to run": (SIGNATURE, "d = custom.Op (x) y = Abs (x)", False),
    "a node that runs": (SIGNATURE, "d = Pad (x, pads) y = Abs (x)", True),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_no_proof_comes_of_a_time_limit(pair, monkeypatch):
    signature, body, holds = PAIRS[pair]
    weights = {"rows": [-1], "pads": [1, 0, 0, 1]}
    left, right = model(SIGNATURE, "y = Abs (x)", **weights), model(signature, body, **weights)
    for allowed in count():
        calls = count()

        def check_time(_, calls=calls, allowed=allowed):
            if next(calls) >= allowed:
                raise OutOfTime

        monkeypatch.setattr(Solver, "check_time", check_time)
        result = compare(left, right, suggest=False)
        if result.proven:
            assert holds and len(result.certificate.manifest["steps"]) == len(right.graph.node)
        if next(calls) <= allowed or allowed > 40:
            break
    assert result.proven == holds
