"""Export T5, Swin and wav2vec2 at tiny width and put each through today's optimizers, as a suite of pairs.

Needs torch, transformers, onnxruntime, onnxscript, onnxsim and onnxslim. The weights are random: nothing is downloaded.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import onnxscript.optimizer
import onnxsim
import onnxslim
import torch
import transformers
from hub_exports import FirstOutput
from peers import agree

Level = ort.GraphOptimizationLevel
Sample = dict[str, Any]
NEWER_OPSET = 21


@dataclass(frozen=True)
class Architecture:
    model: Any
    sample: Sample
    axes: dict[str, dict[int, str]]  # The dynamic ones.


def t5() -> Architecture:
    """An encoder and a decoder, with RMS norms, gated Gelu and bucketed relative positions."""
    sizes = {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    config = transformers.T5Config(**sizes, feed_forward_proj="gated-gelu", use_cache=False)
    ids = np.random.default_rng(0).integers(0, 64, (2, 7))
    source, target = {0: "batch", 1: "source"}, {0: "batch", 1: "target"}
    return Architecture(
        transformers.AutoModel.from_config(config, attn_implementation="eager"),
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "decoder_input_ids": ids[:, :5].copy()},
        {"input_ids": source, "attention_mask": source, "decoder_input_ids": target},
    )


def swin() -> Architecture:
    """Attention in shifted windows, and patch merging."""
    config = transformers.SwinConfig(
        image_size=16, patch_size=2, embed_dim=8, depths=[2, 1], num_heads=[2, 2], window_size=4, mlp_ratio=2.0
    )
    return Architecture(
        transformers.AutoModel.from_config(config, attn_implementation="eager"),
        {"pixel_values": np.random.default_rng(0).standard_normal((2, 3, 16, 16), np.float32)},
        {"pixel_values": {0: "batch"}},
    )


def wav2vec2() -> Architecture:
    """Strided Convs over raw audio, a group norm, a weight-normalised positional Conv, and an encoder."""
    config = transformers.Wav2Vec2Config(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[8, 8, 8],
        conv_stride=[5, 2, 2],
        conv_kernel=[10, 3, 2],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    )
    return Architecture(
        transformers.AutoModel.from_config(config, attn_implementation="eager"),
        {"input_values": np.random.default_rng(0).standard_normal((2, 200), np.float32)},
        {"input_values": {0: "batch", 1: "samples"}},
    )


def export(build: Callable[[], Architecture], path: Path, *, dynamo: bool) -> Sample:
    torch.manual_seed(0)
    architecture = build()
    with torch.no_grad():
        for parameter in architecture.model.parameters():  # Biases start as zeros and gains as ones, which hide faults.
            parameter += 0.1 * torch.randn_like(parameter)
    if dynamo:
        shapes = {"inputs": tuple(architecture.axes.values())}
        options = {"opset_version": 18, "dynamic_shapes": shapes, "optimize": False, "external_data": False}
    else:
        options = {"opset_version": 14, "dynamic_axes": architecture.axes, "do_constant_folding": False}
    inputs = tuple(map(torch.from_numpy, architecture.sample.values()))
    names = {"input_names": list(architecture.sample), "output_names": ["output"]}
    module = FirstOutput(architecture.model, list(architecture.sample)).eval()
    torch.onnx.export(module, inputs, str(path), dynamo=dynamo, **names, **options)
    return architecture.sample


def session(path: Path, level: Any = Level.ORT_DISABLE_ALL, optimized: Path | None = None) -> Any:
    settings = ort.SessionOptions()
    settings.graph_optimization_level, settings.log_severity_level = level, 3
    settings.optimized_model_filepath = str(optimized or "")
    return ort.InferenceSession(path, settings, ["CPUExecutionProvider"])


def in_memory(optimize: Callable[[onnx.ModelProto], onnx.ModelProto]) -> Callable[[Path, Path], None]:
    return lambda source, target: onnx.save(optimize(onnx.load(source)), target)


def in_onnxruntime(level: Any, source: Path, target: Path) -> None:
    session(source, level, target)


OPTIMIZERS: dict[str, Callable[[Path, Path], None]] = {
    "ort-basic": partial(in_onnxruntime, Level.ORT_ENABLE_BASIC),
    "ort-extended": partial(in_onnxruntime, Level.ORT_ENABLE_EXTENDED),
    "ort-all": partial(in_onnxruntime, Level.ORT_ENABLE_ALL),
    "onnxsim": in_memory(lambda model: onnxsim.simplify(model)[0]),
    "onnxslim": in_memory(onnxslim.slim),
    "onnxscript": in_memory(onnxscript.optimizer.optimize),
    "version-converter": in_memory(lambda model: onnx.version_converter.convert_version(model, NEWER_OPSET)),
}


def write_pairs(folder: Path, name: str, sample: Sample) -> Iterator[dict[str, Any]]:
    """A pair is labelled equivalent if it agrees on the sample. Other results of an optimizer are left out."""
    left = folder / f"{name}.onnx"
    np.savez(folder / f"{name}.npz", **sample)
    expected, written = session(left).run(None, sample), {left.read_bytes()}
    for optimizer, optimize in OPTIMIZERS.items():
        right = folder / f"{name}.{optimizer}.onnx"
        try:
            optimize(left, right)
            is_faithful = agree(expected, session(right).run(None, sample))
        except Exception as error:  # Each optimizer raises its own.
            print(f"{right.stem}: left out, since the optimizer failed: {error}", file=sys.stderr)
            continue
        if not is_faithful:
            print(f"{right.stem}: left out, since it differs on the sample", file=sys.stderr)
        elif right.read_bytes() not in written:
            written.add(right.read_bytes())
            files = {"left": left.name, "right": right.name, "sample": f"{name}.npz"}
            yield {"id": right.stem, **files, "expect": "equivalent", "tags": [name, optimizer]}


def write_suite(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    cases: list[dict[str, Any]] = []
    for build in (t5, swin, wav2vec2):
        for dynamo in (False, True):
            name = build.__name__ + "-dynamo" * dynamo
            cases += write_pairs(folder, name, export(build, folder / f"{name}.onnx", dynamo=dynamo))
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the suite goes")
    write_suite(parser.parse_args().folder)
