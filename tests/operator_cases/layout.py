"""Shapes, slices, padding, and tensors made from sizes."""

import numpy as np

from operator_cases import case, fed, floats, graph_case, integers, operand, pick, random_shape, stored

X = floats(2, 3, 4)
END, START = 2**63 - 1, -(2**63)
MODES = ["constant", "reflect", "edge", "wrap"]


def sizes(*values):
    """A shape operand whose entries are symbolic."""
    return fed(values, np.int64, dynamic=())


CASES = [
    case("Identity", X),
    case("Shape", X, opset=7),
    case("Shape", X, start=-2, end=9, name="part"),
    case("Size", X),
    case("Reshape", X, stored([0, -1]), opset=7),
    case("Reshape", X, sizes(-1, 0, 2), name="symbolic"),
    case("Reshape", floats(0, 3), stored([3, 0]), allowzero=1, name="allowzero"),
    *(case("Flatten", X, axis=axis, name=str(axis)) for axis in [0, -1, 3]),
    case("Flatten", X, axis=2, opset=9),
    case("Squeeze", floats(1, 3, 1), axes=[-1], opset=11),
    case("Squeeze", floats(1, 3, 1), stored([0, 2])),
    case("Squeeze", fed(floats(1, 3, 1), dynamic=()), name="all"),
    case("Unsqueeze", X, axes=[4, 0], opset=7),
    case("Unsqueeze", X, stored([-1, 1])),
    case("Transpose", X),
    case("Transpose", X, perm=[1, 2, 0], name="perm"),
    case("Expand", floats(3, 1), sizes(2, 1, 2)),
    case("Tile", floats(2, 3), sizes(2, 3)),
    *(case("DepthToSpace", floats(1, 8, 1, 2), blocksize=2, mode=mode, name=mode) for mode in ["DCR", "CRD"]),
    case("SpaceToDepth", floats(1, 2, 2, 4), blocksize=2),
    case("SpaceToDepth", floats(1, 2, 2, 4), blocksize=2, mode="CRD", opset=28),
    case("ConstantOfShape", sizes(2, 3)),
    case("ConstantOfShape", sizes(2), value=np.float32([-np.inf]), name="infinite"),
    case("ConstantOfShape", sizes(), value=np.int32([7]), name="scalar"),
    case("Range", np.array(9), np.array(-1), np.array(-3), name="down"),
    case("Range", np.float32(1), np.float32(3), np.float32(0.75), name="float"),
    case("EyeLike", floats(3, 4), k=1, dtype=7),
    case("Slice", X, starts=[1, -3], ends=[99, -1], axes=[1, 2], opset=9),
    case("Slice", X, sizes(-1, 0), sizes(START, END), stored([-1, 1]), stored([-2, 2])),
    case("Slice", X, stored([2]), stored([END]), stored([2]), stored([-1]), name="backwards_to_the_end"),
    case("Split", X, axis=2, split=[1, 3], outputs=2, opset=11),
    case("Split", X, sizes(0, 3), axis=1, outputs=2, opset=13),
    case("Split", X, axis=-1, outputs=2, opset=13, name="equal"),
    case("Split", floats(7), num_outputs=3, outputs=3, opset=18),
    case("Concat", X, floats(2, 0, 4), floats(2, 1, 4), axis=-2),
    case("Pad", floats(2, 3), pads=[1, -1, 0, 2], value=1.5, opset=10),
    *(case("Pad", floats(3, 4), sizes(2, -1, 1, 2), mode=mode, name=mode) for mode in MODES),
    case("Pad", floats(2, 3), stored([1, 2]), stored(-np.inf), stored([-1]), name="axes"),
    case("CenterCropPad", floats(5, 2), stored([2, 5])),
    case("Trilu", X, np.array(1)),
    case("Trilu", integers(3, 3), upper=0, name="lower"),
    case("ReverseSequence", X, np.array([2, 3]), batch_axis=0, time_axis=1),
    graph_case(
        "shape_arithmetic",
        "s = Shape(x) b = Slice(s, zero, one) t = Concat<axis=0>(rest, b) y = Reshape(x, t)",
        "y",
        x=X,
        zero=stored([0]),
        one=stored([1]),
        rest=stored([-1]),
    ),
]


def _data(rng, least=1, most=3):
    return floats(*random_shape(rng, least, most))


