"""Guesses, by trying inputs, the fewest and weakest assumptions under which a pair's differences go away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxproof.algebra.terms import Symbol, read
from onnxproof.analysis.assumptions import InputAssumptions, read_assumptions
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.masks import SATURATES_AT
from onnxproof.analysis.values import Value
from onnxproof.diagnose.experiments import scalar
from onnxproof.goals import limits
from onnxproof.goals.attempt import NodeRegion
from onnxproof.model.dtypes import DType
from onnxproof.refute.confirm import Counterexample
from onnxproof.refute.filling import seems_to_meet
from onnxproof.refute.gaps import Sides, relative_gap
from onnxproof.refute.hints import nodes_of, sides_of
from onnxproof.refute.local import exits, region_gap
from onnxproof.refute.refutation import Refutation
from onnxproof.refute.runs import Trial
from onnxproof.refute.shrinking import axis_sizes

_CLEAR = 1e-2  # A relative gap that needs no confirming, since a suggestion is proven before it is made.
_MODEST = 50  # Larger inputs may outweigh a finite mask.


def size_limit(found: Refutation, smallest: Counterexample) -> tuple[Symbol, int] | None:
    """A named axis, and the size above which alone the smallest witness shows a difference.

    Most faults vanish on a sequence of one element, which helps nobody; so an inner axis counts only when it is long.
    """
    declared = found.runner.kernel.baseline.declared
    named = {size.data for size in declared.axes.values() if size.op == "read"}
    leading = {shape[0].data for shape in declared.shapes.values() if shape}
    for axis, size in axis_sizes(found.runner.kernel, smallest.run.trial.feeds).items():
        telling = axis in leading or smallest.failure is not None or size > found.trials.sizes.usual[axis] + 1
        if axis in named and size > max(axis.bounds[0], 1) and telling:
            return axis, size - 1
    return None


class Narrowing:
    def __init__(
        self, found: Refutation, regions: Sequence[NodeRegion], limit: tuple[Symbol, int] | None, *, saturating: bool
    ) -> None:
        self._found, self._kernel = found, found.runner.kernel
        unlike = {tuple(analysed.node.op_type for analysed in sides_of(self._kernel, g)[1]): g for g in regions[::-1]}
        self._regions = [region for region in regions if region in unlike.values()][: limits.MOST_REGIONS_NARROWED]
        self._sizes = found.trials.sizes.usual
        if limit is not None:
            self._sizes = found.trials.sizes.near({**self._sizes, limit[0]: limit[1]}, read(limit[0]) <= limit[1]) or {}
        self._saturating = saturating  # Whether `masks saturate` will be assumed too.
        self._is_limited = limit is not None

    def assumptions(self) -> list[str] | None:
        """None if the difference outlasts all that could be assumed."""
        inputs = self._kernel.baseline.inputs.values()
        ladders = [ladder for value in inputs for ladder in self._ladders(value)][: limits.MOST_ASSUMPTIONS_TRIED]
        chosen = [ladder[0] for ladder in ladders]
        if self._admits_a_witness(chosen) or self._differs(chosen):
            return None
        for place, ladder in enumerate(ladders):
            for weaker in ("", *ladder[:0:-1]):
                tried = [*chosen[:place], weaker, *chosen[place + 1 :]]
                if not (self._admits_a_witness(tried) or self._differs(tried)):
                    chosen = tried
                    break
        return list(filter(None, chosen))

    def as_a_tokenizer_gives(self) -> list[str]:
        """No id is negative, and each mask is right-padded."""
        inputs = (value for value in self._kernel.baseline.inputs.values() if value.dtype and not value.dtype.is_float)
        return [ladder[0] for value in inputs for ladder in self._ladders(value)]

    def _ladders(self, value: Value) -> Iterator[list[str]]:
        """Each lists assumptions on one input, the strongest first."""
        name, dtype = value.name, value.dtype
        if dtype is None or name in self._kernel.baseline.declared.assumptions.inputs or name != " ".join(name.split()):
            return
        may_be_mask = len(value.shape or ()) >= 2 and len(self._kernel.baseline.inputs) > 1
        if dtype is DType.BOOL:
            if may_be_mask:
                yield [f"{name} is right-padded"]
        elif dtype.is_integral:
            if may_be_mask and not self._found.trials.filler.is_index(value):
                yield [f"{name} is right-padded", f"{name} in {{0,1}}", f"{name} >= 0"]
            else:
                yield [f"{name} >= 0"]
        else:
            yield [f"{name} > 0", f"{name} >= 0", f"{name} != 0"]
            nodes = nodes_of(self._kernel, *self._regions)
            beside = (x for analysed in nodes if value in analysed.operands for x in map(scalar, analysed.operands))
            for number in dict.fromkeys(x for x in beside if x and np.isfinite(x)):
                text = repr(number).removesuffix(".0")
                yield [f"{name} {'<=' if number > 0 else '>='} {text}"]
                yield [f"{name} != {text}"]

    def _read(self, texts: Sequence[str]) -> dict[str, InputAssumptions]:
        declared, claim = self._kernel.baseline.declared, self._kernel.claim
        narrower = replace(claim, assume=(*claim.assume, *filter(None, texts)))
        return read_assumptions(narrower, set(self._kernel.baseline.inputs), set(declared.axes)).inputs

    def _admits_a_witness(self, texts: Sequence[str]) -> bool:
        counterexamples = (
            self._found.search.counterexample,
            *(blame.counterexample for blame in self._found.blamed.values()),
        )
        assumed = self._read(texts).items()
        return not self._is_limited and any(
            all(seems_to_meet(counterexample.run.trial.feeds[name], held) for name, held in assumed)
            for counterexample in counterexamples
            if counterexample is not None
        )

    def _differs(self, texts: Sequence[str]) -> bool:
        return any(map(self._shows, self._found.trials.narrowed(self._read(texts), self._sizes)))

    def _shows(self, trial: Trial) -> bool:
        runner = self._found.runner
        floats = (array for array in trial.feeds.values() if array.dtype.kind == "f")
        if self._saturating and any(np.max(np.abs(array), initial=0) > _MODEST for array in floats):
            return False
        run = runner.run(trial)
        if runner.right_failure(run) is not None:
            return True
        for region in self._regions:
            compared = exits(run, region.failures)
            gap = max(map(relative_gap, map(_saturated, compared) if self._saturating else compared), default=0.0)
            with suppress(Unknowable):
                if gap > _CLEAR or (gap > limits.EXCUSABLE_GAP and region_gap(runner, run, region, arithmetic=False)):
                    return True
        return False


def _saturated(sides: Sides) -> Sides:
    if sides.left.dtype.kind != "f":
        return sides
    left, right = (np.where(x <= SATURATES_AT / 2, -np.inf, x) for x in (sides.left, sides.right))
    return replace(sides, left=left, right=right)
