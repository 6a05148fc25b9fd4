"""onnxoptimizer, with the passes that it runs by default."""

from __future__ import annotations

from collections.abc import Set
from pathlib import Path

import onnx
import onnxoptimizer

VERSION = onnxoptimizer.__version__


def passes(variant: str) -> list[str]:
    names = [name for name in onnxoptimizer.get_fuse_and_elimination_passes() if name != "nop"]
    return sorted(names, key=lambda name: not name.startswith("fuse_"))


def run(source: Path, variant: str, off: Set[str]) -> onnx.ModelProto:
    chosen = [name for name in onnxoptimizer.get_fuse_and_elimination_passes() if name not in off]
    model: onnx.ModelProto = onnxoptimizer.optimize(onnx.load(source), chosen)
    return model
