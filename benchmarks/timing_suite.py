"""Write the pairs that timing.py measures by default, as a suite. Needs onnxruntime."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import cached_decoder
import numpy as np
import onnx
import onnxruntime as ort
from networks import residual_stack, resnet, transformer

Line = dict[str, Any]  # Of cases.jsonl.
FAULTY = "bert-base"


def networks(tiny: bool) -> dict[str, Callable[[], onnx.ModelProto]]:
    if tiny:
        encoder = partial(transformer, 1, 8, 2, 50)
        return {FAULTY: encoder, "gpt2": partial(encoder, decoder=True), "resnet50": partial(resnet, [1], 4, 16)}
    return {
        "minilm": partial(transformer, 6, 384, 12, 30522),
        "resnet50": partial(resnet, [3, 4, 6, 3], 64, 224),
        FAULTY: partial(transformer, 12, 768, 12, 30522),
        "gpt2": partial(transformer, 12, 768, 12, 50257, decoder=True),
    }


def stacks(tiny: bool, huge: bool) -> dict[str, tuple[int, int]]:
    """Layers and width."""
    if tiny:
        return {"deep-3": (3, 8), "wide": (1, 32)}
    return {"deep-200": (200, 8), "deep-2000": (2000, 8)} | ({"wide": (32, 4096)} if huge else {})


def write_optimized(folder: Path, name: str, model: onnx.ModelProto) -> Line:
    line = {"left": f"{name}.onnx", "right": f"{name}.ort-extended.onnx", "sample": f"{name}.npz"}
    onnx.save(model, folder / line["left"])
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = str(folder / line["right"])
    first = ort.InferenceSession(folder / line["left"], settings, ["CPUExecutionProvider"]).get_inputs()[0]
    rng = np.random.default_rng(0)
    if first.name == "image":
        np.savez(folder / line["sample"], image=rng.standard_normal((1, *first.shape[1:]), np.float32))
    else:
        ids = rng.integers(0, 50, (2, 16))
        np.savez(folder / line["sample"], input_ids=ids, attention_mask=np.ones_like(ids))
    return {"id": name, **line, "expect": "equivalent"}


def write_fault(folder: Path, clean: Line) -> Line:
    """Changes one element of one weight matrix, halfway through the optimized model."""
    model = onnx.load(folder / clean["right"])
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    node = products[len(products) // 2]
    values = onnx.numpy_helper.to_array(weights[node.input[1]]).copy()
    values[3, 5] += 1
    weights[node.input[1]].CopyFrom(onnx.numpy_helper.from_array(values, node.input[1]))
    name = f"{clean['id']}-fault"
    onnx.save(model, folder / f"{name}.onnx")
    return clean | {"id": name, "right": f"{name}.onnx", "expect": "different", "fault_nodes": [node.name]}


def write_stack(folder: Path, name: str, layers: int, width: int) -> Line:
    """The wide pair keeps its weights in external data."""
    paths = {side: folder / f"{name}.{side}.onnx" for side in ("left", "right")}
    for side, path in paths.items():
        with path.with_suffix(".data").open("wb") if name == "wide" else nullcontext() as data:
            path.write_bytes(residual_stack(layers, width, fused=side == "right", data=data).SerializeToString())
    return {"id": name, **{side: path.name for side, path in paths.items()}, "expect": "equivalent"}


def write_pairs(folder: Path, only: str, tiny: bool, huge: bool) -> Iterator[Line]:
    for name, build in networks(tiny).items():
        with_fault = name == FAULTY and only in f"{name}-fault"
        if only in name or with_fault:
            yield (clean := write_optimized(folder, name, build()))
            if with_fault:
                yield write_fault(folder, clean)
    for name, (layers, width) in stacks(tiny, huge).items():
        if only in name:
            yield write_stack(folder, name, layers, width)
    size = "tiny" if tiny else "7b"
    if (tiny or huge) and only in f"decoder-{size}":
        yield cached_decoder.write_pair(folder, cached_decoder.PRESETS[size]) | {"id": f"decoder-{size}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the suite goes; it takes 2.8 GB")
    parser.add_argument("--only", default="", metavar="TEXT", help="pairs whose id holds this")
    parser.add_argument("--tiny", action="store_true", help="the same kinds of pair at toy sizes")
    parser.add_argument("--huge", action="store_true", help="also `wide` and `decoder-7b`, which take 38 GB")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps(line) + "\n" for line in write_pairs(options.folder, options.only, options.tiny, options.huge)]
    (options.folder / "cases.jsonl").write_text("".join(lines), encoding="utf-8")
