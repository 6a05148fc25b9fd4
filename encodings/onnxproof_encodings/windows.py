"""The geometry of a window that slides over the spatial axes, for convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnxproof.encoding import TRUE, Element, Tensor, Term, all_of, given, lift, maximum, require, simplify, where
from onnxproof_encodings.operand_checks import expect

Ints = Sequence[int]


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    size: Term  # Of the input.
    kernel: Term
    stride: int
    dilation: int
    before: Term
    after: Term
    overhangs: bool = False  # The last window may reach beyond the padding.

    @property
    def span(self) -> Term:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def slack(self) -> Term:
        """How far the window can move."""
        return self.size + self.before + self.after - self.span

    def source(self, place: Term, tap: Term) -> Term:
        return place * self.stride + tap * self.dilation - self.before

    def inside(self, place: Term, tap: Term) -> Term:
        source = self.source(place, tap)
        low = TRUE if self.before is lift(0) else source >= 0
        return low & (TRUE if self.after is lift(0) and not self.overhangs else source < self.size)


def per_axis(values: Ints | None, count: int, least: int, name: str) -> Ints:
    """An attribute with one entry an axis, whose default is its least value."""
    expect(values is None or (len(values) == count and min(values) >= least), f"{name} of {values}")
    return values or [least] * count


def windows(
    sizes: Sequence[Term],
    kernel: Sequence[Term | int],
    auto_pad: str,
    pads: Ints | None,
    strides: Ints | None,
    dilations: Ints | None,
) -> list[Window]:
    count = len(sizes)
    expect(count and len(kernel) == count, "a kernel of another rank than the image")
    expect(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"the auto_pad {auto_pad!r}")
    expect(auto_pad == "NOTSET" or not any(pads or ()), "both auto_pad and pads")
    pads = per_axis(pads, 2 * count, 0, "pads")
    strides, dilations = per_axis(strides, count, 1, "strides"), per_axis(dilations, count, 1, "dilations")
    result = []
    for axis, (size, taps, stride, dilation) in enumerate(zip(sizes, kernel, strides, dilations, strict=True)):
        before, after = lift(pads[axis]), lift(pads[count + axis])
        if auto_pad.startswith("SAME"):
            require(dilation == 1, "SAME padding is not dilated", necessary=False)
            span = (lift(taps) - 1) * dilation + 1
            missing = ((size + stride - 1) // stride - 1) * stride + span - size
            # ONNX then pads nothing. Some kernels of onnxruntime keep the negative pad, which shifts their windows.
            given((span >= stride - 1) | (missing >= -1), "SAME padding that may leave several pixels over")
            needed = simplify(maximum(missing, 0))
            before = simplify((needed + int(auto_pad == "SAME_LOWER")) // 2)
            after = simplify(needed - before)
        result.append(Window(size, lift(taps), stride, dilation, before, after))
    return result


def inside(axes: Sequence[Window], place: Sequence[Term], taps: Sequence[Term]) -> Term:
    return all_of(axis.inside(i, k) for axis, i, k in zip(axes, place, taps, strict=True))


def sources(axes: Sequence[Window], place: Sequence[Term], taps: Sequence[Term]) -> list[Term]:
    return [axis.source(i, k) for axis, i, k in zip(axes, place, taps, strict=True)]


def padded_read(
    x: Tensor, n: Term, c: Term, axes: Sequence[Window], place: Sequence[Term], taps: Sequence[Term]
) -> Element:
    return where(inside(axes, place, taps), x[[n, c, *sources(axes, place, taps)]], 0)
