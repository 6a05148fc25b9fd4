"""Finds the cause of a difference by experiment: which small change makes a region's two sides agree?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, permutations, zip_longest
from typing import Any

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.floats import Float
from onnxproof.algebra.origin import Origin
from onnxproof.analysis.nodes import analyse_node
from onnxproof.analysis.values import AnalysedNode, Value, is_right
from onnxproof.goals.attempt import NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import relative_gap
from onnxproof.refute.differential import DifferentialRunner, Sides
from onnxproof.refute.hints import steps_of
from onnxproof.refute.local import exits
from onnxproof.refute.runs import Run, Trial

_NOT_ATTRIBUTES = ("outputs", "wanted", "opset", "block_size")
_MOST_NODES, _MOST_REPAIRS = 12, 60
_AGREE, _DIFFER = 1e-6, 1e-4


def settings(kernel: Kernel, step: AnalysedNode) -> dict[str, Any]:
    """A node's attributes, with the defaults of its opset."""
    encoding = kernel.context.registry.find(step.node)
    keywords = encoding.keywords.items() if encoding else ()
    defaults = {name: p.default for name, p in keywords if p.default is not p.empty and name not in _NOT_ATTRIBUTES}
    given = {**defaults, **step.node.attributes}
    return {name: float(value.real.data) if isinstance(value, Float) else value for name, value in given.items()}


def scalar(value: Value | None) -> float | None:
    weight = value.weight if value else None
    is_number = weight is not None and weight.dtype.is_float and np.prod(weight.shape) == 1
    return float(weight.read().item()) if weight and is_number else None


def _gap(compared: Sequence[Sides]) -> float:
    return max(map(relative_gap, compared), default=np.nan)


def repair(pair: DifferentialRunner, run: Run, group: NodeRegion) -> tuple[AnalysedNode, str, Any] | None:
    """A right node, one of its attributes, and the value with which the region agrees in this run."""
    left, right = steps_of(pair.kernel, group)
    if len(right) > _MOST_NODES or not _gap(list(exits(run, group.failures))) > _DIFFER:
        return None
    options = [
        [(step, name, other) for other in _other_values(pair.kernel, name, value, [_with_defaults(step), *left])]
        for step in right
        for name, value in settings(pair.kernel, step).items()
        if step.encoded and not step.inner
    ]
    in_turn = (option for turn in zip_longest(*options) for option in turn if option)
    for step, name, value in islice(in_turn, _MOST_REPAIRS):
        pair.budget.spent += 100 * len(right)
        pair.budget.check()
        instead = _with_attribute(pair, run, right[right.index(step) :], name, value)
        if instead is not None and _gap(list(exits(run, group.failures, instead))) < _AGREE:
            return step, name, value
    return None


def _with_defaults(step: AnalysedNode) -> AnalysedNode:
    return replace(step, node=replace(step.node, attributes={}), operands=())


def _other_values(kernel: Kernel, name: str, value: Any, models: Sequence[AnalysedNode]) -> list[Any]:
    found = [given for step in models if (given := settings(kernel, step).get(name)) is not None]
    if isinstance(value, float):
        numbers = [x for step in models for x in map(scalar, step.operands) if x and abs(x) < 1e4]
        found += [1.0, *(float(np.float32(x**power)) for power in (1, -1, 2, -2) for x in numbers)]
    elif isinstance(value, int):
        found += [1 - value] if value in (0, 1) else []
        found += [2 * value, value // 2, value + 1, value - 1] if value not in (0, 1) or "ax" in name else []
    elif name == "perm" and value and len(value) <= 4:
        found += permutations(value)
    return [other for other in dict.fromkeys(found) if other != value and type(other) is type(value)]


def _with_attribute(
    pair: DifferentialRunner, run: Run, steps: Sequence[AnalysedNode], name: str, value: Any
) -> dict[Value, Value] | None:
    """The steps' outputs once the first has another attribute. None if a node then does not run."""
    instead: dict[Value, Value] = {}
    for step in steps:
        if step is steps[0] or any(operand in instead for operand in step.operands):
            node = (
                replace(step.node, attributes={**step.node.attributes, name: value}) if step is steps[0] else step.node
            )
            operands = [operand and instead.get(operand, operand) for operand in step.operands]
            origin = Origin.of_node("trial", len(pair.context.values))
            changed = pair.context.record(analyse_node(pair.context, origin, node, operands, {}))
            if changed.opaque or not all(map(run.holds, changed.conditions)):
                return None
            instead |= {
                a: b for a, b in zip(step.outputs, changed.outputs, strict=True) if a and b and a.producer is step
            }
    return instead


def misread_mask(pair: DifferentialRunner, run: Run, group: NodeRegion) -> Iterator[str]:
    """Whether the right side gives, for an input of zeros and ones, what the left gives for a plainer one."""
    seen = list(exits(run, group.failures))
    if not _gap(seen) > _DIFFER:
        return
    for name, mask in run.trial.feeds.items():
        if mask.ndim < 2 or mask.dtype.kind == "f" or not np.isin(mask, (0, 1)).all():
            continue
        packed = np.sort(mask)[..., ::-1]
        if _left_gives(pair, run, group, seen, {name: np.ones_like(mask)}):
            yield f"the right model ignores the zeros of {name}"
        elif _left_gives(pair, run, group, seen, {name: packed}):
            row = next(place for place in np.ndindex(mask.shape[:-1]) if (mask[place] != packed[place]).any())
            example = f": it takes {mask[row].tolist()} for {packed[row].tolist()}" if mask.shape[-1] <= 8 else ""
            yield f"the right model reads {name} as a length, so it is wrong unless padding is on the right{example}"


def _left_gives(
    pair: DifferentialRunner, run: Run, group: NodeRegion, seen: Sequence[Sides], changed: Mapping[str, Array]
) -> bool:
    if all(np.array_equal(array, run.trial.feeds[name]) for name, array in changed.items()):
        return False
    read = (
        pair.kernel.cuts.find(value) for step in steps_of(pair.kernel, group)[1] for value in step.operands if value
    )
    floats = (symbol for value in read if not is_right(value) for symbol in value.symbols if symbol.sort == "real")
    kept = {
        symbol: run.arrays[symbol] for symbol in floats if symbol in run.arrays
    }  # Earlier layers stay as they were.
    other = list(exits(pair.run(Trial({**run.trial.feeds, **changed}, injected=kept)), group.failures))
    return (
        len(other) == len(seen) and _gap([replace(a, right=b.right) for a, b in zip(other, seen, strict=True)]) < _AGREE
    )
