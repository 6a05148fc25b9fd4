"""The solver is a process that may hang or die, and neither may be taken for a proof."""

import time
from importlib.metadata import version

import pytest
from proof_samples import compared

from onnxproof.smt import process, solver
from onnxproof.smt.process import Z3
from onnxproof.smt.second_solver import ask_cvc5
from onnxproof.smt.solver import OutOfTime, Solver

FALSE = "(assert false)(check-sat)"


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """Puts a script in the place of Z3."""

    def install(source):
        (tmp_path / "worker.py").write_text(source)
        Z3.stop()
        monkeypatch.setattr(process, "WORKER", tmp_path / "worker.py")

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
    child = Z3.start()
    child.kill()
    child.wait()
    assert Solver().answer(FALSE) == "unsat"


def test_a_solver_that_dies_proves_nothing(worker):
    worker("import sys; sys.stdin.buffer.read(1)")
    assert compared("y = Add (x, x)", "y = Mul (x, two)", two=2.0).conclusion.code == "structural"


def test_a_hanging_solver_is_killed(worker, monkeypatch):
    worker("import time; time.sleep(600)")
    monkeypatch.setattr(solver, "_BACKSTOP_SECONDS", 0.2)
    child = Z3.start()
    assert Solver().answer(FALSE) == "unknown"
    assert child.poll() is not None


def test_the_time_limit_holds_when_the_solver_hangs(worker):
    worker("import time; time.sleep(600)")
    with pytest.raises(OutOfTime):
        Solver(time.monotonic() + 0.2).answer(FALSE)
    result = compared("y = Add (x, x)", "y = Mul (x, two)", options={"time_limit": 0.5}, two=2.0)
    assert (result.conclusion.code, result.completed, result.certificate) == ("unresolved", False, None)


def test_half_an_answer_is_no_answer(worker):
    worker("import sys; sys.stdout.buffer.write((99).to_bytes(8) + b'unsat\\n')")
    assert Solver().answer(FALSE) == "unknown"


def test_a_library_in_the_current_folder_is_not_the_solver(tmp_path, monkeypatch):
    (tmp_path / "z3" / "lib").mkdir(parents=True)
    (tmp_path / "z3" / "lib" / "libz3.so").write_text("not a library")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    Z3.stop()
    assert Solver().answer(FALSE) == "unsat"


def test_z3_names_its_version():
    assert version("z3-solver").startswith(solver.z3_name().removeprefix("Z3 "))


def test_cvc5_gives_each_answer_and_outlives_a_bad_query():
    pytest.importorskip("cvc5")
    claims = ["(assert true)", "(assert (nonsense", "(assert false)"]
    assert [ask_cvc5(f"(set-logic ALL){claim}(check-sat)").answer for claim in claims] == ["sat", "unknown", "unsat"]
