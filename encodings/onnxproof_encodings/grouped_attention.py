"""GroupQueryAttention, as onnxruntime's CPU kernel computes it."""

from __future__ import annotations

from collections.abc import Callable

from onnxproof.encoding import (
    TRUE,
    DType,
    Element,
    Float,
    Tensor,
    Term,
    concatenate,
    encoding,
    equal,
    f32,
    given,
    given_all,
    in_range,
    known,
    lift,
    maximum,
    minimum,
    narrow,
    require,
    require_each,
    reshape,
    simplify,
    unknown_size,
    where,
)
from onnxproof_encodings.attention import (
    MINUS_INFINITY,
    capped,
    merge_heads,
    shared_by,
    shares,
    split_heads,
)
from onnxproof_encodings.matrix_products import matmul
from onnxproof_encodings.operand_checks import MICROSOFT, expect, expect_floats, flag, not_known_to_run, require_shape
from onnxproof_encodings.rotary import Row, rotated
from onnxproof_encodings.runtime_attention import scaled_scores, thirds, with_attention_bias
from onnxproof_encodings.softmax import softmax


def _cache_length(q: Tensor, stored: Term, last: Tensor, longest: Term) -> tuple[Term, Callable[[Term], Term]]:
    """The length of the new cache, and how many old entries each batch entry keeps."""
    batch, _, queries, _ = q.shape
    require((longest >= queries) & (equal(longest, stored + queries) | (longest <= stored)), "the cache fits the total")
    is_prompt = simplify(equal(longest, queries))
    require(is_prompt | equal(queries, 1) | equal(batch, 1), "only one sequence continues with several tokens")
    length = simplify(maximum(longest, stored))

    def fits(b: Term) -> Term:
        return in_range(last[b], length) & (is_prompt | in_range(last[b] + 1 - queries, stored + 1))

    require_each([batch], fits, "sequence lengths are within the cache")

    def kept(b: Term) -> Term:
        earlier: Term = last[b] + 1 - queries
        is_unpadded = known(~is_prompt | equal(earlier, 0))
        return earlier if is_unpadded else where(is_prompt, 0, earlier)

    return length, kept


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
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    sinks: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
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
    expect_floats(q, k, v, past_key, past_value, cos, sin, attention_bias, sinks)
    # onnxruntime writes these defaults into a model that it saves. The epsilons are read only with norms.
    is_quantised = (k_quant_type, v_quant_type, kv_cache_bit_width) != ("NONE", "NONE", 0)
    has_epsilons = (q_norm_epsilon, k_norm_epsilon) != (None, None) or not 0 < qk_norm_epsilon < 1
    if is_quantised or has_epsilons or qk_output or sliding_window_cache or any(others):
        not_known_to_run()
        batch, queries, width = q.shape
        size = simplify(width // (num_heads + (2 * kv_num_heads if k is None else 0)))
        keys, values = (Tensor(q.dtype, [batch, kv_num_heads, unknown_size(), size]) for _ in range(2))
        return Tensor(q.dtype, [batch, queries, num_heads * size]), keys, values
    expect(smooth_softmax in (-1, 0, 1) and (flag(causal) or local_window_size == -1), "these attributes")
    expect(last.dtype is longest.dtype is DType.INT32 and local_window_size, "these lengths, or an empty window")
    expect((k is None) == (v is None) and (past_key is None) == (past_value is None), "keys without values")
    expect(past_key is None or wanted[1:3] == (True, True), "a cache that is not written")
    expect(flag(do_rotary) == (cos is not None) == (sin is not None), "rotation without caches, or the reverse")
    if k is None or v is None:
        size = simplify(q.shape[-1] // (num_heads + 2 * kv_num_heads))
        q, k, v = thirds(q, [num_heads * size, kv_num_heads * size, kv_num_heads * size])
    q, k, v = split_heads(q, num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    batch, heads, queries, size = q.shape
    given(k.shape[2] >= 1, "possibly no new keys")
    stored = lift(0) if past_key is None else past_key.shape[2]
    for x, rows in ((k, queries), (v, queries), (past_key, stored), (past_value, stored)):
        require_shape(x, [batch, kv_num_heads, rows, size], "the keys and values")
    require(equal(size % (16 if do_rotary else 8), 0), "the size of a head is a multiple of 8, or of 16 if rotated")
    require(last.rank >= 1, "the lengths are a list")
    last = reshape(last, [batch])
    length, kept = _cache_length(q, stored, last, longest.item())
    if position_ids is not None:
        with given_all():  # The kernel takes longer rows too, but steps through them as if they were not.
            require_shape(position_ids, [batch, queries], "the positions")

    if cos is not None and sin is not None:
        expect(cos.rank == 2, f"caches of rank {cos.rank}")
        require_shape(sin, [sin.shape[0], cos.shape[1]], "the sine cache")
        require(equal(sin.shape[0], cos.shape[0]), "both caches are equally long", necessary=False)
        require(equal(cos.shape[1] % 8, 0) & (2 * cos.shape[1] <= size), "the caches' angles fit a head")
        row = _positions(position_ids, last, longest.item(), kept, minimum(cos.shape[0], sin.shape[0]))
        q, k = (rotated(x, cos, sin, row, rotary_interleaved) for x in (q, k))
    k, v = _appended(past_key, k, length, kept), _appended(past_value, v, length, kept)

    def is_visible(b: Term, i: Term, j: Term) -> Term:
        own: Term = simplify(minimum(kept(b) + i, last[b])) if causal else last[b]
        return (j <= own) & (own - j < local_window_size if local_window_size > 0 else TRUE)

    if local_window_size > 0:  # The kernel's code paths disagree on where the window of a padding token lies.
        require_each([batch], lambda b: last[b] >= queries - 1, "a windowed prompt has no padding", necessary=False)

    scores = capped(scaled_scores(q, k, scale), softcap)
    if attention_bias is not None:
        given(equal(length, longest.item()), "an attention bias beside a cache that may have room to spare")
        scores = with_attention_bias(scores, attention_bias)
    bias = Tensor(q.dtype, scores.shape, lambda b, _, i, j: where(is_visible(b, i, j), 0.0, MINUS_INFINITY))
    read = Tensor(q.dtype, scores.shape, lambda b, h, i, j: _ignored_unless(is_visible(b, i, j), scores[b, h, i, j]))
    if sinks is not None or smooth_softmax == 1:
        weights = _shares_beside_sinks(read + bias, sinks)
    elif attention_bias is not None:  # It may hide every key.
        weights = softmax(read + bias)
    else:
        weights = shares(read, bias, lambda *_: TRUE)
    used = Tensor(v.dtype, v.shape, lambda b, h, j, d: _ignored_unless(j <= last[b], v[b, h, j, d]))
    return merge_heads(matmul(weights, shared_by(used, heads))), k, v


def _positions(ids: Tensor | None, last: Tensor, longest: Term, kept: Callable[[Term], Term], rows: Term) -> Row:
    """Which row of the caches turns each token. Of a prompt's positions, only the very first is read."""
    text = "positions are within the caches"
    if ids is None:
        require_each(last.shape, lambda b: (last[b] < rows) & (longest <= rows), text)
        return lambda b, s: [kept(b) + s]
    is_prompt = simplify(equal(longest, ids.shape[1]))

    def position(b: Term, s: Term) -> Term:
        return where(is_prompt, ids[0, 0] + s, ids[b, s])  # type: ignore[no-any-return]

    require(longest <= rows, text)
    require_each(ids.shape, lambda b, s: in_range(position(b, s), rows), text)
    require_each(last.shape, lambda b: last[b] < rows, "lengths are within the caches", necessary=False)
    return lambda b, s: [position(b, s)]


def _shares_beside_sinks(scores: Tensor, sinks: Tensor | None) -> Tensor:
    """Each row has one more score, that of its head's sink or else 0, whose share goes to no value."""
    require_shape(sinks, [scores.shape[1]], "the sinks")
    column = Tensor(scores.dtype, [*scores.shape[:3], 1], lambda _, h, *__: 0 if sinks is None else sinks[h])
    return narrow(softmax(concatenate([scores, column], 3)), 3, 0, scores.shape[3])


def _ignored_unless(is_read: Term, x: Float) -> Float:
    """An element whose weight is 0 matters only by being NaN or infinite, and not even so if it is never read."""
    return Float(x.real, is_read & x.nan, is_read & x.plus_inf, is_read & x.minus_inf)
