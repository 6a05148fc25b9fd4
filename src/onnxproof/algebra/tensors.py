"""A tensor is a type, a shape of symbolic sizes, and a function from an index to an element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from onnxproof.algebra import floats, scalars
from onnxproof.algebra.elements import Element, as_element
from onnxproof.algebra.exactness import is_constant
from onnxproof.algebra.floats import Float
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scalars import equal, is_number
from onnxproof.algebra.scope import Unsupported, known, require, simplify
from onnxproof.algebra.terms import Term, lift
from onnxproof.model.dtypes import DType

Shape = Sequence[Term | int]
_MOST_LISTED = 4096


class NoSuchAxis(Unsupported):
    """The node names an axis that the tensor lacks. To a proof it is opaque; a counterexample may say that it fails."""

    def __init__(self, axis: int, rank: int) -> None:
        super().__init__(f"axis {axis} of a tensor of rank {rank}")
        self.axis, self.rank = axis, rank


class ValuesUnknown(Unsupported):
    """An element was asked of a tensor that has only a type and a shape."""


class Tensor:
    """`element(*index)` gives the values; without it they are unknown, and only the type and shape are stated.

    An element read out of range is arbitrary: guard such a read with `where`, or exclude it with a run condition.
    `finite` says of unknown values that none is NaN or infinite.
    """

    finite = False

    def __init__(
        self, dtype: DType, shape: Shape, element: Callable[..., Element] | None = None, *, finite: bool = False
    ) -> None:
        self.dtype, self.finite = dtype, finite
        self.shape: tuple[Term, ...] = tuple(simplify(n) for n in shape)
        self._element = element
        self._elements: dict[tuple[Term, ...], Element] = {}

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Term | int | Sequence[Term | int]) -> Element:
        place = tuple(map(lift, (index,) if isinstance(index, Term | int) else index))
        if len(place) != self.rank:
            raise TypeError(f"{len(place)} indices for a tensor of rank {self.rank}")
        if place not in self._elements:
            if self._element is None:
                raise ValuesUnknown("its values have no encoding")
            self._elements[place] = as_element(self._element(*place), self.dtype)
        return self._elements[place]

    @property
    def is_constant(self) -> bool:
        """Whether all of its numbers follow from stored tensors and sizes alone."""
        element = self[axes(self.shape)]
        return is_constant([element.real if isinstance(element, Float) else element])

    def axis(self, axis: int) -> int:
        """An axis that may count from the end, as one that counts from the start."""
        if not -self.rank <= axis < self.rank:
            if not all(known(n >= 1) for n in self.shape):  # A kernel may return an empty result before it looks.
                raise Unsupported(f"axis {axis} of a tensor of rank {self.rank}, which may be empty")
            raise NoSuchAxis(axis, self.rank)
        return axis % self.rank

    def elements(self) -> list[Element]:
        """All elements in row-major order, of a small tensor of static shape, such as a Reshape's target."""
        sizes = [static(n, "an operand of dynamic length") for n in self.shape]
        if static(size_of(sizes), "") > _MOST_LISTED:
            raise Unsupported("an operand too long to list")
        return [self[place] for place in product(*map(range, sizes))]

    def item(self) -> Element:
        """The only element."""
        if not all(is_number(n, 1) for n in self.shape):
            raise Unsupported("an operand that is not a single element")
        return self[(0,) * self.rank]

    def ints(self) -> list[int]:
        """The elements, which must be constants, such as axes."""
        return [static(element, "an operand that is not a constant") for element in self.elements()]

    def numbers(self) -> list[float]:
        """The elements of a constant float tensor. They then count as exact, never as rounded."""
        values = [floats.literal(floats.as_float(element)) for element in self.elements()]
        if any(value is None for value in values):
            raise Unsupported("an operand that is not a constant")
        return [value for value in values if value is not None]

    def map(self, function: Callable[[Element], Element], dtype: DType | None = None) -> Tensor:
        return Tensor(dtype or self.dtype, self.shape, lambda *index: function(self[index]))

    def __add__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a + b, self, other)

    def __radd__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a + b, other, self)

    def __sub__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a - b, self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a - b, other, self)

    def __mul__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a * b, self, other)

    def __rmul__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a * b, other, self)

    def __truediv__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a / b, self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return elementwise(lambda a, b: a / b, other, self)

    def __neg__(self) -> Tensor:
        return self.map(lambda x: -x)


def static(size: Element, problem: str) -> int:
    """The value of an integer term that must be a constant for the encoding to apply."""
    term = None if isinstance(size, Float) else simplify(size)
    if term is None or not term.is_const:
        raise Unsupported(problem)
    return int(term.data)


def size_of(shape: Shape) -> Term:
    result = lift(1)
    for n in shape:
        result = result * n
    return result


def _broadcast_size(a: Term, b: Term) -> Term:
    if a is b or is_number(b, 1):
        return a
    if is_number(a, 1):
        return b
    require(equal(a, b) | equal(a, 1) | equal(b, 1), "the operands' shapes broadcast")
    if a.is_const or b.is_const:
        return a if a.is_const else b
    if known(equal(b, 1) | equal(a, b)):
        return a
    return b if known(equal(a, 1) | equal(a, b)) else scalars.ite(equal(a, 1), b, a)


def broadcast_shape(*shapes: Shape) -> tuple[Term, ...]:
    """The shape to which all broadcast, as in numpy. Requires that they do."""
    rank = max(map(len, shapes))
    result = [lift(1)] * rank
    for shape in shapes:
        for axis, n in enumerate(shape, rank - len(shape)):
            result[axis] = _broadcast_size(result[axis], simplify(n))
    return tuple(result)


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    """`x` repeated to a shape. Requires that each of its axes is 1 or already of that size."""
    target = tuple(map(simplify, shape))
    if x.shape == target:
        return x
    if x.rank > len(target):
        raise Unsupported("an operand of too high a rank to broadcast")
    skipped = len(target) - x.rank
    repeats = []
    for have, want in zip(x.shape, target[skipped:], strict=True):
        require(equal(have, want) | equal(have, 1), "the operands' shapes broadcast")
        repeats.append(equal(have, 1) & (is_number(have, 1) or not known(equal(have, want))))

    def element(*index: Term) -> Element:
        return x[[scalars.ite(repeat, 0, i) for repeat, i in zip(repeats, index[skipped:], strict=True)]]

    return Tensor(x.dtype, target, element)


def elementwise(function: Callable[..., Element], *operands: Any, dtype: DType | None = None) -> Tensor:
    """A function of the broadcast operands' elements. An operand that is no Tensor is passed as it is.

    Without `dtype`, the tensors must have one type, which the result has too.
    """
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if dtype is None and any(tensor.dtype is not tensors[0].dtype for tensor in tensors):
        raise Unsupported("operands of different types")
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    spread = [broadcast_to(operand, shape) if isinstance(operand, Tensor) else operand for operand in operands]

    def element(*index: Term) -> Element:
        return function(*(operand[index] if isinstance(operand, Tensor) else operand for operand in spread))

    return Tensor(dtype or tensors[0].dtype, shape, element)
