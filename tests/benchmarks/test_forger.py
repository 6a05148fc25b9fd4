"""Seeded slices of the forger and of mutation testing, and proof that each can say no."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from onnxproof.kernel import proofs
from onnxproof.kernel.allowance import Deviation

pytest.importorskip("onnxruntime")
pytest.importorskip("resource", reason="the forger needs a POSIX system")
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import forge
import mutate
from fuzzing.runtime import RUNTIME

BENCHMARKS = mutate.ROOT / "benchmarks"
SEEDS = range(7)  # The last is a proof by cases.


@pytest.fixture(autouse=True)
def stop_the_runtime():
    yield
    RUNTIME.stop()


def test_no_forgery_is_accepted():
    counts = Counter(outcome for seed in SEEDS for outcome, _ in forge.outcomes(seed))
    assert set(counts) == {"refused by the kernel", "refused by the solver"}


def test_the_forger_gets_past_a_kernel_that_checks_no_constant(monkeypatch):
    monkeypatch.setattr(proofs, "check_rounding", lambda *_, **__: Deviation(0, 0, exact=True))
    assert any(outcome == "ACCEPTED" for seed in range(40) for outcome, _ in forge.outcomes(seed))


def test_each_explained_mutant_still_exists():
    for module, explained in mutate.EXPLAINED.items():
        assert set(explained) <= {mutant.text for mutant in mutate.mutants(module)}


@pytest.mark.parametrize(("tests", "survives"), [("test_steps.py", False), ("test_codec.py", True)])
def test_a_mutant_fails_the_test_of_its_condition_alone(tests, survives):
    program = f"""
import mutate
(mutant,) = (m for m in mutate.mutants("congruence") if "drawn" in m.text)
print(mutate.survives(mutant, [mutate.ROOT / "tests/kernel/{tests}"]))
"""
    said = subprocess.run([sys.executable, "-c", program], cwd=BENCHMARKS, capture_output=True, text=True, check=True)
    assert said.stdout.strip() == str(survives)
