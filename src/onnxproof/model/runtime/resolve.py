"""Follows types and shapes through a model as onnxruntime does on loading: in every subgraph, run or not."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from onnxproof.errors import counted
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import UNDEFINED, Graph, Node, Port, Shape, Weight
from onnxproof.model.runtime.aliasing import overwrites_a_shared_operand
from onnxproof.model.runtime.facts import (
    UNKNOWN,
    Belief,
    Conflict,
    Misfit,
    Operand,
    Resolution,
    Type,
    common,
    declared_type,
    merged,
    subject_of,
)
from onnxproof.model.runtime.kernels import has_kernel
from onnxproof.model.runtime.nodes import NodeChecker
from onnxproof.model.runtime.operands import is_misinferred
from onnxproof.model.runtime.shape_values import followed

_INLINED_PREFIX = "_inlfunc_"
_resolved: WeakKeyDictionary[Graph, Resolution] = WeakKeyDictionary()


def resolve(graph: Graph) -> Resolution:
    if graph not in _resolved:
        found = _Resolver(follows_shapes=False).main_graph(graph)
        # Analysis does not enter a branch that is never taken, so a conflict of computed shapes must be found here.
        # It is not certain, since the runtime follows only some of those.
        if any(node.captures for node in graph.nodes):
            for misfit, nodes in _Resolver(follows_shapes=True).main_graph(graph).misfits.items():
                if misfit not in found.misfits:
                    found.misfits.setdefault(replace(misfit, is_certain=False), nodes)
        _resolved[graph] = found
    return _resolved[graph]


@dataclass(frozen=True)
class _Scope:
    values: MutableMapping[str, Operand]
    is_main: bool
    always_runs: bool


class _Resolver:
    def __init__(self, *, follows_shapes: bool) -> None:
        self.follows_shapes = follows_shapes
        self.found = Resolution()
        self.check_node = NodeChecker()
        self.has_inlined = False
        # Pairs of an inferred and a declared size for which a belief is noted: it holds for all such pairs or none.
        self.equated: set[tuple[int | str, int | str]] = set()

    def main_graph(self, graph: Graph) -> Resolution:
        scope = _Scope({}, is_main=True, always_runs=True)
        for port in graph.inputs:
            label, shape = declared_type(port)
            scope.values[port.name] = Operand(Type(label, shape))
            if label is None and not port.container:
                self.note(Misfit("an input has no type"))
            # The runtime enforces an input's rank and fixed sizes, but not that axes of one name are equal.
            names = [(axis, size) for axis, size in enumerate(shape or ()) if isinstance(size, str)]
            self.found.beliefs += [Belief(port.name, axis, name) for axis, name in names if not port.container]
        self.nodes(graph, scope)
        defined = (*scope.values, *self.found.inner_types)
        if self.has_inlined and any(name.startswith(_INLINED_PREFIX) for name in defined):
            text = f"a name begins with {_INLINED_PREFIX}, as do those that onnxruntime makes for a function's values"
            self.note(Misfit(text, is_certain=False, is_standard=False))
        self.found.types = {name: operand.type for name, operand in scope.values.items()}
        for port in (*graph.inputs, *graph.outputs):
            if (label := self.found.types[port.name].label) and label.startswith(("complex", "float6_")):
                self.note(Misfit(f"onnxruntime has no tensors of {label}", is_standard=False))
        return self.found

    def note(self, misfit: Misfit, node: Node | None = None) -> None:
        self.found.misfits.setdefault(misfit, []).extend([node.id] if node else [])

    def nodes(self, graph: Graph, scope: _Scope) -> None:
        for text in graph.refusals:
            self.note(Misfit(text, is_standard=False))
        self.found.is_exact &= graph.is_as_written and scope.is_main
        values = scope.values
        values.update((name, Operand(Type(w.dtype.label, w.shape), w)) for name, w in graph.constants.items())
        typed = [port for port in graph.outputs if port.container or declared_type(port) != UNKNOWN]
        declared = {**graph.hints, **{port.name: port for port in typed}}
        if any(port.kind == UNDEFINED for port in (*graph.inputs, *graph.outputs)):
            self.note(Misfit("an input or output is declared as a tensor, with no element type"))
        # What is declared of an output that nothing reads can only earn a warning.
        unread = {port.name for port in graph.outputs} if scope.is_main else set()
        unread.difference_update(name for node in graph.nodes for name in (*node.inputs, *node.captures))
        returned = {port.name: ("output", slot) for slot, port in enumerate(graph.outputs)}
        for node in graph.nodes:
            operands = [values[name] if name else None for name in node.inputs]
            results = self.node(node, operands, scope)
            if overwrites_a_shared_operand(node, graph, is_main=scope.is_main):
                text = f"{subject_of(node)} overwrites its mean and variance, which another node may read"
                self.note(Misfit(text, is_certain=False, is_standard=False, changes_values=True), node)
            for slot, (name, result) in enumerate(zip(node.outputs, results, strict=True)):
                if name in declared:
                    site = None if scope.is_main else returned.get(name, (node.op_type, slot))
                    result = self.declare(node, result, declared[name], site, is_read=name not in unread)
                if name:
                    values[name] = followed(node, operands, result) if self.follows_shapes else Operand(result)

    def node(self, node: Node, operands: Sequence[Operand | None], scope: _Scope) -> Sequence[Type]:
        report = self.check_node(node, operands)
        self.has_inlined |= node.is_inlined
        for misfit in report.misfits:
            self.note(misfit, node)
        for text in report.failures:
            self.fails(text, node, scope)
        # A subgraph's results get the inferred shapes.
        if not scope.is_main and report.fits_schema and is_misinferred(node, operands):
            text = f"{subject_of(node)} in a subgraph gives another shape than is inferred for it"
            self.note(Misfit(text, is_certain=False, is_standard=False), node)
        if not report.is_covered and not scope.is_main:
            self.found.unchecked[node] = tuple(x.type.shape if x else None for x in operands)
        if report.fits_schema and not node.domain and node.op_type in _CONTROL_FLOW:
            try:
                results = _CONTROL_FLOW[node.op_type](self, node, operands, scope)
            except Conflict as conflict:
                self.note(Misfit(f"{subject_of(node)} does not fit its subgraph: {conflict}"), node)
                return report.outputs
            for label, _ in results:
                if label and node.op_type != "SequenceMap" and not has_kernel(node, {"V": label}):
                    self.note(Misfit(f"{subject_of(node)} cannot return {label}", is_standard=False), node)
            return results
        self.found.is_exact &= report.is_exact
        for body in node.attributes.values():
            if isinstance(body, Graph):
                with suppress(Conflict):  # How an unknown operator runs its subgraph is not known either.
                    self.subgraph(node, body, [UNKNOWN] * len(body.inputs), scope)
        return report.outputs

    def fails(self, text: str, node: Node, scope: _Scope) -> None:
        """Notes what stops a run. That is certain if the node always runs, and no rank was taken on trust."""
        is_certain = scope.always_runs and not any(belief.axis is None for belief in self.found.beliefs)
        self.note(Misfit(text, is_certain, is_standard=False), node)

    def declare(self, node: Node, inferred: Type, port: Port, site: Hashable, *, is_read: bool) -> Type:
        """Merges a declaration into a node's result. Shapes that contradict each other are both dropped."""
        label, shape = declared_type(port)
        # Maps and sparse tensors have no label, and only an operator's schema can give one that holds a map.
        stated = label or (port.container if "map" not in (inferred.label or "") else None)
        if stated == UNDEFINED or (inferred.label and stated and inferred.label != stated):
            given = inferred.label or "a value"
            text = f"{subject_of(node)} gives {given}, which is declared as {stated}"
            self.note(Misfit(text, is_certain=not node.domain), node)  # Some of the runtime's own infer no type.
        try:
            shape = merged(inferred.shape, shape)
        except Conflict as conflict:
            shape = common(inferred.shape, shape)
            if node.is_inlined and site is not None:  # Within a function, the runtime forgives no such conflict.
                self.note(Misfit(f"in a subgraph of a function, {conflict}", is_certain=False), node)
        if is_read:
            self.believe(port.name, inferred.shape, shape, site, node)
        return Type(inferred.label or label, shape)

    def believe(self, name: str, inferred: Shape, believed: Shape, site: Hashable, node: Node | None = None) -> None:
        if believed is None or believed == inferred:
            return
        if inferred is None:
            self.found.beliefs.append(Belief(name, None, len(believed), site, node))
        for axis, size in enumerate(believed):
            before = None if inferred is None else inferred[axis]
            if size is not None and size != before and (before, size) not in self.equated:
                self.found.beliefs.append(Belief(name, axis, size, site, node))
                if before is not None and site is None:
                    self.equated.add((before, size))

    def subgraph(
        self, node: Node, graph: Graph, fed: Sequence[Type], outer: _Scope, *, always_runs: bool = False
    ) -> tuple[list[Type], list[Type]]:
        """The types of its inputs and outputs. The caller notes what is believed of the inputs. Raises Conflict."""
        ports = [port for port in graph.inputs if len(fed) == len(graph.inputs) or port.name not in graph.defaults]
        if len(ports) != len(fed):
            raise Conflict(f"that takes {counted(len(ports), 'input')}, and is given {len(fed)}")
        if node.operator in ("Loop", "Scan") and not graph.defaults.keys().isdisjoint(port.name for port in ports):
            raise Conflict("that has an initializer with the name of one of its inputs")
        own = {name: Operand(Type(weight.dtype.label, weight.shape)) for name, weight in graph.defaults.items()}
        inputs = [self.receive(given, port) for given, port in zip(fed, ports, strict=True)]
        own |= {port.name: Operand(type) for port, type in zip(ports, inputs, strict=True)}
        defined = {*own, *graph.constants, *(name for inner in graph.nodes for name in inner.outputs)}
        if any(port.name not in defined for port in graph.outputs):
            raise Conflict("that returns an outer value, with no node in between")
        for name in dict.fromkeys(name for inner in graph.nodes for name in (*inner.inputs, *inner.captures)):
            if name in graph.hints and name and name not in defined:
                given = outer.values[name]
                own[name] = given._replace(type=self.receive(given.type, graph.hints[name]))
                self.believe(name, given.type.shape, own[name].type.shape, None if outer.is_main else "outer value")
        scope = _Scope(ChainMap(own, outer.values), is_main=False, always_runs=always_runs)
        self.nodes(graph, scope)
        self.found.inner_types |= {name: operand.type for name, operand in own.items()}
        return inputs, [own[port.name].type for port in graph.outputs]

    def receive(self, given: Type, port: Port) -> Type:
        """What enters a subgraph must agree with what that declares. Raises Conflict."""
        label, shape = declared_type(port)
        if given.label and label and given.label != label:
            raise Conflict(f"that is given {given.label} where it declares {label}")
        return Type(given.label or label, merged(given.shape, shape))

    def if_(self, node: Node, operands: Sequence[Operand | None], scope: _Scope) -> list[Type]:
        if not all(node.outputs):
            raise Conflict("it omits one of its results")
        taken = _only_element(operands[0])
        results = []
        for name, runs_on in (("then_branch", True), ("else_branch", False)):
            always_runs, believed = scope.always_runs and taken == runs_on, len(self.found.beliefs)
            results.append(self.subgraph(node, _graph(node, name), [], scope, always_runs=always_runs)[1])
            _check_count(results[-1], len(node.outputs))
            if taken == (not runs_on) and node.opset >= 11:  # It never runs, and the If keeps only what both agree on.
                del self.found.beliefs[believed:]
        for a, b in zip(*results, strict=True):
            if a.label and b.label and a.label != b.label:
                raise Conflict(f"one branch gives {a.label} and the other {b.label}")
        join = common if node.opset >= 11 else merged  # Before, the branches had to give the same shapes.
        return [Type(a.label or b.label, join(a.shape, b.shape)) for a, b in zip(*results, strict=True)]

    def loop(self, node: Node, operands: Sequence[Operand | None], scope: _Scope) -> list[Type]:
        if len(operands) + node.omitted_inputs < 2:
            raise Conflict("the trip count and the condition must be listed, if only as omitted")
        limit, condition, *carried = [*operands, None, None][: max(2, len(operands))]
        state = [x.type if x else UNKNOWN for x in carried]
        body = _graph(node, "body")
        # The shape of a carried value may change from round to round, so the runtime passes on its type alone.
        fed = [Type("int64"), condition.type if condition else UNKNOWN, *(Type(x.label) for x in state)]
        inputs, outputs = self.subgraph(node, body, fed, scope)
        _check_count(outputs, 1 + len(node.outputs))
        if len(operands) + node.omitted_inputs > 2 + sum(map(bool, node.inputs[2:])) or not all(node.outputs):
            raise Conflict("it omits one of the values that pass through it")
        if len(node.outputs) < len(state):
            raise Conflict("the loop returns fewer values than it carries")
        for before, after in zip([Type("bool"), Type("bool"), *state], [inputs[1], *outputs], strict=False):
            # A body may return the content of an optional that it carries.
            if before.label and after.label and after.label not in before.label:
                if before in state:
                    raise Conflict(f"that turns a carried {before.label} into {after.label}")
                self.fails(
                    f"{subject_of(node)} has a condition of type {after.label}", node, replace(scope, always_runs=False)
                )
        if inputs[0].shape is None or inputs[1].shape is None:
            self.fails(f"{subject_of(node)} needs the shapes of its counter and condition declared", node, scope)
        # The runtime makes these two scalars if they are declared so, and else vectors of one element.
        made = [Type(None, () if x.shape == () else (1,)) for x in inputs[:2]]
        rounds = zip(body.inputs, inputs, [*made, *state], [made[0], *outputs], strict=False)
        for slot, (port, believed, first, later) in enumerate(rounds):
            self.believe(
                port.name, _same_rank(common(first.shape, later.shape), believed.shape), believed.shape, ("round", slot)
            )
        scanned = outputs[1 + len(state) :]
        if (limit and (_only_element(limit) or 0) < 1) or (condition and not _only_element(condition)):
            for x in scanned:
                empty = (0, *(size if isinstance(size, int) else 0 for size in x.shape or ()))
                self.found.empty_results.setdefault(empty, []).append(node)
        stacked = [Type(x.label, None if x.shape is None else (None, *x.shape)) for x in scanned]
        return [*(Type(x.label) for x in state), *stacked]

    def scan(self, node: Node, operands: Sequence[Operand | None], scope: _Scope) -> list[Type]:
        body, count = _graph(node, "body"), node.attributes["num_scan_inputs"]
        assert isinstance(count, int)
        if node.opset < 9:  # Its inputs have a batch axis, and no encoding covers it.
            self.subgraph(node, body, [UNKNOWN] * len(body.inputs), scope)
            return [UNKNOWN] * len(node.outputs)
        given, held = [x.type if x else UNKNOWN for x in operands], len(operands) - count
        if node.omitted_inputs or not all((*node.inputs, *node.outputs)):
            raise Conflict("it omits one of the values that pass through it")
        if count < 1 or not 0 <= held <= len(node.outputs):
            raise Conflict(f"{count} of its {counted(len(operands), 'input')} cannot be scanned")
        fed: list[Type] = given[:held]
        length: Shape = (None,)
        for x, axis in zip(given[held:], _scan_axes(node, "input", count), strict=True):
            if x.shape is not None:
                axis = _axis(axis, len(x.shape))
                length = merged(x.shape[axis : axis + 1], length)
                x = Type(x.label, x.shape[:axis] + x.shape[axis + 1 :])
            fed.append(x)
        inputs, outputs = self.subgraph(node, body, fed, scope)
        _check_count(outputs, len(node.outputs))
        if any(x.shape is None for x in outputs):  # The runtime may infer a rank that these rules do not.
            text = f"{subject_of(node)} needs the rank of each result of its body"
            self.note(Misfit(text, is_certain=False, is_standard=False), node)
        for slot, (port, believed, x) in enumerate(zip(body.inputs, inputs, fed, strict=False)):
            self.believe(port.name, x.shape, believed.shape, ("round", slot))
        results = [self.receive_state(before, after) for before, after in zip(given[:held], outputs, strict=False)]
        for x, axis in zip(outputs[held:], _scan_axes(node, "output", len(outputs) - held), strict=True):
            if x.shape is not None:
                axis = _axis(axis, len(x.shape) + 1)
                x = Type(x.label, (*x.shape[:axis], *(length or ()), *x.shape[axis:]))
            results.append(x)
        return results

    def sequence_map(self, node: Node, operands: Sequence[Operand | None], scope: _Scope) -> list[Type]:
        given = [x.type if x else UNKNOWN for x in operands]
        fed = [Type(label[4:-1] if label and label.startswith("seq(") else label, shape) for label, shape in given]
        _, outputs = self.subgraph(node, _graph(node, "body"), fed, scope)
        _check_count(outputs, len(node.outputs))
        return [Type(x.label and f"seq({x.label})") for x in outputs]

    def receive_state(self, before: Type, after: Type) -> Type:
        if before.label and after.label and before.label != after.label:
            raise Conflict(f"that turns a carried {before.label} into {after.label}")
        return Type(before.label, merged(after.shape, before.shape))


