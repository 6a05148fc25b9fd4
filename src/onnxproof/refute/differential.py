"""Runs both models, each as it really is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.rewriting import at, axes
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.nodes import Names, analyse_graph, computation
from onnxproof.analysis.values import AnalysedNode, Value, tensors_of
from onnxproof.goals import limits
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.refute.gaps import Sides, of_other_forms
from onnxproof.refute.perturbation import is_narrow
from onnxproof.refute.precision import change_between
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import NOT_EVALUATED, Run
from onnxproof.smt.solver import OffTheRecord

_CASTS = ("Cast", "CastLike")
_SUMMING = ("ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceProd")
_RANKING = ("ReduceMax", "ReduceMin", "ReduceLogSumExp", "Hardmax", "MaxPool", "GlobalMaxPool")


@dataclass(frozen=True)
class Failure:
    """The right model does not run. `node` is None if it refuses the input itself."""

    node: int | None
    text: str
    condition: Condition | None = None


class DifferentialRunner(ReferenceRunner):
    """The sweep's right values read left ones past each cut, so the right model is analysed again, with no cuts."""

    def __init__(self, kernel: Kernel, effort: Effort) -> None:
        super().__init__(kernel, effort)
        self.context, graph = kernel.context.fork(OffTheRecord(kernel.solver)), kernel.right.graph
        self.scope: Names = {**graph.constants, **graph.defaults, **kernel.interface.determined}
        self.scope |= {name: kernel.baseline.inputs[partner] for name, partner in kernel.interface.inputs.items()}
        left = kernel.baseline.nodes
        known = {computation(analysed.node, analysed.operands): analysed for analysed in left if not analysed.random}
        right = analyse_graph(self.context, graph, self.scope, partial(Origin.of_node, "rerun"), known=known)
        self.right_nodes = [self.context.record(analysed) if is_new else analysed for analysed, is_new in right]
        self.nodes = list(dict.fromkeys([*left, *self.right_nodes]))  # Of both models.
        self.outputs: dict[str, tuple[Value, Value]] = {}
        for place, (name, partner) in enumerate(kernel.interface.outputs.items()):
            output = self.context.operand(Origin.of_output("rerun", place), partner, self.scope[partner])
            self.outputs[name] = kernel.left_outputs[name], output
        # Between equal precisions, a narrow type's rounding is noise. Between unequal ones, it is the difference.
        self.narrow_types = change_between(left, self.right_nodes) is None
        returned = [value for sides in self.outputs.values() for value in sides]
        self.skipped_casts = _optional_casts([*self.nodes, *kernel.entered.values()], returned)
        ranked = (value for analysed in self.nodes if _ranks_floats(analysed.node) for value in analysed.operands)
        self._ranked = {symbol for value in tensors_of(ranked) for symbol in value.symbols}
        # A pool makes a number even of nothing but NaN. Where only the right model has that, it still shows as a fault.
        pooled = (one.operands[0] for one in self.nodes if one.node.op_type.endswith("MaxPool"))
        self._pooled = {symbol for value in tensors_of(pooled) for symbol in value.symbols if symbol.side == "left"}
        summed = (analysed.operands[0] for analysed in self.nodes if analysed.node.op_type in _SUMMING)
        self._summed_integers = [value for value in tensors_of(summed) if value.dtype in (DType.INT64, DType.UINT64)]
        self._second_casts = [analysed for analysed in self.nodes if _casts_a_cast_to_an_integer(analysed)]

    def right_failure(self, run: Run) -> Failure | None:
        for port in self.kernel.right.graph.inputs:
            fed = run.trial.feeds.get(self.kernel.interface.inputs.get(port.name, ""))
            if fed is not None and port.shape is not None:
                sizes = zip(port.shape, fed.shape, strict=False)
                if len(port.shape) != fed.ndim or any(isinstance(own, int) and own != n for own, n in sizes):
                    declared = ", ".join("?" if n is None else str(n) for n in port.shape)
                    return Failure(None, f"it declares the input {port.name!r} as [{declared}]")
        for place, analysed in enumerate(self.right_nodes):
            if analysed.origin.side != "rerun":  # It is a left node too, and the left model runs.
                continue
            if analysed.missing_axis is not None:
                return Failure(place, "a tensor of rank {1} has an axis {0}".format(*analysed.missing_axis))
            if analysed.fails:
                return Failure(place, "its operands have the ranks that it needs")
            for condition in analysed.conditions:
                with suppress(Unknowable):
                    if condition.necessary and not run.holds(condition):
                        return Failure(place, condition.text, condition)
        return None

    def is_erratic(self, run: Run) -> bool:
        """Whether a result may depend on the runtime, or lies outside the claim in a way that no condition states."""
        if self._ranked & run.hazards.partly_nan or self._pooled & run.hazards.wholly_nan:
            return True
        if self.context.masks is not None and any(map(_may_outweigh_a_mask, run.trial.feeds.values())):
            return True
        with suppress(*NOT_EVALUATED):
            if any(_is_out_of_range(run, analysed) for analysed in self._second_casts):
                return True
            return any(_sum_depends_on_order(run.value(value)) for value in self._summed_integers)
        return False

    def compared(self, run: Run) -> list[Sides]:
        """The outputs that can be evaluated, and are not one and the same value."""
        return [sides for name, values in self.outputs.items() for sides in _sides(run, name, *values)]


