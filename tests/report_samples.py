"""Results built directly, so that the reports are tested on every status, and on sizes and names that are rare."""

import dataclasses

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnxproof.certificate.certificate import Certificate
from onnxproof.model.load import load_model
from onnxproof.result import (
    Boundary,
    Conclusion,
    CrossCheck,
    Difference,
    ExactPair,
    LlmCall,
    LlmUsage,
    ProofDetails,
    Region,
    Result,
    Rounding,
    Witness,
)

CODES = ["identical", "proven", "structural", "rejected", "unresolved"]
QUERY = f"{0:024x}.smt2"
MARKUP = (
    '"><img src=x.png><b id=INJECTED></script></svg>--> **bold** [link](x.html) | `tick` @name #1\n# head\x1b[31m\u202e'
)


def layered(layers, fused, tag=""):
    """MatMul, Add and Relu in each layer; or, fused, Gemm and Relu."""
    nodes = []
    for layer in range(layers):
        before, product, total, after = (
            f"{name}{tag}" for name in (f"h{layer}", f"p{layer}", f"s{layer}", f"h{layer + 1}")
        )
        if fused:
            nodes.append(helper.make_node("Gemm", [before, "w", "b"], [total], f"gemm{layer}{tag}"))
        else:
            nodes.append(helper.make_node("MatMul", [before, "w"], [product], f"matmul{layer}{tag}"))
            nodes.append(helper.make_node("Add", [product, "b"], [total], f"add{layer}{tag}"))
        nodes.append(helper.make_node("Relu", [total], [after], f"relu{layer}{tag}"))
    ends = [[helper.make_tensor_value_info(f"h{i}{tag}", TensorProto.FLOAT, [f"batch{tag}", 4])] for i in (0, layers)]
    weights = {"w": np.arange(16, dtype="f").reshape(4, 4), "b": np.ones(4, "f")}
    stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, f"{'after' if fused else 'before'}{tag}", *ends, stored)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def save_pairs(folder):
    """`left.onnx`; `same.onnx`, which equals it; `wrong.onnx`, which does not; and `unknown.onnx`, with no telling."""
    wrong, unknown = layered(2, True), layered(2, True)
    wrong.graph.node[2].attribute.append(helper.make_attribute("transB", 1))
    unknown.graph.node[2].domain = "example"
    unknown.opset_import.append(helper.make_opsetid("example", 1))
    for name, model in {
        "left": layered(2, False),
        "same": layered(2, True),
        "wrong": wrong,
        "unknown": unknown,
    }.items():
        onnx.save(model, folder / f"{name}.onnx")


def region(layer, status, tag=""):
    proven = status == "proven"
    details = ProofDetails(
        reason="" if proven else f"the reason in layer {layer}{tag}",
        identities=(f"Σ[k<4] x[i, k]·w[k, j] + b[j]{tag}",),
        side_conditions=(f"batch ≥ 1{tag}",),
        roundings=(Rounding("right", f"gemm{layer}{tag}", f"b{tag}", f"1/3{tag}", 0.5 + layer, 1e-8),) * proven,
        queries=(QUERY,) * proven,
        difference=Difference(f"s{layer}{tag}", (0, 2), f"1.5{tag}", "nan") if status == "rejected" else None,
    )
    entry, anchor = f"h{layer}{tag}", f"s{layer}{tag}"
    return Region(
        layer,
        status,
        (f"matmul{layer}{tag}", f"add{layer}{tag}"),
        (f"gemm{layer}{tag}",),
        ("MatMul", "Add"),
        (f"Gemm{tag}",),
        anchor,
        anchor,
        (Boundary("entry", entry, entry, tag), Boundary("exit", anchor, anchor)),
        details,
        rule_id=f"matmul_add_to_gemm{tag}" if proven else None,
        cross_check=CrossCheck("agree", "holds", f"both accept it{tag}") if proven else None,
    )


def result(code="proven", layers=3, tag="", **changes):
    """The last region has the status that `code` asks for. `tag` is appended to every text."""
    proven = code in ("identical", "proven")
    statuses = [] if code == "identical" else ["proven"] * (layers - 1) + [code]
    certificate = Certificate(
        {"format": "onnxproof-certificate", "format_version": 1, "size_queries": [QUERY]},
        {QUERY: f"; {tag}\n(assert (< x x))\n(check-sat)\n"},
    )
    built = Result(
        load_model(layered(layers, False, tag)),
        load_model(layered(layers, True, tag)),
        Conclusion(code, f"Label{tag}", f"The detail{tag}."),
        regions=tuple(region(layer, status, tag) for layer, status in enumerate(statuses)),
        exact_pairs=tuple(ExactPair(f"relu{i}{tag}", f"relu{i}{tag}", f"congruent{tag}") for i in range(layers)),
        grade="rounded-constants" if statuses else "exact",
        certificate=certificate if proven else None,
        witness=Witness("model", {f"h0{tag}": np.ones((1, 4), "f")}) if code == "rejected" else None,
    )
    return dataclasses.replace(built, **changes)


def full_result(code, tag=""):
    """With every optional part."""
    calls = LlmCall(f"anchor{tag}", 120, 30, 1.5, f"accepted{tag}"), LlmCall("explain", None, None, 0.25, "answered")
    built = result(
        code,
        tag=tag,
        assumptions=(f"batch <= 8{tag}",),
        warnings=(f"a warning{tag}",),
        suggestions=() if code in ("identical", "proven") else (f"--dim batch=1{tag}",),
        unmatched_left=(f"stray{tag}",),
        configuration={"dims": {f"batch{tag}": 1}, "time_limit": float("inf")},
        llm=LlmUsage(calls, 1, f"The explanation{tag}"),
        seconds={"prove": 0.25},
    )
    nodes = built.right.graph.nodes
    odd = dataclasses.replace(nodes[0], op_type=f"Gemm{tag}", attributes={f"note{tag}": tag})
    graph = dataclasses.replace(built.right.graph, nodes=(odd, *nodes[1:]))
    return dataclasses.replace(built, right=dataclasses.replace(built.right, graph=graph))
