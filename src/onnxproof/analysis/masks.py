"""What `masks saturate` takes for a mask: a constant of -10000 or less that is added to a value, or selected for it."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

from onnxproof.algebra.exactness import exactly, stored_value
from onnxproof.algebra.rewriting import at, unfolder
from onnxproof.algebra.scalars import equal, ite
from onnxproof.algebra.terms import FALSE, Symbol, Term, const

SATURATES_AT = -10000
_DEEPEST = 40  # Nodes between a mask and the Softmax that it feeds.


class Masks:
    """`definition` gives what a symbol stands for. No mask is seen through a reduction or a function."""

    def __init__(self, definition: Callable[[Symbol], Term | None]) -> None:
        self._definition = definition
        self._found: dict[tuple[Term, Fraction], Term] = {}

    def where(self, term: Term, scale: Fraction = Fraction(1), depth: int = _DEEPEST) -> Term:
        """The condition under which `scale` times the real term holds a mask."""
        if (term, scale) not in self._found:
            self._found[term, scale] = self._where(term, scale, depth)
        return self._found[term, scale]

    def _where(self, term: Term, scale: Fraction, depth: int) -> Term:
        def inner(part: Term, factor: Fraction = Fraction(1)) -> Term:
            return self.where(part, scale * factor, depth)

        op, args, number = term.op, term.args, _number(term)
        if number is not None:
            return const(number * scale <= SATURATES_AT, "bool")
        if op == "ite":
            return ite(args[0], inner(args[1]), inner(args[2]))
        if op == "add":
            return inner(args[0]) | inner(args[1])
        if op == "max" and scale > 0:
            return inner(args[0]) & inner(args[1])
        for factor, other in (args, args[::-1]) if op == "mul" else ():
            if number := _number(factor):
                if abs(number * scale) < -SATURATES_AT:
                    return inner(other, number)
                return equal(exactly(other), 1 if number * scale < 0 else -1)  # As in (1 - mask) * -10000.
        if op == "read" and term.data.kind == "value":
            body = self._definition(term.data) if depth else None
            return FALSE if body is None else at(self.where(body, scale, depth - 1), term.data.shape, args)
        if op == "read" and scale > 0 and float((term.data.stored or term.data).data().min()) * scale <= SATURATES_AT:
            return exactly(term) <= SATURATES_AT / scale
        return FALSE


def _number(term: Term) -> Fraction | None:
    """The stored value of a term that is a single number."""
    value = unfolder(stored_value)(term) if all(symbol.kind == "constant_use" for symbol in term.symbols) else term
    return Fraction(value.data) if value.is_const else None
