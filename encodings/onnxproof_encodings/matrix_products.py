"""Matrix products and Einsum."""

from __future__ import annotations

import re
from collections import Counter
from functools import reduce
from operator import mul

from onnxproof.encoding import (
    TRUE,
    DType,
    Element,
    Fails,
    Float,
    Tensor,
    Term,
    broadcast_shape,
    broadcast_to,
    encoding,
    equal,
    f32,
    in_range,
    require,
    require_each,
    total,
    transpose,
)
from onnxproof_encodings.operand_checks import expect, expect_floats, is_exactly, is_finite, require_shape


@encoding("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    expect(a.dtype is b.dtype, "operands of different types")
    expect(a.rank and b.rank, "a scalar operand")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else ()
    inner = a.shape[-1]
    require(equal(inner, b.shape[-2 if columns else -1]), "the inner sizes of a matrix product agree")
    if a.dtype in (DType.UINT32, DType.UINT64):
        require(inner >= 1, "a product of unsigned integers has terms", necessary=False)
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    left, right = (broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))

    def element(*index: Term) -> Element:
        outer, column = index[: len(batch) + len(rows)], index[len(batch) + len(rows) :]
        return total([inner], lambda k: left[[*outer, k]] * right[[*index[: len(batch)], k, *column]])

    return Tensor(a.dtype, (*batch, *rows, *columns), element)


def swap_last_axes(x: Tensor) -> Tensor:
    return transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@encoding("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: Float = f32(1),
    beta: Float = f32(1),
    transA: int = 0,
    transB: int = 0,
    opset: int = 0,
) -> Tensor:
    expect_floats(a, b, c)
    expect(alpha.finite is TRUE, "a factor that is not finite")  # A sum of no terms is never multiplied by it.
    if b.rank > 2 or (a.rank > 2 and opset < 29):
        raise Fails("operands that are not matrices")
    expect(b.rank == 2 and (a.rank == 2 or opset >= 29), "operands that are not matrices")
    product = matmul(swap_last_axes(a) if transA and a.rank > 1 else a, swap_last_axes(b) if transB else b) * alpha
    if c is None:
        return product
    addend = broadcast_to(c, product.shape)
    return product if is_exactly(beta, 0) else product + addend * beta  # With a beta of 0, not even a NaN is read.


def _labels(subscripts: str, dots: int) -> list[str]:
    """One label an axis. Those under an ellipsis are numbered."""
    expect(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", subscripts), f"the subscripts {subscripts!r}")
    before, ellipsis, after = subscripts.partition("...")
    return [*before, *(map(str, range(dots)) if ellipsis else ()), *after]


@encoding("Einsum", since=12)
def einsum(*operands: Tensor, equation: str) -> Tensor:
    expect(all(x.dtype is operands[0].dtype for x in operands), "operands of different types")
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    expect(len(terms) == len(operands), "an equation for another number of operands")
    spans = {x.rank - len(term) + 3 for term, x in zip(terms, operands, strict=True) if "..." in term}
    expect(len(spans - {0}) <= 1 and min(spans, default=0) >= 0, "ellipses of different lengths")
    dots = max(spans, default=0)
    inputs = [_labels(term, x.rank - len(term) + 3) for term, x in zip(terms, operands, strict=True)]
    uses = Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(label for label, count in uses.items() if count == 1 and label.isalpha()))
        require(right == right.lower(), "an implicit output has no capital letter", necessary=False)
    kept = _labels(right, dots)
    expect(len(set(kept)) == len(kept) and set(kept) <= set(uses), f"the output subscripts {right!r}")
    expect("..." in right or not dots, "an ellipsis that is summed over")

    sizes: dict[str, Term] = {}
    for labels, x in zip(inputs, operands, strict=True):
        expect(len(labels) == x.rank, "subscripts for another rank")
        for label, n in zip(labels, x.shape, strict=True):
            require(equal(n, x.shape[labels.index(label)]), "the axes of a diagonal have one size")
            (sizes[label],) = broadcast_shape([sizes.get(label, n)], [n])
    spread = [broadcast_to(x, [sizes[label] for label in labels]) for labels, x in zip(inputs, operands, strict=True)]
    summed = [label for label in uses if label not in kept]
    shape = [sizes[label] for label in kept]
    if len(operands) > 1:
        for label in summed:
            require(sizes[label] >= 1, "no summed axis is empty, which can crash onnxruntime", necessary=False)
    # onnxruntime multiplies two operands at a time, and sums an axis that only one of them spans first, as by
    # ReduceSum. There integers do not wrap around, and the order shows if a factor is infinite.
    spanned = [
        {label for label, n in zip(labels, x.shape, strict=True) if n is sizes[label]}
        for labels, x in zip(inputs, operands, strict=True)
    ]
    if any(len(operands) > 2 or sum(label in own for own in spanned) < 2 for label in summed) and not (
        operands[0].dtype.is_float and (len(operands) == 1 or all(map(is_finite, operands)))
    ):
        return Tensor(operands[0].dtype, shape)

    def element(*index: Term) -> Element:
        def product(*k: Term) -> Element:
            place = dict(zip([*kept, *summed], [*index, *k], strict=True))
            return reduce(
                mul, (x[[place[label] for label in labels]] for labels, x in zip(inputs, spread, strict=True))
            )

        return total([sizes[label] for label in summed], product)

    return Tensor(operands[0].dtype, shape, element)


@encoding("GroupedMatMul", since=29)
def grouped_matmul(x: Tensor, w: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0) -> Tensor:
    expect_floats(x, w, bias)
    expect(x.rank == groups.rank == 2 and w.rank == 3, "operands of these ranks")
    products = matmul(x, swap_last_axes(w) if transB else w)
    count, rows, columns = products.shape
    require_shape(groups, [rows, groups.shape[1]], "the group indices")
    require_shape(bias, [count, columns], "the bias")
    require_each(groups.shape, lambda m, s: in_range(groups[m, s], count), "group indices are in range")

    def element(m: Term, s: Term, n: Term) -> Element:
        product = products[groups[m, s], m, n]
        return product if bias is None else product + bias[groups[m, s], n]

    return Tensor(x.dtype, [*groups.shape, columns], element)
