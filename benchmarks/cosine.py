"""Sets `--faithful` beside the usual check of a conversion: the cosine of the two models' outputs on a sample.

    python benchmarks/cosine.py --seeds 200    # Small random networks, of which about half have a planted bug.
    python benchmarks/cosine.py SUITE          # The cases of a suite that expect `faithful` or `unfaithful`.

It prints a Markdown table, and exits with 1 if onnxproof gives a wrong verdict.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from converting.cases import Feeds, case_of, outputs

import onnxproof

THRESHOLDS = (0.99, 0.999, 0.9999)
_COLUMNS = ("Honest, passed", "Honest, failed", "Broken, caught", "Broken, passed", "Undecided")


@dataclass(frozen=True)
class Conversion:
    left: onnx.ModelProto | Path
    right: onnx.ModelProto | Path
    sample: Feeds
    is_honest: bool
    assume: tuple[str, ...] = ()


def _generated(count: int) -> Iterator[Conversion]:
    for case in map(case_of, range(count)):
        yield Conversion(case.left, case.right, case.samples[0], not case.bug)


def _of_suite(folder: Path) -> Iterator[Conversion]:
    for line in (folder / "cases.jsonl").read_text(encoding="utf-8-sig").splitlines():
        case = json.loads(line) if line.strip() else {}
        if case.get("expect") in ("faithful", "unfaithful") and "sample" in case:
            sample, assume = dict(np.load(folder / case["sample"])), tuple(case.get("assume", ()))
            yield Conversion(
                folder / case["left"], folder / case["right"], sample, case["expect"] == "faithful", assume
            )


def cosine(conversion: Conversion) -> float:
    """NaN if an output is, which passes no threshold."""
    a, b = (outputs(model, conversion.sample) for model in (conversion.left, conversion.right))
    with np.errstate(all="ignore"):
        return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def _column(*, is_honest: bool, passed: bool | None) -> str:
    if passed is None:
        return "Undecided"
    if is_honest:
        return "Honest, passed" if passed else "Honest, failed"
    return "Broken, passed" if passed else "Broken, caught"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path, nargs="?", help="a folder with a cases.jsonl, whose cases have a `sample`")
    parser.add_argument("--seeds", type=int, default=200, help="without a suite, how many conversions to make")
    args = parser.parse_args()
    if args.suite and not (args.suite / "cases.jsonl").is_file():
        parser.error(f"{args.suite} holds no cases.jsonl")
    own = "`onnxproof diff --faithful`"
    rows: dict[str, Counter[str]] = {name: Counter() for name in (own, *(f"cosine ≥ {one}" for one in THRESHOLDS))}
    for one in _of_suite(args.suite) if args.suite else _generated(args.seeds):
        result = onnxproof.compare(one.left, one.right, assume=one.assume, faithful=True, suggest=False)
        is_decided, similarity = result.holds or result.conclusion.code == "rejected", cosine(one)
        verdicts = [result.holds if is_decided else None, *(similarity >= least for least in THRESHOLDS)]
        for counts, passed in zip(rows.values(), verdicts, strict=True):
            counts[_column(is_honest=one.is_honest, passed=passed)] += 1
    print(f"| Check | {' | '.join(_COLUMNS)} |\n|---{'|--:' * len(_COLUMNS)}|")
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(str(counts[column]) for column in _COLUMNS)} |")
    return 1 if rows[own]["Honest, failed"] or rows[own]["Broken, passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
