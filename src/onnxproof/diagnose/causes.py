"""Says in plain words how the two sides of a rejected region differ. It decides nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.values import AnalysedNode
from onnxproof.diagnose.experiments import misread_mask, repair, scalar, settings
from onnxproof.goals.attempt import NodeRegion
from onnxproof.goals.effort import GaveUp
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.stored import FailsAt
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Weight
from onnxproof.refute.differential import DifferentialRunner, Sides
from onnxproof.refute.hints import altered_weights, steps_of
from onnxproof.refute.local import exits
from onnxproof.refute.precision import change_between
from onnxproof.refute.runs import Run
from onnxproof.smt.solver import OutOfTime

_MOST_SAID = 2
_LONGEST_CHAIN = 6
_LISTED = 8  # Elements of a constant that is written out.
_ROOTS = ("Sqrt", "Pow")
_PLUMBING = ("Cast", "CastLike", "ConstantOfShape", "Expand", "Reshape", "Shape", "Squeeze", "Transpose", "Unsqueeze")
_SAME_NUMBER = 1e-6


def cause(pair: DifferentialRunner, group: NodeRegion, runs: Sequence[Run]) -> str:
    """`runs` are those in which to experiment, the most ordinary first."""
    kernel = pair.kernel
    left, right = steps_of(kernel, group)
    if change := change_between(left, right):
        return change.text
    if epsilon := next(_epsilons(kernel, left, right), None):
        return epsilon
    twins = _twins(left, right)
    attributes = [text for a, b in twins for text in _attributes(kernel, a, b)]
    wiring = [text for a, b in twins for text in _wiring(kernel, a, b, [*left, *right])]
    weights = list(_weights(kernel, group))
    same_operators = len(twins) == len(left) == len(right)
    if same_operators and (said := list(dict.fromkeys([*attributes, *wiring, *weights]))):
        return "; ".join(said[:_MOST_SAID])
    if weights:
        return weights[0]
    extent = ""
    with suppress(GaveUp, OutOfTime, TooLarge, Unknowable):
        extent = _extent(sides for run in runs[:1] if run.trial.generic for sides in exits(run, group.failures))
        for text in (text for run in runs for text in _by_experiment(pair, run, group)):
            return text
    details = [*attributes, *(wiring if len(twins) == min(len(left), len(right)) > 1 else ())]
    said = [_replacement(left, right), *(details or _refusals(group))][:_MOST_SAID]
    return "; ".join(said) + (extent if len(said) == 1 else "")


def _by_experiment(pair: DifferentialRunner, run: Run, group: NodeRegion) -> Iterator[str]:
    yield from misread_mask(pair, run, group)
    if found := repair(pair, run, group):
        step, name, value = found
        now, better = (_attribute(name, x) for x in (settings(pair.kernel, step)[name], value))
        yield f"the attribute {name} of {step.node.op_type} is {now} on the right, and should be {better}"


def _twins(left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]) -> list[tuple[AnalysedNode, AnalysedNode]]:
    """Nodes of one operator, at like places on the two sides."""
    ours, theirs = ([step.node.operator for step in steps] for steps in (left, right))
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
    for steps, graph in ((left, kernel.left.graph), (right, kernel.right.graph)):
        rooted = {node.inputs[0] for node in graph.nodes if node.op_type in _ROOTS and node.inputs}
        written = [settings(kernel, step).get("epsilon") for step in steps]
        added = (step for step in steps if step.node.op_type == "Add" and step.node.outputs[0] in rooted)
        written += [x for step in added for x in map(scalar, step.operands) if x is not None and abs(x) <= 0.1]
        found.append([float(_written(x)) for x in written if x is not None])
    only = [[x for x in own if not np.isclose(x, other, _SAME_NUMBER, 0).any()] for own, other in (found, found[::-1])]
    folded = any(step.node.op_type == "BatchNormalization" for step in left) and not found[1]
    if any(only) and not folded:
        yield _versus("epsilon", *(next(iter(own or every), None) for own, every in zip(only, found, strict=True)))


def _wiring(kernel: Kernel, a: AnalysedNode, b: AnalysedNode, inside: Sequence[AnalysedNode]) -> Iterator[str]:
    """Operands, of one operator on both sides, that come from outside the region and differ."""
    find, op_type = kernel.cuts.find, a.node.op_type
    left, right = ([value and find(value) for value in step.operands] for step in (a, b))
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


def _weights(kernel: Kernel, group: NodeRegion) -> Iterator[str]:
    for name, a, b in altered_weights(kernel, group):
        differs = np.asarray((a != b) & ((a == a) | (b == b)))
        count = np.count_nonzero(differs)
        if differs.size > _LISTED and 0 < count <= differs.size // 4:
            place = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
            first = f"the stored {name}{list(place)} is {a[place]!s} on the left and {b[place]!s} on the right"
            yield first + (f" ({count:,} of its {differs.size:,} elements differ)" if count > 1 else "")


def _refusals(group: NodeRegion) -> Iterator[str]:
    refused = (refusal for outcome in group.failures for refusal in outcome.refusals if isinstance(refusal, FailsAt))
    yield from dict.fromkeys(text for text in map(str, refused) if not text.startswith("lemma"))


def _chain(steps: Sequence[AnalysedNode]) -> str:
    """The operators, with the single numbers that they read. Of a long chain, only the most telling."""
    if len(steps) > _LONGEST_CHAIN:
        on_data = [step for step in steps if any(value and value.symbols for value in step.outputs)]
        computing = [step for step in on_data if step.node.op_type not in _PLUMBING] or steps
        heavy_first = sorted(computing, key=lambda step: not any(value and is_heavy(value) for value in step.outputs))
        kinds = list(dict.fromkeys(step.node.op_type for step in heavy_first))[:4]
        return f"{', '.join(kinds)} and {len(steps) - len(kinds)} more nodes"
    names = []
    for step in steps:
        numbers = [_written(x) for x in map(scalar, step.operands) if x is not None]
        names.append(step.node.op_type + (f"({', '.join(numbers)})" if numbers else ""))
    return ", ".join(names)


def _without_the_common(
    left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]
) -> tuple[Sequence[AnalysedNode], Sequence[AnalysedNode]]:
    """If the right side has an operator of its own beside ones that both have, that is the likely cause."""
    common = {step.node.operator for step in left} & {step.node.operator for step in right}
    own = [[step for step in steps if step.node.operator not in common] for steps in (left, right)]
    telling = [[step for step in steps if step.node.op_type not in _PLUMBING] for steps in own]
    return (telling[0], telling[1]) if common and 0 < len(telling[1]) <= 2 and len(telling[0]) <= 2 else (left, right)


def _extent(compared: Iterable[Sides]) -> str:
    """Where the differing elements lie, if that is a few places of one long axis: channels, commonly."""
    for sides in (sides for sides in compared if sides.same_form and sides.left.size and sides.left.dtype.kind == "f"):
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
