"""The first round: 30 identities."""

import numpy as np

from identity_rounds.formulas import Identity, draw

X, XY = "float[n,8] x", "float[n,8] x, float[n,8] z"


def gelu_tanh_as_sigmoid():
    """The tanh form of GELU is x times a sigmoid, with the constants multiplied out."""
    c = np.float32(np.sqrt(2 / np.pi))
    left, right = "0.5 * x * (1 + Tanh(c * (x + 0.044715 * x**3)))", "x * Sigmoid(x * (a + b * x * x))"
    return Identity(X, left, right, ("a + b", "a - b"), {"c": c, "a": 2 * c, "b": 2 * c * np.float32(0.044715)})


def cross_entropy_with_logits():
    """Binary cross-entropy of a sigmoid, in the form that cannot overflow."""
    left = "p = Sigmoid(x); -(z * Log(p) + (1 - z) * Log(1 - p))"
    return Identity(XY, left, "Relu(x) - x * z + Log(1 + Exp(-Abs(x)))", ("- x * z", "+ x * z"))


def log_cosh():
    """The log-cosh loss through softplus."""
    return Identity(X, "Log(Cosh(x))", "x + Softplus(-2 * x) - c", ("-2", "2"), {"c": np.log(2)})


def tanh_of_a_sum():
    """The addition formula of tanh, as in Möbius addition on the Poincaré ball."""
    return Identity(XY, "Tanh(x + z)", "a = Tanh(x); b = Tanh(z); (a + b) / (1 + a * b)", ("1 + a", "1 - a"))


def half_angle_tanh():
    """tanh(x/2) as a quotient of sinh and cosh."""
    return Identity(X, "Tanh(x / 2)", "Sinh(x) / (Cosh(x) + 1)", ("+ 1", "+ 2"))


def snake_activation():
    """The Snake activation of BigVGAN, with its square written as a cosine."""
    a = 1 + draw(0, 8)
    left, right = "x + Sin(a * x) ** 2 / a", "x + h - h * Cos(d * x)"
    return Identity(X, left, right, ("- h", "+ h"), {"a": a, "d": 2 * a, "h": 0.5 / a})


def rotary_scores_are_relative():
    """Rotary position embeddings make a score depend only on the difference of two angles."""
    inputs = "float[n,4] a, float[n,4] b, float[n,4] c, float[n,4] d, float[n,4] p, float[n,4] q"
    left = """u = a * Cos(p) - b * Sin(p); v = a * Sin(p) + b * Cos(p)
    ReduceSum(u * (c * Cos(q) - d * Sin(q)) + v * (c * Sin(q) + d * Cos(q)), [1])"""
    right = "ReduceSum((a * c + b * d) * Cos(p - q) + (a * d - b * c) * Sin(p - q), [1])"
    return Identity(inputs, left, right, ("Sin(p - q)", "Sin(q - p)"))


def cosine_as_shifted_sine():
    """Fourier features compute a cosine as a sine with a phase, as NeRF's encoding does."""
    return Identity(X, "Cos(x * f)", "Sin(x * f + c)", ("+ c", "- c"), {"f": draw(0, 8), "c": np.pi / 2})


def gudermannian():
    """Two forms of the Gudermannian function."""
    return Identity(X, "Atan(Sinh(x))", "2 * Atan(Tanh(x / 2))", ("x / 2", "x"))


def huber_by_clamp():
    """The Huber loss without a branch."""
    left = "a = Abs(x); Where(a < 1, 0.5 * x * x, a - 0.5)"
    return Identity(X, left, "a = Abs(x); q = Min(a, 1); 0.5 * q * q + (a - q)", ("(a - q)", "(a - 1)"))


def leaky_relu_by_abs():
    """PRelu as a linear part and an absolute value."""
    s = draw(0, 8)
    return Identity(
        X, "PRelu(x, s)", "p * x + q * Abs(x)", ("+ q", "- q"), {"s": s, "p": (1 + s) / 2, "q": (1 - s) / 2}
    )


def log_add_exp():
    """The logarithm of a sum of two exponentials, in its stable form."""
    return Identity(XY, "Log(Exp(x) + Exp(z))", "Max(x, z) + Softplus(-Abs(x - z))", ("Max", "Min"))


def squareplus_rationalised():
    """Squareplus with its numerator rationalised, which avoids cancellation below 0."""
    return Identity(X, "(x + Sqrt(x * x + 4)) / 2", "2 / (Sqrt(x * x + 4) - x)", ("- x", "+ x"))


def complex_product_in_three():
    """A complex matrix product with three real products in place of four (Gauss)."""
    a, b = draw(0, 8, 6), draw(1, 8, 6)
    left = "Concat(x @ a - z @ b, x @ b + z @ a, axis=1)"
    right = "k = (x + z) @ a; Concat(k - z @ s, k + x @ d, axis=1)"
    return Identity(XY, left, right, ("k + x", "k - x"), {"a": a, "b": b, "s": a + b, "d": b - a})


