"""Inputs worth trying, plain ones first: sizes, and ways to fill the tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import count, cycle
from math import prod
from typing import Any

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator
from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Symbol, Term, read
from onnxproof.analysis.assumptions import InputAssumptions
from onnxproof.analysis.values import Value
from onnxproof.model.dtypes import DType
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import Trial

Sizes = Mapping[Symbol, int]
Shape = tuple[int, ...]
Random = np.random.Generator
_RELATIONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_MOST_ELEMENTS = 30_000_000  # Of all values together, unless the smallest input has more.
_REDRAWS = 12


@dataclass(frozen=True)
class Hints:
    """Numbers that the unproven regions single out."""

    places: list[int]  # Indices at which stored tensors differ.
    integers: list[int]
    reals: list[float]
    size_wishes: list[Term]  # Each says that a condition on sizes, which was not shown, fails.


@dataclass(frozen=True)
class Style:
    """How to fill floats and integers. `generic` floats hit no special value; `default` keeps inputs' defaults."""

    floats: Callable[[Random, Shape], Array]
    integers: str = "valid"
    generic: bool = False
    defaults: bool = False


def _scaled(scale: float) -> Callable[[Random, Shape], Array]:
    return lambda random, shape: scale * random.standard_normal(shape)


def _among(numbers: Sequence[float]) -> Callable[[Random, Shape], Array]:
    return lambda random, shape: random.choice(numbers, shape)


def _sparse(random: Random, shape: Shape) -> Array:
    kept = random.random(shape) < 1 / max(shape[-1] if shape else 1, 1)
    return 1000 * random.standard_normal(shape) * kept


def _signed(sign: int, scale: float = 1.0) -> Callable[[Random, Shape], Array]:
    return lambda random, shape: sign * scale * (np.abs(random.standard_normal(shape)) + 0.1)


def _any_scale(random: Random, shape: Shape) -> Array:
    return 10.0 ** random.integers(-4, 4) * (random.standard_normal(shape) + random.choice([0, 0, 3, -3]))


PLAIN = Style(_scaled(1), generic=True, defaults=True)


def _styles(hints: Hints) -> Iterator[Style]:
    near = [x for x in (*hints.reals, *hints.integers[:4]) for x in (x, -x)]
    yield Style(_scaled(1), "binary", generic=True)
    if hints.places:
        yield Style(_scaled(1), "places", generic=True, defaults=True)
    yield Style(_scaled(100), "wide", generic=True)
    yield Style(_signed(1), "positive", generic=True)
    yield Style(_signed(-1), "padded", generic=True)
    yield Style(_scaled(1e-3), "signed", generic=True)
    yield Style(_among([-2, -1, 0, 1, 2, 3]), "signed")
    if near:
        yield Style(_among(near), "hinted")
    yield Style(_sparse, "binary", generic=True)
    yield Style(_among([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]), "extreme")
    yield Style(_scaled(1e4), "wide", generic=True)
    yield Style(_scaled(1e-7), "valid", generic=True)
    for number in (0.0, 1.0, -1.0):
        yield Style(_among([number]), "constant")
    yield Style(_scaled(10), "extreme", generic=True)
    yield Style(_scaled(1e-12), "hinted", generic=True)
    for number in hints.reals:
        yield Style(_among([number, number, 0.0]), "hinted")
        yield Style(_scaled(3 * abs(number)), "places", generic=True)


def _straining(hints: Hints) -> Iterator[Style]:
    yield PLAIN
    yield Style(_scaled(1), "binary", generic=True)
    yield Style(_among([-2, -1, 0, 1, 2, 3]), "signed")
    yield Style(_scaled(100), "wide", generic=True)
    yield Style(_among([0, *hints.reals, *(-x for x in hints.reals)]), "binary")
    yield Style(_scaled(1), "positive", generic=True)
    if hints.places:
        yield Style(_scaled(1), "places", generic=True)


