"""What onnxruntime's process runs. It is a module of its own, so that the process imports nothing else of ours."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any


def run_model(path: Path, feeds: Mapping[str, Any]) -> dict[str, Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"], enable_fallback=0)
    taken = {port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())}
    results = session.run(None, {name: array for name, array in feeds.items() if name in taken})
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}