def strassen():
    """One level of Strassen's algorithm: seven block products in place of eight."""
    right = """a = x[:4, :4]; b = x[:4, 4:]; c = x[4:, :4]; d = x[4:, 4:]
    e = z[:4, :4]; f = z[:4, 4:]; g = z[4:, :4]; h = z[4:, 4:]
    m1 = (a + d) @ (e + h); m2 = (c + d) @ e; m3 = a @ (f - h); m4 = d @ (g - e)
    m5 = (a + b) @ h; m6 = (c - a) @ (e + f); m7 = (b - d) @ (g + h)
    Concat(Concat(m1 + m4 - m5 + m7, m3 + m5, axis=1), Concat(m2 + m4, m1 - m2 + m3 + m6, axis=1), axis=0)"""
    return Identity("float[8,8] x, float[8,8] z", "x @ z", right, ("m3 + m6", "m3 - m6"))


def winograd_four_outputs():
    """Winograd's F(4, 3) on one tile of several channels."""
    points = np.array([0.0, 1, -1, 2, -2])
    out = np.vstack([points[:, None] ** np.arange(4), [0, 0, 0, 1]])
    taps = np.vstack([points[:, None] ** np.arange(3) / np.array([4, -6, -6, 24, 24])[:, None], [0, 0, 1]])
    rows = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0], [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0]]
    g = draw(0, 5, 3, 3)
    constants = {"g": g, "u": g @ taps.T.astype("f"), "a": out, "b": np.array([*rows, [0, 4, 0, -5, 0, 1]], float).T}
    right = "ReduceSum(Unsqueeze(x @ b, [1]) * u, [2], keepdims=0) @ a"
    return Identity("float[n,3,6] x", "Conv(x, g)", right, ("x @ b", "x @ Transpose(b)"), constants)


def squared_distances():
    """Pairwise squared distances through one matrix product."""
    left = "d = Unsqueeze(x, [1]) - Unsqueeze(z, [0]); ReduceSum(d * d, [2], keepdims=0)"
    right = "ReduceSumSquare(x, [1]) - 2 * (x @ Transpose(z)) + Transpose(ReduceSumSquare(z, [1]))"
    return Identity("float[n,8] x, float[m,8] z", left, right, ("- 2", "- 1"))


def factorization_machine():
    """The pairwise interactions of a factorization machine in linear time (Rendle)."""
    left = "ReduceSum((x @ Transpose(x, perm=[0, 2, 1])) * others, [1, 2], keepdims=0)"
    right = "s = ReduceSum(x, [1]); ReduceSum(s * s - ReduceSumSquare(x, [1]), [1, 2], keepdims=0)"
    return Identity("float[n,20,4] x", left, right, ("s * s -", "s * s +"), {"others": 1 - np.eye(20)})


def linear_attention():
    """Linear attention multiplies keys and values first."""
    features = "a = Elu(q) + 1; b = Transpose(Elu(k) + 1)\n"
    left = features + "s = a @ b; (s @ v) / ReduceSum(s, [1])"
    right = features + "(a @ (b @ v)) / (a @ ReduceSum(b, [1]))"
    return Identity("float[n,8] q, float[m,8] k, float[m,4] v", left, right, ("ReduceSum", "ReduceMean"))


def causal_linear_attention():
    """Causal linear attention as a running sum of outer products."""
    left = "Trilu(q @ Transpose(k), upper=0) @ v"
    right = "s = CumSum(Unsqueeze(k, [2]) * Unsqueeze(v, [1]), zero); ReduceSum(Unsqueeze(q, [2]) * s, [1], keepdims=0)"
    return Identity(
        "float[t,8] q, float[t,8] k, float[t,4] v", left, right, ("zero)", "zero, exclusive=1)"), {"zero": 0}
    )


def split_key_decoding():
    """Flash-decoding: each block of keys has its own maximum, and the blocks are rescaled and summed."""
    right = """b = Reshape(s, [0, 3, 4]); top = ReduceMax(b, [2]); e = Exp(b - top)
    o = ReduceSum(Unsqueeze(e, [3]) * Reshape(v, [3, 4, 5]), [2], keepdims=0)
    r = Exp(top - ReduceMax(top, [1]))
    ReduceSum(o * r, [1], keepdims=0) / ReduceSum(ReduceSum(e, [2]) * r, [1], keepdims=0)"""
    return Identity("float[n,12] s, float[12,5] v", "Softmax(s) @ v", right, ("o * r", "o"))


