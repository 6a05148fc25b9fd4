"""Operators that ONNX has withdrawn."""

import numpy as np
from random_operands import INF, NAN, maybe, normal, size, sizes

from operator_cases import case, floats, stored

IMAGE, SPECIAL = floats(1, 2, 3, 4), np.float32([-INF, -3, 0, 0.5, 40, INF, NAN])

CASES = [
    *(case(op, SPECIAL, alpha=-1.5, beta=0.3, opset=9) for op in ("Affine", "ScaledTanh", "ParametricSoftplus")),
    case("Scale", SPECIAL, scale=-1.5, opset=9),
    case("ImageScaler", IMAGE, scale=0.3, bias=[-1.0, 0.7], opset=8),
    case("Crop", IMAGE, border=[1, 0, 2, 1], opset=7),
    case("Crop", IMAGE, border=[1, 1, 0, 0], scale=[1, 2], opset=9, name="sized"),
    case("DynamicSlice", IMAGE, stored([1, -3]), stored([9, -1]), stored([2, 3]), opset=9),
]


def image_scaler(rng):
    return case("ImageScaler", normal(rng, *sizes(rng, 4, 1, 2)), bias=normal(rng, size(rng, 1, 2)).tolist(), opset=9)


def crop(rng):
    x = normal(rng, 1, 2, *sizes(rng, 2, 1, 5))
    return case("Crop", x, border=sizes(rng, 4, 0, 2), scale=maybe(rng, sizes(rng, 2, 0, 3)), opset=9)


GENERATORS = [image_scaler, crop]
