"""`check` replays every case of a proof by cases, and refuses cases that leave an input out."""

import json
from importlib.resources import files

import jsonschema
import numpy as np
import onnx
import pytest
from branch_samples import FUSED, PLAIN, SIGNATURE, SIZES, SQUEEZE, SQUEEZING, WEIGHTS, if_
from certificate_samples import Proven
from proof_samples import model

from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.branches import INTERNAL, BadChoice, in_case
from onnxproof.analysis.registry import built_in
from onnxproof.certificate.cases import ImpossibleCase, certify_cases
from onnxproof.certificate.certificate import certify
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.model.load import load_model
from onnxproof.smt.solver import Solver


@pytest.fixture
def split(tmp_path):
    return Proven.of(tmp_path, model(SIGNATURE, PLAIN, **WEIGHTS), model(SIGNATURE, FUSED, **WEIGHTS))


@pytest.fixture
def squeezed(tmp_path):
    bodies = SQUEEZE + " y = Gemm (q, w)", "q = Squeeze (x, last) y = MatMul (q, w)"
    return Proven.of(tmp_path, *(model(SQUEEZING, body, **WEIGHTS, **SIZES) for body in bodies))


@pytest.fixture
def joined(tmp_path):
    """Its proof holds a polynomial, the offset into the second weight."""
    a, b = WEIGHTS["w"], WEIGHTS["w"].T + 1
    left = if_("p = MatMul (x, a) q = MatMul (x, b) z = Concat <axis = 1> (p, q)", "z = Neg (x)")
    right = if_("z = MatMul (x, both)", "z = Neg (x)")
    pair = Proven.of(tmp_path, model(SIGNATURE, left, a=a, b=b), model(SIGNATURE, right, both=np.hstack([a, b])))
    assert '"poly"' in json.dumps(pair.read()[0]["cases"])
    return pair


@pytest.mark.parametrize("name", ["split", "squeezed", "joined"])
def test_a_proof_by_cases_is_valid(name, request):
    pair = request.getfixturevalue(name)
    status, outcome = pair.check()
    assert (status, outcome["status"]) == (0, "valid")
    schema = json.loads((files("onnxproof.kernel") / "certificate.schema.json").read_text(encoding="utf-8"))
    jsonschema.validate(pair.read()[0], schema)


def impossible(case):
    return {"left": case["left"], "size_queries": []}


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        (lambda a, b: [a], "leave an input out"),
        (lambda a, b: [], "runs in none of the cases"),
        (lambda a, b: [a, a], "listed twice"),
        (lambda a, b: [a, b | {"left": ["known else"]}], "leave an input out"),
        (lambda a, b: [a | {"left": ["known then"]}], "not known which branch"),
        (lambda a, b: [a, impossible(b)], "not shown never to run"),
        (lambda a, b: [a, b | {"steps": b["steps"][:-1]}], "not shown to be the same"),
        (lambda a, b: [a, a | {"left": ["else"]}], "case 1: step 0"),
        (lambda a, b: [a, b | {"right": ["then"]}], "case 1: step 0"),
        (lambda a, b: [a, b | {"left": ["else", "then"]}], "leave an input out"),
        (lambda a, b: [a | {"left": []}], "an If has no choice"),
        (lambda a, b: [a, b | {"right": ["else", "keep"]}], "a choice has no If"),
    ],
)
def test_forged_cases_are_refused(split, forge, reason):
    manifest, queries = split.read()
    split.write(manifest | {"cases": forge(*manifest["cases"])}, queries)
    status, outcome = split.check()
    assert status == 1
    assert reason in outcome["reason"]


def test_one_case_does_not_pass_for_a_whole_proof(split):
    manifest, queries = split.read()
    case = {key: value for key, value in manifest.pop("cases")[0].items() if key not in ("left", "right")}
    split.write(manifest | case | {"format_version": 1}, queries)
    assert split.check()[0] == 1


