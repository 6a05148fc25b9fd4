"""A zero end is left out only where the value is shown never to have the sign that it cuts off."""

import numpy as np
import pytest
from conversion_samples import pair, reading, verdict

from onnxproof.reading.plan import Plan

NUMBERS = {"s": 0.03, "nought": 0.0, "nan": np.nan, "minus": -1.0, "pads": [0, 1, 0, 1]}


@pytest.mark.parametrize(
    ("start", "zero", "holds"),
    [
        ("v = Clip(x, nought)", 0, True),
        ("u = Identity(nought) v = Clip(x, u)", 0, True),
        ("v = Clip(x, nan)", 0, False),
        ("m = ReduceMin<keepdims = 0>(x) u = Sqrt(m) v = Clip(x, u)", 0, False),
        ("m = ReduceMin<keepdims = 0>(x) u = Sqrt(m) r = Relu(x) v = Clip(r, u)", 0, True),
        ("u = Sqrt(x) v = Max(x, u)", 0, True),
        ("r = Relu(x) v = Pad(r, pads, minus)", 0, False),
        ("v = LogSoftmax(x)", 255, True),
        ("v = LogSoftmax(x)", 0, False),
        ("v = Softmax(x)", 255, False),
        ("u = LogSoftmax(x) v = Transpose(u)", 255, True),
        ("u = LogSoftmax(x) v = Mul(u, u)", 255, False),
        ("u = LogSoftmax(x) v = Add(u, x)", 255, False),
        ("u = LogSoftmax(x) v = LeakyRelu<alpha = -1.0>(u)", 255, False),
        ("u = LogSoftmax(x) v = Pad(u, pads, s)", 255, False),
    ],
)
def test_a_zero_end_is_idle_only_for_a_value_of_one_sign(start, zero, holds):
    texts = f"{start} y = Identity(v)", f"{start} {pair('v', 'y')}", "(float[N, 8] x) => (float[?, ?] y)"
    lifted = reading(*texts, plan=Plan(clamps={"y_q": (-np.inf, np.inf)}), z=np.uint8(zero), **NUMBERS)
    assert [one.rule for one in lifted.breaches] == ([] if holds else ["clamp"])
    assert verdict(*texts, z=np.uint8(zero), **NUMBERS).holds == holds
