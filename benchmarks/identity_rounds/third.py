"""The third round: 30 identities."""

import numpy as np

from identity_rounds.formulas import Identity, draw

X, XY = "float[n,8] x", "float[n,8] x, float[n,8] z"


def softsign_of_an_exponential():
    """The sigmoid is the softsign of an exponential."""
    return Identity(X, "Sigmoid(x)", "Softsign(Exp(x))", ("Exp(x)", "Exp(-x)"))


def stable_sigmoid():
    """A sigmoid that takes the exponential only of what is not positive."""
    return Identity(X, "Sigmoid(x)", "e = Exp(-Abs(x)); Where(x >= 0, 1 / (1 + e), e / (1 + e))", (">=", "<="))


def sigmoid_derivative():
    """The logistic density as a squared hyperbolic secant."""
    return Identity(X, "s = Sigmoid(x); s * (1 - s)", "0.25 / Cosh(x / 2) ** 2", ("x / 2", "x"))


def hyperboloid_distance():
    """The hyperbolic distance to the origin on the hyperboloid."""
    return Identity(X, "Acosh(Sqrt(1 + x * x))", "Asinh(Abs(x))", ("Abs(x)", "x"))


def inverse_softplus():
    """Softplus undoes the inverse with which Mamba sets its step sizes."""
    return Identity(X, "d = Abs(x) + 1; Softplus(d + Log(1 - Exp(-d)))", "Abs(x) + 1", ("+ 1", "+ 2"))


def gelu_reflected():
    """GELU of x less GELU of -x is x."""
    return Identity(X, "Gelu(x)", "x + Gelu(-x)", ("x + G", "x - G"))


def soft_threshold():
    """The shrinkage of ISTA as a sign times a Relu, and as what a clip leaves."""
    return Identity(X, "Sign(x) * Relu(Abs(x) - 0.5)", "x - Clip(x, -0.5, 0.5)", ("-0.5", "-1"))


def median_of_three():
    """A median of three by a sorting network, and as the sum less the extremes."""
    right = "x + z + s - Max(x, z, s) - Min(x, z, s)"
    return Identity(XY + ", float[n,8] s", "Max(Min(x, z), Min(Max(x, z), s))", right, ("Min(x, z, s)", "Min(x, z)"))


def scaled_hypotenuse():
    """A magnitude with a scale taken out of the root, against overflow."""
    right = "s = Abs(x) + 1; a = x / s; b = z / s; s * Sqrt(a * a + b * b)"
    return Identity(XY, "Sqrt(x * x + z * z)", right, ("s * S", "2 * S"))


def tangent_half_angle():
    """The Cayley form of a rotation's cosine."""
    return Identity(X, "Cos(2 * Atan(x))", "q = x * x; (1 - q) / (1 + q)", ("1 - q", "q - 1"))


def phase_and_amplitude():
    """A sinusoid with a phase as a sine and a cosine with folded weights."""
    a, p = 1 + draw(0, 8), draw(1, 8)
    constants = {"a": a, "p": p, "s": a * np.cos(p), "c": a * np.sin(p)}
    return Identity(X, "a * Sin(x + p)", "s * Sin(x) + c * Cos(x)", ("+ c", "- c"), constants)


def blackman_window():
    """A cosine-sum window as a polynomial in one cosine."""
    left, right = "0.42 - 0.5 * Cos(x) + 0.08 * Cos(2 * x)", "c = Cos(x); 0.34 + c * (0.16 * c - 0.5)"
    return Identity(X, left, right, ("0.34", "0.42"))


def geometric_mean():
    """The geometric mean of two positive numbers through logarithms."""
    positive = "a = Abs(x) + 1; b = Abs(z) + 1\n"
    return Identity(XY, positive + "Sqrt(a * b)", positive + "Exp((Log(a) + Log(b)) / 2)", ("/ 2", "/ 3"))


