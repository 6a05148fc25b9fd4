"""The standard Attention operator, and the steps that all attention operators share."""

from __future__ import annotations

from collections.abc import Callable

from onnxproof.encoding import (
    FALSE,
    TRUE,
    DType,
    Float,
    Tensor,
    Term,
    as_float,
    broadcast_to,
    concatenate,
    encoding,
    equal,
    exists,
    f32,
    given_all,
    in_range,
    known,
    lift,
    require,
    require_each,
    reshape,
    simplify,
    size_of,
    sqrt,
    tanh,
    transpose,
    where,
)
from onnxproof_encodings.activations import greatest_float
from onnxproof_encodings.matrix_products import matmul, swap_last_axes
from onnxproof_encodings.operand_checks import expect, expect_floats, flag, is_exactly, is_positive, require_shape
from onnxproof_encodings.softmax import softmax

MINUS_INFINITY = as_float(float("-inf"))
_LAST_OPSET_WITH_A_KERNEL = 24  # For later ones, onnxruntime runs the standard's own definition.


def split_heads(x: Tensor, heads: Term | int) -> Tensor:
    """From [batch, sequence, heads * size] to [batch, heads, sequence, size]."""
    expect(x.rank == 3 and not (isinstance(heads, int) and heads < 1), "this number of heads, or this rank")
    batch, length, width = x.shape
    require(equal(width % heads, 0), "the width divides into the heads")
    return transpose(reshape(x, [batch, length, heads, simplify(width // heads)]), [0, 2, 1, 3])


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return reshape(transpose(x, [0, 2, 1, 3]), [batch, length, heads * size])


def shared_by(x: Tensor, heads: Term) -> Tensor:
    """Keys or values, each head repeated for the query heads of its group."""
    require((x.shape[1] >= 1) & equal(heads % x.shape[1], 0), "the query heads divide into groups")
    group = simplify(heads // x.shape[1])
    return Tensor(x.dtype, [x.shape[0], heads, *x.shape[2:]], lambda b, h, j, d: x[b, h // group, j, d])


def require_matching(q: Tensor, k: Tensor, v: Tensor) -> None:
    expect(q.rank == k.rank == v.rank == 4, "queries, keys or values of these ranks")
    require_shape(k, [q.shape[0], *k.shape[1:3], q.shape[3]], "the keys")
    require_shape(v, [*k.shape[:3], v.shape[3]], "the values")


def similarities(q: Tensor, k: Tensor, scale: Float | None) -> Tensor:
    factor = 1 / sqrt(as_float(q.shape[3])) if scale is None else scale
    return matmul(q, swap_last_axes(shared_by(k, q.shape[1]))) * factor


def capped(scores: Tensor, softcap: Float) -> Tensor:
    if is_exactly(softcap, 0):
        return scores
    expect(is_positive(softcap), "a negative softcap")
    return scores.map(lambda v: tanh(v / softcap) * softcap)


def shares(scores: Tensor, bias: Tensor, has_key: Callable[[Term, Term, Term], Term]) -> Tensor:
    """The softmax of the sum, or zeros for a query without a key. One with a key has a bias other than -inf."""
    weights = softmax(scores + bias)

    def element(*index: Term) -> Float:
        tame = scores[index].finite & ~bias[index].nan & ~bias[index].plus_inf
        share: Float = where(has_key(*index[:3]), Float(weights[index].real) if tame is TRUE else weights[index], 0)
        return share

    return Tensor(scores.dtype, scores.shape, element)


def _mask_as_bias(mask: Tensor, scores: Tensor, opset: int) -> Tensor:
    expect(mask.dtype in (DType.BOOL, scores.dtype) and mask.rank >= 1, "a mask of this type or rank")
    length = scores.shape[3]
    if opset <= _LAST_OPSET_WITH_A_KERNEL:
        expect(mask.rank >= 2, "a mask of rank 1")
        require_shape(mask, [*mask.shape[:-2], *scores.shape[2:]], "the mask", necessary=False)
    bias = mask.map(lambda keep: where(keep, 0.0, MINUS_INFINITY), scores.dtype) if mask.dtype is DType.BOOL else mask
    if opset == 23 or mask.shape[-1] is length:
        return broadcast_to(bias, scores.shape)
    require(mask.shape[-1] <= length, "the mask is no longer than the keys")
    padded = Tensor(
        bias.dtype, [*mask.shape[:-1], length], lambda *i: where(i[-1] < mask.shape[-1], bias[i], MINUS_INFINITY)
    )
    return broadcast_to(padded, scores.shape)


@encoding("Attention", since=23)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: Float | None = None,
    softcap: Float = f32(0),
    softmax_precision: int | None = None,
    opset: int,
    wanted: tuple[bool, ...],
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    expect_floats(q, k, v, past_key, past_value)
    has_kernel, flat = opset <= _LAST_OPSET_WITH_A_KERNEL, q.rank == 3
    expect(softmax_precision in (None, DType.FLOAT32, DType.FLOAT64, q.dtype), "a softmax in a narrower type")
    expect(scale is None or is_positive(scale), "a scale that is not positive")
    expect(min(left_window_size, right_window_size) >= -1 and 0 <= qk_matmul_output_mode <= 3, "these attributes")
    expect(min(q_num_heads, kv_num_heads) >= 0, "a negative number of heads")
    expect((past_key is None) == (past_value is None), "half of a cache")
    expect(past_key is None or lengths is None, "both a cache and lengths")
    past = lift(0)
    with given_all(not has_kernel):  # The definition also runs on some other shapes, which it broadcasts.
        if flat:
            q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
        require_matching(q, k, v)
        for heads, x in ((q_num_heads, q), (kv_num_heads, k)):
            require(equal(x.shape[1], heads) | (heads == 0), "the numbers of heads are as stated")
        is_filled = size_of([*q.shape, k.shape[2], v.shape[3]]) >= 1
        require(is_filled, "queries, keys and values are not empty", necessary=False)
        if past_key is not None and past_value is not None:
            is_written = wanted[1:3] == (True, True) or not has_kernel
            require(is_written, "a cache that is read is also written", necessary=False)
            require_matching(q, past_key, past_value)
            past, k, v = past_key.shape[2], concatenate([past_key, k], 2), concatenate([past_value, v], 2)
        (batch, heads_of_q, queries, _), keys = q.shape, k.shape[2]
        require_shape(lengths, [batch], "the lengths")
        raw = similarities(q, k, scale)
        stated = Tensor(q.dtype, raw.shape, lambda *_: 0) if mask is None else _mask_as_bias(mask, raw, opset)
    if lengths is not None:
        require(has_kernel or not any(wanted[1:3]), "with lengths, no cache is written")
        require_each([batch], lambda b: in_range(lengths[b], keys + 1), "lengths are in range", necessary=has_kernel)

    # The kernel lets a lone query after a cache see all keys, even if several are new.
    sees_all = equal(queries, 1) & (past > 0) if has_kernel and not known(keys <= past + queries) else FALSE

    def is_visible(b: Term, i: Term, j: Term) -> Term:
        own = i + (past if lengths is None else lengths[b] - queries)
        visible = TRUE if lengths is None else j < lengths[b]
        visible = visible & ((j <= own) | sees_all if flag(is_causal) else TRUE)
        visible = visible & (own - j <= left_window_size if left_window_size >= 0 else TRUE)
        return visible & (j - own <= right_window_size if right_window_size >= 0 else TRUE)

    scores = capped(raw, softcap)

    def bias_at(b: Term, h: Term, i: Term, j: Term) -> Float:
        entry, visible = stated[b, h, i, j], is_visible(b, i, j)
        bias: Float = (
            where(visible, entry, MINUS_INFINITY) if has_kernel else entry + where(visible, 0.0, MINUS_INFINITY)
        )
        return bias

    bias = Tensor(q.dtype, raw.shape, bias_at)
    # The kernel also takes the lowest number for "masked", when it looks for queries without a key.
    lowest = -greatest_float(q.dtype) if has_kernel and mask is not None and mask.dtype.is_float else None

    def has_key(b: Term, h: Term, i: Term) -> Term:
        def counts(j: Term) -> Term:
            entry: Float = bias[b, h, i, j]
            return entry.nan | ~entry.minus_inf if lowest is None else ~(entry <= lowest)

        return TRUE if mask is None and lengths is None and left_window_size < 0 else exists([keys], counts)

    weights = shares(scores, bias, has_key)
    y = matmul(weights, shared_by(v, heads_of_q))
    masks_itself = is_causal or lengths is not None or (mask is not None and mask.dtype is DType.BOOL)
    # Where the standard shows -inf, the kernel shows the lowest number.
    shown = [raw, scores, None if has_kernel and masks_itself else scores + bias, weights][qk_matmul_output_mode]
    return merge_heads(y) if flat else y, k, v, shown
