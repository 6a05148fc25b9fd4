"""Write onnxproof/model/kernels.json: what the installed onnxruntime loads, and the types of its CPU kernels.

Run it after freeze_schemas.py, and review the difference: verdicts depend on this table.
"""

from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from freeze_opsets import one_operator_a_line
from freeze_schemas import DOMAINS, label
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema, get_all_opkernel_def

TABLE = Path(__file__).parents[1] / "src/onnxproof/model/kernels.json"
LIMITED_DOMAINS = (*DOMAINS, "ai.onnx.training", "ai.onnx.preview", "ai.onnx.preview.training", "com.ms.internal.nhwc")
# onnxruntime does not show the function bodies of its own operators.
OWN_FUNCTIONS = {"": ["LayerNormalization"], "com.microsoft": ["FastGelu", "Gelu", "QuickGelu"]}
OPEN_ENDED = 2**31 - 1


def refusal(node: onnx.NodeProto, opsets: dict[str, int], ir_version: int = 10) -> str:
    """Why a model of one node does not load. Its input is complex, so few nodes get as far as shape inference."""
    x = helper.make_tensor_value_info("x", onnx.TensorProto.COMPLEX128, [1])
    graph = helper.make_graph([node], "probe", [x], [x])
    imports = [helper.make_opsetid(domain, version) for domain, version in ({"": 18} | opsets).items()]
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        model = helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as failure:  # Its exceptions share no narrower base.
        return str(failure)
    return ""


def limits() -> tuple[int, dict[str, int]]:
    """The newest IR version that loads, and the newest opset of each domain."""
    node = helper.make_node("Relu", ["x"], ["y"])
    ir_version = next(v for v in range(3, 99) if "Unsupported model IR version" in refusal(node, {}, v + 1))
    return ir_version, {
        domain: next(v for v in range(1, 99) if "official support" in refusal(node, {domain: v + 1}))
        for domain in LIMITED_DOMAINS
    }


def takes_any_attribute(schema: Any) -> bool:
    outputs = [f"y{place}" for place in range(schema.min_output)]
    node = helper.make_node(schema.name, ["x"] * schema.min_input, outputs, domain=schema.domain, no_such_attribute=1)
    return "Unrecognized attribute" not in refusal(node, {schema.domain: schema.since_version})


def main() -> None:
    ir_version, opsets = limits()
    type_sets: dict[str, int] = {}
    kernels: dict[str, dict[str, list[Any]]] = {}
    for kernel in get_all_opkernel_def():
        if kernel.provider != "CPUExecutionProvider" or kernel.domain not in DOMAINS:
            continue
        first, last = kernel.version_range
        types = {name: " ".join(sorted(set(map(label, listed)))) for name, listed in kernel.type_constraints.items()}
        # A kernel without a last version serves only the definition that began at its first.
        row = [first, first if last == OPEN_ENDED else last, sorted(types.items())]
        kernels.setdefault(kernel.domain, {}).setdefault(kernel.op_name, []).append(row)
    for _, operators in sorted(kernels.items()):
        for _, rows in sorted(operators.items()):
            rows.sort()
            for row in rows:
                row[2] = [[name, type_sets.setdefault(allowed, len(type_sets))] for name, allowed in row[2]]
    functions = {domain: set(OWN_FUNCTIONS.get(domain, ())) for domain in DOMAINS}
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain in DOMAINS and (schema.has_function or schema.has_context_dependent_function):
            functions[schema.domain].add(f"{schema.name}-{schema.since_version}")
    lenient: dict[str, set[str]] = {domain: set() for domain in DOMAINS}
    for schema in get_all_operator_schema():
        is_current = schema.domain in DOMAINS and not schema.deprecated and schema.name != "Constant"
        if is_current and schema.since_version <= opsets[schema.domain] and takes_any_attribute(schema):
            lenient[schema.domain].add(f"{schema.name}-{schema.since_version}")
    table = {
        "format": 1,
        "sources": f"onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}",
        "ir_version": ir_version,
        "opsets": opsets,
        "type_sets": {f"{number:03}": allowed for allowed, number in type_sets.items()},
        "kernels": kernels,
        "functions": {domain: sorted(names) for domain, names in functions.items()},
        "any_attribute": {domain: sorted(names) for domain, names in lenient.items()},
    }
    TABLE.write_text(one_operator_a_line(table) + "\n")


if __name__ == "__main__":
    main()
