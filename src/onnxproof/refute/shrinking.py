"""Makes a counterexample as small and plain as it will go: smaller sizes first, then zeros, ones and short numbers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.terms import Symbol
from onnxproof.goals import limits
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import Candidate, Counterexample, confirm, run_trial
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.runs import GIVING_UP, Feeds

_AMPLY_CLEAR = 8.0  # A tolerance ratio. A witness need not stay clearer than this.
_FINEST_PARTS = 16  # Into which an input is cut, to set each to zero.
_FIRST_STARTS = 3  # Besides its two ends, a shorter axis is cut from so many places of the longer one.


def shrink(runner: DifferentialRunner, counterexample: Counterexample) -> Counterexample:
    """A witness of a large model is left as it is, since each step would cost two passes over the weights."""
    feeds = counterexample.run.trial.feeds
    if runner.is_large or any(array.size > limits.LARGEST_RANDOM_INPUT for array in feeds.values()):
        return counterexample
    ratio = counterexample.tolerance_ratio
    with suppress(*GIVING_UP):
        for careful in (False, True):
            shrinker = _Shrinker(runner, counterexample, careful=careful)
            shrinker.shrink_sizes()
            if ratio >= 1 and not runner.unchecked:
                shrinker.shrink_values()
                shrinker.shrink_sizes()
            if shrinker.smallest is None:
                break
            smaller = confirm(runner, shrinker.smallest)
            if smaller is not None and smaller.tolerance_ratio >= min(ratio / 2, 1):
                return smaller
    return counterexample


def axis_sizes(kernel: Kernel, feeds: Feeds) -> dict[Symbol, int]:
    shapes = kernel.baseline.declared.shapes
    sizes = (zip(shapes[name], array.shape, strict=True) for name, array in feeds.items() if name in shapes)
    return {size.data: extent for pairs in sizes for size, extent in pairs if size.op == "read"}


def _resized(kernel: Kernel, feeds: Feeds, axis: Symbol, size: int, start: int) -> Feeds:
    """The inputs with one dynamic axis cut down."""
    result = dict(feeds)
    for name, shape in kernel.baseline.declared.shapes.items():
        for place in (place for place, n in enumerate(shape) if n.op == "read" and n.data is axis):
            result[name] = np.take(result[name], range(start, start + size), place, mode="wrap")
    return result


class _Shrinker:
    """Each smaller input is judged by a plain run, unless `careful`: then it is confirmed too."""

    def __init__(self, runner: DifferentialRunner, counterexample: Counterexample, *, careful: bool) -> None:
        self._runner, self._first, self._careful = runner, counterexample, careful
        self._least_ratio = min(counterexample.tolerance_ratio / 2, _AMPLY_CLEAR)
        self._until = runner.effort.spent + limits.WORK_FOR_ONE_SHRINKING
        self._trial = counterexample.run.trial
        self.smallest: Candidate | None = None

    def _accepts(self, feeds: Feeds) -> bool:
        """Goes on from this input if it shows the same."""
        runner = self._runner
        feeds = runner.as_assumed(feeds)
        if runner.effort.spent > self._until or all(np.array_equal(feeds[n], self._trial.feeds[n]) for n in feeds):
            return False
        candidate = run_trial(runner, replace(self._trial, feeds=feeds))
        if candidate is None or candidate.failure != self._first.failure:
            return False
        if candidate.tolerance_ratio < self._least_ratio or self._brings_nan(candidate):
            return False
        if self._careful and confirm(runner, candidate) is None:
            return False
        self._trial, self.smallest = candidate.run.trial, candidate
        return True

    def _brings_nan(self, candidate: Candidate) -> bool:
        """A witness on which the left model gives NaN would look contrived, unless that is the difference."""
        names = {sides.name for sides in candidate.compared if sides.is_float and np.isnan(sides.left).any()}
        gap = self._first.gap
        if gap is not None and np.isnan(gap.sides.left).any():
            names.discard(gap.sides.name)
        return bool(names)

    def shrink_sizes(self) -> None:
        """Tries the least size of each axis, and then bisects."""
        kernel = self._runner.kernel
        for axis, enough in axis_sizes(kernel, self._trial.feeds).items():
            too_small = max(int(axis.bounds[0]), 1) - 1
            size = too_small + 1
            while too_small < size < enough:
                starts = dict.fromkeys((0, enough - size, *range(min(enough - size, _FIRST_STARTS))))
                if any(self._accepts(_resized(kernel, self._trial.feeds, axis, size, start)) for start in starts):
                    enough = size
                else:
                    too_small = size
                size = (too_small + enough) // 2

    def shrink_values(self) -> None:
        names = [name for name, array in self._trial.feeds.items() if not _is_full_mask(array)]
        for name in names:
            for plainer in _plainer(self._trial.feeds[name]):
                if self._accepts({**self._trial.feeds, name: plainer}):
                    break
        for name in names:
            array = self._trial.feeds[name]
            if array.size <= limits.LARGEST_THINNED and not _is_full_mask(array):
                for part in _parts(array.size):
                    thinned = self._trial.feeds[name].copy()
                    thinned.reshape(-1)[part] = 0
                    self._accepts({**self._trial.feeds, name: thinned})


def _is_full_mask(array: Array) -> bool:
    """Ones are plain enough, and a mask of zeros would make a witness look contrived."""
    return array.dtype.kind != "f" and bool(np.all(array == 1))


def _plainer(array: Array) -> Iterator[Array]:
    yield np.zeros_like(array)
    yield np.ones_like(array)
    if array.dtype.kind == "i":
        yield np.asarray(np.sign(array))
        yield np.asarray(np.clip(array, -2, 2))
    if array.dtype.kind == "f":
        yield from (np.asarray(np.round(array.astype(float), digits) + 0.0, array.dtype) for digits in (0, 1))


def _parts(size: int) -> Iterator[slice]:
    """Halves, then quarters, and so on."""
    length = size
    while length > max(size // _FINEST_PARTS, 1):
        length = -(-length // 2)
        yield from (slice(start, start + length) for start in range(0, size, length)[::-1])
