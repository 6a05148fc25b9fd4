"""Analyses a loop that is not unrolled: its body once, on symbols that stand for the states of any round."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.rewriting import unfolder
from onnxproof.algebra.scalars import implies, maximum
from onnxproof.algebra.scope import Condition, Round, Rounds, Unsupported, entered
from onnxproof.algebra.tensors import Tensor
from onnxproof.algebra.terms import BINDERS, TRUE, Term, expect, subterms, var
from onnxproof.analysis.node_scope import NodeScope
from onnxproof.analysis.values import Emitted, Recurrence, State, Value, new_size, symbolic, varies_with


@dataclass(frozen=True)
class _Invariant:
    """What is taken to hold of a state in every round. The loop is analysed again until one round keeps it all."""

    sizes: tuple[Term | None, ...]  # None for an axis whose size changes.
    finite: bool
    constant: bool  # No data reaches it, so what it decides is decided as its own type computes it.
    unchanged: bool = False  # The state is its initial value throughout.

    @classmethod
    def of(cls, value: Value) -> _Invariant:
        return cls(value.shape or (), value.is_finite, value.is_constant)

    def kept_by(self, current: Value, following: Value) -> _Invariant:
        if following.dtype is not current.dtype or following.any_rank or len(following.shape or ()) != len(self.sizes):
            raise Unsupported("a carried value whose type or rank changes")
        sizes = tuple(n if n is m else None for n, m in zip(self.sizes, following.shape or (), strict=True))
        finite, constant = self.finite and following.is_finite, self.constant and following.is_constant
        return replace(self, sizes=sizes, finite=finite, constant=constant)


def analyse_recurrence(
    outer: NodeScope, rounds: Rounds, initial: Sequence[Tensor], step: Round
) -> tuple[list[Tensor], list[Tensor]]:
    """The final states and the stacked outputs. `scope.recurrence` describes the arguments."""
    expect("bool", rounds.start)
    firsts = [_tensor_value(outer, tensor, "an initial state") for tensor in initial]
    origin = outer.fresh_origin()
    invariants = [_Invariant.of(value) for value in firsts]
    stops_early = rounds.limit is None or rounds.start is not TRUE
    while True:
        body = _Round(outer, origin, rounds, stops_early)
        body.analyse(firsts, invariants, step)
        kept = [old.kept_by(*values) for old, *values in zip(invariants, body.current, body.following, strict=True)]
        if any(new.constant != old.constant for new, old in zip(kept, invariants, strict=True)):
            # A state was read as a constant, which may overflow, and data reaches it after all.
            kept = [replace(new, finite=old.finite) for new, old in zip(kept, invariants, strict=True)]
        if kept == invariants and (stops_early or body.again is TRUE):
            # Only now that the invariants hold does a state that this round passes on stay as it is in all rounds.
            passed_on = (after is before for before, after in zip(body.current, body.following, strict=True))
            kept = [replace(old, unchanged=old.unchanged or same) for old, same in zip(kept, passed_on, strict=True)]
            if kept == invariants:
                return _finish(outer, body, firsts, invariants)
        invariants, stops_early = kept, stops_early or body.again is not TRUE


def _tensor_value(scope: NodeScope, tensor: Tensor, name: str, states: Sequence[Value] = ()) -> Value:
    """`states` have no definition, and a round may pass them on all the same."""
    if not isinstance(tensor, Tensor):
        raise Unsupported("a sequence in a loop that is not unrolled")
    value = scope.as_value(scope.fresh_origin(), f"{name} of {scope.node.id}", tensor)
    if value.any_rank or not value.element or not (value in states or scope.has_known_values(value)):
        raise Unsupported("a loop over tensors of unknown rank or values")
    return value


class _Round:
    """One attempt to analyse the body."""

    def __init__(self, outer: NodeScope, origin: Origin, rounds: Rounds, stops_early: bool) -> None:
        self.origin, self.asked, self.stops_early = origin, rounds, stops_early
        self.counter = new_size(origin.each_round().part("#round"), f"round({outer.node.id})")
        if stops_early or rounds.limit is None:
            self.rounds = new_size(origin.part("#rounds"), f"rounds({outer.node.id})")
            self.is_made = self.counter < self.rounds
            if rounds.limit is not None:
                self.is_made &= self.counter < rounds.limit
        else:
            self.rounds, self.is_made = outer.simplify(maximum(rounds.limit, 0)), self.counter < rounds.limit
        self.scope = outer.nested(origin.each_round(), outer.guard & self.is_made)

    def analyse(self, firsts: Sequence[Value], invariants: Sequence[_Invariant], step: Round) -> None:
        scope = self.scope
        with entered(scope):
            self.current = [_any_state(scope, *pair, "in any round") for pair in zip(firsts, invariants, strict=True)]
            self.again, following, emitted = step(self.counter, [scope.as_argument(value) for value in self.current])
            expect("bool", self.again)
            self.following = [_tensor_value(scope, tensor, "a next state", self.current) for tensor in following]
            self.emitted = [_tensor_value(scope, tensor, "an output", self.current) for tensor in emitted]
        if self.again.free or len(self.following) != len(self.current):
            raise Unsupported("this body")


def _any_state(scope: NodeScope, first: Value, invariant: _Invariant, when: str) -> Value:
    if invariant.unchanged:
        return first
    shape = tuple(scope.unknown_size() if n is None else n for n in invariant.sizes)
    return _undefined(scope, first, f"{first.name} {when}", shape, invariant)


def _undefined(scope: NodeScope, like: Value, name: str, shape: tuple[Term, ...], known: _Invariant) -> Value:
    origin, finite, constant = scope.fresh_origin(), known.finite, known.constant
    return scope.made(symbolic(origin, name, like.dtype, shape, finite=finite, constant=constant, guard=scope.guard))


def _finish(
    outer: NodeScope, body: _Round, firsts: Sequence[Value], invariants: Sequence[_Invariant]
) -> tuple[list[Tensor], list[Tensor]]:
    if varies_with(body.origin, (n for value in body.emitted for n in value.shape or ())):
        raise Unsupported("shapes that depend on the round")
    outer.include(body.scope)
    outer.sizes.append(body.counter.data)
    if body.stops_early:
        outer.sizes.append(body.rounds.data)
    for condition in body.scope.conditions:
        outer.require(_in_every_round(body, condition))
    finals = [_any_state(outer, *pair, "at the end") for pair in zip(firsts, invariants, strict=True)]
    stacked = [
        _undefined(outer, each, f"{each.name} of all rounds", (body.rounds, *(each.shape or ())), _Invariant.of(each))
        for each in body.emitted
    ]
    states = map(State, firsts, body.current, body.following, finals)
    loop = Recurrence(
        body.origin,
        outer.guard,
        body.asked.limit,
        body.asked.start,
        body.again,
        body.rounds,
        body.counter.data,
        body.scope.guard,
        tuple(state for state in states if state.current is not state.initial),
        tuple(map(Emitted, body.emitted, stacked)),
    )
    if loop.stops_early != body.stops_early:
        raise Unsupported("this body")  # Knowing less of the states made the condition constant, which cannot be.
    outer.recurrences.append(loop)
    return [outer.as_argument(value) for value in finals], [outer.as_argument(value) for value in stacked]


def _in_every_round(body: _Round, condition: Condition) -> Condition:
    """A run condition of the body as one of the loop: over all rounds as an index where it can be, else guarded."""
    limit, counter = body.asked.limit, body.counter.data
    terms = [condition.claim, *condition.variables]
    if not varies_with(body.origin, terms):
        return replace(condition, claim=implies(body.rounds >= 1, condition.claim))
    extents = (term.args[0] for term in subterms(terms) if term.op in ("var", *BINDERS))
    if limit is not None and not body.stops_early and not varies_with(body.origin, extents):
        index = var(f"round{len(body.origin.loops)}", limit)
        claim = unfolder({counter: index}.get)(condition.claim)
        if not varies_with(body.origin, [claim]):
            return replace(condition, variables=(index, *condition.variables), claim=claim)
    return replace(condition, claim=implies(body.is_made, condition.claim))
