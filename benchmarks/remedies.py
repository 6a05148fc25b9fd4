"""Measures `optimize`, `repair` and `reduce`. Prints each case that falls short, then the counts.

python benchmarks/remedies.py optimize FILE    # JSON lines of `model`, `tool` and the `pass` to blame, if any.
python benchmarks/remedies.py repair SUITE     # A suite of wrong pairs.
python benchmarks/remedies.py reduce SUITE     # Its cases name their `fault_nodes`, and their `base` without the fault.
"""

from __future__ import annotations

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import onnxproof
from onnxproof.remedy.partners import partners
from onnxproof.remedy.reduce.api import plain
from onnxproof.remedy.reduce.cut import Cut, right_model
from onnxproof.remedy.reduce.trace import Trace
from onnxproof.remedy.wiring import Wiring

Case = Mapping[str, Any]
Measures = tuple[dict[str, bool], str]  # What holds, and a remark.
_FEW_NODES = 8


def measure_optimize(case: Case, folder: Path, scratch: Path) -> Measures:
    outcome = onnxproof.optimize(folder / case["model"], case["tool"], scratch / "optimized.onnx")
    if not outcome:
        return {"proven": False}, outcome.detail
    check = [sys.executable, "-m", "onnxproof", "check", outcome.certificate, folder / case["model"], outcome.output]
    measures = {"proven": subprocess.run(check, capture_output=True).returncode == 0}
    if case.get("pass"):
        measures["blamed, with at most one more"] = case["pass"] in outcome.blamed and len(outcome.blamed) <= 2
    (run,) = outcome.runs
    blamed = ", ".join(f"{blame.name} ({blame.outcome})" for blame in run.blamed) or "nothing"
    sizes = f"{outcome.before.nodes} to {outcome.after.nodes} nodes"
    return measures, f"{sizes}; blamed {blamed}; {len(run.restored)} restored; {run.trials} runs"


def measure_repair(case: Case, folder: Path, scratch: Path) -> Measures:
    left, right, assume = folder / case["left"], folder / case["right"], case.get("assume", ())
    outcome = onnxproof.repair(left, right, scratch / "repaired.onnx", assume=assume)
    if not outcome:
        return {"proven": False, "proven, with the right's nodes in each proven region": False}, outcome.detail
    lost = _lost_nodes(outcome.diagnosis, outcome.comparison.right)
    measures = {"proven": True, "proven, with the right's nodes in each proven region": not lost}
    return measures, f"{len(outcome.restored)} restored; lost {lost[:6]}"


def _lost_nodes(before: onnxproof.Result, repaired: Any) -> list[str]:
    """The right nodes of proven regions that the repaired model lacks, but for those that fed only wrong nodes."""
    nodes = before.right.graph.nodes
    wrong = {one for region in before.regions if region.status != "proven" for one in region.right_node_ids}
    # A value that only a wrong region reads has no use without it, whether it is itself proven or not.
    needed = {port.name for port in before.right.graph.outputs}
    for region in before.regions:
        if region.status != "proven":
            needed.update(
                one.right for one in region.boundary_mapping if one.role == "entry" and _both(before, region, one)
            )
    useful = set()
    for node in reversed(nodes):
        if node.id not in wrong and needed.intersection(node.outputs):
            useful.add(node.id)
            needed.update(node.inputs, node.captures)
    proven = {one for region in before.regions if region.status == "proven" for one in region.right_node_ids}
    kept = {(node.op_type, name) for node in repaired.graph.nodes for name in node.outputs}
    return [
        node.id
        for node in nodes
        if node.id in proven & useful and not any((node.op_type, name) in kept for name in node.outputs)
    ]


def _both(result: onnxproof.Result, region: onnxproof.Region, entry: onnxproof.Boundary) -> bool:
    return any(entry.left in node.inputs for node in result.left.graph.nodes if node.id in region.left_node_ids)


def measure_reduce(case: Case, folder: Path, scratch: Path) -> Measures:
    outcome = onnxproof.reduce(folder / case["left"], folder / case["right"], scratch, assume=case.get("assume", ()))
    if not outcome:
        return {"all of these": False}, outcome.detail
    sizes = len(outcome.left_operators), len(outcome.right_operators)
    with redirect_stdout(StringIO()):
        differs = runpy.run_path(str(scratch / "reproduce.py"))["main"]() == 1
    names = {node.name for node in onnx.load(scratch / "right.onnx").graph.node}
    measures = {
        "small": all(n <= max(_FEW_NODES, whole / 8) for n, whole in zip(sizes, outcome.nodes_before, strict=True)),
        "confirmed by onnxruntime": differs,
        "keeps the blamed node": bool(names.intersection(case["fault_nodes"])),
        "the same cut of the base is not rejected": _base_is_not_rejected(case, folder, scratch, outcome.cut),
    }
    remark = f"{sizes[0]} and {sizes[1]} of {outcome.nodes_before} nodes; {outcome.confirmation}"
    return {**measures, "all of these": all(measures.values())}, f"{remark}; {' '.join(outcome.right_operators[:12])}"


