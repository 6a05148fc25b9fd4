"""Finds arithmetic on the constant elements of a tensor that also holds data, as after a Concat or a Pad.

Such an element has the value that its type gives, like any other constant. Only whole tensors get that reading, so
where it matters and may round, a proof must not look into the tensor at all.
"""

from __future__ import annotations

from itertools import product
from math import prod

from onnxproof.algebra.exactness import at_run_time, is_constant
from onnxproof.algebra.rewriting import build
from onnxproof.algebra.scalars import apply, floor
from onnxproof.algebra.terms import BINDERS, Symbol, Term, subterms
from onnxproof.algebra.trace import traced

_MOST_CASES = 64  # They multiply at each operator. More than this count as unknown.
# Each stands for any constant that is not one number. Nothing folds them, and no type holds them.
_UNKNOWN = {"real": apply("pi"), "int": floor(apply("pi"))}
_KEY = "constant elements"


@traced(None)
def rounds_constant_elements(symbol: Symbol) -> bool:
    """Whether a float that depends on data has elements that do not, and that its node may have to round."""
    if symbol.definition is None or symbol.sort != "real" or not symbol.depends_on_data:
        return False
    if _is_copy(symbol.definition):
        return False
    elements = constant_elements(symbol.definition)
    return any(apply(rounding, element) is not element for element in elements for rounding in symbol.widened_from)


@traced(None)
def constant_elements(term: Term) -> frozenset[Term]:
    """What a term comes to at the indices at which it reads no data."""
    waiting = [term]  # From the inputs down, and without recursion, as a residual stream is long.
    while waiting:
        reads = (part for part in subterms(waiting[-1:]) if part.op == "read")
        bodies = (read.data.definition for read in reads if read.data.depends_on_data)
        missing = [body for body in bodies if body is not None and _KEY not in body.cache]
        waiting += missing
        if not missing:
            _constant_elements(waiting.pop())
    return _constant_elements(term)


def _is_copy(term: Term) -> bool:
    if term.op in ("ite", "max", "min"):
        return all(map(_is_copy, term.args[-2:]))
    return term.op in ("read", "const", "real") or (term.op == "apply" and term.data.startswith("round_"))


def _constant_elements(term: Term) -> frozenset[Term]:
    found: frozenset[Term] | None = term.cache.get(_KEY)
    if found is None:
        found = term.cache[_KEY] = frozenset(e if e.is_const else _UNKNOWN[term.sort] for e in _derive(term))
    return found


def _derive(term: Term) -> frozenset[Term]:
    op, args = term.op, term.args
    if term.sort == "bool":
        return frozenset()
    if is_constant([term]):
        return frozenset([at_run_time(term)])
    if op in BINDERS:
        # One that picks terms by position, as CumSum does, may pick only constants. Any other counts as data.
        body = args[1]
        if body.op != "ite" or not is_constant(body.args[:1]):
            return frozenset()
        picked = _constant_elements(body)
        return picked if all(e.is_const and e.data == 0 for e in picked) else frozenset([_UNKNOWN[term.sort]])
    if op == "read":
        return frozenset() if term.data.definition is None else _constant_elements(term.data.definition)
    if op == "ite":  # Even a choice by data counts: its condition may be constant at just those indices.
        return _constant_elements(args[1]) | _constant_elements(args[2])
    cases = [_constant_elements(arg) for arg in args]
    if prod(map(len, cases)) > _MOST_CASES:
        return frozenset([_UNKNOWN[term.sort]])
    return frozenset(build(op, operands, term.data) for operands in product(*cases))
