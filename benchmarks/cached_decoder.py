"""Writes a float16 decoder with a key-value cache and its fused form, as a suite of one pair, at any size.

The left model is in elementary operators, as an exporter leaves it. The right one is as onnxruntime-genai builds it:
packed projections, GroupQueryAttention, fused norms, and no `position_ids`. Weights are random, and go to external
data one tensor at a time.
"""

from __future__ import annotations

import argparse
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

EPSILON = float(np.float16(1e-5))


@dataclass(frozen=True)
class Sizes:
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    feed_forward: int
    vocabulary: int
    positions: int

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    @property
    def parameters(self) -> int:
        attention = 2 * self.width * (self.heads + self.kv_heads) * self.head_size
        layer = attention + 3 * self.width * self.feed_forward + 2 * self.width
        return self.layers * layer + 2 * self.vocabulary * self.width + self.width


PRESETS = {
    "tiny": Sizes(2, 2, 1, 16, 48, 50, 64),
    "135m": Sizes(30, 9, 3, 64, 1536, 24000, 8192),
    "1b": Sizes(22, 32, 4, 64, 5632, 32000, 2048),
    "7b": Sizes(32, 32, 8, 128, 14336, 32000, 8192),
}


def served(sizes: Sizes) -> list[str]:
    """The assumptions under which the two models agree."""
    return [
        "batch == 1",
        "past >= 0",
        "total == past + sequence",
        f"total <= {sizes.positions}",
        "attention_mask == 1",
        "position_ids counts from past",
    ]


def draw(name: str, *shape: int) -> NDArray[np.float16]:
    """The weight of this name, which is the same in both models. A vector is a norm's gain."""
    values = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32)
    values -= 0.5
    values *= (12 / shape[0]) ** 0.5 if len(shape) > 1 else 0.2
    values += len(shape) == 1
    return values.astype(np.float16)


class Builder:
    """One of the two graphs, under construction."""

    def __init__(self, sizes: Sizes, data: BinaryIO) -> None:
        self.sizes, self._data = sizes, data
        self.graph = helper.make_graph([], "decoder", [], [])
        self.input("input_ids", TensorProto.INT64, ["batch", "sequence"])
        self.input("attention_mask", TensorProto.INT64, ["batch", "total"])
        for layer in range(sizes.layers):
            for kind in ("key", "value"):
                shape = ["batch", sizes.kv_heads, "past", sizes.head_size]
                self.input(f"past.{layer}.{kind}", TensorProto.FLOAT16, shape)
        frequencies = 10000.0 ** -(np.arange(0, sizes.head_size, 2) / sizes.head_size)
        angles = np.outer(np.arange(sizes.positions), frequencies)
        self.tables = [self.store(f.__name__, f(angles).astype(np.float16)) for f in (np.cos, np.sin)]
        self.scale = float(np.float16(sizes.head_size**-0.5))

    def input(self, name: str, element: int, shape: Sequence[int | str]) -> None:
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))

    def output(self, name: str, value: str, shape: Sequence[int | str]) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name], name))
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape))

    def present(self, layer: int, key: str, value: str) -> None:
        for kind, cache in (("key", key), ("value", value)):
            self.output(f"present.{layer}.{kind}", cache, ["batch", self.sizes.kv_heads, "all", self.sizes.head_size])

    def store(self, name: str, array: NDArray[np.float16]) -> str:
        tensor = self.graph.initializer.add(name=name, dims=array.shape, data_type=TensorProto.FLOAT16)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=Path(self._data.name).name)
        tensor.external_data.add(key="offset", value=str(self._data.tell()))
        tensor.external_data.add(key="length", value=str(self._data.write(array.astype("<f2", copy=False).data)))
        return name

    def weight(self, name: str, *shape: int) -> str:
        return self.store(name, draw(name, *shape))

    def nodes(self, op_type: str, count: int, *inputs: str | float | list[int], **attributes: Any) -> list[str]:
        """A node with so many outputs. A number or a list among its inputs becomes a constant."""
        name = f"{op_type}_{len(self.graph.node)}"
        names = [operand if isinstance(operand, str) else self._literal(operand) for operand in inputs]
        outputs = [f"{name}_{slot}" for slot in range(count)]
        self.graph.node.append(helper.make_node(op_type, names, outputs, name, **attributes))
        return outputs

    def node(self, op_type: str, *inputs: str | float | list[int], **attributes: Any) -> str:
        return self.nodes(op_type, 1, *inputs, **attributes)[0]

    def _literal(self, value: float | list[int]) -> str:
        name = f"literal {value}"
        if all(tensor.name != name for tensor in self.graph.initializer):
            array = np.array(value, np.float16 if isinstance(value, float) else np.int64)
            self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def linear(self, x: str, name: str, inputs: int, outputs: int) -> str:
        return self.node("MatMul", x, self.weight(name, inputs, outputs))

    def embedded(self) -> str:
        table = draw("embedding", self.sizes.width, self.sizes.vocabulary).reshape(-1, self.sizes.width)
        return self.node("Gather", self.store("embedding", table), "input_ids")

    def feed_forward(self, x: str, layer: int) -> str:
        width, inner = self.sizes.width, self.sizes.feed_forward
        gate, up = (self.linear(x, f"{layer}.{name}", width, inner) for name in ("gate", "up"))
        gated = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.linear(gated, f"{layer}.down", inner, width)

    def finish(self, normed: str) -> onnx.ModelProto:
        logits = self.linear(normed, "head", self.sizes.width, self.sizes.vocabulary)
        self.output("logits", logits, ["batch", "sequence", self.sizes.vocabulary])
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, ir_version=9, opset_imports=opsets)