class Trials:
    def __init__(self, pair: ReferenceRunner, usual: Sizes, hints: Hints) -> None:
        self._pair, self._hints, self._kernel = pair, hints, pair.kernel
        baseline = pair.kernel.baseline
        self._assumed: Mapping[str, InputAssumptions] = baseline.declared.assumptions.inputs
        self._axes = sorted(baseline.declared.size_symbols, key=lambda symbol: symbol.name)
        hypotheses = pair.kernel.context.sizes.hypotheses
        self._hypotheses = [claim for claim in hypotheses if claim.symbols <= set(self._axes)]
        self._random = np.random.default_rng(0)
        self._ranges: dict[str, tuple[int, int]] = {}
        self.usual: Sizes = {axis: usual.get(axis, 2) for axis in self._axes}
        self.usual = self.sizes_near(self.usual) or self.usual
        for axis in self._axes:
            if self._elements(self.usual) > _MOST_ELEMENTS:
                smaller = self.sizes_near({**self.usual, axis: max(int(axis.bounds[0]), 1)})
                self.usual = min(self.usual, smaller or self.usual, key=self._elements)
        self._most_elements = max(_MOST_ELEMENTS, 2 * self._elements(self.usual))

    def with_hints(self, hints: Hints) -> Trials:
        other = copy(self)
        other._hints, other._random = hints, np.random.default_rng(0)
        return other

    def narrowed(self, assumed: Mapping[str, InputAssumptions], sizes: Sizes) -> Iterator[Trial]:
        """A few inputs of these sizes that meet further assumptions, and strain whatever those leave free."""
        other = self.with_hints(self._hints)
        other._assumed = assumed
        for style in _straining(self._hints):
            yield from other._attempts(sizes, style)

    def filled_with(self, numbers: Mapping[str, float]) -> Iterator[Trial]:
        """An ordinary input, but for the named tensors."""
        for plain in self._attempts(self.usual, PLAIN):
            filled = {name: np.full_like(plain.feeds[name], number) for name, number in numbers.items()}
            yield Trial({**plain.feeds, **filled})

    def is_index(self, value: Value) -> bool:
        """Whether the left model refuses large integers in this input."""
        return value.dtype is not None and value.dtype.is_integral and self._range(value)[1] < value.dtype.limits[1]

    def __iter__(self) -> Iterator[Trial]:
        """Endless. The first is an ordinary input."""
        yield from self._attempts(self.usual, PLAIN)
        styles, sizes = list(_styles(self._hints)), self._sizes()
        tried = [self.usual]
        for style in styles:
            yield from self._attempts(self.usual, style)
            if (other := next(sizes, None)) is not None:
                tried.append(other)
                yield from self._attempts(other, PLAIN)
        for other in sizes:
            tried.append(other)
            yield from self._attempts(other, PLAIN)
        modes = cycle(("valid", "signed", "binary", "wide", "hinted"))
        for turn in count():
            style = styles[turn // 2 % len(styles)] if turn % 2 else Style(_any_scale, next(modes), generic=True)
            yield from self._attempts(tried[self._random.integers(len(tried))], style)

    def _attempts(self, sizes: Sizes, style: Style) -> Iterator[Trial]:
        """One input on which the left model runs, if a few draws find one. Later draws leave some inputs plain."""
        inputs = self._kernel.baseline.inputs
        for attempt in range(_REDRAWS):
            self._pair.budget.spent += 50
            self._pair.budget.check()
            plain = {name for name in inputs if attempt > 1 and self._random.random() < 0.5}
            own = {name: self._fallback(style) if name in plain else style for name in inputs}
            trial = Trial({name: self._fill(inputs[name], sizes, own[name]) for name in inputs}, style.generic)
            if self._pair.left_runs(self._pair.run(trial)):
                yield trial
                return

    def _fallback(self, style: Style) -> Style:
        return Style(style.floats, str(self._random.choice(["valid", "positive", "constant"])), defaults=True)

    def sizes_near(self, wanted: Sizes, *wishes: Term) -> dict[Symbol, int] | None:
        """Sizes at which the left model runs and the wishes hold: the wanted ones, or else small ones."""
        claims = [*self._hypotheses, *wishes]
        if not any(wish.free for wish in wishes) and all(wanted[axis] >= axis.bounds[0] for axis in self._axes):
            if all(map(Evaluator(lambda symbol, _: wanted.get(symbol, 1)), claims)):
                return dict(wanted)
        for limit in (4, 12, 40, 300, 5000):
            found = self._kernel.solver.example([*claims, *(read(axis) <= limit for axis in self._axes)])
            if found is not None:
                return {axis: found.get(axis, wanted[axis]) for axis in self._axes}
        return None

    def _sizes(self) -> Iterator[Sizes]:
        seen = [self.usual]
        for sizes in self._size_candidates() if self._axes else ():
            if sizes is not None and sizes not in seen and self._elements(sizes) <= self._most_elements:
                seen.append(sizes)
                yield sizes

    def _size_candidates(self) -> Iterator[Sizes | None]:
        usual = self.usual

        def with_size(axis: Symbol, size: int, others: Sizes = usual) -> Sizes | None:
            return self.sizes_near({**others, axis: size}, equal(read(axis), size)) if size < 1 << 20 else None

        least = {axis: max(int(axis.bounds[0]), 1) for axis in self._axes}
        yield from (self.sizes_near(usual, wish) for wish in self._hints.size_wishes)
        yield from (with_size(axis, place + 1) for place in self._hints.places[:2] for axis in self._axes[::-1])
        yield self.sizes_near(least)
        for axis in self._axes[::-1]:
            yield next(filter(None, (with_size(axis, size) for size in (37, 32, 24, 17, 16, 12, 8))), None)
        yield from (with_size(axis, int(axis.bounds[0])) for axis in self._axes)
        yield from (self.sizes_near(dict.fromkeys(self._axes, size)) for size in (2, 3, 4))
        beyond = [abs(n) + step for step in (2, 0) for n in (*self._hints.places, *self._hints.integers)]
        yield from (with_size(axis, size, least) for size in beyond[:16] for axis in self._axes[::-1])
        yield from (with_size(axis, size, least) for size in (130, 600) for axis in self._axes[::-1])

    def _extents(self, shape: Sequence[Term], sizes: Sizes) -> Shape:
        evaluate = Evaluator(lambda symbol, _: sizes.get(symbol, 3))
        return tuple(int(n.data if n.is_const else evaluate(n)) for n in shape)

    def _elements(self, sizes: Sizes) -> int:
        values = (value for step in self._kernel.baseline.nodes for value in step.outputs if value and value.symbols)
        shapes = [value.shape or () for value in (*self._kernel.baseline.inputs.values(), *values)]
        counts = {shape: prod(self._extents(shape, sizes)) for shape in set(shapes)}
        return sum(counts[shape] for shape in shapes)

    def _fill(self, value: Value, sizes: Sizes, style: Style) -> Any:
        assert value.dtype is not None
        declared = self._kernel.baseline.declared.shapes.get(value.name)
        shape = (6,) if declared is None else self._extents(declared, sizes)
        default = self._kernel.left.graph.defaults.get(value.name)
        if default is not None and style.defaults and (declared is None or default.shape == shape):
            return np.array(default.read())
        if value.dtype.is_float:
            most = float(value.dtype.float_info.max)
            array = np.clip(style.floats(self._random, shape), -most, most)
        elif value.dtype is DType.BOOL:
            share = self._random.choice([0, 1]) if style.integers == "constant" else 0.6
            array = self._random.random(shape) < share
        else:
            array = self._integers(value, shape, style.integers)
        if value.name in self._assumed:
            array = _conforming(np.asarray(array), self._assumed[value.name], self._random)
        array = np.asarray(array)
        return np.asarray(array.clip(*value.dtype.limits) if array.dtype == object else array).astype(value.dtype.numpy)

    def _integers(self, value: Value, shape: Shape, mode: str) -> Array:
        random, (low, high) = self._random, self._range(value)
        is_index = self.is_index(value)
        if mode == "padded" and not is_index:
            return _padded(random, shape).astype(int)
        listed = {
            "places": self._hints.places,
            "hinted": [n + step for n in self._hints.integers for step in (0, 1, -1)] + self._hints.places,
            "extreme": [low, high, low + 1, high - 1, 0, 1, -1, 2**31, -(2**31) - 1, 2**24 + 1, 256, 128],
            "constant": [int(random.choice([0, 1, 1, 2, -1]))],
        }.get(mode, [])
        listed = [n for n in listed if low <= n <= high]
        if listed and (is_index or mode != "places"):
            return np.array(listed, object)[random.integers(len(listed), size=shape)]
        spans = {"binary": (0, 1), "positive": (1, 9), "signed": (-9, 9), "wide": (-1000, 1000)}
        start, stop = spans.get(mode, (0, high) if is_index else (1, 1))
        start, stop = (min(max(n, low), high) for n in (start, stop))
        return random.integers(start, min(stop, 2**62), shape, endpoint=True)

    def _range(self, value: Value) -> tuple[int, int]:
        """The integers that an input may hold, as far as filling it with one of them tells: an index has bounds."""
        assert value.dtype is not None
        if value.name not in self._ranges:
            low, high = value.dtype.limits
            if value.name not in self._assumed and self._accepts(value, 0):
                low, high = self._furthest(value, low), self._furthest(value, high)
            elif value.name in self._assumed and self._accepts(value, 1):
                high = self._furthest(value, high, 1)
            self._ranges[value.name] = low, high
        return self._ranges[value.name]

    def _furthest(self, value: Value, limit: int, good: int = 0) -> int:
        bad = max(min(limit, 2**22), -(2**22))
        if self._accepts(value, bad):
            return limit
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._accepts(value, middle) else (good, middle)
        return good

    def _accepts(self, subject: Value, number: int) -> bool:
        feeds = {}
        for name, value in self._kernel.baseline.inputs.items():
            assert value.dtype is not None
            declared = self._kernel.baseline.declared.shapes.get(name)
            shape = (6,) if declared is None else self._extents(declared, self.usual)
            feeds[name] = np.full(shape, number if value is subject else 1).astype(value.dtype.numpy)
        return self._pair.accepts(self._pair.run(Trial(feeds)), subject)


def _padded(random: Random, shape: Shape) -> Array:
    if not shape or not shape[-1]:
        return np.ones(shape, bool)
    return np.arange(shape[-1]) < random.integers(1, shape[-1], (*shape[:-1], 1), endpoint=True)


def meets(array: Array, assumed: InputAssumptions) -> Array:
    """Element by element."""
    held = [_RELATIONS[relation](array, float(bound)) for relation, bound in assumed.comparisons]
    held += [np.isin(array, [float(member) for member in members]) for members in assumed.among]
    if assumed.right_padded:
        held.append(array == (np.arange(array.shape[-1]) < np.maximum(np.count_nonzero(array, -1, keepdims=True), 1)))
    return np.logical_and.reduce([np.ones(array.shape, bool), *held])


def _conforming(array: Array, assumed: InputAssumptions, random: Random) -> Array:
    """The array, with what the assumptions exclude replaced. Whether that worked is checked with the rest."""
    if assumed.right_padded:
        return _padded(random, array.shape)
    bounds = [float(bound) for _, bound in assumed.comparisons]
    spare = [-array, *(bound + sign * np.abs(array) for bound in bounds for sign in (1, -1))]
    if bounds:
        spare.append(random.uniform(min(bounds), max(bounds), array.shape))
        spare += [np.full(array.shape, bound + step) for bound in bounds for step in (0, 1, -1)]
    spare += [random.choice([float(member) for member in members], array.shape) for members in assumed.among * 4]
    for other in spare:
        other = other if array.dtype.kind == "f" else np.asarray(other, float).clip(-(2**62), 2**62).astype(np.int64)
        array = np.where(meets(array, assumed), array, other)
    return array