def _base_is_not_rejected(case: Case, folder: Path, scratch: Path, cut: Cut | None) -> bool:
    """The small left model against the base, cut at the same values, and with its own weights."""
    base, right = (Wiring(plain(onnx.load(folder / case[key]))) for key in ("base", "right"))
    left = onnx.load(scratch / "left.onnx")
    if cut is None:
        return onnxproof.compare(left, base.proto, suggest=False).conclusion.code != "rejected"
    # Planting a node renames the value before it. The base still has the node that makes that value.
    by_name = {node.name: node for node in base.nodes}
    names = {}
    for node in right.nodes:
        if node.name and node.name in by_name:
            names |= dict(zip(node.output, by_name[node.name].output, strict=False))
        elif node.name in case["fault_nodes"]:  # Without a planted node, its readers get what it reads.
            data = node.input[-1 if node.op_type == "Where" else 0]
            names[node.output[0]] = names.get(data, data)

    def in_base(name: str) -> str:
        return names.get(name, name)

    frozen = {in_base(name): value for name, value in cut.right_frozen.items()}
    entries = {in_base(name): pair for name, pair in cut.right_entries.items()}
    same = replace(
        cut, exit=replace(cut.exit, right=in_base(cut.exit.right)), right_entries=entries, right_frozen=frozen
    )
    # A value that only the left reads may be one that the base reads too, where the fault is a wrong operand.
    proof = onnxproof.compare(folder / case["left"], base.proto, suggest=False) if _has_gaps(same, base) else None
    if proof is not None:
        for pair in partners(proof, Wiring(plain(onnx.load(folder / case["left"]))), base):
            if pair.left in cut.left_entries:
                entries.setdefault(pair.right, replace(pair, left=cut.left_entries[pair.left]))
            elif pair.left in cut.left_frozen and not pair.layout:
                frozen.setdefault(pair.right, cut.left_frozen[pair.left])
    if _has_gaps(same, base):
        return False
    expected = Trace(Wiring(left), {cut.exit.left: _run(left, cut.feeds)}, None)
    small = right_model(same, expected, Trace(base, {}, None))
    return onnxproof.compare(left, small, suggest=False).conclusion.code != "rejected"


def _has_gaps(cut: Cut, base: Wiring) -> bool:
    known = {*cut.right_entries, *cut.right_frozen}
    return any(name not in known and name not in base.stored for name in base.cone([cut.exit.right], known).leaves)


def _run(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray]) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, dict(feeds))[0]


MEASURES = {"optimize": measure_optimize, "repair": measure_repair, "reduce": measure_reduce}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=MEASURES)
    parser.add_argument("cases", type=Path, metavar="FILE or SUITE", help="paths in it are relative to its folder")
    parser.add_argument(
        "--only", action="append", default=[], metavar="TEXT", help="cases whose name holds this; repeats"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="every Nth case")
    parser.add_argument("--verbose", action="store_true", help="print every case")
    args = parser.parse_args()
    listing = args.cases / "cases.jsonl" if args.cases.is_dir() else args.cases
    try:
        cases = [json.loads(line) for line in listing.read_text(encoding="utf-8").splitlines() if line.strip()]
    except (OSError, ValueError) as error:
        parser.error(f"{listing}: {error}")
    named = [(case.get("id") or f"{case['model']} {case['tool']}", case) for case in cases]
    named = [(name, case) for name, case in named if case.get("expect", "different") == "different"]
    held, tried = Counter(), Counter()
    for name, case in [one for one in named if any(text in one[0] for text in args.only or [""])][:: args.every]:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            measures, remark = MEASURES[args.command](case, listing.parent, Path(scratch))
        tried.update(list(measures))
        held.update(key for key, holds in measures.items() if holds)
        if args.verbose or not all(measures.values()):
            missed = "; ".join(key for key, holds in measures.items() if not holds)
            print(
                f"{name}: {f'NOT {missed}: ' if missed else ''}{remark} ({time.monotonic() - started:.0f} s)",
                flush=True,
            )
    for key, count in tried.items():
        print(f"{held[key]} of {count} {key}")
    return int(held != tried)


if __name__ == "__main__":
    sys.exit(main())