def _norm(net: Builder, x: str, name: str) -> str:
    mean = net.node("ReduceMean", net.node("Pow", x, 2.0), [-1])
    inverse = net.node("Div", 1.0, net.node("Sqrt", net.node("Add", mean, EPSILON)))
    return net.node("Mul", net.weight(name, net.sizes.width), net.node("Mul", x, inverse))


def _mask_bias(net: Builder, window: int | None) -> str:
    """0 where a query sees a key, and -inf elsewhere."""
    past, new = (net.node("Gather", net.node("Shape", x), k) for x, k in (("past.0.key", 2), ("input_ids", 1)))
    total = net.node("Add", past, new)
    keys, queries = net.node("Range", 0, total, 1), net.node("Unsqueeze", net.node("Range", past, total, 1), [1])
    visible = net.node("LessOrEqual", keys, queries)
    if window is not None:
        visible = net.node("And", visible, net.node("Greater", keys, net.node("Sub", queries, window)))
    is_token = net.node("Unsqueeze", net.node("Cast", "attention_mask", to=TensorProto.BOOL), [1, 2])
    return net.node("Where", net.node("And", visible, is_token), 0.0, -np.inf)


def _attention(net: Builder, x: str, layer: int, waves: Sequence[str], bias: str) -> str:
    sizes = net.sizes

    def projected(name: str, heads: int) -> str:
        flat = net.linear(x, f"{layer}.{name}", sizes.width, heads * sizes.head_size)
        return net.node("Transpose", net.node("Reshape", flat, [0, 0, heads, sizes.head_size]), perm=[0, 2, 1, 3])

    def rotated(y: str) -> str:
        first, second = net.nodes("Split", 2, y, axis=-1, num_outputs=2)
        turned = net.node("Concat", net.node("Neg", second), first, axis=-1)
        return net.node("Add", net.node("Mul", y, waves[0]), net.node("Mul", turned, waves[1]))

    def repeated(cache: str) -> str:
        copies = net.node("Expand", net.node("Unsqueeze", cache, [2]), [1, 1, sizes.heads // sizes.kv_heads, 1, 1])
        return net.node("Reshape", copies, [0, sizes.heads, -1, sizes.head_size])

    queries = rotated(projected("q", sizes.heads))
    keys = net.node("Concat", f"past.{layer}.key", rotated(projected("k", sizes.kv_heads)), axis=2)
    values = net.node("Concat", f"past.{layer}.value", projected("v", sizes.kv_heads), axis=2)
    net.present(layer, keys, values)
    scores = net.node("MatMul", queries, net.node("Transpose", repeated(keys), perm=[0, 1, 3, 2]))
    shares = net.node("Softmax", net.node("Add", net.node("Mul", scores, net.scale), bias), axis=-1)
    mixed = net.node("MatMul", net.node("Where", net.node("IsNaN", shares), 0.0, shares), repeated(values))
    return net.node("Reshape", net.node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, sizes.width])


def exported(sizes: Sizes, data: BinaryIO, window: int | None = None) -> onnx.ModelProto:
    net = Builder(sizes, data)
    net.input("position_ids", TensorProto.INT64, ["batch", "sequence"])
    halves = (net.node("Gather", table, "position_ids") for table in net.tables)
    waves = [net.node("Unsqueeze", net.node("Concat", half, half, axis=-1), [1]) for half in halves]
    x, bias = net.embedded(), _mask_bias(net, window)
    for layer in range(sizes.layers):
        mixed = _attention(net, _norm(net, x, f"{layer}.norm"), layer, waves, bias)
        x = net.node("Add", x, net.linear(mixed, f"{layer}.o", sizes.width, sizes.width))
        x = net.node("Add", x, net.feed_forward(_norm(net, x, f"{layer}.second_norm"), layer))
    return net.finish(_norm(net, x, f"{sizes.layers}.norm"))


def fused(sizes: Sizes, data: BinaryIO, window: int | None = None) -> onnx.ModelProto:
    net = Builder(sizes, data)

    def added_and_normed(x: str, change: str, name: str) -> tuple[str, str]:
        operands = x, change, net.weight(name, sizes.width)
        outputs = net.nodes("SkipSimplifiedLayerNormalization", 4, *operands, epsilon=EPSILON, domain="com.microsoft")
        net.graph.node[-1].output[1:3] = ["", ""]
        return outputs[3], outputs[0]

    counts = net.node("ReduceSum", "attention_mask", [1], keepdims=0)
    last = net.node("Cast", net.node("Sub", counts, 1), to=TensorProto.INT32)
    total = net.node("Cast", net.node("Gather", net.node("Shape", "attention_mask"), 1), to=TensorProto.INT32)
    options = {"num_heads": sizes.heads, "kv_num_heads": sizes.kv_heads, "scale": net.scale, "do_rotary": 1}
    options |= {"local_window_size": window or -1}
    x = net.embedded()
    normed = net.node("SimplifiedLayerNormalization", x, net.weight("0.norm", sizes.width), epsilon=EPSILON)
    for layer in range(sizes.layers):
        parts = (("q", sizes.heads), ("k", sizes.kv_heads), ("v", sizes.kv_heads))
        matrix = np.hstack([draw(f"{layer}.{name}", sizes.width, heads * sizes.head_size) for name, heads in parts])
        packed = net.node("MatMul", normed, net.store(f"{layer}.qkv", matrix))
        operands = packed, "", "", f"past.{layer}.key", f"past.{layer}.value", last, total, *net.tables
        mixed, keys, values = net.nodes("GroupQueryAttention", 3, *operands, domain="com.microsoft", **options)
        net.present(layer, keys, values)
        attended = net.linear(mixed, f"{layer}.o", sizes.width, sizes.width)
        x, normed = added_and_normed(x, attended, f"{layer}.second_norm")
        x, normed = added_and_normed(x, net.feed_forward(normed, layer), f"{layer + 1}.norm")
    return net.finish(normed)


def sample(sizes: Sizes, past: int, new: int) -> dict[str, NDArray[Any]]:
    """What a server feeds the left model for so many new tokens."""
    rng = np.random.default_rng(0)
    shape = 1, sizes.kv_heads, past, sizes.head_size
    caches = [f"past.{layer}.{kind}" for layer in range(sizes.layers) for kind in ("key", "value")]
    return {
        "input_ids": rng.integers(sizes.vocabulary, size=(1, new)),
        "attention_mask": np.ones((1, past + new), np.int64),
        "position_ids": np.arange(past, past + new)[None],
        **{name: rng.standard_normal(shape).astype(np.float16) for name in caches},
    }


def write_pair(folder: Path, sizes: Sizes, windows: Sequence[int | None] = (None, None)) -> dict[str, Any]:
    """Returns the pair's line in a suite. `windows` are the keys that a query sees, in each model."""
    folder.mkdir(parents=True, exist_ok=True)
    for build, window in zip((exported, fused), windows, strict=True):
        with (folder / f"{build.__name__}.data").open("wb") as data:
            onnx.save(build(sizes, data, window), folder / f"{build.__name__}.onnx")
    np.savez(folder / "sample.npz", **sample(sizes, past=3, new=1))
    files = {"left": "exported.onnx", "right": "fused.onnx", "sample": "sample.npz"}
    return {"id": "cached-decoder", **files, "expect": "equivalent", "assume": served(sizes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=PRESETS, default="tiny")
    for field in fields(Sizes):
        parser.add_argument(f"--{field.name.replace('_', '-')}", type=int, help="in place of that of --size")
    arguments = vars(parser.parse_args())
    chosen = {field.name: arguments[field.name] for field in fields(Sizes) if arguments[field.name] is not None}
    sizes = replace(PRESETS[arguments["size"]], **chosen)
    if min(chosen.values(), default=1) < 1 or sizes.heads % sizes.kv_heads or sizes.head_size % 16:
        parser.error("sizes are positive, --kv-heads divides --heads, and --head-size is a multiple of 16")
    print(f"{sizes.parameters:,} parameters, {4 * sizes.parameters / 1e9:.1f} GB for the pair", flush=True)
    case = write_pair(arguments["folder"], sizes)
    (arguments["folder"] / "cases.jsonl").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    main()
