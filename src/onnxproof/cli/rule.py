"""`onnxproof rule FILE`."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxproof.cli import options
from onnxproof.errors import InputError

if TYPE_CHECKING:
    from onnxproof.model.graph import Graph
    from onnxproof.result import Result

HELP = "Prove a rewrite, written as ONNX text, for all weights and sizes."

SCHEMA_VERSION = 1
_MOST_SHOWN = 64  # Elements of one input.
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

A comment such as `# assume: variance >= 0` does what --assume does.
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
    from onnxproof.errors import printable
    from onnxproof.output.witness import WITNESS, witness_bytes
    from onnxproof.output.writer import Writer
    from onnxproof.report.terminal import Screen, warning_text
    from onnxproof.report.verdict import exit_code

    with Writer([args.file, *args.encodings]) as writer:
        # An earlier run's evidence is about another text, so it goes even if this run has none of that kind.
        if args.witness:
            writer.reserve(args.witness, WITNESS)
            writer.remove(args.witness, WITNESS)
        if args.certificate:
            writer.reserve_certificate(args.certificate)
            writer.remove_certificate(args.certificate)
        result = prove_rewrite(args.file, jobs=args.jobs, **options.claim_options(args), **options.search_options(args))
        summary = _summary(result)
        if args.certificate and result.certificate:
            writer.certificate(args.certificate, result.certificate.files())
            summary["certificate"] = str(args.certificate)
        if args.witness and result.witness:
            writer.file(args.witness, witness_bytes(result.witness.arrays), WITNESS)
            summary["witness"] = str(args.witness)
    sys.stderr.write(warning_text(list(result.warnings), Screen.of(sys.stderr)))
    print(json.dumps(summary, indent=2) if args.json else "\n".join(map(printable, _lines(result, summary))))
    return exit_code(result.conclusion.code, "unproven")


def prove_rewrite(path: Path, **settings: Any) -> Result:
    """`settings` are those of `compare`. The certificate names the file's text as both of its models."""
    from onnxproof.errors import printable
    from onnxproof.model.rewrite_file import read_rewrite
    from onnxproof.pipeline.compare import compare

    rewrite = read_rewrite(path)
    settings["assume"] = (*rewrite.assume, *settings.get("assume", ()))
    try:
        result = compare(*rewrite.protos, **settings)
    except InputError as error:
        raise InputError(f"{printable(path)}: {error}") from None
    if result.certificate is None:
        return result
    manifest = {**result.certificate.manifest, "left": rewrite.left.digests, "right": rewrite.right.digests}
    return replace(result, certificate=replace(result.certificate, manifest=manifest))


def _summary(result: Result) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "conclusion": asdict(result.conclusion),
        "grade": result.grade if result.proven else None,
        "assumptions": list(result.assumptions),
        "suggestions": list(result.suggestions),
        "inputs": _inputs(result.left.graph),
        "constants": sorted({*result.left.graph.constants, *result.right.graph.constants}),
        "counterexample": _counterexample(result),
        "certificate": None,
        "witness": None,
    }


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
        lines += [f"Only for the given values of: {', '.join(summary['constants'])}"] * bool(summary["constants"])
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
    return lines + [f"{kind.capitalize()}: {summary[kind]}" for kind in ("certificate", "witness") if summary[kind]]
