"""From a reference model to validated pieces: train, validate, partition, check, and run the pieces.

    pip install onnxruntime
    python examples/train_and_partition.py

Everything that it writes goes to reports/assurance/. docs/assurance.md explains each step.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

FOLDER = Path("reports/assurance")

GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
stripes (float[batch, 1, 8, 8] image) => (float[batch, 2] logits) {
    [center] centered = Sub(image, mean)
    [conv1] edges = Conv(centered, "conv1.weight")
    [relu1] active = Relu(edges)
    [pool] pooled = GlobalAveragePool(active)
    [flatten] features = Flatten(pooled)
    [fc] logits = Gemm(features, "fc.weight", "fc.bias")
}"""

POLICY = """\
[[pinned]]  # Channel 0 is a Sobel filter.
initializer = "conv1.weight"
axis = 0
indices = [0]
values = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
"""

PLAN = """\
[[partition]]
name = "reliable"
platform = "lockstep-mcu"
nodes = ["center", "conv1", "relu1"]
redundant = ["conv1"]

[[partition]]
name = "fast"
platform = "gpu"
rest = true
"""

random = np.random.default_rng(0)


def export(weights: dict[str, np.ndarray], name: str) -> None:
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(w), key) for key, w in weights.items())
    onnx.save(model, FOLDER / name)


def stripes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Images with vertical stripes (class 0) or horizontal ones (class 1)."""
    labels = random.integers(2, size=count)
    images = np.broadcast_to(random.random((count, 1, 1, 8), np.float32), (count, 1, 8, 8))
    return np.where(labels[:, None, None, None], images.swapaxes(2, 3), images), labels


def train(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Gradient descent on the last layer."""
    images, labels = stripes(200)
    windows = np.lib.stride_tricks.sliding_window_view(images - weights["mean"], (3, 3), axis=(2, 3))
    features = np.einsum("ncyxij,ocij->noyx", windows, weights["conv1.weight"]).clip(0).mean((2, 3))
    matrix, bias = weights["fc.weight"], weights["fc.bias"]
    for _ in range(200):
        odds = np.exp(features @ matrix + bias)
        error = (odds / odds.sum(1, keepdims=True) - np.eye(2)[labels]) / len(labels)
        matrix, bias = matrix - features.T @ error, bias - error.sum(0)
    return weights | {"fc.weight": matrix, "fc.bias": bias}


def onnxproof(line: str) -> None:
    print(f"\n$ onnxproof {line}", flush=True)
    subprocess.run([sys.executable, "-m", "onnxproof", *shlex.split(line)], cwd=FOLDER, check=True)


def run(name: str, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # Else it merges the copy.
    session = onnxruntime.InferenceSession(FOLDER / name, options, providers=["CPUExecutionProvider"])
    results = session.run(None, {port.name: values[port.name] for port in session.get_inputs()})
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}


def main() -> int:
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "policy.toml").write_text(POLICY)
    (FOLDER / "plan.toml").write_text(PLAN)
    filters = random.normal(size=(4, 1, 3, 3))
    filters[0, 0] = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
    weights = {"mean": np.array(0.5), "conv1.weight": filters, "fc.weight": np.zeros((4, 2)), "fc.bias": np.zeros(2)}
    export(weights, "a.onnx")
    export(train(weights), "b.onnx")

    onnxproof("architecture a.onnx b.onnx --policy policy.toml --output c.onnx")
    onnxproof("partition c.onnx --plan plan.toml --output pieces")
    onnxproof("partition-check c.onnx pieces --plan plan.toml")

    values = {"image": stripes(10)[0]}
    whole = run("c.onnx", values)
    for name in json.loads((FOLDER / "pieces" / "allocation.json").read_text())["order"]:
        values |= run(f"pieces/{name}.onnx", values)
    same = np.array_equal(values["logits"], whole["logits"])
    print(f"\nThe pieces give the model's logits: {same}. conv1/agrees: {values['conv1/agrees']}")
    return 0 if same and values["conv1/agrees"] else 1


if __name__ == "__main__":
    sys.exit(main())
