"""Everything that the runtime checks of one node, apart from its subgraphs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Graph, Node, Weight
from onnxproof.model.runtime import kernels
from onnxproof.model.runtime.attributes import refused_attributes
from onnxproof.model.runtime.facts import UNKNOWN, Conflict, Misfit, Operand, Type, subject_of
from onnxproof.model.runtime.inference import infer, is_read, own_ranks
from onnxproof.model.runtime.operands import refused_operands
from onnxproof.model.runtime.signatures import check_signature, formal_at
from onnxproof.model.schemas import Schema, schema_of

_LABELS = {int(dtype): dtype.label for dtype in DType}
_NAME_THE_RESULT = ("to", "dtype", "output_dtype", "output_datatype")  # Attributes.
# Operators without a kernel, whose functions use only operators that have one for float64.
_EXPANDED_FOR_FLOAT64 = (
    *("Attention", "Bernoulli", "CenterCropPad", "GroupNormalization", "Swish"),
    *("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "FastGelu", "QuickGelu"),
)
# The last opset under which the function of such an operator loads, where it is not the newest.
_EXPANDED_UNTIL = {"Bernoulli": 21, "Swish": 24, "SwiGLU": 0}
_FAIL_IN_FUNCTIONS = ("LayerNormalization", "MultiHeadAttention", "QLinearConcat", "SimplifiedLayerNormalization")
_WEIGHTS_OF_FIXED_SHAPE = {
    **dict.fromkeys(("EmbedLayerNormalization", "QEmbedLayerNormalization"), slice(2, 7)),
    "GatherBlockQuantized": slice(2, 4),
    "MatMulNBits": slice(5, 6),
}
# Standard operators whose kernels have rules that are not written down here.
_NOT_COVERED = ("ImageDecoder", "RegexFullMatch", "STFT", "StringNormalizer", "TfIdfVectorizer")


@dataclass(frozen=True)
class NodeReport:
    outputs: Sequence[Type]
    misfits: Sequence[Misfit] = ()  # Each keeps the model from loading.
    failures: Sequence[str] = ()  # Each stops a run that reaches the node.
    fits_schema: bool = True
    is_covered: bool = False  # The rules are complete for it: if they find nothing, it loads.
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
            (node.op_type, node.domain, node.opset, node.function_opset, node.omitted_inputs, node.is_inlined),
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
        # The runtime skips this check for the experimental operators that ONNX has dropped.
        is_certain = schema.is_standard or bool(node.domain) or not kernels.takes_any_attribute(node)
        is_certain &= node.op_type != "QLinearWhere"  # It does so for this one too.
        return NodeReport(unknown, [Misfit(f"{subject} {text}", is_certain) for text in problems], fits_schema=False)
    attributes = {**schema.defaults, **node.attributes}
    misfits = [
        Misfit(f"{subject} {problem}", is_standard=False) for problem in refused_attributes(node, attributes, operands)
    ]
    # The runtime infers the types within a function more strictly, and some of its own operators do not pass.
    if node.is_inlined and _may_fail_in_a_function(node, schema, bound):
        misfits.append(Misfit(f"{subject} may not load within a function", is_certain=False, is_standard=False))
    weights = operands[_WEIGHTS_OF_FIXED_SHAPE.get(node.op_type, slice(0))]
    if any(x and None in (x.type.shape or ()) for x in weights):
        misfits.append(
            Misfit(f"{subject} needs weights whose shapes are inferred", is_certain=False, is_standard=False)
        )
    inferred = None
    if not misfits and not any(isinstance(value, Graph) for value in node.attributes.values()):
        try:
            inferred = infer(schema, node, operands)
        except Conflict as conflict:
            # The runtime's own inference looks at the count of a TopK only along an axis whose size it knows. And it
            # may know how many sizes a Resize is given, where these rules do not.
            decisive = {"TopK": operands[:1], "Resize": operands[3:]}.get(node.op_type, ())
            is_certain = all(map(_has_fixed_shape, decisive))
            misfits.append(Misfit(f"{subject} fails ONNX's shape inference ({conflict})", is_certain))
    outputs = _outputs(schema, node, inferred or (unknown if schema.is_standard else own_ranks(node, operands)), bound)
    if misfits:
        return NodeReport(outputs, misfits)
    failures = [f"{subject} {problem}" for problem in refused_operands(node, attributes, operands)]
    reads_half = any(x and x.type.label == "float16" for x in operands)
    widened = {name: "float32" if label == "float16" and reads_half else label for name, label in bound.items()}
    # Where it has no kernel, the runtime expands a function. Failing that, it casts float16 to float32.
    if not kernels.has_kernel(node, bound) and (kernels.is_function(node) or not kernels.has_kernel(node, widened)):
        return NodeReport(outputs, _without_kernel(node, bound), failures, is_covered=node.op_type == "CastLike")
    is_covered = schema.is_standard and not node.domain and node.op_type not in _NOT_COVERED
    # The runtime follows the values of these two into the shapes that are made from them.
    is_exact = inferred is not None and node.op_type not in ("Shape", "Size") and kernels.has_kernel(node, bound)
    return NodeReport(outputs, (), failures, is_covered=is_covered, is_exact=is_exact)


def _has_fixed_shape(operand: Operand | None) -> bool:
    shape = operand.type.shape if operand else None
    return shape is not None and all(isinstance(size, int) for size in shape)


def _may_fail_in_a_function(node: Node, schema: Schema, bound: Mapping[str, str]) -> bool:
    """The runtime's own operators often infer that each output has the type of the first input, whatever it has."""
    if node.operator == "RMSNormalization":  # So does this one, though its result has the type of its scale.
        return len(set(bound.values())) > 1
    if node.operator == "MeanVarianceNormalization":  # Its own function is then inferred without the default.
        return "axes" not in node.attributes
    if schema.is_standard:
        return node.attributes.get("new_axis", 0) not in (0, 1)
    first = [formal.allowed for formal in schema.inputs[:1]]
    return node.op_type in _FAIL_IN_FUNCTIONS or any(formal.allowed not in first for formal in schema.outputs)


