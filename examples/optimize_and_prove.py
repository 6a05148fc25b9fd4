"""Optimize a model with onnxruntime, and prove that the result computes the same function.

    pip install onnxruntime
    python examples/optimize_and_prove.py [MODEL.onnx]

Without a model, it builds a small one. Everything that it writes goes to reports/example/.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import onnxproof

FOLDER = Path("reports/example")


def build_classifier(path: Path) -> Path:
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17]>
        classifier (float[batch, 3, 32, 32] image) => (float[batch, 10] logits) {
            features = Conv<pads = [1, 1, 1, 1]>(image, kernel)
            normal = BatchNormalization(features, scale, shift, mean, variance)
            active = Relu(normal)
            pooled = GlobalAveragePool(active)
            flat = Flatten(pooled)
            product = MatMul(flat, weight)
            logits = Add(product, bias)
        }""")
    shapes = {"kernel": (16, 3, 3, 3), "weight": (16, 10), "bias": (10,)}
    shapes |= dict.fromkeys(["scale", "shift", "mean", "variance"], (16,))
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.random(shape, np.float32), name))
    onnx.save(model, path)
    return path


def optimize(source: Path, target: Path) -> Path:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return target


def main() -> int:
    FOLDER.mkdir(parents=True, exist_ok=True)
    original = Path(sys.argv[1]) if len(sys.argv) > 1 else build_classifier(FOLDER / "classifier.onnx")
    optimized = optimize(original, FOLDER / f"{original.stem}.opt.onnx")

    result = onnxproof.compare(original, optimized)
    print(f"{result.conclusion.code}: {result.conclusion.detail}")
    for region in result.regions[:10]:
        print(f"  {region.status}: {', '.join(region.left_op_chain)} -> {', '.join(region.right_op_chain)}")
    print(f"Report: {result.write_report(FOLDER).reports['html']}")
    return 0 if result.proven else 1


if __name__ == "__main__":
    sys.exit(main())
