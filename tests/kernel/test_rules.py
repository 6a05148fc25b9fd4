"""Each rule of inference accepts a true use, and refuses a near miss for each of its conditions."""

from fractions import Fraction

import numpy as np
import pytest
from proof_samples import kernel_for

from onnxproof.algebra.evaluation import Evaluator
from onnxproof.algebra.rewriting import bind, sum_over
from onnxproof.algebra.scalars import equal, floor, ite, minimum, to_real
from onnxproof.algebra.terms import FALSE, TRUE, Symbol, const, lift, read, subterms, var
from onnxproof.kernel.axioms import AXIOMS
from onnxproof.kernel.lemmas import Lemmas
from onnxproof.kernel.steps import Citation, Fact, Lemma, Refused

ZERO, ONE, TWO = (const(n, "real") for n in range(3))
N = read(Symbol("n", "size", "int", bounds=(1, 1000)))
F, G = (Symbol(name, "value", "real", (N,)) for name in "fg")
i, j, k = (var(name, N) for name in "ijk")


def f(index):
    return read(F, (lift(index),))


def g(index):
    return read(G, (lift(index),))


def total(body):
    return sum_over([k], body)


def show(claim, *lemmas, variables=(), at=None):
    """Adds the lemmas, and shows the claim from the last, cited at each of `at`."""
    kernel = kernel_for("y = Relu (x)", "y = Relu (x)")
    checked = Lemmas(kernel.context, kernel.solver, None)
    for lemma in lemmas:
        checked.add(lemma)
    places = [lemmas[-1].variables] if at is None else at
    checked.show(Fact(variables, claim), [Citation(len(lemmas) - 1, tuple(map(lift, place))) for place in places])
    return checked.queries


def refused(cause, *lemmas, claim=TRUE, **options):
    with pytest.raises((Refused, TypeError), match=cause):
        show(claim, *lemmas, **{"at": [], **options})


def linear(*terms, variables=(), bound=(k,)):
    return Lemma("linear", variables, terms, bound=bound)


def test_solve():
    assert show(f(i) * f(i) + 1 > f(i), Lemma("solve", (j,), (f(j) * f(j) + 1 > f(j),)), variables=(i,), at=[[i]])
    refused("refutes", Lemma("solve", (j,), (f(j) * f(j) >= f(j),)))


def test_a_lemma_says_nothing_outside_the_range_of_its_variable():
    two = var("i", lift(2))
    small = Lemma("solve", (two,), (to_real(two) <= ONE,))
    refused("refutes", small, claim=FALSE, at=[[2]])


def test_only_earlier_lemmas_are_cited():
    refused("earlier lemma", Lemma("solve", (), (FALSE,), (Citation(0, ()),)))
    refused("earlier lemma", Lemma("solve", (), (TRUE,)), Lemma("solve", (), (FALSE,), (Citation(-1, ()),)))


def test_variables_are_declared_and_distinct():
    refused("does not declare", Lemma("axiom", (), (f(i),), name="exp"))
    refused("does not declare", Lemma("axiom", (), (f(i), f(i), ONE), name="multiple"))  # Its conclusion is TRUE.
    refused("does not declare", Lemma("solve", (), (f(k) * f(k) + 1 > f(k),), bound=(k,)))
    refused("distinct", Lemma("solve", (i, i), (TRUE,)))
    refused("distinct", Lemma("solve", (N,), (TRUE,)))
    refused("goal does not have", Lemma("solve", (i,), (TRUE,)), at=[[j]])
    refused("binder outside", Lemma("axiom", (), (total(f(k)).args[1],), name="exp"))


def test_an_empty_range_cannot_be_smuggled_in():
    refused("binds no variable", Lemma("solve", (), (FALSE,), bound=(var("k", lift(0)),)))


def test_linear():
    both, parts = total(2 * f(k) + g(k) + 1), (TWO, total(f(k)), ONE, total(g(k)))
    claim = equal(both, 2 * total(f(k)) + total(g(k)) + to_real(N))
    assert show(claim, linear(TRUE, ONE, ONE, both, *parts))
    refused("refutes", linear(TRUE, ZERO, ONE, both, *parts))
    refused(
        "refutes", linear(TRUE, ONE, ONE, both, *parts), claim=equal(both, 2 * total(f(k)) + total(g(k)) + 1), at=[[]]
    )


def test_a_coefficient_of_a_sum_cannot_depend_on_its_index():
    refused("independent", linear(TRUE, ZERO, ONE, total(f(k) * g(k)), f(k), total(g(k))))
    refused("independent", linear(TRUE, f(k), ONE, total(f(k))))
    refused("independent", linear(equal(f(k), g(k)), ZERO, ONE, total(f(k)), ONE, total(g(k))))


def test_combined_sums_have_one_range():
    longer = var("k", N + 1)
    refused("range", linear(TRUE, ZERO, ONE, total(f(k)), ONE, sum_over([longer], f(longer))))


def reindex(backward, forward, onto=j, support=TRUE):
    return Lemma("reindex", (), (TRUE, support, f(k), backward, forward), bound=(k,), onto=(onto,))


def test_reindex():
    assert show(equal(total(f(k)), total(f(N - 1 - k))), reindex(N - 1 - j, N - 1 - k)) == {}


