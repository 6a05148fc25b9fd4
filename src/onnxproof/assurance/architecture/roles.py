"""Which stored tensors are trainable by default. A file does not say, so this goes by how each one is used."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from onnxproof.assurance.architecture.flow import READ_ONLY_THE_SHAPE, Flow, Layer, Slot, Value
from onnxproof.model.graph import Weight


@dataclass(frozen=True)
class Role:
    name: str
    may_be_single: bool = True  # Else a single number in this place is a hyperparameter.
    per_channel: bool = False  # Only a tensor with at most one long axis has this role.
    is_read: bool = True  # Else only its type and shape matter in this place.

    def fits(self, weight: Weight) -> bool:
        long_axes = sum(size > 1 for size in weight.shape)
        if not weight.dtype.is_float or not weight.shape or (self.per_channel and long_axes > 1):
            return False
        return (long_axes > 0 or self.may_be_single) and not (self.name == "embedding" and _is_sinusoidal(weight))


_WEIGHT, _BIAS, _RECURRENT = Role("weight"), Role("bias"), Role("recurrent")
_NORM, _STATISTIC = Role("normalisation"), Role("running statistic")
_SCALE = Role("normalisation", may_be_single=False)
_EMBEDDING = Role("embedding", may_be_single=False)
_MEASURED = Role("shape", is_read=False)

_CONVOLUTIONS = ("Conv", "ConvTranspose", "com.microsoft.FusedConv")
_PRODUCTS = ("MatMul", "Gemm", "Einsum", "com.microsoft.FusedGemm", "com.microsoft.FusedMatMul")
_RECURRENT_LAYERS = ("LSTM", "GRU", "RNN")
_PARAMETERS: dict[str, dict[Slot, Role]] = {
    **{name: {1: _WEIGHT, 2: _BIAS} for name in _CONVOLUTIONS},
    **{name: {1: _RECURRENT, 2: _RECURRENT, 3: _BIAS, 7: _RECURRENT} for name in _RECURRENT_LAYERS},
    **{
        f"{kind}Normalization": {1: _NORM, 2: _NORM}
        for kind in ("Layer", "Instance", "Group", "RMS", "SimplifiedLayer")
    },
    "BatchNormalization": {1: _NORM, 2: _NORM, 3: _STATISTIC, 4: _STATISTIC},
    "DeformConv": {1: _WEIGHT, 3: _BIAS},
    "Gemm": {2: _BIAS},
    "com.microsoft.FusedGemm": {2: _BIAS},
}
# Where a missing input means zeros.
OPTIONAL_BIAS = dict.fromkeys((*_CONVOLUTIONS, "Gemm", "com.microsoft.FusedGemm", "LayerNormalization"), 2)
OPTIONAL_BIAS |= dict.fromkeys((*_RECURRENT_LAYERS, "DeformConv"), 3)

_RESHAPING = frozenset({"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Cast", "CastLike"})
# Through their first input, these pass a parameter on to the layer that uses it.
_CARRIERS = _RESHAPING | {"Slice", "Split", "Gather", "Expand", "Tile", "Pad", "QuantizeLinear", "DequantizeLinear"}
# These compute one from several, as weight normalisation and low-rank adapters do.
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "ReduceL2", "ReduceMean", *_PRODUCTS})
_STEPS_OF_A_SPREAD = _RESHAPING | {"Sqrt", "Pow", "Reciprocal", "Div", "Mul", "Add", "Clip", "Max", "Expand"}


class Roles:
    def __init__(self, flow: Flow) -> None:
        self._own: dict[tuple[Layer, Slot], Role] = {}
        self._embedded: set[Layer] = set()  # Their results are token vectors that no layer has worked on yet.
        for layer in flow.layers:
            for slot, operand in layer.operands.items():
                if not operand.value.varies and (role := self._find(layer, slot)):
                    self._own[layer, slot] = role
            if self._embeds(layer):
                self._embedded.add(layer)

    def of(self, layer: Layer, slot: Slot, inherited: Role | None = None) -> Role | None:
        """The role of an operand. `inherited` is that of the layer's result, if it is computed from constants."""
        own = self._own.get((layer, slot))
        if own or inherited is None or layer.varies:
            return own
        if layer.operator == "Concat" or (layer.operator in _CARRIERS and slot == 0):
            return inherited
        return replace(inherited, may_be_single=False) if layer.operator in _ARITHMETIC else None

    def _find(self, layer: Layer, slot: Slot) -> Role | None:
        operator = layer.operator
        if role := _PARAMETERS.get(operator, {}).get(slot):
            return role
        if slot == READ_ONLY_THE_SHAPE.get(operator):
            return _MEASURED
        if operator == "Gather":
            return _EMBEDDING if slot == 0 and _is_lookup(layer) else None
        other = _main_source(layer)
        if not layer.varies or other is None:
            return None
        if operator in _PRODUCTS:
            return None if _gives_angles(layer) else _WEIGHT
        if operator == "Mul":
            return _SCALE if _is_normalised(other) else None
        if operator == "Add" and (role := self._added_to(other)):
            return role
        return _EMBEDDING if operator in ("Add", "Concat") and other.layer in self._embedded else None

    def _added_to(self, value: Value) -> Role | None:
        layer = _behind(value, _RESHAPING)
        if layer is None:
            return None
        own = {slot: role for slot in layer.operands if (role := self._own.get((layer, slot)))}
        if _SCALE in own.values():
            return _SCALE
        if list(own.values()) != [_WEIGHT] or OPTIONAL_BIAS.get(layer.operator) in layer.operands:
            return None  # What is added to a layer that has its bias is something else, such as an output offset.
        if value.layer in self._embedded:
            return _EMBEDDING
        source = layer.operands[next(iter(own))].value
        while source.layer and (inner := source.layer.source(0)):
            source = inner
        return Role("bias", may_be_single=bool(source.weight and 1 in source.weight.shape), per_channel=True)

    def _embeds(self, layer: Layer) -> bool:
        source = _main_source(layer)
        if layer.operator == "Gather":
            return (layer, 0) in self._own
        if source is None:
            return False
        if layer.operator == "Transpose" and (patches := _behind(source, {"Reshape", "Flatten"})):
            kernel, strides = (patches.node.attributes.get(name) for name in ("kernel_shape", "strides"))
            filters = patches.source(1)
            if kernel is None and filters and filters.weight:
                kernel = filters.weight.shape[2:]
            if patches.operator == "Conv" and patches is not source.layer and kernel == strides != (1, 1):
                return True
        return layer.operator in {"Add", "Mul", "Concat", *_RESHAPING} and source.layer in self._embedded


