"""Differential fuzzing: random graphs, rewritten or mutated, with onnxruntime as the judge of each verdict.

python benchmarks/fuzz.py 0 20000 --log fuzz.jsonl    # Goes on where the log ends. Exits 1 on a wrong verdict.
python benchmarks/fuzz.py 17 --save DIR               # Writes one seed's pair, for `onnxproof diff`.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path

import onnx
from fuzzing.judge import WRONG, judged, pair_of


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--log", type=Path, help="append each outcome here, and skip the seeds that it holds")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each pair here")
    args = parser.parse_args()
    seeds = range(args.first, args.first + 1 if args.end is None else args.end)
    lines = args.log.read_text().splitlines() if args.log and args.log.exists() else []
    rows = {row["seed"]: row for row in map(json.loads, lines)}
    for seed in (seed for seed in seeds if seed not in rows):
        if args.save:
            pair = pair_of(seed)
            args.save.mkdir(parents=True, exist_ok=True)
            onnx.save(pair.left, args.save / f"{seed}.left.onnx")
            onnx.save(pair.right, args.save / f"{seed}.right.onnx")
        started = time.process_time()
        kind, outcome, said = judged(seed)
        seconds = round(time.process_time() - started, 3)
        rows[seed] = {"seed": seed, "kind": kind, "outcome": outcome, "seconds": seconds, "said": said}
        if args.log:
            with args.log.open("a") as log:
                print(json.dumps(rows[seed]), file=log)
    wrong = [rows[seed] for seed in seeds if rows[seed]["outcome"] in WRONG]
    for row in wrong:
        print(f"seed {row['seed']}: {row['outcome']}: {row['said']}")
    for (kind, outcome), count in sorted(Counter((rows[s]["kind"], rows[s]["outcome"]) for s in seeds).items()):
        print(f"{kind:10} {outcome:20} {count:6}")
    print(f"{len(seeds)} pairs, {len(wrong)} wrong")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
