"""A batch as JUnit XML, which CI systems show as a test run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from onnxproof.output.kinds import Kind, head_matches
from onnxproof.report.text import clip

if TYPE_CHECKING:
    from onnxproof.batch.pairs import PairResult

JUNIT = Kind("a JUnit file", head_matches(b"<testsuite"))


def fails(status: str, fail_on: str) -> bool:
    """Whether a pair that was compared counts against the run."""
    return (status == "failed" and fail_on != "never") or (status == "undecided" and fail_on == "unproven")


def _tag(status: str, fail_on: str) -> str:
    if status == "error":
        return "error"
    return "failure" if fails(status, fail_on) else "skipped"


def to_junit(results: Sequence[PairResult], *, name: str = "onnxproof", fail_on: str = "unproven") -> bytes:
    """A pair that did not pass, but that `fail_on` lets through, is shown as skipped."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=clip(name))
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname=clip(name), name=clip(result.id), time=f"{result.seconds:.3f}"
        )
        text = "\n".join(clip(line, 100_000) for line in result.text.split("\n"))
        if result.status == "passed":
            ElementTree.SubElement(case, "system-out").text = text
            continue
        tag = _tag(result.status, fail_on)
        message = f"expected {result.expect}, found {result.code}: {result.detail}" if result.code else result.detail
        ElementTree.SubElement(case, tag, type=result.code or "error", message=clip(message)).text = text
    for element in root, suite:
        element.set("tests", str(len(results)))
        for attribute, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
            element.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
        element.set("time", f"{sum(result.seconds for result in results):.3f}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
