"""The left model's inputs as symbols, narrowed by the assumptions."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from onnxproof.algebra.evaluation import Evaluator
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.ranges import signs_between
from onnxproof.algebra.rewriting import axes, unfolder
from onnxproof.algebra.scalars import all_of, any_of, equal, implies, ite, to_real
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import FALSE, MAX_SIZE, ZERO, Symbol, Term, const, lift, read
from onnxproof.analysis.assumptions import (
    RELATIONS,
    Claim,
    InputAssumptions,
    axis_label,
    read_assumptions,
    size_expression,
    size_relation,
    tidy,
)
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import Value, symbolic, unknown
from onnxproof.errors import InputError
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Port, Weight

_MOST_RAISED = 1024  # A model that needs a larger input than this is rare, and each size below is tried.


@dataclass
class Inputs:
    sizes: SizeFacts
    ports: Sequence[Port]
    claim: Claim
    defaults: Mapping[str, Weight]
    axes: dict[str, Term] = field(default_factory=dict)  # The named ones.
    shapes: dict[str, tuple[Term, ...]] = field(default_factory=dict)  # As declared, before any simplification.

    def __post_init__(self) -> None:
        names = list(dict.fromkeys(n for port in self.ports for n in port.shape or () if isinstance(n, str)))
        self.assumptions = read_assumptions(self.claim, {port.name for port in self.ports}, set(names))
        for name, default in self.defaults.items():  # A model runs with its defaults, even with an empty one.
            empty = (axis for axis, n in enumerate(default.shape) if not n)
            self.assumptions.may_be_empty.update(axis_label(name, axis) for axis in empty)
        for place, name in enumerate(names):
            labels = {label for label, declared in self._declared_axes() if declared == name}
            least = int(self.assumptions.may_be_empty.isdisjoint({name, *labels}))
            fixed = self.claim.dims.get(name)
            self.axes[name] = _axis(f"d{place}", name, least) if fixed is None else lift(fixed)
        for place, port in enumerate(self.ports):
            if port.shape is not None and not port.container:
                self.shapes[port.name] = tuple(self._size(place, port, axis) for axis in range(len(port.shape)))
        for text, left, relation, right in self.assumptions.sizes:
            try:
                claim = size_relation(left, relation, right, self._sizes_by_name())
            except ValueError as cause:
                raise InputError(f"--assume {text!r}: {cause}") from None
            self.sizes.assume(claim)
        for port in self.ports:
            assumed = self.assumptions.inputs.get(port.name)
            if assumed is not None and assumed.counts_from:
                self.sizes.assume(self._count_is_in_range(port, assumed))

    def _declared_axes(self) -> Iterator[tuple[str, int | str | None]]:
        for port in self.ports:
            yield from ((axis_label(port.name, axis), size) for axis, size in enumerate(port.shape or ()))

    def _sizes_by_name(self) -> dict[str, Term]:
        shapes = self.shapes.items()
        return {axis_label(name, axis): n for name, shape in shapes for axis, n in enumerate(shape)} | self.axes

    def _first_counted(self, name: str) -> Term:
        text = self.assumptions.inputs[name].counts_from
        try:
            return size_expression(text, self._sizes_by_name())
        except ValueError as cause:
            raise InputError(f"--assume '{name} counts from {text}': {cause}") from None

    def _count_is_in_range(self, port: Port, assumed: InputAssumptions) -> Term:
        """What the input's type, and the comparisons assumed of it, say of the sizes that it counts by."""
        shape, subject = self.shapes.get(port.name), f"--assume: the input {port.name!r}"
        if not shape or port.dtype is None or not port.dtype.is_integral:
            raise InputError(f"{subject} cannot count, since it is not a tensor of integers with a last axis")
        # Every other comparison holds of a whole row if it holds of both ends.
        if assumed.right_padded or assumed.among or any(relation == "!=" for relation, _ in assumed.comparisons):
            raise InputError(f"{subject} counts, so only a range can be assumed of it too")
        low, high = map(Fraction, port.dtype.limits)
        comparisons = [(">=", low), ("<=", high), *assumed.comparisons]
        first = self._first_counted(port.name)
        ends = (first, first + shape[-1] - 1)
        held = all_of(_compared(end, relation, bound) for end in ends for relation, bound in comparisons)
        return implies(all_of(n >= 1 for n in shape), held)

    @property
    def size_symbols(self) -> set[Symbol]:
        return {symbol for shape in self.shapes.values() for n in shape for symbol in n.symbols}

    def raise_lower_bounds(self) -> None:
        """Swaps each axis for one whose bounds show the least size at which the model runs, to simplify by."""
        sizes = self.sizes
        raised: dict[Symbol, Term] = {}
        for axis in sorted(self.size_symbols, key=lambda symbol: symbol.name):
            low = int(axis.bounds[0])
            tried = np.arange(low, low + _MOST_RAISED)
            evaluate = Evaluator(lambda *_, tried=tried: tried, rank=1)
            least = low + int(np.argmax(evaluate(all_of(h for h in sizes.hypotheses if h.symbols == {axis}))))
            if least > low and sizes.known(read(axis) >= least):
                raised[axis] = _axis(axis.name, axis.label, least)
        swap = unfolder(raised.get)
        self.axes = {name: swap(size) for name, size in self.axes.items()}
        self.shapes = {name: tuple(map(swap, shape)) for name, shape in self.shapes.items()}
        sizes.keep_only(self.size_symbols, swap)

    def _size(self, place: int, port: Port, axis: int) -> Term:
        declared = (port.shape or ())[axis]
        if declared is None:
            label = axis_label(port.name, axis)
            return _axis(f"d{place}.{axis}", label, int(label not in self.assumptions.may_be_empty))
        return self.axes[declared] if isinstance(declared, str) else lift(declared)

    def values(self) -> tuple[dict[str, Value], list[Condition]]:
        """New symbols, with sizes simplified by what is known now, and what is assumed of their elements."""
        values, conditions = {}, []
        for place, port in enumerate(self.ports):
            # A default is a constant, so an infinity in it is inside the claim.
            default = self.defaults.get(port.name)
            finite = default is None or not default.dtype.is_float or bool(np.isfinite(default.read()).all())
            origin = Origin.of_input(place)
            if port.name in self.shapes:
                shape = tuple(map(self.sizes.simplify, self.shapes[port.name]))
                value = symbolic(origin, port.name, port.dtype, shape, finite=finite, is_input=True)
            else:
                value = unknown(origin, port.name, port, finite=finite, is_input=True)
            assumed = self.assumptions.inputs.get(port.name)
            if assumed is not None and assumed.counts_from:
                first = self.sizes.simplify(self._first_counted(port.name))
                value = _determined(value, first + axes(value.shape or ())[-1])
            elif assumed is not None:
                value, on_elements = _narrowed(value, assumed)
                conditions += on_elements
            values[port.name] = value
        return values, conditions


