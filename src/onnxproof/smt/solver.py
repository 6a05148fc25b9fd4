"""Asks Z3. Only its answers are cached, keyed by the text of the query."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from onnxproof.algebra.terms import Symbol, Term, order
from onnxproof.smt.process import Z3
from onnxproof.smt.smtlib import script

Answer = Literal["unsat", "sat", "unknown"]
# Z3's own measure of work, which unlike a time limit gives the same verdict on every machine.
FULL_EFFORT = 3_000_000
_SIZE_EFFORT = FULL_EFFORT // 10  # Analysis asks many such questions, and can do without each answer.
_BRIEF_EFFORT = 50_000  # What Z3 shows with this, other solvers and later versions show too.
_BACKSTOP_SECONDS = 20  # For a query that overruns its limit of work, which would end it within a few seconds.


class OutOfTime(Exception):
    """The time limit has passed."""


@lru_cache(maxsize=1 << 12)  # Layers repeat their queries.
def query_name(text: str) -> str:
    return f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.smt2"


def z3_name() -> str:
    """`Z3 4.15.3`, as the library that answers the queries gives its version."""
    version = re.search(r'"(.+)"', Z3.run("(get-info :version)", _BACKSTOP_SECONDS))
    return f"Z3 {version[1]}" if version else "Z3"


def _size_query(claim: Term, hypotheses: Sequence[Term]) -> str:
    return script([*hypotheses, ~claim], sorted(claim.free, key=order)).text


class Solver:
    def __init__(self, deadline: float | None = None) -> None:
        self.deadline = deadline  # By time.monotonic().
        self.size_queries: dict[str, Term] = {}  # Those on which analysis relies, with what they show.
        self.undecided: set[str] = set()  # Attempts that a certificate lists, and on which a replay got no answer.
        self.seconds = 0.0
        self._answers: dict[str, tuple[Answer, int]] = {}
        self._models: dict[str, str] = {}
        self._not_shown: set[str] = set()
        self._attempts: dict[str, Answer] = {}

    def check_time(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise OutOfTime

    def answer(self, text: str, effort: int = FULL_EFFORT) -> Answer:
        known, spent = self._answers.get(text, ("unknown", 0))
        if known == "unknown" and spent < effort:
            said = self._run(text, effort).split("\n", 1)[0]
            known = "unsat" if said == "unsat" else "sat" if said == "sat" else "unknown"
            self._answers[text] = known, effort
        return known

    def attempt(self, text: str) -> Answer:
        """For a query that a proof can do without. The answer never changes, or a replay could not follow it."""
        if text not in self._attempts:
            self._attempts[text] = self.answer(text, _BRIEF_EFFORT)
        return self._attempts[text]

    def _run(self, text: str, effort: int) -> str:
        self.check_time()
        started = time.monotonic()
        seconds = min(_BACKSTOP_SECONDS, (self.deadline or float("inf")) - started)
        said = Z3.run(f"(set-option :rlimit {effort}){text}", seconds)
        self.seconds += time.monotonic() - started
        self.check_time()
        return said

    def follows(self, claim: Term, hypotheses: Sequence[Term]) -> bool:
        text = _size_query(claim, hypotheses)
        if text in self._not_shown or self.answer(text, _SIZE_EFFORT) != "unsat":
            self._not_shown.add(text)  # A replay could not follow an answer that changes on the way.
            return False
        self.size_queries.setdefault(text, claim)
        return True

    def example(self, claims: Sequence[Term]) -> dict[Symbol, int] | None:
        question = script(claims, sorted(frozenset[Term]().union(*(claim.free for claim in claims)), key=order))
        if question.text not in self._models:
            values = f"(get-value ({' '.join(question.sizes)}))" if question.sizes else ""
            self._models[question.text] = self._run(question.text + values, _SIZE_EFFORT)
        said = self._models[question.text]
        if not said.startswith("sat"):
            return None
        return {question.sizes[name]: int(size) for name, size in re.findall(r"\((n\d+) (\d+)\)", said)}


class OffTheRecord:
    """Shares a solver's answers with a search, and adds nothing to the queries that a certificate lists."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver

    def check_time(self) -> None:
        self._solver.check_time()

    def example(self, claims: Sequence[Term]) -> dict[Symbol, int] | None:
        return self._solver.example(claims)

    def follows(self, claim: Term, hypotheses: Sequence[Term]) -> bool:
        return self._solver.answer(_size_query(claim, hypotheses), _SIZE_EFFORT) == "unsat"