def _axis(rng, x):
    return int(rng.integers(-x.ndim, x.ndim))


def reshape(rng):
    x = floats(*random_shape(rng, 0, 3, [0, 1, 2, 2, 4]))
    target = rng.choice([-2, -1, 0, 0, 1, 1, 2, 2, 2, 4], rng.integers(4))
    target = np.insert(target, rng.integers(len(target) + 1), pick(rng, [-1, -1, x.size]))
    return case("Reshape", x, operand(rng, target), allowzero=pick(rng, [0, 0, 1]))


def squeeze(rng):
    x = floats(*random_shape(rng, 1, 3, [1, 1, 2]))
    axes = rng.integers(-x.ndim, x.ndim + 1, rng.integers(3))
    return case(pick(rng, ["Squeeze", "Unsqueeze"]), x, stored(axes))


def expand(rng):
    target = rng.choice([-1, 0, 1, 1, 1, 2, 2, 3], rng.integers(4))
    return case("Expand", floats(*random_shape(rng, 0, 3, [0, 1, 1, 2, 3])), operand(rng, target))


def tile(rng):
    x = _data(rng, 0)
    return case("Tile", x, operand(rng, rng.choice([-1, 0, 1, 1, 2, 2, 3], x.ndim)))


def blocks(rng):
    x = floats(1, pick(rng, [2, 4, 8]), pick(rng, [1, 2, 4]), pick(rng, [2, 3]))
    return case(pick(rng, ["DepthToSpace", "SpaceToDepth"]), x, blocksize=pick(rng, [1, 2]))


def ranges(rng):
    dtype, scale = pick(rng, [(np.int64, 1), (np.int32, 1), (np.float32, 0.25)])
    return case("Range", *(operand(rng, (rng.integers(-n, n + 1) * scale), dtype) for n in (9, 9, 3)))


def slicing(rng):
    x = _data(rng)
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)] - pick(rng, [0, x.ndim])
    starts, ends = (rng.choice([*range(-5, 6), END, START, -END, 2**31 - 1], len(axes)) for _ in range(2))
    steps = rng.choice([1, 1, 2, 3, -1, -1, -2], len(axes))
    return case("Slice", x, operand(rng, starts), operand(rng, ends), stored(axes), stored(steps))


def split(rng):
    x, count = floats(rng.integers(0, 8), 2), int(rng.integers(1, 5))
    lengths = rng.multinomial(len(x), [1 / count] * count) + rng.choice([0, 0, 0, 0, 0, 0, 1, -1], count)
    return pick(
        rng,
        [
            case("Split", x, outputs=count, opset=13),
            case("Split", x, outputs=count, num_outputs=count),
            case("Split", x, operand(rng, lengths), outputs=count),
        ],
    )


def concat(rng):
    """onnxruntime's kernel does not look at the other axes of an empty part, so those always agree here."""
    lengths, flip = rng.integers(0, 3, rng.integers(1, 4)), pick(rng, [1, -1])
    widths = [2 if 0 in lengths else pick(rng, [1, 2, 2, 2]) for _ in lengths]
    parts = [
        floats(*(n, width)[::flip], seed=seed) for seed, (n, width) in enumerate(zip(lengths, widths, strict=True))
    ]
    return case("Concat", *parts, axis=min(flip, 0))


def pad(rng):
    x = _data(rng, 1, 2)
    return case("Pad", x, operand(rng, rng.choice([-3, -1, 0, 0, 0, 1, 1, 2, 5], 2 * x.ndim)), mode=pick(rng, MODES))


def center_crop_pad(rng):
    x = _data(rng, 1, 2)
    return case("CenterCropPad", x, operand(rng, rng.integers(1, 6, x.ndim)))


def trilu(rng):
    return case("Trilu", _data(rng, 2), operand(rng, rng.integers(-4, 5)), upper=pick(rng, [0, 1]))


def reverse_sequence(rng):
    return case("ReverseSequence", floats(3, 2, 2), rng.choice([-1, 0, 1, 2, 2, 3, 3, 4], pick(rng, [2, 2, 2, 3])))


GENERATORS = [reshape, squeeze, expand, tile, blocks, ranges, slicing, split, concat, pad, center_crop_pad, trilu]
GENERATORS += [reverse_sequence]
