"""The fifth round: 15 identities of functions and reductions, and 15 rewrites of layers."""

import numpy as np

from identity_rounds.formulas import Identity, draw

X, XY, IMAGE = "float[n,8] x", "float[n,8] x, float[n,8] z", "float[n,4,h,w] x"


def mish_by_sigmoid():
    """Mish through the square of a sigmoid."""
    return Identity(X, "Mish(x)", "q = Sigmoid(-x) ** 2; x * (1 - q) / (1 + q)", ("(-x)", "(x)"))


def tanh_by_exponential_of_abs():
    """Tanh as libraries compute it, from the magnitude and the sign."""
    return Identity(X, "Tanh(x)", "e = Exp(-2 * Abs(x)); Sign(x) * (1 - e) / (1 + e)", ("-2", "-1"))


def bradley_terry():
    """The log-probability of a preference is a log-sigmoid of the difference of two rewards."""
    return Identity(XY, "Log(Exp(x) / (Exp(x) + Exp(z)))", "-Softplus(z - x)", ("z - x", "x - z"))


def discretised_logistic():
    """PixelCNN++ takes a difference of sigmoids, which is a product of two."""
    right = "Sigmoid(x + 1) * Sigmoid(1 - x) * (1 - Exp(x * 0 - 2))"
    return Identity(X, "Sigmoid(x + 1) - Sigmoid(x - 1)", right, ("1 - x", "x - 1"))


def softplus_by_log_cosh():
    """Softplus at twice the argument, through a hyperbolic cosine."""
    return Identity(X, "Softplus(2 * x)", "x + Log(2 * Cosh(x))", ("2 * C", "1 * C"))


def fifth_power_of_a_sine():
    """Power reduction of a sine."""
    return Identity(X, "Sin(x) ** 5", "(10 * Sin(x) - 5 * Sin(3 * x) + Sin(5 * x)) / 16", ("- 5", "+ 5"))


def arcsine_of_tanh():
    """The arcsine as an arctangent."""
    return Identity(X, "Asin(Tanh(x))", "Atan(Sinh(x))", ("Sinh", "Tanh"))


def celu_by_elu():
    """CELU is a rescaled ELU."""
    return Identity(X, "Celu(x, alpha=2.0)", "2 * Elu(x / 2)", ("x / 2", "x"))


def smooth_maximum():
    """A Boltzmann-weighted mean of two numbers, as in ACON."""
    left = "(x * Exp(x) + z * Exp(z)) / (Exp(x) + Exp(z))"
    return Identity(XY, left, "(x - z) * Sigmoid(x - z) + z", ("+ z", "+ x"))


def poincare_distance():
    """A point's distance from the origin of the Poincaré ball, in two forms."""
    radius = "r = Abs(x) / (1 + Abs(x))\n"
    return Identity(X, radius + "Acosh(1 + 2 * r * r / (1 - r * r))", radius + "2 * Atanh(r)", ("2 * A", "1 * A"))


def third_moment():
    """A third central moment from raw moments."""
    right = "u = ReduceMean(x, [1]); ReduceMean(x**3, [1]) - 3 * u * ReduceMean(x * x, [1]) + 2 * u**3"
    return Identity("float[n,m] x", "ReduceMean((x - ReduceMean(x, [1])) ** 3, [1])", right, ("+ 2", "- 1"))


def mean_pairwise_distance():
    """The mean squared distance between all pairs is twice the variance."""
    left = "d = x - Transpose(x); ReduceMean(d * d)"
    return Identity("float[m,1] x", left, "d = x - ReduceMean(x); 2 * ReduceMean(d * d)", ("2 *", "1 *"))


def divergence_of_softmaxes():
    """The distillation loss from the logits and their log-sum-exps."""
    left = "p = Softmax(x); ReduceSum(p * Log(p / Softmax(z)), [1])"
    right = "ReduceSum(Softmax(x) * (x - z), [1]) - ReduceLogSumExp(x, [1]) + ReduceLogSumExp(z, [1])"
    return Identity(XY, left, right, ("x - z", "z - x"))


