"""The pairs of the schema fuzzer."""

from __future__ import annotations

from random import Random

from fuzzing import edge_pairs, loop_pairs, node_pairs
from fuzzing.judge import FuzzedPair

_SHARES = {
    node_pairs.run_conditions: 32,
    node_pairs.hypotheses: 10,
    node_pairs.folded: 9,
    node_pairs.variant: 11,
    node_pairs.nested: 11,
    node_pairs.damaged: 8,
    edge_pairs.declarations: 6,
    edge_pairs.conversions: 4,
    edge_pairs.constant_chain: 4,
    edge_pairs.scaled_size: 2,
    edge_pairs.masks: 1,
    loop_pairs.recurrences: 2,
}


def pair_of(seed: int) -> FuzzedPair:
    random = Random(seed)
    return random.choices(list(_SHARES), list(_SHARES.values()))[0](random)
