"""The pairs of the graph fuzzer: a random graph, and that graph rewritten, optimized or mutated."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph

from fuzzing.changes import mutated, rewritten
from fuzzing.graphs import FLOAT, INT32, Graph, random_graph
from fuzzing.judge import FuzzedPair
from fuzzing.runtime import RUNTIME, Feeds, runs, session_options

_SAMPLES = 12


def _optimized(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        options = session_options("ORT_ENABLE_EXTENDED")
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        except InvalidGraph:  # One of its fusions wrote a node that it does not accept, so there is no result.
            return model
        return onnx.load(options.optimized_model_filepath)


def samples_of(graph: Graph) -> Iterator[Feeds]:
    random = np.random.default_rng(0)
    for turn in range(_SAMPLES):
        sizes = {name: int(random.choice([1, 2, 3, 5, 9])) if turn else 2 for name in "nmk"}
        reach, feeds = (8, 2, 40, 8)[turn % 4], {}
        for name, (dtype, shape) in graph.inputs.items():
            steps = random.integers(1 if turn % 4 == 3 else -reach, reach + 1, [sizes.get(n, n) for n in shape])
            if dtype == FLOAT:
                feeds[name] = np.asarray(steps / 4, np.float32)
            elif dtype == INT32:
                feeds[name] = np.asarray(steps, np.int32)
            else:  # An index, of an axis with two elements or more.
                feeds[name] = np.asarray(steps % 4 - 2)
        yield feeds


def pair_of(seed: int) -> FuzzedPair:
    random = Random(seed)
    graph = random_graph(random)
    kind = random.choices(["rewritten", "optimized", "mutated"], [3, 1, 6])[0]
    changed = rewritten(graph, random.randint(kind != "mutated", 2))
    if kind == "optimized":
        return FuzzedPair(
            kind, changed.model(), _optimized(changed.model()), list(samples_of(graph)), is_equivalent=True
        )
    sides = [graph.model(), (mutated(changed) if kind == "mutated" else changed).model()]
    samples = list(samples_of(graph))
    if random.random() < 0.5 and any(map(runs, RUNTIME.run(sides[1], samples))):
        sides.reverse()  # Optimizers fuse more often than they expand.
    return FuzzedPair(kind, *sides, samples, is_equivalent=kind != "mutated")
