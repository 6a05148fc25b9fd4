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
from onnxproof.goals import limits
from onnxproof.goals.attempt import NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.gaps import Sides, relative_gap
from onnxproof.refute.hints import sides_of
from onnxproof.refute.local import exits
from onnxproof.refute.runs import Run

_NOT_ATTRIBUTES = ("outputs", "wanted", "opset", "block_size")
_AGREE, _DIFFER = 1e-6, 1e-4  # Relative gaps. A change explains a fault if it takes the gap from the one to the other.
_WORK_TO_ANALYSE = 100  # One node.


def settings(kernel: Kernel, analysed: AnalysedNode) -> dict[str, Any]:
    """A node's attributes, with the defaults of its opset."""
    encoding = kernel.context.registry.find(analysed.node)
    keywords = encoding.keywords.items() if encoding else ()
    defaults = {name: p.default for name, p in keywords if p.default is not p.empty and name not in _NOT_ATTRIBUTES}
    given = {**defaults, **analysed.node.attributes}
    return {name: float(value.real.data) if isinstance(value, Float) else value for name, value in given.items()}


def scalar(value: Value | None) -> float | None:
    weight = value.weight if value else None
    is_number = weight is not None and weight.dtype.is_float and np.prod(weight.shape) == 1
    return float(weight.read().item()) if weight and is_number else None


def _gap(compared: Sequence[Sides]) -> float:
    return max(map(relative_gap, compared), default=np.nan)


def repair(runner: DifferentialRunner, run: Run, region: NodeRegion) -> tuple[AnalysedNode, str, Any] | None:
    """A right node, one of its attributes, and the value with which the region agrees in this run."""
    left, right = sides_of(runner.kernel, region)
    if len(right) > limits.MOST_NODES_IN_EXPERIMENTS or not _gap(list(exits(run, region.failures))) > _DIFFER:
        return None
    options = [
        [
            (analysed, name, other)
            for other in _other_values(runner.kernel, name, value, [_with_defaults(analysed), *left])
        ]
        for analysed in right
        for name, value in settings(runner.kernel, analysed).items()
        if analysed.encoded and not analysed.inner
    ]
    in_turn = (option for turn in zip_longest(*options) for option in turn if option)
    for analysed, name, value in islice(in_turn, limits.MOST_EXPERIMENTS):
        runner.effort.spend(_WORK_TO_ANALYSE * len(right))
        instead = _with_attribute(runner, run, right[right.index(analysed) :], name, value)
        if instead is not None and _gap(list(exits(run, region.failures, instead))) < _AGREE:
            return analysed, name, value
    return None


def _with_defaults(analysed: AnalysedNode) -> AnalysedNode:
    return replace(analysed, node=replace(analysed.node, attributes={}), operands=())


def _other_values(kernel: Kernel, name: str, value: Any, models: Sequence[AnalysedNode]) -> list[Any]:
    found = [given for analysed in models if (given := settings(kernel, analysed).get(name)) is not None]
    if isinstance(value, float):
        numbers = [x for analysed in models for x in map(scalar, analysed.operands) if x and abs(x) < 1e4]
        found += [1.0, *(float(np.float32(x**power)) for power in (1, -1, 2, -2) for x in numbers)]
    elif isinstance(value, int):
        if value in (0, 1):
            found.append(1 - value)
        if value not in (0, 1) or name.startswith("ax"):
            found += [2 * value, value // 2, value + 1, value - 1]
    elif name == "perm" and value and len(value) <= 4:
        found += permutations(value)
    return [other for other in dict.fromkeys(found) if other != value and type(other) is type(value)]


def _with_attribute(
    runner: DifferentialRunner, run: Run, nodes: Sequence[AnalysedNode], name: str, value: Any
) -> dict[Value, Value] | None:
    """The nodes' outputs once the first has another attribute. None if a node then does not run."""
    instead: dict[Value, Value] = {}
    for analysed in nodes:
        if analysed is nodes[0] or any(operand in instead for operand in analysed.operands):
            node = (
                replace(analysed.node, attributes={**analysed.node.attributes, name: value})
                if analysed is nodes[0]
                else analysed.node
            )
            operands = [operand and instead.get(operand, operand) for operand in analysed.operands]
            origin = Origin.of_node("trial", len(runner.context.values))
            changed = runner.context.record(analyse_node(runner.context, origin, node, operands, {}))
            if changed.opaque or not all(map(run.holds, changed.conditions)):
                return None
            instead |= {
                a: b
                for a, b in zip(analysed.outputs, changed.outputs, strict=True)
                if a and b and a.producer is analysed
            }
    return instead


def misread_mask(runner: DifferentialRunner, run: Run, region: NodeRegion) -> Iterator[str]:
    """Whether the right side gives, for an input of zeros and ones, what the left gives for a plainer one."""
    seen = list(exits(run, region.failures))
    if not _gap(seen) > _DIFFER:
        return
    for name, mask in run.trial.feeds.items():
        if mask.ndim < 2 or mask.dtype.kind == "f" or not np.isin(mask, (0, 1)).all():
            continue
        packed = np.sort(mask)[..., ::-1]
        if _left_gives(runner, run, region, seen, {name: np.ones_like(mask)}):
            yield f"the right model ignores the zeros of {name}"
        elif _left_gives(runner, run, region, seen, {name: packed}):
            row = next(place for place in np.ndindex(mask.shape[:-1]) if (mask[place] != packed[place]).any())
            example = f": it takes {mask[row].tolist()} for {packed[row].tolist()}" if mask.shape[-1] <= 8 else ""
            yield f"the right model reads {name} as a length, so it is wrong unless padding is on the right{example}"


def _left_gives(
    runner: DifferentialRunner, run: Run, region: NodeRegion, seen: Sequence[Sides], changed: Mapping[str, Array]
) -> bool:
    if all(np.array_equal(array, run.trial.feeds[name]) for name, array in changed.items()):
        return False
    kernel = runner.kernel
    operands = (value for analysed in sides_of(kernel, region)[1] for value in analysed.operands if value)
    entries = (value for value in map(kernel.cuts.find, operands) if not is_right(value))
    floats = (symbol for value in entries for symbol in value.symbols if symbol.sort == "real")
    earlier_layers = {symbol: run.arrays[symbol] for symbol in floats if symbol in run.arrays}
    other_run = runner.run(replace(run.trial, feeds={**run.trial.feeds, **changed}, injected=earlier_layers))
    other_run.windows = run.windows
    other = list(exits(other_run, region.failures))
    if len(other) != len(seen):
        return False
    return _gap([replace(a, right=b.right) for a, b in zip(other, seen, strict=True)]) < _AGREE
