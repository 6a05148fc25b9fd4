"""What analysis knows of a value, of a node, and of a recurrence. None of it changes once the node is analysed."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, product
from math import prod
from typing import Any, Protocol

from onnxproof.algebra.elements import Element, roundings_that_keep
from onnxproof.algebra.exactness import is_constant
from onnxproof.algebra.floats import Float
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.rewriting import at, axes
from onnxproof.algebra.scope import Condition, Unsupported
from onnxproof.algebra.tensors import Tensor
from onnxproof.algebra.terms import ANY_SIGN, FALSE, MAX_SIZE, TRUE, Part, Symbol, Term, lift, read
from onnxproof.algebra.trace import Trace, traced
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node, Port, Weight

Parts = tuple[Term, ...]  # An element as terms: one, or the four of a Float.
Form = tuple[DType, tuple[Term | None, ...]]  # A type and a shape.
SMALL = 16  # Integer tensors up to this size are tracked element by element. A shape has fewer entries.
FLAGS: tuple[Part, ...] = ("nan", "+inf", "-inf")
_serial = count()
_bounds, _signs = traced("bounds")(bounds), traced("signs")(signs)  # A symbol carries these, so they are confirmed too.


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor, a sequence of static length, or something of which nothing is known."""

    origin: Origin
    name: str
    dtype: DType | None = None
    shape: tuple[Term, ...] | None = None
    # Its element at the standard index, as consumers see it: reads of its own symbols or, if it only rearranges
    # sizes and constants, its definition.
    element: Parts = ()
    symbols: tuple[Symbol, ...] = ()
    definition: Parts = ()  # In terms of what its node reads. Empty if the values are unknown.
    any_rank: bool = False  # Its rank is unknown, and `shape` is that of its elements in a row.
    items: tuple[Value, ...] | None = None
    weight: Weight | None = None
    guard: Term = TRUE  # Whether the branches and rounds around it run. Where they do not, it means nothing.
    producer: AnalysedNode | None = field(default=None, repr=False, init=False)  # Set by that node, as it is made.
    serial: int = field(default_factory=lambda: next(_serial), init=False)  # Later values never define earlier ones.

    @property
    def id(self) -> str:
        return self.origin.id

    @cached_property
    @traced(None)
    def identity(self) -> Hashable:
        """Equal identities mean equal values, given that equal stored floats stand for equal numbers."""
        if self.items is not None:
            return tuple(item.identity for item in self.items)
        if self.weight is not None and not (self.element and not self.weight.dtype.is_float):
            return self.weight if self.weight.is_large else self.weight.digest  # Equal large ones are one object.
        if self.shape is None or self.symbols or not self.element or self.any_rank:
            return self
        if is_small(self.shape) and len(self.element) == 1:
            places = product(*(map(lift, range(n.data)) for n in self.shape))
            return self.dtype, self.shape, "listed", *(at(self.element[0], self.shape, place) for place in places)
        return self.dtype, self.shape, self.element

    @property
    def is_zero(self) -> bool:
        return bool(self.element) and all(part.is_const and not part.data for part in self.element)

    @property
    def is_finite(self) -> bool:
        return all(flag is FALSE for flag in self.element[1:])

    @cached_property
    def is_constant(self) -> bool:
        """Whether it is known to follow from stored tensors and sizes alone."""
        if self.items is not None:
            return all(item.is_constant for item in self.items)
        return self.weight is not None or (bool(self.element) and is_constant(self.element))

    def tensor(self) -> Tensor:
        assert self.shape is not None
        shape, parts = self.shape, self.element
        if self.dtype is None:
            return _OfUnknownType(shape)
        element = (lambda *index: from_parts([at(part, shape, index) for part in parts])) if parts else None
        return Tensor(self.dtype, shape, element)


