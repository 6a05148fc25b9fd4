"""Everything that the runtime checks of one node, apart from its subgraphs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Graph, Node, Weight
from onnxproof.model.runtime import kernels
from onnxproof.model.runtime.attributes import refused_attributes
from onnxproof.model.runtime.facts import UNKNOWN, Conflict, Misfit, Operand, Type, subject_of
from onnxproof.model.runtime.inference import infer, is_read
from onnxproof.model.runtime.operands import refused_operands
from onnxproof.model.runtime.signatures import check_signature, formal_at
from onnxproof.model.schemas import Schema, schema_of

_LABELS = {int(dtype): dtype.label for dtype in DType}


@dataclass(frozen=True)
class NodeReport:
    outputs: Sequence[Type]
    misfits: Sequence[Misfit] = ()  # Each keeps the model from loading.
    failures: Sequence[str] = ()  # Each stops a run that reaches the node.
    fits_schema: bool = True
    is_exact: bool = False  # The runtime infers these very shapes, and runs this very node.


class NodeChecker:
    """Checks each form of node once: a large model repeats a few of them thousands of times."""

    def __init__(self) -> None:
        self._reports: dict[Hashable, NodeReport] = {}

    def __call__(self, node: Node, operands: Sequence[Operand | None]) -> NodeReport:
        read = [
            x if x is None or x.constant is None or is_read(node, x.constant) else Operand(x.type) for x in operands
        ]
        form = (
            (node.op_type, node.domain, node.opset, node.function_opset, node.omitted_inputs),
            tuple(map(bool, node.outputs)),
            tuple((name, _form(value)) for name, value in node.attributes.items()),
            tuple(x and (x.type, x.constant and x.constant.read().tobytes()) for x in read),
        )
        if form not in self._reports:
            self._reports[form] = _check_in_function(node, read) if node.function_opset else _check(node, read)
        return self._reports[form]


def _form(value: Attribute) -> Hashable:
    if isinstance(value, Weight):
        return value.dtype, value.shape
    if isinstance(value, tuple):
        return (_form(value[0]), value) if value else ()
    return "graph" if isinstance(value, Graph) else (type(value).__name__, value)


def _check_in_function(node: Node, operands: Sequence[Operand | None]) -> NodeReport:
    """The runtime infers a function's types under the function's opset, and then runs it under the model's."""
    report, own = _check(node, operands), _check(replace(node, opset=node.function_opset), operands)
    if report.misfits or (own.outputs == report.outputs and not any(misfit.is_standard for misfit in own.misfits)):
        return report
    text = f"{subject_of(node)} has other types or shapes under its function's opset {node.function_opset}"
    return replace(report, misfits=[Misfit(text, is_certain=False)])


def _check(node: Node, operands: Sequence[Operand | None]) -> NodeReport:
    unknown, subject = [UNKNOWN] * len(node.outputs), subject_of(node)
    schema = schema_of(node.domain, node.op_type, node.opset)
    if schema is None:
        return NodeReport(unknown, fits_schema=False)
    problems, bound = check_signature(schema, node, [x.type.label if x else "" for x in operands])
    if problems:
        return NodeReport(unknown, [Misfit(f"{subject} {problem}") for problem in problems], fits_schema=False)
    attributes = {**schema.defaults, **node.attributes}
    misfits = [Misfit(f"{subject} {problem}", is_standard=False) for problem in refused_attributes(node, attributes)]
    inferred = None
    if not misfits and not any(isinstance(value, Graph) for value in node.attributes.values()):
        try:
            inferred = infer(schema, node, operands)
        except Conflict as conflict:
            misfits.append(Misfit(f"{subject} fails ONNX's shape inference ({conflict})"))
    outputs = _outputs(schema, node, inferred or unknown, bound)
    if misfits:
        return NodeReport(outputs, misfits)
    failures = [f"{subject} {problem}" for problem in refused_operands(node, attributes, operands)]
    if kernels.has_kernel(node, bound):
        # The runtime follows the values of these two into the shapes that are made from them.
        return NodeReport(
            outputs, (), failures, is_exact=inferred is not None and node.op_type not in ("Shape", "Size")
        )
    return NodeReport(outputs, _without_kernel(node, bound), failures)


def _outputs(schema: Schema, node: Node, inferred: Sequence[Type], bound: dict[str, str]) -> list[Type]:
    """The schema has the first word on a type, as in the runtime. Adds what the outputs bind to `bound`."""
    outputs = []
    for place, result in enumerate(inferred):
        formal = formal_at(schema.outputs, place)
        assert formal is not None
        only = min(formal.allowed) if len(formal.allowed) == 1 else None
        target = node.attributes.get("to") if node.op_type == "Cast" else None
        label = (
            bound.get(formal.variable)
            or only
            or result.label
            or (_LABELS.get(target) if isinstance(target, int) else None)
        )
        outputs.append(Type(label, result.shape))
        if label and formal.variable and node.outputs[place]:
            bound[formal.variable] = label
    return outputs


def _without_kernel(node: Node, bound: Mapping[str, str]) -> list[Misfit]:
    """The runtime casts float16 to float32 where that finds a kernel, and expands an operator that is a function."""
    widened = {name: "float32" if label == "float16" else label for name, label in bound.items()}
    if kernels.has_kernel(node, widened):
        return []
    is_function = kernels.is_function(node)
    others = set(widened.values()) - {"int64", "int32", "bool"}
    if is_function and (others == {"float32"} or node.op_type in ("CastLike", "SequenceMap")):
        return []
    types = f" for {' and '.join(dict.fromkeys(bound.values()))}" if kernels.has_kernel(node, {}) or is_function else ""
    return [Misfit(f"{subject_of(node)} has no CPU kernel in onnxruntime{types}", not is_function, is_standard=False)]
