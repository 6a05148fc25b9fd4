"""One conversion for each seed, and the judge of onnxproof's verdict on it. Uses only onnxproof's public API."""

from __future__ import annotations

import re
import tempfile
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from fuzzing.runtime import session_options

import onnxproof
from converting.bugs import BUGS
from converting.converters import CONVERTERS
from converting.networks import network_of
from onnxproof.cli.main import main

Feeds = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    kind: str  # The converter.
    bug: str  # Empty for an honest conversion.
    left: onnx.ModelProto
    honest: onnx.ModelProto
    right: onnx.ModelProto
    samples: list[Feeds]


def outputs(model: onnx.ModelProto | Path, feeds: Feeds) -> np.ndarray:
    """All float outputs in a row, by onnxruntime. The inputs are converted to the types that the model takes."""
    source = model if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, session_options(), providers=["CPUExecutionProvider"])
    given = {port.name: feeds[port.name] for port in session.get_inputs()}
    given |= {port.name: given[port.name].astype(np.float16) for port in session.get_inputs() if "float16" in port.type}
    return np.concatenate([y.astype(np.float64).ravel() for y in session.run(None, given) if y.dtype.kind == "f"])


def case_of(seed: int) -> Case:
    """An odd seed has a bug, if one applies to its conversion."""
    rng = np.random.default_rng(seed)
    network, kind = network_of(rng), list(CONVERTERS)[rng.integers(len(CONVERTERS))]
    honest = CONVERTERS[kind](network, rng)
    for place in rng.permutation(len(BUGS)) if seed % 2 else ():
        right = deepcopy(honest)
        if BUGS[place](right.graph, rng):
            return Case(kind, BUGS[place].__name__, network.model, honest, right, network.samples)
    return Case(kind, "", network.model, honest, honest, network.samples)


def _checks(case: Case) -> bool:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        paths = [str(Path(folder) / name) for name in ("certificate", "left.onnx", "right.onnx")]
        onnx.save(case.left, paths[1])
        onnx.save(case.right, paths[2])
        onnxproof.compare(*paths[1:], faithful=True, jobs=1).write_certificate(paths[0])
        return main(["check", *paths, "--faithful"]) == 0


def _cuts_a_sign(case: Case, result: onnxproof.Result) -> bool:
    """A calibration that saw one sign breaks the claim. onnxruntime must show the other sign, where the blame lies."""
    found = re.match(r"The zero point of '(\w+?)_(?:QuantizeLinear|quant)' is its (\w+)", result.conclusion.detail)
    if found is None or result.witness is None or all(found[1] not in node.output for node in case.left.graph.node):
        return False
    cut = deepcopy(case.left)
    cut.graph.ClearField("output")
    cut.graph.output.add(name=found[1])
    values = outputs(cut, dict(result.witness.arrays))
    return bool(np.any(values < 0 if found[2] == "lowest" else values > 0))


def judged(case: Case, *, recheck: bool = True) -> tuple[str, str]:
    """The outcome, and what onnxproof said."""
    result = onnxproof.compare(case.left, case.right, faithful=True, suggest=False, time_limit=20, jobs=1)
    said = f"{case.bug or 'honest'}: {result.conclusion.detail}"
    if result.holds:
        if case.bug:
            return "unsound", said
        return "faithful" if not recheck or _checks(case) else "bad-certificate", said
    if result.conclusion.code != "rejected":
        return "undecided", said
    if case.bug:
        return "rejected", said
    return "saw one sign" if _cuts_a_sign(case, result) else "false-alarm", said
