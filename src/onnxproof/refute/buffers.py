"""Shows that a false declaration makes the right model fail, by following how onnxruntime shares buffers.

The runtime gives a value the buffer of an earlier one that is no longer needed, if it believes their shapes to be
equal. The run fails if the value has more elements. Only plain graphs are followed, for which the plan is certain.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from onnxproof.algebra.rewriting import unfolder
from onnxproof.algebra.tensors import size_of
from onnxproof.algebra.terms import Term, lift
from onnxproof.analysis.values import Value
from onnxproof.errors import quote
from onnxproof.goals.limits import LARGEST_OVERFLOW_INPUT
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.vacuity import least_sizes
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Node, Weight
from onnxproof.model.runtime.facts import Type, is_complete
from onnxproof.model.runtime.resolve import resolve
from onnxproof.result import Witness

_BITS = {dtype.label: dtype.bits for dtype in DType if dtype.is_numeric and dtype.bits >= 8}
# How the CPU kernel of an operator gets the buffer of its first output. No other operator is followed.
_ALIASES = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_IN_PLACE = {
    *("Cast", "Clip", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid", "Softplus", "Tanh"),
    *("Softmax", "LogSoftmax"),
}
_SEPARATE = {
    *("Abs", "Add", "Ceil", "Cos", "Div", "Erf", "Exp", "Floor", "Log", "Max", "Min", "Mul", "Neg", "Pow"),
    *("Reciprocal", "Sin", "Sqrt", "Sub", "Sum", "Equal", "Greater", "Less", "Not", "Where"),
    *("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "LayerNormalization"),
    *("Concat", "Expand", "Gather", "Pad", "Slice", "Split", "Tile", "Transpose"),
    *("AveragePool", "Conv", "Gemm", "GlobalAveragePool", "MatMul", "MaxPool"),
}


@dataclass(frozen=True)
class Overflow:
    text: str
    witness: Witness


def overflow(kernel: Kernel) -> Overflow | None:
    """An input on which the left model runs, and a right value does not fit its buffer."""
    baseline = kernel.baseline
    if kernel.next_node < len(kernel.right.graph.nodes) or not _runs_on_any_values(kernel):
        return None
    left, right = _counts(kernel.left.graph, baseline.scope), _counts(kernel.right.graph, kernel.scope)
    if left is None or right is None:
        return None
    left_runs = [*kernel.context.sizes.hypotheses, *(needed <= held for _, _, needed, held in left)]
    for name, owner, needed, held in right:
        sizes = None if needed is held else least_sizes([*left_runs, needed > held], kernel.solver)
        if sizes is None:
            continue
        at_sizes = unfolder(lambda symbol, sizes=sizes: lift(sizes.get(symbol, int(symbol.bounds[0]))))  # type: ignore[misc]
        arrays = {}
        for input_name, value in baseline.inputs.items():
            assert value.dtype is not None and value.shape is not None
            if at_sizes(size_of(value.shape)).data > LARGEST_OVERFLOW_INPUT:
                return None
            arrays[input_name] = np.ones([at_sizes(size).data for size in value.shape], value.dtype.numpy)
        text = (
            f"the right model fails in onnxruntime: by what it declares, {quote(name)} takes over the buffer of "
            f"{quote(owner)}, but on the witness it has {at_sizes(needed).data} elements, not {at_sizes(held).data}"
        )
        return Overflow(text, Witness("model", arrays))
    return None


def _runs_on_any_values(kernel: Kernel) -> bool:
    """Whether the left model runs wherever the hypotheses on sizes hold, on inputs that may all be 1."""
    baseline, known = kernel.baseline, kernel.context.sizes.known
    if baseline.declared.assumptions.inputs or resolve(kernel.left.graph).misfits:
        return False
    if any(value.any_rank or not (value.dtype and value.dtype.is_numeric) for value in baseline.inputs.values()):
        return False
    return all(not node.opaque and all(known(c.claim) for c in node.conditions) for node in baseline.nodes)


def _counts(graph: Graph, scope: Mapping[str, Value | Weight]) -> list[tuple[str, str, Term, Term]] | None:
    """Each value that takes over a buffer, the value that it was made for, and their numbers of elements."""
    shared = shared_buffers(graph)
    if shared is None:
        return None
    counts = {}
    for name in {*shared, *shared.values()}:
        held = scope[name]
        if held.shape is None or (isinstance(held, Value) and held.any_rank):
            return None
        counts[name] = size_of([lift(size) for size in held.shape])
    return [(name, owner, counts[name], counts[owner]) for name, owner in shared.items()]


def shared_buffers(graph: Graph) -> dict[str, str] | None:
    """For each value that gets no buffer of its own, the value whose buffer it gets. None if that is not certain."""
    resolution = resolve(graph)
    if not resolution.is_exact or not {node.op_type for node in graph.nodes} <= _ALIASES | _IN_PLACE | _SEPARATE:
        return None
    outputs = {port.name for port in graph.outputs}
    uses = Counter(name for node in graph.nodes for name in (*node.inputs, *node.outputs))
    uses.update([*outputs, *graph.constants, *(port.name for port in graph.inputs)])  # These are never given up.
    owners: dict[str, str] = {}
    free: dict[object, list[str]] = {}  # By believed size. The buffer that was freed last is taken first.
    for node in _execution_order(graph):
        for name in node.outputs:
            size, source = _believed_size(resolution.types.get(name)), owners.get(node.inputs[0], node.inputs[0])
            fits_in_place = size is not None and size == _believed_size(resolution.types[node.inputs[0]])
            if not name or name in outputs:
                continue
            if node.op_type in _ALIASES or (node.op_type in _IN_PLACE and uses[source] == 1 and fits_in_place):
                owners[name] = source
            elif size is not None and free.get(size) and uses[name] > 1:  # What nothing reads gets a new buffer.
                owners[name] = free[size].pop()
            else:
                continue
            uses[owners[name]] += uses[name]
        for name in filter(None, (*node.inputs, *node.outputs)):
            owner = owners.get(name, name)
            uses[owner] -= 1
            if not uses[owner]:
                free.setdefault(_believed_size(resolution.types[owner]), []).append(owner)
    return owners


def _believed_size(type: Type | None) -> object:
    """Equal for values that may share a buffer. None for a value that shares with no other."""
    if type is None or type.label not in _BITS or not is_complete(type.shape):
        return None
    return _BITS[type.label], type.shape


def _execution_order(graph: Graph) -> Iterator[Node]:
    """Depth first from the nodes that nothing reads. Of several, the one that is listed last comes first."""
    places = {name: place for place, node in enumerate(graph.nodes) for name in node.outputs if name}
    sources = [sorted({places[name] for name in node.inputs if name in places}) for node in graph.nodes]
    read = {place for listed in sources for place in listed}
    waiting = [(place, False) for place in range(len(graph.nodes)) if place not in read]
    seen = set()
    while waiting:
        place, is_ready = waiting.pop()
        if is_ready:
            yield graph.nodes[place]
        elif place not in seen:
            seen.add(place)
            waiting += [(place, True), *((source, False) for source in sources[place])]