def pooled_variance():
    """The variance of two batches from their own means and variances."""
    left = "c = Concat(x, z, axis=1); d = c - ReduceMean(c, [1]); ReduceMean(d * d, [1])"
    right = """a = ReduceMean(x, [1]); b = ReduceMean(z, [1]); d = a - b
    (ReduceSumSquare(x - a, [1]) + ReduceSumSquare(z - b, [1]) + d * d * 3) / 16"""
    return Identity("float[n,4] x, float[n,12] z", left, right, ("* 3", "* 4"))


def entropy_from_logits():
    """The entropy of a softmax is the log-sum-exp less the expected logit."""
    left = "p = Softmax(x); -ReduceSum(p * Log(p), [1])"
    return Identity("float[n,m] x", left, "ReduceLogSumExp(x, [1]) - ReduceSum(Softmax(x) * x, [1])", ("- R", "+ R"))


def moving_average_by_prefix_sums():
    """A box filter as the difference of two prefix sums, as with an integral image."""
    right = "c = CumSum(Pad(x, [0, 0, 1, 0, 0, 0]), two); (c[:, :, 4:] - c[:, :, :-4]) / 4"
    return Identity("float[n,2,16] x", "AveragePool(x, kernel_shape=[4])", right, ("/ 4", "/ 5"), {"two": 2})


def rms_norm_by_l2():
    """An RMS norm through the sum of squares, with the root of the width moved into the gain."""
    g = 1 + draw(0, 12)
    left, right = "x / Sqrt(ReduceMean(x * x, [1]) + e) * g", "x * k / Sqrt(ReduceSumSquare(x, [1]) + f)"
    constants = {"g": g, "k": g * np.float32(np.sqrt(12)), "e": 1e-5, "f": np.float32(1e-5) * np.float32(12)}
    return Identity("float[n,12] x", left, right, ("+ f", "+ 1"), constants)


def separable_filter():
    """A rank-one 3 x 3 filter as a column and a row."""
    a, b = draw(0, 4, 1, 3, 1), draw(1, 4, 1, 1, 3)
    left = "Conv(x, k, group=4, pads=[1, 1, 1, 1])"
    right = "Conv(Conv(x, a, group=4, pads=[1, 0, 1, 0]), b, group=4, pads=[0, 1, 0, 1])"
    return Identity("float[n,4,h,w] x", left, right, ("[0, 1, 0, 1]", "[0, 2, 0, 0]"), {"a": a, "b": b, "k": a * b})


def asymmetric_branches():
    """ACNet adds a 1 x 3 and a 3 x 1 branch into the 3 x 3 kernel."""
    k, a, b = draw(0, 5, 4, 3, 3), draw(1, 5, 4, 1, 3), draw(2, 5, 4, 3, 1)
    row = k + np.pad(a, [(0, 0), (0, 0), (1, 1), (0, 0)])
    constants = {"k": k, "a": a, "b": b, "row": row, "both": row + np.pad(b, [(0, 0), (0, 0), (0, 0), (1, 1)])}
    left = "Conv(x, k, pads=[1, 1, 1, 1]) + Conv(x, a, pads=[0, 1, 0, 1]) + Conv(x, b, pads=[1, 0, 1, 0])"
    return Identity("float[n,4,h,w] x", left, "Conv(x, both, pads=[1, 1, 1, 1])", ("both", "row"), constants)


def hadamard_rotation():
    """QuaRot rotates activations by a Hadamard matrix, and the weights by its transpose."""
    two = np.array([[1.0, 1], [1, -1]])
    r, k = (np.kron(two, np.kron(two, two)) / np.sqrt(8)).astype("f"), draw(0, 8, 6)
    return Identity(X, "x @ k", "(x @ r) @ turned", ("turned", "k"), {"r": r, "k": k, "turned": r.T @ k})


def nearest_centroid():
    """The nearest centroid has the largest dot product less half its squared norm."""
    left = "ArgMin(ReduceSumSquare(Unsqueeze(x, [1]) - c, [2], keepdims=0), axis=1)"
    right = "ArgMax(x @ Transpose(c) - 0.5 * ReduceSumSquare(c, [1], keepdims=0), axis=1)"
    return Identity("float[n,8] x, float[m,8] c", left, right, ("- 0.5", "+ 0.5"))


def edge_convolution():
    """DGCNN's edge convolution, with the product moved ahead of the pairing and the maximum."""
    a, b = draw(0, 4, 6), draw(1, 4, 6)
    left = "p = Unsqueeze(x, [1]); ReduceMax((Unsqueeze(x, [0]) - p) @ a + p @ b, [1], keepdims=0)"
    right = "ReduceMax(x @ a, [0]) + x @ d"
    return Identity("float[n,4] x", left, right, ("@ d", "@ b"), {"a": a, "b": b, "d": b - a})