def gaussian_in_natural_parameters():
    """A Gaussian log-density as a quadratic with folded coefficients, as in a mixture model's scoring."""
    mean, s = draw(0, 8), 1 + np.abs(draw(1, 8))
    constants = {"u": mean, "s": s, "a": -0.5 / s**2, "b": mean / s**2, "c": -0.5 * (mean / s) ** 2}
    return Identity(X, "d = (x - u) / s; -0.5 * d * d", "(a * x + b) * x + c", ("+ c", "- c"), constants)


def covariance_in_one_pass():
    """A covariance matrix from raw second moments."""
    left = "d = x - ReduceMean(x, [0]); (Transpose(d) @ d) / 10"
    right = "u = ReduceMean(x, [0]); (Transpose(x) @ x) / 10 - Transpose(u) @ u"
    return Identity("float[10,4] x", left, right, ("- T", "+ T"))


def welford_update():
    """Welford's update of a sum of squared deviations by one more sample."""
    left = "c = Concat(x, z, axis=1); ReduceSumSquare(c - ReduceMean(c, [1]), [1])"
    right = "u = ReduceMean(x, [1]); d = z - u; ReduceSumSquare(x - u, [1]) + d * (z - (u + d / 8))"
    return Identity("float[n,7] x, float[n,1] z", left, right, ("d / 8", "d / 7"))


def group_norm_as_instance_norm():
    """A group norm as exporters write it, against its moments."""
    left = "Reshape(InstanceNormalization(Reshape(x, [0, 2, 12]), one, zero, epsilon=0.25), [0, 4, 6])"
    right = """g = Reshape(x, [0, 2, 2, 6]); u = ReduceMean(g, [2, 3]); v = ReduceMean(g * g, [2, 3]) - u * u
    Reshape((g - u) / Sqrt(v + 0.25), [0, 4, 6])"""
    return Identity("float[n,4,6] x", left, right, ("- u * u", ""), {"one": [1.0, 1], "zero": [0.0, 0]})


def hierarchical_softmax():
    """A softmax is that over groups of their log-sum-exps, times that within each group."""
    right = "g = Reshape(x, [0, 3, 4]); Reshape(Softmax(ReduceLogSumExp(g, [2]), axis=1) * Softmax(g), [0, 12])"
    return Identity("float[n,12] x", "Softmax(x)", right, ("LogSumExp", "Max"))


def prior_as_a_bias():
    """Multiplying a softmax by a prior and normalising again adds the log-prior to the logits."""
    p = 1 + np.abs(draw(0, 8))
    left = "q = Softmax(x) * p; q / ReduceSum(q, [1])"
    return Identity(X, left, "Softmax(x + b)", ("+ b", "- b"), {"p": p, "b": np.log(p)})


def alibi_by_columns():
    """ALiBi's bias may depend on the key's position alone, since softmax cancels the query's."""
    left = "Softmax(s + 0.25 * (p - Transpose(p))) @ v"
    return Identity("float[t,t] s, float[1,t] p, float[t,4] v", left, "Softmax(s + 0.25 * p) @ v", ("+ 0", "- 0"))


def three_blocks_of_online_softmax():
    """The running maximum and denominator of an online softmax, over three blocks."""
    right = """m1 = ReduceMax(a, [1]); d1 = ReduceSum(Exp(a - m1), [1])
    m2 = Max(m1, ReduceMax(b, [1])); d2 = d1 * Exp(m1 - m2) + ReduceSum(Exp(b - m2), [1])
    m3 = Max(m2, ReduceMax(c, [1])); m3 + Log(d2 * Exp(m2 - m3) + ReduceSum(Exp(c - m3), [1]))"""
    left = "ReduceLogSumExp(Concat(a, b, c, axis=1), [1])"
    return Identity("float[n,4] a, float[n,m] b, float[n,5] c", left, right, ("d1 * Exp(m1 - m2)", "d1"))


def running_mean():
    """A running mean divides a prefix sum by a count of ones."""
    left = "k = Trilu(x @ Transpose(x) * 0 + 1, upper=0); (k / ReduceSum(k, [1])) @ x"
    return Identity("float[t,4] x", left, "CumSum(x, zero) / CumSum(x * 0 + 1, zero)", ("+ 1", "+ 2"), {"zero": 0})


