"""Cutting tensors apart, joining them, and padding them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnxproof.encoding import (
    DType,
    Element,
    Fails,
    Float,
    Tensor,
    Term,
    Unsupported,
    all_of,
    cast,
    concatenate,
    encoding,
    equal,
    f32,
    given,
    implies,
    in_range,
    intermediate,
    known,
    lift,
    maximum,
    minimum,
    narrow,
    replaced,
    require,
    require_each,
    simplify,
    static,
    where,
)
from onnxproof_encodings.operand_checks import MICROSOFT, is_finite
from onnxproof_encodings.shapes import distinct_axes, listed, quotient, sizes_in

_TO_THE_END = (2**31 - 1, 2**63 - 1)  # onnxruntime reads these as "to the end", whichever way the slice runs.


def zero_of(dtype: DType) -> Element:
    return cast(lift(False), DType.BOOL, dtype)


def from_start(position: Term, size: Term) -> Term:
    """A position that may count from the end, as one that counts from the start."""
    return where(position < 0, position + size, position)  # type: ignore[no-any-return]


def _slice_axis(x: Tensor, axis: int, start: Term, end: Term, step: int) -> Tensor:
    n = x.shape[axis]
    first, stop = (maximum(simplify(from_start(position, n)), -1) for position in (start, end))
    to_the_end = simplify(equal(end, _TO_THE_END[0]) | equal(end, _TO_THE_END[1]))
    if step > 0:
        first = simplify(minimum(maximum(first, 0), n))
        stop = n if known(to_the_end) else simplify(minimum(maximum(stop, 0), n))
    elif step < 0:
        first = simplify(minimum(maximum(first, 0), n - 1))
        # Exporters write -(2^63 - 1) for "before the start", which it is on every axis but one of that very size.
        stop = simplify(where(to_the_end | equal(end, -_TO_THE_END[1]), -1, minimum(stop, n - 1)))
    else:
        raise Unsupported("a step of 0")
    span = simplify(maximum(stop - first if step > 0 else first - stop, 0))
    return narrow(x, axis, first, (span + abs(step) - 1) // abs(step), step)


def _slice(
    x: Tensor, starts: Sequence[Term], ends: Sequence[Term], axes: Sequence[int] | None, steps: Sequence[int] | None
) -> Tensor:
    if not x.rank:
        raise Unsupported("a slice of a scalar")
    chosen = distinct_axes(range(len(starts)) if axes is None else axes, x.rank)
    for axis, start, end, step in zip(chosen, starts, ends, [1] * len(starts) if steps is None else steps, strict=True):
        x = _slice_axis(x, axis, start, end, step)
    return x


def constants_in(operand: Tensor | None) -> list[int] | None:
    return None if operand is None else [static(n, "an operand that is not a constant") for n in listed(operand)]


@encoding("Slice", until=9)
def slice_1(x: Tensor, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None) -> Tensor:
    return _slice(x, [*map(lift, starts)], [*map(lift, ends)], axes, None)


@encoding("Slice", since=10)
def slice_(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None) -> Tensor:
    if max(starts.rank, ends.rank) > 1:
        raise Fails("starts or ends that are not lists")
    return _slice(x, listed(starts), listed(ends), constants_in(axes), constants_in(steps))


def pieces(x: Tensor, axis: int, lengths: Sequence[Term]) -> tuple[Tensor, ...]:
    require(equal(sum(lengths, lift(0)), x.shape[axis]), "the pieces make up the axis")
    return tuple(narrow(x, axis, sum(lengths[:place], lift(0)), n) for place, n in enumerate(lengths))


def _split(x: Tensor, axis: int, lengths: Sequence[Term], outputs: int) -> tuple[Tensor, ...]:
    if lengths and len(lengths) != outputs:
        raise Unsupported("a number of pieces other than that of the outputs")
    return pieces(x, x.axis(axis), lengths or [quotient(x.shape[axis], outputs)] * outputs)


@encoding("Split", since=2, until=12)
def split_2(x: Tensor, *, outputs: int, axis: int = 0, split: Sequence[int] = ()) -> tuple[Tensor, ...]:
    require(all(n >= 0 for n in split), "a size is not negative")
    return _split(x, axis, [*map(lift, split)], outputs)


@encoding("Split", since=13, until=17)
def split_13(x: Tensor, split: Tensor | None = None, *, outputs: int, axis: int = 0) -> tuple[Tensor, ...]:
    return _split(x, axis, [] if split is None else sizes_in(split), outputs)


@encoding("Split", since=18)
def split_18(
    x: Tensor, split: Tensor | None = None, *, outputs: int, axis: int = 0, num_outputs: int | None = None
) -> tuple[Tensor, ...]:
    if num_outputs != (outputs if split is None else None):
        raise Unsupported("a num_outputs that does not fit the node")
    if split is not None:
        return split_13(x, split, outputs=outputs, axis=axis)
    n = x.shape[x.axis(axis)]
    length = simplify((n + outputs - 1) // outputs)
    last = n - length * (outputs - 1)
    require(last >= 0, "the pieces before the last fit the axis")
    return _split(x, axis, [*[length] * (outputs - 1), last], outputs)


@encoding("Concat", since=4)
def concat(*parts: Tensor, axis: int) -> Tensor:
    along = parts[0].axis(axis)
    is_regular = len({(part.rank, part.dtype) for part in parts}) == 1 and parts[0].dtype.is_float
    if is_regular and len({tuple(replaced(part.shape, along, 0)) for part in parts}) > 1:
        solid = next((part for part in parts if known(all_of(n >= 1 for n in part.shape))), None)
        if solid is not None and not known(all_of(_leaves_no_gap(part, solid, along) for part in parts)):
            return _with_gaps(parts, solid, along)
    return concatenate(parts, along)


def _agrees(part: Tensor, other: Tensor, axis: int) -> Term:
    return all_of(map(equal, replaced(part.shape, axis, 0), replaced(other.shape, axis, 0)))


def _leaves_no_gap(part: Tensor, solid: Tensor, axis: int) -> Term:
    is_solid_across = all_of(n >= 1 for n in replaced(part.shape, axis, 1))
    return _agrees(part, solid, axis) | is_solid_across | equal(part.shape[axis], 0)


def _with_gaps(parts: Sequence[Tensor], solid: Tensor, axis: int) -> Tensor:
    """onnxruntime skips an empty part of another shape, and leaves its room unwritten. No value is then stated."""
    fitted = []
    for part in parts:
        is_empty = ~all_of(n >= 1 for n in part.shape)
        require(_agrees(part, solid, axis) | is_empty, "concatenated parts agree on their other axes")
        require(_agrees(part, solid, axis), "concatenated parts agree on their other axes", necessary=False)
        fitted.append(Tensor(part.dtype, replaced(solid.shape, axis, part.shape[axis]), lambda *i, x=part: x[i]))
    y, is_whole = concatenate(fitted, axis), all_of(_agrees(part, solid, axis) for part in parts)
    # What the memory held before is no NaN that comes from an input.
    unwritten = intermediate(Tensor(y.dtype, y.shape, finite=all(map(is_finite, parts))))
    return Tensor(y.dtype, y.shape, lambda *index: where(is_whole, y[index], unwritten[index]))


def _source_of(mode: str, n: Term) -> Callable[[Term], Term]:
    """Where a position outside an axis of size `n` takes its value from."""
    if mode == "edge":
        return lambda i: minimum(maximum(i, 0), n - 1)
    if mode == "wrap":
        return lambda i: i % n
    if mode != "reflect":
        raise Unsupported(f"the mode {mode!r}")
    return lambda i: where(i < 0, -i, where(i < n, i, 2 * (n - 1) - i))


def _pad(x: Tensor, pads: Sequence[Term], axes: Sequence[int], mode: str, fill: Element) -> Tensor:
    if len(pads) != 2 * len(axes) or not x.rank:
        raise Unsupported("pads that do not fit the axes")
    margins = {axis: (pads[place], pads[place + len(axes)]) for place, axis in enumerate(axes)}
    margins = {axis: pair for axis, pair in margins.items() if pair != (lift(0), lift(0))}
    shape = [n + sum(margins.get(axis, ())) for axis, n in enumerate(x.shape)]
    for n in shape:
        require(n >= 0, "padding leaves no negative size")
    if mode != "constant":
        filled = simplify(all_of(n >= 1 for n in x.shape))
        require(filled | (mode != "wrap"), "what is wrapped around is not empty", necessary=False)
        for axis, (before, after) in margins.items():
            x = _extend(x, axis, before, after, mode, filled)
        return x

    def element(*index: Term) -> Element:
        source = [i - margins[axis][0] if axis in margins else i for axis, i in enumerate(index)]
        return where(all_of(in_range(source[axis], x.shape[axis]) for axis in sorted(margins)), x[source], fill)

    return Tensor(x.dtype, shape, element)


def _extend(x: Tensor, axis: int, before: Term, after: Term, mode: str, filled: Term) -> Tensor:
    """Negative pads crop first, and what is left is extended."""
    require((x.shape[axis] >= 1) | (before + after <= 0), "an axis that is extended is not empty")
    kept = narrow(x, axis, maximum(-before, 0), x.shape[axis] + minimum(before, 0) + minimum(after, 0))
    n, before, after = kept.shape[axis], simplify(maximum(before, 0)), simplify(maximum(after, 0))
    require(implies(filled, n >= 1), "cropping leaves something to extend")
    if mode == "reflect":
        require(implies(filled, (before < n) & (after < n)), "a reflection is shorter than its axis")
    source = _source_of(mode, n)
    shape = replaced(kept.shape, axis, before + n + after)
    return Tensor(x.dtype, shape, lambda *index: kept[replaced(index, axis, source(index[axis] - before))])


@encoding("Pad", since=2, until=10)
def pad_2(x: Tensor, *, pads: Sequence[int], mode: str = "constant", value: Float = f32(0)) -> Tensor:
    return _pad(x, [*map(lift, pads)], range(x.rank), mode, value)


@encoding("Pad", since=11)
def pad(
    x: Tensor, pads: Tensor, value: Tensor | None = None, axes: Tensor | None = None, *, mode: str = "constant"
) -> Tensor:
    if value is not None and value.dtype is not x.dtype:
        raise Unsupported("operands of different types")
    chosen = constants_in(axes)
    fill = zero_of(x.dtype) if value is None else value.item()
    return _pad(x, listed(pads), range(x.rank) if chosen is None else distinct_axes(chosen, x.rank), mode, fill)


@encoding("CenterCropPad", since=18)
def center_crop_pad(x: Tensor, shape: Tensor, *, axes: Sequence[int] | None = None) -> Tensor:
    chosen = distinct_axes(range(x.rank) if axes is None else axes, x.rank)
    targets = listed(shape)
    # onnxruntime runs the standard's definition, which crops something else for a negative size.
    given(all_of(n >= 0 for n in targets), "a size that may be negative")
    growth = [n - x.shape[axis] for axis, n in zip(chosen, targets, strict=True)]
    before = [simplify(where(change >= 0, change // 2, -(-change // 2))) for change in growth]
    after = [change - early for change, early in zip(growth, before, strict=True)]
    return _pad(x, before + after, chosen, "constant", zero_of(x.dtype))


@encoding("Trilu", since=14)
@encoding("Trilu", domain=MICROSOFT)
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    if x.rank < 2 or (k is not None and k.rank > 1):
        raise Unsupported("operands of these ranks")
    diagonal = lift(0) if k is None else k.item()

    def element(*index: Term) -> Element:
        offset = index[-1] - index[-2]
        return where(offset >= diagonal if upper else offset <= diagonal, x[index], zero_of(x.dtype))

    return Tensor(x.dtype, x.shape, element)


@encoding("ReverseSequence", since=10)
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    if {batch_axis, time_axis} != {0, 1} or lengths.rank != 1:
        raise Unsupported("these axes")
    require(equal(lengths.shape[0], x.shape[batch_axis]), "there is one length a row")
    require_each(lengths.shape, lambda b: in_range(lengths[b], x.shape[time_axis] + 1), "a length fits the time axis")

    def element(*index: Term) -> Element:
        t, length = index[time_axis], lengths[index[batch_axis]]
        return x[replaced(index, time_axis, where(t < length, length - 1 - t, t))]

    return Tensor(x.dtype, x.shape, element)
