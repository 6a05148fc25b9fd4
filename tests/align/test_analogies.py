"""A proof is searched once for stages that differ only in size, and each stage is still held to its own weights."""

import numpy as np
from proof_samples import compared, normal

from onnxproof.prover.prove import Prover

WIDTHS = [3, 4, 5, 6, 7]
STAGES = range(len(WIDTHS) - 1)
SIGNATURE = "(float[N, 3] h0) => (float[?, ?] y)"
END = f"y = Neg (h{len(STAGES)})"
LEFT = " ".join(f"p{n} = MatMul (h{n}, w{n}) q{n} = Mul (p{n}, s{n}) h{n + 1} = Sin (q{n})" for n in STAGES) + f" {END}"
RIGHT = " ".join(f"q{n} = MatMul (h{n}, v{n}) h{n + 1} = Sin (q{n})" for n in STAGES) + f" {END}"


def weights():
    found = {}
    for n in STAGES:
        w, s = normal(n, WIDTHS[n], WIDTHS[n + 1]), normal(10 + n, WIDTHS[n + 1])
        s[:2] = -1.5, 1.5  # Every stage has both signs, so that only the sizes tell them apart.
        found |= {f"w{n}": w, f"s{n}": s, f"v{n}": w * s}
    return found


def test_stages_of_other_widths_need_no_search(monkeypatch):
    searches, search = [], Prover.proof
    monkeypatch.setattr(Prover, "proof", lambda *args, **options: searches.append(1) or search(*args, **options))
    assert compared(LEFT, RIGHT, SIGNATURE, **weights()).conclusion.code == "proven"
    assert len(searches) == 1


def test_one_wrong_weight_in_a_later_stage_is_found():
    wrong = weights()
    wrong["v2"][1, 1] *= np.float32(1.01)
    assert compared(LEFT, RIGHT, SIGNATURE, **wrong).conclusion.code == "rejected"
