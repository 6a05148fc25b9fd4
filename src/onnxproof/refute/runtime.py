"""Looks for a counterexample by running both models in onnxruntime, which knows operators that have no encoding.

A difference counts if it repeats, if it is beyond the usual tolerances, and if it is far above what last-bit changes
of the input do to the left model. Agreement counts for nothing.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.child import Child, ChildFailed
from onnxproof.goals import limits
from onnxproof.goals.attempt import NodeRegion
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph
from onnxproof.refute import sessions
from onnxproof.refute.gaps import Gap, Sides, kinds, of_other_forms
from onnxproof.refute.hints import Hints, gather_hints
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import GIVING_UP, Feeds, Run, Trial
from onnxproof.refute.sizes import Sizes
from onnxproof.refute.styles import PLAIN
from onnxproof.refute.trials import Trials, can_be_fed

Outputs = dict[str, Any]  # By the left model's names.
_LARGEST_ELEMENT = 1e3  # Larger inputs mostly show overflow, which is outside the claim.
_COMMON_LENGTHS = (16, 64, 224, 256, 512)  # For inner axes, of which an opaque operator does not say what it needs.


@dataclass(frozen=True)
class RuntimeCounterexample:
    feeds: Feeds | None  # None if the right model does not even load.
    failure: str = ""  # The right model's error, if that is the difference.
    gap: Gap | None = None


@dataclass
class RuntimeSearch:
    counterexample: RuntimeCounterexample | None = None
    compared: int = 0  # The inputs on which both models ran.
    obstacle: str = ""  # Why there were none, or no more.


class _Stopped(Exception):
    """onnxruntime cannot be asked any further. The message says why."""


def search_in_runtime(
    kernel: Kernel,
    sizes: Sizes,
    regions: Sequence[NodeRegion],
    sources: tuple[sessions.Source, sessions.Source],
    first: Sequence[Trial] = (),
) -> RuntimeSearch:
    """`first` are inputs that are already under suspicion."""
    if not can_be_fed(kernel):
        return RuntimeSearch(obstacle="an input is not a numeric tensor")
    found = RuntimeSearch()
    with tempfile.TemporaryDirectory() as folder, Child(Path(folder)) as child, suppress(*GIVING_UP):
        runtime = _Runtime(kernel, child)
        try:
            found.counterexample = runtime.load(sources)
            trials = chain(first, _trials(kernel, sizes, regions))
            for trial in islice(trials, 0 if found.counterexample else limits.RUNTIME_TRIALS):
                found.counterexample = runtime.try_input(trial.feeds)
                found.compared = runtime.compared
                if found.counterexample is not None:
                    break
        except _Stopped as cause:
            found.obstacle = str(cause)
        if found.counterexample is None and not found.compared and not found.obstacle:
            found.obstacle = f"the left model ran on no input that was tried: {runtime.left_error or 'none was found'}"
    return found


class _Hopeful(ReferenceRunner):
    def left_may_run(self, run: Run) -> bool:
        """onnxruntime will show whether an opaque node accepts the input."""
        return self.left_runs(run) is not False


def _trials(kernel: Kernel, sizes: Sizes, regions: Sequence[NodeRegion]) -> Iterator[Trial]:
    """As for the static search, with guesses at what opaque operators need."""
    runner = _Hopeful(kernel, Effort(limits.WORK_TO_SEARCH, kernel.solver.check_time))
    hints = gather_hints(kernel, regions)
    stored = dict.fromkeys([*hints.integers, *_stored_integers(kernel.left.graph)])
    trials = Trials(
        runner, sizes, Hints(hints.places, list(stored)[: limits.MOST_HINTS], hints.reals, hints.size_wishes)
    )
    usual = iter(trials)
    for trial in chain(islice(usual, 1), _at_common_lengths(kernel, trials) if runner.unchecked else (), usual):
        floats = (array for array in trial.feeds.values() if array.dtype.kind == "f")
        if all(np.max(np.abs(array), initial=0) <= _LARGEST_ELEMENT for array in floats):
            yield trial


def _at_common_lengths(kernel: Kernel, trials: Trials) -> Iterator[Trial]:
    leading = {shape[0].data for shape in kernel.baseline.declared.shapes.values() if len(shape) > 1}
    for length in _COMMON_LENGTHS if set(trials.sizes.axes) - leading else ():
        sizes = trials.sizes.near({axis: 1 if axis in leading else length for axis in trials.sizes.axes})
        if sizes is not None and not trials.sizes.is_costly(sizes):
            yield from trials.drawn(sizes, PLAIN)
            yield from trials.drawn(sizes, replace(PLAIN, integers="hinted"))


def _stored_integers(graph: Graph) -> Iterator[int]:
    """The single integers that the graph compares with, such as the sample rate that selects a branch."""
    for node in (node for node in graph.nodes if node.op_type in ("Equal", "Greater", "Less")):
        for weight in filter(None, map(graph.constants.get, node.inputs)):
            if weight.dtype.is_integral and np.prod(weight.shape) == 1:
                yield int(weight.read().item())


class _Runtime:
    """The two models, loaded in a process of their own, since onnxruntime may crash or hang on a wrong one."""

    def __init__(self, kernel: Kernel, child: Child) -> None:
        self._interface, self._child = kernel.interface, child
        self._deadline = min(time.monotonic() + limits.RUNTIME_SECONDS, kernel.solver.deadline or np.inf)
        self._random = np.random.default_rng(0)
        self.compared, self.left_error = 0, ""

    def _call(self, function: Any, *arguments: object) -> Any:
        """The answer, or the model's own error. A crash or a missing kernel says nothing of a model."""
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise _Stopped("its time ran out")
        try:
            return self._child.call(seconds, function, *arguments)
        except ChildFailed as failure:
            if failure.kind != "error" or not sessions.is_the_models_fault(str(failure)):
                raise _Stopped(str(failure)) from None
            return failure

    def load(self, sources: tuple[sessions.Source, sessions.Source]) -> RuntimeCounterexample | None:
        if isinstance(failure := self._call(sessions.load, "left", sources[0]), ChildFailed):
            raise _Stopped(f"it does not load the left model: {failure}")
        if isinstance(failure := self._call(sessions.load, "right", sources[1]), ChildFailed):
            return RuntimeCounterexample(None, str(failure))
        return None

    def _left(self, feeds: Feeds) -> Outputs | ChildFailed:
        outputs: Outputs | ChildFailed = self._call(sessions.run, "left", dict(feeds), list(self._interface.outputs))
        return outputs

    def _right(self, feeds: Feeds) -> Outputs | ChildFailed:
        renamed = {name: feeds[partner] for name, partner in self._interface.inputs.items() if partner in feeds}
        renamed |= {name: weight.read() for name, weight in self._interface.determined.items()}
        outputs = self._call(sessions.run, "right", renamed, list(dict.fromkeys(self._interface.outputs.values())))
        if isinstance(outputs, ChildFailed):
            return outputs
        return {left: outputs[right] for left, right in self._interface.outputs.items()}

    def try_input(self, feeds: Feeds) -> RuntimeCounterexample | None:
        left = self._left(feeds)
        if isinstance(left, ChildFailed):
            self.left_error = self.left_error or str(left)
            return None
        right = self._right(feeds)
        if isinstance(right, ChildFailed):
            return RuntimeCounterexample(feeds, str(right)) if self._keeps_failing(feeds) else None
        self.compared += 1
        gaps = [gap for sides in _paired(left, right) if (gap := _clear_gap(sides))]
        if gaps:
            gaps = self._repeated(gaps, left, right, feeds)
        for nudged in self._nudged(feeds) if gaps else ():
            gaps = self._above_the_noise(gaps, left, nudged)
        return RuntimeCounterexample(feeds, gap=max(gaps, key=lambda gap: gap.tolerance_ratio)) if gaps else None

    def _keeps_failing(self, feeds: Feeds) -> bool:
        """A failure may hang on a last bit too, as that of an index which is computed from floats."""
        for other in chain([feeds], self._nudged(feeds)):
            if isinstance(self._left(other), ChildFailed) or not isinstance(self._right(other), ChildFailed):
                return False
        return True

    def _repeated(self, gaps: list[Gap], left: Outputs, right: Outputs, feeds: Feeds) -> list[Gap]:
        """Those of outputs that a second run of each model gives again exactly, which a random one does not."""
        changed = set()
        for first, second in ((left, self._left(feeds)), (right, self._right(feeds))):
            if isinstance(second, ChildFailed):
                return []
            changed |= {sides.name for sides in _paired(first, second) if not _is_identical(sides)}
        return [gap for gap in gaps if gap.sides.name not in changed]

    def _above_the_noise(self, gaps: list[Gap], left: Outputs, nudged: Feeds) -> list[Gap]:
        moved_left, moved_right = self._left(nudged), self._right(nudged)
        if isinstance(moved_left, ChildFailed) or isinstance(moved_right, ChildFailed):
            return []
        noise = {sides.name: sides for sides in _paired(left, moved_left)}
        again = {sides.name: sides for sides in _paired(moved_left, moved_right)}
        kept = (_outlasting(gap, noise.get(gap.sides.name), again.get(gap.sides.name)) for gap in gaps)
        return [gap for gap in kept if gap is not None]

    def _nudged(self, feeds: Feeds) -> Iterator[Feeds]:
        """The input with the last bit of each float changed: all up, all down, and then at random."""
        floats = {name: array for name, array in feeds.items() if array.dtype.kind == "f"}
        for turn in range(limits.RUNTIME_NUDGES if floats else 0):
            share_up = (1.0, 0.0)[turn] if turn < 2 else 0.5
            nudged = dict(feeds)
            for name, array in floats.items():
                towards = np.where(self._random.random(array.shape) < share_up, np.inf, -np.inf).astype(array.dtype)
                nudged[name] = np.asarray(np.nextafter(array, towards))
            yield nudged


