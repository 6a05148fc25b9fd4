"""Attention and rotary embeddings: the standard's, and onnxruntime's."""

import numpy as np
from random_operands import INF, MICROSOFT, NAN, maybe, normal, pick, size, sizes, spoiled

from operator_cases import case, fed, floats, integers, stored

LOWEST = float(np.finfo(np.float32).min)
# Only the batch and the sequence are dynamic: with every axis so, each case takes the solver seconds.
Q, K, V, OLD_KEYS, OLD_VALUES = (
    fed(floats(1, heads, length, 2, seed=seed), dynamic=(0, 2))
    for heads, length, seed in ((2, 3, 0), (1, 3, 0), (1, 3, 1), (1, 1, 0), (1, 1, 1))
)
FLAT = [floats(2, 3, 4, seed=seed) for seed in range(3)]
PROJECTION = FLAT[0], floats(4, 12, low=-1, high=1), floats(12)
KEPT = np.array([[False, False, False], [True, False, True], [True, True, True]])
COS, SIN = floats(4, 1), floats(4, 1, seed=1)
ANGLES = stored(floats(5, 8)), stored(floats(5, 8, seed=1))
CONTINUED = (
    *(fed(floats(1, 2, width, seed=seed), dynamic=()) for seed, width in enumerate((32, 16, 16))),
    *(fed(floats(1, 1, 1, 16, seed=seed), dynamic=()) for seed in range(2)),
    fed([2], np.int32, dynamic=()),
    stored(3, np.int32),
)
QUANTISED = (
    integers(2, 3, 4, low=0, high=20, dtype=np.uint8),
    stored(integers(4, 12, dtype=np.int8)),
    stored(floats(12)),
)


def packed(name, *inputs, **attributes):
    return case("Attention", *PROJECTION, *inputs, num_heads=2, name=name, **attributes, **MICROSOFT)


def multi_head(name, *inputs, **attributes):
    return case("MultiHeadAttention", *inputs, num_heads=2, name=name, **attributes, **MICROSOFT)


def grouped(name, *inputs, **attributes):
    attributes = {"num_heads": 2, "kv_num_heads": 1, "outputs": 3} | attributes
    return case("GroupQueryAttention", *inputs, name=name, **attributes, **MICROSOFT)


