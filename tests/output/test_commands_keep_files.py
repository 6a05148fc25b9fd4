"""Every command that writes keeps to the writer's rules."""

from pathlib import Path

import pytest


def tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "diff left.onnx same.onnx --report left.onnx",
        "diff left.onnx same.onnx --report wrong.onnx",
        "optimize left.onnx --with onnxruntime --output left.onnx",
        "repair left.onnx wrong.onnx --output wrong.onnx",
        "repair left.onnx missing.onnx --output same.onnx",
        "reduce left.onnx wrong.onnx --output .",
        "architecture left.onnx same.onnx --output same.onnx",
        "batch missing.jsonl --junit left.onnx",
    ],
)
def test_a_run_that_is_refused_changes_no_file(cli, models, words):
    before = tree()
    status, _, err = cli(*words.split())
    assert (status, err.count("\n")) == (2, 1) and tree() == before
