"""A certificate: the steps that the kernel accepted, and the queries on which they rest."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnxproof.algebra.terms import Term
from onnxproof.algebra.text import show
from onnxproof.analysis.branches import CaseGraph
from onnxproof.analysis.values import is_right
from onnxproof.certificate.codec import encode
from onnxproof.kernel.interface import all_nodes
from onnxproof.kernel.kernel import Accepted, Kernel
from onnxproof.kernel.steps import Equal, Fact, Refused, Runs
from onnxproof.smt.solver import query_name

FORMAT = "onnxproof-certificate"
FORMAT_VERSION = 1
FORMAT_VERSION_OF_CASES = 2  # Only a proof by cases has it, so that earlier releases still read every other.
CASE_FIELDS = ("example_sizes", "cuts", "size_queries", "steps")  # A proof by cases has these once a case.
MANIFEST = "manifest.json"
FAITHFUL = "faithful"  # The field that only the certificate of a faithful conversion has.


@dataclass(frozen=True)
class Certificate:
    manifest: Mapping[str, Any]
    queries: Mapping[str, str]  # From file names to their text.
    # In units of roundoff. It is not stored, as its last digits depend on the machine's mathematics library.
    worst_deviation: float | None = field(default=None, compare=False)
    undecided: int = field(default=0, compare=False)  # Simplifications that no query confirms. A replay counts them.

    @property
    def cases(self) -> Sequence[Mapping[str, Any]]:
        """The parts of the manifest that hold steps and queries: its cases, or else the manifest itself."""
        cases: Sequence[Mapping[str, Any]] = self.manifest.get("cases", [self.manifest])
        return cases

    @property
    def steps(self) -> list[Mapping[str, Any]]:
        return [step for case in self.cases for step in case.get("steps", ())]

    def files(self) -> dict[str, bytes]:
        """The content of the certificate's folder. The same inputs give the same bytes."""
        manifest = _fields(self.manifest) + "\n"
        return {MANIFEST: manifest.encode(), **{name: text.encode() for name, text in self.queries.items()}}


def _fields(record: Mapping[str, Any]) -> str:
    return "{\n" + ",\n".join(f"{json.dumps(key)}: {_rows(key, value)}" for key, value in record.items()) + "\n}"


def _rows(key: str, value: Any) -> str:
    if key == "cases":
        return "[\n" + ",\n".join(map(_fields, value)) + "\n]"
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(" " + json.dumps(item, separators=(",", ":")) for item in value) + "\n]"
    return json.dumps(value)


def without_comment(text: str) -> str:
    """A stored query as the kernel wrote it."""
    while text.startswith(";") and "\n" in text and text[: text.index("\n")].isprintable():
        text = text[text.index("\n") + 1 :]
    return text


def _comment(*lines: str) -> str:
    """Names come from the models, so all that is not printable ASCII is escaped."""
    plain = str.maketrans({"·": "*", "−": "-", "≤": "<=", "Σ": "sum", "…": "...", "π": "pi"})
    return "".join(f"; {line.translate(plain).encode('unicode_escape').decode()}\n" for line in lines)


def _query(text: str, claim: Term, purpose: str) -> str:
    return _comment(purpose, f"`unsat` shows: {show(claim)}") + text


def size_query(text: str, claim: Term) -> str:
    return _query(text, claim, "A fact about sizes.")


def _purpose(kernel: Kernel, accepted: Accepted) -> str:
    step, values = accepted.step, kernel.context.values
    if isinstance(step, Runs):
        return f"Part of the proof that the right node {kernel.right.graph.nodes[step.right].id} runs."
    assert isinstance(step, Equal)
    value, representative = values[step.value], values[step.representative]
    side, view = "right" if is_right(value) else "left", ", rearranged," if step.view else ""
    return f"Part of the proof that {value.name} ({side} model){view} equals {representative.name} (left model)."


def certify(kernel: Kernel, encodings_digest: str, definitions: Sequence[str]) -> Certificate:
    """Refuses unless the kernel has proven the claim. `definitions` names the encodings that a user added."""
    if isinstance(kernel.left.graph, CaseGraph) or isinstance(kernel.right.graph, CaseGraph):
        raise Refused("one case does not prove the claim")
    return certify_one(kernel, encodings_digest, definitions)


def certify_one(kernel: Kernel, encodings_digest: str, definitions: Sequence[str]) -> Certificate:
    """What one kernel has proven. For a case of an If, that is only a part of a certificate."""
    from onnxproof import __version__

    if obligations := kernel.open_obligations():
        raise Refused(obligations[0])
    queries = {query_name(text): size_query(text, claim) for text, claim in kernel.solver.size_queries.items()}
    sizes = list(queries)

    def keep(text: str, fact: Fact, purpose: str) -> str:
        name = query_name(text)
        if name not in queries:
            queries[name] = _query(text, fact.claim, purpose)
        return name

    steps, cuts = [], []
    for accepted in kernel.accepted:
        step = encode(accepted.step)
        if accepted.queries and "repeats" not in step:
            step["queries"] = [keep(text, fact, _purpose(kernel, accepted)) for text, fact in accepted.queries.items()]
        if isinstance(accepted.step, Equal):
            cuts.append([kernel.context.values[id].name for id in (accepted.step.representative, accepted.step.value)])
        steps.append(step)
    for analysed in (*kernel.baseline.nodes, *kernel.entered.values()):
        purpose = f"What was simplified in the meaning of {analysed.node.operator}."
        sizes += [keep(text, fact, purpose) for text, fact in kernel.queries_of(analysed).items()]
    proofs = [accepted.proof for accepted in kernel.accepted if accepted.proof is not None]
    rounded = [d for accepted in kernel.accepted for d in accepted.deviations.values() if not d.exact]
    registry, claim = kernel.context.registry, kernel.claim
    used = {registry.find(node) for model in (kernel.left, kernel.right) for node in all_nodes(model)}
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "release": __version__,
        "left": dict(sorted(kernel.left.digests.items())),
        "right": dict(sorted(kernel.right.digests.items())),
        "encodings": {
            "digest": encodings_digest,
            "used": sorted(f"{e.domain}:{e.op_type}:{e.since}-{e.until}" for e in used if e is not None),
        },
        "block_size": claim.block_size,
        "assumptions": [*kernel.assumptions, *definitions],
        "example_sizes": dict(kernel.example_sizes or {}),
        "grade": "rounded-constants" if rounded else "exact",
        "unrolled": any(lemma.rule.startswith("unroll") for proof in proofs for lemma in proof.lemmas),
        "cuts": cuts,
        "size_queries": sorted(set(sizes)),
        "steps": steps,
    }
    worst = max((deviation.units for deviation in rounded), default=None)
    return Certificate(manifest, dict(sorted(queries.items())), worst, kernel.undecided_simplifications)
