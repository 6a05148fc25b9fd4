"""Integer codes with stored scales: QuantizeLinear, DequantizeLinear, and the operators that only move codes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from math import inf

import numpy as np

from onnxproof.errors import quote
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node, Weight
from onnxproof.reading.allowance import QUANTISER_ROUNDOFF, Numbers
from onnxproof.reading.biases import Steps, steps_of_constant, with_allowance
from onnxproof.reading.builder import Builder, Real, Stored, attributes_of, padded
from onnxproof.reading.demands import check_choice
from onnxproof.reading.findings import Breach, Constant, Mismatch, Point, SizeCondition, Unread
from onnxproof.reading.recipes import Array

# Conventions that stop only absurd scales. Honest steps have run from 0.0001 to 2.8, and a mask of -10000 takes 39.
LEAST_STEP, GREATEST_STEP = 2.0**-24, 16.0
CODE_TYPES = {t.label: t for t in DType if t.is_integral and 4 <= t.bits <= 16} | {"int32": DType.INT32}

# Each element of the result is one of these operands' elements, chosen by position or by order. As a scale is
# positive, they do the same to codes as to values. None stands for all operands.
_FIRST = (0,)
MOVERS: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"), _FIRST),
    **dict.fromkeys(("Slice", "Split", "Gather", "GatherElements", "GatherND", "Compress"), _FIRST),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth", "MaxPool", "ReduceMax", "ReduceMin", "Resize"), _FIRST),
    **dict.fromkeys(("Concat", "Max", "Min")),
    "Where": (1, 2),
    "Pad": (0, 2),
}
_BY_SHAPE_OR_ORDER = ("Shape", "Size", "ArgMax", "ArgMin")


@dataclass(frozen=True, eq=False)
class Grid:
    """Code `q` stands for `(q - zero) * scale`."""

    dtype: DType
    scale: Array
    zero: Array
    axis: int = 0
    block: int = 0
    scale_type: DType = DType.FLOAT32
    result_type: DType = DType.FLOAT32

    @property
    def is_single(self) -> bool:
        return self.scale.ndim == 0

    @property
    def key(self) -> tuple[object, ...]:
        place = () if self.is_single else (self.axis, self.block, self.scale.shape)
        return self.dtype, self.scale.tobytes(), self.zero.tobytes(), *place

    def spread(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The scale and the zero point, so that they broadcast to a tensor."""
        if self.is_single:
            return self.scale, self.zero
        self.check_fits(shape)
        axis = self.axis % len(shape)
        if self.block:
            blocks = np.arange(shape[axis]) // self.block
            return self.scale.take(blocks, axis), self.zero.take(blocks, axis)
        along = [-1 if other == axis else 1 for other in range(len(shape))]
        return self.scale.reshape(along), self.zero.reshape(along)

    def check_fits(self, shape: tuple[int, ...]) -> None:
        if self.is_single:
            return
        if not -len(shape) <= self.axis < len(shape):
            raise Unread(f"a tensor of rank {len(shape)} has no axis {self.axis}")
        axis = self.axis % len(shape)
        wanted = (*shape[:axis], -(-shape[axis] // self.block), *shape[axis + 1 :]) if self.block else (shape[axis],)
        if self.scale.shape != wanted:
            raise Unread(f"its scales have the shape {list(self.scale.shape)}, and axis {axis} needs {list(wanted)}")

    def largest(self, values: Array) -> Array:
        """The greatest finite magnitude under each scale."""
        self.check_fits(values.shape)
        sizes = np.nan_to_num(np.abs(values, dtype=np.float64), copy=False, posinf=0.0)
        if self.is_single:
            return np.asarray(sizes.max(initial=0))
        axis = self.axis % sizes.ndim
        if self.block:
            return np.asarray(np.maximum.reduceat(sizes, np.arange(0, sizes.shape[axis], self.block), axis))
        return np.asarray(sizes.max(tuple(other for other in range(sizes.ndim) if other != axis), initial=0))

    def numbers(self, codes: Array) -> Numbers:
        return Numbers(self.dtype, codes, *self.spread(codes.shape), self.scale_type, result_type=self.result_type)

    def quantised(self, values: Array) -> Array:
        """As a runtime does it: a division in float32, rounded to the nearest even. NaN too becomes a code."""
        scale, zero = self.spread(values.shape)
        with np.errstate(all="ignore"):
            steps = np.rint(values.astype(np.float32) / scale.astype(np.float32))
        return np.asarray(np.clip(np.nan_to_num(steps, nan=-inf) + zero, *self.dtype.limits))


@dataclass(frozen=True)
class Codes:
    """An integer tensor that stands for a value of the reading."""

    value: str
    grid: Grid


def code_type(builder: Builder, name: str) -> DType:
    label = builder.types[name].label
    if label not in CODE_TYPES:
        raise Unread(f"its codes are of type {label or 'unknown'}")
    return CODE_TYPES[label]


def grid_of(builder: Builder, codes: str, scale: str, zero: str, axis: int = 0, block: int = 0) -> Grid:
    dtype, scales = code_type(builder, codes), builder.parameter(scale)
    zeros = builder.parameter(zero) if zero else np.zeros_like(scales)
    if zero and builder.raw[zero].dtype is not dtype:
        raise Unread("its zero point has another type than its codes")
    if not block and scales.shape in ((), (1,)) and zeros.shape in ((), (1,)):
        scales, zeros = scales.reshape(()), zeros.reshape(())
    if scales.shape != zeros.shape or block < 0 or (block and not scales.ndim) or (not block and scales.ndim > 1):
        raise Unread("its scale and zero point do not have the shapes that the operator takes")
    if not scales.size or (dtype is DType.INT32 and zeros.any()):
        raise Unread("its scale or zero point is not one that the operator takes")
    return Grid(dtype, scales, zeros, axis, block, builder.raw[scale].dtype, builder.float_type(scale) or DType.FLOAT32)


def _grid_by_attributes(builder: Builder, node: Node, codes: str, given: dict[str, int]) -> Grid:
    _, scale, zero = padded(node, 3)
    grid = grid_of(builder, codes, scale, zero, given["axis"], given["block_size"])
    if not (grid.is_single or node.domain or node.opset >= 13):
        raise Unread(f"under opset {node.opset} it takes one scale")
    return grid


def quantize(builder: Builder, node: Node) -> None:
    given = attributes_of(node, axis=1, block_size=0, output_dtype=0, saturate=1)
    x = node.inputs[0]
    if builder.float_type(x) is None:
        raise Unread("it quantises what is not a float")
    write(builder, node, builder.real(x), _grid_by_attributes(builder, node, node.outputs[0], given))


def dequantize(builder: Builder, node: Node) -> None:
    given = attributes_of(node, axis=1, block_size=0, output_dtype=0)
    codes, scale, _ = padded(node, 3)
    if given["output_dtype"] not in (0, builder.float_type(scale)):
        raise Unread("its result has another type than its scale")
    grid = _grid_by_attributes(builder, node, codes, given)
    value = decode(builder, node, codes, grid)
    builder.bind(node.outputs[0], value, value)
    builder.steps[node.outputs[0]] = lambda: steps_of(builder, value, grid)


def steps_of(builder: Builder, value: Real, grid: Grid) -> Steps:
    """The steps by which a bias is judged."""
    scale = np.asarray(np.abs(grid.scale))
    if not builder.is_constant(value):
        return Steps(scale, np.zeros(scale.shape, bool))
    return steps_of_constant(scale, grid.largest(builder.value_of(value)))


def write(builder: Builder, node: Node, value: Real, grid: Grid) -> None:
    """The node's output is the value, quantised."""
    name = node.outputs[0]
    if grid.dtype is DType.INT32:
        raise Unread("it quantises to int32")
    if builder.is_constant(value):
        if not np.all((grid.scale > 0) & (grid.scale < inf)):
            raise Unread("its scale is not positive")
        # A constant that leaves the range may do so because the quantiser stands for a Relu or a Clip.
        if isinstance(value, str) and grid.is_single and _leaves_range(builder.value_of(value), grid):
            value = _at_point(builder, node, value, grid)
        read = builder.round_constant(node, value, lambda exact: grid.numbers(grid.quantised(exact)))
    else:
        assert isinstance(value, str)
        read = _at_point(builder, node, value, grid)
        # A constant is no data for being expanded to the shape of some.
        if source := builder.repeated.get(value):
            _round_repeated(builder, node, source, read, grid)
    builder.bind(name, Codes(read, grid), read)
    builder.stand_for_reals.add(name)


def _leaves_range(values: Array, grid: Grid) -> bool:
    """By more than the one step that a stored code may be clipped by."""
    low, high = (grid.dtype.limits + np.array([-1, 1]) - grid.zero) * grid.scale
    return bool(np.any((values < low) | (values > high)))


def _round_repeated(builder: Builder, node: Node, source: str, read: str, grid: Grid) -> None:
    if not grid.is_single:
        raise Unread("it quantises a constant by channel, in a shape that is not fixed")
    name, clamp = node.outputs[0], builder.points[-1].clamp or (-inf, inf)
    exact = cache(lambda: np.asarray(np.clip(builder.value_of(source), *clamp)))
    builder.constants.append(Constant(name, (node.id,), lambda: grid.numbers(grid.quantised(exact())), exact, []))
    if read not in builder.repeated:  # It is still a constant behind the clamp.
        clamped = Weight.of(DType.FLOAT64, exact().astype(np.float64))
        builder.repeated[read] = builder.add_constant(builder.fresh(f"{name}/filling"), clamped, home={})


def _check_step(builder: Builder, node: Node, grid: Grid) -> bool:
    least, step = float(grid.scale.min()), float(grid.scale.max())
    is_sane = least >= LEAST_STEP and step <= GREATEST_STEP
    if not is_sane:
        found = f"{least if least < LEAST_STEP else step:.3g}, outside the range from 2^-24 to {GREATEST_STEP:g}"
        builder.breaches.append(Breach("step", (node.id,), f"the quantiser {quote(node.id)} has a step of {found}"))
    return is_sane


def saturates(point: Point, ends: tuple[float, float], *, narrow_scale: bool = False) -> bool:
    """Whether each end of a clamp lies beyond the last code, or so near that this code is a correct rounding of it.

    The code of any value is then a correct rounding of the clamped value, or is clipped as that would be. A range that
    is symmetric puts its ends at a tie, so there is the roundoff that a stored code gets. `narrow_scale` adds that of
    the scale's own type, which may be many steps and so shows nothing.
    """
    assert point.step is not None and point.zero is not None
    roundoff = QUANTISER_ROUNDOFF + (2.0**-point.step_type.precision if narrow_scale else 0.0)
    with np.errstate(all="ignore"):
        low, high = np.array(ends) / point.step * (1 + roundoff) + point.zero
    lowest, highest = point.dtype.limits
    return bool(low <= lowest + 0.5 and high >= highest - 0.5)


def _at_point(builder: Builder, node: Node, value: str, grid: Grid) -> str:
    name, (lowest, highest) = node.outputs[0], grid.dtype.limits
    is_sane, step = _check_step(builder, node, grid), float(grid.scale.max())
    if not grid.is_single:
        if grid.block or np.isin(grid.zero, (lowest, highest)).any() or name in builder.plan.clamps:
            raise Unread("it clamps a computed value by channel, or quantises it in blocks")
        count = grid.scale.size
        builder.conditions.append(SizeCondition(node.id, value, grid.axis, count, count, "it has one scale for each"))
        builder.points.append(Point("quantiser", node.id, name, value, grid.dtype, step))
        return value
    # A quantiser whose zero point is an end of its range cuts off one sign, whatever the calibration saw.
    forced = (0.0 if grid.zero == lowest else -inf, 0.0 if grid.zero == highest else inf)
    dtype = builder.plan.types.get(name) or builder.plan.wide
    with np.errstate(over="ignore"):
        ends = np.array(builder.plan.clamps.get(name, forced)).astype(dtype.numpy).astype(np.float64)
    low, high = map(float, ends)
    clamp = None if (low, high) == (-inf, inf) else (low, high)
    point = Point("quantiser", node.id, name, value, grid.dtype, step, int(grid.zero), clamp, grid.scale_type)
    builder.points.append(point)
    # That Relu may be left out where it does nothing, since the prover does not see the sign of every such value.
    keeps_negatives = low < forced[0] and not builder.signs.is_never_negative(value)
    keeps_a_sign = keeps_negatives or (high > forced[1] and not builder.signs.is_never_positive(value))
    if is_sane and (keeps_a_sign or not saturates(point, (low, high))):
        is_tie = not keeps_a_sign and saturates(point, (low, high), narrow_scale=True)
        text = f"the quantiser {quote(node.id)} does not clamp to [{low:g}, {high:g}]"
        tie = f": the rounding of its {grid.scale_type.label} scale decides a tie between two codes at a limit"
        builder.breaches.append(Breach("clamp", (node.id,), text + tie * is_tie, is_certain=not is_tie))
    if clamp is None:
        return value
    if clamp == (0, inf):
        return builder.compute(node, "Relu", [value], f"{name}/clamped")
    if builder.opset < 11:
        return builder.compute(node, "Clip", [value], f"{name}/clamped", min=low, max=high)
    limits = ["" if abs(end) == inf else builder.number(f"{name}/limit", end, dtype) for end in clamp]
    return builder.compute(node, "Clip", [value, *limits[: 2 if limits[1] else 1]], f"{name}/clamped")


def decode(builder: Builder, reader: Node, name: str, grid: Grid) -> Real:
    """The value that a node gets from codes, with the scale and the zero point that it reads them with."""
    held = builder.held.get(name)
    builder.stand_for_reals.add(name)
    if isinstance(held, Codes):
        return held.value if held.grid.key == grid.key else _rescaled(builder, reader, held, grid)
    if name in builder.raw:
        weight = builder.raw[name]
        grid.check_fits(weight.shape)
        return Stored(
            name, grid.dtype, weight.shape, lambda: grid.numbers(weight.read()), builder.homes[name], reader.id
        )
    # Stored codes that were moved before anything said what they stand for, as an embedding table's are.
    mover = builder.scope.producers.get(name)
    if held is not None or mover is None or not is_mover(mover) or not grid.is_single or not 0 < grid.scale < inf:
        raise Unread(f"{quote(name)} comes from no quantiser and no stored tensor")
    if (mover, grid.key) not in builder.scope.twins:
        builder.scope.twins[mover, grid.key] = _twin(builder, mover, grid, reader)
        builder.scope.twinned.add(mover)
    values = builder.scope.twins[mover, grid.key]
    builder.shaped_as |= dict(zip(mover.outputs, values, strict=True))
    return values[mover.outputs.index(name)]


def _rescaled(builder: Builder, reader: Node, codes: Codes, grid: Grid) -> str:
    written = codes.grid
    if not (written.is_single and grid.is_single and 0 < written.scale < inf):
        raise Unread("it reads codes with other scales for each channel than they were written with")
    # A norm or a Softmax may cancel a shift, but no converter means one, and it moves values out of later ranges.
    if written.zero != grid.zero:
        text = f"{quote(reader.id)} reads codes with the zero point {int(grid.zero)}, "
        text += f"though they were written with {int(written.zero)}"
        builder.breaches.append(Breach("zero point", (reader.id,), text))
    if written.scale == grid.scale:
        return codes.value
    if grid.scale and not builder.is_constant(codes.value):  # The step that the value has from here on.
        _check_step(builder, reader, replace(grid, scale=np.abs(grid.scale)))
    builder.mismatches.append(Mismatch(reader.id, float(written.scale), float(grid.scale)))
    name = f"{reader.outputs[0]}/rescaled"
    ratio = builder.number(f"{name}/by", float(grid.scale / written.scale), builder.plan.wide)
    return builder.compute(reader, "Mul", [codes.value, ratio], name)


def is_mover(node: Node) -> bool:
    return not node.domain and node.op_type in MOVERS


def reads_codes(builder: Builder, node: Node) -> bool:
    return any(isinstance(builder.held.get(name), Codes) for name in node.inputs)


def move(builder: Builder, node: Node) -> None:
    """A node that is given a quantiser's codes."""
    first = next(held for held in map(builder.held.get, node.inputs) if isinstance(held, Codes))
    if not node.domain and node.op_type in _BY_SHAPE_OR_ORDER and first.grid.is_single:
        builder.emit(node, [first.value])
        return
    if not is_mover(node) or not first.grid.is_single:
        raise Unread("it computes with codes")
    for name, value in zip(node.outputs, _twin(builder, node, first.grid, node), strict=True):
        if name:
            builder.bind(name, Codes(value, first.grid), value)
            builder.stand_for_reals.add(name)


def _twin(builder: Builder, node: Node, grid: Grid, reader: Node) -> list[str]:
    """The same operator, on the values that the codes stand for."""
    slots, first = MOVERS[node.op_type], node.outputs[0]
    if node.op_type == "MaxPool" and len(node.outputs) > 1:
        raise Unread("it gives the positions of codes")
    inputs: list[Real] = [
        decode(builder, reader, name, grid) if name and (slots is None or slot in slots) else builder.real(name)
        for slot, name in enumerate(node.inputs)
    ]
    check_choice(builder, node, inputs[0])
    mode = node.attributes.get("mode")
    if node.op_type == "Pad" and mode in (None, "constant") and not any(node.inputs[2:3]) and grid.zero != 0:
        # It pads with the code 0, which is not the value 0.
        inputs[2:3] = [builder.number(f"{first}/padding", float(-grid.zero * grid.scale), builder.plan.wide)]
    outputs = [name and builder.fresh(f"{name}/decoded") for name in node.outputs]
    if node.op_type == "Resize":
        # A cubic overshoots the range of the codes, and what lies outside a crop is filled with a code.
        if mode == "cubic" or node.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
            raise Unread("it resizes codes in a mode that can leave their range")
        if mode == "linear" and node.attributes.get("antialias"):
            raise Unread("it resizes codes with antialias, for which onnxruntime turns negative codes into 0")
        if mode == "linear":
            point = Point("interpolation", node.id, first, outputs[0], grid.dtype, float(grid.scale), int(grid.zero))
            builder.points.append(point)
    builder.emit(node, inputs, outputs)
    return outputs


def as_bias(value: Real, products: Steps) -> Real:
    """A bias is added to integer products, so it may always be off by half of their step."""
    if not isinstance(value, Stored) or value.dtype is not DType.INT32:
        return value
    return replace(value, numbers=lambda: with_allowance(value.numbers(), products))
