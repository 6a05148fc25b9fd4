"""What the process that holds onnxruntime does for `--use-runtime`. Its optimizations are off."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

Source = str | bytes  # An absolute path, or a serialized model.
# These say what this build of the runtime, its Python binding or the machine lacks, and nothing about the model.
_NOT_THE_MODEL = (
    "NOT_IMPLEMENTED",
    "not a registered function/op",
    "Numpy type",
    "MLDataType",
    "under development",
    "Unsupported model IR version",
    "INVALID_PROTOBUF",
    "Required inputs",
    "MemoryError",
    "bad_alloc",
    "Failed to allocate",
)
_sessions: dict[str, Any] = {}


def is_the_models_fault(message: str) -> bool:
    return not any(words in message for words in _NOT_THE_MODEL)


def load(side: str, source: Source) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.disable_prepacking", "1")  # It would hold each matrix twice.
    _sessions[side] = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"], enable_fallback=0)


def run(side: str, feeds: Mapping[str, Any], outputs: Sequence[str]) -> dict[str, Any]:
    session = _sessions[side]
    taken = {port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())}
    results = session.run(list(outputs), {name: array for name, array in feeds.items() if name in taken})
    return dict(zip(outputs, results, strict=True))