def _main_source(layer: Layer) -> Value | None:
    return next((operand.value for operand in layer.operands.values() if operand.value.varies), None)


def _behind(value: Value | None, operators: Collection[str]) -> Layer | None:
    """The layer that gives the value, looking through these operators."""
    while value and value.layer and value.layer.operator in operators:
        value = value.layer.source(0)
    return value.layer if value else None


def _is_lookup(gather: Layer) -> bool:
    table, indices = gather.source(0), gather.source(1)
    if table is None or indices is None or (indices.weight and not indices.weight.shape):
        return False  # One row of a constant is being picked.
    while table.layer and table.layer.operator in ("Cast", "QuantizeLinear", "DequantizeLinear"):
        table = table.layer.operands[0].value if 0 in table.layer.operands else Value("")
    return table.weight is not None and len(table.weight.shape) == 2 and gather.node.attributes.get("axis", 0) == 0


def _gives_angles(product: Layer) -> bool:
    """Rotary embeddings multiply positions by fixed frequencies, with a MatMul."""
    waiting, seen = list(product.readers), set()
    while waiting:
        reader = waiting.pop()
        if reader.operator == "Cos":
            return True
        if reader not in seen and reader.operator in {"Concat", *_RESHAPING}:
            seen.add(reader)
            waiting += reader.readers
    return False


def _is_normalised(value: Value) -> bool:
    """Whether a normalisation that is written out in simple operators gave the value, before its scale."""
    layer = _behind(value, _RESHAPING)
    if layer is None:
        return False
    if layer.operator == "InstanceNormalization":  # Between two Reshapes, it is how GroupNorm is exported.
        return layer is not value.layer
    if layer.operator == "Div":
        return _is_spread(layer.source(1))
    if layer.operator == "Mul":
        sources = [operand.value for operand in layer.operands.values()]
        return all(source.varies for source in sources) and any(map(_is_spread, sources))
    return layer.operator in ("MeanVarianceNormalization", "LpNormalization")


def _is_spread(value: Value | None) -> bool:
    """Whether it is a root of a mean, or the inverse of one."""
    rooted = False
    while value and (layer := value.layer) and layer.operator in _STEPS_OF_A_SPREAD:
        varying = [o.value for o in layer.operands.values() if o.value.varies]
        if len(varying) > 1 and layer.operator != "CastLike":
            return False
        rooted |= layer.operator in ("Sqrt", "Pow")
        value = varying[0] if varying else None
    operator = value.layer.operator if value and value.layer else ""
    return operator == "ReduceL2" or (rooted and operator in ("ReduceMean", "ReduceSum", "GlobalAveragePool"))


def _is_sinusoidal(weight: Weight) -> bool:
    """Fixed position codes sit where learned ones do. In each column, x[p-1] + x[p+1] is a multiple of x[p]."""
    axes = [size for size in weight.shape if size > 1]
    if len(axes) < 2 or axes[-2] < 5:
        return False
    table = weight.read().reshape(-1, axes[-1])[: min(axes[-2], 32)].astype(np.float64)
    if not (np.isfinite(table).all() and math.isclose(np.abs(table).max(), 1, abs_tol=0.01)):
        return False
    middle, neighbours = table[1:-1], table[:-2] + table[2:]
    factor = (middle * neighbours).sum(0) / np.maximum((middle * middle).sum(0), 1e-30)
    return bool(np.ptp(table, axis=0).any() and np.abs(neighbours - factor * middle).max() < 0.02)
