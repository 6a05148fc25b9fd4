"""Fills one input tensor in a style, within what the left model accepts and the user assumes."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from itertools import cycle
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from onnxproof.algebra.evaluation import Array
from onnxproof.analysis.assumptions import InputAssumptions
from onnxproof.analysis.values import Value
from onnxproof.goals import limits
from onnxproof.model.dtypes import DType
from onnxproof.refute.hints import Hints
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import NOT_EVALUATED, Trial
from onnxproof.refute.styles import Integers, Random, Shape, Style

_RELATIONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_SPANS = {"binary": (0, 1), "positive": (1, 9), "signed": (-9, 9), "wide": (-1000, 1000)}
_PERIOD = 4093  # Of a huge input. It is prime, and short enough for the witness's compression to find the repeats.
_STRIDES = (1, 67, 1009, 257)  # Into that period, from the last axis on. Neighbours along any axis then differ.


class Filler:
    """`shapes` are those of an ordinary input."""

    def __init__(self, runner: ReferenceRunner, shapes: Mapping[str, Shape]) -> None:
        self._runner, self._shapes, self._baseline = runner, shapes, runner.kernel.baseline
        self._ranges: dict[str, tuple[int, int]] = {}
        loops = (loop for analysed in self._baseline.nodes for loop in analysed.recurrences)
        self._trip_counts = {symbol for loop in loops if loop.limit is not None for symbol in loop.limit.symbols}

    def fill(
        self, value: Value, shape: Shape, style: Style, hints: Hints, assumed: InputAssumptions | None, random: Random
    ) -> Any:
        assert value.dtype is not None
        default = self._runner.kernel.left.graph.defaults.get(value.name)
        if default is not None and style.defaults and (value.any_rank or default.shape == shape):
            return np.array(default.read())
        is_padded = assumed is not None and assumed.right_padded
        if prod(shape) > limits.LARGEST_RANDOM_INPUT and not is_padded:
            return _repeated(self.fill(value, (_PERIOD,), style, hints, assumed, random), shape)
        if value.dtype.is_float:
            most = float(value.dtype.float_info.max)
            array = np.clip(style.floats(random, shape), -most, most)
        elif value.dtype is DType.BOOL:
            share = random.choice([0, 1]) if style.integers == "constant" else 0.6
            array = random.random(shape) < share
        else:
            array = self._integers(value, shape, style.integers, hints, random)
        array = np.asarray(array if assumed is None else _conforming(np.asarray(array), assumed, random))
        return np.asarray(array.clip(*value.dtype.limits) if array.dtype == object else array).astype(value.dtype.numpy)

    def is_index(self, value: Value) -> bool:
        """Whether the left model refuses large integers in this input."""
        return value.dtype is not None and value.dtype.is_integral and self._range(value)[1] < value.dtype.limits[1]

    def _integers(self, value: Value, shape: Shape, mode: Integers, hints: Hints, random: Random) -> Array:
        (low, high), is_index = self._range(value), self.is_index(value)
        if mode == "padded" and not is_index:
            return _padded(random, shape).astype(int)
        if mode in ("valid", "wide", "extreme") and not self._trip_counts.isdisjoint(value.symbols):
            return random.integers(2, limits.USUAL_ROUNDS, shape, endpoint=True)
        listed = {
            "places": hints.places,
            "hinted": [n + step for n in hints.integers for step in (0, 1, -1)] + hints.places,
            "extreme": [low, high, low + 1, high - 1, 0, 1, -1, 2**31, -(2**31) - 1, 2**24 + 1, 256, 128],
            "constant": [int(random.choice([0, 1, 1, 2, -1]))],
        }.get(mode, [])
        listed = [n for n in listed if low <= n <= high]
        if listed and (is_index or mode != "places"):
            return np.array(listed, object)[random.integers(len(listed), size=shape)]
        span = _SPANS.get(mode, (0, high) if is_index else (1, 1))
        start, stop = (min(max(n, low), high) for n in span)
        return random.integers(start, min(stop, 2**62), shape, endpoint=True)

    def _range(self, value: Value) -> tuple[int, int]:
        """The integers that an input may hold, as far as filling it with one of them tells: an index has bounds."""
        assert value.dtype is not None
        if value.name not in self._ranges:
            low, high = value.dtype.limits
            is_assumed = value.name in self._baseline.declared.assumptions.inputs
            if not is_assumed and self._accepts(value, 0):
                low, high = self._furthest(value, 0, low), self._furthest(value, 0, high)
            elif is_assumed and self._accepts(value, 1):
                high = self._furthest(value, 1, high)
            self._ranges[value.name] = low, high
        return self._ranges[value.name]

    def _furthest(self, value: Value, good: int, end: int) -> int:
        """By bisection, the accepted integer that is nearest to one end of the type's range."""
        bad = max(min(end, limits.LARGEST_INDEX), -limits.LARGEST_INDEX)
        if self._accepts(value, bad):
            return end
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._accepts(value, middle) else (good, middle)
        return good

    def _accepts(self, subject: Value, number: int) -> bool:
        feeds = {}
        for name, value in self._baseline.inputs.items():
            assert value.dtype is not None
            element = np.asarray(number if value is subject else 1).astype(value.dtype.numpy)
            feeds[name] = np.broadcast_to(element, self._shapes[name])
        try:
            return self._runner.accepts(self._runner.run(Trial(feeds)), subject)
        except NOT_EVALUATED:  # The number is a size, say, and a large one.
            return False


def _repeated(period: Array, shape: Shape) -> Array:
    """A tensor that takes hardly any memory: its rows are overlapping stretches of one repeating sequence."""
    strides = [
        max(min(stride, limits.LARGEST_RANDOM_INPUT // extent), 1)
        for stride, extent in zip(cycle(_STRIDES), shape[::-1], strict=False)
    ][::-1]
    sequence = np.resize(period, 1 + sum(stride * (n - 1) for stride, n in zip(strides, shape, strict=True)))
    return as_strided(sequence, shape, [stride * sequence.itemsize for stride in strides], writeable=False)


def _padded(random: Random, shape: Shape) -> Array:
    if not shape or not shape[-1]:
        return np.ones(shape, bool)
    return np.arange(shape[-1]) < random.integers(1, shape[-1], (*shape[:-1], 1), endpoint=True)


def seems_to_meet(array: Array, assumed: InputAssumptions) -> bool:
    """Whether an input is as assumed. Of a huge one, which repeats itself, only the start is looked at."""
    if array.size > limits.LARGEST_RANDOM_INPUT:
        array = array.flat[:_PERIOD]
    return bool(_meets(array, assumed).all())


def _meets(array: Array, assumed: InputAssumptions) -> Array:
    """Which elements are as assumed."""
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
    array = array.astype(np.int64) if array.dtype == bool else array
    spare = [-array, *(bound + sign * np.abs(array) for bound in bounds for sign in (1, -1))]
    if bounds:
        spare.append(random.uniform(min(bounds), max(bounds), array.shape))
        spare += [np.full(array.shape, bound + step) for bound in bounds for step in (0, 1, -1)]
    spare += [random.choice([float(member) for member in members], array.shape) for members in assumed.among * 4]
    for other in spare:
        other = other if array.dtype.kind == "f" else np.asarray(other, float).clip(-(2**62), 2**62).astype(np.int64)
        array = np.where(_meets(array, assumed), array, other)
    return array
