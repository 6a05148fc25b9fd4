"""The second round: 30 identities."""

import numpy as np

from identity_rounds.formulas import Identity, draw

X, XY = "float[n,8] x", "float[n,8] x, float[n,8] z"


def swish_by_tanh():
    """Swish with a learned slope, through tanh with the slope halved."""
    b = 1 + draw(0, 8)
    return Identity(
        X, "x * Sigmoid(b * x)", "p = 0.5 * x; p + p * Tanh(c * x)", ("c * x", "b * x"), {"b": b, "c": b / 2}
    )


def logit_by_atanh():
    """The logit of a probability is twice an inverse tanh."""
    return Identity(X, "p = Sigmoid(x); Log(p / (1 - p))", "2 * Atanh(2 * Sigmoid(x) - 1)", ("2 * A", "1 * A"))


def tanh_squashing_correction():
    """The log-determinant of tanh in soft actor-critic, in its stable form."""
    left = "a = Tanh(x / 2); Log(1 - a * a)"
    return Identity(X, left, "2 * (c - x / 2 - Softplus(-x))", ("(-x)", "(x)"), {"c": np.log(2)})


def elu_by_minimum():
    """ELU without a branch."""
    return Identity(X, "Elu(x)", "Relu(x) + Min(Exp(x) - 1, 0)", ("Min", "Max"))


def hard_swish_by_relu6():
    """HardSwish as MobileNetV3 first wrote it, with two Relus for the clip."""
    return Identity(X, "HardSwish(x)", "x * (Relu(x + 3) - Relu(x - 3)) / 6", ("x - 3", "x - 2"))


def focal_loss_in_logs():
    """The focal loss with its modulating factor computed in the log domain."""
    left = "p = Sigmoid(x); -((1 - p) ** 2) * Log(p)"
    return Identity(X, left, "Exp(-2 * Softplus(x)) * Softplus(-x)", ("-2", "-1"))


def sinh_of_triple():
    """The triple-argument formula of sinh."""
    return Identity(X, "Sinh(x * 0.75)", "s = Sinh(x / 4); 3 * s + 4 * s**3", ("+ 4", "- 4"))


def product_to_sum():
    """A mixer's product of two tones as the sum and difference tones, with the frequencies folded."""
    a, b = draw(0, 8), draw(1, 8)
    constants = {"a": a, "b": b, "s": a + b, "d": a - b}
    return Identity(X, "Sin(a * x) * Cos(b * x)", "(Sin(s * x) + Sin(d * x)) / 2", ("+ Sin", "- Sin"), constants)


def haversine():
    """The haversine formula against the spherical law of cosines."""
    left = "(1 - Sin(a) * Sin(b) - Cos(a) * Cos(b) * Cos(d)) / 2"
    right = "Sin((a - b) / 2) ** 2 + Cos(a) * Cos(b) * Sin(d / 2) ** 2"
    return Identity("float[n] a, float[n] b, float[n] d", left, right, ("a - b", "a + b"))


def additive_angular_margin():
    """ArcFace adds its margin to an angle without taking the arc cosine."""
    margin = np.float32(0.5)
    constants = {"g": margin, "a": np.cos(margin), "b": np.sin(margin)}
    right = "c = Tanh(x); c * a - Sqrt(1 - c * c) * b"
    return Identity(X, "Cos(Acos(Tanh(x)) + g)", right, ("a - S", "a + S"), constants)


def chebyshev_by_recurrence():
    """The fourth Chebyshev feature of a Kolmogorov-Arnold network, by its recurrence."""
    right = "c = Cos(x); a = 2 * c * c - 1; b = 2 * c * a - c; 2 * c * b - a"
    return Identity(X, "Cos(4 * x)", right, ("b - a", "b - c"))


def power_of_two_exponential():
    """Softmax in base two, as GPU kernels compute it."""
    right = "e = 2 ** (x * c); e / ReduceSum(e, [1])"
    return Identity("float[n,m] x", "Softmax(x)", right, ("x * c", "x"), {"c": np.log2(np.e)})


def estrin_polynomial():
    """A polynomial with coefficients for each channel, by Horner's scheme and by Estrin's."""
    constants = {name: draw(seed, 8) for seed, name in enumerate("abcde")}
    left = "(((e * x + d) * x + c) * x + b) * x + a"
    return Identity(X, left, "q = x * x; (a + b * x) + q * ((c + d * x) + q * e)", ("q * e", "x * e"), constants)


