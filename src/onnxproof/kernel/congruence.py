"""The steps that take the right model's nodes in order: each is matched with a left node, or entered."""

from __future__ import annotations

from itertools import zip_longest

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.terms import read
from onnxproof.analysis.meaning import encoded_meaning, written_meaning
from onnxproof.analysis.nodes import analyse_node
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.kernel.state import ProofState
from onnxproof.kernel.steps import Enter, Match, Refused


def means_the_same(state: ProofState, right: int, partner: AnalysedNode) -> bool:
    """Whether a right node, given the left node's operands, computes outputs that the left node has."""
    node, other = state.right.nodes[right], partner.node
    if node.op_type != other.op_type:
        return False
    if written_meaning(node) == written_meaning(other):
        return True
    own, theirs = state.context.registry.find(node), state.context.registry.find(other)
    if own is None or theirs is None or not partner.encoded:
        return False
    offered = all(not mine or its for mine, its in zip_longest(node.outputs, other.outputs))
    return offered and encoded_meaning(node, own) == encoded_meaning(other, theirs)


def operand_pairs(state: ProofState, right: int, partner: AnalysedNode) -> list[tuple[Value, Value]]:
    """The values that must be equal for congruence. Refuses if one side has an input that the other lacks."""
    own, others = state.operands[right], partner.operands
    inputs, other_inputs = len(state.right.nodes[right].inputs), len(partner.node.inputs)
    encoding = state.context.registry.find(partner.node) if partner.encoded else None
    given, captured = zip_longest(own[:inputs], others[:other_inputs]), zip_longest(own[inputs:], others[other_inputs:])
    pairs = []
    for slot, (a, b) in enumerate([*given, *captured]):
        if a and b:
            pairs.append((a, b))
        elif a or (b and not (encoding and slot in encoding.zero_if_omitted and b.is_zero)):
            raise Refused("an input is omitted on one side only")
    return pairs


def match(state: ProofState, step: Match) -> None:
    """The right node runs because the left one does, and gives the same outputs."""
    entered = state.entered.get(step.right)
    if step.left < 0 or (entered is None and step.right != state.next_node):
        raise Refused("no such node is left to match")
    node, partner = state.right.nodes[step.right], state.left_nodes[step.left]
    if not means_the_same(state, step.right, partner):
        raise Refused(f"{node.id} and {partner.node.id} do not mean the same")
    if partner.random and partner in state.drawn:
        raise Refused("a random draw pairs with one draw only")
    if entered and any(loop in state.related for loop in entered.recurrences):
        raise Refused("an induction has been relied on, so its goals must be shown")
    # Attributes and the constants of subgraphs were compared as stored. Once analysed, they must stay so.
    keep = {*entered.uses, *partner.uses} if entered else set()
    for operand, counterpart in operand_pairs(state, step.right, partner):
        unread = entered is None and operand.weight is not None
        keep |= state.cuts.uses_to_keep(operand, counterpart, unread=unread)
    state.ledger.keep_stored(keep)
    state.is_midway = True
    if partner.random:
        state.drawn.add(partner)
    if entered is None:
        state.matched[step.right] = step.left
        state.advance(partner.outputs)
        return
    if len(entered.sizes) == len(partner.sizes) and entered.encoded == partner.encoded and not entered.inner:
        state.rebound |= {own: read(other) for own, other in zip(entered.sizes, partner.sizes, strict=True)}
    for own, other in zip(entered.outputs, partner.outputs, strict=False):
        if own and other and own in entered.values and own.weight is None and own not in state.merged:
            if entered.inner and not (own.any_rank or other.any_rank):
                sizes = zip(own.shape or (), other.shape or (), strict=True)
                state.rebound |= {n.data: m for n, m in sizes if n.op == "read" and n.data in entered.sizes}
            state.merge(own, other)
    state.not_known_to_run.pop(step.right, None)
    state.opaque.pop(step.right, None)


def enter(state: ProofState, step: Enter) -> None:
    """The right node gets values of its own, and owes its run conditions."""
    if step.right != state.next_node:
        raise Refused(f"right node {step.right} is not next")
    node, origin = state.right.nodes[step.right], Origin.of_node("right", step.right)
    operands = [value and state.cuts.find(value) for value in state.operands[step.right]]
    analysed = analyse_node(state.context, origin, node, operands, state.hints)
    state.is_midway = True
    state.entered[step.right] = state.context.record(analysed)
    with state.admitting_amplification():
        state.ledger.note_node(analysed)
    goals = tuple(condition for condition in analysed.conditions if not state.context.sizes.known(condition.claim))
    if analysed.opaque or analysed.recurrences:  # A loop is known to end only once it is related to a left one.
        state.opaque[step.right] = None
    if goals or step.right in state.opaque:
        state.not_known_to_run[step.right] = goals
    state.advance(analysed.outputs)
