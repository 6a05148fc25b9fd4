"""A region's equation reaches the reader: in sympy on request, and in the reports without it."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
import sympy
from proof_samples import compared, model, normal

from onnxproof import compare

ROWS = "(float[N, 8] x) => (float[] y)"
SCALED = ("h = MatMul (x, w) y = Mul (h, s)", "y = MatMul (x, m)")
WEIGHTS = {"w": normal(0, 8, 4), "s": normal(1, 4), "m": normal(0, 8, 4) * normal(1, 4)}


def identity(left, right, signature=ROWS, **weights):
    """From a copy through pickle, which cannot hold a term."""
    return pickle.loads(pickle.dumps(compared(left, right, signature, **weights).regions[0])).identity()


def test_sympy_confirms_an_elementwise_identity_and_not_its_wrong_twin():
    right = "e = Exp (x) d = Add (e, c) y = Div (e, d)"
    found = identity("y = Sigmoid (x)", right, c=1.0)
    assert isinstance(found, sympy.Eq)
    assert sympy.simplify(found.lhs - found.rhs) == 0
    assert [str(condition) for condition in found.side_conditions] == ["(i0 >= 0) & (i0 < N)", "(i1 >= 0) & (i1 < 8)"]
    wrong = identity("y = Sigmoid (x)", right, c=2.0)
    assert sympy.simplify(wrong.lhs - wrong.rhs) != 0


def test_a_rounded_constant_is_a_side_condition():
    found = identity(*SCALED, **WEIGHTS)
    assert str(found) == "Eq(s[i1]*Sum(w[k0, i1]*x[i0, k0], (k0, 0, 7)), Sum(m[k0, i1]*x[i0, k0], (k0, 0, 7)))"
    assert str(found.side_conditions[-1]) == "Eq(m[i0, i1], s[i1]*w[i0, i1])"


def test_two_tensors_of_one_name_are_two_symbols():
    left, right = (model(ROWS, "y = Mul (x, w)", w=normal(seed, 8)) for seed in (0, 1))
    assert str(compare(left, right).regions[0].identity()) == "Eq(w[i1]*x[i0, i1], w'[i1]*x[i0, i1])"


@pytest.mark.parametrize(
    ("left", "right", "part"),
    [
        ("y = ReduceMax (x, one)", "n = Neg (x) m = ReduceMin (n, one) y = Neg (m)", "argmax(Lambda(k0, "),
        ("c = Less (x, z) y = Where (c, z, x)", "y = Relu (x)", "Piecewise("),
        ("y = Reshape (x, flat)", "h = Neg (x) r = Reshape (h, flat) y = Neg (r)", "Mod(i0, 8)"),
    ],
)
def test_each_kind_of_term_has_a_form_in_sympy(left, right, part):
    assert part in str(identity(left, right, one=[1], z=np.float32(0), flat=[-1]))


def test_the_reports_show_the_identity_and_link_its_queries_without_sympy(tmp_path):
    for name, body in zip("ab", SCALED, strict=True):
        onnx.save(model(ROWS, body, **WEIGHTS), tmp_path / f"{name}.onnx")
    script = "import onnxproof, sys; onnxproof.compare('a.onnx', 'b.onnx').write_report('r.html', format='all')"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'sympy' not in sys.modules"], cwd=tmp_path, check=True)
    text = (tmp_path / "r.md").read_text(encoding="utf-8")
    for page in (text, (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert "x[i0, k]·m[k, i1]" in page
    assert (tmp_path / text.split("Queries: [")[1].split("(")[1].split(")")[0]).is_file()