def partial_fractions():
    """A rational activation as partial fractions."""
    return Identity(X, "q = x * x; 3 / ((q + 1) * (q + 4))", "1 / (x * x + 1) - 1 / (x * x + 4)", ("- 1", "+ 1"))


def gated_update_as_lerp():
    """A GRU's update gate as one interpolation."""
    left = "g = Sigmoid(x); Sigmoid(-x) * Tanh(z) + g * s"
    return Identity(XY + ", float[n,8] s", left, "c = Tanh(z); c + Sigmoid(x) * (s - c)", ("s - c", "s + c"))


def cosine_similarity_by_distance():
    """The squared distance of two vectors after a smooth normalisation, from their norms and dot product."""
    unit = "a = x / Sqrt(ReduceSumSquare(x, [1]) + 1); b = z / Sqrt(ReduceSumSquare(z, [1]) + 1)\n"
    right = """p = ReduceSumSquare(x, [1]); q = ReduceSumSquare(z, [1])
    p / (p + 1) + q / (q + 1) - 2 * ReduceSum(x * z, [1]) / Sqrt((p + 1) * (q + 1))"""
    return Identity(XY, unit + "ReduceSumSquare(a - b, [1])", right, ("- 2", "+ 2"))


def performer_features():
    """The Gaussian kernel factors into the softmax kernel and two norms (Performer)."""
    left = "Exp(-0.5 * ReduceSumSquare(x - z, [1]))"
    right = "Exp(ReduceSum(x * z, [1])) * Exp(-0.5 * ReduceSumSquare(x, [1])) / Exp(ReduceSumSquare(z, [1]) / 2)"
    return Identity("float[n,2] x, float[n,2] z", left, right, ("-0.5", "-1"))


def gaussian_divergence():
    """The divergence of a diagonal Gaussian from the standard one, in a variational autoencoder."""
    left = "s = Exp(z / 2); ReduceSum(-Log(s) + (s * s + x * x) / 2 - 0.5, [1])"
    right = "0.5 * (ReduceSum(Exp(z), [1]) + ReduceSumSquare(x, [1]) - ReduceSum(z, [1]) - 8)"
    return Identity(XY, left, right, ("- 8", "- 1"))


def label_smoothing():
    """Cross-entropy with smoothed labels is a mixture of two losses."""
    left = "-ReduceSum((z * 0.75 + 0.03125) * LogSoftmax(x), [1])"
    right = "s = LogSoftmax(x); -0.75 * ReduceSum(z * s, [1]) - 0.25 * ReduceMean(s, [1])"
    return Identity(XY, left, right, ("Mean", "Sum"))


def vocabulary_parallel_log_softmax():
    """A log-softmax over a sharded vocabulary, from each shard's maximum and sum (Megatron-LM)."""
    right = """top = Max(ReduceMax(x, [1]), ReduceMax(z, [1]))
    total = ReduceSum(Exp(x - top), [1]) + ReduceSum(Exp(z - top), [1])
    Concat(x - top - Log(total), z - top - Log(total), axis=1)"""
    return Identity("float[n,m] x, float[n,t] z", "LogSoftmax(Concat(x, z, axis=1))", right, ("z - top - L", "z - L"))


def attention_sink():
    """A softmax with an extra logit of 0 is the plain one, gated by a sigmoid of the log-sum-exp."""
    left = "e = Exp(s); (e / (1 + ReduceSum(e, [1]))) @ v"
    right = "(Softmax(s) @ v) * Sigmoid(ReduceLogSumExp(s, [1]))"
    return Identity("float[n,m] s, float[m,4] v", left, right, ("LogSumExp", "Max"))


def chunked_prefix_sum():
    """A prefix sum in chunks, with the totals of earlier chunks carried in, as state-space models compute it."""
    right = "b = Reshape(x, [0, 3, 4]); Reshape(CumSum(b, two) + CumSum(ReduceSum(b, [2]), one, exclusive=1), [0, 12])"
    return Identity("float[n,12] x", "CumSum(x, one)", right, ("exclusive=1", "exclusive=0"), {"one": 1, "two": 2})


