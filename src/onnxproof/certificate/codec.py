"""Proof steps to JSON and back. Decoding trusts nothing: it builds every term with the checking constructors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from onnxproof.algebra.polynomials import collect
from onnxproof.algebra.rewriting import build, polynomial_of
from onnxproof.algebra.terms import Symbol, Term, const
from onnxproof.kernel.steps import (
    Admit,
    Citation,
    Enter,
    Equal,
    Induct,
    Lemma,
    Match,
    Proof,
    ProofStep,
    Refused,
    Repeat,
    Runs,
    View,
)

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
    assert not isinstance(step, Admit)  # No claim is proven after one.
    table = _Table()

    def view(one: View | None) -> Json:
        return one and [table.all(one.split), list(one.permutation), table.all(one.merged)]

    if isinstance(step, Induct):
        states, emitted = ([[a, b, view(one)] for a, b, one in pairs] for pairs in (step.states, step.emitted))
        loops = {"step": "induct", "right": step.right, "own": step.own, "other": step.other}
        return loops | {"states": states, "emitted": emitted, "terms": table.rows}
    if isinstance(step, Runs):
        head: dict[str, Json] = {"step": "runs", "right": step.right}
    else:
        head = {"step": "equal", "later": step.value, "earlier": step.representative, "view": view(step.view)}

    if isinstance(step.proof, Repeat):
        return head | {"through": list(step.proof.through), "repeats": True, "terms": table.rows}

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
    # Building a polynomial may join its digits, and it would then not be the term that was written.
    return collect(polynomial_of(args, data)) if op == "poly" else build(op, args, data)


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

    def view(one: Json) -> View | None:
        if one is None:
            return None
        split, permutation, merged = one
        return View(terms(split), tuple(map(_natural, permutation)), terms(merged))

    if data["step"] == "induct":
        pairs = (
            tuple((_natural(a), _natural(b), view(one)) for a, b, one in data[key]) for key in ("states", "emitted")
        )
        return Induct(_natural(data["right"]), _typed(str, data["own"]), _typed(str, data["other"]), *pairs)
    through = tuple(_typed(str, id) for id in data["through"])
    proof: Proof | Repeat = Repeat(through)
    if "repeats" not in data:
        replacements = tuple((id, terms([place])[0]) for id, place in data["replacements"].items())
        proof = Proof(through, replacements, tuple(map(lemma, data["lemmas"])), tuple(map(citations, data["goals"])))
    if data["step"] == "runs":
        return Runs(_natural(data["right"]), proof)
    if data["step"] != "equal":
        raise ValueError(f"no such step: {data['step']!r}")
    return Equal(_typed(str, data["later"]), _typed(str, data["earlier"]), view(data["view"]), proof)
