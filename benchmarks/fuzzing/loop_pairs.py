"""Pairs of recurrences whose length is an input's size, so that only induction can prove them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from random import Random

import numpy as np
import onnx

from fuzzing.edge_pairs import text_model
from fuzzing.judge import FuzzedPair
from fuzzing.schemas import random_array

_INPUTS = "float[n,2] x, float[2] p, float[2] q, float[2] w"
_STORED = ["int64 zero = {0}", "int64 one = {1}", "int64 two = {2}", "int64[1] front = {0}"]
_COMMUTING = ("Add", "Mul", "Max", "Min")
_LEAVES = ("a", "b", "row", "row", "w", "hoisted")
Update = tuple[str, str, str, str]  # An outer operator, an inner one, and its two operands.


@dataclass(frozen=True)
class Recurrence:
    """Two states, `a` and `b`, which each round updates from a row of `x`."""

    updates: tuple[Update, Update]
    initial: tuple[str, str]
    result: str  # The final state `a` or `b`, or the `history` of what each round emits.
    emitted: str
    form: str = "Loop"
    backwards: bool = False
    stops_after: str = ""  # The round in which the body says to stop.
    one_round_less: bool = False
    # These change only how it is written.
    swapped: bool = False
    hoists: bool = False
    negates_a: bool = False


def _update(random: Random) -> Update:
    outer, inner = random.choice(["Identity", "Identity", "Tanh", "Relu", "Neg"]), random.choice([*_COMMUTING, "Sub"])
    return outer, inner, random.choice("ab"), random.choice(_LEAVES)


def _random_recurrence(random: Random) -> Recurrence:
    form = random.choice(["Loop", "Loop", "Scan"])
    return Recurrence(
        updates=(_update(random), _update(random)),
        initial=(random.choice("pq"), random.choice("pq")),
        result=random.choice(["a", "b", "history"]),
        emitted=random.choice(["a", "next_a", "next_b"]),
        form=form,
        backwards=random.random() < 0.2,
        stops_after="two" if form == "Loop" and random.random() < 0.2 else "",
    )


def _written(loop: Recurrence) -> onnx.ModelProto:
    sign, order = "Neg" if loop.negates_a else "Identity", -1 if loop.swapped else 1
    hoisted = "hoisted = Abs(w)"
    body = f"a = {sign}(held_a) " + ("" if loop.hoists else hoisted)
    for name, (outer, inner, first, second) in zip("ab", loop.updates, strict=True):
        body += f" inner_{name} = {inner}({first}, {second}) next_{name} = {outer}(inner_{name})"
    body += f" kept_a = {sign}(next_a) out = Identity({loop.emitted})"
    states, nexts, starts, finals = (
        ", ".join(names[::order])
        for names in (
            ["float[2] held_a", "float[2] b"],
            ["float[2] kept_a", "float[2] next_b"],
            ["start_a", loop.initial[1]],
            ["held", "final_b"],
        )
    )
    nodes = f"start_a = {sign}({loop.initial[0]}) " + (hoisted if loop.hoists else "")
    if loop.form == "Scan":
        graph = f"g ({states}, float[2] row) => ({nexts}, float[2] out) {{ {body} }}"
        options = f"num_scan_inputs = 1, scan_input_directions = [{int(loop.backwards)}], body = {graph}"
        nodes += f" {finals}, final_history = Scan<{options}>({starts}, x)"
    else:
        place = "back = Sub(last, i) row = Gather(x, back)" if loop.backwards else "row = Gather(x, i)"
        again = f"again = Less(i, {loop.stops_after})" if loop.stops_after else "again = Identity(going)"
        ports = f"(int64 i, bool going, {states}) => (bool again, {nexts}, float[2] out)"
        nodes += " sizes = Shape(x) rows = Gather(sizes, zero) last = Sub(rows, one) yes = Less(zero, one)"
        nodes += f" {finals}, final_history = Loop<body = g {ports} {{ {place} {again} {body} }}>"
        nodes += f"({'last' if loop.one_round_less else 'rows'}, yes, {starts})"
    return text_model(_INPUTS, f"{nodes} final_a = {sign}(held) y = Identity(final_{loop.result})", _STORED)


def _rewritten(random: Random, loop: Recurrence) -> Recurrence:
    def commuted(update: Update) -> Update:
        outer, inner, first, second = update
        return (outer, inner, second, first) if inner in _COMMUTING and random.random() < 0.5 else update

    return replace(
        loop,
        updates=(commuted(loop.updates[0]), commuted(loop.updates[1])),
        form=loop.form if loop.stops_after or random.random() < 0.7 else random.choice(["Loop", "Scan"]),
        swapped=random.random() < 0.5,
        hoists=random.random() < 0.5,
        negates_a=random.random() < 0.15,
    )


def _mutated(random: Random, loop: Recurrence) -> Recurrence:
    first, second = loop.updates
    changes = [
        {"updates": (_update(random), second)},
        {"updates": (first, _update(random))},
        {"updates": (second, first)},
        {"initial": (random.choice("pqw"), random.choice("pqw"))},
        {"emitted": random.choice(["a", "b", "next_a", "next_b"])},
        {"result": random.choice("ab")},
        {"backwards": not loop.backwards},
        {"form": "Loop", "one_round_less": True},
        {"form": "Loop", "stops_after": random.choice(["", "one", "two"])},
    ]
    return replace(loop, **random.choice(changes))


def recurrences(random: Random) -> FuzzedPair:
    """A Loop or a Scan against one that is written otherwise, and may have one change."""
    loop, is_equivalent = _random_recurrence(random), random.random() < 0.45
    other = _rewritten(random, loop)
    sides = [_written(loop), _written(other if is_equivalent else _mutated(random, other))]
    random.shuffle(sides)
    shapes = [{"x": (rows, 2), "p": (2,), "q": (2,), "w": (2,)} for rows in (1, 2, 2, 3, 4, 5)]
    samples = [{name: random_array(random, shape, np.dtype("f")) for name, shape in each.items()} for each in shapes]
    return FuzzedPair("recurrences", *sides, samples, is_equivalent=is_equivalent)