def swept(left, right, choices, right_choices=(), signature=SIGNATURE, claim=None):
    models = [load_model(model(signature, m, **WEIGHTS, **SIZES)) if isinstance(m, str) else m for m in (left, right)]
    cases = in_case(models[0], choices), in_case(models[1], right_choices)
    kernel = Kernel(*cases, claim or Claim(), built_in(), Solver())
    Sweep(kernel, by_fingerprint, unroll=False).run()
    return kernel


def test_the_kernel_of_one_case_gives_no_certificate():
    kernel = swept(PLAIN, "y = Add (x, x)", ["else"])
    assert not kernel.open_obligations()
    with pytest.raises(Refused, match="one case"):
        certify(kernel, "", ())


def test_cases_of_different_claims_do_not_add_up():
    left, right = (load_model(model(SIGNATURE, body, **WEIGHTS)) for body in (PLAIN, FUSED))
    kernels = swept(left, right, ["then"], ["then"]), swept(left, right, ["else"], ["else"], claim=Claim({"N": 1}))
    with pytest.raises(Refused, match="one claim"):
        certify_cases(kernels, "", ())


def test_a_branch_is_not_known_by_what_it_needs_itself():
    """The Squeeze of the branch runs only where the condition holds."""
    with pytest.raises(BadChoice, match="not known"):
        swept(SQUEEZE + " y = Relu (q)", "y = Relu (x)", ["known then"], signature=SQUEEZING)


def test_the_right_branch_is_a_goal():
    kernel = swept("y = Neg (x)", if_("z = Neg (x)", "z = Abs (x)"), [], ["then"])
    assert kernel.open_obligations() == ["the right node If#0 is not known to run"]


def test_an_operator_that_is_only_opaque_rules_no_case_out():
    left = load_model(model(SQUEEZING, SQUEEZE + " y = custom.Odd (q)", **SIZES))
    with pytest.raises(Refused, match="not shown never to run"):
        ImpossibleCase(in_case(left, ["else"]), left, Claim(), built_in(), Solver())


def test_a_branch_that_no_case_takes_must_load():
    right = if_("z = Neg (x)", "z = Add (x, one)")
    kernel = swept("y = Neg (x)", right, [], ["then"], claim=Claim(assume=("c == 1",)))
    assert any("right model is invalid" in obligation for obligation in kernel.open_obligations())


def test_no_file_can_name_the_assertion():
    proto = model(SIGNATURE, "y = Neg (x)")
    proto.graph.node[0].domain = INTERNAL
    proto.opset_import.append(onnx.helper.make_opsetid(INTERNAL, 20))
    assert load_model(proto).graph.nodes[0].domain == ""


def choosing(name, condition, then, otherwise):
    branches = f"t () => (float[?] p) {{ p = {then} }}", f"e () => (float[?] q) {{ q = {otherwise} }}"
    return f"{name} = If ({condition}) <then_branch = {branches[0]}, else_branch = {branches[1]}> "


def kernel_in_case(signature, body, choices):
    loaded = load_model(model(signature, body, zero=0))
    return Kernel(in_case(loaded, choices), in_case(loaded, choices), Claim(), built_in(), Solver())


def test_an_assertion_inherits_nothing_from_an_earlier_one():
    signature = "(float[N] x, int64 k, int64 j) => (float[?] y)"
    body = "c = Greater (k, zero) e = Less (zero, k) d = Greater (j, zero) " + choosing("u", "c", "Relu (x)", "Neg (x)")
    body += choosing("v", "e", "Sin (u)", "Cos (u)") + choosing("y", "d", "Exp (v)", "Abs (v)")
    assert kernel_in_case(signature, body, ["then", "known then", "then"]).example_sizes is not None
    with pytest.raises(BadChoice, match="not known which branch"):
        kernel_in_case(signature, body, ["then", "known then", "known then"])


def test_there_is_no_case_of_a_random_condition():
    body = "a = RandomUniform <shape = [1]> () c = Less (a, x) " + choosing("y", "c", "Neg (a)", "Abs (a)")
    with pytest.raises(BadChoice, match="is random"):
        kernel_in_case("(float[1] x) => (float[?] y)", body, ["then"])
