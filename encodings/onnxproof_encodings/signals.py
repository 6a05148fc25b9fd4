"""Fourier transforms and their windows. The last axis of a signal holds the real part and, if any, the imaginary."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

from onnxproof.encoding import (
    PI,
    DType,
    Float,
    Tensor,
    Term,
    Unsupported,
    as_float,
    cos,
    encoding,
    equal,
    f32,
    given,
    known,
    maximum,
    replaced,
    require,
    reshape,
    simplify,
    sin,
    static,
    total,
    where,
)
from onnxproof_encodings.operand_checks import not_known_to_run


def _scalar(operand: Tensor) -> Term:
    if operand.rank > 1:
        raise Unsupported("an operand that is not a scalar")
    return simplify(operand.item())


def _window(size: Tensor, output_datatype: int, periodic: int, weights: Sequence[Float | Fraction]) -> Tensor:
    n, dtype = _scalar(size), DType(output_datatype)
    if dtype is DType.FLOAT16:  # onnxruntime has no kernel, and the function that it expands counts with a Range.
        return Tensor(dtype, [maximum(n, 0)])
    require(n >= 0, "a size is not negative")
    if dtype not in (DType.FLOAT32, DType.FLOAT64) or periodic not in (0, 1):
        return Tensor(dtype, [n])

    def element(i: Term) -> Float:
        angle = 2 * PI * as_float(i) / as_float(n - 1 + periodic)
        return sum((weight * cos(k * angle) for k, weight in enumerate(weights[1:], 1)), as_float(weights[0]))

    return Tensor(dtype, [n], element)


@encoding("HannWindow", since=17)
def hann_window(size: Tensor, *, output_datatype: int = 1, periodic: int = 1) -> Tensor:
    return _window(size, output_datatype, periodic, [Fraction(1, 2), Fraction(-1, 2)])


@encoding("HammingWindow", since=17, until=28)
def hamming_window_17(size: Tensor, *, output_datatype: int = 1, periodic: int = 1) -> Tensor:
    return _window(size, output_datatype, periodic, [Fraction(25, 46), Fraction(-21, 46)])


@encoding("HammingWindow", since=29)
def hamming_window(
    size: Tensor, *, output_datatype: int = 1, periodic: int = 1, alpha: Float = f32(0.54), beta: Float = f32(0.46)
) -> Tensor:
    return _window(size, output_datatype, periodic, [alpha, -beta])


@encoding("BlackmanWindow", since=17)
def blackman_window(size: Tensor, *, output_datatype: int = 1, periodic: int = 1) -> Tensor:
    return _window(size, output_datatype, periodic, [Fraction("0.42"), Fraction("-0.5"), Fraction("0.08")])


def _coefficient(sample: Callable[[Term, int], Float], parts: int, n: Term, k: Term, part: Term, sign: int) -> Float:
    """One part of the sum over t of sample(t) * exp(sign * 2 pi i k t / n). `sample` takes t and a part."""

    def term(t: Term) -> Float:
        angle = 2 * PI * as_float(k * t) / as_float(n)
        c, s = cos(angle), sign * sin(angle)
        real, imaginary = sample(t, 0) * c, sample(t, 0) * s
        if parts == 2:
            real, imaginary = real - sample(t, 1) * s, imaginary + sample(t, 1) * c
        return where(equal(part, 0), real, imaginary)  # type: ignore[no-any-return]

    return total([n], term)  # type: ignore[no-any-return]


def _unless_infinite(result: Tensor) -> Tensor:
    """A fast transform spreads NaN and infinities in its own way, so values are stated only where there are none."""
    probe = result[[n - 1 for n in result.shape]]
    return result if known(probe.finite) else Tensor(result.dtype, result.shape)


@encoding("DFT", since=17, until=19)
def dft_17(
    x: Tensor, dft_length: Tensor | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    along, parts = x.axis(axis), static(x.shape[-1], "a last axis of dynamic size")
    if along == x.rank - 1 or parts not in (1, 2) or (onesided and (inverse or parts == 2)):
        raise Unsupported("this axis, or a one-sided transform of a complex signal")
    n = x.shape[along] if dft_length is None else _scalar(dft_length)
    given((n >= 1) & (x.shape[along] >= 1), "a transform that may be empty")

    def element(*index: Term) -> Float:
        def sample(t: Term, part: int) -> Float:
            return where(t < x.shape[along], x[[*replaced(index, along, t)[:-1], part]], 0.0)  # type: ignore[no-any-return]

        value = _coefficient(sample, parts, n, index[along], index[-1], 1 if inverse else -1)
        return value / as_float(n) if inverse else value

    shape: list[Term | int] = [*replaced(x.shape, along, n // 2 + 1 if onesided else n)[:-1], 2]
    return _unless_infinite(Tensor(x.dtype, shape, element))


@encoding("DFT", since=20)
def dft(
    x: Tensor, dft_length: Tensor | None = None, axis: Tensor | None = None, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    along = -2 if axis is None else static(_scalar(axis), "an axis that is not a constant")
    return dft_17(x, dft_length, axis=along, inverse=inverse, onesided=onesided)


@encoding("STFT", since=17)
def stft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    if x.rank == 2:  # PyTorch exports a real signal without the axis of its parts, and onnxruntime takes it so.
        x = reshape(x, [*x.shape, 1])
    batch, length, parts = x.shape
    lengths = [*(window.shape if window else ()), *([_scalar(frame_length)] if frame_length else ())]
    n, step = lengths[0], _scalar(frame_step)
    given(equal(parts, 1) & (step >= 1) & (n >= 1), "a complex signal, or frames that may be empty")
    require(equal(n, lengths[-1]), "the window is as long as a frame")
    require(n <= length, "a frame fits the signal")

    def element(b: Term, frame: Term, k: Term, part: Term) -> Float:
        return _coefficient(lambda t, _: x[b, frame * step + t, 0] * (window[t] if window else 1), 1, n, k, part, -1)

    return _unless_infinite(
        Tensor(x.dtype, [batch, (length - n) // step + 1, n // 2 + 1 if onesided else n, 2], element)
    )


@encoding("MelWeightMatrix", since=17)
def mel_weight_matrix(
    bins: Tensor, dft_length: Tensor, sample_rate: Tensor, lower: Tensor, upper: Tensor, *, output_datatype: int = 1
) -> Tensor:
    not_known_to_run()
    return Tensor(DType(output_datatype), [_scalar(dft_length) // 2 + 1, _scalar(bins)])
