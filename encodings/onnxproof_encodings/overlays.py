"""Operators that put blocks or pooled values back into an image."""

from __future__ import annotations

from onnxproof.encoding import (
    Element,
    Tensor,
    Term,
    all_of,
    encoding,
    equal,
    flatten,
    in_range,
    require,
    require_each,
    reshape,
    simplify,
    size_of,
    total,
    where,
)
from onnxproof_encodings.gathering import scatter_elements
from onnxproof_encodings.operand_checks import expect, expect_floats, require_shape
from onnxproof_encodings.shapes import listed
from onnxproof_encodings.windows import Ints, windows


@encoding("Col2Im", since=18)
def columns_to_image(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    """Each column is what a window would read at one place. Where windows overlap, their values add up."""
    expect_floats(x)
    batch, rows, columns = x.shape
    sizes, kernel = listed(image_shape), listed(block_shape)
    expect(len(sizes) == 2 or max(dilations or [1]) == 1, "dilation along other than two axes")
    axes = windows(sizes, kernel, "NOTSET", pads, strides, dilations)
    places = [simplify(axis.slack // axis.stride + 1) for axis in axes]
    # onnxruntime checks little of this.
    fits = all_of(n >= 1 for n in (*sizes, *kernel, *places, *x.shape)) & equal(columns, size_of(places))
    require(fits & equal(rows % size_of(kernel), 0), "the columns fit the image and the blocks", necessary=False)

    def element(n: Term, c: Term, *pixel: Term) -> Element:
        def share(*taps: Term) -> Element:
            offsets = [i + axis.before - k * axis.dilation for axis, i, k in zip(axes, pixel, taps, strict=True)]
            place = [offset // axis.stride for axis, offset in zip(axes, offsets, strict=True)]
            on_grid = all_of(equal(offset % axis.stride, 0) for axis, offset in zip(axes, offsets, strict=True))
            value = x[n, c * size_of(kernel) + flatten(taps, kernel), flatten(place, places)]
            return where(on_grid & all_of(map(in_range, place, places)), value, 0)

        return total(kernel, share)

    return Tensor(x.dtype, [batch, simplify(rows // size_of(kernel)), *sizes], element)


@encoding("MaxUnpool", since=9)
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    """An index counts through the whole result."""
    expect_floats(x)
    expect(x.rank <= 5 and min(kernel_shape) >= 1, "this rank or kernel")
    expect(all(pad < n for pad, n in zip(pads or (), [*kernel_shape] * 2, strict=False)), "pads beyond the kernel")
    axes = windows(x.shape[2:], kernel_shape, "NOTSET", pads, strides, None)
    require_shape(indices, x.shape, "the indices")
    shape = [*x.shape[:2], *((axis.size - 1) * axis.stride + axis.kernel - axis.before - axis.after for axis in axes)]
    require(all_of(n >= 1 for n in (*x.shape, *shape)), "the image and the result are not empty", necessary=False)
    if output_shape is not None:
        # If it is larger, onnxruntime counts the indices through it, and ONNX through the smaller shape.
        stated = listed(output_shape)
        same = all_of(equal(a, b) for a, b in zip(stated, shape, strict=True))
        require(same, "the stated shape is the one that the windows give", necessary=False)
        shape = stated
    count = size_of(shape)
    require_each(x.shape, lambda *i: in_range(indices[i], count), "an index lies within the result")
    places, values = (reshape(operand, [size_of(x.shape)]) for operand in (indices, x))
    return reshape(scatter_elements(Tensor(x.dtype, [count], lambda _: 0), places, values), shape)
