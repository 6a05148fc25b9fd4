"""Conformance tests check the evaluator and proofs ask the solver, so both must read each primitive alike."""

import re
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from onnxproof.algebra import floats, terms
from onnxproof.algebra.evaluation import Evaluator
from onnxproof.algebra.functions import FUNCTIONS
from onnxproof.algebra.integers import wrap
from onnxproof.algebra.reductions import first_where, total
from onnxproof.algebra.scalars import apply, equal, floor, ite, maximum, minimum, to_real
from onnxproof.algebra.terms import Symbol, const, make, read, subterms, var
from onnxproof.encoding import Float, as_float, truncated_quotient
from onnxproof.smt.smtlib import script
from onnxproof.smt.solver import Solver

SORTS = {"a": "int", "b": "int", "x": "real", "y": "real", "p": "bool", "q": "bool"}
a, b, x, y, p, q = (read(Symbol(name, "value", sort)) for name, sort in SORTS.items())
# Reals that a float holds exactly, as it does their sums and products.
POINTS = {"int": [-(2**63), -7, -1, 0, 3, 128], "real": [Fraction(-5, 2), 0, Fraction(1, 4), 3], "bool": [False, True]}
MAYBE_INFINITE, MAYBE_NAN = Float(x, plus_inf=p), Float(y, nan=q)

INTERPRETED = {
    "polynomial": 3 * a * b - a * a + 2,
    "div": a // b,
    "mod": a % b,
    "div by a constant": a // 4,
    "mod by a constant": a % 4,
    "truncated quotient": truncated_quotient(a, b),
    "wrap signed": wrap(a + b, -128, 127),
    "wrap unsigned": wrap(a, 0, 2**64 - 1),
    "integer max and min": maximum(a, 2) - minimum(b, 1),
    "integer order": a < b,
    "integer equality": equal(a, b),
    "real arithmetic": x * y - x + Fraction(1, 8),
    "real max and min": maximum(x, y) + 2 * minimum(x, y),
    "real order": x <= y,
    "real equality": equal(x, y),
    "real of an integer": to_real(a % 9) * x,
    "floor": floor(x * y),
    "ite": ite(p, x, y),
    "and, or, not": (p & ~q) | (q & (x < 0)),
    "boolean equality": equal(p, q),
    "float order": MAYBE_INFINITE <= MAYBE_NAN,
    "float sameness": floats.same(MAYBE_INFINITE * MAYBE_NAN, floats.maximum(MAYBE_INFINITE, MAYBE_NAN)),
}
# Of these, a query states only the sign or the range.
UNINTERPRETED = {
    **{name: apply(name, *[x] * function.arity) for name, function in FUNCTIONS.items()},
    **{
        f"{name} of a square": apply(name, *[x * x] * function.arity)
        for name, function in FUNCTIONS.items()
        if function.arity
    },
    "sum": total([3], lambda k: as_float(k + 1) * Float(x * x)).real,
    "best": first_where(4, lambda k: k >= a),
}


def _evaluated(term):
    """For each choice of the sources: that choice as a formula, and the evaluator's result as a constant."""
    sources = sorted(term.symbols, key=lambda source: source.name)
    for values in product(*(POINTS[source.sort] for source in sources)):
        point = dict(zip(sources, values, strict=True))
        value = np.asarray(Evaluator(lambda source, _, point=point: point[source])(term)).item()
        choice = terms.TRUE
        for source in sources:
            choice &= _is(read(source), point[source])
        yield choice, value


def _is(term, value):
    return make("eq", "bool", (term, const(value, term.sort)))  # Raw, so that the solver decides it.


@pytest.mark.parametrize("name", INTERPRETED)
def test_the_solver_derives_the_evaluated_value(name):
    term, solver = INTERPRETED[name], Solver()
    for choice, value in _evaluated(term):
        assert solver.answer(script([choice, ~_is(term, value)], []).text) == "unsat", (choice, value)
    assert solver.answer(script([choice, _is(term, value)], []).text) == "sat"


@pytest.mark.parametrize("name", UNINTERPRETED)
def test_what_a_query_states_admits_the_evaluated_value(name):
    term, solver = UNINTERPRETED[name], Solver()
    for choice, value in _evaluated(term):
        assert solver.answer(script([choice, _is(term, value)], []).text) == "sat", (choice, value)


def test_an_index_ranges_over_its_extent():
    index, solver = var("i", const(3, "int")), Solver()
    answers = [solver.answer(script([_is(index, value)], [index]).text) for value in range(-1, 4)]
    assert answers == ["unsat", "sat", "sat", "sat", "unsat"]


def test_every_primitive_is_covered():
    rows = re.findall(r"^\| ([a-z, ]+) \|", terms.__doc__, re.MULTILINE)[1:]
    documented = {op for row in rows for op in row.split(", ")}
    covered = {term.op for term in subterms([*INTERPRETED.values(), *UNINTERPRETED.values()])}
    assert documented == covered | {"var"}
