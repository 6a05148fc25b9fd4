"""The reading while it is built: what each name of the right model stands for, and the float nodes emitted so far."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from onnxproof.algebra.elements import holds_all_of
from onnxproof.analysis.meaning import may_draw
from onnxproof.errors import quote
from onnxproof.kernel.steps import Refused
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Node, Weight
from onnxproof.model.runtime.facts import Type
from onnxproof.model.scopes import FreshNames, captures_of
from onnxproof.reading.allowance import Numbers
from onnxproof.reading.biases import Steps
from onnxproof.reading.findings import Breach, Constant, Mismatch, Point, SizeCondition, Unread
from onnxproof.reading.plan import FLOATS, Plan, Use
from onnxproof.reading.recipes import Array, Recipes
from onnxproof.reading.signs import Signs

# Whatever the sizes, the result holds the elements of the first operand, all of them and no others.
_REPEATING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"}


@dataclass(frozen=True, eq=False)
class Stored:
    """A low-precision constant. It enters the reading at each use, as the exact value that the plan gives there."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    numbers: Callable[[], Numbers]
    home: dict[str, Weight]  # The constants of the graph that holds it.
    decoder: str = ""  # The id of the node that gives its codes a scale.
    as_written: Weight | None = None  # Of a float.


Real = str | Stored  # A float operand: the name of a value of the reading, or a constant that has none yet.


@dataclass
class Scope:
    """One graph of the reading."""

    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Weight] = field(default_factory=dict)
    producers: dict[str, Node] = field(default_factory=dict)
    twins: dict[Hashable, list[str]] = field(default_factory=dict)  # The outputs of the float twins of integer nodes.
    products: set[str] = field(default_factory=set)  # The outputs of its integer products.
    twinned: set[Node] = field(default_factory=set)


