"""Operators that read an image at computed coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce

from onnxproof.encoding import (
    TRUE,
    Element,
    Float,
    Tensor,
    Term,
    all_of,
    as_computed,
    as_float,
    encoding,
    f32,
    floor,
    in_range,
    intermediate,
    largest,
    lift,
    maximum,
    minimum,
    require,
    require_each,
    size_of,
    total,
    where,
)
from onnxproof_encodings.activations import clamp
from onnxproof_encodings.operand_checks import (
    MICROSOFT,
    expect,
    expect_floats,
    flag,
    inverse_of_count,
    is_finite,
    require_shape,
)
from onnxproof_encodings.quantisation import nearest_even
from onnxproof_encodings.resizing import cubic_weight
from onnxproof_encodings.shapes import listed

_HALF = Fraction(1, 2)
Tap = tuple[Term, Float]  # A position and its weight.


def _linear_taps(coordinate: Float) -> list[Tap]:
    before = floor(coordinate)
    part = coordinate - as_float(before)
    return [(before, 1 - part), (before + 1, part)]


def _taps(coordinate: Float, mode: str) -> list[Tap]:
    if mode == "nearest":
        return [(nearest_even(coordinate), as_float(1))]
    if mode == "linear":
        return _linear_taps(coordinate)
    (before, _), (_, part) = _linear_taps(coordinate)
    distances = {-1: 1 + part, 0: part, 1: 1 - part, 2: 2 - part}
    return [(before + k, cubic_weight(d, lift(k in (0, 1)), -0.75)) for k, d in distances.items()]


def _blend(read: Callable[..., Element], taps: Sequence[Sequence[Tap]], chosen: Sequence[Term] = ()) -> Element:
    if not taps:
        return read(*chosen)
    return sum((weight * _blend(read, taps[1:], [*chosen, place]) for place, weight in taps[0]), as_float(0))


def _reflected(place: Term, size: Term, at_centres: bool) -> Term:
    period = maximum(2 * size - 2, 1) if at_centres else maximum(2 * size, 1)
    folded: Term = where(place % period < size, place % period, period - place % period - int(not at_centres))
    return folded


@encoding("GridSample", since=16, until=19)
@encoding("GridSample", domain=MICROSOFT)
def grid_sample_in_2d(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "bilinear", padding_mode: str = "zeros"
) -> Tensor:
    expect(x.rank == 4 and mode in ("bilinear", "bicubic", "nearest"), "this mode or rank")
    return grid_sample(x, grid, align_corners=align_corners, mode=mode.removeprefix("bi"), padding_mode=padding_mode)


@encoding("GridSample", since=20)
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    expect_floats(x, grid)
    expect(mode in ("linear", "cubic", "nearest") and padding_mode in ("zeros", "border", "reflection"), "these modes")
    expect(x.rank == grid.rank == 4 or (x.rank == grid.rank == 5 and mode != "cubic"), "operands of these ranks")
    sizes, aligned = x.shape[2:], flag(align_corners)
    require_shape(grid, [x.shape[0], *grid.shape[1:-1], len(sizes)], "the grid")
    require(size_of(sizes) >= 1, "the image is not empty", necessary=False)
    shape = [*x.shape[:2], *grid.shape[1:-1]]
    if not is_finite(grid):
        return Tensor(x.dtype, shape)

    def coordinates_along(axis: int) -> Tensor:
        def coordinate(*index: Term) -> Element:
            share = (grid[[*index, len(sizes) - 1 - axis]] + 1) * _HALF
            return share * as_float(sizes[axis] - 1) if aligned else share * as_float(sizes[axis]) - _HALF

        found = Tensor(grid.dtype, grid.shape[:-1], coordinate)
        # The kernel computes in no fixed order, so a constant's last bits are unknown, as an intermediate's are.
        return intermediate(found) if mode == "nearest" else found

    coordinates = [coordinates_along(axis) for axis in range(len(sizes))]

    def element(n: Term, c: Term, *place: Term) -> Element:
        def read(*at: Term) -> Element:
            pairs = list(zip(at, sizes, strict=True))
            if padding_mode == "zeros":
                return where(all_of(in_range(i, size) for i, size in pairs), x[[n, c, *at]], 0)
            if padding_mode == "border":
                return x[[n, c, *(clamp(i, 0, size - 1) for i, size in pairs)]]
            return x[[n, c, *(_reflected(i, size, aligned) for i, size in pairs)]]

        return _blend(read, [_taps(along_axis[[n, *place]], mode) for along_axis in coordinates])

    return Tensor(x.dtype, shape, element)


@encoding("AffineGrid", since=20)
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    expect_floats(theta)
    batch, _, *sizes = listed(size)
    count, aligned = len(sizes), flag(align_corners)
    expect(count in (2, 3), f"{count} spatial axes")
    require_shape(theta, [batch, count, count + 1], "the matrices")
    require(all_of(n >= 2 for n in sizes), "the grid has more than one point each way", necessary=False)

    def element(n: Term, *index: Term) -> Element:
        *place, row = index
        result = theta[n, row, count]
        for column, (i, extent) in enumerate(zip(place[::-1], sizes[::-1], strict=True)):
            share = (
                as_float(2 * i) * inverse_of_count(extent - 1)
                if aligned
                else as_float(2 * i + 1) * inverse_of_count(extent)
            )
            result = result + theta[n, row, column] * (share - 1)
        return result

    return Tensor(theta.dtype, [batch, *sizes, count], element)


@encoding("RoiAlign", since=10)
def roi_align(
    x: Tensor,
    rois: Tensor,
    batches: Tensor,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: Float = f32(1),
    opset: int,
) -> Tensor:
    """In the mode `max`, it is the greatest weighted neighbour that counts, not the greatest sample."""
    expect_floats(x, rois)
    transformation = coordinate_transformation_mode or ("half_pixel" if opset >= 16 else "output_half_pixel")
    expect(transformation in ("half_pixel", "output_half_pixel") and mode in ("avg", "max"), "these modes")
    expect(x.rank == 4 and min(output_height, output_width) > 0 <= sampling_ratio, "these sizes")
    require_shape(batches, rois.shape[:1], "the batch indices")
    require_shape(rois, [*batches.shape, 4], "the regions")
    require(size_of(x.shape[2:]) >= 1, "the image is not empty", necessary=False)
    require_each(batches.shape, lambda r: in_range(batches[r], x.shape[0]), "batch indices are in range")
    bins, shift = (output_height, output_width), _HALF if transformation == "half_pixel" else 0
    shape = [rois.shape[0], x.shape[1], *map(lift, bins)]
    if not is_finite(rois) or spatial_scale.finite is not TRUE:
        return Tensor(x.dtype, shape)

    def span(r: Term, axis: int) -> tuple[Float, Float, Term]:
        """Where a region starts, how long a bin is, and how many samples it gets."""
        start, stop = (rois[r, column - axis] * spatial_scale - shift for column in (1, 3))
        step = (stop - start if shift else maximum(stop - start, 1)) / bins[axis]
        return start, step, lift(sampling_ratio) if sampling_ratio else samples(r, axis)

    def samples(r: Term, axis: int) -> Term:
        """Of constant regions, the last bit of each of the kernel's operations can decide how many samples count."""
        scaled = (as_computed(rois[r, column - axis] * spatial_scale, x.dtype) for column in (1, 3))
        start, stop = (as_computed(end - shift, x.dtype) for end in scaled)
        length = as_computed(stop - start, x.dtype)
        return maximum(-floor(-as_computed((length if shift else maximum(length, 1)) / bins[axis], x.dtype)), 0)  # type: ignore[no-any-return]

    if not sampling_ratio and shift:
        require_each(
            batches.shape,
            lambda r: all_of(span(r, axis)[1] > -1 for axis in (0, 1)),
            "no region is reversed",
            necessary=False,
        )

    def element(r: Term, c: Term, *place: Term) -> Element:
        spans = [span(r, axis) for axis in (0, 1)]

        def terms(*sample: Term) -> list[Element]:
            taps, inside = [], TRUE
            for (start, step, count), i, k, size in zip(spans, place, sample, x.shape[2:], strict=True):
                at = start + step * (as_float(i) + (as_float(k) + _HALF) * inverse_of_count(count))
                inside = inside & (k < count) & (at >= -1) & (at <= as_float(size))
                near = _linear_taps(clamp(at, 0, as_float(size - 1)))
                taps.append([(minimum(position, size - 1), weight) for position, weight in near])
            return [where(inside, u * v * x[batches[r], c, i, j], 0) for i, u in taps[0] for j, v in taps[1]]

        counts = [count for _, _, count in spans]
        if mode == "avg":
            return total(counts, lambda *k: sum(terms(*k), as_float(0))) * inverse_of_count(size_of(counts))
        return largest(counts, lambda *k: reduce(maximum, terms(*k)), empty=0.0)

    # The number of samples must not depend on the region, since a sum's length cannot depend on an index.
    is_uniform = sampling_ratio or rois.shape[0] is lift(1)
    return Tensor(x.dtype, shape, element if is_uniform else None)
