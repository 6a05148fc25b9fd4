"""A hunt for bugs in optimizers: models through all five tools, with onnxruntime as the judge of each rejection.

python benchmarks/hunt.py DIR --minutes 60 --models FOLDER    # Goes on where DIR/log.jsonl ends.
python benchmarks/hunt.py DIR --minutes 0                     # Only prints what the log holds.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

import onnx
from fuzzing.runtime import RUNTIME
from hunting.models import model_of
from tool_runs import markdown_table

import onnxproof
from onnxproof.child import Child, ChildFailed
from onnxproof.remedy import protos
from onnxproof.remedy.optimize import tools
from onnxproof.remedy.optimize.blame import passes_to_blame
from onnxproof.remedy.optimize.tools import installed_tool
from onnxproof.remedy.optimize.trials import Runner, Trials
from onnxproof.remedy.reduce.runtime import Runtime, Shown
from onnxproof.remedy.reduce.trace import sample
from onnxproof.remedy.session import OutOfTime, Session, deadline_in

Row = dict[str, Any]
TOOLS = ("onnxruntime", "onnxsim", "onnxslim", "onnxoptimizer", "onnxscript")
# `slight` is a difference within common tolerances, which rounding could explain. It does not count as a bug.
_BY_RUNTIME = {Shown.CLEAR: "confirmed", Shown.SLIGHT: "slight", Shown.NOTHING: "unconfirmed", Shown.UNKNOWN: "not run"}
OUTCOMES = (
    "unchanged",
    "proven",
    "unproven",
    *_BY_RUNTIME.values(),
    "malformed",
    "fails",
    "hangs",
    "out of time",
    "refused",
    "crash",
)
_SECONDS_FOR_A_CASE = 120
_MOST_SAVED = 8  # Of one outcome, tool and pass.
_MOST_ALIKE = 3  # Of those, with the same operators. One pass can have several bugs on one pattern.
_MOST_BYTES = 6 * 2**30  # Of one process. Folding a large constant must not take the machine down.


class Hunt:
    def __init__(self, folder: Path, scratch: Path, rows: list[Row], children: ExitStack) -> None:
        self.folder, self.scratch, self.rows = folder, scratch, rows
        session = Session(scratch, "model.onnx", {})
        self.judge = children.enter_context(Child(scratch))
        self.runners = [
            Runner(session, children.enter_context(Child(scratch)), installed_tool(name), _SECONDS_FOR_A_CASE / 2)
            for name in TOOLS
        ]

    def case(self, number: int, model: onnx.ModelProto | Path, runner: Runner) -> Row:
        row = {"number": number, "tool": runner.tool.name, "version": runner.version}
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            session = Session(Path(folder), "model.onnx", {"jobs": 1}, deadline_in(_SECONDS_FOR_A_CASE))
            try:
                source = session.save(protos.read_proto(model))
                trials = Trials(session, runner, source, source)
                if self._is_unchanged(trials):
                    return row | {"outcome": "unchanged"}
                self._examine(trials, row)
            except OutOfTime:
                row.setdefault("outcome", "out of time")
            except onnxproof.InputError as error:
                row |= {"outcome": "refused", "detail": str(error)}
            except Exception as error:  # A bug of onnxproof, which must not end the hunt.
                row |= {"outcome": "crash", "detail": f"{type(error).__name__}: {error}"}
        return row

    def _is_unchanged(self, trials: Trials) -> bool:
        """Most tools leave most small models alone, and a comparison costs more than running the tool twice."""
        runner, path = trials.runner, trials.session.new_path()
        try:
            runner.child.call(runner.timeout, tools.run, runner.tool, trials.source, frozenset(), path, False)
        except ChildFailed:
            return False
        return path.exists() and _content(path) == _content(trials.source)

    def _examine(self, trials: Trials, row: Row) -> None:
        verdict = trials.verdict(())
        row["outcome"] = "malformed" if verdict.outcome == "wrong" else verdict.outcome
        if verdict.outcome != "proven":
            row["detail"] = verdict.detail
        if verdict.outcome != "wrong" or trials.first is None:
            return
        result, pair = trials.first.result, (trials.source, trials.first.path)
        feeds = result.witness.arrays if result.witness and result.witness.scope == "model" else sample(result.left, {})
        shown, _ = Runtime(trials.session, self.judge).shown(*map(protos.read_proto, pair), feeds)
        rejected = [region for region in result.regions if region.status == "rejected"]
        row |= {
            "outcome": _BY_RUNTIME[shown],
            "passes": [],
            "operators": sorted({*rejected[0].left_op_chain} if rejected else ()),
        }
        if found := passes_to_blame(trials):
            row["passes"] = [blame.name for blame in found[0] if blame.outcome == "wrong"]
        alike = [
            old for old in self.rows if "saved" in old and all(old[k] == row[k] for k in ("outcome", "tool", "passes"))
        ]
        if len(alike) < _MOST_SAVED and sum(old["operators"] == row["operators"] for old in alike) < _MOST_ALIKE:
            row["saved"] = f"{row['tool']}-{row['number']}"
            (folder := self.folder / row["saved"]).mkdir(exist_ok=True)
            copies = [
                shutil.copy(path, folder / name)
                for path, name in zip(pair, ("model.onnx", "optimized.onnx"), strict=True)
            ]
            if shown is Shown.CLEAR:
                onnxproof.reduce(*copies, folder / "reduced", time_limit=_SECONDS_FOR_A_CASE)


def _content(path: Path) -> list[Any]:
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    nodes = [(n.op_type, [*n.input], [*n.output], sorted(n.attribute, key=lambda one: one.name)) for n in graph.node]
    stored = {tensor.name: tensor for tensor in graph.initializer}
    return [nodes, stored, [*graph.input], [*graph.output], protos.default_opset(model)]


def _published(folders: list[Path], pattern: list[str]) -> list[Path]:
    """In a fixed order that mixes the folders, so that a short hunt meets all of them."""
    paths = sorted({path for folder in folders for glob in pattern or ["*.onnx"] for path in folder.rglob(glob)})
    Random(0).shuffle(paths)
    return paths


def _hunt(args: argparse.Namespace, log: Path, rows: list[Row]) -> None:
    started, published = time.monotonic(), _published(args.models, args.glob)
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as children:
        hunt = Hunt(args.folder, Path(scratch), rows, children)
        for number in itertools.count(max((row.get("number", -1) for row in rows), default=-1) + 1):
            if time.monotonic() - started >= 60 * args.minutes:
                break
            if (found := model_of(number, published)) is None:
                continue
            for runner in hunt.runners:
                rows.append(hunt.case(number, found[1], runner) | {"origin": found[0]})
                _append(log, rows[-1])
    RUNTIME.stop()
    rows.append({"wall_seconds": round(time.monotonic() - started), "cpu_seconds": round(sum(os.times()[:4]))})
    _append(log, rows[-1])


def _append(log: Path, row: Row) -> None:
    with log.open("a", encoding="utf-8") as file:
        print(json.dumps(row), file=file)


def _report(rows: list[Row]) -> None:
    cases = [row for row in rows if "tool" in row]
    counts = Counter((row["tool"], row["outcome"]) for row in cases)
    seen = [outcome for outcome in OUTCOMES if any(counts[tool, outcome] for tool in TOOLS)]
    print(markdown_table([["Tool", *seen], *([tool, *(str(counts[tool, one]) for one in seen)] for tool in TOOLS)]))
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in (row for row in cases if row["outcome"] == "confirmed"):
        groups.setdefault((f"{row['tool']} {row['version']}", " + ".join(row["passes"]) or "(no pass)"), []).append(row)
    table = [
        [*key, str(len(found)), " ".join(row["saved"] for row in found if "saved" in row)]
        for key, found in groups.items()
    ]
    print(f"\n{markdown_table([['Tool', 'Pass', 'Confirmed', 'Saved in'], *sorted(table)])}\n")
    origins = Counter(origin for _, origin in {(row["number"], row["origin"]) for row in cases})
    wall, cpu = (sum(row.get(key, 0) for row in rows) for key in ("wall_seconds", "cpu_seconds"))
    print(f"Models: {dict(origins)}. Finished runs took {wall} s, with {cpu} s of CPU.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="gets the log, and a folder for each new kind of rejection"
    )
    parser.add_argument("--minutes", type=float, default=60, help="of wall time (default: %(default)s)")
    parser.add_argument(
        "--models", type=Path, action="append", default=[], metavar="FOLDER", help="of published models; repeats"
    )
    parser.add_argument("--glob", action="append", default=[], help="which files in those (default: *.onnx); repeats")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    log = args.folder / "log.jsonl"
    rows = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()] if log.exists() else []
    if args.minutes > 0:
        try:
            _hunt(args, log, rows)
        except onnxproof.InputError as error:
            parser.error(str(error))
    _report(rows)
    # A rejection that onnxruntime does not confirm may be a wrong verdict.
    return int(any(row.get("outcome") in ("unconfirmed", "crash") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