def _ranks_floats(node: Node) -> bool:
    return node.op_type in _RANKING or node.attributes.get("reduction") in ("max", "min")


def _sum_depends_on_order(terms: Array) -> bool:
    """onnxruntime reduces integers in a double, and the encoding rounds only the terms and the total."""
    return bool(np.count_nonzero(terms) > 2 and np.sum(np.abs(np.asarray(terms, float))) > 2**53)


def _may_outweigh_a_mask(fed: Array) -> bool:
    """`masks saturate` leaves such scores out of the claim, also where the analysis has not recognised the mask."""
    return bool(fed.dtype.kind == "f" and fed.size and max(fed.max(), -fed.min()) > limits.LARGEST_BESIDE_A_MASK)


def _casts_a_cast_to_an_integer(analysed: AnalysedNode) -> bool:
    """onnxruntime joins two such casts, even with optimizations off, as if no value were out of range."""
    source, result = (analysed.operands[0], analysed.outputs[0]) if analysed.node.op_type in _CASTS else (None, None)
    if not (source and source.producer and source.dtype and result and result.dtype):
        return False
    first = source.producer.operands[0] if source.producer.node.op_type in _CASTS else None
    return bool(
        first and first.dtype and first.dtype.is_integral and source.dtype.is_float and result.dtype.is_integral
    )


def _is_out_of_range(run: Run, cast: AnalysedNode) -> bool:
    source, result = cast.operands[0], cast.outputs[0]
    assert source is not None and result is not None and result.dtype is not None
    (low, high), values = result.dtype.limits, run.value(source)
    return not np.all((values >= low) & (values < high + 1))


def _optional_casts(nodes: Iterable[AnalysedNode], returned: Iterable[Value]) -> dict[Symbol, Term]:
    """The casts to a narrow float that a runtime may leave out, each with what it then passes on.

    onnxruntime computes most float16 operators in float32, and drops the casts around them. Only a narrow value that
    is returned, or cast again to a type of no fewer bits, is sure to be rounded. It drops a cast to float32 too,
    before a cast to fewer bits. A difference must show without any such rounding.
    """
    every = [inner for analysed in nodes for inner in (analysed, *analysed.inner)]
    casts = [analysed for analysed in every if analysed.node.op_type in _CASTS]
    shortened = {cast.operands[0] for cast in casts if _drops_bits(cast)}
    kept = {*returned, *(cast.operands[0] for cast in casts if not _drops_bits(cast))}
    skipped: dict[Symbol, Term] = {}
    for analysed in casts:
        source, result = analysed.operands[0], analysed.outputs[0]
        if source is None or result is None or result in kept or result.producer is None:
            continue
        is_optional = is_narrow(result.dtype) or (result.dtype is DType.FLOAT32 and result in shortened)
        if is_optional and source.dtype in (DType.FLOAT32, DType.FLOAT64):
            unrounded = (at(part, source.shape or (), axes(result.shape or ())) for part in source.element)
            parts = zip(result.element, unrounded, strict=False)
            skipped |= {own.data: given for own, given in parts if own.op == "read" and own.data in result.symbols}
    return skipped


def _drops_bits(cast: AnalysedNode) -> bool:
    source, target = (value.dtype if value else None for value in (cast.operands[0], cast.outputs[0]))
    is_usual = target is DType.FLOAT16 or (target is not None and target.is_integral and target.bits >= 8)
    return is_usual and source is not None and target is not None and source.is_float and target.bits < source.bits


def _sides(run: Run, name: str, left: Value, right: Value) -> Iterator[Sides]:
    if left.items is not None and right.items is not None:
        if len(left.items) != len(right.items):
            lengths = np.asarray(len(left.items)), np.asarray(len(right.items))
            yield Sides(f"the length of {name}", *lengths, (DType.INT64, DType.INT64))
        for place, items in enumerate(zip(left.items, right.items, strict=False)):
            yield from _sides(run, f"{name}[{place}]", *items)
        return
    if left is right or left.any_rank != right.any_rank or not (_is_tensor(left) and _is_tensor(right)):
        return
    with suppress(Unknowable):
        types, shapes = (left.dtype, right.dtype), (run.extents(left.shape or ()), run.extents(right.shape or ()))
        if types[0] is types[1] and shapes[0] == shapes[1]:
            window = run.window(left, right)
            yield Sides(name, run.sample(left, window), run.sample(right, window), types, window)
        else:
            yield of_other_forms(name, shapes, types)


def _is_tensor(value: Value) -> bool:
    return value.shape is not None and value.dtype is not None
