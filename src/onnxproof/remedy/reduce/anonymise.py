"""Takes names, metadata and weights out of a small pair, so that it can be shown in public."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, TensorShapeProto, numpy_helper

from onnxproof.errors import counted
from onnxproof.remedy import protos
from onnxproof.remedy.reduce.runtime import Shown
from onnxproof.remedy.reduce.search import Search, SmallPair
from onnxproof.remedy.reduce.trace import is_like_a_shape, sample
from onnxproof.remedy.wiring import all_names, rename_values

_METADATA = frozenset(
    """doc_string metadata_props denotation producer_name producer_version model_version training_info
    quantization_annotation configuration device_configurations""".split()  # noqa: SIM905
)
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_SHARED = 0.9  # Of a weight's distinct numbers. With fewer in the left model, it was computed and not copied.
_TRIES = 2
_MOST_NAMED = 6


def anonymised(search: Search, pair: SmallPair) -> tuple[SmallPair, list[str]] | None:
    """Also what had to be kept, and why. None if the fault goes with the names. `pair` is used up."""
    pair = _without_names(pair)
    reason = "the fault does not show with other values"
    if _has_computed_weights(pair):
        reason = "the right model's weights are not copies of the left's, so random ones would differ for that alone"
    else:
        for _ in range(_TRIES):
            if found := _with_new_witness(search, _with_other_weights(pair)):
                return found, _kept_constants(found, None)
    if found := _with_new_witness(search, pair):
        return found, _kept_constants(found, reason)
    if found := search.rejected(pair):
        kept = "The witness, which holds values that the model computed: no other input was found."
        return found, [kept, *_kept_constants(found, reason)]
    return None


def _with_new_witness(search: Search, pair: SmallPair) -> SmallPair | None:
    """The old one holds what the weights upstream made of an input, such as rows of an embedding."""
    found = search.rejected(replace(pair, witness={}, shown=Shown.UNKNOWN))
    if found is None or found.result is None:
        return None
    if found.shown < Shown.CLEAR:
        feeds = sample(found.result.left, {})
        shown, _ = search.runtime.shown(found.left, found.right, feeds)
        if shown > found.shown or not found.witness:
            found = replace(found, witness=feeds, shown=shown)
    return found if found.shown >= min(pair.shown, Shown.SLIGHT) else None


def _messages(message: Any) -> Iterator[Any]:
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _messages(inner)


def _without_names(pair: SmallPair) -> SmallPair:
    models = pair.left, pair.right
    names: dict[str, str] = {}
    for prefix, listed in (
        ("input", [port.name for model in models for port in model.graph.input]),
        ("output", [port.name for model in models for port in model.graph.output]),
        ("value", [name for model in models for name in all_names(model.graph)]),
    ):
        new = [name for name in dict.fromkeys(listed) if name not in names]
        names |= {name: f"{prefix}{number}" for number, name in enumerate(new)}
    axes, nodes = dict[str, str](), dict[str, str]()
    for model in models:
        model.ClearField("domain")
        for graph in protos.all_graphs(model.graph):  # A declaration may outlive its value.
            for port in [port for port in graph.value_info if port.name not in names]:
                graph.value_info.remove(port)
        rename_values(model.graph, names)
        for message in list(_messages(model)):
            for field in _METADATA.intersection(message.DESCRIPTOR.fields_by_name):
                message.ClearField(field)
            kind = message.DESCRIPTOR.name
            if isinstance(message, TensorShapeProto.Dimension) and message.dim_param:
                message.dim_param = axes.setdefault(message.dim_param, f"axis{len(axes)}")
            elif kind == "GraphProto":
                message.name = "graph"
            elif kind == "NodeProto" and message.name:
                message.name = nodes.setdefault(message.name, f"node{len(nodes)}")
            elif kind == "AttributeProto":
                for tensor in [inner for inner in (*message.tensors, message.t) if inner.name]:
                    tensor.ClearField("name")
    witness = {names[name]: array for name, array in pair.witness.items() if name in names}
    return replace(pair, witness=witness, cut=None)


def _tensors(model: ModelProto) -> list[TensorProto]:
    return [message for message in _messages(model) if isinstance(message, TensorProto)]


def _weights(model: ModelProto) -> list[tuple[TensorProto, NDArray[np.float64]]]:
    """A scalar, a fill or a mask is part of what the graph means, and an optimizer may rely on its value."""
    floats = (
        (one, numpy_helper.to_array(one).astype(np.float64)) for one in _tensors(model) if one.data_type in _FLOATS
    )
    return [(tensor, values) for tensor, values in floats if _is_a_weight(values)]


def _is_a_weight(values: NDArray[Any]) -> bool:
    return len(np.unique(values)) > min(values.size - 1, 2) > 0 and bool(np.isfinite(values).all())


def _has_computed_weights(pair: SmallPair) -> bool:
    ours = np.concatenate([np.zeros(1), *(values.ravel() for _, values in _weights(pair.left))])
    theirs = [np.unique(values) for _, values in _weights(pair.right)]
    # One changed number is a fault in a copy, however short.
    return any((~np.isin(numbers, ours)).sum() > max(1, (1 - _SHARED) * numbers.size) for numbers in theirs)


def _with_other_weights(pair: SmallPair) -> SmallPair:
    """Each distinct number becomes a random one, the same in both models.

    So a weight that the right model holds transposed, packed or padded with zeros is still that, and a number that it
    has changed still differs.
    """
    left, right = protos.read_proto(pair.left), protos.read_proto(pair.right)
    weights = _weights(left), _weights(right)
    random = np.random.default_rng()  # With a known seed, the order of the old numbers could be read from the new.
    contents = [{(values.shape, values.tobytes()) for _, values in side} for side in weights]
    everything = [*weights[0], *weights[1]]
    if contents[0] == contents[1]:  # Then not even which numbers are equal need show.
        made = {key: random.normal(0, 0.5, key[0]) for key in contents[0]}
        for tensor, values in everything:
            new = made[values.shape, values.tobytes()]
            _set(tensor, np.abs(new) if (values > 0).all() else new)
    else:
        numbers = np.unique(np.concatenate([values.ravel() for _, values in everything]))
        new = np.where(numbers == 0, 0, random.normal(0, 0.5, numbers.shape))
        for _, values in everything:
            if (values > 0).all():  # Such as a variance.
                places = np.searchsorted(numbers, values.ravel())
                new[places] = np.abs(new[places])
        for tensor, values in everything:
            _set(tensor, new[np.searchsorted(numbers, values)])
    return replace(pair, left=left, right=right)


def _set(tensor: TensorProto, values: NDArray[Any]) -> None:
    tensor.CopyFrom(numpy_helper.from_array(values.astype(numpy_helper.to_array(tensor).dtype), tensor.name or None))


def _kept_constants(pair: SmallPair, reason: str | None) -> list[str]:
    """`reason` is why the weights were kept, if they were."""
    weights, others = [], []
    for tensor in (*_tensors(pair.left), *_tensors(pair.right)):
        values = numpy_helper.to_array(tensor)
        if tensor.data_type in _FLOATS and _is_a_weight(values.astype(np.float64)):
            weights.append(tensor.name)
        elif values.size > 1 and not is_like_a_shape(values):
            others.append(tensor.name)
    kept = []
    if weights and reason:
        kept.append(f"The weights {_listed(weights)}: {reason}.")
    if others:
        kept.append(f"The masks, fills, strings and integer tensors {_listed(others)}, which may be quantised weights.")
    if pair.left.functions or pair.right.functions:
        kept.append("The names within local functions that cannot be inlined.")
    return [*kept, "Operators, attributes, sizes and single numbers."]


def _listed(names: Sequence[str]) -> str:
    shown = [name for name in dict.fromkeys(names) if name][:_MOST_NAMED]
    rest = len({*names} - {"", *shown}) + names.count("")
    return ", ".join(shown) + (f"{' and ' if shown else ''}{counted(rest, 'other')}" if rest else "")
