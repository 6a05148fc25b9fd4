"""Tries inputs until one is a clear counterexample, then makes it as small and plain as it will go."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from onnxproof.algebra.evaluation import Array, TooLarge
from onnxproof.algebra.terms import Symbol
from onnxproof.goals.effort import GaveUp
from onnxproof.refute.confirm import Candidate, Counterexample, confirm, look
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.runs import Feeds, Trial
from onnxproof.smt.solver import OutOfTime

_TRIALS_FOR_A_CLEARER = 10
_MOST_UNCONFIRMED = 12
_FAINTEST = 2e-4  # Of clarity: about one roundoff of a value near 1. Less is left to the search within regions.
_WORK_TO_SHRINK = 150_000
_LARGEST_THINNED = 256
_MOST_WINDOWS = 3


@dataclass
class Search:
    finding: Counterexample | None = None
    ordinary: Candidate | None = None  # The first generic input on which both models run.
    tried: int = 0


def search(pair: DifferentialRunner, trials: Iterable[Trial], *, most: int) -> Search:
    found = Search()
    patience, unconfirmed = _TRIALS_FOR_A_CLEARER, 0
    with suppress(GaveUp, OutOfTime):
        for trial in islice(trials, most):
            seen = sighting(pair, trial)
            if seen is None:
                continue
            found.tried += 1
            if trial.generic and found.ordinary is None and seen.failure is None:
                found.ordinary = seen
            # A special value may cancel a short constant, and so lay bare a rounding that shaking does not model.
            needed = _FAINTEST if trial.generic and unconfirmed < _MOST_UNCONFIRMED and not pair.is_large else 1.0
            if seen.clarity >= max(needed, min(4 * found.finding.clarity, 1.0) if found.finding else 0):
                finding = confirm(pair, seen)
                unconfirmed += finding is None
                if finding is not None and finding.clarity >= (0 if trial.generic else 1):
                    found.finding = max(filter(None, (found.finding, finding)), key=lambda one: one.clarity)
            patience -= found.finding is not None
            if found.finding is not None and (found.finding.clarity >= 1 or patience < 0):
                break
    return found


def sighting(pair: DifferentialRunner, trial: Trial) -> Candidate | None:
    try:
        return look(pair, trial)
    except (TooLarge, MemoryError):
        return None


def axis_sizes(pair: DifferentialRunner, feeds: Feeds) -> dict[Symbol, int]:
    shapes = pair.kernel.baseline.declared.shapes
    sizes = (zip(shapes[name], array.shape, strict=True) for name, array in feeds.items() if name in shapes)
    return {size.data: extent for pairs in sizes for size, extent in pairs if size.op == "read"}


def resized(pair: DifferentialRunner, feeds: Feeds, axis: Symbol, size: int, start: int = 0) -> Feeds:
    """The inputs with one dynamic axis cut down."""
    result = dict(feeds)
    for name, shape in pair.kernel.baseline.declared.shapes.items():
        for place in (place for place, n in enumerate(shape) if n.op == "read" and n.data is axis):
            result[name] = np.take(result[name], range(start, start + size), place, mode="wrap")
    return result


class _Shrinker:
    """Steps are judged by a plain run, unless `careful`: then each is confirmed."""

    def __init__(self, pair: DifferentialRunner, finding: Counterexample, *, careful: bool) -> None:
        self._pair, self._finding, self._careful = pair, finding, careful
        self._needed = min(finding.clarity / 2, 8.0)
        self._until = pair.budget.spent + _WORK_TO_SHRINK
        self.trial = finding.run.trial
        self.smallest: Candidate | None = None

    def accepts(self, feeds: Feeds) -> bool:
        if self._pair.budget.spent > self._until or all(np.array_equal(feeds[n], self.trial.feeds[n]) for n in feeds):
            return False
        seen = sighting(self._pair, Trial(feeds, self.trial.generic))
        if seen is None or seen.failure != self._finding.failure or seen.clarity < self._needed:
            return False
        if any(np.isnan(s.left).any() and not self._had_nan(s.name) for s in seen.compared if s.left.dtype.kind == "f"):
            return False
        if self._careful and confirm(self._pair, seen) is None:
            return False
        self.trial, self.smallest = seen.run.trial, seen
        return True

    def _had_nan(self, name: str) -> bool:
        gap = self._finding.gap
        return gap is not None and gap.sides.name == name and bool(np.isnan(gap.sides.left).any())

    def shrink_sizes(self) -> None:
        sizes = axis_sizes(self._pair, self.trial.feeds)
        for axis, size in sizes.items():
            bad = max(int(axis.bounds[0]), 1) - 1
            attempt = bad + 1
            while bad < attempt < size:
                starts = dict.fromkeys((0, size - attempt, *range(min(size - attempt, _MOST_WINDOWS))))
                cuts = (resized(self._pair, self.trial.feeds, axis, attempt, start) for start in starts)
                bad, size = (bad, attempt) if any(map(self.accepts, cuts)) else (attempt, size)
                attempt = (bad + size) // 2

    def shrink_values(self) -> None:
        for name in self.trial.feeds:
            if not _is_full_mask(self.trial.feeds[name]):
                any(self.accepts({**self.trial.feeds, name: plainer}) for plainer in _plainer(self.trial.feeds[name]))
        for name, array in self.trial.feeds.items():
            for part in _parts(array.size) if array.size <= _LARGEST_THINNED and not _is_full_mask(array) else ():
                thinned = self.trial.feeds[name].copy()
                thinned.reshape(-1)[part] = 0
                self.accepts({**self.trial.feeds, name: thinned})


def _is_full_mask(array: Array) -> bool:
    """Ones are plain enough, and a mask of zeros would make a witness look contrived."""
    return array.dtype.kind != "f" and bool(np.all(array == 1))


def _plainer(array: Array) -> Iterator[Array]:
    yield np.zeros_like(array)
    yield np.ones_like(array)
    if array.dtype.kind == "i":
        yield np.asarray(np.sign(array))
    if array.dtype.kind == "f":
        yield from (np.asarray(np.round(array.astype(float), digits) + 0.0, array.dtype) for digits in (0, 1))


def _parts(size: int) -> Iterator[slice]:
    length = size
    while length > max(size // 16, 1):
        length = -(-length // 2)
        yield from (slice(start, start + length) for start in range(0, size, length)[::-1])


def shrink(pair: DifferentialRunner, finding: Counterexample) -> Counterexample:
    """A witness of a large model is left as it is, since each step would cost two passes over the weights."""
    if pair.is_large:
        return finding
    with suppress(GaveUp, OutOfTime):
        for careful in (False, True):
            shrinker = _Shrinker(pair, finding, careful=careful)
            shrinker.shrink_sizes()
            if finding.clarity >= 1 and not pair.unchecked:
                shrinker.shrink_values()
                shrinker.shrink_sizes()
            if shrinker.smallest is None:
                break
            smaller = confirm(pair, shrinker.smallest)
            if smaller is not None and smaller.clarity >= min(finding.clarity / 2, 1):
                return smaller
    return finding
