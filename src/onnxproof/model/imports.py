"""The opsets that a model or a function imports, and the operators that it uses under them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from onnxproof.errors import counted, quote
from onnxproof.model.findings import Findings
from onnxproof.model.opsets import Signature, availability, newest_opset, signature, since_version
from onnxproof.model.protos import domain_of
from onnxproof.model.runtime.kernels import newest_loaded_opset

if TYPE_CHECKING:
    from onnx import OperatorSetIdProto

Form = tuple[int, int, tuple[str, ...]]  # A node's numbers of inputs and outputs, and the names of its attributes.


class Imports:
    def __init__(
        self, entries: Iterable[OperatorSetIdProto], findings: Findings, where: str = "", model: Imports | None = None
    ) -> None:
        self.findings = findings
        self.where = where
        self.model = model
        self.versions: dict[str, int] = {}
        self._uses: Counter[tuple[str, str, Form]] = Counter()
        self.has_wrong_arity = False  # Whether `check` has found a node with too many or too few inputs or outputs.
        self._listed: dict[str, list[int]] = {}
        for entry in entries:
            self._listed.setdefault(domain_of(entry.domain), []).append(entry.version)
            self.versions[domain_of(entry.domain)] = entry.version

    def use(self, domain: str, op_type: str, form: Form) -> tuple[int, int]:
        """Count a node. Gives the version under which it is read, and its function's if that defines it otherwise."""
        self._uses[domain, op_type, form] += 1
        if domain not in self.versions:
            self.versions[domain] = self._assume(domain)
        written, read = self.versions[domain], self._run_under(domain)
        return read, 0 if since_version(domain, op_type, written) == since_version(domain, op_type, read) else written

    @property
    def run_under(self) -> dict[str, int]:
        return {domain: self._run_under(domain) for domain in self.versions}

    def _run_under(self, domain: str) -> int:
        """onnxruntime runs a function under the model's opset, or under its newest if the model imports none."""
        if self.model is None:
            return self.versions[domain]
        return self.model.versions.get(domain) or newest_loaded_opset(domain) or self.versions[domain]

    def check(self) -> None:
        """Note what is wrong, once every node has been counted."""
        used = {domain for domain, _, _ in self._uses}
        for domain, versions in self._listed.items():
            subject = f"{describe(domain)} is imported{self.where}"
            if domain in used and versions[-1] < 1:
                self.findings.error("bad-opset", f"{subject} at the impossible version {versions[-1]}")
            elif domain in used and versions[-1] != max(versions):  # ONNX takes the highest, onnxruntime the last.
                message = f"{subject} more than once, at versions {versions}: runtimes disagree on which holds"
                self.findings.error("duplicate-opset", message, len(versions))
            elif len(set(versions)) > 1:
                message = f"{subject} more than once, at versions {versions}"
                self.findings.defect("duplicate-opset", message, len(versions))
            if domain in used and availability(domain, "", 1) != "unknown" and versions[-1] > _newest(domain):
                message = f"{subject} at version {versions[-1]}, but operators are known only up to {_newest(domain)}"
                self.findings.note("newer-opset", message)
        operators: Counter[tuple[str, str]] = Counter()
        for (domain, op_type, form), count in self._uses.items():
            operators[domain, op_type] += count
            if expected := signature(domain, op_type, self.versions[domain]):
                subject = f"operator {quote(op_type)} ({counted(count, 'node')}{self.where})"
                for misfit in _misfits(form, expected):
                    self.has_wrong_arity |= form[0] not in expected.inputs or form[1] not in expected.outputs
                    self.findings.defect("bad-node", f"{subject} {misfit} in opset {self.versions[domain]}", count)
        for (domain, op_type), count in operators.items():
            if op_type:
                self._check_operator(domain, op_type, count)

    def _check_operator(self, domain: str, op_type: str, count: int) -> None:
        opset = self.versions[domain]
        subject = f"operator {quote(op_type)} ({counted(count, 'node')}{self.where})"
        status = availability(domain, op_type, opset)
        if status == "missing":
            self.findings.defect("unknown-operator", f"{subject} is not in opset {opset} of {describe(domain)}", count)
        elif status == "runtime":
            message = f"{subject} is not in opset {opset}: onnxruntime adds it, other runtimes may not"
            self.findings.note("runtime-operator", message, count)
        outer = self._run_under(domain)
        if since_version(domain, op_type, outer) != since_version(domain, op_type, opset):
            message = f"{subject} is written for opset {opset}, but is read as onnxruntime runs it: under the model's"
            self.findings.defect("function-opset", f"{message} opset {outer}, which defines it anew", count)

    def _assume(self, domain: str) -> int:
        message = f"{describe(domain)} is used{self.where}, but no opset of it is imported"
        if self.model and domain in self.model.versions:
            self.findings.defect("missing-opset", f"{message}; the model's is assumed")
            return self.model.versions[domain]
        if domain:
            self.findings.defect("missing-opset", f"{message}; version {_newest(domain)} is assumed")
        else:  # Its operators have changed their meaning too often for a guess.
            self.findings.error("missing-opset", f"{message}: the file may be truncated")
        return _newest(domain)


def _misfits(form: Form, expected: Signature) -> Iterator[str]:
    inputs, outputs, attributes = form
    for kind, count, allowed in (("input", inputs, expected.inputs), ("output", outputs, expected.outputs)):
        if count not in allowed:
            bound = f"at least {allowed[0]}" if count < allowed[0] else f"at most {allowed[-1]}"
            yield f"has {counted(count, kind)}, but takes {bound}"
    for name in expected.required:
        if name not in attributes:
            yield f"lacks the attribute {quote(name)}, which is required"
    for name in attributes:
        if name not in expected.required + expected.optional and not name.startswith("__"):  # Those are private.
            yield f"has the attribute {quote(name)}, which does not exist"


def _newest(domain: str) -> int:
    return newest_opset(domain) or 1


def describe(domain: str) -> str:
    return f"domain {quote(domain)}" if domain else "the default domain"