class Builder:
    """Every name is unique in the whole model, subgraphs included."""

    def __init__(
        self, plan: Plan, recipes: Recipes, types: Mapping[str, Type], opset: int, evaluate: Callable[[str], Array]
    ) -> None:
        self.plan, self.recipes, self.types, self.opset, self.evaluate = plan, recipes, types, opset, evaluate
        self.fresh = FreshNames(types)
        self.scope = Scope()
        self.held: dict[str, Any] = {}  # What a right name is read as, unless that is the value of the same name.
        self.raw: dict[str, Weight] = {}  # The right model's constants, as it stores them.
        self.initialisers: set[str] = set()  # Those of them that no input replaces, and no node computes.
        self.homes: dict[str, dict[str, Weight]] = {}
        self.weights: dict[str, Weight] = {}  # The reading's constants.
        self.folded: dict[str, Node] = {}  # The reading's values that follow from its constants alone.
        self.repeated: dict[str, str] = {}  # For a value whose shape alone varies, a constant that has its elements.
        self.shaped_as: dict[str, str | Weight] = {}  # For each right name that the reading lacks.
        self.steps: dict[str, Callable[[], Steps]] = {}  # Of the right values that are dequantised.
        self.stand_for_reals: set[str] = set()  # Integer values of the right model.
        self.unfinished: dict[str, Node] = {}  # Integer products that have not yet been scaled.
        self.points: list[Point] = []
        self.constants: list[Constant] = []
        self.conditions: list[SizeCondition] = []
        self.mismatches: list[Mismatch] = []
        self.breaches: list[Breach] = []
        self.signs = Signs(self.weights)
        self._restored: dict[Hashable, tuple[str, Weight, Constant]] = {}

    def float_type(self, name: str) -> DType | None:
        """Of a value, as the right model runs."""
        return FLOATS.get(self.types[name].label or "")

    def bind(self, name: str, meaning: Any, shaped_as: Real | Weight) -> None:
        self.held[name] = meaning
        if isinstance(shaped_as, Stored):
            shaped_as = placeholder(shaped_as.shape)
        self.shaped_as[name] = shaped_as

    def real(self, name: str) -> Real:
        held = self.held.get(name, name)
        if not isinstance(held, str | Stored):
            raise Unread(f"it computes with {quote(name)}, which belongs to a quantiser")
        return held

    def parameter(self, name: str) -> Array:
        """A scale or a zero point."""
        if name not in self.raw:
            raise Unread(f"{quote(name)} is not a stored tensor")
        return np.asarray(self.raw[name].read(), np.float64)

    def is_constant(self, value: Real) -> bool:
        return isinstance(value, Stored) or value in self.weights or value in self.folded

    def value_of(self, constant: Real) -> Array:
        """A low-precision constant gives what it holds, which may lie further out than its exact value."""
        return constant.numbers().decoded() if isinstance(constant, Stored) else self.evaluate(constant)

    def add_constant(self, name: str, weight: Weight, home: dict[str, Weight] | None = None) -> str:
        (self.scope.constants if home is None else home)[name] = self.weights[name] = weight
        return name

    def number(self, near: str, value: float, dtype: DType) -> str:
        return self.add_constant(self.fresh(near), Weight.of(dtype, np.array(value, dtype.numpy)))

    def emit(self, node: Node, inputs: Sequence[Real], outputs: Sequence[str] | None = None) -> str:
        """Adds a node with these operands, and gives its first output."""
        outputs = tuple(node.outputs if outputs is None else outputs)
        first = next(filter(None, outputs), "")
        names = tuple(self.named(value, node, (first, str(slot))) for slot, value in enumerate(inputs))
        captures = captures_of(node.attributes)
        if (names, outputs, captures) != (node.inputs, node.outputs, node.captures):
            node = replace(node, inputs=names, outputs=outputs, captures=captures)
        self.scope.nodes.append(node)
        self.scope.producers |= dict.fromkeys(outputs, node)
        self.signs.unseen.append(node)
        if names and not may_draw(node) and all(map(self.is_constant, filter(None, (*names, *captures)))):
            self.folded |= dict.fromkeys(filter(None, outputs), node)
        elif _repeats(node) and (names[0] in self.repeated or self.is_constant(names[0])):
            self.repeated[first] = self.repeated.get(names[0], names[0])
        elif node.operator == "ConstantOfShape" and isinstance(filling := node.attributes.get("value"), Weight):
            self.repeated[first] = self.add_constant(self.fresh(f"{first}/filling"), filling, home={})
        return first

    def fold_shape(self, node: Node) -> None:
        """A Shape or a Size of a fixed shape is a constant, and so is what follows from it."""
        shape = self.types[node.inputs[0]].shape
        if shape is not None and len(sizes := [n for n in shape if isinstance(n, int) and n >= 0]) == len(shape):
            like = self.add_constant(self.fresh(f"{node.outputs[0]}/like"), placeholder(tuple(sizes)), home={})
            self.folded[node.outputs[0]] = replace(node, inputs=(like,))

    def compute(self, at: Node, op_type: str, inputs: Sequence[Real], name: str, **attributes: Attribute) -> str:
        """Adds a standard operator for part of what a right node does."""
        node = Node(at.id, op_type, "", self.opset, (), (), attributes)
        return self.emit(node, inputs, [self.fresh(name)])

    def named(self, value: Real, reader: Node, use: Use) -> str:
        return value if isinstance(value, str) else self.restore(value, reader.id, use)[0]

    def restore(self, stored: Stored, reader: str, use: Use) -> tuple[str, Weight]:
        """Puts the exact value into the reading, and notes that the stored one has to be a rounding of it."""
        recipe = self.plan.exact.get(use)
        key = stored, json.dumps(recipe)
        if key not in self._restored:
            exact = self._as_stored(stored) if recipe is None else self.recipes.weight(recipe)
            if exact.shape != stored.shape:
                raise Refused(f"the exact value of {quote(stored.name)} has another shape")
            nodes = tuple(dict.fromkeys(filter(None, (stored.decoder, reader))))
            self.constants.append(Constant(stored.name, nodes, stored.numbers, exact.read, []))
            name = self.add_constant(self.fresh(f"{stored.name}/exact"), exact, stored.home)
            self._restored[key] = name, exact, self.constants[-1]
        name, exact, constant = self._restored[key]
        constant.uses.append(use)
        return name, exact

    def _as_stored(self, stored: Stored) -> Weight:
        """A constant for which the plan says nothing stands for itself."""
        wide, written = self.plan.wide, stored.as_written
        if written is not None and (written.dtype is wide or not holds_all_of(wide, written.dtype)):
            return written
        return Weight(wide, stored.shape, cache(lambda: stored.numbers().decoded().astype(wide.numpy)))

    def round_constant(self, node: Node, value: Real, rounded: Callable[[Array], Numbers]) -> str:
        """A constant that the model rounds at run time is held to the same allowance as one that it stores."""
        name = self.named(value, node, (node.outputs[0], "0"))
        exact = cache(lambda: self.value_of(value))
        self.constants.append(Constant(node.outputs[0], (node.id,), lambda: rounded(exact()), exact, []))
        return name


def _repeats(node: Node) -> bool:
    return node.operator in _REPEATING or (node.operator == "Dropout" and not any(node.inputs[2:]))


def placeholder(shape: tuple[int, ...]) -> Weight:
    """A tensor of which only the shape matters."""
    return Weight.of(DType.FLOAT32, np.broadcast_to(np.float32(0), shape))


def attributes_of(node: Node, **defaults: Any) -> dict[str, Any]:
    """An attribute that a reading does not know may change the meaning, so it is never ignored."""
    for name in node.attributes.keys() - defaults.keys():
        raise Unread(f"it has the attribute {quote(name)}")
    return {name: value for name, value in {**defaults, **node.attributes}.items() if value is not None}


def padded(node: Node, count: int) -> list[str]:
    """The inputs, with "" for those omitted at the end."""
    if len(node.inputs) > count:
        raise Unread("it has too many inputs")
    return [*node.inputs, *[""] * (count - len(node.inputs))]
