"""The kernel: takes proof steps one by one, and says at the end whether they prove the claim.

The left model is analysed whole. Right nodes are taken in order: each is matched with a left node or entered.
A right value only ever merges into a left one, so what is shown of it rests on what is upstream of it alone.

`apply` is the only way to change what has been established. All else here is a view that cannot be written to.
"""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from onnxproof.algebra.rewriting import check_binders
from onnxproof.algebra.scope import Condition, Unsupported
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.constants import Constants
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import AnalysedNode, Recurrence, Value
from onnxproof.kernel import congruence, induction, merging
from onnxproof.kernel.allowance import Deviation
from onnxproof.kernel.cuts import Cuts
from onnxproof.kernel.interface import Interface
from onnxproof.kernel.state import ProofState
from onnxproof.kernel.steps import Admit, Enter, Equal, Fact, Induct, Match, Proof, ProofStep, Refused, Runs, terms_of
from onnxproof.kernel.vacuity import exhibit_sizes
from onnxproof.model.graph import Model, Weight
from onnxproof.smt.solver import OffTheRecord, Solver

_CUT_SHORT = "a step of the proof was cut short"


@dataclass(frozen=True)
class Accepted:
    """A step, with what the kernel relied on for it."""

    step: ProofStep
    proof: Proof | None = None  # Its own, or the one that it repeats.
    queries: Mapping[str, Fact] = field(default_factory=dict)
    deviations: Mapping[Symbol, Deviation] = field(default_factory=dict)
    replaced: Mapping[Symbol, Term] = field(default_factory=dict)  # What each of those uses stands for.


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Kernel:
    left: Model
    right: Model
    claim: Claim
    solver: Solver
    interface: Interface
    baseline: Baseline
    assumptions: tuple[str, ...]  # All that the verdict rests on, as it is printed.
    example_sizes: Mapping[str, int] | None
    context: AnalysisContext
    cuts: Cuts
    left_outputs: Mapping[str, Value]
    scope: Mapping[str, Value | Weight]  # What each name of the right graph holds so far.
    entered: Mapping[int, AnalysedNode]
    not_known_to_run: Mapping[int, tuple[Condition, ...]]
    opaque: Collection[int]
    related: Mapping[Recurrence, Recurrence]
    _state: ProofState
    _accepted: list[Accepted]

    def __init__(self, left: Model, right: Model, claim: Claim, registry: Registry, solver: Solver) -> None:
        interface = Interface(left, right, claim)
        constants = Constants([left.graph, right.graph])
        context = AnalysisContext(registry, SizeFacts(solver), claim.block_size, constants=constants)
        baseline = Baseline(context, left.graph, interface.left_claim, interface.fixed, tight=True)
        sizes = exhibit_sizes(baseline, solver, left.name)
        interface.check_declarations(baseline)
        state = ProofState(baseline, interface, solver)
        if sizes is None:
            state.admit("no sizes were found at which the left model runs")
        vars(self).update(
            left=left,
            right=right,
            claim=claim,
            solver=solver,
            interface=interface,
            baseline=baseline,
            assumptions=tuple(interface.assumptions(registry)),
            example_sizes=None if sizes is None else MappingProxyType(sizes),
            context=state.context.read_only(OffTheRecord(solver)),
            cuts=state.cuts,
            left_outputs=MappingProxyType(state.left_outputs),
            scope=MappingProxyType(state.names),
            entered=MappingProxyType(state.entered),
            not_known_to_run=MappingProxyType(state.not_known_to_run),
            opaque=state.opaque.keys(),
            related=MappingProxyType(state.related),
            _state=state,
            _accepted=[],
        )

    def apply(self, step: ProofStep) -> Accepted:
        """Raises Refused unless the step holds. A step that is refused changes nothing.

        One that is cut short once it has begun to change the state, as when time runs out, loses the claim.
        """
        state, accepted = self._state, Accepted(step)
        if state.is_midway:
            state.admit(_CUT_SHORT)
        try:
            for term in terms_of(step):
                # A symbol carries facts, so a step must not bring one of its own.
                if any(state.context.symbols.get(symbol.name) is not symbol for symbol in term.symbols):
                    raise Refused("the step mentions a symbol that the models do not have")
                check_binders(term)
            if isinstance(step, Match):
                congruence.match(state, step)
            elif isinstance(step, Enter):
                congruence.enter(state, step)
            elif isinstance(step, Runs | Equal):
                checked = (
                    merging.prove_runs(state, step) if isinstance(step, Runs) else merging.prove_equal(state, step)
                )
                accepted = Accepted(
                    step, checked.shown.proof, checked.shown.queries, checked.deviations, checked.replaced
                )
            elif isinstance(step, Induct):
                induction.induct(state, step)
            else:
                _admit(state, step)
        except (TypeError, ValueError, LookupError, Unsupported) as cause:
            raise Refused(f"the step is malformed ({type(cause).__name__}: {cause})") from cause
        self._accepted.append(accepted)
        state.is_midway = False
        return accepted

    def open_obligations(self) -> list[str]:
        """What is still needed for the claim. It is proven exactly if this is empty."""
        state, nodes = self._state, self._state.right.nodes
        if state.is_midway:
            return [*state.admitted, _CUT_SHORT]
        if state.next_node < len(nodes):
            return [*state.admitted, f"the right node {nodes[state.next_node].id} is not covered"]
        needed = [
            *state.admitted,
            *(f"the right node {nodes[i].id} is not known to run" for i in state.not_known_to_run),
        ]
        for left, right in state.output_names.items():
            try:
                state.ledger.check_stored(state.cuts.uses_to_keep(state.right_outputs[right], state.left_outputs[left]))
            except Refused:
                needed.append(f"the output {left} is not shown to be the same")
        return needed + state.unconfirmed

    @property
    def accepted(self) -> tuple[Accepted, ...]:
        return tuple(self._accepted)

    @property
    def admitted(self) -> tuple[str, ...]:
        """Why the claim can no longer be proven, whatever steps follow."""
        return tuple(self._state.admitted)

    @property
    def undecided_simplifications(self) -> int:
        return self._state.undecided + len(self.solver.undecided)

    @property
    def next_node(self) -> int:
        return self._state.next_node

    def queries_of(self, analysed: AnalysedNode) -> dict[str, Fact]:
        """Those that confirm a node's analysis. They are asked once no right node is left."""
        asked = (self._state.node_queries.get(node.trace, {}) for node in (analysed, *analysed.inner))
        return {text: fact for queries in asked for text, fact in queries.items()}

    def operands(self, right: int) -> tuple[Value | None, ...]:
        """What a right node reads. It must be the next node, or an earlier one."""
        return self._state.operands[right]

    def right_output(self, name: str) -> Value:
        """It is known once no right node is left."""
        return self._state.right_outputs[name]

    def means_the_same(self, right: int, partner: AnalysedNode) -> bool:
        return congruence.means_the_same(self._state, right, partner)

    def operand_pairs(self, right: int, partner: AnalysedNode) -> list[tuple[Value, Value]]:
        return congruence.operand_pairs(self._state, right, partner)

    def exact_in(self, value: Value, representative: Value) -> Container[Symbol]:
        return merging.exact_in(self._state, value, representative)


def _admit(state: ProofState, step: Admit) -> None:
    value, representative = state.pair(step.value, step.representative)
    state.admit(f"{value.name} is not shown to equal {representative.name}")
    state.merge(value, representative, step.view)
