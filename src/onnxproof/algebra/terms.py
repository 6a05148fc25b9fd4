"""Hash-consed scalar terms over booleans, unbounded integers and reals.

Every operation is total, so a term always has a value. Equal terms are the same object: compare with `is`.

| op | args | data | value |
|---|---|---|---|
| const | | the value | |
| var | extent | name | an index in [0, extent) |
| bound | extent | depth | the index of the enclosing binder that is `depth` levels out |
| read | index | Symbol | an element of a tensor |
| poly | atoms | monomials | an integer polynomial |
| div, mod | x, d | | floor division; for d <= 0, div is 0 and mod is x |
| wrap | x | (low, high) | x wrapped around into [low, high] |
| add, mul | a, b | | over the reals |
| apply | operands | name | a function of `functions.FUNCTIONS` |
| real, floor | x | | integer to real, and back |
| max, min, ite, and, or, not, le, eq | | | as usual |
| sum | extent, body | | binder: the sum of the body |
| best | extent, guard, score | | binder: the first index of greatest score among the guarded, or -1 |
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, TypeAlias
from weakref import KeyedRef

from numpy.typing import NDArray

from onnxproof.algebra.origin import Origin, Side
from onnxproof.algebra.trace import note_read
from onnxproof.model.dtypes import DType

Sort: TypeAlias = Literal["bool", "int", "real"]
# What a symbol says of its tensor. `padding` is what a view leaves out; `length` counts the ones in a row of a mask.
Part: TypeAlias = Literal["value", "nan", "+inf", "-inf", "padding", "length"]
Number: TypeAlias = bool | int | Fraction
Operand: TypeAlias = "Term | bool | int | Fraction"

NEGATIVE, ZERO, POSITIVE = 1, 2, 4
ANY_SIGN = NEGATIVE | ZERO | POSITIVE
MAX_SIZE = 2**63 - 1
BINDERS = ("sum", "best")


@dataclass(frozen=True, eq=False, slots=True)
class Symbol:
    """A tensor that terms read, with what is known of all its elements.

    A `size` is a dynamic axis, a `value` is an input or computed, and `stored` is data in a model file.
    A `constant_use` is one node's use of a stored float tensor, whose exact value a proof may still choose.
    """

    name: str  # What a certificate calls it.
    kind: Literal["size", "value", "stored", "constant_use"]
    sort: Sort
    shape: tuple[Term, ...] = ()
    bounds: tuple[float, float] = (-float("inf"), float("inf"))  # Of integers, and of stored floats.
    signs: int = ANY_SIGN
    roundings: tuple[str, ...] = ()  # The named roundings that leave its elements as they are.
    widened_from: tuple[str, ...] = ()  # Those that do so at run time, by its type and that of what it copies.
    label: str = ""  # The model's own name for it: untrusted text, for people only.
    origin: Origin | None = None  # None for what both models share: stored tensors, and the axes of inputs.
    part: Part = "value"
    dtype: DType | None = None  # Of `stored`.
    data: Callable[[], NDArray[Any]] | None = field(default=None, repr=False)  # Of `stored`.
    uniform: Number | None = None  # Of `stored`: the value, if all elements are equal.
    stored: Symbol | None = field(default=None, repr=False)  # Of `constant_use`.
    # Of `value`: its element at the standard index, over the reals, in terms of what its node reads.
    definition: Term | None = field(default=None, repr=False)
    is_constant: bool = False  # Of `value`: it follows from stored tensors and sizes alone.
    computed: Term | None = field(default=None, repr=False)  # Of such a float, if it rounds: what its type gives.

    @property
    def depends_on_data(self) -> bool:
        return self.kind == "value" and not self.is_constant

    @property
    def side(self) -> Side | None:
        return None if self.origin is None else self.origin.side


class Term:
    __slots__ = (
        "__weakref__",
        "args",
        "cache",
        "data",
        "free",
        "is_const",
        "loose_bound_depth",
        "op",
        "sort",
        "symbols",
    )

    op: str
    sort: Sort
    args: tuple[Term, ...]
    data: Any
    is_const: bool
    free: frozenset[Term]  # Its `var`s.
    loose_bound_depth: int  # How many enclosing binders it refers to.
    symbols: frozenset[Symbol]
    cache: dict[str, Any]  # Only what follows from the term itself.

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a term cannot be changed")

    @property
    def loose(self) -> int:
        """The name that `loose_bound_depth` has in release 0.1.0."""
        return self.loose_bound_depth

    @property
    def sources(self) -> frozenset[Symbol]:
        """The name that `symbols` has in release 0.1.0."""
        return self.symbols

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value: use known(), require() or ite()")

    def __repr__(self) -> str:
        from onnxproof.algebra.text import show

        return show(self)

    def __add__(self, other: Operand) -> Term:
        return _binary(scalars.add, self, other)

    def __radd__(self, other: Operand) -> Term:
        return _binary(scalars.add, other, self)

    def __sub__(self, other: Operand) -> Term:
        return _binary(scalars.subtract, self, other)

    def __rsub__(self, other: Operand) -> Term:
        return _binary(scalars.subtract, other, self)

    def __mul__(self, other: Operand) -> Term:
        return _binary(scalars.multiply, self, other)

    def __rmul__(self, other: Operand) -> Term:
        return _binary(scalars.multiply, other, self)

    def __neg__(self) -> Term:
        return self * -1

    def __floordiv__(self, other: Operand) -> Term:
        return _binary(integers.divide, self, other)

    def __rfloordiv__(self, other: Operand) -> Term:
        return _binary(integers.divide, other, self)

    def __mod__(self, other: Operand) -> Term:
        return _binary(integers.modulo, self, other)

    def __rmod__(self, other: Operand) -> Term:
        return _binary(integers.modulo, other, self)

    def __le__(self, other: Operand) -> Term:
        return _binary(scalars.at_most, self, other)

    def __ge__(self, other: Operand) -> Term:
        return _binary(scalars.at_most, other, self)

    def __lt__(self, other: Operand) -> Term:
        return _binary(scalars.below, self, other)

    def __gt__(self, other: Operand) -> Term:
        return _binary(scalars.below, other, self)

    def __and__(self, other: Operand) -> Term:
        return _binary(scalars.both, self, other)

    def __or__(self, other: Operand) -> Term:
        return _binary(scalars.either, self, other)

    def __invert__(self) -> Term:
        return scalars.negate(self)


class _Draft(Term):
    """A term while `make` fills it in."""

    __slots__ = ()
    __setattr__ = object.__setattr__  # type: ignore[assignment]


def _binary(build: Callable[[Term, Term], Term], a: Any, b: Any) -> Term:
    if type(a) is type(b) is Term and a.sort == b.sort:
        return build(a, b)
    if not isinstance(a, _OPERANDS) or not isinstance(b, _OPERANDS):
        return NotImplemented  # type: ignore[no-any-return]
    return build(*alike(a, b))


_OPERANDS = (Term, int, Fraction)
_interned: dict[tuple[Any, ...], KeyedRef[Any, Term]] = {}
_NOTHING: frozenset[Any] = frozenset()


def _forget(dead: KeyedRef[Any, Term], table: dict[Any, Any] = _interned) -> None:
    if table.get(dead.key) is dead:
        del table[dead.key]


def make(op: str, sort: Sort, args: tuple[Term, ...] = (), data: Any = None) -> Term:
    """The raw constructor, for the simplifying ones only."""
    key = (op, sort, args, data)
    known = _interned.get(key)
    term = None if known is None else known()
    if term is None:
        term = _Draft()
        _interned[key] = KeyedRef(term, _forget, key)
        term.is_const = op == "const"
        term.op, term.sort, term.args, term.data, term.cache = op, sort, args, data, {}
        free = frozenset([term]) if op == "var" else _NOTHING
        symbols = frozenset([data]) if op == "read" else _NOTHING
        loose = data + 1 if op == "bound" else 0
        for arg in args:
            if not arg.free <= free:
                free = free | arg.free if free else arg.free
            if not arg.symbols <= symbols:
                symbols = symbols | arg.symbols if symbols else arg.symbols
            if arg.loose_bound_depth > loose:
                loose = arg.loose_bound_depth
        term.free, term.symbols = free, symbols
        term.loose_bound_depth = max(loose - 1, 0) if op in BINDERS else loose
        term.__class__ = Term  # type: ignore[assignment]
    return term


@lru_cache(maxsize=1 << 12)
def const(value: Number, sort: Sort) -> Term:
    if sort == "real":
        return make("const", sort, (), Fraction(value))
    if value != int(value):
        raise TypeError(f"{value} is not an integer")
    return make("const", sort, (), bool(value) if sort == "bool" else int(value))


def lift(value: Operand) -> Term:
    if isinstance(value, Term):
        return value
    return const(value, "bool" if isinstance(value, bool) else "real" if isinstance(value, Fraction) else "int")


def alike(a: Operand, b: Operand) -> tuple[Term, Term]:
    """Two operands as terms of one sort; a Python number takes the sort of the other."""
    if not isinstance(a, Term):
        a = const(a, b.sort) if isinstance(b, Term) else lift(a)
    if not isinstance(b, Term):
        b = const(b, a.sort)
    if a.sort != b.sort:
        raise TypeError(f"operands of sorts {a.sort} and {b.sort}")
    return a, b


def expect(sort: Sort, *terms: Term) -> None:
    for term in terms:
        if term.sort != sort:
            raise TypeError(f"expected a term of sort {sort}, not {term.sort}")


def var(name: str, extent: Term) -> Term:
    expect("int", extent)
    if extent.free or extent.loose_bound_depth:
        raise TypeError("an extent cannot depend on an index")
    return make("var", "int", (extent,), name)


def read(symbol: Symbol, index: tuple[Term, ...] = ()) -> Term:
    expect("int", *index)
    if len(index) != len(symbol.shape):
        raise TypeError(f"{len(index)} indices for a tensor of rank {len(symbol.shape)}")
    if symbol.data is not None and (not index or index[0].is_const) and all(i.is_const for i in index):
        place = tuple(i.data for i in index)
        if all(0 <= i < n.data for i, n in zip(place, symbol.shape, strict=True)):
            element = symbol.data()[place]
            note_read(symbol)
            return const(Fraction(float(element)) if symbol.sort == "real" else int(element), symbol.sort)
    if symbol.uniform is not None:
        return const(symbol.uniform, symbol.sort)
    return make("read", symbol.sort, index, symbol)


def order(term: Term) -> tuple[Any, ...]:
    """A sort key that depends on the term's structure alone, so that queries are the same in every process."""
    key: tuple[Any, ...] | None = term.cache.get("order")
    if key is None:
        data = term.data.name if term.op == "read" else str(term.data)
        key = term.cache["order"] = (term.op, data, *map(order, term.args))
    return key


def subterms(roots: Iterable[Term], *, under_binders: bool = True) -> Iterator[Term]:
    """Each subterm once, parents first, left to right."""
    seen: set[Term] = set()
    waiting = list(roots)[::-1]
    while waiting:
        term = waiting.pop()
        if term not in seen:
            seen.add(term)
            yield term
            waiting.extend(reversed(term.args if under_binders or term.op not in BINDERS else term.args[:1]))


TRUE, FALSE = const(True, "bool"), const(False, "bool")

# The operators above are sugar for these modules, which in turn build terms.
from onnxproof.algebra import integers, scalars  # noqa: E402
