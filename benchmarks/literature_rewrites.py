"""Write ten rewrites from the literature on inference optimization, each with a wrong twin, as a suite of pairs.

No stock optimizer makes them and the prover has no rule for any, so they measure how general it is.
The right side's weights are computed from the left's in float32, as a conversion script would.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
Draw = Callable[..., Array]  # Random float32 weights of the given shape.
SAMPLE_SIZES = {"batch": 2, "rows": 3, "past": 4, "new": 5, "height": 6, "width": 8}


@dataclass(frozen=True)
class Pair:
    """Two graph bodies in ONNX text. Each reads the inputs and some of the constants, and gives `y`."""

    inputs: str
    rank: int  # Of `y`.
    left: str
    right: str
    constants: dict[str, Any]

    def model(self, body: str) -> onnx.ModelProto:
        output = f"float[{','.join('?' * self.rank)}] y"
        header = '<ir_version: 9, opset_import: ["": 18]>'
        model = onnx.parser.parse_model(f"{header} rewrite ({self.inputs}) => ({output}) {{ {body} }}")
        read = {name for node in model.graph.node for name in node.input}
        for name, value in self.constants.items():
            if name in read:
                array = np.asarray(value)
                stored = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
                model.graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
        for node in model.graph.node:
            node.name = f"{node.op_type}_{node.output[0]}"
        return model


def focus_as_conv(draw: Draw, wrong: bool) -> Pair:
    """Space-to-depth and a 3x3 Conv become one 6x6 Conv of stride 2 (the stem of YOLOv5)."""
    w = draw(8, 12, 3, 3)
    # The channels are (row phase, column phase, colour). The twin swaps the phases.
    order = (0, 3, 4, 2, 5, 1) if wrong else (0, 3, 4, 1, 5, 2)
    wide = w.reshape(8, 2, 2, 3, 3, 3).transpose(order).reshape(8, 3, 6, 6)
    return Pair(
        "float[batch,3,16,16] x",
        4,
        "d = SpaceToDepth<blocksize=2>(x)  y = Conv<pads=[1,1,1,1]>(d, w, b)",
        "y = Conv<pads=[2,2,2,2], strides=[2,2]>(x, wide, b)",
        {"w": w, "wide": wide, "b": draw(8)},
    )


def sequential_convs(draw: Draw, wrong: bool) -> Pair:
    """A 1x1 Conv and the 3x3 Conv after it collapse into one (Diverse Branch Block, ExpandNets)."""
    w1, b1, w2, b2 = draw(12, 4, 1, 1), draw(12), draw(6, 12, 3, 3), draw(6)
    w = np.einsum("omhw,mi->oihw", w2, w1[:, :, 0, 0])
    taps = w2[:, :, 1, 1] if wrong else w2.sum((2, 3))  # The twin carries the bias through the centre tap alone.
    return Pair(
        "float[batch,4,height,width] x",
        4,
        "h = Conv(x, w1, b1)  y = Conv(h, w2, b2)",
        "y = Conv(x, w, b)",
        {"w1": w1, "b1": b1, "w2": w2, "b2": b2, "w": w, "b": b2 + taps @ b1},
    )


def subpixel_deconvolution(draw: Draw, wrong: bool) -> Pair:
    """A strided ConvTranspose becomes a Conv at low resolution and a pixel shuffle (sub-pixel convolution)."""
    w, b = draw(4, 3, 4, 4), draw(3)
    phases = w.reshape(4, 3, 2, 2, 2, 2)  # Input, output, then tap and phase for rows and for columns.
    if not wrong:  # The twin forgets to mirror the taps.
        phases = phases[:, :, ::-1, :, ::-1, :]
    small = phases.transpose(1, 3, 5, 0, 2, 4).reshape(12, 4, 2, 2)
    return Pair(
        "float[batch,4,height,width] x",
        4,
        "y = ConvTranspose<strides=[2,2]>(x, w, b)",
        'h = Conv<pads=[1,1,1,1]>(x, small, repeated)  y = DepthToSpace<blocksize=2, mode="CRD">(h)',
        {"w": w, "b": b, "small": small, "repeated": np.repeat(b, 4)},
    )


def winograd(draw: Draw, wrong: bool) -> Pair:
    """A three-tap Conv gives two outputs with four products in place of six (Winograd's F(2,3))."""
    w = draw(6, 4, 3)
    g0, g1, g2 = w[:, :, 0], w[:, :, 1], w[:, :, 2]
    filters = {"u0": g0, "u1": (g0 + g1 + g2) / 2, "u2": (g0 - g1 + g2) / 2, "u3": g2}
    bounds = {f"from{tap}": [tap] for tap in range(4)} | {f"to{tap}": [tap + 15] for tap in range(4)}
    tiles = " ".join(f"d{tap} = Slice(x, from{tap}, to{tap}, two, two)" for tap in range(4))
    return Pair(
        "float[batch,4,18] x",
        3,
        "y = Conv(x, w)",
        f"""{tiles}
        v0 = Sub(d0, d2)  v1 = Add(d1, d2)  v2 = Sub(d2, d1)  v3 = Sub(d1, d3)
        m0 = MatMul(u0, v0)  m1 = MatMul(u1, v1)  m2 = MatMul(u2, v2)  m3 = MatMul(u3, v3)
        even = Sum(m0, m1, m2)  part = Sub(m1, m2)  odd = {"Add" if wrong else "Sub"}(part, m3)
        e = Unsqueeze(even, last)  o = Unsqueeze(odd, last)  both = Concat<axis=3>(e, o)  y = Reshape(both, shape)""",
        {"w": w, "two": [2], "last": [3], "shape": [0, 6, 16], **filters, **bounds},
    )


def tensor_parallel_mlp(draw: Draw, wrong: bool) -> Pair:
    """An MLP is sharded by columns and then by rows, and the partial results are added (Megatron-LM)."""
    up, bias, down = draw(16, 48), draw(48), draw(48, 16)
    constants = {"up": up, "bias": bias, "down": down, "shift": draw(16)}
    shards = ""
    for i, part in enumerate((slice(0, 24), slice(24, 48))):
        constants |= {f"up{i}": up[:, part], f"bias{i}": bias[part], f"down{i}": down[part]}
        shards += f"a{i} = MatMul(x, up{i}) b{i} = Add(a{i}, bias{i}) c{i} = Relu(b{i}) p{i} = MatMul(c{i}, down{i}) "
    return Pair(
        "float[batch,rows,16] x",
        3,
        "a = MatMul(x, up)  b = Add(a, bias)  c = Relu(b)  p = MatMul(c, down)  y = Add(p, shift)",
        # In the twin, each shard adds the output bias.
        shards + ("y = Sum(p0, shift, p1, shift)" if wrong else "p = Add(p0, p1)  y = Add(p, shift)"),
        constants,
    )


def deferred_rms_norm(draw: Draw, wrong: bool) -> Pair:
    """An RMS norm's gain moves into the next weight, and its division comes after the product (FlashNorm)."""
    gain, w = 1 + draw(16), draw(16, 24)
    rms = "s = Mul(x, x)  m = ReduceMean(s, last)  e = Add(m, epsilon)  r = Sqrt(e) "
    rest = "q = Add(p, b)  y = Div(q, r)" if wrong else "q = Div(p, r)  y = Add(q, b)"  # The twin divides the bias too.
    return Pair(
        "float[batch,rows,16] x",
        3,
        rms + "n = Div(x, r)  g = Mul(n, gain)  p = MatMul(g, w)  y = Add(p, b)",
        rms + "p = MatMul(x, merged) " + rest,
        {"gain": gain, "w": w, "merged": gain[:, None] * w, "b": draw(24), "last": [-1], "epsilon": 1e-6},
    )


def layer_norm_as_rms_norm(draw: Draw, wrong: bool) -> Pair:
    """Centring the weights ahead of a layer norm leaves an RMS norm (SliceGPT, Pre-RMSNorm)."""
    w, b = draw(12, 16), draw(16)
    centred = {"wc": w - w.mean(1, keepdims=True), "bc": b if wrong else b - b.mean()}  # The twin forgets the bias.
    return Pair(
        "float[batch,rows,12] x",
        3,
        "p = MatMul(x, w)  h = Add(p, b)  y = LayerNormalization<epsilon=1e-5>(h, gain, shift)",
        """p = MatMul(x, wc)  h = Add(p, bc)  s = Mul(h, h)  m = ReduceMean(s, last)  e = Add(m, epsilon)
        r = Sqrt(e)  n = Div(h, r)  g = Mul(n, gain)  y = Add(g, shift)""",
        {"w": w, "b": b, "gain": 1 + draw(16), "shift": draw(16), "last": [-1], "epsilon": 1e-5, **centred},
    )


def latent_attention_absorbed(draw: Draw, wrong: bool) -> Pair:
    """Key and value up-projections are absorbed into the query and output weights (DeepSeek-V2's latent attention)."""
    wq, wk, wv, wo = draw(16, 12), draw(8, 12), draw(8, 12), draw(12, 16)
    absorbed = {"wqk": wq @ wk.T, "wvo": (wk if wrong else wv) @ wo}  # The twin takes the key's half twice.
    return Pair(
        "float[batch,rows,16] x, float[batch,past,8] latent",
        3,
        """q = MatMul(x, wq)  k = MatMul(latent, wk)  v = MatMul(latent, wv)  kt = Transpose<perm=[0,2,1]>(k)
        s = MatMul(q, kt)  p = Softmax(s)  c = MatMul(p, v)  y = MatMul(c, wo)""",
        """q = MatMul(x, wqk)  kt = Transpose<perm=[0,2,1]>(latent)
        s = MatMul(q, kt)  p = Softmax(s)  c = MatMul(p, latent)  y = MatMul(c, wvo)""",
        {"wq": wq, "wk": wk, "wv": wv, "wo": wo, **absorbed},
    )


def attention_biases_removed(draw: Draw, wrong: bool) -> Pair:
    """Softmax cancels the key bias, and the value bias moves into the output bias, since each row sums to one."""
    weights = {name: draw(16, 16) for name in ("wq", "wk", "wv", "wo")}
    weights |= {name: draw(16) for name in ("bq", "bk", "bv", "bo")}
    projections = "q0 = MatMul(x, wq)  k0 = MatMul(x, wk)  v0 = MatMul(x, wv) "

    def attention(q: str, k: str, v: str, bias: str) -> str:
        return f"""kt = Transpose<perm=[0,2,1]>({k})  s = MatMul({q}, kt)  p = Softmax(s)
        c = MatMul(p, {v})  o = MatMul(c, wo)  y = Add(o, {bias})"""

    # The twin drops the query bias, which does not cancel.
    kept = "k = Add(k0, bk) " if wrong else "q = Add(q0, bq) "
    return Pair(
        "float[batch,rows,16] x",
        3,
        projections + "q = Add(q0, bq)  k = Add(k0, bk)  v = Add(v0, bv) " + attention("q", "k", "v", "bo"),
        projections + kept + attention(*(("q0", "k") if wrong else ("q", "k0")), "v0", "moved"),
        weights | {"moved": weights["bo"] + weights["bv"] @ weights["wo"]},
    )


def online_softmax(draw: Draw, wrong: bool) -> Pair:
    """Attention runs over two blocks of keys, with a running maximum and a rescaled sum (FlashAttention)."""
    return Pair(
        "float[batch,rows,8] q, float[batch,8,past] k1, float[batch,past,8] v1,"
        "float[batch,8,new] k2, float[batch,new,8] v2",
        3,
        "k = Concat<axis=2>(k1, k2)  v = Concat<axis=1>(v1, v2)  s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)",
        # The twin does not rescale the first block's denominator.
        f"""s1 = MatMul(q, k1)  m1 = ReduceMax(s1, last)  c1 = Sub(s1, m1)  e1 = Exp(c1)
        l1 = ReduceSum(e1, last)  o1 = MatMul(e1, v1)
        s2 = MatMul(q, k2)  m2 = ReduceMax(s2, last)  m = Max(m1, m2)  c2 = Sub(s2, m)  e2 = Exp(c2)
        l2 = ReduceSum(e2, last)  o2 = MatMul(e2, v2)
        drop = Sub(m1, m)  rescale = Exp(drop)  l1r = {"Identity(l1)" if wrong else "Mul(l1, rescale)"}
        o1r = Mul(o1, rescale)  l = Add(l1r, l2)  o = Add(o1r, o2)  y = Div(o, l)""",
        {"last": [-1]},
    )


REWRITES = (
    focus_as_conv,
    sequential_convs,
    subpixel_deconvolution,
    winograd,
    tensor_parallel_mlp,
    deferred_rms_norm,
    layer_norm_as_rms_norm,
    latent_attention_absorbed,
    attention_biases_removed,
    online_softmax,
)


def write_case(folder: Path, rewrite: Callable[[Draw, bool], Pair], wrong: bool) -> dict[str, Any]:
    """Writes both models and an input for them, and returns their line of cases.jsonl."""
    rng = np.random.default_rng(0)
    pair = rewrite(lambda *shape: 0.3 * rng.standard_normal(shape, np.float32), wrong)
    name = rewrite.__name__.replace("_", "-") + "-wrong" * wrong
    left = pair.model(pair.left)
    onnx.save(left, folder / f"{name}.left.onnx")
    onnx.save(pair.model(pair.right), folder / f"{name}.right.onnx")
    sample: dict[str, Any] = {}
    for value in left.graph.input:
        shape = [dim.dim_value or SAMPLE_SIZES[dim.dim_param] for dim in value.type.tensor_type.shape.dim]
        sample[value.name] = rng.standard_normal(shape, np.float32)
    np.savez(folder / f"{name}.npz", **sample)
    return {
        "id": name,
        "left": f"{name}.left.onnx",
        "right": f"{name}.right.onnx",
        "expect": "different" if wrong else "equivalent",
        "note": f"{rewrite.__doc__}{' With a mistake.' * wrong}",
        "witness" if wrong else "sample": f"{name}.npz",
    }


def write_suite(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    cases = [write_case(folder, rewrite, wrong) for rewrite in REWRITES for wrong in (False, True)]
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the suite goes")
    write_suite(parser.parse_args().folder)
