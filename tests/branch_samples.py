"""Models with If nodes, for the tests of proofs by cases."""

from proof_samples import normal

SIGNATURE = "(float[N, 4] x, bool c) => (float[?, ?] y)"
WEIGHTS = {"w": normal(0, 4, 4), "b": normal(1, 4), "two": 2.0, "three": 3.0}


def if_(then, otherwise, condition="c", result="y", returned="z"):
    branches = (f"g () => (float[] {returned}) {{ {body} }}" for body in (then, otherwise))
    return "{} = If ({}) <then_branch = {}, else_branch = {}>".format(result, condition, *branches)


PLAIN = if_("m = MatMul (x, w) a = Add (m, b) z = Relu (a)", "z = Mul (x, two)")
FUSED = if_("a = Gemm (x, w, b) z = Relu (a)", "z = Add (x, x)")

# What an exporter writes for `x.squeeze(-1)`. The Gemm runs only if the axis was dropped.
SQUEEZING = "(float[N, 4, T] x) => (float[?, ?] y)"
SIZES = {"last": [-1], "one": [1]}
SQUEEZE = "s = Shape (x) k = Gather (s, last) e = Equal (k, one) " + if_(
    "z = Squeeze (x, last)", "z = Identity (x)", "e", "q"
)
