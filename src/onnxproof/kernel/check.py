"""Checks a stored certificate: a fresh kernel replays its steps, and must arrive at the very same certificate."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from onnxproof import __version__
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

# What a certificate proves does not depend on who wrote it, and the kernel finds example sizes of its own.
_NOT_COMPARED = ("release", "encodings", "example_sizes")
_PLAIN_LINE = re.compile(r"\((?:declare-fun|define-fun|assert) [\w ().+*/<=>-]*\)", re.ASCII)


class Outdated(Exception):
    """Another release wrote the certificate, and this one derives other queries. That is no sign of forgery."""


class Unconfirmed(Exception):
    """A solver reached its limit, so it neither confirms nor refutes a query."""


def check(stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings) -> Certificate:
    """The certificate as this kernel writes it. Raises Refused or Outdated unless the stored one is that.

    The claim is the caller's. Only its block size, which the pair forces, is taken from the certificate.
    """
    claim = replace(claim, block_size=stored.manifest["block_size"])
    _check_models(stored, left, right)
    for name, text in stored.queries.items():
        if query_name(without_comment(text)) != name:
            raise Refused(f"{_place_of(stored, name)}: the query {name} was changed, as its name is not its hash")
    try:
        _check_assumptions(stored, Interface(left, right, claim), encodings)
        return _replay(stored, left, right, claim, encodings)
    except Refused as refusal:
        if writer := other_writer(stored, encodings):
            raise Outdated(f"written by {writer}, and does not replay here: {refusal}") from None
        raise


def other_writer(stored: Certificate, encodings: LoadedEncodings) -> str | None:
    """Who the certificate says wrote it, unless that is this release with these encodings."""
    release = stored.manifest["release"]
    if release != __version__:
        theirs, own = ([int(part) for part in re.findall(r"\d{1,9}", text)] for text in (release, __version__))
        return f"{'an earlier' if theirs < own else 'another'} release, {release}"
    if stored.manifest["encodings"]["digest"] != encodings.digest:
        return f"another build of release {release}, with other encodings"
    return None


def require_unsat(certificate: Certificate, solver_name: str, ask: Callable[[str], str]) -> None:
    """Has a solver answer every query, also those of a certificate that no longer replays."""
    for name, stored in certificate.queries.items():
        text = without_comment(stored)
        if not _is_plain(text):
            raise Refused(f"{_place_of(certificate, name)}: the query {name} holds more than declarations and claims")
        answer = ask(text)
        if answer != "unsat":
            failure = Refused if answer == "sat" else Unconfirmed
            raise failure(f"{_place_of(certificate, name)}: {solver_name} answers `{answer}` to the query {name}")


def _is_plain(text: str) -> bool:
    """SMT-LIB can also print `unsat` and write files. A stored query gets to a solver only if it can do neither."""
    lines = text.split("\n")
    if lines[:1] != ["(set-logic ALL)"] or lines[-2:] != ["(check-sat)", ""]:
        return False
    for line in lines[1:-2]:
        *inner, last = accumulate((char == "(") - (char == ")") for char in line or " ")
        if not _PLAIN_LINE.fullmatch(line) or last or 0 in inner:
            return False
    return True


def _place_of(certificate: Certificate, query: str) -> str:
    for number, step in enumerate(certificate.manifest["steps"]):
        if query in step.get("queries", ()):
            return f"step {number}"
    return "a fact about sizes" if query in certificate.manifest["size_queries"] else "no step"


def _check_models(stored: Certificate, left: Model, right: Model) -> None:
    manifest = stored.manifest
    for side, model in (("left", left), ("right", right)):
        if manifest[side] != model.digests:
            swapped = (manifest["left"], manifest["right"]) == (right.digests, left.digests)
            cause = "the models are given in the other order" if swapped else "its SHA-256 differs"
            raise Refused(f"the certificate is for another {side} model: {cause}")


def _check_assumptions(stored: Certificate, interface: Interface, encodings: LoadedEncodings) -> None:
    listed = stored.manifest["assumptions"]
    granted = [*interface.assumptions(encodings.registry), *encodings.assumptions]
    for assumption in listed:
        if assumption not in granted:
            raise Refused(f"the certificate assumes what neither the pair forces nor an option repeats: {assumption}")
    for assumption in granted:
        if assumption not in listed:
            raise Refused(f"the certificate does not list this assumption: {assumption}")


def _replay(stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings) -> Certificate:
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
        if key not in (*_NOT_COMPARED, "steps") and stored.manifest[key] != own:
            raise Refused(f"the manifest's field {key!r} is not what the kernel derives")
    theirs, own = stored.manifest["encodings"], regenerated.manifest["encodings"]
    if theirs["digest"] == own["digest"] and theirs != own:
        raise Refused("the manifest's field 'encodings' is not what the kernel derives")
    for name in sorted({*stored.queries, *regenerated.queries}):
        if without_comment(stored.queries.get(name, "")) != without_comment(regenerated.queries.get(name, "absent")):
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
