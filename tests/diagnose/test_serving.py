"""The claim that is suggested for a decoder with a cache, on the pair that the benchmarks generate."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from refute_samples import rejected, run

import onnxproof
from onnxproof.cli import options
from onnxproof.cli.main import Parser

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from cached_decoder import PRESETS, sample, served, write_pair

SIZES = replace(PRESETS["tiny"], layers=1)


def decoders(folder, windows=(None, None)):
    case = write_pair(folder, SIZES, windows)
    left = onnx.load(folder / case["left"])
    for table in (tensor for tensor in left.graph.initializer if tensor.name in ("cos", "sin")):
        table.dims[0] *= 2  # Or else the left model's own tables would bound the positions.
        table.raw_data *= 2
    return left, onnx.load(folder / case["right"])


@pytest.mark.parametrize(("windows", "longest"), [((None, None), 64), ((5, None), 5)])
def test_the_suggested_claim_is_that_of_serving(tmp_path, windows, longest):
    left, right = decoders(tmp_path, windows)
    (flags,) = onnxproof.compare(left, right).suggestions
    parser = Parser("diff")
    options.add_claim_options(parser)
    claim = options.claim_options(parser.parse_args(shlex.split(flags)))
    assert claim["dims"] == {"batch": 1}
    assert list(claim["assume"]) == [
        "past >= 0",
        "total == past + sequence",
        "attention_mask == 1",
        "position_ids counts from past",
        f"past + sequence <= {longest}",
    ]
    for past, new in ((0, 3), (longest - 1, 1)):
        feeds = sample(SIZES, past, new)
        expected = run(left, feeds)
        del feeds["position_ids"]
        for a, b in zip(expected, run(right, feeds), strict=True):
            np.testing.assert_allclose(a, b, atol=0.03)


@pytest.mark.parametrize(
    ("right_one", "wrong_one"),
    [("total <= 64", "total <= 65"), ("position_ids counts from past", "position_ids counts from 0")],
)
def test_a_claim_that_goes_beyond_serving_is_not_proven(tmp_path, right_one, wrong_one):
    assume = served(SIZES)
    left, right = decoders(tmp_path)
    assume[assume.index(right_one)] = wrong_one
    assert not onnxproof.compare(left, right, assume=assume, suggest=False).proven


def test_a_witness_has_the_inputs_that_the_assumptions_determine():
    header = (
        '<ir_version: 9, opset_import: ["": 20]> g (float[P] cache, int64[1, S] at, int64[S] mask) => (int64[1, S] y)'
    )
    left = onnx.parser.parse_model(header + "{ y = Mul (at, mask) }")
    right = onnx.parser.parse_model(header + "{ top = Constant <value_int = 4> ()  y = Min (at, top) }")
    arrays = rejected(left, right, assume=["at counts from P", "mask == 1"]).witness.arrays
    past, new = len(arrays["cache"]), len(arrays["mask"])
    assert arrays["at"].tolist() == [list(range(past, past + new))]
    assert arrays["mask"].tolist() == [1] * new
