"""The numbers at which nodes limit a value, and what becomes of them in the nodes that follow."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Value
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node, Weight
from onnxproof.reading.codes import is_mover
from onnxproof.reading.reading import evaluated

_FIXED_LIMITS = {"Relu": (0.0,), "HardSigmoid": (0.0, 1.0), "HardSwish": (0.0, 1.0, 6.0)}
_LIMITING = {"Clip", "Min", "Max", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_MOST_CARRIED = 8  # Numbers for one value.


def ends_of(kernel: Kernel, scope: Mapping[str, Value | Weight], nodes: Iterable[Node]) -> Iterator[float]:
    """The numbers at which nodes limit a value, however they are computed."""
    for node in nodes:
        yield from _FIXED_LIMITS.get(node.op_type, ())
        if node.op_type not in _LIMITING:
            continue
        yield from (number for number in node.attributes.values() if isinstance(number, float))
        for name in node.inputs:
            yield from _extremes(kernel, scope.get(name))


def is_constant(held: Value | Weight | None) -> bool:
    return isinstance(held, Weight) or (isinstance(held, Value) and held.is_constant)


def _extremes(kernel: Kernel, held: Value | Weight | None) -> list[float]:
    """The least and the greatest number of a constant, or its only one."""
    if held is not None and is_constant(held):
        with suppress(Unknowable, TooLarge):
            array = held.read() if isinstance(held, Weight) else Execution(kernel.context).value(held)
            if (numbers := np.asarray(array, np.float32)).size:
                return sorted({float(numbers.min()), float(numbers.max())})
    return []


def carried(kernel: Kernel, left: Sequence[Node], lacking: Collection[float]) -> dict[str, list[float]]:
    """What the limits of some left nodes become in each value that follows from them element by element."""
    scope, limits = kernel.baseline.scope, dict[str, list[float]]()
    for node in (node for node in kernel.left.graph.nodes if node.outputs):
        found = [end for end in ends_of(kernel, scope, [node]) if end in lacking] if node in left else []
        if any(map(limits.get, node.inputs)):
            encoding = kernel.context.registry.find(node)
            if is_mover(node):
                found += [end for name in node.inputs for end in limits.get(name, ())]
            elif encoding and encoding.any_rank:
                names = list(dict.fromkeys(filter(None, node.inputs)))
                numbers = product(*(limits.get(name) or _extremes(kernel, scope.get(name)) for name in names))
                for operands in islice(numbers, _MOST_CARRIED):
                    found += _result(kernel, node, dict(zip(names, operands, strict=True)))
        if found:
            limits |= dict.fromkeys(filter(None, node.outputs), list(dict.fromkeys(found))[:_MOST_CARRIED])
    return limits


def _result(kernel: Kernel, node: Node, operands: Mapping[str, float]) -> list[float]:
    weights = {name: Weight.of(DType.FLOAT32, np.array(number, np.float32)) for name, number in operands.items()}
    with np.errstate(all="ignore"):
        result = evaluated(kernel.context.registry, [node], weights, node.outputs[0])
        return [] if result is None or result.dtype.kind != "f" or np.isnan(result) else [float(np.float32(result))]
