"""Pooling, resizing and sampling."""

import numpy as np
from random_operands import INF, MICROSOFT, NAN, maybe, normal, pick, size, sizes, spoiled, window

from operator_cases import case, fed, floats, integers, stored

IMAGE, LINE = floats(1, 2, 3, 4), floats(1, 1, 6)
GRID, ROIS = floats(1, 2, 3, 2, low=-1.6, high=1.6), np.float32([[0.3, 0.2, 2.9, 1.7], [-2.2, 1.1, 5.3, 1.2]])
TRANSFORMATIONS = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


def scales(*factors):
    return stored([1.0, 1.0, *factors])


def resized(name, x=IMAGE, roi=None, by=None, to=None, **attributes):
    return case("Resize", x, roi, by, to and stored(to), name=name, **attributes)


FIXED = fed(IMAGE, dynamic=())
CASES = [
    case("MaxPool", IMAGE, kernel_shape=[2, 2], opset=7),
    case("MaxPool", IMAGE, kernel_shape=[2, 2], pads=[1, 0, 0, 1], strides=[2, 2], outputs=2, storage_order=1),
    case("MaxPool", LINE, kernel_shape=[2], dilations=[2], strides=[2], ceil_mode=1, name="ceil"),
    case("MaxPool", floats(1, 1, 1), kernel_shape=[2], strides=[2], name="overhanging"),
    case("MaxPool", np.float32([[[-INF, -INF, 1, INF]]]), kernel_shape=[2], name="special"),
    case("MaxPool", integers(1, 1, 5, dtype=np.int8), kernel_shape=[2], pads=[1, 1], name="integers"),
    case("NhwcMaxPool", integers(1, 3, 3, 2, dtype=np.int8), kernel_shape=[2, 2], pads=[1, 0, 0, 0], **MICROSOFT),
    case("AveragePool", IMAGE, kernel_shape=[2, 3], pads=[1, 1, 0, 2], opset=7),
    case("AveragePool", LINE, kernel_shape=[3], pads=[1, 1], strides=[2], ceil_mode=1, count_include_pad=1),
    *(
        case(
            "AveragePool",
            floats(1, 1, 2),
            kernel_shape=[3],
            strides=[2],
            count_include_pad=1,
            opset=opset,
            name="overhanging",
        )
        for opset in (18, 19)
    ),
    case("AveragePool", LINE, kernel_shape=[3], pads=[2, 1], dilations=[2], name="dilated"),
    case("AveragePool", np.float32([[[INF, -INF, 1, NAN]]]), kernel_shape=[2], name="special"),
    *(case("LpPool", LINE, kernel_shape=[2], pads=[1, 0], p=p, name=str(p)) for p in (1, 2, 3)),
    case("GlobalAveragePool", IMAGE),
    case("GlobalMaxPool", IMAGE),
    case("GlobalLpPool", IMAGE, p=3),
    case("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", IMAGE, scales(1.0, 2.0), opset=9, mode="linear"),
    case("Resize", IMAGE, scales(2.0, 0.75), opset=10),
    case(
        "Resize",
        IMAGE,
        stored(np.float32([])),
        scales(1.0, 1.5),
        opset=11,
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    ),
    *(resized(name, to=[1, 2, 1, 7], mode="linear", coordinate_transformation_mode=name) for name in TRANSFORMATIONS),
    resized("fractional", by=scales(0.5, 1.75), mode="linear"),
    resized("fractional_corners", by=scales(0.5, 1.75), coordinate_transformation_mode="align_corners").but(
        values=False
    ),
    *(resized(name, to=[1, 2, 6, 2], nearest_mode=name) for name in ROUNDINGS),
    resized("rounded_up", floats(1, 1, 1, 10), by=scales(1.0, 0.7), mode="linear"),
    resized("fed_scales", by=fed([2.0, 1.5], dynamic=()), axes=[2, 3]).but(values=False),
    resized("same_shape", by=scales(1.25, 1.125), mode="linear"),
    resized("cubic", by=scales(0.75, 1.5), mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
    resized("antialias", FIXED, to=[1, 2, 2, 2], mode="linear", antialias=1),
    resized("policy", FIXED, to=[2, 5], axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
    resized(
        "third",
        floats(1, 1, 1, 7),
        by=scales(1.0, 1 / 3),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    resized(
        "below_a_jump",
        floats(1, 1, 1, 14),
        to=[1, 1, 1, 46],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    resized("near_a_tie", floats(1, 1, 1, 26), to=[1, 1, 1, 7], nearest_mode="round_prefer_ceil"),
    resized(
        "crop",
        FIXED,
        stored([0.25, -0.5, 0.75, 1.0]),
        to=[2, 3],
        axes=[2, 3],
        mode="linear",
        extrapolation_value=9.0,
        coordinate_transformation_mode="tf_crop_and_resize",
    ),
    case("GridSample", IMAGE, GRID, opset=16, mode="bicubic", padding_mode="border"),
    case("GridSample", IMAGE, GRID, padding_mode="reflection", align_corners=1),
    case("GridSample", floats(1, 1, 2, 2, 2), floats(1, 1, 2, 2, 3), mode="nearest", name="volume"),
    case("GridSample", IMAGE, GRID, **MICROSOFT),
    case("AffineGrid", floats(1, 2, 3), stored([1, 1, 2, 3])),
    case("AffineGrid", floats(1, 3, 4), stored([1, 1, 2, 2, 2]), align_corners=1, name="volume"),
    case("RoiAlign", IMAGE, ROIS, np.int64([0, 0]), opset=10, sampling_ratio=2, output_width=2),
    case("RoiAlign", IMAGE, ROIS, np.int64([0, 0]), sampling_ratio=1, mode="max", spatial_scale=0.5),
    case("RoiAlign", IMAGE, fed(ROIS[:1], dynamic=()), np.int64([0]), output_height=2, name="adaptive"),
    case("MaxRoiPool", IMAGE, np.float32([[0, 0, 0, 2, 2]]), pooled_shape=[2, 1]).but(values=False),
    case("DeformConv", IMAGE, floats(3, 2, 2, 2), floats(1, 8, 2, 3)).but(values=False),
    case("Col2Im", floats(1, 8, 6), stored([3, 4]), stored([2, 2])),
    case("Col2Im", floats(2, 2, 3), stored([6]), stored([2]), pads=[1, 0], strides=[2], name="line"),
    case("MaxUnpool", floats(1, 2, 2), np.int64([[[1, 2], [4, 7]]]), kernel_shape=[2], strides=[2], opset=9),
    case("MaxUnpool", floats(1, 1, 2), np.int64([[[1, 4]]]), stored([1, 1, 5]), kernel_shape=[3], strides=[2]),
]


def _pool(rng, op_type, **attributes):
    count = size(rng, 1, pick(rng, 1, 2, 3))
    x = normal(rng, size(rng, 1, 2), size(rng, 1, 2), *sizes(rng, count, 1, 7))
    geometry = window(rng, count, dilated=attributes["opset"] >= 19)
    return case(op_type, x, kernel_shape=sizes(rng, count, 1, 4), ceil_mode=size(rng, 0, 1), **geometry, **attributes)


def max_pool(rng):
    return _pool(rng, "MaxPool", opset=pick(rng, 12, 22), outputs=size(rng, 1, 2), storage_order=size(rng, 0, 1))


def average_pool(rng):
    return _pool(rng, "AveragePool", opset=pick(rng, 11, 19, 22), count_include_pad=size(rng, 0, 1))


def lp_pool(rng):
    return _pool(rng, "LpPool", opset=22, p=size(rng))


def global_pool(rng):
    op_type = pick(rng, "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
    return case(op_type, normal(rng, *sizes(rng, size(rng, 3, 5), pick(rng, 0, 1, 1))))


def resize(rng):
    """With dynamic sizes, the nearest pixel at a tie is a matter of rounding at run time, so those stay static."""
    shape = [*sizes(rng, 2, 1, 2), *sizes(rng, pick(rng, 1, 2, 2, 2, 3), 1, 5)]
    mode = pick(rng, "nearest", "nearest", "linear", "linear", "cubic")
    factors = scales(*(pick(rng, 0.5, 0.6, 0.75, 1.0, 1.25, 1.4, 1.7, 1.8, 2.0, 3.0) for _ in shape[2:]))
    by, to = pick(rng, (factors, None), (None, [*shape[:2], *sizes(rng, len(shape) - 2, 1, 7)]))
    antialias = None if mode == "nearest" else maybe(rng, 1, 0.3)
    return resized(
        "",
        fed(normal(rng, *shape), dynamic=() if antialias or (to and mode == "nearest") else None),
        by=by,
        to=to,
        mode=mode,
        antialias=antialias,
        exclude_outside=maybe(rng, 1) if mode == "cubic" or antialias else None,
        coordinate_transformation_mode=pick(rng, *TRANSFORMATIONS),
        nearest_mode=pick(rng, *ROUNDINGS),
    )


def old_resize(rng):
    op_type, opset = pick(rng, ("Upsample", 9), ("Resize", 10))
    factors = scales(*(pick(rng, 0.5, 0.75, 1.0, 1.25, 2.0, 3.0) for _ in range(2)))
    x = normal(rng, 1, 2, *sizes(rng, 2, 1, 5))
    return case(op_type, x, factors, opset=opset, mode=pick(rng, "nearest", "linear"))


def grid_sample(rng):
    count, batch = size(rng, 2, 3), size(rng, 1, 2)
    return case(
        "GridSample",
        normal(rng, batch, 2, *sizes(rng, count, 1, 4)),
        1.5 * spoiled(rng, batch, *sizes(rng, count), count),
        align_corners=size(rng, 0, 1),
        mode=pick(rng, "linear", "nearest", "cubic"),
        padding_mode=pick(rng, "zeros", "border", "reflection"),
    )


def roi_align(rng):
    regions = size(rng, 1, 2)
    samples = size(rng, 0 if regions == 1 else 1, 2)
    return case(
        "RoiAlign",
        normal(rng, 2, 1, *sizes(rng, 2, 1, 4)),
        fed(2 + 2 * spoiled(rng, regions, 4), dynamic=()),
        rng.integers(0, pick(rng, 2, 2, 3), regions),
        opset=pick(rng, 10, 16),
        mode=pick(rng, "avg", "max") if samples == 1 else "avg",
        output_height=size(rng),
        sampling_ratio=samples,
        spatial_scale=pick(rng, 1.0, 0.3),
    )


def col2im(rng):
    count = size(rng)
    image, block, strides, dilations = sizes(rng, count, 3, 5), *(sizes(rng, count, 1, 2) for _ in range(3))
    pads, dilations = np.array(sizes(rng, 2 * count, 0, 1)), dilations if count == 2 else [1] * count
    places = (image + pads[:count] + pads[count:] - np.multiply(dilations, np.subtract(block, 1)) - 1) // strides + 1
    x = normal(rng, size(rng, 1, 2), size(rng, 1, 2) * np.prod(block), np.prod(places))
    return case("Col2Im", x, stored(image), stored(block), dilations=dilations, pads=pads.tolist(), strides=strides)


def max_unpool(rng):
    count = size(rng, 1, 2)
    x = normal(rng, *sizes(rng, 2, 1, 2), *sizes(rng, count))
    indices = rng.integers(pick(rng, 0, 0, 0, -1), pick(rng, 1, 1, 3) * x.size + 1, x.shape)
    geometry = {"strides": sizes(rng, count), "pads": maybe(rng, sizes(rng, 2 * count, 0, 1))}
    return case("MaxUnpool", x, indices, kernel_shape=sizes(rng, count, 2, 3), **geometry)


GENERATORS = [max_pool, average_pool, lp_pool, global_pool, resize, old_resize, grid_sample, roi_align]
GENERATORS += [col2im, max_unpool]
