"""Exports a model of Hugging Face, with its published weights. Needs torch and transformers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(name: str, head: str, sample: Mapping[str, Any], path: Path, *, dynamo: bool) -> None:
    """`head` is the class of transformers that loads it. The batch is dynamic, and so is the length of a sequence."""
    model = getattr(transformers, head).from_pretrained(name)
    model.config.use_cache = False
    inputs = {port: torch.as_tensor(value) for port, value in sample.items()}
    inputs = {port: x.float() if x.is_floating_point() else x for port, x in inputs.items()}
    lengths = {port: "target" if port.startswith("decoder") else "length" for port, x in inputs.items() if x.ndim == 2}
    axes = {port: {0: "batch", **({1: lengths[port]} if port in lengths else {})} for port in inputs}
    if dynamo:
        options = {"dynamic_shapes": {"inputs": tuple(axes.values())}, "optimize": False, "external_data": False}
    else:
        options = {"dynamic_axes": axes}
    names = {"input_names": list(inputs), "output_names": ["output"], "opset_version": 18}
    module = FirstOutput(model, list(inputs)).eval()
    torch.onnx.export(module, tuple(inputs.values()), str(path), dynamo=dynamo, **names, **options)
