"""A region's equation in sympy. Importing this imports sympy, so only `Region.identity` does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import sympy

if TYPE_CHECKING:
    from onnxproof.result import Formula


class RegionEquation(sympy.Eq):  # type: ignore[misc]
    """The left model's element against the right one's, for all indices and sizes that meet the side conditions."""

    side_conditions: tuple[Any, ...] = ()


def _is_boolean(value: Any) -> bool:
    return not isinstance(value, sympy.Expr)


def _if(condition: Any, a: Any, b: Any) -> Any:
    return sympy.ITE(condition, a, b) if _is_boolean(a) else sympy.Piecewise((a, condition), (b, True))


def _equal(a: Any, b: Any) -> Any:
    return sympy.Equivalent(a, b) if _is_boolean(a) else sympy.Eq(a, b, evaluate=False)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "div": lambda a, b: sympy.floor(a / b),
    "mod": sympy.Mod,
    "real": lambda a: a,
    "floor": sympy.floor,
    "max": partial(sympy.Max, evaluate=False),
    "min": partial(sympy.Min, evaluate=False),
    "ite": _if,
    "and": sympy.And,
    "or": sympy.Or,
    "not": sympy.Not,
    "le": sympy.Le,
    "eq": _equal,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "pi": lambda: sympy.pi,
    "inv": lambda a: 1 / a,
    **{name: getattr(sympy, name) for name in ("sqrt", "exp", "log", "erf", "sin", "cos", "atan", "asin")},
}


class _Converter:
    def __init__(self, formula: Formula) -> None:
        self.ranges: dict[Any, None] = {}  # Of the free indices that were met.
        self._rows = formula.rows
        self._done: dict[tuple[int, int], Any] = {}
        self._taken = {data[0] for op, data, _ in formula.rows if op == "read"}

    def __call__(self, row: int, depth: int = 0) -> Any:
        """The term of a row, within `depth` reductions."""
        if (row, depth) not in self._done:
            op, data, operands = self._rows[row]
            inner = depth + 1 if op in ("sum", "best") else depth
            self._done[row, depth] = self._build(op, data, [self(operand, inner) for operand in operands], depth)
        return self._done[row, depth]

    def _index(self, name: str) -> Any:
        while name in self._taken:  # A model may have an axis of that name.
            name += "'"
        return sympy.Symbol(name, integer=True)

    def _build(self, op: str, data: Any, args: list[Any], depth: int) -> Any:
        if op == "const":
            return sympy.sympify(data) if isinstance(data, bool) else sympy.Rational(data.numerator, data.denominator)
        if op == "var":
            index = self._index(data)
            self.ranges[sympy.And(index >= 0, index < args[0])] = None
            return index
        if op == "bound":
            return self._index(f"k{depth - 1 - data}")
        if op == "read":
            name, sort = data
            symbol = sympy.Symbol(name, real=True) if sort == "real" else sympy.Symbol(name, integer=True)
            element = sympy.IndexedBase(symbol)[tuple(args)] if args else symbol
            return sympy.Eq(element, 1) if sort == "bool" else element
        if op == "poly":
            return sympy.Add(*(sympy.Mul(c, *(args[place] for place in places)) for places, c in data))
        if op == "wrap":
            low, high = data
            return sympy.Mod(args[0] - low, high - low + 1, evaluate=False) + low
        if op == "apply":
            return (_FUNCTIONS.get(data) or sympy.Function(data))(*args)
        if op == "sum":
            return sympy.Sum(args[1], (self._index(f"k{depth}"), 0, args[0] - 1))
        if op == "best":
            k, (extent, guard, score) = self._index(f"k{depth}"), args
            return sympy.Function("argmax", integer=True)(sympy.Lambda(k, score), sympy.Lambda(k, guard), extent)
        return _OPERATIONS[op](*args)


def to_sympy(formula: Formula) -> RegionEquation:
    convert = _Converter(formula)
    identity = RegionEquation(*map(convert, formula.sides), evaluate=False)
    conditions = [convert(row) for row in formula.conditions]
    identity.side_conditions = tuple(c for c in dict.fromkeys([*convert.ranges, *conditions]) if c is not sympy.true)
    return identity
