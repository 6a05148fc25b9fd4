"""Replaces calls of local functions by their bodies."""

from __future__ import annotations

import graphlib
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from onnxproof.errors import counted, quote
from onnxproof.model import limits, scopes
from onnxproof.model.findings import Findings
from onnxproof.model.graph import Attribute, Graph, Node, Port, Weight
from onnxproof.model.reader import Call, Function, FunctionKey, Reference, take_constant

_INLINED = " once its functions are inlined"
_LONGEST_PREFIX = 200


def check_calls(graph: Graph, functions: Mapping[FunctionKey, Function], findings: Findings) -> None:
    """Note recursion and calls that do not fit, and refuse an expansion beyond the limits without making it."""
    contents = {key: [*_nodes(function.body), *_default_nodes(function)] for key, function in functions.items()}
    main = list(_nodes(graph))
    for node in [*main, *(node for nodes in contents.values() for node in nodes)]:
        if isinstance(node, Call):
            _check_arity(node, functions[node.function].body, findings)
    callees = {key: [node.function for node in nodes if isinstance(node, Call)] for key, nodes in contents.items()}
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as error:
        first, *others, _ = (quote(key[1]) for key in reversed(error.args[1]))
        through = f" through {others[0]}" if others else ""
        through += f" and {len(others) - 1} more" if len(others) > 1 else ""
        findings.error("recursive-function", f"function {first} is recursive: it calls itself{through}")
        return
    sizes: dict[FunctionKey, int] = {}
    depths: dict[FunctionKey, int] = {}
    for key in order:
        depths[key] = 1 + max((depths[callee] for callee in callees[key]), default=0)
        _check_call_depth(depths[key])
        own = len(contents[key]) + len(functions[key].body.constants)
        sizes[key] = own + sum(sizes[callee] for callee in callees[key])
    limits.check_node_count(sum(sizes[node.function] if isinstance(node, Call) else 1 for node in main), _INLINED)


def inline(graph: Graph, functions: Mapping[FunctionKey, Function], opset: int, findings: Findings) -> Graph:
    """`opset` is that of the Identity nodes that stand for outputs which a function merely passes on."""
    taken = (name for inner in scopes.all_graphs(graph) for name in scopes.defined_names(inner))
    inliner = _Inliner(functions, opset, scopes.FreshNames(taken), findings)
    return inliner.graph(graph, _Frame(ChainMap(), {}, "", calls=0, nesting=0))


@dataclass(frozen=True)
class _Frame:
    """How the text of one call of a function is read. Outside any function, nothing is renamed."""

    names: ChainMap[str, str]
    arguments: Mapping[str, Attribute]
    prefix: str
    calls: int
    nesting: int

    def name(self, name: str) -> str:
        return self.names.get(name, name)


@dataclass(frozen=True)
class _Target:
    """The graph that is being written."""

    nodes: list[Node]
    constants: dict[str, Weight]
    fresh_id: scopes.FreshNames
    refusals: dict[str, None]


