"""The command line of both forgers: runs a range of seeds, and counts what became of the forgeries."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Callable, Iterable


def tally(description: str | None, outcomes: Callable[[int], Iterable[tuple[str, str]]]) -> int:
    """The exit code, which is 1 if a forgery was accepted. `outcomes` gives each forgery's outcome, with a remark."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    for seed in range(args.first, args.end):
        for outcome, remark in outcomes(seed):
            counts[outcome] += 1
            if outcome == "ACCEPTED":
                print(f"seed {seed}: accepted: {remark}", flush=True)
    for outcome, count in sorted(counts.items()):
        print(f"{outcome:32} {count:6}")
    print(f"{counts.total()} forgeries, {counts['ACCEPTED']} accepted")
    return int(counts["ACCEPTED"] > 0)