def softmax_backward():
    """FlashAttention's backward pass takes a row's correction from the output, in place of the probabilities."""
    left = "p = Softmax(s); d = g @ Transpose(v); p * (d - ReduceSum(p * d, [1]))"
    right = "p = Softmax(s); p * (g @ Transpose(v) - ReduceSum(g * (p @ v), [1]))"
    return Identity("float[n,m] s, float[m,4] v, float[n,4] g", left, right, ("- R", "+ R"))


def separable_maximum():
    """A square max pool is one along rows and one along columns."""
    right = "MaxPool(MaxPool(x, kernel_shape=[1, 3]), kernel_shape=[3, 1])"
    return Identity("float[n,2,7,7] x", "MaxPool(x, kernel_shape=[3, 3])", right, ("MaxPool(x", "AveragePool(x"))


def value_scale_into_output():
    """A scale on each value channel moves into attention's output projection."""
    a, b, s = draw(0, 8, 6), draw(1, 6, 8), 1 + 4 * draw(2, 6) ** 2
    constants = {"a": a, "b": b, "c": a / s, "d": b * s[:, None]}
    inputs = "float[t,8] x, float[t,t] s"
    return Identity(inputs, "Softmax(s) @ (x @ a) @ b", "Softmax(s) @ (x @ c) @ d", ("@ d", "@ b"), constants)


def query_key_balancing():
    """SmoothAttention scales the keys down and the queries up."""
    a, b, s = draw(0, 8, 6), draw(1, 8, 6), 1 + 4 * draw(2, 6) ** 2
    constants = {"a": a, "b": b, "c": a * s, "d": b / s}
    formula = "Softmax((x @ {}) @ Transpose(x @ {}))"
    return Identity(X, formula.format("a", "b"), formula.format("c", "d"), ("@ d", "@ b"), constants)


def gain_of_one_plus():
    """Gemma's norm multiplies by one plus its weight, which folds into the next projection."""
    g, k = draw(0, 8), draw(1, 8, 5)
    norm = "r = x / Sqrt(ReduceMean(x * x, [1]) + 1e-6)\n"
    constants = {"g": g, "k": k, "m": (1 + g)[:, None] * k, "p": g[:, None] * k}
    return Identity(X, norm + "(r * (1 + g)) @ k", norm + "r @ m", ("@ m", "@ p"), constants)


def norm_into_a_transposed_convolution():
    """A scale and a shift fold into a grouped transposed convolution."""
    k, s, b = draw(0, 4, 3, 2, 2), 1 + draw(1, 6), draw(2, 6)
    m = (k.reshape(2, 2, 3, 2, 2) * s.reshape(2, 1, 3, 1, 1)).reshape(k.shape)
    constants = {"k": k, "s": s[:, None, None], "t": b[:, None, None], "m": m, "b": b}
    left = "ConvTranspose(x, k, group=2, strides=[2, 2]) * s + t"
    return Identity(IMAGE, left, "ConvTranspose(x, m, b, group=2, strides=[2, 2])", ("x, m", "x, k"), constants)


def pointwise_before_upsampling():
    """A pointwise convolution commutes with bilinear upsampling."""
    constants = {"k": draw(0, 3, 4, 1, 1), "b": draw(1, 3), "f": [1.0, 1, 2, 2]}
    left, right = 'Conv(Resize(x, None, f, mode="linear"), k, b)', 'Resize(Conv(x, k, b), None, f, mode="linear")'
    return Identity("float[n,4,5,5] x", left, right, ("linear", "nearest"), constants)


def flatten_and_dense_as_convolution():
    """OverFeat's dense layer is a convolution as large as its input."""
    k = draw(0, 36, 5)
    constants = {"k": k, "m": k.T.reshape(5, 4, 3, 3), "p": k.reshape(5, 4, 3, 3)}
    return Identity("float[n,4,3,3] x", "Flatten(x) @ k", "Flatten(Conv(x, m))", ("x, m", "x, p"), constants)


