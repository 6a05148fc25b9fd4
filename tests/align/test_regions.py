"""A region that is not proven holds the node that is to blame."""

import numpy as np
from proof_samples import compared, normal


def test_a_table_whose_shape_is_read_is_in_the_region_of_the_loop_that_it_feeds():
    body = (
        "e = Gather ({}, ids) s = Shape <start = 1, end = 2> (e) sizes = Concat <axis = 0> (one, s, two) "
        "h = ConstantOfShape (sizes) y = RNN <hidden_size = 2> (e, w, r, , , h)"
    )
    table = normal(0, 8, 2)
    weights = {"w": normal(1, 1, 2, 2), "r": normal(2, 1, 2, 2), "one": [1], "two": [2]}
    weights |= {"table": table, "changed": table + np.float32(np.arange(8) == 5)[:, None]}
    signature = "(int64[T, N] ids) => (float[?, ?, ?, ?] y)"
    result = compared(body.format("table"), body.format("changed"), signature, **weights)
    (rejected,) = (region for region in result.regions if region.status == "rejected")
    assert "Gather#0" in rejected.right_node_ids
