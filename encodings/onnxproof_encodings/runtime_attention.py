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
    in_range,
    known,
    lift,
    maximum,
    minimum,
    narrow,
    require,
    require_each,
    reshape,
    settle,
    size_of,
    unknown_size,
    where,
)
from onnxproof_encodings.activations import greatest_float
from onnxproof_encodings.attention import (
    MINUS_INFINITY,
    capped,
    merge_heads,
    require_matching,
    shared_by,
    shares,
    similarities,
    split_heads,
)
from onnxproof_encodings.matrix_products import matmul
from onnxproof_encodings.operand_checks import MICROSOFT, expect, expect_floats, flag, is_exactly, require_shape
from onnxproof_encodings.rotary import rotated
from onnxproof_encodings.runtime_fused import with_last_axis_bias
from onnxproof_encodings.softmax import softmax

IsPadding = Callable[[Term, Term, Term], Term]  # Of a batch, a query and a key.


def _scores(q: Tensor, k: Tensor, scale: Float) -> Tensor:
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
        has_starts = settle(equal(rows, 2 * batch))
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


def _with_attention_bias(scores: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return scores
    expect(bias.rank == 4, f"an attention bias of rank {bias.rank}")
    require_shape(bias, [*bias.shape[:2], *scores.shape[2:]], "the attention bias")
    return scores + broadcast_to(bias, scores.shape)


def _thirds(x: Tensor, widths: Sequence[Term | int]) -> list[Tensor]:
    first, second, third = widths
    require(equal(x.shape[-1], lift(first) + second + third), "queries, keys and values make up the packed width")
    starts: list[Term | int] = [0, first, lift(first) + second]
    return [narrow(x, x.rank - 1, start, width) for start, width in zip(starts, widths, strict=True)]


@encoding("Attention", domain=MICROSOFT)
def packed_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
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
    scale: Float = f32(0),
    unidirectional: int = 0,
    wanted: tuple[bool, ...],
) -> tuple[Tensor, Tensor | None]:
    expect_floats(x, weights, bias, past, attention_bias)
    expect(x.rank == 3 and weights.rank == 2 and bias is not None, "operands of these ranks, or no bias")
    expect(not (do_rotary or past_present_share_buffer) and past_length is None, "rotation or a shared buffer")
    widths: Sequence[Term | int] = qkv_hidden_sizes or (settle(weights.shape[1] // 3),) * 3
    q, k, v = (split_heads(part, num_heads) for part in _thirds(with_last_axis_bias(matmul(x, weights), bias), widths))
    require_matching(q, k, v)
    seen = lift(0)
    if past is not None:
        require(attention_bias is None and wanted[1:] == (True,), "a cache is also written, and has no attention bias")
        require_shape(past, [2, *k.shape[:2], *past.shape[3:4], k.shape[3]], "the cache")
        old_keys, old_values = (reshape(narrow(past, 0, half, 1), past.shape[1:]) for half in (0, 1))
        seen, k, v = past.shape[3], concatenate([old_keys, k], 2), concatenate([old_values, v], 2)
    scores = _with_attention_bias(_scores(q, k, scale), attention_bias)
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
        parts = _thirds(bias, [q.shape[2], q.shape[2], v.shape[-1] * (num_heads if is_split else 1)])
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
    seen = lift(0)
    if past_key is not None or past_value is not None:
        if past_key is None or past_value is None or is_split or wanted[1:3] != (True, True):
            raise Unsupported("a cache that is incomplete, or not written")
        require_shape(past_value, past_key.shape, "the cache of values")
        seen, k, v = past_key.shape[2], concatenate([past_key, k], 2), concatenate([past_value, v], 2)
    scores = _with_attention_bias(_scores(q, k, scale), attention_bias)
    is_padding = _padding(mask, q.shape[0], q.shape[2], k.shape[2])
    penalties = _penalties(scores, is_padding, mask_filter_value, seen if flag(unidirectional) else None)
    y = merge_heads(matmul(softmax(scores + penalties), v))
    return (y,) if is_split else (y, k, v)


def _cache_length(q: Tensor, stored: Term, last: Tensor, longest: Term) -> tuple[Term, Callable[[Term], Term]]:
    """The length of the new cache, and how many old entries each batch entry keeps."""
    batch, _, queries, _ = q.shape
    require((longest >= queries) & (equal(longest, stored + queries) | (longest <= stored)), "the cache fits the total")
    is_prompt = settle(equal(longest, queries))
    require(is_prompt | equal(queries, 1) | equal(batch, 1), "only one sequence continues with several tokens")
    length = settle(maximum(longest, stored))

    def fits(b: Term) -> Term:
        return in_range(last[b], length) & (is_prompt | in_range(last[b] + 1 - queries, stored + 1))

    require_each([batch], fits, "sequence lengths are within the cache")
    return length, lambda b: where(is_prompt, 0, last[b] + 1 - queries)


def _appended(old: Tensor | None, new: Tensor, length: Term, kept: Callable[[Term], Term]) -> Tensor:
    def element(b: Term, h: Term, j: Term, d: Term) -> Element:
        fresh = where(j < kept(b) + new.shape[2], new[b, h, j - kept(b), d], 0)
        return fresh if old is None else where(j < kept(b), old[b, h, j, d], fresh)

    return Tensor(new.dtype, [*new.shape[:2], length, new.shape[3]], element)


@encoding("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last: Tensor,
    longest: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 9.999999974752427e-07,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: Float = f32(0),
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: Float = f32(0),
    v_quant_type: str = "NONE",
    wanted: tuple[bool, ...],
) -> tuple[Tensor, Tensor, Tensor]:
    """`last` is the position of each batch entry's last token, and `longest` the greatest total length."""
    expect_floats(q, k, v, past_key, past_value, cos, sin)
    # onnxruntime writes these defaults into a model that it saves. The epsilon is read only with norms.
    is_plain = (causal, qk_output, sliding_window_cache, k_quant_type, v_quant_type) == (1, 0, 0, "NONE", "NONE")
    if not (is_plain and 0 < qk_norm_epsilon < 1 and smooth_softmax in (-1, 0)) or any(others):
        batch, queries, width = q.shape
        size = settle(width // (num_heads + (2 * kv_num_heads if k is None else 0)))
        keys, values = (Tensor(q.dtype, [batch, kv_num_heads, unknown_size(), size]) for _ in range(2))
        return Tensor(q.dtype, [batch, queries, num_heads * size]), keys, values
    expect(last.dtype is longest.dtype is DType.INT32 and local_window_size, "these lengths, or an empty window")
    expect((k is None) == (v is None) and (past_key is None) == (past_value is None), "keys without values")
    expect(past_key is None or wanted[1:3] == (True, True), "a cache that is not written")
    expect(flag(do_rotary) == (cos is not None) == (sin is not None), "rotation without caches, or the reverse")
    if k is None or v is None:
        size = settle(q.shape[-1] // (num_heads + 2 * kv_num_heads))
        q, k, v = _thirds(q, [num_heads * size, kv_num_heads * size, kv_num_heads * size])
    q, k, v = split_heads(q, num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    batch, heads, queries, size = q.shape
    given(k.shape[2] >= 1, "possibly no new keys")
    stored = lift(0) if past_key is None else past_key.shape[2]
    for x, rows in ((k, queries), (v, queries), (past_key, stored), (past_value, stored)):
        require_shape(x, [batch, kv_num_heads, rows, size], "the keys and values")
    require(equal(size % (16 if do_rotary else 8), 0), "the size of a head is a multiple of 8, or of 16 if rotated")
    last = reshape(last, [batch])
    length, kept = _cache_length(q, stored, last, longest.item())

    if cos is not None and sin is not None:
        expect(cos.rank == 2, f"caches of rank {cos.rank}")
        require_shape(sin, [sin.shape[0], cos.shape[1]], "the sine cache")
        require(equal(cos.shape[1] % 8, 0) & (2 * cos.shape[1] <= size), "the caches' angles fit a head")
        rows = minimum(cos.shape[0], sin.shape[0])
        require_each([batch], lambda b: (last[b] < rows) & (longest.item() <= rows), "positions are within the caches")
        q, k = (rotated(x, cos, sin, lambda b, s: [kept(b) + s], rotary_interleaved) for x in (q, k))
    k, v = _appended(past_key, k, length, kept), _appended(past_value, v, length, kept)

    def is_visible(b: Term, i: Term, j: Term) -> Term:
        own: Term = minimum(kept(b) + i, last[b])
        return (j <= own) & (own - j < local_window_size if local_window_size > 0 else TRUE)

    if local_window_size > 0:  # The kernel's code paths disagree on where the window of a padding token lies.
        require_each([batch], lambda b: last[b] >= queries - 1, "a windowed prompt has no padding", necessary=False)

    scores = capped(_scores(q, k, scale), softcap)
    bias = Tensor(q.dtype, scores.shape, lambda b, _, i, j: where(is_visible(b, i, j), 0.0, MINUS_INFINITY))
    read = Tensor(q.dtype, scores.shape, lambda b, h, i, j: _ignored_unless(is_visible(b, i, j), scores[b, h, i, j]))
    used = Tensor(v.dtype, v.shape, lambda b, h, j, d: _ignored_unless(j <= last[b], v[b, h, j, d]))
    return merge_heads(matmul(shares(read, bias, lambda *_: TRUE), shared_by(used, heads))), k, v


def _ignored_unless(is_read: Term, x: Float) -> Float:
    """An element whose weight is 0 matters only by being NaN or infinite, and not even so if it is never read."""
    return Float(x.real, is_read & x.nan, is_read & x.plus_inf, is_read & x.minus_inf)