def _outputs(schema: Schema, node: Node, inferred: Sequence[Type], bound: dict[str, str]) -> list[Type]:
    """The schema has the first word on a type, as in the runtime. Adds what the outputs bind to `bound`."""
    outputs = []
    for place, result in enumerate(inferred):
        formal = formal_at(schema.outputs, place)
        assert formal is not None
        only = min(formal.allowed) if len(formal.allowed) == 1 else None
        label = bound.get(formal.variable) or only or result.label or _named_type(node, place, bound)
        outputs.append(Type(label, result.shape))
        if label and formal.variable and node.outputs[place]:
            bound[formal.variable] = label
    return outputs


def _named_type(node: Node, place: int, bound: Mapping[str, str]) -> str | None:
    """The type of an output that attributes decide. ONNX's inference gives none if the schema does not allow it."""
    if node.operator == "com.microsoft.QGemm":  # That of its zero point, if it has one.
        return bound.get("TYZ") if any(node.inputs[8:]) else "float32"
    if node.operator == "com.microsoft.MurmurHash3":
        return "uint32" if node.attributes.get("positive", 1) == 1 else "int32"
    if node.operator == "com.microsoft.MatMulInteger16":
        return "uint32" if bound.get("T1") == bound.get("T2") == "uint16" else "int32"
    if node.operator == "com.microsoft.QuantizeLinear":
        return "uint8"
    if node.domain and node.op_type.endswith("Attention"):  # A cache or the scores, whose type no input has bound.
        return bound.get("T")
    if node.domain:
        return bound.get("T1") if node.op_type == "GridSample" else None
    if node.op_type == "ConstantOfShape" and isinstance(filling := node.attributes.get("value"), Weight):
        return filling.dtype.label
    for name in ("stash_type",) if place else _NAME_THE_RESULT:
        if isinstance(number := node.attributes.get(name), int) and (number or name != "output_dtype"):
            label = _LABELS.get(number, f"type {number}")
            return f"seq({label})" if node.op_type == "SequenceEmpty" else label
    return bound.get("T1") if node.op_type.endswith("Like") and node.op_type != "CastLike" else None


def _without_kernel(node: Node, bound: Mapping[str, str]) -> list[Misfit]:
    """The runtime expands an operator that is a function, and its other providers may have a kernel."""
    is_function = kernels.is_function(node)
    if is_function and _is_expanded(node, set(bound.values())):
        return []
    has_others = kernels.has_kernel(node, {})
    types = f" for {' and '.join(dict.fromkeys(bound.values()))}" if has_others or is_function else ""
    # An optimizer writes an operator of onnxruntime's own that has no CPU kernel only if it is asked to.
    is_certain = not is_function and (has_others or not node.domain)
    text = f"{subject_of(node)} has no CPU kernel in onnxruntime{types}"
    return [Misfit(text, is_certain, is_standard=False, is_about_cpu=True, lacks_kernel=not is_function)]


def _is_expanded(node: Node, types: set[str]) -> bool:
    """Whether the nodes of its function are known to have kernels."""
    if node.op_type in ("CastLike", "SequenceMap"):
        return True
    if node.opset > _EXPANDED_UNTIL.get(node.op_type, node.opset) or node.attributes.get("stash_type", 1) != 1:
        return False
    if node.op_type == "CenterCropPad" and "int32" in types:
        return False
    floats = types - {"int64", "int32", "bool"}
    if floats == {"float64"}:
        return node.op_type in _EXPANDED_FOR_FLOAT64
    return floats == {"float32"} or (floats == {"float16"} and node.op_type != "MeanVarianceNormalization")
