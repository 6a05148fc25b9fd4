"""Each forged certificate is refused with exit code 1, and for the reason that makes it one."""

from dataclasses import replace

import pytest
from certificate_samples import Proven, folded_conv, merged_branches, model

from onnxproof.algebra.lifetime import exclusive
from onnxproof.algebra.terms import const
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.custom import load_registry
from onnxproof.analysis.size_samples import SizeSamples
from onnxproof.certificate.certificate import certify
from onnxproof.certificate.codec import decode
from onnxproof.kernel import allowance
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.vacuity import holds_at, size_symbols
from onnxproof.model.load import load_model
from onnxproof.smt.solver import Solver, query_name

FALSE_QUERY = "(set-logic ALL)\n(assert false)\n(check-sat)\n"


def refusal(pair, *options):
    status, outcome = pair.check(*options)
    assert (status, outcome["status"]) == (1, "refused"), outcome
    return outcome["reason"]


def rehashed(pair, right):
    """The same certificate, with the hash of another right model."""
    manifest, queries = pair.read()
    pair = pair.with_right(right)
    pair.write({**manifest, "right": load_model(pair.right).digests}, queries)
    return pair


class Credulous(Solver):
    """Agrees to every step, and to each claim about sizes that holds where all are 1."""

    def answer(self, text, effort=0):
        return "unsat"

    def follows(self, claim, hypotheses):
        return holds_at([claim], dict.fromkeys(size_symbols([claim]), 1)) and super().follows(claim, hypotheses)


def rewrite_with(pair, solver):
    """Has the real kernel write the certificate again, from its steps, for these models and with no assumption."""
    encodings = load_registry()
    with exclusive():
        kernel = Kernel(load_model(pair.left), load_model(pair.right), Claim(), encodings.registry, solver)
        for step in pair.read()[0]["steps"]:
            kernel.apply(decode(step, kernel.context.symbols))
        forged = certify(kernel, encodings.digest, ())
    pair.write(forged.manifest, forged.queries)


def equal_step(manifest):
    return next(step for step in manifest["steps"] if step["step"] == "equal" and step.get("queries"))


def test_the_original_is_valid(folded):
    assert folded.check()[0] == 0
    assert rehashed(folded, folded_conv()).check()[0] == 0


def test_a_changed_weight(folded):
    assert "another right model" in refusal(folded.with_right(folded_conv(nudge=1e-5)))


def test_a_changed_weight_with_the_hashes_updated(folded):
    reason = refusal(rehashed(folded, folded_conv(nudge=1e-5)))
    assert "step 1 (y equals y)" in reason and "weight differs by more than rounding" in reason


def test_a_changed_operator_with_the_hashes_updated(merged):
    assert "a query that the certificate does not hold" in refusal(rehashed(merged, merged_branches(join="Sub")))
    assert "do not mean the same" in refusal(rehashed(merged, merged_branches(last="Sigmoid")))


@pytest.mark.parametrize("solver", ["z3", "cvc5"])
def test_a_consistent_certificate_of_a_false_claim(merged, solver):
    """It is written by the real kernel, with a solver that agrees to anything. Only a solver can expose it."""
    pytest.importorskip(solver)
    pair = merged.with_right(merged_branches("Sub"))
    rewrite_with(pair, Credulous())
    reason = refusal(pair, "--solver", solver)
    assert "(s equals s)" in reason and "refutes the query" in reason and solver in reason.lower()


def test_swapped_models(folded):
    swapped = replace(folded, left=folded.right, right=folded.left)
    assert "in the other order" in refusal(swapped)
    manifest, queries = folded.read()
    folded.write({**manifest, "left": manifest["right"], "right": manifest["left"]}, queries)
    assert refusal(swapped).startswith("step ")


def test_any_dropped_step(merged):
    manifest, queries = merged.read()
    steps = manifest["steps"]
    for place in range(len(steps)):
        merged.write({**manifest, "steps": steps[:place] + steps[place + 1 :]}, queries)
        refusal(merged)


def test_a_step_before_the_one_it_rests_on(merged):
    manifest, queries = merged.read()
    steps = manifest["steps"]
    place = steps.index(equal_step(manifest))
    for other in (place - 1, place + 1):
        reordered = list(steps)
        reordered[place], reordered[other] = steps[other], steps[place]
        merged.write({**manifest, "steps": reordered}, queries)
        assert refusal(merged).startswith(f"step {min(place, other)}")


def test_a_lemma_that_cites_itself(merged):
    manifest, queries = merged.read()
    first = equal_step(manifest)["lemmas"][0]
    first["citations"] = [[0, *first["variables"]]]
    merged.write(manifest, queries)
    assert "only an earlier lemma can be cited" in refusal(merged)


def test_a_value_that_merges_into_itself(merged):
    manifest, queries = merged.read()
    step = equal_step(manifest)
    step["earlier"] = step["later"]
    merged.write(manifest, queries)
    assert "only into an earlier value" in refusal(merged)


def test_a_term_that_holds_itself(merged):
    manifest, queries = merged.read()
    terms = equal_step(manifest)["terms"]
    terms.append(["not", None, len(terms)])
    merged.write(manifest, queries)
    assert "malformed" in refusal(merged)