CASES = [
    case("Attention", Q, K, V, opset=23),
    case("Attention", *FLAT, opset=23, q_num_heads=2, kv_num_heads=2, is_causal=1, scale=0.3, name="flat"),
    case("Attention", Q, K, V, KEPT, opset=23, outputs=4, qk_matmul_output_mode=3, name="flags"),
    case(
        "Attention",
        Q,
        K,
        V,
        floats(3, 4),
        OLD_KEYS,
        OLD_VALUES,
        opset=23,
        outputs=4,
        softcap=1.5,
        qk_matmul_output_mode=2,
        name="cache",
    ),
    *(
        case(
            "Attention",
            Q,
            K,
            V,
            np.float32([[-INF] * 3, [NAN, 0, 0], [0, -INF, INF]]),
            opset=opset,
            is_causal=1,
            name="special",
        ).but(dynamic={})
        for opset in (24, 25)
    ),
    case("Attention", Q, K, V, np.float32([[LOWEST] * 3, [LOWEST, 0, 0], [0, 0, 0]]), opset=24, name="lowest"),
    case("Attention", Q, K, V, None, None, None, np.int64([2]), opset=24, is_causal=1, name="lengths"),
    case("Attention", Q, K, V, floats(1, 2), opset=25, left_window_size=1, right_window_size=0, name="window").but(
        dynamic={}
    ),
    case("RotaryEmbedding", Q, COS, SIN, np.int64([[3, 0, 1]]), opset=23),
    case(
        "RotaryEmbedding",
        FLAT[0],
        floats(2, 3, 1),
        floats(2, 3, 1, seed=1),
        opset=23,
        num_heads=1,
        rotary_embedding_dim=2,
        interleaved=1,
        name="partial",
    ),
    case("RotaryEmbedding", Q, np.int64([[3, 0, 1]]), COS, SIN, **MICROSOFT),
    case(
        "RotaryEmbedding",
        FLAT[0],
        fed([1], dynamic=()),
        floats(4, 2),
        floats(4, 2, seed=1),
        interleaved=1,
        name="offset",
        **MICROSOFT,
    ),
    case(
        "RotaryEmbedding",
        fed(floats(1, 3, 16), dynamic=(0, 1)),
        np.int64([[3, 0, 1]]),
        stored(floats(4, 4)),
        stored(floats(4, 4, seed=1)),
        num_heads=2,
        rotary_embedding_dim=4,
        name="wide",
        **MICROSOFT,
    ),
    packed(""),
    case("Attention", *PROJECTION[:2], num_heads=2, name="no_bias", **MICROSOFT),
    case("Attention", *PROJECTION[:2], None, np.int32([2, 3]), num_heads=2, name="mask_and_no_bias", **MICROSOFT),
    case(
        "QAttention",
        *QUANTISED,
        stored(0.07),
        stored(0.11),
        np.int32([2, 3]),
        stored(9, np.uint8),
        stored(1, np.int8),
        num_heads=2,
        **MICROSOFT,
    ),
    case(
        "QAttention",
        *QUANTISED,
        stored(0.07),
        stored(floats(12) / 9),
        None,
        None,
        None,
        floats(2, 2, 2, 1, 2),
        num_heads=2,
        unidirectional=1,
        outputs=2,
        name="cache",
        **MICROSOFT,
    ),
    packed("flags", np.int32([[1, 0, 2], [0, -1, 0]]), mask_filter_value=-1.0),
    packed("lengths", np.int32([1, 5]), unidirectional=1),
    packed("starts", np.int32([3, 2, 1, 0]), scale=0.3),
    packed("dummy_mask", np.int32([[0]])),
    packed("cache", None, floats(2, 2, 2, 1, 2), unidirectional=1, outputs=2),
    packed("widths", None, None, floats(1, 2, 3, 3), qkv_hidden_sizes=[2, 2, 8]),
    multi_head("", *FLAT, floats(12), np.int32([2, -1]), floats(2, 1, 3, 3), mask_filter_value=-2.0),
    multi_head("split", FLAT[0], floats(2, 2, 1, 2), floats(2, 2, 1, 2, seed=1), floats(12)),
    multi_head("split_and_written", FLAT[0], floats(2, 2, 1, 2), floats(2, 2, 1, 2, seed=1), floats(12), outputs=3),
    multi_head(
        "cache", *FLAT, None, None, None, floats(2, 2, 1, 2), floats(2, 2, 1, 2, seed=1), unidirectional=1, outputs=3
    ),
    multi_head("lone_query", floats(2, 1, 4), *FLAT[1:], unidirectional=1),
    multi_head("special", *FLAT, None, None, np.float32([[[[-INF] * 3, [0, -INF, 0], [NAN, 0, 0]]]])),
    grouped(
        "",
        floats(1, 3, 16),
        floats(1, 3, 8),
        floats(1, 3, 8, seed=1),
        None,
        None,
        np.int32([1]),
        np.int32(3),
        softcap=1.5,
    ),
    grouped(
        "as_saved",
        *(floats(1, 2, width, seed=seed) for seed, width in enumerate((16, 8, 8))),
        None,
        None,
        np.int32([1]),
        np.int32(2),
        causal=1,
        qk_norm_epsilon=1e-6,
        qk_output=0,
        sliding_window_cache=0,
        k_quant_type="NONE",
        v_quant_type="NONE",
    ),
    grouped(
        "sinks", floats(1, 2, 32), *[None] * 4, np.int32([1]), np.int32(2), *[None] * 4, floats(2), smooth_softmax=1
    ),
    grouped("smooth", *CONTINUED, smooth_softmax=1),
    grouped("both_ways", *CONTINUED, causal=0, kv_cache_bit_width=0),
    grouped("biased", *CONTINUED, None, None, None, fed(floats(1, 2, 2, 3), dynamic=()), softcap=1.5),
    grouped("positions", *CONTINUED, *ANGLES, fed([[4, 1]], dynamic=()), do_rotary=1),
    grouped(
        "first_position",
        *CONTINUED[:3],
        None,
        None,
        np.int32([1]),
        np.int32(2),
        *ANGLES,
        fed([[2, 0]], dynamic=()),
        do_rotary=1,
    ),
    grouped(
        "packed",
        floats(1, 2, 48),
        None,
        None,
        floats(1, 1, 1, 16),
        floats(1, 1, 1, 16, seed=1),
        np.int32([2]),
        np.int32(3),
        floats(3, 8),
        floats(3, 8, seed=1),
        num_heads=1,
        do_rotary=1,
        local_window_size=2,
    ),
]


