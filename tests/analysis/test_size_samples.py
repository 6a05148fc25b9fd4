from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import MAX_SIZE, Symbol, read, var
from onnxproof.analysis.size_samples import SizeSamples

M, N = (read(Symbol(name, "size", "int", bounds=(1, MAX_SIZE), label=name)) for name in "mn")


def test_a_false_claim_is_refuted_without_a_solver():
    samples = SizeSamples()
    assert samples.refute(equal(M, N), [])
    assert samples.refute(equal(2 * (M // 2), M), [equal(M, N)])
    assert samples.refute(M // 4 < 2**31, [])
    assert samples.refute(var("i", M) < N, [])


def test_a_claim_that_follows_from_the_hypotheses_is_not():
    samples = SizeSamples()
    assert not samples.refute(equal(M, N), [M <= N, N <= M])
    assert not samples.refute(var("i", M) < N, [M <= N])
    assert not samples.refute(var("i", M - 1) + 1 < N, [M <= N])
