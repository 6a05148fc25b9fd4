"""onnxsim, with its default settings."""

from __future__ import annotations

import os
from collections.abc import Set
from pathlib import Path

import onnx
import onnxsim
from onnxsim import onnxsim_cpp2py_export as native

VERSION = onnxsim.__version__.removeprefix("v")
_ALSO_RUN = "fuse_matmul_add_bias_into_gemm_batched"  # It is not in the list of default passes, but is one.
_FOLDING, _INFERENCE = "constant_folding", "shape_inference"  # Each has a switch of its own: `skip_...`.
_ITS_OWN_METADATA = "onnxsim."

os.environ["ONNXSIM_CERTIFY"] = "0"  # Its own check takes seconds, and does not change the graph.


def passes(variant: str) -> list[str]:
    native._list_other_optimizers()  # Until this registers them, the list lacks onnxsim's own passes.
    names = [name for name in native._list_optimizers() if name != "nop"]
    return [*sorted([*names, _ALSO_RUN], key=lambda name: not name.startswith("fuse_")), _FOLDING, _INFERENCE]


def run(source: Path, variant: str, off: Set[str]) -> onnx.ModelProto:
    model: onnx.ModelProto
    model, _ = onnxsim.simplify(
        str(source),
        skipped_optimizers=sorted(off - {_FOLDING, _INFERENCE}),
        skip_constant_folding=_FOLDING in off,
        skip_shape_inference=_INFERENCE in off,
    )
    # It records its options there, so that one graph would look like a new result in each trial.
    for entry in [entry for entry in model.metadata_props if entry.key.startswith(_ITS_OWN_METADATA)]:
        model.metadata_props.remove(entry)
    return model