def _paired(left: Outputs, right: Outputs) -> Iterator[Sides]:
    for name in left:
        yield from _sides(name, left[name], right[name])


def _sides(name: str, left: Any, right: Any) -> Iterator[Sides]:
    """Of numeric tensors, and of sequences of them."""
    if isinstance(left, list) and isinstance(right, list):
        yield from _sides(f"the length of {name}", np.asarray(len(left)), np.asarray(len(right)))
        for place, items in enumerate(zip(left, right, strict=False)):
            yield from _sides(f"{name}[{place}]", *items)
    elif all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in (left, right)):
        types = DType[left.dtype.name.upper()], DType[right.dtype.name.upper()]
        if left.shape != right.shape or types[0] is not types[1]:
            yield of_other_forms(name, (left.shape, right.shape), types)
        else:
            yield Sides(name, _widened(left), _widened(right), types)


def _widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def _is_identical(sides: Sides) -> bool:
    return sides.same_form and np.array_equal(sides.left, sides.right, equal_nan=sides.is_float)


def _clear_gap(sides: Sides) -> Gap | None:
    """An element that cancels is as uncertain as a typical one, which inputs without floats would never show."""
    if not sides.same_form:
        return Gap(sides)
    where = sides.tolerance_ratios() >= 1
    if sides.is_float and sides.left.size:
        is_large = np.abs(sides.gaps()) >= limits.CLEAR_RELATIVE_GAP * np.median(sides.sizes())
        where &= is_large | (kinds(sides.left) != kinds(sides.right))
    return Gap(sides, where) if np.any(where) else None


def _outlasting(gap: Gap, noise: Sides | None, again: Sides | None) -> Gap | None:
    """`noise` is the left output before and after a nudge, and `again` is both outputs after it."""
    if noise is None or again is None or not noise.same_form or again.same_form != gap.sides.same_form:
        return None
    if gap.where is None:
        return gap
    where = gap.where & (again.tolerance_ratios() >= 1)
    if gap.sides.is_float:
        moved = np.abs(noise.gaps())
        is_above = np.abs(gap.sides.gaps()) > limits.RUNTIME_MARGIN * np.maximum(moved, np.mean(moved))
        where &= (kinds(noise.left) == kinds(noise.right)) & (is_above | (kinds(again.left) != kinds(again.right)))
    else:
        where &= noise.left == noise.right
    return Gap(gap.sides, where) if np.any(where) else None
