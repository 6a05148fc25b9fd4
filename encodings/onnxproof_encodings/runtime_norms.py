"""onnxruntime's normalisation layers that have a sum built in."""

from __future__ import annotations

from typing import Any

from onnxproof.encoding import (
    DType,
    Element,
    Float,
    Tensor,
    Term,
    Unsupported,
    broadcast_to,
    encoding,
    equal,
    f32,
    given,
    in_range,
    known,
    lift,
    require,
    require_each,
    reshape,
    total,
    where,
)
from onnxproof_encodings.activations import swish
from onnxproof_encodings.normalisation import group_norm, layer_norm, retyped, simplified_layer_norm
from onnxproof_encodings.operand_checks import (
    MICROSOFT,
    expect,
    expect_floats,
    flag,
    is_exactly,
    is_positive,
    require_shape,
)
from onnxproof_encodings.quantisation import dequantize, is_single
from onnxproof_encodings.runtime_fused import to_channels_first, to_channels_last, with_last_axis_bias

Four = tuple[Tensor, Tensor, Tensor, Tensor]


def _expect_epsilon(epsilon: Float) -> None:
    expect(is_positive(epsilon) or is_exactly(epsilon, 0), "a negative epsilon")


def _skip_sum(x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None) -> Tensor:
    """The kernel cycles through the skip's batch entries, however many there are."""
    expect(x.rank in (2, 3) and 2 <= skip.rank <= x.rank, "an input and a skip of these ranks")
    require_shape(gamma, [x.shape[-1]], "the scale")
    require_shape(skip, [*skip.shape[:-2], *x.shape[-2:]], "the skip")
    if skip.rank == 2 or known(equal(skip.shape[0], x.shape[0]) | equal(skip.shape[0], 1)):
        return with_last_axis_bias(x + broadcast_to(skip, x.shape), bias)
    require(equal(skip.shape[0], x.shape[0]) | equal(skip.shape[0], 1), "the skip fits the batch", necessary=False)
    return with_last_axis_bias(x + Tensor(skip.dtype, x.shape, lambda b, s, d: skip[b % skip.shape[0], s, d]), bias)


@encoding("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: Float = f32(1e-12),
) -> Four:
    _expect_epsilon(epsilon)
    summed = _skip_sum(x, skip, gamma, bias)
    require_shape(beta, [x.shape[-1]], "the shift")
    return *layer_norm(summed, gamma, beta, epsilon=epsilon), summed


@encoding("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_simplified_layer_norm(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: Float = f32(1e-12)
) -> Four:
    _expect_epsilon(epsilon)
    summed = _skip_sum(x, skip, gamma, bias)
    y, inverse = simplified_layer_norm(summed, gamma, epsilon=epsilon)
    return y, inverse.map(lambda _: 0), inverse, summed


def _looked_up(table: Tensor, ids: Tensor, width: Term) -> Tensor:
    """Unlike Gather, it refuses a negative id."""
    expect(ids.dtype is DType.INT32 and ids.rank == 2, "ids of this type or rank")
    require_shape(table, [*table.shape[:1], width], "an embedding table")
    require_each(ids.shape, lambda b, s: in_range(ids[b, s], table.shape[0]), "ids are within their table")
    return Tensor(table.dtype, [*ids.shape, width], lambda b, s, d: table[ids[b, s], d])


