"""A replay must write the very query that the certificate holds."""

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.trace import Trace, tracing
from onnxproof.algebra.unsimplified import simplifications
from onnxproof.analysis.values import new_size


def test_claims_about_symbols_of_one_name_keep_the_order_in_which_they_arose():
    """A loop that is analysed again makes its counter again."""
    counters = [new_size(Origin.of_node("left", 0).part("#round"), "round") for _ in range(20)]
    with tracing(Trace()) as trace:
        for counter in counters:
            _ = counter * 1
    assert [claim.args[1] for claim in simplifications(trace)] == counters
