"""Z3's search depends on the queries that it had before, so `check` gives a query a second, new process."""

import pytest

from onnxproof.certificate.check import z3_answers
from onnxproof.smt.process import Z3


@pytest.mark.parametrize(
    ("said", "events"),
    [
        (["unsat"], ["unsat"]),
        (["sat"], ["sat"]),
        (["unknown", "unsat"], ["unknown", "stop", "unsat"]),
        (["unknown", "unknown"], ["unknown", "stop", "unknown"]),
    ],
)
def test_only_an_unanswered_query_is_asked_again(monkeypatch, said, events):
    seen, answers = [], iter(said)

    def run(script, seconds):
        seen.append(next(answers))
        return seen[-1]

    monkeypatch.setattr(Z3, "run", run)
    monkeypatch.setattr(Z3, "stop", lambda: seen.append("stop"))
    assert z3_answers()("(check-sat)") == said[-1]
    assert seen == events
