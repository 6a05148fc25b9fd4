"""The solver is a process that may hang or die, and neither may be taken for a proof."""

import time

import pytest
from proof_samples import compared

from onnxproof.smt import solver, z3_process
from onnxproof.smt.solver import OutOfTime, Solver
from onnxproof.smt.z3_process import Z3

FALSE = "(assert false)(check-sat)"


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """Puts a script in the place of Z3."""

    def install(source):
        (tmp_path / "worker.py").write_text(source)
        Z3.stop()
        monkeypatch.setattr(z3_process, "WORKER", tmp_path / "worker.py")

    yield install
    Z3.stop()


def test_answers():
    assert [Solver().answer(text) for text in (FALSE, "(check-sat)", "(nonsense")] == ["unsat", "sat", "unknown"]


def test_a_query_leaves_nothing_behind_for_the_next():
    asked = Solver()
    assert (asked.answer(FALSE), asked.answer("(check-sat)")) == ("unsat", "sat")


def test_an_error_before_the_answer_is_no_answer():
    assert Solver().answer("(assert undeclared)" + FALSE) == "unknown"


def test_a_killed_solver_is_started_again():
    process = Z3.start()
    process.kill()
    process.wait()
    assert Solver().answer(FALSE) == "unsat"


def test_a_solver_that_dies_proves_nothing(worker):
    worker("input()")
    assert compared("y = Add (x, x)", "y = Mul (x, two)", two=2.0).conclusion.code == "structural"


def test_a_hanging_solver_is_killed(worker, monkeypatch):
    worker("import time; time.sleep(600)")
    monkeypatch.setattr(solver, "_BACKSTOP_SECONDS", 0.2)
    process = Z3.start()
    assert Solver().answer(FALSE) == "unknown"
    assert process.poll() is not None


def test_the_time_limit_holds_when_the_solver_hangs(worker):
    worker("import time; time.sleep(600)")
    with pytest.raises(OutOfTime):
        Solver(time.monotonic() + 0.2).answer(FALSE)
    result = compared("y = Add (x, x)", "y = Mul (x, two)", options={"time_limit": 0.5}, two=2.0)
    assert (result.conclusion.code, result.completed, result.certificate) == ("unresolved", False, None)