class _Inliner:
    def __init__(
        self, functions: Mapping[FunctionKey, Function], opset: int, fresh: scopes.FreshNames, findings: Findings
    ) -> None:
        self.functions = functions
        self.opset = opset
        self.fresh = fresh
        self.findings = findings
        self.node_count = 0

    def graph(self, graph: Graph, frame: _Frame) -> Graph:
        limits.check_nesting(frame.nesting)
        if frame.calls:  # A subgraph's own names must not hide the caller's values that it now reads.
            own = {name: self.fresh(frame.prefix + name) for name in scopes.defined_names(graph)}
            frame = replace(frame, names=frame.names.new_child(own))
        target = _Target([], {}, scopes.FreshNames(node.id for node in graph.nodes), {})
        self.write(graph, frame, target, "")

        def renamed(port: Port) -> Port:
            if not frame.name(port.name):
                self.findings.error("bad-call", f"a subgraph returns {quote(port.name)}, an input that a call omits")
            return replace(port, name=frame.name(port.name))

        return Graph(
            inputs=tuple(map(renamed, graph.inputs)),
            outputs=tuple(map(renamed, graph.outputs)),
            nodes=tuple(target.nodes),
            constants=target.constants,
            defaults={frame.name(name): weight for name, weight in graph.defaults.items()},
            hints={frame.name(name): replace(port, name=frame.name(name)) for name, port in graph.hints.items()},
            refusals=tuple(target.refusals),
            is_as_written=False,
        )

    def write(self, graph: Graph, frame: _Frame, target: _Target, id_prefix: str) -> None:
        self.count(len(graph.nodes) + len(graph.constants))
        target.constants.update((frame.name(name), weight) for name, weight in graph.constants.items())
        target.refusals.update(dict.fromkeys(graph.refusals))
        for node in graph.nodes:
            inputs = [frame.name(name) for name in node.inputs]
            while inputs and not inputs[-1]:
                inputs.pop()
            attributes = self.attributes(node.attributes, frame)
            bound = replace(
                node,
                id=target.fresh_id(id_prefix + node.id) if id_prefix else node.id,
                inputs=tuple(inputs),
                outputs=tuple(map(frame.name, node.outputs)),
                attributes=attributes,
                captures=scopes.captures_of(attributes),
                omitted_inputs=node.omitted_inputs + len(node.inputs) - len(inputs),
                is_inlined=frame.calls > 0,
            )
            if isinstance(bound, Call):
                self.call(bound, frame, target)
            elif not take_constant(bound, target.constants, "", self.findings):
                target.nodes.append(bound)

    def call(self, call: Call, caller: _Frame, target: _Target) -> None:
        _check_call_depth(caller.calls + 1)
        function = self.functions[call.function]
        body, prefix = function.body, f"{call.id[-_LONGEST_PREFIX:]}/"
        names = {port.name: "" for port in body.inputs}
        names.update(zip(list(names), call.inputs, strict=False))
        passed_on = []
        for port, result in zip(body.outputs, call.outputs, strict=False):
            if result and port.name in names:
                passed_on.append((names[port.name], result))
            elif result:
                names[port.name] = result
        names |= {name: self.fresh(prefix + name) for name in scopes.defined_names(body) if name not in names}
        frame = _Frame(ChainMap(), {}, prefix, caller.calls + 1, caller.nesting)
        defaults = {name: value for name, value in function.defaults.items() if name not in call.attributes}
        arguments = {**self.attributes(defaults, frame), **call.attributes}
        self.write(body, replace(frame, names=ChainMap(names), arguments=arguments), target, prefix)
        if len(call.outputs) != len(body.outputs):
            target.refusals["a call lists another number of outputs than its function has"] = None
        if len(call.inputs) + call.omitted_inputs > len(body.inputs):
            target.refusals["a call lists more inputs than its function has"] = None
        # onnxruntime lets an input that the function ignores have only the older types, as Identity of opset 14 does.
        read = {name for node in body.nodes for name in (*node.inputs, *node.captures)}
        for source in filter(None, (names[port.name] for port in body.inputs if port.name not in read)):
            node_id = target.fresh_id(f"{prefix}Identity")
            target.nodes.append(Node(node_id, "Identity", "", 14, (source,), (self.fresh(f"{prefix}unread"),), {}))
        for source, result in passed_on:
            target.refusals["a function returns one of its inputs, with no node in between"] = None
            if not source:
                self.findings.error("bad-call", f"node {quote(call.id)} omits an input that its function returns")
            node_id = target.fresh_id(f"{prefix}Identity")
            target.nodes.append(Node(node_id, "Identity", "", self.opset, (source,), (result,), {}))

    def attributes(self, attributes: Mapping[str, Attribute], frame: _Frame) -> dict[str, Attribute]:
        """A reference to an attribute that the call lacks is dropped, so that the operator's default holds."""
        bound: dict[str, Attribute] = {}
        for name, value in attributes.items():
            if not isinstance(value, Reference):
                bound[name] = self.value(value, frame)
            elif value in frame.arguments:
                bound[name] = frame.arguments[value]
                for graph in scopes.subgraphs({name: bound[name]}):
                    self.count_copy(graph, frame.nesting + 1)
        return bound

    def value(self, value: Attribute, frame: _Frame) -> Attribute:
        if isinstance(value, Graph):
            return self.graph(value, replace(frame, nesting=frame.nesting + 1))
        if isinstance(value, tuple) and value and isinstance(value[0], Graph):
            return tuple(self.value(item, frame) for item in value)
        return value

    def count_copy(self, graph: Graph, nesting: int) -> None:
        """A graph that is passed as an attribute is shared, but whoever reads the model meets it at each use."""
        limits.check_nesting(nesting)
        self.count(1 + len(graph.nodes))
        for node in graph.nodes:
            for inner in scopes.subgraphs(node.attributes):
                self.count_copy(inner, nesting + 1)

    def count(self, nodes: int) -> None:
        self.node_count += nodes
        limits.check_node_count(self.node_count, _INLINED)


def _nodes(graph: Graph) -> Iterator[Node]:
    return (node for inner in scopes.all_graphs(graph) for node in inner.nodes)


def _default_nodes(function: Function) -> Iterator[Node]:
    return (node for graph in scopes.subgraphs(function.defaults) for node in _nodes(graph))


def _check_arity(call: Call, body: Graph, findings: Findings) -> None:
    if call.captures:  # onnxruntime looks such a name up among the function's own, and ONNX among the caller's.
        text = f"node {quote(call.id)} passes a function a graph that reads {quote(call.captures[0])}"
        findings.error("bad-call", f"{text}: runtimes disagree on which value that is")
    for kind, given, formal in (("input", call.inputs, body.inputs), ("output", call.outputs, body.outputs)):
        if any(given[len(formal) :]):
            subject = f"node {quote(call.id)} has {counted(len(given), kind)}"
            findings.error("bad-call", f"{subject}, but function {quote(call.op_type)} has {len(formal)}")


def _check_call_depth(depth: int) -> None:
    if depth > limits.MAX_CALL_DEPTH:
        raise limits.LimitError(f"functions call each other deeper than the limit of {limits.MAX_CALL_DEPTH}")
