"""Draws for the generators of operator cases."""

import numpy as np

MICROSOFT = {"domain": "com.microsoft", "opset": 1}
NAN, INF = float("nan"), float("inf")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def size(rng, low=1, high=3):
    return int(rng.integers(low, high + 1))


def sizes(rng, count, low=1, high=3):
    return [size(rng, low, high) for _ in range(count)]


def maybe(rng, value, chance=0.5):
    return value if rng.random() < chance else None


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def spoiled(rng, *shape, chance=0.06):
    """Usually of that shape, but now and then with one axis off."""
    shape = list(shape)
    if shape and rng.random() < chance:
        axis = rng.integers(len(shape))
        shape[axis] = pick(rng, 1, shape[axis] + 1)
    return normal(rng, *shape)


def window(rng, count, dilated=True):
    """The attributes that convolution and pooling share."""
    auto_pad = pick(rng, None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    return {
        "auto_pad": auto_pad,
        "pads": None if auto_pad else maybe(rng, sizes(rng, 2 * count, 0, pick(rng, 1, 1, 2)), 0.7),
        "strides": maybe(rng, sizes(rng, count), 0.7),
        "dilations": maybe(rng, sizes(rng, count, 1, 2), 0.3) if dilated else None,
    }
