"""Small proven pairs with their certificates, for the tests of `check`, `rule` and the pattern rules."""

import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from onnxproof import compare
from onnxproof.certificate.certificate import Certificate
from onnxproof.certificate.manifest import read_certificate
from onnxproof.cli.main import main

PROOFS = Path(__file__).resolve().parents[1] / "proofs"


def run(*words):
    """The exit code, stdout and stderr of a command line."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(word) for word in words])
    return status, out.getvalue(), err.getvalue()


def run_json(*words):
    status, out, _ = run(*words, "--json")
    return status, json.loads(out)


def model(signature, body, opset=20, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {signature} {{ {body} }}')
    for name, value in weights.items():
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


IMAGE = "(float[N, 3, H, W] x) => (float[N, 4, ?, ?] y)"
NORM = {
    "w": normal(0, 4, 3, 3, 3),
    "b": normal(1, 4),
    "gamma": normal(2, 4),
    "beta": normal(3, 4),
    "mean": normal(4, 4),
    "variance": np.abs(normal(5, 4)) + np.float32(0.5),
}


def conv_then_norm():
    return model(IMAGE, "c = Conv (x, w, b) y = BatchNormalization (c, gamma, beta, mean, variance)", **NORM)


def folded_conv(*, epsilon=1e-5, nudge=0.0, attributes=""):
    """Folded in float32, as an optimizer does. `nudge` is a relative error in one weight."""
    scale = NORM["gamma"] / np.sqrt(NORM["variance"] + np.float32(epsilon))
    weight, bias = NORM["w"] * scale.reshape(-1, 1, 1, 1), (NORM["b"] - NORM["mean"]) * scale + NORM["beta"]
    weight[1, 2, 0, 1] *= np.float32(1 + nudge)
    return model(IMAGE, f"y = Conv {attributes} (x, weight, bias)", weight=weight, bias=bias)


LAYER = "(float[M, K] x, float[K, N] u, float[K, N] v) => (float[M, N] y, float[M, K] z)"


def two_branches():
    return model(LAYER, "p = MatMul (x, u) q = MatMul (x, v) s = Add (p, q) y = Relu (s) z = Tanh (x)")


def merged_branches(join="Add", last="Tanh"):
    return model(LAYER, f"w = {join} (u, v) s = MatMul (x, w) y = Relu (s) z = {last} (x)")


@dataclass(frozen=True)
class Proven:
    """Two model files, and the folder of their certificate."""

    folder: Path
    left: Path
    right: Path

    @classmethod
    def of(cls, place, left, right, **options):
        pair = cls(place / "pair.certificate", place / "left.onnx", place / "right.onnx")
        onnx.save(left, pair.left)
        onnx.save(right, pair.right)
        compare(pair.left, pair.right, **options).write_certificate(pair.folder)
        return pair

    def read(self):
        certificate = read_certificate(self.folder)
        return certificate.manifest, certificate.queries

    def write(self, manifest, queries):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        for name, content in Certificate(manifest, queries).files().items():
            (self.folder / name).write_bytes(content)

    def with_right(self, proto):
        other = self.right.with_name("other.onnx")
        onnx.save(proto, other)
        return replace(self, right=other)

    def check(self, *options):
        return run_json("check", self.folder, self.left, self.right, *options)
