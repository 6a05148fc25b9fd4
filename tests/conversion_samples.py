"""Small conversions from text, and the reading of one under a plan, for the tests of the faithful claim."""

import numpy as np
from proof_samples import model, normal

from onnxproof import compare
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.custom import load_registry
from onnxproof.model.load import load_model
from onnxproof.reading.plan import Plan
from onnxproof.reading.reading import Pair, Reading

ROWS = "(float[N, 8] x) => (float[N, 8] y)"
HALF = "Cast<to = 10>"
FULL = "Cast<to = 1>"
W, V = normal(1, 8, 8), normal(2, 8, 8)


def quantised(array, axis=None):
    """Symmetric int8 codes and their scale, for the whole tensor or for each index of an axis."""
    others = None if axis is None else tuple(other for other in range(array.ndim) if other != axis)
    scale = (np.abs(array).max(others, keepdims=True) / 127).astype("f")
    return np.rint(array / scale).astype(np.int8), scale.reshape(() if axis is None else -1)


def pair(source, name="x", scale="s", zero="z"):
    """The text of a quantiser and its inverse."""
    return f"{name}_q = QuantizeLinear({source}, {scale}, {zero}) {name} = DequantizeLinear({name}_q, {scale}, {zero})"


def models(left, right, signature=ROWS, *, right_signature=None, opset=21, **weights):
    """Each has only the weights that its text names, so that no stored tensor pairs by accident."""

    def built(body, ports):
        words = set(body.translate(str.maketrans("(),{}", "     ")).split())
        proto = model(ports, body, opset, **{name: value for name, value in weights.items() if name in words})
        proto.ir_version = 10
        return proto

    return built(left, signature), built(right, right_signature or signature)


def verdict(left, right, signature=ROWS, *, assume=(), **more):
    return compare(*models(left, right, signature, **more), faithful=True, assume=assume, suggest=False)


def code(left, right, signature=ROWS, **more):
    return verdict(left, right, signature, **more).conclusion.code


def refusal(left, right, signature=ROWS, **more):
    """What a rejection says."""
    conclusion = verdict(left, right, signature, **more).conclusion
    assert conclusion.code == "rejected", conclusion
    return conclusion.detail


def reading(left, right, signature=ROWS, *, plan=None, **more):
    sides = map(load_model, models(left, right, signature, **more))
    return Reading(Pair(*sides, Claim(), load_registry().registry), plan or Plan())
