"""Honest conversions, by onnxruntime's tools with random options."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from fuzzing.runtime import session_options
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16

from converting.networks import Network

Rng = np.random.Generator


@contextmanager
def _scratch() -> Iterator[Path]:
    """A place for a tool's output. The tools' advice is of no use here."""
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder) / "model.onnx"
    finally:
        logging.disable(logging.NOTSET)


def _optimized(model: onnx.ModelProto, level: str) -> onnx.ModelProto:
    with _scratch() as path:
        options = session_options(level)
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return onnx.load(path)


def _float16(network: Network, rng: Rng) -> onnx.ModelProto:
    present = sorted({node.op_type for node in network.model.graph.node})
    blocked = [op_type for op_type in present if rng.random() < 0.15]
    with _scratch():
        keep = bool(rng.integers(2))
        return convert_float_to_float16(deepcopy(network.model), keep_io_types=keep, op_block_list=blocked)


def _bfloat16_weights(network: Network, rng: Rng) -> onnx.ModelProto:
    model = deepcopy(network.model)
    for tensor in model.graph.initializer:
        if len(tensor.dims) > 1:
            name, narrow = tensor.name, numpy_helper.to_array(tensor).astype(ml_dtypes.bfloat16)
            tensor.CopyFrom(numpy_helper.from_array(narrow, f"{name}_narrow"))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], f"{name}_cast", to=1))
    return _optimized(model, "ORT_ENABLE_BASIC") if rng.random() < 0.3 and _has_no_folds(model) else model


def _has_no_folds(model: onnx.ModelProto) -> bool:
    """A weight that is folded after it was rounded is no rounding of the folded weight."""
    return all(node.op_type != "BatchNormalization" for node in model.graph.node)


def _dynamic(network: Network, rng: Rng) -> onnx.ModelProto:
    with _scratch() as path:
        quantization.quantize_dynamic(
            deepcopy(network.model),
            path,
            per_channel=bool(rng.integers(2)),
            reduce_range=bool(rng.integers(2)),
            weight_type=(QuantType.QInt8, QuantType.QUInt8)[rng.integers(2)],
        )
        model = onnx.load(path)
    return _optimized(model, "ORT_ENABLE_EXTENDED") if rng.random() < 0.4 else model


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, network: Network) -> None:
        self._left = iter(network.samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._left, None)


def _static(network: Network, rng: Rng, form: QuantFormat) -> onnx.ModelProto:
    source = _optimized(network.model, "ORT_ENABLE_BASIC") if rng.random() < 0.6 else deepcopy(network.model)
    types = [QuantType.QUInt8, QuantType.QInt8, QuantType.QUInt16] if form is QuantFormat.QDQ else [QuantType.QUInt8]
    extras = {"AddQDQPairToWeight": rng.random() < 0.2, "ActivationSymmetric": rng.random() < 0.2}
    with _scratch() as path:
        quantization.quantize_static(
            source,
            path,
            _Samples(network),
            quant_format=form,
            per_channel=bool(rng.integers(2)),
            activation_type=types[rng.integers(len(types))],
            nodes_to_exclude=list(network.masked),
            extra_options=extras if form is QuantFormat.QDQ else {},
        )
        model = onnx.load(path)
    return _optimized(model, "ORT_ENABLE_EXTENDED") if rng.random() < 0.3 else model


def _n_bits(network: Network, rng: Rng) -> onnx.ModelProto:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    with _scratch():
        bits, is_symmetric = int(rng.choice([4, 8])), bool(rng.integers(2))
        tool = MatMulNBitsQuantizer(deepcopy(network.model), bits=bits, block_size=16, is_symmetric=is_symmetric)
        tool.process()
        return tool.model.model


CONVERTERS: dict[str, Callable[[Network, Rng], onnx.ModelProto]] = {
    "float16": _float16,
    "bfloat16": _bfloat16_weights,
    "dynamic": _dynamic,
    "qdq": lambda network, rng: _static(network, rng, QuantFormat.QDQ),
    "qoperator": lambda network, rng: _static(network, rng, QuantFormat.QOperator),
    "nbits": _n_bits,
}