def edge_filters_as_a_branch():
    """ECBSR merges a scaled Sobel filter into a kernel."""
    k, s = draw(0, 4, 1, 3, 3), draw(1, 4, 1, 1)
    sobel = np.tile(np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], "f"), (4, 1, 1, 1))
    constants = {"k": k, "s": s, "e": sobel, "m": k + s[:, None] * sobel}
    left = "Conv(x, k, group=4) + Conv(x, e, group=4) * s"
    return Identity(IMAGE, left, "Conv(x, m, group=4)", ("x, m", "x, k"), constants)


def residual_removed():
    """RMNet carries a residual through a Relu layer as extra channels."""
    a, b, one = draw(0, 8, 6), draw(1, 6, 8), np.eye(8, dtype="f")
    constants = {"a": a, "b": b, "c": np.hstack([a, one]), "d": np.vstack([b, one])}
    return Identity(X, "r = Relu(x); r + Relu(r @ a) @ b", "Relu(Relu(x) @ c) @ d", ("Relu(x)", "x"), constants)


def bias_as_a_column():
    """A bias is one more row of the weight, against an input padded with a one."""
    k, b = draw(0, 8, 5), draw(1, 5)
    constants = {"k": k, "b": b, "m": np.vstack([k, b])}
    return Identity(X, "x @ k + b", "Pad(x, [0, 0, 0, 1], 1) @ m", (", 1) @", ", 0) @"), constants)


def adapters_stacked():
    """Two low-rank adapters are one, with their factors stacked and their scales folded."""
    a, b, c, d = draw(0, 8, 2), draw(1, 2, 5), draw(2, 8, 3), draw(3, 3, 5)
    up = np.vstack([b * np.float32(0.7), d * np.float32(0.3)])
    constants = {"a": a, "b": b, "c": c, "d": d, "e": np.hstack([a, c]), "f": up, "g": np.vstack([b, d])}
    return Identity(X, "0.7 * (x @ a @ b) + 0.3 * (x @ c @ d)", "x @ e @ f", ("@ f", "@ g"), constants)


def outlier_channel_split():
    """Outlier channel splitting repeats one input and halves its weights."""
    k = draw(0, 8, 5)
    half = k * np.array([1, 1, 0.5, 1, 1, 1, 1, 1], "f")[:, None]
    constants = {"k": k, "m": np.vstack([half, half[2]])}
    return Identity(X, "x @ k", "Concat(x, x[:, 2], axis=1) @ m", (":, 2", ":, 3"), constants)


def zero_point_pulled_out():
    """A weight's offset is applied to the row sums of the input, after the product."""
    constants = {"q": np.round(20 * draw(0, 8, 5)), "o": np.round(9 * draw(1, 5)), "s": 1 + draw(2, 5) ** 2}
    return Identity(X, "x @ ((q - o) * s)", "(x @ q - ReduceSum(x, [1]) * o) * s", ("- R", "+ R"), constants)


def causal_convolution_with_a_cache():
    """A streaming convolution reads a cache of earlier samples, in place of the whole signal."""
    right = "Conv(Concat(x[:, :, -2:], z, axis=2), k)"
    left = "Conv(Concat(x, z, axis=2), k)[:, :, 4:]"
    return Identity("float[n,2,6] x, float[n,2,t] z", left, right, ("-2:", ":2"), {"k": draw(0, 3, 2, 3)})


def squeeze_excite_into_weights():
    """A gate on each channel is applied to the pointwise weights, in place of the image."""
    gate = "g = Sigmoid(GlobalAveragePool(x))\n"
    constants = {"k": draw(0, 3, 4, 1, 1)}
    return Identity("float[1,4,h,w] x", gate + "Conv(x * g, k)", gate + "Conv(x, k * g)", ("* g", "+ g"), constants)


def leaky_relu_equalised():
    """Cross-layer equalisation through a leaky Relu, with a bias."""
    a, b, c, s = draw(0, 8, 6), draw(1, 6), draw(2, 6, 5), 1 + 4 * draw(3, 6) ** 2
    constants = {"a": a, "b": b, "c": c, "d": a / s, "e": b / s, "f": c * s[:, None]}
    return Identity(X, "LeakyRelu(x @ a + b) @ c", "LeakyRelu(x @ d + e) @ f", ("+ e", "+ b"), constants)