def determined_input(text: str, ports: Mapping[str, Port]) -> tuple[str, Weight] | None:
    """The input and its value, if the assumption is `name == number` for one of these inputs."""
    match = re.fullmatch(r"(.+?) ?== ?([-+]?\d{1,18})", tidy(text))
    if match is None or match[1] not in ports:
        return None
    port, number = ports[match[1]], int(match[2])
    if port.container or port.dtype is None or port.shape is None or any(size != 1 for size in port.shape):
        raise InputError(f"--assume {text!r}: an input that only the right model has must hold a single number")
    if not (port.dtype.is_integral or port.dtype is DType.BOOL):
        raise InputError(f"--assume {text!r}: an input that only the right model has must be an integer or a boolean")
    low, high = (0, 1) if port.dtype is DType.BOOL else port.dtype.limits
    if not low <= number <= high:
        raise InputError(f"--assume: no element of {port.name!r} can meet what is assumed of it")
    return port.name, Weight.of(port.dtype, np.full([1] * len(port.shape), number, port.dtype.numpy))


def _axis(name: str, label: str, least: int) -> Term:
    return read(Symbol(name, "size", "int", bounds=(least, MAX_SIZE), label=label))


def _determined(value: Value, element: Term) -> Value:
    """An input that follows from sizes alone, so that it needs no symbol."""
    return replace(value, element=(element,), definition=(element,), symbols=())


