"""Warns where float16 or an integer kernel is likely to overflow at run time, which is outside the claim."""

from __future__ import annotations

from collections.abc import Iterator

from onnxproof.conversion.places import Places
from onnxproof.errors import counted, quote
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.reading.magnitudes import magnitude_of
from onnxproof.reading.reading import Reading

_GREATEST = 65504
_SUMS = {"ReduceSum", "ReduceMean", "GlobalAveragePool", "AveragePool", "CumSum"}
_COPIES = {"Cast", "Identity", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze"}
_ADVICE = "Keep it in float32, or test it on your data."
_WEIGHT_SLOTS = {
    **dict.fromkeys(("MatMul", "Gemm", "Conv", "MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"), 1),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "QGemm"), 3),
}
_SATURATION = (
    "multiplies uint8 by int8, which onnxruntime saturates on x86 processors without VNNI. "
    "For those, quantise with reduce_range=True or with uint8 weights."
)
_RISKS = {
    "squares": "squares values in float16 and sums them, as a norm does, which overflows from a magnitude of 256 on",
    "exponentials": "sums exponentials in float16 with no maximum subtracted, which overflows from about 11 on",
    "constant": "casts a constant beyond 65504 to float16 at run time, which makes it infinite",
}


def warnings_of(reading: Reading) -> list[str]:
    places = Places(reading.pair.graph, reading.pair.types, {})
    found: dict[str, list[Node]] = {}
    for kind, node in _risks(reading, places):
        found.setdefault(kind, []).append(node)
    warnings = [f"float16 may overflow: {_first_of(nodes)} {_RISKS[kind]}. {_ADVICE}" for kind, nodes in found.items()]
    if selections := list(reading.discontinuities.selections.values()):
        warnings.append(f"{_first_of(selections)} chooses among rounded values, so a near tie may go the other way.")
    if products := [node for node in places.nodes if _may_saturate(reading, places, node)]:
        warnings.append(f"{_first_of(products)} {_SATURATION}")
    return warnings


def _may_saturate(reading: Reading, places: Places, node: Node) -> bool:
    """Such a processor adds two products in int16. onnxruntime runs the QDQ form with the same kernels."""
    if node.op_type not in _WEIGHT_SLOTS or len(node.inputs) <= _WEIGHT_SLOTS[node.op_type]:
        return False
    names = node.inputs[0], node.inputs[_WEIGHT_SLOTS[node.op_type]]
    sources = [places.producers.get(name) for name in names]
    x, w = (s.inputs[0] if s and s.op_type == "DequantizeLinear" else n for s, n in zip(sources, names, strict=True))
    is_unsigned = places.types[x].label == "uint8" or node.op_type == "DynamicQuantizeMatMul"
    weight = reading.builder.raw.get(w)
    return is_unsigned and weight is not None and weight.dtype is DType.INT8 and magnitude_of(weight) > 64


def _first_of(nodes: list[Node]) -> str:
    others = f" (like {counted(len(nodes) - 1, 'other node')})" if nodes[1:] else ""
    return f"{nodes[0].op_type} {quote(nodes[0].id)}{others}"


def _risks(reading: Reading, places: Places) -> Iterator[tuple[str, Node]]:
    def is_half(name: str) -> bool:
        return places.types[name].label == "float16"

    def copies(name: str) -> list[str]:
        """The value and its copies. A Cast to float16 on the way overflows as the arithmetic would."""
        names = [name]
        for found in names:
            names += [node.outputs[0] for node in places.consumers.get(found, ()) if node.op_type in _COPIES]
        return names

    for node in places.nodes:
        names = copies(node.outputs[0]) if node.op_type in ("Pow", "Mul", "Exp") else node.outputs[:1]
        if not any(map(is_half, names)):
            continue
        is_summed = any(reader.op_type in _SUMS for name in names for reader in places.consumers.get(name, ()))
        if node.op_type in ("ReduceSumSquare", "ReduceL2", "LpNormalization") or (is_summed and _squares(places, node)):
            yield "squares", node
        elif node.op_type == "Exp" and is_summed and not _is_shifted(places, node.inputs[0]):
            yield "exponentials", node
        elif node.op_type == "Cast" and not is_half(node.inputs[0]):
            if _GREATEST < reading.masks.magnitudes.of(node.inputs[0]).shown < float("inf"):
                yield "constant", node


def _squares(places: Places, node: Node) -> bool:
    if node.op_type == "Pow":
        exponent = places.weights.get(_source(places, node.inputs[1]))
        return exponent is not None and float(exponent.extremes[1]) >= 2
    return node.op_type == "Mul" and len({_source(places, name) for name in node.inputs}) == 1


def _source(places: Places, name: str) -> str:
    while (node := places.producers.get(name)) and node.op_type in ("Cast", "Identity"):
        name = node.inputs[0]
    return name


def _is_shifted(places: Places, name: str) -> bool:
    node = places.producers.get(_source(places, name))
    subtracted = places.producers.get(_source(places, node.inputs[1])) if node and node.op_type == "Sub" else None
    return subtracted is not None and subtracted.op_type == "ReduceMax"
