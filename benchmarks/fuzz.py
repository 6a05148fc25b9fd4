"""Differential fuzzing: random pairs of models, with onnxruntime as the judge of each verdict.

python benchmarks/fuzz.py 0 20000 --log fuzz.jsonl    # Goes on where the log ends. Exits 1 on a wrong verdict.
python benchmarks/fuzz.py 0 20000 --fuzzer schemas    # Pairs from the operator schemas, in place of random graphs.
python benchmarks/fuzz.py 0 20000 --fuzzer encodings  # Single nodes: their run conditions and values, with no proof.
python benchmarks/fuzz.py 0 2000 --fuzzer conversions # Float16 and quantised networks, honest and with a bug.
python benchmarks/fuzz.py 17 --save DIR               # Writes one seed's models, for `onnxproof diff`.
"""

from __future__ import annotations

import argparse
import json
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import Any

import onnx
from fuzzing import graph_pairs, schema_pairs
from fuzzing.fragments import operators_with_vectors
from fuzzing.judge import WRONG, judged

PAIRS = {"graphs": graph_pairs.pair_of, "schemas": schema_pairs.pair_of}
# A seed that takes more than this is an internal error, and must not end the run.
_MOST_CPU_SECONDS = 20
_MOST_BYTES = 4 * 2**30
# Most of a run's time goes into searches that find nothing, and into explaining what they find. These are enough to
# reach a verdict on a small pair. No limit bears on whether a verdict is right.
_LOW_LIMITS = {
    "WORK_TO_SEARCH": 5_000,
    "WORK_FOR_A_BETTER_WITNESS": 500,
    "WORK_TO_SHRINK": 500,
    "WORK_FOR_ONE_SHRINKING": 500,
    "WORK_TO_NARROW": 500,
    "FURTHER_TRIALS": 8,
    "TRIALS_FOR_A_CLEARER": 1,
    "MOST_GOALS_SOLVED": 1,
    "MOST_SPECIALISATIONS": 1,
    "MOST_EXPERIMENTS": 2,
}


class Overrun(BaseException):
    """Not an Exception, so that nothing on the way catches it."""


def _overrun(*_: object) -> None:
    raise Overrun(f"more than {_MOST_CPU_SECONDS} s of CPU")


def _lower_the_limits() -> None:
    from onnxproof.goals import limits

    for name, value in _LOW_LIMITS.items():
        setattr(limits, name, min(value, getattr(limits, name)))


def _save(args: argparse.Namespace, seed: int, **models: onnx.ModelProto) -> None:
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)
        for name, model in models.items():
            onnx.save(model, args.save / f"{seed}.{name}.onnx")


def _of_pair(seed: int, args: argparse.Namespace) -> tuple[str, str, str]:
    pair = PAIRS[args.fuzzer](seed)
    _save(args, seed, left=pair.left, right=pair.right)
    is_thorough = seed % args.thorough_every == 0
    suggest = is_thorough and args.fuzzer == "graphs"
    return pair.kind, *judged(pair, recheck=is_thorough, suggest=suggest, time_limit=args.time_limit)


def _of_node(seed: int, args: argparse.Namespace) -> tuple[str, str, str]:
    from fuzzing import audit  # It reads onnxproof's inner modules, whereas the pairs also run on an earlier release.

    fragment = audit.fragment_of(seed, args.operator)
    _save(args, seed, model=fragment.model())
    outcome, said = audit.audited(fragment)
    return "nodes", outcome, said and f"{' '.join(node.op_type for node in fragment.nodes)}: {said}"


def _of_conversion(seed: int, args: argparse.Namespace) -> tuple[str, str, str]:
    from converting import cases  # It loads onnxruntime's converters.

    case = cases.case_of(seed)
    _save(args, seed, left=case.left, right=case.right)
    return case.kind, *cases.judged(case, recheck=seed % args.thorough_every == 0)


_FUZZERS = {**dict.fromkeys(PAIRS, _of_pair), "encodings": _of_node, "conversions": _of_conversion}


def _row(seed: int, args: argparse.Namespace) -> dict[str, Any]:
    started = time.process_time()
    signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_CPU_SECONDS)
    try:
        kind, outcome, said = _FUZZERS[args.fuzzer](seed, args)
    except (Exception, Overrun) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind, outcome = "internal error", "crash"
        said = f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    seconds = round(time.process_time() - started, 3)
    return {"fuzzer": args.fuzzer, "seed": seed, "kind": kind, "outcome": outcome, "seconds": seconds, "said": said}


def _logged(log: Path | None, fuzzer: str) -> dict[int, dict[str, Any]]:
    """A last line that a killed run left unfinished is cut off, and its seed runs again."""
    if log is None or not log.exists():
        return {}
    whole_lines = log.read_bytes().rpartition(b"\n")
    with log.open("r+b") as file:
        file.truncate(len(whole_lines[0] + whole_lines[1]))
    rows = map(json.loads, whole_lines[0].splitlines())
    return {row["seed"]: row for row in rows if row.get("fuzzer", "graphs") == fuzzer}


def _summarise(rows: list[dict[str, Any]]) -> int:
    """Prints each wrong verdict, and the counts. Returns the number of wrong ones."""
    wrong = [row for row in rows if row["outcome"] in WRONG]
    for row in wrong:
        print(f"seed {row['seed']}: {row['kind']}: {row['outcome']}: {row['said']}")
    by_kind = sorted(Counter((row["kind"], row["outcome"]) for row in rows).items())
    in_all = sorted(Counter(("all", row["outcome"]) for row in rows).items())
    for (kind, outcome), count in [*by_kind, *in_all]:
        print(f"{kind:16} {outcome:20} {count:6}")
    print(f"{len(rows)} seeds, {len(wrong)} wrong, {sum(row['seconds'] for row in rows):.0f} s of CPU in this process")
    return len(wrong)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--fuzzer", choices=list(_FUZZERS), default="graphs", help="which one makes the models")
    parser.add_argument("--log", type=Path, help="append each outcome here, and skip the seeds that it holds")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each seed's models here")
    parser.add_argument(
        "--operator", action="append", default=[], help="with `--fuzzer encodings`, start from this one; repeatable"
    )
    parser.add_argument(
        "--time-limit", type=float, default=2, metavar="SECONDS", help="after this a pair is undecided (default: 2)"
    )
    parser.add_argument(
        "--thorough-every",
        type=int,
        default=20,
        metavar="N",
        help="for every Nth seed, check the certificate, and ask for suggestions on a random graph (default: 20)",
    )
    parser.add_argument("--low-effort", action="store_true", help="search less for counterexamples and their causes")
    args = parser.parse_args()
    if args.thorough_every < 1:
        parser.error("--thorough-every must be at least 1")
    if args.operator and (args.fuzzer != "encodings" or args.log):
        parser.error("--operator needs `--fuzzer encodings`, and no --log, since it changes what a seed gives")
    for name in args.operator:
        if name not in operators_with_vectors():
            parser.error(f"no frozen vector holds the operator {name}")
    return args


def main() -> int:
    args = _arguments()
    signal.signal(signal.SIGVTALRM, _overrun)
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    if args.low_effort:
        _lower_the_limits()
    seeds = range(args.first, args.first + 1 if args.end is None else args.end)
    rows = _logged(args.log, args.fuzzer)
    for seed in (seed for seed in seeds if seed not in rows):
        rows[seed] = _row(seed, args)
        if args.log:
            with args.log.open("a") as log:
                print(json.dumps(rows[seed]), file=log)
    return int(_summarise([rows[seed] for seed in seeds]) > 0)


if __name__ == "__main__":
    sys.exit(main())
