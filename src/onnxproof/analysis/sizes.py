"""What holds of sizes whenever the left model runs, and sizes simplified by it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from typing import Any, Protocol

from onnxproof.algebra.evaluation import Evaluator
from onnxproof.algebra.polynomials import expand, plus
from onnxproof.algebra.ranges import never_negative
from onnxproof.algebra.rewriting import Rewriter
from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import BINDERS, MAX_SIZE, TRUE, Symbol, Term, lift, order, subterms
from onnxproof.algebra.trace import traced
from onnxproof.analysis.size_samples import SizeSamples

Sizes = Mapping[Symbol, int]


class Oracle(Protocol):
    def check_time(self) -> None:
        """Raises once the time limit has passed."""

    def follows(self, claim: Term, hypotheses: Sequence[Term]) -> bool:
        """True only if the solver shows the claim for all values of its variables."""

    def example(self, claims: Sequence[Term]) -> Sizes | None:
        """Sizes at which all the claims hold, if the solver finds some."""


def is_about_sizes(term: Term) -> bool:
    """Whether it is integer arithmetic on sizes and on single elements of integer tensors."""
    result: bool | None = term.cache.get("about sizes")
    if result is None:
        plain = term.sort != "real" and term.op not in BINDERS and term.op != "bound"
        plain = plain and not (term.op == "read" and term.free)
        result = term.cache["about sizes"] = plain and all(map(is_about_sizes, term.args))
    return result


class SizeFacts:
    def __init__(self, oracle: Oracle) -> None:
        self._oracle, self.check_time = oracle, oracle.check_time
        self.hypotheses: list[Term] = []
        self._counts: dict[Term, None] = {}  # Numbers of elements of left tensors, so each is below 2^63.
        self._overflows: list[Term] = []
        self._samples = SizeSamples()
        self._reset()

    def copy(self, oracle: Oracle) -> SizeFacts:
        """The same facts, to be asked through another oracle. Nothing that the copy learns comes back."""
        twin = SizeFacts(oracle)
        known = (
            "hypotheses",
            "mentioned",
            "derived",
            "_counts",
            "_answers",
            "_examples",
            "_sizes",
            "_simplified",
            "_canonical",
        )
        vars(twin).update((name, copy(getattr(self, name))) for name in known)
        return twin

    def _reset(self) -> None:
        self.mentioned = frozenset[Symbol]().union(*(term.symbols for term in (*self.hypotheses, *self._counts)))
        self.derived: dict[Hashable, Any] = {}  # For others to keep what they derive by asking, until there is news.
        self._answers: dict[Term, bool] = {}
        self._examples: list[Sizes] = []
        self._sizes: list[Term] = []
        self._simplified: dict[Term, Term] = {}
        self._canonical: dict[Term, Term] = {}
        # A variable stays as it is: with another term for its extent, it would be another variable.
        self._decided = Rewriter(self._decide, skip=lambda term: term.op in ("const", "var"))

    def keep_only(self, symbols: set[Symbol], rewrite: Callable[[Term], Term] = lambda term: term) -> None:
        """Forgets what mentions other symbols, so that a model can be analysed afresh."""
        self.hypotheses = [h for h in map(rewrite, self.hypotheses) if h.symbols <= symbols and h is not TRUE]
        self._counts = {count: None for count in map(rewrite, self._counts) if count.symbols <= symbols}
        self._overflows = []
        self._reset()

    def assume(self, claim: Term) -> bool:
        """Takes a claim without variables as a hypothesis. Tells whether that is news."""
        if claim.op == "and":
            return any([self.assume(part) for part in claim.args])  # noqa: C419 - each part must be assumed
        if claim.free or not is_about_sizes(claim) or claim in self.hypotheses or self.known(claim):
            return False
        self.hypotheses.append(claim)
        self._reset()
        return True

    def note_tensor(self, count: Term) -> bool:
        """Records a left tensor's number of elements. Tells whether that rules out an overflow seen earlier."""
        if count.is_const or count in self._counts or not is_about_sizes(count):
            return False
        self._counts[count] = None
        if not count.symbols <= self.mentioned:
            self.mentioned |= count.symbols
        if not any(self._is_below_a_count(term) for term in self._overflows):
            return False
        self._overflows = []
        self._reset()
        return True

    def relevant(self, terms: Sequence[Term]) -> list[Term]:
        """The hypotheses that share symbols with the terms, directly or through each other."""
        symbols = set[Symbol]().union(*(term.symbols for term in terms))
        chosen: dict[Term, None] = {}
        while found := [h for h in self.hypotheses if h not in chosen and not symbols.isdisjoint(h.symbols)]:
            chosen |= dict.fromkeys(found)
            symbols = symbols.union(*(h.symbols for h in found))
        return list(chosen)

    @traced(None)
    def known(self, claim: Term) -> bool:
        if claim.is_const or not is_about_sizes(claim):
            return claim is TRUE
        if claim not in self._answers:
            self._answers[claim] = claim in self.hypotheses or self._follows(claim)
        return self._answers[claim]

    def _follows(self, claim: Term) -> bool:
        hypotheses = self.relevant([claim])
        return not self._samples.refute(claim, hypotheses) and self._oracle.follows(claim, hypotheses)

    @traced(None)
    def simplify(self, term: Term) -> Term:
        if term not in self._simplified:
            self._simplified[term] = self._simplify(term)
        return self._simplified[term]

    def _simplify(self, term: Term) -> Term:
        simplified = self._decided(term)
        if simplified.free or simplified.sort != "int" or simplified.is_const or not is_about_sizes(simplified):
            return simplified
        if simplified not in self._canonical:
            self._canonical[simplified] = self._first_equal(simplified)
        return self._canonical[simplified]

    def _decide(self, term: Term) -> Term:
        if term.op == "read":
            return self._solved(term)
        if term.op in ("le", "eq") and not term.free and is_about_sizes(term):
            return TRUE if self.known(term) else ~TRUE if self.known(~term) else term
        if term.op in ("min", "max") and is_about_sizes(term):
            for small, large in (term.args, term.args[::-1]):
                if self.known(small <= large):
                    return small if term.op == "min" else large
        if term.op == "wrap" and is_about_sizes(term):
            (x,), (low, high) = term.args, term.data
            if (low < -MAX_SIZE <= -high and self._is_below_a_count(x)) or self.known((x >= low) & (x <= high)):
                return x
            self._overflows.append(x)
        return term

    def _is_below_a_count(self, term: Term) -> bool:
        return any(
            never_negative(plus(expand(count), expand(term), -1)) and never_negative(plus(expand(count), expand(term)))
            for count in self._counts
        )

    def _solved(self, size: Term) -> Term:
        """What a size is, if a hypothesis equates it with a polynomial in others."""
        for claim in self.hypotheses:
            if claim.op == "eq" and claim.args[0].sort == "int" and size.data.kind == "size":
                for one, other in (claim.args, claim.args[::-1]):
                    later = other.op != "read" or order(other) < order(one)
                    if one is size and later and _is_polynomial(other) and size.data not in other.symbols:
                        return other
        return size

    def _first_equal(self, size: Term) -> Term:
        """The first size seen that is provably equal to this one, so that equal shapes are equal terms."""
        if all(symbol.kind == "size" for symbol in size.symbols):
            if self.relevant([size]) or not _is_polynomial(size):
                for other in [*self._constant_guess(size), *self._sizes]:
                    if self._are_equal(size, other):
                        return other
            self._sizes.append(size)
        return size

    def _constant_guess(self, size: Term) -> list[Term]:
        if not self._examples:
            self._find_example(TRUE)
        return [lift(_value(size, self._examples[0]))] if self._examples else []

    def _are_equal(self, a: Term, b: Term) -> bool:
        if any(_value(a, sizes) != _value(b, sizes) for sizes in self._examples):
            return False
        same = equal(a, b)
        return not (self._samples.refute(same, self.relevant([same])) or self._find_example(~same)) and self.known(same)

    def _find_example(self, claim: Term) -> bool:
        sizes = self._oracle.example([*self.hypotheses, claim])
        if sizes is not None:
            self._examples.append(sizes)
        return sizes is not None


def _is_polynomial(term: Term) -> bool:
    return all(part.op in ("poly", "const", "read") for part in subterms([term]))


def _value(term: Term, sizes: Sizes) -> int:
    return int(Evaluator(lambda symbol, _: sizes.get(symbol, int(symbol.bounds[0])))(term))
