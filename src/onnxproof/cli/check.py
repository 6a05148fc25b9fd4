"""`onnxproof check CERTIFICATE LEFT RIGHT`."""

from __future__ import annotations

import argparse
import json

from onnxproof.cli import options

HELP = "Re-check a certificate against the two models, with no search."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="the folder that `diff` wrote")
    parser.add_argument("left", metavar="LEFT", help="the baseline model")
    parser.add_argument("right", metavar="RIGHT", help="the model that should equal it")
    parser.add_argument("--solver", choices=["z3"], default="z3")
    parser.add_argument("--json", action="store_true", help="print the outcome as one JSON object")
    options.add_claim_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxproof.analysis.assumptions import Claim
    from onnxproof.analysis.custom import load_registry
    from onnxproof.kernel.check import check
    from onnxproof.kernel.manifest import read_certificate
    from onnxproof.kernel.steps import Refused
    from onnxproof.model.findings import printable
    from onnxproof.model.load import load_model

    stored, settings = read_certificate(args.certificate), options.claim_options(args)
    left, right = load_model(args.left), load_model(args.right)
    encodings = load_registry(settings.pop("encodings"))
    try:
        check(stored, left, right, Claim(**settings), encodings)
    except Refused as refusal:
        print(
            json.dumps({"status": "refused", "reason": str(refusal)}) if args.json else printable(f"Refused: {refusal}")
        )
        return 1
    print(json.dumps({"status": "valid"}) if args.json else "Valid.")
    return 0
