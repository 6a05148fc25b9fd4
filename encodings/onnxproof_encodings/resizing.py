"""Resize and Upsample. Coordinates are exact quotients of integers, so that an index stays an integer term."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from onnxproof.encoding import (
    TRUE,
    DType,
    Element,
    Float,
    Tensor,
    Term,
    Unsupported,
    absolute,
    all_of,
    any_of,
    as_computed,
    as_float,
    cast,
    encoding,
    equal,
    exact_quotient,
    f32,
    floor,
    given,
    implies,
    in_range,
    known,
    lift,
    literal,
    maximum,
    minimum,
    reciprocal,
    replaced,
    require,
    simplify,
    static,
    total,
    unknown_size,
    where,
)
from onnxproof_encodings.operand_checks import expect, flag, inverse_of_count, is_finite

_SHORT = 1024  # A scale whose denominator divides this is exact in float32, and so is a coordinate at a jump.
_FINE = 2**22  # Float32 keeps a quotient clear of the whole numbers and halves near it, if its numerator is below this.
_NEAR = Fraction(1, 10_000)
_TIE = Fraction(1, 1_000_000)  # onnxruntime takes a coordinate so near the middle of two positions to lie on it.
_WHOLE = (Fraction(0), Fraction(1))
_COMPUTED = ("asymmetric", "half_pixel", "pytorch_half_pixel")  # Of these, the order of the arithmetic is known.
Quotient = tuple[Term, Term]  # The denominator is positive.


@dataclass(frozen=True)
class Stretch:
    """What happens to one axis. The scale is `up / down`."""

    size: Term
    target: Term
    up: Term
    down: Term
    crop: tuple[Fraction, Fraction] = _WHOLE

    @staticmethod
    def by(size: Term, scale: Fraction) -> Stretch:
        target = simplify(size * scale.numerator // scale.denominator)
        return Stretch(size, target, lift(scale.numerator), lift(scale.denominator))

    @staticmethod
    def to(size: Term, target: Term) -> Stretch:
        require(equal(equal(size, 0), equal(target, 0)) & (target >= 0), "only an empty axis is resized to nothing")
        if size.is_const and target.is_const:
            return Stretch.by(size, Fraction(target.data, size.data) if size.data and target.data > 0 else Fraction(1))
        if (factor := exact_quotient(target, size)) is not None and factor.is_const and factor.data >= 1:
            return Stretch.by(size, Fraction(factor.data))
        return Stretch(size, target, maximum(target, 1), maximum(size, 1))

    @property
    def is_kept(self) -> Term:
        return simplify(equal(self.up, self.down))


@dataclass(frozen=True)
class Method:
    mode: str
    coordinates: str
    rounding: str
    cubic_coefficient: float = -0.75
    excludes_outside: bool = False
    antialias: bool = False


def _coordinate(axis: Stretch, i: Term, transformation: str) -> Quotient:
    """Where in the input an output position lies."""
    size, target, up, down = axis.size, axis.target, axis.up, axis.down
    centred = (2 * i + 1) * down - up
    match transformation:
        case "asymmetric":
            return i * down, up
        case "half_pixel":
            return centred, 2 * up
        case "pytorch_half_pixel":
            return where(simplify(target > 1), centred, 0), 2 * up
        case "half_pixel_symmetric":
            return centred + size * up - target * down, 2 * up
        case "tf_half_pixel_for_nn":
            return where(axis.is_kept, 2 * up * i, centred + up), 2 * up
        case "align_corners":
            return i * (size - 1), simplify(maximum(target - 1, 1))
        case "tf_crop_and_resize":
            unit = math.lcm(*(bound.denominator for bound in axis.crop))
            start, stop = (int(bound * unit) for bound in axis.crop)
            steps = simplify(maximum(target - 1, 1))
            offset = where(simplify(target > 1), 2 * (start * steps + i * (stop - start)), start + stop)
            return offset * (size - 1), 2 * unit * steps
    raise Unsupported(f"the coordinate transformation {transformation!r}")


def _rounded(axis: Stretch, i: Term, method: Method) -> Quotient:
    """The quotient whose floor is the nearest position."""
    over, under = _coordinate(axis, i, method.coordinates)
    match method.rounding:
        case "floor":
            return over, under
        case "ceil":
            return over + under - 1, under
        case "round_prefer_ceil":
            return 2 * over + under, 2 * under
        case "round_prefer_floor":
            return 2 * over + under - 1, 2 * under
        case "by_scale":  # Before opset 11.
            return over + where(simplify(axis.up < axis.down), under - 1, 0), under
    raise Unsupported(f"the nearest mode {method.rounding!r}")


def _is_exact(size: Term, scale: Fraction) -> bool:
    """Whether float32 arithmetic with a scale gives the sizes and positions that real arithmetic gives.

    A power of two only moves the exponent. The axis itself is taken to be short enough for float32 to hold.
    """
    is_power = scale.numerator.bit_count() == 1
    return _SHORT % scale.denominator == 0 and (is_power or known(size * scale.numerator <= _FINE))


def _is_decisive(axis: Stretch, method: Method) -> bool:
    """Whether rounding at run time cannot pick another position, as it does with a stored scale of 1/3."""
    if method.coordinates == "align_corners":
        return known(axis.size * axis.target <= _FINE)
    if not (axis.up.is_const and axis.down.is_const):
        return False
    if _has_exact_places(axis, method):
        return True
    jump = Fraction(1, 2) if method.rounding.startswith("round") else 0
    return _avoids(axis, method, lambda place: min((place - jump) % 1, (jump - place) % 1) if place >= 0 else 1)


def _has_exact_places(axis: Stretch, method: Method) -> bool:
    """Whether float32 computes a place exactly wherever it is a whole number or a half."""
    if method.coordinates == "tf_crop_and_resize":
        unit = math.lcm(*(bound.denominator for bound in axis.crop))
        return (axis.is_kept is TRUE and axis.crop == _WHOLE) or known(axis.size * axis.target * unit <= _FINE)
    if method.coordinates == "half_pixel_symmetric" and not known(equal(axis.size * axis.up, axis.target * axis.down)):
        return False  # Its offset is a quotient of its own.
    return _is_exact(axis.size, Fraction(axis.up.data, axis.down.data))


def _avoids(axis: Stretch, method: Method, distance: Callable[[Fraction], Fraction | int]) -> bool:
    """Whether every place is further from a jump than rounding can carry it. A first place of 0 is not rounded."""
    if not axis.target.is_const:
        return False
    for i in range(axis.target.data):
        place = Fraction(*(static(part, "a dynamic size") for part in _coordinate(axis, lift(i), method.coordinates)))
        is_start = i == place == 0 and method.coordinates != "half_pixel_symmetric"
        if not is_start and distance(place) <= max(_NEAR, place / _FINE):
            return False
    return True


def _clamped(position: Term, size: Term) -> Term:
    clamped: Term = minimum(maximum(position, 0), size - 1)
    return clamped


def _ratio(over: Term, under: Term) -> Float:
    return as_float(over) * inverse_of_count(under)


def _computed_position(axis: Stretch, i: Term, method: Method) -> Term:
    """The nearest position by the kernel's own float32 arithmetic, for one of _COMPUTED."""

    def rounded(x: Float) -> Float:
        return as_computed(x, DType.FLOAT32)

    half = Fraction(1, 2)
    per_step = Float(reciprocal(rounded(_ratio(axis.up, axis.down))).real)
    if method.coordinates == "asymmetric":
        place = rounded(as_float(i) * per_step)
    else:
        place = rounded(rounded((as_float(i) + half) * per_step) - half)
    if method.coordinates == "pytorch_half_pixel":
        place = where(simplify(axis.target > 1), place, 0.0)
    down, up = floor(place), -floor(-place)
    positions = {
        "floor": down,
        "ceil": up,
        "round_prefer_ceil": floor(place + (half + _TIE)),
        "round_prefer_floor": -floor(half + _TIE - place),
        "by_scale": where(simplify(axis.up < axis.down), up, down),
    }
    position: Term = positions[method.rounding]
    return position


