"""What the pattern rules know of a graph: producers, constants, declared inputs, and ranks where they are plain."""

from __future__ import annotations

from functools import cached_property

from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Node, Weight

Shape = tuple[int | str | None, ...]

ELEMENTWISE = frozenset(
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu "  # noqa: SIM905
    "Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min "
    "Mish Mul Neg Not Or Pow Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Tan "
    "Tanh ThresholdedRelu Where Xor".split()
)
_KEEPS_RANK = frozenset(
    "AveragePool BatchNormalization Concat Conv ConvTranspose Dropout GlobalAveragePool GlobalMaxPool "  # noqa: SIM905
    "InstanceNormalization LRN LayerNormalization LogSoftmax MaxPool PRelu Pad Resize Slice Softmax Split Tile "
    "Transpose".split()
)


def is_standard(node: Node, *op_types: str) -> bool:
    return not node.domain and node.op_type in op_types


class GraphIndex:
    def __init__(self, graph: Graph, constants: dict[str, Weight]) -> None:
        self.graph, self._constants = graph, constants
        self.nodes = {node.id: node for node in graph.nodes}
        self.names = {*constants, *(port.name for port in graph.inputs), *(o for n in graph.nodes for o in n.outputs)}
        self._ports = {port.name: port for port in graph.inputs}
        self._origins: dict[str, str] = {}
        for node in graph.nodes:
            if is_standard(node, "Identity") and len(node.inputs) == len(node.outputs) == 1:
                self._origins[node.outputs[0]] = self.origin(node.inputs[0])

    def origin(self, name: str) -> str:
        """The value before any Identity nodes."""
        return self._origins.get(name, name)

    def constant(self, name: str) -> Weight | None:
        return self._constants.get(self.origin(name))

    def dtype(self, name: str) -> DType | None:
        """Known of constants and graph inputs."""
        declared = self.constant(name) or self._ports.get(self.origin(name))
        return declared.dtype if declared else None

    def shape(self, name: str) -> Shape | None:
        """Known of constants and graph inputs."""
        declared = self.constant(name) or self._ports.get(self.origin(name))
        return declared.shape if declared else None

    def rank(self, name: str) -> int | None:
        shape = self.shape(name)
        return self._ranks.get(name) if shape is None else len(shape)

    @cached_property
    def _ranks(self) -> dict[str, int | None]:
        ranks = {name: len(shape) for name in self.names if (shape := self.shape(name)) is not None}
        found: dict[str, int | None] = dict(ranks)
        for node in self.graph.nodes:
            if not node.domain and node.inputs and node.outputs:
                found[node.outputs[0]] = self._rank_after(node, [found.get(name) for name in node.inputs if name])
        return found

    def _rank_after(self, node: Node, ranks: list[int | None]) -> int | None:
        known = [rank for rank in ranks if rank is not None]
        if node.op_type in ("Gemm", "Flatten"):
            return 2
        if node.op_type == "Reshape":
            target = self.shape(node.inputs[-1]) if len(node.inputs) == 2 else None
            return target[0] if target and isinstance(target[0], int) else None
        if node.op_type in _KEEPS_RANK or (node.op_type.startswith("Reduce") and node.attributes.get("keepdims", 1)):
            return ranks[0]
        if len(known) < len(ranks):
            return None
        if node.op_type in ELEMENTWISE or (node.op_type == "MatMul" and min(known) >= 2):
            return max(known)
        return sum(known) - 1 if node.op_type == "Gather" else None
