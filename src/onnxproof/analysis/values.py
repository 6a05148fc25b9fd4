"""What analysis knows of a value, and of a node."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, product
from math import prod
from typing import Any, Protocol

from onnxproof.algebra.elements import Element, roundings_that_keep
from onnxproof.algebra.exactness import direct_symbols
from onnxproof.algebra.floats import Float
from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.rewriting import at, axes
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.tensors import Tensor
from onnxproof.algebra.terms import FALSE, TRUE, Symbol, Term, lift, read, subterms
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node, Port, Weight

Parts = tuple[Term, ...]  # An element as terms: one, or the four of a Float.
Form = tuple[DType, tuple[Term | None, ...]]  # A type and a shape.
SMALL = 16  # Integer tensors up to this size are tracked element by element.
_PART_NAMES = ("", ":nan", ":+inf", ":-inf")
_serial = count()


@dataclass(eq=False)
class Value:
    """A tensor, a sequence of static length, or something of which nothing is known."""

    id: str  # Depends on position alone, so certificates can cite it.
    name: str
    dtype: DType | None = None
    shape: tuple[Term, ...] | None = None
    # Its element at the standard index, as consumers see it: reads of its own symbols or, if it follows
    # from sizes and constants alone, its definition.
    element: Parts = ()
    symbols: tuple[Symbol, ...] = ()
    definition: Parts = ()  # In terms of what its node reads. Empty if the values are unknown.
    any_rank: bool = False  # Its rank is unknown, and `shape` is that of its elements in a row.
    items: tuple[Value, ...] | None = None
    weight: Weight | None = None
    producer: AnalysedNode | None = field(default=None, repr=False)
    serial: int = field(default_factory=lambda: next(_serial))  # Later values never define earlier ones.

    @cached_property
    def identity(self) -> Hashable:
        """Equal identities mean equal values, given that equal stored floats stand for equal numbers."""
        if self.items is not None:
            return tuple(item.identity for item in self.items)
        if self.weight is not None and not (self.element and not self.weight.dtype.is_float):
            return self.weight.digest
        if self.shape is None or self.symbols or not self.element or self.any_rank:
            return self
        if is_small(self.shape) and len(self.element) == 1:
            places = product(*(map(lift, range(n.data)) for n in self.shape))
            return self.dtype, self.shape, "listed", *(at(self.element[0], self.shape, place) for place in places)
        return self.dtype, self.shape, self.element

    @property
    def guards(self) -> tuple[str, ...]:
        return self.producer.guards if self.producer else ()

    @property
    def is_zero(self) -> bool:
        return bool(self.element) and all(part.is_const and not part.data for part in self.element)

    def tensor(self) -> Tensor:
        assert self.shape is not None
        shape, parts = self.shape, self.element
        element = (lambda *index: from_parts([at(part, shape, index) for part in parts])) if parts else None
        return Tensor(self.dtype or DType.STRING, shape, element)


@dataclass(eq=False)
class AnalysedNode:
    """One node, analysed."""

    id: str
    node: Node
    operands: tuple[Value | None, ...]  # Its inputs, then what its subgraphs capture.
    outputs: tuple[Value | None, ...] = ()
    conditions: tuple[Condition, ...] = ()
    uses: tuple[Symbol, ...] = ()  # Of float attributes, and of constants in its subgraphs.
    sizes: tuple[Symbol, ...] = ()  # The data-dependent sizes that it introduces.
    opaque: str = ""  # Why its values, and when it runs, are unknown.
    missing_axis: tuple[int, int] | None = None  # An axis that it names, and the rank that lacks it.
    encoded: bool = False  # Its encoding accepted it, if only to give types and shapes.
    random: bool = False
    guards: tuple[str, ...] = ()  # The ids of the branches and rounds around it, which may never run.
    round: Iteration | None = None  # Of a loop that is not unrolled.


@dataclass(frozen=True)
class Iteration:
    """A loop's body, analysed on symbols that stand for the inputs of any round."""

    id: str
    inputs: tuple[Value, ...]
    computed: tuple[Value, ...]
    outputs: tuple[Value, ...]
    conditions: tuple[Condition, ...]


class Body(Protocol):
    """A subgraph attribute, as an encoding receives it."""

    @property
    def declared_inputs(self) -> tuple[Port, ...]:
        """The subgraph's inputs as it declares them. A runtime may shape what it feeds by these."""

    def run(self, inputs: Sequence[Any] = (), when: Term = TRUE) -> list[Any]:
        """The subgraph's outputs. Its run conditions are required only `when` it is run."""

    def any_round(self, inputs: Sequence[Form]) -> list[Form]:
        """The outputs' types and shapes, for any inputs of these. A size of None may differ from round to round.

        The last call must describe the inputs of every round. Two such nodes are then congruent if their bodies agree.
        """


def is_small(shape: Sequence[Term]) -> bool:
    return all(n.is_const and 0 <= n.data <= SMALL for n in shape) and prod(n.data for n in shape) <= SMALL


def to_parts(element: Element) -> Parts:
    return element.parts if isinstance(element, Float) else (element,)


def from_parts(parts: Sequence[Term]) -> Element:
    return parts[0] if len(parts) == 1 else Float(*parts)


def give_symbols(value: Value, *, finite: bool = False) -> None:
    """Makes consumers see the value as a symbol, of which they know kinds, signs and bounds. Inputs are `finite`."""
    dtype, shape = value.dtype, value.shape
    if dtype is None or shape is None or not dtype.is_numeric:
        return
    element, symbols = [], []
    for part in range(4 if dtype.is_float else 1):
        body = value.definition[part] if value.definition else FALSE if part and finite else None
        if body is not None and body.is_const:
            element.append(body)
            continue
        symbol = Symbol(value.id + _PART_NAMES[part], "value", "bool", shape, label=value.name + _PART_NAMES[part])
        if dtype.is_integral:
            low, high = dtype.limits
            known = bounds(body) if body is not None else (low, high)
            # Where the bounds of the definition overflow, the solver has shown that its values do not.
            symbol.sort, symbol.bounds = "int", (min(max(low, known[0]), high), max(min(high, known[1]), low))
        elif dtype.is_float and not part:
            symbol.sort = "real"
            symbol.roundings = roundings_that_keep(dtype) if finite else ()
            copied = body.data.widened_from if body is not None and body.op == "read" else ()
            symbol.widened_from = tuple(dict.fromkeys((*roundings_that_keep(dtype), *copied)))
            if body is not None:
                is_elementwise = all(term.op != "sum" for term in subterms([body], under_binders=False))
                symbol.signs, symbol.fed_by = signs(body), direct_symbols([body]) if is_elementwise else ()
        symbols.append(symbol)
        element.append(read(symbol, axes(shape)))
    value.element, value.symbols = tuple(element), tuple(symbols)


def node_of(value: Value) -> int | None:
    """The position of the top-level node that computes a value."""
    return None if value.producer is None else int(value.producer.id[1:].split("/")[0])


def is_right(value: Value) -> bool:
    return value.id.startswith("R")


def in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.serial)
