"""The six basic rewrites. Each builder gives the models before and after; its arguments spoil one detail."""

import math

import numpy as np
from certificate_samples import IMAGE, NORM, model, normal


def gemm(attributes="", operands="x, w, b", *, x="M, 4", y="M, 4", add="p, b", opset=20, kind="float", **changed):
    signature = f"({kind}[{x}] x) => ({kind}[{y}] y)"
    dtype = np.float32 if kind == "float" else np.dtype(kind)
    weights = {"w": (normal(0, 4, 4) * 3).astype(dtype), "b": changed.pop("both_b", (normal(1, 4) * 3).astype(dtype))}
    return (
        model(signature, f"p = MatMul (x, w) y = Add ({add})", opset, **weights),
        model(signature, f"y = Gemm {attributes} ({operands})", opset, **weights | changed),
    )


def identity(kept="a"):
    signature = "(float[N] a, float[N] b) => (float[N] y)"
    return model(signature, "i = Identity (a) y = Relu (i)"), model(signature, f"y = Relu ({kept})")


def transpose(output, operand, perm):
    return f"{output} = Transpose {f'<perm = {list(perm)}>' if perm else ''} ({operand}) "


def two_transposes(there=(1, 2, 0), back=(2, 0, 1), kept="a", last=None):
    signature = "(float[N, N, N] a, float[N, N, N] b) => (float[N, N, N] y)"
    before = transpose("t", "a", there) + transpose("y", "t", back)
    if last:
        return model(signature, before.replace("y =", "u =") + f"y = {last} (u)"), model(
            signature, f"y = {last} ({kept})"
        )
    return model(signature, before), model(signature, f"y = Identity ({kept})")


def between_transposes(inner="Relu (t)", after="Relu (a)", there=(1, 2, 0), back=(2, 0, 1), *, b="N, N, N", opset=20):
    """`inner` reads t and u, which are a and b transposed."""
    signature = f"(float[N, N, N] a, float[{b}] b, float[K] vector) => (float[N, N, N] y)"
    before = transpose("t", "a", there) + transpose("u", "b", there) * (", u" in inner)
    before += f"e = {inner} " + transpose("y", "e", back)
    constants = {"two": 2, "three": 3, "row": [1, 2, 3], "deep": [[[[2]]]]}
    return model(signature, before, opset, **constants), model(signature, f"y = {after}", opset, **constants)


def gelu(
    scale="Div (x, root)",
    tail="m = Mul (x, a) y = Mul (m, half)",
    after="Gelu (x)",
    opset=20,
    **changed,
):
    signature = "(float[N, C] x, float[N, C] other, float given) => (float[N, C] y)"
    constants = {"root": math.sqrt(2), "inverse": math.sqrt(0.5), "one": 1, "half": 0.5} | changed
    before = model(signature, f"s = {scale} e = Erf (s) a = Add (e, one) {tail}", opset, **constants)
    fused = model(signature, f"y = {after}", opset)
    fused.opset_import.add(domain="com.microsoft", version=1)
    return before, fused


def conv_batchnorm(
    conv="", folded="", norm="", *, bias=True, opset=20, source="x", epsilon=1e-5, spoil=None, **changed
):
    """`spoil` edits the folded weights in place."""
    stored, signature = NORM | changed, IMAGE.replace(" x)", " x, float[N, 3, H, W] other)")
    scale = NORM["gamma"] / np.sqrt(NORM["variance"] + np.float32(epsilon))
    new = {"w": NORM["w"] * scale.reshape(-1, 1, 1, 1), "b": (NORM["b"] * bias - NORM["mean"]) * scale + NORM["beta"]}
    if spoil:
        spoil(new)
    before = f"c = Conv {conv} (x, w{', b' * bias}) y = BatchNormalization {norm} (c, gamma, beta, mean, variance)"
    return model(signature, before, opset, **stored), model(
        signature, f"y = Conv {folded} ({source}, w, b)", opset, **new
    )


def scaled(name, index, factor):
    def spoil(weights):
        weights[name][index] *= np.float32(factor)

    return spoil
