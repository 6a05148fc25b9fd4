"""`onnxproof lint MODEL`."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from pathlib import Path

HELP = "Check that a model is well formed, and list all that is wrong with it."

SCHEMA_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an ONNX model, binary or text")
    parser.add_argument("--json", action="store_true", help="print the findings as one JSON object")


def run(args: argparse.Namespace) -> int:
    from onnxproof.errors import counted
    from onnxproof.model.findings import Severity
    from onnxproof.model.load import inspect_model

    inspection = inspect_model(args.model)
    findings = inspection.findings
    counts = {severity.value: sum(finding.severity is severity for finding in findings) for severity in Severity}
    if args.json:
        report = {
            "schema_version": SCHEMA_VERSION,
            "model": str(args.model),
            "well_formed": inspection.well_formed,
            "usable": inspection.model is not None,
            "counts": counts,
            "findings": [asdict(finding) for finding in findings],
        }
        print(json.dumps(report, indent=2))
    else:
        for finding in findings:
            print(f"{finding.severity}: {finding.message} [{finding.code}]")
        verdict = "well formed" if inspection.well_formed else "malformed"
        if inspection.model and not inspection.well_formed:
            verdict += ", but other commands can read it"
        tally = ", ".join(counted(count, severity) for severity, count in counts.items() if count)
        print(f"{inspection.label}: {verdict}{f' ({tally})' if tally else ''}")
    return 0 if inspection.well_formed else 1
