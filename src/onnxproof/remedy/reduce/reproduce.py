# Written by onnxproof reduce. It needs only numpy and onnxruntime.
"""Runs left.onnx and right.onnx on the input in witness.npz. Exits with 1 if they differ."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

HERE = Path(__file__).parent


def run(name: str) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(HERE / name), options, ["CPUExecutionProvider"])
    inputs = {port.name for port in session.get_inputs() + session.get_overridable_initializers()}
    feeds = {key: array for key, array in np.load(HERE / "witness.npz").items() if key in inputs}
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, feeds), strict=True))


def difference(left: Any, right: Any) -> str:
    if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        return next(filter(None, map(difference, left, right)), "")
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        return "" if repr(left) == repr(right) else f"left {left!r}, right {right!r}"
    if (left.dtype, left.shape) != (right.dtype, right.shape):
        return f"left {left.dtype}{list(left.shape)}, right {right.dtype}{list(right.shape)}"
    differs = (left != right) & ((left == left) | (right == right))
    if not differs.any():
        return ""
    with np.errstate(all="ignore"):
        gap = np.abs(left.astype(float) - right.astype(float)) if left.dtype.kind in "fiu" else differs
    worst = np.unravel_index(np.argmax(np.where(differs, gap, -1)), left.shape)
    count = f"{differs.sum()} of {left.size} elements differ"
    return f"{count}; at {[int(i) for i in worst]}: left {left[worst]!s}, right {right[worst]!s}"


def main() -> int:
    print(f"onnxruntime {onnxruntime.__version__}, optimizations off")
    expected = run("left.onnx")
    try:
        actual = run("right.onnx")
    except Exception as error:
        print(f"left.onnx runs, and right.onnx fails: {error}")
        return 1
    found = {name: difference(value, actual.get(name)) for name, value in expected.items()}
    for name, text in found.items():
        print(f"output {name!a}: {text or 'equal'}")
    return int(any(found.values()))


if __name__ == "__main__":
    sys.exit(main())
