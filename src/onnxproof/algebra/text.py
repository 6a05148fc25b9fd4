"""Terms as text for people."""

from __future__ import annotations

from fractions import Fraction

from onnxproof.algebra.polynomials import expand
from onnxproof.algebra.terms import Term

_INFIX = {"or": ("or", 1), "and": ("and", 2), "le": ("≤", 3), "eq": ("=", 3), "div": ("div", 5), "mod": ("mod", 5)}
_INFIX |= {"add": ("+", 4), "mul": ("·", 5)}
_BOUND_NAMES = "klmnpqrstu"


def show(term: Term, limit: int = 600) -> str:
    """At most about `limit` characters; what does not fit is an ellipsis."""
    return _Printer(limit).text(term, 0, 0)


def _number(value: Fraction | int) -> str:
    if isinstance(value, bool) or (value.denominator <= 1000 and abs(value.numerator) < 10**20):
        return str(value).lower()
    return f"{float(value):.9g}" if -(10**300) < value < 10**300 else "a huge number"


class _Printer:
    def __init__(self, limit: int) -> None:
        self.room = limit

    def text(self, term: Term, depth: int, outer: int) -> str:
        if self.room <= 0:
            return "…"
        self.room -= 3
        text, strength = self._bare(term, depth)
        return f"({text})" if strength < outer else text

    def _list(self, terms: tuple[Term, ...], depth: int) -> str:
        return ", ".join(self.text(term, depth, 0) for term in terms)

    def _bare(self, term: Term, depth: int) -> tuple[str, int]:
        op, args = term.op, term.args
        if op == "const":
            return _number(term.data), 9
        if op in ("var", "bound"):
            return term.data if op == "var" else _BOUND_NAMES[(depth - 1 - term.data) % len(_BOUND_NAMES)], 9
        if op == "read":
            name = (term.data.label or term.data.name)[-40:]
            self.room -= len(name)
            return f"{name}[{self._list(args, depth)}]" if args else name, 9
        if op == "poly":
            parts = []
            for monomial, c in sorted(expand(term).items(), key=lambda item: (item[1] < 0, not item[0])):
                factors = [str(abs(c))] * (abs(c) != 1 or not monomial) + [self.text(a, depth, 6) for a in monomial]
                parts.append(("− " if c < 0 else "+ ") + "·".join(factors))
            return " ".join(parts).removeprefix("+ "), 4
        if op == "add" and args[1].op == "mul" and args[1].args[1].is_const and args[1].args[1].data == -1:
            return f"{self.text(args[0], depth, 4)} − {self.text(args[1].args[0], depth, 5)}", 4
        if op in _INFIX:
            sign, strength = _INFIX[op]
            a, b = (self.text(arg, depth, strength + (op in ("div", "mod", "le", "eq"))) for arg in args)
            return f"{a}·{b}" if op == "mul" else f"{a} {sign} {b}", strength
        if op in ("sum", "best"):
            head = f"{_BOUND_NAMES[depth % len(_BOUND_NAMES)]}<{self.text(args[0], depth, 6)}"
            if op == "sum":
                return f"Σ[{head}] {self.text(args[1], depth + 1, 5)}", 4
            among = "" if args[1].is_const else f" where {self.text(args[1], depth + 1, 0)}"
            return f"argmax[{head}{among}]({self.text(args[2], depth + 1, 0)})", 9
        if op == "real":
            return self._bare(args[0], depth)
        name = term.data if op == "apply" else "if" if op == "ite" else op
        return f"{name}({self._list(args, depth)})" if args else "π", 9
