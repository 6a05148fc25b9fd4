"""Proof steps to JSON and back. Decoding trusts nothing: it builds every term with the checking constructors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from onnxproof.algebra.polynomials import collect
from onnxproof.algebra.rewriting import build, polynomial_of
from onnxproof.algebra.terms import BINDERS, Symbol, Term, const
from onnxproof.kernel.steps import Citation, Enter, Equal, Lemma, Match, Proof, ProofStep, Refused, Runs, View

Json = Any
_ARITY = {"var": 1, "bound": 1, "wrap": 1, "sum": 2, "best": 3}
_OTHER_OPS = ("read", "poly", "apply", "add", "mul", "div", "mod", "real", "floor", "max", "min", "ite")
_OPS = (*_ARITY, *_OTHER_OPS, "and", "or", "not", "le", "eq")


class _Table:
    """The terms of one step, each as [op, data, rows of its arguments...], arguments first."""

    def __init__(self) -> None:
        self.rows: list[Json] = []
        self._places: dict[Term, int] = {}

    def __call__(self, term: Term) -> int:
        if term not in self._places:
            args = [self.__call__(arg) for arg in term.args]
            if term.is_const:
                self.rows.append([term.sort, term.data if term.sort == "bool" else str(term.data)])
            else:
                self.rows.append([term.op, term.data.name if term.op == "read" else term.data, *args])
            self._places[term] = len(self.rows) - 1
        return self._places[term]

    def all(self, terms: Sequence[Term]) -> list[int]:
        return [self(term) for term in terms]


def encode(step: ProofStep) -> dict[str, Json]:
    if isinstance(step, Match):
        return {"step": "match", "right": step.right, "left": step.left}
    if isinstance(step, Enter):
        return {"step": "enter", "right": step.right}
    table = _Table()
    if isinstance(step, Runs):
        head: dict[str, Json] = {"step": "runs", "right": step.right}
    else:
        view = step.view and [table.all(step.view.split), list(step.view.permutation), table.all(step.view.merged)]
        head = {"step": "equal", "later": step.later, "earlier": step.earlier, "view": view}

    def citations(cited: Sequence[Citation]) -> Json:
        return [[citation.lemma, *table.all(citation.values)] for citation in cited]

    def lemma(one: Lemma) -> Json:
        fields = {name: table.all(getattr(one, name)) for name in ("variables", "terms", "bound", "onto")}
        fields |= {"name": one.name, "citations": citations(one.citations)}  # type: ignore[dict-item]
        return {"rule": one.rule, **{name: value for name, value in fields.items() if value}}

    return head | {
        "through": list(step.proof.through),
        "replacements": {id: table(exact) for id, exact in step.proof.replacements},
        "lemmas": [lemma(one) for one in step.proof.lemmas],
        "goals": [citations(cited) for cited in step.proof.citations],
        "terms": table.rows,
    }


def _typed(kind: type, value: Json) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _natural(value: Json) -> int:
    if _typed(int, value) < 0:
        raise ValueError("a negative position")
    return int(value)


def _term(row: Json, earlier: Sequence[Term], symbols: Mapping[str, Symbol]) -> Term:
    op, data, *places = _typed(list, row)
    args = [earlier[_natural(place)] for place in places]
    if op in ("bool", "int", "real") and not args:
        if op == "bool":
            return const(_typed(bool, data), op)
        return const(Fraction(*map(int, _typed(str, data).split("/"))), op)
    if op not in _OPS or len(args) != _ARITY.get(op, len(args)):
        raise ValueError(f"no such term: {op!r}")
    if op == "read":
        data = symbols[data]
    elif op == "poly":
        data = tuple((tuple(map(_natural, atoms)), _typed(int, c)) for atoms, c in data)
    elif op == "wrap":
        data = tuple(_typed(int, limit) for limit in data)
    elif op in ("var", "bound"):
        data = _typed(str, data) if op == "var" else _natural(data)
    if op in ("bound", *BINDERS) and (args[0].sort != "int" or args[0].free or args[0].loose_bound_depth):
        raise ValueError("an extent must be a closed integer term")
    # Building a polynomial may join its digits, and it would then not be the term that was written.
    term = collect(polynomial_of(args, data)) if op == "poly" else build(op, args, data)
    _outer_extents(term)
    return term


def _outer_extents(term: Term) -> dict[int, Term]:
    """The extents that a term takes its enclosing binders to have, by depth. A binder must have that extent."""
    if term.op == "bound":
        return {term.data: term.args[0]}
    if "outer extents" not in term.cache:
        found = {0: term.args[0]} if term.op in BINDERS else {}
        for arg in term.args:
            for depth, extent in _outer_extents(arg).items():
                if found.setdefault(depth, extent) is not extent:
                    raise ValueError("a bound index has another extent than its binder")
        term.cache["outer extents"] = {d - 1: n for d, n in found.items() if d} if term.op in BINDERS else found
    extents: dict[int, Term] = term.cache["outer extents"]
    return extents


def decode(data: Json, symbols: Mapping[str, Symbol]) -> ProofStep:
    try:
        return _decode(data, symbols)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError) as cause:
        raise Refused(f"the step is malformed ({type(cause).__name__}: {cause})") from None


def _decode(data: Json, symbols: Mapping[str, Symbol]) -> ProofStep:
    if data["step"] == "match":
        return Match(_natural(data["right"]), _natural(data["left"]))
    if data["step"] == "enter":
        return Enter(_natural(data["right"]))
    table: list[Term] = []
    for row in data["terms"]:
        table.append(_term(row, table, symbols))

    def terms(places: Json) -> tuple[Term, ...]:
        found = tuple(table[_natural(place)] for place in places)
        if any(term.loose_bound_depth for term in found):
            raise ValueError("a term refers to a binder outside it")
        return found

    def citations(cited: Json) -> tuple[Citation, ...]:
        return tuple(Citation(_natural(lemma), terms(values)) for lemma, *values in cited)

    def lemma(one: Json) -> Lemma:
        variables, operands, bound, onto = (terms(one.get(key, ())) for key in ("variables", "terms", "bound", "onto"))
        cited, name = citations(one.get("citations", ())), _typed(str, one.get("name", ""))
        return Lemma(_typed(str, one["rule"]), variables, operands, cited, bound, onto, name)

    proof = Proof(
        tuple(_typed(str, id) for id in data["through"]),
        tuple((id, terms([place])[0]) for id, place in data["replacements"].items()),
        tuple(map(lemma, data["lemmas"])),
        tuple(map(citations, data["goals"])),
    )
    if data["step"] == "runs":
        return Runs(_natural(data["right"]), proof)
    if data["step"] != "equal":
        raise ValueError(f"no such step: {data['step']!r}")
    view = None
    if data["view"] is not None:
        split, permutation, merged = data["view"]
        view = View(terms(split), tuple(map(_natural, permutation)), terms(merged))
    return Equal(_typed(str, data["later"]), _typed(str, data["earlier"]), view, proof)