class _OfUnknownType(Tensor):
    """An encoding may pass it on. One that asks for its type makes the node opaque, since any answer may be wrong."""

    def __init__(self, shape: tuple[Term, ...]) -> None:
        self.shape, self._element, self._elements = shape, None, {}

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        raise Unsupported("an operand of unknown type")


@dataclass(frozen=True)
class State:
    """A tensor that a recurrence carries from round to round."""

    initial: Value
    current: Value  # At the start of the round. Its symbols stand for any tensor that the state can be.
    following: Value  # At the end of the round.
    final: Value


@dataclass(frozen=True)
class Emitted:
    each: Value  # What the round emits.
    stacked: Value  # What all rounds emit, along a new first axis.


@dataclass(frozen=True, eq=False)
class Recurrence:
    """A loop that is not unrolled. Its body is analysed once, for the round whose number is `counter`."""

    origin: Origin
    guard: Term  # Whether the loop is reached.
    limit: Term | None  # The most rounds that it makes.
    start: Term  # Whether it makes a first round.
    again: Term  # Whether it goes on after this round.
    rounds: Term  # How many it makes. If it can stop before its limit, this is a size of its own.
    counter: Symbol
    in_round: Term  # Whether this round is made.
    states: tuple[State, ...]
    emitted: tuple[Emitted, ...]

    @property
    def stops_early(self) -> bool:
        return self.limit is None or self.start is not TRUE or self.again is not TRUE

    def varies(self, terms: Iterable[Term]) -> bool:
        """Whether some term may differ from round to round."""
        return varies_with(self.origin, terms)


def varies_with(loop: Origin, terms: Iterable[Term]) -> bool:
    changing = (symbol for term in terms for symbol in term.symbols if symbol.kind in ("size", "value"))
    return any(symbol.origin is not None and loop.id in symbol.origin.loops for symbol in changing)


@dataclass(frozen=True, eq=False)
class AnalysedNode:
    """One node, analysed. What lies in its subgraphs counts as its own, in all fields from `values` on."""

    origin: Origin
    node: Node
    operands: tuple[Value | None, ...]  # Its inputs, then what its subgraphs capture.
    outputs: tuple[Value | None, ...] = ()
    opaque: str = ""  # Why its values, and when it runs, are unknown.
    missing_axis: tuple[int, int] | None = None  # An axis that it names, and the rank that lacks it.
    fails: bool = False  # It is opaque because no runtime runs it on operands of these ranks.
    encoded: bool = False  # Its encoding accepted it, if only to give types and shapes.
    random: bool = False
    trace: Trace = field(default_factory=Trace, repr=False)  # What was simplified as its encoding ran.
    values: tuple[Value, ...] = ()  # All that it makes, in order.
    conditions: tuple[Condition, ...] = ()
    uses: tuple[Symbol, ...] = ()  # Of float attributes, and of constants in its subgraphs.
    sizes: tuple[Symbol, ...] = ()  # The sizes that it introduces, which depend on data or on a round.
    exact: tuple[Symbol, ...] = ()  # The floats that it passes to a discontinuous function.
    recurrences: tuple[Recurrence, ...] = ()  # An inner one comes before the one around it.
    inner: tuple[AnalysedNode, ...] = ()  # The nodes of its subgraphs, at any depth.

    def __post_init__(self) -> None:
        for value in self.values:
            if value.producer is None and value.weight is None:
                object.__setattr__(value, "producer", self)

    @property
    def id(self) -> str:
        return self.origin.id


class Body(Protocol):
    """A subgraph attribute, as an encoding receives it."""

    @property
    def declared_inputs(self) -> tuple[Port, ...]:
        """The subgraph's inputs as it declares them. A runtime may shape what it feeds by these."""

    def run(self, inputs: Sequence[Any] = (), when: Term = TRUE) -> list[Any]:
        """The subgraph's outputs. Its run conditions are required only `when` it is run."""

    def any_round(self, inputs: Sequence[Form]) -> list[Form]:
        """The outputs' types and shapes, for any inputs of these. A size of None may differ from round to round.

        It says nothing of values. To give a loop its values, call `run` from the step of a `recurrence`.
        """