def test_a_query_replaced_by_false(merged):
    manifest, queries = merged.read()
    name = equal_step(manifest)["queries"][0]
    merged.write(manifest, {**queries, name: FALSE_QUERY})
    assert f"the query {name} was changed" in refusal(merged)
    del queries[name]
    equal_step(manifest)["queries"][0] = query_name(FALSE_QUERY)
    merged.write(manifest, {**queries, query_name(FALSE_QUERY): FALSE_QUERY})
    assert "a query that the certificate does not hold" in refusal(merged)


def test_a_query_that_nothing_needs(merged):
    manifest, queries = merged.read()
    queries[query_name(FALSE_QUERY)] = FALSE_QUERY
    merged.write(manifest, queries)
    assert "is not what the kernel derives" in refusal(merged)
    merged.write({**manifest, "size_queries": [query_name(FALSE_QUERY)]}, queries)
    assert "'size_queries'" in refusal(merged)


def test_a_misleading_comment(merged):
    manifest, queries = merged.read()
    name = min(queries)
    merged.write(manifest, {**queries, name: "; This also covers float16.\n" + queries[name]})
    assert f"the comment of the query {name}" in refusal(merged)


@pytest.fixture
def assuming(tmp_path):
    signature = "(float[N] x) => (float[N] y)"
    return Proven.of(tmp_path, model(signature, "y = Abs (x)"), model(signature, "y = Relu (x)"), assume=["x >= 0"])


def test_a_smuggled_assumption(assuming):
    assert assuming.check("--assume", "x >= 0")[1]["assumptions"] == ["x >= 0"]
    assert "neither the pair forces nor an option repeats: x >= 0" in refusal(assuming)
    assert "x >= 0" in refusal(assuming, "--assume", "x >= 1")


def test_an_assumption_that_is_used_but_not_listed(assuming):
    manifest, queries = assuming.read()
    assuming.write({**manifest, "assumptions": []}, queries)
    assert refusal(assuming) == "the output y is not shown to be the same"
    assert "does not list this assumption" in refusal(assuming, "--assume", "x >= 0")


def test_a_false_fact_about_sizes(tmp_path, monkeypatch):
    """The proof that a Slice keeps all of a short input is offered for any input."""
    signature = "(float[N] x) => (float[?] y)"
    ends = "a = Constant <value_ints = [0]> () b = Constant <value_ints = [5]> ()"
    left, right = model(signature, f"{ends} s = Slice (x, a, b) y = Relu (s)"), model(signature, "y = Relu (x)")
    pair = Proven.of(tmp_path, left, right, assume=["N <= 5"])
    with monkeypatch.context() as patch:
        patch.setattr(SizeSamples, "refute", lambda *_: False)
        rewrite_with(pair, Credulous())
        assert refusal(pair).startswith("a fact about sizes: Z3")
    assert "x is not known to equal s" in refusal(pair)  # A sample size refutes the fact before a solver is asked.


def test_an_allowance_widened_by_the_writer(folded, monkeypatch):
    """A writer whose kernel allows more rounding than this one."""
    pair = folded.with_right(folded_conv(nudge=1e-5))
    with monkeypatch.context() as patch:
        patch.setattr(allowance, "CAP", 10**6)
        patch.setattr(allowance, "running_error", lambda *_: (10**6, const(1, "real")))
        rewrite_with(pair, Solver())
    assert "differs by more than rounding" in refusal(pair)


def test_an_allowance_widened_by_terms_that_cancel(folded):
    pair = rehashed(folded, folded_conv(nudge=1e-3))
    manifest, queries = pair.read()
    step = equal_step(manifest)
    for use, row in step["replacements"].items():
        end = len(step["terms"])
        step["terms"] += [["real", "100000000"], ["real", "-100000000"], ["add", None, row, end]]
        step["terms"].append(["add", None, end + 2, end + 1])
        step["replacements"][use] = end + 3
    pair.write(manifest, queries)
    assert "differs by more than rounding" in refusal(pair)


def test_an_allowance_as_a_field(folded):
    manifest, queries = folded.read()
    equal_step(manifest)["allowance"] = 0.1
    folded.write(manifest, queries)
    assert "its field 'allowance'" in refusal(folded)


def test_an_uncovered_output(merged):
    pair = rehashed(merged, merged_branches(last="Sigmoid"))
    manifest, queries = pair.read()
    manifest["steps"][-1] = {"step": "enter", "right": manifest["steps"][-1]["right"]}
    pair.write(manifest, queries)
    assert refusal(pair) == "the output z is not shown to be the same"


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        ("grade", "exact", "'grade'"),
        ("unrolled", True, "'unrolled'"),
        ("cuts", [], "'cuts'"),
        ("example_sizes", {"N": 1, "H": 2, "W": 2}, "example"),
        ("example_sizes", {}, "example"),
    ],
)
def test_a_false_summary(folded, field, value, reason):
    manifest, queries = folded.read()
    folded.write({**manifest, field: value}, queries)
    assert reason in refusal(folded)


def test_example_sizes_that_break_an_assumption(tmp_path):
    signature = "(float[A, B] x) => (float[A, B] y)"
    pair = Proven.of(tmp_path, *[model(signature, "y = Relu (x)")] * 2, assume=["A * B == 6"])
    manifest, queries = pair.read()
    pair.write({**manifest, "example_sizes": {"A": 2, "B": 2}}, queries)
    assert "example sizes" in refusal(pair, "--assume", "A * B == 6")