def _narrowed(value: Value, assumed: InputAssumptions) -> tuple[Value, list[Condition]]:
    if len(value.symbols) != 1 or value.shape is None or value.dtype is None:
        raise InputError(f"--assume: the input {value.name!r} is not a tensor of finite numbers")
    index = axes(value.shape)
    variables = tuple(i for i in index if i.op == "var")
    symbol = _restricted(value, assumed)
    if symbol.sort == "int" and symbol.bounds[0] == symbol.bounds[1] and not (value.any_rank or assumed.right_padded):
        return _determined(value, lift(int(symbol.bounds[0]))), []
    element, conditions = (read(symbol, index), *value.element[1:]), []
    if assumed.right_padded:
        if value.any_rank or not value.shape:
            raise InputError(f"--assume: the input {value.name!r} has no last axis to be padded")
        facts: dict[str, Any] = {"label": f"length({value.name})", "origin": value.origin, "part": "length"}
        symbol = Symbol(value.id + ":length", "value", "int", value.shape[:-1], (1, MAX_SIZE), **facts)
        length = read(symbol, index[:-1])
        rows = tuple(i for i in index[:-1] if i.op == "var")
        conditions.append(Condition(rows, length <= value.shape[-1], f"{value.name} is right-padded"))
        kept = index[-1] < length
        one = kept if value.dtype is DType.BOOL else ite(kept, 1, 0)
        element = (to_real(one), FALSE, FALSE, FALSE) if value.dtype.is_float else (one,)
    value = replace(value, element=element, symbols=(symbol,))
    x = value.element[0]
    x = ite(x, 1, 0) if x.sort == "bool" else x
    claims = [RELATIONS[relation](*_alike(x, bound)) for relation, bound in assumed.comparisons]
    claims += [any_of(equal(*_alike(x, member)) for member in members) for members in assumed.among]
    return value, conditions + [Condition(variables, claim, f"what is assumed of {value.name}") for claim in claims]


def _compared(x: Term, relation: str, number: Fraction) -> Term:
    """In whole numbers, as facts about sizes are."""
    return RELATIONS[relation](x * number.denominator, lift(number.numerator))


def _alike(x: Term, number: Fraction) -> tuple[Term, Term]:
    if x.sort == "int" and number.denominator == 1:
        return x, lift(int(number))
    return x if x.sort == "real" else to_real(x), const(number, "real")


def _restricted(value: Value, assumed: InputAssumptions) -> Symbol:
    """Refuses assumptions that no element meets, and puts their range on a new symbol, where analysis sees it."""
    (old,) = value.symbols
    whole = old.sort != "real"
    low: float | Fraction
    high: float | Fraction
    low, high = (0, 1) if old.sort == "bool" or assumed.right_padded else old.bounds
    for relation, bound in assumed.comparisons:
        if relation in (">", ">=", "=="):
            low = max(low, (math.floor(bound) + 1 if relation == ">" else math.ceil(bound)) if whole else bound)
        if relation in ("<", "<=", "=="):
            high = min(high, (math.ceil(bound) - 1 if relation == "<" else math.floor(bound)) if whole else bound)

    def allows(x: Fraction) -> bool:
        held = all(RELATIONS[r](const(x, "real"), const(bound, "real")).data for r, bound in assumed.comparisons)
        return (
            held and low <= x <= high and all(x in members for members in assumed.among) and (not whole or x == int(x))
        )

    start = Fraction(low if low > -math.inf else min(high, 0) - 1)
    step = 1 if whole else Fraction(min(high, start + 1) - start) / (len(assumed.comparisons) + 2)
    tried = assumed.among[0] if assumed.among else [start + k * step for k in range(len(assumed.comparisons) + 2)]
    allowed = [x for x in tried if allows(x)]
    if not allowed or (assumed.right_padded and not allows(Fraction(1))):
        raise InputError(f"--assume: no element of {value.name!r} can meet what is assumed of it")
    if assumed.among:
        low, high = min(allowed), max(allowed)
    if old.sort == "real":
        return replace(old, signs=signs_between(low, high) & (~0 if allows(Fraction(0)) else ~ZERO))
    return replace(old, bounds=(int(low), int(high))) if old.sort == "int" else old
