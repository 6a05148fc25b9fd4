"""`onnxproof rule FILE`."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxproof.cli import options
from onnxproof.errors import counted, printable

if TYPE_CHECKING:
    from onnxproof.certificate.certificate import Certificate
    from onnxproof.model.graph import Graph
    from onnxproof.model.rewrite_file import RewriteFile
    from onnxproof.result import Result

HELP = "Prove a rewrite, written as ONNX text, for all weights and sizes."

SCHEMA_VERSION = 1
_MOST_SHOWN = 64  # Elements of one input. More would fill the screen, and --witness has them all.
_EPILOG = """\
FILE holds the graph before and the graph after. Make weights inputs, and give sizes names:

  <ir_version: 10, opset_import: ["": 18]>
  before (float[M, K] x, float[K, N] w, float[N] b) => (float[M, N] y) {
      product = MatMul (x, w)
      y = Add (product, b)
  }
  after (float[M, K] x, float[K, N] w, float[N] b) => (float[M, N] y) {
      y = Gemm (x, w, b)
  }

A comment such as `# assume: variance >= 0` does what --assume does. Comments such as

  # for: rank in range(1, 5)
  # for: axis in axes(rank)

state a family: write float[${sizes(rank)}] and <axis = ${axis}>, and each member is proven.
`onnxproof check DIR FILE` re-checks the certificate.

exit codes: 0 proven, 1 rejected, 2 bad usage or input, 3 undecided"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options]"
    parser.epilog = _EPILOG
    parser.add_argument("file", type=Path, metavar="FILE", help="two graphs in ONNX's text syntax")
    parser.add_argument("--certificate", type=Path, metavar="DIR", help="write the certificate there, if it is proven")
    parser.add_argument("--witness", type=Path, metavar="PATH", help="write the counterexample there as .npz, if any")
    parser.add_argument("--json", action="store_true", help="print the verdict as one JSON object")
    options.add_claim_options(parser)
    options.add_search_options(parser, jobs_help="as for `diff`")


def run(args: argparse.Namespace) -> int:
    from onnxproof.model.rewrite_file import read_rewrites
    from onnxproof.output.witness import WITNESS, witness_bytes
    from onnxproof.output.writer import Writer
    from onnxproof.pipeline.rewrites import prove_members
    from onnxproof.report.terminal import Screen, progress_bar, warning_text
    from onnxproof.report.verdict import exit_code

    with Writer([args.file, *args.encodings]) as writer:
        # An earlier run's evidence is about another text, so it goes even if this run has none of that kind.
        if args.witness:
            writer.reserve(args.witness, WITNESS)
            writer.remove(args.witness, WITNESS)
        if args.certificate:
            writer.reserve_certificate(args.certificate)
            writer.remove_certificate(args.certificate)
        members, results = read_rewrites(args.file), []
        settings = options.claim_options(args) | options.search_options(args)
        with progress_bar() as progress:
            for found in prove_members(members, jobs=args.jobs, **settings):
                results.append(found)
                if progress:
                    progress("members", len(results), len(members))
        deciding = _deciding(results)
        result, is_family = results[deciding], members[0].member is not None
        summary = _summary(result)
        if is_family:
            summary |= _family_summary(members, results, deciding)
        certificates = [found.certificate for found in results if found.certificate]
        if args.certificate and len(certificates) == len(members):
            writer.certificate(args.certificate, certificate_files(members, certificates))
            summary["certificate"] = str(args.certificate)
        if args.witness and result.witness:
            writer.file(args.witness, witness_bytes(result.witness.arrays), WITNESS)
            summary["witness"] = str(args.witness)
    warnings = dict.fromkeys(warning for found in results for warning in found.warnings)
    sys.stderr.write(warning_text(list(warnings), Screen.of(sys.stderr)))
    lines = _family_lines(result, summary) if is_family else _lines(result, summary)
    print(json.dumps(summary, indent=2) if args.json else "\n".join(map(printable, lines)))
    return exit_code(result.conclusion.code, "unproven")


def _deciding(results: Sequence[Result]) -> int:
    """The member that gives the family its verdict: the rejected one, else the first undecided, else any proven."""
    order = "rejected", "unresolved", "structural", "proven", "identical"
    return min(range(len(results)), key=lambda number: order.index(results[number].conclusion.code))


def certificate_files(members: Sequence[RewriteFile], certificates: Sequence[Certificate]) -> dict[str, bytes]:
    if members[0].member is None:
        return certificates[0].files()
    from onnxproof.certificate.family import family_files

    return family_files([(str(one.member), found) for one, found in zip(members, certificates, strict=True)])


