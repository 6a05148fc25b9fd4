"""Facts about stored tensors, checked with numpy at every index."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, read_stored
from onnxproof.algebra.float64 import is_decidable
from onnxproof.algebra.terms import Term
from onnxproof.kernel.steps import Refused
from onnxproof.model.contents import have_equal_bits

_CHUNK = 1 << 16  # Indices at a time, so that the arrays stay in the processor's cache.
_MOST_INDICES = 1 << 36  # More than any stored tensor has.
Tick = Callable[[], None]  # Called between chunks, to enforce a time limit.


class FailsAt(Refused):
    """A claim about stored tensors is false at `place`."""

    def __init__(self, text: str, place: Mapping[Term, int]) -> None:
        super().__init__(f"{text} at index {list(place.values())}")
        self.place = place


def chunks(variables: Sequence[Term], terms: Sequence[Term], tick: Tick) -> Iterator[dict[Term, Array]]:
    """Index arrays that together cover the range of the variables."""
    if any(symbol.kind not in ("stored", "constant_use") for term in (*variables, *terms) for symbol in term.symbols):
        raise Refused("a constant fact mentions something other than stored tensors")
    if any(not term.free <= set(variables) for term in terms):
        raise Refused("a constant fact mentions an index that is not its own")
    if not all(variable.args[0].is_const for variable in variables):
        raise Refused("a constant fact needs static ranges")
    ranges = [range(variable.args[0].data) for variable in variables]
    if prod(max(r.stop, 0) for r in ranges) > _MOST_INDICES:
        raise Refused("a constant fact has too many indices")
    waiting = [ranges] if all(ranges) else []
    while waiting:
        tick()
        ranges = waiting.pop()
        if prod(map(len, ranges)) <= _CHUNK:
            yield dict(zip(variables, np.ix_(*(np.arange(r.start, r.stop) for r in ranges)), strict=True))
        else:
            axis = next(axis for axis, part in enumerate(ranges) if len(part) > 1)
            whole, half = ranges[axis], len(ranges[axis]) // 2
            waiting += [[*ranges[:axis], part, *ranges[axis + 1 :]] for part in (whole[half:], whole[:half])]


def demand(holds: Array, chunk: Mapping[Term, Array], text: str) -> None:
    if not np.all(holds):
        held, *index = np.broadcast_arrays(holds, *chunk.values())
        first = int(np.argmin(held))
        raise FailsAt(text, {variable: int(i.flat[first]) for variable, i in zip(chunk, index, strict=True)})


def _whole(term: Term, variables: Sequence[Term]) -> Array | None:
    """The array of a term that reads all of a stored tensor, a variable for each axis, in the variables' order."""
    if term.op != "read" or term.data.kind not in ("stored", "constant_use"):
        return None
    if not 0 < len(term.args) == len(set(variables)) == len(variables) or set(term.args) != set(variables):
        return None
    if any(index.args[0] is not size for index, size in zip(term.args, term.data.shape, strict=True)):
        return None
    return np.transpose((term.data.stored or term.data).data(), [term.args.index(index) for index in variables])


def check_fact(variables: Sequence[Term], claim: Term, tick: Tick = lambda: None) -> None:
    if not is_decidable(claim):
        raise Refused("a constant fact cannot hold arithmetic that rounds")
    if claim.op == "eq":  # A transposed copy is the commonest fact, and is compared many times faster as it is stored.
        a, b = (_whole(side, variables) for side in claim.args)
        if a is not None and b is not None and have_equal_bits(a, b):
            return
    try:
        for chunk in chunks(variables, [claim], tick):
            demand(Evaluator(read_stored, chunk)(claim), chunk, "the stored tensors differ from what is claimed")
    except TooLarge:
        raise Refused("a constant fact is too large to evaluate") from None
