"""What onnxproof is compared with. Each runs as a process of its own, and prints its verdict and phases as JSON.

Only the standard library is imported up front, so that no peer pays for another's packages.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

RELATIVE, ABSOLUTE = 1e-3, 1e-4  # The tolerance of the random-input test.
LARGEST_DRAWN_SIZE = 5
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_seconds: dict[str, float] = {}


@contextmanager
def phase(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    _seconds[name] = _seconds.get(name, 0.0) + time.perf_counter() - started


def files_of(model: Path) -> list[Path]:
    """The model, and its external data if that has one of the usual names. Reading the model would spoil the floor."""
    beside = {model.with_suffix(".data"), *(model.with_name(model.name + end) for end in (".data", "_data"))}
    return [model, *sorted(path for path in beside if path.is_file())]


def hashing(options: argparse.Namespace) -> str:
    """The floor: whatever certifies two files has to read them. One thread a file."""

    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    with phase("hash"), ThreadPoolExecutor() as pool:
        list(pool.map(digest, [*files_of(options.left), *files_of(options.right)]))
    return "hashed"


def certify(options: argparse.Namespace) -> str:
    with phase("import"):
        import onnx
        import z3  # noqa: F401  (Without it, certify would quietly skip every window.)
        from onnxsim import certify as peer
    with phase("load"):
        left, right = onnx.load(options.left), onnx.load(options.right)
    with phase("prove"):
        report = peer.certify(left, right)
    return "proven" if report.ok else "refuted" if peer.REFUTED in report.outputs.values() else "undecided"


def onnxruntime(options: argparse.Namespace) -> str:
    """Runs both models with optimizations off. Agreement is no proof, so it is called `passed`."""
    with phase("import"):
        import numpy as np
        import onnxruntime as ort
    settings = ort.SessionOptions()
    settings.graph_optimization_level, settings.log_severity_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    with phase("load"):
        left = ort.InferenceSession(options.left, settings, ["CPUExecutionProvider"])
        try:
            right = ort.InferenceSession(options.right, settings, ["CPUExecutionProvider"])
        except Exception:  # Its exceptions share no narrower base.
            return "refuted"
    sample = dict(np.load(options.sample)) if options.sample else {}
    verdict = "undecided"
    for trial in range(options.trials):
        with phase("run"):
            feeds = sample if sample and trial == 0 else _draw_inputs(left.get_inputs(), sample, trial)
            expected, actual = _outputs(left, feeds), _outputs(right, feeds)
        if expected is None:
            continue
        if actual is None or not all(name in actual and agree(want, actual[name]) for name, want in expected.items()):
            return "refuted"
        verdict = "passed"
    return verdict


def _draw_inputs(ports: list[Any], sample: dict[str, Any], trial: int) -> dict[str, Any]:
    """A sample gives the shapes, the masks and the range of ids. Without one, sizes and integers are small."""
    import numpy as np

    rng = np.random.default_rng(trial)
    sizes: dict[str | None, int] = {}
    feeds = {}
    for port in ports:
        element = port.type.removeprefix("tensor(").removesuffix(")")
        dtype, known = np.dtype(_NUMPY_NAMES.get(element, element)), sample.get(port.name)
        for axis in port.shape:
            sizes.setdefault(axis, int(rng.integers(LARGEST_DRAWN_SIZE)) + 1)
        shape = [axis if isinstance(axis, int) else sizes[axis] for axis in port.shape]
        if dtype.kind == "f":
            drawn = rng.standard_normal(shape if known is None else known.shape)
        elif known is None:
            # Every other trial keeps to 0 and 1, which most indices accept.
            drawn = rng.integers(-9, 10, shape) if trial % 2 and dtype.kind != "b" else rng.integers(0, 2, shape)
        elif np.isin(known, (0, 1)).all():
            drawn = known
        else:
            drawn = rng.integers(known.min(), known.max(), known.shape, endpoint=True)
        feeds[port.name] = np.asarray(drawn).astype(dtype)
    return feeds


def _outputs(session: Any, feeds: dict[str, Any]) -> dict[str, Any] | None:
    """None if the model does not run."""
    accepted = {port.name for port in [*session.get_inputs(), *session.get_overridable_initializers()]}
    try:
        results = session.run(None, {name: value for name, value in feeds.items() if name in accepted})
    except Exception:
        return None
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}


def agree(expected: Any, actual: Any) -> bool:
    import numpy as np

    if isinstance(expected, list):
        return isinstance(actual, list) and len(expected) == len(actual) and all(map(agree, expected, actual))
    expected, actual = np.asarray(expected), np.asarray(actual)
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.dtype.kind == "f":
        return bool(np.allclose(actual, expected, RELATIVE, ABSOLUTE, equal_nan=True))
    return bool(np.array_equal(expected, actual))


PEERS: dict[str, Callable[[argparse.Namespace], str]] = {
    peer.__name__: peer for peer in (onnxruntime, certify, hashing)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("left", type=Path)
    parser.add_argument("right", type=Path)
    parser.add_argument("--sample", type=Path, help="an .npz of inputs, which is the first trial")
    parser.add_argument("--trials", type=int, default=1, help="how many inputs onnxruntime runs")
    arguments = parser.parse_args()
    print(json.dumps({"verdict": PEERS[arguments.peer](arguments), "phases": _seconds}))
