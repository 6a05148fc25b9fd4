"""The attributes and stored operands that onnxruntime's kernels refuse when they are made, which is on loading."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from math import prod
from typing import Any

from onnxproof.errors import quote
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.model.runtime.facts import Operand

Attributes = Mapping[str, Any]  # With the schema's defaults.
Operands = Sequence[Operand | None]

_FLAG, _POSITIVE, _NOT_NEGATIVE = (0, 1), range(1, 2**63), range(2**63)
_PADDING = {"auto_pad": ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}
_RECURRENT = {"direction": ("forward", "reverse", "bidirectional"), "hidden_size": _POSITIVE, "layout": (0,)}
_FLOATS = (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64, DType.BFLOAT16)
_COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
_ROUNDINGS = ("", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_ACTIVATIONS = (
    *("Affine", "Relu", "LeakyRelu", "ThresholdedRelu", "Tanh", "ScaledTanh"),
    *("Sigmoid", "HardSigmoid", "Elu", "Softsign", "Softplus"),
)
_CONVOLUTIONS = (
    *("Conv", "ConvInteger", "ConvTranspose", "QLinearConv"),
    *("com.microsoft.FusedConv", "com.microsoft.QLinearConv", "com.microsoft.nchwc.Conv"),
)
_POOLS = (
    *("AveragePool", "LpPool", "MaxPool", "com.microsoft.QLinearAveragePool", "com.microsoft.NhwcMaxPool"),
    *("com.microsoft.nchwc.AveragePool", "com.microsoft.nchwc.MaxPool"),
)

# What an attribute may be if it is given. Of a list, each element.
_ALLOWED: dict[str, Mapping[str, Container[Any]]] = {
    **dict.fromkeys((*_CONVOLUTIONS, *_POOLS), _PADDING),
    **dict.fromkeys(("GRU", "LSTM"), _RECURRENT),
    **{name: {"exclusive": _FLAG, "reverse": _FLAG} for name in ("CumSum", "CumProd")},
    **{name: {"mode": ("DCR", "CRD")} for name in ("DepthToSpace", "SpaceToDepth")},
    **{name: {"block_size": _NOT_NEGATIVE} for name in ("QuantizeLinear", "DequantizeLinear")},
    "BitShift": {"direction": ("LEFT", "RIGHT")},
    "Col2Im": {"dilations": _POSITIVE, "strides": _POSITIVE},
    "GridSample": {"padding_mode": ("zeros", "border", "reflection")},
    "LpNormalization": {"p": (1, 2)},
    "LRN": {"size": range(1, 2**63, 2)},
    "MaxPool": {**_PADDING, "storage_order": _FLAG},
    "MaxUnpool": {"kernel_shape": _POSITIVE, "strides": _POSITIVE},
    "Mod": {"fmod": _FLAG},
    "NonMaxSuppression": {"center_point_box": _FLAG},
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    "Resize": {
        "mode": ("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": _COORDINATES,
        "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    },
    "ReverseSequence": {"batch_axis": range(-(2**63), 2), "time_axis": range(-(2**63), 2)},
    "RNN": {"direction": _RECURRENT["direction"], "layout": (0,)},
    "RoiAlign": {"sampling_ratio": _NOT_NEGATIVE},
    "RotaryEmbedding": {"num_heads": _NOT_NEGATIVE, "rotary_embedding_dim": _NOT_NEGATIVE},
    "TensorScatter": {"mode": ("linear", "circular")},
    "Upsample": {"mode": ("nearest", "linear", "cubic")},
    "com.microsoft.RotaryEmbedding": {"num_heads": _NOT_NEGATIVE, "rotary_embedding_dim": _NOT_NEGATIVE},
}
# Floats that must be above zero if they are given.
_ABOVE_ZERO = {"GRU": ("clip",), "LSTM": ("clip",), "LRN": ("alpha", "beta"), "MaxRoiPool": ("spatial_scale",)}
# What the kernel needs although the schema does not.
_NEEDED = {
    **dict.fromkeys(("GRU", "LSTM", "RNN"), ("hidden_size",)),
    **dict.fromkeys(("ParametricSoftplus", "ScaledTanh"), ("alpha", "beta")),
    "ImageScaler": ("bias",),
}


def refused_attributes(node: Node, attributes: Attributes, operands: Operands) -> Iterator[str]:
    """Each text goes on from the name of the operator. `attributes` fit the schema."""
    operator = node.operator
    for name, allowed in _ALLOWED.get(operator, {}).items():
        given = attributes.get(name, ())
        for value in given if isinstance(given, tuple) else (given,):
            if value not in allowed:
                yield f"allows no {quote(value) if isinstance(value, str) else value} for {quote(name)}"
    for name in _ABOVE_ZERO.get(operator, ()):
        if not attributes.get(name, 1.0) > 0:
            yield f"needs {quote(name)} above 0"
    yield from (f"needs the attribute {quote(name)}" for name in _NEEDED.get(operator, ()) if name not in attributes)
    if operator in _RULES:
        yield from _RULES[operator](node, attributes, operands)


def _stored(operands: Operands, slot: int) -> list[Any]:
    """The elements of a small stored operand. Empty for any other."""
    operand = operands[slot] if slot < len(operands) else None
    return operand.constant.read().ravel().tolist() if operand and operand.constant else []


def _attention(node: Node, attributes: Attributes, _: Operands) -> Iterator[str]:
    if node.opset >= 25:  # It has no kernel, and runs as a function.
        if attributes.get("softmax_precision", DType.FLOAT32) not in _FLOATS:
            yield "needs a float type as 'softmax_precision'"
    elif attributes.get("scale", 1.0) <= 0:
        yield "needs 'scale' above 0"
    elif any(node.outputs[3:]) and attributes["qk_matmul_output_mode"] not in range(-1, 4):
        yield "has no such 'qk_matmul_output_mode'"


def _batch_normalization(node: Node, *_: Any) -> Iterator[str]:
    most = 3 if node.opset >= 14 else 5
    if len(node.outputs) not in (1, most):
        yield f"has either 1 output or {most}"


def _cast(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    is_float8 = attributes["to"] in [dtype for dtype in DType if dtype.label.startswith("float8")]
    if not attributes.get("saturate", 1) and not is_float8:
        yield "takes 'saturate' only for a float8 type"
    if attributes.get("round_mode", "up") != "up" and attributes["to"] != DType.FLOAT8_E8M0FNU:
        yield "takes 'round_mode' only for float8_e8m0fnu"


def _clip(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    if not attributes.get("min", 0) <= attributes.get("max", 0):
        yield "needs 'min' at most 'max'"


def _constant_of_shape(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    if "value" in attributes and prod(attributes["value"].shape) != 1:
        yield "needs a 'value' of one element"
    if "value" in attributes and attributes["value"].dtype > DType.BFLOAT16:  # The later types have 8 bits or fewer.
        yield f"allows no {attributes['value'].dtype.label} as 'value'"


def _convolution(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    if "pads" in attributes and attributes.get("auto_pad", "") not in ("", "NOTSET"):
        yield "takes either 'auto_pad' or 'pads', not both"


def _division(_: Node, __: Attributes, operands: Operands) -> Iterator[str]:
    if any(isinstance(element, int) and element == 0 for element in _stored(operands, 1)):
        yield "divides integers by a stored 0"


def _grid_sample(node: Node, attributes: Attributes, _: Operands) -> Iterator[str]:
    if attributes["mode"] not in ("nearest", *(("linear", "cubic") if node.opset >= 20 else ("bilinear", "bicubic"))):
        yield f"allows no {quote(attributes['mode'])} for 'mode'"


def _normalization(_: Node, attributes: Attributes, operands: Operands) -> Iterator[str]:
    shape = operands[0].type.shape if operands[0] else None
    if shape is not None and not -len(shape) <= attributes["axis"] < len(shape):
        yield f"has no axis {attributes['axis']} in an input of rank {len(shape)}"


def _pool(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    kernel = attributes.get("kernel_shape", ())
    if any(pad >= size for pad, size in zip(attributes.get("pads", ()), kernel * 2, strict=False)):
        yield "needs 'pads' smaller than its kernel"


def _quantised_concat(node: Node, *_: Any) -> Iterator[str]:
    if (len(node.inputs) + node.omitted_inputs) % 3 != 2 or len(node.inputs) < 5:
        yield "needs a scale and a zero point for each input"


def _recurrent(node: Node, attributes: Attributes, _: Operands) -> Iterator[str]:
    names = attributes.get("activations", ())
    needed = {"RNN": 1, "GRU": 2, "LSTM": 3}[node.op_type] * (2 if attributes["direction"] == "bidirectional" else 1)
    allowed = (needed, 2) if node.op_type == "RNN" else (needed, 0)  # RNN has two by default, and the others none.
    if len(names) not in allowed:
        yield f"needs {needed} 'activations'"
    if node.op_type != "LSTM" and any(name.lower() not in map(str.lower, _ACTIVATIONS) for name in names[:needed]):
        yield "names an unknown activation"
    elif node.op_type == "RNN" and not set(names[:needed]) <= set(_ACTIVATIONS):
        yield "needs each activation spelt as ONNX does"


def _resize(node: Node, attributes: Attributes, operands: Operands) -> Iterator[str]:
    mode, smooths = attributes["mode"], attributes.get("antialias", 0) != 0
    if mode == "nearest" and attributes.get("nearest_mode", "") not in _ROUNDINGS:
        yield f"allows no {quote(attributes['nearest_mode'])} for 'nearest_mode'"
    if smooths and mode == "nearest":
        yield "takes no 'antialias' in the mode 'nearest'"
    if attributes.get("exclude_outside", 0) != 0 and mode != "cubic" and not smooths:
        yield "takes 'exclude_outside' only in the mode 'cubic', or with 'antialias'"
    scales = attributes.get("scales") or _stored(operands, 2 if node.opset >= 11 else 1)
    if any(not scale > 0 or (scale < 1 and node.op_type == "Upsample") for scale in scales):
        yield "has a scale that is too small"


def _reverse_sequence(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    if attributes["batch_axis"] == attributes["time_axis"]:
        yield "needs 'batch_axis' other than 'time_axis'"


def _roi_align(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    if attributes["mode"].lower() not in ("avg", "max"):
        yield f"allows no {quote(attributes['mode'])} for 'mode'"


def _rotary(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    if attributes.get("rotary_embedding_dim", 0) > 0 and not attributes.get("num_heads"):
        yield "needs 'num_heads' beside 'rotary_embedding_dim'"


def _skip_normalization(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    if not attributes.get("epsilon", 0) >= 0:
        yield "needs an 'epsilon' of at least 0"


def _embeddings(node: Node, attributes: Attributes, operands: Operands) -> Iterator[str]:
    shapes = (operand.type.shape for operand in operands[2:7] if operand)
    if any(shape and isinstance(shape[-1], str) for shape in shapes):
        yield "needs tables, a scale and a bias whose width is declared as a number"
    if len(node.outputs) == 1 and attributes.get("mask_index_type", 1) > 0:
        yield "needs its output 'mask_index', unless 'mask_index_type' is 0"


def _blocked_product(_: Node, __: Attributes, operands: Operands) -> Iterator[str]:
    if any(isinstance(size, str) for bias in operands[5:6] if bias for size in bias.type.shape or ()):
        yield "needs a bias whose length is declared as a number"


def _blocked_table(_: Node, __: Attributes, operands: Operands) -> Iterator[str]:
    if any(operands[3:]) and any(isinstance(size, str) for x in operands[2:4] if x for size in x.type.shape or ()):
        yield "needs scales and zero points whose sizes are declared as numbers"


def _transpose(_: Node, attributes: Attributes, __: Operands) -> Iterator[str]:
    order = attributes.get("perm", ())
    if sorted(order) != list(range(len(order))):
        yield "needs a permutation as 'perm'"


def _scalar_scales(node: Node, attributes: Attributes, operands: Operands) -> Iterator[str]:
    yield from _pool(node, attributes, operands)
    tensors = (0,) if node.op_type == "QLinearAveragePool" else (0, 3)
    scales = [operand for slot, operand in enumerate(operands) if operand and slot not in tensors]
    if any(operand.type.shape for operand in scales):
        yield "needs scalars as scales and zero points"
    if None in operands:
        yield "needs each zero point but the last"
    if node.omitted_inputs:
        yield "allows no empty name for its last zero point"


_RULES: dict[str, Callable[[Node, Attributes, Operands], Iterator[str]]] = {
    **dict.fromkeys(_CONVOLUTIONS, _convolution),
    **dict.fromkeys((*_POOLS, "MaxUnpool"), _pool),
    **dict.fromkeys(("Div", "Mod"), _division),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("LayerNormalization", "SimplifiedLayerNormalization"), _normalization),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul"), _scalar_scales),
    "Attention": _attention,
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "ConstantOfShape": _constant_of_shape,
    "GridSample": _grid_sample,
    "ReverseSequence": _reverse_sequence,
    "RoiAlign": _roi_align,
    "Transpose": _transpose,
    "com.microsoft.GatherBlockQuantized": _blocked_table,
    "com.microsoft.MatMulNBits": _blocked_product,
    "com.microsoft.EmbedLayerNormalization": _embeddings,
    "com.microsoft.QEmbedLayerNormalization": _embeddings,
    "com.microsoft.QLinearAveragePool": _scalar_scales,
    "com.microsoft.QLinearConcat": _quantised_concat,
    "com.microsoft.RotaryEmbedding": _rotary,
    "com.microsoft.SkipLayerNormalization": _skip_normalization,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_normalization,
}
