"""All that the accepted steps have established. It is private to the kernel: only the steps change it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import MappingProxyType

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import Symbol, Term, read
from onnxproof.algebra.trace import Trace
from onnxproof.algebra.unsimplified import simplifications
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.declarations import Declarations
from onnxproof.analysis.nodes import Names, declared_types, name_outputs, read_operands
from onnxproof.analysis.values import AnalysedNode, Recurrence, Value, unknown
from onnxproof.kernel.allowance import Deviation, Leeway, least_precision
from onnxproof.kernel.cuts import Cuts
from onnxproof.kernel.goals import through_view
from onnxproof.kernel.interface import Interface
from onnxproof.kernel.ledger import Amplified, RoundingLedger
from onnxproof.kernel.lemmas import Lemmas
from onnxproof.kernel.steps import Fact, Proof, Refused, View
from onnxproof.smt.solver import Solver


@dataclass(frozen=True)
class Shown:
    """A proof that the kernel has checked, with all that it takes to carry it over to goals of the same form."""

    proof: Proof
    queries: Mapping[str, Fact]
    undecided: int
    symbols: Sequence[Symbol]  # Those of the goals' form, in order.
    particular: frozenset[Symbol]  # It rests on a run condition of these, or on one of their elements.
    replaced: Mapping[Symbol, Term]
    stored_facts: Sequence[Fact]
    read: Sequence[Symbol]  # The uses of constants that it reads.
    leeway: Leeway


class ProofState:
    """It copies what it needs of the baseline and the interface, since the search can reach those."""

    def __init__(self, baseline: Baseline, interface: Interface, solver: Solver) -> None:
        self.solver, self.context = solver, baseline.context.fork(solver)
        self.left_nodes, self.givens = tuple(baseline.nodes), tuple(baseline.givens)
        self.left, self.left_names = baseline.graph, dict(baseline.scope)
        self.left_outputs = {name: baseline.outputs[name] for name in interface.outputs}
        self.output_names = dict(interface.outputs)
        self.right = interface.right.graph
        self.precision = max(least_precision(self.left), least_precision(self.right))  # The coarsest that both use.
        self.hints = declared_types(self.right)
        self.ledger = RoundingLedger()
        for analysed in dict.fromkeys(self.left_nodes):
            self.ledger.note_node(analysed)
        self.merged: dict[Value, Value] = {}
        self.rebound: dict[Symbol, Term] = {}
        views = MappingProxyType(self.merged), MappingProxyType(self.rebound)
        self.cuts = Cuts(*views, self.ledger.chosen, self.ledger.exact)
        self.admitted = [*interface.mismatches, *interface.doubts]  # While there is one, nothing is proven.
        self.entered: dict[int, AnalysedNode] = {}
        self.matched: dict[int, int] = {}  # Right nodes that were not entered, with the positions of their partners.
        self.not_known_to_run: dict[int, tuple[Condition, ...]] = {}  # Entered nodes, with the goals that they owe.
        self.opaque: dict[int, None] = {}  # Those of them whose goals are not all known.
        self.drawn: set[AnalysedNode] = set()  # Random left nodes that have a partner.
        self.shown: dict[Hashable, Shown] = {}  # The latest proof of each form of goals.
        self.deviations: dict[Hashable, Deviation] = {}  # By stored tensor and replacement, since layers share them.
        self.node_queries: dict[Trace, Mapping[str, Fact]] = {}
        self.unconfirmed: list[str] = []  # Like `admitted`, but more often a consequence than a cause.
        self.undecided = 0  # Simplifications for which the constructors are trusted, as the solver gave no answer.
        self.related: dict[Recurrence, Recurrence] = {}  # From right recurrences to left ones.
        self.names: Names = {**self.right.constants, **self.right.defaults, **interface.determined}
        self.own_inputs = frozenset(interface.unread)
        self.names |= {name: baseline.inputs[partner] for name, partner in interface.inputs.items()}
        for place, port in enumerate(self.right.inputs):
            if port.name not in self.names:
                self.names[port.name] = self.context.add(unknown(Origin.of_own_input("right", place), port.name, port))
        self.operands: list[tuple[Value | None, ...]] = []  # Of the right nodes, up to the next one.
        self.right_outputs: dict[str, Value] = {}  # Once no node is left.
        self.next_node = 0
        self._name_what_is_next()
        self.is_midway = False  # Each step sets this before its first change. Only `Kernel.apply` clears it.

    def advance(self, outputs: Sequence[Value | None]) -> None:
        name_outputs(self.right.nodes[self.next_node], outputs, self.names)
        self.next_node += 1
        self._name_what_is_next()

    def _name_what_is_next(self) -> None:
        """Makes the next node's constants, or at the end the outputs, available to steps that cite them."""
        context = self.context
        if self.next_node < len(self.right.nodes):
            origin = Origin.of_node("right", self.next_node)
            self.operands.append(read_operands(context, origin, self.right.nodes[self.next_node], self.names))
            for value in filter(None, self.operands[-1]):
                if value.weight is not None:
                    context.add(value)
        else:
            for place, port in enumerate(self.right.outputs):
                held = context.operand(Origin.of_output("right", place), port.name, self.names[port.name])
                self.right_outputs[port.name] = context.add(held)
            analysed = {right: self.left_nodes[left] for right, left in self.matched.items()} | self.entered
            self.admitted += Declarations(
                context, self.left, self.left_names, self.right, self.names, analysed, self.own_inputs
            ).doubts()
            self._confirm_analysis()

    def _confirm_analysis(self) -> None:
        """Has the solver confirm what was simplified while the encodings ran, for each node that has no partner."""
        partners = set(self.matched.values())
        unmatched = (analysed for place, analysed in enumerate(self.left_nodes) if place not in partners)
        for analysed in (*unmatched, *self.entered.values()):
            for trace in (node.trace for node in (analysed, *analysed.inner)):
                if trace not in self.node_queries and not (self.admitted or self.unconfirmed):
                    lemmas = Lemmas(self.context, self.solver, dict[str, Fact]().__getitem__)
                    try:
                        lemmas.confirm(simplifications(trace))
                    except Refused as cause:
                        self.unconfirmed.append(f"the analysis of {analysed.node.id} is not confirmed: {cause}")
                    self.node_queries[trace] = MappingProxyType(lemmas.queries)
                    self.undecided += lemmas.undecided

    def pair(self, value_id: str, representative_id: str) -> tuple[Value, Value]:
        """Two values that may merge. Since merges only go back, nothing is ever shown by way of itself."""
        value, representative = self.context.values[value_id], self.context.values[representative_id]
        if representative.origin.side == "right" or representative.serial >= value.serial:
            raise Refused("a value can merge only into an earlier value of the left model")
        if self.cuts.is_cut(value):
            raise Refused(f"{value.name} is a cut already")
        return value, representative

    def admit(self, reason: str) -> None:
        self.admitted.append(reason)
        self.ledger.forget_rounding()

    @contextmanager
    def admitting_amplification(self) -> Iterator[None]:
        """For a step that cannot be taken back, or without which the sweep cannot go on. The claim is then lost."""
        try:
            yield
        except Amplified as cause:
            self.admit(str(cause))

    def merge(self, value: Value, representative: Value, view: View | None = None) -> None:
        """From here on, the value is read as its representative."""
        with self.admitting_amplification():
            self.ledger.note_merge(value, representative)
        if view is None:
            self.merged[value] = representative
        for item, other in zip(value.items or (), map(self.cuts.find, representative.items or ()), strict=False):
            if item not in self.merged and item.serial > other.serial:
                self.merge(item, other)
        # An admitted merge may join values that have nothing in common, and then no symbol can be rewritten.
        same_rank = view is not None or len(value.shape or ()) == len(representative.shape or ())
        alike = (value.dtype, value.any_rank) == (representative.dtype, representative.any_rank)
        if value.symbols and representative.element and alike and same_rank:
            padding = tuple(map(self._padding, value.element)) if view else ()
            parts = zip(value.element, through_view(value, representative, view, padding), strict=True)
            self.rebound |= {own.data: part for own, part in parts if own.op == "read"}

    def _padding(self, part: Term) -> Term:
        """What a view leaves out of a value: a symbol of which no more is known than of the value's own."""
        if part.op != "read":
            return part
        name, label = part.data.name + ":padding", part.data.label + ":padding"
        copy = replace(part.data, name=name, label=label, part="padding", definition=None, computed=None)
        self.context.declare([copy])
        return read(copy, axes(copy.shape))
