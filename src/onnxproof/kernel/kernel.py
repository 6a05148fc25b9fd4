"""The kernel: takes proof steps one by one, and says at the end whether they prove the claim.

The left model is analysed whole. Right nodes are taken in order: each is matched with a left node or entered.
A right value only ever merges into a left one, so what is shown of it rests on what is upstream of it alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from onnxproof.algebra.exactness import RoundingAmplified
from onnxproof.algebra.rewriting import Rewriter
from onnxproof.algebra.scalars import all_of, implies
from onnxproof.algebra.scope import Condition, Unsupported
from onnxproof.algebra.terms import Symbol, read
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline, declared_types
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.declarations import Declarations
from onnxproof.analysis.meaning import encoded_meaning, without_body, written_meaning
from onnxproof.analysis.nodes import analyse_node
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import AnalysedNode, Iteration, Value
from onnxproof.kernel.cuts import Cuts, uses_in
from onnxproof.kernel.goals import equality
from onnxproof.kernel.interface import Interface
from onnxproof.kernel.lemmas import Lemmas
from onnxproof.kernel.steps import Enter, Equal, Fact, Match, Proof, ProofStep, Refused, Runs, View
from onnxproof.kernel.stored import Deviation, check_rounding
from onnxproof.kernel.vacuity import exhibit_sizes
from onnxproof.model.graph import Model, Weight
from onnxproof.smt.solver import Solver


@dataclass
class Accepted:
    """A step, with what the kernel relied on for it."""

    step: ProofStep
    queries: dict[str, Fact] = field(default_factory=dict)
    deviations: dict[Symbol, Deviation] = field(default_factory=dict)


def rewritten(condition: Condition | Fact, rewrite: Rewriter) -> Fact:
    return Fact(tuple(map(rewrite, condition.variables)), rewrite(condition.claim))


class Kernel:
    def __init__(self, left: Model, right: Model, claim: Claim, registry: Registry, solver: Solver) -> None:
        self.left, self.right, self.claim, self.solver = left, right, claim, solver
        self.interface = Interface(left, right, claim)
        self.context = AnalysisContext(registry, SizeFacts(solver), claim.block_size)
        self.baseline = Baseline(self.context, left.graph, claim, self.interface.fixed, tight=True)
        self.left_outputs = {name: self.baseline.output(name) for name in self.interface.outputs}
        self.example_sizes = exhibit_sizes(self.baseline, solver, left.name)
        self.interface.check_declarations(self.baseline)
        self.cuts = Cuts(self.context)
        self.accepted: list[Accepted] = []
        self.gaps = [*self.interface.mismatches, *self.interface.doubts]  # While there is one, nothing is proven.
        if self.example_sizes is None:
            self.gaps.append("no sizes were found at which the left model runs")
        self.entered: dict[int, AnalysedNode] = {}
        self.not_known_to_run: dict[int, tuple[Condition, ...]] = {}
        self.opaque: set[int] = set()  # Entered nodes whose run conditions are not all known.
        self.next_node = 0
        self.scope: dict[str, Value | Weight] = {**right.graph.constants, **right.graph.defaults}
        self.scope |= {name: self.baseline.inputs[partner] for name, partner in self.interface.inputs.items()}
        for place, port in enumerate(right.graph.inputs):
            if port.name not in self.scope:
                self.scope[port.name] = self.context.unknown(f"R-in{place}", port.name, port)
        self._hints = declared_types(right.graph)
        self._operands: dict[str, Value] = {}
        self._drawn: set[AnalysedNode] = set()
        self._round_partners: dict[str, str] = {}  # For each right round, the left one in which it has cuts, if any.
        self._name_what_is_next()

    def _operand(self, id: str, name: str) -> Value:
        if id not in self._operands:
            self._operands[id] = self.context.operand(id, name, self.scope[name])
        return self._operands[id]

    def operands(self, right: int) -> list[Value | None]:
        """What a right node reads. It must be the next node, or an earlier one."""
        if not 0 <= right <= self.next_node or right >= len(self.right.graph.nodes):
            raise Refused(f"right node {right} is not next")
        node = self.right.graph.nodes[right]
        names = enumerate((*node.inputs, *node.captures))
        return [self._operand(f"R{right}<{slot}", name) if name else None for slot, name in names]

    def right_output(self, name: str) -> Value:
        return self._operand(f"R>{[port.name for port in self.right.graph.outputs].index(name)}", name)

    def _name_what_is_next(self) -> None:
        """Makes the next node's constants, or at the end the outputs, available to steps that cite them."""
        if self.next_node < len(self.right.graph.nodes):
            self.operands(self.next_node)
        else:
            for name in self.interface.outputs.values():
                self.right_output(name)

    def apply(self, step: ProofStep) -> Accepted:
        """Raises Refused unless the step holds."""
        accepted = Accepted(step)
        try:
            if isinstance(step, Match):
                self._match(step)
            elif isinstance(step, Enter):
                self._enter(step.right)
            elif isinstance(step, Runs):
                self._runs(step, accepted)
            else:
                self._equal(step, accepted)
        except (TypeError, ValueError, LookupError, Unsupported) as cause:
            raise Refused(f"the step is malformed ({type(cause).__name__}: {cause})") from cause
        self.accepted.append(accepted)
        return accepted

    def _advance(self, outputs: Sequence[Value | None]) -> None:
        node = self.right.graph.nodes[self.next_node]
        self.scope |= {name: value for name, value in zip(node.outputs, outputs, strict=False) if name and value}
        self.next_node += 1
        self._name_what_is_next()

    def _match(self, step: Match) -> None:
        entered = self.entered.get(step.right)
        if step.left < 0 or (entered is None and step.right != self.next_node):
            raise Refused("no such node is left to match")
        node, partner = self.right.graph.nodes[step.right], self.baseline.nodes[step.left]
        if not self.means_the_same(step.right, partner):
            raise Refused(f"{node.id} and {partner.node.id} do not mean the same")
        if partner.random and partner in self._drawn:
            raise Refused("a random draw pairs with one draw only")
        rounds = self._rounds_to_compare(step.right, partner)
        keep = {use for use in (*entered.uses, *partner.uses) if not (rounds and "/" in use.name)} if entered else set()
        for operand, counterpart in self.operand_pairs(step.right, partner):
            unread = entered is None and operand.id.startswith(f"R{step.right}<")
            keep |= self.cuts.uses_to_keep(operand, counterpart, unread=unread)
        self.cuts.keep_stored(keep)
        self._drawn.add(partner)
        if entered is None:
            self._advance(partner.outputs)
            return
        if len(entered.sizes) == len(partner.sizes) and entered.encoded == partner.encoded:
            self.cuts.rebound |= {own: read(other) for own, other in zip(entered.sizes, partner.sizes, strict=True)}
        for own, other in zip(entered.outputs, partner.outputs, strict=False):
            if own and other and own.producer is entered and own not in self.cuts.merged:
                self.cuts.merge(own, other)
        self.not_known_to_run.pop(step.right, None)
        self.opaque.discard(step.right)
        if rounds and (conditions := self._conditions_to_show(*rounds)):
            self.not_known_to_run[step.right] = conditions

    def _rounds_to_compare(self, right: int, partner: AnalysedNode) -> tuple[Iteration, Iteration] | None:
        """The rounds of two loops that have the same inputs in each, if their bodies are not written alike."""
        own = self.entered[right].round if right in self.entered else None
        other = partner.round
        if own is None or other is None or own.inputs != other.inputs or len(own.outputs) != len(other.outputs):
            return None
        if self._round_partners[own.id] not in ("", other.id):
            return None
        return None if written_meaning(self.right.graph.nodes[right]) == written_meaning(partner.node) else (own, other)

    def _conditions_to_show(self, own: Iteration, other: Iteration) -> tuple[Condition, ...]:
        """What it takes for the right body to run in each round in which the left one does."""
        over_cuts = self.cuts.unfolding(())
        met = [rewritten(condition, over_cuts) for condition in other.conditions if condition.necessary]
        granted = all_of(fact.claim for fact in met if not fact.variables)
        goals = (c for c in own.conditions if rewritten(c, over_cuts) not in met)
        return tuple(replace(condition, claim=implies(granted, condition.claim)) for condition in goals)

    def means_the_same(self, right: int, partner: AnalysedNode) -> bool:
        """Whether a right node, given the left node's operands, computes outputs that the left node has."""
        node, other = self.right.graph.nodes[right], partner.node
        if node.op_type != other.op_type:
            return False
        if written_meaning(node) == written_meaning(other):
            return True
        own, theirs = self.context.registry.find(node), self.context.registry.find(other)
        if own is None or theirs is None or not partner.encoded:
            return False
        if self._rounds_to_compare(right, partner):
            node, other = without_body(node), without_body(other)
        offered = all(not mine or its for mine, its in zip_longest(node.outputs, other.outputs))
        return offered and encoded_meaning(node, own) == encoded_meaning(other, theirs)

    def operand_pairs(self, right: int, partner: AnalysedNode) -> list[tuple[Value, Value]]:
        """The values that must be equal for congruence. Refuses if one side has an input that the other lacks."""
        node, own, others = self.right.graph.nodes[right], self.operands(right), partner.operands
        inputs, other_inputs = len(node.inputs), len(partner.node.inputs)
        encoding = self.context.registry.find(partner.node) if partner.encoded else None
        pairs = []
        given = zip_longest(own[:inputs], others[:other_inputs])
        rounds = self._rounds_to_compare(right, partner)
        inner = (rounds[0].outputs, rounds[1].outputs) if rounds else (own[inputs:], others[other_inputs:])
        for slot, (a, b) in enumerate([*given, *zip_longest(*inner)]):
            if a and b:
                pairs.append((a, b))
            elif a or (b and not (encoding and slot in encoding.zero_if_omitted and b.is_zero)):
                raise Refused("an input is omitted on one side only")
        return pairs

    def _enter(self, right: int) -> None:
        if right != self.next_node:
            raise Refused(f"right node {right} is not next")
        operands = [value and self.cuts.find(value) for value in self.operands(right)]
        node = self.right.graph.nodes[right]
        try:
            step = analyse_node(self.context, f"R{right}", node, operands, self._hints)
        except RoundingAmplified as cause:
            self.gaps.append(f"{cause} is rounded, and reaches {node.operator}, which makes rounding matter")
            for use in self.cuts.chosen:
                use.replaced = False
            step = analyse_node(self.context, f"R{right}", node, operands, self._hints)
        self.entered[right] = step
        if step.round is not None:
            self._round_partners[step.round.id] = ""
        open_conditions = tuple(c for c in step.conditions if not self.context.sizes.known(c.claim))
        if step.opaque:
            self.opaque.add(right)
        if step.opaque or open_conditions:
            self.not_known_to_run[right] = open_conditions
        self._advance(step.outputs)

    def _runs(self, step: Runs, accepted: Accepted) -> None:
        if step.right in self.opaque:
            raise Refused("an opaque node is known to run only if it is congruent to a left node")
        self._prove(self.not_known_to_run[step.right], step.proof, accepted)()
        del self.not_known_to_run[step.right]

    def _equal(self, step: Equal, accepted: Accepted) -> None:
        later, earlier = self.context.values[step.later], self.context.values[step.earlier]
        self._check_order(later, earlier)
        if not self.may_stand_for(later, earlier):
            raise Refused(f"{earlier.name} lies in a body that may never run")
        commit = self._prove(equality(later, earlier, step.view).goals, step.proof, accepted)
        rounded = [use for use, deviation in accepted.deviations.items() if not deviation.exact]
        self.cuts.check_amplification(later, earlier, rounded)
        commit()
        self.cuts.merge(later, earlier, step.view)
        if earlier.guards:
            self._round_partners[later.guards[0]] = earlier.guards[0]

    def may_stand_for(self, later: Value, earlier: Value) -> bool:
        """A value in a body that does not run may read out of range, so it serves only to compare that body."""
        if not earlier.guards:
            return True
        if len(earlier.guards) > 1 or not later.guards:
            return False
        right, left = later.guards[0], earlier.guards[0]
        return self._round_partners.get(right) in ("", left)

    def _check_order(self, later: Value, earlier: Value) -> None:
        if earlier.id.startswith("R") or earlier.serial >= later.serial:
            raise Refused("a value can merge only into an earlier value of the left model")
        if later in self.cuts.merged or any(symbol in self.cuts.rebound for symbol in later.symbols):
            raise Refused(f"{later.name} is a cut already")

    def _prove(self, goals: Sequence[Condition | Fact], proof: Proof, accepted: Accepted) -> Callable[[], None]:
        """Checks a proof. What it chose for the constants counts once the returned function is called."""
        replacements = {self.context.symbols[id]: exact for id, exact in proof.replacements}
        for use, exact in replacements.items():
            if use in self.cuts.chosen:
                raise Refused(f"an earlier step relies on the value of {use.label}")
            accepted.deviations[use] = check_rounding(use, exact, self.context.constants.types, self.solver.check_time)
            if use.pinned and not accepted.deviations[use].exact:
                raise Refused(f"{use.label} is rounded, and reaches an operator that makes rounding matter")
        unfold = self.cuts.unfolding({self.context.values[id] for id in proof.through})
        resolve = self.cuts.resolving(replacements)
        relied_on: set[Symbol] = set()

        def resolved(fact: Fact) -> Fact:
            relied_on.update(uses_in([*fact.variables, fact.claim]))
            return rewritten(fact, resolve)

        lemmas = Lemmas(
            self.context, self.solver, lambda name: resolved(rewritten(self.baseline.givens[int(name)], unfold))
        )
        for number, lemma in enumerate(proof.lemmas):
            try:
                lemmas.add(lemma)
            except Refused as refusal:
                refusal.args = (f"lemma {number} ({lemma.rule}): {refusal}",)
                raise
        for goal, citations in zip(goals, proof.citations, strict=True):
            lemmas.show(resolved(rewritten(goal, unfold)), citations)
        accepted.queries = lemmas.queries

        def commit() -> None:
            self.cuts.chosen |= {use: None for use in relied_on if use not in self.cuts.chosen} | replacements
            for use, deviation in accepted.deviations.items():
                use.replaced = not deviation.exact

        return commit

    def take_as_equal(self, later: Value, earlier: Value, view: View | None = None) -> None:
        """Goes on past a difference. Later steps then hold relative to it, and the claim is not proven."""
        self._check_order(later, earlier)
        self.gaps.append(f"{later.name} is not shown to equal {earlier.name}")
        for use in self.cuts.chosen:
            use.replaced = False
        self.cuts.merge(later, earlier, view)

    def outstanding(self) -> list[str]:
        """What is still needed for the claim. It is proven exactly if this is empty."""
        nodes = self.right.graph.nodes
        if self.next_node < len(nodes):
            return [*self.gaps, f"the right node {nodes[self.next_node].id} is not covered"]
        needed = [*self.gaps, *(f"the right node {nodes[i].id} is not known to run" for i in self.not_known_to_run)]
        needed += Declarations(self.baseline, self.right.graph, self.scope).doubts()
        for left, right in self.interface.outputs.items():
            try:
                self.cuts.keep_stored(self.cuts.uses_to_keep(self.right_output(right), self.left_outputs[left]))
            except Refused:
                needed.append(f"the output {left} is not shown to be the same")
        return needed