def _summary(result: Result) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "conclusion": asdict(result.conclusion),
        "grade": result.grade if result.proven else None,
        "assumptions": list(result.assumptions),
        "suggestions": list(result.suggestions),
        "inputs": _inputs(result.left.graph),
        "constants": sorted(_constants(result)),
        "counterexample": _counterexample(result),
        "certificate": None,
        "witness": None,
    }


def _constants(result: Result) -> set[str]:
    return {*result.left.graph.constants, *result.right.graph.constants}


def _inputs(graph: Graph) -> list[str]:
    """With their sizes, so that one which is fixed by mistake is seen."""
    shapes = ([str("?" if n is None else n) for n in port.shape or ()] for port in graph.inputs)
    return [f"{port.name}[{', '.join(shape)}]" for port, shape in zip(graph.inputs, shapes, strict=True)]


def _counterexample(result: Result) -> dict[str, Any] | None:
    if result.witness is None:
        return None
    return {
        "scope": result.witness.scope,
        "inputs": {
            name: {"type": array.dtype.name, "shape": list(array.shape), "values": array.ravel().tolist()}
            for name, array in result.witness.arrays.items()
        },
    }


def _lines(result: Result, summary: dict[str, Any]) -> list[str]:
    if result.proven:
        lines = [f"Proven ({result.grade}) for all values and all named sizes of {', '.join(summary['inputs'])}."]
        if summary["constants"]:
            lines.append(f"Only for the given values of: {', '.join(summary['constants'])}")
    else:
        lines = [f"{result.conclusion.label}. {result.conclusion.detail}"]
    lines += [f"Assumed: {assumption}" for assumption in result.assumptions]
    if result.witness is not None:
        lines.append("Counterexample:" if result.witness.scope == "model" else "Counterexample, at a region's entries:")
        for name, array in result.witness.arrays.items():
            short = array.size <= _MOST_SHOWN
            values = " ".join(str(array.tolist()).split()) if short else "(too long to show; use --witness)"
            lines.append(f"  {name}{list(array.shape)} = {values}")
    lines += [f"It is proven with: {flags}" for flags in result.suggestions]
    return lines + _files(summary)


def _files(summary: dict[str, Any]) -> list[str]:
    return [f"{kind.capitalize()}: {summary[kind]}" for kind in ("certificate", "witness") if summary[kind]]


def _family_summary(members: Sequence[RewriteFile], results: Sequence[Result], deciding: int) -> dict[str, Any]:
    """What a family's summary has beyond, or in place of, that of its deciding member."""
    entries = [_entry(member, result) for member, result in zip(members, results, strict=False)]
    summary: dict[str, Any] = {"member_count": len(members), "members": entries, "failing_member": None}
    if not results[deciding].proven:
        return summary | {"failing_member": members[deciding].member}
    detail = f"The rewrite holds for each of its {counted(len(members), 'member')}, for all inputs and sizes."
    return summary | {
        "conclusion": asdict(results[deciding].conclusion) | {"detail": detail},
        "grade": next((result.grade for result in results if result.grade != "exact"), "exact"),
        "assumptions": list(dict.fromkeys(text for result in results for text in result.assumptions)),
        "inputs": [port.name for port in results[deciding].left.graph.inputs],
        "constants": sorted({name for result in results for name in _constants(result)}),
    }


def _entry(member: RewriteFile, result: Result) -> dict[str, Any]:
    checks = [
        {"rule_id": region.rule_id, **asdict(region.cross_check)} for region in result.regions if region.cross_check
    ]
    return {"member": member.member, "code": result.conclusion.code, "cross_check": checks}


def _family_lines(result: Result, summary: dict[str, Any]) -> list[str]:
    entries, total = summary["members"], summary["member_count"]
    if not result.proven:
        proven = sum(entry["code"] in ("proven", "identical") for entry in entries)
        untried = f", and {total - len(entries):,} not tried" if len(entries) < total else ""
        head = f"The member {summary['failing_member']} is not proven. Of {total:,}, {proven:,} proven{untried}."
        return [head, *_lines(result, summary)]
    inputs = ", ".join(summary["inputs"])
    lines = [f"Proven ({summary['grade']}) for {counted(total, 'member')}, for all values and named sizes of {inputs}."]
    if summary["constants"]:
        lines.append(f"Only for the given values of: {', '.join(summary['constants'])}")
    lines += [f"Assumed: {assumption}" for assumption in summary["assumptions"]]
    outcomes: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        outcomes.update({(check["rule_id"], check["outcome"]) for check in entry["cross_check"] if check["rule_id"]})
    for (rule, outcome), count in sorted(outcomes.items()):
        lines.append(f"Cross-check with the pattern rule {rule}: {outcome} for {counted(count, 'member')}.")
    if unmatched := sum(not any(check["rule_id"] for check in entry["cross_check"]) for entry in entries):
        lines.append(f"No pattern rule matches {counted(unmatched, 'member')}.")
    return lines + _files(summary)
