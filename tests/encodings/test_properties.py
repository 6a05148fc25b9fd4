"""Random attributes and shapes: onnxruntime gives our values, and fails exactly when a run condition does."""

import numpy as np
import pytest
from operator_cases import case, check, floats, modules, stored

from onnxproof.analysis.registry import NEWEST_REVIEWED
from onnxproof.conformance.evaluate import Unknowable, evaluate
from onnxproof.model.load import load_model

pytest.importorskip("onnxruntime")

DRAWS = 4  # explore.py makes as many as you like.
GENERATORS = {
    f"{name}.{generator.__name__}": generator
    for name, module in modules().items()
    for generator in getattr(module, "GENERATORS", ())
}


@pytest.mark.parametrize("name", GENERATORS)
def test_agrees_with_onnxruntime(name):
    """Draws go on until one has run, so that a generator of nothing but invalid nodes cannot pass."""
    outcomes = []
    while len(outcomes) < DRAWS or "ran" not in outcomes:
        assert len(outcomes) < 10 * DRAWS, outcomes
        outcomes.append(check(GENERATORS[name](np.random.default_rng(len(outcomes))), may_fail=True))


def test_the_check_notices_a_condition_that_onnxruntime_lacks():
    invalid, valid = case("Add", floats(2), floats(3)), case("Add", floats(3), floats(3))
    with pytest.raises(AssertionError, match="onnxruntime runs"):
        check(invalid.but(oracle=valid), may_fail=True)
    with pytest.raises(AssertionError, match="onnxruntime fails"):
        check(valid.but(oracle=invalid), may_fail=True)


@pytest.mark.parametrize(
    ("unknown", "reason"),
    [
        (case("Neg", floats(2), opset=NEWEST_REVIEWED[""] + 1), "newer than the encoding of Neg"),
        (case("Neg", floats(2), twice=1), "twice"),
        (case("Pad", floats(2), stored([1, 1]), mode="symmetric"), "the mode 'symmetric'"),
        (case("Squeeze", floats(2, 1)), "whether a dynamic axis is 1"),
        (case("Mod", floats(2), floats(2), opset=27), "fmod=0 for float32"),
    ],
)
def test_what_an_encoding_does_not_know_is_opaque(unknown, reason):
    with pytest.raises(Unknowable, match=reason):
        evaluate(load_model(unknown.with_dynamic_axes()), unknown.feeds)
