"""Asks cvc5, the solver with which `check` gives a second opinion."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import metadata, util

from onnxproof.errors import InputError
from onnxproof.smt.process import CVC5
from onnxproof.smt.worker import CVC5_SECONDS

# Each is tried in turn, up to its number of cvc5's own units of work, which are the same on every machine.
_STRATEGIES = (
    "(set-option :rlimit-per 300000)",
    "(set-option :rlimit-per 1000000)(set-option :nl-ext-tplanes true)",
    "(set-option :rlimit-per 3000000)",
)
_WITH_PROOF = "(set-option :produce-proofs true)(set-option :check-proofs true)"


@dataclass(frozen=True)
class Reply:
    answer: str  # "unsat", "sat" or "unknown".
    proof: str = ""  # In the CPC format, if asked for.


def cvc5_version() -> str:
    if util.find_spec("cvc5") is None:
        raise InputError("cvc5 is not installed: run `pip install cvc5`")
    return metadata.version("cvc5")


def ask_cvc5(query: str, *, with_proof: bool = False) -> Reply:
    proving = _WITH_PROOF if with_proof else ""
    for strategy in _STRATEGIES:
        answer, _, proof = CVC5.run(strategy + proving + query, CVC5_SECONDS).partition("\n")
        if answer in ("unsat", "sat"):
            return Reply(answer, proof)
    return Reply("unknown")
