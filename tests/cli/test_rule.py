import numpy as np
import pytest
from certificate_samples import run, run_json

HEADER = '<ir_version: 10, opset_import: ["": 18]>\n'


def graph(body, name="g"):
    return f"{name} (float[N] x) => (float[N] y) {{\n  {body}\n}}\n"


ABS, RELU = graph("y = Abs (x)"), graph("y = Relu (x)")


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "rewrite.onnxtxt"
        path.write_text(text, encoding)
        return path

    return write


def test_the_example_in_the_help_is_proven(file):
    from onnxproof.cli.rule import _EPILOG

    status, out, _ = run("rule", file(_EPILOG.split("\n\n")[1]))
    assert (status, out) == (0, "Proven (exact) for all values and all named sizes of x[M, K], w[K, N], b[N].\n")


def test_a_wrong_rewrite_prints_its_counterexample(file, tmp_path):
    witness, certificate = tmp_path / "w.npz", tmp_path / "c"
    status, out, _ = run("rule", file(HEADER + ABS + RELU), "--witness", witness, "--certificate", certificate)
    assert status == 1 and "Counterexample:\n  x[" in out and "on the left and" in out
    assert np.load(witness)["x"].min() < 0 and not certificate.exists()


def test_an_assumption_in_the_file_is_part_of_the_claim(file, tmp_path):
    path, certificate = file(f"# assume: x >= 0\n{HEADER}{ABS}{RELU}"), tmp_path / "c"
    status, summary = run_json("rule", path, "--certificate", certificate)
    assert (status, summary["assumptions"]) == (0, ["x >= 0"])
    assert run_json("check", certificate, path)[1]["assumptions"] == ["x >= 0"]
    assert run("check", certificate, file(HEADER + ABS + RELU))[0] == 1


def test_a_certificate_holds_for_any_line_ends_and_encoding(file, tmp_path):
    text, certificate = HEADER + graph("n = Neg (x) y = Abs (n)") + ABS, tmp_path / "c"
    assert run("rule", file(text), "--certificate", certificate)[0] == 0
    assert run("check", certificate, file(text.replace("\n", "\r\n"), "utf-16"))[0] == 0


def test_each_graph_may_have_its_own_opset(file):
    softmax = "g (float[A, B, C] x) => (float[A, B, C] y) { y = Softmax <axis = 1> (x) }\n"
    assert run("rule", file(HEADER + softmax + softmax))[0] == 0
    assert run("rule", file(HEADER + softmax + HEADER.replace("18", "11") + softmax))[0] == 1


def test_a_function_goes_with_the_graph_before_it(file):
    header = '<ir_version: 10, opset_import: ["": 18, "mine": 1]>\n'
    function = '<domain: "mine", opset_import: ["": 18]>\nSize (a) => (b) { b = Abs (a) }  # } is no bracket here\n'
    assert run("rule", file(header + graph("y = mine.Size (x)") + function + ABS))[0] == 0


def test_stored_constants_are_named_as_fixed(file):
    doubled = "g (float[N] x) => (float[N] y) <float two = {2}> { y = Mul (x, two) }\n"
    assert "Only for the given values of: two" in run("rule", file(HEADER + doubled + graph("y = Add (x, x)")))[1]


def test_an_unknown_operator_leaves_it_undecided(file):
    header = '<ir_version: 10, opset_import: ["": 18, "mine": 1]>\n'
    status, out, _ = run("rule", file(header + graph("y = mine.Size (x)") + ABS))
    assert status == 3 and "mine.Size" in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found 0 complete graphs"),
        (HEADER + ABS, "found 1 complete graph"),
        (HEADER + ABS * 3, "found 3 complete graphs"),
        (ABS + ABS, "needs a header"),
        (HEADER + ABS + graph("y = = Abs (x)"), "line: 6"),
        (HEADER + ABS + graph("y = Abs (missing)"), "the second graph"),
        (f"# assume: z > 0\n{HEADER}{ABS}{ABS}", "'z' is no input"),
        (f"# assume: N < 0\n{HEADER}{ABS}{ABS}", "runs at no sizes"),
    ],
)
def test_a_bad_file_gives_one_line(file, text, message):
    status, out, err = run("rule", file(text))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "rewrite.onnxtxt: " in err and message in err


def test_the_file_is_never_overwritten(file):
    path = file(HEADER + ABS + RELU)
    assert run("rule", path, "--witness", path)[0] == 2
    path = file(HEADER + ABS + ABS)
    assert run("rule", path, "--certificate", path)[0] == 2
    assert path.read_text() == HEADER + ABS + ABS


def test_the_evidence_of_an_earlier_run_does_not_stay(file, tmp_path):
    witness, certificate = tmp_path / "w.npz", tmp_path / "c"
    for after, status in (ABS, 0), (RELU, 1), (ABS, 0):
        assert run("rule", file(HEADER + ABS + after), "--witness", witness, "--certificate", certificate)[0] == status
        assert (certificate.exists(), witness.exists()) == (status == 0, status == 1)
