"""The fourth round: 30 rewrites of layers, most with folded weights."""

import numpy as np

from identity_rounds.formulas import Identity, draw

X, IMAGE = "float[n,8] x", "float[n,4,h,w] x"
SAME = "pads=[1, 1, 1, 1]"


def _norm(seed, width):
    """The four parameters of a batch norm, and the scale and shift that they amount to."""
    g, b, u, v = 1 + draw(seed, width), draw(seed + 1, width), draw(seed + 2, width), 1 + draw(seed + 3, width) ** 2
    scale = g / np.sqrt(v + np.float32(1e-5))
    return {"g": g, "b": b, "u": u, "v": v}, scale, b - u * scale


def norm_into_the_next_convolution():
    """A batch norm folds forward into a convolution without padding."""
    (norm, scale, shift), k = _norm(0, 4), draw(9, 5, 4, 3, 3)
    constants = norm | {"k": k, "m": k * scale[:, None, None], "c": k.sum((2, 3)) @ shift, "d": k[:, :, 1, 1] @ shift}
    return Identity(IMAGE, "Conv(BatchNormalization(x, g, b, u, v), k)", "Conv(x, m, c)", (", c", ", d"), constants)


def two_norms_in_a_row():
    """Two batch norms are one scale and shift."""
    (norm, s, t), other = _norm(0, 8), _norm(4, 8)
    constants = norm | {f"{name}2": value for name, value in other[0].items()}
    constants |= {"s": s * other[1], "t": t * other[1] + other[2]}
    left = "BatchNormalization(BatchNormalization(x, g, b, u, v), g2, b2, u2, v2)"
    return Identity(X, left, "x * s + t", ("+ t", "- t"), constants)


def average_pool_as_a_branch():
    """The Diverse Branch Block merges an average pool into a kernel."""
    k = draw(0, 4, 4, 3, 3)
    pool = np.eye(4, dtype="f")[:, :, None, None] / np.float32(9)
    left = f"Conv(x, k, {SAME}) + AveragePool(x, kernel_shape=[3, 3], {SAME}, count_include_pad=1)"
    return Identity(IMAGE, left, f"Conv(x, m, {SAME})", ("x, m", "x, k"), {"k": k, "m": k + pool})


def depthwise_separable_merged():
    """A depthwise and a pointwise convolution as one dense one."""
    d, p, a, b = draw(0, 4, 1, 3, 3), draw(1, 6, 4, 1, 1), draw(2, 4), draw(3, 6)
    constants = {"d": d, "p": p, "a": a, "b": b, "m": p * d[:, 0], "c": b + p[:, :, 0, 0] @ a}
    left = f"Conv(Conv(x, d, a, group=4, {SAME}), p, b)"
    return Identity(IMAGE, left, f"Conv(x, m, c, {SAME})", (", c", ", b"), constants)


