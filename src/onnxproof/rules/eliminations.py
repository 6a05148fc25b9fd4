"""Rules for nodes that do nothing, or undo each other."""

from __future__ import annotations

from onnxproof.model.graph import Node
from onnxproof.rules.graphs import ELEMENTWISE, is_standard
from onnxproof.rules.pattern import NoMatch, Rewrite, Side, require, rule

NUMPY_BROADCASTING = 7  # The opset from which elementwise operators broadcast without attributes.


@rule
def identity_elimination(rewrite: Rewrite) -> None:
    before, after = rewrite.before, rewrite.after
    if before.operators or after.operators or len(before.nodes) <= len(after.nodes):
        raise NoMatch
    for node in (*before.nodes, *after.nodes):
        require(len(node.inputs) == len(node.outputs) == 1, "Identity has one input and one output")
        require(not node.attributes, "Identity has no attribute")
    require(rewrite.same(before.exit, after.exit), "the Identity's input takes its place")


def _undoes(side: Side, first: Node, second: Node) -> bool:
    """Whether the second Transpose undoes the first. One without `perm` reverses the axes."""
    given = [node.attributes.get("perm") for node in (first, second)]
    rank = next((len(perm) for perm in given if isinstance(perm, tuple)), 0)
    there, back = (perm if isinstance(perm, tuple) else tuple(reversed(range(rank))) for perm in given)
    require(side.graph.rank(first.inputs[0]) in (None, rank) or given == [None, None], "`perm` has the input's rank")
    require(len(there) == len(back) and set(there) == set(back) == set(range(rank)), "each `perm` is a permutation")
    return all(there[axis] == place for place, axis in enumerate(back) if isinstance(axis, int))


@rule
def double_transpose_elimination(rewrite: Rewrite) -> None:
    before, after = rewrite.before, rewrite.after
    second = before.node(before.exit, "Transpose", inputs=[1])
    first = before.node(second.inputs[0], "Transpose", inputs=[1])
    before.consists_of(first, second)
    after.consists_of()
    require(_undoes(before, first, second), "the second Transpose undoes the first")
    require(rewrite.same(first.inputs[0], after.exit), "the first Transpose's input takes their place")


@rule
def transpose_elementwise_elimination(rewrite: Rewrite) -> None:
    before, after = rewrite.before, rewrite.after
    last = before.node(before.exit, "Transpose", inputs=[1])
    inner = [node for node in before.operators if not is_standard(node, "Transpose")]
    if not inner or len(before.operators) < len(inner) + 2 or len(inner) != len(after.operators):
        raise NoMatch
    if any(node.domain or node.op_type not in ELEMENTWISE for node in (*inner, *after.operators)):
        raise NoMatch
    waiting, seen = [(last.inputs[0], after.exit)], set()
    while waiting:
        names = old, new = waiting.pop()
        node, partner = before.producer(old), after.producer(new)
        if names in seen or not (old or new):
            continue
        seen.add(names)
        if node is None:
            shape = before.graph.shape(old)
            require(None if shape is None else set(shape) <= {1}, "an operand that is not transposed is a scalar")
            rank = before.graph.rank(last.inputs[0])
            require(not shape or (None if rank is None else len(shape) <= rank), "a scalar operand adds no axis")
            require(rewrite.same(old, new), "the scalar operands are the same")
        elif is_standard(node, "Transpose"):
            require(_undoes(before, node, last), "the last Transpose undoes each of the others")
            _require_full_rank(before, node, last)
            require(partner is None and rewrite.same(node.inputs[0], new), "the transposed operands are the same")
        else:
            require(partner is not None and partner.op_type == node.op_type, "the elementwise operators are the same")
            assert partner is not None
            require(min(node.opset, partner.opset) >= NUMPY_BROADCASTING or None, "the opsets are 7 or later")
            require(dict(node.attributes) == dict(partner.attributes), "the attributes are the same")
            require(len(node.inputs) == len(partner.inputs), "the numbers of operands are the same")
            waiting += zip(node.inputs, partner.inputs, strict=True)


def _require_full_rank(side: Side, first: Node, last: Node) -> None:
    """Without `perm`, operands of different ranks could be reversed, and then broadcast along other axes."""
    transposes = sum(is_standard(node, "Transpose") for node in side.operators)
    if transposes > 2 and "perm" not in first.attributes:
        own, whole = side.graph.rank(first.inputs[0]), side.graph.rank(last.inputs[0])
        require(None if None in (own, whole) else own == whole, "the transposed operands have one rank")
