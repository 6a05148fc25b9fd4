"""Forges certificates of a faithful conversion for broken ones. Exits 1 if `check` accepts one.

    python benchmarks/forge_faithful.py 0 500    # Up to six forgeries for each seed.

A forger starts from the plans that the search finds for the broken model and for its honest twin, and edits them. The
real prover then proves the reading wherever it can, and no rule of the claim is looked at. So only `check` stands
against the forgery.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf
from random import Random

from converting.cases import case_of
from forging.tally import tally

import onnxproof
from onnxproof.algebra.lifetime import exclusive
from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.custom import load_registry
from onnxproof.certificate.certificate import FAITHFUL, Certificate, certify
from onnxproof.certificate.check import SolverBackend, check, z3_answers
from onnxproof.conversion.planning import find_plans
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.model.load import load_model
from onnxproof.reading.plan import FLOATS, Plan
from onnxproof.reading.reading import Pair, Reading
from onnxproof.smt.solver import Solver

EDITS_A_SEED = 3


def _clamp(plan: Plan, names: list[str], rng: Random) -> Plan:
    """Claims that quantisers clamp otherwise than they do, as would hide a Relu that is lost or implied."""
    ends = rng.choice([(-inf, inf), (0.0, inf), (0.0, 6.0), (-1.0, 1.0)])
    return replace(plan, clamps={**plan.clamps, **dict.fromkeys(rng.sample(names, rng.randint(1, 3)), ends)})


def _unclamp(plan: Plan, names: list[str], rng: Random) -> Plan:
    return replace(plan, clamps={**dict.fromkeys(names[:2], (-inf, inf)), **plan.clamps})


def _retype(plan: Plan, names: list[str], rng: Random) -> Plan:
    name = rng.choice([*plan.types] or names)
    return replace(plan, types={**plan.types, name: rng.choice([None, *FLOATS.values()])})


def _rewiden(plan: Plan, names: list[str], rng: Random) -> Plan:
    return replace(plan, wide=rng.choice(list(FLOATS.values())))


def _keep(plan: Plan, names: list[str], rng: Random) -> Plan:
    return replace(plan, kept=plan.kept | {rng.choice(names)})


def _pad(plan: Plan, names: list[str], rng: Random) -> Plan:
    """Writes each exact value as arithmetic, which must earn it no allowance."""
    large = ["numbers", [1024.0], []]
    padded = {use: ["as", ["sub", ["add", old, large], large], "float32"] for use, old in plan.exact.items()}
    return replace(plan, exact=padded)


def _exchange(plan: Plan, names: list[str], rng: Random) -> Plan:
    if len(plan.exact) < 2:
        return plan
    a, b = rng.sample(sorted(plan.exact), 2)
    return replace(plan, exact={**plan.exact, a: plan.exact[b], b: plan.exact[a]})


EDITS: list[Callable[[Plan, list[str], Random], Plan]] = [_clamp, _unclamp, _retype, _rewiden, _keep, _pad, _exchange]


def forged(pair: Pair, plan: Plan, twin: Certificate) -> tuple[Certificate, bool]:
    """A certificate with this plan, and whether the kernel has proven its reading."""
    try:
        reading = Reading(pair, plan)
        if not reading.unread_nodes:
            with exclusive():
                kernel = Kernel(pair.left, reading.model, Claim(), pair.registry, Solver())
                Sweep(kernel, by_fingerprint, unroll=False).run()
                proof = certify(kernel, load_registry().digest, ())
            return Certificate(
                {**proof.manifest, "grade": "rounded-constants", FAITHFUL: plan.to_json()}, proof.queries
            ), True
    except Refused:
        pass
    return Certificate(
        {**twin.manifest, "right": dict(pair.right.digests), FAITHFUL: plan.to_json()}, twin.queries
    ), False


def outcomes(seed: int) -> Iterator[tuple[str, str]]:
    """What became of each forgery, and why."""
    case, rng, encodings = case_of(2 * seed + 1), Random(seed), load_registry()
    twin = onnxproof.compare(case.left, case.honest, faithful=True, suggest=False, jobs=1).certificate
    if not case.bug or twin is None or FAITHFUL not in twin.manifest:
        return
    pair = Pair(load_model(case.left), load_model(case.right), Claim(), encodings.registry)
    with exclusive():
        found = find_plans(pair)
    plans = [Plan.from_json(twin.manifest[FAITHFUL]), found.honest, *filter(None, [found.suspect])]
    nodes = sorted(case.right.graph.node, key=lambda node: (node.op_type != "QuantizeLinear", "x" not in node.input))
    names = [node.output[0] for node in nodes]
    plans += [rng.choice(EDITS)(rng.choice(plans), names, rng) for _ in range(EDITS_A_SEED)]
    for plan in plans:
        certificate, is_proven = forged(pair, plan, twin)
        try:
            check(
                certificate, pair.left, pair.right, Claim(), encodings, SolverBackend("Z3", z3_answers()), faithful=True
            )
        except Refused as refusal:
            yield "proven, and refused by a rule" if is_proven else "not proven, and refused", str(refusal)
        else:
            yield "ACCEPTED", f"{case.kind} with the bug {case.bug}"


if __name__ == "__main__":
    sys.exit(tally(__doc__, outcomes))