def token_mixer_reparameterised():
    """FastViT folds a skip connection and a layer scale into a depthwise kernel."""
    d, s = draw(0, 4, 1, 3, 3), draw(1, 4, 1, 1)
    scaled, centre = d * s[:, None], np.pad(np.ones((4, 1, 1, 1), "f"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    constants = {"d": d, "s": s, "m": scaled + centre, "scaled": scaled}
    left = f"x + s * Conv(x, d, group=4, {SAME})"
    return Identity(IMAGE, left, f"Conv(x, m, group=4, {SAME})", ("x, m", "x, scaled"), constants)


def pool_into_stride():
    """A convolution and an average pool become one wider convolution with a stride."""
    k = draw(0, 3, 4, 3, 3)
    wide = sum(np.pad(k, [(0, 0), (0, 0), (i, 1 - i), (j, 1 - j)]) for i in (0, 1) for j in (0, 1))
    left = "AveragePool(Conv(x, k), kernel_shape=[2, 2], strides=[2, 2])"
    constants = {"k": k, "m": wide / 4, "wide": wide}
    return Identity("float[n,4,10,10] x", left, "Conv(x, m, strides=[2, 2])", ("x, m", "x, wide"), constants)


def input_normalisation_folded():
    """An image's mean, deviation and channel order fold into the patch embedding."""
    k, u, s = draw(0, 5, 3, 2, 2), draw(1, 3, 1, 1), 1 + draw(2, 3, 1, 1) ** 2
    constants = {"k": k, "u": u, "s": s, "m": (k / s)[:, ::-1], "c": -(k * u / s).sum((1, 2, 3)), "same": k / s}
    left = "Conv((x[:, ::-1] - u) / s, k, strides=[2, 2])"
    return Identity("float[n,3,8,8] x", left, "Conv(x, m, c, strides=[2, 2])", ("x, m", "x, same"), constants)


def patch_embedding_as_a_product():
    """ViT's patch embedding as a rearrangement and a matrix product."""
    k = draw(0, 5, 3, 2, 2)
    left = "Transpose(Reshape(Conv(x, k, strides=[2, 2]), [0, 5, 12]), perm=[0, 2, 1])"
    right = "Reshape(Transpose(Reshape(x, [0, 3, 3, 2, 4, 2]), perm=[0, 2, 4, 3, 5, 1]), [0, 12, 12]) @ m"
    constants = {"k": k, "m": k.transpose(2, 3, 1, 0).reshape(12, 5)}
    return Identity("float[n,3,6,8] x", left, right, ("3, 5, 1", "5, 3, 1"), constants)


def dilation_by_phases():
    """A dilated convolution is a plain one on each phase of its input (space-to-batch)."""
    right = "Reshape(Concat(Unsqueeze(Conv(x[:, :, 0::2], k), [3]), Unsqueeze(Conv(x[:, :, 1::2], k), [3]), axis=3), s)"
    constants = {"k": draw(0, 3, 2, 3), "s": [0, 3, 8]}
    return Identity("float[n,2,12] x", "Conv(x, k, dilations=[2])", right, ("1::2", "0::2"), constants)


def convolution_by_shifts():
    """A convolution is a pointwise one followed by shifts and a sum (kn2row, ACmix)."""
    k = draw(0, 3, 2, 3)
    right = "p = Conv(x, m); p[:, 0:3, :-2] + p[:, 3:6, 1:-1] + p[:, 6:9, 2:]"
    constants = {"k": k, "m": k.transpose(2, 0, 1).reshape(9, 2, 1)}
    return Identity("float[n,2,w] x", "Conv(x, k)", right, ("3:6", "0:3"), constants)


def tucker_convolution():
    """A Tucker-decomposed convolution is multiplied out."""
    a, k, b = draw(0, 2, 4, 1, 1), draw(1, 3, 2, 3, 3), draw(2, 5, 3, 1, 1)
    m = np.einsum("op,pqhw,qi->oihw", b[:, :, 0, 0], k, a[:, :, 0, 0])
    constants = {"a": a, "k": k, "b": b, "m": m, "turned": m.transpose(0, 1, 3, 2)}
    left = f"Conv(Conv(Conv(x, a), k, {SAME}), b)"
    return Identity(IMAGE, left, f"Conv(x, m, {SAME})", ("x, m", "x, turned"), constants)


def shuffle_into_weights():
    """ShuffleNet's channel shuffle is absorbed by the next convolution."""
    k = draw(0, 5, 6, 1)
    left = "Conv(Reshape(Transpose(Reshape(x, [0, 2, 3, 7]), perm=[0, 2, 1, 3]), [0, 6, 7]), k)"
    constants = {"k": k, "m": k.reshape(5, 3, 2, 1).transpose(0, 2, 1, 3).reshape(5, 6, 1)}
    return Identity("float[n,6,7] x", left, "Conv(x, m)", ("x, m", "x, k"), constants)


def modulated_convolution():
    """StyleGAN2 modulates the activations in place of the weights, and demodulates the result."""
    left = """m = k * Reshape(s, [1, 4, 1, 1]); Conv(x, m / Sqrt(ReduceSumSquare(m, [1, 2, 3]) + 0.5))"""
    right = """d = Sqrt((s * s) @ q + 0.5); Conv(x * Reshape(s, [1, 4, 1, 1]), k) / Reshape(d, [1, 3, 1, 1])"""
    k = draw(0, 3, 4, 3, 3)
    constants = {"k": k, "q": (k * k).sum((2, 3)).T}
    return Identity("float[1,4,h,w] x, float[1,4] s", left, right, ("s * s", "Abs(s)"), constants)


def widened_layer():
    """Net2Net widens a layer by copying units and halving their outgoing weights."""
    a, b = draw(0, 8, 6), draw(1, 6, 5)
    constants = {"a": a, "b": b, "c": np.hstack([a, a]), "d": np.vstack([b, b]) / 2, "e": np.vstack([b, b])}
    return Identity(X, "Relu(x @ a) @ b", "Relu(x @ c) @ d", ("@ d", "@ e"), constants)


def sign_flip_through_tanh():
    """The signs of hidden units can be flipped across an odd activation."""
    a, b, s = draw(0, 8, 6), draw(1, 6, 5), np.array([1, -1, -1, 1, -1, 1], "f")
    constants = {"a": a, "b": b, "c": a * s, "d": b * s[:, None]}
    return Identity(X, "Tanh(x @ a) @ b", "Tanh(x @ c) @ d", ("@ d", "@ b"), constants)


def squared_relu_rescaled():
    """A scale crosses Primer's squared Relu as its square."""
    a, b, s = draw(0, 8, 6), draw(1, 6, 5), 1 + draw(2, 6) ** 2 * 4
    constants = {"a": a, "b": b, "c": a * s, "d": b / (s * s)[:, None], "e": b / s[:, None]}
    return Identity(X, "Relu(x @ a) ** 2 @ b", "Relu(x @ c) ** 2 @ d", ("@ d", "@ e"), constants)


def gated_mlp_scales():
    """AWQ moves a scale from the down projection into the up projection of a gated MLP, which is packed."""
    g, u, d, s = draw(0, 8, 6), draw(1, 8, 6), draw(2, 6, 8), 1 + draw(3, 6) ** 2 * 4
    constants = {"g": g, "u": u, "d": d, "p": np.hstack([g, u / s]), "e": d * s[:, None]}
    right = "a, b = Split(x @ p, axis=1, num_outputs=2); (a * Sigmoid(a) * b) @ e"
    return Identity(X, "a = x @ g; (a * Sigmoid(a) * (x @ u)) @ d", right, ("Sigmoid(a)", "Sigmoid(b)"), constants)


def parallel_block_fused():
    """PaLM's attention and MLP output projections are one product."""
    a, b = draw(0, 8, 5), draw(1, 6, 5)
    right = "Concat(x, Gelu(z), axis=1) @ m"
    constants = {"a": a, "b": b, "m": np.vstack([a, b])}
    return Identity(X + ", float[n,6] z", "x @ a + Gelu(z) @ b", right, ("Gelu(z)", "z"), constants)


def first_layer_precomputed():
    """The first layer's norm and projection are precomputed for each token of the vocabulary."""
    e, k = draw(0, 10, 8), draw(1, 8, 6)
    table = (e / np.sqrt((e * e).mean(1, keepdims=True) + np.float32(1e-5))) @ k
    left = "x = Gather(e, i); (x / Sqrt(ReduceMean(x * x, [2]) + 1e-5)) @ k"
    return Identity("int64[n,t] i", left, "Gather(m, i)", ("(m", "(p"), {"e": e, "k": k, "m": table, "p": e @ k})


def embedding_by_one_hot():
    """An embedding lookup is a product with a one-hot vector, of an index that is in range."""
    left = "Gather(e, Mod(i, [10]))"
    right = "Cast(Unsqueeze(Mod(i, [10]), [2]) == r, to=1) @ e"
    return Identity("int64[n,t] i", left, right, ("== r", ">= r"), {"e": draw(0, 10, 8), "r": np.arange(10)})


def grouped_queries_without_repeat():
    """Grouped-query attention folds the group into the query axis, in place of repeating keys and values."""
    left = """r = Reshape(Expand(Unsqueeze(k, [1]), [2, 3, 5, 4]), [6, 5, 4])
    Softmax(q @ Transpose(r, perm=[0, 2, 1])) @ r"""
    right = "Reshape(Softmax(Reshape(q, [2, 21, 4]) @ Transpose(k, perm=[0, 2, 1])) @ k, [6, 7, 4])"
    return Identity("float[6,7,4] q, float[2,5,4] k", left, right, ("@ k,", "@ k[::-1],"))


def rotary_layouts():
    """Interleaved rotary embeddings become half-split ones by permuting the projection's columns."""
    k = draw(0, 8, 6)
    left = """p = x @ k; a = p[:, 0::2]; b = p[:, 1::2]; Concat(a * c - b * s, a * s + b * c, axis=1)"""
    right = """p = x @ m; turned = Concat(-p[:, 3:], p[:, :3], axis=1)
    p * Concat(c, c, axis=1) + turned * Concat(s, s, axis=1)"""
    constants = {"k": k, "m": np.hstack([k[:, 0::2], k[:, 1::2]])}
    return Identity(X + ", float[n,3] c, float[n,3] s", left, right, ("-p[", "p["), constants)


def heads_summed():
    """Concatenating heads and projecting is a sum of one projection for each head."""
    o = draw(0, 12, 5)
    left = "Reshape(Transpose(x, perm=[1, 0, 2]), [-1, 12]) @ o"
    constants = {"o": o, "m": o.reshape(3, 4, 5)}
    return Identity("float[3,t,4] x", left, "ReduceSum(x @ m, [0], keepdims=0)", ("Sum", "Mean"), constants)


def experts_merged():
    """CondConv mixes the experts' weights in place of their outputs."""
    left = "ReduceSum(Unsqueeze(Transpose(Softmax(r)), [2]) * (x @ k), [0], keepdims=0)"
    right = "m = Reshape(Softmax(r) @ Reshape(k, [3, 40]), [-1, 8, 5]); Squeeze(Unsqueeze(x, [1]) @ m, [1])"
    return Identity(X + ", float[n,3] r", left, right, ("Softmax", "Sigmoid"), {"k": draw(0, 3, 8, 5)})


def logits_centred():
    """Softmax does not see the mean of its classifier's columns, which is subtracted."""
    k, b = draw(0, 8, 6), draw(1, 6)
    constants = {"k": k, "b": b, "m": k - k.mean(1, keepdims=True), "c": b - b.mean(), "p": k - k.mean(0)}
    return Identity(X, "Softmax(x @ k + b)", "Softmax(x @ m + c)", ("@ m", "@ p"), constants)


def soft_cap_folded():
    """Gemma's attention scale and soft cap become one factor in the query's weight."""
    k = draw(0, 8, 4)
    left = "Softmax(30 * Tanh((x @ k) @ Transpose(z) * 0.35 / 30))"
    constants = {"k": k, "m": k * np.float32(0.35) / np.float32(30)}
    right = "Softmax(30 * Tanh((x @ m) @ Transpose(z)))"
    return Identity(X + ", float[m,4] z", left, right, ("30", "20"), constants)


def mean_of_logits():
    """An ensemble of linear heads after a mean over tokens is one head."""
    a, b, c = draw(0, 8, 5), draw(1, 8, 5), draw(2, 5)
    left = "ReduceMean((x @ a + c + x @ b) / 2, [1])"
    constants = {"a": a, "b": b, "c": c, "m": (a + b) / 2, "d": c / 2}
    return Identity("float[n,t,8] x", left, "ReduceMean(x, [1]) @ m + d", ("+ d", "+ c"), constants)


def graph_filter_by_horner():
    """A second-order Chebyshev graph filter as a polynomial in the Laplacian, with folded weights."""
    a, b, c = (draw(seed, 4, 3) for seed in range(3))
    left = "p = s @ x; x @ a + p @ b + (2 * (s @ p) - x) @ c"
    constants = {"a": a, "b": b, "c": c, "d": a - c, "e": 2 * c}
    return Identity("float[m,m] s, float[m,4] x", left, "x @ d + s @ (x @ b + s @ (x @ e))", ("@ d", "@ a"), constants)


def recurrence_as_convolution():
    """Four steps of a diagonal state-space model are a product with its kernel (S4D)."""
    a, b, c = draw(0, 6), draw(1, 6), draw(2, 6)
    left = "ReduceSum((((x[:, 0] * b * a + x[:, 1] * b) * a + x[:, 2] * b) * a + x[:, 3] * b) * c, [1])"
    kernel = np.array([[(c * a**power * b).sum()] for power in (3, 2, 1, 0)])
    constants = {"a": a, "b": b, "c": c, "k": kernel, "r": kernel[::-1]}
    return Identity("float[n,4] x", left, "x @ k", ("@ k", "@ r"), constants)


def delta_rule_update():
    """DeltaNet's update of a state, read by a query, without forming the new state."""
    inputs = "float[4,5] s, float[1,4] k, float[1,5] v, float[1,4] q, float[1,1] b"
    left = "q @ ((i - b * (Transpose(k) @ k)) @ s + b * (Transpose(k) @ v))"
    right = "q @ s + b * (q @ Transpose(k)) * (v - k @ s)"
    return Identity(inputs, left, right, ("v - k", "v + k"), {"i": np.eye(4)})
