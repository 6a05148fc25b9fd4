"""Terms as quantifier-free SMT-LIB. Symbols are numbered as they appear, so equal layers give equal text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import inf

from onnxproof.algebra.polynomials import expand
from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.terms import BINDERS, NEGATIVE, POSITIVE, ZERO, Symbol, Term, subterms

_SORTS = {"bool": "Bool", "int": "Int", "real": "Real"}
_OPERATORS = {"add": "+", "mul": "*", "le": "<=", "eq": "=", "real": "to_real", "floor": "to_int"}
_SIGN_FACTS = {
    NEGATIVE: "(< {} 0.0)",
    ZERO: "(= {} 0.0)",
    POSITIVE: "(> {} 0.0)",
    NEGATIVE | ZERO: "(<= {} 0.0)",
    POSITIVE | ZERO: "(>= {} 0.0)",
    NEGATIVE | POSITIVE: "(not (= {} 0.0))",
}


@dataclass(frozen=True)
class Script:
    text: str
    sizes: dict[str, Symbol]  # The SMT-LIB names of the sizes that it mentions.


def script(assertions: Sequence[Term], variables: Sequence[Term]) -> Script:
    """Asks whether all assertions can hold, with each variable in its range. No other variable may occur."""
    stray = frozenset[Term]().union(*(term.free for term in assertions)) - set(variables)
    if stray or any(term.loose_bound_depth or term.sort != "bool" for term in assertions):
        raise TypeError("an assertion is not a closed formula over the declared variables")
    writer = _Writer([*assertions, *variables])
    for variable in variables:
        writer.write(variable)
    for assertion in assertions:
        writer.state(writer.write(assertion))
    return Script("\n".join(["(set-logic ALL)", *writer.lines, "(check-sat)", ""]), writer.sizes)


def _number(value: int | Fraction, sort: str) -> str:
    if value < 0:
        return f"(- {_number(-value, sort)})"
    if sort == "int":
        return str(value)
    return f"{value.numerator}.0" if value.denominator == 1 else f"(/ {value.numerator}.0 {value.denominator}.0)"


class _Writer:
    def __init__(self, roots: Sequence[Term]) -> None:
        self.lines: list[str] = []
        self.sizes: dict[str, Symbol] = {}
        self._texts: dict[Term, str] = {}
        self._functions: dict[object, str] = {}
        self._names: Counter[str] = Counter()
        self._mentions = Counter(arg for term in subterms(roots, under_binders=False) for arg in term.args)

    def state(self, formula: str) -> None:
        self.lines.append(f"(assert {formula})")

    def _name(self, prefix: str) -> str:
        self._names[prefix] += 1
        return f"{prefix}{self._names[prefix]}"

    def _call(self, key: object, prefix: str, args: Sequence[Term], sort: str) -> str:
        """An application of the uninterpreted function that stands for `key`."""
        operands = [self.write(arg) for arg in args]
        if key not in self._functions:
            name = self._functions[key] = self._name(prefix)
            self.lines.append(f"(declare-fun {name} ({' '.join(_SORTS[arg.sort] for arg in args)}) {_SORTS[sort]})")
        return f"({self._functions[key]} {' '.join(operands)})" if operands else self._functions[key]

    def _define(self, text: str, sort: str) -> str:
        if not text.startswith("("):
            return text
        name = self._name("t")
        self.lines.append(f"(define-fun {name} () {_SORTS[sort]} {text})")
        return name

    def _short(self, term: Term) -> str:
        """For an operand that is written more than once."""
        self._texts[term] = self._define(self.write(term), term.sort)
        return self._texts[term]

    def write(self, term: Term) -> str:
        if term not in self._texts:
            text = self._text(term)
            is_symbol = term.op in ("read", "apply", *BINDERS)
            if not term.is_const and (is_symbol or self._mentions[term] > 1):
                text = self._define(text, term.sort)
            self._texts[term] = text
            if is_symbol:
                self._state_range(term, text)
        return self._texts[term]

    def _state_range(self, term: Term, text: str) -> None:
        if term.sort == "real" and signs(term) in _SIGN_FACTS:
            self.state(_SIGN_FACTS[signs(term)].format(text))
        if term.sort == "int":
            low, high = bounds(term)
            if low > -inf:
                self.state(f"(>= {text} {_number(int(low), 'int')})")
            if term.op == "best" and not term.args[0].is_const and bounds(term.args[0])[0] >= 0:
                self.state(f"(< {text} {self.write(term.args[0])})")
            elif high < inf:
                self.state(f"(<= {text} {_number(int(high), 'int')})")

    def _text(self, term: Term) -> str:
        op, args = term.op, term.args
        if op == "const":
            return str(term.data).lower() if term.sort == "bool" else _number(term.data, term.sort)
        if op == "var":
            extent, name = self.write(args[0]), self._call(term, "i", (), "int")
            self.state(f"(and (<= 0 {name}) (< {name} {extent}))")
            return name
        if op == "read":
            text = self._call(term.data, "n" if term.data.kind == "size" else "x", args, term.sort)
            if term.data.kind == "size":
                self.sizes[text] = term.data
            return text
        if op == "apply":
            return self._call(term.data, f"{term.data}_", args, "real")
        if op in BINDERS:  # The solver knows a reduction only through the steps that are cited.
            return self._call(term, op, (), term.sort)
        if op == "poly":
            return self._polynomial(term)
        if op in ("div", "mod"):
            return self._division(term)
        if op in ("max", "min"):
            a, b = map(self._short, args)
            return f"(ite ({'>=' if op == 'max' else '<='} {a} {b}) {a} {b})"
        if op == "wrap":
            x, (low, high) = self._short(args[0]), (_number(n, "int") for n in term.data)
            span = term.data[1] - term.data[0] + 1
            return f"(ite (and (<= {low} {x}) (<= {x} {high})) {x} (+ {low} (mod (- {x} {low}) {span})))"
        return f"({_OPERATORS.get(op, op)} {' '.join(map(self.write, args))})"

    def _polynomial(self, term: Term) -> str:
        parts = []
        for monomial, coefficient in expand(term).items():
            factors = [self.write(factor) for factor in monomial]
            if coefficient != 1 or not factors:
                factors.insert(0, _number(coefficient, "int"))
            parts.append(factors[0] if len(factors) == 1 else f"(* {' '.join(factors)})")
        return parts[0] if len(parts) == 1 else f"(+ {' '.join(parts)})"

    def _division(self, term: Term) -> str:
        x, d = map(self._short, term.args)
        if term.args[1].is_const and term.args[1].data > 0:
            return f"({term.op} {x} {d})"
        # Solvers time out on a symbolic divisor, and do well with the product that defines the quotient.
        is_new = term.args not in self._functions
        quotient, rest = self._call(term.args, "q", (), "int"), self._call((*term.args, "rest"), "r", (), "int")
        if is_new:
            self.state(f"(= {x} (+ (* {d} {quotient}) {rest}))")
            self.state(f"(ite (> {d} 0) (and (<= 0 {rest}) (< {rest} {d})) (= {quotient} 0))")
        return quotient if term.op == "div" else rest
