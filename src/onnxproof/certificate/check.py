"""Checks a stored certificate: a fresh kernel replays its steps, and must arrive at the very same certificate."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from onnxproof import __version__
from onnxproof.algebra.lifetime import exclusive
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.branches import BadChoice, CaseFails, in_case
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.certificate.cases import ImpossibleCase, certify_cases, require_cover
from onnxproof.certificate.certificate import FAITHFUL, Certificate, certify, without_comment
from onnxproof.certificate.codec import decode
from onnxproof.certificate.replay_solver import NotListed, ReplaySolver, Unconfirmed
from onnxproof.kernel.interface import Interface
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.vacuity import NeverRuns
from onnxproof.model.graph import Model
from onnxproof.smt.process import Z3
from onnxproof.smt.solver import FULL_EFFORT, Solver, query_name

_NOT_COMPARED = ("release", "encodings")  # What a certificate proves does not depend on who wrote it.
_EFFORT = 30 * FULL_EFFORT  # Another version of Z3 may need more than the one that wrote the certificate.
_PLAIN_LINE = re.compile(r"\((?:declare-fun|define-fun|assert) [\w ().+*/<=>-]*\)", re.ASCII)


class Outdated(Exception):
    """Another release wrote the certificate, and this one derives other queries. That is no sign of forgery."""


@dataclass(frozen=True)
class SolverBackend:
    """The solver whose `unsat` is believed."""

    name: str
    ask: Callable[[str], str]
    deadline: float | None = None  # By time.monotonic(). After it, a replay raises OutOfTime.

    def confirm(self, text: str) -> None:
        answer = self.ask(text)
        if answer == "sat":
            raise Refused(f"{self.name} refutes the query {query_name(text)}")
        if answer != "unsat":
            raise Unconfirmed(f"{self.name} reached its limit, or was killed, on the query {query_name(text)}")


def z3_answers(deadline: float | None = None) -> Callable[[str], str]:
    solver = Solver(deadline)

    def ask(text: str) -> str:
        if solver.answer(text) == "unknown":
            Z3.stop()  # Z3's search depends on the queries that it had before, so a new process may do better.
        return solver.answer(text, _EFFORT)

    return ask


def check(
    stored: Certificate,
    left: Model,
    right: Model,
    claim: Claim,
    encodings: LoadedEncodings,
    judge: SolverBackend,
    *,
    faithful: bool = False,
) -> Certificate:
    """The certificate as this kernel writes it. Raises Refused, Outdated or Unconfirmed unless the stored one is that.

    The claim is the caller's. Only its block size, which the pair forces, is taken from the certificate.
    With `faithful`, the certificate of a faithful conversion is accepted too.
    """
    if FAITHFUL in stored.manifest and not faithful:
        raise Refused("the certificate shows a faithful conversion, not equal models: repeat --faithful to check that")
    claim = replace(claim, block_size=stored.manifest["block_size"])
    _check_models(stored, left, right)
    for name, text in stored.queries.items():
        if query_name(without_comment(text)) != name:
            raise Refused(f"{_place_of(stored, name)}: the query {name} was changed, as its name is not its hash")
    try:
        with exclusive():
            replay = _replay_cases if "cases" in stored.manifest else _replay
            replay = _replay_faithful if FAITHFUL in stored.manifest else replay
            regenerated = replay(stored, left, right, claim, encodings, judge)
        _require_same(stored, regenerated, same_writer=other_writer(stored, encodings) is None)
        return regenerated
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


def require_unsat(certificate: Certificate, judge: SolverBackend) -> None:
    """Solves the stored queries of a certificate that no longer replays."""
    for name, stored in certificate.queries.items():
        text = without_comment(stored)
        try:
            if not _is_plain(text):
                raise Refused(f"the query {name} holds more than declarations and claims")
            judge.confirm(text)
        except (Refused, Unconfirmed) as cause:
            raise type(cause)(f"{_place_of(certificate, name)}: {cause}") from None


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
    for place, case in enumerate(certificate.cases):
        for number, step in enumerate(case.get("steps", ())):
            if query in step.get("queries", ()):
                return f"case {place}: step {number}" if "cases" in certificate.manifest else f"step {number}"
    return "a fact about sizes" if any(query in case["size_queries"] for case in certificate.cases) else "no step"


def _check_models(stored: Certificate, left: Model, right: Model) -> None:
    manifest = stored.manifest
    for side, model in (("left", left), ("right", right)):
        if manifest[side] != model.digests:
            swapped = (manifest["left"], manifest["right"]) == (right.digests, left.digests)
            cause = "the models are given in the other order" if swapped else "its SHA-256 differs"
            raise Refused(f"the certificate is for another {side} model: {cause}")


def _check_assumptions(stored: Certificate, interfaces: Sequence[Interface], encodings: LoadedEncodings) -> None:
    listed = stored.manifest["assumptions"]
    granted = [text for interface in interfaces for text in interface.assumptions(encodings.registry)]
    granted += encodings.assumptions
    for assumption in listed:
        if assumption not in granted:
            raise Refused(f"the certificate assumes what neither the pair forces nor an option repeats: {assumption}")
    for assumption in granted:
        if assumption not in listed:
            raise Refused(f"the certificate does not list this assumption: {assumption}")


def _replay(
    stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings, judge: SolverBackend
) -> Certificate:
    _check_assumptions(stored, [Interface(left, right, claim)], encodings)
    solver = ReplaySolver(stored, judge.confirm, deadline=judge.deadline)
    kernel = _replayed_kernel(stored.manifest, left, right, claim, encodings, solver)
    regenerated = certify(kernel, encodings.digest, encodings.assumptions)
    _require_same_steps(stored.manifest, regenerated.manifest, kernel)
    return regenerated


def _replay_faithful(
    stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings, judge: SolverBackend
) -> Certificate:
    from onnxproof.certificate.faithful import certify_faithful, stored_reading
    from onnxproof.reading.reading import Pair

    solver = ReplaySolver(stored, judge.confirm, deadline=judge.deadline)
    reading = stored_reading(stored, Pair(left, right, claim, encodings.registry, solver.check_time))
    _check_assumptions(stored, [Interface(left, reading.model, claim)], encodings)
    kernel = _replayed_kernel(stored.manifest, left, reading.model, claim, encodings, solver)
    regenerated = certify_faithful(reading, kernel, encodings.digest, encodings.assumptions)
    _require_same_steps(stored.manifest, regenerated.manifest, kernel)
    return regenerated


def _replay_cases(
    stored: Certificate, left: Model, right: Model, claim: Claim, encodings: LoadedEncodings, judge: SolverBackend
) -> Certificate:
    require_cover(case["left"] for case in stored.cases)
    try:
        pairs = [
            (in_case(left, case["left"]), in_case(right, case["right"]) if "right" in case else right)
            for case in stored.cases
        ]
    except BadChoice as cause:
        raise Refused(f"a case does not fit the models: {cause}") from None
    interfaces = [Interface(*pair, claim) for pair, case in zip(pairs, stored.cases, strict=True) if "steps" in case]
    _check_assumptions(stored, interfaces, encodings)
    replayed: list[Kernel | ImpossibleCase] = []
    for number, (pair, case) in enumerate(zip(pairs, stored.cases, strict=True)):
        solver = ReplaySolver(stored, judge.confirm, number, judge.deadline)
        try:
            if "steps" in case:
                replayed.append(_replayed_kernel(case, *pair, claim, encodings, solver))
            else:
                replayed.append(ImpossibleCase(*pair, claim, encodings.registry, solver))
        except (BadChoice, CaseFails) as cause:
            raise Refused(f"case {number}: {cause}") from None
        except (Refused, Unconfirmed) as cause:
            raise _with_place(f"case {number}", cause) from None
    regenerated = certify_cases(replayed, encodings.digest, encodings.assumptions)
    for case, own, kernel in zip(stored.cases, regenerated.cases, replayed, strict=True):
        if isinstance(kernel, Kernel):
            _require_same_steps(case, own, kernel)
    return regenerated


def _replayed_kernel(
    case: Mapping[str, Any], left: Model, right: Model, claim: Claim, encodings: LoadedEncodings, solver: Solver
) -> Kernel:
    try:
        kernel = Kernel(left, right, claim, encodings.registry, solver)
    except (NeverRuns, NotListed):
        raise Refused("the left model does not run at the certificate's example sizes") from None
    except (Refused, Unconfirmed) as cause:
        raise _with_place("a fact about sizes", cause) from None
    for number, step in enumerate(case["steps"]):
        solver.check_time()
        try:
            kernel.apply(decode(step, kernel.context.symbols))
        except (Refused, Unconfirmed) as cause:
            raise _with_place(_title(kernel, number, step), cause) from None
        except RecursionError:
            raise Refused(f"{_title(kernel, number, step)}: its terms are too deep or too many") from None
    return kernel


def _with_place(place: str, cause: Refused | Unconfirmed) -> Exception:
    return (Refused if isinstance(cause, Refused) else Unconfirmed)(f"{place}: {cause}")


def _require_same_steps(stored: Mapping[str, Any], regenerated: Mapping[str, Any], kernel: Kernel) -> None:
    steps = stored["steps"], regenerated["steps"]
    if json.dumps(steps[0]) != json.dumps(steps[1]):
        for number, (step, own) in enumerate(zip(*steps, strict=True)):
            for key in (*own, *step):
                if (key in step, json.dumps(step.get(key))) != (key in own, json.dumps(own.get(key))):
                    raise Refused(f"{_title(kernel, number, step)}: its field {key!r} is not what the kernel derives")


def _canonical(field: object) -> str:
    """As JSON holds it, where a tuple is a list."""
    return json.dumps(field, sort_keys=True)


def _require_same(stored: Certificate, regenerated: Certificate, *, same_writer: bool) -> None:
    for key, own in regenerated.manifest.items():
        compared = key != "steps" and (same_writer or key not in _NOT_COMPARED)
        if compared and _canonical(stored.manifest[key]) != _canonical(own):
            raise Refused(f"the manifest's field {key!r} is not what the kernel derives")
    for name in sorted({*stored.queries, *regenerated.queries}):
        theirs, own = stored.queries.get(name, ""), regenerated.queries.get(name, "absent")
        if without_comment(theirs) != without_comment(own):
            raise Refused(f"the query {name} is not what the kernel derives")
        if same_writer and theirs != own:
            raise Refused(f"the comment of the query {name} is not what the kernel writes")


def _title(kernel: Kernel, number: int, step: Mapping[str, Any]) -> str:
    """Names a step, which may be malformed, in the models' own words."""
    nodes, values = kernel.right.graph.nodes, kernel.context.values
    place, pair = step.get("right"), [step.get("later"), step.get("earlier")]
    if type(place) is int and 0 <= place < len(nodes):
        return f"step {number} ({step.get('step')}, right node {nodes[place].id})"
    if all(type(id) is str and id in values for id in pair):
        return f"step {number} ({' equals '.join(values[str(id)].name for id in pair)})"
    return f"step {number}"