@encoding("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: Float = f32(1e-12),
    mask_index_type: int = 1,
) -> tuple[Tensor, Tensor | None, Tensor]:
    """The second output counts the ones in each row of the mask, wherever they stand."""
    expect_floats(words, positions, segments, gamma, beta)
    _expect_epsilon(epsilon)
    expect(
        (segment_ids is None) == (segments is None) and words.rank == 2, "segment ids without a table, or the reverse"
    )
    width = words.shape[1]
    given(width >= 1, "embeddings that may be empty")
    summed = _looked_up(words, ids, width)
    if position_ids is None:
        require(ids.shape[1] <= positions.shape[0], "the sequence is no longer than the table of positions")
        require_shape(positions, [*positions.shape[:1], width], "an embedding table")
        summed = summed + Tensor(words.dtype, summed.shape, lambda _, s, d: positions[s, d])
    else:
        require_shape(position_ids, [*position_ids.shape[:1], ids.shape[1]], "the position ids")
        summed = summed + broadcast_to(_looked_up(positions, position_ids, width), summed.shape)
    if segments is not None and segment_ids is not None:
        require_shape(segment_ids, ids.shape, "the segment ids")
        summed = summed + _looked_up(segments, segment_ids, width)
    for name, operand, shape in (
        ("the scale", gamma, [width]),
        ("the shift", beta, [width]),
        ("the mask", mask, ids.shape),
    ):
        require_shape(operand, shape, name)

    def ones(b: Term) -> Element:
        return 0 if mask is None else total([ids.shape[1]], lambda s: where(equal(mask[b, s], 1), 1, 0))

    expect(mask_index_type in (0, 1), f"the mask_index_type {mask_index_type}")
    return layer_norm(summed, gamma, beta, epsilon=epsilon)[0], Tensor(DType.INT32, ids.shape[:1], ones), summed


@encoding("QEmbedLayerNormalization", domain=MICROSOFT)
def quantised_embed_layer_norm(
    ids: Tensor, segment_ids: Tensor | None, *operands: Tensor | None, epsilon: Float = f32(1e-12)
) -> tuple[Tensor, Tensor | None]:
    """The operands are three tables, gamma and beta; the mask; a scale for each of the five; a zero point for each."""
    expect(len(operands) == 16, "this number of inputs")
    reals: list[Any] = []
    for codes, scale, zero in zip(operands[:5], operands[6:11], operands[11:], strict=True):
        if codes is None:
            reals.append(None)
        elif scale is None or zero is None or not (is_single(scale) and is_single(zero)):
            raise Unsupported("other than one scale and one zero point")
        else:
            reals.append(dequantize(codes, scale, zero))
    expect(len({x.dtype for x in operands[:5] if x is not None}) == 1, "tables of different types")
    words, positions, segments, gamma, beta = reals
    return embed_layer_norm(ids, segment_ids, words, positions, segments, gamma, beta, operands[5], epsilon=epsilon)[:2]


@encoding("GroupNorm", domain=MICROSOFT)
def group_norm_with_activation(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    activation: int,
    groups: int,
    channels_last: int = 1,
    epsilon: Float = f32(1e-5),
) -> Tensor:
    expect(x.rank == 4, f"an input of rank {x.rank}")
    image = to_channels_first(x) if flag(channels_last) else x
    y = group_norm(image, retyped(gamma, x.dtype), retyped(beta, x.dtype), num_groups=groups, epsilon=epsilon)
    y = swish(y) if flag(activation) else y
    return to_channels_last(y) if channels_last else y


@encoding("SkipGroupNorm", domain=MICROSOFT)
def skip_group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    activation: int,
    groups: int,
    channels_last: int = 1,
    epsilon: Float = f32(1e-5),
) -> tuple[Tensor, Tensor]:
    """The skip has the shape of the input, or one value for each batch entry and channel."""
    expect(x.rank == 4 and flag(channels_last), "an input that is not an image with its channels last")
    if skip.rank == 2:
        skip = reshape(skip, [skip.shape[0], 1, 1, skip.shape[1]])
    is_per_channel = skip.shape[1:3] == (lift(1), lift(1))
    require_shape(skip, [x.shape[0], 1, 1, x.shape[3]] if is_per_channel else x.shape, "the skip", necessary=False)
    summed = with_last_axis_bias(x + broadcast_to(skip, x.shape), bias)
    return group_norm_with_activation(
        summed, gamma, beta, activation=activation, groups=groups, epsilon=epsilon
    ), summed