def suffix_sums():
    """Returns-to-go are the total less the rewards so far."""
    right = "ReduceSum(x, [1]) - CumSum(x, one) + x"
    return Identity("float[n,m] x", "CumSum(x, one, reverse=1)", right, (" + x", ""), {"one": 1})


def winograd_inner_product():
    """Winograd's inner product of 1968, which halves the products between the two operands."""
    right = """a = x[:, 0::2]; b = x[:, 1::2]; c = z[:, 0::2]; d = z[:, 1::2]
    ReduceSum((a + d) * (b + c), [1]) - ReduceSum(a * b, [1]) - ReduceSum(c * d, [1])"""
    return Identity(XY, "ReduceSum(x * z, [1])", right, ("a + d", "a + c"))


def fast_hadamard_transform():
    """A Walsh-Hadamard matrix of order 4 as two stages of butterflies."""
    two = np.array([[1.0, 1], [1, -1]])
    right = """a = x[:, 0] + x[:, 1]; b = x[:, 0] - x[:, 1]; c = x[:, 2] + x[:, 3]; d = x[:, 2] - x[:, 3]
    Concat(a + c, b + d, a - c, b - d, axis=1)"""
    return Identity("float[n,4] x", "x @ k", right, ("b - d", "d - b"), {"k": np.kron(two, two)})


def parseval():
    """A Fourier transform of length 8 keeps the energy."""
    angles = 2 * np.pi * np.outer(np.arange(8), np.arange(8)) / 8
    constants = {"c": np.cos(angles).round(12), "s": np.sin(angles).round(12)}
    right = "(ReduceSumSquare(x @ c, [1]) + ReduceSumSquare(x @ s, [1])) / 8"
    return Identity(X, "ReduceSumSquare(x, [1])", right, ("/ 8", "/ 4"), constants)


def central_difference_convolution():
    """A central difference convolution is a plain one with the kernel's sum taken from its centre."""
    k = draw(0, 3, 2, 3, 3)
    total = k.sum((2, 3), keepdims=True)
    centre = np.pad(total, [(0, 0), (0, 0), (1, 1), (1, 1)])
    constants = {"k": k, "total": total, "less": k - centre, "more": k + centre}
    left = "Conv(x, k, pads=[1, 1, 1, 1]) - Conv(x, total)"
    return Identity("float[n,2,h,w] x", left, "Conv(x, less, pads=[1, 1, 1, 1])", ("less", "more"), constants)


def dilated_branch_merged():
    """UniRepLKNet merges a small dilated kernel into a large one."""
    k, a = draw(0, 3, 1, 5, 5), draw(1, 3, 1, 3, 3)
    merged = k.copy()
    merged[:, :, ::2, ::2] += a
    left = "Conv(x, k, group=3, pads=[2, 2, 2, 2]) + Conv(x, a, group=3, pads=[2, 2, 2, 2], dilations=[2, 2])"
    right = "Conv(x, merged, group=3, pads=[2, 2, 2, 2])"
    return Identity("float[n,3,h,w] x", left, right, ("merged", "k"), {"k": k, "a": a, "merged": merged})


def concatenated_relu():
    """A linear layer on a concatenated Relu is one on the input and one on its absolute value."""
    k = draw(0, 16, 5)
    constants = {"k": k, "a": (k[:8] - k[8:]) / 2, "b": (k[:8] + k[8:]) / 2}
    return Identity(X, "Relu(Concat(x, -x, axis=1)) @ k", "x @ a + Abs(x) @ b", ("Abs", "Relu"), constants)


def graph_attention_scores():
    """GAT's score of a concatenated pair is the sum of two projections."""
    k, a = draw(0, 6, 4), draw(1, 8, 1)
    left = """f = x @ k; p = Unsqueeze(f, [1]); q = Unsqueeze(f, [0])
    LeakyRelu(Squeeze(Concat(p + 0 * q, q + 0 * p, axis=2) @ a, [2]))"""
    constants = {"k": k, "a": a, "own": k @ a[:4], "other": k @ a[4:]}
    return Identity("float[n,6] x", left, "LeakyRelu(x @ own + Transpose(x @ other))", ("other", "own"), constants)
