"""Checks one module of operator cases against onnxruntime, with more draws than the test suite makes."""

import argparse
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx.printer

sys.path.insert(0, str(Path(__file__).parents[1]))

from operator_cases import check


def attempt(case, may_fail, quiet):
    try:
        return check(case, may_fail=may_fail)
    except Exception as failure:
        if not quiet:
            text = " ".join(onnx.printer.to_text(case.model.graph).split())
            print(f"{type(failure).__name__}: {' '.join(str(failure).split())[:500]}\n    {text[:500]}")
        return "WRONG"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("operator", nargs="?", default="", help="only cases and generators whose name contains this")
    parser.add_argument("--draws", type=int, default=50)
    args = parser.parse_args()
    module = import_module(f"operator_cases.{args.module}")
    chosen = [case for case in getattr(module, "CASES", ()) if args.operator.lower() in case.name.lower()]
    overall = Counter(attempt(case, False, False) for case in chosen)
    print("cases", dict(overall))
    for generator in getattr(module, "GENERATORS", ()):
        if args.operator.lower() in generator.__name__:
            outcomes = Counter()
            for seed in range(args.draws):
                outcomes[attempt(generator(np.random.default_rng(seed)), True, outcomes["WRONG"] >= 3)] += 1
            print(generator.__name__, dict(outcomes))
            overall += outcomes
    return int(overall["WRONG"] > 0)


if __name__ == "__main__":
    sys.exit(main())
