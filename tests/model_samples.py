"""Small models for the tests of loading."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxproof.model.load import inspect_model
from onnxproof.model.scopes import all_graphs, defined_names, subgraphs


def parse(graph, opsets='"": 17, "local": 1', ir_version=10):
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{opsets}]>\n{graph}")


def unary(body, functions="", **header):
    return parse(f"g (float[2] x) => (float[2] y) {{ {body} }} {functions}", **header)


def function(text, domain="local", opset=17, extra=""):
    return f'<domain: "{domain}", opset_import: ["": {opset}, "local": 1]{extra}> {text}\n'


def holding(*tensors, sparse=()):
    """A model with nothing but these initializers."""
    graph = helper.make_graph([], "g", [], [], tensors, sparse_initializer=sparse)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


def varied():
    """Uses subgraphs, a function, a Constant node, and dense and sparse initializers."""
    model = parse(
        """g (float[N, 2] x, bool c) => (float[N, 2] y) <float[2] w = {1.5, -2}, float[N, 2] a> {
            k = Constant <value_floats = [3.0, 4.0]> ()
            a = local.Scaled <alpha = 0.25> (x, w)
            y = If (c) <then_branch = t () => (float[N, 2] p) { p = Add (a, k) },
                        else_branch = e () => (float[N, 2] q) { q = local.Scaled <alpha = 2.0> (a, k) }>
        }"""
        + function("Scaled <alpha: float = 0.5> (u, v) => (r) { m = Mul(u, v) r = Elu <alpha: float = @alpha> (m) }")
    )
    model.graph.initializer.append(numpy_helper.from_array(np.arange(6, dtype=np.int32), "unused"))
    return model


def findings(source):
    return [(finding.severity.value, finding.code) for finding in inspect_model(source).findings]


def assert_consistent(graph, outer=frozenset()):
    """What the rest of the project relies on in a loaded graph. Returns the outer values that it reads."""
    names = defined_names(graph)
    assert len(set(names)) == len(names)
    assert len({node.id for node in graph.nodes}) == len(graph.nodes)
    known = {port.name for port in graph.inputs} | set(graph.constants)
    used = {port.name for port in graph.outputs}
    for node in graph.nodes:
        inner = [assert_consistent(body, outer | known) for body in subgraphs(node.attributes)]
        assert set(node.captures) == set().union(*inner)
        reads = {*node.inputs, *node.captures} - {""}
        assert reads <= known | (outer - set(names))
        used |= reads
        known |= set(node.outputs)
    assert used <= known | outer
    for weight in graph.constants.values():
        assert (weight.read().shape, weight.read().dtype) == (weight.shape, weight.dtype.numpy)
    return used - known


def outline(model):
    """All that a loaded model computes, as comparable data."""
    return [
        (
            graph.inputs,
            graph.outputs,
            [(node.operator, node.inputs, node.outputs, sorted(node.attributes)) for node in graph.nodes],
            {name: weight.digest for name, weight in graph.constants.items()},
        )
        for graph in all_graphs(model.graph)
    ]
