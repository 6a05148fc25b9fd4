"""Both models, each as it really is, and what a run of them shows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import subterms
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.nodes import Names, analyse_graph, computation
from onnxproof.analysis.values import Value
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import Run
from onnxproof.smt.solver import OffTheRecord

_MASKS_ADDED = 4  # Models add several masks of the lowest float, and mean no overflow by it.


@dataclass(frozen=True)
class Sides:
    """What should be one tensor, as each model has it."""

    name: str
    left: Array
    right: Array
    types: tuple[DType | None, DType | None]

    @property
    def same_form(self) -> bool:
        return self.types[0] is self.types[1] and self.left.shape == self.right.shape


@dataclass(frozen=True)
class Failure:
    """The right model does not run. `node` is None if it refuses the input itself."""

    node: int | None
    text: str
    condition: Condition | None = None


def _ranks_floats(node: Node) -> bool:
    return node.op_type in ("ReduceMax", "ReduceMin", "Hardmax") or node.attributes.get("reduction") in ("max", "min")


class DifferentialRunner(ReferenceRunner):
    """The sweep's right values read left ones past each cut, so the right model is analysed again, with no cuts."""

    def __init__(self, kernel: Kernel, budget: Effort, *, narrow_types: bool = True) -> None:
        super().__init__(kernel, budget, narrow_types=narrow_types)
        self.context, graph = kernel.context.fork(OffTheRecord(kernel.solver)), kernel.right.graph
        self.scope: Names = {**graph.constants, **graph.defaults, **kernel.interface.determined}
        self.scope |= {name: kernel.baseline.inputs[partner] for name, partner in kernel.interface.inputs.items()}
        known = {computation(step.node, step.operands): step for step in kernel.baseline.nodes if not step.random}
        nodes = analyse_graph(self.context, graph, self.scope, partial(Origin.of_node, "rerun"), known=known)
        self.steps = [self.context.record(analysed) if is_new else analysed for analysed, is_new in nodes]
        self.outputs: dict[str, tuple[Value, Value]] = {}
        for place, (left, right) in enumerate(kernel.interface.outputs.items()):
            output = self.context.operand(Origin.of_output("rerun", place), right, self.scope[right])
            self.outputs[left] = kernel.left_outputs[left], output

    def right_failure(self, run: Run) -> Failure | None:
        for port in self.kernel.right.graph.inputs:
            fed = run.trial.feeds.get(self.kernel.interface.inputs.get(port.name, ""))
            if fed is not None and port.shape is not None:
                sizes = zip(port.shape, fed.shape, strict=False)
                if len(port.shape) != fed.ndim or any(isinstance(own, int) and own != n for own, n in sizes):
                    declared = ", ".join("?" if n is None else str(n) for n in port.shape)
                    return Failure(None, f"it declares the input {port.name!r} as [{declared}]")
        for place, step in enumerate(self.steps):
            if step.origin.side == "rerun" and step.missing_axis is not None:
                return Failure(place, "a tensor of rank {1} has an axis {0}".format(*step.missing_axis))
            for condition in step.conditions if step.origin.side == "rerun" else ():
                with suppress(Unknowable):
                    if condition.necessary and not run.holds(condition):
                        return Failure(place, condition.text, condition)
        return None

    def is_erratic(self, run: Run) -> bool:
        """Whether NaN has met numbers in a node whose result then depends on the runtime, and on where the NaN is."""
        steps = (step for step in (*self.kernel.baseline.nodes, *self.steps) if _ranks_floats(step.node))
        flags = (s for step in steps for value in step.operands if value for s in value.symbols if s in run.arrays)
        return any(s.part == "nan" and np.any(run.arrays[s]) and not np.all(run.arrays[s]) for s in flags)

    def compared(self, run: Run) -> list[Sides]:
        """The outputs that can be evaluated, and are not one and the same value."""
        return [sides for name, values in self.outputs.items() for sides in _sides(run, name, *values)]


def _sides(run: Run, name: str, left: Value, right: Value) -> Iterator[Sides]:
    if left.items is not None and right.items is not None:
        if len(left.items) != len(right.items):
            lengths = (np.asarray(len(value.items or ())) for value in (left, right))
            yield Sides(f"the length of {name}", next(lengths), next(lengths), (DType.INT64, DType.INT64))
        for place, items in enumerate(zip(left.items, right.items, strict=False)):
            yield from _sides(run, f"{name}[{place}]", *items)
    elif left is not right and left.any_rank == right.any_rank and left.items is None and right.items is None:
        try:
            yield Sides(name, run.value(left), run.value(right), (left.dtype, right.dtype))
        except Unknowable:
            with suppress(Unknowable):
                if left.shape is not None and right.shape is not None and left.dtype and right.dtype:
                    blanks = [np.broadcast_to(0, run.extents(value.shape or ())) for value in (left, right)]
                    sides = Sides(name, blanks[0], blanks[1], (left.dtype, right.dtype))
                    yield from [sides] * (not sides.same_form and not left.any_rank)


def overflows(run: Run) -> bool:
    """Whether some value computed so far is too large for its type, which is outside the claim."""
    for symbol, array in run.arrays.items():
        owner = run.context.owners.get(symbol)
        if symbol.sort == "real" and owner is not None and owner.dtype is not None and np.size(array):
            most = float(owner.dtype.float_info.max)
            if not (float(np.max(array)) <= most and float(np.min(array)) / _MASKS_ADDED >= -most):
                return True
    return False


def hits_a_pole(run: Run) -> bool:
    """Whether a division by zero gave an infinity, whose sign is that of the zero and so outside the claim."""
    if not run.divided_by_zero:
        return False
    for symbol, array in run.arrays.items():
        if symbol.part in ("+inf", "-inf") and np.any(array):
            definition = run.context.owners[symbol].definition[:1]
            if any(term.op == "apply" and term.data == "inv" for term in subterms(definition)):
                return True
    return False
