"""Holds onnxproof's verdict on a pair against what onnxruntime computes. Uses only onnxproof's public API."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from enum import IntEnum
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import onnxproof
from fuzzing.runtime import RUNTIME, Failure, Feeds, Outputs, runs
from onnxproof.cli.main import main

WRONG_OF_A_PAIR = ("unsound", "false-alarm", "bad-witness", "bad-certificate", "refused")
# A condition that fails where the node runs, conditions that hold where it does not, or another value.
WRONG_OF_A_NODE = ("not needed", "not enough", "wrong result")
WRONG = (*WRONG_OF_A_PAIR, *WRONG_OF_A_NODE, "crash")


@dataclass(frozen=True)
class FuzzedPair:
    kind: str
    left: onnx.ModelProto
    right: onnx.ModelProto
    samples: Sequence[Feeds]
    is_equivalent: bool = False  # By construction. Any other pair may be equivalent too.
    is_exact: bool = False  # The models only convert and move values, so no difference is run-time rounding.
    assume: tuple[str, ...] = ()
    may_be_refused: bool = (
        False  # It may break a rule of ONNX that onnxruntime overlooks, such as having an IR version.
    )


class Shown(IntEnum):
    """What one input shows about a pair."""

    NOTHING = 0
    UNKNOWN = 1  # onnxruntime lacks a kernel, or gives no answer.
    SLIGHT = 2
    CLEAR = 3


def difference(a: Any, b: Any, is_exact: bool) -> Shown:
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max((difference(*items, is_exact) for items in zip(a, b, strict=True)), default=Shown.NOTHING)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return Shown.NOTHING if a is None and b is None else Shown.CLEAR
    if a.shape != b.shape or a.dtype != b.dtype:
        return Shown.CLEAR
    is_float = a.dtype.kind == "f"
    if np.array_equal(a, b, equal_nan=is_float):
        return Shown.NOTHING
    if is_exact or not is_float:
        return Shown.CLEAR
    tolerance = 2e-2 if a.dtype == np.float16 else 1e-3
    scale = float(np.max(np.abs(a), where=np.isfinite(a), initial=1))
    is_close = np.allclose(a.astype(float), b.astype(float), tolerance, tolerance * scale / 10, equal_nan=True)
    return Shown.SLIGHT if is_close else Shown.CLEAR


def _shown(expected: Outputs, actual: Outputs, is_exact: bool) -> Shown:
    if isinstance(expected, Failure):
        return Shown.UNKNOWN if expected.stage in ("no kernel", "no answer") else Shown.NOTHING
    if isinstance(actual, Failure):
        return Shown.UNKNOWN if actual.stage in ("no kernel", "no answer") else Shown.CLEAR
    return difference(expected, actual, is_exact)


def observed(pair: FuzzedPair, samples: Sequence[Feeds]) -> tuple[Shown, str]:
    """The most that any of the samples shows, and onnxruntime's complaint on that sample if it has one."""
    results = zip(RUNTIME.run(pair.left, samples), RUNTIME.run(pair.right, samples), strict=True)
    seen = [(_shown(left, right, pair.is_exact), left, right) for left, right in results]
    shown, left, right = max(seen, key=lambda entry: entry[0])
    failures = [(side, result) for side, result in (("left", left), ("right", right)) if isinstance(result, Failure)]
    return shown, "; ".join(f"{side}: {failure.message}" for side, failure in failures)


def _certificate_checks(pair: FuzzedPair, result: onnxproof.Result) -> bool:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        certificate, left, right = (str(Path(folder, name)) for name in ("certificate", "left.onnx", "right.onnx"))
        onnx.save(pair.left, left)
        onnx.save(pair.right, right)
        result.write_certificate(certificate)
        code = main(["check", certificate, left, right, *(f"--assume={text}" for text in pair.assume)])
    if code > 128:  # The command took a signal that was meant to end the run.
        raise KeyboardInterrupt
    return code == 0


