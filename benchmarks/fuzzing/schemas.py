"""What onnxruntime's operator schemas and CPU kernels allow, and random values to match."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache
from math import prod
from random import Random
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema, get_all_opkernel_def

Schema = Any  # onnxruntime's OpSchema.
DTYPES = {f"tensor({name.lower()})": code for name, code in TensorProto.DataType.items() if code}
OLDEST_OPSET = 7


@cache
def _versions() -> dict[tuple[str, str], list[Schema]]:
    versions = defaultdict(list)
    for schema in sorted(get_all_operator_schema(), key=lambda s: (s.domain, s.name, s.since_version)):
        versions[schema.domain, schema.name].append(schema)
    return dict(versions)


@cache
def _kernels() -> dict[tuple[str, str], list[Any]]:
    kernels = defaultdict(list)
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            kernels[kernel.domain, kernel.op_name].append(kernel)
    return dict(kernels)


@cache
def newest_opset() -> int:
    return max(versions[-1].since_version for (domain, _), versions in _versions().items() if not domain)


@cache
def runnable_schemas() -> list[Schema]:
    """Each version of each operator that has a CPU kernel, and takes no subgraph."""
    return [
        schema
        for key, versions in _versions().items()
        for schema in versions
        if key in _kernels()
        and key[0] in ("", "com.microsoft", "ai.onnx.ml")
        and not any(attribute.type.name == "GRAPH" for attribute in schema.attributes.values())
    ]


def schema_of(domain: str, op_type: str, opset: int) -> Schema | None:
    earlier = [schema for schema in _versions().get((domain, op_type), ()) if schema.since_version <= opset]
    return earlier[-1] if earlier else None


def opsets_around_changes(op_type: str) -> list[int]:
    """The opsets of the default domain in which the operator changed, those just before, and the two ends."""
    changes = {schema.since_version for schema in _versions().get(("", op_type), ())}
    around = {*changes, *(n - 1 for n in changes), OLDEST_OPSET, newest_opset()}
    return sorted(n for n in around if n >= OLDEST_OPSET)


def random_dtype(random: Random, schema: Schema, parameter: Any) -> np.dtype:
    """A type for a formal input: mostly one with a kernel, sometimes any that the schema allows, rarely any at all."""
    allowed = sorted(DTYPES.keys() & parameter.types)
    kernels = _kernels().get((schema.domain, schema.name), ())
    implemented = {name for kernel in kernels for name in kernel.type_constraints.get(parameter.typeStr, ())}
    usual = [name for name in allowed if name in implemented]
    names = random.choices([usual, allowed, []], [16, 3, 1])[0] or allowed or sorted(DTYPES)
    if "tensor(float)" in names and random.random() < 0.25:
        return np.dtype(np.float32)
    return helper.tensor_dtype_to_np_dtype(DTYPES[random.choice(names)])


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "O":
        return np.array([str(value) for value in array.flat], object).reshape(array.shape)
    if array.dtype.kind in "Oc":
        return np.ones(array.shape).astype(dtype)
    with np.errstate(all="ignore"):
        numbers = np.nan_to_num(array.astype(float), posinf=9, neginf=-9)
        return np.asarray(np.abs(numbers) if dtype.kind == "u" else numbers).astype(dtype)


def random_array(random: Random, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Floats are multiples of a quarter, so that their sums and products are exact. Integers may serve as indices."""
    if dtype.kind == "f":
        values = [random.randint(-8, 8) / 4 for _ in range(prod(shape))]
    else:
        low, high = random.choice([(0, 1), (0, 2), (1, 3), (-2, 4)])
        values = [random.randint(low, high) for _ in range(prod(shape))]
    return converted(np.array(values).reshape(shape), dtype)


def _words(attribute: Any) -> list[str]:
    """The values that a string attribute's description seems to name, and one that it does not."""
    quoted = re.findall(r"""['"`](\w+)['"`]""", attribute.description)
    return [*quoted, *re.findall(r"\b[A-Z][A-Z_]{2,}\b", attribute.description), "other"]


def random_attribute(random: Random, attribute: Any, current: Any) -> Any:
    """A value of the attribute's type, often near the current one. None for a type that is not drawn."""
    numbers = [0, 1, 1, 2, 2, 3, 4, -1, -1, -2, -3, 8]
    reals = [0.0, 1.0, 0.5, 2.0, -1.0, 0.25, -0.5, 3.0]
    match attribute.type.name:
        case "INT" if attribute.name in ("to", "dtype", "output_dtype", "output_datatype", "stash_type"):
            return random.choice([1, 1, 6, 7, 10, 11, *DTYPES.values()])
        case "INT":
            return random.choice([0, 1, random.choice(numbers)])
        case "FLOAT":
            return random.choice([*reals, *reals, float("inf"), float("nan")])
        case "STRING":
            return random.choice(_words(attribute))
        case "STRINGS":
            return random.choices(["Relu", "Tanh", "Sigmoid", "other"], k=random.randint(1, 4))
        case "INTS" | "FLOATS" as kind:
            pool = numbers if kind == "INTS" else reals
            if current and random.random() < 0.7:
                place = random.randrange(len(current))
                return [*current[:place], random.choice(pool), *current[place + 1 :]]
            return random.choices(random.choice([pool, pool[:1], pool[1:5]]), k=random.choice([0, 1, 1, 2, 2, 3, 4, 4]))
        case "TENSOR":
            dtype = helper.tensor_dtype_to_np_dtype(random.choice([1, 1, 7, *DTYPES.values()]))
            return numpy_helper.from_array(random_array(random, random.choice([(), (1,), (1,), (1, 1), (2,)]), dtype))
    return None