def is_small(shape: Sequence[Term]) -> bool:
    return all(n.is_const and 0 <= n.data <= SMALL for n in shape) and prod(n.data for n in shape) <= SMALL


def to_parts(element: Element) -> Parts:
    return element.parts if isinstance(element, Float) else (element,)


def from_parts(parts: Sequence[Term]) -> Element:
    return parts[0] if len(parts) == 1 else Float(*parts)


def new_size(origin: Origin, label: str) -> Term:
    return read(Symbol(origin.id, "size", "int", bounds=(0, MAX_SIZE), label=label, origin=origin))


def symbolic(
    origin: Origin,
    name: str,
    dtype: DType | None,
    shape: tuple[Term, ...],
    definition: Parts = (),
    *,
    finite: bool = False,
    is_input: bool = False,
    constant: bool = False,
    computed: Term | None = None,
    any_rank: bool = False,
    guard: Term = TRUE,
) -> Value:
    """A value that consumers see as symbols, of which they know kinds, signs and bounds.

    Without a definition, it may hold NaN and infinities unless it is said to be `finite`.
    """
    if dtype is None or not dtype.is_numeric:
        return Value(origin, name, dtype, shape, any_rank=any_rank, guard=guard)
    body = definition[0] if definition else None
    facts: dict[str, Any] = {"sort": "bool"}
    if dtype.is_integral:
        low, high = dtype.limits
        least, most = (low, high) if body is None else _bounds(body)
        # Where the bounds of the definition overflow, the solver has shown that its values do not.
        facts = {"sort": "int", "bounds": (min(max(low, least), high), max(min(high, most), low))}
    elif dtype.is_float:
        kept = roundings_that_keep(dtype)
        copied = body.data.widened_from if body is not None and body.op == "read" else ()
        facts = {
            "sort": "real",
            "signs": ANY_SIGN if body is None else _signs(body),
            "roundings": kept if is_input and finite else (),  # What is computed is a real, and so not yet rounded.
            "widened_from": tuple(dict.fromkeys((*kept, *copied))),
            "computed": computed,
        }
    symbols = []

    def seen(part: Part, defined_as: Term | None, **known: Any) -> Term:
        if defined_as is not None and defined_as.is_const and known.get("computed") is None:
            return defined_as
        suffix = "" if part == "value" else f":{part}"
        own = {"label": name + suffix, "origin": origin, "part": part, "definition": defined_as}
        symbols.append(Symbol(origin.id + suffix, "value", shape=shape, is_constant=constant, **own, **known))  # type: ignore[arg-type]
        return read(symbols[-1], axes(shape))

    element = [seen("value", body, **facts)]
    if dtype.is_float:
        flags = definition[1:] or [FALSE if finite else None] * len(FLAGS)
        element += [seen(part, flag, sort="bool") for part, flag in zip(FLAGS, flags, strict=True)]
    return Value(origin, name, dtype, shape, tuple(element), tuple(symbols), definition, any_rank, guard=guard)


def unknown(origin: Origin, name: str, port: Port | None, **facts: Any) -> Value:
    """A value of unknown rank. Its declared element type is believed: a model that lies about it does not load."""
    dtype = port.dtype if port is not None and not port.container else None
    return symbolic(origin, name, dtype, (new_size(origin.part("#all"), f"size({name})"),), any_rank=True, **facts)


def tensors_of(values: Iterable[Value | None]) -> Iterator[Value]:
    """The values that are present, with the items of each sequence in its place."""
    for value in filter(None, values):
        yield from (value,) if value.items is None else value.items


def node_of(value: Value) -> int | None:
    """The position of the top-level node that computes a value."""
    return None if value.producer is None else value.origin.node


def is_right(value: Value) -> bool:
    return value.origin.side == "right"


def in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.serial)
