"""Small pairs for the LLM routes."""

import onnx.parser

_WEIGHTS = "float[2,2] w = {0.731, -1.372, 2.513, 0.294}, float[2] b = {0.615, -0.856}, float big = {1e30}"


def model(body):
    header = '<ir_version: 9, opset_import: ["": 18, "acme": 1]>'
    return onnx.parser.parse_model(f"{header} g (float[N,2] x, float[N,2] z) => (float[N,2] y) <{_WEIGHTS}> {{{body}}}")


def fusion(attributes=""):
    """The anchor is L2 and R1."""
    left = model("a = Tanh(x)  m = MatMul(a, w)  s = Add(m, b)  r = Relu(s)  y = Mul(r, z)")
    return left, model(f"a = Tanh(x)  s = Gemm{attributes}(a, w, b)  r = Relu(s)  y = Mul(r, z)")


def negations(count):
    """The right model negates `count` times, so that the anchor is far from the mismatch."""
    chain = "  ".join(f"n{step + 1} = Neg(n{step})" for step in range(count))
    return model("n0 = Tanh(x)  y = Mul(n0, z)"), model(f"n0 = Tanh(x)  {chain}  y = Mul(n{count}, z)")


def absorbed():
    """Equal over the reals, but any numeric fingerprint is lost in the constant, and no proof passes the last node."""
    left = model("a = Add(x, z)  c = Mul(x, z)  y = acme.Mix(a, c)")
    sum_, product = "p = Add(x, big)  q = Add(p, z)  a = Sub(q, big)", "r = Mul(z, x)  t = Add(r, big)  c = Sub(t, big)"
    return left, model(f"{sum_}  {product}  y = acme.Mix(a, c)")


def faulty():
    return [
        fusion("<alpha = 1.001>"),
        fusion("<transB = 1>"),
        negations(3),
        (model("y = Sub(x, z)"), model("y = Sub(z, x)")),
        (model("y = Identity(x)"), model("l = Log(x)  y = Exp(l)")),
        (model("a = Relu(x)  y = acme.Mix(a, z)"), model("a = Abs(x)  y = acme.Mix(a, z)")),
    ]
