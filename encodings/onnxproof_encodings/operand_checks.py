"""Checks of operands, and small helpers, that the neural-network operators share."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import (
    FALSE,
    TRUE,
    Float,
    Tensor,
    Term,
    Unsupported,
    as_float,
    equal,
    exists,
    known,
    reciprocal,
    require,
)

MICROSOFT = "com.microsoft"


def expect(holds: object, problem: str) -> None:
    """Makes the node opaque unless its attributes, ranks and types are as the encoding expects."""
    if not holds:
        raise Unsupported(problem)


def expect_floats(first: Tensor, *others: Tensor | None) -> None:
    expect(first.dtype.is_float, f"operands of type {first.dtype.label}")
    expect(all(other is None or other.dtype is first.dtype for other in others), "operands of different types")


def expect_finite(*attributes: Float) -> None:
    expect(all(attribute.finite is TRUE for attribute in attributes), "an attribute that is not finite")


def flag(value: int) -> bool:
    """Kernels differ in how they read any other number: some test `== 1`, others `!= 0`."""
    expect(value in (0, 1), f"{value} as a flag")
    return value == 1


def is_exactly(attribute: Float, number: int) -> bool:
    """Whether a float attribute is a small integer. Those are never taken for rounded values."""
    return attribute.finite is TRUE and attribute.real.is_const and attribute.real.data == number


def is_positive(attribute: Float) -> bool:
    """By its sign alone: a comparison would pin it as exact."""
    return attribute.finite is TRUE and (attribute.real > 0) is TRUE


def is_finite(x: Tensor) -> bool:
    """True only if the terms show that no element is NaN or infinite."""
    return exists(x.shape, lambda *index: ~x[index].finite) is FALSE


def may_be_empty(x: Tensor) -> bool:
    """Many kernels return an empty result before they have checked all of their operands."""
    return not all(known(n >= 1) for n in x.shape)


def not_known_to_run() -> None:
    """For an encoding that states shapes but not all run conditions. A left model with it bears no counterexample."""
    require(False, "its operands fit, which is not checked", necessary=False)


def require_shape(x: Tensor | None, shape: Sequence[Term | int], name: str, *, necessary: bool = True) -> None:
    """Of an operand, unless it is omitted."""
    if x is not None:
        expect(x.rank == len(shape), f"{name} of rank {x.rank}")
        for have, want in zip(x.shape, shape, strict=True):
            require(equal(have, want), f"the shape of {name} fits the other operands", necessary=necessary)


def along(vector: Tensor, axis: int, like: Tensor) -> Tensor:
    """A vector laid along one axis of another tensor's shape. The caller has checked its length."""
    return Tensor(vector.dtype, like.shape, lambda *index: vector[index[axis]])


def inverse_of_count(count: Term) -> Float:
    """Visibly finite, for a count that the caller knows not to be 0 where it matters."""
    return Float(reciprocal(as_float(count)).real)
