"""Real inputs are costly for a value without a fingerprint, so a short search for its proof comes first."""

from proof_samples import compared

from onnxproof.align.fingerprints import Fingerprints
from onnxproof.refute.probe import Probe


def test_a_true_goal_without_fingerprints_is_not_tried_on_real_inputs(monkeypatch):
    probed, refusal = [], Probe.refusal
    monkeypatch.setattr(Fingerprints, "of", lambda *_: None)
    monkeypatch.setattr(Probe, "refusal", lambda *args, **options: probed.append(args) or refusal(*args, **options))
    assert compared("y = Add (x, x)", "y = Mul (x, c)", c=2.0).conclusion.code == "proven"
    assert not probed
    assert compared("y = Add (x, x)", "y = Mul (x, c)", c=3.0).conclusion.code == "rejected"
    assert probed
