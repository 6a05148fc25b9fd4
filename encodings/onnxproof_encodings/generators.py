"""Tensors that are made from sizes and scalars."""

from __future__ import annotations

from onnxproof.encoding import (
    DType,
    Tensor,
    Term,
    Unsupported,
    as_computed,
    as_float,
    cast,
    encoding,
    equal,
    floor,
    known,
    maximum,
    minimum,
    require,
    simplify,
    where,
)
from onnxproof_encodings.shapes import sizes_in


@encoding("ConstantOfShape", since=9)
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    fill = as_float(0) if value is None else value.item()
    return Tensor(DType.FLOAT32 if value is None else value.dtype, sizes_in(shape), lambda *_: fill)


# `stash_type` only sets the precision in which half floats are computed.
@encoding("Range", since=11)
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    if any(operand.rank > 1 or operand.dtype is not start.dtype for operand in (start, limit, delta)):
        raise Unsupported("bounds that are not scalars of one type")
    first, last, step = start.item(), limit.item(), delta.item()
    require(~equal(step, 0), "the step of a range is not 0")
    if start.dtype.is_float:
        require(first.finite & last.finite & step.finite, "the bounds of a range are finite", necessary=False)
        # The kernel computes in doubles, where a quotient of narrower floats is whole only if the real one is.
        backwards = as_computed(first - last, DType.FLOAT64) / step
        backwards = as_computed(backwards, start.dtype) if start.dtype is DType.FLOAT64 else backwards
        length = maximum(-floor(backwards), 0)
        if _is_minus_a_count(backwards.real):
            # No solver sees this through the rounding. A longer tensor does not exist.
            length = minimum(maximum(length, 1), DType.INT64.limits[1])
        if length.is_const and length.data > 2 ** max(start.dtype.precision, DType.FLOAT32.precision):
            return Tensor(start.dtype, [length])  # The kernel keeps a running sum, which stalls.
        return Tensor(start.dtype, [length], lambda i: first + as_float(i) * step)
    count = where(simplify(step > 0), (last - first + step - 1) // step, (first - last - step - 1) // -step)
    return Tensor(start.dtype, [maximum(count, 0)], lambda i: first + i * step)


def _is_minus_a_count(real: Term) -> bool:
    """Whether it is minus an integer of at least 1 that was converted to float32, which leaves it at least 1."""
    if real.op != "mul" or not real.args[1].is_const or real.args[1].data != -1:
        return False
    rounded = real.args[0]
    is_converted = rounded.op == "apply" and rounded.data == "round_float32" and rounded.args[0].op == "real"
    return is_converted and known(rounded.args[0].args[0] >= 1)


@encoding("EyeLike", since=9)
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    target, (rows, columns) = x.dtype if dtype is None else DType(dtype), x.shape
    return Tensor(target, [rows, columns], lambda i, j: cast(equal(j, i + k), DType.BOOL, target))