def _is_noise_of_a_mask(pair: FuzzedPair) -> bool:
    """Attention adds -10000 to every score of a row that is masked whole, where float32 keeps only three decimals."""
    if not any(node.op_type.endswith("Attention") for node in pair.left.graph.node):
        return False
    results = list(zip(RUNTIME.run(pair.left, pair.samples), RUNTIME.run(pair.right, pair.samples), strict=True))
    if not all(runs(left) and runs(right) for left, right in results):
        return False
    outputs = (both for left, right in results for both in zip(left, right, strict=True))
    return all(a.shape == b.shape and a.dtype == b.dtype and np.allclose(a, b, 0, 2**-10) for a, b in outputs)


def _of_proof(pair: FuzzedPair, result: onnxproof.Result, recheck: bool) -> tuple[str, str]:
    shown, complaint = observed(pair, pair.samples)
    if shown is Shown.CLEAR and not _is_noise_of_a_mask(pair):
        return "unsound", complaint
    if recheck and not _certificate_checks(pair, result):
        return "bad-certificate", ""
    return "proven, not run" if shown is Shown.UNKNOWN else "proven", ""


def _declared_ranks(model: onnx.ModelProto) -> dict[str, int]:
    return {port.name: len(port.type.tensor_type.shape.dim) for port in model.graph.input}


def _does_not_load(model: onnx.ModelProto) -> bool:
    (result,) = RUNTIME.run(model, [{}])
    return isinstance(result, Failure) and result.stage in ("load", "no kernel")


def _of_rejection(pair: FuzzedPair, result: onnxproof.Result) -> tuple[str, str]:
    witness, on_witness = result.witness, Shown.NOTHING
    if witness is not None and witness.scope == "model":
        on_witness, complaint = observed(pair, [witness.arrays])
        if on_witness is Shown.NOTHING:
            return "bad-witness", complaint
        if on_witness is Shown.CLEAR:
            return "rejected", ""
    shown = max(on_witness, observed(pair, pair.samples)[0])
    if shown is Shown.CLEAR:
        return "rejected", ""
    if shown is Shown.UNKNOWN:
        return "rejected, not run", ""
    if witness is None and _does_not_load(pair.right):
        return "rejected", ""  # That is evidence by itself, also where the left model runs on no sample.
    if witness is None and _declared_ranks(pair.left) != _declared_ranks(pair.right):
        return "rejected", ""  # Interfaces must agree, though onnxruntime takes any tensor for a declared scalar.
    # Without a witness, the right model is said not to load or to have another interface. Any input shows that.
    return "false-alarm" if pair.is_equivalent or witness is None else "rejected, faintly", ""


def outcome_of(pair: FuzzedPair, result: onnxproof.Result, *, recheck: bool = True) -> tuple[str, str]:
    """One of WRONG, or else proven, rejected or undecided; and onnxruntime's complaint, if that is the evidence."""
    if result.proven:
        return _of_proof(pair, result, recheck)
    if result.conclusion.code == "rejected":
        return _of_rejection(pair, result)
    return "undecided", ""


def _is_repeatable(pair: FuzzedPair) -> bool:
    """A kernel that reads memory which it has not written gives other values when it runs again."""
    for model in (pair.left, pair.right):
        first = RUNTIME.run(model, pair.samples)
        RUNTIME.stop()
        again = RUNTIME.run(model, pair.samples[::-1])[::-1]
        if any(runs(a) != runs(b) or _shown(a, b, True) is Shown.CLEAR for a, b in zip(first, again, strict=True)):
            return False
    return True


def judged(pair: FuzzedPair, *, recheck: bool = True, suggest: bool = False, time_limit: float = 20) -> tuple[str, str]:
    """The outcome, and what onnxproof and onnxruntime said. `recheck` has a proof's certificate checked."""
    try:
        result = onnxproof.compare(
            pair.left, pair.right, assume=pair.assume, time_limit=time_limit, suggest=suggest, jobs=1
        )
    except onnxproof.InputError as error:
        both_run = all(any(map(runs, RUNTIME.run(side, pair.samples))) for side in (pair.left, pair.right))
        return "refused" if both_run and not pair.may_be_refused else "malformed", str(error)
    outcome, complaint = outcome_of(pair, result, recheck=recheck)
    if outcome in ("unsound", "false-alarm", "bad-witness") and not _is_repeatable(pair):
        outcome = "not repeatable"
    return outcome, " | ".join(filter(None, [result.conclusion.detail, complaint]))
