"""A certificate must give back the very terms that the kernel accepted, or `check` derives other queries."""

import json
from random import Random

import pytest

from onnxproof.algebra.scalars import equal, ite, maximum
from onnxproof.algebra.terms import lift, var
from onnxproof.certificate.codec import decode, encode
from onnxproof.kernel.steps import Lemma, Proof, Refused, Runs

INDICES = [var(name, lift(extent)) for name, extent in zip("ijkl", (3, 4, 7, 16), strict=True)]


def index_arithmetic(random, depth):
    if not depth:
        return random.choice(INDICES) + random.choice([0, 0, 1, -1])
    a, b, n = index_arithmetic(random, depth - 1), index_arithmetic(random, depth - 1), random.choice([2, 4, 8])
    forms = [
        lambda: a + b,
        lambda: a * n + b,
        lambda: a // n,
        lambda: a % n,
        lambda: (a + b) // n + b % n,
        lambda: a // 2 * 2 + b + a % 2,
        lambda: ite(a <= b, a, n),
        lambda: ite(equal(a, b), b, n),
        lambda: maximum(a, b),
    ]
    return random.choice(forms)()


def step_with(terms):
    return Runs(0, Proof((), (), (Lemma("solve", (), tuple(terms)),), ()))


@pytest.mark.parametrize("seed", range(8))
def test_index_arithmetic_is_decoded_as_it_was_encoded(seed):
    random = Random(seed)
    step = step_with(index_arithmetic(random, 4) for _ in range(100))
    decoded = decode(json.loads(json.dumps(encode(step))), {})
    both = zip(step.proof.lemmas[0].terms, decoded.proof.lemmas[0].terms, strict=True)
    assert [written for written, read in both if written is not read] == []


@pytest.mark.parametrize(
    "row",
    [["div", None, 0, 1], ["mod", None, 1, 1], ["le", None, 0], ["eq", None, 0, 0, 0], ["poly", [[[0], 1]], 1]],
)
def test_an_ill_formed_term_is_refused(row):
    data = encode(step_with([lift(1)])) | {"terms": [["int", "1"], ["real", "1"], row]}
    with pytest.raises(Refused, match="malformed"):
        decode(data, {})
