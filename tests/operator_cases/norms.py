"""Normalisation layers, and the recurrent ones."""

import numpy as np
from random_operands import INF, MICROSOFT, NAN, maybe, normal, pick, size, sizes, spoiled

from operator_cases import case, floats, stored
from operator_cases.products import as_composed

X, IMAGE = floats(2, 2, 4), floats(1, 4, 2, 2)
SCALE, SHIFT, POSITIVE = floats(4, seed=1), floats(4, seed=2), floats(4, low=0.25)
ROWS = np.float32([[NAN, 0, 1, 2], [INF, 0, 1, 2], [0, 0, 0, 0]])
IDS = np.int32([[0, 2, 1], [1, 1, 0]])
_GROUPS = (
    "t = Transpose<perm=[0,3,1,2]>({}) n = GroupNormalization<num_groups=2>(t, x1, x2) m = Transpose<perm=[0,2,3,1]>(n)"
)


def embedding(segments=None, mask=None, positions=None, ids=IDS, **attributes):
    words, places, kinds = (stored(floats(3, 4, seed=seed)) for seed in range(3))
    tables = words, places, None if segments is None else kinds, stored(SCALE), stored(SHIFT)
    return case("EmbedLayerNormalization", ids, segments, *tables, mask, positions, **attributes, **MICROSOFT)


CASES = [
    case("BatchNormalization", IMAGE, SCALE, SHIFT, floats(4), POSITIVE, opset=7),
    case("BatchNormalization", floats(2, 4), SCALE, SHIFT, floats(4), np.float32([-1, 0, 1, 2]), epsilon=0.5),
    case("BatchNormalization", IMAGE, SCALE, SHIFT, floats(4), POSITIVE, training_mode=1, outputs=3, name="training"),
    case("InstanceNormalization", IMAGE, SCALE, SHIFT, opset=7, epsilon=0.1),
    case("GroupNormalization", IMAGE, SCALE, SHIFT, num_groups=2),
    as_composed(
        case("GroupNormalization", IMAGE, floats(2), floats(2, seed=1), num_groups=2, opset=18),
        "s = Constant<value_ints=[1,2,8]>() g = Reshape(x0, s) n = InstanceNormalization(g, x1, x2)"
        " t = Shape(x0) y0 = Reshape(n, t)",
    ),
    case("LayerNormalization", X, SCALE, SHIFT, opset=17, outputs=3),
    case("LayerNormalization", X, floats(2, 4), axis=1, opset=11, epsilon=0.1),
    case("LayerNormalization", ROWS, SCALE, name="special"),
    case("LayerNormalization", ROWS[2:], SCALE, epsilon=0.0, name="no_epsilon"),
    case("LayerNormalization", X.astype(np.float16), SCALE.astype(np.float16), outputs=3, name="half"),
    case("SimplifiedLayerNormalization", X, SCALE, opset=14),
    case("RMSNormalization", X, floats(2, 1), axis=-2, opset=23),
    case("RMSNormalization", ROWS, SCALE, opset=23, name="special"),
    case("LpNormalization", ROWS),
    case("LpNormalization", X, p=1, axis=1, name="sum"),
    case("MeanVarianceNormalization", IMAGE, opset=9),
    case("MeanVarianceNormalization", X, axes=[2]),
    case("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0),
    case("SkipLayerNormalization", X, floats(2, 4), SCALE, SHIFT, POSITIVE, outputs=4, **MICROSOFT),
    case("SkipSimplifiedLayerNormalization", X, floats(1, 2, 4), SCALE, POSITIVE, outputs=4, **MICROSOFT),
    embedding(IDS[::-1].copy(), np.int32([[1, 0, 1], [2, 1, -1]]), outputs=3),
    embedding(positions=np.int32([[2, 0, 0]]), outputs=2, name="positions"),
    as_composed(
        case("GroupNorm", floats(1, 2, 2, 4), SCALE, SHIFT, groups=2, activation=1, **MICROSOFT),
        _GROUPS.format("x0") + " s = Sigmoid(m) y0 = Mul(m, s)",
    ),
    as_composed(
        case(
            "SkipGroupNorm",
            floats(1, 2, 2, 4),
            SCALE,
            SHIFT,
            floats(1, 4),
            POSITIVE,
            groups=2,
            activation=0,
            outputs=2,
            **MICROSOFT,
        ),
        "y1 = Sum(x0, x3, x4) " + _GROUPS.format("y1") + " y0 = Identity(m)",
        "y0 y1",
    ),
]


def channel_norm(rng):
    shape = sizes(rng, size(rng, 2, 4))
    op_type, count = pick(rng, ("BatchNormalization", 4), ("InstanceNormalization", 2))
    vectors = (np.abs(spoiled(rng, shape[1])) for _ in range(count))
    return case(op_type, normal(rng, *shape), *vectors, epsilon=0.1)


def layer_norm(rng):
    shape = sizes(rng, size(rng), pick(rng, 0, 1, 1, 1))
    axis = size(rng, -len(shape), len(shape) - 1)
    op_type, count = pick(rng, ("LayerNormalization", 2), ("RMSNormalization", 1))
    vectors = (spoiled(rng, *shape[pick(rng, axis, -1, 0) :], chance=0.2) for _ in range(count))
    return case(op_type, normal(rng, *shape), *vectors, axis=axis, epsilon=0.1, opset=23)


def skip_norm(rng):
    shape = sizes(rng, size(rng, 2, 3))
    op_type, count = pick(rng, ("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2))
    vectors = (spoiled(rng, shape[-1]) for _ in range(size(rng, 1, count)))
    skip = spoiled(rng, *shape[pick(rng, 0, -2) :], chance=0.4)
    return case(op_type, normal(rng, *shape), skip, *vectors, epsilon=0.1, outputs=4, **MICROSOFT)


def embed_norm(rng):
    shape = size(rng, 1, 2), size(rng, 1, 4)

    def ids(rows=shape[0]):
        return rng.integers(*pick(rng, (-1, 3), (0, 4), *[(0, 3)] * 6), (rows, shape[1]), np.int32)

    optional = maybe(rng, ids()), maybe(rng, ids()), maybe(rng, ids(pick(rng, 1, shape[0])))
    return embedding(*optional, ids(), outputs=size(rng, 2, 3), mask_index_type=maybe(rng, size(rng, 0, 1)))


def recurrence(rng):
    op_type, gates = pick(rng, ("RNN", 1), ("GRU", 3), ("LSTM", 4))
    steps, batch, width, hidden = sizes(rng, 4)
    return case(
        op_type,
        spoiled(rng, steps, batch, width),
        spoiled(rng, 1, gates * hidden, width),
        spoiled(rng, 1, gates * hidden, hidden),
        maybe(rng, spoiled(rng, 1, 2 * gates * hidden)),
        maybe(rng, rng.integers(0, steps + pick(rng, 1, 1, 2), batch, np.int32)),
        maybe(rng, spoiled(rng, 1, batch, hidden)),
        hidden_size=hidden,
        outputs=2,
    )


GENERATORS = [channel_norm, layer_norm, skip_norm, embed_norm, recurrence]
