"""Says in plain words how the two sides of a rejected region differ. It decides nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from onnxproof.analysis.values import AnalysedNode
from onnxproof.diagnose.experiments import misread_mask, repair, scalar, settings
from onnxproof.goals.attempt import NodeRegion
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.stored import FailsAt
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Weight
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.gaps import Sides
from onnxproof.refute.hints import altered_weights, sides_of
from onnxproof.refute.local import exits
from onnxproof.refute.precision import change_between
from onnxproof.refute.runs import GIVING_UP, Run

_MOST_SAID = 2  # Differences that one reason names.
_LONGEST_CHAIN = 6  # Operators that are listed in full.
_LISTED = 8  # Elements of a constant that is written out.
_ROOTS = ("Sqrt", "Pow")
_PLUMBING = ("Cast", "CastLike", "ConstantOfShape", "Expand", "Reshape", "Shape", "Squeeze", "Transpose", "Unsqueeze")
_SAME_NUMBER = 1e-6  # The relative gap up to which two numbers are one, rounded twice.


def cause(runner: DifferentialRunner, region: NodeRegion, runs: Sequence[Run]) -> str:
    """`runs` are those in which to experiment, the most ordinary first."""
    kernel = runner.kernel
    left, right = sides_of(kernel, region)
    if change := change_between(left, right):
        return change.text
    if epsilon := next(_epsilons(kernel, left, right), None):
        return epsilon
    twins = _twins(left, right)
    attributes = [text for a, b in twins for text in _attributes(kernel, a, b)]
    wiring = [text for a, b in twins for text in _wiring(kernel, a, b, [*left, *right])]
    same_operators = len(twins) == len(left) == len(right)
    weights = list(_weights(kernel, region, is_alone=same_operators and not attributes and not wiring))
    if same_operators and (said := list(dict.fromkeys([*attributes, *wiring, *weights]))):
        return "; ".join(said[:_MOST_SAID])
    if weights:
        return weights[0]
    extent = ""
    with suppress(*GIVING_UP):
        extent = _extent(sides for run in runs[:1] if run.trial.generic for sides in exits(run, region.failures))
        for text in (text for run in runs for text in _by_experiment(runner, run, region)):
            return text
    one_side_is_in_the_other = len(twins) == min(len(left), len(right)) > 1
    details = [*attributes, *wiring] if one_side_is_in_the_other else attributes
    said = [_replacement(left, right), *(details or _refusals(region))][:_MOST_SAID]
    return "; ".join(said) + (extent if len(said) == 1 else "")


def _by_experiment(runner: DifferentialRunner, run: Run, region: NodeRegion) -> Iterator[str]:
    yield from misread_mask(runner, run, region)
    if found := repair(runner, run, region):
        analysed, name, value = found
        now, better = (_attribute(name, x) for x in (settings(runner.kernel, analysed)[name], value))
        yield f"the attribute {name} of {analysed.node.op_type} is {now} on the right, and should be {better}"


def _twins(left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]) -> list[tuple[AnalysedNode, AnalysedNode]]:
    """Nodes of one operator, at like places on the two sides."""
    ours, theirs = ([analysed.node.operator for analysed in nodes] for nodes in (left, right))
    matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
    return [(left[a + k], right[b + k]) for a, b, length in matcher.get_matching_blocks() for k in range(length)]


def _written(value: Any) -> str:
    if isinstance(value, Weight):
        return _written(value.read().tolist()) if np.prod(value.shape) <= _LISTED else f"a tensor {list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_written, value))}]"
    return "absent" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def _versus(subject: str, left: Any, right: Any) -> str:
    return f"{subject} is {_written(left)} on the left and {_written(right)} on the right"


def _attribute(name: str, value: Any) -> str:
    return DType(value).label if name in ("to", "dtype") and value in set(DType) else _written(value)


def _attributes(kernel: Kernel, a: AnalysedNode, b: AnalysedNode) -> Iterator[str]:
    left, right = settings(kernel, a), settings(kernel, b)
    for name in {**left, **right}:
        one, other = left.get(name), right.get(name)
        if isinstance(one, Graph) or isinstance(other, Graph) or name == "epsilon":
            continue
        if _written(one) != _written(other) and (a.node.opset == b.node.opset or name in left.keys() & right.keys()):
            yield _versus(f"the attribute {name} of {a.node.op_type}", _attribute(name, one), _attribute(name, other))
    if a.node.opset != b.node.opset and not kernel.means_the_same(b.origin.node or 0, a):
        if a.node.attributes == b.node.attributes:
            yield f"the meaning of {a.node.op_type} changes from opset {a.node.opset} to opset {b.node.opset}"


def _epsilons(kernel: Kernel, left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]) -> Iterator[str]:
    """An epsilon is an attribute of that name, or a small number that is added under a root."""
    found: list[list[float]] = []
    for nodes, graph in ((left, kernel.left.graph), (right, kernel.right.graph)):
        rooted = {node.inputs[0] for node in graph.nodes if node.op_type in _ROOTS and node.inputs}
        written = [settings(kernel, analysed).get("epsilon") for analysed in nodes]
        added = (
            analysed for analysed in nodes if analysed.node.op_type == "Add" and analysed.node.outputs[0] in rooted
        )
        written += [x for analysed in added for x in map(scalar, analysed.operands) if x is not None and abs(x) <= 0.1]
        found.append([float(_written(x)) for x in written if x is not None])
    ours, theirs = found
    only_ours = [x for x in ours if not np.isclose(x, theirs, _SAME_NUMBER, 0).any()]
    only_theirs = [x for x in theirs if not np.isclose(x, ours, _SAME_NUMBER, 0).any()]
    is_folded = not theirs and any(analysed.node.op_type == "BatchNormalization" for analysed in left)
    if (only_ours or only_theirs) and not is_folded:
        yield _versus("epsilon", next(iter(only_ours or ours), None), next(iter(only_theirs or theirs), None))


def _wiring(kernel: Kernel, a: AnalysedNode, b: AnalysedNode, inside: Sequence[AnalysedNode]) -> Iterator[str]:
    """Operands, of one operator on both sides, that come from outside the region and differ."""
    find, op_type = kernel.cuts.find, a.node.op_type
    left, right = ([value and find(value) for value in analysed.operands] for analysed in (a, b))
    ours, theirs = ([value and value.identity for value in values] for values in (left, right))
    if ours != theirs and len(ours) == len(theirs) and set(ours) == set(theirs):
        yield f"the operands of {op_type} are in another order on the right"
        return
    for slot in range(max(len(left), len(right))):
        one, other = (values[slot] if slot < len(values) else None for values in (left, right))
        if (one and one.identity) == (other and other.identity):
            continue
        if one is None or other is None:
            yield _versus(f"input {slot} of {op_type}", one and one.name, other and other.name)
        elif one.weight is not None and other.weight is not None:
            if max(np.prod(one.weight.shape), np.prod(other.weight.shape)) <= _LISTED:
                if _written(one.weight) != _written(other.weight):
                    yield _versus(f"input {slot} of {op_type}", one.weight, other.weight)
                elif one.dtype and other.dtype and one.dtype is not other.dtype:
                    yield _versus(f"the type of {other.name}", one.dtype.label, other.dtype.label)
        elif one.symbols and other.symbols and one.producer not in inside and other.origin.side != "right":
            yield f"the {op_type} node reads {one.name} on the left and {other.name} on the right"


def _weights(kernel: Kernel, region: NodeRegion, *, is_alone: bool) -> Iterator[str]:
    """A weight that differs throughout may be rightly folded. It is the cause only if nothing else has changed."""
    for name, a, b in altered_weights(kernel, region):
        differs = np.asarray((a != b) & ((a == a) | (b == b)))
        count = np.count_nonzero(differs)
        if differs.size > _LISTED and 0 < count <= differs.size // 4:
            place = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
            first = f"the stored {name}{list(place)} is {a[place]!s} on the left and {b[place]!s} on the right"
            yield first + (f" ({count:,} of its {differs.size:,} elements differ)" if count > 1 else "")
        elif differs.size > _LISTED and count and is_alone:
            yield f"the stored {name} has other values on the right"


def _refusals(region: NodeRegion) -> Iterator[str]:
    refused = (refusal for attempt in region.failures for refusal in attempt.refusals if isinstance(refusal, FailsAt))
    yield from dict.fromkeys(text for text in map(str, refused) if not text.startswith("lemma"))


def _chain(nodes: Sequence[AnalysedNode]) -> str:
    """The operators, with the single numbers that they read. Of a long chain, only the most telling."""
    if len(nodes) > _LONGEST_CHAIN:
        on_data = [analysed for analysed in nodes if any(value and value.symbols for value in analysed.outputs)]
        computing = [analysed for analysed in on_data if analysed.node.op_type not in _PLUMBING] or nodes
        heavy_first = sorted(
            computing, key=lambda analysed: not any(value and is_heavy(value) for value in analysed.outputs)
        )
        kinds = list(dict.fromkeys(analysed.node.op_type for analysed in heavy_first))[:4]
        return f"{', '.join(kinds)} and {len(nodes) - len(kinds)} more nodes"
    names = []
    for analysed in nodes:
        numbers = [_written(x) for x in map(scalar, analysed.operands) if x is not None]
        names.append(analysed.node.op_type + (f"({', '.join(numbers)})" if numbers else ""))
    return ", ".join(names)


def _without_the_common(
    left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]
) -> tuple[Sequence[AnalysedNode], Sequence[AnalysedNode]]:
    """If the right side has an operator of its own beside ones that both have, that is the likely cause."""
    common = {analysed.node.operator for analysed in left} & {analysed.node.operator for analysed in right}
    own = [[analysed for analysed in nodes if analysed.node.operator not in common] for nodes in (left, right)]
    telling = [[analysed for analysed in nodes if analysed.node.op_type not in _PLUMBING] for nodes in own]
    return (telling[0], telling[1]) if common and 0 < len(telling[1]) <= 2 and len(telling[0]) <= 2 else (left, right)


def _extent(compared: Iterable[Sides]) -> str:
    """Where the differing elements lie, if that is a few places of one long axis: channels, commonly."""
    for sides in compared:
        if not (sides.same_form and sides.left.size and sides.is_float) or sides.window is not None:
            continue
        with np.errstate(all="ignore"):
            gaps = np.abs(sides.left - sides.right)
        where = (gaps > np.max(gaps) / 100) & (gaps > _SAME_NUMBER * np.max(np.abs(sides.left)))
        for axis, size in enumerate(where.shape):
            places = np.flatnonzero(np.moveaxis(where, axis, 0).reshape(size, -1).any(axis=1))
            if size >= 8 and 0 < len(places) <= 2 and np.count_nonzero(where) > 2 * len(places):
                return f"; the results differ only at {' and '.join(map(str, places))} along axis {axis}"
    return ""


def _replacement(left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]) -> str:
    left, right = _without_the_common(left, right)
    if not left and not right:
        return "the two models pass on different values"
    if not left or not right:
        return f"the right model adds {_chain(right)}" if right else f"the right model lacks {_chain(left)}"
    if _chain(left) == _chain(right):
        return f"the right model's {_chain(left)} gives other values than the left model's"
    return f"the right model has {_chain(right)} in place of {_chain(left)}"
