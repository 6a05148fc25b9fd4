"""Checks a stored certificate: a fresh kernel replays its steps, and must arrive at the very same certificate."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnxproof.algebra.lifetime import exclusive
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.kernel.certificate import Certificate, certify, without_comment
from onnxproof.kernel.codec import decode
from onnxproof.kernel.interface import Interface
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.solver import Solver, query_name
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.vacuity import NeverRuns
from onnxproof.model.graph import Model

# These say who wrote a certificate. What it proves does not depend on them.
_PROVENANCE = ("release", "encodings", "example_sizes")


def check(stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings) -> Certificate:
    """The certificate as this kernel writes it. Raises Refused unless the stored one is that.

    The claim is the caller's. Only its block size, which the pair forces, is taken from the certificate.
    """
    claim = replace(claim, block_size=stored.manifest["block_size"])
    check_subject(stored, left, right, claim, encodings)
    check_query_names(stored)
    return replay(stored, left, right, claim, encodings)


def check_subject(stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings) -> None:
    """The certificate must be about these models, under these assumptions."""
    manifest = stored.manifest
    for side, model in (("left", left), ("right", right)):
        if manifest[side] != model.digests:
            swapped = (manifest["left"], manifest["right"]) == (right.digests, left.digests)
            cause = "the models are given in the other order" if swapped else "its SHA-256 differs"
            raise Refused(f"the certificate is for another {side} model: {cause}")
    granted = [*Interface(left, right, claim).assumptions(encodings.registry), *encodings.assumptions]
    for assumption in manifest["assumptions"]:
        if assumption not in granted:
            raise Refused(f"the certificate assumes what neither the pair forces nor an option repeats: {assumption}")
    for assumption in granted:
        if assumption not in manifest["assumptions"]:
            raise Refused(f"the certificate does not list this assumption: {assumption}")


def check_query_names(stored: Certificate) -> None:
    for name, text in stored.queries.items():
        if query_name(without_comment(text)) != name:
            raise Refused(f"the query {name} was changed: its name is not the hash of its text")


def replay(stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings) -> Certificate:
    with exclusive():
        try:
            kernel = Kernel(left, right, claim, encodings.registry, Solver())
        except NeverRuns as cause:
            raise Refused(str(cause)) from None
        for number, step in enumerate(stored.manifest["steps"]):
            try:
                kernel.apply(decode(step, kernel.world.sources))
            except Refused as refusal:
                raise Refused(f"{_title(kernel, number, step)}: {refusal}") from None
        regenerated = certify(kernel, encodings.digest, encodings.assumptions)
        _require_same(stored, regenerated, kernel)
    return regenerated


def _require_same(stored: Certificate, regenerated: Certificate, kernel: Kernel) -> None:
    for number, (step, own) in enumerate(zip(stored.manifest["steps"], regenerated.manifest["steps"], strict=True)):
        for key in (*own, *step):
            if json.dumps(step.get(key)) != json.dumps(own.get(key)):
                raise Refused(f"{_title(kernel, number, step)}: its field {key!r} is not what the kernel derives")
    for key, own in regenerated.manifest.items():
        if key not in (*_PROVENANCE, "steps") and stored.manifest[key] != own:
            raise Refused(f"the manifest's field {key!r} is not what the kernel derives")
    for name, text in regenerated.queries.items():
        if without_comment(stored.queries[name]) != without_comment(text):
            raise Refused(f"the query {name} is not what the kernel derives")


def _title(kernel: Kernel, number: int, step: Mapping[str, Any]) -> str:
    """Names a step, which may be malformed, in the models' own words."""
    nodes, values = kernel.right.graph.nodes, kernel.world.values
    place, pair = step.get("right"), [step.get("later"), step.get("earlier")]
    if type(place) is int and 0 <= place < len(nodes):
        return f"step {number} ({step.get('step')}, right node {nodes[place].id})"
    if all(type(id) is str and id in values for id in pair):
        return f"step {number} ({' equals '.join(values[str(id)].name for id in pair)})"
    return f"step {number}"
