"""Real inputs are costly for a value without a fingerprint, so a short search for its proof comes first."""

from proof_samples import compared

from onnxproof.align import simulation_filter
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


def test_in_a_large_model_a_goal_that_a_last_bit_bars_is_given_up_at_once(monkeypatch):
    probed, refusal = [], Probe.refusal
    monkeypatch.setattr(simulation_filter, "LARGE_MODEL", -1)
    monkeypatch.setattr(Probe, "refusal", lambda *args, **options: probed.append(args) or refusal(*args, **options))
    rest, options = "t = Exp (a) y = Floor (t)", {"suggest": False}
    result = compared(f"a = Div (x, c) {rest}", f"a = Mul (x, d) {rest}", options=options, c=41.0, d=1 / 41)
    assert result.conclusion.code != "proven" and not probed


def test_past_a_last_bit_no_goal_is_tried_on_new_inputs(monkeypatch):
    searched, refusal = set(), Probe.refusal

    def noted(probe, attempt, *, thorough):
        searched.update([attempt.value.name] * thorough)
        return refusal(probe, attempt, thorough=thorough)

    monkeypatch.setattr(Probe, "refusal", noted)
    rest, options = "t = Exp (a) y = Floor (t)", {"suggest": False}
    result = compared(f"a = Div (x, c) {rest}", f"a = Mul (x, d) {rest}", options=options, c=41.0, d=1 / 41)
    assert result.conclusion.code != "proven" and searched == {"a"}
