"""Forges certificates for pairs that differ, and counts how `check` refuses them. Exits 1 if it accepts one.

    python benchmarks/forge.py 0 500    # Twenty forgeries for each seed.

The steps of a real certificate are edited, and the real kernel then writes the queries to match, with a solver that
agrees to anything. So a forgery is consistent, and only the kernel's rules and a real solver stand against it.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from random import Random

from forging.edits import EDITS, Step
from forging.tally import tally
from forging.targets import targets

from onnxproof.algebra.lifetime import exclusive
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.branches import BadChoice, CaseFails, in_case
from onnxproof.analysis.custom import load_registry
from onnxproof.certificate.cases import certify_cases
from onnxproof.certificate.certificate import Certificate, certify
from onnxproof.certificate.check import Outdated, SolverBackend, check
from onnxproof.certificate.codec import decode
from onnxproof.certificate.replay_solver import Unconfirmed
from onnxproof.errors import InputError
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.model.graph import Model
from onnxproof.model.load import load_model
from onnxproof.smt.solver import FULL_EFFORT, Answer, Solver

FORGERIES_A_SEED = 20


class Credulous(Solver):
    """It answers the analysis truly, since `check` would refuse a false fact about sizes before any step."""

    def answer(self, text: str, effort: int = FULL_EFFORT) -> Answer:
        return "unsat" if effort == FULL_EFFORT else super().answer(text, effort)


def _kernel_after(steps: list[Step], left: Model, wrong: Model, solver: Solver) -> Kernel:
    solver.size_queries = {}
    kernel = Kernel(left, wrong, Claim(), load_registry().registry, solver)
    for step in steps:
        with suppress(Refused):  # A forger leaves out what the kernel does not take.
            kernel.apply(decode(step, kernel.context.symbols))
    return kernel


def forged(edited: Certificate, left: Model, wrong: Model, solvers: Sequence[Solver]) -> tuple[Certificate, bool]:
    """A certificate with the edited steps, and whether its queries could be written to match them."""
    digest = load_registry().digest
    with exclusive(), suppress(Refused, RecursionError, BadChoice, CaseFails):
        if "cases" not in edited.manifest:
            return certify(_kernel_after(edited.steps, left, wrong, solvers[0]), digest, ()), True
        kernels = [
            _kernel_after(case["steps"], in_case(left, case["left"]), in_case(wrong, case["right"]), solver)
            for case, solver in zip(edited.cases, solvers, strict=False)
        ]
        return certify_cases(kernels, digest, ()), True
    return Certificate({**edited.manifest, "right": dict(wrong.digests)}, edited.queries), False


def outcomes(seed: int) -> Iterator[tuple[str, str]]:
    """Of each forgery: how it was refused, or that it was accepted; and the edits that made it."""
    random, target = Random(seed), next(targets(seed))
    credulous, judge = [Credulous() for _ in target.certificate.cases], SolverBackend("z3", Solver().answer)
    for number in range(FORGERIES_A_SEED):
        edited = Certificate(deepcopy(target.certificate.manifest), target.certificate.queries)
        steps = random.choice(edited.cases)["steps"]
        edits = random.choices(EDITS, k=min(number, random.randint(1, 3)))
        for edit in edits:
            if steps:
                edit(random, steps)
        if "cases" in edited.manifest and number % 4 == 3:  # The fault may lie in the case that is left out.
            edited.manifest["cases"].remove(random.choice(edited.cases))
        try:
            left, wrong = load_model(target.left), load_model(target.wrong)
            certificate, is_consistent = forged(edited, left, wrong, credulous)
            check(certificate, left, wrong, Claim(), load_registry(), judge)
        except InputError:
            outcome = "refused as a malformed model"
        except (Refused, Outdated, Unconfirmed):
            outcome = "refused by the solver" if is_consistent else "refused by the kernel"
        else:
            outcome = "ACCEPTED"
        yield outcome, f"{target.kind}: {', '.join(edit.__name__ for edit in edits)}"


if __name__ == "__main__":
    sys.exit(tally(__doc__, outcomes))
