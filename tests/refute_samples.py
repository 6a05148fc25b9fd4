"""Small wrong pairs, and onnxruntime's view of a witness."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import onnxproof


def model(signature, body, opset=20, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "acme": 1]>'
    proto = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    for name, value in weights.items():
        array = np.asarray(value)
        given = array.astype(np.float32) if array.dtype == np.float64 else array
        proto.graph.initializer.append(numpy_helper.from_array(given, name))
    for node in proto.graph.node:
        node.name = node.output[0]
    return proto


def pair(signature, left, right, **weights):
    return model(signature, left, **weights), model(signature, right, **weights)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def run(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, dict(feeds))


def rejected(left, right, **options):
    """The result, once onnxruntime has shown a clear difference on its witness."""
    result = onnxproof.compare(left, right, **{"suggest": False} | options)
    assert result.conclusion.code == "rejected", result.conclusion.detail
    assert result.witness.scope == "model"
    expected = run(left, result.witness.arrays)
    try:
        actual = run(right, result.witness.arrays)
    except Exception:
        assert "the right model fails" in result.conclusion.detail.lower()
        return result
    both = zip(expected, actual, strict=True)
    assert any(a.shape != b.shape or not np.allclose(a, b, 1e-3, 1e-4, equal_nan=True) for a, b in both)
    return result


def open_regions(result):
    return [(r.status, r.right_node_ids) for r in result.regions if r.status != "proven"]


def stack(layers, *, fused, spoil=None, **changed):
    """Residual layers. `spoil` is a layer, a piece of its text, and what stands in its place."""
    weights, body = {"half": 0.5, "one": 1.0, "root": np.sqrt(2.0)}, ""
    for i in range(layers):
        weights |= {f"w{i}": normal(i, 6, 6) / 2, f"b{i}": normal(50 + i, 6), f"s{i}": normal(100 + i, 6)}
        if fused:
            text = "a# = Gemm <transB = 0> (h#, w#, b#) g# = Gelu (a#) "
        else:
            text = "p# = MatMul (h#, w#) a# = Add (p#, b#) d# = Div (a#, root) e# = Erf (d#) f# = Add (e#, one) "
            text += "m# = Mul (a#, f#) g# = Mul (m#, half) "
        text += f"r# = Add (g#, h#) h{i + 1} = LayerNormalization <epsilon = 1e-5> (r#, s#) "
        if spoil and spoil[0] == i:
            assert spoil[1] in text
            text = text.replace(*spoil[1:])
        body += text.replace("#", str(i))
    return model(f"(float[batch, 6] h0) => (float[batch, 6] h{layers})", body, **weights | changed)


def attention(*, fused):
    """Masked self-attention, written out or as onnxruntime's operator, which is given the mask's sum."""
    signature = "(float[batch, seq, 4] x, int64[batch, seq] mask) => (float[batch, seq, 4] y)"
    q, k, v = (normal(seed, 4, 4) for seed in range(3))
    if fused:
        body = "c = Cast <to = 6> (mask) n = ReduceSum <keepdims = 0> (c, inner) "
        body += "y = com.microsoft.Attention <num_heads = 1> (x, w, b, n)"
        return model(signature, body, inner=[1], w=np.hstack([q, k, v]), b=normal(3, 12))
    body = """q0 = MatMul (x, wq) k0 = MatMul (x, wk) v0 = MatMul (x, wv)
        q = Add (q0, bq) k = Add (k0, bk) v = Add (v0, bv) t = Transpose <perm = [0, 2, 1]> (k)
        s = MatMul (q, t) z = Mul (s, half) f = Cast <to = 1> (mask) u = Unsqueeze (f, inner) o = Sub (one, u)
        m = Mul (o, low) a = Add (z, m) p = Softmax (a) y = MatMul (p, v)"""
    biases = dict(zip(("bq", "bk", "bv"), np.split(normal(3, 12), 3), strict=True))
    return model(signature, body, wq=q, wk=k, wv=v, half=0.5, one=1.0, low=-10000.0, inner=[1], **biases)


def masked_softmax():
    """A mask that is added as a large number, against one that is taken for a length and selects -inf."""
    left = "f = Cast <to = 1> (mask) o = Sub (one, f) m = Mul (o, low) a = Add (x, m) y = Softmax (a)"
    right = """n = ReduceSum (mask, inner) s = Shape (x) k = Gather (s, step) i = Range (first, k, step)
        c = Less (i, n) a = Where (c, x, never) y = Softmax (a)"""
    signature = "(float[batch, seq] x, int64[batch, seq] mask) => (float[batch, seq] y)"
    return pair(signature, left, right, one=1.0, low=-10000.0, inner=[1], step=1, first=0, never=-np.inf)