_CONTROL_FLOW = {
    "If": _Resolver.if_,
    "Loop": _Resolver.loop,
    "Scan": _Resolver.scan,
    "SequenceMap": _Resolver.sequence_map,
}


def _graph(node: Node, name: str) -> Graph:
    graph = node.attributes[name]
    assert isinstance(graph, Graph)
    return graph


def _only_element(operand: Operand | None) -> int | None:
    weight: Weight | None = operand.constant if operand else None
    is_single = weight and weight.dtype in (DType.BOOL, DType.INT64) and all(size == 1 for size in weight.shape)
    return int(weight.read().item()) if weight and is_single else None


def _check_count(outputs: Sequence[Type], expected: int) -> None:
    if len(outputs) != expected:
        raise Conflict(f"that gives {counted(len(outputs), 'output')}, not {expected}")


def _same_rank(shape: Shape, other: Shape) -> Shape:
    return shape if shape is not None and other is not None and len(shape) == len(other) else None


def _scan_axes(node: Node, role: str, count: int) -> list[int]:
    axes, directions = (node.attributes.get(f"scan_{role}_{name}", (0,) * count) for name in ("axes", "directions"))
    assert isinstance(axes, tuple) and isinstance(directions, tuple)
    if len(axes) != count or len(directions) != count or not set(directions) <= {0, 1}:
        raise Conflict(f"it needs one axis, and one direction of 0 or 1, for each scanned {role}")
    return [axis for axis in axes if isinstance(axis, int)]


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Conflict(f"a tensor of rank {rank} has no axis {axis} to scan")
    return axis % rank
