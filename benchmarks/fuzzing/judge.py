"""Makes the pair of a seed, and holds onnxproof's verdict against what onnxruntime computes."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from random import Random

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph

import onnxproof
from fuzzing.changes import mutated, rewritten
from fuzzing.graphs import FLOAT, INT32, Graph, random_graph
from onnxproof.cli.main import main
from onnxproof.errors import InputError
from onnxproof.result import Result

WRONG = ("unsound", "false-alarm", "bad-witness", "bad-certificate", "refused", "crash")
Feeds = Mapping[str, np.ndarray]
_SAMPLES = 12
_TIME_LIMIT = 20


@dataclass(frozen=True)
class FuzzedPair:
    kind: str  # rewritten, optimized or mutated.
    graph: Graph
    left: onnx.ModelProto
    right: onnx.ModelProto


def _options(level: str) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return options


def _optimized(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        options = _options("ORT_ENABLE_EXTENDED")
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        except InvalidGraph:  # One of its fusions wrote a node that it does not accept, so there is no result.
            return model
        return onnx.load(options.optimized_model_filepath)


def pair_of(seed: int) -> FuzzedPair:
    random = Random(seed)
    graph = random_graph(random)
    kind = random.choices(["rewritten", "optimized", "mutated"], [3, 1, 6])[0]
    changed = rewritten(graph, random.randint(kind != "mutated", 2))
    if kind == "optimized":
        return FuzzedPair(kind, graph, changed.model(), _optimized(changed.model()))
    sides = [graph.model(), (mutated(changed) if kind == "mutated" else changed).model()]
    if random.random() < 0.5 and any(Runtime(sides[1]).run(feeds) for feeds in _samples(graph)):
        sides.reverse()  # Optimizers fuse more often than they expand.
    return FuzzedPair(kind, graph, *sides)


class Runtime:
    def __init__(self, model: onnx.ModelProto) -> None:
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), _options("ORT_DISABLE_ALL"), providers=["CPUExecutionProvider"]
            )
        except Exception:  # onnxruntime's errors have no closer common base.
            self._session = None

    def run(self, feeds: Feeds) -> list[np.ndarray] | None:
        """None if the model fails."""
        try:
            return self._session and self._session.run(None, dict(feeds))
        except Exception:
            return None


def _samples(graph: Graph) -> Iterator[Feeds]:
    random = np.random.default_rng(0)
    for turn in range(_SAMPLES):
        sizes = {name: int(random.choice([1, 2, 3, 5, 9])) if turn else 2 for name in "nmk"}
        reach, feeds = (8, 2, 40, 8)[turn % 4], {}
        for name, (dtype, shape) in graph.inputs.items():
            steps = random.integers(1 if turn % 4 == 3 else -reach, reach + 1, [sizes.get(n, n) for n in shape])
            feeds[name] = (
                (steps / 4).astype(np.float32)
                if dtype == FLOAT
                else steps.astype(np.int32)
                if dtype == INT32
                else steps % 4 - 2  # An index, of an axis with two elements or more.
            )
        yield feeds


def _shown(left: Runtime, right: Runtime, feeds: Feeds) -> str:
    """What an input shows: nothing, a slight difference or a clear one."""
    expected = left.run(feeds)
    if expected is None:
        return "nothing"
    actual, shown = right.run(feeds), "nothing"
    if actual is None:
        return "clear"
    for a, b in zip(expected, actual, strict=True):
        scale = np.max(np.abs(a), where=np.isfinite(a), initial=1)
        if a.shape != b.shape or not np.allclose(a, b, rtol=1e-3, atol=1e-4 * scale, equal_nan=True):
            return "clear"
        shown = shown if np.array_equal(a, b, equal_nan=True) else "slight"
    return shown


def _certificate_checks(pair: FuzzedPair, result: Result) -> bool:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        certificate, left, right = (str(Path(folder, name)) for name in ("certificate", "left.onnx", "right.onnx"))
        onnx.save(pair.left, left)
        onnx.save(pair.right, right)
        result.write_certificate(certificate)
        return main(["check", certificate, left, right]) == 0


def outcome_of(pair: FuzzedPair, result: Result) -> str:
    """One of WRONG, or else proven, rejected or undecided."""
    left, right = Runtime(pair.left), Runtime(pair.right)
    differs = any(_shown(left, right, feeds) == "clear" for feeds in _samples(pair.graph))
    if result.proven:
        if differs:
            return "unsound"
        return "proven" if _certificate_checks(pair, result) else "bad-certificate"
    if result.conclusion.code != "rejected":
        return "undecided, differs" if differs else "undecided"
    witness = result.witness
    shown = _shown(left, right, witness.arrays) if witness and witness.scope == "model" else None
    if shown == "nothing":
        return "bad-witness"
    if differs or shown == "clear":
        return "rejected"
    return "rejected, faintly" if pair.kind == "mutated" else "false-alarm"


def judged(seed: int) -> tuple[str, str, str]:
    """The kind of the seed's pair, the outcome, and what onnxproof said."""
    pair = pair_of(seed)
    try:
        result = onnxproof.compare(pair.left, pair.right, time_limit=_TIME_LIMIT, suggest=seed % 8 == 0)
    except InputError as error:
        runs = all(any(Runtime(side).run(feeds) for feeds in _samples(pair.graph)) for side in (pair.left, pair.right))
        return pair.kind, "refused" if runs else "malformed", str(error)
    except Exception as error:
        return pair.kind, "crash", f"{type(error).__name__}: {error}"
    return pair.kind, outcome_of(pair, result), result.conclusion.detail
