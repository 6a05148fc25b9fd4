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
from onnxproof.goals.attempt import NodeRegion
from onnxproof.model.dtypes import DType
from onnxproof.refute.confirm import relative_gap
from onnxproof.refute.differential import Sides
from onnxproof.refute.hints import steps_of
from onnxproof.refute.local import exits, region_gap
from onnxproof.refute.refutation import Refutation
from onnxproof.refute.runs import ROUNDOFF, Trial
from onnxproof.refute.search import axis_sizes
from onnxproof.refute.trials import meets

_MOST_REGIONS, _MOST_LADDERS = 4, 8
_CLEAR = 1e-2
_MODEST = 50  # Larger inputs may outweigh a finite mask.


def size_limit(found: Refutation) -> tuple[Symbol, int] | None:
    """A named axis, and the size above which alone the smallest witness shows a difference.

    Most faults vanish on a sequence of one element, which helps nobody; so an inner axis counts only when it is long.
    """
    assert found.finding is not None
    declared = found.pair.kernel.baseline.declared
    named = {size.data for size in declared.axes.values() if size.op == "read"}
    leading = {shape[0].data for shape in declared.shapes.values() if shape}
    for axis, size in axis_sizes(found.pair, found.finding.run.trial.feeds).items():
        telling = axis in leading or found.finding.failure is not None or size > found.trials.usual[axis] + 1
        if axis in named and size > max(axis.bounds[0], 1) and telling:
            return axis, size - 1
    return None


class Narrowing:
    def __init__(
        self, found: Refutation, groups: Sequence[NodeRegion], limit: tuple[Symbol, int] | None, *, saturating: bool
    ) -> None:
        self._found, self._kernel = found, found.pair.kernel
        unlike = {tuple(step.node.op_type for step in steps_of(self._kernel, g)[1]): g for g in groups[::-1]}
        self._groups = [group for group in groups if group in unlike.values()][:_MOST_REGIONS]
        self._sizes = found.trials.usual
        if limit is not None:
            self._sizes = found.trials.sizes_near({**self._sizes, limit[0]: limit[1]}, read(limit[0]) <= limit[1]) or {}
        self._saturating = saturating  # Whether `masks saturate` will be assumed too.
        self._is_limited = limit is not None

    def assumptions(self) -> list[str] | None:
        """None if the difference outlasts all that could be assumed."""
        inputs = self._kernel.baseline.inputs.values()
        ladders = [ladder for value in inputs for ladder in self._ladders(value)][:_MOST_LADDERS]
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

    def _ladders(self, value: Value) -> Iterator[list[str]]:
        """Each lists assumptions on one input, the strongest first."""
        name, dtype = value.name, value.dtype
        if dtype is None or name in self._kernel.baseline.declared.assumptions.inputs or name != " ".join(name.split()):
            return
        may_be_mask = len(value.shape or ()) >= 2 and len(self._kernel.baseline.inputs) > 1
        if dtype is DType.BOOL:
            yield from [[f"{name} is right-padded"]] * may_be_mask
        elif dtype.is_integral:
            padding = [f"{name} is right-padded", f"{name} in {{0,1}}"]
            yield [*padding * (may_be_mask and not self._found.trials.is_index(value)), f"{name} >= 0"]
        else:
            yield [f"{name} > 0", f"{name} >= 0", f"{name} != 0"]
            steps = (step for group in self._groups for side in steps_of(self._kernel, group) for step in side)
            beside = (x for step in steps if value in step.operands for x in map(scalar, step.operands))
            for number in dict.fromkeys(x for x in beside if x and np.isfinite(x)):
                text = repr(number).removesuffix(".0")
                yield [f"{name} {'<=' if number > 0 else '>='} {text}"]
                yield [f"{name} != {text}"]

    def _read(self, texts: Sequence[str]) -> dict[str, InputAssumptions]:
        declared, claim = self._kernel.baseline.declared, self._kernel.claim
        narrower = replace(claim, assume=(*claim.assume, *filter(None, texts)))
        return read_assumptions(narrower, set(self._kernel.baseline.inputs), set(declared.axes)).inputs

    def _admits_a_witness(self, texts: Sequence[str]) -> bool:
        findings = (self._found.search.finding, *(blame.finding for blame in self._found.blamed.values()))
        assumed = self._read(texts).items()
        return not self._is_limited and any(
            all(meets(finding.run.trial.feeds[name], held).all() for name, held in assumed)
            for finding in findings
            if finding is not None
        )

    def _differs(self, texts: Sequence[str]) -> bool:
        return any(map(self._shows, self._found.trials.narrowed(self._read(texts), self._sizes)))

    def _shows(self, trial: Trial) -> bool:
        pair = self._found.pair
        floats = (array for array in trial.feeds.values() if array.dtype.kind == "f")
        if self._saturating and any(np.max(np.abs(array), initial=0) > _MODEST for array in floats):
            return False
        run = pair.run(trial)
        if pair.right_failure(run) is not None:
            return True
        for group in self._groups:
            compared = exits(run, group.failures)
            gap = max(map(relative_gap, map(_saturated, compared) if self._saturating else compared), default=0.0)
            with suppress(Unknowable):
                if gap > _CLEAR or (gap > 16 * ROUNDOFF and region_gap(pair, run, group, arithmetic=False)):
                    return True
        return False


def _saturated(sides: Sides) -> Sides:
    if sides.left.dtype.kind != "f":
        return sides
    left, right = (np.where(x <= SATURATES_AT / 2, -np.inf, x) for x in (sides.left, sides.right))
    return replace(sides, left=left, right=right)
