"""A sweep in which a language model chooses the anchors. All else is the default route's.

A proposal is only ever handed to the prover. One that is refused says nothing about the models, since a wrong anchor
differs by construction; so it never becomes a region, and a mismatch that the model cannot close goes to fingerprints.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from onnxproof.align.fingerprints import agree
from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import Value, is_right, node_of
from onnxproof.errors import InputError
from onnxproof.kernel.kernel import Kernel
from onnxproof.llm.dialogue import Dialogue, Proposal
from onnxproof.llm.windows import Side, Window
from onnxproof.model.graph import Weight
from onnxproof.smt.solver import Solver


@dataclass(eq=False)
class _Awaited:
    """A proposal whose right value the sweep has yet to reach."""

    start: Value
    dialogue: Dialogue
    proposal: Proposal
    inside: set[str]  # The right values on the way there.


class GuidedSweep(Sweep):
    def __init__(
        self, kernel: Kernel, converse: Callable[[Callable[[int, int], Window]], Dialogue], source: str, *, unroll: bool
    ) -> None:
        super().__init__(kernel, by_fingerprint, unroll=unroll)
        self._converse, self._source = converse, source
        self._awaited: dict[str, _Awaited] = {}
        self.mismatch_count = 0
        self.given_up: set[Value] = set()  # The values at which those mismatches start that the model did not close.

    def choose_anchor(self, value: Value) -> None:
        if not self.flow.is_pending(value):
            return
        if awaited := self._awaited.pop(value.name, None):
            self._pursue(awaited.start, awaited.dialogue, awaited.proposal)
        elif not any(value.name in awaited.inside for awaited in self._awaited.values()):
            cone, ends = self.flow.pending_cone([value])
            hopeless = (v for v in cone if v in self.given_up or (not v.definition and self.flow.is_pending(v)))
            if not ends or any(v is value or v not in self.flow.explained for v in hopeless):
                super().choose_anchor(value)
            else:
                self.mismatch_count += 1
                dialogue = self._converse(partial(self._window, value))
                self._pursue(value, dialogue, dialogue.propose())

    def _pursue(self, start: Value, dialogue: Dialogue, proposal: Proposal | None) -> None:
        while proposal is not None:
            if proposal.right not in self.kernel.scope:
                inside = self._right.upstream(proposal.right, node_of(start) or 0)
                self._awaited[proposal.right] = _Awaited(start, dialogue, proposal, inside)
                return
            if self._try(dialogue, proposal):
                return
            proposal = dialogue.propose()
        self.given_up.add(start)
        self.revisit(start)

    def _try(self, dialogue: Dialogue, proposal: Proposal) -> bool:
        left, right = self.kernel.baseline.scope[proposal.left], self.kernel.scope[proposal.right]
        assert isinstance(left, Value) and isinstance(right, Value)
        left, known = self.kernel.cuts.find(left), len(self.goals)
        if not self.flow.is_pending(right):
            dialogue.refuse(proposal, "the right value has a partner already")
        elif not self.same_form(right, left):
            dialogue.refuse(proposal, "their types or shapes differ")
        elif failure := self.anchors.try_pair(right, left):
            seen = self.fingerprints.of(right), self.fingerprints.of(left)
            differ = seen[0] is not None and seen[1] is not None and not agree(*seen)
            why = "no proof was found" + (", and they seem to differ at sample points" if differ else "")
            dialogue.refuse(proposal, why, failure.reason)
        else:
            dialogue.accept(proposal)
            for outcome in self.goals[known:]:
                outcome.source, outcome.confidence = self._source, proposal.answer.confidence
            if node_of(right) != self.kernel.next_node - 1:
                self.revisit(right)
            return True
        return False

    @cached_property
    def _left(self) -> Side:
        return Side("L", self.kernel.left.graph, self.kernel.baseline.scope)

    @cached_property
    def _right(self) -> Side:
        return Side("R", self.kernel.right.graph, _preview(self.kernel))

    def _window(self, start: Value, hops: int, nodes: int) -> Window:
        left, right, kernel, flow = self._left, self._right, self.kernel, self.flow
        cone, ends = flow.pending_cone([start])
        here = node_of(start) or 0
        behind = sorted({place for value in cone if (place := node_of(value)) is not None and place < here})
        behind = behind[len(behind) - min(len(behind), nodes // 3) :]
        ahead = right.readiest(right.downstream([start.name], hops - 1), self.exact.matched)
        right_nodes = sorted([*behind, here, *ahead][:nodes])
        shared = {}
        for name in (name for place in right_nodes for name in (*right.reads(place), *right.writes([place]))):
            held = kernel.scope.get(name)
            if isinstance(held, Value) and not is_right(found := kernel.cuts.find(held)) and found.name in left.ids:
                shared[name] = found.name
        values = {name: kernel.cuts.find(v) for name, v in kernel.baseline.scope.items() if isinstance(v, Value)}
        closed = {p for name, p in left.producers.items() if values.get(name) in flow.explained}
        paired = set(self.exact.pairs.values())
        seeds = set(ends)
        near = left.downstream([name for name, value in values.items() if value in seeds], hops, paired)
        left_nodes = sorted(left.readiest(near - closed, closed | paired)[:nodes])
        entries = dict.fromkeys([*(end.name for end in ends[-nodes:] if end.name in left.ids), *shared.values()])
        return Window(
            left, right, tuple(entries), tuple(left_nodes), tuple(right_nodes), shared, kernel.interface.outputs
        )


def _preview(kernel: Kernel) -> Mapping[str, Value | Weight]:
    """Shapes of right values that the sweep has not reached, from an analysis of their own that no proof uses."""
    graph = kernel.right.graph
    axes = {size for port in graph.inputs for size in port.shape or ()}
    claim = Claim({name: size for name, size in kernel.claim.dims.items() if name in axes})
    context = AnalysisContext(
        kernel.context.registry, SizeFacts(Solver(kernel.solver.deadline)), kernel.context.block_size
    )
    try:
        return Baseline(context, graph, claim, list(graph.defaults)).scope
    except InputError:
        return {}
