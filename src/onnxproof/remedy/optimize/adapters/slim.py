"""onnxslim, with its default settings."""

from __future__ import annotations

from collections.abc import Set
from pathlib import Path

import onnx
import onnxslim
from onnxslim.core.optimization import OptimizationSettings
from onnxslim.core.pattern.registry import get_fusion_patterns

VERSION = onnxslim.__version__
_ALL_PATTERNS = "graph_fusion"  # Left on, since each of its patterns can be turned off.
_INFERENCE = "shape_infer"


def passes(variant: str) -> list[str]:
    stages = [name for name in reversed(OptimizationSettings.keys()) if name != _ALL_PATTERNS]
    return [*get_fusion_patterns(), *stages, _INFERENCE]


def run(source: Path, variant: str, off: Set[str]) -> onnx.ModelProto:
    model: onnx.ModelProto = onnxslim.slim(
        str(source),
        skip_fusion_patterns=[name for name in get_fusion_patterns() if name in off],
        skip_optimizations=sorted(off & set(OptimizationSettings.keys())),
        no_shape_infer=_INFERENCE in off,
    )
    return model