def decayed_scan():
    """A linear recurrence with decay as a rescaled prefix sum, against its matrix form (Mamba-2)."""
    left = "c = CumSum(a, zero); Trilu(Exp(c - Transpose(c)), upper=0) @ v"
    right = "c = CumSum(a, zero); Exp(c) * CumSum(Exp(-c) * v, zero)"
    return Identity("float[t,1] a, float[t,4] v", left, right, ("Exp(-c)", "Exp(c)"), {"zero": 0})


def kronecker_product():
    """A Kronecker-factored weight is applied as two small products (Shampoo, KronA)."""
    a, b = draw(0, 3, 2), draw(1, 4, 5)
    right = "Reshape(Transpose(a) @ Reshape(x, [0, 3, 4]) @ b, [0, 10])"
    return Identity("float[n,12] x", "x @ k", right, ("@ b", "@ Abs(b)"), {"a": a, "b": b, "k": np.kron(a, b)})


def weight_decomposed_adapter():
    """DoRA: a low-rank update, normalised by columns and rescaled, is merged into one weight."""
    k, a, b, g = draw(0, 8, 6), draw(1, 8, 2), draw(2, 2, 6), 1 + draw(3, 6)
    s = g / np.linalg.norm(k + a @ b, axis=0)
    constants = {"k": k, "a": a, "b": b, "s": s, "merged": (k + a @ b) * s, "plain": k * s + a @ b}
    return Identity(X, "(x @ k + x @ a @ b) * s", "x @ merged", ("merged", "plain"), constants)


def upsample_then_convolve():
    """Nearest upsampling followed by a convolution is a transposed convolution with summed taps."""
    k = draw(0, 3, 2, 3)
    summed = np.pad(k, [(0, 0), (0, 0), (1, 0)]) + np.pad(k, [(0, 0), (0, 0), (0, 1)])
    constants = {
        "k": k,
        "f": [1.0, 1, 2],
        "plain": summed.transpose(1, 0, 2),
        "good": summed.transpose(1, 0, 2)[..., ::-1],
    }
    left = """wide = Resize(x, None, f, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    Conv(wide, k, pads=[1, 1])"""
    right = "ConvTranspose(x, good, strides=[2], pads=[1, 1])"
    return Identity("float[n,2,7] x", left, right, ("good", "plain"), constants)


def winograd_in_two_dimensions():
    """Winograd's F(2 x 2, 3 x 3) on one tile."""
    b = np.array([[1.0, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    a, k = np.array([[1.0, 1, 1, 0], [0, 1, -1, -1]]), draw(0, 5, 1, 3, 3)
    g = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], "f")
    constants = {"k": k, "u": g @ k[:, 0] @ g.T, "a": a, "b": b, "at": a.T, "bt": b.T}
    return Identity("float[n,1,4,4] x", "Conv(x, k)", "a @ ((b @ x @ bt) * u) @ at", ("@ bt", "@ b"), constants)


def haar_lifting():
    """The Haar wavelet as a strided convolution, and by lifting."""
    r = np.sqrt(0.5)
    constants = {"k": [[[r, r]], [[-r, r]]], "r": r, "q": np.sqrt(2)}
    right = "even = x[:, :, 0::2]; d = x[:, :, 1::2] - even; Concat((even + d / 2) * q, d * r, axis=1)"
    return Identity("float[n,1,12] x", "Conv(x, k, strides=[2])", right, ("d / 2", "d"), constants)


def quaternion_rotation():
    """One coordinate of a rotation by a quaternion, from its matrix and from two cross products."""
    inputs = ", ".join(f"float[n] {name}" for name in "sabcpqr")
    left = "(1 - 2 * (b * b + c * c)) * p + 2 * (a * b - s * c) * q + 2 * (a * c + s * b) * r"
    right = "i = 2 * (b * r - c * q); j = 2 * (c * p - a * r); k = 2 * (a * q - b * p); p + s * i + b * k - c * j"
    return Identity(inputs, left, right, ("- c * j", "+ c * j"))


def pool_before_scale():
    """Max pooling moves ahead of a positive scale, a shift and a Relu."""
    constants = {"g": 1 + np.abs(draw(0, 4, 1, 1)), "b": draw(1, 4, 1, 1)}
    left = "MaxPool(Relu(x * g + b), kernel_shape=[2, 2], strides=[2, 2])"
    right = "Relu(MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]) * g + b)"
    return Identity("float[n,4,h,w] x", left, right, ("MaxPool", "AveragePool"), constants)