def standard(rng):
    batch, groups, per_group, queries, keys, width, other = sizes(rng, 7, 1, pick(rng, 2, 3))
    opset, flat, heads = size(rng, 23, 25), rng.random() < 0.3, groups * per_group
    risk = 0.03 if opset < 25 else 0  # Later, onnxruntime runs a function body, which broadcasts what is invalid.
    shapes = (heads, queries, width), (groups, keys, width), (groups, keys, other)
    operands = [spoiled(rng, batch, *([s, h * d] if flat else [h, s, d]), chance=risk) for h, s, d in shapes]
    past = pick(rng, 0, 0, 2)
    cache = [spoiled(rng, batch, groups, past, d, chance=risk) if past else None for d in (width, other)]
    mask = spoiled(
        rng, *[pick(rng, 1, batch), pick(rng, 1, heads), queries, past + keys][size(rng, 0, 2) :], chance=6 * risk
    )
    lengths = None if past or opset == 23 else maybe(rng, rng.integers(0, keys + 1, batch))
    return case(
        "Attention",
        *(fed(x, dynamic=(0, x.ndim - 2)) for x in operands),
        pick(rng, None, mask, mask > 0),
        *cache,
        *([] if lengths is None else [lengths]),
        opset=opset,
        outputs=pick(rng, 3, 4) if past else pick(rng, 1, 1, 3, 4),
        is_causal=size(rng, 0, 1),
        q_num_heads=heads if flat else None,
        kv_num_heads=groups if flat else None,
        qk_matmul_output_mode=size(rng, 0, 3),
        scale=maybe(rng, 0.3),
        softcap=maybe(rng, 1.5, 0.3),
        left_window_size=maybe(rng, size(rng, 0, 2)) if opset == 25 else None,
    )


def _key_mask(rng, batch, queries, keys):
    shape = pick(rng, [batch], [2 * batch], [3 * batch + 2], [batch, keys], [batch, 1], [batch, queries, keys])
    return maybe(rng, rng.integers(pick(rng, 0, 0, -1), 4, spoiled(rng, *shape).shape, np.int32), 0.7)


def packed_attention(rng):
    batch, heads, length, width, depth = sizes(rng, 5)
    past, other = pick(rng, 0, 0, 2), pick(rng, width, width, width + 1)
    widths = [heads * width, heads * width, heads * other]
    return case(
        "Attention",
        spoiled(rng, batch, length, depth, chance=0.03),
        normal(rng, depth, sum(widths)),
        spoiled(rng, sum(widths)),
        _key_mask(rng, batch, length, past + length),
        spoiled(rng, 2, batch, heads, past, width) if past else None,
        maybe(rng, spoiled(rng, pick(rng, 1, batch), pick(rng, 1, heads), length, past + length), 0.3),
        outputs=2 if past else 1,
        num_heads=heads,
        qkv_hidden_sizes=widths if other != width else None,
        mask_filter_value=-1.5,
        unidirectional=size(rng, 0, 1),
        **MICROSOFT,
    )


