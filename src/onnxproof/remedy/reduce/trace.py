"""Every value of a model on one input, and what can be told from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, numpy_helper

from onnxproof.model.graph import Model
from onnxproof.remedy import protos
from onnxproof.remedy.reduce.runtime import Arrays, Failure, Runtime
from onnxproof.remedy.wiring import Wiring

_ROUNDING = 2e-6  # Of the largest element: some units in the last place of float32.
_SAMPLE_SIZE = 3  # Of a dynamic axis. With 1, neither order nor broadcasting would show.
_LONGEST_SHAPE = 8
_SHAPE_READERS = ("Shape", "Size")
_DRAWS = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_SIZED_BY_VALUES = ("NonZero", "Compress", "Unique", "NonMaxSuppression")


@dataclass(frozen=True)
class Trace:
    wiring: Wiring
    values: Mapping[str, Any]  # Of the inputs, and of every node unless the model fails.
    failure: Failure | None

    @classmethod
    def of(cls, runtime: Runtime, wiring: Wiring, feeds: Arrays) -> Trace:
        exposed = protos.read_proto(wiring.proto)
        for name in wiring.producer:
            if name not in wiring.outputs:
                exposed.graph.output.add(name=name)
        values = runtime.run(exposed, feeds)
        return cls(wiring, feeds, values) if isinstance(values, Failure) else cls(wiring, {**feeds, **values}, None)

    def get(self, name: str) -> NDArray[Any] | None:
        """None for a value that is not known, or is no tensor."""
        value = self.values.get(name)
        if value is None and isinstance(stored := self.wiring.stored.get(name), TensorProto):
            return numpy_helper.to_array(stored)
        return value if isinstance(value, np.ndarray) else None


def sample(model: Model, dims: Mapping[str, int]) -> Arrays:
    """An ordinary input. Integers are 1, which is a valid token, and a mask that hides nothing."""
    random, feeds = np.random.default_rng(0), {}
    for port in model.graph.inputs:
        if port.dtype is not None and not port.container and port.name not in model.graph.defaults:
            shape = [n if isinstance(n, int) else dims.get(n or "", _SAMPLE_SIZE) for n in port.shape or ()]
            values = random.standard_normal(shape) if port.dtype.is_float else np.ones(shape)
            feeds[port.name] = np.asarray(values).astype(port.dtype.numpy)
    return feeds


def agree(a: NDArray[Any] | None, b: NDArray[Any] | None) -> bool:
    """Whether both are known, and equal but for rounding."""
    if a is None or b is None or (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.dtype.kind != "f":
        return bool(np.array_equal(a, b))
    scale = float(np.max(np.abs(a), where=np.isfinite(a), initial=0))
    return bool(np.allclose(a, b, 0, _ROUNDING * scale, equal_nan=True))


def is_varied(array: NDArray[Any]) -> bool:
    """Unlike a mask or a fill, such a tensor does not equal another by chance."""
    return array.dtype.kind in "fiu" and len(np.unique(array.ravel()[:4096])) > 2


def is_like_a_shape(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "i" and array.ndim <= 1 and array.size <= _LONGEST_SHAPE


def dependents(wiring: Wiring, places: Iterable[int], sources: Iterable[str]) -> set[str]:
    """The sources, and the values that can change with their elements or by chance, while sizes stay fixed."""
    found, resized = set(sources), set[str]()
    for place in places:
        node, read = wiring.nodes[place], wiring.reads[place]
        if node.op_type == "CastLike":  # Of its second operand, it reads only the type.
            read = read[:1]
        if not resized.isdisjoint(read) or (node.op_type in _SIZED_BY_VALUES and not found.isdisjoint(read)):
            resized.update(node.output)
            found.update(node.output)
        elif _draws(node) or (node.op_type not in _SHAPE_READERS and not found.isdisjoint(read)):
            found.update(node.output)
    return found


def _draws(node: NodeProto) -> bool:
    if node.op_type in _DRAWS or (node.op_type == "Dropout" and any(node.input[2:])):
        return True
    return any(_draws(inner) for graph in protos.subgraphs(node) for inner in graph.node)
