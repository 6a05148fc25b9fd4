"""Operators that draw random numbers: only their types and shapes are stated."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import TRUE, DType, Tensor, draws, encoding, equal, known, require


def _drawn(dtype: int, shape: Sequence[int] | Tensor) -> Tensor:
    draws()
    return Tensor(DType(dtype), shape.shape if isinstance(shape, Tensor) else shape)


@encoding("RandomUniform")
def random_uniform(
    *, shape: Sequence[int], dtype: int = 1, low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Tensor:
    require(low <= high, "the bounds do not cross", necessary=False)
    return _drawn(dtype, shape)


@encoding("RandomNormal")
def random_normal(
    *, shape: Sequence[int], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Tensor:
    require(scale > 0, "the deviation is positive", necessary=False)
    return _drawn(dtype, shape)


@encoding("RandomUniformLike")
def random_uniform_like(
    x: Tensor, *, dtype: int | None = None, low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Tensor:
    require(low <= high, "the bounds do not cross", necessary=False)
    return _drawn(dtype or x.dtype, x)


@encoding("RandomNormalLike")
def random_normal_like(
    x: Tensor, *, dtype: int | None = None, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Tensor:
    require(scale > 0, "the deviation is positive", necessary=False)
    return _drawn(dtype or x.dtype, x)


@encoding("Bernoulli", since=15)
def bernoulli(x: Tensor, *, dtype: int | None = None, seed: float | None = None) -> Tensor:
    return _drawn(dtype or x.dtype, x)


@encoding("Multinomial", since=7)
def multinomial(x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> Tensor:
    batch, classes = x.shape
    require((batch >= 1) & (classes >= 1) & (sample_size >= 1), "there is something to draw")
    return _drawn(dtype, Tensor(x.dtype, [batch, sample_size]))


@encoding("Dropout", since=7, until=11, any_rank=True)
def dropout_7(x: Tensor, *, opset: int, ratio: float = 0.5) -> tuple[Tensor, Tensor]:
    """These opsets do not say what the mask holds outside training."""
    return x, Tensor(DType.BOOL if opset >= 10 else x.dtype, x.shape)


@encoding("Dropout", since=12, any_rank=True)
def dropout(
    x: Tensor, ratio: Tensor | None = None, training_mode: Tensor | None = None, *, seed: int | None = None
) -> tuple[Tensor, Tensor]:
    keeps_all = training_mode is None or known(~training_mode.item())
    if ratio is not None:
        require((ratio.item() >= 0) & (ratio.item() < 1), "the ratio is at least 0 and below 1", necessary=False)
        keeps_all = keeps_all or known(equal(ratio.item(), 0))
    if keeps_all:
        return x, Tensor(DType.BOOL, x.shape, lambda *_: TRUE)
    return _drawn(x.dtype, x), _drawn(DType.BOOL, x)