def multi_head_attention(rng):
    batch, heads, queries, keys, width = sizes(rng, 5)
    past, other, split = pick(rng, 0, 0, 2), pick(rng, width, width, width + 1), rng.random() < 0.2
    return case(
        "MultiHeadAttention",
        spoiled(rng, batch, queries, heads * width, chance=0.03),
        *(
            spoiled(rng, batch, *([heads, keys, d] if split else [keys, heads * d]), chance=0.03)
            for d in (width, other)
        ),
        maybe(rng, spoiled(rng, heads * (2 * width + other))),
        _key_mask(rng, batch, queries, past + keys),
        maybe(rng, spoiled(rng, pick(rng, 1, batch), pick(rng, 1, heads), queries, past + keys)),
        *(spoiled(rng, batch, heads, past, d, chance=0.03) if past else None for d in (width, other)),
        outputs=3 if past else pick(rng, 1, 1, 3),
        num_heads=heads,
        mask_filter_value=-1.5,
        scale=maybe(rng, 0.3),
        unidirectional=size(rng, 0, 1),
        **MICROSOFT,
    )


def group_query_attention(rng):
    batch, groups, per_group = sizes(rng, 3, 1, 2)
    length, past, rotary = size(rng), pick(rng, 0, 0, 2, 4), size(rng, 0, 1)
    width, total = 16 if rotary else 8, pick(rng, past + length, past + length, length, size(rng, 1, 5))
    operands = [spoiled(rng, batch, length, n * width, chance=0.02) for n in (groups * per_group, groups, groups)]
    if rng.random() < 0.3:
        operands = [normal(rng, batch, length, groups * (per_group + 2) * width), None, None]
    rows = total + pick(rng, 0, 0, 2, -1)
    return grouped(
        "",
        *operands,
        *(normal(rng, batch, groups, past, width) if past else None for _ in range(2)),
        np.int32([total - pick(rng, 1, 1, 1, 1, 2, 3, 0) for _ in range(batch)]),
        np.int32(total),
        *(normal(rng, rows, 8) if rotary else None for _ in range(2)),
        maybe(rng, rng.integers(0, total + 1, (batch, length)), 0.3),
        maybe(rng, spoiled(rng, pick(rng, 1, batch), pick(rng, 1, groups * per_group), length, total), 0.3),
        maybe(rng, spoiled(rng, groups * per_group), 0.3),
        causal=pick(rng, 1, 1, 1, 0),
        num_heads=groups * per_group,
        kv_num_heads=groups,
        do_rotary=rotary,
        rotary_interleaved=size(rng, 0, 1),
        local_window_size=maybe(rng, size(rng)),
        scale=maybe(rng, 0.3),
        softcap=maybe(rng, 1.5, 0.3),
    )


def rotary(rng):
    batch, heads, length, half = sizes(rng, 4)
    width, rows, flat = 2 * half + pick(rng, 0, 0, 1, 2), size(rng, 2, 5), rng.random() < 0.5
    x = spoiled(rng, batch, *([length, heads * width] if flat else [heads, length, width]))
    ids = rng.integers(pick(rng, 0, 0, 0, -1), rows + pick(rng, 0, 0, 0, 1), (batch, length))
    attributes = {
        "interleaved": size(rng, 0, 1),
        "num_heads": maybe(rng, heads, 0.9),
        "rotary_embedding_dim": maybe(rng, 2 * half, 0.9 if width > 2 * half else 0.2),
    }
    angles = pick(rng, half, half, width // 2)
    caches = [spoiled(rng, rows, angles, chance=0.03) for _ in range(2)]
    return pick(
        rng,
        case("RotaryEmbedding", x, *caches, ids, opset=23, **attributes),
        case("RotaryEmbedding", x, *(spoiled(rng, batch, length, half) for _ in range(2)), opset=23, **attributes),
        case("RotaryEmbedding", x, ids, *caches, **attributes, **MICROSOFT),
        case("RotaryEmbedding", x, fed(ids[0, :1], dynamic=()), *caches, **attributes, **MICROSOFT),
    )


GENERATORS = [standard, packed_attention, multi_head_attention, group_query_attention, rotary]
