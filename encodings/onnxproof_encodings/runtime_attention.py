"""onnxruntime's attention operators, as its CPU kernels compute them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnxproof.encoding import (
    FALSE,
    TRUE,
    DType,
    Element,
    Float,
    Tensor,
    Term,
    Unsupported,
    broadcast_to,
    concatenate,
    encoding,
    equal,
    f32,
    given,
    given_all,
    known,
    lift,
    narrow,
    require,
    require_each,
    reshape,
    simplify,
    size_of,
    where,
)
from onnxproof_encodings.activations import greatest_float
from onnxproof_encodings.attention import (
    merge_heads,
    require_matching,
    similarities,
    split_heads,
)
from onnxproof_encodings.matrix_products import matmul
from onnxproof_encodings.operand_checks import (
    MICROSOFT,
    expect,
    expect_finite,
    expect_floats,
    flag,
    is_exactly,
    require_shape,
)
from onnxproof_encodings.quantisation import is_single, matmul_integer_to_float
from onnxproof_encodings.runtime_fused import with_last_axis_bias
from onnxproof_encodings.softmax import softmax

IsPadding = Callable[[Term, Term, Term], Term]  # Of a batch, a query and a key.


def scaled_scores(q: Tensor, k: Tensor, scale: Float) -> Tensor:
    expect_finite(scale)
    require(size_of([*q.shape, k.shape[2]]) >= 1, "queries and keys are not empty", necessary=False)
    return similarities(q, k, None if is_exactly(scale, 0) else scale)


def _padding(mask: Tensor | None, batch: Term, queries: Term, keys: Term) -> IsPadding:
    """A mask holds a flag for each key, or the number of keys of each batch entry."""
    if mask is None:
        return lambda *_: FALSE
    expect(mask.dtype is DType.INT32, f"a mask of type {mask.dtype.label}")
    if mask.rank == 1:
        require(equal(mask.shape[0], batch) | equal(mask.shape[0], 3 * batch + 2), "the mask fits the batch")
        return lambda b, _, j: j >= mask[b]
    require_shape(mask, [batch, keys] if mask.rank == 2 else [batch, queries, keys], "the mask")
    return lambda b, i, j: mask[[b, j] if mask.rank == 2 else [b, i, j]] <= 0


def _packed_padding(mask: Tensor | None, batch: Term, queries: Term, keys: Term) -> IsPadding:
    """Attention also takes the first key of each batch entry after the numbers, and ignores a mask of one column."""
    if mask is None or mask.dtype is not DType.INT32 or mask.rank not in (1, 2):
        return _padding(mask, batch, queries, keys)
    rows = mask.shape[0]
    if mask.rank == 1:
        require(equal(rows, batch) | equal(rows, 2 * batch) | equal(rows, 3 * batch + 2), "the mask fits the batch")
        require_each([batch], lambda b: mask[b] >= 0, "numbers of keys are not negative")
        has_starts = simplify(equal(rows, 2 * batch))
        return lambda b, _, j: (j >= mask[b]) | (has_starts & (j < mask[batch + b]))
    fits = equal(rows, batch) & equal(mask.shape[1], keys)
    if known(fits):
        return _padding(mask, batch, queries, keys)
    is_dummy = equal(mask.shape[1], 1) & (equal(rows, batch) | equal(rows, 1))
    require(fits | is_dummy, "the shape of the mask fits the other operands")
    return lambda b, _, j: ~is_dummy & (mask[b, j] <= 0)


def _penalties(scores: Tensor, is_padding: IsPadding, filter_value: Float, past: Term | None) -> Tensor:
    """Both masks are numbers that get added, not -inf. With `past`, a query does not see later keys."""
    expect(filter_value.finite is TRUE, "a mask_filter_value that is not finite")
    queries, keys = scores.shape[2:]
    lowest = -greatest_float(scores.dtype)
    is_square = past is not None and known(keys <= past + queries)

    def element(b: Term, _: Term, i: Term, j: Term) -> Element:
        # The last query sees every key, which makes a difference only in cross-attention.
        is_later = FALSE if past is None else (j > past + i) & (TRUE if is_square else i < queries - 1)
        return where(is_later, lowest, where(is_padding(b, i, j), filter_value, 0))

    return Tensor(scores.dtype, scores.shape, element)


def with_attention_bias(scores: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return scores
    expect(bias.rank == 4, f"an attention bias of rank {bias.rank}")
    require_shape(bias, [*bias.shape[:2], *scores.shape[2:]], "the attention bias")
    return scores + broadcast_to(bias, scores.shape)


def thirds(x: Tensor, widths: Sequence[Term | int]) -> list[Tensor]:
    first, second, third = widths
    require(equal(x.shape[-1], lift(first) + second + third), "queries, keys and values make up the packed width")
    starts: list[Term | int] = [0, first, lift(first) + second]
    return [narrow(x, x.rank - 1, start, width) for start, width in zip(starts, widths, strict=True)]


@encoding("Attention", domain=MICROSOFT)
def packed_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: Float = f32(-10000),
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] | None = None,
    rotary_embedding_dim: int = 0,
    scale: Float = f32(0),
    unidirectional: int = 0,
    wanted: tuple[bool, ...],
) -> tuple[Tensor, Tensor | None]:
    expect_floats(x, weights, bias, past, attention_bias)
    expect(x.rank == 3 and weights.rank == 2, "operands of these ranks")
    expect(not (do_rotary or past_present_share_buffer) and past_length is None, "rotation or a shared buffer")
    return _self_attention(
        with_last_axis_bias(matmul(x, weights), bias),
        mask,
        past,
        attention_bias,
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        qkv_hidden_sizes=qkv_hidden_sizes,
        scale=scale,
        unidirectional=unidirectional,
        wanted=wanted,
    )


@encoding("QAttention", domain=MICROSOFT)
def quantised_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: Float = f32(-10000),
    past_present_share_buffer: int = 0,
    scale: Float = f32(0),
    unidirectional: int = 0,
    wanted: tuple[bool, ...],
) -> tuple[Tensor, Tensor | None]:
    """Only the projection is quantised."""
    expect_floats(bias, past)
    expect(x.rank == 3 and weights.rank == 2, "operands of these ranks")
    expect(not (do_rotary or past_present_share_buffer), "rotation or a shared buffer")
    if weight_zero is not None and not is_single(weight_zero):
        with given_all():  # The kernel does not count its zero points.
            require_shape(weight_zero, weights.shape[1:], "the zero points")
    projected = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _self_attention(
        projected,
        mask,
        past,
        None,
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        qkv_hidden_sizes=None,
        scale=scale,
        unidirectional=unidirectional,
        wanted=wanted,
    )


def _self_attention(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None,
    *,
    num_heads: int,
    mask_filter_value: Float,
    qkv_hidden_sizes: Sequence[int] | None,
    scale: Float,
    unidirectional: int,
    wanted: tuple[bool, ...],
) -> tuple[Tensor, Tensor | None]:
    widths: Sequence[Term | int] = qkv_hidden_sizes or (simplify(projected.shape[2] // 3),) * 3
    q, k, v = (split_heads(part, num_heads) for part in thirds(projected, widths))
    require_matching(q, k, v)
    seen = lift(0)
    if past is not None:
        require(attention_bias is None and wanted[1:] == (True,), "a cache is also written, and has no attention bias")
        require_shape(past, [2, *k.shape[:2], *past.shape[3:4], k.shape[3]], "the cache")
        old_keys, old_values = (reshape(narrow(past, 0, half, 1), past.shape[1:]) for half in (0, 1))
        seen, k, v = past.shape[3], concatenate([old_keys, k], 2), concatenate([old_values, v], 2)
    scores = with_attention_bias(scaled_scores(q, k, scale), attention_bias)
    is_padding = _packed_padding(mask, q.shape[0], q.shape[2], k.shape[2])
    penalties = _penalties(scores, is_padding, mask_filter_value, seen if flag(unidirectional) else None)
    y = merge_heads(matmul(softmax(scores + penalties), v))
    if k.shape != v.shape:
        return y, None
    return y, concatenate([reshape(half, [1, *half.shape]) for half in (k, v)], 0)


@encoding("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: Float = f32(-10000),
    scale: Float = f32(0),
    unidirectional: int = 0,
    wanted: tuple[bool, ...],
) -> tuple[Tensor, ...]:
    """Keys and values that are already split into heads get no bias."""
    expect(k is not None and v is not None and q.rank == 3, "packed operands")
    expect_floats(q, k, v, bias, attention_bias, past_key, past_value)
    expect(past_length is None and cache_indirection is None, "a shared buffer")
    is_split = k.rank == 4
    if bias is not None:
        expect(bias.rank == 1, f"a bias of rank {bias.rank}")
        parts = thirds(bias, [q.shape[2], q.shape[2], v.shape[-1] * (num_heads if is_split else 1)])
        q = with_last_axis_bias(q, parts[0])
        if not is_split:
            k, v = with_last_axis_bias(k, parts[1]), with_last_axis_bias(v, parts[2])
    q = split_heads(q, num_heads)
    if is_split:
        require(equal(k.shape[1], num_heads), "the keys have the stated number of heads")
        require_shape(v, k.shape, "the values")
    else:
        k, v = split_heads(k, num_heads), split_heads(v, num_heads)
    require_matching(q, k, v)
    require(v.shape[3] >= 1, "the values are not empty", necessary=False)
    seen = lift(0)
    if past_key is not None or past_value is not None:
        if past_key is None or past_value is None or is_split or wanted[1:3] != (True, True):
            raise Unsupported("a cache that is incomplete, or not written")
        require_shape(past_value, past_key.shape, "the cache of values")
        # onnxruntime does not check this, and reads the cache in the layout of the new values.
        given(equal(v.shape[3], past_value.shape[3]), "a cache of values that may have another head size")
        seen, k, v = past_key.shape[2], concatenate([past_key, k], 2), concatenate([past_value, v], 2)
    scores = with_attention_bias(scaled_scores(q, k, scale), attention_bias)
    is_padding = _padding(mask, q.shape[0], q.shape[2], k.shape[2])
    penalties = _penalties(scores, is_padding, mask_filter_value, seen if flag(unidirectional) else None)
    y = merge_heads(matmul(softmax(scores + penalties), v))
    return y, k, v
