"""Write identities from the literature, each with a wrong twin, as a suite of pairs.

The prover has no rule for any, so they measure how general it is. Every label is confirmed in onnxruntime.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from identity_rounds.formulas import Identity, model

ROUNDS = ("first", "second", "third", "fourth", "fifth")
SIZES = {"n": 3, "m": 5, "t": 6, "u": 4, "h": 6, "w": 8}
TRIALS = 8


def identities(round_name: str) -> list[Callable[[], Identity]]:
    module = import_module(f"identity_rounds.{round_name}")
    own = (found for name, found in vars(module).items() if callable(found) and not name.startswith("_"))
    return [found for found in own if found.__module__ == module.__name__]


def samples(left: onnx.ModelProto) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for _ in range(TRIALS):
        inputs = {}
        for value in left.graph.input:
            declared = value.type.tensor_type
            shape = [dim.dim_value or SIZES[dim.dim_param] for dim in declared.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
            drawn = 1.5 * rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 4, shape)
            inputs[value.name] = drawn.astype(dtype)
        yield inputs


def first_difference(left: onnx.ModelProto, right: onnx.ModelProto) -> dict[str, Any] | None:
    """An input on which onnxruntime, with its optimizations off, gives the two models different results."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    sessions = [onnxruntime.InferenceSession(side.SerializeToString(), options) for side in (left, right)]
    for inputs in samples(left):
        a, b = (session.run(None, inputs)[0] for session in sessions)
        if a.shape != b.shape or not np.allclose(a, b, rtol=2e-3, atol=2e-3, equal_nan=True):
            return inputs
    return None


def write_cases(folder: Path, make: Callable[[], Identity]) -> Iterator[dict[str, Any]]:
    """Writes an identity and its twin, and gives their lines of cases.jsonl."""
    identity, name = make(), make.__name__.replace("_", "-")
    left = model(identity, identity.left)
    onnx.save(left, folder / f"{name}.left.onnx")
    for case, formula in ((name, identity.right), (f"{name}-wrong", identity.twin)):
        right = model(identity, formula)
        witness = first_difference(left, right)
        if (witness is None) != (case == name):
            raise SystemExit(f"onnxruntime contradicts the label of {case}")
        onnx.save(right, folder / f"{case}.right.onnx")
        line = {"id": case, "left": f"{name}.left.onnx", "right": f"{case}.right.onnx", "note": make.__doc__}
        if witness is None:
            yield line | {"expect": "equivalent"}
        else:
            np.savez(folder / f"{case}.npz", **witness)
            yield line | {"expect": "different", "witness": f"{case}.npz"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the suite goes")
    parser.add_argument("--round", choices=ROUNDS, action="append", help="write only this round (default: all)")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    makers = [make for name in arguments.round or ROUNDS for make in identities(name)]
    cases = [case for make in makers for case in write_cases(arguments.folder, make)]
    (arguments.folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
