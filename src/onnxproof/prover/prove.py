"""Finds the proof of one step: first the exact values of its rounded constants, then its lemmas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.patterns import Form
from onnxproof.algebra.rewriting import Rewriter, axes, unfolder
from onnxproof.algebra.scalars import is_number
from onnxproof.algebra.terms import TRUE, Symbol, Term, read
from onnxproof.analysis.sizes import is_about_sizes
from onnxproof.analysis.values import Value
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.goals.limits import MOST_HARD_FAILURES, MOST_WORK, ORDINARY_WORK
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.ledger import uses_in
from onnxproof.kernel.proofs import rewritten
from onnxproof.kernel.steps import Fact, Proof
from onnxproof.prover import (
    angles,
    both_sides,
    clamps,
    cofactors,
    congruence,
    constants,
    counting,
    factoring,
    functions,
    relations,
    rounded,
    separation,
    sum_ranges,
    sums,
    symmetries,
    tables,
)
from onnxproof.prover.finish import finish
from onnxproof.prover.proof_builder import Premises, given, write_out
from onnxproof.prover.search import Move, Search
from onnxproof.prover.systems import chosen_constants
from onnxproof.prover.unknowns import Unknowns

# From the cheap and safe to the costly.
MOVES: tuple[Move, ...] = (
    congruence.simplify_branches,
    counting.counts_as_lengths,
    congruence.merge_argmaxes,
    congruence.merge_atoms,
    separation.compare_coefficients,
    separation.drop_common_factor,
    tables.expand_constant_tables,
    sums.combine_sums,
    congruence.split_branches,
    constants.exact_constants,
    rounded.choose_constant,
    symmetries.move_scale,
    symmetries.shift_exponents,
    symmetries.split_on_signs,
    congruence.merge_mirrored,
    relations.merge_proportional,
    functions.rewrite_functions,
    cofactors.cancel,
    counting.integer_sums,
    sums.split_sums,
    counting.count_terms,
    sums.align_sums,
    separation.separate_by_atom,
    sum_ranges.cut_sums,
    sum_ranges.permute_sums,
    sum_ranges.cut_into_copies,
    sum_ranges.single_terms,
    congruence.uniform_reads,
    relations.relate_exponentials,
    angles.expand_angles,
    clamps.weigh_extremes,
    clamps.scale_extremes,
    congruence.split_inner_branches,
    cofactors.clear_denominator,
    clamps.split_inner_clamps,
    factoring.factor_logarithms,
    tables.expand_tables,
    clamps.split_outer_clamps,
    both_sides.exponentiate,
    both_sides.square,
    both_sides.take_sine,
    sum_ranges.cut_short_sums,
    sums.unroll_sums,
)


class NotFound(Exception):
    """No proof was found. The message says where the search stopped."""


def _twins(uses: Sequence[Symbol], exact: Container[Symbol]) -> dict[Symbol, Symbol]:
    """Uses of one stored tensor, each with the first of them: they stand for the same value.

    Tensors that repeat one number are left out, since such tensors are often equal by chance.
    """
    first: dict[Symbol | None, Symbol] = {}
    alike = [use for use in uses if use not in exact and (not use.shape or (use.stored or use).uniform is None)]
    return {use: first[use.stored] for use in alike if first.setdefault(use.stored, use) is not use}


def _stored_whole(claim: Term, uses: Container[Symbol]) -> tuple[Symbol, Term] | None:
    """A right use that the claim equates, at every index, with constants of the left. That needs no search."""
    while claim.op in ("and", "or"):
        claim = claim.args[1]
    if claim.op == "eq":
        for held, value in (claim.args, claim.args[::-1]):
            is_whole = held.op == "read" and held.data in uses and held.free and held.args == axes(held.data.shape)
            if is_whole and held.data.side == "right" and constants.only_stored(value) and value.free <= held.free:
                if all(symbol.side != "right" for symbol in value.symbols):
                    return held.data, value
    return None


@dataclass
class Prover:
    kernel: Kernel
    sizes: Mapping[Symbol, int]  # At which to sample.

    def __post_init__(self) -> None:
        givens = enumerate(self.kernel.baseline.givens)
        self._givens = [(number, g) for number, g in givens if g.variables or not is_about_sizes(g.claim)]
        self._givens = [
            (n, g)
            for n, g in self._givens
            if not g.variables or any(s.kind in ("value", "stored") for s in g.claim.symbols)
        ]
        self._dead_ends: dict[Hashable, tuple[str, float]] = {}  # Why each search failed, and after how much work.
        self._hard: Counter[Hashable] = Counter()  # Costly failures, by the form of their goals.

    def proof(
        self,
        goals: Sequence[Fact],
        through: Collection[Value],
        exact: Container[Symbol],
        effort: Effort,
        *,
        unroll: bool = False,
    ) -> Proof:
        """A proof to offer the kernel. `goals` are as it poses them, before any unfolding.

        No rounding may be excused in `exact`.
        """
        unfolded = tuple(value.id for value in through)
        cuts = self.kernel.cuts
        unfold = cuts.unfolding(through, exact)
        posed = [rewritten(goal, unfold) for goal in goals]
        form = Form(())
        for goal in posed:
            form.add(goal.claim)
        form.rows += [(symbol in exact, cuts.chosen.get(symbol, "open")) for symbol in form.symbols]
        attempt, before = (form.key, tuple(form.symbols), unfolded, unroll), effort.spent
        if attempt in self._dead_ends:
            reason, work = self._dead_ends[attempt]
            effort.spent += work
            raise NotFound(reason)
        if self._hard[form.key] >= MOST_HARD_FAILURES:
            effort.limit = min(effort.limit, ORDINARY_WORK)
        try:
            found = self._find(posed, unfold, exact, effort, unroll)
        except NotFound as cause:
            self._hard[form.key] += min(effort.spent, effort.limit) - before > ORDINARY_WORK
            if effort.spent <= effort.limit or effort.limit == MOST_WORK:
                self._dead_ends[attempt] = str(cause), effort.spent - before
            raise
        return replace(found, through=unfolded)

    def _find(
        self, posed: Sequence[Fact], unfold: Rewriter, exact: Container[Symbol], effort: Effort, unroll: bool
    ) -> Proof:
        cuts = self.kernel.cuts
        replacements: dict[Symbol, Term] = {}
        open_uses = self._may_be_rounded(posed)
        twins = _twins(open_uses, exact)
        unknowns = Unknowns([use for use in open_uses if use not in twins], exact)
        folded = _stored_whole(posed[-1].claim, unknowns.uses) if posed else None
        if folded is not None:
            replacements = {folded[0]: cuts.resolving({})(folded[1])}
        elif unknowns.uses:
            as_stored, as_chosen = unfolder(stored_value), cuts.resolving({})

            def settled(use: Symbol) -> Term | None:
                if use.kind != "constant_use" or use in unknowns.uses:
                    return None
                if use in twins:
                    return read(twins[use], axes(use.shape))
                chosen = cuts.chosen.get(use)
                return stored_value(use) if chosen is None else as_stored(chosen)

            first, _ = self._search(posed, unfolder(settled), (unfold, as_chosen), unknowns, effort, unroll)
            replacements = chosen_constants(first)
            replacements |= {use: replacements[twin] for use, twin in twins.items() if twin in replacements}
        resolve = cuts.resolving(replacements)
        lemmas, citations = write_out(self._search(posed, resolve, (unfold, resolve), Unknowns(), effort, unroll)[1])
        chosen = tuple((use.name, value) for use, value in replacements.items())
        return Proof((), chosen, lemmas, citations)

    def _may_be_rounded(self, goals: Sequence[Fact]) -> list[Symbol]:
        """The uses on which nothing relies yet, unless both sides hold the same tensor."""
        uses = sorted(uses_in(goal.claim for goal in goals), key=lambda use: use.name)
        held = {side: {use.stored for use in uses if use.side == side} for side in ("left", "right")}
        shared = held["left"] & held["right"]
        return [use for use in uses if use not in self.kernel.cuts.chosen and use.stored not in shared]

    def _search(
        self,
        goals: Sequence[Fact],
        resolve: Rewriter,
        for_givens: tuple[Rewriter, Rewriter],
        unknowns: Unknowns,
        effort: Effort,
        unroll: bool,
    ) -> tuple[Search, list[Premises]]:
        givens = [given(n, rewritten(rewritten(fact, for_givens[0]), for_givens[1])) for n, fact in self._givens]
        search = Search(self.kernel, self.sizes, givens, unknowns, MOVES, finish, effort, unroll=unroll)
        found = []
        for goal in goals:
            is_empty = any(is_number(variable.args[0], 0) for variable in goal.variables)
            claim = TRUE if is_empty else resolve(goal.claim)  # The solver sees that for itself.
            try:
                premises = search.holds(claim, search.anywhere)
            except GaveUp as limit:
                raise NotFound(str(limit)) from None
            if premises is None:
                raise NotFound(search.stuck or f"the solver does not show that {claim}")
            found.append(premises)
        return search, found
