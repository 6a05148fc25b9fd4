"""Differential fuzzing: random pairs of models, with onnxruntime as the judge of each verdict.

python benchmarks/fuzz.py 0 20000 --log fuzz.jsonl    # Goes on where the log ends. Exits 1 on a wrong verdict.
python benchmarks/fuzz.py 0 20000 --fuzzer schemas    # Pairs from the operator schemas, in place of random graphs.
python benchmarks/fuzz.py 17 --save DIR               # Writes one seed's pair, for `onnxproof diff`.
"""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import onnx
from fuzzing import graph_pairs, schema_pairs
from fuzzing.judge import WRONG, judged

FUZZERS = {"graphs": graph_pairs.pair_of, "schemas": schema_pairs.pair_of}


def _logged(log: Path | None, fuzzer: str) -> dict[int, dict[str, Any]]:
    rows = map(json.loads, log.read_text().splitlines() if log and log.exists() else [])
    return {row["seed"]: row for row in rows if row.get("fuzzer", "graphs") == fuzzer}


def _row(seed: int, args: argparse.Namespace) -> dict[str, Any]:
    started = time.process_time()
    pair = FUZZERS[args.fuzzer](seed)
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)
        onnx.save(pair.left, args.save / f"{seed}.left.onnx")
        onnx.save(pair.right, args.save / f"{seed}.right.onnx")
    is_thorough = seed % args.thorough_every == 0
    outcome, said = judged(pair, recheck=is_thorough, suggest=is_thorough and args.fuzzer == "graphs")
    seconds = round(time.process_time() - started, 3)
    return {
        "fuzzer": args.fuzzer,
        "seed": seed,
        "kind": pair.kind,
        "outcome": outcome,
        "seconds": seconds,
        "said": said,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--fuzzer", choices=FUZZERS, default="graphs", help="which one makes the pairs")
    parser.add_argument("--log", type=Path, help="append each outcome here, and skip the seeds that it holds")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each pair here")
    parser.add_argument(
        "--thorough-every",
        type=int,
        default=20,
        metavar="N",
        help="for every Nth seed, check the certificate, and ask for suggestions on a random graph (default: 20)",
    )
    args = parser.parse_args()
    if args.thorough_every < 1:
        parser.error("--thorough-every must be at least 1")
    # Each comparison looks for installed plugins, which takes longer than a small proof. They do not change in a run.
    importlib.metadata.entry_points = functools.cache(importlib.metadata.entry_points)
    seeds = range(args.first, args.first + 1 if args.end is None else args.end)
    rows = _logged(args.log, args.fuzzer)
    for seed in (seed for seed in seeds if seed not in rows):
        rows[seed] = _row(seed, args)
        if args.log:
            with args.log.open("a") as log:
                print(json.dumps(rows[seed]), file=log)
    wrong = [rows[seed] for seed in seeds if rows[seed]["outcome"] in WRONG]
    for row in wrong:
        print(f"seed {row['seed']}: {row['kind']}: {row['outcome']}: {row['said']}")
    for (kind, outcome), count in sorted(Counter((rows[s]["kind"], rows[s]["outcome"]) for s in seeds).items()):
        print(f"{kind:16} {outcome:20} {count:6}")
    print(f"{len(seeds)} pairs, {len(wrong)} wrong")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
