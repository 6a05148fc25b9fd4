"""Options that several commands share."""

from __future__ import annotations

import argparse
import math
import re
from pathlib import Path
from typing import Any, TypeVar

from onnxproof.errors import InputError

_Value = TypeVar("_Value")


def add_claim_options(parser: argparse.ArgumentParser) -> None:
    """The options that narrow or extend what is claimed. `check` must be given the same ones as `diff` was."""
    group = parser.add_argument_group("the claim (each option may be given more than once)")
    group.add_argument(
        "--dim", action="append", default=[], type=_dimension, metavar="NAME=SIZE", help="fix a dynamic axis"
    )
    group.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="TEXT",
        help="claim only this case: 'sequence <= 512', 'total == past + sequence', 'input_ids >= 0', "
        "'attention_mask in {0,1}', 'attention_mask is right-padded', 'masks saturate'",
    )
    group.add_argument(
        "--map",
        action="append",
        default=[],
        type=_renaming,
        metavar="LEFT=RIGHT",
        help="pair a renamed input or output",
    )
    group.add_argument(
        "--outputs", action="extend", default=[], type=_names, metavar="NAME,...", help="compare only these outputs"
    )
    group.add_argument(
        "--encodings",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="meanings for custom operators: a Python file, or ONNX functions as text",
    )


def add_faithful_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--faithful",
        action="store_true",
        help="for a float16 or quantised model: claim the same network, with correctly rounded weights",
    )


def claim_options(args: argparse.Namespace) -> dict[str, Any]:
    """As keyword arguments of `compare`."""
    return {
        "dims": _consistent("--dim", args.dim),
        "assume": tuple(args.assume),
        "mapping": _consistent("--map", args.map),
        "outputs": tuple(dict.fromkeys(args.outputs)),
        "encodings": tuple(args.encodings),
    }


def add_search_options(parser: argparse.ArgumentParser, *, jobs_help: str) -> None:
    group = parser.add_argument_group("the search")
    group.add_argument(
        "--no-unroll", dest="unroll", action="store_false", help="never expand small static regions to scalars"
    )
    group.add_argument(
        "--time-limit", type=seconds_argument, metavar="SECONDS", help="then stop, and report a pair undecided"
    )
    group.add_argument("--memory-limit", type=_count, metavar="MB", help="likewise, for the memory of one comparison")
    group.add_argument(
        "--use-runtime",
        action="store_true",
        help="also look for a counterexample by running both models in onnxruntime; it never gives a proof",
    )
    group.add_argument(
        "--locate-all", action="store_true", help="compare every node, even of a pair that is plainly wrong"
    )
    group.add_argument("--jobs", type=_count, metavar="N", help=jobs_help)
    group.add_argument(
        "--reject-structural-unknown",
        action="store_true",
        help="leave unknown transformations `unresolved` instead of `structural`",
    )
    group.add_argument(
        "--no-suggestions", dest="suggest", action="store_false", help="do not look for a narrower claim that is proven"
    )


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    """As keyword arguments of `compare`, but for `jobs`, whose meaning depends on the command."""
    return {
        "unroll": args.unroll,
        "time_limit": args.time_limit,
        "memory_limit": args.memory_limit,
        "use_runtime": args.use_runtime,
        "locate_all": args.locate_all,
        "reject_structural_unknown": args.reject_structural_unknown,
        "suggest": args.suggest,
    }


def add_output_options(parser: argparse.ArgumentParser, *, place: str, metavar: str, place_help: str) -> None:
    """`place` is the option that says where reports go. It is stored as `report`."""
    group = parser.add_argument_group("output")
    where = group.add_mutually_exclusive_group()
    where.add_argument(place, dest="report", metavar=metavar, help=place_help)
    where.add_argument("--no-report", action="store_true", help="write no report, certificate or witness")
    group.add_argument(
        "--report-format",
        choices=["html", "markdown", "json", "all"],
        help="default: html, or what a report's suffix says",
    )
    group.add_argument(
        "--json-sidecar",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="also write the JSON report beside HTML or Markdown (default: on)",
    )
    group.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    group.add_argument(
        "--fail-on",
        choices=["unproven", "rejected", "never"],
        default="unproven",
        help="which verdicts give a non-zero exit code (default: %(default)s); bad input is always 2",
    )


def _consistent(option: str, pairs: list[tuple[str, _Value]]) -> dict[str, _Value]:
    found: dict[str, _Value] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name!r} twice, as {found[name]!r} and as {value!r}")
    return found


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = (part.strip() for part in text.rpartition("="))
    if not (name and size.isdecimal() and len(size) < 20):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SIZE with a whole number, such as batch=1")
    return name, int(size)


def _renaming(text: str) -> tuple[str, str]:
    left, *others = _split(text, "=")
    right = "=".join(others)
    if not (left and right):
        raise argparse.ArgumentTypeError(f"{text!r} is not LEFT=RIGHT, such as logits=output_0")
    return _unescaped(left), _unescaped(right)


def _names(text: str) -> list[str]:
    names = [_unescaped(re.sub(r"(\\.)|^ +| +$", r"\1", name)) for name in _split(text, ",")]
    if not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of names, such as logits,hidden")
    return names


def _split(text: str, separator: str) -> list[str]:
    """At each separator that has no backslash before it."""
    parts = [""]
    for piece in re.findall(r"\\.|.", text, re.DOTALL):
        if piece == separator:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def _unescaped(name: str) -> str:
    return re.sub(r"\\([\\,= ])", r"\1", name)


def seconds_argument(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return seconds


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
