"""Rotary position embeddings: the standard's, and onnxruntime's own."""

from __future__ import annotations

from collections.abc import Callable

from onnxproof.encoding import (
    FALSE,
    DType,
    Element,
    Float,
    Tensor,
    Term,
    encoding,
    equal,
    f32,
    given,
    in_range,
    known,
    require,
    require_each,
    simplify,
    unflatten,
    where,
)
from onnxproof_encodings.attention import merge_heads, split_heads
from onnxproof_encodings.operand_checks import MICROSOFT, expect, expect_floats, flag, is_exactly, require_shape

Row = Callable[[Term, Term], list[Term]]  # From a batch and a place in the sequence, to the caches' leading index.


def rotated(x: Tensor, cos: Tensor, sin: Tensor, row: Row, interleaved: int) -> Tensor:
    """Of [batch, heads, sequence, size], as many features as the caches have angles for."""
    half, size = cos.shape[-1], x.shape[3]
    in_pairs, is_partial = flag(interleaved), simplify(2 * half) is not size

    def element(b: Term, h: Term, s: Term, d: Term) -> Element:
        leads = equal(d % 2, 0) if in_pairs else d < half
        angle = [*row(b, s), d // 2 if in_pairs else where(leads, d, d - half)]
        gap = 1 if in_pairs else half
        partner = where(leads, -x[b, h, s, d + gap], x[b, h, s, d - gap])
        turned = x[b, h, s, d] * cos[angle] + partner * sin[angle]
        return where(d < 2 * half, turned, x[b, h, s, d]) if is_partial else turned

    return Tensor(x.dtype, x.shape, element)


def _rows_by_id(x: Tensor, cos: Tensor, ids: Tensor) -> Row:
    expect(cos.rank == 2 and ids.dtype is DType.INT64, "caches or positions of this rank or type")
    require_shape(ids, [x.shape[0], x.shape[2]], "the positions")
    require(x.shape[2] <= cos.shape[0], "the caches are at least as long as the sequence")
    require_each(ids.shape, lambda b, s: in_range(ids[b, s], cos.shape[0]), "positions are within the caches")
    return lambda b, s: [ids[b, s]]


def _require_features(x: Tensor, cos: Tensor, sin: Tensor, count: int, *, or_all: bool = False) -> None:
    """With `or_all`, caches may also be as wide as if every feature were rotated."""
    expect_floats(x, cos, sin)
    expect(x.rank == 4 and count >= 0 and count % 2 == 0, "an input of this rank, or an odd number of features")
    given(x.shape[3] >= 1, "heads that may be empty")
    require_shape(sin, cos.shape, "the sine cache")
    require(count <= x.shape[3], "a head has the features that are to be rotated")
    in_pairs = equal((count or x.shape[3]) % 2, 0)  # If not, onnxruntime reads beyond its buffers.
    expect(in_pairs is not FALSE, "an odd number of features")
    require(in_pairs, "the features to rotate come in pairs", necessary=False)
    fits = equal(cos.shape[-1], (count or x.shape[3]) // 2) | (equal(cos.shape[-1], x.shape[3] // 2) & or_all)
    require(fits, "the caches have an angle for each pair")


def _in_rows_of(cache: Tensor, angles: int) -> Tensor:
    """The kernel steps through a cache by the angles that it needs, even if the cache's own rows are longer."""
    if known(equal(cache.shape[1], angles)):
        return cache
    return Tensor(cache.dtype, [cache.shape[0], angles], lambda i, j: cache[unflatten(i * angles + j, cache.shape)])


@encoding("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    expect(num_heads >= 0, f"{num_heads} heads")
    heads = split_heads(x, num_heads) if x.rank == 3 else x
    _require_features(heads, cos, sin, rotary_embedding_dim)
    if ids is None:
        require_shape(cos, [heads.shape[0], heads.shape[2], cos.shape[-1]], "the caches")
    row = (lambda b, s: [b, s]) if ids is None else _rows_by_id(heads, cos, ids)
    y = rotated(heads, cos, sin, row, interleaved)
    return merge_heads(y) if x.rank == 3 else y


@encoding("RotaryEmbedding", domain=MICROSOFT)
def runtime_rotary_embedding(
    x: Tensor,
    ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Float = f32(1),
) -> Tensor:
    """A single position is that of the first token."""
    expect(not is_packed_batching and is_exactly(scale, 1), "packed batches or a scale")
    expect(num_heads >= 0, f"{num_heads} heads")
    expect(cos.rank == 2 and (num_heads > 0 or not rotary_embedding_dim), "these caches, or no number of heads")
    given(cos.shape[1] >= 1, "caches that may have no angles")
    heads = split_heads(x, num_heads or simplify(x.shape[2] // (2 * cos.shape[1]))) if x.rank == 3 else x
    _require_features(heads, cos, sin, rotary_embedding_dim, or_all=True)
    if rotary_embedding_dim:
        cos, sin = (_in_rows_of(cache, rotary_embedding_dim // 2) for cache in (cos, sin))
    if ids.rank == 2:
        y = rotated(heads, cos, sin, _rows_by_id(heads, cos, ids), interleaved)
    else:
        expect(ids.rank < 2 and ids.dtype is DType.INT64, "positions of this rank or type")
        first = ids.item()
        require((first >= 0) & (first + heads.shape[2] <= cos.shape[0]), "positions are within the caches")
        y = rotated(heads, cos, sin, lambda _, s: [first + s], interleaved)
    return merge_heads(y) if x.rank == 3 else y
