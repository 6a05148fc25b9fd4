"""Softmax and LogSoftmax. Nothing is subtracted first: over the reals that changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnxproof.encoding import (
    FALSE,
    Float,
    Tensor,
    Term,
    encoding,
    exists,
    exp,
    is_clear,
    is_masked,
    log,
    reciprocal,
    total,
    where,
)
from onnxproof_encodings.operand_checks import expect_floats

Finish = Callable[[Float, Float], Float]  # From an element and the sum of its row's exponentials.


def _share(x: Float, exponentials: Float) -> Float:
    return Float(exp(x).real * reciprocal(exponentials).real)


def _log_share(x: Float, exponentials: Float) -> Float:
    return Float(x.real + -log(exponentials).real, minus_inf=x.minus_inf)


def _over_rows(x: Tensor, first: int, stop: int, finish: Finish) -> Tensor:
    """A row runs over the axes `first` to `stop`. All of it is NaN if it holds NaN or +inf, or nothing but -inf."""
    expect_floats(x)
    extents = x.shape[first:stop]

    def element(*index: Term) -> Float:
        def entry(k: Sequence[Term]) -> Float:
            value: Float = x[[*index[:first], *k, *index[stop:]]]
            return value

        nan = exists(extents, lambda *k: entry(k).nan | entry(k).plus_inf)
        if x[index].minus_inf is not FALSE:
            nan = nan | ~exists(extents, lambda *k: ~entry(k).minus_inf)
        result = finish(x[index], total(extents, lambda *k: Float(exp(entry(k)).real)))
        return Float(result.real, nan, FALSE, result.minus_inf)

    return Tensor(x.dtype, x.shape, element)


def _is_kept(score: Float) -> Term:
    return is_clear(score.real) & ~score.minus_inf


def _softmax(x: Tensor, first: int, stop: int) -> Tensor:
    """Where masks are assumed to saturate they count as -inf, but only in a row that keeps an entry far above them."""
    plain = _over_rows(x, first, stop, _share)
    masked = x.map(lambda value: where(is_masked(value.real), float("-inf"), value))
    saturated = _over_rows(masked, first, stop, _share)

    def element(*index: Term) -> Float:
        if is_masked(x[index].real) is FALSE:
            return Float(*plain[index].parts)
        keeps = exists(x.shape[first:stop], lambda *k: _is_kept(x[[*index[:first], *k, *index[stop:]]]))
        return Float(where(keeps, saturated[index].real, plain[index].real), plain[index].nan)

    return Tensor(x.dtype, x.shape, element)


@encoding("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return _softmax(x, x.axis(axis), x.axis(axis) + 1)


@encoding("Softmax", until=12)
def softmax_from_axis(x: Tensor, *, axis: int = 1) -> Tensor:
    return _softmax(x, x.axis(axis), x.rank)


@encoding("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return _over_rows(x, x.axis(axis), x.axis(axis) + 1, _log_share)


@encoding("LogSoftmax", until=12)
def log_softmax_from_axis(x: Tensor, *, axis: int = 1) -> Tensor:
    return _over_rows(x, x.axis(axis), x.rank, _log_share)
