"""ONNX element types."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np


class DType(IntEnum):
    """Numbered as in ONNX's TensorProto."""

    FLOAT32 = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    STRING = 8
    BOOL = 9
    FLOAT16 = 10
    FLOAT64 = 11
    UINT32 = 12
    UINT64 = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    BFLOAT16 = 16
    FLOAT8_E4M3FN = 17
    FLOAT8_E4M3FNUZ = 18
    FLOAT8_E5M2 = 19
    FLOAT8_E5M2FNUZ = 20
    UINT4 = 21
    INT4 = 22
    FLOAT4_E2M1FN = 23
    FLOAT8_E8M0FNU = 24
    UINT2 = 25
    INT2 = 26
    FLOAT6_E2M3FN = 27
    FLOAT6_E3M2FN = 28

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def is_float(self) -> bool:
        return "FLOAT" in self._name_

    @property
    def is_integral(self) -> bool:
        # Not `is_integer`: from Python 3.12 on, every int has that method.
        return "INT" in self._name_

    @property
    def is_numeric(self) -> bool:
        """Whether the algebra has scalars for it: floats, integers and booleans."""
        return self.is_float or self.is_integral or self is DType.BOOL

    @property
    def numpy(self) -> np.dtype[Any]:
        return _numpy(self)

    @property
    def bits(self) -> int:
        """The width of an element in a file. In an array, a narrow one takes a whole byte."""
        return _bits(self)

    @property
    def float_info(self) -> Any:
        """The `finfo` of a float type."""
        if self in (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64):
            return np.finfo(self.numpy)
        import ml_dtypes

        return ml_dtypes.finfo(self.numpy)  # type: ignore[no-untyped-call, unused-ignore]

    @property
    def precision(self) -> int:
        """The significant bits of a float type."""
        return 8 if self is DType.BFLOAT16 else int(self.float_info.nmant) + 1

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        return _limits(self)


@cache
def _numpy(dtype: DType) -> np.dtype[Any]:
    if dtype < DType.BFLOAT16:  # NumPy has all the types before it.
        return np.dtype(object if dtype is DType.STRING else dtype.label)
    import ml_dtypes  # Importing it can take longer than comparing two models.

    scalar: type[np.generic] = getattr(ml_dtypes, dtype.label)
    return np.dtype(scalar)


@cache
def _bits(dtype: DType) -> int:
    width = re.search(r"\d+", dtype.label)
    return int(width[0]) if width else 8


@cache
def _limits(dtype: DType) -> tuple[int, int]:
    if not dtype.is_integral:
        raise ValueError(f"{dtype.label} is not an integer type")
    least = 0 if dtype.label.startswith("u") else -(1 << dtype.bits - 1)
    return least, least + (1 << dtype.bits) - 1
