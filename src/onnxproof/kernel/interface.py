"""Pairs the inputs and outputs of two models, and finds what the pair forces to be assumed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from onnxproof.algebra.scalars import equal
from onnxproof.analysis.assumptions import BLOCK_SIZES, Claim, tidy
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.branches import whole_of
from onnxproof.analysis.inputs import determined_input
from onnxproof.analysis.meaning import nodes_within
from onnxproof.analysis.registry import Registry
from onnxproof.errors import InputError
from onnxproof.model import opsets
from onnxproof.model.graph import Model, Node, Port, Weight
from onnxproof.model.validity import new_misfits


@dataclass
class Interface:
    left: Model
    right: Model
    claim: Claim
    inputs: dict[str, str] = field(default_factory=dict)  # From right names to left ones.
    outputs: dict[str, str] = field(default_factory=dict)  # From left names to right ones.
    fixed: list[str] = field(default_factory=list)  # Left inputs that are taken to keep their defaults.
    # The right model may have more uses than the left, of which an assumption on an input of its own selects one.
    determined: dict[str, Weight] = field(default_factory=dict)  # Those inputs, with their values.
    unread: list[str] = field(default_factory=list)  # Its further inputs, which nothing reads then.
    further_outputs: list[str] = field(default_factory=list)
    left_claim: Claim = field(init=False)  # Without those assumptions.
    mismatches: list[str] = field(default_factory=list)  # Each refutes the claim.
    doubts: list[str] = field(default_factory=list)  # Each stands in the way of a proof.

    def __post_init__(self) -> None:
        self._check_names()
        self._pair_inputs()
        self._pair_outputs()
        if self.claim.block_size not in BLOCK_SIZES:
            self.doubts.append(f"no runtime has the NCHWc block size {self.claim.block_size}")
        for node in all_nodes(self.right):
            if opsets.availability(node.domain, node.op_type, node.opset) == "missing":
                self.mismatches.append(f"the right model uses {node.operator}, which opset {node.opset} lacks")
        for misfit in new_misfits(whole_of(self.left.graph), whole_of(self.right.graph)):
            (self.mismatches if misfit.is_certain else self.doubts).append(misfit.text)
        self.mismatches = list(dict.fromkeys(self.mismatches))

    def _check_names(self) -> None:
        for left, right in self.claim.mapping.items():
            for name, model, side in ((left, self.left, "left"), (right, self.right, "right")):
                if name not in [port.name for port in (*model.graph.inputs, *model.graph.outputs)]:
                    raise InputError(f"--map {left}={right}: the {side} model has no input or output {name!r}")
        for name in self.claim.outputs:
            if name not in [port.name for port in self.left.graph.outputs]:
                raise InputError(f"--outputs: the left model has no output {name!r}")

    def _pair_inputs(self) -> None:
        left, right = self.left.graph, self.right.graph
        exposed = {port.name for port in right.inputs}
        for port in left.inputs:
            name = self.claim.mapping.get(port.name, port.name)
            if name in self.inputs:
                raise InputError(f"--map: two left inputs are paired with the right input {name!r}")
            if name in exposed:
                self.inputs[name] = port.name
                if port.name in left.defaults:
                    default = right.defaults.get(name)
                    if default is None or default.digest != left.defaults[port.name].digest:
                        self.mismatches.append(f"the input {port.name!r} has another default in the right model")
            elif port.name in left.defaults:
                self.fixed.append(port.name)
        self._settle_own_inputs([p for p in right.inputs if p.name not in self.inputs and p.name not in right.defaults])

    def _settle_own_inputs(self, ports: list[Port]) -> None:
        """The inputs that only the right model has."""
        # An assumption that names something of the left model is about that.
        taken = {name for port in self.left.graph.inputs for name in (port.name, *(port.shape or ()))}
        own = {port.name: port for port in ports if port.name not in taken}
        others = []
        for text in self.claim.assume:
            found = determined_input(text, own)
            if found is None:
                others.append(text)
            elif self.determined.setdefault(*found).digest != found[1].digest:
                raise InputError(f"--assume: no element of {found[0]!r} can meet what is assumed of it")
        self.left_claim = replace(self.claim, assume=tuple(others))
        for port in ports:
            if port.name in self.determined:
                continue
            if self.determined and not _is_read(self.right, port.name):
                self.unread.append(port.name)
            else:
                self.mismatches.append(f"the right model needs the input {port.name!r}, which the left does not have")

    def _pair_outputs(self) -> None:
        declared, offered = ({port.name: port for port in model.graph.outputs} for model in (self.left, self.right))
        for name in self.claim.outputs or declared:
            partner = self.claim.mapping.get(name, name)
            if partner in offered:
                self.outputs[name] = partner
                if len({_declared_type(declared[name]), _declared_type(offered[partner])} - {""}) > 1:
                    self.doubts.append(f"the output {name!r} is declared with another type in the right model")
            else:
                self.mismatches.append(f"the right model has no output {partner!r}")
        if not self.claim.outputs:
            extra = [name for name in offered if name not in self.outputs.values()]
            if self.determined:
                self.further_outputs = extra
            else:
                self.mismatches += [f"the left model has no output {name!r}" for name in extra]

    def check_declarations(self, baseline: Baseline) -> None:
        """A runtime refuses an input that is not as the right model declares it."""
        declared = {port.name: port for port in self.left.graph.inputs}
        for port in self.right.graph.inputs:
            if port.name in self.inputs:
                self._check_declaration(declared[self.inputs[port.name]], port, baseline)

    def _check_declaration(self, left: Port, right: Port, baseline: Baseline) -> None:
        subject = f"the input {left.name!r}"
        if (left.dtype, bool(left.container)) != (right.dtype, bool(right.container)):
            self.mismatches.append(f"{subject} has another type in the right model")
        elif left.container != right.container or (left.shape is None and right.shape is not None):
            self.doubts.append(f"{subject} is declared more narrowly in the right model")
        elif left.shape is not None and right.shape is not None and not left.container:
            shape = baseline.inputs[left.name].shape or ()
            if len(shape) != len(right.shape):
                self.mismatches.append(
                    f"{subject} has rank {len(shape)} on the left and {len(right.shape)} on the right"
                )
                return
            for axis, (size, demanded) in enumerate(zip(shape, right.shape, strict=True)):
                if isinstance(demanded, int) and not baseline.context.sizes.known(equal(size, demanded)):
                    text = f"axis {axis} of {subject} is {size} on the left, but the right model takes only {demanded}"
                    (self.mismatches if size.is_const else self.doubts).append(text)

    def assumptions(self, registry: Registry) -> list[str]:
        """Everything that the verdict rests on, as it is printed."""
        claim = self.claim
        found = [f"{name} = {size}" for name, size in sorted(claim.dims.items())]
        found += sorted(set(map(tidy, claim.assume)))
        found += [f"{left} on the left is {right} on the right" for left, right in sorted(claim.mapping.items())]
        found += [f"only these outputs are compared: {', '.join(sorted(claim.outputs))}"] * bool(claim.outputs)
        fixed = [name for name in self.fixed if _is_read(self.left, name)]
        found += [f"the input {name} keeps its default, since the right model does not expose it" for name in fixed]
        if self.unread:
            found.append(f"the right model is also fed these inputs, which it does not read: {', '.join(self.unread)}")
        if self.further_outputs:
            found.append(f"the right model's further outputs are not compared: {', '.join(self.further_outputs)}")
        for node in (*all_nodes(self.left), *all_nodes(self.right)):
            encoding = registry.find(node)
            if encoding is None and opsets.availability(node.domain, node.op_type, node.opset) == "unknown":
                found.append(f"the unknown operator {node.operator} is a pure function")
            elif encoding is not None and encoding.needs_block_size:
                found.append(f"the NCHWc block size is {claim.block_size}")
        return list(dict.fromkeys(found))


def _declared_type(port: Port) -> str:
    """Without shapes, which are only hints."""
    return re.sub(r"\[.*\]", "", port.container) or (port.dtype.label if port.dtype else "")


def all_nodes(model: Model) -> Iterator[Node]:
    return (inner for node in whole_of(model.graph).nodes for inner in nodes_within(node))


def _is_read(model: Model, name: str) -> bool:
    graph = model.graph
    return any(port.name == name for port in graph.outputs) or any(name in n.inputs + n.captures for n in graph.nodes)
