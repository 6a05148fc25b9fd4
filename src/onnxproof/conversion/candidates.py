"""The exact values that a low-precision constant may round: the left model's tensors, and what optimizers fold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import permutations
from math import isfinite, prod
from typing import cast

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import tensors_of
from onnxproof.conversion.places import Places, Site, family, scalings
from onnxproof.kernel.interface import Interface
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node, Weight
from onnxproof.reading.plan import FLOATS
from onnxproof.reading.reading import Pair
from onnxproof.reading.recipes import Array, Recipe
from onnxproof.smt.solver import Solver

_ARITHMETIC = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div"}
_LONGEST_LITERAL = 1 << 20  # Elements that a certificate may spell out, where no recipe gives them.
Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Candidate:
    text: str  # What a report calls it.
    recipe: Recipe
    shape: Shape
    dtype: DType
    sites: list[Site] = field(default_factory=list)  # Where the left model uses it.
    is_computed: bool = False  # An optimizer's own arithmetic may have come out a little differently.
    scalings_left: int | None = None  # Of a weight or a bias: the scalings after its node that are not folded into it.
    is_transposed: bool = False

    @property
    def size(self) -> int:
        return prod(self.shape)

    def reshaped(self, shape: Shape) -> Candidate:
        return self if shape == self.shape else replace(self, recipe=["reshape", self.recipe, list(shape)], shape=shape)

    def transposed(self, order: Sequence[int]) -> Candidate:
        shape, recipe = tuple(self.shape[axis] for axis in order), ["transpose", self.recipe, list(order)]
        text = f"{self.text}, transposed"
        return replace(self, text=text, recipe=recipe, shape=shape, is_transposed=not self.is_transposed)

    def sliced(self, axis: int, start: int, stop: int) -> Candidate:
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return replace(self, text=f"part of {self.text}", recipe=["slice", self.recipe, axis, start, stop], shape=shape)

    def typed(self) -> Recipe:
        return ["as", self.recipe, self.dtype.label] if self.is_computed else self.recipe


def spelt(array: Array) -> list[float | str]:
    """As JSON can hold it, which has no infinities."""
    return [number if isfinite(number) else repr(number) for number in array.astype(np.float64).reshape(-1).tolist()]


def literal(text: str, array: Array, dtype: DType, sites: Sequence[Site] = ()) -> Candidate:
    return Candidate(text, ["numbers", spelt(array), list(array.shape)], array.shape, dtype, list(sites), True)


def combined(operation: str, a: Candidate, b: Candidate) -> Candidate:
    shape = np.broadcast_shapes(a.shape, b.shape)
    return Candidate(a.text, [operation, a.recipe, b.recipe], shape, a.dtype, [], is_computed=True)


def arrangements(candidate: Candidate, shape: Shape, *, any_order: bool) -> Iterator[Candidate]:
    """The ways to give a candidate a shape of the same size. Unless `any_order`, only those that are common."""
    own, wanted = (tuple(n for n in one if n != 1) for one in (candidate.shape, shape))
    if own == wanted or any_order:
        yield candidate.reshaped(shape)
    if len(own) == 2 or (any_order and len(own) <= 4):
        for order in list(permutations(range(len(own))))[1:]:
            if tuple(own[axis] for axis in order) == wanted:
                yield candidate.reshaped(own).transposed(order).reshaped(shape)


class Candidates:
    def __init__(self, pair: Pair, left: Places) -> None:
        self._pair, self._left = pair, left
        self._named: dict[str, Candidate] = {}
        recipes: dict[Weight, Recipe] = {}
        for name, weights in pair.recipes.tensors.items():
            recipes |= {weight: ["left", name, occurrence] for occurrence, weight in enumerate(weights)}
        for name, weight in left.weights.items():
            if weight.dtype in FLOATS.values():
                self._named[name] = Candidate(name, recipes[weight], weight.shape, weight.dtype)
        self.all = list(self._named.values())
        for node in left.nodes:
            self._note(node)
        for node in left.nodes:
            with suppress(ValueError):  # Shapes that do not broadcast, in a model that cannot run.
                self.all += self._folds(node)

    def _note(self, node: Node) -> None:
        for slot, name in enumerate(node.inputs):
            if name in self._named:
                self._named[name].sites.append(Site(node, str(slot)))
        for name, value in node.attributes.items():
            if isinstance(value, float):
                self.all.append(literal(f"{name} of {node.id}", np.array(value), DType.FLOAT32, [Site(node, name)]))
            elif isinstance(value, Weight) and value.dtype in FLOATS.values():
                self.all.append(literal(f"{name} of {node.id}", value.read(), value.dtype, [Site(node, name)]))
        if node.outputs and node.outputs[0] in self._left.constant:
            with suppress(ValueError):
                if found := self._computed(node):
                    self._named[node.outputs[0]] = found
                    self.all += [] if found in self.all[-1:] or found is self._named.get(node.inputs[0]) else [found]

    def _computed(self, node: Node) -> Candidate | None:
        """What a node makes of constants, if a recipe can say it."""
        first, *others = (self._named.get(name) for name in node.inputs)
        result, name = self._left.types[node.outputs[0]], node.outputs[0]
        if first is None or node.domain or result.label not in FLOATS:
            return None
        if node.op_type == "Identity" or (node.op_type == "Cast" and FLOATS[result.label] is first.dtype):
            return first
        if node.op_type == "Cast":
            found = replace(first, recipe=["as", first.recipe, result.label], dtype=FLOATS[result.label])
        elif node.op_type == "Transpose":
            order = cast("Shape", node.attributes.get("perm", tuple(reversed(range(len(first.shape))))))
            found = replace(first.transposed(order), is_transposed=False)
        elif node.op_type in ("Reshape", "Flatten", "Squeeze", "Unsqueeze"):
            if result.shape is None or not all(isinstance(n, int) for n in result.shape):
                return None
            found = first.reshaped(tuple(n for n in result.shape if isinstance(n, int)))
        elif node.op_type in _ARITHMETIC and others[0] is not None:
            found = combined(_ARITHMETIC[node.op_type], first, others[0])
        else:
            return None
        return replace(found, text=name, sites=[])

    def _folds(self, node: Node) -> Iterator[Candidate]:
        """A node's weight and bias, with more and more of the constant scales and shifts after it folded in."""
        kind, chain = family(node), self._left.affine_chain(node) if node.outputs else []
        if node.op_type == "BatchNormalization":
            yield from self._norm_folds(node, chain)
        weight, bias, *_ = [*(self._named.get(name) for name in node.inputs[1:]), None, None]
        if kind not in ("Conv", "ConvTranspose", "MatMul", "LayerNormalization") or weight is None or not weight.shape:
            return
        is_by_row = kind == "Conv" or Site(node, "1").is_transposed
        axis = 0 if is_by_row else 1 if kind == "ConvTranspose" else len(weight.shape) - 1
        along = tuple(n if other == axis else 1 for other, n in enumerate(weight.shape))
        factors = [(name, node.attributes.get(name, 1.0)) for name in ("alpha", "beta")]
        scaled = [literal(name, np.array(value), weight.dtype) if value != 1 else None for name, value in factors]
        steps = [(node, scaled[0], None), *((step, *self._affine(step)) for step in chain)]
        if bias is not None and scaled[1] is not None:
            bias = combined("mul", bias, scaled[1])
        for done, (step, scale, shift) in enumerate(steps):
            if any(part is not None and part.size not in (1, weight.shape[axis]) for part in (scale, shift)):
                return
            if scale is not None:
                weight = combined("mul", weight, scale.reshaped(along if scale.size > 1 else ()))
                bias = bias and (combined("mul", bias, scale) if done else bias)
            if shift is not None:
                bias = combined("add", bias, shift) if bias else shift
            for slot, found in (("1", weight), ("2", bias)):
                if found is not None and (found.is_computed or shift is not None):
                    text = f"the {'weight' if slot == '1' else 'bias'} of {node.id}, with {step.id} folded in"
                    left = self._left.scalings_after(node) - scalings(chain[:done])
                    yield replace(found, text=text, sites=[Site(node, slot)], scalings_left=left)

    def _norm_folds(self, node: Node, chain: list[Node]) -> Iterator[Candidate]:
        """A BatchNormalization as a Mul and an Add."""
        scale, shift = self._affine(node)
        for found, role in ((scale, "scale"), (shift, "shift")):
            if found is not None:
                yield replace(found, text=f"the {role} of {node.id}", sites=[])

    def _affine(self, node: Node) -> tuple[Candidate | None, Candidate | None]:
        """The vectors `s` and `t` for which the node computes `s * x + t`. None is neutral."""
        given = [self._named.get(name) for name in node.inputs if node.op_type != "Dropout"]
        flat = [one and one.reshaped((one.size,) if one.size > 1 else ()) for one in given]
        constant = next(filter(None, flat), None)
        if constant is None:
            return None, None
        one = literal("1", np.array(1.0), constant.dtype)
        negated = combined("mul", constant, literal("-1", np.array(-1.0), constant.dtype))
        match node.op_type, flat:
            case "BatchNormalization", [_, Candidate() as g, Candidate() as b, Candidate() as m, Candidate() as v]:
                epsilon = literal("epsilon", np.array(node.attributes.get("epsilon", 1e-5), np.float32), g.dtype)
                variance = combined("add", v, epsilon)
                scale = combined("div", g, replace(variance, recipe=["sqrt", variance.recipe]))
                return scale, combined("sub", b, combined("mul", m, scale))
            case "Mul", _:
                return constant, None
            case "Div", [None, _]:
                return combined("div", one, constant), None
            case "Add", _:
                return None, constant
            case "Sub", [None, _]:
                return None, negated
        return None, None

    def folded_by_analysis(self, sizes: set[int]) -> Iterator[Candidate]:
        """All other floats of these sizes that follow from constants and fixed shapes. It analyses the whole model."""
        pair = self._pair
        interface = Interface(pair.left, pair.right, pair.claim)
        context = AnalysisContext(pair.registry, SizeFacts(Solver()))
        baseline = Baseline(context, pair.left.graph, interface.left_claim, interface.fixed)
        execution, seen = Execution(baseline.context), set(self._named)
        for analysed in baseline.nodes:
            pair.tick()
            for name, value in zip(analysed.node.outputs, tensors_of(analysed.outputs), strict=False):
                if name in seen or value.dtype not in FLOATS.values() or not value.is_constant or value.shape is None:
                    continue
                seen.add(name)
                size = prod(n.data if n.is_const else -1 for n in value.shape)
                if value.dtype and all(n.is_const for n in value.shape) and size in sizes and size <= _LONGEST_LITERAL:
                    readers = self._left.consumers.get(name, ())
                    sites = [Site(node, str(node.inputs.index(name))) for node in readers]
                    with suppress(Unknowable, TooLarge):
                        array = np.asarray(execution.value(value)).astype(value.dtype.numpy)
                        yield literal(name, array, value.dtype, sites)
