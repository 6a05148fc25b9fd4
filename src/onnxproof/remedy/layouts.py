"""Nodes that convert between the two layouts of one value, for a cut at which the models hold it differently."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnxproof.remedy.protos import default_opset
from onnxproof.result import Boundary, Rearrangement

Shape = Sequence[int | str]
_NCHWC = "com.microsoft.nchwc"
_LANES_LAST = (0, 1, 4, 2, 3)
_REORDERED_CHANNELS = 4  # onnxruntime's ReorderInput takes only multiples of this.


class NoConversion(Exception):
    pass


@dataclass
class Converter:
    """Collects nodes and constants for `target`, the model in which they will run."""

    target: ModelProto
    fresh: Callable[[str], str]
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def can_convert(self, pair: Boundary) -> bool:
        trial = Converter(self.target, str)
        try:
            trial.to_left(pair, "")
            trial.to_right(pair, "")
        except NoConversion:
            return False
        return True

    def to_left(self, pair: Boundary, name: str) -> str:
        """From the value `name`, which is in the right model's layout."""
        way = self._way(pair)
        if way is None:
            return name
        if self._is_blocked(way):
            return self.node("ReorderOutput", [name], domain=_NCHWC, channels=way.left_shape[1])
        moved = [way.split[axis] for axis in way.permutation]
        name = self._transposed(self._reshaped(name, way.right_shape, way.split), way.permutation)
        return self._reshaped(name, moved, way.merged)

    def to_right(self, pair: Boundary, name: str) -> str:
        """From the value `name`, which is in the left model's layout."""
        way = self._way(pair)
        if way is None:
            return name
        if self._is_blocked(way):
            if missing := -int(way.left_shape[1]) % _REORDERED_CHANNELS:
                name = self._padded(name, [0, 0, 0, 0, 0, missing, 0, 0])
            return self.node("ReorderInput", [name], domain=_NCHWC)
        moved = [way.split[axis] for axis in way.permutation]
        name = self._transposed(self._reshaped(name, way.merged, moved), np.argsort(way.permutation).tolist())
        return self._reshaped(name, way.split, way.right_shape)

    def node(self, op_type: str, inputs: Sequence[str], **attributes: Any) -> str:
        name = self.fresh(f"{inputs[0]}/{op_type}")
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _way(self, pair: Boundary) -> Rearrangement | None:
        way = pair.rearrangement
        if way is None and pair.layout:
            raise NoConversion
        if way is not None and way.merged != way.left_shape and not self._is_blocked(way):
            raise NoConversion
        return way

    def _is_blocked(self, way: Rearrangement) -> bool:
        """Whether the right value has onnxruntime's channels in blocks, for which it has operators."""
        is_imported = any(entry.domain == _NCHWC for entry in self.target.opset_import)
        is_image = len(way.left_shape) == 4 and isinstance(way.left_shape[1], int)
        return is_imported and is_image and way.permutation == _LANES_LAST and way.merged == way.right_shape

    def _integers(self, values: Sequence[int]) -> str:
        self.constants.append(numpy_helper.from_array(np.array(values, np.int64), self.fresh("sizes")))
        return str(self.constants[-1].name)

    def _padded(self, name: str, pads: list[int]) -> str:
        if (default_opset(self.target) or 0) < 11:
            return self.node("Pad", [name], pads=pads)
        return self.node("Pad", [name, self._integers(pads)])

    def _transposed(self, name: str, permutation: Sequence[int]) -> str:
        if list(permutation) == sorted(permutation):
            return name
        return self.node("Transpose", [name], perm=list(permutation))

    def _reshaped(self, name: str, old: Shape, new: Shape) -> str:
        if list(old) == list(new):
            return name
        # Reshape copies a size for 0, and works one out for -1. Any further one must be read from an input.
        sizes = [0 if isinstance(n, str) and list(old[axis : axis + 1]) == [n] else n for axis, n in enumerate(new)]
        axes = self._input_axes()
        unknown = sorted((axis for axis, n in enumerate(sizes) if isinstance(n, str)), key=lambda a: sizes[a] in axes)
        if unknown:
            sizes[unknown[0]] = -1
        if len(unknown) < 2:
            return self.node("Reshape", [name, self._integers([int(n) for n in sizes])])
        parts = []
        for size in sizes:
            if isinstance(size, int):
                parts.append(self._integers([size]))
            elif size in axes:
                source, axis = axes[size]
                parts.append(self.node("Gather", [self.node("Shape", [source]), self._integers([axis])]))
            else:
                raise NoConversion
        return self.node("Reshape", [name, self.node("Concat", parts, axis=0)])

    def _input_axes(self) -> dict[str, tuple[str, int]]:
        return {
            size.dim_param: (port.name, axis)
            for port in reversed(self.target.graph.input)
            for axis, size in enumerate(port.type.tensor_type.shape.dim)
            if size.dim_param
        }
