"""A comparison that stops at its first difference still finds the claim under which a fused encoder holds."""

import numpy as np
from proof_samples import compared, normal

from onnxproof.goals import limits

SIGNATURE = "(int64[B, 3] ids, int64[B, 3] mask) => (float[?, ?, ?] y)"
TAIL = "k = Cast <to = 9> (mask) m = Where (k, zero, {}) r = Unsqueeze (m, one) s = Add (e, r) y = Softmax (s)"
LEFT = "e = Gather (table, ids) " + TAIL.format("low")
RIGHT = "i = Abs (ids) e = Gather (table, i) " + TAIL.format("shut")


def test_the_flags_of_a_tokenizer_are_suggested(monkeypatch):
    monkeypatch.setattr(limits, "NODES_WORTH_SKIPPING", 1)
    monkeypatch.setattr(limits, "LARGE_MODEL", 0)
    monkeypatch.setattr(limits, "FAILURES_BEFORE_A_WHOLE_TRIAL", 1)
    result = compared(LEFT, RIGHT, SIGNATURE, table=normal(0, 5, 3), zero=0.0, low=-1e4, shut=-np.inf, one=[1])
    assert "--locate-all" in result.conclusion.detail
    assert all(text in result.suggestions[0] for text in ("ids >= 0", "mask is right-padded", "masks saturate"))