def _nearest(read: Callable[[Term], Element], axis: Stretch, i: Term, method: Method) -> Element:
    if not _is_decisive(axis, method):
        return read(_clamped(_computed_position(axis, i, method), axis.size))
    over, under = _rounded(axis, i, method)
    return read(_clamped(over // under, axis.size))


def _linear(read: Callable[[Term], Element], axis: Stretch, i: Term, method: Method) -> Element:
    over, under = _coordinate(axis, i, method.coordinates)
    over = minimum(maximum(over, 0), (axis.size - 1) * under)
    before, weight = over // under, _ratio(over % under, under)
    return (1 - weight) * read(before) + weight * read(minimum(before + 1, axis.size - 1))


def cubic_weight(distance: Float, is_near: Term, coefficient: float) -> Float:
    """Of a sample that is no further away than 1 (`is_near`) or 2."""
    a, d = Fraction(coefficient), distance
    weight: Float = where(is_near, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return weight


def _filtered(read: Callable[[Term], Element], axis: Stretch, i: Term, method: Method) -> Element:
    """Cubic interpolation, and any with antialiasing, which widens the filter by the factor of shrinking."""
    radius, widening = 2 if method.mode == "cubic" else 1, Fraction(1)
    if method.antialias:
        widening = max(
            Fraction(*(static(n, "antialiasing by a dynamic scale") for n in (axis.down, axis.up))), widening
        )
    reach = math.ceil(radius * widening)
    over, under = _coordinate(axis, i, method.coordinates)
    first, unit = over // under + 1 - reach, under * widening.numerator

    def weight(k: Term) -> Element:
        gap = absolute((first + k) * under - over) * widening.denominator
        distance = _ratio(gap, unit)
        value = 1 - distance if radius == 1 else cubic_weight(distance, gap <= unit, method.cubic_coefficient)
        counts = in_range(first + k, axis.size) if method.excludes_outside else TRUE
        return where(counts & (gap < radius * unit), value, 0)

    weighted = total([2 * reach], lambda k: weight(k) * read(_clamped(first + k, axis.size)))
    if not (method.antialias or method.excludes_outside):
        return weighted
    return weighted * Float(reciprocal(total([2 * reach], weight)).real)


def _require_a_kernel(stretches: Sequence[Stretch], method: Method) -> None:
    """onnxruntime interpolates only over the axes that an image has, and takes the others' scales for granted."""
    rank, kept = len(stretches), [axis.is_kept for axis in stretches]
    choices: dict[int, list[tuple[int, ...]]] = (
        {2: [()], 3: [()], 4: [(0, 1), (0, 3)], 5: [(0, 1)]} if method.mode == "linear" else {2: [()], 4: [(0, 1)]}
    )
    supported = any_of(all_of(kept[axis] for axis in choice) for choice in choices.get(rank, ()))
    require(supported, "only the axes of an image are interpolated", necessary=False)


def resampled(x: Tensor, stretches: Sequence[Stretch], method: Method) -> Tensor:
    expect(method.mode in ("nearest", "linear", "cubic"), f"the mode {method.mode!r}")
    expect(x.rank, "a scalar")
    shape = [axis.target for axis in stretches]
    if method.mode == "nearest":
        sample = _nearest
        has_values = method.coordinates in _COMPUTED or all(_is_decisive(axis, method) for axis in stretches)
    else:
        _require_a_kernel(stretches, method)
        sample, has_values = (
            _linear if method.mode == "linear" and not method.antialias else _filtered,
            x.dtype.is_float,
        )
    # If a scaled length is not whole, the standard aligns corners with that length, and onnxruntime with its floor.
    is_whole = all_of(equal(axis.size * axis.up, axis.target * axis.down) for axis in stretches if axis.up.is_const)
    # With antialiasing, onnxruntime skips an axis that keeps its size, whatever its scale.
    skips_right = all_of(implies(equal(axis.size, axis.target), axis.is_kept) for axis in stretches)
    is_disputed = (method.coordinates == "align_corners" and not known(is_whole)) or (
        method.antialias and not known(skips_right)
    )
    if not has_values or is_disputed:
        return Tensor(x.dtype, shape, finite=_stays_finite(x, method.mode) and not method.antialias)

    def along(source: Tensor, number: int, axis: Stretch) -> Tensor:
        def element(*index: Term) -> Element:
            return sample(lambda k: source[replaced(index, number, k)], axis, index[number], method)

        return Tensor(x.dtype, replaced(source.shape, number, axis.target), element)

    y = x
    for number, axis in reversed(list(enumerate(stretches))):
        if axis.is_kept is not TRUE:
            y = along(y, number, axis)
    # onnxruntime copies its input if the shape stays the same, whatever the scales.
    same_shape = all_of(equal(axis.size, axis.target) for axis in stretches)
    if known(implies(same_shape, all_of(axis.is_kept for axis in stretches))):
        return y
    return Tensor(x.dtype, shape, lambda *index: where(same_shape, x[index], y[index]))


def _by_scales(sizes: Sequence[Term], scales: Sequence[float], least: int = 0) -> list[Stretch]:
    expect(len(scales) == len(sizes), "scales for another rank")
    expect(all(0 < scale < math.inf and scale >= least for scale in scales), f"the scales {scales}")
    # A scale that the model computes, such as 10 / 3, arrives as a float32 too.
    return [_by_stored_scale(size, f32(scale).real.data) for size, scale in zip(sizes, scales, strict=True)]


def _by_stored_scale(size: Term, scale: Fraction) -> Stretch:
    """onnxruntime rounds the product to float32 first: 10 times a stored 0.7 is a little less than 7, and gives 7."""
    stretch = Stretch.by(size, scale)
    if _is_exact(size, scale):
        return stretch
    return replace(stretch, target=simplify(floor(cast(as_float(size) * scale, DType.FLOAT64, DType.FLOAT32))))


def _by_sizes(sizes: Sequence[Term], targets: Sequence[Term], policy: str) -> list[Stretch]:
    expect(len(targets) == len(sizes), "sizes for another rank")
    if policy == "stretch":
        return [Stretch.to(size, simplify(target)) for size, target in zip(sizes, targets, strict=True)]
    expect(policy in ("not_larger", "not_smaller"), f"the policy {policy!r}")
    old, new = ([static(n, "an aspect ratio of dynamic sizes") for n in group] for group in (sizes, targets))
    expect(min(*old, *new) > 0, "the aspect ratio of nothing")
    scale = (min if policy == "not_larger" else max)(map(Fraction, new, old))
    is_tie = any(abs(n * scale % 1 - Fraction(1, 2)) < _NEAR for n in old)
    expect(_SHORT % scale.denominator == 0 or not is_tie, "a size that rounding at run time decides")
    return [replace(Stretch.by(lift(n), scale), target=lift(math.floor(n * scale + Fraction(1, 2)))) for n in old]


def _by_unknown_scales(x: Tensor, scales: Tensor, axes: Sequence[int], mode: str, least: int = 0) -> Tensor | None:
    """Unless the scales are constants, all that is stated is which axes keep their size."""
    values = dict(zip(axes, map(literal, scales.elements()), strict=True))
    if None not in values.values():
        return None
    for scale in scales.elements():  # By the reals alone: a comparison of Floats would pin them.
        require(scale.finite & (scale.real > 0) & (scale.real >= least), "the scales are in range", necessary=False)
    if mode != "nearest":
        kept = all_of(equal(scales[n].real, 1) for n, axis in enumerate(axes) if axis < 2)
        require(kept & (x.rank == 4), "only the axes of an image are interpolated", necessary=False)
    shape = [n if values.get(axis, 1) == 1 else unknown_size() for axis, n in enumerate(x.shape)]
    return Tensor(x.dtype, shape, finite=_stays_finite(x, mode))


def _stays_finite(x: Tensor, mode: str) -> bool:
    """These modes give an element, or a mean of some, wherever they sample."""
    return x.dtype.is_float and mode in ("nearest", "linear") and is_finite(x)


@encoding("Upsample", since=7, until=8)
def upsample_by_attribute(x: Tensor, *, scales: Sequence[float], mode: str = "nearest") -> Tensor:
    expect(mode != "cubic", "the cubic mode")
    return resampled(x, _by_scales(x.shape, scales, least=1), Method(mode, "asymmetric", "floor"))


@encoding("Upsample", since=9, until=9)
def upsample(x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    unknown = _by_unknown_scales(x, scales, range(x.rank), mode, least=1)
    return unknown or upsample_by_attribute(x, scales=scales.numbers(), mode=mode)


@encoding("Resize", since=10, until=10)
def resize_asymmetric(x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    expect(mode != "cubic", "the cubic mode")
    unknown = _by_unknown_scales(x, scales, range(x.rank), mode)
    return unknown or resampled(x, _by_scales(x.shape, scales.numbers()), Method(mode, "asymmetric", "by_scale"))


def _unless_empty(x: Tensor | None) -> Tensor | None:
    return None if x is None or x.shape == (lift(0),) else x


def _cropped(x: Tensor, stretches: Sequence[Stretch], method: Method, outside: Float) -> Tensor:
    expect(x.dtype.is_float and not method.antialias, "cropping of integers, or with antialiasing")
    for axis in stretches:  # onnxruntime ignores the crop of an axis that keeps its size.
        given(axis.crop == _WHOLE or known(~equal(axis.size, axis.target)), "a crop that may keep an axis's size")
    y = resampled(x, stretches, method)

    def stays_off_the_edges(axis: Stretch) -> bool:
        """Whether rounding cannot decide that a place lies outside."""
        if axis.crop == _WHOLE or _has_exact_places(axis, method):
            return True
        return axis.size.is_const and _avoids(axis, method, lambda at: min(abs(at), abs(at - axis.size.data + 1)))

    if not all(map(stays_off_the_edges, stretches)):
        return Tensor(x.dtype, y.shape)

    def element(*index: Term) -> Element:
        places = [_coordinate(axis, i, method.coordinates) for axis, i in zip(stretches, index, strict=True)]
        inside = (in_range(over, (n - 1) * under + 1) for (over, under), n in zip(places, x.shape, strict=True))
        return where(all_of(inside), y[index], outside)

    return Tensor(x.dtype, y.shape, element)


@encoding("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: Float = f32(0),
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    method = Method(
        mode, coordinate_transformation_mode, nearest_mode, cubic_coeff_a, flag(exclude_outside), flag(antialias)
    )
    expect(nearest_mode != "by_scale" and not (antialias and mode == "nearest"), "these modes")
    expect(not exclude_outside or mode == "cubic" or antialias, "exclude_outside in this mode")
    chosen = [x.axis(axis) for axis in axes or range(x.rank)]
    expect(len(set(chosen)) == len(chosen), "repeated axes")
    # onnxruntime then takes the axes as they are written, and finds none that is negative.
    expect(keep_aspect_ratio_policy == "stretch" or min(axes or [0]) >= 0, "negative axes that keep an aspect ratio")
    if sizes is not None and _unless_empty(sizes) is None:
        require(False, "sizes are omitted, and not just empty, beside scales", necessary=False)
    old, scales, sizes = [x.shape[axis] for axis in chosen], _unless_empty(scales), _unless_empty(sizes)
    if scales is not None and sizes is None:
        if unknown := _by_unknown_scales(x, scales, chosen, mode):
            is_plain = coordinate_transformation_mode != "tf_crop_and_resize" and not antialias
            return unknown if is_plain else Tensor(unknown.dtype, unknown.shape)
        changes = _by_scales(old, scales.numbers())
    elif sizes is not None and scales is None and sizes.dtype is DType.INT64:
        changes = _by_sizes(old, sizes.elements(), keep_aspect_ratio_policy)
    else:
        raise Unsupported("both scales and sizes, or neither")
    is_crop = coordinate_transformation_mode == "tf_crop_and_resize"
    if is_crop:
        bounds = [Fraction(bound) for bound in roi.numbers()] if roi is not None and roi.dtype is DType.FLOAT32 else []
        expect(len(bounds) == 2 * len(chosen), "this region of interest")
        changes = [replace(axis, crop=(bounds[n], bounds[len(chosen) + n])) for n, axis in enumerate(changes)]
    changed = dict(zip(chosen, changes, strict=True))
    stretches = [changed.get(axis) or Stretch.by(n, Fraction(1)) for axis, n in enumerate(x.shape)]
    return _cropped(x, stretches, method, extrapolation_value) if is_crop else resampled(x, stretches, method)
