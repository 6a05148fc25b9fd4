"""A rewrite over sets of ranks and attribute values, and the certificate of such a family."""

import json
from pathlib import Path

import pytest
from certificate_samples import PROOFS, run, run_json

from onnxproof.model.family_expressions import FUNCTIONS
from onnxproof.model.rewrite_family import members
from onnxproof.rules.cross_check import BUILT_IN

HEADER = '<ir_version: 10, opset_import: ["": 18]>\n'
TWICE = f"""# for: rank in range(1, 4)
# for: perm in permutations(rank)
{HEADER}before (float[${{["N"] * rank}}] x) => (float[${{["N"] * rank}}] y) {{
  t = Transpose <perm = [${{perm}}]> (x)
  y = Transpose <perm = [${{perm}}]> (t)
}}
after (float[${{["N"] * rank}}] x) => (float[${{["N"] * rank}}] y) {{ y = Identity (x) }}
"""
SUMS = f"""# for: count in [2, 3, 4]
{HEADER}before (float[N] x) => (float[N] y) {{ y = Sum (${{["x"] * count}}) }}
after (float[N] x) => (float[N] y) <float factor = {{${{count}}}}> {{ y = Mul (x, factor) }}
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        Path("family.onnxtxt").write_text(text)
        return "family.onnxtxt"

    return write


@pytest.mark.parametrize("rule", [rule.id for rule in BUILT_IN])
def test_each_pattern_rule_is_proven_as_a_family_and_agrees_with_the_solver(rule):
    files = sorted(PROOFS.glob(f"families/{rule.removesuffix('_fusion')}*.onnxtxt"))
    summaries = [run_json("rule", file, "--no-unroll") for file in files]
    assert files and all(status == 0 and len(summary["members"]) > 5 for status, summary in summaries)
    checks = [check for _, summary in summaries for member in summary["members"] for check in member["cross_check"]]
    assert {check["outcome"] for check in checks if check["rule_id"] == rule} == {"agree"}


def test_the_member_that_fails_is_named_with_its_counterexample(file):
    status, summary = run_json("rule", file(TWICE), "--certificate", "c")
    assert (status, summary["failing_member"], summary["member_count"]) == (1, "rank=3, perm=[1, 2, 0]", 9)
    assert len(summary["counterexample"]["inputs"]["x"]["shape"]) == 3 and not Path("c").exists()
    assert run("rule", file(TWICE))[1].startswith("The member rank=3, perm=[1, 2, 0] is not proven. Of 9, 6 proven")
    assert run("rule", file(TWICE + "# where: perm == inverse(perm)\n"))[0] == 0


def test_one_undecided_member_leaves_the_family_undecided(file):
    graphs = "a (float[N] x) => (float[N] y) { y = ${op} (x) }\nb (float[N] x) => (float[N] y) { y = Abs (x) }\n"
    text = '# for: op in ["Abs", "acme.Abs", "Abs"]\n' + HEADER.replace("18]", '18, "acme": 1]') + graphs
    status, summary = run_json("rule", file(text), "--certificate", "c")
    assert (status, summary["failing_member"], summary["certificate"]) == (3, "op=acme.Abs", None)


def test_the_time_limit_is_for_the_whole_family(file):
    status, summary = run_json("rule", file(SUMS), "--time-limit", "1e-9")
    assert status == 3 and len(summary["members"]) < summary["member_count"]


def drop_member(manifest):
    del manifest["members"][1]


def borrow_proof(manifest):
    manifest["members"][1][1] = manifest["members"][0][1]


def skip_steps(manifest):
    manifest["proofs"][2]["manifest"]["steps"] = []


@pytest.mark.parametrize("forge", [drop_member, borrow_proof, skip_steps])
def test_a_certificate_must_prove_every_member(file, forge):
    path = file(SUMS)
    assert run("rule", path, "--certificate", "c")[0] == 0
    status, outcome = run_json("check", "c", path)
    assert (status, outcome["members"]) == (0, ["count=2", "count=3", "count=4"])
    manifest = json.loads(Path("c/manifest.json").read_text())
    forge(manifest)
    Path("c/manifest.json").write_text(json.dumps(manifest))
    assert run_json("check", "c", path)[0] == 1


def test_a_certificate_is_for_its_own_file_and_is_replaced_by_the_next(file):
    assert run("rule", file(SUMS), "--certificate", "c")[0] == 0
    assert run("check", "c", file(SUMS.replace("Mul", "Add")))[0] == 1
    assert run("rule", "family.onnxtxt", "--certificate", "c")[0] == 1 and not Path("c").exists()


def test_a_family_of_another_release_is_upgraded(file):
    run("rule", file(SUMS), "--certificate", "c")
    manifest = json.loads(Path("c/manifest.json").read_text())
    manifest["shared"]["release"] = "0.0.1"
    skip_steps(manifest)
    Path("c/manifest.json").write_text(json.dumps(manifest))
    assert run("check", "c", "family.onnxtxt")[0] == 3
    assert run("check", "c", "family.onnxtxt", "--upgrade")[0] == 0
    assert run("check", "c.upgraded", "family.onnxtxt")[0] == 0


@pytest.mark.parametrize(
    ("expression", "written"),
    [
        ("axes(2)", "-2, -1, 0, 1"),
        ("subsets(2)[2]", "0, 1"),
        ("inverse([1, 2, 0])", "2, 0, 1"),
        ("pick(sizes(3), [2, 0])", "D2, D0"),
        ("-1 % 4 if 1 < 2 <= 2 and 3 not in [1] else 0", "3"),
        ("range(4)[::-1][1:]", "2, 1, 0"),
    ],
)
def test_expressions(expression, written):
    assert members(f"# for: n in [1]\n${{{expression}}}", "f") == [("n=1", f"# for: n in [1]\n{written}")]


def test_a_shape_of_rank_zero_is_a_scalar_and_not_an_unknown_rank():
    texts = [text.partition("\n")[2] for _, text in members("# for: n in [0, 1]\n${'float'}[${sizes(n)}] x", "f")]
    assert texts == ["float x", "float[D0] x"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("# for: other in []", "no member"),
        ("# for: other in 3", "line 1: `3`: it is not a list"),
        ("# for: other = [1]", "line 1: not understood"),
        ("# for: count in [1]", "twice"),
        ("# for: a, b in [1]", "not a list of 2"),
        ("# for: p in permutations(40)", "more than 5,040"),
        ("# for: p in range(5000)", "more than 5,040 members"),
        ("# let: a = [0] * 99999999999", "more than 5,040"),
        ("# let: a = open('x')", "not understood"),
        ("# let: a = ''.join", "not understood"),
        ("# let: a = Relu", "needs quotes"),
        ("# let: a = 1 // 0", "by zero"),
        ("# assume: ${[[1]]}", "line 1, with count=2"),
        ("# assume: nothing > ${count}", "with count=2: --assume"),
    ],
)
def test_a_mistake_is_named(file, line, cause):
    status, summary = run_json("rule", file(f"{line}\n{SUMS}"))
    assert status == 2 and cause in summary["error"]["message"]


def test_prose_in_the_comments_of_a_single_rewrite_stays_prose(file):
    graph = "g (float[N] x) => (float[N] y) { y = Abs (x) }\n"
    assert run("rule", file(f"# For: the release notes\n# where: x is the input\n{HEADER}{graph}{graph}"))[0] == 0


def test_the_manual_is_right_about_its_example_and_lists_the_functions(file):
    page = (PROOFS.parent / "docs" / "rewrites.md").read_text(encoding="utf-8")
    example = page.split("```text\n")[1].split("```")[0]
    assert run_json("rule", file(example))[1]["conclusion"]["detail"].startswith("The rewrite holds for each of its 20")
    first_sentence = run("rule", file(example.replace("axis % rank", "-axis % rank")))[1].partition(" Of ")[0]
    assert f"    {first_sentence}\n" in page
    assert [name for name in FUNCTIONS if f"`{name}(" not in page] == []
