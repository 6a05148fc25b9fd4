"""Says in plain words how the two sides of a rejected region differ. It decides nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from onnxproof.algebra.floats import Float
from onnxproof.align.faults.hints import altered_weights, steps_of
from onnxproof.align.faults.precision import change_between
from onnxproof.align.regions import Group
from onnxproof.analysis.values import Step, Value
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.stored import FailsAt
from onnxproof.model.graph import Graph, Weight

_MOST_SAID = 2
_LONGEST_CHAIN = 6
_LISTED = 8  # Elements of a constant that is written out.
_NOT_ATTRIBUTES = ("outputs", "wanted", "opset", "block_size")
_ROOTS = ("Sqrt", "Pow")
_SAME_NUMBER = 1e-6


def cause(kernel: Kernel, group: Group) -> str:
    left, right = steps_of(kernel, group)
    if change := change_between(left, right):
        return change.text
    twins = _twins(left, right)
    specific = [
        *_epsilons(kernel, left, right),
        *(text for a, b in twins for text in _attributes(kernel, a, b)),
        *(text for a, b in twins for text in _wiring(kernel, a, b, [*left, *right])),
        *_weights(kernel, group),
    ]
    said = list(dict.fromkeys(specific))[:_MOST_SAID]
    if [step.node.op_type for step in left] != [step.node.op_type for step in right] and not said:
        said = [_replacement(left, right), *_refusals(group)][:_MOST_SAID]
    return "; ".join(said or list(_refusals(group))[:1] or [_replacement(left, right)])


def _twins(left: Sequence[Step], right: Sequence[Step]) -> list[tuple[Step, Step]]:
    """Nodes of one operator, at like places on the two sides."""
    matcher = SequenceMatcher(None, *([step.node.operator for step in steps] for steps in (left, right)), False)
    return [(left[a + k], right[b + k]) for a, b, length in matcher.get_matching_blocks() for k in range(length)]


def _written(value: Any) -> str:
    if isinstance(value, Float):
        value = float(value.real.data)
    if isinstance(value, Weight):
        return _written(value.read().tolist()) if np.prod(value.shape) <= _LISTED else f"a tensor {list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_written, value))}]"
    return "absent" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def _versus(subject: str, left: Any, right: Any) -> str:
    return f"{subject} is {_written(left)} on the left and {_written(right)} on the right"


def _settings(kernel: Kernel, step: Step) -> dict[str, Any]:
    """A node's attributes, with the defaults of its opset."""
    encoding = kernel.world.registry.find(step.node)
    keywords = encoding.keywords.items() if encoding else ()
    defaults = {name: p.default for name, p in keywords if p.default is not p.empty and name not in _NOT_ATTRIBUTES}
    return {**defaults, **step.node.attributes}


def _attributes(kernel: Kernel, a: Step, b: Step) -> Iterator[str]:
    left, right = _settings(kernel, a), _settings(kernel, b)
    for name in {**left, **right}:
        one, other = left.get(name), right.get(name)
        if isinstance(one, Graph) or isinstance(other, Graph) or name == "epsilon":
            continue
        if _written(one) != _written(other) and (a.node.opset == b.node.opset or name in left.keys() & right.keys()):
            yield _versus(f"{name} of {a.node.op_type}", one, other)
    if a.node.opset != b.node.opset and not kernel.means_the_same(int(b.id[1:]), a):
        if a.node.attributes == b.node.attributes:
            yield f"{a.node.op_type} means another thing at opset {a.node.opset} than at opset {b.node.opset}"


def _scalar(value: Value | None) -> float | None:
    weight = value.weight if value else None
    is_number = weight is not None and weight.dtype.is_float and np.prod(weight.shape) == 1
    return float(weight.read().item()) if weight and is_number else None


def _epsilons(kernel: Kernel, left: Sequence[Step], right: Sequence[Step]) -> Iterator[str]:
    """An epsilon is an attribute of that name, or a small number that is added under a root."""
    found: list[list[float]] = []
    for steps, graph in ((left, kernel.left.graph), (right, kernel.right.graph)):
        rooted = {node.inputs[0] for node in graph.nodes if node.op_type in _ROOTS and node.inputs}
        written = [_settings(kernel, step).get("epsilon") for step in steps]
        added = (step for step in steps if step.node.op_type == "Add" and step.node.outputs[0] in rooted)
        written += [x for step in added for x in map(_scalar, step.operands) if x is not None and abs(x) <= 0.1]
        found.append([float(_written(x)) for x in written if x is not None])
    only = [[x for x in own if not np.isclose(x, other, _SAME_NUMBER, 0).any()] for own, other in (found, found[::-1])]
    folded = any(step.node.op_type == "BatchNormalization" for step in left) and not found[1]
    if any(only) and not folded:
        yield _versus("epsilon", *(next(iter(own or every), None) for own, every in zip(only, found, strict=True)))


def _wiring(kernel: Kernel, a: Step, b: Step, inside: Sequence[Step]) -> Iterator[str]:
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
        elif one.symbols and other.symbols and one.producer not in inside and not other.id.startswith("R"):
            yield f"{op_type} reads {one.name} on the left and {other.name} on the right"


def _weights(kernel: Kernel, group: Group) -> Iterator[str]:
    for name, left, right in altered_weights(kernel, group):
        a, b = left.read(), right.read()
        differs = np.asarray((a != b) & ((a == a) | (b == b)))
        count = np.count_nonzero(differs)
        if differs.size > _LISTED and 0 < count <= differs.size // 2:
            place = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
            first = f"{name}{list(place)} is {a[place]!s} on the left and {b[place]!s} on the right"
            yield first + (f" ({count:,} of its {differs.size:,} elements differ)" if count > 1 else "")


def _refusals(group: Group) -> Iterator[str]:
    refused = (refusal for outcome in group.failures for refusal in outcome.refusals if isinstance(refusal, FailsAt))
    yield from dict.fromkeys(text for text in map(str, refused) if not text.startswith("lemma"))


def _chain(steps: Sequence[Step]) -> str:
    """The operators, with the single numbers that they read."""
    names = []
    for step in steps[:_LONGEST_CHAIN]:
        numbers = [_written(x) for x in map(_scalar, step.operands) if x is not None]
        names.append(step.node.op_type + (f"({', '.join(numbers)})" if numbers else ""))
    return ", ".join(names) + (f" and {len(steps) - _LONGEST_CHAIN} more" if len(steps) > _LONGEST_CHAIN else "")


def _replacement(left: Sequence[Step], right: Sequence[Step]) -> str:
    if not left and not right:
        return "the two models pass on different values"
    if not left or not right:
        return f"the right model adds {_chain(right)}" if right else f"the right model lacks {_chain(left)}"
    if _chain(left) == _chain(right):
        return f"{_chain(left)} computes other values on the right"
    return f"the right model has {_chain(right)} in place of {_chain(left)}, which is not the same"
