"""Write the pairs that wrong_pairs.py measures, as a suite whose first pair is right. Needs onnxruntime."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from networks import Network, transformer
from timing_suite import Line, write_optimized


def write_moved(folder: Path, model: onnx.ModelProto, left: str) -> Line:
    """Every weight moves by about 5%, as in another training run."""
    rng = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size > 1:
            moved = values * (1 + 0.05 * rng.standard_normal(values.shape, np.float32))
            tensor.CopyFrom(onnx.numpy_helper.from_array(moved, tensor.name))
    onnx.save(model, folder / "moved.onnx")
    return {"id": "weights-moved", "left": left, "right": "moved.onnx", "expect": "different"}


def write_pools(folder: Path, name: str, shape: list[int], sides: list[tuple[str, dict[str, Any]]]) -> Line:
    for side, (op_type, attributes) in zip(("left", "right"), sides, strict=True):
        net = Network()
        net.node(op_type, net.input("image", onnx.TensorProto.FLOAT, shape), **attributes)
        onnx.save(net.finish([*shape[:2], "rows", "columns"]), folder / f"{name}.{side}.onnx")
    return {"id": name, "left": f"{name}.left.onnx", "right": f"{name}.right.onnx", "expect": "different"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    if options.model:
        model = onnx.load(options.model)
    else:
        model = transformer(1, 8, 2, 50) if options.tiny else transformer(6, 384, 12, 30522)
    right = write_optimized(folder, "optimized", model)
    image, maps = ([1, 3, 8, 8], [1, 4, 8, 8]) if options.tiny else ([1, 3, 4096, 4096], [1, 48, 1024, 1024])
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    padded = {"kernel_shape": [3, 3], "pads": [1] * 4}
    counting = padded | {"count_include_pad": 1}
    lines = [
        right,
        write_moved(folder, model, right["left"]),
        write_pools(folder, "max-for-average", image, [("AveragePool", halving), ("MaxPool", halving)]),
        write_pools(folder, "padding-counted", image, [("AveragePool", padded), ("AveragePool", counting)]),
        write_pools(folder, "global-max-for-average", maps, [("GlobalAveragePool", {}), ("GlobalMaxPool", {})]),
    ]
    (folder / "cases.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
