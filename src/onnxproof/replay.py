"""Runs a report's witness through both models in onnxruntime, with its optimizations off."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.errors import InputError, printable
from onnxproof.model.load import load_model
from onnxproof.output.witness import entry_name
from onnxproof.refute.gaps import written_apart
from onnxproof.report.document import SCHEMA_VERSION

Arrays = Mapping[str, NDArray[Any]]
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-4  # As tests of optimizers commonly have them.
# The encodings follow this onnxruntime. Older ones compute some operators otherwise: the GroupQueryAttention of 1.20
# ignores `local_window_size`.
FOLLOWED_RUNTIME = (1, 32)


@dataclass(frozen=True)
class OutputGap:
    """One output on both sides. `index`, `left` and `right` are of the element that differs most."""

    name: str
    elements: int
    differing: int = 0
    largest_gap: float | None = None  # None if it is no number: the forms differ, or a NaN or an infinity is involved.
    index: tuple[int, ...] | None = None  # None if the types or shapes differ: `left` and `right` are then those.
    left: str = ""
    right: str = ""
    within_tolerance: bool = True


@dataclass(frozen=True)
class Replay:
    runtime: str
    inputs: Arrays
    right_failure: str | None
    outputs: tuple[OutputGap, ...]

    @property
    def differs(self) -> bool:
        return self.right_failure is not None or any(gap.differing for gap in self.outputs)

    @property
    def warnings(self) -> list[str]:
        if tuple(map(int, re.findall(r"\d+", self.runtime)[:2])) >= FOLLOWED_RUNTIME:
            return []
        followed = ".".join(map(str, FOLLOWED_RUNTIME))
        return [
            f"onnxruntime {self.runtime} is older than {followed}, which the encodings follow, "
            "and may compute an operator otherwise; if this result surprises you, upgrade it"
        ]


@dataclass(frozen=True)
class _Recorded:
    """What a replay needs of a report."""

    witness: Path
    models: Mapping[str, Any]
    mapping: Mapping[str, str]
    outputs: tuple[str, ...]


def replay(report: Path, left: Path | None = None, right: Path | None = None) -> Replay:
    """`left` and `right` replace the report's models, and may differ from them: so a fix can be tried."""
    recorded = _read_report(report)
    left = left or _find_model(report, recorded, "left")
    right = right or _find_model(report, recorded, "right")
    for path in (left, right):
        load_model(path)  # A file that is no model is bad input, and not a model that fails.
    feeds = _read_witness(recorded.witness)
    version = _runtime().__version__
    try:
        expected = _run(left, feeds, {})
    except _Fails as failure:
        raise InputError(f"{printable(left)}: onnxruntime {version} does not run the left model: {failure}") from None
    try:
        actual = _run(right, feeds, {right: left for left, right in recorded.mapping.items()})
    except _Fails as failure:
        return Replay(version, feeds, str(failure), ())
    names = [name for name in expected if name in recorded.outputs or not recorded.outputs]
    gaps = (gap for name in names for gap in _gaps(name, expected[name], actual.get(recorded.mapping.get(name, name))))
    return Replay(version, feeds, None, tuple(gaps))


def _read_report(path: Path) -> _Recorded:
    label = printable(path)
    source = path.with_suffix(".json") if path.suffix in (".html", ".md") else path
    try:
        report = json.loads(source.read_bytes())
        version, witness, code = report["schema_version"], report["witness"], report["conclusion"]["code"]
        if version != SCHEMA_VERSION:
            raise InputError(f"{label}: the report has schema version {version}; this release reads {SCHEMA_VERSION}")
        if witness is None:
            raise InputError(f"{label}: the report has no witness to replay; its conclusion is {code}")
        if witness["scope"] != "model":
            raise InputError(f"{label}: the witness gives values at a region's entries, which no model takes as inputs")
        given = report["comparison"]["configuration"]
        models = {side: dict(report[f"{side}_model"]) for side in ("left", "right")}
        mapping, outputs = dict(given.get("mapping") or {}), tuple(given.get("outputs") or ())
        return _Recorded(source.parent / witness["path"], models, mapping, outputs)
    except OSError as error:
        raise InputError(f"{printable(source)}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{label}: not a JSON report of `onnxproof diff`") from None


def _find_model(report: Path, recorded: _Recorded, side: str) -> Path:
    """The file that was compared: where it was, or beside the report."""
    entry = recorded.models[side]
    named = [Path(text) for text in (entry.get("absolute_path"), entry.get("path")) if isinstance(text, str)]
    present = [path for path in (*named, *(report.parent / path.name for path in named)) if path.is_file()]
    external = entry.get("external_data")
    digests = {"": entry.get("sha256"), **(external if isinstance(external, dict) else {})}
    for path in dict.fromkeys(present):
        if load_model(path).digests == digests:
            return path
    if present:
        raise InputError(
            f"{printable(present[0])}: changed since the report; to replay it as it is, give --{side} PATH"
        )
    place = f"is no longer at {printable(named[0])}" if named else "was not a file"
    raise InputError(f"{printable(report)}: the {side} model {place}; give --{side} PATH")


def _read_witness(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except OSError as error:
        raise InputError(f"{printable(path)}: {error.strerror or error}") from None
    except Exception as error:  # zipfile, zlib and numpy each have their own.
        raise InputError(f"{printable(path)}: not a readable .npz file ({error})") from None


class _Fails(Exception):
    """onnxruntime does not load the model, or does not run it on the input."""


def _runtime() -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise InputError("replay needs onnxruntime: run `pip install onnxruntime`") from None
    return onnxruntime


def _run(path: Path, feeds: Arrays, left_names: Mapping[str, str]) -> dict[str, Any]:
    """`left_names` gives the witness's name for each input that this model calls otherwise."""
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        taken = {port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())}
        entries = {name: entry_name(left_names.get(name, name)) for name in taken}
        results = session.run(None, {name: feeds[entry] for name, entry in entries.items() if entry in feeds})
    except Exception as error:  # onnxruntime's errors have no closer common base.
        raise _Fails(" ".join(str(error).split())) from None
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}


def _form(value: Any) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    return "absent" if value is None else f"{np.asarray(value).dtype}{list(np.shape(value))}"


def _gaps(name: str, left: Any, right: Any) -> list[OutputGap]:
    if _form(left) != _form(right):
        return [OutputGap(name, 1, 1, None, None, _form(left), _form(right), within_tolerance=False)]
    if isinstance(left, list):
        pairs = enumerate(zip(left, right, strict=True))
        return [gap for place, items in pairs for gap in _gaps(f"{name}[{place}]", *items)]
    a, b = np.asarray(left), np.asarray(right)
    differs = np.asarray((a != b) & ((a == a) | (b == b)))
    if not differs.any():
        return [OutputGap(name, a.size)]
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(float) - b.astype(float)) if a.dtype.kind in "fiu" else np.full(a.shape, np.inf)
    gap = np.where(differs, np.where(np.isnan(gap), np.inf, gap), -1)
    index = tuple(map(int, np.unravel_index(np.argmax(gap), gap.shape)))
    close = a.dtype.kind == "f" and np.allclose(a, b, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    largest = float(gap[index]) if np.isfinite(gap[index]) else None
    return [OutputGap(name, a.size, int(differs.sum()), largest, index, *written_apart(a[index], b[index]), close)]
