"""Elementwise arithmetic."""

from __future__ import annotations

from onnxproof.encoding import Tensor, elementwise, encoding, equal, require_each, truncated_quotient


@encoding("Add", since=7, any_rank=True)
def add(a: Tensor, b: Tensor) -> Tensor:
    return a + b


@encoding("Mul", since=7, any_rank=True)
def mul(a: Tensor, b: Tensor) -> Tensor:
    return a * b


@encoding("Div", since=7, any_rank=True)
def div(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.is_float:
        return a / b
    require_each(b.shape, lambda *i: ~equal(b[i], 0), "an integer divisor is not 0")
    return elementwise(truncated_quotient, a, b)
