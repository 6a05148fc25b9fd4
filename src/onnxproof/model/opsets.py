"""Which operators each opset has. The table is frozen, so that no verdict depends on the installed onnx."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

Availability = Literal["standard", "runtime", "missing", "unknown"]

_IMPURE = {
    "": {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"},
    # The last two run a compiled graph that cannot be inspected.
    "com.microsoft": {"BiasDropout", "BitmaskBiasDropout", "BitmaskDropout", "Sampling", "EPContext", "Snpe"},
}


class Signature(NamedTuple):
    inputs: range  # How many a node may have.
    outputs: range
    required: list[str]  # Attributes.
    optional: list[str]


def newest_opset(domain: str) -> int | None:
    """The newest version of a domain that the table describes."""
    newest: int | None = _table()["newest"].get(domain)
    return newest


def since_version(domain: str, op_type: str, opset: int) -> int | None:
    """The version at which the definition in force under `opset` began; None if the table has none."""
    return _lookup("standard", domain, op_type, opset) or _lookup("runtime", domain, op_type, opset)


def availability(domain: str, op_type: str, opset: int) -> Availability:
    """Whether ONNX defines the operator at this opset, only onnxruntime does, or neither does.

    Nothing is known of a domain that is not ONNX's own, or of an opset newer than the table.
    """
    if domain not in _table()["standard"] or opset > _table()["newest"][domain]:
        return "unknown"
    if _lookup("standard", domain, op_type, opset):
        return "standard"
    return "runtime" if _lookup("runtime", domain, op_type, opset) else "missing"


def signature(domain: str, op_type: str, opset: int) -> Signature | None:
    """The form of a node of a standard operator."""
    since = _lookup("standard", domain, op_type, opset)
    if since is None:
        return None
    inputs, outputs, required, optional = _table()["signatures"][domain][f"{op_type}-{since}"]
    return Signature(range(inputs[0], inputs[1] + 1), range(outputs[0], outputs[1] + 1), required, optional)


def is_random(domain: str, op_type: str) -> bool:
    """Whether equal inputs may give different outputs. Dropout is left out: it depends on its inputs."""
    return op_type in _IMPURE.get(domain, ())


@cache
def _lookup(source: str, domain: str, op_type: str, opset: int) -> int | None:
    if opset > _table()["newest"].get(domain, 0):
        return None
    history: list[int] = _table()[source].get(domain, {}).get(op_type, [])
    begun = [version for version in history if abs(version) <= opset]
    return begun[-1] if begun and begun[-1] > 0 else None  # A negative version removed the operator.


@cache
def _table() -> Any:
    return json.loads(Path(__file__).with_name("opsets.json").read_bytes())