def test_reindexing_must_be_one_to_one_and_in_range():
    refused("refutes", reindex(2 * j, k // 2))
    refused("refutes", reindex(j - 1, k + 1))
    shorter = var("j", N - 1)
    refused("refutes", reindex(shorter, k, shorter))
    within = reindex(shorter, k, shorter, support=k < N - 1)
    assert show(equal(total(ite(k < N - 1, f(k), 0)), sum_over([shorter], f(shorter))), within)


def test_an_index_is_an_integer():
    refused("sort int", Lemma("solve", (j,), (TRUE,)), at=[[ONE]])
    refused("sort int", reindex(ONE, N - 1 - k))


def test_only_a_sum_has_a_body():
    refused("not a sum", linear(TRUE, ZERO, ONE, to_real(N)))


def test_each_map_of_a_reindexing_speaks_of_one_side():
    refused("independent", reindex(k, k))
    refused("independent", reindex(j, j))


def test_dominate():
    squares = total(f(k) * f(k))
    assert show(squares >= f(0) * f(0), Lemma("dominate", (), (TRUE, squares, lift(0)), bound=(k,))) == {}
    refused("refutes", Lemma("dominate", (), (TRUE, total(f(k)), lift(0)), bound=(k,)))
    beyond = Lemma("dominate", (), (TRUE, squares, N), bound=(k,))
    refused("refutes", beyond, claim=squares >= f(N) * f(N), at=[[]])


def test_count():
    def counting(high):
        return Lemma("count", (), (TRUE, threes, TWO, lift(0), lift(high)), bound=(k,))

    threes = total(ite(k < 3, TWO, ZERO))
    assert show(equal(threes, 2 * to_real(minimum(N, 3))), counting(3))
    refused("refutes", counting(3), claim=equal(threes, 6), at=[[]])
    refused("refutes", counting(4))
    refused("independent", Lemma("count", (), (TRUE, total(f(k)), f(k), lift(0), N), bound=(k,)))


def test_best():
    top, odd = bind("best", k, TRUE, f(k)), bind("best", k, equal(k % 2, 1), f(k))
    assert show(f(top) >= f(i), Lemma("best", (i,), (top, i)), variables=(i,))
    refused("refutes", Lemma("best", (), (top, N)), claim=f(top) >= f(N), at=[[]])
    refused("refutes", Lemma("best", (), (odd, lift(0))), claim=f(odd) >= f(0), at=[[]])
    refused("refutes", Lemma("best", (), (odd, lift(1))), claim=odd >= 0, at=[[]])
    refused("not a search", Lemma("best", (), (total(f(k)), lift(0))))


def test_substitution_needs_the_equality():
    put = Lemma("substitution", (), (g(0), g(1), total(f(k) * g(0))))
    same = equal(total(f(k) * g(0)), total(f(k) * g(1)))
    assert show(~equal(g(0), g(1)) | same, put) == {}
    refused("refutes", put, claim=same, at=[[]])


def test_substitution_leaves_the_extent_of_a_variable_alone():
    also_two = ite(f(0) + 1 > f(0), 2, 3)
    a, b = var("i", lift(2)), var("i", also_two)
    refused("refutes", Lemma("substitution", (a, b), (lift(2), also_two, a)), claim=FALSE, at=[[0, 1]])


def test_only_short_static_ranges_are_unrolled():
    three, many = var("k", lift(3)), var("k", lift(513))
    short = sum_over([three], f(three))
    assert show(equal(short, f(2) + f(1) + f(0)), Lemma("unroll_sum", (), (short,)))
    refused("short static", Lemma("unroll_sum", (), (total(f(k)),)))
    refused("short static", Lemma("unroll_sum", (), (sum_over([many], f(many)),)))
    refused("not a sum", Lemma("unroll_sum", (), (f(0),)))
    assert show(TRUE, Lemma("unroll_index", (three,), (three * three <= 2 * three, three)), at=[]) == {}
    refused("refutes", Lemma("unroll_index", (three,), (three * three <= three, three)))


def test_whole():
    def is_whole(term):
        return equal(to_real(floor(term)), term)

    indices = total(to_real(k))
    assert show(is_whole(indices), Lemma("whole", (), (indices,), bound=(k,))) == {}
    refused("refutes", Lemma("whole", (), (total(to_real(k) * Fraction(1, 2)),), bound=(k,)))
    refused("refutes", Lemma("whole", (), (total(f(k)),), bound=(k,)))
    refused("not a sum", Lemma("whole", (), (indices,), bound=(var("k", lift(1)),)))
    # Each term is whole where the bound index is the free one, but not elsewhere.
    diagonal = sum_over([j], ite(equal(j, k), ONE, f(j)))
    refused("independent", Lemma("whole", (), (diagonal,), bound=(k,)))


def test_a_constant_fact_is_about_stored_tensors_alone():
    refused("other than stored", Lemma("stored", (), (f(0) > 0,)))
    refused("other than stored|static", Lemma("stored", (i,), (i < 0,)))


@pytest.mark.parametrize("name", AXIOMS)
def test_axiom_holds_at_sample_points(name):
    """Equalities of reals are tested to a tolerance, and everything else exactly."""

    class Tolerant(Evaluator):
        def _compute(self, term):
            if term.op in ("eq", "le") and term.args[0].sort == "real":
                a, b = map(self._get, term.args)
                return np.isclose(a, b, 1e-9, 1e-12) | ((a <= b) & (term.op == "le"))
            return super()._compute(term)

    law = AXIOMS[name]
    arity = 2 if name.endswith("increasing") else law.__code__.co_argcount
    points = np.array([-4, -3, -1, -0.5, 0, 0.25, 1, 2, 2.5, 4])
    operands = [Symbol(f"a{place}", "value", "real") for place in range(arity)]
    values = dict(zip(operands, np.ix_(*[points] * arity), strict=True))
    claim = law(*map(read, operands))
    assert np.all(Tolerant(lambda source, _: values[source])(claim))
    assert any(term.op in ("apply", "mul", "eq") for term in subterms([claim]))


def test_an_axiom_takes_reals():
    refused("sort real", Lemma("axiom", (), (lift(1), lift(Fraction(1, 2))), name="exp_sum"))
